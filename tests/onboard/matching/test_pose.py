"""The camera's place when the ground is not level, a hint is wrong or the picture was altered."""

import math
import re
from dataclasses import replace

import cv2
import numpy as np
import pytest
import rasterio
from rasterio import Affine
from typer.testing import CliRunner

import mapprep
from benchmarks import relief
from mapprep.onboard.cli.app import app
from mapprep.onboard.navigation.contradictions import contradiction_lines
from mapprep.synthetic import Camera, as_daylight_photo, generate_landscape
from tests.onboard.flying import camera_at, error_m, hints_of, open_built, photo


def wide_camera(ground, **angles):
    return replace(camera_at(ground, 220, 200, 120, **angles), width_px=640, height_px=480, hfov_deg=66)


def photo_over(ground, camera, terrain_m):
    view = relief.render_over(ground, camera, relief.Relief(terrain_m))
    return cv2.cvtColor(as_daylight_photo(view, 0), cv2.COLOR_RGB2GRAY)


def assert_honest(fix, camera, most_sigma_m):
    assert error_m(fix, camera) < 3 * fix.sigma_m < 3 * most_sigma_m


def test_a_fix_gives_the_whole_pose(ground, region, locator):
    camera = wide_camera(ground, heading_deg=70, pitch_deg=-72, roll_deg=6)
    fix = locator.locate(photo(ground, camera), hints_of(camera, pitch_deg=-71.5, roll_deg=5.5))
    assert_honest(fix, camera, 2.5)
    assert (fix.pitch_deg, fix.roll_deg) == pytest.approx((-72, 6), abs=0.6)
    assert abs(fix.height_m - 120) < 3 * fix.height_sigma_m < 12
    assert np.linalg.eigvalsh(fix.covariance_m2)[-1] == pytest.approx(fix.sigma_m**2)
    with mapprep.open_navigator(region) as navigator:
        assert navigator.map_sigma_m > 0
        assert fix.accuracy_m == pytest.approx(math.hypot(fix.sigma_m, navigator.map_sigma_m))
    assert fix.contradictions == ()


@pytest.mark.parametrize(("angle_deg", "uphill_deg"), [(6, 45), (10, 135), (15, 270)])
def test_a_slope_without_terrain_stretches_sigma_along_it(ground, locator, angle_deg, uphill_deg):
    camera = wide_camera(ground, heading_deg=20)
    fix = locator.locate(photo_over(ground, camera, relief.slope(angle_deg, uphill_deg)), hints_of(camera))
    assert_honest(fix, camera, 2.5 * angle_deg)
    uphill = math.sin(math.radians(uphill_deg)), math.cos(math.radians(uphill_deg))
    assert abs(np.linalg.eigh(fix.covariance_m2)[1][:, -1] @ uphill) > 0.9


@pytest.mark.parametrize("error_deg", [3, 4, 6, 9, -20])
def test_a_wrong_tilt_is_covered(ground, locator, error_deg):
    camera = wide_camera(ground, pitch_deg=-90 + error_deg)
    fix = locator.locate(photo(ground, camera), hints_of(camera, pitch_deg=-90))
    assert_honest(fix, camera, 2 * abs(error_deg))


def test_locate_says_once_which_hint_is_wrong(ground, region, tmp_path):
    rows = ["file,height_m,heading_deg,pitch_deg,hfov_deg"]
    for heading_deg in (0, 100, 230):
        camera = wide_camera(ground, heading_deg=heading_deg, pitch_deg=-78)
        cv2.imwrite(tmp_path / f"{heading_deg}.png", photo(ground, camera).astype(np.uint8))
        rows.append(f"{heading_deg}.png,120,{heading_deg},-90,66")
    (tmp_path / "frames.csv").write_text("\n".join(rows))
    arguments = "locate", region, tmp_path / "frames.csv", "--out", tmp_path / "fixes.csv"
    said = CliRunner().invoke(app, list(map(str, arguments))).output
    assert re.findall(r"The (\w+) looks like (?:10|11|12|13) degrees more than stated", said) == ["pitch"]
    assert said.count("looks like") == 1


def test_terrain_tells_a_slope_from_a_wrong_tilt(tmp_path):
    mapped, seen = (generate_landscape(3, 400, 400, gsd_m=0.5, year=year) for year in (0, 1))
    terrain_m = relief.slope(12, 60) + relief.hills(np.random.default_rng(0), 18)
    placement = mapped.crs, mapped.transform @ Affine.scale(2)
    with rasterio.open(tmp_path / "dem.tif", "w", "GTiff", 400, 400, 1, *placement, "float32") as dem:
        dem.write(500 + terrain_m[150:550, 150:550], 1)
    with open_built(mapped, tmp_path, dem=tmp_path / "dem.tif") as stored:
        for heading_deg, pitch_deg, said_deg in ((0, -90, -90), (140, -68, -68), (250, -82, -90)):
            camera = Camera(*seen.lat_lon_at(400, 400), 120, heading_deg, pitch_deg, 0, 66, 640, 480)
            fix = mapprep.Locator(stored).locate(
                photo_over(seen, camera, terrain_m), hints_of(camera, pitch_deg=said_deg)
            )
            assert_honest(fix, camera, 6)
            assert bool(fix.contradictions) == (said_deg != pitch_deg)
            assert error_m(fix, camera) < (2 if said_deg == pitch_deg else 5)
            assert fix.height_m == pytest.approx(120, abs=2)


