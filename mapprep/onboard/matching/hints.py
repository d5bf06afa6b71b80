"""What the aircraft knew, in the matcher's terms."""

from dataclasses import dataclass

import numpy as np

from ..frames.attitude import STRAIGHT_DOWN_DEG, Attitude
from .geometry import ground_homography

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

    @property
    def tilt(self) -> Attitude | None:
        """None also for a camera said to face the horizon: some drones record zeros whatever it does."""
        if self.pitch_deg is None:
            return None
        tilt = Attitude(0.0, self.pitch_deg, self.roll_deg or 0.0)
        return tilt if tilt.off_nadir_deg <= STEEPEST_TILT_DEG else None

    @property
    def is_tilt_measured(self) -> bool:
        return self.tilt is not None and (self.tilt_sigma_deg or 0) <= _MEASURED_WITHIN_DEG

    @property
    def to_level(self) -> np.ndarray:
        """Frame to level ground, for a camera at unit height above the origin and facing north."""
        return ground_homography(self.likely_tilt, self.focal or ASSUMED_FOCAL, 1.0)

    @property
    def likely_tilt(self) -> Attitude:
        bank_deg = self.roll_deg if self.roll_deg and abs(self.roll_deg) < STEEPEST_TILT_DEG else 0.0
        return self.tilt or Attitude(0.0, STRAIGHT_DOWN_DEG, bank_deg)
