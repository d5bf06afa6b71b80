"""From a video file to MAVLink on loopback. The clock is simulated, so a busy computer changes nothing."""

import csv
import math
import zipfile
from contextlib import closing
from statistics import median

import numpy as np
import pytest
from pymavlink.dialects.v20 import ardupilotmega as mavlink
from pytest import approx

import mapprep
from mapprep import evaluate
from mapprep.onboard import Mount, UsageError, open_navigator, resolve_camera
from mapprep.onboard.flight import log as log_module
from mapprep.onboard.flight.feed import LiveFrame
from mapprep.onboard.flight.loop import Flight
from mapprep.onboard.flight.output import SPEED_SIGMA_MPS
from mapprep.onboard.flight.settings import FlightSettings
from mapprep.onboard.frames.video import VideoFile
from tests.onboard.flight import simulation, talking
from tests.onboard.flight.simulation import OVER_THE_LAKE_S, SHUTTER_S, Autopilot, free_port

LATENCY_S = 0.25
CAMERA = resolve_camera(str(simulation.HFOV_DEG), mount=str(simulation.MOUNT_PITCH_DEG))


@pytest.fixture(scope="module")
def fly(package, aircraft, video, tmp_path_factory):
    def run(firmware, until_s, *, package=package, link_cut_s=(), camera_cut_s=(), peer=(), **settings):
        def within(spell_s):
            return spell_s and spell_s[0] <= now_s < spell_s[1]

        port, now_s = free_port(), 0.0
        autopilot = Autopilot(aircraft, firmware, port, **dict(peer))
        settings = {"send": True, "simulation": True, "latency_s": LATENCY_S} | settings
        settings = FlightSettings(
            str(video), f"udpin:127.0.0.1:{port}", tmp_path_factory.mktemp("logs"), **settings
        )
        with (
            open_navigator(package, camera=CAMERA) as navigator,
            closing(VideoFile(video)) as film,
            autopilot.socket,
        ):
            flight = Flight(navigator, settings, clock=lambda: now_s)
            flight.link.poll(0)
            for step in range(round(until_s * 20)):
                now_s = step / 20
                if step % 2 == 0 and not within(link_cut_s):
                    autopilot.report(now_s)
                    assert flight.link.poll(5)
                if step % 4 == 1 and step > 4 and not within(camera_cut_s):
                    flight.feed.put(film.picture_at(now_s - LATENCY_S), now_s)
                if shot := flight.feed.take(0):
                    flight.process(shot)
                if step % 4 == 2:
                    flight.tick()
                autopilot.listen(now_s)
            flight.close()
        return autopilot, flight.log.folder

    return run


@pytest.fixture(scope="module")
def crossing(fly):
    return fly("ardupilot", simulation.DURATION_S)


