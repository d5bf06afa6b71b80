"""What the autopilot says about the aircraft."""

import math
import threading
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from pymavlink.dialects.v20 import common as mavlink
from scipy.spatial.transform import Rotation

from ..frames.attitude import Attitude
from ..frames.tags import known_position
from ..store.plane import ELLIPSOID
from .timing import Reading, RemoteClock, Series

Firmware = Literal["ardupilot", "px4"]
ATTITUDE_REACH_S = 0.3

_FIRMWARES: dict[int, Firmware] = {
    mavlink.MAV_AUTOPILOT_ARDUPILOTMEGA: "ardupilot",
    mavlink.MAV_AUTOPILOT_PX4: "px4",
}
_HEIGHT_REACH_S = 1.2
_GNSS_REACH_S = 0.6
_SATELLITE_FIXES = range(mavlink.GPS_FIX_TYPE_3D_FIX, mavlink.GPS_FIX_TYPE_RTK_FIXED + 1)
_UNKNOWN_UINT16 = 65_535
_EARLIEST_UNIX_S = 1.6e9
_NORTH_EAST_DOWN_TO_PLANE = np.array([[0, 1, 0], [-1, 0, 0], [0, 0, 1]])
_CAMERA_TO_GIMBAL = np.array([[0, 0, 1], [1, 0, 0], [0, 1, 0]])


@dataclass(frozen=True)
class AircraftState:
    """At one moment. None means that nothing recent enough was heard."""

    attitude: Reading | None  # yaw, pitch and roll in degrees
    gimbal: Reading | None  # the camera's heading from the nose, pitch and roll
    has_gimbal: bool  # one has reported at some time
    altitude_m: float | None  # above the sea
    above_home_m: float | None
    range_m: float | None  # along the airframe's downward axis
    lat_lon_deg: tuple[float, float] | None  # the autopilot's estimate, which feeds on the fixes sent
    gnss_lat_lon_deg: tuple[float, float] | None  # the satellite receiver's own
    gnss_velocity_mps: tuple[float, float] | None  # likewise; east and north


