"""Where a picture's pixels lie on the Earth. Pixel coordinates are corner-based, as in GDAL."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np
from pyproj import CRS
from pyproj.exceptions import ProjError
from rasterio import Affine
from shapely.geometry.base import BaseGeometry

from mapprep.sources import lonlat
from mapprep.sources.errors import SourceError
from mapprep.sources.lonlat import GEOD, Points


class PixelMapping(Protocol):
    def to_world(self, x_px: np.ndarray, y_px: np.ndarray) -> Points: ...

    def to_pixel(self, x: np.ndarray, y: np.ndarray) -> Points: ...


@dataclass(frozen=True)
class AffineMapping:
    transform: Affine

    def to_world(self, x_px: np.ndarray, y_px: np.ndarray) -> Points:
        return _apply(self.transform, x_px, y_px)

    def to_pixel(self, x: np.ndarray, y: np.ndarray) -> Points:
        return _apply(~self.transform, x, y)


def _apply(t: Affine, x: np.ndarray, y: np.ndarray) -> Points:
    return t.a * x + t.b * y + t.c, t.d * x + t.e * y + t.f


@dataclass(frozen=True)
class Georeference:
    crs_wkt: str
    mapping: PixelMapping
    height_px: int
    width_px: int

    @cached_property
    def period(self) -> float | None:
        """The x distance once around the globe, for the CRSs in which x simply follows longitude."""
        if CRS.from_wkt(self.crs_wkt).is_geographic:
            return 2 * np.pi / CRS.from_wkt(self.crs_wkt).axis_info[0].unit_conversion_factor
        x, _ = lonlat.from_lonlat(self.crs_wkt, np.array([0.0, 90.0, 90.0]), np.array([0.0, 0.0, 45.0]))
        is_cylindrical = np.isfinite(x).all() and abs(x[1] - x[2]) < 1e-3
        return 4 * float(x[1] - x[0]) if is_cylindrical and x[1] > x[0] else None

    def to_lonlat(self, x_px: np.ndarray, y_px: np.ndarray) -> Points:
        return lonlat.to_lonlat(self.crs_wkt, *self.mapping.to_world(x_px, y_px))

    def to_pixels(self, lon: np.ndarray, lat: np.ndarray) -> list[Points]:
        """Pixel coordinates of nearby points, once for each turn of the globe that nears the picture."""
        x, y = lonlat.from_lonlat(self.crs_wkt, lon, lat)
        if not (np.isfinite(x).all() and np.isfinite(y).all()):
            return []
        if self.period is None:
            return [self.mapping.to_pixel(x, y)]
        x = lonlat.wrap_near(x, x.flat[0], self.period)
        edge_x, _ = self.mapping.to_world(*lonlat.outline_px(self.height_px, self.width_px, 1))
        slack = np.ptp(x) + 0.01 * np.ptp(edge_x)
        turns = [x + turn * self.period for turn in (0, -1, 1)]
        near = [t for t in turns if t.max() > edge_x.min() - slack and t.min() < edge_x.max() + slack]
        return [self.mapping.to_pixel(turn, y) for turn in near]

    def footprint(self, name: str) -> BaseGeometry:
        try:
            lon, lat = self.to_lonlat(*lonlat.outline_px(self.height_px, self.width_px))
        except ProjError:
            raise SourceError(
                f"{name} has a local CRS that is not tied to the Earth. Save it again in a real CRS."
            ) from None
        if not (np.abs(lat).max() < 91 and np.abs(lon).max() < 541 and self._centre_maps_back()):
            raise SourceError(
                f"{name}: its coordinates are not on the Earth in {CRS.from_wkt(self.crs_wkt).name}, "
                "so that CRS is wrong for it. Find the right one, and give it in the file or with --crs."
            )
        return lonlat.ring_to_polygon(lon, lat)

    def _centre_maps_back(self) -> bool:
        """Past its range a projection may go round the Earth again, and give a place that looks sound."""
        x_px, y_px = np.array([self.width_px / 2]), np.array([self.height_px / 2])
        back = self.to_pixels(*self.to_lonlat(x_px, y_px))
        return any(abs(x - x_px) < x_px and abs(y - y_px) < y_px for x, y in back)

    def pixel_size_m(self, place: BaseGeometry) -> tuple[float, float]:
        """Ground length of one pixel's width and height in the middle of a place, in any CRS."""
        centre = place.centroid if place.contains(place.centroid) else place.representative_point()
        x, y = self.to_pixels(np.array([centre.x]), np.array([centre.y]))[0]
        lon, lat = self.to_lonlat(x + np.array([-0.5, 0, 0.5, 0]), y + np.array([0, -0.5, 0, 0.5]))
        lat = np.clip(lat, -90, 90)
        width_m, height_m = GEOD.inv(lon[:2], lat[:2], lon[2:], lat[2:])[2]
        return float(width_m), float(height_m)


def mean_gsd_m(pixel_size_m: tuple[float, float]) -> float:
    return float(f"{math.sqrt(math.prod(pixel_size_m)):.6g}")
