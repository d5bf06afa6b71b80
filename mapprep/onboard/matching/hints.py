"""What the aircraft knew, in the matcher's terms."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..frames.attitude import STRAIGHT_DOWN_DEG, Attitude
from .geometry import ground_homography, ground_width_m, transform

ASSUMED_FOCAL = 0.87  # 60 degrees across
STEEPEST_TILT_DEG = 60.0

_MEASURED_WITHIN_DEG = 2.0


@dataclass(frozen=True)
class Circle:
    centre_m: tuple[float, float]  # plane coordinates
    radius_m: float


@dataclass(frozen=True)
class PlaneHints:
    """Hints in the matcher's terms: headings from grid north, positions on the plane."""

    headings_deg: tuple[float, ...] = ()
    heights_m: tuple[float, ...] = ()  # several where the terrain makes it uncertain
    pitch_deg: float | None = None
    roll_deg: float | None = None
    tilt_sigma_deg: float | None = None  # where the tilt was not measured
    focal: float | None = None  # in image widths
    prior: Circle | None = None
    is_reshaped: bool = False  # the picture's shape is not that of the camera whose field of view was given
    is_cropped: bool = False  # so the lens's axis may be far from its centre
    off_centre: float = 0.0  # in image widths: where uneven bars put that axis, if they hide the picture
    velocity_mps: tuple[float, float] | None = None  # right and back, by the first heading

    @cached_property
    def tilt(self) -> Attitude | None:
        """None also for a camera said to face the horizon: some drones record zeros whatever it does."""
        if self.pitch_deg is None:
            return None
        tilt = Attitude(0.0, self.pitch_deg, self.roll_deg or 0.0)
        return tilt if tilt.off_nadir_deg <= STEEPEST_TILT_DEG else None

    @property
    def is_tilt_measured(self) -> bool:
        return self.tilt is not None and (self.tilt_sigma_deg or 0) <= _MEASURED_WITHIN_DEG

    @cached_property
    def to_level(self) -> np.ndarray:
        """Frame to level ground, for a camera at unit height above the origin and facing north."""
        return ground_homography(self.likely_tilt, self.likely_focal, 1.0)

    @property
    def likely_focal(self) -> float:
        return self.focal or ASSUMED_FOCAL

    @property
    def likely_tilt(self) -> Attitude:
        bank_deg = self.roll_deg if self.roll_deg and abs(self.roll_deg) < STEEPEST_TILT_DEG else 0.0
        return self.tilt or Attitude(0.0, STRAIGHT_DOWN_DEG, bank_deg)

    def as_found(self, frame_to_plane: np.ndarray) -> "PlaneHints":
        """With the heading and the scale at which a frame lies so on the plane."""
        level_to_plane = frame_to_plane @ np.linalg.inv(self.to_level)
        (east, south), *_ = np.diff(transform(level_to_plane, np.array([[0, 0], [0, -0.1]])), axis=0)
        return replace(
            self,
            focal=self.likely_focal,
            headings_deg=(math.degrees(math.atan2(east, -south)),),
            heights_m=(ground_width_m(frame_to_plane) / ground_width_m(self.to_level),),
        )

    def mirrored(self, axis_deg: float) -> "PlaneHints":
        """For the frame's mirror image, over ground that is symmetric about this axis or its diagonals."""
        headings_deg = [2 * axis_deg - self.headings_deg[0] + turn_deg for turn_deg in range(0, 360, 90)]
        return replace(self, headings_deg=tuple(headings_deg), roll_deg=self.roll_deg and -self.roll_deg)
