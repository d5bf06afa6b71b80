"""Each frame's error, and the statistics of a flight."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from mapprep.mission.evaluation.truth import Truth
from mapprep.onboard.navigation.fix import Carried, Fix, NoFix
from mapprep.onboard.navigation.fixes_table import LocatedFrame
from mapprep.sources.lonlat import GEOD

DEFAULT_TOLERANCE_M = 30.0

Outcome = Literal["fix", "wrong", "unchecked", "carried", "no_fix"]


@dataclass(frozen=True)
class ScoredFrame:
    located: LocatedFrame
    truth: Truth | None
    lon_lat_deg: tuple[float, float] | None  # what was reported, and compared with the truth
    miss_m: tuple[float, float] | None  # east and north of the truth
    outcome: Outcome
    is_truth_doubted: bool = False  # it lies in a stretch where GNSS is likelier to be wrong than the fixes

    @property
    def is_disputed(self) -> bool:
        return self.outcome == "wrong" and self.is_truth_doubted

    @property
    def error_m(self) -> float | None:
        return None if self.miss_m is None else math.hypot(*self.miss_m)


@dataclass(frozen=True)
class Errors:
    """Over every fix that has a true position, the wrong ones too."""

    mean_m: float
    std_m: float
    ci95_m: tuple[float, float]  # of the mean
    max_m: float
    median_m: float
    p95_m: float


@dataclass(frozen=True)
class SigmaFit:
    median_sigma_m: float
    within: tuple[float, ...]  # the shares of errors within one, two and three sigma
    within_without_offset: tuple[float, ...]  # sigma leaves out the map's own error, which is mostly constant
    median_sigma_per_error: float


@dataclass(frozen=True)
class Metrics:
    frames: int
    on_map: int  # those with a true position
    off_map: int
    fixes: int  # of all frames
    found: int  # within the tolerance
    wrong: int  # beyond it, or for a frame that is off the map
    disputed: int  # of those, the ones where GNSS is likelier to be at fault
    carried: int
    success_rate: float | None  # of the frames with a true position, those with a fix, right or wrong
    errors: Errors | None
    sigma: SigmaFit | None
    carried_max_error_m: float | None
    median_ms: float
    p95_ms: float


def offsets_m(origin_lon_lat_deg: tuple[float, float], lon_lat_deg: np.ndarray) -> np.ndarray:
    """(n, 2) places as metres east and north of another."""
    origin = np.broadcast_to(origin_lon_lat_deg, lon_lat_deg.shape)
    azimuth_deg, _, distance_m = GEOD.inv(*origin.T, *lon_lat_deg.T)
    return (
        np.column_stack([np.sin(np.radians(azimuth_deg)), np.cos(np.radians(azimuth_deg))])
        * np.c_[distance_m]
    )


def score(
    located: LocatedFrame, truth: Truth | None, tolerance_m: float | None, of_centre: bool
) -> ScoredFrame:
    result = located.result
    if isinstance(result, NoFix):
        return ScoredFrame(located, truth, None, None, "no_fix")
    place, miss_m = (result.lon_deg, result.lat_deg), None
    if of_centre and isinstance(result, Fix):
        place = result.centre_lon_deg, result.centre_lat_deg
    if truth and truth.lon_lat_deg and not (of_centre and isinstance(result, Carried)):
        east_m, north_m = offsets_m(truth.lon_lat_deg, np.array([place]))[0].tolist()
        miss_m = east_m, north_m
    if isinstance(result, Carried) or truth is None:
        return ScoredFrame(
            located, truth, place, miss_m, "carried" if isinstance(result, Carried) else "unchecked"
        )
    is_right = miss_m and math.hypot(*miss_m) <= (tolerance_m or truth.tolerance_m or DEFAULT_TOLERANCE_M)
    return ScoredFrame(located, truth, place, miss_m, "fix" if is_right else "wrong")


def measure(scored: Sequence[ScoredFrame]) -> Metrics:
    outcomes = [frame.outcome for frame in scored]
    known = [frame.truth for frame in scored if frame.truth]
    on_map = sum(truth.lon_lat_deg is not None for truth in known)
    fixed = [
        (*frame.miss_m, frame.located.result.sigma_m)
        for frame in scored
        if frame.miss_m and isinstance(frame.located.result, Fix)
    ]
    misses_m, sigmas_m = np.reshape(fixed, (-1, 3))[:, :2], np.reshape(fixed, (-1, 3))[:, 2]
    carried_m = [
        frame.error_m for frame in scored if frame.outcome == "carried" and frame.error_m is not None
    ]
    median_ms, p95_ms = np.percentile([frame.located.time_ms for frame in scored], [50, 95]).tolist()
    return Metrics(
        frames=len(scored),
        on_map=on_map,
        off_map=len(known) - on_map,
        fixes=sum(isinstance(frame.located.result, Fix) for frame in scored),
        found=outcomes.count("fix"),
        wrong=outcomes.count("wrong"),
        disputed=sum(frame.is_disputed for frame in scored),
        carried=outcomes.count("carried"),
        success_rate=len(fixed) / on_map if on_map else None,
        errors=_errors(np.hypot(*misses_m.T)) if fixed else None,
        sigma=_sigma_fit(misses_m, sigmas_m) if fixed else None,
        carried_max_error_m=max(carried_m, default=None),
        median_ms=median_ms,
        p95_ms=p95_ms,
    )


def _errors(errors_m: np.ndarray) -> Errors:
    mean_m, std_m = float(errors_m.mean()), float(errors_m.std(ddof=1)) if len(errors_m) > 1 else 0.0
    reach_m = 1.96 * std_m / math.sqrt(len(errors_m))
    max_m, median_m, p95_m = np.percentile(errors_m, [100, 50, 95]).tolist()
    return Errors(mean_m, std_m, (mean_m - reach_m, mean_m + reach_m), max_m, median_m, p95_m)


def _sigma_fit(misses_m: np.ndarray, sigmas_m: np.ndarray) -> SigmaFit:
    def within(misses_m: np.ndarray) -> tuple[float, ...]:
        return tuple(float(np.mean(np.hypot(*misses_m.T) <= count * sigmas_m)) for count in (1, 2, 3))

    median_sigma_m = float(np.median(sigmas_m))
    return SigmaFit(
        median_sigma_m,
        within(misses_m),
        within(misses_m - np.median(misses_m, axis=0)),
        median_sigma_m / max(float(np.median(np.hypot(*misses_m.T))), 1e-3),
    )
