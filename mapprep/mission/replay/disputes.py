"""The stretches of a flight in which the recorded track and the map's fixes disagree, and whose fault it is.

The watch that warns a pilot in flight finds them. Afterwards their ends can be set in hindsight.
"""

import bisect
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby, pairwise
from typing import Literal

import numpy as np

from mapprep.onboard.flight.receiver import ReceiverReport
from mapprep.onboard.flight.reckoning import PositionEstimate
from mapprep.onboard.flight.watch import Fault, Watch
from mapprep.onboard.matching.geometry import centre_of, ground_width_m
from mapprep.onboard.navigation.calibration import MOST_OFFSET_M
from mapprep.onboard.navigation.fix import Fix
from mapprep.onboard.navigation.fixes_table import LocatedFrame
from mapprep.onboard.store.plane import LatLon, moved, offset_m

Blamed = Literal["receiver", "fixes", "map"]

_WITNESSES = 3  # fixes on separate ground, which chance does not line up
_SEPARATE_WIDTHS = 0.7
_LEAP_M, _LEAP_RATIO = 15.0, 2.0  # a leap is so much longer than the other track's step, and so many times
_FASTEST_MPS = 70.0
_SAME_MOMENT_S, _SAME_STRETCH_S = 0.3, 5.0
_OWN_FAULTS = Fault.LOST, Fault.FLICKERS, Fault.JUMPS  # which the receiver shows without any map


@dataclass(frozen=True)
class Timed:
    number: int  # among all frames
    time_s: float
    located: LocatedFrame
    recorded: LatLon | None


@dataclass(frozen=True)
class Dispute:
    first_s: float
    last_s: float
    clock: str  # what those count from, in words
    frames: tuple[int, ...]
    fault: Literal["jammed", "jumped", "differs"]
    blamed: Blamed  # which is likelier to be wrong
    why: str
    apart_m: float | None  # the median, where there are fixes
    strays: tuple[int, ...] = ()  # frames whose fix does not fit the others either

    def __str__(self) -> str:
        culprit = {"receiver": "GNSS is", "fixes": "The fixes are", "map": "The map's placement is"}[
            self.blamed
        ]
        apart = "" if self.apart_m is None else f", {self.apart_m:.0f} m apart"
        return (
            f"{self.first_s:.1f} to {self.last_s:.1f} s {self.clock} ({len(self.frames)} frames{apart}). "
            f"{culprit} likelier to be wrong: {self.why}."
        )


@dataclass(frozen=True)
class _Pair:
    """A fix, and where the receiver was."""

    frame: Timed
    fix: Fix
    recorded: LatLon
    agrees: bool = True

    @property
    def time_s(self) -> float:
        return self.frame.time_s

    @property
    def place(self) -> LatLon:
        return self.fix.lat_deg, self.fix.lon_deg

    @property
    def apart_m(self) -> np.ndarray:
        return offset_m(self.place, self.recorded)


def rejected_frames(disputes: Sequence[Dispute]) -> set[int]:
    """Those whose recorded position is not to be believed."""
    return {number for one in disputes if one.blamed == "receiver" for number in one.frames}


