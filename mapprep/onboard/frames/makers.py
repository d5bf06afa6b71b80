"""How each maker's tags say where the camera pointed. Tags of one name mean different things."""

import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from .attitude import Attitude, turned
from .camera import MAX_MOUNT_TILT_DEG, UNMEASURED_TILT_SIGMA_DEG
from .frame import Hints
from .tags import PhotoTags

_MAX_YAW_DISAGREEMENT_DEG = 8.0
_USUAL_LEAN_DEG = 25.0
_AXES = "Yaw", "Pitch", "Roll"

Numbers = Mapping[str, float]


def _angles(xmp: Numbers, pattern: str) -> list[float] | None:
    names = [pattern.format(axis) for axis in _AXES]
    return [xmp[name] for name in names] if all(name in xmp for name in names) else None


def _as_hints(attitude: Attitude, sigma_deg: float | None = None) -> Hints:
    heading_deg, pitch_deg, roll_deg = attitude.heading_deg, attitude.pitch_deg, attitude.roll_deg
    return Hints(heading_deg=heading_deg, pitch_deg=pitch_deg, roll_deg=roll_deg, tilt_sigma_deg=sigma_deg)


def _airframe(yaw_deg: float, pitch_deg: float, roll_deg: float) -> np.ndarray:
    return turned("ZXY", yaw_deg, pitch_deg, -roll_deg)


def on_gimbal(xmp: Numbers, pattern: str, airframe_yaw: str) -> Hints:
    """Angles from north and the horizon. Either yaw can be wrong, so where they differ both are kept."""
    yaw_deg, pitch_deg, roll_deg = (xmp.get(pattern.format(axis)) for axis in _AXES)
    if not (yaw_deg or pitch_deg or roll_deg):  # models that do not record the gimbal write three zeros
        hints = Hints()
    elif yaw_deg is None or pitch_deg is None:
        hints = Hints(heading_deg=None if yaw_deg is None else yaw_deg % 360, pitch_deg=pitch_deg)
    else:  # looking down, the tags may show yaw and roll both turned by 180 degrees: only the rotation counts
        hints = _as_hints(Attitude.from_gimbal(yaw_deg, pitch_deg, roll_deg or 0.0))
    if (airframe_deg := xmp.get(airframe_yaw)) is None:
        return hints
    if hints.heading_deg is None:
        return replace(hints, heading_deg=airframe_deg % 360)
    differs = abs(math.remainder(airframe_deg - hints.heading_deg, 360)) > _MAX_YAW_DISAGREEMENT_DEG
    return replace(hints, other_headings_deg=(airframe_deg % 360,) * differs)


def _looking_down(xmp: Numbers, pattern: str, sigma_deg: float | None = None, unit_deg: float = 1) -> Hints:
    """An airframe's angles, with a camera that looks down when it is level: Pix4D's convention."""
    if not (angles := _angles(xmp, pattern)):
        return Hints()
    yaw_deg, pitch_deg, roll_deg = (angle * unit_deg for angle in angles)
    if abs(pitch_deg) > (
        _USUAL_LEAN_DEG if sigma_deg else MAX_MOUNT_TILT_DEG
    ):  # it may count from the horizon
        return Hints(heading_deg=yaw_deg % 360)
    return _as_hints(Attitude.from_rotation(_airframe(yaw_deg, pitch_deg, roll_deg)), sigma_deg)


def _sensefly(xmp: Numbers) -> Hints:
    names = dict(zip(_AXES, ("Heading", "PitchAngle", "RollAngle"), strict=True))
    hints = _looking_down({axis: xmp[name] for axis, name in names.items() if name in xmp}, "{}")
    return replace(hints, height_above_takeoff_m=xmp.get("Height"))


def _teal(xmp: Numbers) -> Hints:
    """The camera's angles are reported to count from the airframe. No maker's document says so."""
    platform, camera = _angles(xmp, "Platform{}"), _angles(xmp, "Camera{}")
    if not (platform and camera):
        return Hints()
    rotation = _airframe(*platform) @ Attitude.from_gimbal(*camera).rotation
    return _as_hints(Attitude.from_rotation(rotation), math.hypot(1, *platform[1:]))


def _heading_alone(xmp: Numbers) -> Hints:
    return Hints(heading_deg=xmp["Yaw"] % 360)


@dataclass(frozen=True)
class Convention:
    tag: str  # that shows it to be in use
    read: Callable[[Numbers], Hints]
    cameras: str = ""  # a pattern of the make and the model, where the tag alone does not tell


_DJI = partial(on_gimbal, pattern="Gimbal{}Degree", airframe_yaw="FlightYawDegree")
_PARROT = partial(on_gimbal, pattern="Camera{}Degree", airframe_yaw="DroneYawDegree")
_SKYDIO = partial(on_gimbal, pattern="CameraOrientationNED:{}", airframe_yaw="")
_ROUGHLY_DOWN = partial(_looking_down, sigma_deg=UNMEASURED_TILT_SIGMA_DEG)
FISHEYE_CUTS = r"parrot (disco|bebop)"  # any part of a fisheye's picture, straightened

# The first that fits is used.
_CONVENTIONS = (
    Convention("GimbalYawDegree", _DJI),  # also Autel
    Convention("FlightYawDegree", _DJI),
    Convention("CameraOrientationNED:Yaw", _SKYDIO),
    Convention("Yaw", lambda xmp: Hints(), "skydio"),  # its other angles count from the take-off heading
    Convention("CameraYawDegree", _PARROT),
    Convention("Yaw", _heading_alone, FISHEYE_CUTS),
    Convention("PlatformYaw", _teal),
    Convention("DLS:Yaw", partial(_ROUGHLY_DOWN, pattern="DLS:{}", unit_deg=180 / math.pi)),  # MicaSense
    Convention("RollAngle", _sensefly),
    Convention("Yaw", partial(_looking_down, pattern="{}"), "flir|sensefly|sentera|parrot sequoia"),
    Convention("Yaw", partial(_ROUGHLY_DOWN, pattern="{}")),
)


def attitude_hints(tags: PhotoTags) -> Hints:
    fitting = (one for one in _CONVENTIONS if one.tag in tags.xmp and re.search(one.cameras, tags.camera))
    return next((one.read(tags.xmp) for one in fitting), Hints())
