from dataclasses import astuple

import cv2
import numpy as np
import pytest

from mapprep.onboard.frames.markings import Content, find_markings
from mapprep.onboard.frames.shapes import is_usual_shape
from mapprep.synthetic import generate_landscape


@pytest.fixture(scope="module")
def grey():
    return cv2.cvtColor(generate_landscape(3, 600, 450, gsd_m=0.6).rgb[:720, :960], cv2.COLOR_RGB2GRAY)


def compressed(grey):
    return cv2.imdecode(cv2.imencode(".jpg", grey, [cv2.IMWRITE_JPEG_QUALITY, 80])[1], 0).astype(np.float32)


def test_plain_ground_is_kept_whole(grey):
    assert find_markings(compressed(grey)).is_ground is None


@pytest.mark.parametrize(("rows", "cols"), [(0, 160), (90, 0), (40, 100)])
@pytest.mark.parametrize("black", [0, 16])
def test_bars_are_found(grey, rows, cols, black):
    barred = np.pad(np.maximum(grey, 30), ((rows, rows), (cols, cols)), constant_values=black)
    markings = find_markings(compressed(barred))
    content_px = np.multiply(astuple(markings.content), barred.shape[::-1] * 2)
    assert content_px == pytest.approx([cols, rows, 960, 720], abs=2)
    assert markings.content.of(markings.is_ground).mean() > 0.97
    assert markings.is_ground.sum() <= grey.size


def test_a_dark_lake_at_the_edge_is_no_bar(grey):
    shore = 150 + 60 * np.sin(np.arange(720) / 70)[:, None]
    lake = np.where(np.arange(960) < shore, 0, grey).astype(np.uint8)
    assert find_markings(compressed(lake)).content == Content()


@pytest.mark.parametrize("scale", [0.5, 1.0])
def test_text_and_crosshairs_are_masked_and_little_else(grey, scale):
    ink = np.zeros_like(grey)
    for row, text in ((40, "2024-05-17 14:02:11  ISO 100"), (690, "H 120.4m  D 532m  47.1234 N")):
        cv2.putText(ink, text, (30, row), cv2.FONT_HERSHEY_SIMPLEX, scale, 255, 2)
    cv2.drawMarker(ink, (480, 360), 255, cv2.MARKER_CROSS, 140, 2)
    is_ground = find_markings(compressed(np.maximum(grey, ink))).is_ground
    assert is_ground[ink > 0].mean() < 0.1
    assert is_ground.mean() > 0.8


def test_sensor_and_video_shapes_are_usual_and_crops_are_not():
    assert all(is_usual_shape(h / w) for w, h in ((4000, 3000), (1920, 1088), (640, 512), (1080, 1920)))
    assert not any(is_usual_shape(h / w) for w, h in ((550, 480), (640, 450), (1920, 700)))
