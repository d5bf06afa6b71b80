"""One layer of a map as a GeoTIFF, for QGIS and anything else built on a GDAL that cannot read the Zarr."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

import numpy as np

from mapprep.mission.geotiff import write_geotiff
from mapprep.mission.target import check_target
from mapprep.onboard.errors import UsageError
from mapprep.onboard.store.grid import TILE_HEIGHT_PX, TILE_WIDTH_PX, Grid, Window
from mapprep.onboard.store.integrity import OnProgress, ignore_progress
from mapprep.onboard.store.layout import LevelLayout, TiledArray, terrain_array, tiles_of_shard
from mapprep.onboard.store.metadata import MapMetadata
from mapprep.onboard.store.reader import open_map
from mapprep.onboard.store.tiles import TileReader
from mapprep.sources.records import ACCURACY_TAG, MADE_FROM_A_MAP

ExportLayer = Literal["image", "normalized", "super_resolved", "terrain"]


def export(
    map_path: str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    layer: ExportLayer = "image",
    level: int | None = None,
    overwrite: bool = False,
    on_progress: OnProgress = ignore_progress,
) -> Grid:
    """Write a layer of a level (the finest by default) and return its grid. Holes are transparent."""
    check_target(map_path, Path(out), overwrite)
    with open_map(map_path) as stored:
        metadata, reader = stored.metadata, TileReader(stored.files)
        array, mask = _choose(metadata, layer, level)
        shards = (mask or array).shards_among(stored.files.manifest.files)

        def tiles() -> Iterator[tuple[Window, np.ndarray]]:
            for done, shard in enumerate(shards, 1):
                yield from filter(
                    None, (_read_tile(reader, array, mask, one) for one in tiles_of_shard(shard))
                )
                on_progress("Exporting", done, len(shards))

        tags = {
            "TIFFTAG_SOFTWARE": metadata.provenance.software,
            "TIFFTAG_COPYRIGHT": _credits(metadata, array),
        }
        if any(MADE_FROM_A_MAP in source.notes for source in metadata.provenance.sources):
            tags[ACCURACY_TAG] = str(metadata.georeferencing_accuracy_m)
        assert array.grid
        write_geotiff(
            Path(out), array.grid, metadata.crs_code, tiles(), (TILE_HEIGHT_PX, TILE_WIDTH_PX), tags
        )
    return array.grid


def _choose(
    metadata: MapMetadata, layer: ExportLayer, level: int | None
) -> tuple[TiledArray, TiledArray | None]:
    """The array to export, and the mask that goes with it."""
    numbers = [record.number for record in metadata.levels]
    if level is not None and level not in numbers:
        raise UsageError(f"This map has no level {level}. Give --level {numbers[0]} to {numbers[-1]}.")
    layout, layers = LevelLayout.of(metadata.grid, numbers[0] if level is None else level), metadata.layers
    choices: dict[ExportLayer, tuple[TiledArray, TiledArray | None]] = {
        "image": (layout.rgb if layers.colour else layout.grey, layout.mask)
    }
    if layers.normalized:
        choices["normalized"] = layout.normalized, layout.mask
    if layers.super_resolved and layout.number == 0:
        choices["super_resolved"] = layout.super_resolved(layers.super_resolved.scale), layout.mask
    if metadata.terrain:
        choices["terrain"] = terrain_array(metadata.terrain.grid), None
    if layer not in choices:
        remedy = "--dem" if layer == "terrain" else "--pipeline full"
        raise UsageError(
            f"Level {layout.number} of this map has no {layer} layer. It has: {', '.join(choices)}. "
            f"build-region makes it with {remedy}."
        )
    return choices[layer]


def _credits(metadata: MapMetadata, array: TiledArray) -> str:
    is_terrain = metadata.terrain is not None and array.group == "terrain"
    sources = metadata.terrain.sources if metadata.terrain and is_terrain else metadata.provenance.sources
    credits = (text for source in sources for text in (source.attribution, source.licence) if text)
    return "; ".join(dict.fromkeys(credits))


def _read_tile(
    reader: TileReader, array: TiledArray, mask: TiledArray | None, tile: tuple[int, int]
) -> tuple[Window, np.ndarray] | None:
    window = array.tile_window(tile)
    present, inside = reader.tile(mask or array, tile), window.intersection(Window(0, 0, *array.extent))
    if present is None or inside is None:
        return None
    bands = reader.window(array, window).reshape(-1, *window.shape)
    if mask:
        scale = array.tile[0] // mask.tile[0]
        bands = np.concatenate([bands, [(present * 255).repeat(scale, axis=0).repeat(scale, axis=1)]])
    return inside, np.ascontiguousarray(bands[:, *inside.slices_in(window)], array.dtype)
