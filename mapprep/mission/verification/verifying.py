"""The whole of `mapprep verify`: is the map sound, and will it give fixes where the aircraft flies?"""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from mapprep.mission.verification.conditions import Conditions, FlightOptions, settle
from mapprep.mission.verification.findings import Finding, map_findings, route_findings
from mapprep.mission.verification.gaps import RouteStretch, stretches
from mapprep.mission.verification.rating import Rater
from mapprep.mission.verification.route import Route, Station, own_route, read_route
from mapprep.mission.verification.scenery import OtherImagery, Scenery
from mapprep.mission.verification.simulator import Simulator, Trial
from mapprep.mission.verification.survey import GroundRatings, survey_corridor, survey_region
from mapprep.mission.verification.way_home import way_home_findings
from mapprep.mission.windows import window_around
from mapprep.onboard.errors import MapprepError
from mapprep.onboard.store.integrity import OnProgress, ignore_progress
from mapprep.onboard.store.metadata import MapMetadata
from mapprep.onboard.store.plane import MapPlane
from mapprep.onboard.store.reader import StoredMap, open_map
from mapprep.sources import SourceFacts

__all__ = ["FlightOptions", "Verification", "verify_flight"]

Verdict = Literal["pass", "rated", "unproven", "fail"]

_COMPARED_VIEWS = 40
_SAMPLES_OF_EACH = 3
_COLD_STARTS = 3
_LONGEST_COLD_START_M = 2000.0


@dataclass(frozen=True)
class Flattery:
    """The same views, made from other imagery and from the map itself."""

    views: int
    other_fix_share: float
    own_fix_share: float


@dataclass(frozen=True)
class SimulatedFlight:
    route: Route
    trials: tuple[Trial, ...]
    samples: tuple[tuple[Trial, np.ndarray], ...]  # a few trials of each outcome, with their frames
    flattery: Flattery | None
    cold_starts: tuple[tuple[Trial, ...], ...]  # each as far as its first fix

    def share(self, *outcomes: str) -> float:
        """Of the route's length."""
        return (
            sum(trial.station.span_m for trial in self.trials if trial.outcome in outcomes)
            / self.route.length_m
        )

    @property
    def first_fix_m(self) -> float | None:
        return _first_fix_m(self.trials)

    @property
    def cold_start_m(self) -> float | None:
        """The longest way to a first fix; None if some start got none."""
        flown_m = [_first_fix_m(trials) for trials in self.cold_starts]
        return max(filter(None, flown_m)) if all(flown_m) else None

    @property
    def vaguest(self) -> Trial | None:
        """Of the trials with a position."""
        return max(
            (one for one in self.trials if one.sigma_m), key=lambda one: one.sigma_m or 0, default=None
        )

    @property
    def median_sigma_m(self) -> float | None:
        sigmas_m = [trial.sigma_m for trial in self.trials if trial.sigma_m]
        return float(np.median(sigmas_m)) if sigmas_m else None

    @property
    def longest_gap(self) -> RouteStretch | None:
        gaps = stretches(self.trials, lambda trial: not trial.is_fixed)
        return max(gaps, key=lambda gap: gap.length_m, default=None)


@dataclass(frozen=True)
class Verification:
    map_path: Path
    metadata: MapMetadata
    plane: MapPlane
    conditions: Conditions
    survey: GroundRatings
    flight: SimulatedFlight | None  # None without a route
    findings: tuple[Finding, ...]  # the gravest first
    against: tuple[SourceFacts, ...]
    carries_route: bool

    @property
    def verdict(self) -> Verdict:
        severities = {finding.severity for finding in self.findings}
        if "fail" in severities:
            return "fail"
        return "unproven" if "unproven" in severities else "pass" if self.flight else "rated"

    @property
    def is_ok(self) -> bool:
        return self.verdict in ("pass", "rated")


def verify_flight(
    map_path: str | Path, options: FlightOptions | None = None, on_progress: OnProgress = ignore_progress
) -> Verification:
    """Fly a route in simulation or, without one, rate the whole map. `verify` checks the map's files."""
    options = options or FlightOptions()
    with open_map(map_path) as stored:
        plane, route = MapPlane(stored.levels[0].grid), _route(stored, options)
        conditions = settle(options, route, stored)
        footprint_m = conditions.footprint_m
        stations = route.stations(stored, footprint_m[0], conditions.max_gap_m) if route else []
        other = _other_imagery(stored, options.against, stations, footprint_m[0]) if options.against else None
        scenery = Scenery(conditions.sight, other)
        rater = Rater(stored, scenery)
        lowest_m = min((station.height_m for station in stations), default=conditions.height_m)
        findings, flight = list(map_findings(stored.metadata, conditions, lowest_m)), None
        if route:
            simulator = Simulator(stored, conditions, scenery)
            trials = _fly(simulator, stations, conditions.is_cold, on_progress)
            flattery = _flattery(stored, conditions, trials, on_progress) if other else None
            cold_starts = tuple(_cold_starts(simulator, stations, on_progress))
            flight = SimulatedFlight(route, tuple(trials), _samples(simulator, trials), flattery, cold_starts)
            findings += route_findings(trials, cold_starts, simulator, plane, conditions, on_progress)
            findings += way_home_findings(stored, route, stations, plane, conditions)
            survey = survey_corridor(stations, rater, footprint_m, on_progress)
        else:
            survey = survey_region(stored, rater, footprint_m, on_progress)
        if other:
            findings += _lacking(other)
        findings.sort(key=lambda finding: ("fail", "unproven", "warning").index(finding.severity))
        return Verification(
            Path(map_path),
            stored.metadata,
            plane,
            conditions,
            survey,
            flight,
            tuple(findings),
            other.records if other else (),
            stored.route_geojson() is not None,
        )


