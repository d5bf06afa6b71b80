"""What the logs of every autopilot are read into."""

import bisect
import math
from array import array
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Any

import numpy as np

from mapprep.onboard.flight.gimbal import Gimbal
from mapprep.onboard.flight.receiver import ReceiverReport
from mapprep.onboard.flight.telemetry import AircraftState
from mapprep.onboard.flight.timing import Reading
from mapprep.onboard.store.plane import LatLon

_REACH_S = 1.2  # a radio link may carry one message of a kind each second
_LEAST_STEP_S, _GIMBAL_STEP_S = 0.018, 0.18  # closer measurements add nothing
_CLOCK_REPORTS = 25
_ON_THE_GROUND_M = 3.0


class Channel:
    """One quantity over a whole log. Add all its measurements before any is looked up."""

    def __init__(self, columns: int, degrees: bool = False) -> None:
        self._width, self._degrees, self._numbers = 1 + columns, degrees, array("d")

    def __bool__(self) -> bool:
        return bool(self._numbers)

    def add(self, time_s: float, *values: float) -> None:
        is_later = not self._numbers or time_s > self._numbers[-self._width] + _LEAST_STEP_S
        if is_later and all(map(math.isfinite, (time_s, *values))):
            self._numbers.extend((time_s, *values))

    @property
    def times_s(self) -> np.ndarray:
        return self._rows[:, 0]

    def at(self, time_s: float) -> Reading | None:
        """Between the measurements on either side; None if neither is near."""
        if not self:
            return None
        later = max(1, bisect.bisect(self.times_s, time_s, hi=len(self._rows) - 1))
        first, last = self._rows[later - 1], self._rows[min(later, len(self._rows) - 1)]
        if (away_s := min(abs(time_s - first[0]), abs(time_s - last[0]))) > _REACH_S:
            return None
        change, span_s = last[1:] - first[1:], (last[0] - first[0]) or 1.0
        change = (change + 180) % 360 - 180 if self._degrees else change
        share = float(np.clip((time_s - first[0]) / span_s, 0, 1))
        return Reading(
            first[1:] + (round(share) if span_s > 2 * _REACH_S else share) * change, change / span_s, away_s
        )

    def over(self, times_s: np.ndarray) -> np.ndarray:
        """(n, columns), with every gap bridged; zeros if nothing was measured."""
        rows = self._rows if self else np.zeros((1, self._width))
        columns = np.unwrap(rows[:, 1:], period=360, axis=0) if self._degrees else rows[:, 1:]
        return np.column_stack([np.interp(times_s, rows[:, 0], column) for column in columns.T])

    @property
    def _rows(self) -> np.ndarray:
        return np.frombuffer(self._numbers).reshape(-1, self._width)


@dataclass
class AutopilotLog:
    """Times are seconds on the log's own clock, as a log viewer shows them."""

    name: str
    attitude: Channel = field(default_factory=lambda: Channel(3, degrees=True))  # yaw, pitch and roll
    above_home_m: Channel = field(default_factory=lambda: Channel(1))
    velocity_mps: Channel = field(default_factory=lambda: Channel(2))  # east and north, as estimated
    range_m: Channel = field(default_factory=lambda: Channel(1))
    # The camera's heading from the nose, pitch and roll, and how far off the tilt may be.
    gimbal: Channel = field(default_factory=lambda: Channel(4, degrees=True))
    reports: list[ReceiverReport] = field(
        default_factory=list
    )  # of the first receiver: a second may be mapprep
    triggers_s: list[float] = field(default_factory=list)
    _unix_offsets_s: list[float] = field(default_factory=list)
    _mount: Gimbal = field(default_factory=lambda: Gimbal(_REACH_S))
    _mount_heard_s: float = -math.inf

    @property
    def span_s(self) -> tuple[float, float]:
        return float(self.attitude.times_s[0]), float(self.attitude.times_s[-1])

    @property
    def unix_offset_s(self) -> float | None:
        """To add to a time of the log."""
        return float(np.median(self._unix_offsets_s)) if self._unix_offsets_s else None

    @property
    def takeoff_place(self) -> LatLon | None:
        """The receiver's first position, if the aircraft was on the ground then."""
        first = next((one for one in self.reports if one.lat_lon_deg), None)
        height = first and self.above_home_m.at(first.time_s)
        return first.lat_lon_deg if first and height and abs(height.values[0]) < _ON_THE_GROUND_M else None

    def hear_clock(self, time_s: float, unix_s: float) -> None:
        """Only the first count, since a false signal may bring a false time."""
        if len(self._unix_offsets_s) < _CLOCK_REPORTS and 1e9 < unix_s < 1e10:
            self._unix_offsets_s.append(unix_s - time_s)

    def hear_gimbal(self, time_s: float, q: Any, flags: int, airframe_deg: Any, by_ardupilot: bool) -> None:
        """`q` and `flags` are those of GIMBAL_DEVICE_ATTITUDE_STATUS."""
        if airframe_deg is not None and time_s > self._mount_heard_s + _GIMBAL_STEP_S:
            self._mount_heard_s = time_s
            self._mount.receive(
                SimpleNamespace(q=q, flags=flags), np.array(airframe_deg), time_s, by_ardupilot
            )
            reading, doubt_deg = self._mount.at(time_s)
            if reading:
                self.gimbal.add(time_s, *reading.values, doubt_deg)

    def receiver_at(self, time_s: float) -> LatLon | None:
        later = bisect.bisect(self.reports, time_s, key=lambda report: report.time_s)
        near = min(
            self.reports[max(0, later - 1) : later + 1],
            key=lambda one: abs(one.time_s - time_s),
            default=None,
        )
        return near.at(time_s).lat_lon_deg if near and abs(near.time_s - time_s) <= _REACH_S else None

    def state_at(self, time_s: float) -> AircraftState:
        """Without anything that comes from the satellites, which are the ones in doubt."""
        gimbal, height, below = (one.at(time_s) for one in (self.gimbal, self.above_home_m, self.range_m))
        return AircraftState(
            attitude=self.attitude.at(time_s),
            gimbal=gimbal and Reading(gimbal.values[:3], gimbal.rates[:3], gimbal.away_s),
            gimbal_doubt_deg=float(gimbal.values[3]) if gimbal else 0.0,
            has_gimbal=bool(self.gimbal),
            altitude_m=None,
            above_home_m=float(height.values[0]) if height else None,
            range_m=float(below.values[0]) if below else None,
            lat_lon_deg=None,
            gnss_lat_lon_deg=None,
            gnss_velocity_mps=None,
        )
