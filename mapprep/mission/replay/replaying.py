"""From the files that a pilot brings home to a result for each frame."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from mapprep.mission.replay.disputes import Dispute, Timed, find_disputes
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
from mapprep.onboard.store.plane import LatLon


@dataclass(frozen=True)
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
    frames: list[Frame]
    on_progress: OnProgress
    notes: Sequence[str] = ()
    # From an autopilot's log.
    log_times_s: Sequence[float] = ()
    reports: Sequence[ReceiverReport] = field(default=(), repr=False)
    unix_offset_s: float | None = None

    @property
    def unix_times_s(self) -> list[float | None]:
        """Only from a log: a camera's own clock does not say its zone."""
        if self.unix_offset_s is None:
            return [None] * len(self.frames)
        return [time_s + self.unix_offset_s for time_s in self.log_times_s]

    def locate(self, causal: bool) -> list[LocatedFrame]:
        return locate_frames(self.navigator, self.frames, causal, partial(self.on_progress, "Locating"))

    def disputes(self, located: Sequence[LocatedFrame], table: Sequence[LatLon | None] = ()) -> list[Dispute]:
        """Between the fixes and a table of positions, or else those recorded with the frames."""
        recorded = table or [frame.gnss_lat_lon_deg for frame in self.frames]
        found = []
        for clock, run in self._flights():
            timed = [Timed(number, time_s, located[number], recorded[number]) for time_s, number in run]
            heard = [ReceiverReport(one.time_s, one.recorded) for one in timed if one.recorded]
            found += find_disputes(
                timed, heard if table else self.reports or heard, self.navigator.map_sigma_m, clock
            )
        return found

    def _flights(self) -> Iterator[tuple[str, list[tuple[float, int]]]]:
        """The frames that share a clock, in its order."""
        if self.log_times_s:
            yield "of the log", sorted((time_s, number) for number, time_s in enumerate(self.log_times_s))
            return
        photos, run = [], list[tuple[float, int]]()
        for number, frame in enumerate(self.frames):
            if frame.time_s is not None:
                if run and (frame.time_s < run[-1][0] or frame.source != self.frames[run[-1][1]].source):
                    yield "of the recording", run
                    run = []
                run.append((frame.time_s, number))
            elif frame.taken_s is not None:
                photos.append((frame.taken_s, number))
        yield "of the recording", run
        photos.sort()
        yield "after the first photo", [(taken_s - photos[0][0], number) for taken_s, number in photos]


@contextmanager
def open_replay(
    map_path: Path | str, frame_paths: Paths, options: ReplayOptions, on_progress: OnProgress
) -> Iterator[Replay]:
    log, takeoff_m = None, options.takeoff_elevation_m
    if options.autopilot_log is not None:
        from mapprep.autopilot import join, read_log  # half a second that most runs need not wait

        log = read_log(Path(options.autopilot_log))
        takeoff_m = log.home_elevation_m if takeoff_m is None else takeoff_m
    elif options.log_offset_s is not None:
        raise UsageError("--log-offset is for an --autopilot-log. Name the log too.")
    with open_navigator(
        map_path,
        camera=options.camera,
        calibration=options.calibration,
        method=options.method,
        takeoff_elevation_m=takeoff_m,
    ) as navigator:
        frames = frames_for(navigator, frame_paths, options.defaults)
        if log is None:
            yield Replay(navigator, frames, on_progress)
            return
        mount = (options.defaults or FrameDefaults()).mount or (
            navigator.camera.mount if navigator.camera else None
        )
        joined = join(frames, log, mount, options.log_offset_s, partial(_place, navigator), on_progress)
        yield Replay(
            navigator,
            joined.frames,
            on_progress,
            joined.notes,
            joined.times_s,
            log.reports,
            log.unix_offset_s,
        )


def _place(navigator: Navigator, frame: Frame) -> LatLon | None:
    [located] = locate_frames(navigator, [frame], True, lambda done, total: None)
    return (fix.lat_deg, fix.lon_deg) if isinstance(fix := located.result, Fix) else None
