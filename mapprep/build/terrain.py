"""The stage that stores elevation, on a coarser grid in the map's own CRS."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from shapely.affinity import affine_transform
from shapely.geometry.base import BaseGeometry

from mapprep.build.blocks import pieces
from mapprep.build.coverage import rasterize
from mapprep.build.encoding import File, empty_shard, encode_shards
from mapprep.build.plan import BuildPlan, blocks_touching, source_grids
from mapprep.onboard.errors import MapprepError
from mapprep.onboard.store.files import MapFiles
from mapprep.onboard.store.grid import TILE_HEIGHT_PX, TILE_WIDTH_PX, Grid
from mapprep.onboard.store.layout import Index, terrain_array
from mapprep.onboard.store.reader import StoredMap
from mapprep.onboard.store.tiles import TileReader
from mapprep.sources import TerrainSource
from mapprep.sources.layer import Progress

_LEAST_FACTOR = 4  # terrain pixels are at least this many map pixels wide
_MARGIN_PX = 8  # a tilted camera may be over ground just outside the map
_STEP_M = 1 / 64  # heights are rounded to this, which halves their compressed size


@dataclass(frozen=True)
class Relief:
    """The heights of the region being grown, if it has any, and the source for the rest."""

    kept: MapFiles | None
    source: TerrainSource | None
    vertical_datum: str
    was_asked_for: bool
    grid: Grid
    area_px: BaseGeometry
    blocks: Mapping[Index, Sequence[Index]]

    @property
    def fingerprint(self) -> str | None:
        return self.source.fingerprint if self.source else None

    def source_grids(self) -> list[Grid]:
        return source_grids(self.grid, self.blocks)

    def downloaded(self, progress: Progress) -> "Relief":
        return replace(self, source=self.source and self.source.download(self.source_grids(), progress))

    def of_block(self, block: Index) -> "Relief":
        return replace(self, blocks={block: self.blocks[block]})

    def read(self, grid: Grid) -> np.ndarray:
        heights_m = self.source.read(grid) if self.source else np.full(grid.window.shape, np.nan)
        if self.kept is None:
            return heights_m
        rows, cols = np.ogrid[: grid.height_px, : grid.width_px]
        kept_m = StoredMap(self.kept).elevation_m(*grid.to_east_north(cols + 0.5, rows + 0.5))
        return heights_m if kept_m is None else np.where(np.isnan(kept_m), heights_m, kept_m)


def plan_relief(
    plan: BuildPlan, source: TerrainSource | None, grown: StoredMap | None, was_asked_for: bool
) -> Relief | None:
    if grown and (old := grown.metadata.terrain):
        if source and source.vertical_datum != old.vertical_datum:
            raise MapprepError(
                f"The region's heights are on the datum {old.vertical_datum!r}, and the new ones on "
                f"{source.vertical_datum!r}. Give --dem terrain of the same kind, or --dem none to add none."
            )
        kept, datum, factor = grown.files, old.vertical_datum, round(old.grid.gsd_m / plan.grid.gsd_m)
    elif source:
        # Two samples to each of the source's, so that resampling does not flatten ridges much further.
        factor = max(_LEAST_FACTOR, math.floor(source.native_gsd_m / 2 / plan.grid.gsd_m))
        kept, datum = None, source.vertical_datum
    else:
        return None
    coarse = plan.grid.coarser(factor)
    grid = coarse.cut(coarse.window.padded(_MARGIN_PX))
    area_px = affine_transform(plan.reachable_px, (1 / factor, 0, 0, 1 / factor, _MARGIN_PX, _MARGIN_PX))
    return Relief(kept, source, datum, was_asked_for, grid, area_px, terrain_blocks(area_px, grid, factor))


def terrain_blocks(area_px: BaseGeometry, grid: Grid, factor: float) -> dict[Index, list[Index]]:
    # Whole tiles of imagery are stored, so it can reach a tile's diagonal beyond the area.
    reach_px = _MARGIN_PX + math.hypot(TILE_HEIGHT_PX, TILE_WIDTH_PX) / factor
    return blocks_touching(area_px.buffer(reach_px), grid)


def terrain_block(relief: Relief, block: Index, _: TileReader) -> list[File]:
    array = terrain_array(relief.grid)
    heights_m = empty_shard(array)
    for piece in pieces(relief.blocks[block], relief.grid, 1):
        heights_m[piece.slices_in(array.shard_window(block))] = relief.read(relief.grid.cut(piece))
    return encode_shards({array: np.rint(heights_m / _STEP_M) * _STEP_M}, block)


def known_share(grid: Grid, area_px: BaseGeometry, reader: TileReader) -> float:
    """How much of an area, in the terrain's pixels, has a height."""
    array = terrain_array(grid)
    wanted = known = 0
    for block in blocks_touching(area_px, grid):
        window = array.shard_window(block)
        heights_m = reader.window(array, window)[rasterize(area_px, window, all_touched=True)]
        wanted += heights_m.size
        known += int(np.count_nonzero(np.isfinite(heights_m)))
    return known / wanted if wanted else 0.0
