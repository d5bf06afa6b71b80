import os
import re
import shutil
import socket
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
from playwright.sync_api import sync_playwright

from tests.regions import built, region, run  # noqa: F401

# The same examples on every run. `--hypothesis-profile long` searches further, from a new seed each time.
settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.register_profile("long", settings.get_profile("seeded"), derandomize=False, max_examples=1000)
settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    """The longest file goes first, so that no worker is left running it alone at the end."""
    items.sort(key=lambda item: item.path.name != "test_sites.py")


@pytest.fixture(scope="session")
def shared_data():
    """The folder of real maps, frames and samples, which may not be redistributed with the project."""
    folder = Path(os.environ.get("MAPPREP_DATA", Path(__file__).parents[2] / "shared"))
    if not (folder / "sites").is_dir():
        pytest.skip(f"no real data at {folder}; set MAPPREP_DATA")
    return folder.resolve()


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("no chromium on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture(scope="session")
def closed_url():
    """A loopback port that the suite holds and never listens on."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}"


@pytest.fixture(scope="session")
def presets_at(tmp_path_factory):
    """Writes the shipped presets with another host in every address."""
    shipped = (Path(__file__).parents[1] / "mapprep/sources/web/presets.toml").read_text(encoding="utf-8")

    def write(base_url):
        path = tmp_path_factory.mktemp("presets") / "presets.toml"
        path.write_text(re.sub(r"https://[^/]+", base_url, shipped), encoding="utf-8")
        return str(path)

    return write


@pytest.fixture(scope="session", autouse=True)
def no_real_services(presets_at, closed_url, tmp_path_factory):
    """Keeps the suite, and the commands that it starts, away from the presets' hosts and the user's cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MAPPREP_PRESETS", presets_at(closed_url))
        patch.setenv("MAPPREP_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield
