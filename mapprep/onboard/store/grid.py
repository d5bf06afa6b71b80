"""North-up metric pixel grids, and the tiles and windows cut from them.

Pixel coordinates are corner-based, as in GDAL: pixel (row 0, column 0) spans x and y from 0 to 1.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import product
from typing import TypeVar

import numpy as np

TILE_WIDTH_PX = 320
TILE_HEIGHT_PX = 256

Coordinate = TypeVar("Coordinate", float, np.ndarray)
Transform = tuple[float, float, float, float, float, float]


@dataclass(frozen=True)
class Window:
    """A rectangle of pixels or cells. It may reach outside its grid."""

    row: int
    col: int
    height: int
    width: int

    @property
    def shape(self) -> tuple[int, int]:
        return self.height, self.width

    @property
    def size_xy(self) -> tuple[int, int]:
        """Width and height, as OpenCV takes them."""
        return self.width, self.height

    @classmethod
    def at_xy(cls, corner_xy: Iterable[float], size_xy: Iterable[float]) -> "Window":
        (col, row), (width, height) = map(int, corner_xy), map(int, size_xy)
        return cls(row, col, height, width)

    def padded(self, margin: int) -> "Window":
        return Window(self.row - margin, self.col - margin, self.height + 2 * margin, self.width + 2 * margin)

    def scaled(self, factor: float) -> "Window":
        """The same ground, counted in units `factor` times as fine."""
        return Window(*(round(n * factor) for n in (self.row, self.col, self.height, self.width)))

    def intersection(self, other: "Window") -> "Window | None":
        row, col = max(self.row, other.row), max(self.col, other.col)
        height = min(self.row + self.height, other.row + other.height) - row
        width = min(self.col + self.width, other.col + other.width) - col
        return Window(row, col, height, width) if height > 0 and width > 0 else None

    def cells(self, height: int, width: int) -> Iterator[tuple[int, int]]:
        """(row, column) of each cell of this size that shares a pixel with the window."""
        rows = range(self.row // height, (self.row + self.height - 1) // height + 1)
        return product(rows, range(self.col // width, (self.col + self.width - 1) // width + 1))

    def slices_in(self, outer: "Window") -> tuple[slice, slice]:
        """Where this window lies in an array that holds `outer`."""
        row, col = self.row - outer.row, self.col - outer.col
        return slice(row, row + self.height), slice(col, col + self.width)


@dataclass(frozen=True)
class Grid:
    """Square pixels in a projected CRS whose unit is the metre."""

    crs_wkt: str
    west_m: float
    north_m: float
    gsd_m: float
    height_px: int
    width_px: int

    @property
    def window(self) -> Window:
        return Window(0, 0, self.height_px, self.width_px)

    @property
    def transform(self) -> Transform:
        """The affine geotransform in rasterio's order (a, b, c, d, e, f)."""
        return self.gsd_m, 0.0, self.west_m, 0.0, -self.gsd_m, self.north_m

    @property
    def bounds_m(self) -> tuple[float, float, float, float]:
        """West, south, east, north."""
        east_m, south_m = self.to_east_north(float(self.width_px), float(self.height_px))
        return self.west_m, south_m, east_m, self.north_m

    @property
    def tile_shape(self) -> tuple[int, int]:
        """Rows and columns of tiles."""
        return math.ceil(self.height_px / TILE_HEIGHT_PX), math.ceil(self.width_px / TILE_WIDTH_PX)

    def to_east_north(self, x_px: Coordinate, y_px: Coordinate) -> tuple[Coordinate, Coordinate]:
        return self.west_m + x_px * self.gsd_m, self.north_m - y_px * self.gsd_m

    def to_xy(self, east_m: Coordinate, north_m: Coordinate) -> tuple[Coordinate, Coordinate]:
        return (east_m - self.west_m) / self.gsd_m, (self.north_m - north_m) / self.gsd_m

    def cut(self, window: Window) -> "Grid":
        west_m, north_m = self.to_east_north(float(window.col), float(window.row))
        return Grid(self.crs_wkt, west_m, north_m, self.gsd_m, window.height, window.width)

    def coarser(self, factor: int) -> "Grid":
        """The same ground, from the same corner, in pixels `factor` times as wide."""
        height_px, width_px = math.ceil(self.height_px / factor), math.ceil(self.width_px / factor)
        return replace(self, gsd_m=self.gsd_m * factor, height_px=height_px, width_px=width_px)

    def finer(self, factor: int) -> "Grid":
        height_px, width_px = self.height_px * factor, self.width_px * factor
        return replace(self, gsd_m=self.gsd_m / factor, height_px=height_px, width_px=width_px)

    def tiles_touching(self, window: Window) -> Iterator[tuple[int, int]]:
        """(row, column) of each of this grid's tiles that shares a pixel with the window."""
        if inside := window.intersection(self.window):
            yield from inside.cells(TILE_HEIGHT_PX, TILE_WIDTH_PX)


def size_xy(pixels: np.ndarray) -> tuple[int, int]:
    """Width and height of an (h, w, ...) array."""
    return pixels.shape[1], pixels.shape[0]


def indices_xy(height: int, width: int) -> np.ndarray:
    """(height * width, 2): the column and row of each pixel, row by row."""
    return np.dstack(np.meshgrid(np.arange(width), np.arange(height))).reshape(-1, 2)


def tile_window(row: int, col: int) -> Window:
    return Window(row * TILE_HEIGHT_PX, col * TILE_WIDTH_PX, TILE_HEIGHT_PX, TILE_WIDTH_PX)
