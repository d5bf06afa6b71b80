"""One flight of a trial: what is done to the aircraft, and what is recorded of it."""

import math
from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from pymavlink.dialects.v20 import ardupilotmega as mavlink

from benchmarks.firmware.companion import LATENCY_S, InRealTime, InStep
from benchmarks.firmware.simulator import Item, Simulator
from benchmarks.firmware.world import SHORE_M, World
from mapprep.onboard.store.plane import moved, offset_m
from tests.onboard.flight.simulation import free_port

HEIGHT_M = 100.0

_STEP_S = 0.035
_SPEEDUP = 10
_ARMING_S = 120.0
_BEYOND_M = 150.0  # so far past the far shore, a lake has been crossed
_M_PER_DEG = 111_195.0


@dataclass(frozen=True)
class Vehicle:
    name: str
    model: str
    airframe: str  # its parameters, in ArduPilot's source
    auto_mode: int
    settings: Mapping[str, float]
    most_error_m: float
    speed_mps: float


COPTER = Vehicle("copter", "quad", "Tools/autotest/default_params/copter.parm", 3, {"AUTO_OPTIONS": 3}, 5, 10)
PLANE = Vehicle("plane", "plane", "Tools/autotest/models/plane.parm", 10, {"SIM_WIND_SPD": 4}, 10, 22)


@dataclass(frozen=True)
class Trial:
    """Its fault begins as the aircraft passes `from_m` on its way east."""

    name: str
    fault: Callable[[float], Mapping[str, float]] = lambda elapsed_s: {}  # the simulator's parameters
    dies: str = ""  # the camera, or the link
    lake_m: float = 0.0
    map_offset_m: float = 0.0
    lasts_s: float = 600.0  # at most, from the fault
    from_m: float = 400.0
    to_m: float = 1700.0  # the first leg's end
    comes_home: bool = False
    laps: int = 1
    height_m: float = HEIGHT_M


@dataclass
class Record:
    """Times are from the fault."""

    has_armed: bool = False
    has_finished: bool = False
    times_s: list[float] = field(default_factory=list)
    places_m: list[np.ndarray] = field(default_factory=list)  # east and north of home
    errors_m: list[float] = field(default_factory=list)  # of the EKF
    hover_tilts_deg: list[float] = field(default_factory=list)
    hover_speeds_mps: list[float] = field(default_factory=list)
    sent_sigmas: list[float] = field(default_factory=list)  # each position's error over the stated one
    texts: list[tuple[float, str]] = field(default_factory=list)
    has_left_the_mission: bool = False
    verdict: str = ""  # of `verify`, on a route over water


def mission_of(trial: Trial, vehicle: Vehicle, world: World) -> list[Item]:
    def waypoint(east_m: float, north_m: float, hold_s: float = 0) -> Item:
        return mavlink.MAV_CMD_NAV_WAYPOINT, world.place(east_m, north_m), trial.height_m, hold_s

    items = [(mavlink.MAV_CMD_NAV_TAKEOFF, world.home_deg, trial.height_m if vehicle is COPTER else 40, 15)]
    items += [waypoint(trial.from_m - 100, 0), waypoint(trial.to_m, 0)]  # at full height by the fault
    if trial.comes_home or trial.laps > 1:
        lap = [
            waypoint(trial.to_m, 150, hold_s=25),
            waypoint(50, 150),
            waypoint(50, 0),
            waypoint(trial.to_m, 0),
        ]
        items += (lap * trial.laps)[: -3 if vehicle is COPTER else -2]
    return [*items, (mavlink.MAV_CMD_NAV_RETURN_TO_LAUNCH, world.home_deg, 0, 0)]


def fly(
    trial: Trial,
    vehicle: Vehicle,
    binary: Path,
    source: Path,
    folder: Path,
    run: int,
    fps: float,
    in_real_time: bool = False,
) -> Record:
    """Each run has other ground. A copter comes home to land, and a plane to circle."""
    world, port = World(folder, trial.lake_m, trial.map_offset_m, seed=11 + run), free_port()
    settings, speedup = {**vehicle.settings, "LOG_BACKEND_TYPE": 0}, 1 if in_real_time else _SPEEDUP
    setting = vehicle.model, source / vehicle.airframe, settings, world.home_deg, folder, port, speedup
    with (
        closing((InRealTime if in_real_time else InStep)(world, port, folder, fps)) as companion,
        closing(Simulator(binary, *setting)) as simulator,
    ):
        record = _Run(trial, vehicle, world, simulator, companion, fps).fly()
    if trial.lake_m and not run:  # it takes longer than the flight
        route_m = trial.from_m, SHORE_M + trial.lake_m + _BEYOND_M
        record.verdict = world.verdict(*route_m, trial.height_m, vehicle.speed_mps, folder)
    return record


