"""Where a gimbal points. ArduPilot reports a servo gimbal's joint angles as if they were from the horizon."""

import math
from typing import Any

import cv2
import numpy as np
from pymavlink.dialects.v20 import common as mavlink

from ..frames.attitude import Attitude, turned
from .timing import Reading, Series

_NORTH_EAST_DOWN_TO_PLANE = np.array([[0, 1, 0], [-1, 0, 0], [0, 0, 1]])
_CAMERA_TO_GIMBAL = np.array([[0, 0, 1], [1, 0, 0], [0, 1, 0]])
_FROM_NORTH = mavlink.GIMBAL_DEVICE_FLAGS_YAW_IN_EARTH_FRAME | mavlink.GIMBAL_DEVICE_FLAGS_YAW_LOCK
_SWING_DEG = 2.0
_PROOFS, _SWINGS_TO_ACQUIT = 2, 20


class Gimbal:
    """Its job is to hold the camera still. Angles that swing against the airframe's are its joints'."""

    def __init__(self, reach_s: float) -> None:
        self._stated, self._jointed = Series(reach_s, degrees=True), Series(reach_s, degrees=True)
        self._before: np.ndarray | None = None  # the tilt of the airframe, and by each reading
        self._swings = self._proofs = 0
        self._may_be_servo = False

    def __bool__(self) -> bool:
        return bool(self._stated)

    def receive(self, message: Any, airframe_deg: np.ndarray, time_s: float, by_ardupilot: bool) -> None:
        """`airframe_deg` is its yaw, pitch and roll."""
        if not 0.5 < math.hypot(*message.q) < 2:
            return
        turn = _rotation_of(*message.q)
        yaw_deg, pitch_deg, roll_deg = airframe_deg
        in_vehicle_frame = message.flags & mavlink.GIMBAL_DEVICE_FLAGS_YAW_IN_VEHICLE_FRAME
        from_north = message.flags & _FROM_NORTH and not in_vehicle_frame
        stated = _angles_deg(turn) - (yaw_deg if from_north else 0.0, 0, 0)
        jointed = _angles_deg(turned("YXZXY", pitch_deg, roll_deg, *np.degrees(_joints(turn))))
        self._stated.add(time_s, *stated)
        self._jointed.add(time_s, *jointed)
        self._may_be_servo = by_ardupilot
        self._compare(np.array([airframe_deg[1:], stated[1:], jointed[1:]]))

    def at(self, time_s: float) -> tuple[Reading | None, float]:
        """The camera's heading from the nose, pitch and roll; and how far off the tilt may be, in degrees."""
        stated, jointed = self._stated.at(time_s), self._jointed.at(time_s)
        if not (stated and jointed and self._may_be_servo):
            return stated, 0.0
        if self._proofs >= _PROOFS:
            return jointed, 0.0
        is_known = self._swings >= _SWINGS_TO_ACQUIT
        return stated, 0.0 if is_known else math.dist(stated.values[1:], jointed.values[1:])

    def _compare(self, tilts_deg: np.ndarray) -> None:
        if self._before is not None:
            by_airframe, as_stated, as_joints = np.linalg.norm(tilts_deg - self._before, axis=1)
            if by_airframe < _SWING_DEG:
                return
            self._swings += bool(as_stated > 1e-3)  # a servo at its stop stands dead still
            self._proofs += bool(as_joints < as_stated / 4 and as_stated > by_airframe / 2)
            if self._swings % _SWINGS_TO_ACQUIT == 0 and self._proofs < _PROOFS:
                self._proofs = 0  # a pilot may tilt the camera against the airframe by chance
        self._before = tilts_deg


def _rotation_of(w: float, *xyz: float) -> np.ndarray:
    """From a quaternion."""
    sine = math.hypot(*xyz)
    return cv2.Rodrigues(np.array(xyz) * 2 * math.atan2(sine, w) / (sine or 1))[0]


def _angles_deg(turn: np.ndarray) -> np.ndarray:
    camera = Attitude.from_rotation(_NORTH_EAST_DOWN_TO_PLANE @ turn @ _CAMERA_TO_GIMBAL)
    return np.array([camera.heading_deg, camera.pitch_deg, camera.roll_deg])


def _joints(packed: np.ndarray) -> tuple[float, float, float]:
    """Pan, roll and pitch in radians, from the airframe outwards. They were packed as yaw, pitch and roll."""
    # Straight down, pan and roll cannot be told apart. Most such gimbals do not pan.
    across = packed[2, 1:] if math.hypot(*packed[2, 1:]) > 1e-4 else (-packed[1, 2], packed[1, 1])
    roll = math.remainder(math.atan2(*across), math.pi)
    unrolled = packed @ turned("X", -math.degrees(roll))
    return math.atan2(-unrolled[0, 1], unrolled[1, 1]), roll, math.atan2(-unrolled[2, 0], unrolled[2, 2])
