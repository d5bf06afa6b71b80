"""A frame's descriptors, laid out to be correlated with a sheet of the map."""

import math
from collections.abc import Sequence

import cv2
import numpy as np

from ...store.descriptors.gradients import CELL_PX
from ..correlation import discount_regularity
from ..descriptors import Describer
from ..geometry import translation
from ..view import COARSE_REACH_WIDTHS, Picture

_SIDES = (24, 32, 48, 64, 80, 96, 128)  # few sizes, so that spectra are reused between frames


def template_side(picture: Picture, width_px: float) -> int:
    wanted = 0.9 * math.hypot(1, picture.aspect) * width_px / CELL_PX
    return next((side for side in _SIDES if side >= wanted), _SIDES[-1])


def templates_of(
    picture: Picture,
    frame_to_ground: np.ndarray,
    changes: Sequence[np.ndarray],
    describer: Describer,
    gsd_m: float,
    side: int,
    without_m: Sequence[np.ndarray] = (),
) -> np.ndarray:
    """(side, side, changes, channels), with the image's centre at the middle.

    The changes are turns and scalings, so small that they can be made on descriptors instead of pixels.
    The ground inside the outlines `without_m` is left out.
    """
    window = picture.window(frame_to_ground, gsd_m, COARSE_REACH_WIDTHS)
    described = describer.coarse_frame(picture.render(frame_to_ground, gsd_m, window))
    counted = described.valid.astype(np.uint8)
    for outline_m in without_m:
        outline = (outline_m / gsd_m - (window.col, window.row)) / CELL_PX - 0.5
        cv2.fillConvexPoly(counted, np.rint(16 * outline).astype(np.int32), (0,), shift=4)
    cells = np.ascontiguousarray((discount_regularity(described.values) * counted).transpose(1, 2, 0))
    cells_to_ground = translation(window.col / CELL_PX + 0.5, window.row / CELL_PX + 0.5)
    ground_to_template = translation(side / 2 - 0.5, side / 2 - 0.5)
    warps = [(ground_to_template @ change @ cells_to_ground)[:2] for change in changes]
    return np.stack([cv2.warpAffine(cells, warp, (side, side)) for warp in warps], axis=2)