class _Run:
    def __init__(
        self,
        trial: Trial,
        vehicle: Vehicle,
        world: World,
        simulator: Simulator,
        companion: InStep | InRealTime,
        fps: float,
    ) -> None:
        self._trial, self._vehicle, self._world, self._fps = trial, vehicle, world, fps
        self._simulator, self._companion = simulator, companion
        self._record, self._fault_s, self._exposed_s = Record(), math.inf, 0.0
        self._faults: Mapping[str, float] = {}
        self._still_since_s = math.inf

    def fly(self) -> Record:
        simulator, record, items = (
            self._simulator,
            self._record,
            mission_of(self._trial, self._vehicle, self._world),
        )
        while not simulator.is_armed and simulator.time_s < _ARMING_S:
            if simulator.time_s > 10:
                simulator.upload(items)
                self._run_for(1)
                simulator.command(mavlink.MAV_CMD_DO_SET_MODE, 1, self._vehicle.auto_mode)
                simulator.command(mavlink.MAV_CMD_COMPONENT_ARM_DISARM, 1)
            self._run_for(2)
        record.has_armed, ends_s = simulator.is_armed, simulator.time_s + 300
        while simulator.is_armed and not record.has_finished and simulator.time_s < ends_s:
            self._step()
            place_m = offset_m(self._world.home_deg, simulator.poses[-1].lat_lon_deg)
            if place_m[0] > self._trial.from_m and self._fault_s > simulator.time_s:
                self._fault_s, ends_s = simulator.time_s, simulator.time_s + self._trial.lasts_s
            if simulator.time_s >= self._fault_s:
                self._disturb()
                self._note(
                    place_m, is_last=any(f"Mission: {len(items)} RTL" in one for _, one in simulator.texts)
                )
        start_s = self._fault_s if math.isfinite(self._fault_s) else 0.0
        record.texts = [(time_s - start_s, text) for time_s, text in simulator.texts]
        return record

    def _run_for(self, duration_s: float) -> None:
        ends_s = self._simulator.time_s + duration_s
        while self._simulator.time_s < ends_s:
            self._step()

    def _step(self) -> None:
        simulator, exposure = self._simulator, None
        simulator.run_to(simulator.time_s + _STEP_S, self._companion.pauses_simulator)
        dead = self._trial.dies if simulator.time_s > self._fault_s else ""
        pose = min(simulator.poses, key=lambda one: abs(one.time_s - simulator.time_s + LATENCY_S))
        is_filming = simulator.is_armed or not self._companion.pauses_simulator  # which saves much time
        if is_filming and pose.time_s >= self._exposed_s and dead != "camera":
            exposure, self._exposed_s = pose, max(self._exposed_s + 1 / self._fps, pose.time_s)
        if dead == "link":
            self._companion.die()
        else:
            self._companion.step(simulator.time_s, exposure)

    def _disturb(self) -> None:
        faults = self._trial.fault(self._simulator.time_s - self._fault_s)
        for name, value in faults.items() - self._faults.items():
            self._simulator.set(name, value)
        self._faults = faults

    def _note(self, place_m: np.ndarray, is_last: bool) -> None:
        simulator, record, trial = self._simulator, self._record, self._trial
        pose, believed = simulator.poses[-1], simulator.latest["GLOBAL_POSITION_INT"]

        def error_m(time_s: float, lat_deg: float, lon_deg: float) -> float:
            true_deg = moved(pose.lat_lon_deg, np.multiply(pose.velocity_mps, time_s - pose.time_s))
            return math.hypot(*offset_m(true_deg, (lat_deg, lon_deg)))

        record.times_s.append(pose.time_s - self._fault_s)
        record.places_m.append(place_m)
        record.errors_m.append(error_m(believed.time_boot_ms / 1000, believed.lat / 1e7, believed.lon / 1e7))
        sent = isinstance(self._companion, InStep) and self._companion.flight.output.sent
        if sent and sent.time_s == simulator.time_s:
            record.sent_sigmas.append(error_m(sent.time_s, *sent.lat_lon_deg) / sent.sigma_m)
        if math.dist(place_m, (trial.to_m, 150)) < 15 and self._vehicle is COPTER:
            self._still_since_s = min(self._still_since_s, pose.time_s)
            if 10 < pose.time_s - self._still_since_s < 25:
                record.hover_tilts_deg.append(math.hypot(*pose.angles_deg[1:]))
                record.hover_speeds_mps.append(math.hypot(*pose.velocity_mps))
        is_on_mission = simulator.latest["HEARTBEAT"].custom_mode == self._vehicle.auto_mode
        record.has_left_the_mission = not is_last and (record.has_left_the_mission or not is_on_mission)
        if not trial.comes_home:
            record.has_finished = bool(trial.lake_m and place_m[0] > SHORE_M + trial.lake_m + _BEYOND_M)
        elif self._vehicle is COPTER:
            record.has_finished = is_last and not simulator.is_armed and math.hypot(*place_m) < 10
        else:
            record.has_finished = is_last and math.hypot(*place_m) < 100


def gnss_off(elapsed_s: float) -> Mapping[str, float]:
    return {"SIM_GPS1_ENABLE": 0}


def drift(elapsed_s: float) -> Mapping[str, float]:
    """2 m/s to the north, across the course."""
    return {"SIM_GPS1_GLTCH_X": 2 * round(elapsed_s * 5) / 5 / _M_PER_DEG}


def jump(elapsed_s: float) -> Mapping[str, float]:
    return {"SIM_GPS1_GLTCH_X": 200 / _M_PER_DEG}


def jamming(elapsed_s: float) -> Mapping[str, float]:
    return {"SIM_GPS1_JAM": 1}
