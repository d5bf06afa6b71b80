"""Stretches of a route without a fix, and what would close them."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby, product

from mapprep.mission.verification.conditions import Conditions
from mapprep.mission.verification.rating import GroundKind
from mapprep.mission.verification.route import Station
from mapprep.mission.verification.simulator import Simulator, Trial

_HEIGHT_FACTORS = (1.5, 2.0, 3.0, 4.0)
_SIDESTEP_WIDTHS = (1, 2, 3)
_SPARE = 0.7  # of the gap limit
_COMPASS = ("north", "north-east", "east", "south-east", "south", "south-west", "west", "north-west")


@dataclass(frozen=True)
class RouteStretch:
    """Consecutive trials, each standing for its station's share of the route."""

    trials: tuple[Trial, ...]

    @property
    def start_m(self) -> float:
        return self.trials[0].station.along_m - self.trials[0].station.span_m / 2

    @property
    def length_m(self) -> float:
        return sum(trial.station.span_m for trial in self.trials)

    @property
    def end_m(self) -> float:
        return self.start_m + self.length_m

    @property
    def middle(self) -> Trial:
        return self.trials[len(self.trials) // 2]

    @property
    def largest_sigma_m(self) -> float | None:
        return max((trial.sigma_m for trial in self.trials if trial.sigma_m), default=None)

    @property
    def ground(self) -> GroundKind:
        return Counter(trial.ground for trial in self.trials).most_common(1)[0][0]


@dataclass(frozen=True)
class Remedy:
    """Changes that closed a gap when it was flown again."""

    height_m: float | None
    sidestep: tuple[float, str] | None  # metres, and the direction in words
    highest_tried_m: float | None  # None if the flight is already as high as it may be


def stretches(trials: Sequence[Trial], belongs: Callable[[Trial], bool]) -> Iterator[RouteStretch]:
    for (inside, _), run in groupby(trials, lambda trial: (belongs(trial), trial.station.path)):
        if inside:
            yield RouteStretch(tuple(run))


def is_too_long(gap: RouteStretch, trials: Sequence[Trial], conditions: Conditions) -> bool:
    """A route with no fix at all fails however short it is: nothing shows that the map is of any use."""
    if len(gap.trials) == len(trials):
        return True
    is_run_up = gap.trials[0] is trials[0] and any(trial.is_fixed for trial in trials[len(gap.trials) :][:1])
    return gap.length_m > conditions.max_gap_m + is_run_up * conditions.run_up_m + 1e-6


def find_remedy(
    gap: RouteStretch, route: Sequence[Station], simulator: Simulator, conditions: Conditions
) -> Remedy:
    """The gap is flown again with some of the route before it, so that there is a position to lose."""
    first = gap.middle.station.path, gap.start_m - conditions.run_up_m - gap.middle.station.span_m
    stations = [one for one in route if first <= (one.path, one.along_m) and one.along_m < gap.end_m]
    flown_m = max(trial.station.height_m for trial in gap.trials)
    raised_m = {min(max(10.0, round(flown_m * one, -1)), conditions.max_height_m) for one in _HEIGHT_FACTORS}
    heights_m = sorted(height_m for height_m in raised_m if height_m > flown_m)

    def closes(changed: Sequence[Station]) -> bool:
        return _closes(simulator.fly(changed, conditions.is_cold and stations[0] is route[0]), conditions)

    higher = (m for m in heights_m if closes([replace(one, height_m=m) for one in stations]))
    course_deg = gap.middle.station.course_deg
    distances_m = [round(widths * conditions.footprint_m[0], -1) for widths in _SIDESTEP_WIDTHS]
    aside = (
        (distance_m, _COMPASS[round(bearing_deg / 45) % 8])
        for distance_m, bearing_deg in product(distances_m, (course_deg + 90, course_deg - 90))
        if closes([_moved(one, distance_m, math.radians(bearing_deg)) for one in stations])
    )
    return Remedy(next(higher, None), next(aside, None), max(heights_m, default=None))


def _moved(station: Station, distance_m: float, bearing: float) -> Station:
    x, y = station.point_m
    return replace(station, point_m=(x + distance_m * math.sin(bearing), y - distance_m * math.cos(bearing)))


def _closes(trials: Iterable[Trial], conditions: Conditions) -> bool:
    """With room to spare: advice that only just works would fail on the day."""
    without_m, was_fixed = -conditions.run_up_m, False
    for trial in trials:
        without_m, was_fixed = (
            (0.0, True) if trial.is_fixed else (without_m + trial.station.span_m, was_fixed)
        )
        if trial.outcome in ("wrong", "off_map") or without_m > _SPARE * conditions.max_gap_m:
            return False
    return was_fixed
