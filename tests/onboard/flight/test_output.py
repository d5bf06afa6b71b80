import math
from dataclasses import replace
from unittest.mock import Mock

import pytest
from pymavlink.dialects.v20 import ardupilotmega as mavlink
from pytest import approx

from mapprep.onboard.flight.announcing import State
from mapprep.onboard.flight.messages import Altitude, vision_position
from mapprep.onboard.flight.output import Output
from mapprep.onboard.flight.reckoning import PositionEstimate
from mapprep.onboard.flight.telemetry import Telemetry
from mapprep.onboard.flight.watch import Fault
from tests.onboard.flight.talking import attitude, heartbeat, origin, position, receiver, sensors, tell

FIX = PositionEstimate(10.0, (47.0, 8.0), 2.0, 10.0, (0.0, 11.117))  # 0.0001 degrees a second
POSITIONS = "VISION_POSITION_ESTIMATE", "GLOBAL_POSITION_SENSOR"


class Bench:
    def __init__(self, firmware, sensor_id=1, carry_s=math.inf):
        self.telemetry, self.link = tell(Telemetry(), 0, heartbeat(firmware), origin()), Mock()
        self.output = Output(
            self.link, self.telemetry, Mock(room_minutes=99, is_incomplete=False), 0.0, sensor_id, carry_s
        )

    def step(self, now_s, estimate=None, reports=None, has_camera=True):
        """The positions sent."""
        tell(self.telemetry, now_s, *(reports or (attitude(now_s), position())))
        before = len(self.sent)
        if estimate:
            self.output.offer(estimate, (estimate.time_s - 1, estimate.time_s))
        self.output.tick(now_s, has_camera)
        sent = [message for message in self.sent[before:] if message.get_type() in POSITIONS]
        return [message for message in sent if not math.isnan(getattr(message, "x", 0))]

    def hover(self, from_s, to_s, *reports, has_fixes=True, accepts=True):
        for step in range(from_s * 5, to_s * 5):
            now_s, asked = step / 5, len(self.sources)
            fix = PositionEstimate(now_s, (47, 8), 2, now_s, (0, 0)) if has_fixes else None
            self.step(now_s, fix, (attitude(now_s), position(), *reports))
            if accepts and len(self.sources) > asked:
                ack = mavlink.MAVLink_command_ack_message(mavlink.MAV_CMD_SET_EKF_SOURCE_SET, 0)
                tell(self.telemetry, now_s, ack)
        return self.sources

    @property
    def sent(self):
        return [call.args[0] for call in self.link.send.call_args_list]

    def commands(self, number):
        return [message.param1 for message in self.sent if getattr(message, "command", 0) == number]

    @property
    def sources(self):
        return self.commands(mavlink.MAV_CMD_SET_EKF_SOURCE_SET)

    @property
    def texts(self):
        return [one.text.removeprefix("mapprep: ") for one in self.sent if one.get_type() == "STATUSTEXT"]


def test_both_firmwares_get_the_position_moved_to_now():
    bench = Bench("ardupilot")
    (first,), (later,) = bench.step(10.2, FIX), bench.step(10.9)
    assert (first.x, first.y, later.x) == approx((2.226, 0, 10.019), abs=0.001)
    assert 2**2 < first.covariance[0] == first.covariance[6] < later.covariance[0]
    (only,) = Bench("px4").step(10.2, FIX)
    assert (only.lat, only.processing_time, only.alt) == (470_000_200, 0, 500)


def test_local_positions_are_on_ardupilots_sphere_also_across_the_date_line():
    message = vision_position(0, (60.0, 179.99), (60.01, -179.99), 1)
    assert (message.x, message.y) == approx((1113.188, 1113.020), abs=0.001)


def test_without_a_position_ardupilot_still_hears_a_live_sensor_so_that_it_arms():
    bench = Bench("ardupilot")
    bench.hover(0, 1, receiver(), has_fixes=False)
    beats = [message for message in bench.sent if message.get_type() == POSITIONS[0]]
    assert len(beats) == 5 and all(math.isnan(one.x) and math.isnan(one.y) for one in beats)
    assert all(math.isfinite(value) for one in beats for value in one.covariance)  # NaN is an internal error


@pytest.mark.parametrize("firmware", ["ardupilot", "px4"])
def test_what_blocks_sending(firmware):
    carried = replace(FIX, fixed_s=8.0)
    assert Bench(firmware, carry_s=3).step(10.2, carried)
    assert not Bench(firmware, carry_s=3).step(10.2, replace(carried, fixed_s=7.1))
    assert not Bench(firmware, carry_s=0).step(10.2, replace(carried, fixed_s=9.9))
    assert not Bench(firmware, carry_s=0).step(11.1, FIX)
    assert not Bench(firmware).step(10.2, replace(FIX, sigma_m=51))
    assert not Bench(firmware).step(10.2, replace(FIX, velocity_mps=None))
    assert not Bench(firmware).step(10.2, FIX, reports=[position()])
    crowded = Bench(firmware)
    tell(crowded.telemetry, 10, heartbeat(), system=2)
    assert not crowded.step(10.2, FIX) + crowded.step(10.8)
    assert crowded.texts == ["several aircraft, set --system-id"]
    assert {message.get_type() for message in crowded.sent} == {"HEARTBEAT", "STATUSTEXT"}


