import cv2
import numpy as np
import pytest

from mapprep.onboard.matching.correlation import SheetSpectrum, correlate_patches, correlate_within
from mapprep.onboard.matching.fourier import LowBand


def by_definition(template, window):
    """Both are (h, w, channels)."""
    squares = np.lib.stride_tricks.sliding_window_view(window, template.shape)[:, :, 0]
    return (squares * template).sum(axis=(2, 3, 4))


def on_sheet(template, window, band):
    sheet = SheetSpectrum.of(window.transpose(2, 0, 1), band)
    return sheet.correlate(band.spectrum(template[:, :, None]))[0]


def test_every_way_of_correlating_gives_the_sum_of_products():
    random = np.random.default_rng(0)
    template, window = (random.standard_normal((side, side, 3), np.float32) for side in (8, 29))
    expected = by_definition(template, window)

    assert correlate_patches(template[None], window[None])[0] == pytest.approx(expected, abs=1e-3)
    channels_first = template.transpose(2, 0, 1), window.transpose(2, 0, 1)
    assert correlate_within(*channels_first) == pytest.approx(expected, abs=1e-3)
    assert on_sheet(template, window, LowBand(8, 1.0)) == pytest.approx(expected[:-1, :-1], abs=1e-3)


def test_low_frequencies_alone_give_the_correlation_of_smooth_descriptors():
    random = np.random.default_rng(0)
    window = cv2.GaussianBlur(random.standard_normal((90, 100, 3), np.float32), (0, 0), 1.2)
    template = window[30:54, 41:65]
    surface, expected = on_sheet(template, window, LowBand(24, 0.6)), by_definition(template, window)
    assert np.unravel_index(surface.argmax(), surface.shape) == (30, 41)
    assert surface == pytest.approx(expected[:-1, :-1], abs=0.03 * float(expected.max()))
