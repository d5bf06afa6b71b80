"""A frame, and the hints that came with it."""

import math
from dataclasses import astuple, dataclass, field, replace
from numbers import Real
from pathlib import Path
from typing import Any, Self

from .camera import Camera, Lens


@dataclass(frozen=True)
class PositionPrior:
    """A circle that the camera is known to be in."""

    lat_deg: float
    lon_deg: float
    radius_m: float


@dataclass(frozen=True)
class Hints:
    """What the aircraft knew. None means unknown, and any value may be wrong.

    The angles are those of `Attitude`. At pitch -90 the camera looks straight down and the
    image's top points along `heading_deg`. Roll is about the horizontal axis along the heading, right side
    down: the aircraft's bank.
    """

    height_m: float | None = None  # above the ground
    height_above_takeoff_m: float | None = None
    heading_deg: float | None = None  # clockwise from true north
    other_headings_deg: tuple[float, ...] = ()  # from sensors that disagree with `heading_deg`
    pitch_deg: float | None = None
    roll_deg: float | None = None
    hfov_deg: float | None = None
    prior: PositionPrior | None = None
    tilt_sigma_deg: float | None = None  # of pitch and roll, where they are less sure than a sensor's
    camera_aspect: float | None = None  # height over width of the camera whose field of view is given
    is_calibrated: bool = False  # the field of view and the centre are from a lens calibration
    velocity_mps: tuple[float, float] | None = None  # east and north; never one that comes from these fixes

    def with_camera(self, camera: Camera) -> Self:
        known = camera.known_aspect
        return replace(self, hfov_deg=camera.hfov_deg, camera_aspect=known, is_calibrated=bool(camera.lens))

    def without_nan(self) -> Self:
        """Autopilots and data frames write NaN for unknown."""
        unknown: dict[str, Any] = {
            name: None
            for name, value in vars(self).items()
            if isinstance(value, Real) and not math.isfinite(value)
        }
        if self.prior and not all(map(math.isfinite, astuple(self.prior))):
            unknown["prior"] = None
        if self.velocity_mps is not None and not all(map(math.isfinite, self.velocity_mps)):
            unknown["velocity_mps"] = None
        others_deg = tuple(filter(math.isfinite, self.other_headings_deg))
        return replace(self, other_headings_deg=others_deg, **unknown)


@dataclass(frozen=True)
class Frame:
    name: str  # as the user wrote it; it is repeated in the fixes table
    path: Path
    hints: Hints = field(default_factory=Hints)
    time_s: float | None = None
    gnss_lat_lon_deg: tuple[float, float] | None = None  # what the aircraft recorded: a truth, not a hint
    in_video: bool = False  # `path` is a video, and `time_s` the place in it
    lens: Lens | None = None  # its distortion must be removed before `hints` hold
    source: Path | None = None  # the table or video that listed it; only frames of one source form a track
    page: int = 0  # of a file with several pictures
    taken_s: float | None = None  # a photo's Unix time, by the camera's clock and often in no stated zone
