"""Which pixels of a map level to read."""

from collections.abc import Iterator
from itertools import product

import numpy as np

from mapprep.onboard.store.grid import TILE_HEIGHT_PX, TILE_WIDTH_PX, Window
from mapprep.onboard.store.level import StoredLevel

_BLOCK_TILES = 4


def window_around(points_m: np.ndarray, gsd_m: float, margin_px: int = 2) -> Window:
    """The pixels that hold all these (..., 2) plane points."""
    points_px = points_m.reshape(-1, 2) / gsd_m
    first, last = np.floor(points_px.min(axis=0)), np.ceil(points_px.max(axis=0))
    return Window.at_xy(first, last - first).padded(margin_px)


def blocks_with_imagery(level: StoredLevel) -> Iterator[tuple[Window, np.ndarray]]:
    """A level in pieces small enough to hold, each with its mask."""
    height, width = _BLOCK_TILES * TILE_HEIGHT_PX, _BLOCK_TILES * TILE_WIDTH_PX
    for row, col in product(range(0, level.grid.height_px, height), range(0, level.grid.width_px, width)):
        block = Window(
            row, col, min(height, level.grid.height_px - row), min(width, level.grid.width_px - col)
        )
        if (covered := level.read_mask(block)).any():
            yield block, covered
