"""What a build would fetch and store, without doing either."""

import math
from dataclasses import dataclass

import numpy as np

from mapprep.build.job import BuildRequest, prepare, source_records
from mapprep.onboard.store.grid import TILE_HEIGHT_PX, TILE_WIDTH_PX, Grid, tile_window
from mapprep.onboard.store.layout import Index, TiledArray, terrain_array
from mapprep.onboard.store.metadata import SourceRecord
from mapprep.onboard.store.reader import StoredMap
from mapprep.sources import DownloadEstimate

# Stored bytes for each raw one, on aerial pictures of towns. Plainer ground compresses further.
_COMPRESSED_SHARE = 0.75


@dataclass(frozen=True)
class BuildEstimate:
    area_m2: float
    reachable_m2: float  # within the sources' outlines
    crs_code: str
    grid: Grid
    tiles: int  # on all levels
    download: DownloadEstimate
    size_bytes: int
    sources: tuple[SourceRecord, ...]
    terrain_sources: tuple[SourceRecord, ...]
    vertical_datum: str | None  # None: no terrain
    notes: tuple[str, ...]


def estimate(request: BuildRequest, grown: StoredMap | None = None) -> BuildEstimate:
    job = prepare(request, grown)
    plan = job.plan
    download = job.mosaic.estimate_download(plan.source_grids())
    raw_bytes = 0.0
    # Coarser levels hold only the ground of level 0's tiles, however many tiles they spread it over.
    filled_tiles = _filled_tiles(plan.grid, plan.tiles_of(plan.levels[0]))
    for level in plan.levels:
        arrays = [array for array in level.arrays(job.layers) if array != level.mask]
        raw_bytes += filled_tiles / 4**level.number * sum(map(_tile_bytes, arrays))
    if relief := job.relief:
        if relief.source:
            download += relief.source.estimate_download(relief.source_grids())
        on_terrain = {tile for block in relief.blocks.values() for tile in block}
        raw_bytes += _filled_tiles(relief.grid, on_terrain) * _tile_bytes(terrain_array(relief.grid))
    return BuildEstimate(
        area_m2=plan.area_m2,
        reachable_m2=plan.reachable_px.area * plan.grid.gsd_m**2,
        crs_code=plan.crs_code,
        grid=plan.grid,
        tiles=sum(len(plan.tiles_of(level)) for level in plan.levels),
        download=download,
        size_bytes=round(raw_bytes * _COMPRESSED_SHARE),
        sources=source_records(job.mosaic),
        terrain_sources=source_records(relief.source) if relief and relief.source else (),
        vertical_datum=relief.vertical_datum if relief else None,
        notes=job.notes,
    )


def _filled_tiles(grid: Grid, tiles: set[Index]) -> float:
    """Their number, counting one at the grid's edge by the share of it that is inside."""
    inside = (tile_window(*tile).intersection(grid.window) for tile in tiles)
    return sum(math.prod(window.shape) for window in inside if window) / (TILE_HEIGHT_PX * TILE_WIDTH_PX)


def _tile_bytes(array: TiledArray) -> int:
    return math.prod(array.chunk_shape) * np.dtype(array.dtype).itemsize
