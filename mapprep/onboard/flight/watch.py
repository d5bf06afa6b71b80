"""A watch on the satellite receiver: against its own last report, and against the map's fixes."""

import math
from collections import deque
from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from ..store.plane import LatLon, offset_m
from .receiver import ReceiverReport
from .reckoning import PositionEstimate

JUMP_M, MOST_ACCELERATION_MPS2 = 15.0, 10.0
STEADY_S = 10.0  # a receiver must behave for so long to be trusted again

# Chosen from what receivers and maps do, and checked by `benchmarks.firmware`.
_RECEIVER_M, _RECEIVER_WANDER_M = 2.0, 1.5  # sigmas: its error, and how that changes in half a minute
_MAP_UNDERSTATED = 1.5  # a map's stated accuracy is often a guess
_MAP_SPAN_M = 3000.0  # over which its offset becomes another
_TURNING_SIGMAS = 1.5  # of a fix: a wrong mount or latency moves it ahead, whichever way that is
_AGREES_SIGMAS, _DIFFERS_SIGMAS = 2.5, 3.5
_PROOF_SIGMA_S, _MOST_EXCESS_SIGMAS = 1.5, 2.0  # so that no single fix, however far off, convicts
_MOST_STEP_S = 0.5
_KEPT_S, _BASELINE_S = 30, 10


class Fault(StrEnum):
    LOST = "has no fix"
    FLICKERS = "flickers"
    JUMPS = "jumped"
    DRIFTS = "drifts from the map"
    DIFFERS = "disagrees with the map"


@dataclass(frozen=True)
class _Comparison:
    fix: PositionEstimate
    apart_m: np.ndarray  # from the fix to the receiver's position


class Watch:
    """Only a map fix can convict the receiver, since a carried position may itself have been led astray."""

    def __init__(self, map_sigma_m: float) -> None:
        self._map_sigma_m = map_sigma_m
        self.fault: Fault | None = None
        self.is_refuted = False  # by the map, and only the map acquits it
        self.heard_s = self._compared_s = -math.inf
        self._last: ReceiverReport | None = None
        self._steady_since_s, self._jumped_m = math.inf, np.zeros(2)
        self._proof_sigma_s = self._agreed_s = 0.0
        self._agreements: deque[_Comparison] = deque(maxlen=_KEPT_S)  # one a second

    @property
    def is_steady(self) -> bool:
        return self.heard_s - self._steady_since_s >= STEADY_S

    @property
    def has_fix(self) -> bool:
        return bool(self._last and self._last.lat_lon_deg)

    @property
    def has_agreed(self) -> bool:
        return bool(self._agreements)

    def hear(self, report: ReceiverReport, known: PositionEstimate | None) -> None:
        """`known` is where the pictures put the aircraft at that time."""
        last, self._last, self.heard_s = self._last, report, report.time_s
        if not report.lat_lon_deg:
            if self.fault is None:
                self.fault = Fault.LOST
            elif self.fault is Fault.LOST and last and last.lat_lon_deg:
                self.fault = Fault.FLICKERS
            self._steady_since_s = math.inf
            return
        if last and (jump_m := jump_between_m(last, report)).any():
            self.fault = Fault.FLICKERS if self.fault in (Fault.LOST, Fault.FLICKERS) else Fault.JUMPS
            self._steady_since_s, self._jumped_m = math.inf, self._jumped_m + jump_m
        self._steady_since_s = min(self._steady_since_s, report.time_s)
        if self.fault and self.is_steady and not self.is_refuted:
            is_back = self.fault is not Fault.JUMPS or math.hypot(*self._jumped_m) < JUMP_M
            if self._sigmas_apart(known, report.lat_lon_deg)[0] < _AGREES_SIGMAS if known else is_back:
                self.fault, self._jumped_m = None, np.zeros(2)

    def compare(self, fix: PositionEstimate, receiver_deg: LatLon) -> bool:
        """Whether the two agree."""
        step_s, self._compared_s = min(fix.time_s - self._compared_s, _MOST_STEP_S), fix.time_s
        sigmas, comparison = self._sigmas_apart(fix, receiver_deg)
        excess = min(sigmas - _DIFFERS_SIGMAS, _MOST_EXCESS_SIGMAS)
        self._proof_sigma_s = min(max(0.0, self._proof_sigma_s + excess * step_s), _PROOF_SIGMA_S)
        self._agreed_s = self._agreed_s + step_s if sigmas < _AGREES_SIGMAS else 0.0
        if self._proof_sigma_s >= _PROOF_SIGMA_S:
            self.is_refuted = True
            if self.fault in (None, Fault.LOST):
                self.fault = Fault.DRIFTS if self._agreements and not self.fault else Fault.DIFFERS
        elif self._agreed_s >= STEADY_S:
            self.is_refuted = False
        is_due = not self._agreements or fix.time_s - self._agreements[-1].fix.time_s >= 1
        if is_due and self._agreed_s and not self.fault:
            self._agreements.append(comparison)
        return sigmas < _AGREES_SIGMAS

    def _sigmas_apart(self, known: PositionEstimate, receiver_deg: LatLon) -> tuple[float, _Comparison]:
        """The map's offset is only roughly known, but it changes slowly, so a change shows far sooner."""
        apart_m, map_m = offset_m(known.lat_lon_deg, receiver_deg), self._map_sigma_m
        sigmas = math.hypot(*apart_m) / math.hypot(known.sigma_m, _RECEIVER_M, _MAP_UNDERSTATED * map_m)
        if earliest := list(self._agreements)[:_BASELINE_S]:
            change_m = math.dist(apart_m, np.median([one.apart_m for one in earliest], axis=0))
            then = earliest[len(earliest) // 2].fix
            away_m = math.hypot(*offset_m(then.lat_lon_deg, known.lat_lon_deg))
            by_map_m = map_m * math.sqrt(-2 * math.expm1(-away_m / _MAP_SPAN_M))
            then_m = float(np.median([one.fix.sigma_m for one in earliest]))
            by_turn_m = _TURNING_SIGMAS * then_m * math.dist(_course(then), _course(known))
            allowed_m = math.hypot(known.sigma_m, then_m, _RECEIVER_WANDER_M, by_map_m, by_turn_m)
            sigmas = max(sigmas, change_m / allowed_m)
        return sigmas, _Comparison(known, apart_m)


def _course(estimate: PositionEstimate) -> np.ndarray:
    """A unit vector, which shrinks to nothing in a hover."""
    velocity_mps = np.array(estimate.velocity_mps or (0, 0))
    return velocity_mps / math.hypot(*velocity_mps, 1)


def jump_between_m(last: ReceiverReport, report: ReceiverReport) -> np.ndarray:
    """What its own velocity does not explain; zeros if that is little."""
    if not (last.lat_lon_deg and report.lat_lon_deg and last.velocity_mps and report.velocity_mps):
        return np.zeros(2)
    elapsed_s = report.time_s - last.time_s
    flown_m = np.add(last.velocity_mps, report.velocity_mps) / 2 * elapsed_s
    missed_m = offset_m(last.lat_lon_deg, report.lat_lon_deg) - flown_m
    return missed_m * (math.hypot(*missed_m) > JUMP_M + MOST_ACCELERATION_MPS2 * elapsed_s**2 / 2)
