"""Where a camera points, and how far it magnifies."""

import math
from dataclasses import dataclass
from functools import reduce

import cv2
import numpy as np

STRAIGHT_DOWN_DEG = -90.0


@dataclass(frozen=True)
class Attitude:
    """Where a camera points. Roll is about the horizontal axis along the heading, right side down.

    Unlike a gimbal's angles these have no singularity when looking down: there, roll is a sideways tilt.
    """

    heading_deg: float
    pitch_deg: float = STRAIGHT_DOWN_DEG
    roll_deg: float = 0.0

    @classmethod
    def from_rotation(cls, camera_to_plane: np.ndarray) -> "Attitude":
        (right_x, *_), (right_y, *_), (right_z, down_z, forward_z) = camera_to_plane
        tangents = (right_y, right_x), (down_z, forward_z), (right_z, math.hypot(right_x, right_y))
        heading_deg, tilt_deg, roll_deg = (math.degrees(math.atan2(*one)) for one in tangents)
        return cls(heading_deg % 360, tilt_deg + STRAIGHT_DOWN_DEG, roll_deg)

    @classmethod
    def from_gimbal(cls, yaw_deg: float, pitch_deg: float, roll_deg: float) -> "Attitude":
        """From yaw, pitch and roll applied in that order, with roll about the optical axis."""
        return cls.from_rotation(turned("ZXZ", yaw_deg, pitch_deg - STRAIGHT_DOWN_DEG, roll_deg))

    @property
    def rotation(self) -> np.ndarray:
        """Camera (right, down, forward) to plane."""
        return rotations(np.array([self.heading_deg, self.pitch_deg, self.roll_deg]))

    @property
    def off_nadir_deg(self) -> float:
        return math.degrees(math.acos(np.clip(self.rotation[2, 2], -1, 1)))


def turned(axes: str, *angles_deg: float) -> np.ndarray:
    """The rotation by each angle about its axis, X, Y or Z, as the turns before have left that axis."""
    vectors = np.eye(3)[["XYZ".index(axis) for axis in axes]] * np.radians(angles_deg)[:, None]
    return reduce(np.matmul, (cv2.Rodrigues(vector)[0] for vector in vectors))


def rotations(angles_deg: np.ndarray) -> np.ndarray:
    """(3,) or (n, 3) heading, pitch and roll -> the rotation of each `Attitude`."""
    # Written out because a pose needs hundreds.
    angles = np.radians(angles_deg - (0, STRAIGHT_DOWN_DEG, 0)).T
    (cz, cx, cy), (sz, sx, sy) = np.cos(angles), np.sin(angles)
    columns = [
        [cz * cy, sz * cy, sy],
        [-cz * sy * sx - sz * cx, -sz * sy * sx + cz * cx, cy * sx],
        [-cz * sy * cx + sz * sx, -sz * sy * cx - cz * sx, cy * cx],
    ]
    return np.array(columns).T


def focal_length(hfov_deg: float) -> float:
    """In image widths."""
    return 0.5 / math.tan(math.radians(hfov_deg) / 2)
