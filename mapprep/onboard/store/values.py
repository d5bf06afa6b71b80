"""How computed values become stored ones, for the build and for a reader that has to describe again."""

import cv2
import numpy as np

from .descriptors import gradients
from .layout import QUANTUM


def quantize(values: np.ndarray) -> np.ndarray:
    """Floats in -1..1 -> int8."""
    steps = values * np.float32(1 / QUANTUM)
    return np.clip(np.rint(steps, out=steps), -127, 127, out=steps).astype(np.int8)


def whole_cells(valid: np.ndarray, cell_px: int) -> np.ndarray:
    """The cells that no hole touches."""
    share = cv2.resize(
        valid.astype(np.uint8) * 255, None, fx=1 / cell_px, fy=1 / cell_px, interpolation=cv2.INTER_AREA
    )
    return share == 255


def stored_cells(cells: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """(channels, rows, columns) descriptors and the mask of their pixels -> int8, zero over holes."""
    return (
        quantize(cells) if valid.all() else quantize(cells) * whole_cells(valid, len(valid) // cells.shape[1])
    )


def stored_gradients(grey: np.ndarray, valid: np.ndarray, halo_px: int) -> np.ndarray:
    """(h, w) uint8 and its mask -> the stored gradient descriptors of all of it but the halo."""
    cells = stored_cells(gradients.describe_gradients(grey.astype(np.float32) / 255, valid), valid)
    margin = halo_px // gradients.CELL_PX
    return cells[:, margin:-margin, margin:-margin]
