import json
import math

import cv2
import numpy as np
import pytest
from pytest import approx

from mapprep.onboard.errors import MapprepError, UnreadableFrameError, UsageError
from mapprep.onboard.frames import FrameDefaults, FrameLoader, read_frames
from mapprep.onboard.frames.camera import PRESETS, Camera, Lens, Mount
from mapprep.onboard.frames.camera_files import MAX_CAMERA_FILE_BYTES, parse_mount, resolve_camera
from mapprep.onboard.frames.undistortion import undistort, undistorted_hfov_deg

MATRIX = [[300.0, 0, 166], [0, 306, 115], [0, 0, 1]]
DISTORTION = [-0.3, 0.09, 0.001, -0.002, 0.0]
LENS = Lens(width_px=320, height_px=240, fx=300, fy=306, cx=166, cy=115, distortion=DISTORTION)
FISHEYE = Lens(
    width_px=320, height_px=240, fx=150, fy=150, cx=158, cy=121, distortion=(0.03, -0.01, 0, 0), fisheye=True
)
ROS = """\
image_width: 320
image_height: 240
camera_name: down
camera_matrix:
  rows: 3
  cols: 3
  data: [300, 0, 166, 0, 306, 115, 0, 0, 1]
distortion_model: plumb_bob
distortion_coefficients:
  rows: 1
  cols: 5
  data: [-0.3, 0.09, 1e-3, -2.0e-03, 0]
"""


@pytest.mark.parametrize("suffix", [".yml", ".xml", ".json"])
def test_a_calibration_as_opencv_saves_it(tmp_path, suffix):
    storage = cv2.FileStorage(str(path := tmp_path / f"camera{suffix}"), cv2.FILE_STORAGE_WRITE)
    storage.write("calibration_time", "Mon Jan 5 10:00:00 2026")
    storage.write("image_width", 320)
    storage.write("image_height", 240)
    storage.write("camera_matrix", np.array(MATRIX))
    storage.write("distortion_coefficients", np.array([DISTORTION]).T)
    storage.release()
    assert resolve_camera(path).lens == LENS


@pytest.mark.parametrize(
    "content",
    [
        ROS.encode(),
        ROS.replace("\n", "\r\n").encode("utf-8-sig"),
        ("%YAML:1.0\n" + ROS.replace("camera_matrix:", "camera_matrix: !!opencv-matrix")).encode(),
        json.dumps({"mtx": MATRIX, "dist": [DISTORTION], "image_size": [320, 240]}).encode("utf-16"),
        Camera(name="stale angle", hfov_deg=10, lens=LENS).model_dump_json().encode(),
    ],
)
def test_other_calibration_files(tmp_path, content):
    (tmp_path / "camera").write_bytes(content)
    camera = resolve_camera(tmp_path / "camera")
    assert (camera.lens, camera.width_px, camera.hfov_deg) == (LENS, 320, undistorted_hfov_deg(LENS))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (ROS.replace("image_width: 320\n", ""), "image_width and image_height"),
        (ROS.replace("320", "1920"), "principal point"),
        (
            ROS.replace("300, 0, 166, 0, 306, 115, 0, 0, 1", "300, 0, 0, 0, 306, 0, 166, 115, 1"),
            "camera_matrix",
        ),
        (ROS.replace("distortion_model: plumb_bob\n", "").replace(", 0]", "]"), "fisheye's or an ordinary"),
        (ROS.replace("plumb_bob", "double_sphere"), "distortion_model"),
        (ROS.replace("distortion_coefficients", "distorsion"), "needs distortion_coefficients"),
        (ROS.replace("300,", "nan,"), "fx"),
        (ROS.replace("-0.3", "-9000"), "no real lens"),
        ('{"mapprep_calibration": 1}', "camera_matrix"),
        ('{"a":' * 5000, "not a usable"),
        (" " * (MAX_CAMERA_FILE_BYTES + 1), "larger than 1 MB"),
    ],
    ids=range(11),
)
def test_a_bad_calibration_is_refused_with_its_cause(tmp_path, content, message):
    (tmp_path / "camera.yaml").write_text(content)
    with pytest.raises(MapprepError, match=message):
        resolve_camera(tmp_path / "camera.yaml")


def test_presets_and_angles():
    assert resolve_camera("DJI-M3T-Thermal").thermal
    assert resolve_camera("90").footprint_m(100) == approx((200, 150))
    for spec in ("0", "180", "dji-m3"):
        with pytest.raises(UsageError, match=r"between 1 and 170|presets: dji-m3t-thermal"):
            resolve_camera(spec)


