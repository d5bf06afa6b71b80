import csv
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import mapprep
from mapprep.mission.evaluation.calibrating import estimate_constants
from mapprep.mission.evaluation.scoring import score
from mapprep.mission.evaluation.truth import Truth
from mapprep.onboard.errors import MapprepError
from mapprep.onboard.frames import Frame, Hints
from mapprep.onboard.navigation.calibration import Calibration
from mapprep.onboard.navigation.fix import Fix
from mapprep.onboard.navigation.fixes_table import LocatedFrame
from mapprep.onboard.navigation.navigator import open_navigator
from mapprep.sources.lonlat import GEOD
from mapprep.synthetic import Camera, ground_points
from tests.mission.world import run


def test_a_flight_gives_back_its_offset_heading_bias_tilt_and_lens(surveyed):
    saved = Calibration.read(surveyed[2])
    assert (saved.map_offset.east_m, saved.map_offset.north_m) == pytest.approx((7, -4), abs=0.6)
    assert saved.heading_bias_deg == pytest.approx(4, abs=0.8)
    assert (saved.tilt_pitch_deg, saved.tilt_roll_deg) == pytest.approx((3, -2), abs=0.5)
    assert saved.footprint_scale == pytest.approx(1.05, abs=0.01)


def test_the_calibration_travels_in_a_package_and_lowers_a_second_flights_error(
    misplaced, surveyed, fly, tmp_path
):
    flight, package = fly([(160, 440), (380, 160), (580, 440)], 8, height_m=110), tmp_path / "mission.zip"
    assert run("package", misplaced.region, "--out", package, "--calibration", surveyed[2]).status == 0
    before, after = (run("evaluate", path, flight, "--json").json for path in (misplaced.region, package))
    assert before["errors"]["median_m"] > 5 * after["errors"]["median_m"]
    assert after["errors"]["max_m"] < 2.5
    assert after["found"] >= before["found"]
    assert after["constants"]["heading_bias_deg"]["values"] == pytest.approx([4], abs=1.2)

    out = tmp_path / "fixes.csv"
    assert run("locate", misplaced.region, flight, "--calibration", surveyed[2], "--out", out).status == 0
    located = [float(row["lon"]) for row in csv.DictReader(out.read_text().splitlines()) if row["lon"]]
    assert located == pytest.approx([one["lon"] for one in after["per_frame"] if one["lon"]], abs=1e-5)


def sighting(heading_deg, random, *, offset_m=(0, 0), bias_deg=0, tilt_deg=0, said_pitch_deg=-90, **hints):
    """A fix whose matches are exact, with no pictures; the truth is good to a metre."""
    camera = Camera(47.0, 9.0, 120, heading_deg - bias_deg, (said_pitch_deg or -90) + tilt_deg)
    xy_px = random.uniform(0, (640, 512), (12, 2))
    east_m, north_m = offset_m + random.normal(0, 1, 2)
    moved = GEOD.fwd(9.0, 47.0, np.degrees(np.arctan2(east_m, north_m)), np.hypot(east_m, north_m))
    lon_lat = ground_points(replace(camera, lon_deg=moved[0], lat_deg=moved[1]), xy_px)
    fix = Fix(
        47,
        9,
        1,
        47,
        9,
        camera.heading_deg,
        120,
        12,
        (),
        np.c_[(xy_px - (320, 256)) / 640, lon_lat, np.zeros(12)],
    )
    said = Hints(
        **{"height_m": 120, "heading_deg": heading_deg, "pitch_deg": said_pitch_deg, "hfov_deg": 60} | hints
    )
    return score(LocatedFrame(Frame("f", Path("f"), said), fix, 1.0), Truth((9.0, 47.0)), None, False)


@pytest.fixture
def constants_of(misplaced):
    def estimate(*groups):
        random = np.random.default_rng(0)
        frames = [sighting(heading, random, **faults) for headings, faults in groups for heading in headings]
        with open_navigator(misplaced.region) as navigator:
            return estimate_constants(frames, navigator)

    return estimate


