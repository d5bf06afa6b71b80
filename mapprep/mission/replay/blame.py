"""Which is likelier to be wrong, where the fixes and the recorded track differ."""

import math
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from mapprep.mission.replay.dispute import Blamed
from mapprep.mission.replay.tracks import CAMERA_WIDTHS, WITNESSES, Comparison, Leaps, on_separate_ground
from mapprep.onboard.flight.watch import JUMP_M
from mapprep.onboard.navigation.calibration import MOST_OFFSET_M

_FASTEST_DRIFT_MPS, _LONGEST_LINK_S = 10.0, 20.0
_CONSTANTS_FIT_M = 8.0


def verdict(pairs: Sequence[Comparison], run: range, by_map: Leaps, by_receiver: Leaps) -> tuple[Blamed, str]:
    """An aircraft cannot leap. Failing that, only fixes that bear each other out can outweigh a receiver."""
    ends = [pairs[n - 1 : n + 1] for n in (run.start, run.stop) if 0 < n < len(pairs)]
    changes = [(b.apart_m - a.apart_m, a.time_s, b.time_s) for a, b in ends]
    if leaps_m := [abs(change_m) for change_m, *span_s in changes if by_map.explain(-change_m, *span_s)]:
        return "fixes", f"they leap {max(leaps_m):.0f} m while the recorded track runs on"
    if leaps_m := [abs(change_m) for change_m, *span_s in changes if by_receiver.explain(change_m, *span_s)]:
        return "receiver", f"it leaps {max(leaps_m):.0f} m while the fixes run on"
    inside = pairs[run.start : run.stop]
    if all(abs(one.apart_m) < CAMERA_WIDTHS * one.width_m for one in inside):
        return "unclear", "a camera's own faults could move its fixes as far"
    breaks = [n for n, (a, b) in enumerate(pairwise(inside), 1) if not _follows(a, b)]
    chain = max((inside[start:end] for start, end in pairwise([0, *breaks, len(inside)])), key=len)
    if 2 * len(chain) > len(inside) and len(on_separate_ground(chain, WITNESSES)) == WITNESSES:
        return "receiver", f"{len(chain)} fixes in a row, over separate ground, bear each other out"
    return "unclear", "too few fixes on separate ground bear each other out"


def constant_misses_m(pairs: Sequence[Comparison]) -> np.ndarray | None:
    """For each pair, where one offset of the map and one of the camera explain why they differ.

    Those must have held from the start, and also wherever the two happen to agree.
    """
    if sum(not one.agrees for one in pairs) < WITNESSES:
        return None
    aparts_m, agrees = np.array([one.apart_m for one in pairs]), np.array([one.agrees for one in pairs])
    design = np.column_stack(
        [np.ones(len(pairs)), np.exp(-1j * np.radians([one.fix.heading_deg for one in pairs]))]
    )
    numbers = [one.number for one in on_separate_ground(pairs, WITNESSES)]
    is_first = np.array([one.number <= numbers[-1] for one in pairs])
    for is_fitted in (np.ones(len(pairs), bool), is_first):
        weights = is_fitted.astype(float)
        for _ in range(8):
            normal = design.conj().T * weights @ design + np.diag([0, 0.01 * weights.sum()])
            offsets_m = np.linalg.solve(normal, design.conj().T * weights @ aparts_m)
            misses_m = abs(aparts_m - design @ offsets_m)
            weights = is_fitted / np.hypot(misses_m, 1)
        holds = all(np.median(misses_m[part]) < _CONSTANTS_FIT_M for part in (is_first, agrees) if part.any())
        is_small = abs(offsets_m[0]) <= MOST_OFFSET_M and abs(offsets_m[1]) < CAMERA_WIDTHS * pairs[0].width_m
        if len(numbers) > 1 and holds and is_small and not agrees[misses_m < _CONSTANTS_FIT_M].all():
            return design @ offsets_m
    return None


def _follows(first: Comparison, second: Comparison) -> bool:
    """Whether they differ from the recorded track alike, but for a drift."""
    span_s, sigma_m = second.time_s - first.time_s, math.hypot(first.fix.sigma_m, second.fix.sigma_m)
    allowed_m = JUMP_M + 3 * sigma_m + _FASTEST_DRIFT_MPS * span_s
    is_frozen = first.recorded == second.recorded  # a jammed receiver may repeat its last position
    return span_s <= _LONGEST_LINK_S and (is_frozen or abs(second.apart_m - first.apart_m) < allowed_m)