def find_disputes(
    frames: Sequence[Timed], reports: Sequence[ReceiverReport], map_sigma_m: float, clock: str
) -> list[Dispute]:
    """Of one flight. The frames and the receiver's reports are in order of time."""
    if not (frames and reports):
        return []
    pairs = [
        _Pair(one, fix, one.recorded)
        for one in frames
        if isinstance(fix := one.located.result, Fix) and one.recorded
    ]
    watched, faults = _watch(pairs, reports, map_sigma_m, np.zeros(2))
    disputes = []

    def add(
        first_s: float, last_s: float, fault: Literal["jammed", "jumped", "differs"], blamed: Blamed, why: str
    ) -> None:
        inside = [one for one in watched if first_s <= one.time_s <= last_s]
        if numbers := tuple(one.number for one in frames if first_s <= one.time_s <= last_s):
            apart_m = float(np.median([math.hypot(*one.apart_m) for one in inside])) if inside else None
            strays = tuple(one.frame.number for one in _strays(watched) if first_s <= one.time_s <= last_s)
            disputes.append(Dispute(first_s, last_s, clock, numbers, fault, blamed, why, apart_m, strays))

    if (by_map_m := _steady_offset_m(watched)) is not None:
        why = "they differ by one steady offset from the start, which a calibration removes"
        add(frames[0].time_s, frames[-1].time_s, "differs", "map", why)
        watched, faults = _watch(pairs, reports, map_sigma_m, by_map_m)
    own = list(_own_faults(faults, reports, watched))
    for first_s, last_s, is_jammed in own:
        if is_jammed:
            add(first_s, last_s, "jammed", "receiver", "it lost its fix, as when it is jammed")
        else:
            add(first_s, last_s, "jumped", "receiver", "it jumped further than its own velocity explains")
    for run in _runs_apart(watched, own):
        first_s, last_s = watched[run.start].time_s, watched[run.stop - 1].time_s
        if any(fault and first_s <= time_s <= last_s for time_s, fault in faults):
            # Frames without a fix belong to it as far as the fixes that agree.
            low_s = max(
                [
                    -math.inf,
                    *(one.time_s for one in watched[: run.start][-1:]),
                    *(end for _, end, _ in own if end < first_s),
                ]
            )
            high_s = min(
                [
                    math.inf,
                    *(one.time_s for one in watched[run.stop :][:1]),
                    *(start for start, *_ in own if start > last_s),
                ]
            )
            times_s = [one.time_s for one in frames if low_s < one.time_s < high_s] or [first_s]
            add(times_s[0], times_s[-1], "differs", *_verdict(watched, run))
    return sorted(disputes, key=lambda one: one.first_s)


def _watch(
    pairs: Sequence[_Pair], reports: Sequence[ReceiverReport], map_sigma_m: float, by_map_m: np.ndarray
) -> tuple[list[_Pair], list[tuple[float, Fault | None]]]:
    """Whether each pair agrees, and the watch's verdict after each report and each fix."""
    watch, known, watched, faults = Watch(map_sigma_m), None, [], []
    events = [(one.time_s, False, n) for n, one in enumerate(reports)]
    for time_s, is_fix, n in sorted(events + [(one.time_s, True, n) for n, one in enumerate(pairs)]):
        if is_fix:
            pair, before, after = pairs[n], pairs[max(0, n - 1)], pairs[min(n + 1, len(pairs) - 1)]
            east_mps, north_mps = offset_m(before.place, after.place) / ((after.time_s - before.time_s) or 1)
            known = PositionEstimate(
                time_s, moved(pair.place, by_map_m), pair.fix.sigma_m, time_s, (east_mps, north_mps)
            )
            watched.append(replace(pair, agrees=watch.compare(known, pair.recorded)))
        else:
            watch.hear(reports[n], known if known and time_s - known.time_s < _SAME_MOMENT_S else None)
        faults.append((time_s, watch.fault))
    return watched, faults


def _steady_offset_m(pairs: Sequence[_Pair]) -> np.ndarray | None:
    """Where the two never agree, but the first fixes miss alike and by no more than maps do."""
    if len(pairs) < _WITNESSES or sum(one.agrees for one in pairs) >= _WITNESSES:
        return None
    aparts_m = np.array([one.apart_m for one in _on_separate_ground(pairs)[: 2 * _WITNESSES]])
    offset = np.median(aparts_m, axis=0)
    is_steady = np.median(np.linalg.norm(aparts_m - offset, axis=1)) < _LEAP_M
    return offset if len(aparts_m) > 1 and is_steady and math.hypot(*offset) <= MOST_OFFSET_M else None


def _own_faults(
    faults: Sequence[tuple[float, Fault | None]], reports: Sequence[ReceiverReport], pairs: Sequence[_Pair]
) -> Iterator[tuple[float, float, bool]]:
    """First and last time, and whether it was jammed. The watch stays wary for longer than a fault lasts."""
    lost_s = [one.time_s for one in reports if not one.lat_lon_deg]
    for is_faulty, verdicts in groupby(faults, lambda one: one[1] in _OWN_FAULTS):
        if not is_faulty:
            continue
        times_s = [time_s for time_s, _ in verdicts]
        lost = lost_s[bisect.bisect_left(lost_s, times_s[0]) : bisect.bisect(lost_s, times_s[-1])]
        inside = [one for one in pairs if times_s[0] <= one.time_s <= times_s[-1]]
        bad_s = max([times_s[0], *lost, *(one.time_s for one in inside if not one.agrees)])
        good_s = next((one.time_s for one in inside if one.agrees and one.time_s >= bad_s), math.inf)
        jammed_s = lost[0] if lost else math.inf
        for is_jammed, part in groupby((t for t in times_s if t < good_s), jammed_s.__le__):
            span_s = list(part)
            yield span_s[0], span_s[-1], is_jammed


