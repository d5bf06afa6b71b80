"""The ground overlays of KML: pictures, and where their corners lie."""

import cmath
import math
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote
from xml.etree.ElementTree import Element

from mapprep.sources.errors import NotImageryError, SourceError
from mapprep.sources.files import MAX_FILES, LocalFile
from mapprep.sources.lonlat import GEOD
from mapprep.sources.markup import MarkupError, parse_xml
from mapprep.sources.text import decode_text

MAX_KML_BYTES = 64_000_000

Corners = tuple[tuple[float, float], ...]


def overlays_of(kml: Path, within: Path | None = None) -> list[LocalFile]:
    """Its own and those of the files that it links to, the topmost first. An archive's stay `within` it."""
    found: list[tuple[float, int, int, Path, Corners]] = []
    waiting, seen = [kml.resolve()], {kml.resolve()}
    for path in waiting:
        root = _root(path)
        for overlay in _shown(root):
            picture, corners = _linked(overlay, path, within), _corners(overlay, path)
            span_deg = math.dist(corners[0], corners[2])
            order = _number(overlay.findtext("drawOrder") or "0", path)
            found.append((-order, round(math.log2(span_deg + 1e-12)), len(found), picture, corners))
        links = [link for link in root.iter("NetworkLink") if "://" not in link.findtext(".//href", "://")]
        linked = {_linked(link, path, within) for link in links} - seen
        waiting += sorted(linked)
        seen |= linked
        if max(len(found), len(seen)) > MAX_FILES:
            raise SourceError(f"{kml.name} has over {MAX_FILES:,} overlays, the limit. Export a GeoTIFF.")
    if not found:
        raise NotImageryError(f"{kml.name} holds no ground overlay. An area or a route is given with --area.")
    return [LocalFile(picture, corners_deg=corners) for *_, picture, corners in sorted(found)]


def _shown(root: Element) -> list[Element]:
    """Its overlays, less those that are switched off, unless all are."""
    off = [one for one in root.iter() if one.findtext("visibility", "").strip() in ("0", "false")]
    hidden, overlays = (
        {one for part in off for one in part.iter("GroundOverlay")},
        [*root.iter("GroundOverlay")],
    )
    return [one for one in overlays if one not in hidden] or overlays


def _root(path: Path) -> Element:
    if path.stat().st_size > MAX_KML_BYTES:
        raise SourceError(f"{path.name} is over {MAX_KML_BYTES // 10**6} MB, the limit. Export a GeoTIFF.")
    try:
        return parse_xml(decode_text(path.read_bytes()))
    except MarkupError as error:
        raise SourceError(f"{path.name}: {error}") from error


def _linked(parent: Element, kml: Path, within: Path | None) -> Path:
    href = parent.findtext(".//href", "").strip().replace("\\", "/")
    if "://" in href:
        raise SourceError(
            f"{kml.name} keeps a picture on the web. Save it as a KMZ, with its pictures inside."
        )
    for path in ((kml.parent / name).resolve() for name in (href, unquote(href).replace("\0", ""))):
        if path.is_relative_to(within.resolve() if within else path) and path.is_file():
            return path
    raise SourceError(f"{kml.name} refers to {href[:200]!r}, which is not there. Export it again.")


def _corners(overlay: Element, kml: Path) -> Corners:
    """Longitude and latitude, anticlockwise from the picture's lower left."""
    if (quad := overlay.findtext("LatLonQuad/coordinates")) is not None:
        points = [_numbers(word, kml) for word in ",".join(part.strip() for part in quad.split(",")).split()]
        if len(points) != 4 or min(map(len, points)) < 2:
            raise SourceError(f"{kml.name} has an overlay without four corners. Export it again.")
        return tuple((lon_deg, lat_deg) for lon_deg, lat_deg, *_ in points)
    west, south, east, north, turn_deg = (
        _number(overlay.findtext(f"LatLonBox/{name}") or ("0" if name == "rotation" else ""), kml)
        for name in ("west", "south", "east", "north", "rotation")
    )
    if not -90 < south < north < 90:
        raise SourceError(f"{kml.name} has an overlay whose south is not below its north. Export it again.")
    return tuple(_turned_box(west, south, east + 360 * (east < west), north, turn_deg))


def _turned_box(
    west: float, south: float, east: float, north: float, turn_deg: float
) -> Iterator[tuple[float, float]]:
    """Anticlockwise about its middle, and on the ground, where a degree of longitude is the shorter."""
    lon_deg, lat_deg = (west + east) / 2, (south + north) / 2
    east_m, north_m = (GEOD.inv(0, lat_deg, *end)[2] for end in ((1e-4, lat_deg), (0, lat_deg - 1e-4)))
    for corner_lon_deg, corner_lat_deg in ((west, south), (east, south), (east, north), (west, north)):
        arm = complex((corner_lon_deg - lon_deg) * east_m, (corner_lat_deg - lat_deg) * north_m)
        arm *= cmath.rect(1, math.radians(turn_deg))
        yield lon_deg + arm.real / east_m, lat_deg + arm.imag / north_m


def _numbers(text: str, kml: Path) -> list[float]:
    return [_number(part, kml) for part in text.split(",")]


def _number(text: str, kml: Path) -> float:
    try:
        if math.isfinite(number := float(text)):
            return number
    except ValueError:
        pass
    raise SourceError(
        f"{kml.name} places an overlay at {text[:40]!r}, not a number such as 47.5. Correct it."
    )
