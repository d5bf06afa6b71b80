"""The position as of now: the last one seen, moved on by the autopilot's velocity.

A picture is old when it has been located, and over water there is none. The autopilot's inertial sensors
know how the aircraft has moved since, and the pictures say how far they can be believed.
"""

import math
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from ..store.plane import LatLon, moved, offset_m
from .receiver import EastNorth
from .timing import Travelled

MOST_SIGMA_M = 50.0  # a vaguer position is of no use to an autopilot

# One standard deviation each; chosen, and checked by `benchmarks.firmware`.
_INERTIAL_MPS, _INERTIAL_MPS2 = 0.3, 0.05  # the second is gravity through a tilt error of 0.3 degrees
_UNAIDED_MPS, _UNAIDED_MPS2 = 3.0, 2.0  # by a velocity that lags, and does not know of turns
_PICTURES_MPS, _LEAST_SPAN_S = 0.6, 0.7
_SLIP_SPAN_S = 5.0
_VAGUE_RATIO = 1.5  # more than a fix's sigma varies from one frame to the next


@dataclass(frozen=True)
class PositionEstimate:
    """Where the aircraft was at `time_s`."""

    time_s: float
    lat_lon_deg: LatLon
    sigma_m: float  # relative to the map
    fixed_s: float  # the exposure of the last map fix
    velocity_mps: EastNorth | None = None
    speed_sigma_mps: float = math.inf

    @property
    def is_fix(self) -> bool:
        return self.fixed_s == self.time_s


def _adds_nothing(fix: PositionEstimate, known: PositionEstimate) -> bool:
    """The last sliver of a shore gives vague fixes. An EKF takes their error for a change of velocity, just
    when it must coast on that."""
    apart_m = math.hypot(*offset_m(known.lat_lon_deg, fix.lat_lon_deg))
    return fix.sigma_m > _VAGUE_RATIO * known.sigma_m and apart_m < 3 * math.hypot(known.sigma_m, fix.sigma_m)


class Reckoner:
    def __init__(self, travelled: Callable[[float], Travelled | None]) -> None:
        self._travelled = travelled
        self._seen: PositionEstimate | None = None
        self._travel: Travelled | None = None  # when that was seen
        self._slips: deque[tuple[float, np.ndarray]] = deque()  # the pictures' velocity less the autopilot's
        self._offered_s, self._adrift_m = -math.inf, 0.0

    def see(self, seen: PositionEstimate, span_s: tuple[float, float]) -> None:
        """Its velocity is the slope of the places seen during `span_s`. A carried position is taken only if
        it is the sharper. Waves and cloud move it as the aircraft does not, and that stays in its sigma."""
        travel, slip_mps = self._travelled(seen.time_s), self._slip_mps(seen.velocity_mps, span_s)
        elapsed_s, self._offered_s = min(seen.time_s - self._offered_s, _SLIP_SPAN_S), seen.time_s
        if seen.is_fix:
            self._adrift_m = 0.0
            if self._seen and (known := self.at(seen.time_s)) and _adds_nothing(seen, known):
                self._seen = replace(self._seen, fixed_s=seen.time_s)
                return
        elif self._seen:
            astray_mps = 0.0 if slip_mps is None else math.dist(slip_mps, self._usual_slip_mps)
            is_adrift = astray_mps > 3 * math.hypot(_PICTURES_MPS, self._errors(self._seen.time_s)[1])
            self._adrift_m += is_adrift * astray_mps * elapsed_s
            seen, known = (
                replace(seen, sigma_m=math.hypot(seen.sigma_m, self._adrift_m)),
                self.at(seen.time_s),
            )
            if is_adrift or (known and seen.sigma_m > known.sigma_m):
                return
        self._seen, self._travel = seen, travel
        if slip_mps is not None:
            self._slips.append((seen.time_s, slip_mps))
        while self._slips and self._slips[0][0] < seen.time_s - _SLIP_SPAN_S:
            self._slips.popleft()

    def at(self, time_s: float) -> PositionEstimate | None:
        if not (seen := self._seen):
            return None
        elapsed_s, (added_m, speed_sigma_mps) = time_s - seen.time_s, self._errors(time_s)
        if (travel := self._inertial(time_s)) and self._travel:
            flown_m = travel.distance_m - self._travel.distance_m
            velocity_mps = travel.velocity_mps + self._slips[-1][1]
        elif seen.velocity_mps:
            flown_m, velocity_mps = np.multiply(seen.velocity_mps, elapsed_s), np.array(seen.velocity_mps)
        else:
            return None
        if (sigma_m := math.hypot(seen.sigma_m, added_m)) > MOST_SIGMA_M:
            return None
        return replace(
            seen,
            time_s=time_s,
            lat_lon_deg=moved(seen.lat_lon_deg, flown_m),
            sigma_m=sigma_m,
            velocity_mps=(float(velocity_mps[0]), float(velocity_mps[1])),
            speed_sigma_mps=math.hypot(_PICTURES_MPS, speed_sigma_mps),
        )

    @property
    def seen_s(self) -> float:
        return self._seen.time_s if self._seen else -math.inf

    @property
    def _usual_slip_mps(self) -> np.ndarray:
        return np.median([slip for _, slip in self._slips], axis=0) if self._slips else np.zeros(2)

    def _slip_mps(self, seen_mps: EastNorth | None, span_s: tuple[float, float]) -> np.ndarray | None:
        times_s = np.linspace(*span_s, 8)
        places_m = [travel.distance_m for time_s in times_s if (travel := self._travelled(time_s))]
        if not seen_mps or len(places_m) < len(times_s) or span_s[1] - span_s[0] < _LEAST_SPAN_S:
            return None
        return seen_mps - np.polyfit(times_s - span_s[1], places_m, 1)[0]

    def _inertial(self, time_s: float) -> Travelled | None:
        """The autopilot's travel, if it is unbroken since the last sight and the pictures bore it out."""
        travel = self._travelled(time_s)
        is_unbroken = travel and self._travel and travel.since_s == self._travel.since_s
        is_borne_out = self._slips and math.hypot(*self._usual_slip_mps) < _UNAIDED_MPS
        return travel if is_unbroken and is_borne_out else None

    def _errors(self, time_s: float) -> tuple[float, float]:
        """The sigmas that moving on adds to the position, and gives the velocity."""
        assert self._seen
        speed_mps, acceleration_mps2 = _UNAIDED_MPS, _UNAIDED_MPS2
        if self._inertial(time_s):
            speed_mps, acceleration_mps2 = math.hypot(_INERTIAL_MPS, *self._usual_slip_mps), _INERTIAL_MPS2
        elapsed_s = abs(time_s - self._seen.time_s)
        gained_mps = acceleration_mps2 * elapsed_s
        return (speed_mps + gained_mps / 2) * elapsed_s, speed_mps + gained_mps
