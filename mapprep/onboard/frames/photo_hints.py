"""What a photo's own tags say about height, attitude and field of view."""

from collections.abc import Mapping
from dataclasses import replace

from scipy.spatial.transform import Rotation

from .attitude import Attitude
from .frame import Hints
from .optics import horizontal_fov_deg
from .tags import PhotoTags

_MAX_YAW_DISAGREEMENT_DEG = 8.0
_FIXED_CAMERA_ANGLES = (("Yaw", "Pitch", "Roll"), ("Heading", "PitchAngle", "RollAngle"))  # Pix4D, senseFly


def hints_from_tags(tags: PhotoTags) -> Hints:
    """Everything but the position, which is a hint only when the user asks."""
    is_dji = "GimbalYawDegree" in tags.xmp or "FlightYawDegree" in tags.xmp
    sensefly_height_m = tags.xmp.get("Height") if "RollAngle" in tags.xmp else None
    return replace(
        dji_attitude(tags.xmp) if is_dji else _fixed_camera_attitude(tags.xmp),
        height_above_takeoff_m=tags.xmp.get("RelativeAltitude", sensefly_height_m),
        hfov_deg=horizontal_fov_deg(tags),
    )


def dji_attitude(xmp: Mapping[str, float]) -> Hints:
    """Either yaw can be wrong (a drifting gimbal, a panned camera), so where they differ both are kept."""
    gimbal = _gimbal_attitude(xmp)
    if "FlightYawDegree" not in xmp:
        return gimbal
    flight_deg = xmp["FlightYawDegree"] % 360
    if gimbal.heading_deg is None:
        return replace(gimbal, heading_deg=flight_deg)
    if abs((flight_deg - gimbal.heading_deg + 180) % 360 - 180) > _MAX_YAW_DISAGREEMENT_DEG:
        return replace(gimbal, other_headings_deg=(flight_deg,))
    return gimbal


def _gimbal_attitude(xmp: Mapping[str, float]) -> Hints:
    yaw_deg, pitch_deg, roll_deg = (xmp.get(f"Gimbal{axis}Degree") for axis in ("Yaw", "Pitch", "Roll"))
    if not (yaw_deg or pitch_deg or roll_deg):  # models that do not record the gimbal write three zeros
        return Hints()
    if yaw_deg is None or pitch_deg is None:
        return Hints(heading_deg=None if yaw_deg is None else yaw_deg % 360, pitch_deg=pitch_deg)
    # Looking down, the tags may show yaw and roll both turned by 180 degrees: only the rotation counts.
    return _as_hints(Attitude.from_gimbal(yaw_deg, pitch_deg, roll_deg or 0.0))


def _fixed_camera_attitude(xmp: Mapping[str, float]) -> Hints:
    """An airframe's angles, with a camera that looks down when it is level."""
    for yaw, pitch, roll in _FIXED_CAMERA_ANGLES:
        if {yaw, pitch, roll} <= xmp.keys():
            rotation = Rotation.from_euler("ZXY", [xmp[yaw], xmp[pitch], -xmp[roll]], degrees=True)
            return _as_hints(Attitude.from_rotation(rotation.as_matrix()))
    return Hints()


def _as_hints(attitude: Attitude) -> Hints:
    return Hints(heading_deg=attitude.heading_deg, pitch_deg=attitude.pitch_deg, roll_deg=attitude.roll_deg)
