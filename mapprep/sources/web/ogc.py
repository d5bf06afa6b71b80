"""What WMS and WMTS have in common."""

import re
from collections.abc import Sequence
from functools import partial
from xml.etree.ElementTree import Element, ParseError

from defusedxml import ElementTree
from pyproj import CRS
from pyproj.exceptions import CRSError

from mapprep.onboard.errors import UsageError
from mapprep.sources.web.cache import Cache
from mapprep.sources.web.documents import fetch_document
from mapprep.sources.web.transport import Request

FORMATS_BY_PREFERENCE = ("image/vnd.jpeg-png", "image/jpgpng", "image/jpeg", "image/jpg", "image/png")
MAX_NAMES_SHOWN = 20
_WEB_MERCATOR_ALIASES = ("900913", "3785", "102100", "102113")


def fetch_capabilities(cache: Cache, request: Request, service: str, *root_names: str) -> Element:
    return fetch_document(
        cache, request, partial(_parse_xml, root_names=root_names), f"{service} capabilities"
    )


def _parse_xml(content: bytes, root_names: Sequence[str]) -> Element:
    """The tree with namespaces dropped from its tags, since servers differ in them."""
    try:
        root: Element = ElementTree.fromstring(content.lstrip())
    except (ParseError, LookupError) as error:
        raise ValueError("not XML") from error
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]
    if root.tag not in root_names:
        raise ValueError("another kind of XML")
    return root


def text_of(element: Element, path: str) -> str:
    return (element.findtext(path) or "").strip()


def texts_of(element: Element, path: str) -> list[str]:
    return [found.text.strip() for found in element.findall(path) if found.text]


def parse_crs(identifier: str) -> CRS | None:
    """From EPSG:4326, CRS:84, or any of their URN and URL spellings."""
    code = re.split("[:/]", identifier.strip())[-1]
    try:
        if code.upper() in ("84", "CRS84"):
            return CRS.from_user_input("OGC:CRS84")
        return CRS.from_epsg(3857 if code in _WEB_MERCATOR_ALIASES else code)
    except CRSError:
        return None


def is_north_first(crs: CRS) -> bool:
    return crs.axis_info[0].direction == "north" and crs.axis_info[1].direction == "east"


def crs_rank(crs: CRS) -> int:
    """Web Mercator first, since its axes cannot be confused; then others that need no change of datum."""
    return 0 if crs.to_epsg() == 3857 else 1 if "1984" in crs.datum.name else 2  # type: ignore[union-attr]


def best_format(offered: Sequence[str]) -> str:
    return next(
        (name for name in FORMATS_BY_PREFERENCE if name in offered), offered[0] if offered else "image/png"
    )


def choose_layer(names: Sequence[str], wanted: str | None, service: str) -> str:
    if wanted in names or (wanted is None and len(names) == 1):
        return wanted or names[0]
    shown = ", ".join(names[:MAX_NAMES_SHOWN]) + (", ..." if len(names) > MAX_NAMES_SHOWN else "")
    problem = f"has no layer {wanted!r}" if wanted else f"has {len(names)} layers"
    raise UsageError(f"{service} {problem}. Choose one with --layer: {shown}")
