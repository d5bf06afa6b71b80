"""Giving each frame its time in a log, and from that its hints and the receiver's position."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from mapprep.autopilot import photo_times
from mapprep.autopilot.motion import fit_clock, measure_steps
from mapprep.autopilot.recording import AutopilotLog
from mapprep.onboard.errors import MapprepError, UsageError
from mapprep.onboard.flight.sensing import flight_hints
from mapprep.onboard.frames import Frame
from mapprep.onboard.frames.camera import UNMEASURED_TILT_SIGMA_DEG, Mount
from mapprep.onboard.store.integrity import OnProgress
from mapprep.onboard.store.plane import LatLon

_PHOTOS_PLACED = 12
_ASK = "Give --log-offset, the log's time in seconds when {}. {} runs from {:.1f} to {:.1f} s."

Placer = Callable[[Frame], LatLon | None]


@dataclass(frozen=True)
class Joined:
    log: AutopilotLog
    frames: list[Frame]
    times_s: list[float]  # in the log
    notes: list[str]  # how that was found
    is_sure: bool = True  # else a camera's clock had to be believed


@dataclass(frozen=True)
class _Timing:
    times_s: np.ndarray
    how: str
    mount: Mount | None = None  # where the motion showed it
    is_sure: bool = True


def join(
    frames: Sequence[Frame],
    log: AutopilotLog,
    mount: Mount | None,
    offset_s: float | None,
    place: Placer,
    on_progress: OnProgress,
) -> Joined:
    """`offset_s` is the log's time at a video's start or at the first photo. `place` locates a photo."""
    groups: dict[object, list[int]] = {}
    for number, frame in enumerate(frames):
        groups.setdefault(None if frame.time_s is None else frame.source, []).append(number)
    if offset_s is not None and (len(groups) > 1 or not math.isfinite(offset_s)):
        raise UsageError("--log-offset is one number of seconds, for one video, table or set of photos.")
    joined = Joined(log, list(frames), [0.0] * len(frames), [])
    for source, numbers in groups.items():
        group, name = [frames[number] for number in numbers], str(source or "The photos")
        if source:
            timing = _of_video(group, log, mount, offset_s, partial(on_progress, "Finding the log's offset"))
        else:
            timing = _of_photos(group, log, offset_s, place)
        if not (covered := sum(log.attitude.at(time_s) is not None for time_s in timing.times_s)):
            raise MapprepError(f"{name}: no frame falls within the log. {_ask(log, group)}")
        taken_with = mount or timing.mount or Mount(gimbal=bool(log.gimbal))
        for number, time_s in zip(numbers, timing.times_s.tolist(), strict=True):
            joined.frames[number], joined.times_s[number] = (
                _told(frames[number], log, time_s, taken_with, timing.is_sure),
                time_s,
            )
        outside = f" {len(group) - covered} frames lie outside it." if covered < len(group) else ""
        joined.notes.append(
            f"{name}: joined at {timing.times_s.min():.2f} s of {log.name}, {timing.how}.{outside}"
        )
        joined = replace(joined, is_sure=joined.is_sure and timing.is_sure)
    return joined


def _of_video(
    frames: list[Frame],
    log: AutopilotLog,
    mount: Mount | None,
    offset_s: float | None,
    on_progress: Callable[[int, int], None],
) -> _Timing:
    times_s, name = np.array([frame.time_s for frame in frames], float), frames[0].source
    if (np.diff(times_s) < 0).any():
        raise MapprepError(
            f"{name} holds several flights, since its time_s goes back. Give one with its log."
        )
    if offset_s is not None:
        return _Timing(times_s + offset_s, "as given")
    if (steps := measure_steps(frames, on_progress)) is None:
        raise MapprepError(f"{name} shows too little of its motion to join it to a log. {_ask(log, frames)}")
    mounts = [mount] if mount else [Mount(gimbal=True)] if log.gimbal else [Mount(), Mount(gimbal=True)]
    fit = min((fit_clock(steps, log, one) for one in mounts), key=lambda one: one.unexplained)
    if not fit.fits:
        raise MapprepError(
            f"{name} does not move as {log.name} says that the aircraft did. Check that they are of one "
            f"flight, and give the camera's --mount. Or: {_ask(log, frames)}"
        )
    if fit.rival_s is not None:
        raise MapprepError(
            f"The offset between {name} and the log is ambiguous: {fit.offset_s:.1f} s and "
            f"{fit.rival_s:.1f} s fit the motion alike. {_ask(log, frames)}"
        )
    kind = "on a gimbal" if fit.mount.gimbal else "fixed to the airframe"
    return _Timing(times_s + fit.offset_s, f"by the motion of a camera {kind}", fit.mount)


def _of_photos(frames: list[Frame], log: AutopilotLog, offset_s: float | None, place: Placer) -> _Timing:
    if untimed := [frame for frame in frames if frame.taken_s is None]:
        if len(frames) == len(log.triggers_s) and offset_s is None:
            return _Timing(np.array(log.triggers_s), "one to each trigger, in the order given")
        raise MapprepError(
            f"{untimed[0].name} does not say when it was taken, and there are {len(frames)} photos for "
            f"{len(log.triggers_s)} triggers in the log. List them in a frames table with a time_s column."
        )
    taken_s = np.array([frame.taken_s for frame in frames], float)
    ways = photo_times.by_triggers(taken_s, np.array(log.triggers_s)) if log.triggers_s else []
    if offset_s is None and len(ways) == 1:
        return _Timing(ways[0], "by its camera triggers")
    if offset_s is not None:
        times_s, how = taken_s - taken_s.min() + offset_s, "as given"
    elif (found_s := _offset_by_places(frames, log, place)) is not None:
        times_s, how = taken_s + found_s, "where the receiver's track meets their fixes"
    elif not ways and (found_s := photo_times.offset_by_clocks(taken_s, log)) is not None:
        return _Timing(
            taken_s + found_s, "by the camera's clock alone, which is taken to be right", is_sure=False
        )
    else:
        cause = "several runs of triggers fit" if ways else "neither triggers, fixes nor the clock show it"
        raise MapprepError(f"When the photos were taken is ambiguous: {cause}. {_ask(log, frames)}")
    nearest_s = min(ways, key=lambda one: abs(np.median(one - times_s)), default=None)
    is_near = nearest_s is not None and abs(np.median(nearest_s - times_s)) < 1
    return _Timing(nearest_s if nearest_s is not None and is_near else times_s, how)


def _offset_by_places(frames: list[Frame], log: AutopilotLog, place: Placer) -> float | None:
    if not any(report.lat_lon_deg for report in log.reports):
        return None
    tried = frames[:: math.ceil(len(frames) / _PHOTOS_PLACED)]
    placed = [(frame.taken_s, found) for frame in tried if (found := place(frame))]
    return photo_times.offset_by_places(np.array([one[0] for one in placed]), [one[1] for one in placed], log)


def _ask(log: AutopilotLog, frames: list[Frame]) -> str:
    start = "the video starts" if frames[0].in_video else "time_s is 0"
    return _ASK.format(
        "the first photo was taken" if frames[0].time_s is None else start, log.name, *log.span_s
    )


def _told(frame: Frame, log: AutopilotLog, time_s: float, mount: Mount, is_sure: bool) -> Frame:
    """What a frame knows of itself stands, but for a tilt that is only its mount's."""
    if (state := log.state_at(time_s)).attitude is None:
        return frame
    hints, logged = frame.hints, flight_hints(state, mount, lambda *place: None)
    if hints.heading_deg is None:
        hints = replace(hints, heading_deg=logged.heading_deg)
    is_mounts = (hints.pitch_deg, hints.roll_deg) == (mount.pitch_deg, mount.roll_deg)
    if hints.pitch_deg is None or is_mounts or (hints.tilt_sigma_deg or 0) >= UNMEASURED_TILT_SIGMA_DEG:
        tilt = (
            logged.pitch_deg,
            logged.roll_deg,
            logged.tilt_sigma_deg if is_sure else UNMEASURED_TILT_SIGMA_DEG,
        )
        hints = replace(hints, pitch_deg=tilt[0], roll_deg=tilt[1], tilt_sigma_deg=tilt[2])
    if hints.height_m is None and hints.height_above_takeoff_m is None:
        if state.range_m:
            hints = replace(hints, height_m=logged.height_m)
        else:
            hints = replace(hints, height_above_takeoff_m=logged.height_m)
    place = log.receiver_at(time_s) if log.reports else frame.gnss_lat_lon_deg
    return replace(frame, hints=hints, gnss_lat_lon_deg=place)
