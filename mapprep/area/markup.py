"""Numbers and coordinates in KML, GPX and WPML."""

import math
import re
from xml.etree.ElementTree import Element

from mapprep.area.plan import AreaError
from mapprep.onboard.store.plane import LonLat


def number(text: str | None, meaning: str) -> float:
    try:
        value = float(text or "")
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise AreaError(f"{meaning} is {(text or '')[:40]!r}, not a number such as 47.5. Correct it.")
    return value


def numbers_named(parent: Element, *tags: str) -> list[float]:
    found = (element for tag in tags for element in parent.iter(tag) if (element.text or "").strip())
    return [number(element.text, element.tag) for element in found]


def coordinate_tuples(parent: Element) -> list[list[float]]:
    """Longitude, latitude and perhaps height, of each point in the first KML `coordinates` inside."""
    text = ",".join(piece.strip() for piece in parent.findtext(".//coordinates", "").split(","))
    tuples = [[number(value, "a coordinate") for value in re.findall("[^,]+", word)] for word in text.split()]
    if any(len(values) not in (2, 3) for values in tuples):
        raise AreaError(
            f"the coordinates starting {text[:40]!r} are not longitude,latitude[,height] with spaces between "
            "points. Correct them, with a point as the decimal mark."
        )
    return tuples


def coordinates(parent: Element) -> list[LonLat]:
    return [(values[0], values[1]) for values in coordinate_tuples(parent)]
