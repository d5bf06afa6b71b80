"""A flight's fixes beside its recorded track, and what each of the two shows by itself.

Places and movements are complex numbers: metres east, and north.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from mapprep.onboard.flight.watch import JUMP_M, MOST_ACCELERATION_MPS2
from mapprep.onboard.matching.geometry import centre_of, ground_width_m
from mapprep.onboard.navigation.fix import Fix
from mapprep.onboard.navigation.fixes_table import LocatedFrame
from mapprep.onboard.store.plane import LatLon, offset_m

WITNESSES = 3  # fixes on separate ground, which chance does not line up
CAMERA_WIDTHS = 0.5  # a wrong tilt or a late picture moves a fix by less

_SEPARATE_WIDTHS = 0.7


@dataclass(frozen=True)
class Timed:
    number: int  # among all frames
    time_s: float
    located: LocatedFrame
    recorded: LatLon | None


@dataclass(frozen=True)
class Comparison:
    """A fix, and where the receiver was."""

    number: int
    time_s: float
    fix: Fix
    recorded: LatLon
    agrees: bool = True

    @property
    def place(self) -> LatLon:
        return self.fix.lat_deg, self.fix.lon_deg

    @property
    def apart_m(self) -> complex:
        return complex(*offset_m(self.place, self.recorded))

    @property
    def width_m(self) -> float:
        return ground_width_m(self.fix.frame_to_plane)


@dataclass(frozen=True)
class Leaps:
    """How far each step of a track goes beyond what the velocity before it, or after it, would explain."""

    times_s: np.ndarray  # (n,) of its points
    moves_m: np.ndarray  # (n - 1,)

    @classmethod
    def of(cls, times_s: Sequence[float], places: Sequence[LatLon]) -> "Leaps":
        steps_m = np.array([complex(*offset_m(*two)) for two in pairwise(places)], complex)
        if len(steps_m) < 2:
            return cls(np.array(times_s), 0 * steps_m)
        spans_s = np.maximum(np.diff(times_s), 1e-3)
        velocities_mps = np.pad(steps_m / spans_s, 1, "reflect")
        by_before, by_after = steps_m - velocities_mps[:-2] * spans_s, steps_m - velocities_mps[2:] * spans_s
        return cls(np.array(times_s), np.where(abs(by_before) < abs(by_after), by_before, by_after))

    def explain(self, change_m: complex, first_s: float, last_s: float) -> bool:
        """Whether one leap between those times is this change."""
        moves_m = self.moves_m[(self.times_s[:-1] >= first_s) & (self.times_s[1:] <= last_s)]
        return abs(change_m) > JUMP_M and bool((abs(moves_m - change_m) < abs(change_m) / 3).any())


def on_separate_ground(pairs: Sequence[Comparison], most: int) -> list[Comparison]:
    chosen: list[Comparison] = []
    for pair in pairs:
        apart_m = (centre_of(pair.fix.frame_to_plane) - centre_of(one.fix.frame_to_plane) for one in chosen)
        if len(chosen) < most and all(np.hypot(*one) > _SEPARATE_WIDTHS * pair.width_m for one in apart_m):
            chosen.append(pair)
    return chosen


def strays_among(frames: Sequence[Timed]) -> set[int]:
    """The numbers of fixes that leap away from the rest, and are too few to bear each other out."""
    pairs = [
        Comparison(one.number, one.time_s, fix, (fix.lat_deg, fix.lon_deg))
        for one in frames
        if isinstance(fix := one.located.result, Fix)
    ]
    leaps, sigmas_m = (
        Leaps.of([one.time_s for one in pairs], [one.place for one in pairs]),
        np.array([one.fix.sigma_m for one in pairs]),
    )
    spans_s = np.maximum(np.diff(leaps.times_s), 1.0)  # photos are timed to the second
    allowed_m = JUMP_M + 3 * np.hypot(sigmas_m[1:], sigmas_m[:-1]) + MOST_ACCELERATION_MPS2 * spans_s**2 / 2
    ends = [0, *np.flatnonzero(abs(leaps.moves_m) > allowed_m) + 1, len(pairs)]
    *others, _ = sorted((pairs[start:end] for start, end in pairwise(ends)), key=len)
    return {
        one.number
        for chain in others
        if len(on_separate_ground(chain, WITNESSES)) < WITNESSES
        for one in chain
    }
