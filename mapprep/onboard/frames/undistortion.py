"""From a calibrated lens's picture to that of a pinhole with square pixels and a central axis."""

import math
from functools import lru_cache

import cv2
import numpy as np

from ..errors import UnreadableFrameError
from .camera import Lens

_WIDEST_HFOV_DEG = 100.0  # beyond this the edges are stretched too far to match
_NARROWING = 1.005
_MOST_NARROWINGS = 400


def undistort(grey: np.ndarray, lens: Lens) -> np.ndarray:
    """The same size of picture, `undistorted_hfov_deg` across and filled to its edges."""
    height_px, width_px = grey.shape[:2]
    if not math.isclose(width_px / height_px, lens.width_px / lens.height_px, rel_tol=0.01):
        raise UnreadableFrameError(
            f"the picture's shape is not the calibrated one ({width_px} x {height_px}, not "
            f"{lens.width_px} x {lens.height_px}; calibrate the camera in the mode that it flies in)"
        )
    x_px, y_px = _lookup(lens, width_px, height_px)
    return cv2.remap(grey, x_px, y_px, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)


def undistorted_hfov_deg(lens: Lens) -> float:
    """Raises ValueError for coefficients that describe no real lens."""
    return math.degrees(2 * math.atan(0.5 / _focal(lens)))


@lru_cache(maxsize=4)
def _focal(lens: Lens) -> float:
    """In picture widths: the shortest that looks neither past the sensor's edge nor past a fold."""
    focal = max(0.5 / math.tan(math.radians(_WIDEST_HFOV_DEG) / 2), 0.7 * lens.fx / lens.width_px)
    for _ in range(_MOST_NARROWINGS):
        x, y = _source_points(lens, focal, np.linspace(-0.5, 0.5, 33), np.linspace(-0.5, 0.5, 33))
        inside = np.abs([x, y]).max() <= 0.5
        # Outside the area that was calibrated, the polynomial can turn back on itself.
        if inside and (np.diff(x, axis=1) > 0).all() and (np.diff(y, axis=0) > 0).all():
            return focal
        focal *= _NARROWING
    raise ValueError("its distortion coefficients describe no real lens")


@lru_cache(maxsize=2)
def _lookup(lens: Lens, width_px: int, height_px: int) -> tuple[np.ndarray, np.ndarray]:
    across, down = ((np.arange(side) + 0.5) / side - 0.5 for side in (width_px, height_px))
    x, y = _source_points(lens, _focal(lens), across, down)
    return ((x + 0.5) * width_px - 0.5).astype(np.float32), ((y + 0.5) * height_px - 0.5).astype(np.float32)


def _source_points(lens: Lens, focal: float, across: np.ndarray, down: np.ndarray) -> np.ndarray:
    """(2, rows, columns). Both pictures' coordinates run from -0.5 to 0.5; `across` and `down` are even."""
    aspect = lens.height_px / lens.width_px
    step_x, step_y = (across[1] - across[0]) / focal, (down[1] - down[0]) * aspect / focal
    pinhole = np.array(
        [
            [1 / step_x, 0, -across[0] / focal / step_x],
            [0, 1 / step_y, -down[0] * aspect / focal / step_y],
            [0, 0, 1],
        ]
    )
    matrix = np.array([[lens.fx, 0, lens.cx], [0, lens.fy, lens.cy], [0, 0, 1]])
    make_maps = cv2.fisheye.initUndistortRectifyMap if lens.fisheye else cv2.initUndistortRectifyMap
    distortion, size = np.array(lens.distortion or (0.0,) * 4), (len(across), len(down))
    x_px, y_px = make_maps(matrix, distortion, np.eye(3), pinhole, size, cv2.CV_32FC1)
    return np.array([(x_px + 0.5) / lens.width_px - 0.5, (y_px + 0.5) / lens.height_px - 0.5])
