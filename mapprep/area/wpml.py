"""DJI's WPML missions: the template is what was drawn, and the waylines are what is flown."""

import math
from xml.etree.ElementTree import Element

import shapely

from mapprep.area.markup import coordinates, number, numbers_named
from mapprep.area.plan import Airspace, FlightPlan, Stop, polygon_of
from mapprep.onboard.store.plane import LonLat

_HEIGHTS_ABOVE_GROUND = ("globalShootHeight", "globalRTHHeight", "takeOffSecurityHeight")
_TERRAIN_MODES = ("realTimeFollowSurface", "aboveGroundLevel")


def is_wpml(root: Element) -> bool:
    return root.find(".//missionConfig") is not None


def read_wpml(*roots: Element) -> FlightPlan:
    """From the template, the waylines or both, in any order."""
    plan = FlightPlan()
    home, home_height_m = _take_off_point(roots)
    folders = [folder for root in roots for folder in root.iter("Folder")]
    waylines = [folder for folder in folders if folder.find("executeHeightMode") is not None]
    stops: list[Stop] = [home] if home else []
    for folder in waylines or folders:
        placemarks = sorted(folder.findall("Placemark[Point]"), key=lambda mark: numbers_named(mark, "index"))
        mode = (folder.findtext("executeHeightMode") or folder.findtext(".//heightMode", "")).strip()
        heights_m = _heights_m(folder, mode, home_height_m)
        plan.heights_m += heights_m
        plan.speeds_mps += numbers_named(folder, "autoFlightSpeed", "waypointSpeed")
        plan.is_above_takeoff |= bool(heights_m) and mode not in _TERRAIN_MODES
        for placemark in placemarks:
            height_m = min(_heights_m(placemark, mode, home_height_m), default=math.nan)
            stops += [(*point, height_m) for point in coordinates(placemark)]
    for placemark in (placemark for folder in folders for placemark in folder.iter("Placemark")):
        if pattern := _pattern(placemark):
            plan.airspace.append(pattern)
            if not waylines:
                stops += coordinates(placemark)
    if plan.heights_m or any(numbers_named(root, "globalShootHeight") for root in roots):
        plan.heights_m += [height for root in roots for height in numbers_named(root, *_HEIGHTS_ABOVE_GROUND)]
    plan.add_round_trip(stops)
    return plan


def _take_off_point(roots: tuple[Element, ...]) -> tuple[LonLat | None, float | None]:
    """With its height above the ellipsoid. Unlike every other point in the file, it is latitude first."""
    for root in roots:
        if text := root.findtext(".//takeOffRefPoint", "").strip():
            lat_deg, lon_deg, height_m = (
                number(v, "takeOffRefPoint") for v in [*text.split(","), "", ""][:3]
            )
            if lat_deg or lon_deg:
                return (lon_deg, lat_deg), height_m
    return None, None


def _heights_m(parent: Element, mode: str, home_height_m: float | None) -> list[float]:
    if mode not in ("WGS84", "EGM96"):
        return numbers_named(parent, "executeHeight", "height", "globalHeight")
    if home_height_m is None:
        return []
    return [
        height_m - home_height_m for height_m in numbers_named(parent, "executeHeight", "ellipsoidHeight")
    ]


def _pattern(placemark: Element) -> Airspace | None:
    """A mapping area or strip."""
    width_m = max([0.0, *numbers_named(placemark, "margin", "leftExtend", "rightExtend")])
    if placemark.find("Polygon") is not None:
        return Airspace(polygon_of(coordinates(placemark)), width_m)
    if placemark.find("LineString") is not None and len(line := coordinates(placemark)) > 1:
        return Airspace(shapely.LineString(line), width_m)
    return None
