import math
from dataclasses import replace
from unittest import mock

import numpy as np
import pytest

import mapprep
from mapprep.onboard.frames.frame import PositionPrior
from mapprep.onboard.matching.decide import Refusal
from mapprep.onboard.matching.policy import POLICY
from mapprep.onboard.matching.propose.search import CoarseSearch
from mapprep.onboard.matching.propose.shortlist import ShortlistSearch
from mapprep.onboard.navigation.fix import Fix, NoFix
from mapprep.synthetic import Ground, as_thermal_frame, generate_landscape, ground_points, render_view
from tests.onboard.flying import GSD_M, camera_at, error_m, hints_of, open_built, photo
from tests.rasters import NO_NETWORKS, write_recipe


@pytest.mark.parametrize(
    "angles",
    [
        {"heading_deg": 0},
        {"heading_deg": 217},
        {"heading_deg": 80, "pitch_deg": -62},
        {"heading_deg": 300, "pitch_deg": -100, "roll_deg": 20},
    ],
)
def test_gives_the_camera_and_the_ground_at_the_centre(region, locator, angles):
    ground = Ground.read(region.with_name("map.tif"))  # another year's shadows would pull a fix aside
    camera = camera_at(ground, 220, 200, **angles)
    fix = locator.locate(
        photo(ground, camera), hints_of(camera, heading_deg=camera.heading_deg + 5, height_m=107)
    )
    assert error_m(fix, camera) < 0.5
    [(lon_deg, lat_deg)] = ground_points(camera, [[160, 128]])
    centre = replace(fix, lon_deg=fix.centre_lon_deg, lat_deg=fix.centre_lat_deg)
    assert error_m(centre, replace(camera, lon_deg=lon_deg, lat_deg=lat_deg)) < 0.1 * GSD_M
    assert (fix.heading_deg - camera.heading_deg + 180) % 360 == pytest.approx(180, abs=0.5)
    assert fix.height_m == pytest.approx(100, abs=1.5)


@pytest.mark.parametrize(
    "changes",
    [
        {"heading_deg": None},
        {"heading_deg": 220},
        {"height_m": None},
        {"height_m": 328},
        {"height_m": 140, "heading_deg": 130},
        {"height_m": None, "heading_deg": None, "pitch_deg": None, "hfov_deg": None},
        {"pitch_deg": 0},
    ],
)
def test_missing_or_wrong_hints_only_slow_it(ground, locator, changes):
    camera = camera_at(ground, 220, 200, heading_deg=40)
    fix = locator.locate(photo(ground, camera), hints_of(camera, **changes))
    assert error_m(fix, camera) < min(4, 3 * fix.sigma_m)


@pytest.mark.parametrize("angles", [(0, -108, -18), (130, -90, 24), (250, -108, -18), (250, -72, 20)])
def test_a_steep_tilt_that_was_not_recorded_is_found(ground, locator, angles):
    """Taken for level, each of these fits the map in a band, from 40 m beside the camera."""
    heading_deg, pitch_deg, roll_deg = angles
    camera = camera_at(ground, 220, 200, heading_deg=heading_deg, pitch_deg=pitch_deg, roll_deg=roll_deg)
    fix = locator.locate(photo(ground, camera), hints_of(camera, pitch_deg=None, roll_deg=None))
    assert error_m(fix, camera) < 3


@pytest.mark.parametrize("heading_deg", [40, None])
def test_a_shortlist_finds_the_same_place_and_earns_no_lower_bar(ground, locator, monkeypatch, heading_deg):
    camera = camera_at(ground, 220, 200, heading_deg=40)
    grey, hints = photo(ground, camera), hints_of(camera, heading_deg=heading_deg)
    full = locator.match(grey, hints)
    monkeypatch.setattr(CoarseSearch, "cost_cells", lambda *arguments: math.inf)
    with mock.patch.object(
        ShortlistSearch, "search", autospec=True, side_effect=ShortlistSearch.search
    ) as used:
        shortlisted = locator.match(grey, hints)
    assert used.called
    assert shortlisted.placement.pose.position_m == pytest.approx(full.placement.pose.position_m, abs=1)
    bars = [POLICY.chance_peak(match.measurement.positions_tried) for match in (shortlisted, full)]
    assert bars[0] == pytest.approx(bars[1], abs=0.05)


def test_trusted_hints_are_not_doubted(ground, locator):
    camera = camera_at(ground, 220, 200, heading_deg=40)
    result = locator.locate(photo(ground, camera), hints_of(camera, heading_deg=220), trust_hints=True)
    assert result == NoFix(Refusal.WEAK)


def test_an_unrecorded_tilt_widens_sigma(ground, locator):
    camera = camera_at(ground, 220, 200, pitch_deg=-81)
    known = locator.locate(photo(ground, camera), hints_of(camera))
    unknown = locator.locate(photo(ground, camera), hints_of(camera, pitch_deg=None, roll_deg=None))
    assert known.sigma_m < unknown.sigma_m
    assert error_m(unknown, camera) < 3 * unknown.sigma_m


def test_white_hot_and_black_hot_give_the_same_place(ground, locator):
    camera = camera_at(ground, 220, 200, heading_deg=120)
    frame = as_thermal_frame(render_view(ground, camera), 1)
    for grey in (frame, 255 - frame, frame.astype(np.uint16) * 3 + 7000):
        assert error_m(locator.locate(grey, hints_of(camera)), camera) < 1.5


