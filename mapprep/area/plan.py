"""What every format is read into: shapes in longitude and latitude, not yet checked or widened."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
import shapely
from pyproj.exceptions import ProjError
from shapely.geometry.base import BaseGeometry

from mapprep.onboard.errors import MapprepError
from mapprep.onboard.store.plane import LonLat
from mapprep.sources.lonlat import transformer_to_lonlat

MAX_FILE_BYTES = 64_000_000  # also of an archive's members together, unpacked

Stop = Sequence[float]  # longitude, latitude and, if it is known, the height in metres


class AreaError(MapprepError):
    """An area or route cannot be used. `read_area` puts the file's name before the message."""


@dataclass(frozen=True)
class Airspace:
    """Somewhere off the route where the aircraft may be: within `radius_m` of a shape."""

    shape: BaseGeometry
    radius_m: float = 0.0


@dataclass
class FlightPlan:
    ground: list[BaseGeometry] = field(default_factory=list)  # polygons that are wanted as drawn
    paths: list[np.ndarray] = field(default_factory=list)  # (n, 3) stops as flown; unknown heights are NaN
    airspace: list[Airspace] = field(default_factory=list)
    heights_m: list[float] = field(default_factory=list)  # above the ground or the take-off point
    is_above_takeoff: bool = False  # whether any height along `paths` counts from the take-off point
    speeds_mps: list[float] = field(default_factory=list)  # those commanded; 0 or less keeps the last
    notes: list[str] = field(default_factory=list)

    def add_path(self, stops: Sequence[Stop]) -> None:
        path = np.array([(*stop, math.nan)[:3] for stop in stops])
        self.heights_m += path[:, 2].tolist()
        if (path[:, :2] == path[0, :2]).all():
            self.airspace.append(Airspace(shapely.Point(path[0, :2])))
        else:
            self.paths.append(path)

    def add_round_trip(self, stops: Sequence[Stop]) -> None:
        """A path through the stops and straight back to the first."""
        if stops:
            self.add_path([*stops, stops[0][:2]])


def plan_of_shapes(shapes: Iterable[BaseGeometry | None], z_is_height: bool = False) -> FlightPlan:
    """For formats that only draw: polygons are ground, lines are flown, and points are visited."""
    plan = FlightPlan()
    points: list[LonLat] = []
    for part in _simple_parts(shapes):
        if isinstance(part, shapely.Polygon):
            plan.ground.append(shapely.force_2d(part))
        elif isinstance(part, shapely.Point):
            points.append((part.x, part.y))
        else:
            plan.add_round_trip(shapely.get_coordinates(part, include_z=z_is_height).tolist())
    if plan.ground or plan.paths:
        plan.airspace += [Airspace(shapely.Point(point)) for point in points]
    else:
        plan.add_round_trip(points)
    return plan


def polygon_of(outline: Sequence[LonLat], holes: Sequence[Sequence[LonLat]] = ()) -> shapely.Polygon:
    if any(len(set(ring)) < 3 for ring in (outline, *holes)):
        raise AreaError("a polygon has fewer than three corners. Complete it or remove it.")
    return shapely.Polygon(outline, holes)


def in_lon_lat(shapes: list[BaseGeometry], crs: str) -> list[BaseGeometry]:
    try:
        transformer = transformer_to_lonlat(crs)
    except ProjError as error:
        raise AreaError(f"its CRS {crs[:60]!r} is unknown. Save it in WGS 84 (EPSG:4326).") from error
    return list(shapely.transform(shapes, transformer.transform, interleaved=False))


def refuse_if_large(size_bytes: int, what: str) -> None:
    if size_bytes > MAX_FILE_BYTES:
        raise AreaError(f"{what} is larger than {MAX_FILE_BYTES // 10**6} MB. Save the flight's area alone.")


def _simple_parts(shapes: Iterable[BaseGeometry | None]) -> Iterator[BaseGeometry]:
    for shape in shapes:
        if shape is None or shape.is_empty:
            continue
        if hasattr(shape, "geoms"):
            yield from _simple_parts(shape.geoms)
        else:
            yield shape
