"""The whole of `mapprep-onboard fly`: newest frame in, position out, until it is stopped."""

import math
import threading
import time
import traceback
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from ..errors import MapprepError, UnreadableFrameError, UsageError
from ..frames.camera import Mount
from ..frames.frame import Hints, PositionPrior
from ..frames.freezing import FROZEN_REASON
from ..frames.picture import grey_of
from ..matching.propose.guesses import LEAST_WIDTH_PX
from ..navigation.fix import Carried, Fix, NoFix
from ..navigation.navigator import Navigator
from ..store.plane import LatLon
from .announcing import State
from .feed import Feed, LiveFrame
from .link import Link
from .log import FlightLog
from .messages import Altitude
from .output import TICK_S, Output
from .reckoning import PositionEstimate
from .sensing import TIMING_SIGMA_S, camera_hints, flight_hints
from .settings import FlightSettings
from .stillness import Stillness
from .telemetry import AircraftState, Telemetry
from .transport import Address

_GNSS_RADIUS_M, _PRIOR_RADIUS_M = 30.0, 300.0
_PRIOR_SPELL_S = 5.0
_MOST_HEADING_ERROR_DEG = 30.0
_JOIN_S = 3.0


@dataclass(frozen=True)
class Glimpse:
    """The latest frame, for the live view."""

    shot: LiveFrame
    result: Fix | Carried | NoFix
    receiver_deg: LatLon | None  # trusted or not


