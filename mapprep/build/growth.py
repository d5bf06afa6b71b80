"""Growing a finished region: it keeps the imagery it has, and whatever was made from that alone."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from mapprep.build.blocks import blocks_of, stored_tiles
from mapprep.build.encoding import File
from mapprep.build.plan import BuildPlan, check_size, in_pixels
from mapprep.build.runner import SOFTWARE, Task
from mapprep.build.shapes import read_shape
from mapprep.build.steps import BuildStep, Normalizing, steps_of
from mapprep.onboard.errors import MapprepError
from mapprep.onboard.store.files import MapFiles
from mapprep.onboard.store.grid import TILE_HEIGHT_PX, TILE_WIDTH_PX, Grid, Window, tile_window
from mapprep.onboard.store.layout import SHARD_TILES, Index, LevelLayout, TiledArray
from mapprep.onboard.store.manifest import Manifest
from mapprep.onboard.store.metadata import SourceRecord
from mapprep.onboard.store.reader import StoredMap
from mapprep.onboard.store.tiles import TileReader
from mapprep.sources import lonlat

_BLOCK_HEIGHT_PX, _BLOCK_WIDTH_PX = SHARD_TILES * TILE_HEIGHT_PX, SHARD_TILES * TILE_WIDTH_PX
_MOST_ALIGNED_LEVELS = 2  # the levels above these are a fiftieth of the work
_FEW_BLOCKS = 4  # a level this small is quicker made again than lined up


class Base:
    """The region that is being grown, placed on the grid of the grown one."""

    def __init__(self, stored: StoredMap, asked: BuildPlan) -> None:
        """`asked` plans the new ground alone, on pixels that line up with the region's."""
        self.stored, self._reader = stored, TileReader(stored.files)
        self._finest = LevelLayout.of(stored.metadata.grid, 0)
        grid, self._shift = self._grid_with(asked.grid)
        self.plan = self._plan_with(asked, grid)

    def files_of(self, arrays: Sequence[TiledArray], level: LevelLayout, block: Index) -> MapFiles:
        """The old shards that lie where this block now does, in a form that can be sent to a worker."""
        files, paths = self.stored.files, [array.shard_path(self.old_block(level, block)) for array in arrays]
        entries = {path: files.manifest.files[path] for path in paths if path in files.manifest.files}
        return MapFiles(files.path, files.container, Manifest.of(entries))

    def old_block(self, level: LevelLayout, block: Index) -> Index:
        return block[0] - (self._shift[0] >> level.number), block[1] - (self._shift[1] >> level.number)

    def copy_task(self, name: str, arrays: Sequence[TiledArray], level: LevelLayout, block: Index) -> Task:
        new_paths = {
            array.shard_path(self.old_block(level, block)): array.shard_path(block) for array in arrays
        }
        return Task(name, partial(_copy, self.files_of(arrays, level, block), new_paths), is_copy=True)

    def lines_up(self, level: LevelLayout) -> bool:
        """Whether the region had this level, cut into the same blocks."""
        is_whole = not any(shift % 2**level.number for shift in self._shift)
        return is_whole and level.number < len(self.stored.levels)

    def has(self, step: BuildStep, model_sha256: dict[str, str]) -> bool:
        """Whether the region has this layer, as these networks and this release would make it."""
        old = self.stored.metadata
        steps = [step, Normalizing()] if step.input == "normalized" else [step]
        networks = [used.network for used in steps if used.network]
        return (
            old.provenance.software == SOFTWARE
            and step in steps_of(old.layers)
            and all(old.provenance.model_sha256[name] == model_sha256[name] for name in networks)
        )

    def changed_tiles(self, reader: TileReader) -> set[Index]:
        """The tiles of level 0 that have gained imagery, now that it has been warped."""
        mask = self.plan.levels[0].mask
        windows = {tile: tile_window(*tile) for tiles in self.plan.to_fetch.values() for tile in tiles}
        return {
            tile
            for tile, window in windows.items()
            if not np.array_equal(reader.window(mask, window), self._old_mask(window))
        }

    def check_sources(self, records: Sequence[SourceRecord]) -> None:
        known = {(record.name, record.sha256) for record in self.stored.metadata.provenance.sources}
        names = {name for name, _ in known}
        for record in records:
            if record.name in names and (record.name, record.sha256) not in known:
                raise MapprepError(
                    f"{record.name} has changed since {self.stored.files.path} was built from it, and --grow "
                    "keeps the old pixels. Use --overwrite, or rename the file if it is another picture."
                )

    def _old_mask(self, window: Window) -> np.ndarray:
        row, col = self._shift[0] * _BLOCK_HEIGHT_PX, self._shift[1] * _BLOCK_WIDTH_PX
        return self._reader.window(
            self._finest.mask, replace(window, row=window.row - row, col=window.col - col)
        )

    def _old_blocks(self) -> list[Index]:
        return self._finest.transform.shards_among(self.stored.files.manifest.files)

    def _grid_with(self, asked: Grid) -> tuple[Grid, Index]:
        """A grid around both, and how many blocks south and east of its corner the old one's lies."""
        old, blocks = self._finest.grid, self._old_blocks()
        col, row = map(round, old.to_xy(asked.west_m, asked.north_m))
        step = 2 ** sum(
            len({(r >> number, c >> number) for r, c in blocks}) > _FEW_BLOCKS
            for number in range(1, _MOST_ALIGNED_LEVELS + 1)
        )
        rows = max(0, math.ceil(-row / _BLOCK_HEIGHT_PX / step)) * step
        cols = max(0, math.ceil(-col / _BLOCK_WIDTH_PX / step)) * step
        top, left = -rows * _BLOCK_HEIGHT_PX, -cols * _BLOCK_WIDTH_PX
        bottom, right = max(old.height_px, row + asked.height_px), max(old.width_px, col + asked.width_px)
        return old.cut(Window(top, left, bottom - top, right - left)), (rows, cols)

    def _plan_with(self, asked: BuildPlan, grid: Grid) -> BuildPlan:
        old_area = read_shape(self.stored.area_geojson())
        new_area = lonlat.moved_near(asked.area, old_area.centroid.x)
        area = old_area if old_area.buffer(1e-9).covers(new_area) else old_area.union(new_area)
        old_px = in_pixels(old_area, asked.crs_code, grid).intersection(_box_px(self._finest.grid, grid))
        plan = asked.moved_to(grid)
        reachable_px = plan.reachable_px.union(old_px)
        check_size(grid, reachable_px, str(self.stored.files.path))
        rows, cols = (SHARD_TILES * shift for shift in self._shift)
        old_tiles = [
            (row + rows, col + cols)
            for block in self._old_blocks()
            for row, col in stored_tiles(self._reader, self._finest, block)
        ]
        new_tiles = [tile for tile in plan.tiles_of(plan.levels[0]) if not self._is_full(tile, grid)]
        area_px = in_pixels(area, asked.crs_code, grid)
        blocks = blocks_of({*old_tiles, *new_tiles})
        return BuildPlan(asked.crs_code, grid, area, area_px, reachable_px, blocks, blocks_of(new_tiles))

    def _is_full(self, tile: Index, grid: Grid) -> bool:
        inside = tile_window(*tile).intersection(grid.window)
        return inside is None or bool(self._old_mask(inside).all())


