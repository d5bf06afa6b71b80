"""The four MAVLink messages that are ever sent. None of them is a command."""

import math
from dataclasses import dataclass, replace
from typing import Any

from pymavlink.dialects.v20 import common as mavlink

from ..store.plane import ELLIPSOID

_ACCELERATION_SIGMA_MPS2 = 2.0
_ALTITUDE_SIGMA_M = 5.0
_GPS_EPOCH_UNIX_S = 315_964_800 - 18  # GPS time has no leap seconds
_WEEK_MS = 604_800_000
# ArduPilot wants six satellites, and prefers the receiver with more: a working real one must win.
_SATELLITES_FIX, _SATELLITES_CARRIED = 7, 6
_IGNORE_ALL = 255


@dataclass(frozen=True)
class Altitude:
    above_sea_m: float
    seen_sigma_m: float = 0.0  # where it comes from the picture

    @property
    def sigma_m(self) -> float:
        return math.hypot(_ALTITUDE_SIGMA_M, self.seen_sigma_m)


@dataclass(frozen=True)
class Estimate:
    """Where the aircraft was at `time_s`."""

    time_s: float
    lat_deg: float
    lon_deg: float
    sigma_m: float  # with the map's own error
    velocity_mps: tuple[float, float] | None  # east and north
    speed_sigma_mps: float
    fixed_s: float  # the exposure of the last map fix
    carried: bool
    seen_altitude: Altitude | None = None  # from the picture and the terrain

    def at(self, time_s: float) -> "Estimate":
        """Moved on at its velocity, with the error that this adds."""
        assert self.velocity_mps is not None
        (east_mps, north_mps), elapsed_s = self.velocity_mps, time_s - self.time_s
        course_deg, moved_m = math.degrees(math.atan2(east_mps, north_mps)), math.hypot(east_mps, north_mps)
        lon_deg, lat_deg, _ = ELLIPSOID.fwd(self.lon_deg, self.lat_deg, course_deg, moved_m * elapsed_s)
        added_m = self.speed_sigma_mps * elapsed_s + _ACCELERATION_SIGMA_MPS2 * elapsed_s**2 / 2
        return replace(
            self, time_s=time_s, lat_deg=lat_deg, lon_deg=lon_deg, sigma_m=math.hypot(self.sigma_m, added_m)
        )


def gps_input(gps_id: int, unix_s: float, estimate: Estimate | None, altitude: Altitude | None) -> Any:
    """For ArduPilot. Without an estimate it says "no fix", and holds no position at all."""
    week, week_ms = divmod(max(0, round((unix_s - _GPS_EPOCH_UNIX_S) * 1000)), _WEEK_MS)
    if estimate is None or estimate.velocity_mps is None or altitude is None:
        return mavlink.MAVLink_gps_input_message(
            round(unix_s * 1e6), gps_id, _IGNORE_ALL, week_ms, week, mavlink.GPS_FIX_TYPE_NO_FIX, *[0] * 12
        )
    return mavlink.MAVLink_gps_input_message(
        time_usec=round(unix_s * 1e6),
        gps_id=gps_id,
        # The only climb rate known is the autopilot's own, and it must not take that for a measurement.
        ignore_flags=mavlink.GPS_INPUT_IGNORE_FLAG_VEL_VERT,
        time_week_ms=week_ms,
        time_week=week,
        fix_type=mavlink.GPS_FIX_TYPE_3D_FIX,
        lat=round(estimate.lat_deg * 1e7),
        lon=round(estimate.lon_deg * 1e7),
        alt=altitude.above_sea_m,
        hdop=max(1.0, estimate.sigma_m / 4),
        vdop=2.0,
        vn=estimate.velocity_mps[1],
        ve=estimate.velocity_mps[0],
        vd=0.0,
        speed_accuracy=estimate.speed_sigma_mps,
        horiz_accuracy=estimate.sigma_m,
        vert_accuracy=altitude.sigma_m,
        satellites_visible=_SATELLITES_CARRIED if estimate.carried else _SATELLITES_FIX,
    )


def global_position_sensor(
    system_id: int, sensor_id: int, unix_s: float, age_s: float, estimate: Estimate, altitude: Altitude
) -> Any:
    """For PX4: the position at the exposure, `age_s` ago."""
    return mavlink.MAVLink_global_position_sensor_message(
        target_system=system_id,
        target_component=0,
        id=sensor_id,
        time_usec=round(unix_s * 1e6),
        processing_time=round(age_s * 1e6),
        source=mavlink.GLOBAL_POSITION_SRC_VISION,
        flags=0,
        lat=round(estimate.lat_deg * 1e7),
        lon=round(estimate.lon_deg * 1e7),
        alt_ellipsoid=math.nan,
        alt=altitude.above_sea_m,
        eph=estimate.sigma_m,
        epv=altitude.sigma_m,
    )


def status_text(text: str, is_warning: bool) -> Any:
    severity = mavlink.MAV_SEVERITY_WARNING if is_warning else mavlink.MAV_SEVERITY_NOTICE
    return mavlink.MAVLink_statustext_message(severity, f"mapprep: {text}".encode()[:50])


def heartbeat() -> Any:
    return mavlink.MAVLink_heartbeat_message(
        mavlink.MAV_TYPE_ONBOARD_CONTROLLER, mavlink.MAV_AUTOPILOT_INVALID, 0, 0, mavlink.MAV_STATE_ACTIVE, 3
    )
