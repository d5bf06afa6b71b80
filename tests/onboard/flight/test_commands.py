import csv
import json
import re
import signal
import subprocess
import sys
import time
from dataclasses import replace

import numpy as np
import pytest
from typer.testing import CliRunner

import mapprep
from mapprep.onboard import Calibration, Carried, Fix, Hints, NoFix, open_navigator, resolve_camera
from mapprep.onboard.cli.app import app
from mapprep.onboard.navigation.calibration import MapOffset, imagery_id
from tests.onboard.flight.simulation import HEIGHT_M, HFOV_DEG, MOUNT_PITCH_DEG, Autopilot, free_port
from tests.onboard.flight.talking import eventually, limited

CAMERA = resolve_camera(str(HFOV_DEG), mount=str(MOUNT_PITCH_DEG))


@pytest.fixture(scope="module")
def calibrated(package, aircraft, tmp_path_factory):
    """It carries the camera, and says that its map shows everything 7 m too far north."""
    folder = tmp_path_factory.mktemp("calibrated")
    with mapprep.open_map(package) as stored:
        lat_deg, lon_deg = aircraft.lat_lon(0)
        offset = MapOffset(
            east_m=0, north_m=7, lat_deg=lat_deg, lon_deg=lon_deg, imagery=imagery_id(stored.metadata)
        )
    region = package.with_name("region.zarr")
    return mapprep.package(
        region, folder / "mission.zip", camera=CAMERA, calibration=Calibration(map_offset=offset)
    ).path


@pytest.mark.parametrize(("own_calibration", "north_m"), [(False, -7), (True, 0)])
def test_a_video_is_tracked_with_the_packages_camera_and_calibration(
    calibrated, aircraft, tmp_path, own_calibration, north_m
):
    video = aircraft.film(tmp_path / "DJI_0001.MP4", fps=5, width_px=320, duration_s=1)
    gimbal = f"[gb_yaw: 100 gb_pitch: {MOUNT_PITCH_DEG} gb_roll: 0]"
    cue = f"1\n00:00:00,000 --> 00:00:01,000\n[rel_alt: {HEIGHT_M}] {gimbal}"
    video.with_suffix(".SRT").write_text(cue)
    (tmp_path / "none.json").write_bytes(Calibration().to_bytes())
    options = ["--calibration", tmp_path / "none.json"] if own_calibration else []
    done = CliRunner().invoke(
        app, [*map(str, ["locate", calibrated, video, "--out", tmp_path / "fixes.csv", "--causal", *options])]
    )
    assert done.exit_code == 0, done.exception
    with (tmp_path / "fixes.csv").open(newline="") as file:
        first, second, *_ = rows = list(csv.DictReader(file))
    assert [row["status"] for row in rows] == [
        "no_fix",
        "fix",
        "fix",
        "fix",
        "fix",
    ]  # the first needs confirming
    assert second["file"] == f"{video}#t=0.200" and first["lat"] == ""
    offset_m = aircraft.offset_m(0.2, float(second["lat"]), float(second["lon"]))
    assert offset_m == pytest.approx((0, north_m), abs=2)
    assert float(second["height_m"]) == pytest.approx(HEIGHT_M, rel=0.05)  # known only with a field of view


def test_the_python_api_gives_a_fix_a_carried_position_or_a_refusal(calibrated, aircraft):
    blank = np.full((240, 320), 8000, np.uint16)
    with open_navigator(calibrated) as navigator:
        hints = Hints(height_m=HEIGHT_M, heading_deg=aircraft.heading_deg(0))
        pictures = [aircraft.picture(step / 5, 320) for step in range(3)]
        results = [
            navigator.track(each, step / 5, replace(hints, roll_deg=aircraft.roll_deg(step / 5)))
            for step, each in enumerate([*pictures, pictures[-1], blank])
        ]
        assert isinstance(navigator.locate(pictures[0], hints), Fix)
        assert isinstance(navigator.locate(blank), NoFix)
    assert list(map(type, results)) == [NoFix, Fix, Fix, NoFix, Carried]
    assert "frozen" in results[3].reason
    assert aircraft.offset_m(0.8, results[4].lat_deg, results[4].lon_deg) == pytest.approx((0, -7), abs=2)