BOTH_WAYS = [30, 210] * 10


def test_a_faultless_flight_corrects_nothing(constants_of):
    assert constants_of((BOTH_WAYS, {})).calibration == Calibration()


def test_one_heading_cannot_tell_offset_from_tilt_so_neither_is_saved(constants_of):
    constants = constants_of(([30] * 20, {"offset_m": (12, 5), "tilt_deg": 3, "bias_deg": 6}))
    assert constants.calibration == Calibration(heading_bias_deg=constants.calibration.heading_bias_deg)
    assert constants.calibration.heading_bias_deg == pytest.approx(6, abs=0.5)
    assert "opposite directions" in constants.notes[0]


def test_wrong_fixes_do_not_bend_a_large_offset(constants_of):
    saved = constants_of(
        (BOTH_WAYS, {"offset_m": (45, 0)}), ([30] * 4, {"offset_m": (-300, 90), "bias_deg": 90})
    ).calibration
    assert (saved.map_offset.east_m, saved.map_offset.north_m) == pytest.approx((45, 0), abs=1)
    assert (saved.heading_bias_deg, saved.tilt_pitch_deg) == (0, 0)


def test_an_oblique_camera_mounted_backwards_is_recovered(constants_of):
    saved = constants_of((BOTH_WAYS, {"bias_deg": 179, "tilt_deg": 4, "said_pitch_deg": -65})).calibration
    corrected = saved.correct_hints(Hints(heading_deg=200, pitch_deg=-65))
    assert (corrected.heading_deg, corrected.pitch_deg, corrected.roll_deg) == pytest.approx(
        (21, -61, 0), abs=0.5
    )


def test_what_was_not_recorded_is_not_calibrated(constants_of):
    faults = {"offset_m": (9, 0), "tilt_deg": 4, "said_pitch_deg": None, "height_m": None}
    constants = constants_of((BOTH_WAYS, faults))
    assert constants.tilt_deg.values[0] == pytest.approx(4, abs=0.5)
    assert (constants.footprint_scale, constants.calibration.tilt_pitch_deg) == (None, 0)
    assert constants.calibration.map_offset.east_m == pytest.approx(9, abs=1)
    assert (
        Calibration(heading_bias_deg=5, tilt_pitch_deg=3, footprint_scale=2).correct_hints(Hints()) == Hints()
    )


def test_an_offset_stays_with_its_map_and_the_rest_with_the_camera(surveyed, misplaced, world, caplog):
    saved = Calibration.read(surveyed[2])
    with mapprep.open_map(misplaced.region) as own, mapprep.open_map(world.region) as other:
        assert saved.for_map(own.metadata) == saved
        assert saved.for_map(other.metadata) == saved.model_copy(update={"map_offset": None})
    assert "another map" in caplog.text


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("%YAML:1.0", "not JSON"),
        ('{"camera_matrix": []}', "not a flight calibration"),
        ('{"mapprep_calibration": 1, "heading_bias": 3}', "heading_bias"),
        ('{"mapprep_calibration": 1, "tilt_pitch_deg": NaN}', "tilt_pitch_deg"),
        ('{"mapprep_calibration": 1, "footprint_scale": 0}', "footprint_scale"),
    ],
)
def test_a_file_that_is_no_calibration_is_refused(tmp_path, text, cause):
    (tmp_path / "c.json").write_text(text)
    with pytest.raises(MapprepError, match=cause):
        Calibration.read(tmp_path / "c.json")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_calibration_saved_by_notepad_is_read(tmp_path, encoding):
    (tmp_path / "c.json").write_text(json.dumps({"mapprep_calibration": 1, "heading_bias_deg": 3}), encoding)
    assert Calibration.read(tmp_path / "c.json") == Calibration(heading_bias_deg=3)
