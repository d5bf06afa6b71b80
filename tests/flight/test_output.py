from dataclasses import replace
from unittest.mock import Mock

import pytest
from pymavlink.dialects.v20 import common as mavlink
from pytest import approx

from mapprep.onboard.flight.messages import Altitude, Estimate, gps_input
from mapprep.onboard.flight.output import Output, State
from mapprep.onboard.flight.telemetry import Telemetry
from tests.flight.talking import attitude, heartbeat, position, tell

FIX = Estimate(
    10.0, 47.0, 8.0, 2.0, (0.0, 11.117), 1.0, fixed_s=10.0, carried=False
)  # 0.0001 degrees a second


class Bench:
    def __init__(self, firmware, sensor_id=1, carry_s=3.0):
        self.telemetry, self.link = tell(Telemetry(), 0, heartbeat(firmware)), Mock()
        self.output = Output(self.link, self.telemetry, Mock(), sensor_id, carry_s)

    def step(self, now_s, estimate=None, reports=None, has_camera=True):
        """The positions sent."""
        tell(self.telemetry, now_s, *(reports or (attitude(now_s), position())))
        before = len(self.sent)
        if estimate:
            self.output.offer(estimate, now_s)
        self.output.tick(now_s, has_camera)
        return [message for message in self.sent[before:] if getattr(message, "lat", 0)]

    @property
    def sent(self):
        return [call.args[0] for call in self.link.send.call_args_list]

    @property
    def texts(self):
        return [message.text for message in self.sent if message.get_type() == "STATUSTEXT"]


def test_ardupilot_gets_the_position_moved_to_now_until_it_is_a_second_old():
    bench = Bench("ardupilot")
    (first,), (later,) = bench.step(10.2, FIX), bench.step(10.9)
    assert (first.lat, later.lat) == approx((470_000_200, 470_000_900), abs=1)
    assert 2 < first.horiz_accuracy < later.horiz_accuracy
    assert (first.vn, first.ve, first.alt) == (11.117, 0, 500)
    assert bench.step(11.1) == []


def test_px4_never_gets_a_position_twice():
    bench = Bench("px4")
    (only,) = bench.step(10.2, FIX)
    assert (only.lat, only.eph, only.processing_time) == (470_000_000, 2, 200_000)
    assert bench.step(10.4) == []


@pytest.mark.parametrize("firmware", ["ardupilot", "px4"])
def test_what_blocks_sending(firmware):
    carried = replace(FIX, carried=True, fixed_s=8.0)
    assert Bench(firmware).step(10.2, carried)
    assert not Bench(firmware).step(10.2, replace(carried, fixed_s=7.1))
    assert not Bench(firmware, carry_s=0).step(10.2, replace(carried, fixed_s=9.9))
    assert not Bench(firmware).step(11.1, FIX)  # the search took too long
    assert not Bench(firmware).step(10.2, FIX, reports=[position()])
    assert not Bench(firmware).step(10.2, FIX, reports=[attitude(10.2)])
    crowded = Bench(firmware)
    tell(crowded.telemetry, 10, heartbeat(), system=2)
    assert not crowded.step(10.2, FIX) + crowded.step(10.8)
    assert crowded.texts == ["mapprep: several aircraft, set --system-id"]


def test_ardupilot_gets_no_position_without_a_velocity_and_px4_none_in_its_disabled_slot():
    assert not Bench("ardupilot").step(10.2, replace(FIX, velocity_mps=None))
    assert not Bench("px4", sensor_id=0).step(10.2, FIX)


def test_an_autopilot_that_never_had_a_position_gets_the_altitude_seen():
    reports = attitude(10.2), position(altitude_m=100, lat_deg=0, lon_deg=0)
    sent = Bench("ardupilot").step(10.2, replace(FIX, seen_altitude=Altitude(512.0, 12.0)), reports)[0]
    assert (sent.alt, sent.vert_accuracy) == (512, 13)


def test_gps_time():
    message = gps_input(1, 1_700_000_000, FIX, Altitude(0.0))
    assert (message.time_week, message.time_week_ms) == (2288, 252_818_000)
    bench = Bench("ardupilot")
    tell(bench.telemetry, 10, mavlink.MAVLink_system_time_message(1_700_000_000 * 10**6, 0))
    (first,) = bench.step(10.2, FIX)
    tell(bench.telemetry, 10.3, mavlink.MAVLink_system_time_message(1_800_000_000 * 10**6, 0))
    assert (first.time_week_ms, bench.step(10.4)[0].time_week_ms) == (252_818_200, 252_818_400)


def test_the_pilot_hears_of_changes_but_not_of_every_weak_frame():
    bench = Bench("ardupilot")
    for step in range(51):
        now_s = 10 + step / 5
        bench.step(now_s, replace(FIX, time_s=now_s, fixed_s=now_s - step % 2 / 5, carried=step % 2 == 1))
    for step in range(51, 70):
        bench.step(10 + step / 5, has_camera=False)
    bench.output.finish(24)
    assert bench.texts == ["mapprep: map fix", "mapprep: no position, no camera", "mapprep: stopped"]
    assert max(len(f"mapprep: {state}") for state in State) <= 50
