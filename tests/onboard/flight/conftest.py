import pytest

from tests.onboard.flight import simulation


@pytest.fixture(scope="session")
def package(tmp_path_factory):
    return simulation.build_package(tmp_path_factory.mktemp("lake"))


@pytest.fixture(scope="session")
def aircraft():
    return simulation.Aircraft()


@pytest.fixture(scope="session")
def video(aircraft, tmp_path_factory):
    return aircraft.film(tmp_path_factory.mktemp("film") / "flight.mp4", fps=5, width_px=320)
