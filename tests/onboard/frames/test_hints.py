import math

import pytest
from pytest import approx

from mapprep.onboard.errors import MapprepError, UsageError
from mapprep.onboard.frames import FrameDefaults, Hints, PositionPrior, read_frames

GPS = {1: "S", 2: (12.0, 30.0, 0.0), 3: "W", 4: (45.0, 15.0, 36.0)}


def hints_of(path, **defaults):
    (frame,) = read_frames(path, FrameDefaults(**defaults))
    return frame.hints


def read_gps_tag(path):
    return read_frames(path)[0].gnss_lat_lon_deg


def gimbal(yaw, pitch, roll, flight_yaw):
    names = ("GimbalYawDegree", "GimbalPitchDegree", "GimbalRollDegree", "FlightYawDegree")
    return {name: f"{value:+.2f}" for name, value in zip(names, (yaw, pitch, roll, flight_yaw), strict=True)}


@pytest.mark.parametrize(
    ("tags", "heading", "others", "pitch"),
    [
        (gimbal(88, -90, 0, 89), 88, (), -90),
        (gimbal(-92, -90, 180, 89), 88, (), -90),
        (gimbal(-92, -85, -180, 89), 88, (), -95),
        (gimbal(34, -90, 0, -90), 34, (270,), -90),
        (gimbal(-1, -60, 0, 2), 359, (), -60),
        (gimbal(0, 0, 0, -30), 330, (), None),
    ],
)
def test_dji_angles(photo, tags, heading, others, pitch):
    hints = hints_of(photo(xmp=tags))
    assert (hints.heading_deg, hints.pitch_deg) == approx((heading, pitch))
    assert hints.other_headings_deg == others
    assert (hints.roll_deg or 0) == approx(0, abs=1e-9)


def test_a_fixed_camera_tilts_with_its_airframe(photo):
    banked = hints_of(photo(xmp={"Yaw": 200, "Pitch": 0, "Roll": 12}))
    assert (banked.heading_deg, banked.pitch_deg, banked.roll_deg) == approx((200, -90, 12))
    assert hints_of(photo(xmp={"Yaw": 200, "Pitch": "15/2", "Roll": 0})).pitch_deg == approx(-82.5)


def taken(width, height, **tags):
    return {"ExifImageWidth": width, "ExifImageHeight": height, **tags}


@pytest.mark.parametrize(
    ("size", "tags", "focal_in_widths"),
    [
        (
            (64, 48),
            {"FocalLengthIn35mmFilm": 24},
            24 / 34.616,
        ),  # a 4:3 frame of that diagonal is 34.6 mm wide
        ((64, 36), taken(4000, 2250, FocalLengthIn35mmFilm=24), 24 / 34.616),
        ((64, 36), taken(5472, 3078, FocalLengthIn35mmFilm=24), 24 / 36),
        ((48, 64), taken(4000, 3000, FocalLengthIn35mmFilm=24), 24 / 25.962),
        ((64, 48), {"FocalLengthIn35mmFilm": 24, "FocalLength": 4.5, "DigitalZoomRatio": 2.0}, 48 / 34.616),
        ((64, 48), {"FocalLengthIn35mmFilm": 48, "FocalLength": 4.5, "DigitalZoomRatio": 2.0}, 48 / 34.616),
        ((64, 48), {"FocalLengthIn35mmFilm": 24, "DigitalZoomRatio": 0.0}, 24 / 34.616),
        ((64, 48), taken(4000, 3000, FocalLength=5.0, FocalPlaneXResolution=16000.0), 5 / 6.35),
    ],
)
def test_field_of_view(photo, size, tags, focal_in_widths):
    expected = math.degrees(2 * math.atan(0.5 / focal_in_widths))
    assert hints_of(photo(size=size, **tags)).hfov_deg == approx(expected, abs=0.02)


@pytest.mark.parametrize(
    "tags",
    [{}, {"FocalLengthIn35mmFilm": 0}, {"FocalLength": 5.0}, taken(4000, 2000, FocalLengthIn35mmFilm=24)],
)
def test_field_of_view_is_unknown_without_usable_tags_or_after_cropping(photo, tags):
    assert hints_of(photo(**tags)) == Hints()


def test_the_gps_tag_is_a_prior_only_when_asked(photo):
    path = photo(gps=GPS)
    assert hints_of(path).prior is None
    assert hints_of(path, gps_prior_radius_m=80).prior == PositionPrior(-12.5, -45.26, 80)
    assert read_gps_tag(path) == (-12.5, -45.26)


