"""Ground elevation on a grid, from a file or from a terrain preset."""

import math
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from mapprep.onboard.store.grid import Grid
from mapprep.sources import lonlat
from mapprep.sources.elevation import elevation_layer, only_heights
from mapprep.sources.errors import DownloadError, NothingThereError, SourceError
from mapprep.sources.finding import locate_path
from mapprep.sources.georeferencing import Located, locate_raster
from mapprep.sources.mosaic import Mosaic, Stack
from mapprep.sources.opening import existing_path, within
from mapprep.sources.options import SourceOptions
from mapprep.sources.warp import warp_layers
from mapprep.sources.web.cache import Cache
from mapprep.sources.web.presets import TerrainPreset, load_presets
from mapprep.sources.web.remote_file import MissingFileError, RemoteFile
from mapprep.sources.web.urls import is_url, public_name

DEFAULT_FOR_PRESETS = "copernicus"
MARGIN_DEG = 0.005
MAX_PRESET_TILES = 64


@dataclass(frozen=True)
class TerrainSource(Stack):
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
) -> TerrainSource | None:
    """`dem` is a file, folder, URL, preset name or "none". None is returned for flat ground.

    Without `dem`, Copernicus is used if the imagery is a preset: local files alone never cause a download.
    """
    if dem == "none" or (dem is None and not imagery.uses_preset):
        return None
    given, presets = options or SourceOptions(), load_presets().terrain
    options = SourceOptions(crs=given.crs, cache_dir=given.cache_dir, renew_before_s=given.renew_before_s)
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
        layers = [
            replace(elevation_layer(tile), vertical_datum=presets[spec].vertical_datum) for tile in tiles
        ]
    elif isinstance(spec, str) and is_url(spec):
        file = RemoteFile.at(spec, public_name(spec), Cache.at(options))
        layers = [
            elevation_layer(one) for one in within([locate_raster(file, "cog", options, ground)], ground)
        ]
    else:
        path = existing_path(spec, f"a --dem keyword ({', '.join([*presets, 'none'])})")
        layers = [
            elevation_layer(one) for one in only_heights(within(locate_path(path, options, ground), ground))
        ]
    if len(datums := sorted({layer.vertical_datum for layer in layers})) > 1:
        raise SourceError(
            f"The terrain files are on different vertical datums ({', '.join(datums)}). Use one kind."
        )
    return TerrainSource(tuple(layers), datums[0])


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
    tiles, missing, cache = [], [], Cache.at(options)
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