@pytest.mark.parametrize("method", ["lfe", "fim-jff"])
def test_keypoint_methods_work_on_a_map_of_another_year_that_stores_no_keypoints(
    ground, region, method, tmp_path
):
    camera = camera_at(ground, 220, 200, heading_deg=120)
    package = mapprep.package(region, tmp_path / "a.zip", keep=["keypoints"] * (method == "fim-jff"))
    with mapprep.open_map(package.path) as stored:
        assert not stored.metadata.layers.keypoints
        fix = mapprep.Locator(stored, method).locate(photo(ground, camera), hints_of(camera))
    assert error_m(fix, camera) < 1.5


def test_frames_from_nowhere_get_no_fix(ground, locator):
    camera = camera_at(ground, 220, 200)
    other = generate_landscape(11, 300, 300, gsd_m=0.6)
    rows, cols = np.indices((256, 320))
    frames = [
        photo(ground, camera)[:, ::-1],
        photo(other, camera_at(other, 150, 150)),
        np.sin(rows / 4) * np.sin(cols / 4),
        np.random.default_rng(0).normal(size=(256, 320)),
    ]
    assert [type(locator.locate(frame, hints_of(camera))) for frame in frames] == [NoFix] * 4
    assert locator.locate(np.full((256, 320), 9.0), hints_of(camera)) == NoFix(Refusal.BLANK)


@pytest.mark.parametrize("shape", [(1, 1), (2, 900), (900, 2), (9, 12)])
def test_a_sliver_of_a_picture_gets_no_fix(ground, locator, shape):
    sliver = np.random.default_rng(0).normal(size=shape)
    assert isinstance(locator.locate(sliver, hints_of(camera_at(ground, 220, 200))), NoFix)


def test_a_prior_is_obeyed(ground, locator):
    camera, far = camera_at(ground, 120, 200), camera_at(ground, 680, 200)
    frame = photo(ground, camera)
    assert isinstance(
        locator.locate(frame, hints_of(camera, prior=PositionPrior(camera.lat_deg, camera.lon_deg, 30))), Fix
    )
    assert isinstance(
        locator.locate(frame, hints_of(camera, prior=PositionPrior(far.lat_deg, far.lon_deg, 60))), NoFix
    )
    antipode = PositionPrior(-camera.lat_deg, camera.lon_deg - 180, 100)
    assert locator.locate(frame, hints_of(camera, prior=antipode)) == NoFix(Refusal.NOTHING_SEARCHED)


@pytest.mark.parametrize("copy", [lambda rgb: rgb, lambda rgb: rgb[::-1, ::-1]], ids=["shifted", "turned"])
def test_ground_that_the_map_shows_twice_is_ambiguous(ground, tmp_path, copy):
    part = ground.rgb[130:530, 170:570]
    twice = replace(ground, rgb=np.hstack([part, copy(part)]))
    camera = camera_at(twice, 120, 120)
    with open_built(twice, tmp_path) as stored:
        result = mapprep.Locator(stored).locate(photo(twice, camera), hints_of(camera, heading_deg=None))
    assert result == NoFix(Refusal.AMBIGUOUS)


def test_damage_costs_the_fixes_there_and_no_others(ground, tmp_path):
    wide = replace(
        ground, rgb=np.hstack([ground.rgb[:, :700], 0 * ground.rgb[:, :800] + 90, ground.rgb[:, 985:]])
    )
    with open_built(wide, tmp_path, pipeline=write_recipe(tmp_path, NO_NETWORKS)):
        for shard in (tmp_path / "region.zarr").glob("dense/*/0/descriptors/c/0/0/0"):
            shard.write_bytes(shard.read_bytes()[::-1])
    damaged, intact = camera_at(wide, 220, 200), camera_at(wide, 985, 200)
    with mapprep.open_map(tmp_path / "region.zarr") as stored:
        locator = mapprep.Locator(stored)
        results = [
            locator.locate(photo(wide, one), hints_of(one), trust_hints=True) for one in (damaged, intact)
        ]
    assert "the map is damaged" in results[0].reason
    assert error_m(results[1], intact) < 1.5


def test_a_pitch_of_zero_is_not_a_measured_tilt(ground, locator):
    camera = camera_at(ground, 220, 200, pitch_deg=-84)
    fix = locator.locate(photo(ground, camera), hints_of(camera, pitch_deg=0, tilt_sigma_deg=0.7))
    assert error_m(fix, camera) < 3 * fix.sigma_m
    assert fix.sigma_m > 4


def test_the_mirror_image_of_nearly_symmetric_ground_gets_no_fix(ground, tmp_path):
    rgb = ground.rgb[130:530, 170:570].copy()
    rgb[:, 200:230] = rgb[:, 199:169:-1]
    nearly = replace(ground, rgb=rgb)
    camera = camera_at(nearly, 120, 120)
    with open_built(nearly, tmp_path) as stored:
        result = mapprep.Locator(stored).match(photo(nearly, camera)[:, ::-1], hints_of(camera))
    assert result.reason == Refusal.MIRRORED
