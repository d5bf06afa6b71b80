"""From an area and its imagery to a grid, and the tiles of it that are worth fetching."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import shapely
from pyproj import CRS
from shapely.affinity import affine_transform, translate
from shapely.geometry.base import BaseGeometry

from mapprep.area.coverage import MAX_SPAN_KM
from mapprep.build.blocks import blocks_of, pieces
from mapprep.onboard.errors import MapprepError
from mapprep.onboard.store.grid import TILE_HEIGHT_PX, TILE_WIDTH_PX, Grid
from mapprep.onboard.store.layout import Index, LevelLayout
from mapprep.onboard.store.metadata import MAX_SIDE_PX, MapMetadata
from mapprep.sources import Mosaic, lonlat

FINEST_DEFAULT_GSD_M = 0.3
MAX_TILES = 1_000_000
MIN_SIDE_PX = 16

_METRES_PER_DEGREE = 111_320
_STRAIGHT_DEG = 0.005  # a line this long bends by millimetres when projected


@dataclass(frozen=True)
class BuildPlan:
    crs_code: str
    grid: Grid
    area: BaseGeometry  # what was asked for, in longitude and latitude
    area_px: BaseGeometry  # and in the grid's pixels; it may reach outside the grid
    reachable_px: BaseGeometry  # the part of that within the sources' outlines
    blocks: Mapping[Index, Sequence[Index]]  # the tiles of level 0 that touch it, by block
    to_fetch: Mapping[Index, Sequence[Index]]  # those of them that are read from the sources

    @property
    def area_m2(self) -> float:
        return self.area_px.area * self.grid.gsd_m**2

    @property
    def levels(self) -> list[LevelLayout]:
        """Down to the first that fits in one tile."""
        levels = [LevelLayout.of(self.grid, 0)]
        while levels[-1].grid.tile_shape != (1, 1):
            levels.append(LevelLayout.of(self.grid, len(levels)))
        return levels

    def blocks_of(self, level: LevelLayout) -> list[Index]:
        return sorted({(row >> level.number, col >> level.number) for row, col in self.blocks})

    def tiles_of(self, level: LevelLayout) -> set[Index]:
        return {
            (row >> level.number, col >> level.number) for tiles in self.blocks.values() for row, col in tiles
        }

    def source_grids(self) -> list[Grid]:
        return source_grids(self.grid, self.to_fetch)

    def moved_to(self, grid: Grid) -> "BuildPlan":
        """Onto a grid that holds this one, with the same pixels."""
        offset_px = [round(px) for px in grid.to_xy(self.grid.west_m, self.grid.north_m)]
        own_px = self.reachable_px.intersection(shapely.box(0, 0, self.grid.width_px, self.grid.height_px))
        area_px, reachable_px = translate(self.area_px, *offset_px), translate(own_px, *offset_px)
        blocks = blocks_touching(reachable_px, grid)
        return BuildPlan(self.crs_code, grid, self.area, area_px, reachable_px, blocks, blocks)


def source_grids(grid: Grid, blocks: Mapping[Index, Sequence[Index]]) -> list[Grid]:
    """Every rectangle that will be read from a source."""
    return [grid.cut(piece) for tiles in blocks.values() for piece in pieces(tiles, grid, 1)]


def make_plan(
    mosaic: Mosaic, area: BaseGeometry | None, gsd_m: float | None, grown: MapMetadata | None = None
) -> BuildPlan:
    """The area is in longitude and latitude; without one it is all of the imagery."""
    asked = lonlat.continuous(mosaic.footprint if area is None else area)
    reachable = asked if area is None else lonlat.overlap(asked, mosaic.footprint)
    _check_span(asked, mosaic.name if area is None else "The area")
    west, south, east, north = asked.bounds
    crs_code = grown.crs_code if grown else local_crs_code((west + east) / 2, (south + north) / 2)
    if grown:  # before the new ground is projected, perhaps far from the region's zone
        _check_span(
            lonlat.moved_near(lonlat.grid_footprint(grown.grid), west).union(asked), "The grown region"
        )
    gsd_m = gsd_m or _default_gsd_m(mosaic)
    anchor_m = (
        (grown.grid.west_m, grown.grid.north_m) if grown else _anchor_m(mosaic.native_grid, crs_code, gsd_m)
    )
    grid = _grid_around(_project(reachable, crs_code), crs_code, gsd_m, anchor_m)
    reachable_px = in_pixels(reachable, crs_code, grid)
    check_size(grid, reachable_px, mosaic.name)
    blocks = blocks_touching(reachable_px, grid)
    return BuildPlan(crs_code, grid, asked, in_pixels(asked, crs_code, grid), reachable_px, blocks, blocks)


def in_pixels(shape: BaseGeometry, crs_code: str, grid: Grid) -> BaseGeometry:
    """From longitude and latitude."""
    per_m = 1 / grid.gsd_m
    return affine_transform(
        _project(shape, crs_code), (per_m, 0, 0, -per_m, -grid.west_m * per_m, grid.north_m * per_m)
    )


def local_crs_code(lon_deg: float, lat_deg: float) -> str:
    """The WGS 84 UTM zone, or beyond the zones the polar stereographic grid that completes them."""
    if not -80 <= lat_deg <= 84:
        return "EPSG:5041" if lat_deg > 0 else "EPSG:5042"
    zone = math.floor((lon_deg + 180) / 6) % 60 + 1
    return f"EPSG:{(32600 if lat_deg >= 0 else 32700) + zone}"


def blocks_touching(shape_px: BaseGeometry, grid: Grid) -> dict[Index, list[Index]]:
    """Row by row, so that the cost follows the shape's own size and not its bounding box's."""
    tiles: set[Index] = set()
    rows, cols = grid.tile_shape
    for row in range(rows):
        strip = shapely.box(
            0, row * TILE_HEIGHT_PX, grid.width_px, min((row + 1) * TILE_HEIGHT_PX, grid.height_px)
        )
        for part in shapely.get_parts(shape_px.intersection(strip)):
            if part.area > 0:
                left, _, right, _ = part.bounds
                touched = range(math.floor(left / TILE_WIDTH_PX), min(cols, math.ceil(right / TILE_WIDTH_PX)))
                tiles.update((row, col) for col in touched)
        if len(tiles) > MAX_TILES:
            raise _too_large(grid)
    return blocks_of(tiles)


def _default_gsd_m(mosaic: Mosaic) -> float:
    native = mosaic.native_grid
    is_finest = native is not None and math.isclose(native.gsd_m, mosaic.native_gsd_m, rel_tol=0.01)
    return max(
        FINEST_DEFAULT_GSD_M, native.gsd_m if native and is_finest else float(f"{mosaic.native_gsd_m:.3g}")
    )


def _anchor_m(native: Grid | None, crs_code: str, gsd_m: float) -> tuple[float, float]:
    """A pixel corner of the grid: one of the source's own, if that spares it a resampling."""
    if native is None or not math.isclose(gsd_m / native.gsd_m, round(gsd_m / native.gsd_m)):
        return 0.0, 0.0
    corner = lonlat.to_lonlat(native.crs_wkt, np.array([native.west_m]), np.array([native.north_m]))
    east_m, north_m = lonlat.from_lonlat(crs_code, *corner)
    return round(float(east_m[0]), 6), round(float(north_m[0]), 6)