def _route(stored: StoredMap, options: FlightOptions) -> Route | None:
    if options.own_route:
        return own_route(stored, options.height_m)
    return None if options.route is None else read_route(options.route, stored, options.height_m)


def _other_imagery(
    stored: StoredMap, sources: Sequence[str | Path], stations: Sequence[Station], width_m: float
) -> OtherImagery:
    grid = stored.levels[0].grid
    reach_m = np.array([[-2.0], [2.0]]) * width_m
    windows = (window_around(station.point_m + reach_m, grid.gsd_m) for station in stations)
    needed = [grid.cut(inside) for window in windows if (inside := window.intersection(grid.window))]
    return OtherImagery(sources, grid, needed if stations else [grid])


def _lacking(other: OtherImagery) -> list[Finding]:
    if other.views_lacking and not other.views_served:
        raise MapprepError("The imagery given to --against covers none of the ground that was to be checked.")
    if not other.views_lacking:
        return []
    share = other.views_lacking / (other.views_lacking + other.views_served)
    message = (
        f"The --against imagery does not cover {share:.0%} of the views; those come from the map itself."
    )
    return [Finding("warning", "against_incomplete", message, "Give imagery that covers all of the ground.")]


def _fly(
    simulator: Simulator, stations: Sequence[Station], is_cold: bool, on_progress: OnProgress
) -> list[Trial]:
    trials = []
    for trial in simulator.fly(stations, is_cold):
        trials.append(trial)
        on_progress("Flying the route", math.ceil(trial.station.along_m), math.ceil(stations[-1].along_m))
    return trials


def _cold_starts(
    simulator: Simulator, stations: Sequence[Station], on_progress: OnProgress
) -> Iterator[tuple[Trial, ...]]:
    """They lie in the route's first half, so that there is ground left to fly over."""
    firsts = sorted({len(stations) * n // (2 * _COLD_STARTS) for n in range(_COLD_STARTS)})
    for done, first in enumerate(firsts):
        on_progress("Starting with no position", done, len(firsts))
        flown, last_m = [], stations[first].along_m + _LONGEST_COLD_START_M
        for trial in simulator.fly([one for one in stations[first:] if one.along_m < last_m], is_cold=True):
            flown.append(trial)
            if trial.is_fixed:
                break
        yield tuple(flown)


def _first_fix_m(trials: Iterable[Trial]) -> float | None:
    flown_m = 0.0
    for trial in trials:
        if trial.is_fixed:
            return flown_m + trial.station.span_m / 2
        flown_m += trial.station.span_m
    return None


def _flattery(
    stored: StoredMap, conditions: Conditions, trials: Sequence[Trial], on_progress: OnProgress
) -> Flattery | None:
    """Over the first stretch that the other imagery covers."""
    if not (covered := next(stretches(trials, lambda trial: trial.from_other_imagery), None)):
        return None
    compared, own = covered.trials[:_COMPARED_VIEWS], []
    simulator = Simulator(stored, conditions, Scenery(conditions.sight))
    for trial in simulator.fly([one.station for one in compared], conditions.is_cold):
        own.append(trial)
        on_progress("Comparing with the map's own views", len(own), len(compared))
    return Flattery(
        len(own), *(sum(trial.is_fixed for trial in flown) / len(own) for flown in (compared, own))
    )


def _samples(simulator: Simulator, trials: Sequence[Trial]) -> tuple[tuple[Trial, np.ndarray], ...]:
    return tuple(
        (trial, simulator.studio.expose(trial.station).grey)
        for outcome in ("wrong", "fix", "no_fix")
        for trial in _evenly([trial for trial in trials if trial.outcome == outcome], _SAMPLES_OF_EACH)
    )


def _evenly(trials: Sequence[Trial], most: int) -> list[Trial]:
    count = min(len(trials), most)
    return [trials[int((n + 0.5) * len(trials) / count)] for n in range(count)]
