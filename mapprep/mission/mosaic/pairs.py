"""Squares of a thermal mosaic and of the map under it, pixel for pixel, for `mapprep train`."""

import io
from collections.abc import Iterator
from itertools import product
from pathlib import Path

import cv2
import numpy as np
import rasterio
from PIL import Image
from rasterio.enums import Resampling
from rasterio.windows import Window as RasterWindow

from mapprep.onboard.drafts import write_whole
from mapprep.onboard.matching.propose.guesses import Spread, level_for
from mapprep.onboard.store.grid import Window
from mapprep.onboard.store.reader import StoredMap

SIDE_PX = 160

_STEP_PX = 16
_TRAINED_AT = Spread(240, (), ())  # so that a square fits inside one pass of the flight


def write_pairs(mosaic: Path, corner_m: np.ndarray, stored: StoredMap, width_m: float, folder: Path) -> int:
    """`corner_m` is the mosaic's on the map's plane, and `width_m` a frame's. Returns how many there are."""
    level = stored.levels[level_for(width_m, [one.grid.gsd_m for one in stored.levels], _TRAINED_AT)]
    zoom = next((one for one in (1, 2) if one * width_m / level.grid.gsd_m >= _TRAINED_AT.least_width_px), 4)
    gsd_m, count = level.grid.gsd_m / zoom, 0
    with rasterio.open(mosaic) as raster:
        per_px, first_px = gsd_m / raster.res[0], np.ceil(corner_m / gsd_m / _STEP_PX).astype(int) * _STEP_PX
        cols, rows = (
            (corner_m + np.multiply((raster.width, raster.height), raster.res[0])) / gsd_m - first_px
        ) // _STEP_PX

        if min(rows, cols) < SIDE_PX // _STEP_PX:
            return 0

        def read(band: int, window: Window, shape: tuple[int, int]) -> np.ndarray:
            left, top = (np.array([window.col, window.row]) * gsd_m - corner_m) / raster.res[0]
            place = RasterWindow(left, top, window.width * per_px, window.height * per_px)
            return raster.read(band, window=place, out_shape=shape, resampling=Resampling.average)

        whole = Window(int(first_px[1]), int(first_px[0]), int(rows) * _STEP_PX, int(cols) * _STEP_PX)
        for row, col in _squares(read(2, whole, (int(rows), int(cols))) == 255):
            window = Window(whole.row + row * _STEP_PX, whole.col + col * _STEP_PX, SIDE_PX, SIDE_PX)
            if level.read_mask(on_map := window.scaled(1 / zoom)).all():
                daylight = cv2.resize(level.read_rgb(on_map), window.shape, interpolation=cv2.INTER_CUBIC)
                count += 1
                for suffix, pixels in (("", daylight), (".thermal", read(1, window, window.shape))):
                    Image.fromarray(pixels).save(encoded := io.BytesIO(), "PNG")
                    write_whole(folder / f"{mosaic.stem}-{count:05}{suffix}.png", encoded.getvalue())
    return count


def _squares(is_seen: np.ndarray) -> Iterator[tuple[int, int]]:
    """The corners of as many as fit, none of which overlaps another."""
    side, is_free = SIDE_PX // _STEP_PX, is_seen.copy()
    for row, col in product(*(range(size - side + 1) for size in is_seen.shape)):
        if is_free[row, col] and (square := is_free[row : row + side, col : col + side]).all():
            square[:] = False
            yield row, col
