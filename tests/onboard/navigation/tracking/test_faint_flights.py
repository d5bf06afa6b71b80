"""Flights whose frames are each too faint to be found, over made-up ground."""

import csv
from dataclasses import replace

import cv2
import numpy as np
import pytest

import mapprep
from mapprep import Carried, Fix, NoFix, PositionPrior
from mapprep.onboard.navigation.tracking import History, Tracker
from mapprep.synthetic.noise import smooth_noise
from tests.onboard.flying import camera_at, error_m, hints_of, open_built, photo
from tests.onboard.navigation.tracking.test_tracking import assert_none_wrong

HEIGHT_M = 70


def texture(seed, shape, sizes_px=(12, 7)):
    return smooth_noise(np.random.default_rng(seed), shape[:2], *sizes_px)


def as_ground(like, values):
    return replace(
        like, rgb=np.dstack([(128 + 30 * values / values.std()).clip(0, 255).astype(np.uint8)] * 3)
    )


@pytest.fixture(scope="module")
def scrub(ground, tmp_path_factory):
    with open_built(
        as_ground(ground, texture(0, ground.rgb.shape)), tmp_path_factory.mktemp("scrub")
    ) as stored:
        yield stored


@pytest.fixture(scope="module")
def night(ground):
    """Most of what the camera sees is not on the map."""
    shape = ground.rgb.shape
    return as_ground(ground, texture(0, shape) + 0.9 * texture(1, shape) + 2 * texture(4, shape, (3, 2)))


def along(ground, east_m, height_m=HEIGHT_M, **angles):
    return [camera_at(ground, one, 200, height_m, heading_deg=90, **angles) for one in east_m]


def flown(stored, seen, cameras, prior=None, **wrong):
    tracker, said = (
        Tracker(mapprep.Locator(stored), trust_hints=True),
        {"heading_deg": 94, "height_m": 1.06 * HEIGHT_M} | wrong,
    )
    return [
        tracker.update(photo(seen, camera), hints_of(camera, prior=None if n else prior, **said), float(n))
        for n, camera in enumerate(cameras)
    ]


def prior_at(camera):
    return PositionPrior(camera.lat_deg, camera.lon_deg, 30)


def test_frames_too_faint_alone_add_up_and_sooner_from_a_known_start(scrub, night):
    cameras = along(night, range(60, 560, 10))
    assert isinstance(
        mapprep.Locator(scrub).locate(photo(night, cameras[9]), hints_of(cameras[9]), trust_hints=True), NoFix
    )
    warm, cold = (flown(scrub, night, cameras, prior) for prior in (prior_at(cameras[0]), None))
    first_warm, first_cold = ([type(one) for one in results].index(Fix) for results in (warm, cold))
    assert 2 < first_warm < first_cold
    assert {one.confirmed_by for one in warm[first_warm:]} == {"track"}
    assert max(map(error_m, warm[first_warm:], cameras[first_warm:])) < 5
    assert_none_wrong(cold, cameras)


def test_a_hover_confirms_nothing_and_loses_nothing(scrub, night):
    hover = along(night, 100 + np.sin(np.arange(40)))
    assert {type(one) for one in flown(scrub, night, hover, prior_at(hover[0]))} == {NoFix}
    cameras = along(night, [*range(60, 400, 10), 397, 402, 405, *(406 + np.sin(np.arange(30)))])
    held = flown(scrub, night, cameras, prior_at(cameras[0]))[-30:]
    assert {type(one) for one in held} == {Fix}
    assert held[-1].sigma_m < 1.1 * held[0].sigma_m
    assert_none_wrong(held, cameras[-30:])


def test_a_prior_confirms_nothing_off_the_map(scrub, night):
    cameras = along(night, range(60, 560, 10))
    elsewhere = as_ground(night, texture(2, night.rgb.shape))
    assert {type(one) for one in flown(scrub, elsewhere, cameras, prior_at(cameras[0]))} == {NoFix}


def test_a_wrong_tilt_shows_in_the_motion_and_widens_sigma(scrub, night):
    cameras = along(night, range(60, 460, 10), pitch_deg=-81)
    results = flown(scrub, night, cameras, prior_at(cameras[0]), pitch_deg=-90)
    assert isinstance(results[-1], Fix)
    assert "pitch_deg" in {one.hint for one in results[-1].contradictions}
    assert_none_wrong(results, cameras)


def test_beyond_the_maps_edge_the_position_is_carried(scrub, night):
    wider = replace(night, rgb=np.hstack([night.rgb, as_ground(night, texture(3, night.rgb.shape)).rgb]))
    cameras = along(night, range(200, 900, 10))
    results = flown(scrub, wider, cameras, prior_at(cameras[0]))
    assert isinstance(results[50], Fix)
    assert {type(one) for one in results[58:]} == {Carried}
    assert_none_wrong(results, cameras)


def test_ground_that_shows_nothing_is_confirmed_in_hindsight_only_between_two_fixes(scrub, night):
    changed = replace(night, rgb=night.rgb.copy())
    changed.rgb[:, 550:950] = as_ground(night, texture(5, night.rgb.shape)).rgb[:, 550:950]

    def over_the_change(last_m):
        cameras, history = along(night, range(50, last_m, 10)), History()
        tracker = Tracker(locator := mapprep.Locator(scrub), history=history, trust_hints=True)
        for number, camera in enumerate(cameras):
            hints = hints_of(camera, prior=None if number else prior_at(camera))
            result = tracker.update(photo(changed, camera), hints, float(number))
            assert number != 49 or isinstance(result, Carried)
        later = {number: one for number, _, one, _ in history.in_hindsight(locator.matcher.policy)}
        return later.get(49), locator.plane.from_lon_lat((cameras[49].lon_deg, cameras[49].lat_deg))

    assert over_the_change(570)[0] is None
    standing, true_m = over_the_change(730)
    assert standing.is_confirmed
    assert np.linalg.norm(standing.place.mean[:2] - true_m) < 3 * standing.place.sigma_m < 20


def test_later_frames_place_earlier_ones_unless_the_run_is_causal(scrub, night, tmp_path):
    cameras = along(night, range(60, 460, 10))
    with (tmp_path / "frames.csv").open("w", newline="") as file:
        table = csv.writer(file)
        table.writerow(["file", "time_s", "height_m", "heading_deg", "pitch_deg", "roll_deg", "hfov_deg"])
        for number, camera in enumerate(cameras):
            cv2.imwrite(tmp_path / f"{number}.png", photo(night, camera).astype(np.uint8))
            table.writerow([f"{number}.png", number, HEIGHT_M, 93, -90, 0, camera.hfov_deg])
    causal, smoothed = (
        [
            row.result
            for row in mapprep.locate(
                scrub.files.path, tmp_path / "frames.csv", tmp_path / "fixes.csv", causal=one
            )
        ]
        for one in (True, False)
    )
    assert {type(one) for one in causal[:8]} == {NoFix}
    assert {type(one) for one in smoothed} == {Fix}
    assert smoothed[-1] == causal[-1]
    assert_none_wrong(smoothed, cameras)
    with (tmp_path / "fixes.csv").open(newline="") as file:
        assert {row["confirmed_by"] for row in csv.DictReader(file)} == {"track"}
