"""A made-up flight across a lake, an autopilot that reports it, and the judging of what comes back."""

import math
import socket
from dataclasses import dataclass
from itertools import pairwise

import cv2
import numpy as np
from pymavlink.dialects.v20 import ardupilotmega as mavlink
from pyproj import Geod

import mapprep
from mapprep import synthetic

DURATION_S = 20.0
SPEED_MPS, HEIGHT_M, HOME_M = 20.0, 80.0, 400.0
HFOV_DEG, MOUNT_PITCH_DEG = 60.0, -80.0
LAKE_M = (190, 360)  # from the map's west edge
OVER_THE_LAKE_S = (8.3, 12.7)  # the camera sees nothing else
SHUTTER_S = (2.5, 3.1)  # the picture is frozen
MAP_SIGMA_M = 1.0
RECEIVER_DELAY_S = 0.12
FIRMWARES = {"ardupilot": mavlink.MAV_AUTOPILOT_ARDUPILOTMEGA, "px4": mavlink.MAV_AUTOPILOT_PX4}

_LANDSCAPE_M, _START_M, _GSD_M = (540, 170), 50.0, 0.5
_SWERVE_M, _SWERVE_S = 8.0, 2.2
_GEOD = Geod(ellps="WGS84")


def landscape(year):
    ground = synthetic.generate_landscape(3, *_LANDSCAPE_M, gsd_m=_GSD_M, year=year)
    ground.rgb[:, round(LAKE_M[0] / _GSD_M) : round(LAKE_M[1] / _GSD_M)] = (54, 84, 96)
    return ground


def build_package(folder, pipeline="day"):
    landscape(year=0).write(folder / "map.tif")
    options = mapprep.SourceOptions(accuracy_m=MAP_SIGMA_M)
    mapprep.build_region(
        folder / "map.tif", folder / "region.zarr", pipeline=pipeline, source_options=options
    )
    mapprep.package(folder / "region.zarr", folder / "mission.zip")
    return folder / "mission.zip"


class Aircraft:
    """It weaves eastwards, banking as it must, with a fixed camera that looks a little ahead."""

    def __init__(self):
        self.ground = landscape(year=1)

    def lat_lon(self, time_s):
        south_m = _LANDSCAPE_M[1] / 2 + _SWERVE_M * math.sin(time_s / _SWERVE_S)
        return self.ground.lat_lon_at((_START_M + SPEED_MPS * time_s) / _GSD_M, south_m / _GSD_M)

    def offset_m(self, time_s, lat_deg, lon_deg):
        """East and north of where it is."""
        azimuth_deg, _, distance_m = _GEOD.inv(*self.lat_lon(time_s)[::-1], lon_deg, lat_deg)
        return distance_m * np.array(
            [math.sin(math.radians(azimuth_deg)), math.cos(math.radians(azimuth_deg))]
        )

    def velocity_mps(self, time_s):
        return self.offset_m(time_s - 0.05, *self.lat_lon(time_s + 0.05)) / 0.1

    def heading_deg(self, time_s):
        return math.degrees(math.atan2(*self.velocity_mps(time_s)))

    def roll_deg(self, time_s):
        return math.degrees(math.atan(-_SWERVE_M / _SWERVE_S**2 * math.sin(time_s / _SWERVE_S) / 9.81))

    def picture(self, time_s, width_px):
        angles_deg = self.heading_deg(time_s), MOUNT_PITCH_DEG, self.roll_deg(time_s)
        camera = synthetic.Camera(
            *self.lat_lon(time_s), HEIGHT_M, *angles_deg, HFOV_DEG, width_px, width_px * 3 // 4
        )
        view = synthetic.render_view(self.ground, camera)
        noise = np.random.default_rng(round(time_s * 1000)).normal(0, 2, (*view.shape[:2], 1))
        return np.clip(0.8 * view + 25 + noise, 0, 255).astype(np.uint8)

    def film(self, path, fps, width_px, duration_s=DURATION_S):
        size_px = width_px, width_px * 3 // 4
        writer = cv2.VideoWriter(str(path), cv2.CAP_FFMPEG, cv2.VideoWriter.fourcc(*"mp4v"), fps, size_px)
        for time_s in np.arange(0, duration_s, 1 / fps):
            if not SHUTTER_S[0] < time_s < SHUTTER_S[1]:
                picture = self.picture(time_s, width_px)
            writer.write(picture[..., ::-1])
        writer.release()
        return path


def free_port(kind=socket.SOCK_DGRAM):
    with socket.socket(socket.AF_INET, kind) as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Autopilot:
    """A pymavlink peer on loopback. Its compass is 3 degrees out, and its own position may be spoofed.

    `receiver_m` gives, for a time, how far east of the truth its receiver is.
    """

    def __init__(self, aircraft, firmware, port, spoofed_m=0.0, receiver_m=lambda time_s: 0.0, armed=True):
        self._aircraft, self._firmware, self._port, self._spoofed_m = aircraft, firmware, port, spoofed_m
        self._receiver_m, self._mode = receiver_m, mavlink.MAV_MODE_FLAG_SAFETY_ARMED * armed
        self._codec = mavlink.MAVLink(None, srcSystem=7, srcComponent=1)
        self._origin = [round(degrees * 1e7) for degrees in aircraft.lat_lon(0)]
        self._replies = []
        self.socket = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        self.socket.bind(("127.0.0.1", 0))
        self.socket.setblocking(False)
        self.heard = []  # the time, and the message

    def report(self, time_s):
        aircraft, codec, boot_ms = self._aircraft, self._codec, round((time_s + 100) * 1000)

        def place(when_s, east_m):
            lon_deg, lat_deg, _ = _GEOD.fwd(*aircraft.lat_lon(when_s)[::-1], 90, east_m)
            return round(lat_deg * 1e7), round(lon_deg * 1e7)

        angles_rad = np.radians([aircraft.roll_deg(time_s), 0, aircraft.heading_deg(time_s) + 3])
        altitudes_mm = round((HOME_M + HEIGHT_M) * 1000), round(HEIGHT_M * 1000)
        east_cmps, north_cmps = np.rint(100 * aircraft.velocity_mps(time_s)).astype(int)
        course = round(math.hypot(east_cmps, north_cmps)), round(aircraft.heading_deg(time_s) * 100)
        received = place(time_s - RECEIVER_DELAY_S, self._receiver_m(time_s))
        messages = [
            codec.heartbeat_encode(mavlink.MAV_TYPE_FIXED_WING, FIRMWARES[self._firmware], self._mode, 0, 4),
            codec.attitude_encode(boot_ms, *angles_rad, 0, 0, 0),
            codec.global_position_int_encode(
                boot_ms, *place(time_s, self._spoofed_m), *altitudes_mm, north_cmps, east_cmps, 0, 0
            ),
            codec.gps_raw_int_encode(boot_ms * 1000, 3, *received, 0, 90, 90, *course, 14),
            codec.sys_status_encode(mavlink.MAV_SYS_STATUS_SENSOR_VISION_POSITION, *[0] * 12),
            codec.ahrs_encode(0, 0, 0, 0, 0, 0, 0),  # not in the common dialect
            *self._replies,
        ]
        self._replies = []
        self.socket.sendto(b"".join(message.pack(codec) for message in messages), ("127.0.0.1", self._port))

    def listen(self, time_s):
        while True:
            try:
                data = self.socket.recv(4096)
            except BlockingIOError:
                return
            for message in self._codec.parse_buffer(data) or ():
                self.heard.append((time_s, message))
                if message.get_type() == "COMMAND_LONG":
                    self._replies.append(self._codec.command_ack_encode(message.command, 0))
                    if message.param1 == mavlink.MAVLINK_MSG_ID_GPS_GLOBAL_ORIGIN:
                        self._replies.append(self._codec.gps_global_origin_encode(*self._origin, 0))

    def of_type(self, kind):
        return [(time_s, message) for time_s, message in self.heard if message.get_type() == kind]

    @property
    def texts(self):
        return [message.text.removeprefix("mapprep: ") for _, message in self.of_type("STATUSTEXT")]

    @property
    def vision_gaps_s(self):
        heard = self.of_type("VISION_POSITION_ESTIMATE")
        return [later - earlier for (earlier, _), (later, _) in pairwise(heard)]

    @property
    def positions(self):
        """Each position received, against the truth at that time."""
        claims = [
            (time_s, message, self._lat_lon(message.x, message.y), math.sqrt(message.covariance[0]))
            for time_s, message in self.of_type("VISION_POSITION_ESTIMATE")
            if not math.isnan(message.x)
        ] + [
            (time_s, message, (message.lat / 1e7, message.lon / 1e7), message.eph)
            for time_s, message in self.of_type("GLOBAL_POSITION_SENSOR")
        ]
        return [
            Position(time_s, *self._aircraft.offset_m(time_s, *place), stated_m, message)
            for time_s, message, place, stated_m in claims
        ]

    def _lat_lon(self, north_m, east_m):
        """On ArduPilot's sphere."""
        lat_deg, lon_deg = np.divide(self._origin, 1e7)
        north_deg, east_deg = np.degrees(np.divide((north_m, east_m), 6_378_100))
        return lat_deg + north_deg, lon_deg + east_deg / math.cos(math.radians(lat_deg + north_deg / 2))


@dataclass(frozen=True)
class Position:
    time_s: float
    east_m: float  # of the truth
    north_m: float
    stated_m: float
    message: object

    @property
    def error_m(self):
        return math.hypot(self.east_m, self.north_m)

    @property
    def is_wrong(self):
        return self.error_m > 3 * self.stated_m

    @property
    def lag_s(self):
        return -self.east_m / SPEED_MPS
