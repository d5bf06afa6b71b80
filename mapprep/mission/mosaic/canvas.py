"""The mosaic while it is painted, in tiles of which only the latest are in memory."""

from collections import OrderedDict
from collections.abc import Iterator

import cv2
import numpy as np

from mapprep.mission.mosaic.laying import Overhead
from mapprep.mission.mosaic.shelf import Shelf
from mapprep.onboard.store.grid import Window

TILE_PX = 256

_TILES_HELD = 96
_MOST_WEIGHT = 6e4  # that float16 holds
_CLIPPED_PERCENT = 0.2
_SAMPLES = 200_000


class Canvas:
    """Each pixel is the weighted mean of the frames that show it. Its last band is the weight so far."""

    def __init__(self, shelf: Shelf[tuple[int, int]], bands: int) -> None:
        self._shelf, self.bands = shelf, bands
        self._held = OrderedDict[tuple[int, int], np.ndarray]()

    def paint(self, view: Overhead) -> None:
        for key in view.window.cells(TILE_PX, TILE_PX):
            part = view.window.intersection(window := _window_of(key))
            assert part
            if not (weights := view.weights[part.slices_in(view.window)]).any():
                continue
            tile = self._tile(key)[:, *part.slices_in(window)]
            tile[-1] = np.minimum(tile[-1] + weights, _MOST_WEIGHT)
            shares = weights / (tile[-1] + 1e-12)
            for band, values in zip(tile, cv2.split(view.values[part.slices_in(view.window)]), strict=False):
                band += shares * (values - band)

    def finish(self) -> Window:
        """The tiles that were painted on."""
        while self._held:
            self._shelve_oldest()
        (top, left), (bottom, right) = (
            np.min(keys := list(self._shelf.places), axis=0),
            np.max(keys, axis=0) + 1,
        )
        return Window(int(top), int(left), int(bottom - top), int(right - left)).scaled(TILE_PX)

    def tiles(self) -> Iterator[tuple[Window, np.ndarray]]:
        """(bands, h, w) uint8, and then their alpha. Grey is stretched over the whole flight's range."""
        keys, (low, high) = sorted(self._shelf.places), self._grey_range() if self.bands == 1 else (0.0, 1.0)
        for key in keys:
            tile = self._shelf[key]
            levels = np.clip((tile[:-1] - low) * (255 / (high - low)) + 0.5, 0, 255) * (
                is_seen := tile[-1:] > 0
            )
            yield _window_of(key), np.concatenate([levels, is_seen * 255]).astype(np.uint8)

    def __len__(self) -> int:
        return len(self._shelf.places)

    def _grey_range(self) -> tuple[float, float]:
        step = len(self) * TILE_PX**2 // _SAMPLES | 1
        tiles = (self._shelf[key].reshape(2, -1)[:, ::step] for key in self._shelf.places)
        seen = np.concatenate([values[weights > 0] for values, weights in tiles])
        low, high = np.percentile(seen if seen.size else [0, 1], [_CLIPPED_PERCENT, 100 - _CLIPPED_PERCENT])
        return float(low), float(max(high, low + 1e-3))

    def _shelve_oldest(self) -> None:
        key, tile = self._held.popitem(last=False)
        self._shelf[key] = tile

    def _tile(self, key: tuple[int, int]) -> np.ndarray:
        if key not in self._held:
            is_new = key not in self._shelf.places
            self._held[key] = (
                np.zeros((self.bands + 1, TILE_PX, TILE_PX), np.float32) if is_new else self._shelf[key]
            )
            if len(self._held) > _TILES_HELD:
                self._shelve_oldest()
        self._held.move_to_end(key)
        return self._held[key]


def _window_of(key: tuple[int, int]) -> Window:
    return Window(*key, 1, 1).scaled(TILE_PX)
