"""Both distributions, built from a git URL and installed as wheels, run the examples outside the checkout.

Dependencies are borrowed from the running environment; benchmarks/install.py downloads them afresh.
"""

import sys
import tomllib
import zipfile

import pytest

from tests.install.environments import ROOT, Environment, Job, git_url, run

EXAMPLES = ROOT / "examples"
IMPORT_EVERYTHING = """
import pkgutil, mapprep_onboard
for module in pkgutil.walk_packages(mapprep_onboard.__path__, "mapprep_onboard."):
    if not module.name.endswith("__main__"):
        __import__(module.name)
"""


@pytest.fixture(scope="module")
def wheels(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheels")
    url = git_url(folder / "repository")
    offline = "--no-deps", "--no-build-isolation", "--no-index", "--no-cache-dir"
    run(sys.executable, "-m", "pip", "wheel", *offline, "-w", folder, url, f"{url}#subdirectory=packaging")
    return {
        name: next(folder.glob(f"{name.replace('-', '_')}-*.whl")) for name in ("mapprep", "mapprep-onboard")
    }


@pytest.fixture(scope="module")
def install(wheels, tmp_path_factory):
    def create(*names):
        environment = Environment(tmp_path_factory.mktemp("environment"))
        environment.pip(
            "install", "--no-deps", "--no-index", "--no-compile", *(wheels[name] for name in names)
        )
        for name in names:
            environment.borrow_dependencies(name)
        return environment

    return create


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    return Job(tmp_path_factory.mktemp("job"))


@pytest.fixture(scope="module")
def built(install, job):
    """What the shell example leaves, with mapprep alone."""
    environment = install("mapprep")
    environment.run(EXAMPLES / "own_map.sh", job.map, job.table, "my results")
    return environment.folder / "my results"


def test_mapprep_alone_runs_the_shell_example(built, job):
    job.check(built / "fixes.csv")


def test_mapprep_alone_takes_photos_without_gps_to_a_kmz_a_report_and_a_mosaic(install, job):
    environment = install("mapprep")
    environment.run(EXAMPLES / "after_the_flight.sh", job.map, job.table, "my flight")
    job.check((out := environment.folder / "my flight") / "fixes.csv")
    assert {"flight.kmz", "report.html", "mosaic.tif"} < {path.name for path in out.iterdir()}
    assert len((out / "geotagged/geo.txt").read_text().splitlines()) == 5


def test_onboard_alone_locates_without_torch_or_gdal(install, built, job):
    environment, package = install("mapprep-onboard"), built / "mission.zip"
    assert not {"torch", "rasterio", "pyogrio", "mapprep"} & {
        path.name for path in environment.site_packages.iterdir()
    }
    printed = environment.run("python", EXAMPLES / "onboard.py", package, job.picture, 90, 60)
    assert job.error_m(job.picture.name, *printed.split(",")[0].split()) < 2
    environment.run("python", "-c", IMPORT_EVERYTHING)


def test_both_work_together_and_either_survives_the_other(install, wheels, built, job):
    environment = install("mapprep", "mapprep-onboard")
    environment.run("python", "-c", "import mapprep.cli.app, mapprep_onboard.cli.app")
    number = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    for program in ("mapprep", "mapprep-onboard"):
        assert environment.run(program, "--version").split() == [program, number]
    environment.pip("uninstall", "--yes", "mapprep-onboard")
    assert not (environment.folder / "bin/mapprep-onboard").exists()
    assert "intact" in environment.run("mapprep", "verify", built / "mission.zip")

    environment.pip("install", "--no-deps", "--no-index", "--no-compile", wheels["mapprep-onboard"])
    environment.pip("uninstall", "--yes", "mapprep")
    assert not (environment.folder / "bin/mapprep").exists()
    environment.run("mapprep-onboard", "locate", built / "mission.zip", job.table, "--out", "fixes.csv")
    job.check(environment.folder / "fixes.csv")


def test_onboard_is_the_same_code_at_the_same_version(wheels):
    def files(name, folder):
        with zipfile.ZipFile(wheels[name]) as wheel:
            return {
                each.removeprefix(folder): wheel.read(each)
                for each in wheel.namelist()
                if each.startswith(folder)
            }

    alone = files("mapprep-onboard", "mapprep_onboard/")
    assert alone.pop("LICENSE") and "py.typed" in alone
    assert alone == files("mapprep", "mapprep/onboard/")
    whole, onboard = (
        tomllib.loads((folder / "pyproject.toml").read_text())["project"]
        for folder in (ROOT, ROOT / "packaging")
    )
    assert onboard["version"] == whole["version"]
    assert set(onboard["dependencies"]) < set(whole["dependencies"])
