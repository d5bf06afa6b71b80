"""When in a log each photo was taken. A camera's clock is seldom right, and seldom says its zone."""

import math
from collections.abc import Sequence

import numpy as np

from mapprep.autopilot.recording import AutopilotLog
from mapprep.onboard.store.plane import LatLon, offset_m

_TRIGGER_REACH_S = 0.8  # most cameras write whole seconds
_LEAST_TRIGGERED = 0.9  # the share of the photos
_TRIED_PHOTOS = 8
_SCAN_S = 0.1
_NEAR_M, _FAR_M = 8.0, 40.0  # between a fix and the receiver: usual, and no agreement at all
_LEAST_FIXES = 3
_RIVAL_S, _LEAST_LEAD = 5.0, 3.0  # in log probability
_ZONE_STEP_S = 900


def by_triggers(taken_s: np.ndarray, triggers_s: np.ndarray) -> list[np.ndarray]:
    """Every way that fits best to give each photo its trigger's time, by the rhythm of the two.

    Some triggers may have no photo. A few photos may have no trigger, and take their time from the others.
    """
    order, best, most = np.argsort(taken_s, kind="stable"), dict[bytes, np.ndarray](), 0
    in_order_s = taken_s[order]
    tried_s = in_order_s[np.linspace(0, len(order) - 1, _TRIED_PHOTOS).astype(int)]
    if len(order) == len(triggers_s) and np.ptp(triggers_s - in_order_s) <= 2 * _TRIGGER_REACH_S:
        return [triggers_s[np.argsort(order)]]
    for offset_s in np.unique(np.round(triggers_s[:, None] - tried_s, 1)):
        for _ in range(2):
            nearest = _nearest(triggers_s, in_order_s + offset_s)
            offset_s = np.median(triggers_s[nearest] - in_order_s)
        is_paired = np.abs(triggers_s[nearest] - in_order_s - offset_s) <= _TRIGGER_REACH_S
        # One trigger may take two pictures, such as a visible and a thermal one, but it counts once.
        if (count := len(np.unique(nearest[is_paired]))) > most:
            best, most = {}, count
        if count == most and is_paired.mean() >= _LEAST_TRIGGERED:
            times_s = np.where(is_paired, triggers_s[nearest], in_order_s + offset_s)
            best[nearest[is_paired].tobytes()] = times_s[np.argsort(order)]
    return list(best.values())


def offset_by_places(taken_s: np.ndarray, places: Sequence[LatLon], log: AutopilotLog) -> float | None:
    """The one offset at which the receiver was where the map puts these photos, if there is one."""
    reports = [one for one in log.reports if one.lat_lon_deg]
    if len(places) < _LEAST_FIXES or not reports:
        return None
    heard_s = [one.time_s for one in reports]
    track_m = np.array([offset_m(places[0], one.lat_lon_deg) for one in reports if one.lat_lon_deg]) @ [1, 1j]
    places_m = np.array([offset_m(places[0], place) for place in places]) @ [1, 1j]
    offsets_s = np.arange(heard_s[0] - taken_s.max(), heard_s[-1] - taken_s.min() + _SCAN_S, _SCAN_S)
    misses_m = np.abs(np.interp(offsets_s[:, None] + taken_s, heard_s, track_m, np.inf, np.inf) - places_m)
    costs = 2 * np.log1p((np.fmin(misses_m, _FAR_M) / _NEAR_M) ** 2).sum(axis=1)
    best = costs.argmin()
    rival = costs[np.abs(offsets_s - offsets_s[best]) > _RIVAL_S].min(initial=math.inf)
    is_clear = np.count_nonzero(misses_m[best] < _FAR_M) >= _LEAST_FIXES and rival - costs[best] > _LEAST_LEAD
    return float(offsets_s[best]) if is_clear else None


def offset_by_clocks(taken_s: np.ndarray, log: AutopilotLog) -> float | None:
    """With the camera's clock taken to be right: in the zone that it states, or in the only one that fits."""
    if log.unix_offset_s is None:
        return None
    offsets_s = np.arange(-14 * 3600, 12 * 3600 + 1, _ZONE_STEP_S) - log.unix_offset_s
    first_s, last_s = log.span_s
    fitting = offsets_s[(taken_s.min() + offsets_s > first_s - 1) & (taken_s.max() + offsets_s < last_s + 1)]
    if -log.unix_offset_s in fitting:
        return -log.unix_offset_s
    return float(fitting[0]) if len(fitting) == 1 else None


def _nearest(among: np.ndarray, values: np.ndarray) -> np.ndarray:
    return np.searchsorted((among[1:] + among[:-1]) / 2, values)
