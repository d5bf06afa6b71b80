"""The whole of `mapprep-onboard fly`: newest frame in, position out, until it is stopped."""

import math
import threading
import time
import traceback
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ..errors import MapprepError, UnreadableFrameError, UsageError
from ..frames.camera import Mount
from ..frames.frame import Hints, PositionPrior
from ..frames.picture import grey_of
from ..navigation.fix import Carried, Fix, NoFix
from ..navigation.navigator import Navigator
from .feed import Feed, Shot, is_recording
from .link import Link
from .log import FlightLog
from .messages import Altitude, Estimate
from .output import TICK_S, Output, State
from .sensing import TIMING_SIGMA_S, camera_hints, flight_hints
from .telemetry import AircraftState, Telemetry
from .timing import Series
from .transport import Address

_GNSS_RADIUS_M, _PRIOR_RADIUS_M = 30.0, 300.0
_PRIOR_SPELL_S = 5.0
_MOST_HEADING_ERROR_DEG = 30.0
_JOIN_S = 3.0
_VELOCITY_LAG_S = 0.8  # the tracker's velocity is a mean over about twice this
_UNSEEN_ACCELERATION_MPS2 = 1.0
_STEADY_SPEED_SIGMA_MPS, _NEW_SPEED_SIGMA_MPS = 0.6, 3.0


