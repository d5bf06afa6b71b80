"""ArduPilot's .bin, which the autopilot writes on its own card."""

import math
from collections import defaultdict
from pathlib import Path
from typing import Any

from pymavlink import DFReader
from pymavlink.dialects.v20 import common as mavlink
from scipy.spatial.transform import Rotation

from mapprep.autopilot.recording import AutopilotLog, Channel
from mapprep.onboard.flight.receiver import DELAY_S, SATELLITE_FIXES, ReceiverReport
from mapprep.onboard.frames.tags import known_position

_GPS_EPOCH_UNIX_S = 315_964_800 - 18  # less the leap seconds since 1980
_WEEK_S = 604_800
_GOOD_RANGE = 4
_KINDS = ["ATT", "POS", "BARO", "XKF1", "GPS", "RFND", "MNT", "CAM", "TRIG"]


def read_dataflash(path: Path) -> AutopilotLog:
    log, airframe_deg = AutopilotLog(path.name), None
    triggers_s: dict[str, list[float]] = defaultdict(list)
    by_barometer = Channel(1)  # POS is written only while there is a position
    with DFReader.DFReader_binary(str(path)) as reader:
        while message := reader.recv_match(type=_KINDS):
            kind, row = message.get_type(), message.to_dict()
            if "TimeUS" not in row or any(row.get(key) for key in ("I", "C")):  # not the first of its kind
                continue
            time_s = row["TimeUS"] / 1e6
            if kind == "ATT":
                log.attitude.add(time_s, *(airframe_deg := (row["Yaw"], row["Pitch"], row["Roll"])))
            elif kind == "POS":
                log.above_home_m.add(time_s, row["RelHomeAlt"])
            elif kind == "BARO":
                by_barometer.add(time_s, row["Alt"])
            elif kind == "XKF1":
                log.velocity_mps.add(time_s, row["VE"], row["VN"])
            elif kind == "GPS":
                _hear_receiver(log, time_s, row)
            elif kind == "RFND" and _is_range_below(row):
                log.range_m.add(time_s, row["Dist"])
            elif kind == "MNT" and math.isfinite(sum(angles_deg := [row["YawB"], row["Pitch"], row["Roll"]])):
                x, y, z, w = Rotation.from_euler("ZYX", angles_deg, degrees=True).as_quat()
                log.hear_gimbal(time_s, (w, x, y, z), 0, airframe_deg, by_ardupilot=True)
            elif kind in ("CAM", "TRIG"):
                triggers_s[kind].append(time_s)
    # With a feedback pin CAM is the exposure, and TRIG the command before it.
    log.triggers_s = sorted(triggers_s["CAM"] or triggers_s["TRIG"])
    log.above_home_m = log.above_home_m or by_barometer
    return log


def _hear_receiver(log: AutopilotLog, time_s: float, row: dict[str, Any]) -> None:
    place = known_position(row["Lat"], row["Lng"]) if row["Status"] in SATELLITE_FIXES else None
    course = math.radians(row["GCrs"])
    velocity_mps = row["Spd"] * math.sin(course), row["Spd"] * math.cos(course)
    log.reports.append(ReceiverReport(time_s - DELAY_S, place, velocity_mps if place else None))
    if place:
        log.hear_clock(time_s - DELAY_S, _GPS_EPOCH_UNIX_S + row["GWk"] * _WEEK_S + row["GMS"] / 1000)


def _is_range_below(row: dict[str, Any]) -> bool:
    return row.get("Stat") == _GOOD_RANGE and row.get("Orient") == mavlink.MAV_SENSOR_ROTATION_PITCH_270
