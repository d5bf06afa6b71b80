"""What the pilot is told in the ground station."""

import math
from collections.abc import Callable
from enum import StrEnum

from .watch import Fault

_GAP_S, _REMINDER_S = 2.0, 30.0  # a radio drops messages, so a warning is repeated
_SETTLING_S = 0.5  # a state must last this long to be worth the pilot's attention
_ENOUGH_MINUTES = 45


class State(StrEnum):
    FIX = "map fix"
    CARRIED = "no map fix, carrying position"
    NO_POSITION = "no position"
    NO_CAMERA = "no position, no camera"
    NO_ATTITUDE = "no position, attitude is stale"
    NO_ALTITUDE = "no position, altitude is stale"
    NO_ORIGIN = "no position, set the EKF's origin"
    NOT_SET_UP = "not used, load the parameter file"
    WRONG_HEADING = "no position, check mount and compass"
    NO_AUTOPILOT = "no ArduPilot or PX4 heard"
    SEVERAL_AIRCRAFT = "several aircraft, set --system-id"
    ZERO_SENSOR_ID = "PX4 ignores --sensor-id 0"


class Announcer:
    """`say` takes a text, and whether it is a warning. Each topic speaks at most every two seconds."""

    def __init__(self, say: Callable[[str, bool], None]) -> None:
        self._say = say
        self._state, self._state_since_s = State.NO_AUTOPILOT, -math.inf
        self._said: dict[str, tuple[str, float]] = {}

    def position(self, state: State, now_s: float) -> None:
        sending = (State.FIX, State.CARRIED)
        if state != self._state:
            self._state, self._state_since_s = state, now_s
        # Losing or regaining the position is always news, also while the finer state keeps changing.
        is_news = (state in sending) != (self._said.get("position", ("",))[0] in sending)
        if is_news or now_s - self._state_since_s >= _SETTLING_S:
            self._tell("position", state, now_s, is_warning=state != State.FIX)

    def receiver(self, fault: Fault | None, is_on_map: bool, now_s: float) -> None:
        if fault:
            text = f"GNSS {fault}{', using map' * is_on_map}"
            self._tell("receiver", text, now_s, is_warning=True, again_s=_REMINDER_S)
        elif "receiver" in self._said:
            self._tell("receiver", "GNSS is trusted again", now_s, is_warning=False)

    def room(self, minutes: float, now_s: float) -> None:
        if minutes < _ENOUGH_MINUTES:
            text = f"log has room for {minutes:.0f} min of pictures"
            self._tell("room", text, now_s, is_warning=True, again_s=_REMINDER_S)

    def incomplete_log(self, now_s: float) -> None:
        self._tell("log", "log is incomplete", now_s, is_warning=True)

    def _tell(self, topic: str, text: str, now_s: float, is_warning: bool, again_s: float = math.inf) -> None:
        said, said_s = self._said.get(topic, ("", -math.inf))
        if now_s - said_s >= (again_s if text == said else _GAP_S):
            self._said[topic] = text, now_s
            self._say(text, is_warning)
