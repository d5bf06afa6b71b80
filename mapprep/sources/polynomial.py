"""Placing a picture by a least-squares fit to control points."""

import math
from dataclasses import dataclass

import numpy as np
from pyproj import CRS
from rasterio import Affine

from mapprep.sources import lonlat
from mapprep.sources.errors import SourceError
from mapprep.sources.lonlat import Points
from mapprep.sources.placement import AffineMapping, Georeference, PixelMapping
from mapprep.sources.records import ControlResiduals

MIN_SPREAD = 0.02
"""The points' width across their main direction, over their length along it."""


@dataclass(frozen=True)
class ControlPoints:
    crs: CRS
    pixels: np.ndarray
    """(n, 2) x and y, corner-based."""
    places: np.ndarray
    """(n, 2) easting and northing, or longitude and latitude."""


@dataclass(frozen=True)
class Polynomial:
    order: int
    centre: tuple[float, ...]
    scale: tuple[float, ...]
    coefficients: tuple[tuple[float, ...], ...]

    @classmethod
    def fit(cls, inputs: np.ndarray, outputs: np.ndarray, order: int) -> "Polynomial":
        centre, scale = inputs.mean(axis=0), inputs.std(axis=0)
        solution = np.linalg.lstsq(_terms((inputs - centre) / scale, order), outputs, rcond=None)[0]
        return cls(order, tuple(centre.tolist()), tuple(scale.tolist()), tuple(map(tuple, solution.tolist())))

    def __call__(self, x: np.ndarray, y: np.ndarray) -> Points:
        inputs = (np.stack([x, y], axis=-1) - self.centre) / self.scale
        outputs = _terms(inputs, self.order) @ np.array(self.coefficients)
        return outputs[..., 0], outputs[..., 1]


@dataclass(frozen=True)
class PolynomialMapping:
    forward: Polynomial
    backward: Polynomial

    def to_world(self, x_px: np.ndarray, y_px: np.ndarray) -> Points:
        return self.forward(x_px, y_px)

    def to_pixel(self, x: np.ndarray, y: np.ndarray) -> Points:
        return self.backward(x, y)


def fit_control_points(
    points: ControlPoints, shape_px: tuple[int, int], name: str
) -> tuple[Georeference, ControlResiduals]:
    """An affine fit, or a polynomial where there are points enough to show that the picture is curved."""
    pixels, places = points.pixels, points.places.copy()
    if len(pixels) < 3:
        raise SourceError(f"{name} has {len(pixels)} control points. Give at least three, near the corners.")
    if points.crs.is_geographic:
        places[:, 0] = lonlat.wrap_near(places[:, 0], places[0, 0])
    if not (np.isfinite(places).all() and _is_spread(pixels) and _is_spread(places)):
        raise SourceError(f"{name}: the control points lie nearly on one line. Add one well away from it.")
    order = _best_order(pixels, places)
    forward = Polynomial.fit(pixels, places, order)
    mapping: PixelMapping = PolynomialMapping(forward, Polynomial.fit(places, pixels, order))
    if order == 1:
        (c, a, b), (f, d, e) = np.array(forward(np.array([0.0, 1, 0]), np.array([0.0, 0, 1]))).tolist()
        mapping = AffineMapping(Affine(a - c, b - c, c, d - f, e - f, f))
    placement = Georeference(points.crs.to_wkt(), mapping, *shape_px)
    placement.footprint(name)  # refuses places that are not on the Earth
    given = lonlat.to_lonlat(placement.crs_wkt, *places.T)
    residuals_m = lonlat.GEOD.inv(*given, *placement.to_lonlat(*pixels.T))[2]
    rms_m = math.sqrt(np.mean(residuals_m**2))
    return placement, ControlResiduals(order, round(rms_m, 3), tuple(np.round(residuals_m, 3).tolist()))


def _terms(points: np.ndarray, order: int) -> np.ndarray:
    u, v = points[..., 0], points[..., 1]
    return np.stack([u**i * v**j for i in range(order + 1) for j in range(order + 1 - i)], axis=-1)


def _is_spread(points: np.ndarray) -> bool:
    length, width = np.linalg.svd(points - points.mean(axis=0), compute_uv=False)
    return bool(width > MIN_SPREAD * length)


def _best_order(pixels: np.ndarray, places: np.ndarray) -> int:
    """A higher order needs twice as many points as terms, and must halve the error at points left out."""
    best, best_error_px = 1, math.inf
    for order in (1, 2, 3):
        terms = _terms((places - places.mean(axis=0)) / places.std(axis=0), order)
        if len(pixels) < 2 * terms.shape[1] or best_error_px < 0.5:
            break
        basis = np.linalg.qr(terms)[0]
        residuals = pixels - basis @ (basis.T @ pixels)
        left_out = residuals / np.maximum(1 - (basis**2).sum(axis=1, keepdims=True), 1e-9)
        error_px = math.sqrt((left_out**2).sum(axis=1).mean())
        if error_px < best_error_px / 2:
            best, best_error_px = order, error_px
    return best
