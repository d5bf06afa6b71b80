"""A frame's descriptors, laid out to be correlated with a sheet of the map."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from ...store.descriptors.gradients import CELL_PX
from ..correlation import discount_regularity
from ..descriptors import Features
from ..geometry import translation
from ..view import COARSE_REACH_WIDTHS, Picture, View

_SIDES = (24, 32, 48, 64, 80, 96, 128)  # few sizes, so that spectra are reused between frames


@dataclass(frozen=True)
class Part:
    """Of a frame's ground: what lies within one convex outline, and outside some others."""

    within_m: np.ndarray
    without_m: Sequence[np.ndarray]

    def drawn(self, shape: tuple[int, ...], corner: np.ndarray, cell_m: float) -> np.ndarray:
        """`corner` is the first cell's centre, in cells."""
        canvas = np.zeros(shape, np.uint8)
        for value, outline_m in ((1, self.within_m), *((0, one) for one in self.without_m)):
            outline = np.rint(16 * (outline_m / cell_m - corner)).astype(np.int32)
            cv2.fillConvexPoly(canvas, outline, (value,), shift=4)
        return canvas > 0


def template_side(picture: Picture, width_px: float) -> int:
    wanted = 0.9 * math.hypot(1, picture.aspect) * width_px / CELL_PX
    return next((side for side in _SIDES if side >= wanted), _SIDES[-1])


@dataclass(frozen=True)
class FrameCells:
    values: np.ndarray  # (h, w, channels)
    corner: np.ndarray  # the first cell's centre, in cells from the ground under the image's centre

    def templates(self, changes: Sequence[np.ndarray], side: int) -> np.ndarray:
        """(side, side, changes, channels), with the image's centre at the middle.

        The changes are turns and scalings, so small that they can be made on descriptors instead of pixels.
        """
        to_template, from_cells = translation(side / 2 - 0.5, side / 2 - 0.5), translation(*self.corner)
        warps = [(to_template @ change @ from_cells)[:2] for change in changes]
        return np.stack(
            [np.atleast_3d(cv2.warpAffine(self.values, one, (side, side))) for one in warps], axis=2
        )


def cells_of(
    picture: Picture,
    frame_to_ground: np.ndarray,
    describe: Callable[[View], Features],
    gsd_m: float,
    part: Part | None = None,
) -> FrameCells:
    window = picture.window(frame_to_ground, gsd_m, COARSE_REACH_WIDTHS)
    described = describe(picture.render(frame_to_ground, gsd_m, window))
    cell_px, counted = window.height // len(described.valid), described.valid
    corner = np.array([window.col, window.row]) / cell_px + 0.5
    if part:
        counted = counted & part.drawn(counted.shape, corner, cell_px * gsd_m)
    cells = np.ascontiguousarray((discount_regularity(described.values) * counted).transpose(1, 2, 0))
    return FrameCells(cells, corner)
