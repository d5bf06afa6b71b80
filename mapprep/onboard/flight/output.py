"""What may be sent, and when. Everything here takes the time as an argument."""

import math
import threading
import time
from dataclasses import replace

from . import messages
from .announcing import Announcer, State
from .link import Link
from .log import FlightLog
from .messages import Altitude
from .reckoning import PositionEstimate, Reckoner
from .requests import Requests, Source, source_wanted
from .telemetry import AircraftState, Telemetry
from .watch import Watch

TICK_S = 0.2  # ArduPilot calls external navigation unhealthy after 300 ms
SPEED_SIGMA_MPS = 3.0  # ArduPilot weighs every velocity alike. With less, a plane swings in its turns

_FRESH_S = 1.0  # an older fix is only carried
_HEARTBEAT_GAP_S = 1.0
# The EKF's tilt error moves a fix by the height times that angle, and so shows in the velocity, which then
# corrects the tilt. From high up that loop swings: this sigma, for each metre of height, keeps it open there.
_TILTING_MPS_PER_M = 0.02


class Output:
    """`offer` and `refuse` come from the matcher's thread, and `tick` from a steady one."""

    def __init__(
        self,
        link: Link,
        telemetry: Telemetry,
        log: FlightLog,
        map_sigma_m: float,
        sensor_id: int,
        carry_s: float,
    ) -> None:
        self._link, self._telemetry, self._log = link, telemetry, log
        self._map_sigma_m, self._sensor_id, self._carry_s = map_sigma_m, sensor_id, carry_s
        self._lock = threading.Lock()
        self._reckoner, self.watch = Reckoner(telemetry.travelled), Watch(map_sigma_m)
        self._requests, self._announcer = Requests(link, telemetry), Announcer(self._say)
        self.state, self._refusal = State.NO_AUTOPILOT, State.NO_POSITION
        self.sent: PositionEstimate | None = None  # the latest, with the error stated for it
        self._height_m, self._heartbeat_s = 0.0, -math.inf
        self._seen_altitude: Altitude | None = None
        self._was_armed = False

    def offer(
        self,
        seen: PositionEstimate,
        span_s: tuple[float, float],
        height_m: float | None = None,
        altitude: Altitude | None = None,
    ) -> None:
        """`span_s` is when its velocity was seen. `altitude` is from a fix's picture and the terrain."""
        with self._lock:
            self._reckoner.see(seen, span_s)
            self._refusal, self._height_m = State.NO_POSITION, height_m or self._height_m
            if seen.is_fix:
                self._seen_altitude = altitude
                if receiver_deg := self._telemetry.at(seen.time_s).gnss_lat_lon_deg:
                    self.watch.compare(seen, receiver_deg)

    def refuse(self, refusal: State) -> None:
        """Why the latest frame's position is not used."""
        self._refusal = refusal

    def estimate(self, time_s: float) -> PositionEstimate | None:
        with self._lock:
            return self._reckoner.at(time_s)

    def tick(self, now_s: float, has_camera: bool) -> None:
        with self._lock:
            telemetry, aircraft = self._telemetry, self._telemetry.at(now_s)
            self._watch_receiver()
            estimate = self._reckoner.at(now_s)
            state = self._judge(estimate, aircraft, now_s)
            self.sent = self._stated(estimate) if estimate and state in (State.FIX, State.CARRIED) else None
            self.state = State.NO_CAMERA if state == State.NO_POSITION and not has_camera else state
            if telemetry.system_id and telemetry.firmware and state != State.SEVERAL_AIRCRAFT:
                transmitted = self._send(telemetry.system_id, aircraft, now_s)
                if telemetry.is_armed or self.sent:
                    self._log.position(now_s, state, self.sent, transmitted)
                self._requests.ask_for_rates(telemetry.system_id, now_s)
                self._choose_source(telemetry.system_id, now_s)
            self._announce(now_s)
            if now_s - self._heartbeat_s > _HEARTBEAT_GAP_S - TICK_S / 2:
                self._heartbeat_s = now_s
                self._link.send(messages.heartbeat())

    def finish(self, now_s: float) -> None:
        with self._lock:
            self.sent = None
            if self._telemetry.system_id:
                self._choose_source(self._telemetry.system_id, now_s)
            self._say("stopped", is_warning=True)

    def _watch_receiver(self) -> None:
        if self._was_armed != (is_armed := self._telemetry.is_armed):  # each flight is judged afresh
            self._was_armed, self.watch = is_armed, Watch(self._map_sigma_m)
            self._reckoner = self._reckoner if is_armed else Reckoner(self._telemetry.travelled)
        for report in self._telemetry.reports_after(self.watch.heard_s):
            self.watch.hear(report, self._reckoner.at(report.time_s))

    def _choose_source(self, system_id: int, now_s: float) -> None:
        telemetry, watch = self._telemetry, self.watch
        source = source_wanted(watch, self.sent is not None, telemetry.is_armed)
        # Restarted in flight, this does not know why the aircraft may have left its receiver.
        is_blind = telemetry.is_armed and not (self._requests.has_chosen or watch.has_agreed)
        if (
            telemetry.firmware == "ardupilot"
            and telemetry.takes_vision
            and (source is Source.MAP or not is_blind)
        ):
            self._requests.choose(system_id, source, now_s)

    def _judge(self, estimate: PositionEstimate | None, aircraft: AircraftState, now_s: float) -> State:
        telemetry = self._telemetry
        if telemetry.hears_other_aircraft:
            return State.SEVERAL_AIRCRAFT
        if telemetry.firmware is None:
            return State.NO_AUTOPILOT
        if telemetry.firmware == "px4" and self._sensor_id == 0:
            return State.ZERO_SENSOR_ID
        if aircraft.attitude is None:
            return State.NO_ATTITUDE
        # ArduPilot tells of these two only when asked, so they are no fault while it is not.
        is_for_ardupilot = telemetry.firmware == "ardupilot" and self._link.transmits
        if is_for_ardupilot and telemetry.rate_hz("SYS_STATUS", now_s) and not telemetry.takes_vision:
            return State.NOT_SET_UP
        if estimate is None or (self._is_carried(estimate) and now_s - estimate.fixed_s > self._carry_s):
            return self._refusal
        if is_for_ardupilot and telemetry.origin_deg is None:
            return State.NO_ORIGIN
        if telemetry.firmware == "px4" and self._altitude(aircraft) is None:
            return State.NO_ALTITUDE
        return State.CARRIED if now_s - estimate.fixed_s > _FRESH_S else State.FIX

    def _is_carried(self, estimate: PositionEstimate) -> bool:
        return self._reckoner.seen_s > estimate.fixed_s or estimate.time_s - estimate.fixed_s > _FRESH_S

    def _stated(self, estimate: PositionEstimate) -> PositionEstimate:
        sigma_m = math.hypot(estimate.sigma_m, self._map_sigma_m)
        speed_sigma_mps = math.hypot(estimate.speed_sigma_mps, _TILTING_MPS_PER_M * self._height_m)
        return replace(estimate, sigma_m=sigma_m, speed_sigma_mps=speed_sigma_mps)

    def _altitude(self, aircraft: AircraftState) -> Altitude | None:
        if aircraft.lat_lon_deg is None and self._seen_altitude:
            # Without a position the autopilot counts from where it was switched on.
            return self._seen_altitude
        return None if aircraft.altitude_m is None else Altitude(aircraft.altitude_m)

    def _send(self, system_id: int, aircraft: AircraftState, now_s: float) -> bool:
        telemetry, sent, send = self._telemetry, self.sent, self._link.send
        if telemetry.firmware == "px4":
            if not (sent and (altitude := self._altitude(aircraft))):
                return False
            unix_s = now_s + telemetry.unix_offset_s if telemetry.unix_offset_s else time.time()
            ids = system_id, self._sensor_id
            return send(
                messages.global_position_sensor(*ids, unix_s, sent.lat_lon_deg, sent.sigma_m, altitude)
            )
        if not (sent and (origin_deg := telemetry.origin_deg)):
            return send(messages.no_vision_position(now_s))
        is_seen = now_s - self._reckoner.seen_s <= _FRESH_S  # else it is the autopilot's own
        if sent.velocity_mps and is_seen and sent.speed_sigma_mps <= SPEED_SIGMA_MPS:
            send(messages.vision_speed(now_s, sent.velocity_mps, SPEED_SIGMA_MPS))
        return send(messages.vision_position(now_s, origin_deg, sent.lat_lon_deg, sent.sigma_m))

    def _announce(self, now_s: float) -> None:
        is_armed = self._telemetry.is_armed
        if is_armed or not self.watch.fault:  # on the ground, the autopilot's own checks speak
            is_on_map = self._requests.source is Source.MAP and self.sent is not None
            self._announcer.receiver(self.watch.fault, is_on_map, now_s)
        self._announcer.position(self.state, now_s)
        if not is_armed:
            self._announcer.room(self._log.room_minutes, now_s)
        if self._log.is_incomplete and self._telemetry.firmware:  # said once, so only when it is heard
            self._announcer.incomplete_log(now_s)

    def _say(self, text: str, is_warning: bool) -> None:
        self._log.event(f"State: {text}")
        self._link.send(messages.status_text(text, is_warning))
