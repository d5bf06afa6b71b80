"""What the autopilot says about the aircraft."""

import math
import threading
from collections import defaultdict, deque
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from pymavlink.dialects.v20 import common as mavlink

from ..store.plane import LatLon
from .gimbal import Gimbal
from .receiver import STALE_S, EastNorth, ReceiverReport, lat_lon_of
from .timing import Reading, RemoteClock, Series, Travel, Travelled

Firmware = Literal["ardupilot", "px4"]
ATTITUDE_REACH_S = 0.3
RATE_SPAN_S = 4.0

_FIRMWARES: dict[int, Firmware] = {
    mavlink.MAV_AUTOPILOT_ARDUPILOTMEGA: "ardupilot",
    mavlink.MAV_AUTOPILOT_PX4: "px4",
}
_HEIGHT_REACH_S = 1.2
_GNSS_REACH_S = 0.8
_EARLIEST_UNIX_S = 1.6e9


@dataclass(frozen=True)
class AircraftState:
    """At one moment. None means that nothing recent enough was heard."""

    attitude: Reading | None  # yaw, pitch and roll in degrees
    gimbal: Reading | None  # the camera's heading from the nose, pitch and roll
    gimbal_doubt_deg: float  # while it is not known what those are counted from
    has_gimbal: bool  # one has reported at some time
    altitude_m: float | None  # above the sea
    above_home_m: float | None
    range_m: float | None  # along the airframe's downward axis
    lat_lon_deg: LatLon | None  # the autopilot's estimate, which feeds on the fixes sent
    gnss_lat_lon_deg: LatLon | None  # the satellite receiver's own
    gnss_velocity_mps: EastNorth | None  # likewise


def range_below_m(message: Any) -> float | None:
    """From DISTANCE_SENSOR, if it looks down and has a reading."""
    in_range = message.min_distance < message.current_distance < message.max_distance
    is_valid = in_range and message.signal_quality != 1  # 1 marks an invalid reading, and 0 an unrated one
    looks_down = message.orientation == mavlink.MAV_SENSOR_ROTATION_PITCH_270
    return message.current_distance / 100 if is_valid and looks_down else None


