"""One made-up flight, written in each autopilot's format."""

import struct
from dataclasses import dataclass, field

import numpy as np
from pymavlink.dialects.v20 import ardupilotmega as mavlink
from scipy.spatial.transform import Rotation

from mapprep.onboard.store.plane import moved

BOOT_UNIX_S = 1_780_000_000.0
FIRST_S, HOME_M = 100.0, 400.0


@dataclass(frozen=True)
class Flown:
    """It speeds up and slows down along a bending line, and leans as it does."""

    start: tuple = (47.0, 9.0)
    duration_s: float = 30.0
    triggers_s: list = field(default_factory=list)
    is_steady: bool = False
    gimbal_pitch_deg: float | None = None

    @property
    def times_s(self):
        return FIRST_S + np.arange(0, self.duration_s, 0.1)

    def east_north_m(self, time_s):
        t = time_s - FIRST_S
        return np.array([8 * t, 0]) + (0 if self.is_steady else [9 * np.sin(t / 2.3), 14 * np.sin(t / 3.7)])

    def place(self, time_s):
        return moved(self.start, self.east_north_m(time_s))

    def velocity_mps(self, time_s):
        return (self.east_north_m(time_s + 0.01) - self.east_north_m(time_s - 0.01)) / 0.02

    def angles_deg(self, time_s):
        swing = 0 if self.is_steady else 1
        return (
            80 + swing * 15 * np.sin(time_s / 3),
            -4 + swing * 3 * np.sin(time_s / 1.3),
            swing * 4 * np.sin(time_s),
        )

    def height_m(self, time_s):
        return 110.0 if self.is_steady else 100 + (time_s - FIRST_S) / 2

    def fix(self, time_s):
        """As it reaches the autopilot: place, speed and course."""
        east, north = self.velocity_mps(time_s - 0.12)
        return *self.place(time_s - 0.12), np.hypot(east, north), np.degrees(np.arctan2(east, north)) % 360


def quaternion(*angles_deg):
    return np.roll(Rotation.from_euler("ZYX", angles_deg, degrees=True).as_quat(), 1).tolist()


def write_bin(path, flown):
    formats = {
        "ATT": ("Qfff", "TimeUS,Yaw,Pitch,Roll"),
        "POS": ("Qff", "TimeUS,Alt,RelHomeAlt"),
        "XKF1": ("QBff", "TimeUS,C,VE,VN"),
        "GPS": ("QBBIHddff", "TimeUS,I,Status,GMS,GWk,Lat,Lng,Spd,GCrs"),
        "MNT": ("QBfff", "TimeUS,I,YawB,Pitch,Roll"),
        "CAM": ("QB", "TimeUS,I"),
    }
    data, rows = bytearray(), [(time_s, "CAM", 0) for time_s in flown.triggers_s]
    for number, (name, (form, columns)) in enumerate(formats.items()):
        texts = (one.encode() for one in (name, form, columns))
        data += b"\xa3\x95\x80" + struct.pack("<BB4s16s64s", number, 3 + struct.calcsize("<" + form), *texts)
    for time_s in flown.times_s:
        week, second = divmod(BOOT_UNIX_S + time_s - 0.12 - 315_964_782, 604_800)
        clock = round(second * 1000), int(week)
        rows += [
            (time_s, "ATT", *flown.angles_deg(time_s)),
            (time_s, "POS", HOME_M + flown.height_m(time_s), flown.height_m(time_s)),
            (time_s, "XKF1", 0, *flown.velocity_mps(time_s)),
            (time_s, "GPS", 0, 3, *clock, *flown.fix(time_s)),
            (time_s, "GPS", 1, 3, *clock, 10, 10, 0, 0),
            *[(time_s, "MNT", 0, 0, flown.gimbal_pitch_deg, 0)] * (flown.gimbal_pitch_deg is not None),
        ]
    for time_s, name, *values in sorted(rows, key=lambda row: row[0]):
        data += b"\xa3\x95" + bytes([list(formats).index(name)])
        data += struct.pack("<" + formats[name][0], round(time_s * 1e6), *values)
    path.write_bytes(data)
    return path


