"""From the files that a pilot brings home to a result for each frame."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from mapprep.mission.replay.comparing import find_disputes
from mapprep.mission.replay.dispute import Dispute, frames_blamed_on
from mapprep.mission.replay.tracks import Timed
from mapprep.onboard.errors import UsageError
from mapprep.onboard.flight.receiver import ReceiverReport
from mapprep.onboard.frames import Frame, FrameDefaults
from mapprep.onboard.frames.camera import Camera
from mapprep.onboard.navigation.calibration import Calibration
from mapprep.onboard.navigation.fix import Fix
from mapprep.onboard.navigation.fixes_table import LocatedFrame
from mapprep.onboard.navigation.locating import Paths, frames_for, locate_frames
from mapprep.onboard.navigation.locator import Method
from mapprep.onboard.navigation.navigator import Navigator, open_navigator
from mapprep.onboard.store.integrity import OnProgress
from mapprep.onboard.store.plane import LatLon, offset_m

if TYPE_CHECKING:
    from mapprep.autopilot import Joined

_UNTIMED_STEP_S = 10.0
_SAME_RECEIVER_M = 30.0


@dataclass(frozen=True, kw_only=True)
class ReplayOptions:
    """Those of `locate`."""

    method: Method = "dense"
    camera: Camera | None = None
    calibration: Calibration | None = None
    defaults: FrameDefaults | None = None
    takeoff_elevation_m: float | None = None
    autopilot_log: Path | str | None = None
    log_offset_s: float | None = None  # the log's time when the video starts, or at the first photo


@dataclass(frozen=True)
class Replay:
    navigator: Navigator
    as_recorded: list[Frame]
    joined: "Joined | None"  # with an autopilot's log
    on_progress: OnProgress

    @property
    def frames(self) -> list[Frame]:
        return self.joined.frames if self.joined else self.as_recorded

    @property
    def notes(self) -> list[str]:
        return list(self.joined.notes) if self.joined else []

    @property
    def unix_times_s(self) -> list[float | None]:
        """Only from a log: a camera's own clock does not say its zone."""
        if not self.joined or (offset_s := self.joined.log.unix_offset_s) is None:
            return [None] * len(self.frames)
        return [time_s + offset_s for time_s in self.joined.times_s]

    def locate(self, causal: bool) -> list[LocatedFrame]:
        return locate_frames(self.navigator, self.frames, causal, partial(self.on_progress, "Locating"))

    def disputes(
        self, located: Sequence[LocatedFrame], places: Sequence[LatLon | None] = ()
    ) -> list[Dispute]:
        """Between the fixes and these places, or else the log's receiver or the frames' own positions."""
        recorded, found = places or [frame.gnss_lat_lon_deg for frame in self.frames], []
        logged = self.joined.log.reports if self.joined and not places else []
        for clock, run in self._flights():
            timed = [Timed(number, time_s, located[number], recorded[number]) for time_s, number in run]
            reports = logged or [ReceiverReport(one.time_s, one.recorded) for one in timed if one.recorded]
            found += find_disputes(timed, reports, self.navigator.map_sigma_m, clock)
        if logged and self.joined and not self.joined.is_sure:
            unclear = partial(
                replace, blamed="unclear", why="the camera's clock may be wrong; give --log-offset"
            )
            return [unclear(one) if one.fault == "differs" else one for one in found]
        return found

    def false_tags(self, located: Sequence[LocatedFrame], disputes: Sequence[Dispute]) -> set[int]:
        """The frames whose own position is not to be believed. A camera may have a receiver of its own."""
        rejected = frames_blamed_on(disputes, "receiver")
        if not self.joined:
            return rejected
        tags = [frame.gnss_lat_lon_deg for frame in self.as_recorded]
        places = ((number, tags[number], self.frames[number].gnss_lat_lon_deg) for number in rejected)
        copied = {
            n
            for n, tag, logged in places
            if tag and logged and math.hypot(*offset_m(tag, logged)) < _SAME_RECEIVER_M
        }
        return copied | frames_blamed_on(self.disputes(located, tags), "receiver")

    def _flights(self) -> Iterator[tuple[str, list[tuple[float, int]]]]:
        """The frames that share a clock, in its order."""
        if self.joined:
            yield "of the log", sorted((time_s, number) for number, time_s in enumerate(self.joined.times_s))
            return
        photos, untimed, run = [], [], list[tuple[float, int]]()
        for number, frame in enumerate(self.frames):
            if frame.time_s is not None:
                if run and (frame.time_s < run[-1][0] or frame.source != self.frames[run[-1][1]].source):
                    yield "of the recording", run
                    run = []
                run.append((frame.time_s, number))
            elif frame.taken_s is not None:
                photos.append((frame.taken_s, number))
            elif frame.source is None:  # a table's rows may be in any order
                untimed.append((number * _UNTIMED_STEP_S, number))
        yield "of the recording", run
        photos.sort()
        yield "after the first photo", [(taken_s - photos[0][0], number) for taken_s, number in photos]
        yield "", untimed


@contextmanager
def open_replay(
    map_path: Path | str, frame_paths: Paths, options: ReplayOptions, on_progress: OnProgress
) -> Iterator[Replay]:
    log, takeoff_m = None, options.takeoff_elevation_m
    if options.autopilot_log is not None:
        from mapprep.autopilot import join, read_log  # half a second that most runs need not wait

        log = read_log(Path(options.autopilot_log))
        takeoff_m = _elevation_m(map_path, log.takeoff_place) if takeoff_m is None else takeoff_m
    elif options.log_offset_s is not None:
        raise UsageError("--log-offset is for an --autopilot-log. Name the log too.")
    with open_navigator(
        map_path,
        camera=options.camera,
        calibration=options.calibration,
        method=options.method,
        takeoff_elevation_m=takeoff_m,
    ) as navigator:
        frames, camera = frames_for(navigator, frame_paths, options.defaults), navigator.camera
        mount = (options.defaults or FrameDefaults()).mount or (camera.mount if camera else None)
        joined = None
        if log is not None:
            joined = join(frames, log, mount, options.log_offset_s, partial(_place, navigator), on_progress)
        yield Replay(navigator, frames, joined, on_progress)


def _elevation_m(map_path: Path | str, place: LatLon | None) -> float | None:
    """From the map's terrain: a receiver's altitude has another datum, and may be false."""
    with open_navigator(map_path) as navigator:
        return navigator.elevation_m(*place) if place else None


def _place(navigator: Navigator, frame: Frame) -> LatLon | None:
    [located] = locate_frames(navigator, [frame], True, lambda done, total: None)
    return (fix.lat_deg, fix.lon_deg) if isinstance(fix := located.result, Fix) else None
