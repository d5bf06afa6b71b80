"""A damaged truth table or calibration gives sound values, or an error that names it."""

from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mapprep.mission.evaluation.truth import truth_of
from mapprep.onboard import Calibration, Hints, MapprepError
from mapprep.onboard.frames import Frame
from mapprep.onboard.navigation.calibration import MapOffset
from tests.damage import damaged

FRAMES = [Frame(name, Path(name), Hints(), time_s) for name, time_s in (("a.jpg", 0.5), ("b.jpg", 1.0))]
TRUTHS = "file,lat,lon,tolerance_m\na.jpg,47.1,8.2,5\nb.jpg,,,\n", "time_s,lat,lon\n0,47.1,8.2\n1,47.2,8.3\n"
OFFSET = MapOffset(east_m=3, north_m=7, lat_deg=47, lon_deg=8, imagery="abc")
CALIBRATION = Calibration(map_offset=OFFSET, heading_bias_deg=4, tilt_pitch_deg=3).to_bytes().decode()


@pytest.mark.filterwarnings("error")
@given(st.sampled_from(TRUTHS).flatmap(damaged))
def test_a_truth_table(tmp_path_factory, text):
    (path := tmp_path_factory.getbasetemp() / "truth.csv").write_text(text, "utf-8")
    try:
        places = [one.lon_lat_deg for one in truth_of(FRAMES, path) if one and one.lon_lat_deg]
    except MapprepError as error:
        assert "truth.csv" in str(error)
    else:
        assert all(abs(lon_deg) <= 180 and abs(lat_deg) <= 90 for lon_deg, lat_deg in places)


@given(damaged(CALIBRATION))
def test_a_calibration(text):
    try:
        calibration = Calibration.from_bytes(text.encode(), "mine.json")
    except MapprepError as error:
        assert "mine.json" in str(error)
    else:
        hints = calibration.correct_hints(Hints(heading_deg=10, pitch_deg=-90, hfov_deg=60))
        assert 0 <= hints.heading_deg <= 360 and 0 < hints.hfov_deg < 180
        assert not calibration.map_offset or abs(calibration.map_offset.moved(8, 47, 1)[1] - 47) < 1
