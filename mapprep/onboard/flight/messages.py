"""Every MAVLink message that is ever sent. None steers, arms, changes mode or sets a parameter."""

import math
from dataclasses import dataclass
from typing import Any

from pymavlink.dialects.v20 import common as mavlink

from ..store.plane import LatLon
from .receiver import EastNorth

SET_EKF_SOURCE_SET = 42_007  # ArduPilot's own command

_ALTITUDE_SIGMA_M = 5.0
_ARDUPILOT_M_PER_DEG = 111_318.845  # its Earth is a sphere


@dataclass(frozen=True)
class Altitude:
    above_sea_m: float
    seen_sigma_m: float = 0.0  # where it comes from the picture

    @property
    def sigma_m(self) -> float:
        return math.hypot(_ALTITUDE_SIGMA_M, self.seen_sigma_m)


def vision_position(time_s: float, origin_deg: LatLon, place_deg: LatLon, sigma_m: float) -> Any:
    """For ArduPilot. Height and attitude are left to its own sensors."""
    north_deg, east_deg = place_deg[0] - origin_deg[0], math.remainder(place_deg[1] - origin_deg[1], 360)
    east_deg *= math.cos(math.radians(origin_deg[0] + north_deg / 2))
    covariance = [sigma_m**2 if index in (0, 6) else 0.0 for index in range(21)]
    return mavlink.MAVLink_vision_position_estimate_message(
        round(time_s * 1e6),
        north_deg * _ARDUPILOT_M_PER_DEG,
        east_deg * _ARDUPILOT_M_PER_DEG,
        *[0.0] * 4,
        covariance,
    )


def no_vision_position(time_s: float) -> Any:
    """ArduPilot counts this as a live sensor, which it needs to arm, and its EKF passes over NaN."""
    return mavlink.MAVLink_vision_position_estimate_message(round(time_s * 1e6), *[math.nan] * 3, *[0.0] * 3)


def vision_speed(time_s: float, velocity_mps: EastNorth, sigma_mps: float) -> Any:
    covariance = [sigma_mps**2 if index in (0, 4) else 0.0 for index in range(9)]
    east_mps, north_mps = velocity_mps
    return mavlink.MAVLink_vision_speed_estimate_message(
        round(time_s * 1e6), north_mps, east_mps, 0.0, covariance
    )


def global_position_sensor(
    system_id: int, sensor_id: int, unix_s: float, place_deg: LatLon, sigma_m: float, altitude: Altitude
) -> Any:
    """For PX4, which takes it to be as of its arrival."""
    return mavlink.MAVLink_global_position_sensor_message(
        target_system=system_id,
        target_component=0,
        id=sensor_id,
        time_usec=round(unix_s * 1e6),
        processing_time=0,
        source=mavlink.GLOBAL_POSITION_SRC_VISION,
        flags=0,
        lat=round(place_deg[0] * 1e7),
        lon=round(place_deg[1] * 1e7),
        alt_ellipsoid=math.nan,
        alt=altitude.above_sea_m,
        eph=sigma_m,
        epv=altitude.sigma_m,
    )


def status_text(text: str, is_warning: bool) -> Any:
    severity = mavlink.MAV_SEVERITY_WARNING if is_warning else mavlink.MAV_SEVERITY_NOTICE
    return mavlink.MAVLink_statustext_message(severity, f"mapprep: {text}".encode()[:50])


def heartbeat() -> Any:
    return mavlink.MAVLink_heartbeat_message(
        mavlink.MAV_TYPE_ONBOARD_CONTROLLER, mavlink.MAV_AUTOPILOT_INVALID, 0, 0, mavlink.MAV_STATE_ACTIVE, 3
    )


def rate_request(system_id: int, kind: str, rate_hz: float) -> Any:
    return _command(system_id, mavlink.MAV_CMD_SET_MESSAGE_INTERVAL, _number_of(kind), 1e6 / rate_hz)


def source_choice(system_id: int, source_set: int) -> Any:
    return _command(system_id, SET_EKF_SOURCE_SET, source_set)


def message_request(system_id: int, kind: str) -> Any:
    return _command(system_id, mavlink.MAV_CMD_REQUEST_MESSAGE, _number_of(kind))


def parameter_request(system_id: int, name: str) -> Any:
    return mavlink.MAVLink_param_request_read_message(
        system_id, mavlink.MAV_COMP_ID_AUTOPILOT1, name.encode(), -1
    )


def _number_of(kind: str) -> int:
    return int(getattr(mavlink, f"MAVLINK_MSG_ID_{kind}"))


def _command(system_id: int, command: int, first: float, second: float = 0.0) -> Any:
    return mavlink.MAVLink_command_long_message(
        system_id, mavlink.MAV_COMP_ID_AUTOPILOT1, command, 0, first, second, *[0.0] * 5
    )
