"""Finding the disputes of one flight, with the watch that warns a pilot. Hindsight then sets their ends."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from operator import attrgetter
from typing import TypeVar

import numpy as np

from mapprep.mission.replay.blame import constant_misses_m, verdict
from mapprep.mission.replay.dispute import Blamed, Dispute, Trouble
from mapprep.mission.replay.tracks import WITNESSES, Comparison, Leaps, Timed, strays_among
from mapprep.onboard.flight.receiver import ReceiverReport
from mapprep.onboard.flight.reckoning import PositionEstimate
from mapprep.onboard.flight.watch import Watch, jump_between_m
from mapprep.onboard.navigation.fix import Fix
from mapprep.onboard.store.plane import moved, offset_m

_SAME_MOMENT_S, _SAME_STRETCH_S = 0.3, 5.0
_INSTANT_S = 1e-6
_TIME = attrgetter("time_s")


@dataclass(frozen=True)
class _Moment:
    time_s: float
    is_trusted: bool  # the receiver, by the watch


@dataclass(frozen=True)
class _Span:
    first_s: float
    last_s: float
    fault: Trouble
    blamed: Blamed
    why: str


_InTime = TypeVar("_InTime", Timed, Comparison, _Moment)


def find_disputes(
    frames: Sequence[Timed], reports: Sequence[ReceiverReport], map_sigma_m: float, clock: str
) -> list[Dispute]:
    """The frames and the receiver's reports are in order of time."""
    if not (frames and reports):
        return []
    pairs = [
        Comparison(one.number, one.time_s, fix, one.recorded)
        for one in frames
        if isinstance(fix := one.located.result, Fix) and one.recorded
    ]
    spans, (pairs, moments) = [], _watched(pairs, reports, map_sigma_m, np.zeros(len(pairs), complex))
    if (misses_m := constant_misses_m(pairs)) is not None:
        why = "they have differed in the same way from the start, which a calibration corrects"
        spans.append(_Span(frames[0].time_s, frames[-1].time_s, "differs", "map", why))
        pairs, moments = _watched(pairs, reports, map_sigma_m, misses_m)
    own = list(_own_faults(reports, pairs, moments))
    spans += [*own, *_differences(frames, pairs, moments, own)]
    disputes, strays = [], strays_among(frames) if spans else set()
    for span in sorted(spans, key=lambda one: one.first_s):
        if inside := _within(frames, span.first_s, span.last_s):
            numbers = tuple(one.number for one in inside)
            aparts_m = [abs(one.apart_m) for one in _within(pairs, span.first_s, span.last_s)]
            disputes.append(
                Dispute(
                    **vars(span),
                    clock=clock,
                    frames=numbers,
                    apart_m=float(np.median(aparts_m)) if aparts_m else None,
                    strays=tuple(sorted(strays.intersection(numbers))),
                )
            )
    return disputes


def _within(timed: Sequence[_InTime], first_s: float, last_s: float) -> Sequence[_InTime]:
    return timed[bisect_left(timed, first_s, key=_TIME) : bisect_right(timed, last_s, key=_TIME)]


def _watched(
    pairs: Sequence[Comparison], reports: Sequence[ReceiverReport], map_sigma_m: float, misses_m: np.ndarray
) -> tuple[list[Comparison], list[_Moment]]:
    """Whether each pair agrees, once moved so far; and the watch's verdict after each report and each fix."""
    watch, known, watched, moments = Watch(map_sigma_m), None, [], []
    events = [(one.time_s, False, n) for n, one in enumerate(reports)]
    for time_s, is_fix, n in sorted(events + [(one.time_s, True, n) for n, one in enumerate(pairs)]):
        if is_fix:
            pair, before, after = pairs[n], pairs[max(0, n - 1)], pairs[min(n + 1, len(pairs) - 1)]
            east_mps, north_mps = offset_m(before.place, after.place) / ((after.time_s - before.time_s) or 1)
            place = moved(pair.place, np.array([misses_m[n].real, misses_m[n].imag]))
            known = PositionEstimate(time_s, place, pair.fix.sigma_m, time_s, (east_mps, north_mps))
            watched.append(replace(pair, agrees=watch.compare(known, pair.recorded)))
        else:
            watch.hear(reports[n], known if known and time_s - known.time_s < _SAME_MOMENT_S else None)
        moments.append(_Moment(time_s, watch.fault is None))
    return watched, moments


