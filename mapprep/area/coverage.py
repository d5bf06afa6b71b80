"""From what a file says to the ground that the camera will see."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np
import shapely
from pyproj import Proj
from shapely.affinity import translate
from shapely.geometry.base import BaseGeometry

from mapprep.area.plan import Airspace, AreaError, FlightPlan
from mapprep.onboard.errors import UsageError
from mapprep.sources.lonlat import GEOD, wrap_near

DEFAULT_HEIGHT_M = 120.0
DEFAULT_HFOV_DEG = 80.0
DEFAULT_MARGIN_M = 100.0
MAX_HEIGHT_M = 20_000.0
MAX_POINTS = 1_000_000
MAX_SPAN_KM = 600.0
MAX_LATITUDE_DEG = 85.0

_DIAGONAL_PER_WIDTH = 1.3  # of a 5:4 thermal frame, rounded up; a corner may point any way
_SLACK = 0.02  # share of the reach by which shapes are simplified, and then widened further
_LONGEST_EDGE_M = 1_000.0  # short enough to be straight in any projection


@dataclass(frozen=True)
class AreaOptions:
    """How far a route is widened."""

    hfov_deg: float = DEFAULT_HFOV_DEG
    height_m: float | None = None  # above the ground; None takes the plan's greatest, or DEFAULT_HEIGHT_M
    margin_m: float | None = None  # None is DEFAULT_MARGIN_M around a flight, and nothing around polygons
    route_only: bool = False  # leave out the ground between the route and its start

    def __post_init__(self) -> None:
        for meaning, value, low, high in (
            ("The camera's field of view in degrees", self.hfov_deg, 1, 170),
            ("The flight height in metres", self.height_m, 1, MAX_HEIGHT_M),
            ("The margin in metres", self.margin_m, 0, 100_000),
        ):
            if value is not None and not low <= value <= high:
                raise UsageError(f"{meaning} must be between {low:g} and {high:g}, not {value:g}.")


@dataclass(frozen=True)
class Area:
    """Shapes are in WGS 84 longitude and latitude. Across the antimeridian they run from 179 to 181."""

    polygon: BaseGeometry  # a valid Polygon or MultiPolygon
    route: shapely.MultiLineString | None  # in the order flown, with the way home
    height_m: float | None  # the flight height that was allowed for; None if nothing is flown
    reach_m: float | None  # how far `polygon` extends from the route: the camera's footprint and the margin
    notes: tuple[str, ...]  # what was assumed or left out, for the user
    route_heights_m: tuple[np.ndarray, ...] = ()  # at each vertex of each line of `route`
    is_above_takeoff: bool = False  # whether those heights count from the take-off point, not the ground
    speed_mps: float | None = None  # the slowest that the plan commands

    @property
    def lowest_height_m(self) -> float | None:
        """Take-off and landing aside. Zero where a leg is below the take-off point."""
        lowest_m = (max(0.0, float(heights_m.min())) for heights_m in self.route_heights_m)
        return min(lowest_m, default=self.height_m)

    @property
    def area_km2(self) -> float:
        parts = map(shapely.geometry.polygon.orient, shapely.get_parts(self.polygon))
        return sum(GEOD.geometry_area_perimeter(part)[0] for part in parts) / 1e6


class _LocalPlane:
    """Metres around the middle of some points, with longitudes kept continuous about it."""

    def __init__(self, lon_lat: np.ndarray) -> None:
        lon = wrap_near(lon_lat[:, 0], lon_lat[0, 0])
        self._lon_deg = float(lon.min() + lon.max()) / 2
        lat_deg = float(lon_lat[:, 1].min() + lon_lat[:, 1].max()) / 2
        self._projection = Proj(proj="aeqd", lon_0=self._lon_deg, lat_0=lat_deg, ellps="WGS84")

    def unwrapped(self, shape: BaseGeometry) -> BaseGeometry:
        return shapely.transform(shape, lambda xy: np.c_[wrap_near(xy[:, 0], self._lon_deg), xy[:, 1]])

    def to_metres(self, shape: BaseGeometry) -> BaseGeometry:
        return shapely.transform(shape, self._projection, interleaved=False)

    def to_degrees(self, shape: BaseGeometry) -> BaseGeometry:
        dense = shapely.segmentize(shape, _LONGEST_EDGE_M)
        degrees = shapely.transform(dense, partial(self._projection, inverse=True), interleaved=False)
        return self.unwrapped(degrees)


def cover(plan: FlightPlan, options: AreaOptions) -> Area:
    paths = [shapely.LineString(path[:, :2]) for path in plan.paths]
    flown = [*map(Airspace, paths), *plan.airspace]
    lon_lat = shapely.get_coordinates([*plan.ground, *(airspace.shape for airspace in flown)])
    _check_coordinates(lon_lat)
    plane = _LocalPlane(lon_lat)
    points_m = plane.to_metres(shapely.LineString([*lon_lat[:1], *lon_lat]))
    height_m, notes = _flight_height_m(plan, options) if flown else (None, [])
    reach_m = None if height_m is None else _reach_m(height_m, options)
    radii_m = [(reach_m or 0) + airspace.radius_m for airspace in flown]
    _check_span(lon_lat, points_m, max([options.margin_m or 0, *radii_m]))

    parts = [_valid(plane.unwrapped(polygon)) for polygon in plan.ground]
    widened = [
        piece
        for airspace, radius_m in zip(flown, radii_m, strict=True)
        for piece in _widened(plane.to_metres(airspace.shape), radius_m)
    ]
    if paths and reach_m and not options.route_only:
        paths_m = [plane.to_metres(path) for path in paths]
        widened += [
            fan.buffer(reach_m) for path_m in paths_m for fan in _ways_home(path_m, paths_m[0], reach_m)
        ]
    if options.margin_m:
        edges = (plane.to_metres(shapely.segmentize(part, 0.01)) for part in parts)
        widened += [edge.buffer(options.margin_m) for edge in edges]
    polygon = shapely.union_all([*parts, _valid(plane.to_degrees(shapely.union_all(widened)))])
    if polygon.area == 0:
        raise AreaError("its polygons enclose no ground. Draw one with three corners that are not in line.")

    turn_deg = -360.0 * math.floor((polygon.bounds[0] + 180) / 360)
    lines = [translate(plane.to_degrees(plane.to_metres(path)), turn_deg) for path in paths]
    is_planned = options.height_m is None
    return Area(
        translate(polygon, turn_deg),
        shapely.MultiLineString(lines) if lines else None,
        height_m,
        reach_m,
        (*plan.notes, *notes),
        tuple(
            _heights_along(line, path, plan.is_above_takeoff, is_planned, height_m or 0)
            for line, path in zip(lines, plan.paths, strict=True)
        ),
        plan.is_above_takeoff and is_planned,
        min((one for one in plan.speeds_mps if 0 < one < math.inf), default=None),
    )


def _ways_home(path_m: BaseGeometry, first_m: BaseGeometry, reach_m: float) -> Iterator[BaseGeometry]:
    """The ground that a straight return crosses, from each leg. An open path is a jump within the first."""
    home_m = shapely.get_coordinates(path_m if path_m.is_closed else first_m)[0]
    corners_m = shapely.get_coordinates(path_m.simplify(reach_m * _SLACK, preserve_topology=False))
    for start_m, end_m in pairwise(corners_m):
        yield shapely.MultiPoint([home_m, start_m, end_m]).convex_hull


def _heights_along(
    line: BaseGeometry, path: np.ndarray, is_above_takeoff: bool, is_planned: bool, usual_m: float
) -> np.ndarray:
    """At the vertices of a path's line. Take-off and landing take the height of the nearest waypoint."""
    vertices, known = shapely.get_coordinates(line), (abs(path[:, 2]) if is_above_takeoff else path[:, 2]) > 0
    if not (is_planned and known.any()):
        return np.full(len(vertices), usual_m)
    along_line_m, along_path_m = (
        np.cumsum([0, *GEOD.line_lengths(*points.T)]) for points in (vertices, path[:, :2])
    )
    return np.interp(along_line_m, along_path_m[known], path[known, 2])


