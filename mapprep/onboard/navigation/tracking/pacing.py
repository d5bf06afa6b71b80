"""How fast the aircraft flies: by the pictures, and by another sensor while they show no motion.

Places and velocities are in the odometer's coordinates: the first frame's patch.
"""

import math
from collections import deque
from dataclasses import dataclass

import numpy as np

from ...matching.geometry import transform
from .motion import Motion
from .patch import camera_in_patch

_SPAN_S = 1.5
_MOST_REPORTS = 1000
_AGREES_MPS, _AGREES_SHARE = 1.0, 0.2  # the compass and the height are wrong too


@dataclass(frozen=True)
class Pace:
    velocity: np.ndarray | None  # each second
    seen_s: float  # when the pictures last showed it
    span_s: float  # and over how long
    doubt_mps: float  # a turn looks like flight to so much, if the hinted tilt is wrong
    change_mps: float  # since then, by another sensor


class Speedometer:
    """The other sensor is followed only if it agreed with the last motion seen."""

    def __init__(self, first: Motion) -> None:
        self._path: deque[tuple[float, np.ndarray, np.ndarray]] = deque()  # when, where, and the patch's axes
        self._reports: deque[tuple[float, np.ndarray]] = deque(maxlen=_MOST_REPORTS)
        self._doubt = 0.0
        self.forget()
        self.begin(first, np.eye(3))

    @property
    def seen_s(self) -> float:
        return self._path[-1][0]

    def forget(self) -> None:
        self._velocity: np.ndarray | None = None
        self._offset: np.ndarray | None = None  # of that from the other sensor's, if the two agree

    def begin(self, motion: Motion, to_first: np.ndarray) -> None:
        """A stretch of measured steps."""
        self._path.clear()
        self._extend(motion, to_first)

    def see(self, motion: Motion, to_first: np.ndarray, unit_m: float) -> None:
        self._extend(motion, to_first)
        while len(self._path) > 2 and self._path[0][0] < self.seen_s - _SPAN_S:
            self._path.popleft()
        times_s, places, axes = zip(*self._path, strict=True)
        self._velocity = velocity = np.polyfit(np.subtract(times_s, self.seen_s), places, 1)[0]
        aside = motion.camera - camera_in_patch(motion.tilt.angles_deg, motion.shot.hints.likely_focal)[0]
        self._doubt = math.hypot(*(axes[-1] - axes[0]) @ aside) / (self.seen_s - times_s[0])
        if self._reports:
            offset = velocity - self._reported(times_s[0])
            agrees = math.hypot(*offset) < _AGREES_MPS / unit_m + _AGREES_SHARE * math.hypot(*velocity)
            self._offset = offset if agrees else None

    def hear(self, time_s: float, velocity: np.ndarray | None) -> None:
        if velocity is None:
            self._reports.clear()
            self._offset = None
        else:
            self._reports.append((time_s, velocity))

    def pace(self, since_s: float, to_first: np.ndarray, unit_m: float) -> Pace:
        """Since then, in the patch that lies so."""
        velocity, change_mps = self._velocity, 0.0
        if velocity is not None and self._offset is not None and self._reports[-1][0] > self.seen_s:
            seen, velocity = velocity, self._reported(since_s) + self._offset
            change_mps = math.dist(seen, velocity) * unit_m
        velocity = None if velocity is None else np.linalg.solve(to_first[:2, :2], velocity)
        return Pace(velocity, self.seen_s, self.seen_s - self._path[0][0], self._doubt * unit_m, change_mps)

    def _extend(self, motion: Motion, to_first: np.ndarray) -> None:
        self._path.append((motion.shot.time_s, transform(to_first, motion.camera[None])[0], to_first[:2, :2]))

    def _reported(self, since_s: float) -> np.ndarray:
        """The mean."""
        times_s, velocities = zip(*(one for one in self._reports if one[0] >= since_s), strict=True)
        span_s = times_s[-1] - times_s[0]
        return np.trapezoid(velocities, times_s, axis=0) / span_s if span_s else velocities[0]
