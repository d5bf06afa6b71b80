from types import SimpleNamespace

import numpy as np
import pytest

from mapprep.onboard.matching.terrain import Terrain


def test_a_slope_goes_on_through_a_gap_in_the_terrain():
    level = SimpleNamespace(grid=SimpleNamespace(west_m=0, north_m=0))
    reference = SimpleNamespace(
        levels=[level], elevation_m=lambda east_m, _: np.where(east_m < 50, np.nan, 400 + 0.2 * east_m)
    )
    points_m = np.random.default_rng(0).uniform(0, 120, (30, 2))
    assert Terrain(reference).depths_m(points_m) == pytest.approx(-400 - 0.2 * points_m[:, 0])
