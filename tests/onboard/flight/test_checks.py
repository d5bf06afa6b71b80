"""`check --link`, `--video` and `--log`."""

import json
import socket
import struct
import subprocess
import threading
import time
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from pymavlink.dialects.v20 import common as mavlink
from typer.testing import CliRunner

from mapprep.onboard import MapprepError, UsageError
from mapprep.onboard.cli.app import app
from mapprep.onboard.flight import inspection, parameters
from mapprep.onboard.flight.latency import estimate_latency
from mapprep.onboard.matching.networks import providers
from tests.onboard.flight.simulation import free_port
from tests.onboard.flight.stream import camera_stream
from tests.onboard.flight.talking import attitude, heartbeat, limited, packed, position, receiver

SET_UP = {setting.name: setting.value for setting in parameters.ARDUPILOT}
PORTS = {"SERIAL0_PROTOCOL": 2, "SERIAL1_PROTOCOL": 23, "SERIAL2_PROTOCOL": 2}


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@contextmanager
def autopilot(values, firmware="ardupilot", streams=True):
    """Yields its address, and the messages that it hears."""
    port, stop, heard = free_port(), threading.Event(), []

    def replies(data):
        for message in mavlink.MAVLink(None).parse_buffer(data) or ():
            heard.append(getattr(message, "command", message.get_type()))
            if (name := getattr(message, "param_id", None)) in values:
                value, kind = values[name], 9
                if firmware == "px4" and isinstance(value, int):
                    (value,), kind = struct.unpack("f", struct.pack("i", value)), 6
                yield mavlink.MAVLink_param_value_message(name.encode(), value, kind, 0, 0)
            elif heard[-1] == mavlink.MAV_CMD_REQUEST_MESSAGE:
                yield mavlink.MAVLink_autopilot_version_message(
                    0, 0x040602FF, 0, 0, 0, *[[0] * 8] * 3, 0, 0, 0
                )

    def serve():
        with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as peer:
            peer.settimeout(0.02)
            while not stop.is_set():
                messages = [heartbeat(firmware), *[attitude(1), position(), receiver()] * streams]
                with suppress(TimeoutError):
                    messages += replies(peer.recv(4096))
                peer.sendto(packed(*messages, system=5), ("127.0.0.1", port))

    threading.Thread(target=serve).start()
    try:
        yield f"udpin:127.0.0.1:{port}", heard
    finally:
        stop.set()


def check(*arguments):
    return CliRunner().invoke(app, ["check", *map(str, arguments)])


def test_the_documented_parameter_file_is_what_check_asks_for():
    lines = (Path(__file__).parents[3] / "examples" / "ardupilot.param").read_text().split()
    assert {name: float(value) for name, value in (line.split(",") for line in lines)} == SET_UP


def test_an_autopilot_that_is_set_up_passes_and_is_only_read():
    with autopilot(SET_UP) as (address, heard):
        done = check("--link", address)
    assert done.exit_code == 0 and "ArduPilot 4.6.2, system 5, is set up" in done.stdout
    assert set(heard) == {"HEARTBEAT", "PARAM_REQUEST_READ", mavlink.MAV_CMD_REQUEST_MESSAGE}
    assert list(Path().iterdir()) == []


@pytest.mark.parametrize("ends", ["SIG_IGN", "SIG_DFL"], ids=["full disk", "kill"])
def test_a_parameter_file_that_is_cut_short_leaves_the_earlier_one(ends):
    parameters.write_parameters(Path("mapprep.param"), parameters.ARDUPILOT, {}, 1)
    before = Path("mapprep.param").read_bytes()
    with autopilot(SET_UP | {"VISO_TYPE": 0}) as (address, _):
        done = subprocess.run(limited(20, ends, "check", "--link", address), capture_output=True)
    assert done.returncode and b"Traceback" not in done.stderr and b"Wrote" not in done.stdout
    assert b"NOT set up" in done.stdout and Path("mapprep.param").read_bytes() == before


