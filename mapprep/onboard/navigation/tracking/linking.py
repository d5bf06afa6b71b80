"""The step between two frames, and the camera's tilt in each, from the points that they share."""

import math
from dataclasses import dataclass

import numpy as np

from ...matching.geometry import transform
from .flow import PIXEL
from .patch import CENTRE, Step, Tilt, block_diagonal, frames_to_patch, homography_of

LEAST_POINTS = 12
_TOLERANCES = PIXEL * np.array([6.0, 2.5, 1.5])  # one for each round
_LEAST_INLIER_SHARE = 0.4
_LEAST_NOISE = 0.25 * PIXEL
_WITNESSES = 16  # relief and the lens move neighbouring points alike, so more than these add nothing
# For each width flown, since the ground is no plane and the lens no pinhole.
_DRIFT = np.array([0.008, 0.008, 0.006, 0.004])
_NUDGES = np.vstack([np.zeros(8), np.diag([1e-5] * 4 + [1e-3] * 4)])
_LIE, _EARLIER, _LATER = slice(0, 4), slice(4, 6), slice(6, 8)


@dataclass(frozen=True)
class FrameLink:
    step: Step
    tilt: Tilt  # of the later frame
    to_earlier: np.ndarray  # between frame coordinates


def link_of(
    points: tuple[np.ndarray, np.ndarray],
    lie: np.ndarray,
    earlier: Tilt,
    change: Tilt,
    focals: tuple[float, float],
) -> FrameLink | None:
    """`points` and `focals` are the earlier frame's, then the later's. `change` is that expected in the tilt.

    Ground that is nearer at one side of the picture passes faster there, so motion shows the tilt itself.
    """
    if len(points[0]) < LEAST_POINTS:
        return None
    expected = np.concatenate([lie, earlier.angles_deg, earlier.angles_deg + change.angles_deg])
    tilts = np.kron(np.ones((2, 2)), earlier.covariance_deg2) + np.kron(
        [[0, 0], [0, 1]], change.covariance_deg2
    )
    prior, unknowns = block_diagonal(np.eye(4), np.linalg.inv(tilts)), expected.copy()
    for tolerance in _TOLERANCES:
        tried = unknowns + _NUDGES
        to_patch, from_later = _homographies(tried, focals)
        misses = transform(np.linalg.inv(to_patch) @ from_later, points[1]) - points[0]
        errors = np.linalg.norm(misses[0], axis=1)
        weights = 1 / (1 + (errors / tolerance) ** 2) ** 2
        noise = np.average(errors**2, weights=weights) / 2 + _LEAST_NOISE**2
        weights = np.repeat(weights / noise * min(1, _WITNESSES / weights.sum()), 2)
        slopes = (misses[1:] - misses[0]).reshape(8, -1) / _NUDGES.sum(axis=0)[:, None]
        covariance = np.linalg.inv(slopes * weights @ slopes.T + prior)
        unknowns += covariance @ (prior @ (expected - unknowns) - slopes * weights @ misses[0].ravel())
    is_inlier = errors < _TOLERANCES[-1]
    if is_inlier.sum() < max(LEAST_POINTS, _LEAST_INLIER_SHARE * len(errors)):
        return None
    to_patch, from_later = _homographies(unknowns, focals)
    drift = np.diag(_DRIFT**2) * math.hypot(*unknowns[CENTRE])
    return FrameLink(
        Step(unknowns[_LIE], covariance[_LIE, _LIE] + drift),
        Tilt(unknowns[_LATER], covariance[_LATER, _LATER]),
        np.linalg.inv(to_patch) @ from_later,
    )


def _homographies(unknowns: np.ndarray, focals: tuple[float, float]) -> tuple[np.ndarray, np.ndarray]:
    """From each of the two frames to the earlier one's patch."""
    later = homography_of(unknowns[..., _LIE]) @ frames_to_patch(unknowns[..., _LATER], focals[1])
    return frames_to_patch(unknowns[..., _EARLIER], focals[0]), later
