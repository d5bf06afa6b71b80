"""The ground that a simulated camera sees: the map's own pixels, or imagery of another date."""

from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

import cv2
import numpy as np

from mapprep.mission.verification.appearance import (
    Sight,
    after_dark,
    changed_ground,
    may_be_water,
    through_sensor,
)
from mapprep.onboard.store.grid import Grid, Window, tile_window
from mapprep.onboard.store.level import StoredLevel
from mapprep.sources import lonlat, open_sources

_TILES_KEPT = 200
_TILE_PX, _MARGIN_PX = 192, 32
_LEAST_COVERED = 0.9  # of the map's imagery in a view, for the other imagery to be used there


class OtherImagery:
    """Any sources that a map could be built from, read onto the map's grids."""

    def __init__(self, specs: Sequence[str | Path], grid: Grid, needed: Sequence[Grid]) -> None:
        self._mosaic = open_sources(specs, area=lonlat.grid_footprint(grid)).download(needed)
        self.records = self._mosaic.records
        self.views_served = self.views_lacking = 0
        self._tile = lru_cache(_TILES_KEPT)(self._read_tile)

    def read(self, grid: Grid, window: Window) -> tuple[np.ndarray, np.ndarray]:
        """(h, w, 3) uint8, and its mask."""
        rgb, valid = np.zeros((*window.shape, 3), np.uint8), np.zeros(window.shape, bool)
        for row, col in grid.tiles_touching(window):
            tile = tile_window(row, col)
            if shared := tile.intersection(window):
                for whole, part in zip((rgb, valid), self._tile(grid.cut(tile)), strict=True):
                    whole[shared.slices_in(window)] = part[shared.slices_in(tile)]
        return rgb, valid

    def serve(self, grid: Grid, window: Window, on_map: np.ndarray) -> np.ndarray | None:
        """For a view; None if it lacks much of what the map has there."""
        rgb, valid = self.read(grid, window)
        if np.count_nonzero(valid & on_map) < _LEAST_COVERED * np.count_nonzero(on_map):
            self.views_lacking += 1
            return None
        self.views_served += 1
        return _filled(rgb, valid)

    def _read_tile(self, grid: Grid) -> tuple[np.ndarray, np.ndarray]:
        pixels = self._mosaic.read(grid)
        return pixels.rgb, pixels.valid


class Scenery:
    def __init__(self, sight: Sight, other: OtherImagery | None = None) -> None:
        self._sight, self._other = sight, other
        self._tile = lru_cache(_TILES_KEPT)(self._changed_tile)

    def on_the_day(
        self, level: StoredLevel, window: Window, random: np.random.Generator
    ) -> tuple[np.ndarray, bool]:
        """(h, w, 3) uint8, and whether it is made from the map's own. Unknown ground is plain, not black.

        Land changes in the same way for every view, so that its motion can be followed. Water never does.
        """
        rgb, is_own = self._read(level, window)
        if may_be_water(rgb, level.grid.gsd_m, self._sight):
            return self._changed(rgb, level.grid.gsd_m, random, is_own=True), is_own
        for row, col in window.cells(_TILE_PX, _TILE_PX):
            tile = Window(row * _TILE_PX, col * _TILE_PX, _TILE_PX, _TILE_PX)
            if shared := tile.intersection(window):
                rgb[shared.slices_in(window)] = self._tile(level, tile, is_own)[shared.slices_in(tile)]
        return rgb, is_own

    def filmed(self, rgb: np.ndarray, random: np.random.Generator) -> np.ndarray:
        return through_sensor(rgb, self._sight, random)

    def _read(self, level: StoredLevel, window: Window) -> tuple[np.ndarray, bool]:
        valid = level.read_mask(window)
        if self._other and (rgb := self._other.serve(level.grid, window, valid)) is not None:
            return rgb, False
        return _filled(level.read_rgb(window), valid), True

    def _changed_tile(self, level: StoredLevel, tile: Window, is_own: bool) -> np.ndarray:
        around, other = tile.padded(_MARGIN_PX), None if is_own else self._other
        pixels = (
            other.read(level.grid, around) if other else (level.read_rgb(around), level.read_mask(around))
        )
        random = np.random.default_rng([level.number, abs(tile.row), abs(tile.col)])
        return self._changed(_filled(*pixels), level.grid.gsd_m, random, is_own)[tile.slices_in(around)]

    def _changed(
        self, rgb: np.ndarray, pixel_m: float, random: np.random.Generator, is_own: bool
    ) -> np.ndarray:
        """Another date brings its own changes, though not those between light and heat."""
        rgb = changed_ground(rgb, pixel_m, self._sight, random) if is_own else rgb
        return after_dark(rgb, pixel_m, random) if self._sight is Sight.HEAT_AT_NIGHT else rgb


def _filled(rgb: np.ndarray, valid: np.ndarray) -> np.ndarray:
    if valid.all():
        return rgb
    plain = np.array(cv2.mean(rgb, valid.astype(np.uint8))[:3], np.uint8)
    return np.where(valid[..., None], rgb, plain)
