"""A .tlog: the MAVLink messages that a ground station heard, each with the time at which it did."""

import math
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pymavlink.dialects.v20 import ardupilotmega as mavlink

from mapprep.autopilot.recording import AutopilotLog
from mapprep.onboard.errors import MapprepError
from mapprep.onboard.flight.receiver import ReceiverReport
from mapprep.onboard.flight.telemetry import range_below_m
from mapprep.onboard.flight.timing import RemoteClock

_TRIGGERS = "CAMERA_FEEDBACK", "CAMERA_IMAGE_CAPTURED", "CAMERA_TRIGGER"  # the most exact first
_USED = "HEARTBEAT", "ATTITUDE", "GLOBAL_POSITION_INT", "GPS_RAW_INT", "DISTANCE_SENSOR", "SYSTEM_TIME"
_IDS = {
    getattr(mavlink, f"MAVLINK_MSG_ID_{kind}")
    for kind in (*_USED, *_TRIGGERS, "GIMBAL_DEVICE_ATTITUDE_STATUS")
}
_STAMP_BYTES = 8
_MOST_STAMP_AGE_S = 5.0


def read_tlog(path: Path) -> AutopilotLog:
    """Its clock counts from the first message, and runs on when the autopilot restarts."""
    log, clock, airframe_deg = AutopilotLog(path.name), RemoteClock(), None
    triggers_s: dict[str, dict[tuple[int, int], float]] = defaultdict(dict)
    autopilots: dict[int, int] = {}
    started_s, boots = None, 0

    def stamped_s(boot_s: float) -> float:
        """A stamp may be missing, or on another clock."""
        time_s = clock.local_s(boot_s)
        return time_s if boot_s and abs(time_s - heard_s) < _MOST_STAMP_AGE_S else heard_s

    for unix_s, message in _messages(path):
        started_s = unix_s if started_s is None else started_s
        kind, heard_s = message.get_type(), unix_s - started_s
        from_autopilot = message.get_srcComponent() == mavlink.MAV_COMP_ID_AUTOPILOT1
        if kind == "HEARTBEAT" and from_autopilot and message.autopilot != mavlink.MAV_AUTOPILOT_INVALID:
            autopilots[message.get_srcSystem()] = message.autopilot
        is_ardupilot = mavlink.MAV_AUTOPILOT_ARDUPILOTMEGA in autopilots.values()
        if kind in _TRIGGERS:  # a link may deliver one twice
            number = getattr(message, "img_idx", getattr(message, "image_index", getattr(message, "seq", 0)))
            boot_s = getattr(message, "time_boot_ms", 0) / 1000 * from_autopilot
            triggers_s[kind].setdefault((boots, number), stamped_s(boot_s))
        elif kind == "GIMBAL_DEVICE_ATTITUDE_STATUS":
            time_s = stamped_s(message.time_boot_ms / 1000 * from_autopilot)
            log.hear_gimbal(time_s, message.q, message.flags, airframe_deg, is_ardupilot and from_autopilot)
        elif not from_autopilot:
            continue
        elif kind == "ATTITUDE":
            clock.hear(message.time_boot_ms / 1000, heard_s)
            boots += clock.has_restarted
            airframe_deg = [math.degrees(angle) for angle in (message.yaw, message.pitch, message.roll)]
            log.attitude.add(clock.local_s(message.time_boot_ms / 1000), *airframe_deg)
        elif kind == "GLOBAL_POSITION_INT":
            time_s = stamped_s(message.time_boot_ms / 1000)
            log.above_home_m.add(time_s, message.relative_alt / 1000)
            log.velocity_mps.add(time_s, message.vy / 100, message.vx / 100)
        elif kind == "GPS_RAW_INT":  # ArduPilot repeats a silent receiver's last fix, with its old stamp
            fixed_s = min(clock.local_s(message.time_usec / 1e6), heard_s) if is_ardupilot else heard_s
            log.reports.append(ReceiverReport.of(message, fixed_s if message.time_usec else heard_s, heard_s))
        elif kind == "DISTANCE_SENSOR" and (range_m := range_below_m(message)):
            log.range_m.add(heard_s, range_m)
        elif kind == "SYSTEM_TIME":
            log.hear_clock(stamped_s(message.time_boot_ms / 1000), message.time_unix_usec / 1e6)
    if len(autopilots) > 1:
        raise MapprepError(f"{path} holds {len(autopilots)} aircraft. Give the log from the one's own card.")
    if log.unix_offset_s is None and started_s is not None:
        log.hear_clock(0.0, started_s)
    log.triggers_s = sorted(next((triggers_s[kind].values() for kind in _TRIGGERS if triggers_s[kind]), []))
    log.reports.sort(key=lambda report: report.time_s)
    return log


def _messages(path: Path) -> Iterator[tuple[float, Any]]:
    """Those that are used, with their Unix times. Damage costs only the messages that it touches.

    pymavlink's own file reader would switch the whole process's dialect, and decode every message.
    """
    data, decoder, start = path.read_bytes(), mavlink.MAVLink(None), _STAMP_BYTES
    while start + 8 <= len(data):
        mark, length, flags = data[start : start + 3]
        if mark == mavlink.PROTOCOL_MARKER_V2:
            size = 12 + length + mavlink.MAVLINK_SIGNATURE_BLOCK_LEN * (flags & mavlink.MAVLINK_IFLAG_SIGNED)
            number = int.from_bytes(data[start + 7 : start + 10], "little")
        else:
            size, number = 8 + length, data[start + 5]
        unix_s = int.from_bytes(data[start - _STAMP_BYTES : start]) / 1e6
        if mark not in (mavlink.PROTOCOL_MARKER_V1, mavlink.PROTOCOL_MARKER_V2) or not 0 < unix_s < 1e10:
            start += 1
            continue
        try:
            if number in _IDS:
                yield unix_s, decoder.decode(bytearray(data[start : start + size]))
            start += size + _STAMP_BYTES
        except mavlink.MAVError:
            start += 1
