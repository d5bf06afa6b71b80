import numpy as np
import pytest

from mapprep.onboard.matching.correlation import SheetSpectrum, correlate_patches, correlate_within
from mapprep.onboard.matching.fitting import Matches
from mapprep.onboard.matching.hints import PlaneHints
from mapprep.onboard.matching.pose import _Problem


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


def test_the_slopes_of_a_pose_are_those_that_small_steps_show():
    random = np.random.default_rng(0)
    matches = Matches(random.uniform(-0.5, 0.5, (9, 2)), random.uniform(0, 100, (9, 2)), np.ones(9))
    problem = _Problem(matches, random.uniform(-10, 10, 9), PlaneHints())
    pose = np.array([40, 60, -120, 217, -71, 12, 0.2])

    stepped = [problem._misses_m(pose + step) - problem._misses_m(pose - step) for step in 1e-5 * np.eye(7)]
    assert problem._slopes(pose) == pytest.approx(np.array(stepped) / 2e-5, abs=1e-5)