def _own_faults(
    reports: Sequence[ReceiverReport], pairs: Sequence[Comparison], moments: Sequence[_Moment]
) -> Iterator[_Span]:
    """What a receiver shows without any map. It lasts until the watch trusts it, or a few fixes agree."""
    lost = [(one.time_s, True) for one in reports if not one.lat_lon_deg]
    jumps = [
        (later.time_s, False) for earlier, later in pairwise(reports) if jump_between_m(earlier, later).any()
    ]
    cleared_s = sorted(
        [one.time_s for n, one in enumerate(pairs) if all(other.agrees for other in pairs[n : n + WITNESSES])]
        + [one.time_s for one in moments if one.is_trusted]
    )
    spans: list[_Span] = []
    for time_s, is_lost in sorted(lost + jumps):
        later = bisect_left(cleared_s, time_s)
        last_s = cleared_s[later] - _INSTANT_S if later < len(cleared_s) else moments[-1].time_s
        goes_on = spans and time_s < spans[-1].last_s + _SAME_STRETCH_S
        if goes_on and (spans[-1].fault == "jammed" or not is_lost):
            spans[-1] = replace(spans[-1], last_s=last_s)
            continue
        if goes_on:
            spans[-1] = replace(spans[-1], last_s=min(spans[-1].last_s, time_s - _INSTANT_S))
        why = (
            "it lost its fix, as when it is jammed"
            if is_lost
            else "it jumped further than its velocity explains"
        )
        spans.append(_Span(time_s, last_s, "jammed" if is_lost else "jumped", "receiver", why))
    for span in spans:
        if span.fault == "jumped" and not _within(pairs, span.first_s, span.last_s):
            span = replace(span, blamed="unclear", why="GNSS jumped, and no fix shows whether away or back")
        yield span


def _differences(
    frames: Sequence[Timed], pairs: Sequence[Comparison], moments: Sequence[_Moment], own: Sequence[_Span]
) -> Iterator[_Span]:
    recorded = [(one.time_s, one.recorded) for one in frames if one.recorded]
    by_receiver = Leaps.of([time_s for time_s, _ in recorded], [place for _, place in recorded])
    by_map = Leaps.of([one.time_s for one in pairs], [one.place for one in pairs])
    # Frames without a fix belong to a stretch as far as the fixes that agree, or another stretch.
    bounds_s = sorted([-math.inf, math.inf, *(end_s for one in own for end_s in (one.first_s, one.last_s))])
    for run in _runs_apart(pairs, own):
        first_s, last_s = pairs[run.start].time_s, pairs[run.stop - 1].time_s
        blamed, why = verdict(pairs, run, by_map, by_receiver)
        if blamed == "fixes" or not all(one.is_trusted for one in _within(moments, first_s, last_s)):
            low_s = max(
                [bounds_s[bisect_left(bounds_s, first_s) - 1], *map(_TIME, pairs[run.start - 1 : run.start])]
            )
            high_s = min(
                [bounds_s[bisect_right(bounds_s, last_s)], *map(_TIME, pairs[run.stop : run.stop + 1])]
            )
            inside = _within(frames, min(low_s + _INSTANT_S, first_s), max(high_s - _INSTANT_S, last_s))
            yield _Span(inside[0].time_s, inside[-1].time_s, "differs", blamed, why)


def _runs_apart(pairs: Sequence[Comparison], own: Sequence[_Span]) -> list[range]:
    """Of pairs that disagree outside those spans. A moment's agreement does not end one."""
    runs: list[range] = []
    for number, pair in enumerate(pairs):
        if pair.agrees or any(one.first_s <= pair.time_s <= one.last_s for one in own):
            continue
        last_s = pairs[runs[-1].stop - 1].time_s if runs else -math.inf
        is_brief = runs and number - runs[-1].stop < WITNESSES and pair.time_s - last_s < _SAME_STRETCH_S
        if (
            runs
            and (runs[-1].stop == number or is_brief)
            and not any(last_s < one.first_s < pair.time_s for one in own)
        ):
            runs[-1] = range(runs[-1].start, number + 1)
        else:
            runs.append(range(number, number + 1))
    return runs