def _check_coordinates(lon_lat: np.ndarray) -> None:
    if len(lon_lat) == 0:
        raise AreaError("it holds no polygon, line, point or waypoint. Save the area or route into it.")
    if len(lon_lat) > MAX_POINTS:
        raise AreaError(f"it has more than {MAX_POINTS:,} points. Simplify it.")
    impossible = ~(np.abs(lon_lat) <= (360, 90)).all(axis=1)
    if impossible.any():
        lon, lat = lon_lat[impossible][0]
        could_be_swapped = abs(lon) <= 90 and abs(lat) <= 180
        remedy = "Are they swapped?" if could_be_swapped else "Save it in WGS 84 degrees (EPSG:4326)."
        raise AreaError(f"longitude {lon:.10g}, latitude {lat:.10g} is not a place on Earth. {remedy}")
    if (farthest_deg := np.abs(lon_lat[:, 1]).max()) > MAX_LATITUDE_DEG:
        raise AreaError(
            f"it reaches latitude {farthest_deg:g}, and the limit is {MAX_LATITUDE_DEG:g} degrees north or "
            "south. Are longitude and latitude swapped?"
        )


def _check_span(lon_lat: np.ndarray, points_m: BaseGeometry, widening_m: float) -> None:
    west_m, south_m, east_m, north_m = points_m.bounds
    span_km = (max(east_m - west_m, north_m - south_m) + 2 * widening_m) / 1000
    if not span_km <= MAX_SPAN_KM:
        (west, south), (east, north) = lon_lat.min(axis=0), lon_lat.max(axis=0)
        raise AreaError(
            f"it is {span_km:,.0f} km across (longitude {west:g} to {east:g}, latitude {south:g} to {north:g}"
            f", widened by {widening_m:,.0f} m), and the limit is {MAX_SPAN_KM:,.0f} km. "
            "Look for a stray point or home position, or split the area."
        )


