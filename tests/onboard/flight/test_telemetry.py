import math

import numpy as np
import pytest
from pymavlink.dialects.v20 import common as mavlink
from pytest import approx
from scipy.spatial.transform import Rotation

from mapprep.onboard import Mount
from mapprep.onboard.flight.sensing import camera_hints, flight_hints
from mapprep.onboard.flight.telemetry import Telemetry
from tests.onboard.flight.talking import attitude, heartbeat, origin, position, receiver, tell


@pytest.fixture
def telemetry():
    return tell(Telemetry(), 0, heartbeat())


def test_attitude_is_read_at_the_exposure_across_north(telemetry):
    tell(telemetry, 10.0, attitude(500.0, yaw=350, roll=0))
    tell(telemetry, 10.16, attitude(500.1, yaw=10, roll=8))  # 60 ms late
    hints = camera_hints(telemetry.at(10.075), Mount())
    assert (hints.heading_deg, hints.roll_deg) == approx((5, 6), abs=0.03)
    assert hints.tilt_sigma_deg > 4  # at 80 degrees a second, a slip in timing matters


def test_attitude_is_stale_when_old_late_repeated_or_not_a_number(telemetry):
    tell(telemetry, 10, attitude(500))
    assert telemetry.at(10.25).attitude
    assert telemetry.at(10.35).attitude is None
    for arrival_s, message in ((11, attitude(500)), (12, attitude(501)), (13, attitude(503, roll=math.nan))):
        assert tell(telemetry, arrival_s, message).at(arrival_s).attitude is None


def test_an_aircraft_on_its_back_still_gives_angles_that_a_frames_table_takes(telemetry):
    hints = camera_hints(tell(telemetry, 1, attitude(1, pitch=30, roll=170)).at(1), Mount())
    assert -180 <= hints.pitch_deg <= 90 and abs(hints.roll_deg) <= 90


def test_a_rebooted_autopilot_is_followed(telemetry):
    tell(telemetry, 10, attitude(500))
    assert tell(telemetry, 20, attitude(3, yaw=40)).at(20).attitude.values[0] == approx(40)


def test_only_the_autopilot_of_one_aircraft_is_believed():
    telemetry = tell(Telemetry(system_id=2), 0, heartbeat("px4"), system=2)
    tell(telemetry, 0, heartbeat(), attitude(5), system=1)
    tell(telemetry, 0, attitude(5), system=2, component=154)
    assert (telemetry.firmware, telemetry.at(0).attitude, telemetry.hears_other_aircraft) == (
        "px4",
        None,
        False,
    )


@pytest.mark.parametrize(
    ("flags", "heading"),
    [
        (0, 130),
        (mavlink.GIMBAL_DEVICE_FLAGS_YAW_LOCK, 30),
        (mavlink.GIMBAL_DEVICE_FLAGS_YAW_IN_EARTH_FRAME, 30),
    ],
)
@pytest.mark.parametrize("pitch", [-90, -65])
def test_a_gimbals_own_angles_are_used_while_fresh(telemetry, flags, heading, pitch):
    q = np.roll(Rotation.from_euler("ZY", [30, pitch], degrees=True).as_quat(), 1)
    tell(telemetry, 1, attitude(1, yaw=100, roll=20))
    tell(
        telemetry,
        1,
        mavlink.MAVLink_gimbal_device_attitude_status_message(0, 0, 0, flags, q, 0, 0, 0, 0),
        component=154,
    )
    hints = camera_hints(telemetry.at(1), Mount(gimbal=True))
    assert (hints.heading_deg, hints.pitch_deg, hints.roll_deg) == approx((heading, pitch, 0), abs=1e-3)
    assert camera_hints(tell(telemetry, 2, attitude(2)).at(2), Mount(gimbal=True)) is None


def test_height_comes_from_a_rangefinder_else_terrain_else_home(telemetry):
    def height_m(ground_m):
        return flight_hints(telemetry.at(1), Mount(), lambda lat_deg, lon_deg: ground_m).height_m

    def distance(cm, orientation=mavlink.MAV_SENSOR_ROTATION_PITCH_270):
        return mavlink.MAVLink_distance_sensor_message(0, 10, 12_000, cm, 0, 0, orientation, 0)

    tell(telemetry, 1, attitude(1, roll=60), position(altitude_m=500, above_home_m=100))
    assert (height_m(None), height_m(430), height_m(900)) == (100, 70, 100)
    tell(telemetry, 0.9, distance(12_000), distance(500, orientation=0))  # out of range; facing ahead
    assert height_m(None) == 100
    tell(telemetry, 1, distance(9_000))
    assert height_m(430) == approx(45)


