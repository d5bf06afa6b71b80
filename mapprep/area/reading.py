"""Telling a box from a file, and one format from another by its content."""

import json
import re
from pathlib import Path

import numpy as np
import shapely

from mapprep.area import archive, gis, litchi, waypoints
from mapprep.area.coverage import Area, AreaOptions, cover
from mapprep.area.drawings import read_geojson, read_gpx, read_kml
from mapprep.area.plan import AreaError, FlightPlan, refuse_if_large
from mapprep.area.qgroundcontrol import read_qgroundcontrol
from mapprep.area.wpml import is_wpml, read_wpml
from mapprep.onboard.errors import UsageError
from mapprep.onboard.frames.csv_table import TableError
from mapprep.sources.markup import MarkupError, parse_xml
from mapprep.sources.text import decode_text

_FORMATS = (
    "Give W,S,E,N in degrees, or a GeoJSON, KML, KMZ, GPX, Shapefile, GeoPackage, QGroundControl .plan, "
    "Mission Planner .waypoints or .poly, Litchi CSV or DJI WPML file."
)
_LOOKS_LIKE_BOX = re.compile(r"[-+\N{MINUS SIGN}\d\s.,;()\[\]]*\d[\s)\]]*")


def read_area(spec: str | Path, options: AreaOptions | None = None) -> Area:
    """The ground to map, from a box "W,S,E,N" or from a file.

    Boxes and polygons are taken as drawn. What is flown is widened by the camera's footprint and a margin.
    """
    is_box = isinstance(spec, str) and bool(_LOOKS_LIKE_BOX.fullmatch(spec))
    try:
        is_box = is_box and not Path(spec).is_file()
        with np.errstate(invalid="ignore"):  # coordinates that are not numbers are refused, with a message
            return cover(_box(str(spec)) if is_box else _read_file(Path(spec)), options or AreaOptions())
    except (AreaError, MarkupError, TableError) as error:
        if is_box:
            raise UsageError(f"The box {spec}: {error}") from None
        raise AreaError(f"{spec}: {error}") from error
    except OSError as error:
        raise AreaError(f"{spec}: it cannot be read ({error.strerror or error}).") from error


def _box(text: str) -> FlightPlan:
    words = re.findall(r"[^\s,;()\[\]]+", text.replace("\N{MINUS SIGN}", "-"))
    try:
        west, south, east, north = map(float, words)
    except ValueError:
        raise AreaError("it needs four numbers, W,S,E,N, such as 8.54,47.39,8.56,47.40.") from None
    if south >= north or west == east or 0 < west - east < 180:
        raise AreaError("west must be less than east, and south less than north. The order is W,S,E,N.")
    if west > east:  # across the antimeridian
        east += 360
    if east - west >= 180 and max(abs(west), abs(east)) <= 360:
        raise AreaError(
            "it goes more than half way round the Earth. Across the antimeridian, write 179,S,-179,N."
        )
    return FlightPlan(ground=[shapely.box(west, south, east, north)])


def _read_file(path: Path) -> FlightPlan:
    if not path.is_file():
        raise AreaError(f"{'it is not a file' if path.exists() else 'there is no such file'}. {_FORMATS}")
    if path.suffix.lower() in gis.SHAPEFILE_COMPANIONS:
        raise AreaError("it is only part of a shapefile. Name the .shp file.")
    refuse_if_large(path.stat().st_size, "the file")
    data = path.read_bytes()
    if data.startswith(archive.ZIP_MAGIC):
        return archive.read_archive(path)
    if data.startswith((gis.SHAPEFILE_MAGIC, gis.SQLITE_MAGIC)):
        return gis.read_gis_file(path, data)
    text = decode_text(data)
    start = text.lstrip()[:1]
    if start == "{":
        return _read_json(text)
    if start == "<":
        return _read_xml(text)
    if waypoints.HEADER.search(text[:1000]):
        return waypoints.read_waypoints(text)
    if path.suffix.lower() == ".poly" or waypoints.POLYGON_HEADER.match(text):
        return waypoints.read_polygon(text)
    if table := litchi.litchi_table(text):
        return litchi.read_litchi(table)
    raise AreaError(f"{'it is in no known format' if start else 'it is empty'}. {_FORMATS}")


def _read_json(text: str) -> FlightPlan:
    try:
        document = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise AreaError(f"it is not valid JSON ({error}). Export it again.") from error
    is_plan = "fileType" in document or ("mission" in document and "type" not in document)
    return read_qgroundcontrol(document) if is_plan else read_geojson(document)


def _read_xml(text: str) -> FlightPlan:
    root = parse_xml(text)
    if root.tag == "gpx":
        return read_gpx(root)
    if root.tag in ("kml", "Document", "Folder", "Placemark"):
        return read_wpml(root) if is_wpml(root) else read_kml(root)
    raise AreaError(f"it is XML, but neither KML nor GPX. {_FORMATS}")
