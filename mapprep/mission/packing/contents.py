"""The files of a package: the selected part of a region, as a map in the same format."""

from collections.abc import Callable, Iterator, Mapping
from functools import cache

import numpy as np

from mapprep.build.blocks import stored_tiles
from mapprep.build.choice import ENVNET
from mapprep.build.coverage import measure_coverage
from mapprep.build.encoding import File, encode_documents
from mapprep.build.shapes import shape_files
from mapprep.build.terrain import known_share
from mapprep.mission.packing.corridor import Corridor
from mapprep.mission.packing.rounding import Rounding
from mapprep.mission.packing.selection import Selection
from mapprep.onboard.store.chunks import chunk_of, encode_chunk, join_chunks
from mapprep.onboard.store.integrity import OnProgress
from mapprep.onboard.store.layout import (
    AREA_PATH,
    ROUTE_PATH,
    Index,
    LevelLayout,
    TiledArray,
    network_path,
    terrain_array,
    tiles_of_shard,
)
from mapprep.onboard.store.metadata import LevelRecord, MapMetadata, PackageRecord
from mapprep.onboard.store.reader import StoredMap
from mapprep.onboard.store.tiles import TileReader

_ROUNDED_ZSTD_LEVEL = 9  # rounded pixels do repeat

# An array, the level it belongs to (None for terrain), the ground to keep of it, and how to round it.
PackedArray = tuple[TiledArray, int | None, Corridor | None, Rounding | None]


class Contents:
    def __init__(self, stored: StoredMap, extras: Mapping[str, bytes], on_progress: OnProgress) -> None:
        """`extras` are files to add as they are."""
        self._stored, self._extras, self._on_progress = stored, extras, on_progress
        self._files, self._reader = stored.files, TileReader(stored.files)
        self._part_sizes = cache(self._measure)

    def shard_sizes(self, selection: Selection) -> dict[str, int]:
        parts = list(self._parts(selection))
        sizes: dict[str, int] = {}
        for done, part in enumerate(parts, 1):
            sizes |= self._part_sizes(part)
            self._on_progress("Fitting the size", done, len(parts))
        return sizes

    def shards(self, selection: Selection) -> Iterator[File]:
        parts = list(self._parts(selection))
        for done, part in enumerate(parts, 1):
            yield from self._cut(part)
            self._on_progress("Packing", done, len(parts))

    def other_files(self, selection: Selection) -> dict[str, bytes]:
        metadata = self.metadata(selection)
        paths = [network_path(name) for name in metadata.networks]
        paths += [
            path
            for path in (AREA_PATH, ROUTE_PATH)
            if path in self._files.manifest.files and not selection.corridor
        ]
        files = {path: self._files.read(path) for path in paths}
        if corridor := selection.corridor:
            files |= shape_files(corridor.area.polygon, corridor.area)
        return {**files, **self._extras, **dict(encode_documents(metadata))}

    def metadata(self, selection: Selection) -> MapMetadata:
        region, layers, corridor = self._stored.metadata, selection.layers, selection.corridor
        uses_envnet = layers.global_descriptors or selection.has_envnet
        has_polishing_layer = region.polish_on != "super_resolved" or layers.super_resolved
        changes: dict[str, object] = {
            "layers": layers,
            "levels": tuple(self._level_record(number, corridor) for number in selection.levels),
            "networks": tuple(name for name in region.networks if name != ENVNET or uses_envnet),
            "polish_on": region.polish_on if has_polishing_layer else region.verify_on,
            "package": PackageRecord(
                region_digest=self._files.manifest.digest,
                left_out=selection.left_out,
                given_up=selection.given_up,
            ),
        }
        if corridor:
            level = LevelLayout.of(region.grid, selection.levels[0])
            blocks = [shard for shard, _ in self._kept_shards((level.mask, level.number, corridor, None))]
            coverage = measure_coverage(
                region.crs_code, level, corridor.in_pixels(level.grid), blocks, self._reader
            )
            if not coverage.covered_m2:
                raise corridor.misses()
            changes["coverage"] = coverage
            if terrain := region.terrain:
                share = known_share(terrain.grid, corridor.in_pixels(terrain.grid), self._reader)
                changes["terrain"] = terrain.model_copy(update={"known_share": share})
        return region.model_copy(update=changes)

    def _level_record(self, number: int, corridor: Corridor | None) -> LevelRecord:
        level = LevelLayout.of(self._stored.metadata.grid, number)
        shards = self._kept_shards((level.transform, number, corridor, None))
        tiles = sum(
            len(kept.intersection(stored_tiles(self._reader, level, shard))) for shard, kept in shards
        )
        return LevelRecord(number=number, tiles=tiles)

    def _parts(self, selection: Selection) -> Iterator[PackedArray]:
        metadata = self._stored.metadata
        for number in selection.levels:
            level = LevelLayout.of(metadata.grid, number)
            rounded = [
                level.grey,
                level.normalized,
                *(level.dense(layer) for layer in selection.layers.dense),
            ]
            for array in level.arrays(selection.layers):
                yield array, number, selection.corridor, selection.rounding if array in rounded else None
        if metadata.terrain:
            yield terrain_array(metadata.terrain.grid), None, selection.corridor, None

    def _kept_shards(self, part: PackedArray) -> Iterator[tuple[Index, set[Index]]]:
        array, level, corridor, _ = part
        wanted = None
        if corridor:
            wanted = corridor.terrain_tiles if level is None else corridor.tiles(level)
        for shard in array.shards_among(self._files.manifest.files):
            tiles = set(tiles_of_shard(shard))
            if kept := tiles if wanted is None else tiles & wanted:
                yield shard, kept

    def _measure(self, part: PackedArray) -> dict[str, int]:
        return {path: len(content) for path, content in self._cut(part)}

    def _cut(self, part: PackedArray) -> Iterator[File]:
        array, _, _, rounding = part
        for shard, kept in self._kept_shards(part):
            path = array.shard_path(shard)
            chunk = self._rounded_chunks(array, rounding) if rounding else self._same_chunks(path)
            tiles = enumerate(tiles_of_shard(shard))
            if content := join_chunks(
                [chunk(position, tile) if tile in kept else None for position, tile in tiles]
            ):
                yield path, content

    def _same_chunks(self, path: str) -> Callable[[int, Index], bytes | None]:
        shard = self._files.read(path)

        def chunk(position: int, _: Index) -> bytes | None:
            try:
                return chunk_of(shard, position)
            except ValueError as error:
                raise self._files.damaged(path, f"cannot be decoded ({error})") from error

        return chunk

    def _rounded_chunks(self, array: TiledArray, rounding: Rounding) -> Callable[[int, Index], bytes | None]:
        rounded: Callable[[np.ndarray], np.ndarray] = (
            rounding.of_descriptors if array.leading else rounding.of_pixels
        )

        def chunk(_: int, tile: Index) -> bytes | None:
            values = self._reader.tile(array, tile)
            return None if values is None else encode_chunk(array, rounded(values), _ROUNDED_ZSTD_LEVEL)

        return chunk
