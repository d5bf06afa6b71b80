"""Where a frame is expected without looking at it: at the last velocity, and as the hints have changed."""

import math

import numpy as np

from .motion import Motion, Shot
from .pacing import Pace
from .patch import CENTRE, HEADING, NO_STEP, SHAPE, Step, Tilt, camera_in_patch, homography_of

# One standard deviation each; chosen from what aircraft and their sensors do.
_SPEED_MPS, _ACCELERATION_MPS2, _SPEED_ERROR_MPS = 17.0, 2.0, 0.5
_TURN_DPS, _COMPASS_DEG = 25.0, 1.5
_CLIMB_MPS, _ALTIMETER_SHARE = 3.0, 0.015
_SLOPE_DEG, _SLOPE_DEG_PER_WIDTH = 6.0, 3.0
_GIMBAL_DEG, _SWING_DEG, _UNKNOWN_TILT_DEG = 0.6, 5.0, 15.0
GATE_SIGMAS = 4.0  # no aircraft moves further from what is expected


def first_motion(shot: Shot) -> Motion:
    hint_sigma_deg = (shot.hints.tilt_sigma_deg or 0) if shot.hints.tilt else _UNKNOWN_TILT_DEG
    return Motion(shot, NO_STEP, Tilt(shot.tilt_deg, (_SLOPE_DEG**2 + hint_sigma_deg**2) * np.eye(2)))


def coasted(latest: Motion, shot: Shot, pace: Pace, width_m: float) -> Motion:
    """`width_m` is about that of a patch."""
    elapsed_s = shot.time_s - latest.shot.time_s
    flown = np.zeros(2) if pace.velocity is None else pace.velocity * elapsed_s
    turn, turn_sigma = turn_of(latest.shot, shot)
    change = tilt_change(latest, shot, math.hypot(*flown), turn)
    tilt = Tilt(
        latest.tilt.angles_deg + change.angles_deg, latest.tilt.covariance_deg2 + change.covariance_deg2
    )
    height = camera_in_patch(latest.tilt.angles_deg, latest.shot.hints.likely_focal)[1]
    later_height = camera_in_patch(tilt.angles_deg, shot.hints.likely_focal)[1]
    climb, climb_sigma = _climb(latest.shot, shot, height * width_m)

    lie, sigmas = np.zeros((2, 4))
    lie[SHAPE] = climb + math.log(height / later_height), turn
    sigmas[SHAPE] = (
        math.hypot(climb_sigma, math.radians(_SLOPE_DEG) * math.hypot(*flown) / height),
        turn_sigma,
    )
    camera = Motion(shot, NO_STEP, tilt).camera
    lie[CENTRE] = latest.camera + flown - homography_of(lie)[:2, :2] @ camera
    by_tilt = height * math.radians(math.sqrt(change.covariance_deg2.max()))
    by_turn = math.hypot(*camera) * min(1, sigmas[HEADING])
    sigmas[CENTRE] = math.hypot(_unseen_m(pace, shot.time_s, elapsed_s) / width_m, by_tilt, by_turn)
    return Motion(shot, latest.step.then(Step(lie, np.diag(sigmas**2), is_measured=False)), tilt)


def tilt_change(earlier: Motion, later: Shot, flown: float, turn: float) -> Tilt:
    """Of what the hints leave unexplained, a mount's error turns with the aircraft and a slope does not."""
    hints, elapsed_s = later.hints, later.time_s - earlier.shot.time_s
    is_measured = np.array([hints.is_tilt_measured, hints.is_tilt_measured and hints.roll_deg is not None])
    sigmas_deg = np.where(is_measured, _GIMBAL_DEG, _SWING_DEG * min(1, elapsed_s) ** 0.5)
    turned_deg = math.dist(earlier.tilt.angles_deg, earlier.shot.tilt_deg) * math.sin(turn / 2) * math.sqrt(2)
    variances_deg2 = sigmas_deg**2 + _SLOPE_DEG_PER_WIDTH**2 * flown + turned_deg**2
    return Tilt(later.tilt_deg - earlier.shot.tilt_deg, np.diag(variances_deg2))


def _climb(earlier: Shot, later: Shot, height_m: float) -> tuple[float, float]:
    """The change in the height's logarithm, and its sigma. A hint that leaps is a sensor's fault."""
    sigma = math.hypot(_CLIMB_MPS * (later.time_s - earlier.time_s) / height_m, _ALTIMETER_SHARE)
    before_m, after_m = ([*shot.hints.heights_m, 0][0] for shot in (earlier, later))
    if min(before_m, after_m) > 0 and abs(climb := math.log(after_m / before_m)) < GATE_SIGMAS * sigma:
        return climb, _ALTIMETER_SHARE
    return 0.0, sigma


def turn_of(earlier: Shot, later: Shot) -> tuple[float, float]:
    """In radians, with its sigma."""
    if earlier.hints.headings_deg and later.hints.headings_deg:
        turn_deg = math.remainder(later.hints.headings_deg[0] - earlier.hints.headings_deg[0], 360)
        return math.radians(turn_deg), math.radians(_COMPASS_DEG)
    return 0.0, math.radians(_TURN_DPS * (later.time_s - earlier.time_s))


def _unseen_m(pace: Pace, time_s: float, elapsed_s: float) -> float:
    """The sigma that this step adds. Steps coasted in a row share one error of velocity."""
    unseen_s = time_s - pace.seen_s
    sigma_mps = _SPEED_ERROR_MPS + pace.doubt_mps + _ACCELERATION_MPS2 * (unseen_s + pace.span_s / 2) / 2
    sigma_mps = _SPEED_MPS if pace.velocity is None else min(_SPEED_MPS, sigma_mps)
    # Another sensor may be spoofed at any moment, so it narrows nothing, and three sigma reach back from it.
    sigma_mps += pace.change_mps / 3
    return sigma_mps * math.sqrt((unseen_s**2 - (unseen_s - elapsed_s) ** 2) * (2 - elapsed_s / unseen_s))