def test_the_receivers_position_is_moved_on_by_its_delay_and_its_wait_in_the_autopilot(telemetry):
    tell(telemetry, 10, attitude(500), receiver(boot_s=499.92, north_mps=11.117))  # 0.0001 degrees a second
    assert telemetry.at(10).gnss_lat_lon_deg == approx((47.00002, 8), abs=2e-7)
    assert telemetry.at(11).gnss_lat_lon_deg is None


def test_a_silent_receivers_last_fix_is_no_fix(telemetry):
    tell(telemetry, 10, attitude(500), receiver(boot_s=498))
    assert [report.lat_lon_deg for report in telemetry.reports_after(0)] == [None]


def test_good_fixes_that_waited_in_the_link_are_still_fixes(telemetry):
    tell(telemetry, 10, attitude(500))
    tell(telemetry, 13, attitude(500.2), receiver(boot_s=500.1))
    assert [(report.lat_lon_deg, report.time_s) for report in telemetry.reports_after(0)] == [
        ((47, 8), approx(9.98, abs=0.01))
    ]


def test_a_second_receiver_stands_in_while_the_first_has_no_fix(telemetry):
    second = mavlink.MAVLink_gps2_raw_message(0, 3, 20 * 10**7, 10**7, 0, 0, 0, 0, 0, 9, 0, 0)
    tell(telemetry, 1, receiver(), second)
    tell(telemetry, 1.2, receiver(fix_type=1), second)
    tell(telemetry, 3, receiver(fix_type=1))
    assert [report.lat_lon_deg for report in telemetry.reports_after(0)] == [(47, 8), (20, 1), None]


def test_a_plane_that_reckons_from_latitude_and_longitude_zero_has_no_position(telemetry):
    tell(telemetry, 1, position(lat_deg=14e-7, lon_deg=2968e-7))
    assert (telemetry.at(1).lat_lon_deg, telemetry.at(1).above_home_m) == (None, 100)


def test_the_origin_is_forgotten_when_the_autopilot_restarts(telemetry):
    assert tell(telemetry, 10, attitude(500), origin()).origin_deg == (47, 8)
    assert tell(telemetry, 20, attitude(3)).origin_deg is None


def lean(telemetry, leans_deg, joints_deg):
    """The hints after ArduPilot has reported these pitches and rolls, and a gimbal's angles for each."""
    for step, (pitch, roll) in enumerate(leans_deg, 10):
        q = np.roll(Rotation.from_euler("YX", joints_deg(pitch, roll), degrees=True).as_quat(), 1)
        status = mavlink.MAVLink_gimbal_device_attitude_status_message(0, 0, 0, 44, q, 0, 0, 0, 0)
        tell(telemetry, step / 10, attitude(step / 10, yaw=40, pitch=pitch, roll=roll), status)
    return camera_hints(telemetry.at(step / 10), Mount(gimbal=True))


@pytest.mark.parametrize("last_deg", [(-29, 0), (-10, 8), (0, 8), (6, -8)])
def test_a_servo_gimbals_angles_are_from_the_airframe(telemetry, last_deg):
    hints = lean(telemetry, [(0, 0), (-3, 0), (-6, 1), last_deg], lambda pitch, roll: (-90 - pitch, -roll))
    assert (hints.pitch_deg, hints.roll_deg) == approx((-90, 0), abs=0.2)
    assert hints.heading_deg == approx(40, abs=2)


def test_a_servo_at_its_stop_leans_with_the_airframe(telemetry):
    leans_deg = [(0, 0), (-3, 0), (-6, 0), (8, 0)]
    assert lean(telemetry, leans_deg, lambda pitch, roll: (max(-90, -90 - pitch), 0)).pitch_deg == approx(-82)


@pytest.mark.parametrize(("swings", "give", "sigma_deg"), [(0, 0.01, 8), (12, 0.01, 0.7), (12, 0, 8)])
def test_a_gimbal_is_in_doubt_until_it_has_been_seen_to_hold_the_camera(telemetry, swings, give, sigma_deg):
    leans_deg = [(0, 0), (8, 0)] * swings + [(8, 0)] * 2
    hints = lean(telemetry, leans_deg, lambda pitch, roll: (-90 + give * pitch, 0))
    assert (hints.pitch_deg, hints.tilt_sigma_deg) == approx((-90, sigma_deg), abs=0.1)


@pytest.mark.parametrize(("speed_cmps", "velocity_mps"), [(1000, (5, -8.66)), (65_535, None)])
def test_the_hinted_velocity_is_the_receivers_own(telemetry, speed_cmps, velocity_mps):
    report = mavlink.MAVLink_gps_raw_int_message(0, 3, 10**8, 10**7, 0, 0, 0, speed_cmps, 15_000, 9)
    hints = flight_hints(tell(telemetry, 1, report).at(1), Mount(), lambda lat_deg, lon_deg: None)
    assert hints.velocity_mps == (velocity_mps and approx(velocity_mps, abs=0.01))
