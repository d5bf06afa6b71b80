"""A made-up landscape and its map, as fixtures."""

import pytest

import mapprep
from mapprep.synthetic import generate_landscape
from tests.onboard.flying import GROUND_SIZE_M, with_blank_strip


@pytest.fixture(scope="session")
def ground():
    """What the camera sees: the map's landscape in another year."""
    return with_blank_strip(generate_landscape(3, *GROUND_SIZE_M, gsd_m=0.6, year=1))


@pytest.fixture(scope="session")
def region(tmp_path_factory):
    folder = tmp_path_factory.mktemp("matching")
    with_blank_strip(generate_landscape(3, *GROUND_SIZE_M, gsd_m=0.6)).write(folder / "map.tif")
    mapprep.build_region(folder / "map.tif", folder / "region.zarr")
    return folder / "region.zarr"


@pytest.fixture(scope="session")
def locator(region):
    with mapprep.open_map(region) as stored:
        yield mapprep.Locator(stored)
