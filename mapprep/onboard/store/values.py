"""How computed values become stored ones, for the build and for a reader that has to describe again."""

import numpy as np

from .descriptors import gradients
from .layout import QUANTUM


def quantize(values: np.ndarray) -> np.ndarray:
    """Floats in -1..1 -> int8."""
    steps = values * np.float32(1 / QUANTUM)
    return np.clip(np.rint(steps, out=steps), -127, 127, out=steps).astype(np.int8)


def whole_cells(valid: np.ndarray, rows: int) -> np.ndarray:
    """A mask of pixels, cut into this many rows of square cells -> the cells that no hole touches."""
    cell_px = valid.shape[0] // rows
    strips = np.logical_and.reduce(valid.reshape(rows, cell_px, -1), axis=1)
    return np.logical_and.reduce(strips.reshape(rows, -1, cell_px), axis=2)


def stored_cells(cells: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """(channels, rows, columns) descriptors and the mask of their pixels -> int8, zero over holes."""
    return quantize(cells) if valid.all() else quantize(cells) * whole_cells(valid, cells.shape[1])


def stored_gradients(grey: np.ndarray, valid: np.ndarray, halo_px: int) -> np.ndarray:
    """(h, w) uint8 and its mask -> the stored gradient descriptors of all of it but the halo."""
    cells = stored_cells(gradients.describe_gradients(grey.astype(np.float32) / 255, valid), valid)
    margin = halo_px // gradients.CELL_PX
    return cells[:, margin:-margin, margin:-margin]
