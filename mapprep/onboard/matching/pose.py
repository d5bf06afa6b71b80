"""The camera's position and its uncertainty, from points matched between frame and ground."""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import leastsq

from ..frames.attitude import Attitude
from .fitting import Matches, fit_similarity
from .geometry import transform
from .hints import ASSUMED_FOCAL, PlaneHints

_MEASURED_TILT_SIGMA_DEG = 0.7  # a gimbal or an autopilot's attitude estimate
_UNMEASURED_TILT_SIGMA_DEG = 6.0  # a camera meant to point down
_FREE_TILT_SIGMA_DEG = 45.0
_VAGUE_TILT_DEG = 1.5  # as through a narrow lens: too uncertain to overrule a measurement
_SLOPE_SIGMA_DEG = 2.5
_HINTED_FOCAL_SIGMA = 0.03
_ASSUMED_FOCAL_SIGMA = 0.35
# Errors of neighbouring matches go together (roofs lean, mosaics warp), so they average out only so far.
_MOST_INDEPENDENT_MATCHES = 8
# Such errors imitate a slight tilt, so a measured one is held more firmly while the matches roughly agree.
_FIRMNESS_BY_SIGMAS = (1.5, 3.0), (4.0, 1.0)


@dataclass(frozen=True)
class Pose:
    position_m: np.ndarray  # (3,) plane coordinates
    attitude: Attitude
    focal: float
    sigma_m: float  # horizontal, on the worse axis


@dataclass(frozen=True)
class _Solution:
    parameters: np.ndarray  # x, y, z, heading, pitch, roll, log of the focal length
    covariance: np.ndarray
    misfit_m: float


def solve_pose(
    matches: Matches, depths_m: np.ndarray, hints: PlaneHints, gsd_m: float, is_thin: bool = False
) -> Pose:
    """`matches` go from frame to plane; `depths_m` is how far below the plane's origin each target lies.

    Level ground says little about tilt, and a degree of it moves the camera by 1.7 % of its height. So the
    hinted tilt, or straight down, stands unless the matches plainly contradict it. Thin matches can do that
    by chance, and then neither position is believed.
    """
    problem = _Problem(matches, depths_m, hints)
    free = problem.solve(problem.first_guess(), _FREE_TILT_SIGMA_DEG, noise_m=gsd_m)
    noise_m = math.hypot(free.misfit_m, 0.3 * gsd_m)
    free = problem.solve(free.parameters, _FREE_TILT_SIGMA_DEG, noise_m)

    tilt_sigma_deg = (
        (hints.tilt_sigma_deg or _MEASURED_TILT_SIGMA_DEG) if hints.tilt else _UNMEASURED_TILT_SIGMA_DEG
    )
    held = problem.solve(free.parameters, tilt_sigma_deg, noise_m)
    difference_deg = free.parameters[4:6] - problem.tilt_deg
    spread = free.covariance[4:6, 4:6] + tilt_sigma_deg**2 * np.eye(2)
    sigmas_apart = math.sqrt(abs(difference_deg @ np.linalg.solve(spread, difference_deg)))
    if hints.is_tilt_measured:
        firmness = float(np.interp(sigmas_apart, *_FIRMNESS_BY_SIGMAS))
        firm = problem.solve(held.parameters, tilt_sigma_deg / firmness, noise_m)
        held = replace(held, parameters=firm.parameters)
    chosen = free if sigmas_apart > (4.0 if hints.is_tilt_measured else 2.5) else held

    x, y, z, heading_deg, pitch_deg, roll_deg, log_focal = chosen.parameters.tolist()
    sigma_m = math.sqrt(np.linalg.eigvalsh(chosen.covariance[:2, :2])[-1])
    if not depths_m.any():  # without terrain, a slope passes for a tilt
        if not hints.is_tilt_measured:
            sigma_m = math.hypot(sigma_m, z * math.radians(_SLOPE_SIGMA_DEG))
        elif chosen is free:
            sigma_m = math.hypot(sigma_m, math.dist((x, y), held.parameters[:2]) / 2.5)
    is_vague = hints.is_tilt_measured and free.covariance[4:6, 4:6].trace() > _VAGUE_TILT_DEG**2
    if chosen is free and (is_thin or is_vague):
        apart_m = math.inf if hints.is_tilt_measured else math.dist((x, y), held.parameters[:2])
        sigma_m = max(sigma_m, apart_m)
    attitude = Attitude(heading_deg % 360, pitch_deg, roll_deg)
    return Pose(np.array([x, y, z]), attitude, math.exp(log_focal), sigma_m)


