"""PX4's .ulg."""

import math
from pathlib import Path

import numpy as np
from pyulog import ULog
from scipy.spatial.transform import Rotation

from mapprep.autopilot.recording import AutopilotLog
from mapprep.onboard.flight.receiver import DELAY_S, SATELLITE_FIXES, ReceiverReport
from mapprep.onboard.frames.tags import known_position

Topic = dict[str, np.ndarray]

_TOPICS = [
    *("vehicle_attitude", "vehicle_local_position", "home_position", "gimbal_device_attitude_status"),
    *("sensor_gps", "vehicle_gps_position", "camera_capture", "camera_trigger"),
]


def read_ulog(path: Path) -> AutopilotLog:
    with path.open("rb") as file:
        topics = {one.name: one.data for one in ULog(file, _TOPICS).data_list if not one.multi_id}
    log = AutopilotLog(path.name)
    if attitude := topics.get("vehicle_attitude"):
        is_turn = np.abs(np.linalg.norm(_quaternions(attitude), axis=1) - 1) < 0.1
        turns = Rotation.from_quat(np.roll(_quaternions(attitude)[is_turn], -1, axis=1))
        for time_s, angles_deg in zip(_times_s(attitude)[is_turn], turns.as_euler("ZYX", True), strict=True):
            log.attitude.add(time_s, *angles_deg)
    if local := topics.get("vehicle_local_position"):
        _hear_motion(log, local, topics.get("home_position"))
    if (gimbal := topics.get("gimbal_device_attitude_status")) and log.attitude:
        times_s = _times_s(gimbal)
        rows = zip(
            times_s, _quaternions(gimbal), gimbal["device_flags"], log.attitude.over(times_s), strict=True
        )
        for time_s, q, flags, airframe_deg in rows:
            log.hear_gimbal(time_s, q.tolist(), int(flags), airframe_deg, by_ardupilot=False)
    if receiver := topics.get("sensor_gps") or topics.get("vehicle_gps_position"):
        _hear_receiver(log, receiver)
    if triggers := topics.get("camera_capture") or topics.get("camera_trigger"):
        # A camera's feedback follows the command of the same number, and is the exposure.
        log.triggers_s = sorted(dict(zip(triggers["seq"], _times_s(triggers).tolist(), strict=True)).values())
    return log


def _times_s(topic: Topic) -> np.ndarray:
    return topic["timestamp"] / 1e6


def _quaternions(topic: Topic) -> np.ndarray:
    return np.column_stack([topic[f"q[{n}]"] for n in range(4)])


def _hear_motion(log: AutopilotLog, local: Topic, home: Topic | None) -> None:
    downs_m, has_height = local["z"], local["z_valid"] > 0
    home_m = home["z"][-1] if home else downs_m[has_height.argmax()]
    for row in np.column_stack([_times_s(local), home_m - downs_m])[has_height]:
        log.above_home_m.add(*row)
    for row in np.column_stack([_times_s(local), local["vy"], local["vx"]])[local["v_xy_valid"] > 0]:
        log.velocity_mps.add(*row)


def _hear_receiver(log: AutopilotLog, topic: Topic) -> None:
    if "latitude_deg" in topic:  # since PX4 1.15
        places = topic["latitude_deg"], topic["longitude_deg"]
    else:
        places = topic["lat"] / 1e7, topic["lon"] / 1e7
    columns = _times_s(topic) - DELAY_S, *places, *(topic[name] for name in ("vel_e_m_s", "vel_n_m_s"))
    rows = zip(np.column_stack(columns).tolist(), topic["fix_type"], topic["time_utc_usec"], strict=True)
    for (time_s, lat_deg, lon_deg, east_mps, north_mps), fix_type, unix_us in rows:
        place = known_position(lat_deg, lon_deg) if int(fix_type) in SATELLITE_FIXES else None
        has_velocity = place and math.isfinite(east_mps + north_mps)
        log.reports.append(ReceiverReport(time_s, place, (east_mps, north_mps) if has_velocity else None))
        if place:
            log.hear_clock(time_s, int(unix_us) / 1e6)
