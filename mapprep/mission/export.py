"""One layer of a map as a GeoTIFF, for QGIS and anything else built on a GDAL that cannot read the Zarr."""

import os
import zlib
from pathlib import Path
from typing import Literal

import numpy as np
import rasterio
from affine import Affine
from rasterio.enums import ColorInterp
from rasterio.errors import RasterioError
from rasterio.io import DatasetWriter
from rasterio.windows import Window as RasterWindow

from mapprep.mission.target import check_target
from mapprep.onboard.drafts import draft_of
from mapprep.onboard.errors import MapprepError, UsageError
from mapprep.onboard.store.grid import TILE_HEIGHT_PX, TILE_WIDTH_PX, Grid, Window
from mapprep.onboard.store.integrity import OnProgress, ignore_progress
from mapprep.onboard.store.layout import LevelLayout, TiledArray, terrain_array, tiles_of_shard
from mapprep.onboard.store.metadata import MapMetadata
from mapprep.onboard.store.reader import open_map
from mapprep.onboard.store.tiles import TileReader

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
    with open_map(map_path) as stored, draft_of(Path(out)) as draft:
        array, mask = _choose(stored.metadata, layer, level)
        reader = TileReader(stored.files)
        shards = (mask or array).shards_among(stored.files.manifest.files)
        checksums: dict[RasterWindow, int] = {}
        try:
            with _create(draft, array, stored.metadata) as tiff:
                for done, shard in enumerate(shards, 1):
                    for tile in tiles_of_shard(shard):
                        checksums |= _write_tile(tiff, reader, array, mask, tile)
                    on_progress("Exporting", done, len(shards))
            with rasterio.open(draft) as tiff:  # GDAL does not report what it fails to write on closing
                is_whole = all(zlib.crc32(tiff.read(window=one)) == crc for one, crc in checksums.items())
        except RasterioError:
            is_whole = False
        if not is_whole:
            raise MapprepError(f"{out} could not be written whole. Nothing was replaced. Is the disk full?")
    assert array.grid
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


def _create(path: Path, array: TiledArray, metadata: MapMetadata) -> DatasetWriter:
    assert array.grid
    encoding: dict[str, str | float]
    if array.dtype == "uint8":
        colours = (
            [ColorInterp.red, ColorInterp.green, ColorInterp.blue] if array.leading else [ColorInterp.gray]
        )
        bands = [*colours, ColorInterp.alpha]
        encoding = {"photometric": "RGB" if array.leading else "MINISBLACK", "alpha": "YES", "predictor": 2}
    else:
        bands, encoding = [ColorInterp.gray], {"nodata": np.nan, "predictor": 3}
    tiff = rasterio.open(
        path,
        "w",
        driver="GTiff",
        height=array.extent[0],
        width=array.extent[1],
        count=len(bands),
        dtype=array.dtype,
        crs=metadata.crs_code,
        transform=Affine(*array.grid.transform),
        tiled=True,
        blockysize=TILE_HEIGHT_PX,
        blockxsize=TILE_WIDTH_PX,
        compress="deflate",
        sparse_ok=True,
        bigtiff="if_safer",
        **encoding,
    )
    tiff.colorinterp = bands
    tiff.update_tags(
        TIFFTAG_SOFTWARE=metadata.provenance.software, TIFFTAG_COPYRIGHT=_credits(metadata, array)
    )
    return tiff


def _credits(metadata: MapMetadata, array: TiledArray) -> str:
    is_terrain = metadata.terrain is not None and array.group == "terrain"
    sources = metadata.terrain.sources if metadata.terrain and is_terrain else metadata.provenance.sources
    credits = (text for source in sources for text in (source.attribution, source.licence) if text)
    return "; ".join(dict.fromkeys(credits))


def _write_tile(
    tiff: DatasetWriter, reader: TileReader, array: TiledArray, mask: TiledArray | None, tile: tuple[int, int]
) -> dict[RasterWindow, int]:
    """The checksum of what was written, by its place."""
    window = array.tile_window(tile)
    present, inside = reader.tile(mask or array, tile), window.intersection(Window(0, 0, *array.extent))
    if present is None or inside is None:
        return {}
    bands = reader.window(array, window).reshape(-1, *window.shape)
    if mask:
        scale = array.tile[0] // mask.tile[0]
        bands = np.concatenate([bands, [(present * 255).repeat(scale, axis=0).repeat(scale, axis=1)]])
    target = RasterWindow(inside.col, inside.row, inside.width, inside.height)
    values = np.ascontiguousarray(bands[:, *inside.slices_in(window)], array.dtype)
    tiff.write(values, window=target)
    return {target: zlib.crc32(values.data)}
