"""A camera that has frozen behind a link that adds noise: its picture stays put while the aircraft moves."""

import math

import cv2
import numpy as np

from ..frames.attitude import focal_length
from ..frames.frame import Hints
from .timing import Travelled

_THUMBNAIL_PX = 96
_TELLING_DEG = 2.0
_STILL_SHARE = 0.35  # of the change that such a tilt makes


class Stillness:
    def __init__(self, hfov_deg: float) -> None:
        self._shift_px = max(1, round(focal_length(hfov_deg) * math.radians(_TELLING_DEG) * _THUMBNAIL_PX))
        self._held: np.ndarray | None = None
        self._tilt_deg = np.zeros(2)  # when that picture was first seen; likewise the next
        self._travel: Travelled | None = None
        self._is_frozen = False

    def is_frozen(self, grey: np.ndarray, hints: Hints, travel: Travelled | None) -> bool:
        picture = cv2.resize(grey, (_THUMBNAIL_PX, _THUMBNAIL_PX), interpolation=cv2.INTER_AREA)
        tilt_deg = np.array([hints.pitch_deg, hints.roll_deg], float)
        if self._held is None or np.abs(picture - self._held).mean() >= _STILL_SHARE * self._change(picture):
            self._held, self._tilt_deg, self._travel, self._is_frozen = picture, tilt_deg, travel, False
        flown_deg = 0.0
        if travel and self._travel and hints.height_m:
            flown_deg = math.degrees(math.dist(travel.distance_m, self._travel.distance_m) / hints.height_m)
        # A tilt can undo a flight in the picture, so only their difference must show.
        self._is_frozen |= abs(math.dist(tilt_deg, self._tilt_deg) - flown_deg) > _TELLING_DEG
        return self._is_frozen

    def _change(self, picture: np.ndarray) -> float:
        """Along the axis where a shift shows least, as along a road."""
        shift = self._shift_px
        return float(min(np.abs(one[shift:] - one[:-shift]).mean() for one in (picture, picture.T)))