class Telemetry:
    """Written by the link's thread and read by others."""

    def __init__(self, system_id: int | None = None) -> None:
        self.system_id, self._is_chosen = system_id, system_id is not None
        self.firmware: Firmware | None = None
        self.hears_other_aircraft = self.is_armed = False
        self.takes_vision = False  # ArduPilot has external navigation switched on
        self.origin_deg: LatLon | None = None  # of the EKF's local positions
        self.unix_offset_s: float | None = None  # from this computer's steady clock
        self.accepted_s: dict[int, float] = {}  # when each command was last accepted
        self._clock, self._lock = RemoteClock(), threading.Lock()
        self._attitude, self._gimbal = Series(ATTITUDE_REACH_S, degrees=True), Gimbal(ATTITUDE_REACH_S)
        self._heights, self._range = Series(_HEIGHT_REACH_S), Series(ATTITUDE_REACH_S)
        self._position, self._travel = Series(_HEIGHT_REACH_S, degrees=True), Travel(_HEIGHT_REACH_S)
        self._reports: deque[ReceiverReport] = deque(maxlen=50)
        self._receivers = dict.fromkeys(("GPS_RAW_INT", "GPS2_RAW"), ReceiverReport(-math.inf, None))
        self._arrivals_s: defaultdict[str, deque[float]] = defaultdict(lambda: deque(maxlen=1000))

    def receive(self, message: Any, arrival_s: float) -> None:
        kind, system_id = message.get_type(), message.get_srcSystem()
        from_autopilot = message.get_srcComponent() == mavlink.MAV_COMP_ID_AUTOPILOT1
        with self._lock:
            if kind == "HEARTBEAT" and from_autopilot and message.autopilot != mavlink.MAV_AUTOPILOT_INVALID:
                self.system_id = self.system_id or system_id
                if system_id == self.system_id:
                    self.firmware = _FIRMWARES.get(message.autopilot)
                    self.is_armed = bool(message.base_mode & mavlink.MAV_MODE_FLAG_SAFETY_ARMED)
                elif not self._is_chosen:
                    self.hears_other_aircraft = True
            elif system_id == self.system_id and kind == "GIMBAL_DEVICE_ATTITUDE_STATUS":
                self._arrivals_s[kind].append(arrival_s)
                time_s = self._stamped_s(message.time_boot_ms, arrival_s) if from_autopilot else arrival_s
                if airframe := self._attitude.at(time_s):
                    by_ardupilot = from_autopilot and self.firmware == "ardupilot"
                    self._gimbal.receive(message, airframe.values, time_s, by_ardupilot)
            elif system_id == self.system_id and from_autopilot:
                self._arrivals_s[kind].append(arrival_s)
                self._receive_measurement(kind, message, arrival_s)
                self._receive_status(kind, message, arrival_s)

    def at(self, time_s: float) -> AircraftState:
        with self._lock:
            heights, ranges = self._heights.at(time_s), self._range.at(time_s)
            position = self._position.at(time_s)
            near = (one for one in self._reports if abs(one.time_s - time_s) <= _GNSS_REACH_S)
            report = min(near, key=lambda one: abs(one.time_s - time_s), default=ReceiverReport(time_s, None))
            return AircraftState(
                self._attitude.at(time_s),
                *self._gimbal.at(time_s),
                has_gimbal=bool(self._gimbal),
                altitude_m=float(heights.values[0]) if heights else None,
                above_home_m=float(heights.values[1]) if heights else None,
                range_m=float(ranges.values[0]) if ranges else None,
                lat_lon_deg=(position.values[0], math.remainder(position.values[1], 360))
                if position
                else None,
                gnss_lat_lon_deg=report.at(time_s).lat_lon_deg,
                gnss_velocity_mps=report.velocity_mps,
            )

    def travelled(self, time_s: float) -> Travelled | None:
        """By the autopilot's own velocity."""
        with self._lock:
            return self._travel.at(time_s)

    def reports_after(self, time_s: float) -> list[ReceiverReport]:
        with self._lock:
            return [report for report in self._reports if report.time_s > time_s]

    def rate_hz(self, kind: str, now_s: float) -> float:
        with self._lock:
            return sum(one > now_s - RATE_SPAN_S for one in self._arrivals_s[kind]) / RATE_SPAN_S

    def _stamped_s(self, boot_ms: float, arrival_s: float) -> float:
        """A stamp may be missing, or from before a restart."""
        time_s = self._clock.local_s(boot_ms / 1000)
        return min(time_s, arrival_s) if boot_ms and abs(time_s - arrival_s) < _HEIGHT_REACH_S else arrival_s

    def _receive_measurement(self, kind: str, message: Any, arrival_s: float) -> None:
        if kind == "ATTITUDE":
            self._clock.hear(message.time_boot_ms / 1000, arrival_s)
            angles_deg = map(math.degrees, (message.yaw, message.pitch, message.roll))
            self._attitude.add(self._clock.local_s(message.time_boot_ms / 1000), *angles_deg)
        elif kind == "GLOBAL_POSITION_INT":
            time_s = self._stamped_s(message.time_boot_ms, arrival_s)
            self._heights.add(time_s, message.alt / 1000, message.relative_alt / 1000)
            if position := lat_lon_of(message):
                self._position.add(time_s, *position)
                self._travel.add(time_s, np.array([message.vy, message.vx]) / 100)
        elif kind == "ALTITUDE":  # PX4 sends this even when it has no position
            self._heights.add(arrival_s, message.altitude_amsl, message.altitude_relative)
        elif kind == "DISTANCE_SENSOR" and (range_m := range_below_m(message)):
            self._range.add(arrival_s, range_m)
        elif kind in ("GPS_RAW_INT", "GPS2_RAW"):
            self._receive_gnss(kind, message, arrival_s)

    def _receive_gnss(self, kind: str, message: Any, arrival_s: float) -> None:
        """A second receiver stands in while the first has no fix, as it does for the autopilot."""
        sent_s = stamped_s = arrival_s
        if self.firmware == "ardupilot" and message.time_usec and self._attitude:
            stamped_s = min(self._clock.local_s(message.time_usec / 1e6), arrival_s)
            sent_s = self._clock.local_s(self._clock.newest_s)  # a slow link is not the receiver's fault
        self._receivers[kind] = report = ReceiverReport.of(message, stamped_s, sent_s)
        with_fix = (
            name for name, one in self._receivers.items() if one.lat_lon_deg and sent_s - one.time_s < STALE_S
        )
        if kind == next(with_fix, "GPS_RAW_INT"):
            self._reports.append(report)

    def _receive_status(self, kind: str, message: Any, arrival_s: float) -> None:
        if kind == "SYSTEM_TIME" and message.time_unix_usec / 1e6 > _EARLIEST_UNIX_S:
            self.unix_offset_s = message.time_unix_usec / 1e6 - arrival_s
        elif kind == "SYS_STATUS":
            present = message.onboard_control_sensors_present
            self.takes_vision = bool(present & mavlink.MAV_SYS_STATUS_SENSOR_VISION_POSITION)
        elif kind == "GPS_GLOBAL_ORIGIN":
            self.origin_deg = message.latitude / 1e7, message.longitude / 1e7
        elif kind == "ATTITUDE" and self._clock.has_restarted:
            self.origin_deg, self.accepted_s = None, {}
        elif kind == "COMMAND_ACK" and message.result == mavlink.MAV_RESULT_ACCEPTED:
            self.accepted_s[message.command] = arrival_s
