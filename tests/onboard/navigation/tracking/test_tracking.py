from concurrent.futures import Future
from dataclasses import replace
from pathlib import Path
from unittest import mock

import cv2
import numpy as np
import pytest

import mapprep
from mapprep.onboard.frames.frame import Frame, PositionPrior
from mapprep.onboard.matching.decide import Refusal
from mapprep.onboard.matching.measure.evidence import Peak
from mapprep.onboard.matching.policy import POLICY
from mapprep.onboard.navigation.fix import Carried, Fix, NoFix
from mapprep.onboard.navigation.fixes_table import LocatedFrame, fixes_row
from mapprep.onboard.navigation.tracking import History, Tracker, at_once, scout
from mapprep.onboard.navigation.tracking.patch import camera_in_patch
from mapprep.synthetic import generate_landscape
from mapprep.synthetic.noise import smooth_noise
from tests.onboard.flying import camera_at, error_m, hints_of, open_built, photo, with_blank_strip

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


def over_the_blank_strip(ground, locator, said_mps):
    """Braking from 15 to 6 m/s where there is nothing to see."""
    speeds_mps = np.clip(15 - 1.5 * (np.arange(30) - 19), 6, 15)
    east_m = 340 + 0.5 * (np.cumsum(speeds_mps) - speeds_mps / 2)
    cameras, tracker = (
        [camera_at(ground, one, 200, 60, heading_deg=70) for one in east_m],
        Tracker(locator, at_once(locator.matcher), trust_hints=True),
    )
    results = [
        tracker.update(photo(ground, camera, n), hints_of(camera, velocity_mps=said_mps(n, speed_mps)), n / 2)
        for n, (camera, speed_mps) in enumerate(zip(cameras, speeds_mps, strict=True))
    ]
    assert isinstance(results[-1], Carried)
    assert_none_wrong(results, cameras)
    return error_m(results[-1], cameras[-1]), results[-1].sigma_m, tracker.velocity_mps


def test_another_sensors_velocity_steers_a_carried_position_unless_the_pictures_contradicted_it(
    ground, locator
):
    unaided = over_the_blank_strip(ground, locator, lambda n, speed_mps: None)
    aided_m, sigma_m, velocity_mps = over_the_blank_strip(
        ground, locator, lambda n, speed_mps: (speed_mps, 0)
    )
    assert aided_m < unaided[0] / 3
    assert sigma_m > unaided[1] / 2
    assert velocity_mps == pytest.approx((6, 0), abs=1)
    assert over_the_blank_strip(ground, locator, lambda n, speed_mps: (speed_mps, n + 8)) == unaided


def test_a_velocity_that_is_spoofed_in_mid_flight_never_outweighs_the_pictures(ground, locator):
    tracker, cameras = Tracker(locator), eastward(ground, 100, 9, every_s=1)
    fly(tracker, ground, cameras[:4], every_s=1, velocity_mps=(SPEED_MPS, 0))
    results = fly(tracker, ground, cameras[4:], every_s=1, start_s=4, velocity_mps=(SPEED_MPS, 60))
    assert {type(result) for result in results} == {Fix}
    assert_none_wrong(results, cameras[4:])


def test_only_the_near_ground_of_an_oblique_frame_is_scored(ground, locator):
    def reach_m(pitch_deg):
        tracker, camera = Tracker(locator), camera_at(ground, 200, 300, 50, pitch_deg=pitch_deg)
        fly(tracker, ground, [camera])
        motion = tracker._filter.motion
        width_m = 50 / camera_in_patch(motion.tilt.angles_deg, motion.shot.hints.focal)[1]
        return width_m * np.linalg.norm(motion.outline - motion.camera, axis=1).max()

    assert reach_m(-90) == pytest.approx(50 * np.tan(np.radians(30)) * np.hypot(1, 0.8), rel=0.03)
    assert reach_m(-45) == pytest.approx(1.75 * 50, rel=0.03)


