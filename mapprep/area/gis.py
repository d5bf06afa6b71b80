"""Shapefiles and GeoPackages, in any CRS."""

import re
import shutil
import tempfile
from pathlib import Path

import pyogrio
import shapely
from pyogrio.errors import DataLayerError, DataSourceError
from shapely.errors import ShapelyError
from shapely.geometry.base import BaseGeometry

from mapprep.area.plan import AreaError, FlightPlan, in_lon_lat, plan_of_shapes

SHAPEFILE_MAGIC = b"\x00\x00\x27\x0a"
SQLITE_MAGIC = b"SQLite format 3\x00"
SHAPEFILE_COMPANIONS = (".shx", ".dbf", ".prj", ".cpg")


def read_gis_file(path: Path, data: bytes) -> FlightPlan:
    """From a copy: pyogrio takes a ! or ; in a path for part of an address, and GDAL goes by the suffix."""
    is_geopackage = data[68:70] == b"GP"  # SQLite's application ID
    suffix = ".shp" if data.startswith(SHAPEFILE_MAGIC) else ".gpkg" if is_geopackage else ".sqlite"
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, re.sub(r"\W", "_", path.stem) + suffix)
        copy.write_bytes(data)
        # A GeoPackage that is open in QGIS has its latest edits in the journal.
        for companion in SHAPEFILE_COMPANIONS if suffix == ".shp" else (f"{suffix}-wal",):
            for file in filter(Path.is_file, map(path.with_suffix, (companion.upper(), companion))):
                shutil.copyfile(file, copy.with_suffix(companion))
        return read_gis(copy)


def read_gis(*paths: Path) -> FlightPlan:
    """Every layer that has shapes."""
    shapes: list[BaseGeometry] = []
    notes = []
    try:
        for path in paths:
            _refuse_if_cut_short(path)
            for name, geometry_type in pyogrio.list_layers(path):
                if geometry_type is None:
                    continue
                description, _, wkb, _ = pyogrio.raw.read(path, layer=name, columns=[], force_2d=True)
                layer = [shape for shape in shapely.from_wkb(wkb) if shape is not None]
                if description["crs"]:
                    shapes += in_lon_lat(layer, description["crs"])
                else:
                    _require_degrees(layer, name)
                    shapes += layer
                    notes.append(f"Layer {name!r} states no CRS, so WGS 84 is assumed.")
    except (DataSourceError, DataLayerError, ShapelyError) as error:
        raise AreaError(
            f"its shapes cannot be read ({error}). A shapefile needs its .shx and .prj beside it, "
            "and a GeoPackage needs a vector layer."
        ) from error
    plan = plan_of_shapes(shapes)
    plan.notes += notes
    return plan


def _refuse_if_cut_short(path: Path) -> None:
    """GDAL takes the shapes that a shapefile has lost for empty ones."""
    with path.open("rb") as file:
        header = file.read(28)
    if header.startswith(SHAPEFILE_MAGIC) and path.stat().st_size < 2 * int.from_bytes(header[24:], "big"):
        raise AreaError("the shapefile is cut short. Copy or export it again.")


def _require_degrees(layer: list[BaseGeometry], name: str) -> None:
    if (abs(shapely.get_coordinates(layer)) > (180, 90)).any():
        raise AreaError(
            f"layer {name!r} states no CRS and is not in degrees. Put its .prj file beside it, or save it "
            "with a CRS."
        )