def test_check_verifies_and_tries_the_matcher(calibrated):
    done = CliRunner().invoke(app, ["check", str(calibrated)])
    assert done.exit_code == 0
    assert re.search(
        r"the matcher works.* 60.0 degrees.* 0 misplaced.*Tracking +\d+ ms", done.stdout, re.DOTALL
    )


def test_check_names_damage(package, tmp_path):
    data = bytearray(package.read_bytes())
    data[len(data) // 2] ^= 1
    (tmp_path / "mission.zip").write_bytes(data)
    done = CliRunner().invoke(app, ["check", str(tmp_path / "mission.zip"), "--json"])
    assert done.exit_code == 1
    assert "altered" in json.loads(done.stdout)["problems"][0]["cause"]


def test_fly_ends_with_an_error_when_its_standard_input_does(calibrated, tmp_path):
    command = [sys.executable, "-m", "mapprep.onboard", "fly", calibrated, "--log", tmp_path, "--video", "-"]
    done = subprocess.run(
        [*command, "--link", f"udpin:127.0.0.1:{free_port()}"], input=b"", capture_output=True
    )
    assert done.returncode == 1 and b"standard input has ended" in done.stderr


def test_fly_waits_for_its_camera_and_says_goodbye_when_stopped(calibrated, aircraft, tmp_path):
    port = free_port()
    autopilot = Autopilot(aircraft, "ardupilot", port)
    command = [sys.executable, "-m", "mapprep.onboard", "fly", calibrated, "--send", "--log", tmp_path]
    command += ["--video", "/dev/v4l/by-id/no-such-camera", "--link", f"udpin:127.0.0.1:{port}"]

    def has_answered():
        assert process.poll() is None
        autopilot.report(0)
        autopilot.listen(0)
        return len(autopilot.of_type("VISION_POSITION_ESTIMATE")) > 2

    with autopilot.socket, subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            eventually(has_answered)
        finally:
            process.send_signal(signal.SIGTERM)
        assert process.wait() == 0
        assert "Located 0 of 0 frames" in process.stdout.read()
        autopilot.listen(0)
    assert autopilot.positions == []
    assert autopilot.texts[-1] == "stopped"
    assert "gives no pictures" in next(tmp_path.glob("*/events.txt")).read_text()


@pytest.mark.parametrize("room_bytes", [0, 700])
def test_fly_goes_on_when_the_disk_is_full_and_says_so(
    calibrated, aircraft, video, tmp_path, room_bytes, monkeypatch
):
    monkeypatch.setenv("PYTHONUNBUFFERED", "1")  # else Python exits with 120, for its own full stderr
    port, started_s = free_port(), time.monotonic()
    autopilot = Autopilot(aircraft, "ardupilot", port)
    arguments = "fly", calibrated, "--send", "--simulation", "--log", tmp_path, "--video", video
    command = limited(room_bytes, "SIG_IGN", *arguments, "--link", f"udpin:127.0.0.1:{port}")

    def has_flown_on():
        nonlocal started_s
        assert process.poll() is None
        started_s = started_s if autopilot.heard else time.monotonic()  # as the video starts
        autopilot.report(time.monotonic() - started_s)
        autopilot.listen(time_s=int("log is incomplete" in autopilot.texts))  # so only later positions count
        return sum(one.time_s for one in autopilot.positions) > 2

    with autopilot.socket, subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            eventually(has_flown_on)
        finally:
            process.send_signal(signal.SIGTERM)
        assert process.wait() == 0 and "The log is incomplete" in process.stdout.read()
    assert all(path.read_bytes()[-1:] in (b"", b"\n") for path in tmp_path.glob("*/*.csv"))
