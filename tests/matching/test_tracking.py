from dataclasses import replace
from unittest import mock

import numpy as np
import pytest

import mapprep
from mapprep.onboard.frames.frame import PositionPrior
from mapprep.onboard.matching.decide import Refusal
from mapprep.onboard.navigation.fix import Carried, Fix, NoFix
from mapprep.onboard.navigation.tracking import Tracker
from mapprep.synthetic import generate_landscape
from tests.matching.flying import camera_at, error_m, hints_of, open_built, photo, with_blank_strip

SPEED_MPS = 15.0


def eastward(ground, from_m, count, every_s=0.4, south_m=200):
    return [
        camera_at(ground, from_m + n * every_s * SPEED_MPS, south_m, heading_deg=90) for n in range(count)
    ]


def fly(tracker, ground, cameras, every_s=0.4, start_s=0.0, **changes):
    return [
        tracker.update(photo(ground, camera, n), hints_of(camera, **changes), start_s + n * every_s)
        for n, camera in enumerate(cameras)
    ]


def assert_none_wrong(results, cameras):
    for result, camera in zip(results, cameras, strict=True):
        if isinstance(result, Fix):
            assert error_m(result, camera) < max(3, 3 * result.sigma_m)
        elif isinstance(result, Carried):
            assert error_m(result, camera) < 3 * result.sigma_m


def test_a_first_fix_waits_for_confirmation(ground, locator):
    tracker, cameras = Tracker(locator), eastward(ground, 150, 10)
    results = fly(tracker, ground, cameras)
    assert results[0] == NoFix(Refusal.UNCONFIRMED)
    assert all(isinstance(result, Fix) for result in results[3:])
    assert_none_wrong(results, cameras)
    assert tracker.velocity_mps == pytest.approx((SPEED_MPS, 0), abs=1)


def test_crosses_blank_ground_carried_and_recovers(ground, locator):
    cameras = eastward(ground, 340, 45, every_s=0.5)
    results = fly(Tracker(locator), ground, cameras, every_s=0.5)
    middle = results[20:26]
    assert all(isinstance(result, Carried) for result in middle)
    assert all(np.diff([result.sigma_m for result in middle]) > 0)
    assert isinstance(results[-1], Fix)
    assert_none_wrong(results, cameras)


def test_no_slow_search_holds_up_a_position_that_is_being_carried(ground, locator):
    tracker, cameras = Tracker(locator), eastward(ground, 150, 18, every_s=0.2)
    assert isinstance(fly(tracker, ground, cameras[:4], every_s=0.2)[-1], Fix)
    random = np.random.default_rng(0)
    with mock.patch.object(locator.matcher, "inquire", side_effect=AssertionError("a full search")):
        for number, camera in enumerate(cameras[4:16], 4):
            cloud = random.normal(200, 2, (256, 320)).astype(np.float32)
            assert isinstance(tracker.update(cloud, hints_of(camera), number * 0.2), Carried)
        results = fly(tracker, ground, cameras[16:], every_s=0.2, start_s=3.2)
    assert isinstance(results[-1], Fix)
    assert_none_wrong(results, cameras[16:])


def test_motion_carries_the_position_where_the_map_is_no_help(ground, locator):
    """The camera sees detail that the map lacks, and turns there, so the last velocity would miss."""
    detailed = replace(ground, rgb=ground.rgb.copy())
    detailed.rgb[:, 715:985] = generate_landscape(5, 162, 400, gsd_m=0.6).rgb[: len(ground.rgb)]
    cameras = eastward(ground, 360, 26) + [
        camera_at(ground, 510, 200 + 6 * n, heading_deg=90) for n in range(1, 9)
    ]
    results = fly(Tracker(locator), detailed, cameras)
    assert isinstance(results[-1], Carried)
    assert error_m(results[-1], cameras[-1]) < 6
    assert_none_wrong(results, cameras)


def test_one_frame_from_elsewhere_is_no_jump_but_a_run_of_them_is(ground, locator):
    here, there = eastward(ground, 100, 8), eastward(ground, 660, 12, every_s=0.1)
    cameras = here[:5] + there[:1] + here[6:] + there
    results = fly(Tracker(locator), ground, cameras)
    assert [type(result) for result in results[4:9]] == [Fix, Carried, Fix, Fix, Carried]
    assert error_m(results[-1], cameras[-1]) < 2
    assert isinstance(results[-1], Fix)


def test_frames_that_do_not_overlap_confirm_each_other(ground, locator):
    cameras = eastward(ground, 80, 4, every_s=6.5)
    results = fly(Tracker(locator), ground, cameras, every_s=6.5)
    assert [type(result) for result in results] == [NoFix, Fix, Fix, Fix]
    assert_none_wrong(results, cameras)


def test_a_prior_never_confirms_and_a_false_one_is_outgrown(ground, locator):
    cameras = eastward(ground, 150, 14)
    right = PositionPrior(cameras[0].lat_deg, cameras[0].lon_deg, 10)
    assert fly(Tracker(locator), ground, cameras[:1], prior=right) == [NoFix(Refusal.UNCONFIRMED)]
    spoofed = camera_at(ground, 680, 200)
    results = fly(
        Tracker(locator), ground, cameras, prior=PositionPrior(spoofed.lat_deg, spoofed.lon_deg, 30)
    )
    assert isinstance(results[-1], Fix)
    assert_none_wrong(results, cameras)


def test_a_flight_off_the_map_gets_no_position(locator):
    other = with_blank_strip(generate_landscape(11, 420, 200, gsd_m=0.6))
    results = fly(Tracker(locator), other, eastward(other, 80, 30, south_m=100))
    assert {type(result) for result in results} == {NoFix}


def test_time_running_back_starts_a_new_flight(ground, locator):
    tracker, cameras = Tracker(locator), eastward(ground, 150, 4)
    assert isinstance(fly(tracker, ground, cameras)[-1], Fix)
    assert fly(tracker, ground, cameras[:1]) == [NoFix(Refusal.UNCONFIRMED)]


def test_twin_ground_confirms_neither(ground, tmp_path):
    part = ground.rgb[180:480, 100:600]
    twice = replace(ground, rgb=np.vstack([part, part]))
    with open_built(twice, tmp_path) as stored:
        results = fly(Tracker(mapprep.Locator(stored)), twice, eastward(twice, 70, 20, south_m=90))
    assert {type(result) for result in results} == {NoFix}
