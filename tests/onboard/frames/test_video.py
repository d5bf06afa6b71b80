from contextlib import closing

import cv2
import numpy as np
import pytest
from pytest import approx

from mapprep.onboard.errors import MapprepError, UnreadableFrameError
from mapprep.onboard.frames import FrameDefaults, FrameLoader, Hints, read_frames
from mapprep.onboard.frames.freezing import FreezeDetector
from mapprep.onboard.frames.picture import grey_of, load_grey
from mapprep.onboard.frames.subtitles import Subtitles, cues_of

SRT = """\
1
00:00:00,000 --> 00:00:01,000
<font size="28">FrameCnt: 1, DiffTime: 33ms
2026-01-05 10:00:00.000
[focal_len: 24.00] [dzoom_ratio: 1.00], [latitude: 47.0] [longitude: -8.0] [rel_alt: 100.0 abs_alt: 500.0] \
[gb_yaw: -90.0 gb_pitch: -80.0 gb_roll: 0.0] </font>

2
00:00:01,000 --> 00:00:02,000
<font size="28">FrameCnt: 31, DiffTime: 33ms
2026-01-05 10:00:01.000
[focal_len: 24.00] [dzoom_ratio: 2.00], [latitude: 47.001] [longitude: -8.0] [rel_alt: 110.0 abs_alt: 510.0] \
[gb_yaw: 10.0 gb_pitch: -90.0 gb_roll: 180.0] </font>
"""


def film(path, codec="mp4v", count=40, fps=25):
    """Frame n has the brightness 5 n."""
    writer = cv2.VideoWriter(str(path), cv2.CAP_FFMPEG, cv2.VideoWriter.fourcc(*codec), fps, (64, 36))
    for number in range(count):
        writer.write(np.full((36, 64, 3), 5 * number, np.uint8))
    writer.release()
    return path


@pytest.mark.parametrize(
    ("name", "codec"),
    [("a.MP4", "mp4v"), ("100%d: é.mov", "mp4v"), ("a.avi", "MJPG"), ("a.mkv", "mp4v"), ("a.ts", "mpg2")],
)
def test_each_listed_frame_is_the_one_at_its_time(tmp_path, name, codec):
    frames = read_frames(film(tmp_path / name, codec))
    assert [frame.time_s for frame in frames] == approx(np.arange(8) * 0.2)
    assert frames[1].name == f"{tmp_path / name}#t=0.200"
    with closing(FrameLoader()) as loader:
        for frame in (*frames, frames[2]):
            assert loader.load(frame).mean() * 255 == approx(5 * 25 * frame.time_s, abs=3.5)


@pytest.mark.parametrize("given", ["clip.mp4", "CLIP.SRT"])
def test_a_video_takes_its_hints_from_the_subtitles_beside_it(tmp_path, given):
    film(tmp_path / "clip.mp4")
    (tmp_path / "CLIP.SRT").write_text(SRT)
    frames = read_frames(tmp_path / given, FrameDefaults(video_fps=2.5))
    early, late = frames[1].hints, frames[2].hints
    assert (early.height_above_takeoff_m, early.heading_deg, early.pitch_deg) == approx((104, 270, -80))
    assert (late.height_above_takeoff_m, late.heading_deg, late.pitch_deg) == approx((108, 190, -90))
    assert (early.hfov_deg, late.hfov_deg) == (approx(71.6, abs=0.1), None)
    assert (frames[1].gnss_lat_lon_deg, early.prior) == (approx((47.0004, -8)), None)
    assert read_frames(tmp_path / given, FrameDefaults(gps_prior_radius_m=50))[0].hints.prior.lat_deg == 47


def test_a_video_without_subtitles_says_so(tmp_path, caplog):
    assert read_frames(film(tmp_path / "a.mp4"), FrameDefaults(80, 60))[0].hints == Hints(80, hfov_deg=60)
    assert "no .SRT file" in caplog.text


