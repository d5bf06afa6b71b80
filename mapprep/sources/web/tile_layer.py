"""One zoom level of a tile service as a layer of imagery."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import lru_cache, partial

import cv2
import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from mapprep.onboard.store.grid import Grid, Window
from mapprep.sources import lonlat
from mapprep.sources.collar import find_collars
from mapprep.sources.errors import SourceError
from mapprep.sources.layer import DownloadEstimate, Extent, Progress, WindowReader, digest_of
from mapprep.sources.records import SourceFacts, TileCounts
from mapprep.sources.warp import source_windows
from mapprep.sources.web.tile_matrix import Tile, TileFetcher
from mapprep.sources.web.tile_pictures import (
    Inspection,
    decode_unless_missing,
    looks_like_placeholder,
    repeated,
)
from mapprep.sources.web.transport import in_parallel

MAX_TILES = 250_000
DECODED_PIXELS_KEPT = 8_000_000


@dataclass(frozen=True)
class TileLayer:
    fetcher: TileFetcher
    extent: Extent
    record: SourceFacts
    typical_tile_bytes: int
    placeholders: frozenset[bytes]
    holes: frozenset[Tile] = frozenset()
    content_digest: str = ""

    @property
    def digest(self) -> str:
        return digest_of(self.extent.placement, self.extent.pixel_size_m, self.content_digest)

    @contextmanager
    def reader(self) -> Iterator[WindowReader]:
        height_px, width_px = self.fetcher.matrix.tile_shape_px
        yield partial(self._read, lru_cache(DECODED_PIXELS_KEPT // (height_px * width_px))(self._picture))

    def estimate_download(self, grids: Sequence[Grid]) -> DownloadEstimate:
        entries = map(self.fetcher.entry, self._tiles(grids))
        count = sum(1 for entry in entries if entry and not entry.is_fresh)
        return DownloadEstimate(count, count * self.typical_tile_bytes)

    def download(self, grids: Sequence[Grid], progress: Progress) -> "TileLayer":
        tiles, name = self._tiles(grids), self.record.name
        found = in_parallel(lambda tile: Inspection.of(self.fetcher.fetch(tile), name), tiles, progress)
        placeholders = self.placeholders | repeated(found)
        holes = {
            t for t, one in zip(tiles, found, strict=True) if one.is_blank or one.checksum in placeholders
        }
        missing = sum(one.shape_px is None for one in found)
        counts = TileCounts(len(tiles), missing, len(holes) - missing)
        note = (
            f"Of {counts.requested:,} tiles, {counts.missing:,} are missing and {counts.placeholders:,} are "
            "blank or placeholders; these are holes."
        )
        record = replace(self.record, tiles=counts, notes=self.record.notes + ((note,) if holes else ()))
        content_digest = digest_of(tiles, [one.checksum for one in found], sorted(holes))
        return replace(
            self,
            record=record,
            placeholders=placeholders,
            holes=frozenset(holes),
            content_digest=content_digest,
        )

    def _tiles(self, grids: Sequence[Grid]) -> list[Tile]:
        tiles: set[Tile] = set()
        for window in (window for grid in grids for window in source_windows(self.extent, grid)):
            for tile in self._tiles_in(window):
                tiles.add(tile)
                check_tile_count(len(tiles), self.record.name)
        outlines = _prepared(self.extent.footprint)
        return sorted(tile for tile in tiles if self._touches(tile, outlines))

    def _tiles_in(self, window: Window) -> Iterator[Tile]:
        return ((col, row) for row, col in window.cells(*self.fetcher.matrix.tile_shape_px))

    def _touches(self, tile: Tile, outlines: list[BaseGeometry]) -> bool:
        window = self._window(tile)
        x_px, y_px = lonlat.outline_px(window.height, window.width, 2)
        shape = lonlat.ring_to_polygon(*self.extent.placement.to_lonlat(x_px + window.col, y_px + window.row))
        return bool(shapely.intersects(outlines, shape).any())

    def _window(self, tile: Tile) -> Window:
        height_px, width_px = self.fetcher.matrix.tile_shape_px
        return Window(tile[1] * height_px, tile[0] * width_px, height_px, width_px)

    def _read(
        self, picture: Callable[[Tile], np.ndarray | None], window: Window
    ) -> tuple[np.ndarray, np.ndarray]:
        rgba = np.zeros((*window.shape, 4), np.uint8)
        for tile in self._tiles_in(window):
            place = self._window(tile)
            if (shared := place.intersection(window)) and (pixels := picture(tile)) is not None:
                rgba[shared.slices_in(window)] = pixels[shared.slices_in(place)]
        return rgba[..., :3], rgba[..., 3] > 127

    def _picture(self, tile: Tile) -> np.ndarray | None:
        if tile in self.holes or not self._touches(tile, lonlat.on_every_turn(self.extent.footprint)):
            return None
        content = self.fetcher.fetch(tile)
        rgba = decode_unless_missing(content, self.record.name)
        if (
            rgba is None
            or hashlib.sha256(content).digest() in self.placeholders
            or looks_like_placeholder(rgba)
        ):
            return None
        shape_px = self.fetcher.matrix.tile_shape_px
        if rgba.shape[:2] != shape_px:
            rgba = cv2.resize(rgba, (shape_px[1], shape_px[0]), interpolation=cv2.INTER_AREA)
        return self._without_padding(rgba.copy(), tile) if rgba[..., 3].all() else rgba

    def _without_padding(self, rgba: np.ndarray, tile: Tile) -> np.ndarray:
        """JPEG tiles are padded white or black where imagery ends. A white roof must not pass for that."""
        col, row = tile
        is_beside_hole = any((col + i, row + j) in self.holes for i in (-1, 0, 1) for j in (-1, 0, 1))
        whole, rgb = Window(0, 0, rgba.shape[0], rgba.shape[1]), rgba[..., :3]
        for collar in find_collars(rgb, rgba[..., 3] > 0, whole.shape, 0.1 if is_beside_hole else 0.9):
            rgba[collar.covers(rgb, whole), 3] = 0
        return rgba


def _prepared(shape: BaseGeometry) -> list[BaseGeometry]:
    outlines = lonlat.on_every_turn(shape)
    shapely.prepare(outlines)
    return outlines


def check_tile_count(count: float, name: str) -> None:
    if count > MAX_TILES:
        raise SourceError(
            f"{name}: the area needs over {MAX_TILES:,} tiles, the limit. Shrink it, or raise --gsd."
        )