def rows(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def test_no_position_is_wrong_or_old(crossing):
    positions = crossing[0].positions
    fixed = [position for position in positions if position.stated_m < 4]
    assert len(fixed) > 35
    assert [position for position in positions if position.is_wrong] == []
    assert median(position.error_m for position in fixed) < 2
    assert abs(median(position.lag_s for position in fixed)) < 0.05  # the latency has been made up for
    assert max(position.lag_s for position in positions) < 0.25
    assert len({(position.message.x, position.message.y) for position in positions}) == len(positions)
    assert min(position.stated_m for position in positions) > simulation.MAP_SIGMA_M


def test_it_carries_across_the_lake_with_a_growing_error_and_recovers(crossing):
    autopilot, log = crossing
    times_s = {row["file"]: float(row["time_s"]) for row in rows(log / "frames.csv")}
    fixed_s = [times_s[row["file"]] for row in rows(log / "fixes.csv") if row["status"] == "fix"]
    last_s = max(time_s for time_s in fixed_s if time_s < OVER_THE_LAKE_S[1])
    again_s = min(time_s for time_s in fixed_s if time_s > last_s)
    carried = [one for one in autopilot.positions if OVER_THE_LAKE_S[0] + 0.5 < one.time_s < again_s]
    assert last_s < OVER_THE_LAKE_S[0] < OVER_THE_LAKE_S[1] < again_s < simulation.DURATION_S - 3
    assert np.diff([position.time_s for position in autopilot.positions]).max() == approx(0.2)
    assert np.diff([position.stated_m for position in carried]).min() > 0
    assert max(position.error_m for position in carried) < 5  # though it weaves by 16 m
    assert autopilot.positions[-1].time_s > simulation.DURATION_S - 0.3
    assert autopilot.texts[-3:] == ["map fix", "no map fix, carrying position", "map fix"]


def test_ardupilot_gets_a_steady_stream_and_the_velocity_as_of_now(crossing, aircraft):
    autopilot = crossing[0]
    assert autopilot.vision_gaps_s == approx([0.2] * 99)
    assert {message.get_srcSystem() for _, message in autopilot.heard} == {7}
    speeds = autopilot.of_type("VISION_SPEED_ESTIMATE")
    errors_mps = [math.dist((one.y, one.x), aircraft.velocity_mps(time_s)) for time_s, one in speeds]
    assert len(speeds) > 30 and median(errors_mps) < 0.7 and max(errors_mps) < SPEED_SIGMA_MPS
    assert [time_s for time_s, _ in speeds if OVER_THE_LAKE_S[0] + 1.5 < time_s < OVER_THE_LAKE_S[1]] == []


def test_nothing_is_sent_but_what_the_manual_lists(crossing):
    assert {getattr(one, "command", one.get_type()) for _, one in crossing[0].heard} == {
        *("HEARTBEAT", "STATUSTEXT", "VISION_POSITION_ESTIMATE", "VISION_SPEED_ESTIMATE"),
        *(mavlink.MAV_CMD_SET_MESSAGE_INTERVAL, mavlink.MAV_CMD_SET_EKF_SOURCE_SET),
    }


def test_a_receiver_that_jumps_is_told_of_left_and_not_logged_as_truth(fly, aircraft):
    autopilot, log = fly("ardupilot", 4.6, peer={"receiver_m": lambda time_s: 200 * (time_s > 1.85)})
    commands = [(time_s, one.command, one.param1) for time_s, one in autopilot.of_type("COMMAND_LONG")]
    ((time_s, _, source),) = [one for one in commands if one[1] == mavlink.MAV_CMD_SET_EKF_SOURCE_SET]
    assert source == 2 and 1.85 < time_s < 2.2
    assert "GNSS jumped, using map" in autopilot.texts and "GNSS jumped" in (log / "events.txt").read_text()
    times_s = {row["file"]: float(row["time_s"]) for row in rows(log / "frames.csv")}
    misses_m = [
        math.hypot(*aircraft.offset_m(times_s[row["file"]], float(row["lat"]), float(row["lon"])))
        for row in rows(log / "truth.csv")
    ]
    assert len(misses_m) > 5 and max(misses_m) < 0.3


def test_nothing_is_searched_for_before_the_climb_and_then_the_start_is_warm(package, aircraft, tmp_path):
    with open_navigator(package, camera=CAMERA) as navigator:
        port = free_port()
        flight = Flight(navigator, FlightSettings("-", f"udpin:127.0.0.1:{port}", tmp_path), clock=lambda: 0)
        for time_s, height_m in enumerate((0, 10, 80)):
            place = aircraft.lat_lon(time_s)
            reports = (
                talking.attitude(time_s + 9),
                talking.position(500, height_m, *place),
                talking.receiver(*place),
            )
            talking.tell(flight._telemetry, time_s, talking.heartbeat(), *reports)
            flight.process(LiveFrame(aircraft.picture(time_s, 320), time_s))
        flight.close()
    assert ["too low" in row["reason"] for row in rows(flight.log.folder / "fixes.csv")] == [
        True,
        True,
        False,
    ]
    assert rows(flight.log.folder / "frames.csv")[2]["prior_radius_m"].startswith("30.")


def test_no_picture_is_kept_on_the_ground_and_the_pilot_hears_that_room_is_short(fly, monkeypatch):
    monkeypatch.setattr(log_module, "LEAST_FREE_BYTES", 10**18)
    autopilot, log = fly("ardupilot", 2, peer={"armed": False})
    assert "log has room for 0 min of pictures" in autopilot.texts
    assert "incomplete" not in (log / "events.txt").read_text()  # as it would be had a picture been tried


def test_frozen_frames_are_skipped(crossing):
    times_s = [float(row["time_s"]) for row in rows(crossing[1] / "frames.csv")]
    assert [time_s for time_s in times_s if SHUTTER_S[0] - 0.2 < time_s < SHUTTER_S[1] + 0.2] == approx(
        [2.4, 3.2]
    )


def test_the_log_replays_in_evaluate(fly, package):
    _, log = fly("ardupilot", 2.4)
    flown = [row for row in rows(log / "fixes.csv") if row["status"] == "fix"]
    metrics = evaluate(package, log, tolerance_m=3).metrics  # against the receiver's positions in the log
    assert len(flown) > 6
    assert (metrics.on_map, metrics.found, metrics.wrong) == (len(rows(log / "fixes.csv")), len(flown), 0)


def test_px4_gets_positions_as_of_now_even_if_spoofed_and_no_choice_of_source(fly):
    autopilot, _ = fly("px4", 4, peer={"spoofed_m": 150, "receiver_m": lambda time_s: 200 * (time_s > 2)})
    positions = autopilot.positions
    assert len(positions) > 10
    assert max(position.error_m for position in positions) < 4
    assert {(p.message.id, p.message.source, p.message.processing_time) for p in positions} == {(1, 2, 0)}
    assert "GNSS jumped" in autopilot.texts and autopilot.of_type("VISION_POSITION_ESTIMATE") == []
    commands = {message.command for _, message in autopilot.of_type("COMMAND_LONG")}
    assert commands == {mavlink.MAV_CMD_SET_MESSAGE_INTERVAL}


def test_it_survives_a_dropped_link_and_a_dropped_camera(fly):
    autopilot, _ = fly("ardupilot", 7, link_cut_s=(1.2, 2.2), camera_cut_s=(3.8, 5.6))
    times_s = np.array([position.time_s for position in autopilot.positions])
    assert [position for position in autopilot.positions if position.is_wrong] == []
    assert not ((times_s > 1.45) & (times_s < 2.2)).any()
    assert ((times_s > 2.2) & (times_s < 4)).any()
    assert autopilot.texts[-1] in ("no map fix, carrying position", "map fix") and times_s[-1] > 6.5
    assert autopilot.vision_gaps_s == approx([0.2] * 34)


def test_it_transmits_nothing_unless_told_to(fly):
    autopilot, log = fly("ardupilot", 1.6, send=False)
    assert autopilot.heard == []
    assert {row["transmitted"] for row in rows(log / "sent.csv")} == {"0"}
    assert rows(log / "sent.csv")[-1]["state"] == "map fix"


def test_a_camera_mounted_the_other_way_round_sends_nothing(fly):
    autopilot, log = fly("ardupilot", 6, mount=Mount(pitch_deg=simulation.MOUNT_PITCH_DEG, yaw_deg=180))
    assert "fix" in {row["status"] for row in rows(log / "fixes.csv")}
    assert autopilot.positions == []
    assert "no position, check mount and compass" in autopilot.texts


def test_a_damaged_chunk_gives_no_fix_and_no_crash(fly, package, tmp_path):
    data = bytearray(package.read_bytes())
    with zipfile.ZipFile(package) as archive:
        for member in archive.infolist():
            if member.filename.startswith("0/") and "/c/" in member.filename and member.file_size > 5000:
                data[member.header_offset + member.file_size // 2] ^= 1
    (tmp_path / "damaged.zip").write_bytes(data)
    autopilot, log = fly("ardupilot", 2, package=tmp_path / "damaged.zip")
    assert autopilot.positions == []
    assert len(autopilot.of_type("VISION_POSITION_ESTIMATE")) == 10
    assert any("the map is damaged" in row["reason"] for row in rows(log / "fixes.csv"))


def test_sending_needs_a_stated_mount_and_a_live_camera(package, video, tmp_path):
    with pytest.raises(UsageError, match="not where the aircraft is now"):
        FlightSettings(str(video), "udpin:127.0.0.1:1", send=True)
    settings = FlightSettings(str(video), "udpin:127.0.0.1:1", tmp_path, send=True, simulation=True)
    with (
        open_navigator(package, camera=resolve_camera("60")) as navigator,
        pytest.raises(UsageError, match="--mount"),
    ):
        Flight(navigator, settings)
    with open_navigator(package) as navigator, pytest.raises(UsageError, match="names no camera"):
        Flight(navigator, settings)
    assert list(tmp_path.iterdir()) == []


def test_the_packages_mount_holds_for_another_camera(package, video, tmp_path):
    packaged = resolve_camera("60", "gimbal")
    mounted = mapprep.package(package.with_name("region.zarr"), tmp_path / "a.zip", camera=packaged).path
    settings = FlightSettings(str(video), "udpin:127.0.0.1:1", tmp_path, send=True, simulation=True)
    with open_navigator(mounted, camera=resolve_camera("50")) as navigator:
        assert Flight(navigator, settings)._mount == packaged.mount
