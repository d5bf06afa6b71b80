"""What release 0.1.0 (c98e6dc) wrote, and its examples. The archive was made once. Never make it again."""

import csv
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

import mapprep
from mapprep.onboard.frames import FrameDefaults
from tests.install.environments import Job


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    with zipfile.ZipFile(Path(__file__).with_name("release-0.1.0.zip")) as archive:
        archive.extractall(folder := tmp_path_factory.mktemp("released"))
    return folder


@pytest.mark.parametrize(("name", "offset_m"), [("region.zarr", 0), ("mission.zip", 1.6)])
def test_its_flight_log_is_located_on_its_region_and_on_its_calibrated_package(released, name, offset_m):
    assert mapprep.verify(released / name).problems == ()
    result = mapprep.evaluate(released / name, released / "flight", smoothed=True)
    logged = list(csv.DictReader((released / "flight/frames.csv").read_text().splitlines()))
    assert [one.located.frame.hints.heading_deg for one in result.frames] == pytest.approx(
        [float(row["heading_deg"]) % 360 for row in logged]
    )
    assert (result.metrics.found, result.was_calibrated) == (8, offset_m > 0)
    assert result.metrics.errors.median_m == pytest.approx(offset_m, abs=0.6)


def test_its_calibration_is_read_whole_and_its_region_packages(released, tmp_path):
    calibration = mapprep.Calibration.read(released / "calibration.json")
    assert calibration.to_bytes() == (released / "calibration.json").read_bytes()
    packaged = mapprep.package(released / "region.zarr", tmp_path / "new.zip", keep=["keypoints"])
    [row] = mapprep.locate(
        packaged.path,
        released / "flight/frames/000001.jpg",
        method="fim-jff",
        defaults=FrameDefaults(height_m=110, hfov_deg=60),
    )
    assert isinstance(row.result, mapprep.Fix)


def test_its_examples_run(released, tmp_path):
    job, examples = Job(tmp_path), released / "examples"
    with_commands = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.defpath}"}
    for command in (
        (sys.executable, examples / "demo.py", tmp_path / "demo"),
        (sys.executable, examples / "own_map.py", job.map, job.table, tmp_path / "python"),
        ("bash", examples / "own_map.sh", job.map, job.table, tmp_path / "shell"),
        (sys.executable, examples / "onboard.py", tmp_path / "shell/mission.zip", job.picture, "93", "60"),
    ):
        done = subprocess.run(command, env=with_commands, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
    job.check(tmp_path / "python/fixes.csv")
    job.check(tmp_path / "shell/fixes.csv")