def _grid_around(shape_m: BaseGeometry, crs_code: str, gsd_m: float, anchor_m: tuple[float, float]) -> Grid:
    """The smallest grid with every pixel whose centre is in the shape's bounding box."""
    if shape_m.is_empty:
        raise MapprepError("The area and the imagery do not overlap. Check the area, or give other imagery.")
    left, bottom, right, top = (round(edge) for edge in (np.array(shape_m.bounds) - anchor_m * 2) / gsd_m)
    west_m, north_m = round(anchor_m[0] + left * gsd_m, 6), round(anchor_m[1] + top * gsd_m, 6)
    return Grid(CRS(crs_code).to_wkt(), west_m, north_m, gsd_m, top - bottom, right - left)


def _project(shape: BaseGeometry, crs_code: str) -> BaseGeometry:
    def project(points: np.ndarray) -> np.ndarray:
        return np.column_stack(lonlat.from_lonlat(crs_code, points[:, 0], points[:, 1]))

    projected = shapely.transform(shapely.segmentize(shape, _STRAIGHT_DEG), project)
    return shapely.make_valid(projected, method="structure", keep_collapsed=False)


def _check_span(shape: BaseGeometry, name: str) -> None:
    west, south, east, north = shape.bounds
    widest_lat = float(np.clip(0.0, south, north))
    span_m = max(north - south, (east - west) * math.cos(math.radians(widest_lat))) * _METRES_PER_DEGREE
    if span_m > MAX_SPAN_KM * 1000:
        raise MapprepError(
            f"{name} spans {span_m / 1000:,.0f} km, and one region may span {MAX_SPAN_KM:g} km. "
            "Choose a part with --area, and check that the sources belong together."
        )


def check_size(grid: Grid, shape_px: BaseGeometry, name: str) -> None:
    if max(grid.window.shape) > MAX_SIDE_PX or shape_px.area > MAX_TILES * TILE_HEIGHT_PX * TILE_WIDTH_PX:
        raise _too_large(grid)
    if min(grid.window.shape) < MIN_SIDE_PX:
        raise MapprepError(
            f"At {grid.gsd_m:g} m a pixel the map of {name} would be only {grid.width_px} by "
            f"{grid.height_px} pixels. Check --gsd, which is in metres, the area, and the georeferencing."
        )


def _too_large(grid: Grid) -> MapprepError:
    return MapprepError(
        f"At {grid.gsd_m:g} m a pixel the map would pass the limit of {MAX_TILES:,} tiles or {MAX_SIDE_PX:,} "
        "pixels a side. Give a smaller --area or a larger --gsd."
    )
