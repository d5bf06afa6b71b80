"""Putting the autopilot's measurements on this computer's clock, and reading them at a frame's exposure."""

import bisect
import math
from collections import deque
from dataclasses import dataclass

import numpy as np

_CLOCK_DRIFT = 1e-3  # generous for two crystals
_REBOOT_S = 2.0
_SAMPLES_KEPT = 600


class RemoteClock:
    """The quickest message shows the offset between two clocks. A slower one is as old as it is late."""

    def __init__(self) -> None:
        self._offset_s, self.newest_s = math.inf, -math.inf
        self.has_restarted = False  # just before the last message

    def hear(self, remote_s: float, arrival_s: float) -> None:
        self.has_restarted = remote_s < self.newest_s - _REBOOT_S
        if self.has_restarted:
            self._offset_s, self.newest_s = math.inf, -math.inf
        drift_s = _CLOCK_DRIFT * max(0.0, remote_s - self.newest_s)
        self._offset_s = min(arrival_s - remote_s, self._offset_s + drift_s)
        self.newest_s = max(self.newest_s, remote_s)

    def local_s(self, remote_s: float) -> float:
        """Infinite until something has been heard."""
        return remote_s + self._offset_s


@dataclass(frozen=True)
class Reading:
    values: np.ndarray
    rates: np.ndarray  # a second
    away_s: float  # from the nearest measurement


class Series:
    """Recent measurements, each good for `reach_s` before and after it was made."""

    def __init__(self, reach_s: float, degrees: bool = False) -> None:
        self._reach_s, self._degrees = reach_s, degrees
        self._samples: deque[tuple[float, np.ndarray]] = deque(maxlen=_SAMPLES_KEPT)

    def __bool__(self) -> bool:
        return bool(self._samples)

    def add(self, time_s: float, *values: float) -> None:
        if all(map(math.isfinite, values)) and (not self._samples or time_s > self._samples[-1][0]):
            self._samples.append((time_s, np.array(values)))

    def at(self, time_s: float) -> Reading | None:
        """Between the measurements on either side; the nearest one, unchanged, at an end or across a gap."""
        if not (samples := list(self._samples)):
            return None
        later = min(max(1, bisect.bisect(samples, time_s, key=lambda sample: sample[0])), len(samples) - 1)
        (first_s, first), (last_s, last) = samples[max(0, later - 1)], samples[later]
        away_s = min(abs(time_s - first_s), abs(time_s - last_s))
        if away_s > self._reach_s:
            return None
        change = (last - first + 180) % 360 - 180 if self._degrees else last - first
        span_s = (last_s - first_s) or 1.0
        share = min(max((time_s - first_s) / span_s, 0.0), 1.0)
        if span_s > 2 * self._reach_s:
            share = round(share)
        return Reading(first + share * change, change / span_s, away_s)


@dataclass(frozen=True)
class Travelled:
    """East and north."""

    distance_m: np.ndarray
    velocity_mps: np.ndarray
    since_s: float  # distances compare only if they count from the same moment


class Travel:
    """The sum of a velocity over time. Unlike a position, it does not leap when an estimator is reset."""

    def __init__(self, reach_s: float) -> None:
        self._reach_s, self._series = reach_s, Series(reach_s)
        self._since_s = self._time_s = -math.inf
        self._distance_m = self._velocity_mps = np.zeros(2)

    def add(self, time_s: float, velocity_mps: np.ndarray) -> None:
        if (elapsed_s := time_s - self._time_s) <= 0:
            return
        if elapsed_s > self._reach_s:
            self._series, self._since_s = Series(self._reach_s), time_s
        else:
            self._distance_m = self._distance_m + (self._velocity_mps + velocity_mps) / 2 * elapsed_s
        self._time_s, self._velocity_mps = time_s, velocity_mps
        self._series.add(time_s, *self._distance_m, *velocity_mps)

    def at(self, time_s: float) -> Travelled | None:
        if time_s < self._since_s or not (reading := self._series.at(time_s)):
            return None
        ahead_s, velocity_mps = max(0.0, time_s - self._time_s), reading.values[2:]
        gained_mps = reading.rates[2:] * ahead_s
        distance_m = reading.values[:2] + (velocity_mps + gained_mps / 2) * ahead_s
        return Travelled(distance_m, velocity_mps + gained_mps, self._since_s)
