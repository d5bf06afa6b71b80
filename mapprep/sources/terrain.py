"""Ground elevation on a grid, from a file or from a terrain preset."""

import math
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np
import shapely
from pyproj import CRS
from rasterio.io import DatasetReader
from shapely.geometry.base import BaseGeometry

from mapprep.onboard.store.grid import Grid, Window
from mapprep.sources import lonlat
from mapprep.sources.bands import choose_bands
from mapprep.sources.errors import DownloadError, NothingThereError, SourceError
from mapprep.sources.georeferencing import Located, locate_raster
from mapprep.sources.layer import digest_of
from mapprep.sources.mosaic import Mosaic, Stack
from mapprep.sources.opening import existing_path, locate_path, within
from mapprep.sources.options import SourceOptions
from mapprep.sources.raster import FileLayer, thumbnail_shape
from mapprep.sources.warp import warp_layers
from mapprep.sources.web.cache import Cache
from mapprep.sources.web.presets import TerrainPreset, load_presets
from mapprep.sources.web.remote_file import MissingFileError, RemoteFile
from mapprep.sources.web.urls import is_url, public_name

DEFAULT_FOR_PRESETS = "copernicus"
UNKNOWN_DATUM = "unknown"
LOWEST_M, HIGHEST_M = -600.0, 9000.0
"""Anything beyond is an undeclared nodata value, such as -9999."""
MARGIN_DEG = 0.005
MAX_PRESET_TILES = 64
_UNITS_M = {"m": 1.0, "metre": 1.0, "meter": 1.0, "metres": 1.0, "meters": 1.0, "cm": 0.01, "mm": 0.001}
_UNITS_M |= {"ft": 0.3048, "foot": 0.3048, "feet": 0.3048}
_UNITS_M |= dict.fromkeys(("us survey foot", "us-ft", "ftus", "foot_us"), 1200 / 3937)


@dataclass(frozen=True)
class ElevationLayer(FileLayer):
    scale_m: float
    offset_m: float
    vertical_datum: str

    @property
    def digest(self) -> str:
        return digest_of(super().digest, self.scale_m, self.offset_m, self.vertical_datum)

    def read_window(self, dataset: DatasetReader, window: Window) -> tuple[np.ndarray, np.ndarray]:
        values, valid = super().read_window(dataset, window)
        metres = np.where(valid[..., None], values, 0) * self.scale_m + self.offset_m
        return metres, valid & (metres[..., 0] >= LOWEST_M) & (metres[..., 0] <= HIGHEST_M)


@dataclass(frozen=True)
class Terrain(Stack):
    vertical_datum: str
    """A vertical CRS's name ("EGM2008 height"), "ellipsoid" or "unknown". Heights are not converted."""

    def read(self, grid: Grid) -> np.ndarray:
        """(h, w) float32 metres at the pixel centres; NaN where unknown."""
        metres, valid = warp_layers(self.layers, grid, channels=1, interpolation=cv2.INTER_LINEAR)
        return np.where(valid, metres[..., 0], np.float32("nan"))


def open_terrain(
    dem: str | Path | None,
    imagery: Mosaic,
    options: SourceOptions | None = None,
    area: BaseGeometry | None = None,
) -> Terrain | None:
    """`dem` is a file, folder, URL, preset name or "none". None is returned for flat ground.

    Without `dem`, Copernicus is used if the imagery is a preset: local files alone never cause a download.
    """
    if dem == "none" or (dem is None and not imagery.uses_preset):
        return None
    given, presets = options or SourceOptions(), load_presets().terrain
    options = SourceOptions(crs=given.crs, cache_dir=given.cache_dir)
    ground = lonlat.overlap(lonlat.continuous(area), imagery.footprint) if area else imagery.footprint
    spec = DEFAULT_FOR_PRESETS if dem is None else dem
    if isinstance(spec, str) and spec in presets:
        tiles = _preset_tiles(spec, presets[spec], ground, options)
        if not tiles and dem is None:
            return None
        if not tiles:
            raise NothingThereError(
                f"{spec} has no terrain here (sea, or a withheld country). Use --dem none."
            )
        layers = [replace(_elevation(tile), vertical_datum=presets[spec].vertical_datum) for tile in tiles]
    elif isinstance(spec, str) and is_url(spec):
        file = RemoteFile.at(spec, public_name(spec), Cache.at(options.cache_dir))
        layers = [_elevation(one) for one in within([locate_raster(file, "cog", options, ground)], ground)]
    else:
        path = existing_path(spec, f"a --dem keyword ({', '.join([*presets, 'none'])})")
        layers = [_elevation(one) for one in within(locate_path(path, options, ground), ground)]
    if len(datums := sorted({layer.vertical_datum for layer in layers})) > 1:
        raise SourceError(
            f"The terrain files are on different vertical datums ({', '.join(datums)}). Use one kind."
        )
    return Terrain(tuple(layers), datums[0])


