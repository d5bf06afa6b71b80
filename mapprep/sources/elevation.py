"""One raster file as a layer of heights in metres."""

import re
from dataclasses import dataclass, replace

import numpy as np
from pyproj import CRS
from rasterio.io import DatasetReader

from mapprep.onboard.store.grid import Window
from mapprep.sources.bands import choose_bands
from mapprep.sources.errors import SourceError
from mapprep.sources.georeferencing import Located
from mapprep.sources.layer import digest_of
from mapprep.sources.mosaic import some_of
from mapprep.sources.raster import FileLayer, thumbnail_shape

UNKNOWN_DATUM = "unknown"
LOWEST_M, HIGHEST_M = -600.0, 9000.0
"""Anything beyond is an undeclared nodata value, such as -9999."""
_HEIGHT_ENDINGS = "dem", "dsm", "dtm"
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


def only_heights(rasters: list[Located]) -> list[Located]:
    """Downloads have quality layers and pictures beside their heights: NAME_num.tif beside NAME_dem.tif."""
    names = [re.fullmatch(r"(.*?)[_-]?([a-z0-9]*)\.\w+", one.record.name.lower()) for one in rasters]
    with_heights = {name[1] for name in names if name and name[1] and name[2] in _HEIGHT_ENDINGS}
    kept = []
    for raster, name in zip(rasters, names, strict=True):
        with raster.file.open() as dataset:
            is_picture = dataset.dtypes[0] == "uint8"
        if not (is_picture or (name and name[1] in with_heights and name[2] not in _HEIGHT_ENDINGS)):
            kept.append(raster)
    if len(kept) in (0, len(rasters)):
        return rasters
    left_out = some_of([one.record.name for one in rasters if one not in kept])
    return [kept[0].noted(f"Not heights, and left out of its folder: {left_out}."), *kept[1:]]


def elevation_layer(located: Located) -> ElevationLayer:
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