def test_a_digital_zoom_on_a_tilted_frame_is_covered_and_named(ground, locator):
    camera = replace(wide_camera(ground, heading_deg=100, pitch_deg=-60), hfov_deg=45)
    fix = locator.locate(photo(ground, camera), hints_of(camera, hfov_deg=66))
    assert_honest(fix, camera, 8)
    assert error_m(fix, camera) < 8
    [line] = contradiction_lines([fix])
    assert line.startswith(
        tuple(f"The field of view looks like {deg} degrees, not 66" for deg in range(42, 49))
    )


@pytest.mark.parametrize("kept", [np.s_[:, :550], np.s_[100:, :]], ids=["side", "top"])
def test_a_strip_cut_from_one_side_is_covered(ground, locator, kept):
    camera = wide_camera(ground)
    grey = photo(ground, camera)[kept]
    assert_honest(locator.locate(grey, hints_of(camera)), camera, 16)


def test_black_bars_are_no_part_of_the_field_of_view(ground, locator):
    camera = wide_camera(ground, heading_deg=100, pitch_deg=-60)
    fix = locator.locate(np.pad(photo(ground, camera), ((0, 0), (107, 107))), hints_of(camera))
    assert_honest(fix, camera, 4)
    assert (error_m(fix, camera), fix.contradictions) == (pytest.approx(0, abs=3), ())
    plain = locator.locate(photo(ground, camera), hints_of(camera))
    assert np.array(fix.footprint_lon_lat) == pytest.approx(np.array(plain.footprint_lon_lat), abs=2e-5)


@pytest.mark.parametrize("hides_ground", [False, True])
def test_a_bar_on_one_side_may_be_added_or_hide_ground(ground, locator, hides_ground):
    camera = wide_camera(ground)
    grey = photo(ground, camera)[: 360 if hides_ground else None]
    assert_honest(locator.locate(np.pad(grey, ((0, 120), (0, 0))), hints_of(camera)), camera, 12)


def test_a_lens_calibrated_with_its_bars_keeps_its_field_of_view(ground, region, tmp_path):
    camera = wide_camera(ground, pitch_deg=-70)
    focal_px = 320 / math.tan(math.radians(33))
    (tmp_path / "lens.yaml").write_text(
        "image_width: 854\nimage_height: 480\ndistortion_coefficients: [0, 0, 0, 0, 0]\n"
        f"camera_matrix: [{focal_px}, 0, 426.5, 0, {focal_px}, 239.5, 0, 0, 1]\n"
    )
    with mapprep.open_navigator(region, camera=mapprep.resolve_camera(tmp_path / "lens.yaml")) as navigator:
        fix = navigator.locate(np.pad(photo(ground, camera), ((0, 0), (107, 107))), hints_of(camera))
    assert_honest(fix, camera, 2.5)


@pytest.mark.parametrize(
    ("hfov_deg", "pitch_deg", "said_deg"), [(102, -45, -45), (102, -55, -45), (84, -50, -40)]
)
def test_a_wide_frame_that_nears_the_horizon(ground, locator, hfov_deg, pitch_deg, said_deg):
    camera = camera_at(ground, 162, 200, 70, heading_deg=90, pitch_deg=pitch_deg, hfov_deg=hfov_deg)
    fix = locator.locate(photo(ground, camera, 3), hints_of(camera, pitch_deg=said_deg))
    assert_honest(fix, camera, 2.5 if said_deg == pitch_deg else 8)


@pytest.mark.parametrize("said_m", [100, 145, 170])
def test_the_height_is_measured_and_its_sigma_allows_for_a_zoom(ground, locator, said_m):
    camera = wide_camera(ground)
    fix = locator.locate(photo(ground, camera), hints_of(camera, height_m=said_m))
    assert fix.height_m == pytest.approx(120, abs=2)
    assert abs(fix.height_m - said_m) < 2 * fix.height_sigma_m


def test_without_a_field_of_view_no_height_is_contradicted(ground, locator):
    camera = replace(wide_camera(ground), height_m=200, hfov_deg=30)
    assert locator.locate(photo(ground, camera), hints_of(camera, hfov_deg=None)).contradictions == ()
