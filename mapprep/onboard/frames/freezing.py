"""Noticing a picture that has stopped, as a thermal camera's does while its shutter is closed."""

from collections import deque

import cv2
import numpy as np

FROZEN_REASON = "the picture is frozen"

_THUMBNAIL_PX = (96, 72)
_LEAST_CHANGE = 0.002  # in standard deviations of the picture; a live sensor's own noise is more
_SUDDEN_SHARE = 0.2
_STOPPING_S = 0.5  # between frames further apart, an aircraft can come to a hover


class FreezeDetector:
    """Compression and analogue links make a frozen picture flicker, so it is not enough to look for copies.

    An aircraft slows down gradually. A picture that suddenly changes far less than it did has frozen.
    """

    def __init__(self) -> None:
        self._live: tuple[np.ndarray, float] | None = None
        self._steps: deque[tuple[float, float]] = deque(maxlen=5)  # change, and seconds taken

    def is_frozen(self, picture: np.ndarray, time_s: float) -> bool:
        """`picture` is (h, w) or (h, w, bands), of any range."""
        stride = max(1, picture.shape[1] // (4 * _THUMBNAIL_PX[0]))
        sample = picture[::stride, ::stride].astype(np.float32)
        thumbnail = cv2.resize(sample, _THUMBNAIL_PX, interpolation=cv2.INTER_AREA)
        thumbnail -= thumbnail.mean(axis=(0, 1))
        if not np.ptp(thumbnail, axis=(0, 1)).any():
            return False  # blank, which is for the matcher to say
        thumbnail = thumbnail / thumbnail.std()
        if self._live and thumbnail.shape == self._live[0].shape:
            change, elapsed_s = float(np.abs(thumbnail - self._live[0]).mean()), time_s - self._live[1]
            if change < max(_LEAST_CHANGE, _SUDDEN_SHARE * self._expected_change(elapsed_s)):
                return True
            self._steps.append((change, max(elapsed_s, 1e-3)))
        self._live = thumbnail, time_s
        return False

    def _expected_change(self, elapsed_s: float) -> float:
        changes = [change * min(1.0, elapsed_s / taken_s) for change, taken_s in self._steps]
        return min(changes) if changes and self._steps[-1][1] < _STOPPING_S else 0.0
