"""Opening a region, in a folder or a bucket, or a mission package."""

from typing import Self

import numpy as np

from .files import Location, MapFiles
from .grid import TILE_HEIGHT_PX, TILE_WIDTH_PX, Transform, tile_window
from .layout import AREA_PATH, ROUTE_PATH, LevelLayout, network_path, terrain_array
from .level import StoredLevel
from .metadata import read_metadata
from .reference import DenseLayer, MatchingSetup
from .tiles import TileReader


class StoredMap:
    """A `ReferenceMap` read in place. Reading anything damaged raises `DamagedMapError`."""

    def __init__(self, files: MapFiles) -> None:
        self.files = files
        self.metadata = metadata = read_metadata(files)
        self._tiles = TileReader(files)
        self.levels = tuple(
            StoredLevel(self._tiles, LevelLayout.of(metadata.grid, level.number), metadata.layers)
            for level in metadata.levels
        )
        dense_layers = tuple(DenseLayer(layer.name, layer.descriptor) for layer in metadata.layers.dense)
        self.setup = MatchingSetup(dense_layers, metadata.verify_on, metadata.polish_on)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self.files.close()

    @property
    def accuracy_m(self) -> float:
        return self.metadata.georeferencing_accuracy_m

    def network(self, name: str) -> bytes | None:
        return self.files.read(network_path(name)) if name in self.metadata.networks else None

    def route_geojson(self) -> str | None:
        """The route that the map was built or cut for, if there was one."""
        return self.files.read(ROUTE_PATH).decode() if ROUTE_PATH in self.files.manifest.files else None

    def area_geojson(self) -> str:
        """The ground that was asked for. The map holds the tiles that touch it, where it found imagery."""
        return self.files.read(AREA_PATH).decode()

    def find_tile(self, transform: Transform) -> tuple[int, int, int] | None:
        """Level number, row and column of the stored tile with this affine geotransform."""
        for level in self.levels:
            x_px, y_px = level.grid.to_xy(transform[2], transform[5])
            row, col = round(y_px / TILE_HEIGHT_PX), round(x_px / TILE_WIDTH_PX)
            stored = level.tile_transform(row, col)
            if stored and np.allclose(stored, transform[:6], rtol=0, atol=level.grid.gsd_m / 1000):
                return level.number, row, col
        return None

    def elevation_m(self, east_m: np.ndarray, north_m: np.ndarray) -> np.ndarray | None:
        if self.metadata.terrain is None:
            return None
        grid = self.metadata.terrain.grid
        x_px, y_px = grid.to_xy(*np.broadcast_arrays(east_m, north_m))
        inside = (x_px >= 0) & (x_px < grid.width_px) & (y_px >= 0) & (y_px < grid.height_px)
        tiles = y_px // TILE_HEIGHT_PX * grid.tile_shape[1] + x_px // TILE_WIDTH_PX
        heights_m = np.full(np.shape(x_px), np.nan)
        for tile in np.unique(tiles[inside]):
            here = inside & (tiles == tile)
            window = tile_window(*divmod(int(tile), grid.tile_shape[1])).padded(1)
            samples = self._tiles.window(terrain_array(grid), window)
            heights_m[here] = _bilinear(samples, y_px[here] - window.row - 0.5, x_px[here] - window.col - 0.5)
        return heights_m


def _bilinear(samples: np.ndarray, rows: np.ndarray, cols: np.ndarray) -> np.ndarray:
    top, left = np.floor(rows).astype(int), np.floor(cols).astype(int)
    bottom, right = np.ceil(rows).astype(int), np.ceil(cols).astype(int)
    upper = samples[top, left] * (1 - cols + left) + samples[top, right] * (cols - left)
    lower = samples[bottom, left] * (1 - cols + left) + samples[bottom, right] * (cols - left)
    return upper * (1 - rows + top) + lower * (rows - top)


def open_map(path: Location) -> StoredMap:
    """Open a region or a mission package. Use it in a `with` block."""
    files = MapFiles.open(path)
    try:
        return StoredMap(files)
    except BaseException:
        files.close()
        raise