def test_broken_videos_and_subtitles_are_named(tmp_path):
    whole = film(tmp_path / "a.mp4").read_bytes()
    (tmp_path / "cut.mp4").write_bytes(whole[: len(whole) // 2])
    with pytest.raises(MapprepError, match="cut off"):
        read_frames(tmp_path / "cut.mp4")
    frames = read_frames(tmp_path / "a.mp4")
    film(tmp_path / "a.mp4", count=10)
    with closing(FrameLoader()) as loader, pytest.raises(UnreadableFrameError, match="damaged here"):
        loader.load(frames[-1])
    (tmp_path / "a.srt").write_text("not subtitles")
    with pytest.raises(MapprepError, match="holds no subtitles"):
        read_frames(tmp_path / "a.mp4")


@pytest.mark.parametrize("content", [SRT.replace("\n", "\r\n").encode("utf-8-sig"), SRT.encode("utf-16")])
def test_subtitles_as_editors_save_them(tmp_path, content):
    (tmp_path / "a.srt").write_bytes(content)
    assert Subtitles.read(tmp_path / "a.srt").at(0.4, 16, 9) == Subtitles(cues_of(SRT)).at(0.4, 16, 9)


def test_subtitles_with_no_break_spaces():
    cue = "00:00:00,000 --> 00:00:01,000\nGPS (8.5, 47.5, 15), H 85.80m".replace(" ", "\N{NO-BREAK SPACE}")
    telemetry = Subtitles(cues_of(cue)).at(0, 64, 36)
    assert (telemetry.lat_lon_deg, telemetry.hints.height_above_takeoff_m) == ((47.5, 8.5), 85.8)


def test_subtitles_say_nothing_of_times_that_they_do_not_cover():
    assert Subtitles(cues_of(SRT)).at(2.4, 16, 9).lat_lon_deg == (47.001, -8)
    assert Subtitles(cues_of(SRT)).at(2.6, 16, 9).lat_lon_deg is None


@pytest.mark.parametrize(
    ("name", "position", "height_m", "hfov_deg", "heading_and_pitch"),
    [
        ("MAVIC3.srt", (3.41531, -3.3744), -2.4, 71.6, None),
        ("air2s.srt", (41.424724, 2.234156), None, 71.6, None),
        ("m2zoom.SRT", (31.452012, 74.398751), None, 71.6, None),
        ("matrice_300.srt", (36.6146, -6.112), 0.3, None, None),
        ("mavic_2pro_new.SRT", (-35.080155, -60.286702), None, 63.4, None),
        ("mavic_air.SRT", None, None, None, None),
        ("mavic_mini.SRT", (48.0771, -121.7458), 200.7, None, None),
        ("mavic_pro.SRT", (-20.2533, 149.0251), 1.9, None, None),
        ("p4_rtk.SRT", (-34.237922, -58.851745), 85.8, None, (110.4, -24.4)),
    ],
)
def test_real_subtitles(shared_data, name, position, height_m, hfov_deg, heading_and_pitch):
    first = Subtitles.read(shared_data / "samples/srt" / name).at(0, 1920, 1080)
    assert first.lat_lon_deg == approx(position)
    assert (first.hints.height_above_takeoff_m, first.hints.hfov_deg) == approx(
        (height_m, hfov_deg), abs=0.05
    )
    assert (first.hints.heading_deg, first.hints.pitch_deg) == approx(heading_and_pitch or (None, None))


@pytest.fixture
def view():
    """A view of rough ground from this many pixels along, with a sensor's noise."""
    random = np.random.default_rng(0)
    ground = cv2.resize(random.uniform(40, 220, (24, 120)), None, fx=10, fy=10, interpolation=cv2.INTER_CUBIC)

    def at(x_px, noise=2):
        return cv2.warpAffine(ground, np.array([[1, 0, -x_px], [0, 1.0, 0]]), (320, 240)) + random.normal(
            0, noise, (240, 320)
        )

    return at


@pytest.mark.parametrize("noise", [0, 2])
def test_a_frozen_picture_is_noticed_even_through_a_noisy_link(view, noise):
    detector, places_px = FreezeDetector(), [0, 2, 4, 6, 6, 6, 6, 6, 16, 18]
    frozen = [detector.is_frozen(view(x_px, noise), step / 30) for step, x_px in enumerate(places_px)]
    assert frozen == [False] * 4 + [True] * 4 + [False] * 2


def test_slowing_to_a_hover_is_not_freezing(view):
    detector, places_px = FreezeDetector(), np.cumsum([*np.linspace(2, 0, 60), *[0] * 30])
    assert not any(detector.is_frozen(view(x_px), step / 30) for step, x_px in enumerate(places_px))


def test_a_hover_reached_between_two_slow_frames_is_not_freezing(view):
    detector = FreezeDetector()
    assert not any(
        detector.is_frozen(view(x_px), step) for step, x_px in enumerate([0, 40, 80, 120, 120, 120])
    )


def test_a_burst_after_slow_frames_is_not_freezing(view):
    detector = FreezeDetector()
    assert not any(detector.is_frozen(view(60 * time_s), time_s) for time_s in (0, 3, 6, 9, 9.02, 9.04))


def test_a_picture_in_memory_reads_like_its_file(tmp_path, view):
    for pixels in (
        np.dstack([view(x_px) for x_px in (0, 1, 2)]).clip(0, 255).astype(np.uint8),
        (view(0) * 9 + 7000).astype(np.uint16),
    ):
        cv2.imwrite(str(tmp_path / "a.png"), pixels[..., ::-1] if pixels.ndim == 3 else pixels)
        assert np.abs(grey_of(pixels) - load_grey(tmp_path / "a.png")).max() < 0.005
    with pytest.raises(ValueError, match="must be"):
        grey_of(np.zeros((3, 240, 320), np.uint8))
