"""What may be true of each hint and of the ground, and how likely each case is before the frame is seen.

The values were set on seeds 0 to 2 of `benchmarks.pose`, from what sensors and land are known to do.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..fitting import fit_homography
from ..geometry import attitude_over_level, centre_jacobian, centre_of, ground_homography, translation
from ..hints import PlaneHints
from ..measure.survey import Survey
from ..terrain import GroundPlane
from . import model


@dataclass(frozen=True)
class Case:
    chance: float
    sigma: float


# Of each hint, the first case is that it is roughly right. In the others it is plainly wrong.
TILT_DEG = Case(0.7, 0.65), Case(0.29, 5.0), Case(0.01, 25.0)  # a gimbal; a mount set by eye; nonsense
LOG_FOCAL = Case(0.8, 0.02), Case(0.2, 0.3)  # a zoom, a crop, or the diagonal's angle
LOG_FOCAL_IF_RESHAPED = Case(0.55, 0.02), Case(0.45, 0.3)
LOG_HEIGHT = Case(0.9, 0.05), Case(0.1, 0.4)  # above the take-off point, or in feet
HEADING_DEG = Case(0.9, 4.0), Case(0.1, 90.0)

# Without the hint.
_ANY_TILT_DEG = Case(0.75, 6.0), Case(0.25, 25.0)  # from straight down
_ANY_LOG_FOCAL = (Case(1.0, 0.35),)
_ANY_LOG_HEIGHT = (Case(1.0, 1e3),)

_SLOPE_DEG = Case(0.77, 0.7), Case(0.08, 3.0), Case(0.15, 9.0)  # on each axis: level, gentle and steep
_SLOPE_OVER_TERRAIN_DEG = (Case(1.0, 1.5),)  # a 30 m surface model has trees and roofs in it
# Where the ground rolls, its plane is seldom level. Hills are in the units of `Survey.hills`.
_SLOPE_PER_HILLS, _HILLS_ON_LEVEL = 2.0, 0.02
_SURVEY_ERROR = Case(0.9, 1.0), Case(0.1, 2.5)  # times what it states: a seam in the map, or false matches

_PRINCIPAL_POINT_SIGMA = 0.003  # in image widths
_CROPPED_PRINCIPAL_POINT_SIGMA = 0.07
_FREE_SIGMA = 1e4


@dataclass(frozen=True)
class Hypotheses:
    """Every combination of cases, k in all."""

    chances: np.ndarray  # (k,)
    means: np.ndarray  # (UNKNOWNS,)
    as_seen: np.ndarray  # likewise, but with the tilt that the frame shows: another place to start from
    sigmas: np.ndarray  # (k, UNKNOWNS)
    log_height: float
    log_height_sigmas: np.ndarray  # (k,)
    survey_sigmas: np.ndarray  # (k,)
    doubted: dict[str, np.ndarray]  # for each hint that was given: (k,) bool, where it is plainly wrong
    faults: np.ndarray  # (k,): how many of its cases are not the first


def hypotheses_for(hints: PlaneHints, seen: Survey, plane: GroundPlane | None) -> Hypotheses:
    tilts: Sequence[Case] = _ANY_TILT_DEG
    if hints.tilt:
        stated_deg = hints.tilt_sigma_deg or TILT_DEG[0].sigma
        tilts = [Case(TILT_DEG[0].chance, stated_deg), *_widened(TILT_DEG[1:], stated_deg)]
    focals = (LOG_FOCAL_IF_RESHAPED if hints.is_reshaped else LOG_FOCAL) if hints.focal else _ANY_LOG_FOCAL
    log_heights = np.log([height_m for height_m in hints.heights_m if height_m > 0])
    heights = _widened(LOG_HEIGHT, log_heights.std()) if log_heights.size else _ANY_LOG_HEIGHT
    factors = tilts, focals, heights, _slopes_deg(seen, plane), _SURVEY_ERROR
    numbers = np.indices([len(cases) for cases in factors]).reshape(len(factors), -1)
    chances, (tilt_deg, focal, height, slope_deg, error) = np.stack(
        [
            np.array([(one.chance, one.sigma) for one in cases])[number].T
            for cases, number in zip(factors, numbers, strict=True)
        ],
        axis=1,
    )

    sigmas = np.full((numbers.shape[1], model.UNKNOWNS), _FREE_SIGMA)
    sigmas[:, model.TILT], sigmas[:, model.LOG_FOCAL] = tilt_deg[:, None], focal
    for_shape = _CROPPED_PRINCIPAL_POINT_SIGMA if hints.is_cropped else _PRINCIPAL_POINT_SIGMA
    sigmas[:, model.PRINCIPAL_POINT] = math.hypot(for_shape, hints.off_centre / 2)
    sigmas[:, model.SLOPE] = np.radians(slope_deg[:, None])
    given = {"tilt": hints.tilt, "focal": hints.focal, "height": hints.focal and log_heights.size}
    doubted = {name: number > 0 for name, number in zip(given, numbers, strict=False) if given[name]}
    log_height = float(log_heights.mean()) if log_heights.size else 0.0
    means, as_seen = _starts(hints, seen, plane)
    return Hypotheses(
        chances.prod(axis=0),
        means,
        as_seen,
        sigmas,
        log_height,
        height,
        error,
        doubted,
        np.count_nonzero(numbers, axis=0),
    )


def _slopes_deg(seen: Survey, plane: GroundPlane | None) -> list[Case]:
    cases = _SLOPE_OVER_TERRAIN_DEG if plane else _SLOPE_DEG
    level, *steeper = _widened(cases, math.degrees(_SLOPE_PER_HILLS * seen.hills))
    smoothness = math.exp(-(min(seen.hills / _HILLS_ON_LEVEL, 10) ** 2) / 2)
    return [Case(level.chance * smoothness, level.sigma), *steeper]


def _widened(cases: Sequence[Case], sigma: float) -> list[Case]:
    return [Case(one.chance, math.hypot(one.sigma, sigma)) for one in cases]


def _starts(hints: PlaneHints, seen: Survey, plane: GroundPlane | None) -> np.ndarray:
    """(2, UNKNOWNS): with the hinted tilt, and with the frame's own. Each fits the survey at its middle."""
    focal, middle, points_m = hints.likely_focal, seen.anchors.mean(axis=0), seen.points_m[:4]
    origin_m, spread_m = points_m.mean(axis=0), points_m.std(axis=0).max()
    to_unit = fit_homography(seen.anchors, (points_m - origin_m) / spread_m, np.ones(4))
    to_plane = translation(*origin_m) @ np.diag([spread_m, spread_m, 1]) @ to_unit
    own, from_middle = attitude_over_level(to_plane, focal), to_plane @ translation(*middle)

    unknowns = np.zeros((2, model.UNKNOWNS))
    unknowns[:, model.MIDDLE], unknowns[:, model.LOG_FOCAL] = centre_of(from_middle), math.log(focal)
    unknowns[:, model.SLOPE] = plane.slope if plane else 0
    for start, tilt in zip(unknowns, (hints.likely_tilt, own), strict=True):
        to_level = ground_homography(replace(tilt, heading_deg=0), focal, 1) @ translation(*middle)
        (a, b), (c, d) = centre_jacobian(from_middle) @ np.linalg.inv(centre_jacobian(to_level))
        start[model.ANGLES] = math.degrees(math.atan2(c - b, a + d)), tilt.pitch_deg, tilt.roll_deg
        start[model.LOG_SCALE] = math.log(math.sqrt(abs(a * d - b * c)) / abs(to_level[2, 2]))
    # Headings are averaged, so they must not lie a whole turn apart.
    unknowns[0, model.HEADING] += 360 * round(np.diff(unknowns[:, model.HEADING])[0] / 360)
    return unknowns
