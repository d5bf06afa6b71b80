"""The pose model alone, on exact homographies."""

import math
from dataclasses import replace

import numpy as np
import pytest

from mapprep.onboard.frames.attitude import Attitude
from mapprep.onboard.matching.geometry import ground_homography, transform
from mapprep.onboard.matching.hints import PlaneHints
from mapprep.onboard.matching.measure.survey import Survey
from mapprep.onboard.matching.policy import POLICY
from mapprep.onboard.matching.pose import model
from mapprep.onboard.matching.pose.mixture import solve_pose
from mapprep.onboard.matching.terrain import GroundPlane

ANCHORS = np.array([(-0.3, -0.25), (0.3, -0.25), (0.3, 0.25), (-0.3, 0.25)])
HEIGHT_M = 120.0


def seen_from(attitude, focal=0.9, sigma_m=0.3):
    """Level ground, from above the origin."""
    points_m = np.vstack([transform(ground_homography(attitude, focal, HEIGHT_M), ANCHORS), (0, 0)])
    covariance_m2 = np.diag(np.repeat([sigma_m, HEIGHT_M], [8, 2]) ** 2)
    return Survey(ANCHORS, points_m, covariance_m2, 0.003, np.empty(0), np.empty(0))


def hinted(pitch_deg, focal=0.9, **others):
    return PlaneHints((30.0,), (HEIGHT_M,), pitch_deg, 0.0, focal=focal, **others)


def test_the_model_sees_level_ground_as_a_homography_does():
    attitude, focal = Attitude(217, -71, 12), 1.2
    to_ground = ground_homography(attitude, focal, HEIGHT_M)
    unknowns = np.zeros(model.UNKNOWNS)
    unknowns[model.ANGLES], unknowns[model.LOG_FOCAL] = (217, -71, 12), math.log(focal)
    unknowns[model.MIDDLE] = transform(to_ground, np.zeros((1, 2)))[0]
    unknowns[model.LOG_SCALE] = math.log(HEIGHT_M / math.cos(math.radians(attitude.off_nadir_deg)) / focal)
    [predicted] = model.predict(unknowns[None], ANCHORS, 0.0)
    assert predicted[:8] == pytest.approx(transform(to_ground, ANCHORS).ravel())
    assert predicted[model.CAMERA] == pytest.approx([0, 0, math.log(HEIGHT_M)], abs=1e-9)


@pytest.mark.parametrize("pitch_deg", [-90, -65])
def test_when_nothing_disagrees_sigma_is_tight(pitch_deg):
    pose = solve_pose(seen_from(Attitude(30, pitch_deg, 0)), hinted(pitch_deg))
    assert pose.position_m == pytest.approx([0, 0], abs=0.2)
    assert (pose.height_m, pose.attitude.pitch_deg) == pytest.approx((HEIGHT_M, pitch_deg), abs=0.3)
    assert pose.sigma_m < 2
    assert pose.doubts == ()


def test_a_tilt_against_the_hint_may_be_a_wrong_hint_or_a_slope():
    pose = solve_pose(seen_from(Attitude(0, -82, 0)), hinted(-90))
    over_slope_m = (0, -HEIGHT_M * math.sin(math.radians(8)))  # to the north, where the camera's axis lands
    assert max(math.hypot(*pose.position_m), math.dist(pose.position_m, over_slope_m)) < 3 * pose.sigma_m < 25
    assert pose.covariance_m2[1, 1] > 3 * pose.covariance_m2[0, 0]


def test_terrain_settles_which():
    pose = solve_pose(seen_from(Attitude(30, -82, 0)), hinted(-90), GroundPlane(np.zeros(2), 0.0))
    without = solve_pose(seen_from(Attitude(30, -82, 0)), hinted(-90))
    assert math.hypot(*pose.position_m) < 0.7 * math.hypot(*without.position_m)
    assert pose.sigma_m < 0.8 * without.sigma_m
    [doubt] = pose.doubts
    assert (doubt.hint, doubt.seen) == ("pitch", pytest.approx(-82, abs=1))
    assert doubt.chance > 0.95


def test_enough_tilt_shows_the_focal_length():
    pose = solve_pose(seen_from(Attitude(30, -55, 0), focal=1.3), hinted(-55))
    assert math.hypot(*pose.position_m) < min(3, pose.sigma_m)
    assert math.exp(next(one.seen for one in pose.doubts if one.hint == "focal")) == pytest.approx(1.3, 0.05)


def test_what_no_camera_could_see_has_a_large_misfit():
    seen = seen_from(Attitude(30, -90, 0))
    flipped = replace(seen, points_m=seen.points_m * (1, -1))
    assert solve_pose(seen, hinted(-90)).misfit < 1
    assert not POLICY.is_useful(solve_pose(flipped, hinted(-90)), 1e4)


@pytest.mark.parametrize(("focal", "sigma_m"), [(0.9, 2.5), (2.0, 0.4)], ids=["thin matches", "narrow lens"])
@pytest.mark.parametrize("error_deg", [12, 25])
def test_a_frame_that_can_barely_test_a_wrong_tilt_says_so(focal, sigma_m, error_deg):
    pose = solve_pose(seen_from(Attitude(30, error_deg - 90, 0), focal, sigma_m), hinted(-90, focal))
    assert math.hypot(*pose.position_m) < 3 * pose.sigma_m