def _runs_apart(pairs: Sequence[_Pair], own: Sequence[tuple[float, float, bool]]) -> list[range]:
    """Of pairs that disagree outside those stretches; a moment's agreement does not end one."""
    runs: list[range] = []
    for number, pair in enumerate(pairs):
        if pair.agrees or any(first_s <= pair.time_s <= last_s for first_s, last_s, _ in own):
            continue
        last_s = pairs[runs[-1].stop - 1].time_s if runs else -math.inf
        follows = runs and (runs[-1].stop == number or pair.time_s - last_s < _SAME_STRETCH_S)
        if follows and not any(last_s < first_s < pair.time_s for first_s, *_ in own):
            runs[-1] = range(runs[-1].start, number + 1)
        else:
            runs.append(range(number, number + 1))
    return runs


def _verdict(pairs: Sequence[_Pair], run: range) -> tuple[Blamed, str]:
    """An aircraft cannot leap. Failing that, only fixes that bear each other out can outweigh a receiver."""
    ends = [pairs[n - 1 : n + 1] for n in (run.start, run.stop) if 0 < n < len(pairs)]
    steps_m = [(_apart_m(a.place, b.place), _apart_m(a.recorded, b.recorded)) for a, b in ends]
    if leaps_m := [by_map for by_map, heard in steps_m if by_map > _LEAP_RATIO * heard + _LEAP_M]:
        return "fixes", f"they leap {max(leaps_m):.0f} m while the recorded track runs on"
    if leaps_m := [heard for by_map, heard in steps_m if heard > _LEAP_RATIO * by_map + _LEAP_M]:
        return "receiver", f"it leaps {max(leaps_m):.0f} m while the fixes run on"
    inside = pairs[run.start : run.stop]
    strays = {one.frame.number for one in _strays(inside)}
    in_line = [one for one in inside if one.frame.number not in strays]
    is_flyable = all(_speed_mps(*two) < _FASTEST_MPS for two in pairwise(in_line))
    if is_flyable and (count := len(_on_separate_ground(in_line))) >= _WITNESSES:
        return "receiver", f"fixes on {count} separate pieces of ground agree with each other"
    return "fixes", "too few of them on separate ground agree with each other, so they may be look-alikes"


def _on_separate_ground(pairs: Sequence[_Pair]) -> list[_Pair]:
    chosen: list[_Pair] = []
    centres_m = np.zeros((0, 2))
    for pair in pairs:
        centre_m, width_m = centre_of(pair.fix.frame_to_plane), ground_width_m(pair.fix.frame_to_plane)
        if (np.linalg.norm(centres_m - centre_m, axis=1) > _SEPARATE_WIDTHS * width_m).all():
            chosen.append(pair)
            centres_m = np.vstack([centres_m, centre_m])
    return chosen


def _strays(pairs: Sequence[_Pair]) -> list[_Pair]:
    """Fixes that the aircraft could reach from neither neighbour, at twice its usual speed."""
    if not (speeds_mps := [_speed_mps(*two) for two in pairwise(pairs)]):
        return []
    most_mps = min(2 * np.median(speeds_mps) + 5, _FASTEST_MPS)
    too_fast = [True, *(np.array(speeds_mps) > most_mps), True]
    return [pair for pair, both in zip(pairs, pairwise(too_fast), strict=True) if all(both)]


def _speed_mps(first: _Pair, second: _Pair) -> float:
    """The least that their sigmas allow. Photos are timed to the second."""
    least_m = _apart_m(first.place, second.place) - 3 * math.hypot(first.fix.sigma_m, second.fix.sigma_m)
    return max(0.0, least_m) / max(second.time_s - first.time_s, 1.0)


def _apart_m(first: LatLon, second: LatLon) -> float:
    return math.hypot(*offset_m(first, second))
