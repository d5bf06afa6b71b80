"""Between longitude and latitude and the matcher's plane: metres east and south of a map's corner."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike
from pyproj import Geod, Transformer

from .grid import Grid

ELLIPSOID = Geod(ellps="WGS84")

LatLon = tuple[float, float]
LonLat = tuple[float, float]

_FAR_OFF_M = 1e8


def moved(place: LatLon, east_north_m: np.ndarray) -> LatLon:
    course_deg = math.degrees(math.atan2(*east_north_m))
    lon_deg, lat_deg, _ = ELLIPSOID.fwd(place[1], place[0], course_deg, math.hypot(*east_north_m))
    return lat_deg, lon_deg


def offset_m(start: LatLon, end: LatLon) -> np.ndarray:
    """East and north."""
    course_deg, _, distance_m = ELLIPSOID.inv(start[1], start[0], end[1], end[0])
    return distance_m * np.array([math.sin(math.radians(course_deg)), math.cos(math.radians(course_deg))])


class MapPlane:
    def __init__(self, grid: Grid) -> None:
        self.grid = grid
        self._to_map = Transformer.from_crs("EPSG:4326", grid.crs_wkt, always_xy=True)

    @property
    def size_m(self) -> np.ndarray:
        return np.array([self.grid.width_px, self.grid.height_px]) * self.grid.gsd_m

    def from_lon_lat(self, lon_lat_deg: ArrayLike) -> np.ndarray:
        """(..., 2) to (..., 2). A place that the projection cannot hold is simply far off."""
        east_m, north_m = self._to_map.transform(*np.moveaxis(np.asarray(lon_lat_deg, float), -1, 0))
        points_m = np.stack([east_m - self.grid.west_m, self.grid.north_m - north_m], axis=-1)
        return np.nan_to_num(points_m, posinf=_FAR_OFF_M, neginf=_FAR_OFF_M)

    def from_lat_lon(self, places: Sequence[LatLon]) -> np.ndarray:
        return self.from_lon_lat(np.reshape([(lon_deg, lat_deg) for lat_deg, lon_deg in places], (-1, 2)))

    def to_lon_lat(self, points_m: np.ndarray) -> np.ndarray:
        return np.stack(self._to_map.transform(*self.to_east_north(points_m), direction="INVERSE"), axis=-1)

    def to_east_north(self, points_m: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.grid.west_m + points_m[..., 0], self.grid.north_m - points_m[..., 1]

    def true_north_deg(self, point_m: np.ndarray) -> float:
        """Clockwise from grid north."""
        meridian_deg = self.to_lon_lat(point_m) + np.array([(0, -1e-4), (0, 1e-4)])
        meridian_deg[:, 1] = meridian_deg[:, 1].clip(-90, 90)
        ((east_m, south_m),) = np.diff(self.from_lon_lat(meridian_deg), axis=0)
        return math.degrees(math.atan2(east_m, -south_m))
