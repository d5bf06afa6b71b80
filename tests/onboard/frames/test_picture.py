import struct
import zlib

import cv2
import numpy as np
import pytest
from PIL import ExifTags, Image
from scipy.stats import spearmanr

from mapprep.onboard.errors import UnreadableFrameError
from mapprep.onboard.frames import load_grey
from mapprep.onboard.frames.palette import palette_intensity
from mapprep.onboard.frames.tags import read_tags
from mapprep.synthetic import as_thermal_frame, generate_landscape


@pytest.fixture(scope="module")
def daylight():
    return generate_landscape(5, 160, 128).rgb


@pytest.fixture(scope="module")
def heat(daylight):
    return as_thermal_frame(daylight, 0)


def order_agreement(a, b):
    return abs(spearmanr(a.ravel()[::7], b.ravel()[::7]).statistic)


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_the_orientation_tag_does_not_turn_the_pixels(tmp_path, suffix, orientation):
    pixels = np.add.outer(np.arange(16) * 4, np.arange(24) * 7).astype(np.uint8)
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    path = tmp_path / f"a{suffix}"
    Image.fromarray(pixels).save(path, exif=exif)
    grey = load_grey(path)
    assert grey.dtype == np.float32
    np.testing.assert_allclose(grey, pixels / 255, atol=0.02)
    assert (read_tags(path).width_px, read_tags(path).height_px) == (24, 16)


@pytest.mark.parametrize(
    ("suffix", "dtype"), [(".png", "<u2"), (".tif", "<u2"), (".tif", ">u2"), (".pgm", "<u2")]
)
def test_sixteen_bits_are_stretched_despite_dead_and_hot_pixels(tmp_path, heat, suffix, dtype):
    counts = (heat.astype(int) + 7400).astype(dtype)
    counts[0, :2] = 0, 65535
    Image.fromarray(counts).save(tmp_path / f"a{suffix}")
    grey = load_grey(tmp_path / f"a{suffix}")
    assert (grey.min(), grey.max()) == (0, 1)
    assert grey.std() > 0.1
    assert order_agreement(grey, heat) > 0.999


def test_temperatures_with_gaps(tmp_path, heat):
    celsius = heat / np.float32(10) - 5
    celsius[0, 0] = np.nan
    Image.fromarray(celsius).save(tmp_path / "a.tif")
    assert order_agreement(load_grey(tmp_path / "a.tif"), heat) > 0.999


def test_a_blank_deep_frame_stays_blank(tmp_path):
    Image.fromarray(np.full((8, 8), 7000, np.uint16)).save(tmp_path / "a.png")
    assert not load_grey(tmp_path / "a.png").any()


@pytest.mark.parametrize("palette", ["JET", "RAINBOW", "TURBO", "INFERNO", "HOT"])
@pytest.mark.parametrize("suffix", [".jpg", ".png"])
def test_palettes_become_an_intensity(tmp_path, heat, palette, suffix):
    path = tmp_path / f"a{suffix}"
    cv2.imwrite(str(path), cv2.applyColorMap(heat, getattr(cv2, f"COLORMAP_{palette}")))
    assert order_agreement(load_grey(path), heat) > 0.97


@pytest.mark.parametrize("saturation", [1, 2, 4])
def test_daylight_is_no_palette_however_vivid(daylight, saturation):
    grey = daylight.mean(axis=2, keepdims=True)
    assert palette_intensity(np.clip(grey + saturation * (daylight - grey), 0, 255).astype(np.uint8)) is None


@pytest.mark.parametrize("suffix", [".jpg", ".png"])
def test_a_large_picture_is_reduced_with_its_whole_field_of_view(tmp_path, suffix):
    pixels = np.zeros((64, 5120), np.uint8)
    pixels[:, 3840:] = 255
    Image.fromarray(pixels).save(tmp_path / f"a{suffix}")
    grey = load_grey(tmp_path / f"a{suffix}")
    assert grey.shape == (16, 1280)
    assert np.argmax(grey[0] > 0.5) == 960


@pytest.mark.parametrize("side", [13_000, 60_000])
def test_an_oversized_picture_is_refused_from_its_header(tmp_path, side):
    Image.new("L", (1, 1)).save(tmp_path / "a.png")
    data = bytearray((tmp_path / "a.png").read_bytes())
    data[16:24] = struct.pack(">II", side, side)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    (tmp_path / "a.png").write_bytes(data)
    with pytest.raises(UnreadableFrameError, match="more than 160 megapixels"):
        load_grey(tmp_path / "a.png")


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif", ".webp"])
@pytest.mark.parametrize("kept", [0, 0.001, 0.5])
def test_a_file_cut_short_is_unreadable(tmp_path, daylight, suffix, kept):
    path = tmp_path / f"a{suffix}"
    Image.fromarray(daylight).save(path)
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * kept)])
    with pytest.raises(UnreadableFrameError, match=path.name):
        load_grey(path)


def test_a_jpeg_without_its_last_bytes_is_read(tmp_path, heat):
    Image.fromarray(heat).save(tmp_path / "a.jpg")
    (tmp_path / "a.jpg").write_bytes((tmp_path / "a.jpg").read_bytes()[:-20])
    assert order_agreement(load_grey(tmp_path / "a.jpg"), heat) > 0.97


@pytest.mark.parametrize(
    ("name", "least"),
    [
        ("DJI_20240806173450_0009_T.JPG", 0.98),
        ("DJI_20240806173451_0010_T.JPG", 0.98),
        ("DJI_20250117111343_0139_T.JPG", 0.88),  # ironbow
        ("DJI_H20T.jpg", 0.95),  # rainbow: its brightness gives 0.61
        ("M30T_IR.JPG", 0.95),  # hot iron: its brightness gives 0.84
    ],
)
def test_real_thermal_pictures_follow_the_sensor_counts_inside_them(shared_data, name, least):
    path = shared_data / "samples/frames" / name
    with Image.open(path) as picture:
        counts = b"".join(data for marker, data in picture.applist if marker == "APP3")
    assert order_agreement(load_grey(path), np.frombuffer(counts, "<u2", 640 * 512)) > least


@pytest.mark.parametrize(
    ("name", "shape"),
    [("DJI_XTS.jpg", (512, 640)), ("XT2_DJI_0560.tiff", (512, 640)), ("IMG_0550.jpg", (1350, 1800))],
)
def test_other_real_pictures(shared_data, name, shape):
    grey = load_grey(shared_data / "samples/frames" / name)
    assert grey.shape == shape
    assert grey.std() > 0.08


def test_real_daylight_photos_are_no_palettes(shared_data):
    """The seneca ones are near-infrared, in strong reds and blues."""
    paths = [
        *(shared_data / "train/aerial-photos").glob("*.jpg"),
        *shared_data.glob("samples/dji-flight/*.JPG"),
    ]
    assert len(paths) > 50
    for path in paths:
        with Image.open(path) as picture:
            assert palette_intensity(np.asarray(picture.reduce(2))) is None, path.name
