"""One pose from many hypotheses: the mixture's mean, and a spread that leaves no likely explanation out."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ...frames.attitude import Attitude
from ..hints import PlaneHints
from ..measure.survey import Survey
from ..terrain import GroundPlane
from . import hypotheses, model
from .hypotheses import Hypotheses, hypotheses_for
from .solving import Solutions, solve

# A fix is wrong beyond both this and three sigma. An unlikely explanation adds little to a variance however
# far off it lies. So where more than `LEFT_OUT` of the mixture lies further, three sigma must reach out too.
WRONG_M = 10.0
LEFT_OUT = 0.003
# A short reach falls short of real errors, and a long one overshoots; fitted to `benchmarks.pose`.
_REACH_SHARE, _REACH_MARGIN_M = 0.8, 5.0
_ALL_WELL = 0.5  # the chance of no fault, above which nothing is taken to disagree

_WORTH_MENTION, SURE = 0.15, 0.9  # the chance that a hint is wrong
_RADII = np.repeat(np.arange(0.25, 5, 0.5), 8)  # a lattice over a normal distribution, and each point's share
_LATTICE = _RADII * np.array([np.cos(_AZIMUTHS := np.arange(len(_RADII)) * 2.4), np.sin(_AZIMUTHS)])
_SHARES = _RADII * np.exp(-(_RADII**2) / 2) / (_RADII * np.exp(-(_RADII**2) / 2)).sum()


@dataclass(frozen=True)
class Doubt:
    """A hint that the frame contradicts, unless something else explains it."""

    hint: str  # focal, height, pitch, roll or heading
    stated: float  # in degrees, or as a logarithm
    seen: float  # if this hint is the one at fault
    chance: float  # that it is


@dataclass(frozen=True)
class Pose:
    position_m: np.ndarray  # (2,) plane coordinates
    covariance_m2: np.ndarray  # (2, 2)
    height_m: float  # above the ground under the camera
    height_sigma_m: float
    attitude: Attitude
    doubts: tuple[Doubt, ...]
    misfit: float  # of the best explanation, in standard deviations; about 2 is usual

    @property
    def sigma_m(self) -> float:
        """On the worse axis."""
        return math.sqrt(np.linalg.eigvalsh(self.covariance_m2)[-1])


def solve_pose(seen: Survey, hints: PlaneHints, plane: GroundPlane | None = None) -> Pose:
    """`plane` is the terrain model's, where there is one."""
    cases = hypotheses_for(hints, seen, plane)
    solutions = solve(seen, cases, plane.depth_below_m if plane else 0.0)
    chances = solutions.chances
    camera = chances @ solutions.cameras
    apart = solutions.cameras - camera
    covariance = np.tensordot(chances, solutions.covariances + apart[:, None] * apart[..., None], 1)
    covariance_m2, log_height = covariance[:2, :2], _seen_log_height(cases, solutions)
    height_m, height_share = math.exp(log_height), math.sqrt(covariance[2, 2] + (camera[2] - log_height) ** 2)
    # Where nothing disagrees, two faults would have to cancel. No frame could show that, so none pays for it.
    no_fault = chances[cases.faults == 0].sum()
    covered = chances * (cases.faults < 2) if no_fault > _ALL_WELL else chances
    if reach_m := _reach_m(covered, apart[:, :2], solutions.covariances[:, :2, :2]):
        least_sigma_m = (_REACH_SHARE * reach_m + _REACH_MARGIN_M) / 3
        covariance_m2 = covariance_m2 * max(1, least_sigma_m**2 / np.linalg.eigvalsh(covariance_m2)[-1])
    heading_deg, pitch_deg, roll_deg = (chances @ solutions.unknowns[:, model.ANGLES]).tolist()
    doubts = [
        *(_doubts(cases, solutions) if no_fault < 1 - SURE else ()),
        *_heading_doubts(hints, heading_deg),
    ]
    return Pose(
        camera[:2],
        covariance_m2,
        height_m,
        math.exp(max(log_height, camera[2])) * height_share,
        Attitude(heading_deg % 360, pitch_deg, roll_deg),
        tuple(doubt for doubt in doubts if doubt.chance > _WORTH_MENTION),
        solutions.misfit,
    )


def _seen_log_height(cases: Hypotheses, solutions: Solutions) -> float:
    """By the stated field of view, unless that is surely wrong, so that it does not just repeat the hint."""
    chances = solutions.chances * ~cases.doubted.get("focal", np.False_)
    weights = chances if chances.sum() > 1 - SURE else solutions.chances
    return float(np.average(solutions.cameras[:, 2], weights=weights))


def _reach_m(chances: np.ndarray, apart_m: np.ndarray, covariances_m2: np.ndarray) -> float:
    """The radius that holds all but `LEFT_OUT` of the mixture; zero if that is within `WRONG_M`."""
    distances_m = np.linalg.norm(apart_m[..., None] + np.linalg.cholesky(covariances_m2) @ _LATTICE, axis=1)
    weights, is_far = np.outer(chances / chances.sum(), _SHARES), distances_m > WRONG_M
    if (far := weights[is_far].sum()) <= LEFT_OUT:
        return 0.0
    nearer = 1 - LEFT_OUT / far
    return float(np.quantile(distances_m[is_far], nearer, weights=weights[is_far], method="inverted_cdf"))


def _doubts(cases: Hypotheses, solutions: Solutions) -> Iterator[Doubt]:
    values = np.column_stack([solutions.unknowns, solutions.cameras[:, 2]])
    means = np.append(cases.means, cases.log_height)
    usual = np.append(cases.sigmas[0], cases.log_height_sigmas[0])
    for name, hint, column in (
        ("pitch", "tilt", model.TILT.start),
        ("roll", "tilt", model.TILT.start + 1),
        ("focal", "focal", model.LOG_FOCAL),
        ("height", "height", -1),
    ):
        chances = solutions.chances * cases.doubted.get(hint, False)
        if chance := float(chances.sum()):
            seen = float(chances @ values[:, column]) / chance
            if abs(seen - means[column]) > 3 * usual[column]:
                yield Doubt(name, float(means[column]), seen, chance)


def _heading_doubts(hints: PlaneHints, heading_deg: float) -> Iterator[Doubt]:
    """The picture fixes the heading far better than any hint, so these cases need no fit of their own."""
    if hints.headings_deg:
        excess_deg = min(
            (math.remainder(heading_deg - said_deg, 360) for said_deg in hints.headings_deg), key=abs
        )
        right, wrong = (
            case.chance / case.sigma * math.exp(-((excess_deg / case.sigma) ** 2) / 2)
            for case in hypotheses.HEADING_DEG
        )
        yield Doubt("heading", heading_deg - excess_deg, heading_deg, wrong / (right + wrong))
