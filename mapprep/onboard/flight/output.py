"""What may be sent, and when. Everything here takes the time as an argument."""

import math
import threading
import time
from enum import StrEnum

from . import messages
from .link import Link
from .log import FlightLog
from .messages import Altitude, Estimate
from .telemetry import Telemetry

TICK_S = 0.2  # ArduPilot calls a GPS unhealthy at a mean gap of 215 ms
MOST_AGE_S = 1.0  # of the newest frame's position; also the longest delay that PX4 allows for

_ANNOUNCE_GAP_S = 2.0
_SETTLING_S = 0.5  # a state must last this long to be worth the pilot's attention
_HEARTBEAT_GAP_S = 1.0


class State(StrEnum):
    FIX = "map fix"
    CARRIED = "no map fix, carrying position"
    NO_POSITION = "no position"
    NO_CAMERA = "no position, no camera"
    NO_ATTITUDE = "no position, attitude is stale"
    NO_ALTITUDE = "no position, altitude is stale"
    WRONG_HEADING = "no position, check mount and compass"
    NO_AUTOPILOT = "no ArduPilot or PX4 heard"
    SEVERAL_AIRCRAFT = "several aircraft, set --system-id"
    ZERO_SENSOR_ID = "PX4 ignores --sensor-id 0"


class Output:
    """`offer` and `withdraw` come from the matcher's thread, and `tick` from a steady one."""

    def __init__(
        self, link: Link, telemetry: Telemetry, log: FlightLog, sensor_id: int, carry_s: float
    ) -> None:
        self._link, self._telemetry, self._log = link, telemetry, log
        self._sensor_id, self._carry_s = sensor_id, carry_s
        self._lock = threading.Lock()
        self._estimate: Estimate | None = None
        self._refusal = State.NO_POSITION
        self._fixed_unix_offset_s: float | None = None
        self._state, self._state_since_s = State.NO_AUTOPILOT, -math.inf
        self._announced: State | None = None
        self._announced_s = self._heartbeat_s = -math.inf

    def offer(self, estimate: Estimate, now_s: float) -> None:
        """PX4 gets each estimate once, now or never."""
        with self._lock:
            self._estimate, self._refusal = estimate, State.NO_POSITION
            state, altitude = self._judge(now_s)
            if self._telemetry.firmware == "px4" and altitude is not None:
                assert self._telemetry.system_id is not None
                ids, age_s = (self._telemetry.system_id, self._sensor_id), max(0.0, now_s - estimate.time_s)
                message = messages.global_position_sensor(
                    *ids, self._unix_s(now_s), age_s, estimate, altitude
                )
                self._log.position(now_s, state, estimate, self._link.send(message))

    def withdraw(self, refusal: State) -> None:
        with self._lock:
            self._estimate, self._refusal = None, refusal

    def tick(self, now_s: float, has_camera: bool) -> None:
        with self._lock:
            state, altitude = self._judge(now_s)
            if self._telemetry.firmware == "ardupilot" and state != State.SEVERAL_AIRCRAFT:
                moved = self._estimate.at(now_s) if self._estimate and altitude is not None else None
                message = messages.gps_input(self._sensor_id, self._unix_s(now_s), moved, altitude)
                self._log.position(now_s, state, moved, self._link.send(message))
            self._announce(State.NO_CAMERA if state == State.NO_POSITION and not has_camera else state, now_s)
            if now_s - self._heartbeat_s > _HEARTBEAT_GAP_S - TICK_S / 2:
                self._heartbeat_s = now_s
                self._link.send(messages.heartbeat())

    def finish(self, now_s: float) -> None:
        self.withdraw(State.NO_POSITION)
        self.tick(now_s, has_camera=True)
        self._link.send(messages.status_text("stopped", is_warning=True))

    def _judge(self, now_s: float) -> tuple[State, Altitude | None]:
        """The state; and the altitude to send, only if the estimate may go out."""
        telemetry, estimate = self._telemetry, self._estimate
        aircraft = telemetry.at(now_s)
        if telemetry.hears_other_aircraft:
            return State.SEVERAL_AIRCRAFT, None
        if telemetry.firmware is None:
            return State.NO_AUTOPILOT, None
        if telemetry.firmware == "px4" and self._sensor_id == 0:
            return State.ZERO_SENSOR_ID, None
        if aircraft.attitude is None:
            return State.NO_ATTITUDE, None
        if estimate is None or now_s - estimate.time_s > MOST_AGE_S:
            return self._refusal, None
        if estimate.carried and now_s - estimate.fixed_s > self._carry_s:
            return State.NO_POSITION, None
        if telemetry.firmware == "ardupilot" and estimate.velocity_mps is None:
            return State.NO_POSITION, None  # it would take a missing velocity for a hover
        altitude = None if aircraft.altitude_m is None else Altitude(aircraft.altitude_m)
        if aircraft.lat_lon_deg is None and estimate.seen_altitude:
            # Without a position the autopilot counts from where it was switched on.
            altitude = estimate.seen_altitude
        if altitude is None:
            return State.NO_ALTITUDE, None
        return State.CARRIED if estimate.carried else State.FIX, altitude

    def _unix_s(self, now_s: float) -> float:
        """Once a position has gone out it must advance evenly, whatever happens to either wall clock."""
        offset_s = self._fixed_unix_offset_s or self._telemetry.unix_offset_s or time.time() - now_s
        if self._estimate:
            self._fixed_unix_offset_s = offset_s
        return now_s + offset_s

    def _announce(self, state: State, now_s: float) -> None:
        sending = (State.FIX, State.CARRIED)
        if state != self._state:
            self._state, self._state_since_s = state, now_s
        # Losing or regaining the position is always news, also while the finer state keeps changing.
        is_news = (state in sending) != (self._announced in sending)
        is_settled = state != self._announced and now_s - self._state_since_s >= _SETTLING_S
        if (is_news or is_settled) and now_s - self._announced_s >= _ANNOUNCE_GAP_S:
            self._announced, self._announced_s = state, now_s
            self._log.event(f"State: {state}")
            self._link.send(messages.status_text(state, is_warning=state != State.FIX))
