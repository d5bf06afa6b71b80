"""The answers to "where was this frame taken?"."""

from dataclasses import dataclass, field

import numpy as np


@dataclass(frozen=True)
class Fix:
    lat_deg: float  # the camera, WGS 84
    lon_deg: float
    sigma_m: float  # one standard deviation on the worse axis, relative to the map
    centre_lat_deg: float  # the ground under the image's centre
    centre_lon_deg: float
    heading_deg: float  # of the image's top, clockwise from true north
    height_m: float | None  # above the ground; None if the field of view is unknown
    inliers: int
    footprint_lon_lat: tuple[tuple[float, float], ...]  # the image's corners, clockwise from its top left
    # (n, 5): x and y in the frame, in image widths from its centre; longitude, latitude and elevation
    matches: np.ndarray = field(default_factory=lambda: np.empty((0, 5)), compare=False, repr=False)


@dataclass(frozen=True)
class Carried:
    """An earlier fix moved on by the motion between frames. The map has not confirmed it."""

    lat_deg: float
    lon_deg: float
    sigma_m: float  # grows with time and distance
    age_s: float  # since the last fix
    reason: str  # why this frame has no fix


@dataclass(frozen=True)
class NoFix:
    reason: str