class Flight:
    """`run` does everything. Its steps are public, so that a simulation can take them on its own `clock`."""

    def __init__(
        self,
        navigator: Navigator,
        settings: FlightSettings,
        on_event: Callable[[str], None] = lambda line: None,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        if (camera := navigator.camera) is None:
            raise UsageError(
                "The package names no camera. Give --camera a preset, an angle or a calibration file."
            )
        packaged = navigator.package_camera
        mount = settings.mount or camera.mount or (packaged.mount if packaged else None)
        if mount is None and settings.send:
            raise UsageError(
                "A wrong guess at the mount would move every fix, so --send needs it. Add --mount=-90 for a "
                "camera fixed looking down with its top to the nose, or --mount gimbal."
            )
        self._navigator, self._settings, self._clock, self._mount = (
            navigator,
            settings,
            clock,
            mount or Mount(),
        )
        self.feed = Feed(settings.video, settings.latency_s, lambda text: self.log.event(text), camera)
        self.log = FlightLog(
            settings.log_folder, camera.model_copy(update={"mount": self._mount}), clock, on_event
        )
        self.log.note_latency(settings.latency_s)
        self._telemetry, self._stillness = Telemetry(settings.system_id), Stillness(camera.hfov_deg)
        self.link = Link(Address.parse(settings.link), self._telemetry, settings.send, self.log.event, clock)
        carry_s = math.inf if settings.carry_s is None else settings.carry_s
        self.output = Output(
            self.link, self._telemetry, self.log, navigator.map_sigma_m, settings.sensor_id, carry_s
        )
        self.frames = self.fixes = 0
        self.glimpse: Glimpse | None = None
        self._lost_since_s = math.inf
        self._fix_refusal: State | None = None
        self._is_frozen = self._is_tracking = self._has_climbed = False
        self._least_height_m = LEAST_WIDTH_PX * navigator.map.levels[0].grid.gsd_m / camera.footprint_m(1)[0]
        self._faults: set[str] = set()
        self.log.event(
            f"{'Sending positions' if settings.send else 'Only logging'}; the log is {self.log.folder}"
        )

    def run(self, stop: threading.Event) -> None:
        """Until `stop` is set or a recording ends."""
        workers = self.feed.run, self.link.listen, self._keep_ticking
        threads = [threading.Thread(target=work, args=(stop,), daemon=True) for work in workers]
        try:
            for thread in threads:
                thread.start()
            while not stop.is_set() and not self.feed.has_ended:
                # Better to end, and be restarted, than to go on without the camera, the link or the sender.
                if not all(thread.is_alive() for thread in threads) and not (
                    stop.is_set() or self.feed.has_ended
                ):
                    raise MapprepError("A part of the flight loop failed; see the error above.")
                if shot := self.feed.take(TICK_S):
                    started_s = self._clock()
                    self.process(shot)
                    stop.wait(started_s + 1 / self._settings.most_fps - self._clock())
            if self.feed.has_ended and not self.feed.is_recording and not stop.is_set():
                raise MapprepError("The video on standard input has ended.")
        finally:
            stop.set()
            self.output.finish(self._clock())
            for thread in threads:
                thread.join(_JOIN_S)
            self.close()

    def process(self, shot: LiveFrame) -> None:
        started_s, aircraft = self._clock(), self._telemetry.at(shot.time_s)
        receiver_deg = aircraft.gnss_lat_lon_deg
        if self.output.watch.fault:  # no prior, no velocity and no truth
            aircraft = replace(aircraft, gnss_lat_lon_deg=None, gnss_velocity_mps=None)
        hints = flight_hints(aircraft, self._mount, self._navigator.elevation_m)
        is_armed, is_waiting = self._telemetry.is_armed, self._is_yet_to_climb(aircraft, hints)
        if is_waiting and self._is_tracking:
            self._navigator.restart()
            self._is_tracking = False
        hints = replace(hints, prior=self._prior(aircraft, shot.time_s))
        grey = grey_of(shot.picture)
        has_angles = camera_hints(aircraft, self._mount) is not None
        travel = self._telemetry.travelled(shot.time_s)
        self._is_frozen = has_angles and self._stillness.is_frozen(grey, hints, travel)
        if is_waiting:
            result: Fix | Carried | NoFix = NoFix("the aircraft is too low for the map")
        else:
            result = NoFix(FROZEN_REASON) if self._is_frozen else self._track(grey, shot.time_s, hints)
            self._is_tracking = True
        self.frames, self.fixes = self.frames + 1, self.fixes + isinstance(result, Fix)
        self.glimpse = Glimpse(shot, result, receiver_deg)
        if not isinstance(result, NoFix):
            self._pass_on(result, shot.time_s, hints, has_angles)
        is_lost = self._is_tracking and isinstance(result, NoFix)
        self._lost_since_s = min(self._lost_since_s, shot.time_s) if is_lost else math.inf
        # A service logs whenever it has power, and must not fill the card on the ground.
        if is_armed or not isinstance(result, NoFix) or self.feed.is_recording:
            took_s, truth_deg = self._clock() - started_s, aircraft.gnss_lat_lon_deg
            self.log.frame(grey if is_armed else None, shot.time_s, hints, result, took_s, truth_deg)
        if not is_armed:
            self.log.measure_room(grey.size * self._settings.most_fps)

    def tick(self) -> None:
        now_s = self._clock()
        self.output.tick(now_s, self.feed.is_live(now_s) and not self._is_frozen)

    def close(self) -> None:
        self.link.close()
        self.log.close()

    def _keep_ticking(self, stop: threading.Event) -> None:
        due_s = self._clock()
        while not stop.wait(due_s - self._clock()):
            self.tick()
            due_s = max(due_s + TICK_S, self._clock() + TICK_S / 2)

    def _is_yet_to_climb(self, aircraft: AircraftState, hints: Hints) -> bool:
        """A hopeless search, begun before take-off, would still be running when the ground came into view."""
        if aircraft.above_home_m is None or self.feed.is_recording:
            return False
        is_high = max(abs(aircraft.above_home_m), hints.height_m or 0) >= self._least_height_m
        self._has_climbed = is_high or (self._has_climbed and self._telemetry.is_armed)
        return not self._has_climbed

    def _prior(self, aircraft: AircraftState, time_s: float) -> PositionPrior | None:
        """Only while lost. The autopilot's positions serve half of that time, in case they are spoofed."""
        if self._is_tracking and time_s < self._lost_since_s:
            return None
        is_in_doubt = self._is_tracking and (time_s - self._lost_since_s) // _PRIOR_SPELL_S % 2
        if aircraft.gnss_lat_lon_deg and not is_in_doubt:
            return PositionPrior(*aircraft.gnss_lat_lon_deg, _GNSS_RADIUS_M)
        if reckoned := self.output.estimate(time_s):
            return PositionPrior(*reckoned.lat_lon_deg, _GNSS_RADIUS_M + 2 * reckoned.sigma_m)
        if is_in_doubt:
            return None
        return aircraft.lat_lon_deg and PositionPrior(*aircraft.lat_lon_deg, _PRIOR_RADIUS_M)

    def _track(self, grey: np.ndarray, time_s: float, hints: Hints) -> Fix | Carried | NoFix:
        try:
            pinhole, hints = self._navigator.as_pinhole(grey, hints)
            return self._navigator.track_pinhole(pinhole, time_s, hints)
        except UnreadableFrameError as error:
            fault = reason = str(error)
        except Exception as error:  # one frame must not end the flight
            fault, reason = traceback.format_exc(), f"the matcher failed ({type(error).__name__})"
            self._navigator.restart()
        if reason not in self._faults:
            self._faults.add(reason)
            self.log.event(fault)
        return NoFix(reason)

    def _pass_on(self, result: Fix | Carried, time_s: float, hints: Hints, has_angles: bool) -> None:
        """A carried position is no better than the fix it came from."""
        navigator, altitude = self._navigator, None
        refusal = None if has_angles else State.NO_ATTITUDE
        if isinstance(result, Fix):
            self._fix_refusal = refusal or self._heading_refusal(result, hints)
            ground_m = navigator.elevation_m(result.lat_deg, result.lon_deg)
            if ground_m is not None and result.height_m is not None:
                altitude = Altitude(ground_m + result.height_m, result.height_sigma_m or 0.0)
        if refusal := refusal or self._fix_refusal:
            self.output.refuse(refusal)
            return
        velocity_mps, age_s = navigator.velocity_mps, result.age_s if isinstance(result, Carried) else 0.0
        sigma_m = math.hypot(result.sigma_m, math.hypot(*velocity_mps or (0, 0)) * TIMING_SIGMA_S)
        seen = PositionEstimate(
            time_s, (result.lat_deg, result.lon_deg), sigma_m, time_s - age_s, velocity_mps
        )
        height_m = result.height_m if isinstance(result, Fix) else hints.height_m
        self.output.offer(seen, navigator.velocity_span_s, height_m, altitude)

    def _heading_refusal(self, fix: Fix, hints: Hints) -> State | None:
        """The tilt was applied about the hinted heading: if that is far out, so is the position."""
        expected_deg = self._navigator.calibration.correct_hints(hints).heading_deg or 0.0
        error_deg = abs(math.remainder(fix.heading_deg - expected_deg, 360))
        return None if error_deg < _MOST_HEADING_ERROR_DEG else State.WRONG_HEADING
