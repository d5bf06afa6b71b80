"""What the navigator and the flight loop make of the matcher's results, on a hillside."""

import math
from dataclasses import replace
from unittest.mock import Mock

import numpy as np
import pytest
from pytest import approx

import mapprep
from mapprep.onboard import (
    Calibration,
    Carried,
    Fix,
    Hints,
    Mount,
    PositionPrior,
    open_navigator,
    resolve_camera,
)
from mapprep.onboard.flight import loop
from mapprep.onboard.flight.feed import LiveFrame
from mapprep.onboard.flight.settings import FlightSettings
from mapprep.onboard.flight.telemetry import Telemetry
from mapprep.onboard.navigation.self_test import self_test
from mapprep.synthetic import Camera, generate_landscape, render_view
from tests.mission.world import run
from tests.onboard.flight.talking import attitude, heartbeat, position, tell
from tests.rasters import write_raster, write_recipe

CALIBRATION = Calibration(tilt_pitch_deg=3, footprint_scale=1.05)


@pytest.fixture(scope="module")
def ground():
    return generate_landscape(3, 330, 260, gsd_m=0.5)


@pytest.fixture(scope="module")
def hillside(ground, tmp_path_factory):
    """It rises one in four to the east."""
    folder = tmp_path_factory.mktemp("hillside")
    ground.write(source := folder / "ground.tif")
    slope_m = 500 + 0.125 * np.indices(ground.rgb.shape[:2], np.float32)[1]
    dem = write_raster(folder / "dem.tif", slope_m, ground.transform, ground.crs)
    return mapprep.build_region(source, folder / "hill.zarr", pipeline=write_recipe(folder), dem=dem).path


def test_the_self_test_passes_on_a_slope(hillside):
    with open_navigator(hillside) as navigator:
        test = self_test(navigator)
    assert (test.located, test.misplaced) == (3, 0)


@pytest.mark.parametrize(
    "unknown",
    [
        {"heading_deg": math.nan},
        {"hfov_deg": np.float32("nan"), "tilt_sigma_deg": math.nan},
        {"prior": PositionPrior(math.nan, math.nan, 100), "other_headings_deg": (math.nan,)},
    ],
)
def test_a_hint_that_is_not_a_number_is_unknown(hillside, ground, unknown):
    place = ground.lat_lon_at(330, 260)
    view = render_view(ground, Camera(*place, 100, 0, -90, 0, 60, 320, 256))
    with open_navigator(hillside, camera=resolve_camera("60")) as navigator:
        fix = navigator.locate(view, replace(Hints(100, heading_deg=0, pitch_deg=-90), **unknown))
    assert (fix.centre_lat_deg, fix.centre_lon_deg) == approx(place, abs=3e-5)


def test_a_packages_calibration_is_not_applied_to_another_camera(hillside, tmp_path, caplog):
    package = mapprep.package(
        hillside, tmp_path / "m.zip", camera=resolve_camera("60"), calibration=CALIBRATION
    )

    def applied(camera, calibration=None):
        with open_navigator(
            package.path, camera=resolve_camera(camera), calibration=calibration
        ) as navigator:
            return navigator.calibration

    assert applied("60") == applied("dji-m3t-thermal", CALIBRATION) == CALIBRATION
    assert not caplog.text
    assert applied("dji-m3t-thermal") == Calibration()
    assert "only its map offset" in caplog.text


def test_nor_to_frames_whose_own_field_of_view_is_another_cameras(hillside, tmp_path):
    package = mapprep.package(
        hillside, tmp_path / "m.zip", camera=resolve_camera("60"), calibration=CALIBRATION
    )
    with open_navigator(package.path) as navigator:
        navigator.locator.locate = Mock()
        for hfov_deg in (62, 35):
            navigator.locate(np.zeros((48, 64)), Hints(heading_deg=90, pitch_deg=-90, hfov_deg=hfov_deg))
    own, other = (call.args[1] for call in navigator.locator.locate.call_args_list)
    assert own == CALIBRATION.correct_hints(Hints(heading_deg=90, pitch_deg=-90, hfov_deg=62))
    assert (other.heading_deg, other.pitch_deg, other.hfov_deg) == approx((90, -90, 35))


def test_info_shows_what_a_package_carries(hillside, tmp_path):
    camera = resolve_camera("dji-mini-2", "gimbal,-80")
    package = mapprep.package(hillside, tmp_path / "m.zip", camera=camera, calibration=CALIBRATION)
    shown = run("info", package.path).out
    assert "dji-mini-2, 70.6 degrees; pitch -80, on a gimbal" in shown
    assert "Calibration" in shown
    assert "Calibration" not in run("info", hillside).out


@pytest.fixture
def sent_for(hillside, ground, tmp_path, monkeypatch):
    """The positions that a PX4 with none of its own gets, as the tracker gives a fix and then carries it."""
    place = ground.lat_lon_at(400, 260)  # 550 m above the sea
    results = [Fix(*place, 1.0, *place, 0.0, 100.0, 20, ()), Carried(*place, 1.5, 0.5, "weak")]
    telemetry, link = tell(Telemetry(), 0, heartbeat("px4")), Mock()
    link.send.return_value = True
    monkeypatch.setattr(loop, "Telemetry", lambda *_, **__: telemetry)
    monkeypatch.setattr(loop, "Link", lambda *_: link)

    def fly(attitude_from_s):
        settings = FlightSettings("/dev/video63", "udpin:127.0.0.1:1", tmp_path, Mount(), send=True)
        with open_navigator(hillside, camera=resolve_camera("60")) as navigator:
            navigator.track_pinhole, now_s = Mock(side_effect=results), 0.0
            navigator._tracker.velocity_mps = 0.0, 0.0
            flight = loop.Flight(navigator, settings, clock=lambda: now_s)
            for now_s in (1.0, 1.5):
                tell(telemetry, now_s, position(altitude_m=100, lat_deg=0, lon_deg=0))
                if now_s >= attitude_from_s:
                    tell(telemetry, now_s, attitude(now_s))
                flight.process(LiveFrame(np.zeros((48, 64), np.uint8), now_s))
                flight.tick()
            flight.close()
        sent = [call.args[0] for call in link.send.call_args_list]
        return [message for message in sent if message.get_type() == "GLOBAL_POSITION_SENSOR"]

    return fly


def test_a_carried_position_keeps_the_altitude_of_its_fix(sent_for):
    assert [message.alt for message in sent_for(attitude_from_s=0)] == approx([650, 650], abs=1)


def test_a_fix_that_was_held_back_is_not_carried_to_the_autopilot(sent_for):
    assert sent_for(attitude_from_s=1.5) == []