@pytest.mark.parametrize("lens", [LENS, FISHEYE])
@pytest.mark.parametrize("enlargement", [1, 2])
def test_undistortion_puts_each_ray_where_a_pinhole_would(lens, enlargement):
    width_px, height_px = 320 * enlargement, 240 * enlargement
    focal_px = width_px / 2 / math.tan(math.radians(undistorted_hfov_deg(lens)) / 2)
    wanted_px = np.array([[0.1, 0.12], [0.5, 0.5], [0.88, 0.3], [0.9, 0.9]]) * (width_px, height_px)
    rays = np.column_stack([(wanted_px - (width_px / 2, height_px / 2)) / focal_px, np.ones(4)])
    project = cv2.fisheye.projectPoints if lens.fisheye else cv2.projectPoints
    matrix = np.array([[lens.fx, 0, lens.cx], [0, lens.fy, lens.cy], [0, 0, 1]])
    seen_px = project(rays[None], np.zeros(3), np.zeros(3), matrix, np.array(lens.distortion))[0].reshape(
        -1, 2
    )
    y_px, x_px = np.indices((height_px, width_px)) + 0.5
    for (x, y), wanted in zip((seen_px + 0.5) * enlargement, wanted_px, strict=True):
        spot = undistort(np.exp(-((x_px - x) ** 2 + (y_px - y) ** 2) / 2).astype(np.float32), lens)
        assert [np.average(x_px, weights=spot), np.average(y_px, weights=spot)] == approx(wanted, abs=0.1)


def test_undistortion_keeps_nearly_the_whole_view_and_nothing_beyond_it():
    plain = Lens(width_px=320, height_px=240, fx=160, fy=160, cx=159.5, cy=119.5)
    assert undistorted_hfov_deg(plain) == approx(90, abs=0.3)
    bordered = np.pad(np.zeros((236, 316), np.float32), 2, constant_values=1)
    assert 0 < (undistort(bordered, LENS) > 0.5).mean() < 0.03


def test_a_picture_of_another_shape_than_the_calibration_is_refused():
    with pytest.raises(UnreadableFrameError, match="not the calibrated one"):
        undistort(np.zeros((180, 320), np.float32), LENS)


@pytest.mark.parametrize(
    ("mount", "yaw_pitch_roll", "expected"),
    [
        ("-90", (30, 10, 0), (30, -80, 0)),  # nose up swings a downward camera ahead
        ("-90", (30, 0, 20), (30, -90, 20)),
        ("-60", (350, -10, 0), (350, -70, 0)),
        ("-90,180", (30, 10, 0), (210, -100, 0)),
        ("-90,90", (0, 0, 20), (90, -110, 0)),  # a right bank swings it left, away from the image's top
        ("gimbal,-70", (30, 10, 20), (30, -70, 0)),
        ("gimbal", (30, 10, 20), (30, -90, 0)),
    ],
)
def test_the_camera_turns_with_its_mount(mount, yaw_pitch_roll, expected):
    attitude = parse_mount(mount).camera_attitude(*yaw_pitch_roll)
    assert (attitude.heading_deg, attitude.pitch_deg, attitude.roll_deg) == approx(expected, abs=1e-6)


@pytest.mark.parametrize("text", ["0", "20", "90", "", "down", "-90,0,0,0", "-90,nan"])
def test_a_mount_that_could_be_misread_is_refused(text):
    with pytest.raises(UsageError, match="mount"):
        parse_mount(text)


def test_which_camera_a_frame_gets(photo, tmp_path):
    def hfov_and_lens(path, **cameras):
        (frame,) = read_frames(path, **cameras)
        return round(frame.hints.hfov_deg), frame.lens

    calibrated = Camera(name="own", hfov_deg=61, lens=LENS)
    bare, alike = photo("bare.jpg"), photo("alike.jpg", FocalLengthIn35mmFilm=30)
    other = photo("other.jpg", FocalLengthIn35mmFilm=160)
    assert hfov_and_lens(bare, package_camera=PRESETS["pi-camera-3"]) == (66, None)
    assert hfov_and_lens(alike, package_camera=PRESETS["pi-camera-3"]) == (60, None)
    assert hfov_and_lens(alike, package_camera=calibrated) == (61, LENS)
    assert hfov_and_lens(other, package_camera=calibrated) == (12, None)
    assert hfov_and_lens(other, camera=calibrated) == (61, LENS)


def test_a_flight_log_brings_its_own_camera(photo, tmp_path):
    photo("frames/a.jpg", size=(320, 240))
    (tmp_path / "frames.csv").write_text("file,time_s\nframes/a.jpg,0\n")
    (tmp_path / "camera.json").write_text(Camera(name="own", hfov_deg=61, lens=LENS).model_dump_json())
    (frame,) = read_frames(tmp_path, package_camera=PRESETS["pi-camera-3"])
    (as_saved,) = read_frames(tmp_path / "frames")
    assert frame.hints.hfov_deg == undistorted_hfov_deg(LENS)
    assert (FrameLoader().load(frame) == undistort(FrameLoader().load(as_saved), LENS)).all()


def test_a_mount_gives_the_tilt_only_where_none_was_recorded(photo):
    def tilt(path, mount):
        hints = read_frames(path, FrameDefaults(mount=mount))[0].hints
        return hints.pitch_deg, hints.tilt_sigma_deg

    bare, tagged = (
        photo("bare.jpg"),
        photo("tagged.jpg", xmp={"GimbalYawDegree": 5, "GimbalPitchDegree": -85}),
    )
    assert tilt(bare, None) == (None, None)
    assert tilt(bare, Mount(pitch_deg=-70)) == (-70, 6)
    assert tilt(bare, Mount(pitch_deg=-70, gimbal=True)) == (-70, None)
    assert tilt(tagged, Mount(pitch_deg=-70)) == (approx(-85), None)