def _flight_height_m(plan: FlightPlan, options: AreaOptions) -> tuple[float, list[str]]:
    if options.height_m is not None:
        return options.height_m, []
    planned_m = max((height_m for height_m in plan.heights_m if height_m > 0), default=None)
    descends = plan.is_above_takeoff and any((path[:, 2] < 0).any() for path in plan.paths)
    if descends and (planned_m or 0) < DEFAULT_HEIGHT_M:
        note = f"It flies below its take-off point, so {DEFAULT_HEIGHT_M:g} m above the ground is assumed."
        return DEFAULT_HEIGHT_M, [note]
    if planned_m is None:
        return DEFAULT_HEIGHT_M, [f"No flight height is given, so {DEFAULT_HEIGHT_M:g} m is assumed."]
    if planned_m > MAX_HEIGHT_M:
        raise AreaError(
            f"it flies at {planned_m:g} m, and the limit is {MAX_HEIGHT_M:g} m. Correct the height."
        )
    return planned_m, []


def _reach_m(height_m: float, options: AreaOptions) -> float:
    footprint_m = height_m * math.tan(math.radians(options.hfov_deg) / 2) * _DIAGONAL_PER_WIDTH
    return footprint_m + (DEFAULT_MARGIN_M if options.margin_m is None else options.margin_m)


def _widened(shape_m: BaseGeometry, radius_m: float) -> Iterator[BaseGeometry]:
    """Pieces that together hold everything within the radius of the shape."""
    if isinstance(shape_m, shapely.Polygon):
        yield _valid(shape_m)
    points = shapely.get_coordinates(shape_m)
    # Leg by leg: GEOS can lose a fifth of the area when it widens a closed line by more than its breadth.
    if len(points) > 3:
        line = shapely.LineString(points[:-1]).simplify(radius_m * _SLACK / 2, preserve_topology=False)
        points = np.vstack([shapely.get_coordinates(line), points[-2:]])
    legs = shapely.linestrings(np.stack([points, np.vstack([points[1:], points[-1:]])], axis=1))
    yield from shapely.buffer(legs, radius_m * (1 + _SLACK), quad_segs=8)


def _valid(shape: BaseGeometry) -> BaseGeometry:
    """The ground inside an outline, even one that crosses itself."""
    return shapely.make_valid(shape, method="structure", keep_collapsed=False)
