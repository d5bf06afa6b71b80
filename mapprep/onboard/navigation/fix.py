"""The answers to "where was this frame taken?"."""

import math
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from ..frames.markings import Content

Witness = Literal["frame", "track"]


@dataclass(frozen=True)
class Contradiction:
    """A hint that a frame disagrees with."""

    hint: str  # its column in the frames table
    stated: float
    seen: float  # if this hint is the one at fault
    chance: float  # that it is
    is_corrected: bool = False  # `stated` is what a calibration made of the hint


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
    pitch_deg: float = math.nan  # as in the frames table, like the next
    roll_deg: float = math.nan
    # Of the camera's position, east and north, relative to the map. `sigma_m` is its longer axis.
    covariance_m2: tuple[tuple[float, float], tuple[float, float]] = ((math.nan, math.nan),) * 2
    height_sigma_m: float | None = None
    accuracy_m: float = math.nan  # `sigma_m` together with the map's own error
    contradictions: tuple[Contradiction, ...] = ()
    content: Content = field(default_factory=Content, repr=False)  # "the image" above is this part
    confirmed_by: Witness = "frame"  # "track": by the ground flown over, so `inliers` is 0
    # The homography onto the map's own plane, as in `matching.geometry`; a calibration does not move it.
    frame_to_plane: np.ndarray = field(default_factory=lambda: np.eye(3), compare=False, repr=False)
    aspect: float = field(default=1.0, repr=False)  # the image's height over its width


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
