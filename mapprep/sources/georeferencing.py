"""Find where a raster lies: from its transform, its own control points, or the user's."""

import math
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import shapely
from pyproj import CRS
from rasterio import Affine
from rasterio.io import DatasetReader
from shapely.geometry.base import BaseGeometry

from mapprep.sources import lonlat
from mapprep.sources.control_placement import place_by_table
from mapprep.sources.datums import choose_crs, datum_error_m
from mapprep.sources.errors import NotGeoreferencedError, NothingThereError, SourceError
from mapprep.sources.files import LocalFile, RasterFile
from mapprep.sources.layer import Extent
from mapprep.sources.options import SourceOptions
from mapprep.sources.placement import AffineMapping, Georeference, mean_gsd_m
from mapprep.sources.polynomial import ControlPoints, fit_control_points
from mapprep.sources.records import UNKNOWN_ACCURACY_M, ControlResiduals, SourceFacts

MAX_PIXELS = 100_000_000_000
MAX_BLOCK_BYTES = 1_000_000_000
_HOW_TO_GEOREFERENCE = "Put its world file beside it, or give three or more points with --control-points."


@dataclass(frozen=True)
class Located:
    file: RasterFile
    extent: Extent
    record: SourceFacts
    band_names: tuple[str, ...] = ()
    """As a catalogue gives them."""
    uses_control_table: bool = False

    def touches(self, area: BaseGeometry | None) -> bool:
        return area is None or lonlat.overlap(self.extent.footprint, area).area > 0

    def noted(self, note: str) -> "Located":
        return replace(self, record=self.record.noted(note))


def locate_raster(file: RasterFile, kind: str, options: SourceOptions, area: BaseGeometry | None) -> Located:
    fit = None
    with file.open() as dataset:
        _check_size(dataset, file.name)
        gcps, gcp_crs = dataset.gcps
        has_own = not (dataset.transform.is_identity or dataset.transform.is_degenerate)
        transform = dataset.transform if has_own else _world_file(file)
        own_crs = dataset.crs if transform else gcp_crs
        # GDAL does not read the .prj beside a JPEG, PNG or TIFF.
        crs_text = own_crs.to_wkt(version="WKT2_2019") if own_crs else file.sidecar(".prj")
        table = options.control_points if not (crs_text and (transform or gcps)) else None
        if isinstance(file, LocalFile) and file.corners_deg and not (crs_text and (transform or gcps)):
            table, corners_px = (
                None,
                np.array([(0, 1), (1, 1), (1, 0), (0, 0)]) * (dataset.width, dataset.height),
            )
            points = ControlPoints(CRS.from_user_input(lonlat.WGS84), corners_px, np.array(file.corners_deg))
            placement, fit = fit_control_points(points, dataset.shape, file.name)
            if fit.rms_m > max(1.0, 2 * max(placement.pixel_size_m(placement.footprint(file.name)))):
                raise SourceError(
                    f"The KML stretches {file.name} unevenly, by {fit.rms_m:.0f} m, and viewers differ in "
                    "how they draw that. Export it as a GeoTIFF, or place it with --control-points."
                )
        elif table:
            placement, fit = place_by_table(dataset, file.name, table, options.crs)
        elif transform:
            crs = choose_crs(crs_text, options.crs, file.name)
            placement = Georeference(crs.to_wkt(), AffineMapping(transform), *dataset.shape)
        elif gcps:
            pixels, places = np.array([[(p.col, p.row), (p.x, p.y)] for p in gcps]).swapaxes(0, 1)
            points = ControlPoints(choose_crs(crs_text, options.crs, file.name), pixels, places)
            placement, fit = fit_control_points(points, dataset.shape, file.name)
        else:
            remedy = "Orthorectify it first." if dataset.rpcs else _HOW_TO_GEOREFERENCE
            raise NotGeoreferencedError(f"{file.name} is not georeferenced. {remedy}")
        credit = dataset.tags().get("attribution") or dataset.tags().get("TIFFTAG_COPYRIGHT")
    footprint = placement.footprint(file.name)
    wanted = lonlat.overlap(footprint, area) if area else footprint
    extent = Extent(placement, footprint, placement.pixel_size_m(wanted if wanted.area else footprint))
    record = record_of(file.name, kind, extent, options, fit)
    record = replace(record, attribution=record.attribution or credit)
    return Located(file, extent, record, uses_control_table=table is not None)