def write_tlog(path, flown, systems=(1,)):
    """Its clock starts at the first message."""
    link, rows = mavlink.MAVLink(None, 1, 1), []
    for number, time_s in enumerate(flown.triggers_s):
        rows += [(time_s, link.camera_feedback_encode(0, 0, 0, number, *[0] * 9))] * 2
    for time_s in flown.times_s:
        boot_ms, (lat, lon, speed, course) = round(time_s * 1000), flown.fix(time_s)
        (east, north), height_mm = (
            np.rint(flown.velocity_mps(time_s) * 100).astype(int),
            round(flown.height_m(time_s) * 1000),
        )
        place, motion = (round(lat * 1e7), round(lon * 1e7)), (round(speed * 100), round(course * 100))
        messages = [
            link.heartbeat_encode(2, mavlink.MAV_AUTOPILOT_ARDUPILOTMEGA, 0, 0, 0),
            link.attitude_encode(boot_ms, *np.radians(flown.angles_deg(time_s))[::-1], 0, 0, 0),
            link.global_position_int_encode(
                boot_ms, *place, height_mm + round(HOME_M * 1000), height_mm, north, east, 0, 0
            ),
            link.gps_raw_int_encode(boot_ms * 1000, 3, *place, 0, 0, 0, *motion, 12),
            link.vfr_hud_encode(0, 0, 0, 0, 0, 0),
        ]
        if flown.gimbal_pitch_deg is not None:
            q = quaternion(0, flown.gimbal_pitch_deg, 0)
            messages.append(link.gimbal_device_attitude_status_encode(0, 0, boot_ms, 32, q, 0, 0, 0, 0))
        rows += [(time_s, message) for message in messages]
    with path.open("wb") as file:
        for time_s, message in sorted(rows, key=lambda row: row[0]):
            for link.srcSystem in systems:
                file.write(struct.pack(">Q", round((BOOT_UNIX_S + time_s) * 1e6)) + message.pack(link))
    return path


def write_ulg(path, flown):
    valid = "uint8_t z_valid;uint8_t z_global;uint8_t v_xy_valid;"
    receiver = "double latitude_deg;double longitude_deg;float vel_e_m_s;float vel_n_m_s;uint8_t fix_type;"
    topics = {
        "vehicle_attitude": ("4f", "float[4] q;"),
        "vehicle_local_position": ("4f3B", f"float z;float ref_alt;float vy;float vx;{valid}"),
        "home_position": ("f", "float z;"),
        "sensor_gps": ("Q2d2fB", f"uint64_t time_utc_usec;{receiver}"),
        "gimbal_device_attitude_status": ("4fH", "float[4] q;uint16_t device_flags;"),
        "camera_capture": ("I", "uint32_t seq;"),
    }

    def message(kind, body):
        return struct.pack("<Hc", len(body), kind) + body

    data = b"ULog\x01\x12\x35\x01" + bytes(8)
    data += b"".join(
        message(b"F", f"{name}:uint64_t timestamp;{fields}".encode()) for name, (_, fields) in topics.items()
    )
    data += b"".join(message(b"A", struct.pack("<BH", 0, n) + name.encode()) for n, name in enumerate(topics))
    rows = [(FIRST_S, 2, -3.0), *((time_s, 5, number) for number, time_s in enumerate(flown.triggers_s))]
    for time_s in flown.times_s:
        fixed_s = time_s - 0.12
        rows += [
            (time_s, 0, *quaternion(*flown.angles_deg(time_s))),
            (time_s, 1, -3 - flown.height_m(time_s), HOME_M - 3, *flown.velocity_mps(time_s), 1, 1, 1),
            (
                time_s,
                3,
                round((BOOT_UNIX_S + fixed_s) * 1e6),
                *flown.place(fixed_s),
                *flown.velocity_mps(fixed_s),
                3,
            ),
        ]
        if flown.gimbal_pitch_deg is not None:
            rows.append((time_s, 4, *quaternion(0, flown.gimbal_pitch_deg, 0), 32))
    forms = [form for form, _ in topics.values()]
    for time_s, number, *values in sorted(rows, key=lambda row: row[0]):
        data += message(b"D", struct.pack("<HQ" + forms[number], number, round(time_s * 1e6), *values))
    path.write_bytes(data)
    return path


WRITERS = {".bin": write_bin, ".tlog": write_tlog, ".ulg": write_ulg}
