"""GeoJSON, KML and GPX: formats that draw shapes."""

from collections.abc import Iterator, Sequence
from xml.etree.ElementTree import Element

import shapely
from shapely.errors import ShapelyError
from shapely.geometry.base import BaseGeometry

from mapprep.area.markup import coordinate_tuples, coordinates, number
from mapprep.area.plan import AreaError, FlightPlan, Stop, in_lon_lat, plan_of_shapes, polygon_of
from mapprep.onboard.store.plane import LonLat


def read_geojson(document: dict) -> FlightPlan:
    try:
        shapes = list(_geojson_shapes(document))
        crs = (document.get("crs") or {}).get("properties", {}).get("name")  # old GeoJSON, which QGIS writes
    except (ShapelyError, AttributeError, LookupError, TypeError, ValueError, OverflowError) as error:
        raise AreaError(
            f"it is not valid GeoJSON or a QGroundControl plan ({error!r}). Export it again."
        ) from error
    return plan_of_shapes(in_lon_lat(shapes, str(crs)) if crs else shapes)


def read_kml(*roots: Element) -> FlightPlan:
    placemarks = [placemark for root in roots for placemark in root.iter("Placemark")]
    plan = plan_of_shapes((shape for mark in placemarks for shape in _kml_shapes(mark)), z_is_height=True)
    if any(root.find(".//NetworkLink") is not None for root in roots):
        if not placemarks:
            raise AreaError(
                "it only links to other files, which are not fetched. Save the shapes themselves."
            )
        plan.notes.append("Its links to other files are not followed.")
    return plan


def read_gpx(root: Element) -> FlightPlan:
    """A track's segments are joined: the aircraft flew the gaps too."""
    lines = [_gpx_points(track, "trkpt") for track in root.iter("trk")]
    lines += [_gpx_points(route, "rtept") for route in root.iter("rte")]
    return plan_of_shapes([*map(_line, lines), *map(shapely.Point, _gpx_points(root, "wpt"))])


def _geojson_shapes(node: dict) -> Iterator[BaseGeometry]:
    if node["type"] == "FeatureCollection":
        for feature in node["features"]:
            yield from _geojson_shapes(feature)
    elif geometry := (node["geometry"] if node["type"] == "Feature" else node):
        yield shapely.geometry.shape(geometry)


def _kml_shapes(placemark: Element) -> Iterator[BaseGeometry | None]:
    for polygon in placemark.iter("Polygon"):
        outline = polygon.find("outerBoundaryIs")
        holes = [coordinates(ring) for ring in polygon.findall("innerBoundaryIs/LinearRing")]
        yield polygon_of([] if outline is None else coordinates(outline), holes)
    for ring in (*placemark.findall("LinearRing"), *placemark.findall(".//MultiGeometry/LinearRing")):
        yield polygon_of(coordinates(ring))
    for element in (*placemark.iter("LineString"), *placemark.iter("Point")):
        has_heights = element.findtext("altitudeMode", "").strip() == "relativeToGround"
        yield _line([(*stop, 0)[: 3 if has_heights else 2] for stop in coordinate_tuples(element)])
    for track in placemark.iter("Track"):
        words = [
            [*coord.text.split(), ""] for coord in track.iter("coord") if coord.text and coord.text.strip()
        ]
        yield _line([(number(lon, "a longitude"), number(lat, "a latitude")) for lon, lat, *_ in words])


def _gpx_points(parent: Element, tag: str) -> list[LonLat]:
    points = [
        (number(point.get("lon"), f"a {tag}'s lon"), number(point.get("lat"), f"a {tag}'s lat"))
        for point in parent.iter(tag)
    ]
    return [point for point in points if point != (0, 0)]  # a logger without a fix writes zeros


def _line(points: Sequence[Stop]) -> BaseGeometry | None:
    if len(points) > 1:
        return shapely.LineString(points)
    return shapely.Point(points[0]) if points else None
