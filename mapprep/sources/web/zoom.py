"""Choosing the zoom level by trying it, since services declare levels that they do not have."""

import math
from dataclasses import dataclass, replace

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from mapprep.sources import lonlat
from mapprep.sources.errors import NothingThereError
from mapprep.sources.georeferencing import area_misses, record_of
from mapprep.sources.layer import Extent
from mapprep.sources.options import SourceOptions
from mapprep.sources.placement import mean_gsd_m
from mapprep.sources.web.cache import Cache, Entry
from mapprep.sources.web.tile_layer import TileLayer, check_tile_count
from mapprep.sources.web.tile_matrix import NO_TILE_STATUSES, Tile, TileFetcher, TileMatrix, TileService
from mapprep.sources.web.tile_pictures import Inspection, repeated

GSD_TOLERANCE = 1.1
COARSEST_FALLBACK_M = 10.0
PROBES_PER_SIDE = 4
ENOUGH_REAL_TILES = 3
FOOTPRINT_MARGIN_DEG = 0.02
"""A region's tiles reach past its area."""

_NO_LEVEL_STATUSES = (*NO_TILE_STATUSES, 400, 422)
"""Some servers refuse a zoom that they lack. Probes are cached apart, so a refusal never becomes a hole."""


@dataclass(frozen=True)
class _Level:
    matrix: TileMatrix
    pixel_size_m: tuple[float, float]

    @property
    def gsd_m(self) -> float:
        return mean_gsd_m(self.pixel_size_m)


@dataclass(frozen=True)
class _Found:
    level: _Level
    real: list[Inspection]
    placeholders: frozenset[bytes]
    is_fallback: bool


def open_tiles(service: TileService, name: str, area: BaseGeometry, options: SourceOptions) -> TileLayer:
    """The coarsest level that still gives the wanted detail or, failing that, the finest that exists."""
    footprint = area.buffer(FOOTPRINT_MARGIN_DEG, quad_segs=2)
    if service.coverage:
        if not lonlat.overlap(area, service.coverage).area:
            raise area_misses(name, service.coverage, area)
        area, footprint = (lonlat.overlap(shape, service.coverage) for shape in (area, footprint))
    cache = Cache.at(options)
    found = _find_level(service.matrices, name, area, options.gsd_m, cache)
    shape_px = found.real[0].shape_px
    if shape_px and shape_px != found.level.matrix.tile_shape_px:
        # A 512-pixel tile covers the same ground as a 256-pixel one, so another level may now fit better.
        matrices = tuple(replace(matrix, tile_shape_px=shape_px) for matrix in service.matrices)
        found = _find_level(matrices, name, area, options.gsd_m, cache)
    matrix = found.level.matrix
    extent = Extent(matrix.placement, footprint, found.level.pixel_size_m)
    record = record_of(name, service.kind, extent, options)
    notes = (f"It has nothing finer than {record.gsd_m:.2f} m here.",) if found.is_fallback else ()
    record = replace(
        record, attribution=record.attribution or service.attribution, notes=record.notes + notes
    )
    typical_bytes = sum(one.size_bytes for one in found.real) // len(found.real)
    return TileLayer(TileFetcher(matrix, name, cache), extent, record, typical_bytes, found.placeholders)


def _find_level(
    matrices: tuple[TileMatrix, ...], name: str, area: BaseGeometry, gsd_m: float, cache: Cache
) -> _Found:
    levels = _levels_to_try(matrices, area, gsd_m)
    tile_m2 = math.prod(levels[0].pixel_size_m) * math.prod(levels[0].matrix.tile_shape_px)
    check_tile_count(abs(lonlat.GEOD.geometry_area_perimeter(area.normalize())[0]) / tile_m2, name)
    places = _places_in(area)
    seen: list[Inspection] = []
    asked: list[Entry | None] = []
    for level in levels:
        fetcher, first = TileFetcher(level.matrix, name, cache, _NO_LEVEL_STATUSES), len(seen)
        real: list[Inspection] = []
        for tile in _tiles_at(level.matrix, places):
            asked.append(fetcher.entry(tile))
            seen.append(Inspection.of(fetcher.fetch(tile), name))
            real = [one for one in seen[first:] if not one.is_blank and one.checksum not in repeated(seen)]
            if len(real) == ENOUGH_REAL_TILES:
                break
        if real:
            return _Found(level, real, repeated(seen), is_fallback=level is not levels[0])
    # More likely a mistake or an outage than a fact about the ground, so it is not remembered.
    for entry in filter(None, asked):
        entry.forget()
    raise NothingThereError(
        f"{name} has only missing, blank or placeholder tiles around {lonlat.describe_place(area)}, at every "
        f"zoom from {levels[0].gsd_m:.2f} to {levels[-1].gsd_m:.2f} m a pixel. Check the address (the order "
        "of {x} and {y}; {-y} for TMS), and that the area's latitude and longitude are not swapped. "
        "A larger --gsd tries lower zooms."
    )


def _levels_to_try(matrices: tuple[TileMatrix, ...], area: BaseGeometry, gsd_m: float) -> list[_Level]:
    levels = sorted((_Level(m, m.placement.pixel_size_m(area)) for m in matrices), key=lambda one: one.gsd_m)
    fine_enough = sum(level.gsd_m <= gsd_m * GSD_TOLERANCE for level in levels)
    best, *coarser = levels[max(0, fine_enough - 1) :]
    return [best, *(level for level in coarser if level.gsd_m <= max(COARSEST_FALLBACK_M, 4 * gsd_m))]


def _places_in(area: BaseGeometry) -> list[shapely.Point]:
    """Points spread over the area, the middle first."""
    west, south, east, north = area.bounds
    lon, lat = np.linspace(west, east, PROBES_PER_SIDE + 1), np.linspace(south, north, PROBES_PER_SIDE + 1)
    cells = shapely.box(lon[:-1], lat[:-1, None], lon[1:], lat[1:, None]).ravel()
    return [part.representative_point() for part in (area, *area.intersection(cells)) if part.area]


def _tiles_at(matrix: TileMatrix, places: list[shapely.Point]) -> list[Tile]:
    """The tile at each place, and then one beside the first, to compare it with if the area is tiny."""
    placement, (height_px, width_px) = matrix.placement, matrix.tile_shape_px
    tiles = [
        (int(x_px[0] // width_px), int(y_px[0] // height_px))
        for place in places
        for x_px, y_px in placement.to_pixels(np.array([place.x]), np.array([place.y]))
    ]
    tiles += [(col + 1, row) for col, row in tiles[:1]]
    return [
        (col, row) for col, row in dict.fromkeys(tiles) if 0 <= col < matrix.cols and 0 <= row < matrix.rows
    ]