def blocks_near(tiles: set[Index], level: LevelLayout, reach_px: int) -> set[Index]:
    """The blocks of a level that come within `reach_px` of its own pixels of these tiles of level 0."""
    reached = (
        tile
        for row, col in {(row >> level.number, col >> level.number) for row, col in tiles}
        for tile in level.grid.tiles_touching(tile_window(row, col).padded(reach_px))
    )
    return set(blocks_of(reached))


def merged_sources(old: Sequence[SourceRecord], new: Sequence[SourceRecord]) -> tuple[SourceRecord, ...]:
    return *old, *(record for record in new if not any(_repeats(record, known) for known in old))


def _repeats(record: SourceRecord, known: SourceRecord) -> bool:
    """A service is named by its host alone, so two layers on one host differ only in their terms."""
    return (
        (record.name, record.date) == (known.name, known.date)
        and record.licence in (None, known.licence)
        and record.attribution in (None, known.attribution)
    )


def _copy(files: MapFiles, new_paths: dict[str, str], _: TileReader) -> Iterator[File]:
    return ((new_paths[path], files.read(path)) for path in files.manifest.files)


def _box_px(inner: Grid, grid: Grid) -> BaseGeometry:
    left, top = grid.to_xy(inner.west_m, inner.north_m)
    return shapely.box(left, top, left + inner.width_px, top + inner.height_px)