def _preset_tiles(
    name: str, preset: TerrainPreset, ground: BaseGeometry, options: SourceOptions
) -> list[Located]:
    reach = ground.buffer(MARGIN_DEG, quad_segs=1)
    west, south, east, north = (math.floor(edge) for edge in reach.bounds)
    cells = [
        (lon, lat) for lat in range(max(south, -90), min(north, 89) + 1) for lon in range(west, east + 1)
    ]
    cells = [(lon, lat) for lon, lat in cells if reach.intersects(shapely.box(lon, lat, lon + 1, lat + 1))]
    if len(cells) > MAX_PRESET_TILES:
        raise SourceError(
            f"{name}: the area needs over {MAX_PRESET_TILES} one-degree tiles. Use a smaller area."
        )
    options = replace(options, licence=preset.licence, attribution=preset.attribution, crs=None)
    tiles, missing, cache = [], [], Cache.at(options.cache_dir)
    for lon, lat in cells:
        lon = (lon + 180) % 360 - 180
        north_south, east_west = f"{'NS'[lat < 0]}{abs(lat):02}", f"{'EW'[lon < 0]}{abs(lon):03}"
        url = preset.url.replace("{lat}", north_south).replace("{lon}", east_west)
        try:
            file = RemoteFile.at(url, f"{name}/{north_south}{east_west}", cache, may_be_missing=True)
            tiles.append(locate_raster(file, "cog", options, ground))
        except MissingFileError:
            missing.append(north_south + east_west)
        except DownloadError as error:
            raise DownloadError(f"{error} To build without terrain, use --dem none.") from None
    if tiles and missing:
        tiles[0] = tiles[0].noted(
            f"No terrain exists for {', '.join(missing)}; the elevation there is unknown."
        )
    return tiles


def _elevation(located: Located) -> ElevationLayer:
    file, crs = located.file, CRS.from_wkt(located.extent.placement.crs_wkt)
    with file.open() as dataset:
        if dataset.dtypes[0] == "uint8":
            raise SourceError(
                f"{file.name} is an 8-bit picture, not elevation. Give --dem a raster of heights, not a "
                "hillshade or a coloured map."
            )
        bands = choose_bands(dataset, file.name, thumbnail_shape(dataset), chosen=(1,))
        unit_m = _height_unit_m(dataset.units[0], crs, file.name)
        scale_m, offset_m = dataset.scales[0] * unit_m, dataset.offsets[0] * unit_m
    record = replace(located.record, bands=(1,))
    return ElevationLayer(file, file.digest(), located.extent, record, bands, scale_m, offset_m, _datum(crs))


def _height_unit_m(band_unit: str | None, crs: CRS, name: str) -> float:
    if (unit := (band_unit or "").strip().lower()) in _UNITS_M:
        return _UNITS_M[unit]
    if len(crs.axis_info) == 3:
        return crs.axis_info[2].unit_conversion_factor
    if not unit and (crs.is_geographic or crs.axis_info[0].unit_conversion_factor == 1):
        return 1.0
    cause = (
        f"its heights are in {band_unit!r}"
        if unit
        else "its CRS is not metric, and its heights state no unit"
    )
    raise SourceError(
        f"{name}: {cause}. State m or ft, for example with: rio edit-info --bidx 1 --units ft FILE"
    )


def _datum(crs: CRS) -> str:
    if vertical := next((part for part in crs.sub_crs_list if part.is_vertical), None):
        return vertical.name
    return "ellipsoid" if len(crs.axis_info) == 3 else UNKNOWN_DATUM
