"""The whole of `mapprep locate`: a map and frames in, a result for every frame out."""

import logging
import math
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from dataclasses import replace
from itertools import groupby
from pathlib import Path

from ..errors import MapprepError, UnreadableFrameError
from ..frames import Frame, FrameDefaults, FrameLoader, read_frames
from ..frames.camera import Camera
from ..frames.reading import as_paths
from ..store.plane import ELLIPSOID
from .calibration import Calibration
from .fix import Carried, Fix, NoFix
from .fixes_table import LocatedFrame, check_fixes_path, write_fixes_table
from .locator import Method
from .navigator import Navigator, open_navigator
from .tracking import History

Paths = Iterable[Path | str] | Path | str

_log = logging.getLogger(__name__)


def locate(
    map_path: Path | str,
    frame_paths: Paths,
    out: Path | str | None = None,
    *,
    method: Method = "dense",
    camera: Camera | None = None,
    calibration: Calibration | None = None,
    defaults: FrameDefaults | None = None,
    takeoff_elevation_m: float | None = None,
    on_progress: Callable[[int, int], None] = lambda done, total: None,
    causal: bool = False,
) -> list[LocatedFrame]:
    """Locate pictures, folders, videos or tables on a region or package, and write the fixes table to `out`.

    With `causal` each row uses only the rows before it. The other options are those of `Navigator`.
    """
    given = as_paths(frame_paths)
    with open_navigator(
        map_path,
        camera=camera,
        calibration=calibration,
        method=method,
        takeoff_elevation_m=takeoff_elevation_m,
    ) as navigator:
        frames = frames_for(navigator, given, defaults)
        if out is not None:
            files = [path for path in given if not path.is_dir()]
            check_fixes_path(Path(out), {Path(map_path), *files, *(frame.path for frame in frames)})
        located = locate_frames(navigator, frames, causal, on_progress)
    if out is not None:
        write_fixes_table(located, out)
    return located


def frames_for(navigator: Navigator, paths: Paths, defaults: FrameDefaults | None = None) -> list[Frame]:
    """The frames, with their hints completed from the navigator's camera."""
    if navigator.camera is navigator.package_camera:
        return read_frames(paths, defaults, package_camera=navigator.camera)
    return read_frames(paths, defaults, camera=navigator.camera)


def locate_frames(
    navigator: Navigator, frames: Sequence[Frame], causal: bool, on_progress: Callable[[int, int], None]
) -> list[LocatedFrame]:
    """The timed frames of one source are tracked. Unless `causal`, later ones then place earlier ones."""
    located: list[LocatedFrame] = []
    on_progress(0, len(frames))
    with closing(FrameLoader()) as loader:
        for _, of_one_source in groupby(frames, lambda frame: frame.source):
            history, rows = History(), list[int]()  # the row of each frame in the history
            navigator.restart(None if causal else history)
            for frame in of_one_source:
                located.append(_located(navigator, loader, frame, None if causal else history))
                rows += [len(located) - 1] * (history.frames - len(rows))
                on_progress(len(located), len(frames))
            for number, result in navigator.in_hindsight(history):
                located[rows[number]] = _revised(located[rows[number]], result)
    navigator.restart()
    return located


def _located(
    navigator: Navigator, loader: FrameLoader, frame: Frame, history: History | None
) -> LocatedFrame:
    started_s = time.perf_counter()
    result: Fix | Carried | NoFix
    try:
        grey = loader.load(frame)
        result = (
            navigator.locate_pinhole(grey, frame.hints)
            if frame.time_s is None
            else navigator.track_pinhole(grey, frame.time_s, frame.hints)
        )
    except UnreadableFrameError as error:
        result = NoFix(str(error))
    except MapprepError:
        raise
    except Exception as error:  # one frame must not lose the batch
        _log.warning("Locating %s failed: %r", frame.name, error)
        result = NoFix(f"the matcher failed ({type(error).__name__})")
        navigator.restart(history)
    return LocatedFrame(frame, result, (time.perf_counter() - started_s) * 1000)


def _revised(row: LocatedFrame, later: Fix | Carried) -> LocatedFrame:
    if isinstance(earlier := row.result, Fix):
        return row
    if isinstance(later, Fix):
        return replace(row, result=later)
    if isinstance(earlier, Carried):
        apart_m = ELLIPSOID.inv(earlier.lon_deg, earlier.lat_deg, later.lon_deg, later.lat_deg)[2]
        if apart_m > 3 * math.hypot(earlier.sigma_m, later.sigma_m):  # the motion misled one of the two
            return replace(row, result=NoFix(earlier.reason))
        if earlier.sigma_m <= later.sigma_m:
            return row
    return replace(row, result=replace(later, reason=later.reason or earlier.reason))