@dataclass(frozen=True)
class FlightSettings:
    video: str  # a device, a stream or a file
    link: str
    log_folder: Path = Path("flights")
    mount: Mount | None = None  # in place of the camera's own
    send: bool = False
    simulation: bool = False  # the autopilot is not a real aircraft's, so it may be fed from a recording
    latency_s: float = 0.1  # from an exposure to its frame's arrival
    carry_s: float = 3.0
    most_fps: float = 10.0
    sensor_id: int = 1
    system_id: int | None = None

    def __post_init__(self) -> None:
        for option, value, low, high in (
            ("--latency", self.latency_s, 0, 0.7),
            ("--carry", self.carry_s, 0, 60),
            ("--fps", self.most_fps, 2, 60),
            ("--sensor-id", self.sensor_id, 0, 255),
            ("--system-id", self.system_id, 1, 255),
        ):
            if value is not None and not low <= value <= high:
                raise UsageError(f"{option} must be between {low} and {high}, not {value:g}.")
        if Address.parse(self.link).kind == "udpout" and not self.send:
            raise UsageError("A udpout link hears nothing until it sends. Use udpin, or add --send.")
        if is_recording(self.video) and self.send and not self.simulation:
            raise UsageError(
                "A recording's positions are not where the aircraft is now, so they are not sent. "
                "Use a live camera, or add --simulation if the autopilot is simulated."
            )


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
        mount = settings.mount or camera.mount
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
        self.feed = Feed(settings.video, settings.latency_s, lambda text: self.log.event(text))
        self.log = FlightLog(
            settings.log_folder, camera.model_copy(update={"mount": self._mount}), clock, on_event
        )
        self._telemetry = Telemetry(settings.system_id, own_gps=settings.sensor_id)
        self.link = Link(Address.parse(settings.link), self._telemetry, settings.send, self.log.event, clock)
        self._output = Output(self.link, self._telemetry, self.log, settings.sensor_id, settings.carry_s)
        self.frames = self.fixes = 0
        self._lost_since_s: float | None = None
        self._fix_refusal: State | None = None
        self._seen_altitude: Altitude | None = None
        self._velocities = Series(_VELOCITY_LAG_S / 2)
        self._change_mps = 0.0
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
        finally:
            stop.set()
            self._output.finish(self._clock())
            for thread in threads:
                thread.join(_JOIN_S)
            self.close()

    def process(self, shot: Shot) -> None:
        started_s, aircraft = self._clock(), self._telemetry.at(shot.time_s)
        hints = flight_hints(aircraft, self._mount, self._navigator.elevation_m)
        hints = replace(hints, prior=self._prior(aircraft, shot.time_s))
        grey = grey_of(shot.picture)
        result = self._track(grey, shot.time_s, hints)
        self.frames, self.fixes = self.frames + 1, self.fixes + isinstance(result, Fix)
        if not isinstance(result, NoFix):
            self._lost_since_s = None
            self._pass_on(result, shot.time_s, aircraft, hints)
        elif self._lost_since_s is None:
            self._lost_since_s = shot.time_s
        self.log.frame(grey, shot.time_s, hints, result, self._clock() - started_s, aircraft.gnss_lat_lon_deg)

    def tick(self) -> None:
        now_s = self._clock()
        self._output.tick(now_s, self.feed.is_live(now_s))

    def close(self) -> None:
        self.link.close()
        self.log.close()

    def _keep_ticking(self, stop: threading.Event) -> None:
        due_s = self._clock()
        while not stop.wait(due_s - self._clock()):
            self.tick()
            due_s = max(due_s + TICK_S, self._clock() + TICK_S / 2)

    def _prior(self, aircraft: AircraftState, time_s: float) -> PositionPrior | None:
        """Only while lost, and only half of that time: a spoofed autopilot must not hide the true place."""
        is_first = self.frames == 0
        if self._lost_since_s is None and not is_first:
            return None
        spells = 0 if self._lost_since_s is None else (time_s - self._lost_since_s) // _PRIOR_SPELL_S
        known = (aircraft.gnss_lat_lon_deg, _GNSS_RADIUS_M), (aircraft.lat_lon_deg, _PRIOR_RADIUS_M)
        priors = (PositionPrior(*place, radius_m) for place, radius_m in known if place)
        return None if spells % 2 else next(priors, None)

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

    def _pass_on(self, result: Fix | Carried, time_s: float, aircraft: AircraftState, hints: Hints) -> None:
        """A carried position is no better than the fix it came from, and has that fix's altitude."""
        navigator = self._navigator
        refusal = State.NO_ATTITUDE if camera_hints(aircraft, self._mount) is None else None
        if isinstance(result, Fix):
            self._fix_refusal = refusal or self._heading_refusal(result, hints)
            ground_m = navigator.elevation_m(result.lat_deg, result.lon_deg)
            self._seen_altitude = None
            if ground_m is not None and result.height_m is not None:
                self._seen_altitude = Altitude(ground_m + result.height_m, result.height_sigma_m or 0.0)
        if refusal := refusal or self._fix_refusal:
            self._output.withdraw(refusal)
            return
        velocity_mps, age_s = navigator.velocity_mps, result.age_s if isinstance(result, Carried) else 0.0
        timing_m = math.hypot(*velocity_mps) * TIMING_SIGMA_S if velocity_mps else 0.0
        estimate = Estimate(
            time_s=time_s,
            lat_deg=result.lat_deg,
            lon_deg=result.lon_deg,
            sigma_m=math.hypot(result.sigma_m, navigator.map_sigma_m, timing_m),
            velocity_mps=velocity_mps,
            speed_sigma_mps=self._speed_sigma_mps(velocity_mps, time_s, age_s),
            fixed_s=time_s - age_s,
            carried=isinstance(result, Carried),
            seen_altitude=self._seen_altitude,
        )
        self._output.offer(estimate, self._clock())

    def _heading_refusal(self, fix: Fix, hints: Hints) -> State | None:
        """The tilt was applied about the hinted heading: if that is far out, so is the position."""
        expected_deg = self._navigator.calibration.correct_hints(hints).heading_deg or 0.0
        error_deg = abs(math.remainder(fix.heading_deg - expected_deg, 360))
        return None if error_deg < _MOST_HEADING_ERROR_DEG else State.WRONG_HEADING

    def _speed_sigma_mps(
        self, velocity_mps: tuple[float, float] | None, time_s: float, age_s: float
    ) -> float:
        """A mean lags, so it is out by as much as it has lately changed; and it ages while carried."""
        earlier = self._velocities.at(time_s - _VELOCITY_LAG_S)
        if velocity_mps:
            self._velocities.add(time_s, *velocity_mps)
        change_mps = (
            math.dist(velocity_mps, earlier.values) if velocity_mps and earlier else _NEW_SPEED_SIGMA_MPS
        )
        # Carried on unseen, a velocity stops changing, which makes it no surer.
        self._change_mps = max(change_mps, self._change_mps if age_s else 0.0)
        return math.hypot(_STEADY_SPEED_SIGMA_MPS, self._change_mps, _UNSEEN_ACCELERATION_MPS2 * age_s)
