"""One zoom level of a tile service: where its tiles lie and how each is asked for."""

import hashlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from rasterio import Affine
from shapely.geometry.base import BaseGeometry

from mapprep.sources.placement import AffineMapping, Georeference
from mapprep.sources.web.cache import Cache, Entry
from mapprep.sources.web.documents import renewed
from mapprep.sources.web.tile_pictures import decode_tile
from mapprep.sources.web.transport import Reply, Request, RetryableError, describe_content, send
from mapprep.sources.web.urls import is_url, unsigned

Tile = tuple[int, int]
"""Column and row, from the north-west."""

NO_TILE_STATUSES = (204, 404, 410)


class TileAddress(Protocol):
    def url(self, matrix: "TileMatrix", tile: Tile) -> str: ...


@dataclass(frozen=True)
class TemplateAddress:
    template: str = field(repr=False)
    """Holds {x}, and {y} or, where rows count from the south, {-y}."""

    def url(self, matrix: "TileMatrix", tile: Tile) -> str:
        col, row = tile
        url = self.template.replace("{x}", str(col)).replace("{y}", str(row))
        return url.replace("{-y}", str(matrix.rows - 1 - row))


@dataclass(frozen=True)
class TileMatrix:
    """Lengths are in the CRS's units."""

    address: TileAddress
    crs_wkt: str
    west: float
    north: float
    tile_width: float
    tile_height: float
    cols: int
    rows: int
    tile_shape_px: tuple[int, int]

    @property
    def placement(self) -> Georeference:
        height_px, width_px = self.tile_shape_px
        transform = Affine(
            self.tile_width / width_px, 0, self.west, 0, -self.tile_height / height_px, self.north
        )
        return Georeference(
            self.crs_wkt, AffineMapping(transform), self.rows * height_px, self.cols * width_px
        )


@dataclass(frozen=True)
class TileService:
    kind: str
    matrices: tuple[TileMatrix, ...]
    coverage: BaseGeometry | None = None
    layer_name: str | None = None
    attribution: str | None = None


@dataclass(frozen=True)
class TileFetcher:
    matrix: TileMatrix
    name: str
    cache: Cache
    absent_statuses: tuple[int, ...] = NO_TILE_STATUSES

    def entry(self, tile: Tile) -> Entry | None:
        """None for tiles in a local folder."""
        url = self.matrix.address.url(self.matrix, tile)
        return self.cache.entry(unsigned(url), self.absent_statuses) if is_url(url) else None

    def fetch(self, tile: Tile) -> bytes:
        """An encoded picture, or nothing for a hole. A stale one is sent again only if it has changed."""
        url, entry = self.matrix.address.url(self.matrix, tile), self.entry(tile)
        if entry is None:
            return Path(url).read_bytes() if Path(url).is_file() else b""

        def version_of(content: bytes) -> Entry:
            return self.cache.entry(unsigned(url), "ETag", hashlib.sha256(content).digest())

        def download(once: bool) -> bytes:
            stored = entry.load() or b""

            def accept(reply: Reply) -> bytes:
                if reply.is_unchanged:
                    return stored
                if not reply.is_absent and decode_tile(reply.body) is None:
                    raise RetryableError(f"sent {describe_content(reply, url)} in place of a picture")
                if reply.body and (etag := reply.headers.get("ETag", "")).isascii() and etag:
                    version_of(reply.body).save(etag.encode())
                return reply.body

            known = (version_of(stored).load() or b"").decode()
            request = Request(url, self.name, absent_statuses=self.absent_statuses, unless_etag=known)
            return send(request, accept, once)

        return renewed(entry, download)
