"""Whatever the text, a parser gives sound values or a message for the user."""

import csv
import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mapprep.onboard.errors import MapprepError
from mapprep.onboard.frames.camera_files import parse_mount, read_camera_file
from mapprep.onboard.frames.subtitles import Subtitles, cues_of
from mapprep.onboard.frames.table import RANGES, read_frames_table
from tests.onboard.frames.test_camera import ROS
from tests.onboard.frames.test_video import SRT

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=100)
TABLE = 'file,height_m,heading_deg,prior_lat,prior_lon\n"a, b.jpg",120.5,-10,47.1,8.2\nc.jpg,,359,,\n'
XML = (
    "<opencv_storage><image_width>320</image_width><image_height>240</image_height>"
    "<K><data>300 0 166 0 306 115 0 0 1</data></K><D><data>-0.3 0.1 0 0 0</data></D></opencv_storage>"
)


@st.composite
def damaged(draw, text):
    pieces = st.sampled_from(["", "nan", "1e999", "-", "9" * 30, "\0", *'"\n\r,;:.[]{}<>&*!%é'])
    for _ in range(draw(st.integers(1, 4))):
        start = draw(st.integers(0, len(text)))
        text = text[:start] + draw(pieces) + text[start + draw(st.integers(0, 8)) :]
    return text


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("parsers") / "input"

    def save(text):
        path.write_bytes(text.encode())
        return path

    return save


@seeded
@given(text=damaged(TABLE))
def test_a_damaged_table(saved, text):
    try:
        frames = read_frames_table(saved(text))
    except MapprepError as error:
        assert "input" in str(error)
    else:
        assert all(
            frame.name and 1 <= (frame.hints.height_m or 1) <= RANGES["height_m"][1] for frame in frames
        )


@seeded
@given(
    names=st.lists(
        st.text("aé ,;\"'=.", min_size=1).map(lambda name: f"x{name}.jpg"), min_size=1, max_size=3
    ),
    height_m=st.floats(1, 20_000),
    delimiter=st.sampled_from(",;\t"),
    mark=st.sampled_from(".,"),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_any_spreadsheets_table_reads_back(saved, names, height_m, delimiter, mark, encoding):
    with (path := saved("")).open("w", newline="", encoding=encoding) as file:
        rows = [[name, f"{height_m:.2f}".replace(".", mark)] for name in names]
        csv.writer(file, delimiter=delimiter).writerows([["file", "height_m"], *rows])
    read = [(frame.name, frame.hints.height_m) for frame in read_frames_table(path)]
    assert read == [(name, round(height_m, 2)) for name in names]


@seeded
@given(text=damaged(SRT), time_s=st.floats(0, 3))
def test_damaged_subtitles(text, time_s):
    telemetry = Subtitles(cues_of(text)).at(time_s, 1920, 1080)
    lat_deg, lon_deg = telemetry.lat_lon_deg or (0, 0)
    assert abs(lat_deg) <= 90 and abs(lon_deg) <= 180
    assert 0 < (telemetry.hints.hfov_deg or 1) < 170
    assert math.isfinite((telemetry.hints.heading_deg or 0) + (telemetry.hints.height_above_takeoff_m or 0))


@seeded
@given(lat_deg=st.floats(1, 89), lon_deg=st.floats(-179, 179))
def test_every_model_gives_the_same_position(lat_deg, lon_deg):
    lat, lon = f"{lat_deg:.6f}", f"{lon_deg:.6f}"
    for cue in (
        f"[latitude : {lat}] [longtitude : {lon}]",
        f"HOME(1.5,2.5) GPS({lon},{lat},16)",
        f"GPS ({lon}, {lat}, 17), HOME (1.5, 2.5, -57.98m)",
        f"GPS({lat},{lon},0.0M)",
    ):
        subtitles = Subtitles([(0, cue)])
        assert subtitles.at(0, 16, 9).lat_lon_deg == (float(lat), float(lon))


@seeded
@given(text=damaged(ROS) | damaged(XML))
def test_a_damaged_calibration(saved, text):
    try:
        camera = read_camera_file(saved(text))
    except MapprepError as error:
        assert "not a usable camera calibration" in str(error)
    else:
        assert camera.lens.fx > 0 and 1 <= camera.hfov_deg <= 100.001


@seeded
@given(text=damaged("gimbal,-80,180,0"))
def test_a_mistyped_mount(text):
    try:
        assert parse_mount(text).level_attitude.off_nadir_deg <= 60.001
    except MapprepError as error:
        assert "mount" in str(error)