def record_of(
    name: str, kind: str, extent: Extent, options: SourceOptions, fit: ControlResiduals | None = None
) -> SourceFacts:
    crs = CRS.from_wkt(extent.placement.crs_wkt)
    notes = []
    if options.crs and kind in ("file", "cog") and not crs.equals(lonlat.parse_crs_option(options.crs), True):
        notes.append(f"It states its own CRS, {lonlat.crs_name(crs)}, which was used in place of --crs.")
    if fit and len(fit.residuals_m) == 3:
        notes.append("Three control points always fit exactly, so an error in one cannot show. Add a fourth.")
    # The stated accuracy stands unless the fit, or the change of datum, is known to be worse.
    known_error_m = math.hypot(fit.rms_m if fit else 0.0, datum_error_m(extent))
    is_worse = known_error_m > (options.accuracy_m or UNKNOWN_ACCURACY_M)
    return SourceFacts(
        name=name,
        kind=kind,
        crs=lonlat.crs_name(crs),
        gsd_m=mean_gsd_m(extent.pixel_size_m),
        date=options.date,
        licence=options.licence,
        attribution=options.attribution,
        accuracy_m=round(known_error_m, 2) if is_worse else options.accuracy_m,
        control_fit=fit,
        notes=tuple(notes),
    )


def area_misses(name: str, coverage: BaseGeometry, area: BaseGeometry) -> NothingThereError:
    swapped = shapely.transform(area, lambda points: points[:, ::-1])
    if lonlat.overlap(swapped, coverage).area or coverage.dwithin(swapped, 0.05):
        remedy = (
            "It would fit with latitude and longitude swapped: a box is W,S,E,N, and GeoJSON and KML put "
            "longitude first."
        )
    else:
        remedy = "Check the area, and the source's CRS."
    largest = max(shapely.get_parts(coverage), key=lambda part: part.area)
    return NothingThereError(
        f"The area, around {lonlat.describe_place(area)}, lies outside {name}, which is around "
        f"{lonlat.describe_place(largest)}. {remedy}"
    )


def _world_file(file: RasterFile) -> Affine | None:
    """One that GDAL passes over, as it does those with the byte order mark of Notepad and PowerShell."""
    suffix = Path(file.name).suffix.lower()
    if not suffix or (text := file.sidecar(f"{suffix[:2]}{suffix[-1]}w", f"{suffix}w", ".wld")) is None:
        return None
    with suppress(ValueError):
        a, d, b, e, x, y = numbers = [float(line.replace(",", ".")) for line in text.split()]
        if np.isfinite(numbers).all() and a * e != b * d:
            return Affine(a, b, x - (a + b) / 2, d, e, y - (d + e) / 2)
    raise SourceError(
        f"The world file beside {file.name} is not six numbers, one to a line: the pixel's width, two "
        "rotations, minus its height, and the x and y of the first pixel's centre. Correct it."
    )


def _check_size(dataset: DatasetReader, name: str) -> None:
    if dataset.height * dataset.width > MAX_PIXELS:
        raise SourceError(
            f"{name} has {dataset.width:,} x {dataset.height:,} pixels, over the limit of "
            f"{MAX_PIXELS // 10**9} billion. Cut out the part that you need."
        )
    value_bytes = int("".join(filter(str.isdigit, dataset.dtypes[0]))) // 8
    if math.prod(dataset.block_shapes[0]) * dataset.count * value_bytes > MAX_BLOCK_BYTES:
        raise SourceError(
            f"{name} is stored in pieces of over {MAX_BLOCK_BYTES // 10**9} GB, the limit. "
            "Save it again as a tiled GeoTIFF."
        )
