"""Placing a picture by a user's control points, and refusing those that cannot be right."""

from pathlib import Path

import numpy as np
import shapely
from rasterio.io import DatasetReader

from mapprep.sources import lonlat
from mapprep.sources.control_table import read_control_table
from mapprep.sources.datums import choose_crs
from mapprep.sources.errors import SourceError
from mapprep.sources.placement import Georeference, mean_gsd_m
from mapprep.sources.polynomial import fit_control_points
from mapprep.sources.records import ControlResiduals

MAX_CONTROL_ERROR_PX = 5.0
MAX_CONTROL_ERROR_M = 3.0
"""A user's control points are refused when their fit is worse than both."""


def place_by_table(
    dataset: DatasetReader, name: str, path: Path, crs: str | None
) -> tuple[Georeference, ControlResiduals]:
    if dataset.tags().get("EXIF_Orientation", "1") not in ("0", "1"):
        raise SourceError(
            f"{name} has an EXIF rotation, so programs disagree on which pixel is which. "
            "Save it as a PNG, and take the control points from that."
        )
    table = read_control_table(path, crs)
    choose_crs(table.points.crs.to_wkt(), None, str(path))  # refuses one with no tie to WGS 84
    for line, (x_px, y_px) in zip(table.line_numbers, table.points.pixels, strict=True):
        if not (-1 <= x_px <= dataset.width + 1 and -1 <= y_px <= dataset.height + 1):
            raise SourceError(
                f"{path}, line {line}: column {x_px:g}, row {y_px:g} is outside {name}, which is "
                f"{dataset.width} wide and {dataset.height} high. Count from its top left corner."
            )
    placement, fit = fit_control_points(table.points, dataset.shape, str(path))
    gsd_m = mean_gsd_m(placement.pixel_size_m(placement.footprint(name)))
    if fit.rms_m > max(MAX_CONTROL_ERROR_M, MAX_CONTROL_ERROR_PX * gsd_m):
        worst = sorted(zip(fit.residuals_m, table.line_numbers, strict=True), reverse=True)[:5]
        residuals = ", ".join(f"line {line}: {metres:.1f} m" for metres, line in worst)
        raise SourceError(
            f"{path}: the control points disagree by {fit.rms_m:.1f} m ({residuals}). Correct or remove the "
            "wrong one. A tilted photo cannot be placed this way: orthorectify it first."
        )
    lon, lat = placement.to_lonlat(*lonlat.outline_px(dataset.height, dataset.width, points_per_side=1))
    if shapely.LinearRing(zip(np.unwrap(lon, period=360), lat, strict=True)).is_ccw:
        raise SourceError(
            f"{path}: the control points would mirror {name}. Are latitude and longitude swapped, or column "
            "and row? Rows count down from the top."
        )
    return placement, fit