class _Problem:
    def __init__(self, matches: Matches, depths_m: np.ndarray, hints: PlaneHints) -> None:
        self._matches, self._depths_m, self._hints = matches, depths_m, hints
        self._shares = matches.weights / matches.weights.sum()
        self._focal = hints.focal or ASSUMED_FOCAL
        self.tilt_deg = np.array([hints.likely_tilt.pitch_deg, hints.likely_tilt.roll_deg])

    def first_guess(self) -> np.ndarray:
        rectified = transform(self._hints.to_level, self._matches.source)
        (cos, _, x), (sin, _, y), _ = fit_similarity(rectified, self._matches.target, self._shares)
        z = self._shares @ self._depths_m - math.hypot(cos, sin)
        return np.array([x, y, z, math.degrees(math.atan2(sin, cos)), *self.tilt_deg, math.log(self._focal)])

    def solve(self, start: np.ndarray, tilt_sigma_deg: float, noise_m: float) -> _Solution:
        independent = min(len(self._shares) / 2, _MOST_INDEPENDENT_MATCHES)
        weights = np.sqrt(self._shares * independent)[:, None] / noise_m
        focal_sigma = _HINTED_FOCAL_SIGMA if self._hints.focal else _ASSUMED_FOCAL_SIGMA

        priors = np.diag([0, 0, 0, 0, 1 / tilt_sigma_deg, 1 / tilt_sigma_deg, 1 / focal_sigma])[4:]
        expected = np.array([0, 0, 0, 0, *self.tilt_deg, math.log(self._focal)])

        def residuals(parameters: np.ndarray) -> np.ndarray:
            misses = (self._misses_m(parameters) * weights).ravel()
            return np.concatenate([misses, priors @ (parameters - expected)])

        def slopes(parameters: np.ndarray) -> np.ndarray:
            return np.vstack([(self._slopes(parameters) * weights).reshape(len(start), -1).T, priors])

        parameters = leastsq(
            residuals, start, Dfun=slopes, full_output=True, xtol=1e-5, ftol=1e-3, maxfev=30
        )[0]
        jacobian = slopes(parameters)
        misfit_m = math.sqrt(self._shares @ (self._misses_m(parameters) ** 2).mean(axis=1))
        covariance = np.linalg.inv(jacobian.T @ jacobian + 1e-12 * np.eye(len(start)))
        return _Solution(parameters, covariance, misfit_m)

    def _misses_m(self, parameters: np.ndarray) -> np.ndarray:
        """From each target to where the ray through its pixel reaches the target's depth."""
        _, rays, lengths_m = self._rays(parameters)
        return parameters[:2] + rays[:, :2] * lengths_m - self._matches.target

    def _slopes(self, parameters: np.ndarray) -> np.ndarray:
        """How each parameter moves each miss: (7, n, 2)."""
        camera, rays, lengths_m = self._rays(parameters)
        heading, leans = math.radians(parameters[3]), rays[:, :2] / rays[:, 2:]
        pivots = np.array([(0, 0, 1), camera[:, 0], (math.sin(heading), -math.cos(heading), 0)])
        changes = np.empty((4, *rays.shape))  # of the rays, by the three angles and the focal length
        changes[:3], changes[3] = np.cross(np.radians(pivots)[:, None], rays), camera[:, 2]
        slopes = np.empty((7, *leans.shape))
        slopes[:2], slopes[2] = np.eye(2)[:, None], -leans
        slopes[3:] = lengths_m * (changes[..., :2] - leans * changes[..., 2:])
        return slopes

    def _rays(self, parameters: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Frame to ray (3, 3), each pixel's ray (n, 3), and the multiple of it that reaches the ground."""
        camera = Attitude(*parameters[3:6]).rotation * (1, 1, math.exp(min(parameters[6], 10)))
        rays = self._matches.source @ camera[:, :2].T + camera[:, 2]
        return camera, rays, (self._depths_m[:, None] - parameters[2]) / rays[:, 2:]
