"""Pictures and video as devices save them."""

import gc
from contextlib import closing
from fractions import Fraction

import av
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import ExifTags, Image
from PIL.PngImagePlugin import PngImageFile
from pytest import approx

from mapprep.onboard.errors import MapprepError, UnreadableFrameError
from mapprep.onboard.frames import FrameLoader, read_frames
from mapprep.onboard.frames.picture import load_grey
from mapprep.onboard.frames.subtitles import Subtitles
from tests.damage import damaged_bytes


def grey(value, size=(64, 48)):
    return Image.new("L", size, value)


def loaded(frames):
    with closing(FrameLoader()) as loader:
        return [loader.load(frame) for frame in frames]


def record(path, codec="libx264", pixel_aspect=Fraction(1), subtitles=None):
    """Two seconds, in which frame n has the brightness 4 n."""
    with av.open(str(path), "w", format={".mjpeg": "mjpeg"}.get(path.suffix)) as container:
        video = container.add_stream(codec, 25, width=64, height=48)
        video.pix_fmt = "yuvj420p" if codec == "mjpeg" else "yuv420p"
        video.codec_context.sample_aspect_ratio = pixel_aspect
        with av.open(str(subtitles)) if subtitles else closing(FrameLoader()) as source:
            track = subtitles and container.add_stream_from_template(source.streams[0])
            for number in range(50):
                container.mux(video.encode(av.VideoFrame.from_image(grey(4 * number))))
            container.mux(video.encode())
            for packet in source.demux() if track else ():
                if packet.size:
                    packet.stream = track
                    container.mux(packet)
    return path


def test_each_page_of_a_tiff_is_a_frame(tmp_path):
    grey(51).save(tmp_path / "a.tiff", save_all=True, append_images=[grey(102), grey(153)])
    frames = read_frames(tmp_path)
    assert [frame.name.rpartition("/")[2] for frame in frames] == [f"a.tiff#page={n}" for n in (1, 2, 3)]
    assert [one.mean() for one in loaded(frames)] == approx([0.2, 0.4, 0.6])
    (tmp_path / "t.csv").write_text("file\na.tiff#page=2\n")
    assert loaded(read_frames(tmp_path / "t.csv"))[0].mean() == approx(0.4)


@pytest.mark.parametrize("share", np.linspace(0.36, 0.95, 7))
def test_a_tiff_that_is_cut_short_gives_its_whole_pages_and_names_the_damage(tmp_path, share):
    grey(51).save(path := tmp_path / "a.tiff", save_all=True, append_images=[grey(102), grey(153)])
    path.write_bytes(path.read_bytes()[: round(share * path.stat().st_size)])
    frames, whole = read_frames(path), int(3 * share)
    assert [one.mean() for one in loaded(frames[:whole])] == approx([0.2, 0.4][:whole])
    assert frames[whole:]
    for cut in frames[whole:]:
        with pytest.raises(UnreadableFrameError):
            loaded([cut])


def test_a_raw_files_preview_is_not_taken_for_the_picture(tmp_path, caplog):
    grey(9).save(tmp_path / "a.DNG", "TIFF", tiffinfo={ExifTags.Base.NewSubfileType: 1})
    with pytest.raises(UnreadableFrameError, match="only the preview"):
        loaded(read_frames(tmp_path / "a.DNG"))
    grey(9).save(tmp_path / "b.jpg")
    assert len(read_frames(tmp_path)) == 1 and "Skipping 1 raw file" in caplog.text


@pytest.mark.parametrize("mode", ["L", "P", "RGBA", "I;16"])
def test_a_large_picture_is_reduced_in_strips_without_seams(tmp_path, mode):
    ramp = Image.fromarray(np.tile(np.linspace(0, 255, 2600).astype(np.uint8), (3300, 1)).T)
    ramp.convert(mode).save(tmp_path / "a.tif")
    reduced = load_grey(tmp_path / "a.tif")
    assert reduced.shape == (1300, 1650)
    assert np.abs(reduced - np.linspace(0, 1, 1300)[:, None]).max() < 0.01


def test_pixels_that_are_not_square_are_made_so(tmp_path):
    frames = read_frames(record(tmp_path / "a.mp4", pixel_aspect=Fraction(3, 2)))
    assert loaded(frames[:1])[0].shape == (48, 96)


@pytest.mark.parametrize(("name", "codec"), [("a.h264", "libx264"), ("a.mjpeg", "mjpeg")])
def test_a_stream_without_a_container_is_timed_by_its_rate(tmp_path, caplog, name, codec):
    frames = read_frames(record(tmp_path / name, codec))
    assert [frame.time_s for frame in frames] == approx(np.arange(10) * 0.2)
    assert [255 * one.mean() for one in loaded(frames)] == approx(np.arange(10) * 20, abs=3)
    assert "25 frames a second" in caplog.text


def test_subtitles_inside_the_video_are_read(tmp_path):
    cues = [
        f"{n + 1}\n00:00:0{n},000 --> 00:00:0{n + 1},000\n[rel_alt: {100 + 10 * n}.0]\n\n" for n in range(2)
    ]
    (tmp_path / "other.srt").write_text("".join(cues))
    frames = read_frames(record(tmp_path / "a.mkv", subtitles=tmp_path / "other.srt"))
    assert [frames[n].hints.height_above_takeoff_m for n in (0, 2, 5)] == approx([100, 104, 110])


@pytest.mark.parametrize(
    ("cue", "angles"),
    [
        ("[Drone: Yaw:-146.0, Pitch:-0.6, Roll:1.3]", (214, None)),
        ("[Drone: Yaw:10.0, Pitch:-9.6, Roll:1.3] [Gimbal: Yaw:12, Pitch:-80, Roll:0]", (12, -80)),
    ],
)
def test_angles_that_are_listed_under_their_owner(cue, angles):
    hints = Subtitles([(0, cue)]).at(0, 16, 9).hints
    assert (hints.heading_deg, hints.pitch_deg) == approx(angles)


def test_a_large_pictures_full_size_is_let_go_before_the_search(tmp_path):
    Image.new("L", (3301, 8)).save(tmp_path / "a.png")
    with closing(FrameLoader()) as loader:
        assert loader.load(read_frames(tmp_path / "a.png")[0]).shape == (4, 1650)
        gc.collect()
        assert not [one for one in gc.get_objects() if type(one) is PngImageFile and one.width == 3301]


@pytest.fixture(scope="module", params=["a.tiff", "a.jpg", "a.png", "a.mp4", "a.h264"])
def sound_file(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("damaged") / request.param
    if path.suffix in (".mp4", ".h264"):
        record(path)
    else:
        grey(51, (8, 8)).save(path, save_all=path.suffix == ".tiff", append_images=[grey(102, (8, 8))])
    return path, path.read_bytes()


@settings(max_examples=settings().max_examples // 2)
@given(data=st.data())
def test_a_damaged_picture_or_video_is_read_or_named(sound_file, data):
    path, content = sound_file
    path.write_bytes(data.draw(damaged_bytes(content)))
    try:
        assert all(one.ndim == 2 and 0 <= one.min() <= one.max() <= 1 for one in loaded(read_frames(path)))
    except MapprepError as error:
        assert path.name in str(error)
