"""Reading a level for a search, with damaged tiles as holes, so that the rest of the map still serves."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial

import numpy as np

from ..errors import DamagedMapError
from .descriptors.gradients import CELL_PX
from .grid import TILE_HEIGHT_PX, TILE_WIDTH_PX, Window
from .reference import ReferenceLevel


class SalvagedLevel:
    def __init__(self, level: ReferenceLevel) -> None:
        self._level, self.grid = level, level.grid
        self.damage: DamagedMapError | None = None  # the last that a read met

    def read_mask(self, window: Window) -> np.ndarray:
        return self._read(self._level.read_mask, window, 1)

    def read_grey(self, window: Window) -> np.ndarray:
        return self._read(self._level.read_grey, window, 1)

    def read_dense(self, name: str, cells: Window) -> np.ndarray:
        return self._read(partial(self._level.read_dense, name), cells, CELL_PX)

    def _read(self, read: Callable[[Window], np.ndarray], window: Window, cell_px: int) -> np.ndarray:
        try:
            return read(window)
        except DamagedMapError as error:
            self.damage = error
        values = read(Window(-window.height, -window.width, *window.shape))  # off the map, so all zeros
        height, width = TILE_HEIGHT_PX // cell_px, TILE_WIDTH_PX // cell_px
        for row, col in window.cells(height, width):
            if part := window.intersection(Window(row * height, col * width, height, width)):
                with suppress(DamagedMapError):
                    values[..., *part.slices_in(window)] = read(part)
        return values
