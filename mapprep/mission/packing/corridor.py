"""The ground that a route needs, on a region's own tiles."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from mapprep.area import Area, AreaOptions, read_area
from mapprep.build.plan import blocks_touching, in_pixels
from mapprep.build.terrain import terrain_blocks
from mapprep.onboard.errors import MapprepError
from mapprep.onboard.store.files import Location
from mapprep.onboard.store.grid import Grid
from mapprep.onboard.store.layout import Index
from mapprep.onboard.store.reader import StoredMap
from mapprep.sources import lonlat


@dataclass(frozen=True, eq=False)
class Corridor:
    stored: StoredMap
    route: Location
    options: AreaOptions

    @cached_property
    def area(self) -> Area:
        area, metadata = read_area(str(self.route), self.options), self.stored.metadata
        outline = lonlat.moved_near(lonlat.grid_footprint(metadata.grid), area.polygon.centroid.x)
        if not outline.intersects(area.polygon):
            raise self.misses()
        return area

    def misses(self) -> MapprepError:
        return MapprepError(
            f"{self.route} does not touch the imagery of {self.stored.files.path}. "
            "Check the route, or build a region for it with build-region --area."
        )

    def route_only(self) -> "Corridor":
        return replace(self, options=replace(self.options, route_only=True))

    def without_margin(self) -> "Corridor":
        return replace(self, options=replace(self.options, margin_m=0.0))

    def in_pixels(self, grid: Grid) -> BaseGeometry:
        return in_pixels(self.area.polygon, self.stored.metadata.crs_code, grid)

    def tiles(self, level: int) -> set[Index]:
        return {(row >> level, col >> level) for row, col in self._finest_tiles}

    @cached_property
    def terrain_tiles(self) -> set[Index]:
        metadata = self.stored.metadata
        assert metadata.terrain
        grid = metadata.terrain.grid
        blocks = terrain_blocks(self.in_pixels(grid), grid, grid.gsd_m / metadata.grid.gsd_m)
        return {tile for tiles in blocks.values() for tile in tiles}

    @cached_property
    def relief_m(self) -> float:
        """How far the ground under the route rises and falls, where that changes the height above it."""
        if not (self.area.route and self.area.is_above_takeoff):
            return 0.0
        lon, lat = shapely.get_coordinates(shapely.segmentize(self.area.route, 0.0003)).T
        heights_m = self.stored.elevation_m(*lonlat.from_lonlat(self.stored.metadata.crs_code, lon, lat))
        return (
            0.0
            if heights_m is None or np.isnan(heights_m).all()
            else float(np.ptp(heights_m[~np.isnan(heights_m)]))
        )

    @cached_property
    def _finest_tiles(self) -> list[Index]:
        grid = self.stored.metadata.grid
        return [tile for tiles in blocks_touching(self.in_pixels(grid), grid).values() for tile in tiles]
