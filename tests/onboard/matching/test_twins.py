"""Things built twice, on the map and off it; and ground that has changed."""

from dataclasses import replace

import numpy as np
import pytest

import mapprep
from benchmarks.twins import BUILT, pitch, warehouse
from mapprep import NoFix
from mapprep.onboard.matching.decide import Refusal
from mapprep.synthetic import generate_landscape
from tests.onboard.flying import GSD_M, camera_at, error_m, hints_of, open_built, photo

SPACING_PX = 380


def landscape(seed, year):
    return generate_landscape(seed, len(BUILT) * SPACING_PX * GSD_M, 260, gsd_m=GSD_M, year=year)


def with_things(ground, seed):
    rgb = ground.rgb.copy()
    for number, kind in enumerate(BUILT):
        thing = kind(np.random.default_rng(seed))
        top, left = 216 - len(thing) // 2, round((number + 0.5) * SPACING_PX) - thing.shape[1] // 2
        rgb[top : top + len(thing), left : left + thing.shape[1]] = thing
    return replace(ground, rgb=rgb)


def over(ground, kind):
    camera = camera_at(ground, (BUILT.index(kind) + 0.5) * SPACING_PX * GSD_M + 12, 125, 130, heading_deg=15)
    return replace(camera, width_px=480, height_px=360, hfov_deg=66)


@pytest.fixture(scope="module")
def locator(tmp_path_factory):
    with open_built(with_things(landscape(5, 0), 0), tmp_path_factory.mktemp("twins")) as stored:
        yield mapprep.Locator(stored)


@pytest.fixture(scope="module")
def here():
    return with_things(landscape(5, 1), 1)


@pytest.fixture(scope="module")
def elsewhere():
    return with_things(landscape(6, 1), 1)


@pytest.mark.parametrize("kind", BUILT)
def test_a_twin_off_the_map_gets_no_fix(locator, elsewhere, kind):
    camera = over(elsewhere, kind)
    result = locator.locate(photo(elsewhere, camera), hints_of(camera), trust_hints=True)
    assert result in (NoFix(Refusal.TWIN), NoFix(Refusal.AMBIGUOUS))


@pytest.mark.parametrize("kind", [pitch, warehouse])
def test_the_one_on_the_map_is_found(locator, here, kind):
    camera = over(here, kind)
    assert error_m(locator.locate(photo(here, camera), hints_of(camera)), camera) < 3


def test_ground_that_has_changed_under_half_the_frame_is_found(locator):
    later = landscape(5, 1)  # the pitch has gone
    camera = over(later, pitch)
    assert error_m(locator.locate(photo(later, camera), hints_of(camera)), camera) < 3