def test_a_frame_that_no_longer_fits_its_keyframe_is_linked_through_the_one_before(ground, locator):
    """The ground's look changes from frame to frame, as it does low among buildings."""
    looks = [smooth_noise(np.random.default_rng(n), ground.rgb.shape, 4) for n in range(10)]
    cameras, tracker = eastward(ground, 150, 8, every_s=0.2), Tracker(locator, trust_hints=True)
    for n, camera in enumerate(cameras):
        rgb = np.dstack([np.uint8(128 + 20 * sum(looks[n : n + 3]).clip(-6, 6))] * 3)
        fly(tracker, replace(ground, rgb=rgb), [camera], start_s=n * 0.2)
        assert n == 0 or tracker._filter.motion.step.is_measured
        assert n == 0 or np.hypot(
            *tracker._filter.odometer.pace(tracker._filter.motion).velocity
        ) * 115 == pytest.approx(SPEED_MPS, rel=0.2)


def test_a_yaw_in_a_hover_under_a_wrong_tilt_is_not_taken_for_flight(ground, locator):
    headings_deg = 90, 90, 90, 150, 210, 210, 210, 210
    cameras = [camera_at(ground, 200, 200, heading_deg=one, pitch_deg=-81) for one in headings_deg]
    results = fly(Tracker(locator), ground, cameras, every_s=1, pitch_deg=-90)
    assert {type(result) for result in results[1:]} == {Fix}
    assert_none_wrong(results, cameras)


def test_a_live_camera_never_waits_for_a_search(ground, locator):
    errands, cameras = [], eastward(ground, 150, 24, every_s=0.2)

    def dispatch(errand):
        errands.append((errand, report := Future()))
        return report

    tracker = Tracker(locator, dispatch)
    assert {type(result) for result in fly(tracker, ground, cameras[:5], every_s=0.2)} == {NoFix}
    [(errand, report)] = errands
    report.set_result(scout(locator.matcher, errand))  # a second late, about the first frame
    assert isinstance(fly(tracker, ground, cameras[5:8], every_s=0.2, start_s=1.0)[0], Fix)
    with mock.patch.object(locator.matcher, "inquire", side_effect=AssertionError("a search")):
        for number, camera in enumerate(cameras[8:20], 8):
            cloud = np.random.default_rng(number).normal(200, 2, (256, 320)).astype(np.float32)
            assert isinstance(tracker.update(cloud, hints_of(camera), number * 0.2), Carried)
    results = []
    for number in range(20, 24):
        results += fly(tracker, ground, [cameras[number]], start_s=number * 0.2)
        if not (report := errands[-1][1]).done():
            report.set_result(scout(locator.matcher, errands[-1][0]))
    assert isinstance(results[0], Carried) and isinstance(results[-1], Fix)
    assert_none_wrong(results, cameras[20:])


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
    assert [type(result) for result in results[4:9]] == [Fix, NoFix, Fix, Fix, NoFix]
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


@pytest.mark.parametrize(("every_s", "black_frames"), [(0.2, 0), (1.0, 0), (0.2, 7)])
def test_a_cut_never_carries_the_old_place_on_or_the_new_one_back(ground, region, every_s, black_frames):
    cameras = eastward(ground, 100, 5 + black_frames, every_s) + eastward(ground, 660, 5, every_s)
    history, results = History(), []
    with mapprep.open_navigator(region) as navigator:
        navigator.restart(history)
        for number, camera in enumerate(cameras):
            grey = photo(ground, camera, number) * (not 5 <= number < 5 + black_frames)
            results.append(navigator.track(grey, number * every_s, hints_of(camera)))
        numbers, later = zip(*navigator.in_hindsight(history), strict=True)
    assert [type(result) for result in results[-5:]] == [NoFix, NoFix, Fix, Fix, Fix]
    assert_none_wrong(results, cameras)
    assert len(cameras) - 4 in numbers
    assert_none_wrong(later, [cameras[number] for number in numbers])


@pytest.mark.parametrize("height_m", [0.05, 8, 160, 1e5])
def test_a_jump_in_the_hinted_height_is_no_climb(ground, locator, height_m):
    tracker, cameras = Tracker(locator), eastward(ground, 150, 10, every_s=0.2)
    fly(tracker, ground, cameras[:4], every_s=0.2)
    results = fly(tracker, ground, cameras[4:], every_s=0.2, start_s=0.8, height_m=height_m)
    assert isinstance(results[-1], Fix)
    assert_none_wrong(results, cameras[4:])


