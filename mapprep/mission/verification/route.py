"""A route on the map's plane, and the places along it where a frame is taken."""

import json
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import shapely

from mapprep.area import AreaOptions, read_area
from mapprep.onboard.errors import MapprepError
from mapprep.onboard.store.layout import ROUTE_PATH
from mapprep.onboard.store.plane import MapPlane
from mapprep.onboard.store.reader import StoredMap

MAX_STATIONS = 20_000

_FAR_M = 200_000.0
_STATIONS_PER_GAP = 3
_CLOSEST_SPACING_M = 50.0  # unless a short gap limit needs less


@dataclass(frozen=True)
class Station:
    path: int  # which of the route's lines
    along_m: float  # from the start of the first
    span_m: float  # the length of route that it stands for, half before it and half after
    point_m: tuple[float, float]
    course_deg: float  # from grid north
    height_m: float  # above the ground


@dataclass(frozen=True)
class Route:
    paths: tuple[np.ndarray, ...]  # each (n, 3): east, south and the planned height, in the order flown
    takeoff_elevation_m: float | None  # None where the heights are, or must be taken as, above the ground
    notes: tuple[str, ...]
    speed_mps: float | None = None  # the slowest that the plan commands

    @property
    def length_m(self) -> float:
        return sum(float(_distances_m(path)[-1]) for path in self.paths)

    def usual_height_m(self, stored: StoredMap) -> float:
        """Above the ground."""
        stations = self._over_terrain(stored, list(self._spaced(self.length_m / 100)))
        return float(np.median([station.height_m for station in stations]))

    def stations(self, stored: StoredMap, footprint_m: float, max_gap_m: float) -> list[Station]:
        """So close that the frames overlap, and that no gap over the limit falls between two."""
        share_m = max_gap_m / _STATIONS_PER_GAP
        spacing_m = min(share_m, max(min(footprint_m, share_m) / 2, _CLOSEST_SPACING_M))
        if self.length_m / spacing_m > MAX_STATIONS:
            raise MapprepError(
                f"The route is {self.length_m / 1000:,.0f} km long, which needs more than "
                f"{MAX_STATIONS:,} views {spacing_m:.0f} m apart. Verify it in parts, or raise --max-gap."
            )
        return self._over_terrain(stored, list(self._spaced(spacing_m)))

    def _over_terrain(self, stored: StoredMap, stations: list[Station]) -> list[Station]:
        if self.takeoff_elevation_m is None:
            return stations
        elevations_m = _elevations_m(stored, np.array([station.point_m for station in stations]))
        rises_m = np.nan_to_num(elevations_m - self.takeoff_elevation_m)
        return [
            replace(station, height_m=max(1.0, station.height_m - rise_m))
            for station, rise_m in zip(stations, rises_m.tolist(), strict=True)
        ]

    def part(self, path_number: int, start_m: float, end_m: float) -> np.ndarray:
        """(n, 2): the route between two distances, with its corners."""
        path = self.paths[path_number]
        along_m = _distances_m(path) + sum(_distances_m(before)[-1] for before in self.paths[:path_number])
        wanted_m = [start_m, *along_m[(along_m > start_m) & (along_m < end_m)], end_m]
        return np.column_stack([np.interp(wanted_m, along_m, path[:, axis]) for axis in (0, 1)])

    def _spaced(self, spacing_m: float) -> Iterator[Station]:
        start_m = 0.0
        for number, path in enumerate(self.paths):
            along_m = _distances_m(path)
            count = math.ceil(along_m[-1] / spacing_m)
            for step in range(count):
                span_m = float(along_m[-1] / count)
                here_m = (step + 0.5) * span_m
                x, y, height_m = (float(np.interp(here_m, along_m, values)) for values in path.T)
                leg = np.searchsorted(along_m, here_m)
                east_m, south_m = path[leg, :2] - path[leg - 1, :2]
                course_deg = math.degrees(math.atan2(east_m, -south_m)) % 360
                yield Station(number, start_m + here_m, span_m, (x, y), course_deg, height_m)
            start_m += float(along_m[-1])


def read_route(plan: str | Path, stored: StoredMap, height_m: float | None) -> Route:
    area = read_area(plan, AreaOptions(height_m=height_m))
    if area.route is None:
        raise MapprepError(
            f"{plan} holds an area but no route. Give a flight plan or a line, or leave --route out to "
            "rate the whole map."
        )
    route = _on_map(stored, area.route, list(area.route_heights_m), area.is_above_takeoff, area.notes)
    return replace(route, speed_mps=area.speed_mps)


def own_route(stored: StoredMap, height_m: float | None) -> Route:
    """The route that the map was built or packaged for."""
    if (text := stored.route_geojson()) is None:
        raise MapprepError(f"{stored.files.path} carries no route. Name a flight plan with --route.")
    try:
        feature = json.loads(text)
        lines, planned = shapely.geometry.shape(feature["geometry"]), feature["properties"]
        heights_m = planned["heights_m"] if height_m is None else [height_m] * len(lines.geoms)
        route = _on_map(stored, lines, heights_m, height_m is None and planned["is_above_takeoff"], ())
        return replace(route, speed_mps=planned.get("speed_mps"))
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise stored.files.damaged(ROUTE_PATH, "does not describe a route") from error


def _on_map(
    stored: StoredMap,
    lines: shapely.MultiLineString,
    heights_m: list,
    is_above_takeoff: bool,
    notes: tuple[str, ...],
) -> Route:
    plane = MapPlane(stored.levels[0].grid)
    flat = [plane.from_lon_lat(shapely.get_coordinates(line)) for line in lines.geoms]
    if shapely.MultiLineString(flat).distance(shapely.box(0, 0, *plane.size_m)) > _FAR_M:
        # The map's projection may not reach there, so nothing about the route could be measured.
        lon_deg, lat_deg = shapely.get_coordinates(lines)[0]
        map_lon_deg, map_lat_deg = plane.to_lon_lat(plane.size_m / 2)
        raise MapprepError(
            f"The route is nowhere near the map: it starts at latitude {lat_deg:.4f}, longitude "
            f"{lon_deg:.4f}, and the map lies at {map_lat_deg:.4f}, {map_lon_deg:.4f}. Check the plan, and "
            "the order of its coordinates."
        )
    paths = tuple(
        np.column_stack([points_m, np.broadcast_to(np.asarray(height_m, float), len(points_m))])
        for points_m, height_m in zip(flat, heights_m, strict=True)
    )
    takeoff_m = float(_elevations_m(stored, paths[0][:1, :2])[0]) if is_above_takeoff else math.nan
    if math.isnan(takeoff_m) and min(path[:, 2].min() for path in paths) <= 0:
        raise MapprepError(
            "The plan flies below its take-off point, and the map has no terrain there to tell how high that "
            "is. Build the region with --dem, or give --height."
        )
    if is_above_takeoff and stored.metadata.terrain and math.isnan(takeoff_m):
        notes = (
            *notes,
            "The take-off point has no terrain, so the plan's heights are taken as above the ground.",
        )
    return Route(paths, None if math.isnan(takeoff_m) else takeoff_m, notes)


def _elevations_m(stored: StoredMap, points_m: np.ndarray) -> np.ndarray:
    grid = stored.levels[0].grid
    found_m = stored.elevation_m(grid.west_m + points_m[:, 0], grid.north_m - points_m[:, 1])
    return np.full(len(points_m), np.nan) if found_m is None else found_m


def _distances_m(path: np.ndarray) -> np.ndarray:
    return np.concatenate([[0], np.cumsum(np.linalg.norm(np.diff(path[:, :2], axis=0), axis=1))])
