import numpy as np
import pytest

from mapprep.onboard.matching.correlation import SheetSpectrum, correlate_patches, correlate_within


def by_definition(template, window):
    """Both are (h, w, channels)."""
    squares = np.lib.stride_tricks.sliding_window_view(window, template.shape)[:, :, 0]
    return (squares * template).sum(axis=(2, 3, 4))


def test_every_way_of_correlating_gives_the_sum_of_products():
    random = np.random.default_rng(0)
    template, window = (random.standard_normal((side, side, 3), np.float32) for side in (8, 29))
    expected = by_definition(template, window)

    assert correlate_patches(template[None], window[None])[0] == pytest.approx(expected, abs=1e-3)
    channels_first = template.transpose(2, 0, 1), window.transpose(2, 0, 1)
    assert correlate_within(*channels_first) == pytest.approx(expected, abs=1e-3)
    surface = SheetSpectrum.of(channels_first[1], 8).correlate(template[:, :, None])[0]
    assert surface == pytest.approx(expected[:-1, :-1], abs=1e-3)