@pytest.mark.parametrize("height_m", [0.05, 1e5])
def test_a_height_that_no_level_suits_is_refused(ground, locator, height_m):
    [result] = fly(Tracker(locator), ground, eastward(ground, 150, 1), height_m=height_m)
    assert result == NoFix(Refusal.NOTHING_SEARCHED)


def test_braking_to_a_still_hover_keeps_the_fix(ground, locator):
    east_m = 200 + np.cumsum(0.2 * np.clip(10 - 0.8 * np.arange(-3, 22), 0, 10))
    cameras = [camera_at(ground, one, 200, heading_deg=90) for one in east_m]
    tracker, random = Tracker(locator), np.random.default_rng(0)
    results = [
        tracker.update(
            photo(ground, camera) + random.normal(0, 2, (256, 320)), hints_of(camera), number * 0.2
        )
        for number, camera in enumerate(cameras)
    ]
    assert {type(result) for result in results[1:]} == {Fix}


def test_a_prior_far_wider_than_the_map_is_as_good_as_none(ground, locator):
    cameras = eastward(ground, 150, 2)
    prior = PositionPrior(cameras[0].lat_deg, cameras[0].lon_deg, 50_000)
    assert isinstance(fly(Tracker(locator), ground, cameras, prior=prior)[-1], Fix)


def test_rows_of_trees_do_not_pass_for_a_measured_step(ground, locator):
    """They stand 9 m apart and the aircraft flies 15 m between frames, so several steps fit equally."""
    orchard = replace(ground, rgb=ground.rgb.copy())
    rows, cols = np.indices(orchard.rgb[:, 500:].shape[:2])
    is_tree = np.hypot(rows % 15 - 7, cols % 15 - 7) < 5
    orchard.rgb[:, 500:] = np.where(is_tree[..., None], (50, 85, 45), (170, 150, 110))
    cameras = eastward(ground, 180, 20, every_s=1)
    results = fly(Tracker(locator), orchard, cameras, every_s=1)
    assert isinstance(results[3], Fix) and isinstance(results[-1], Carried)
    assert_none_wrong(results, cameras)


def test_a_sensors_own_pattern_over_blank_ground_is_no_hover(ground, locator):
    tracker, cameras = Tracker(locator), eastward(ground, 150, 25, every_s=0.2)
    fly(tracker, ground, cameras[:6], every_s=0.2)
    random = np.random.default_rng(0)
    pattern = cv2.GaussianBlur(random.normal(0, 8, (256, 320)), (0, 0), 2)
    results = [
        tracker.update(
            np.float32(100 + pattern + random.normal(0, 1, pattern.shape)), hints_of(camera), number * 0.2
        )
        for number, camera in enumerate(cameras[6:], 6)
    ]
    assert Fix not in map(type, results)
    assert_none_wrong(results, cameras[6:])


def test_a_carried_position_has_columns_of_its_own():
    row = fixes_row(LocatedFrame(Frame("a.jpg", Path("a.jpg")), Carried(47.5, 8.25, 9.0, 1.5, "cloud"), 3.0))
    assert (row["status"], row["reason"], row.get("lat")) == ("no_fix", "cloud", None)
    assert [float(row[f"carried_{name}"]) for name in ("lat", "lon", "sigma_m", "s")] == [47.5, 8.25, 9, 1.5]


def test_no_long_search_of_blank_ground_holds_up_that_of_the_far_side(ground, locator):
    errands, search = [], at_once(locator.matcher)
    tracker = Tracker(locator, lambda errand: errands.append(errand) or search(errand))
    results = fly(tracker, ground, eastward(ground, 340, 27, every_s=0.5), every_s=0.5)
    assert all(isinstance(result, Carried) for result in results[-8:])  # for longer than the first wait
    assert errands and not any(errand.doubts_hints for errand in errands)


def test_a_match_on_a_coarser_level_has_not_faded_for_being_weaker():
    def measured(score, level):
        evidence = mock.Mock(peak=Peak(score, tail=1.0), fine_peak=None, broad_peak=None)
        return mock.Mock(level=level, evidence=evidence)

    assert POLICY.follows(measured(26, 1), measured(50, 0))
    assert not POLICY.follows(measured(26, 0), measured(50, 0))
    assert not POLICY.follows(measured(12, 1), measured(50, 0))
