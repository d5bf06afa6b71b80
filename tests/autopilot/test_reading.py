from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mapprep import MapprepError
from mapprep.autopilot import read_log
from mapprep.onboard.store.plane import offset_m
from tests.autopilot.logs import BOOT_UNIX_S, FIRST_S, WRITERS, Flown, write_tlog
from tests.damage import damaged_bytes

FLOWN = Flown(duration_s=8, triggers_s=[102.0, 104.5], gimbal_pitch_deg=-70)


@pytest.fixture(scope="module", params=WRITERS)
def path(request, tmp_path_factory):
    return WRITERS[request.param](tmp_path_factory.mktemp("log") / f"Flight{request.param.upper()}", FLOWN)


def test_every_format_gives_the_same_flight(path):
    log = read_log(path)
    late_s = FIRST_S - log.span_s[0]
    state, time_s = log.state_at(104.03 - late_s), 104.03
    assert late_s == pytest.approx(FIRST_S if path.suffix == ".TLOG" else 0, abs=1e-3)
    assert state.attitude.values == pytest.approx(FLOWN.angles_deg(time_s), abs=0.03)
    assert state.above_home_m == pytest.approx(FLOWN.height_m(time_s), abs=0.01)
    assert state.gimbal.values == pytest.approx((0, -70, 0), abs=0.01)
    assert log.velocity_mps.at(time_s - late_s).values == pytest.approx(FLOWN.velocity_mps(time_s), abs=0.02)
    assert np.hypot(*offset_m(FLOWN.place(time_s), log.receiver_at(time_s - late_s))) < 0.05
    assert np.add(log.triggers_s, late_s) == pytest.approx(FLOWN.triggers_s, abs=1e-3)
    assert log.unix_offset_s - late_s - BOOT_UNIX_S == pytest.approx(0, abs=0.01)
    assert log.takeoff_place is None  # this log begins in the air
    assert (log.state_at(120 - late_s).attitude, log.receiver_at(120 - late_s)) == (None, None)


def test_a_log_that_was_cut_off_gives_what_it_has(path, tmp_path, capfd):
    (cut := tmp_path / path.name).write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 4 + 1])
    assert np.diff(read_log(cut).span_s)[0] == pytest.approx(5.9, abs=0.3)
    assert capfd.readouterr().out == ""


def test_a_tlog_runs_on_through_a_restart_and_through_noise(tmp_path):
    first = write_tlog(tmp_path / "a.tlog", FLOWN).read_bytes()
    stamps = [round((BOOT_UNIX_S + time_s) * 1e6) for time_s in (*FLOWN.times_s, *FLOWN.triggers_s)]
    second = first
    for stamp in stamps:
        second = second.replace(stamp.to_bytes(8), (stamp + 60_000_000).to_bytes(8))
    (tmp_path / "a.tlog").write_bytes(first + b"\xfd noise \xfe" + second)
    log = read_log(tmp_path / "a.tlog")
    assert log.triggers_s == pytest.approx([2, 4.5, 62, 64.5], abs=1e-3)
    assert log.state_at(64).attitude.values == pytest.approx(FLOWN.angles_deg(104), abs=0.03)


def test_a_tlog_of_two_aircraft_is_refused(tmp_path):
    with pytest.raises(MapprepError, match="2 aircraft"):
        read_log(write_tlog(tmp_path / "a.tlog", FLOWN, systems=(1, 2)))


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.bin", b"", "is empty"),
        ("a.ulg", b"firmware" * 9, "not an autopilot's .ulg"),
        ("a.bin.xz", b"\xfd7zXZ", "Unpack it"),
        ("a.tlog", bytes(8) + b"\xfd" + bytes(40), "no attitude"),
    ],
)
def test_what_is_no_log_is_refused_with_the_cause(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(MapprepError, match=cause):
        read_log(tmp_path / name)


@settings(max_examples=25)
@given(st.data())
def test_damage_gives_a_log_or_a_clear_error(path, data):
    (spoiled := path.with_stem("spoiled")).write_bytes(data.draw(damaged_bytes(path.read_bytes()[:2500])))
    with suppress(MapprepError):
        log = read_log(spoiled)
        assert log.state_at(log.span_s[0]).attitude


def test_a_real_px4_log(shared_data):
    log = read_log(shared_data / "samples/logs/px4.ulg")
    assert log.state_at(26.82).attitude.values == pytest.approx((1.98, -0.05, 1.01), abs=0.02)
    assert log.takeoff_place == pytest.approx((63.417046, 10.408227), abs=1e-4)
    assert log.receiver_at(26.5) == pytest.approx((63.417046, 10.408227), abs=1e-5)