class Telemetry:
    """Written by the link's thread and read by others.

    `own_gps` is the ArduPilot GPS instance that the fixes become: it comes back as if it were a receiver.
    """

    def __init__(self, system_id: int | None = None, own_gps: int = 1) -> None:
        self.system_id, self._is_chosen, self._own_gps = system_id, system_id is not None, own_gps
        self.firmware: Firmware | None = None
        self.hears_other_aircraft = False
        self.unix_offset_s: float | None = None  # from this computer's steady clock
        self._clock, self._lock = RemoteClock(), threading.Lock()
        self._attitude = Series(ATTITUDE_REACH_S, degrees=True)
        self._gimbal = Series(ATTITUDE_REACH_S, degrees=True)
        self._heights, self._range = Series(_HEIGHT_REACH_S), Series(ATTITUDE_REACH_S)
        self._position = Series(_HEIGHT_REACH_S, degrees=True)
        self._gnss: list[tuple[float, Any]] = []

    def receive(self, message: Any, arrival_s: float) -> None:
        kind, system_id = message.get_type(), message.get_srcSystem()
        from_autopilot = message.get_srcComponent() == mavlink.MAV_COMP_ID_AUTOPILOT1
        with self._lock:
            if kind == "HEARTBEAT" and from_autopilot and message.autopilot != mavlink.MAV_AUTOPILOT_INVALID:
                self.system_id = self.system_id or system_id
                if system_id == self.system_id:
                    self.firmware = _FIRMWARES.get(message.autopilot)
                elif not self._is_chosen:
                    self.hears_other_aircraft = True
            elif system_id == self.system_id and kind == "GIMBAL_DEVICE_ATTITUDE_STATUS":
                self._receive_gimbal(message, arrival_s)
            elif system_id == self.system_id and from_autopilot:
                self._receive_measurement(kind, message, arrival_s)

    def at(self, time_s: float) -> AircraftState:
        with self._lock:
            heights, ranges = self._heights.at(time_s), self._range.at(time_s)
            position = self._position.at(time_s)
            gnss_lat_lon_deg, gnss_velocity_mps = self._gnss_at(time_s)
            return AircraftState(
                attitude=self._attitude.at(time_s),
                gimbal=self._gimbal.at(time_s),
                has_gimbal=bool(self._gimbal),
                altitude_m=float(heights.values[0]) if heights else None,
                above_home_m=float(heights.values[1]) if heights else None,
                range_m=float(ranges.values[0]) if ranges else None,
                lat_lon_deg=(position.values[0], (position.values[1] + 180) % 360 - 180)
                if position
                else None,
                gnss_lat_lon_deg=gnss_lat_lon_deg,
                gnss_velocity_mps=gnss_velocity_mps,
            )

    def _receive_measurement(self, kind: str, message: Any, arrival_s: float) -> None:
        receiver = "GPS2_RAW" if self.firmware == "ardupilot" and self._own_gps == 0 else "GPS_RAW_INT"
        if kind == "ATTITUDE":
            angles_deg = map(math.degrees, (message.yaw, message.pitch, message.roll))
            self._attitude.add(self._clock.to_local_s(message.time_boot_ms / 1000, arrival_s), *angles_deg)
        elif kind == "GLOBAL_POSITION_INT":
            self._heights.add(arrival_s, message.alt / 1000, message.relative_alt / 1000)
            if position := known_position(message.lat / 1e7, message.lon / 1e7):
                self._position.add(arrival_s, *position)
        elif kind == "ALTITUDE":  # PX4 sends this even when it has no position
            self._heights.add(arrival_s, message.altitude_amsl, message.altitude_relative)
        elif kind == "DISTANCE_SENSOR" and message.orientation == mavlink.MAV_SENSOR_ROTATION_PITCH_270:
            in_range = message.min_distance < message.current_distance < message.max_distance
            if in_range and message.signal_quality != 1:  # 1 marks an invalid reading, and 0 an unrated one
                self._range.add(arrival_s, message.current_distance / 100)
        elif kind == "SYSTEM_TIME" and message.time_unix_usec / 1e6 > _EARLIEST_UNIX_S:
            self.unix_offset_s = message.time_unix_usec / 1e6 - arrival_s
        elif kind == receiver and message.fix_type in _SATELLITE_FIXES:
            self._gnss = [*self._gnss[-20:], (arrival_s, message)]

    def _receive_gimbal(self, message: Any, arrival_s: float) -> None:
        if not 0.5 < math.hypot(*message.q) < 2:
            return
        turn = Rotation.from_quat([*message.q[1:], message.q[0]]).as_matrix()
        camera = Attitude.from_rotation(_NORTH_EAST_DOWN_TO_PLANE @ turn @ _CAMERA_TO_GIMBAL)
        from_north = (
            not message.flags & mavlink.GIMBAL_DEVICE_FLAGS_YAW_IN_VEHICLE_FRAME
            and message.flags
            & (mavlink.GIMBAL_DEVICE_FLAGS_YAW_IN_EARTH_FRAME | mavlink.GIMBAL_DEVICE_FLAGS_YAW_LOCK)
        )
        if airframe := self._attitude.at(arrival_s):
            pan_deg = camera.heading_deg - (airframe.values[0] if from_north else 0.0)
            self._gimbal.add(arrival_s, pan_deg, camera.pitch_deg, camera.roll_deg)

    def _gnss_at(self, time_s: float) -> tuple[tuple[float, float] | None, tuple[float, float] | None]:
        """The nearest report, moved along its course; and its velocity."""
        if not self._gnss:
            return None, None
        heard_s, report = min(self._gnss, key=lambda heard: abs(heard[0] - time_s))
        if abs(time_s - heard_s) > _GNSS_REACH_S or not known_position(report.lat / 1e7, report.lon / 1e7):
            return None, None
        if _UNKNOWN_UINT16 in (report.vel, report.cog):
            return (report.lat / 1e7, report.lon / 1e7), None
        speed_mps, course = report.vel / 100, math.radians(report.cog / 100)
        moved_m = speed_mps * (time_s - heard_s)
        lon_deg, lat_deg, _ = ELLIPSOID.fwd(report.lon / 1e7, report.lat / 1e7, report.cog / 100, moved_m)
        return (lat_deg, lon_deg), (speed_mps * math.sin(course), speed_mps * math.cos(course))