def test_px4_needs_an_altitude_and_a_slot_and_ardupilot_an_origin():
    assert not Bench("px4").step(10.2, FIX, reports=[attitude(10.2)])
    assert not Bench("px4", sensor_id=0).step(10.2, FIX)
    bench = Bench("ardupilot")
    bench.telemetry.origin_deg = None
    assert not bench.step(10.2, FIX) and bench.output.state is State.NO_ORIGIN


def test_a_px4_that_never_had_a_position_gets_the_altitude_seen():
    bench = Bench("px4")
    bench.output.offer(FIX, (9, 10), altitude=Altitude(512.0, 12.0))
    (sent,) = bench.step(10.2, reports=(attitude(10.2), position(altitude_m=100, lat_deg=0, lon_deg=0)))
    assert (sent.alt, sent.epv) == (512, 13)


@pytest.mark.parametrize(("height_m", "is_sent"), [(120, True), (300, False)])
def test_no_velocity_is_sent_from_so_high_that_the_ekfs_tilt_would_swing(height_m, is_sent):
    bench = Bench("ardupilot")
    bench.hover(0, 3)
    before = len(bench.sent)
    bench.output.offer(PositionEstimate(2.9, (47, 8), 2, 2.9, (0, 0)), (1.5, 2.9), height_m)
    assert bench.step(3)
    assert ("VISION_SPEED_ESTIMATE" in {one.get_type() for one in bench.sent[before:]}) == is_sent


def test_the_source_follows_the_receiver_and_each_choice_is_made_once():
    bench = Bench("ardupilot")
    assert bench.hover(0, 12, sensors(), receiver()) == [1]
    assert bench.hover(12, 13, sensors(), receiver(fix_type=1)) == [1, 2]
    assert bench.hover(13, 22, sensors(), receiver()) == [1, 2]
    assert bench.hover(22, 25, sensors(), receiver()) == [1, 2, 1]
    told = [text for text in bench.texts if "GNSS" in text]
    assert told == ["GNSS has no fix", "GNSS has no fix, using map", "GNSS is trusted again"]


def test_a_choice_is_repeated_until_it_is_accepted():
    assert Bench("ardupilot").hover(0, 2, sensors(), receiver(fix_type=1), accepts=False) == [2] * 4


def test_no_source_is_chosen_without_a_position_or_on_an_aircraft_that_is_not_set_up():
    assert Bench("ardupilot").hover(0, 3, sensors(), receiver(fix_type=1), has_fixes=False) == []
    bench = Bench("ardupilot")
    assert bench.hover(0, 3, sensors(vision=False), receiver(fix_type=1)) == []
    assert State.NOT_SET_UP in bench.texts


def test_a_refuted_receiver_is_not_gone_back_to_until_the_aircraft_is_disarmed():
    bench, false = Bench("ardupilot"), receiver(lat_deg=47.002)
    assert bench.hover(0, 5, sensors(), false) == [2]
    assert bench.hover(5, 70, sensors(), false, has_fixes=False) == [2] and bench.output.sent is None
    assert bench.hover(70, 75, sensors(), false, heartbeat(armed=False), has_fixes=False) == [2, 1]


@pytest.mark.parametrize("stops", [False, True])
def test_a_receiver_that_only_lost_its_fix_is_gone_back_to_as_soon_as_mapprep_has_no_position(stops):
    bench = Bench("ardupilot")
    bench.hover(0, 3, sensors(), receiver())
    assert bench.hover(3, 39, sensors(), receiver(fix_type=1), has_fixes=False) == [2]
    assert bench.hover(39, 40, sensors(), receiver(), has_fixes=False) == [2]
    if stops:
        bench.output.finish(40)
    else:
        bench.hover(40, 44, sensors(), receiver(), has_fixes=False)
    assert bench.sources == [2, 1]


def test_a_receiver_that_jumped_is_not_forgiven_because_the_position_is_lost():
    bench = Bench("ardupilot")
    bench.hover(0, 3, sensors(), receiver())
    assert bench.hover(3, 70, sensors(), receiver(lat_deg=47.02), has_fixes=False) == [2]
    assert bench.hover(70, 82, sensors(), receiver(), has_fixes=False) == [2, 1]


def test_started_in_flight_it_chooses_no_receiver_that_the_map_has_not_borne_out():
    assert Bench("ardupilot").hover(0, 20, sensors(), receiver(), has_fixes=False) == []


def test_rates_are_asked_for_until_they_come():
    bench = Bench("ardupilot")
    bench.hover(0, 9, sensors(), receiver())
    asked = bench.commands(mavlink.MAV_CMD_SET_MESSAGE_INTERVAL)
    kinds = mavlink.MAVLINK_MSG_ID_ATTITUDE, mavlink.MAVLINK_MSG_ID_GPS_RAW_INT, 132  # 132 is a rangefinder's
    assert [asked.count(kind) for kind in kinds] == [3, 1, 1]


def test_the_pilot_hears_of_changes_but_not_of_every_weak_frame():
    bench = Bench("ardupilot")
    for step in range(51):
        now_s = 10 + step / 5
        bench.step(now_s, replace(FIX, time_s=now_s, fixed_s=now_s - step % 2 / 5))
    for step in range(51, 100):
        bench.step(10 + step / 5, has_camera=False)
    bench.output.finish(20)
    assert bench.texts == ["map fix", "no map fix, carrying position", "no position, no camera", "stopped"]
    texts = *State, *(f"GNSS {fault}, using map" for fault in Fault)
    assert max(len(f"mapprep: {text}") for text in texts) <= 50