@pytest.mark.parametrize("group", ["MAV2", "SR1"])
def test_what_is_wrong_is_said_and_written_for_mission_planner(group):
    rates = {f"{group}_{name}": 5 for name in ("EXTRA1", "POSITION", "EXT_STAT", "EXTRA3")}
    with autopilot(SET_UP | PORTS | rates | {"VISO_TYPE": 0, "GPS2_TYPE": 14}, streams=False) as (address, _):
        done = check("--link", address, "--serial", 2)
    assert done.exit_code == 1
    assert "VISO_TYPE is 0, and should be 1" in done.stdout and "ATTITUDE comes at 0 Hz" in done.stdout
    written = Path("mapprep.param").read_text().splitlines()[1:]
    assert written == ["VISO_TYPE,1", "GPS2_TYPE,0", f"{group}_EXTRA1,20", f"{group}_POSITION,10"]


def test_px4s_integers_are_read_and_written_for_qgroundcontrol():
    with autopilot({"EKF2_AGP0_ID": 1, "EKF2_AGP0_CTRL": 0}, "px4") as (address, _):
        problems = json.loads(check("--link", address, "--json").stdout)["link"]["problems"]
    assert len(problems) == 2 and "did not give EKF2_AGP0_DELAY" in problems[1]
    assert Path("mapprep.params").read_text().splitlines()[1:] == ["5\t1\tEKF2_AGP0_CTRL\t1\t6"]


def test_a_users_own_parameter_file_is_never_replaced():
    Path("backup.param").write_text("RC1_MIN,1100\n")
    with pytest.raises(UsageError, match="not written by mapprep"):
        parameters.write_parameters(Path("backup.param"), parameters.ARDUPILOT, {}, 1)
    assert Path("backup.param").read_text() == "RC1_MIN,1100\n"


def test_a_link_that_cannot_be_opened_says_why(monkeypatch, tmp_path):
    monkeypatch.setattr(inspection, "_PATIENCE_S", 0.1)
    assert "No such file" in str(check("--link", f"{tmp_path}/no-port").exception)


def test_a_cameras_real_size_is_shown_and_a_crop_is_named(aircraft):
    def pictures():
        for number in count():
            time.sleep(0.05)
            yield aircraft.picture(number / 20 % 5, 160)

    with camera_stream(pictures) as url:
        done = check("--video", url, "--camera", "pi-camera-3")
    assert done.exit_code == 1 and "160 x 120 pixels" in done.stdout and "probably cropped" in done.stdout


def write_log(turn_deg, late_s):
    def heading_deg(time_s):
        return 340 + turn_deg * np.tanh(2 * np.sin(time_s / 6))

    times_s, random = np.arange(0, 60, 0.2), np.random.default_rng(0)
    hinted_deg = heading_deg(times_s) + 3 + 2 * np.sin(np.radians(heading_deg(times_s)))
    seen_deg = heading_deg(times_s - late_s) + random.normal(0, 0.2, len(times_s))
    frames = (f"{n},{times_s[n]},{one % 360}\n" for n, one in enumerate(hinted_deg))
    Path("frames.csv").write_text("file,time_s,heading_deg\n" + "".join(frames))
    fixes = (f"{n},fix,{one % 360}\n" if n % 7 else f"{n},no_fix,\n" for n, one in enumerate(seen_deg))
    Path("fixes.csv").write_text("file,status,heading_deg\n" + "".join(fixes))


@pytest.mark.parametrize("late_s", [0.23, -0.06])
def test_the_latency_shows_in_turns_despite_a_wrong_compass(late_s):
    write_log(60, late_s)
    assert estimate_latency(Path()).missed_s == pytest.approx(late_s, abs=0.011)
    assert "to the --latency of that flight" in check("--log", ".").stdout
    Path("latency.csv").write_text("latency_s\n0.1\n")
    assert f"Use --latency {0.1 + estimate_latency(Path()).missed_s:.2f}" in check("--log", ".").stdout


def test_a_straight_flight_shows_no_latency():
    write_log(0.2, 0.2)
    with pytest.raises(MapprepError, match="a few turns"):
        estimate_latency(Path())


@pytest.mark.parametrize(
    ("installed", "first"), [(["Tensorrt", "CUDA"], "CUDA"), (["CoreML", "Azure"], "CPU")]
)
def test_an_installed_accelerator_comes_first(monkeypatch, installed, first):
    names = [f"{name}ExecutionProvider" for name in (*installed, "CPU")]
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: names)
    assert (providers()[0][0], providers()[-1][0]) == (f"{first}ExecutionProvider", names[-1])
