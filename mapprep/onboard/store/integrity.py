"""The full check of a map: every file against the manifest, then the contents against the metadata."""

import json
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import DamagedMapError
from . import documents
from .files import DamagedFileError, Location, MapFiles
from .grid import Window, tile_window
from .layout import LevelLayout, TiledArray, arrays_of, network_path, tiles_of_shard
from .manifest import MANIFEST_NAME
from .metadata import ROOT_DOCUMENT, LevelRecord, MapMetadata, read_metadata
from .tiles import TileReader

OnProgress = Callable[[str, int, int], None]  # what is being done, steps done, steps in all


def ignore_progress(activity: str, done: int, total: int) -> None:
    """For callers that show none."""


@dataclass(frozen=True)
class Problem:
    file: str
    cause: str

    def __str__(self) -> str:
        return f"{self.file} {self.cause}"


@dataclass(frozen=True)
class Integrity:
    problems: tuple[Problem, ...]
    files: int = 0
    total_bytes: int = 0
    digest: str | None = None  # the same for every true copy of a map

    @property
    def ok(self) -> bool:
        return not self.problems


def verify(path: Location, on_progress: OnProgress = ignore_progress) -> Integrity:
    """Damage is a result. A path that does not exist, or a newer format, raises `MapprepError`."""
    try:
        files = MapFiles.open(path)
    except DamagedFileError as error:
        return Integrity((Problem(error.name, error.cause),))
    except DamagedMapError as error:
        return Integrity(
            (Problem(Path(path).name, f"is not a package, or is truncated ({error.__cause__})"),)
        )
    with closing(files):
        # Contents are compared only when every file is sound, so that one fault is reported once.
        problems = list(_file_problems(files, on_progress))
        try:
            problems = problems or list(_content_problems(files, on_progress))
        except DamagedFileError as error:
            problems = [Problem(error.name, error.cause)]
        manifest = files.manifest
        return Integrity(tuple(problems), len(manifest.files), manifest.total_bytes, manifest.digest)


def _file_problems(files: MapFiles, on_progress: OnProgress) -> Iterator[Problem]:
    listed = files.manifest.files
    for done, name in enumerate(listed, 1):
        try:
            files.read(name)
        except DamagedFileError as error:
            yield Problem(name, error.cause)
        on_progress("Checking files", done, len(listed))
    for name, count in sorted(Counter(files.names()).items()):
        if name not in listed and name != MANIFEST_NAME:
            yield Problem(name, "is foreign: the manifest does not list it")
        elif count > 1:
            yield Problem(name, f"is in the archive {count} times")


def _content_problems(files: MapFiles, on_progress: OnProgress) -> Iterator[Problem]:
    metadata = read_metadata(files)
    yield from _root_problems(files, metadata)
    tiles, arrays = TileReader(files), arrays_of(metadata)
    for done, array in enumerate(arrays, 1):
        yield from _array_problems(files, tiles, array, metadata.crs_code)
        on_progress("Decoding tiles", done, len(arrays))
    for level in metadata.levels:
        yield from _level_problems(files, tiles, metadata, level)


def _root_problems(files: MapFiles, metadata: MapMetadata) -> Iterator[Problem]:
    expected = documents.root_attributes(metadata)
    del expected["mapprep"]
    yield from _differences(files, ROOT_DOCUMENT, {"attributes": expected})
    if any(coarse.number != fine.number + 1 for fine, coarse in pairwise(metadata.levels)):
        yield Problem(ROOT_DOCUMENT, "is inconsistent: its levels are not consecutive")
    for group, grid in documents.georeferenced_groups(metadata).items():
        attributes = documents.grid_mapping_attributes(grid)
        yield from _differences(
            files, f"{group}/{documents.GRID_MAPPING}/zarr.json", {"attributes": attributes}
        )
    for name in metadata.networks:
        if network_path(name) not in files.manifest.files:
            yield Problem(network_path(name), "is missing, though the metadata names it")
    for layer in {metadata.verify_on, metadata.polish_on} - {"image"}:
        if not getattr(metadata.layers, layer):
            yield Problem(ROOT_DOCUMENT, f"is inconsistent: it matches on a {layer} layer that it lacks")


def _array_problems(
    files: MapFiles, tiles: TileReader, array: TiledArray, crs_code: str
) -> Iterator[Problem]:
    expected = {
        "shape": list(array.shape),
        "data_type": array.dtype,
        "dimension_names": list(array.dimension_names),
        "chunk_grid": {"configuration": {"chunk_shape": list(array.shard_shape)}},
        "attributes": documents.array_attributes(array, crs_code),
    }
    yield from _differences(files, f"{array.path}/zarr.json", expected)
    for shard in array.shards_among(files.manifest.files):
        if not array.shard_window(shard).intersection(Window(0, 0, *array.extent)):
            yield Problem(array.shard_path(shard), "is foreign: it lies outside its array")
        for tile in tiles_of_shard(shard):
            tiles.tile(array, tile)


def _level_problems(
    files: MapFiles, tiles: TileReader, metadata: MapMetadata, level: LevelRecord
) -> Iterator[Problem]:
    layout = LevelLayout.of(metadata.grid, level.number)
    shards = {
        shard
        for array in layout.arrays(metadata.layers)
        for shard in array.shards_among(files.manifest.files)
    }
    stored = 0
    for shard in sorted(shards):
        for tile in tiles_of_shard(shard):
            transform = tiles.tile(layout.transform, tile)
            expected = layout.grid.cut(tile_window(*tile)).transform
            if (transform is None) != (tiles.tile(layout.mask, tile) is None):
                yield Problem(
                    layout.mask.shard_path(shard), f"is inconsistent with the transforms at tile {tile}"
                )
            elif transform is not None and not np.allclose(transform.ravel(), expected, rtol=0, atol=1e-6):
                yield Problem(
                    layout.transform.shard_path(shard), f"is inconsistent with the grid at tile {tile}"
                )
            stored += transform is not None
    if stored != level.tiles:
        yield Problem(
            ROOT_DOCUMENT, f"is inconsistent: level {level.number} has {stored} tiles, not {level.tiles}"
        )


def _differences(files: MapFiles, name: str, expected: dict[str, Any]) -> Iterator[Problem]:
    try:
        document = json.loads(files.read(name))
    except ValueError:
        yield Problem(name, "is not valid JSON")
        return
    for key in _differing_keys(document, expected):
        yield Problem(name, f"is inconsistent with the map's metadata in {key}")


def _differing_keys(found: Any, expected: dict[str, Any]) -> Iterator[str]:
    """Keys that only `found` has are allowed: a later release may add some."""
    for key, value in expected.items():
        actual = found.get(key) if isinstance(found, dict) else None
        if isinstance(value, dict):
            yield from _differing_keys(actual, value)
        elif actual != value:
            yield key