def test_a_gps_tag_of_zeros_is_no_position(photo):
    assert read_gps_tag(photo(xmp={"GpsLatitude": "+0.0", "GpsLongitude": "+0.0"})) is None
    assert read_gps_tag(photo(xmp={"GpsLatitude": "+1.5", "GpsLongtitude": "-2.5"})) == (1.5, -2.5)


def test_the_table_wins_over_tags_and_tags_over_options(photo, tmp_path):
    photo(xmp={"RelativeAltitude": "+40.5", **gimbal(10, -90, 0, 90)})
    photo("bare.jpg")
    (tmp_path / "t.csv").write_text("file,height_m,heading_deg\na.jpg,70,200\na.jpg,,\nbare.jpg,,\n")
    given, tagged, bare = (f.hints for f in read_frames(tmp_path / "t.csv", FrameDefaults(99, 50)))
    assert given == Hints(70, None, 200, (), approx(-90), approx(0), 50)
    assert tagged == Hints(None, 40.5, approx(10), (90,), approx(-90), approx(0), 50)
    assert bare == Hints(height_m=99, hfov_deg=50)


def test_a_folder_gives_its_pictures_in_order(photo, tmp_path):
    for name in ("b.JPG", "a.jpg", "._a.jpg", "deeper/c.jpg"):
        photo(name)
    (tmp_path / "notes.txt").touch()
    assert [frame.path.name for frame in read_frames(tmp_path)] == ["a.jpg", "b.JPG"]


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("f.SRT", "no video of the same name"),
        ("f.xlsx", "CSV UTF-8"),
        ("f.csv", "does not exist"),
        ("f.jpg", "None of the pictures"),
    ],
)
def test_what_is_not_frames_is_refused(tmp_path, name, message):
    with pytest.raises(MapprepError, match=message):
        read_frames(tmp_path / name)


def test_an_empty_folder_is_refused(tmp_path):
    with pytest.raises(MapprepError, match="holds no pictures"):
        read_frames(tmp_path)


@pytest.mark.parametrize("option", [{"height_m": 0}, {"hfov_deg": 180}, {"gps_prior_radius_m": math.nan}])
def test_impossible_options_are_bad_usage(option):
    with pytest.raises(UsageError, match="must be between"):
        FrameDefaults(**option)


@pytest.mark.parametrize(
    ("name", "height", "headings", "pitch", "hfov", "position"),
    [
        ("DJI_20240806173450_0009_T.JPG", 75.0, (88.8,), -89.9, 45.8, (51.40237, 4.43019)),
        ("DJI_20240806173451_0010_T.JPG", 75.0, (88.8,), -90, 45.8, (51.40237, 4.43034)),
        ("DJI_20250117111343_0139_T.JPG", 120.1, (34.2, 90.1), -90, 46.2, (23.06398, 113.33482)),
        ("DJI_H20T.jpg", 16.5, (32.5,), -10.5, 32.5, (40.56378, -79.76496)),
        ("DJI_XTS.jpg", 37.7, (91.3,), 19.9, 32.0, (36.72969, 119.84334)),
        ("IMG_0550.jpg", 71.5, (58.2,), -88.9, 71.6, (41.03622, -83.30624)),
        ("M30T_IR.JPG", 29.0, (170.4,), -4.7, 45.8, (50.85035, 4.36264)),
        ("XT2_DJI_0560.tiff", 6.0, (160.7,), -90, 45.4, (-12.77055, 45.28937)),
    ],
)
def test_real_cameras(shared_data, name, height, headings, pitch, hfov, position):
    path = shared_data / "samples/frames" / name
    hints = hints_of(path)
    assert (hints.height_m, hints.prior) == (None, None)
    assert (hints.height_above_takeoff_m, hints.pitch_deg, hints.hfov_deg) == approx(
        (height, pitch, hfov), abs=0.1
    )
    assert (hints.heading_deg, *hints.other_headings_deg) == approx(headings, abs=0.1)
    assert read_gps_tag(path) == approx(position, abs=1e-5)


def test_a_real_flight_folder_leaves_out_its_orthophoto(shared_data):
    frames = read_frames(shared_data / "samples/dji-flight")
    assert len(frames) == 18
    assert frames[0].hints.hfov_deg == approx(81.7, abs=0.1)  # DJI states 94 degrees across the 4:3 diagonal
