"""How the ground moved between one frame and the next."""

from dataclasses import dataclass

import cv2
import numpy as np

from ...matching.geometry import similarity, transform
from ...matching.hints import PlaneHints

_WIDTH_PX = 256
_CORNERS = 120
_LEAST_INLIERS = 15
_LEAST_INLIER_SHARE = 0.4
_TOLERANCE_PX = 1.2
_STILL_PX = 0.15


@dataclass(frozen=True)
class Motion:
    to_previous: np.ndarray  # this frame's coordinates to the previous frame's
    shift_widths: float

    @property
    def is_still(self) -> bool:
        return self.shift_widths * _WIDTH_PX < _STILL_PX


class Odometer:
    def __init__(self) -> None:
        self._previous: tuple[np.ndarray, np.ndarray] | None = None

    def step(self, grey: np.ndarray, hints: PlaneHints) -> Motion | None:
        """None for the first frame, and where two frames share too little detail."""
        detail = _detail(grey)
        to_level = similarity(scale=hints.likely_focal) @ hints.to_level  # in image widths again
        previous, self._previous = self._previous, (detail, to_level)
        if previous is None or previous[0].shape != detail.shape:
            return None
        before, before_to_level = previous
        now_px, then_px = _follow_corners(detail, before)
        if len(now_px) < _LEAST_INLIERS:
            return None
        middle_px = (np.array(detail.shape[::-1]) - 1) / 2
        model, inliers = cv2.estimateAffinePartial2D(
            transform(to_level, (now_px - middle_px) / _WIDTH_PX),
            transform(before_to_level, (then_px - middle_px) / _WIDTH_PX),
            ransacReprojThreshold=_TOLERANCE_PX / _WIDTH_PX,
        )
        if model is None or inliers.sum() < max(_LEAST_INLIERS, _LEAST_INLIER_SHARE * len(now_px)):
            return None
        shift_px = np.linalg.norm(now_px - then_px, axis=1)[inliers[:, 0] > 0]
        to_previous = np.linalg.inv(before_to_level) @ np.vstack([model, [0, 0, 1]]) @ to_level
        return Motion(to_previous, float(np.median(shift_px)) / _WIDTH_PX)


def _detail(grey: np.ndarray) -> np.ndarray:
    """Small, 8-bit, and without the vignetting and stripes that stay put while the ground moves."""
    size = _WIDTH_PX, max(32, round(_WIDTH_PX * grey.shape[0] / grey.shape[1]))
    small = cv2.resize(grey, size, interpolation=cv2.INTER_AREA)
    detail = cv2.GaussianBlur(small, (0, 0), 0.8) - cv2.blur(small, (21, 21))
    detail -= detail.mean(axis=0)
    detail -= detail.mean(axis=1, keepdims=True)
    return np.clip(128 + detail * (35 / (detail.std() + 1e-9)), 0, 255).astype(np.uint8)


def _follow_corners(now: np.ndarray, before: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Corners of `now` and where they were; only those that lead back to where they started."""
    corners = cv2.goodFeaturesToTrack(now, _CORNERS, 0.01, 10)
    if corners is None:
        return np.empty((0, 2)), np.empty((0, 2))
    taper = cv2.createHanningWindow(now.shape[::-1], cv2.CV_32F)
    shift, _ = cv2.phaseCorrelate(now - np.float32(128), before - np.float32(128), taper)
    shift_px = np.array(shift, np.float32)

    def follow(first: np.ndarray, second: np.ndarray, points: np.ndarray, by_px: np.ndarray) -> np.ndarray:
        found, status, _ = cv2.calcOpticalFlowPyrLK(
            first,
            second,
            points,
            points + by_px,
            winSize=(15, 15),
            maxLevel=2,
            flags=cv2.OPTFLOW_USE_INITIAL_FLOW,
        )
        return np.where(status[..., None] > 0, found, np.float32(-1e3))

    then = follow(now, before, corners, shift_px)
    kept = np.linalg.norm(follow(before, now, then, -shift_px) - corners, axis=2) < 0.7
    return corners[kept], then[kept]
