import math

import numpy as np
import pytest
from pymavlink.dialects.v20 import common as mavlink
from pytest import approx
from scipy.spatial.transform import Rotation

from mapprep.onboard import Mount
from mapprep.onboard.flight.sensing import camera_hints, flight_hints
from mapprep.onboard.flight.telemetry import Telemetry
from tests.flight.talking import attitude, heartbeat, position, tell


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


@pytest.mark.parametrize(("own_gps", "lat_deg"), [(1, 10), (0, 20)])
def test_the_fixes_sent_are_never_logged_as_truth(own_gps, lat_deg):
    first = mavlink.MAVLink_gps_raw_int_message(0, 3, 10 * 10**7, 10**7, 0, 0, 0, 0, 0, 9)
    second = mavlink.MAVLink_gps2_raw_message(0, 3, 20 * 10**7, 10**7, 0, 0, 0, 0, 0, 9, 0, 0)
    telemetry = tell(Telemetry(own_gps=own_gps), 1, heartbeat(), first, second)
    assert telemetry.at(1).gnss_lat_lon_deg == approx((lat_deg, 1))
    assert telemetry.at(2).gnss_lat_lon_deg is None


@pytest.mark.parametrize(("speed_cmps", "velocity_mps"), [(1000, (5, -8.66)), (65_535, None)])
def test_the_hinted_velocity_is_the_receivers_own(telemetry, speed_cmps, velocity_mps):
    report = mavlink.MAVLink_gps_raw_int_message(0, 3, 10**8, 10**7, 0, 0, 0, speed_cmps, 15_000, 9)
    hints = flight_hints(tell(telemetry, 1, report).at(1), Mount(), lambda lat_deg, lon_deg: None)
    assert hints.velocity_mps == (velocity_mps and approx(velocity_mps, abs=0.01))
