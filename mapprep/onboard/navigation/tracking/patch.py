"""A frame's patch of ground, and how one patch lies in another or on the map.

Patch coordinates are right and back from the ground under the image's centre, in the frame's widths there.
A lie is four numbers: where that centre is, the logarithm of the width, and the heading in radians.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from ...frames.attitude import rotations

CENTRE, LOG_WIDTH, HEADING, SHAPE = slice(0, 2), 2, 3, slice(2, 4)
STILL = np.zeros(4)
USUAL_WIDTH_M = 100.0  # where nothing says otherwise
_AS_ANGLES = np.eye(2, 3, 1)  # puts a heading of zero before a pitch and a roll


def homography_of(lie: np.ndarray) -> np.ndarray:
    """(..., 4) -> (..., 3, 3), from the patch to whatever it lies in."""
    factor = np.exp(lie[..., LOG_WIDTH] + 1j * lie[..., HEADING])
    homography = np.zeros((*factor.shape, 3, 3))
    homography[..., 0, 0] = homography[..., 1, 1] = factor.real
    homography[..., 0, 1], homography[..., 1, 0] = -factor.imag, factor.imag
    homography[..., :2, 2], homography[..., 2, 2] = lie[..., CENTRE], 1
    return homography


def composed(outer: np.ndarray, inner: np.ndarray) -> np.ndarray:
    """How a patch lies, given its lie in another patch and that one's (..., 4) lies."""
    centres = homography_of(outer)[..., :2, :] @ np.append(inner[CENTRE], 1)
    return np.concatenate([centres, outer[..., SHAPE] + inner[SHAPE]], axis=-1)


def inverted(lie: np.ndarray) -> np.ndarray:
    return np.append(np.linalg.inv(homography_of(lie))[:2, 2], -lie[SHAPE])


def wrapped(differences: np.ndarray) -> np.ndarray:
    """Differences of lies, with the headings' within half a turn."""
    turns = np.round(differences[..., HEADING:] / math.tau)
    return differences - math.tau * turns * np.eye(4)[HEADING]


def frames_to_patch(tilts_deg: np.ndarray, focal: float) -> np.ndarray:
    """(..., 2) pitch and roll against the ground -> (..., 3, 3)."""
    angles_deg = tilts_deg @ _AS_ANGLES
    rays = rotations(angles_deg.reshape(-1, 3)).reshape(*angles_deg.shape, 3) * (1, 1, focal)
    descent = np.maximum(rays[..., 2:, 2:], 0.05 * focal)  # a poor guess may point at the sky
    aside = rays[..., :2, :] - rays[..., :2, 2:] / descent * rays[..., 2:, :]
    return np.concatenate([aside * np.sqrt(descent**3 / focal), rays[..., 2:, :]], axis=-2) / descent


def camera_in_patch(tilt_deg: np.ndarray, focal: float) -> tuple[np.ndarray, float]:
    """The point under the camera, and the camera's height, in widths."""
    axis = rotations(tilt_deg @ _AS_ANGLES)[:, 2] * focal
    descent = max(axis[2], 0.05 * focal)
    height = math.sqrt(descent**3 / focal)
    return -axis[:2] / descent * height, height


@dataclass(frozen=True)
class Step:
    """How a frame's patch lies in an earlier one's."""

    lie: np.ndarray  # (4,)
    covariance: np.ndarray  # (4, 4)
    is_measured: bool = True  # else it was coasted
    cut_chance: float = 0.0  # that the recording has jumped to another place

    @property
    def length(self) -> float:
        return math.hypot(*self.lie[CENTRE])

    @property
    def sigma(self) -> float:
        return math.sqrt(self.covariance[CENTRE, CENTRE].trace() / 2)

    def then(self, later: "Step") -> "Step":
        """For steps so short that their errors simply add."""
        return replace(
            later, lie=composed(self.lie, later.lie), covariance=self.covariance + later.covariance
        )

    def reversed(self) -> "Step":
        back = inverted(self.lie)
        slopes = -np.eye(4)
        slopes[CENTRE, CENTRE] = -homography_of(back)[:2, :2]
        slopes[CENTRE, SHAPE] = -np.array([[back[0], -back[1]], [back[1], back[0]]])
        return replace(self, lie=back, covariance=slopes @ self.covariance @ slopes.T)


NO_STEP = Step(STILL, np.zeros((4, 4)))


@dataclass(frozen=True)
class Tilt:
    """The camera's pitch and roll against the ground's plane: the hints, their error and the slope."""

    angles_deg: np.ndarray  # (2,)
    covariance_deg2: np.ndarray  # (2, 2)


def block_diagonal(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    between = np.zeros((len(first), len(second)))
    return np.block([[first, between], [between.T, second]])
