"""From the aircraft's state at an exposure to the matcher's hints."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ..frames.attitude import Attitude
from ..frames.camera import Mount
from ..frames.frame import Hints
from ..frames.reading import with_mount_tilt
from ..frames.table import RANGES
from .telemetry import AircraftState

TIMING_SIGMA_S = 0.05  # how well an exposure's time is known, once --latency is set

_SENSOR_TILT_SIGMA_DEG = 0.7
_LEAST_TERRAIN_HEIGHT_M = 5.0  # less means that the altitude is not counted from the sea


def camera_hints(state: AircraftState, mount: Mount) -> Hints | None:
    """The camera's angles; None if what they depend on is stale."""
    if (airframe := state.attitude) is None:
        return None
    if mount.gimbal and state.has_gimbal:
        if (moving := state.gimbal) is None:
            return None
        attitude = Attitude(*(moving.values + np.array([airframe.values[0], 0, 0])).tolist())
    else:
        moving, attitude = airframe, mount.camera_attitude(*airframe.values)
    tilt_rate_dps = 0.0 if mount.gimbal and not state.has_gimbal else math.hypot(*moving.rates[1:])
    missed_deg = tilt_rate_dps * math.hypot(TIMING_SIGMA_S, moving.away_s)
    doubt_deg = state.gimbal_doubt_deg if mount.gimbal else 0.0
    return Hints(
        heading_deg=attitude.heading_deg % 360,
        pitch_deg=float(np.clip(attitude.pitch_deg, *RANGES["pitch_deg"])),  # upside down, too, is logged
        roll_deg=attitude.roll_deg,
        tilt_sigma_deg=min(math.hypot(_SENSOR_TILT_SIGMA_DEG, missed_deg, doubt_deg), 90.0),
    )


def flight_hints(
    state: AircraftState, mount: Mount, elevation_m: Callable[[float, float], float | None]
) -> Hints:
    """Without a fresh attitude a frame is still worth locating, for the log and to keep the track."""
    hints = camera_hints(state, mount) or with_mount_tilt(Hints(), mount)
    height_m, (low_m, high_m) = _height_m(state, elevation_m), RANGES["height_m"]
    height_m = height_m if height_m and low_m <= height_m <= high_m else None
    # Not the autopilot's own estimate of velocity, which feeds on the fixes sent.
    return replace(hints, height_m=height_m, velocity_mps=state.gnss_velocity_mps)


def _height_m(state: AircraftState, elevation_m: Callable[[float, float], float | None]) -> float | None:
    if state.range_m and state.attitude:
        return state.range_m * float(np.cos(np.radians(state.attitude.values[1:])).prod())
    if state.lat_lon_deg and state.altitude_m is not None:
        ground_m = elevation_m(*state.lat_lon_deg)
        if ground_m is not None and state.altitude_m - ground_m > _LEAST_TERRAIN_HEIGHT_M:
            return state.altitude_m - ground_m
    return state.above_home_m
