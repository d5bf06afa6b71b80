"""GeoJSON, KML, KMZ and GPX."""

import html
import io
import json
import zipfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import chain
from xml.etree.ElementTree import Element, SubElement, indent, tostring

import numpy as np

from mapprep.mission.placing.shapes import Legs, Shapes
from mapprep.onboard.store.plane import LonLat

_MARK = "mapprep locate"
_KMZ_MEMBER = "mapprep-locate.kml"
_OUTLINES = {"ellipse": "Error ellipses (95 %)", "footprint": "Footprints"}
_KML_COLOURS = {
    "fix": "ffffc319",
    "track": "ffffc319",
    "ellipse": "ff0ad6ff",
    "footprint": "80ffffff",
}  # ABGR


@dataclass(frozen=True)
class Format:
    encode: Callable[[Legs], bytes]
    mark: bytes  # near the start of each such file, so that a second run may replace it


def geojson(legs: Legs) -> bytes:
    def feature(
        kind: str, geometry: str, coordinates: object, fix: Shapes | None = None
    ) -> dict[str, object]:
        properties = {"kind": kind, **(fix.values if fix else {})}
        return {
            "type": "Feature",
            "properties": properties,
            "geometry": {"type": geometry, "coordinates": coordinates},
        }

    fixes = list(chain(*legs))
    features = [
        *(
            feature(kind, "Polygon", [_joined_up(getattr(one, kind))], one)
            for kind in reversed(_OUTLINES)
            for one in fixes
        ),
        *(feature("track", "LineString", _joined_up(line)) for line in _lines(legs)),
        *(feature("fix", "Point", _joined_up([one.point])[0], one) for one in fixes),
    ]
    return json.dumps({"type": "FeatureCollection", "name": _MARK, "features": features}).encode()


def kml(legs: Legs) -> bytes:
    root = Element("kml", xmlns="http://www.opengis.net/kml/2.2")
    document = SubElement(root, "Document", id=_MARK.replace(" ", "-"))
    _add(document, "name", "Flight")
    for kind, colour in _KML_COLOURS.items():
        style = SubElement(document, "Style", id=kind)
        _add(style, "IconStyle/scale", 0.5)
        _add(style, "LabelStyle/scale", 0)
        _add(style, "LineStyle/color", colour)
        _add(style, "PolyStyle/fill", 0)
        _add(style, "BalloonStyle/text", "$[description]")  # the usual balloon would take a name for HTML

    def folder(name: str) -> Element:
        _add(made := SubElement(document, "Folder"), "name", name)
        return made

    def placemark(
        parent: Element, kind: str, geometry: str, points: Sequence[LonLat], fix: Shapes | None
    ) -> None:
        _add(mark := SubElement(parent, "Placemark"), "name", fix.name if fix else "Track")
        if fix:
            _add(mark, "description", f"<p>{html.escape(fix.name)}</p><p>{fix.description}</p>")
        _add(mark, "styleUrl", f"#{kind}")
        if fix and kind == "fix":
            data = SubElement(mark, "ExtendedData")
            for name, value in fix.values.items():
                _add(SubElement(data, "Data", name=name), "value", value)
        _add(mark, f"{geometry}/coordinates", " ".join(f"{lon:.8f},{lat:.8f}" for lon, lat in points))

    fixes, track = folder("Fixes"), folder("Track")
    for fix in chain(*legs):
        placemark(fixes, "fix", "Point", [fix.point], fix)
    for line in _lines(legs):
        placemark(track, "track", "LineString", line, None)
    for kind, name in _OUTLINES.items():
        outlines = folder(name)
        for fix in chain(*legs):
            placemark(outlines, kind, "Polygon/outerBoundaryIs/LinearRing", getattr(fix, kind), fix)
    return _encoded(root)


def kmz(legs: Legs) -> bytes:
    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(_KMZ_MEMBER, kml(legs))
    return packed.getvalue()


def gpx(legs: Legs) -> bytes:
    """GPX has no polygons, so the ellipses and the footprints are tracks of closed segments."""
    root = Element("gpx", xmlns="http://www.topografix.com/GPX/1/1", version="1.1", creator=_MARK)

    def point(parent: Element, tag: str, place: LonLat, utc: str | None = None) -> Element:
        made = SubElement(parent, tag, lat=f"{place[1]:.8f}", lon=f"{place[0]:.8f}")
        if utc:
            _add(made, "time", utc)
        return made

    for fix in chain(*legs):
        _add(waypoint := point(root, "wpt", fix.point, fix.utc), "name", fix.name)
        _add(waypoint, "desc", fix.description)
    _add(track := SubElement(root, "trk"), "name", "Track")
    for leg in legs:
        segment = SubElement(track, "trkseg")
        for fix in leg:
            point(segment, "trkpt", fix.point, fix.utc)
    for kind, name in _OUTLINES.items():
        _add(track := SubElement(root, "trk"), "name", name)
        for fix in chain(*legs):
            segment = SubElement(track, "trkseg")
            for place in getattr(fix, kind):
                point(segment, "trkpt", place)
    return _encoded(root)


def _lines(legs: Legs) -> list[list[LonLat]]:
    return [[fix.point for fix in leg] for leg in legs if len(leg) > 1]


def _joined_up(points: Sequence[LonLat]) -> list[list[float]]:
    """Past 180 degrees if need be: a GIS would otherwise draw a line right round the world."""
    return np.unwrap(points, period=360, axis=0).round(8).tolist()


def _add(parent: Element, path: str, text: object) -> None:
    for tag in path.split("/"):
        parent = SubElement(parent, tag)
    parent.text = str(text)


def _encoded(root: Element) -> bytes:
    indent(root, " ")
    return tostring(root, "UTF-8", xml_declaration=True)


_GEOJSON = Format(geojson, f'"name": "{_MARK}"'.encode())
FORMATS = {
    ".geojson": _GEOJSON,
    ".json": _GEOJSON,
    ".kml": Format(kml, b'id="mapprep-locate"'),
    ".kmz": Format(kmz, _KMZ_MEMBER.encode()),
    ".gpx": Format(gpx, f'creator="{_MARK}"'.encode()),
}
