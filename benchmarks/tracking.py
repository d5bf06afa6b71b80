"""The filter on made-up low night flights: how much it finds, whether its sigma holds, and what it refuses.

    python -m benchmarks.tracking [--flights 32] [--off-map 100] [--first 1000]

Flight n is always the same, so another `--first` gives flights that nothing was fitted to.
"""

import argparse
import math
import statistics
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from benchmarks.low_flights import FAULTS, PATHS, SIDE_M, Plan, at_night, land, shots_of
from benchmarks.real_sites import Shot
from benchmarks.towns import built_map
from mapprep import Carried, Fix, Navigator, NoFix
from mapprep.onboard.matching.pose.mixture import WRONG_M
from mapprep.onboard.navigation.tracking import History
from mapprep.onboard.store.plane import ELLIPSOID
from mapprep.synthetic import Ground

MAP_NAME = "desert-and-alps"


@dataclass(frozen=True)
class Flown:
    """Each frame's result, error and sigma. The last two are NaN without a position."""

    is_fix: np.ndarray
    errors_m: np.ndarray
    sigmas_m: np.ndarray

    @classmethod
    def of(cls, results: Iterable[Fix | Carried | NoFix], shots: Iterable[Shot]) -> "Flown":
        rows = [
            (False, math.nan, math.nan)
            if isinstance(one, NoFix) or not shot.lon_lat_deg
            else (
                isinstance(one, Fix),
                ELLIPSOID.inv(one.lon_deg, one.lat_deg, *shot.lon_lat_deg)[2],
                one.sigma_m,
            )
            for one, shot in zip(results, shots, strict=True)
        ]
        return cls(*map(np.array, zip(*rows, strict=True)))

    @property
    def wrong(self) -> int:
        return int((self.is_fix & (self.errors_m > np.maximum(WRONG_M, 3 * self.sigmas_m))).sum())


def fly(navigator: Navigator, plan: Plan, seen: Ground) -> tuple[Flown, Flown]:
    """As the aircraft would have known it, and smoothed."""
    shots, history = list(shots_of(plan, seen)), History()
    navigator.restart(history)
    causal = [navigator.track_pinhole(shot.grey, shot.time_s or 0.0, shot.hints) for shot in shots]
    assert history.frames == len(shots)
    smoothed = dict(enumerate(causal)) | {
        n: one for n, one in navigator.in_hindsight(history) if isinstance(one, Fix)
    }
    return Flown.of(causal, shots), Flown.of(smoothed.values(), shots)


def row(title: str, flights: list[Flown]) -> str:
    whole = Flown(
        *(np.concatenate(part) for part in zip(*(vars(one).values() for one in flights), strict=True))
    )
    placed = np.isfinite(whole.errors_m)
    within = (whole.errors_m <= 3 * whole.sigmas_m)[placed].mean() if placed.any() else math.nan
    medians_m = (
        statistics.median(one[placed].tolist() or [math.nan]) for one in (whole.errors_m, whole.sigmas_m)
    )
    figures = (
        len(flights),
        f"{whole.is_fix.mean():.2f}",
        whole.wrong,
        f"{within:.3f}",
        *(f"{m:.1f} m" for m in medians_m),
    )
    return f"| {title} | {' | '.join(map(str, figures))} |"


def plan_of(number: int) -> Plan:
    return Plan(number, PATHS[number % 4], FAULTS[number // 4 % 4], (100.0, 100.0, 70.0)[number % 3])


def on_the_map(navigator: Navigator, numbers: range) -> Iterator[str]:
    flown = {number: fly(navigator, plan_of(number), at_night(0)) for number in numbers}
    for fault in dict.fromkeys(FAULTS):
        if some := [flown[number][0] for number in numbers if plan_of(number).fault == fault]:
            yield row(f"Warm, {fault} amiss", some)
    yield row("Warm, all", [causal for causal, _ in flown.values()])
    if confirmed := [smoothed for causal, smoothed in flown.values() if causal.is_fix.any()]:
        yield row("Those confirmed, smoothed", confirmed)
    for title, off_m, some in (("Cold", None, numbers[::3]), ("A prior 60 m off", 60, numbers[1::3])):
        if some:
            yield row(
                title, [fly(navigator, replace(plan_of(n), prior_off_m=off_m), at_night(0))[0] for n in some]
            )


def leaving_the_map(numbers: range) -> str:
    half = replace(land(0), rgb=np.ascontiguousarray(land(0).rgb[:, : SIDE_M // 2]))
    with built_map(f"{MAP_NAME}-west", half) as stored:
        navigator = Navigator(stored)
        return row(
            "Leaving the map",
            [fly(navigator, Plan(number, "east", frames=110), at_night(0))[0] for number in numbers],
        )


def off_the_map(navigator: Navigator, numbers: range) -> int:
    """How many flights get a fix. They are over other land with the same road, or the map's mirror image."""
    wrong = 0
    for number in numbers:
        plan = replace(plan_of(number), frames=70, prior_off_m=None if number // 16 % 2 else 0)
        seen = (at_night(1), at_night(2), at_night(0, mirrored=True))[number % 5 % 3]
        if any(flown.is_fix.any() for flown in fly(navigator, plan, seen)):
            wrong += 1
            print(f"WRONG FIX: {plan}", flush=True)
    return wrong


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--flights", type=int, default=32)
    parser.add_argument("--off-map", type=int, default=100)
    parser.add_argument("--first", type=int, default=1000)
    options = parser.parse_args()
    with built_map(MAP_NAME, land(0)) as stored:
        navigator = Navigator(stored)
        if numbers := range(options.first, options.first + options.flights):
            print("| Flights | Number | With a fix | Wrong | Within 3 sigma | Median error | Median sigma |")
            print(
                "|---" * 7 + "|",
                *on_the_map(navigator, numbers),
                leaving_the_map(numbers[::4]),
                sep="\n",
                flush=True,
            )
        wrong = off_the_map(navigator, range(options.first, options.first + options.off_map))
    if options.off_map:
        print(f"{wrong} of {options.off_map} made-up flights off the map got a fix.")
    raise SystemExit(wrong > 0)


if __name__ == "__main__":
    main()
