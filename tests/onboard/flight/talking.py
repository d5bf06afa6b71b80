"""An autopilot's messages, in plain units."""

import math
import sys
import time

from pymavlink.dialects.v20 import common as mavlink

from tests.onboard.flight.simulation import FIRMWARES


def heartbeat(firmware="ardupilot", armed=True):
    mode = mavlink.MAV_MODE_FLAG_SAFETY_ARMED * armed
    return mavlink.MAVLink_heartbeat_message(mavlink.MAV_TYPE_QUADROTOR, FIRMWARES[firmware], mode, 0, 4, 3)


def attitude(boot_s, yaw=0, pitch=0, roll=0):
    return mavlink.MAVLink_attitude_message(
        round(boot_s * 1000), *map(math.radians, (roll, pitch, yaw)), 0, 0, 0
    )


def position(altitude_m=500, above_home_m=100, lat_deg=47, lon_deg=8, north_mps=0, east_mps=0):
    place = round(lat_deg * 10**7), round(lon_deg * 10**7), altitude_m * 1000, above_home_m * 1000
    velocity_cmps = round(north_mps * 100), round(east_mps * 100)
    return mavlink.MAVLink_global_position_int_message(0, *place, *velocity_cmps, 0, 0)


def receiver(lat_deg=47, lon_deg=8, fix_type=3, boot_s=0, north_mps=0):
    place = round(lat_deg * 10**7), round(lon_deg * 10**7), 0
    return mavlink.MAVLink_gps_raw_int_message(
        round(boot_s * 1e6), fix_type, *place, 0, 0, round(north_mps * 100), 0, 9
    )


def origin(lat_deg=47, lon_deg=8):
    return mavlink.MAVLink_gps_global_origin_message(lat_deg * 10**7, lon_deg * 10**7, 0)


def sensors(vision=True):
    return mavlink.MAVLink_sys_status_message(
        mavlink.MAV_SYS_STATUS_SENSOR_VISION_POSITION * vision, *[0] * 12
    )


def packed(*messages, system=1, component=1):
    return b"".join(message.pack(mavlink.MAVLink(None, system, component)) for message in messages)


def tell(telemetry, arrival_s, *messages, **source):
    for message in mavlink.MAVLink(None).parse_buffer(packed(*messages, **source)):
        telemetry.receive(message, arrival_s)
    return telemetry


def eventually(condition):
    """The limit only ends a hang; nothing here is timed."""
    deadline_s = time.monotonic() + 120
    while not (result := condition()):
        assert time.monotonic() < deadline_s
        time.sleep(0.02)
    return result


def limited(size_bytes, ends, *arguments):
    """A command whose files cannot pass that size: a full disk, or with SIG_DFL a kill at that byte."""
    script = f"""
import resource, signal
from mapprep.onboard.cli.app import main
signal.signal(signal.SIGXFSZ, signal.{ends})
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, ({size_bytes}, {size_bytes}))
main()"""
    return [sys.executable, "-B", "-c", script, *map(str, arguments)]
