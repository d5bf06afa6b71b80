"""The autopilot's parameters that `fly` needs, and the files that ground stations load them from."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from ..drafts import write_whole
from ..errors import UsageError
from .output import SPEED_SIGMA_MPS

SERIAL_PROTOCOLS = tuple(f"SERIAL{number}_PROTOCOL" for number in range(10))
SECOND_GPS_TYPES = "GPS2_TYPE", "GPS_TYPE2"  # the second before 4.6

_MAVLINK_PROTOCOLS, _MAVLINK_GPS = (1, 2), 14
_STREAM_RATES_HZ = {"EXTRA1": 20, "POSITION": 10, "EXT_STAT": 5, "EXTRA3": 5}
_HEADING = "# Written by mapprep-onboard check\n"


@dataclass(frozen=True)
class Setting:
    name: str
    value: float
    why: str


@dataclass(frozen=True)
class Parameter:
    value: float
    kind: int  # a MAV_PARAM_TYPE


ARDUPILOT = (
    Setting("AHRS_EKF_TYPE", 3, "only EKF3 has source sets"),
    Setting("EK3_POSNE_M_NSE", 2, "a drifting receiver must not upset the EKF before it is found out"),
    Setting("EK3_SRC1_POSZ", 1, "height must not come from the receiver"),
    Setting("EK3_SRC2_POSXY", 6, "the second source set takes its position from mapprep"),
    Setting("EK3_SRC2_POSZ", 1, "the second source set takes its height from the barometer"),
    Setting("EK3_SRC2_VELXY", 6, "the second source set takes its velocity from mapprep"),
    Setting("EK3_SRC2_VELZ", 0, "mapprep gives no rate of climb"),
    Setting("EK3_SRC2_YAW", 1, "the second source set takes its heading from the compass"),
    Setting("EK3_SRC_OPTIONS", 0, "a false receiver's velocity must not be used beside mapprep's"),
    Setting("VISO_TYPE", 1, "it switches external navigation on"),
    Setting("VISO_DELAY_MS", 10, "positions are sent as of now"),
    Setting("VISO_SCALE", 1, "positions are in metres"),
    Setting("VISO_VEL_M_NSE", SPEED_SIGMA_MPS, "that is how good mapprep's velocity is"),
)


def px4_settings(sensor_id: int) -> tuple[Setting, ...]:
    return (
        Setting("EKF2_AGP0_ID", sensor_id, "it must equal --sensor-id"),
        Setting("EKF2_AGP0_CTRL", 1, "it fuses the horizontal position"),
        Setting("EKF2_AGP0_DELAY", 0, "positions are sent as of now"),
    )


def unused_gps_settings(found: Mapping[str, Parameter]) -> Iterator[Setting]:
    for name in SECOND_GPS_TYPES:
        if name in found and found[name].value == _MAVLINK_GPS:
            yield Setting(name, 0, "mapprep is not a GPS, and one without a fix stops the aircraft arming")


def stream_settings(serial: int, found: Mapping[str, Parameter]) -> list[list[Setting]]:
    """Under each name that they have had. ArduPilot numbers only the ports that speak MAVLink."""
    speaks = [name in found and found[name].value in _MAVLINK_PROTOCOLS for name in SERIAL_PROTOCOLS]
    if not speaks[serial]:
        raise UsageError(f"SERIAL{serial} does not speak MAVLink, so it is not the port that --link is on.")
    before, why = sum(speaks[:serial]), "without --send, fly cannot ask for these messages"
    return [
        [Setting(f"{group}_{name}", rate_hz, why) for name, rate_hz in _STREAM_RATES_HZ.items()]
        for group in (f"MAV{before + 1}", f"SR{before}")
    ]


def write_parameters(
    path: Path, settings: Sequence[Setting], found: Mapping[str, Parameter], system_id: int
) -> None:
    """QGroundControl's format for .params, and else Mission Planner's."""
    if path.exists() and not path.read_bytes().startswith(_HEADING.encode()):
        raise UsageError(f"{path} was not written by mapprep, so it is kept. Give --out another name.")
    lines = [
        f"{system_id}\t1\t{one.name}\t{one.value:g}\t{found[one.name].kind}\n"
        if path.suffix == ".params"
        else f"{one.name},{one.value:g}\n"
        for one in settings
    ]
    write_whole(path, (_HEADING + "".join(lines)).encode("ascii"))
