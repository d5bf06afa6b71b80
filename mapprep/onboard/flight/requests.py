"""The two things that `fly --send` asks of the autopilot: message rates, and the EKF's source of position."""

import math
from dataclasses import dataclass
from enum import IntEnum

from . import messages
from .link import Link
from .telemetry import RATE_SPAN_S, Firmware, Telemetry
from .watch import Fault, Watch

_ENOUGH_SHARE = 0.7
_RETRY_S = 0.5


@dataclass(frozen=True)
class Stream:
    kind: str
    rate_hz: float
    least_hz: float = 0.0  # for `fly` to work without asking; 0 if it can do without
    is_fitted: bool = True  # on every aircraft, so it is asked for until it comes
    firmware: Firmware | None = None


STREAMS = (
    Stream("ATTITUDE", 20, least_hz=4),
    Stream("GLOBAL_POSITION_INT", 10, least_hz=1),
    Stream("GPS_RAW_INT", 5, least_hz=1),
    Stream("SYS_STATUS", 1, firmware="ardupilot"),
    Stream("GPS_GLOBAL_ORIGIN", 1, firmware="ardupilot"),
    Stream("GPS2_RAW", 5, is_fitted=False),
    Stream("DISTANCE_SENSOR", 5, is_fitted=False),
    Stream("GIMBAL_DEVICE_ATTITUDE_STATUS", 10, is_fitted=False),
)


class Source(IntEnum):
    """ArduPilot's source sets, as the documented parameters fill them."""

    RECEIVER = 1
    MAP = 2


def source_wanted(watch: Watch, has_position: bool, is_armed: bool) -> Source | None:
    """None leaves it as it is. An EKF failsafe is better than following a receiver that was seen to lie."""
    if not watch.fault:
        return Source.RECEIVER if watch.is_steady else None
    if has_position:
        return Source.MAP
    is_innocent = watch.fault is Fault.LOST or not is_armed
    return Source.RECEIVER if watch.has_fix and is_innocent else None


class Requests:
    def __init__(self, link: Link, telemetry: Telemetry) -> None:
        self._link, self._telemetry = link, telemetry
        self._rates_asked_s: float | None = None
        self._wanted: Source | None = None
        self._first_asked_s, self._last_asked_s = math.inf, -math.inf

    @property
    def source(self) -> Source | None:
        """The last one chosen, once the autopilot has accepted it."""
        accepted_s = self._telemetry.accepted_s.get(messages.SET_EKF_SOURCE_SET, -math.inf)
        return self._wanted if accepted_s >= self._first_asked_s else None

    @property
    def has_chosen(self) -> bool:
        return self._wanted is not None

    def ask_for_rates(self, system_id: int, now_s: float) -> None:
        if self._rates_asked_s is not None and now_s - self._rates_asked_s <= RATE_SPAN_S:
            return
        is_first, self._rates_asked_s, telemetry = self._rates_asked_s is None, now_s, self._telemetry
        for stream in STREAMS:
            is_slow = telemetry.rate_hz(stream.kind, now_s) < _ENOUGH_SHARE * stream.rate_hz
            if is_slow and (is_first or stream.is_fitted) and stream.firmware in (None, telemetry.firmware):
                self._link.send(messages.rate_request(system_id, stream.kind, stream.rate_hz))

    def choose(self, system_id: int, source: Source | None, now_s: float) -> None:
        """Each choice is made once, so the pilot's own switch has the last word."""
        if source and source != self._wanted:
            self._wanted, self._first_asked_s, self._last_asked_s = source, math.inf, -math.inf
        is_due = source and not self.source and now_s - self._last_asked_s >= _RETRY_S
        if source and is_due and self._link.send(messages.source_choice(system_id, source)):
            self._first_asked_s, self._last_asked_s = min(self._first_asked_s, now_s), now_s
