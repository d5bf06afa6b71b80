"""One resolution of a stored map, as the matcher reads it."""

import math

import numpy as np

from ..errors import MapprepError
from .descriptors import envnet, gradients, keypoints
from .grid import TILE_HEIGHT_PX, TILE_WIDTH_PX, Grid, Transform, Window
from .layout import QUANTUM, Index, LevelLayout, TiledArray
from .metadata import DenseRecord, Layers
from .reference import Keypoints, PixelLayer
from .tiles import TileReader
from .values import stored_gradients


class StoredLevel:
    def __init__(self, tiles: TileReader, layout: LevelLayout, layers: Layers) -> None:
        self._tiles, self._layout, self._layers = tiles, layout, layers
        self._dense = {layer.name: layer for layer in layers.dense}
        self._dense_arrays = {layer.name: layout.dense(layer) for layer in layers.dense}
        self._pixels: dict[PixelLayer, TiledArray] = {"image": layout.grey}
        if layers.normalized:
            self._pixels["normalized"] = layout.normalized
        if layers.super_resolved and layout.number == 0:
            self._pixels["super_resolved"] = layout.super_resolved(layers.super_resolved.scale)

    @property
    def number(self) -> int:
        return self._layout.number

    @property
    def grid(self) -> Grid:
        return self._layout.grid

    def grid_of(self, layer: PixelLayer) -> Grid | None:
        return self._pixels[layer].grid if layer in self._pixels else None

    def read_grey(self, window: Window, layer: PixelLayer = "image") -> np.ndarray:
        if layer not in self._pixels:
            raise MapprepError(f"Level {self.number} of this map has no {layer} layer.")
        return self._tiles.window(self._pixels[layer], window)

    def read_rgb(self, window: Window) -> np.ndarray:
        """(h, w, 3) uint8; grey in all three where the map has no colour."""
        if not self._layers.colour:
            return np.dstack([self.read_grey(window)] * 3)
        return np.dstack(list(self._tiles.window(self._layout.rgb, window)))

    def read_mask(self, window: Window) -> np.ndarray:
        return self._tiles.window(self._layout.mask, window) != 0

    def read_dense(self, name: str, cells: Window) -> np.ndarray:
        layer = self._dense[name]
        if layer.descriptor == "gradient" and layer.version != gradients.VERSION:
            stored = self._describe_again(layer, cells)
        else:
            stored = self._tiles.window(self._dense_arrays[name], cells)
        return np.multiply(stored, QUANTUM, dtype=np.float32)

    def read_keypoints(self, window: Window) -> Keypoints | None:
        record = self._layers.keypoints
        if record is None or record.version != keypoints.VERSION:
            return None
        tiles = list(self.grid.tiles_touching(window))
        corners_px = np.array([(col * TILE_WIDTH_PX, row * TILE_HEIGHT_PX) for row, col in tiles], np.float64)
        xy_px = self._per_tiles(self._layout.keypoint_xy(record), tiles) + corners_px.reshape(-1, 1, 2)
        used = ~np.isnan(xy_px[..., 0])
        lfe = self._per_tiles(self._layout.keypoint_lfe(record), tiles)[used]
        if not record.envnet_channels:
            return Keypoints(xy_px[used], lfe)
        sampled = self._per_tiles(self._layout.keypoint_envnet(record), tiles)[used]
        return Keypoints(xy_px[used], lfe, envnet.fuse(lfe, np.multiply(sampled, QUANTUM, dtype=np.float32)))

    def read_global_descriptors(self) -> np.ndarray | None:
        """(channels, tile rows, tile columns) float32, NaN where there is no tile; None if not built."""
        if (record := self._layers.global_descriptors) is None:
            return None
        return self._tiles.window(self._layout.global_descriptor(record), Window(0, 0, *self.grid.tile_shape))

    def tile_transform(self, row: int, col: int) -> Transform | None:
        """The stored affine geotransform of a tile, or None if the map does not hold that tile."""
        a, b, c, d, e, f = self._per_tiles(self._layout.transform, [(row, col)])[0].tolist()
        return None if np.isnan(a) else (a, b, c, d, e, f)

    def _per_tiles(self, array: TiledArray, tiles: list[Index]) -> np.ndarray:
        """A per-tile array's values, one row for each tile."""
        values = [self._tiles.window(array, array.tile_window(tile)) for tile in tiles]
        return np.array(values, array.dtype).reshape(len(tiles), *array.leading_shape)

    def _describe_again(self, layer: DenseRecord, cells: Window) -> np.ndarray:
        """Another release defined the descriptor differently, so the stored values would match no frame."""
        halo_px = math.ceil(gradients.HALO_PX / gradients.CELL_PX) * gradients.CELL_PX
        pixels = cells.scaled(gradients.CELL_PX).padded(halo_px)
        return stored_gradients(self.read_grey(pixels, layer.input), self.read_mask(pixels), halo_px)
