"""A camera: what it sees, and how it sits on the aircraft. The models are stored as JSON in packages."""

import math
from typing import Annotated, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from .attitude import STRAIGHT_DOWN_DEG, Attitude, focal_length, turned

MAX_MOUNT_TILT_DEG = 60.0
UNMEASURED_TILT_SIGMA_DEG = 6.0  # how far an aircraft in ordinary flight is from level

_SAME_CAMERA_RATIO = 1.25  # between focal lengths; undistorting changes one by less

Side = Annotated[int, Field(ge=16, le=50_000)]


class _Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False, extra="forbid")


class Lens(_Frozen):
    """OpenCV's intrinsics, in pixels of the picture size that was calibrated."""

    width_px: Side
    height_px: Side
    fx: float = Field(gt=0)
    fy: float = Field(gt=0)
    cx: float
    cy: float
    distortion: tuple[float, ...] = ()
    fisheye: bool = False

    @model_validator(mode="after")
    def _check(self) -> Self:
        counts = (4,) if self.fisheye else (0, 4, 5, 8, 12, 14)
        if len(self.distortion) not in counts:
            raise ValueError(f"the number of distortion coefficients must be one of {counts}")
        if not (0.25 < self.cx / self.width_px < 0.75 and 0.25 < self.cy / self.height_px < 0.75):
            raise ValueError("the principal point is far from the picture's centre; check the picture size")
        return self


class Mount(_Frozen):
    """Where the camera points when the aircraft is level and faces north, in the frames table's angles."""

    pitch_deg: float = STRAIGHT_DOWN_DEG  # -70 looks 20 degrees ahead of straight down
    yaw_deg: float = Field(default=0.0, ge=-360, le=360)  # of the image's top, clockwise from the nose
    roll_deg: float = 0.0
    gimbal: bool = False  # it keeps this tilt when the aircraft pitches and banks

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.level_attitude.off_nadir_deg > MAX_MOUNT_TILT_DEG + 1e-6:
            raise ValueError(
                f"the camera must point within {MAX_MOUNT_TILT_DEG:g} degrees of straight down, "
                "which is a pitch of -90"
            )
        return self

    @property
    def level_attitude(self) -> Attitude:
        return Attitude(self.yaw_deg, self.pitch_deg, self.roll_deg)

    def camera_attitude(self, yaw_deg: float, pitch_deg: float, roll_deg: float) -> Attitude:
        """From the aircraft's heading, pitch (nose up) and roll (right wing down)."""
        angles_deg = [yaw_deg, 0.0, 0.0] if self.gimbal else [yaw_deg, pitch_deg, -roll_deg]
        return Attitude.from_rotation(turned("ZXY", *angles_deg) @ self.level_attitude.rotation)


class Camera(_Frozen):
    name: str = Field(max_length=200)
    hfov_deg: float = Field(ge=1, le=170)  # across the picture's width, after any undistortion
    width_px: Side = 640
    height_px: Side = 480
    thermal: bool = False
    lens: Lens | None = None  # None: its pictures are taken to be free of distortion
    mount: Mount | None = None  # None: not stated. In flight that means fixed and straight down

    @property
    def known_aspect(self) -> float | None:
        """Height over width; None for a bare field of view, whose size is only a default."""
        return self.height_px / self.width_px if self.lens or self.name in PRESETS else None

    def is_contradicted_by(self, hfov_deg: float | None) -> bool:
        """Whether a frame with this field of view must come from another camera."""
        ratio = focal_length(hfov_deg or self.hfov_deg) / focal_length(self.hfov_deg)
        return abs(math.log(ratio)) >= math.log(_SAME_CAMERA_RATIO)

    def footprint_m(self, height_m: float) -> tuple[float, float]:
        """Width and length of level ground seen straight down."""
        width_m = 2 * height_m * math.tan(math.radians(self.hfov_deg) / 2)
        return width_m, width_m * self.height_px / self.width_px


def _preset(name: str, hfov_deg: float, width_px: int, height_px: int, thermal: bool) -> Camera:
    return Camera(name=name, hfov_deg=hfov_deg, width_px=width_px, height_px=height_px, thermal=thermal)


# From the makers' stated angles or focal lengths; the matcher allows for the few percent they are off.
PRESETS = {
    camera.name: camera
    for camera in (
        _preset("dji-m3t-thermal", 49.4, 640, 512, True),
        _preset("dji-m30t-thermal", 49.4, 640, 512, True),
        _preset("dji-m4t-thermal", 35.8, 640, 512, True),
        _preset("dji-m2ea-thermal", 46.2, 640, 512, True),
        _preset("dji-h20t-thermal", 32.2, 640, 512, True),
        _preset("dji-h30t-thermal", 36.0, 1280, 1024, True),
        _preset("flir-boson-640-50", 50.0, 640, 512, True),
        _preset("flir-boson-640-32", 32.0, 640, 512, True),
        _preset("flir-boson-640-24", 24.0, 640, 512, True),
        _preset("dji-mavic-3", 71.5, 5280, 3956, False),
        _preset("dji-mini-2", 70.6, 4000, 3000, False),
        _preset("dji-phantom-4-pro", 73.7, 5472, 3648, False),
        _preset("pi-camera-2", 62.2, 3280, 2464, False),
        _preset("pi-camera-3", 66.0, 4608, 2592, False),
        _preset("pi-camera-3-wide", 102.0, 4608, 2592, False),
    )
}
