"""The whole of `mapprep locate`: a map and frames in, a result for every frame out."""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from pathlib import Path

import numpy as np

from ..errors import UnreadableFrameError
from ..frames import Frame, FrameDefaults, FrameLoader, read_frames
from ..frames.camera import Camera
from ..frames.reading import as_paths
from .calibration import Calibration
from .fix import NoFix
from .fixes_table import LocatedFrame, check_fixes_path, write_fixes_table
from .locator import Method
from .navigator import Navigator, open_navigator

Paths = Iterable[Path | str] | Path | str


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
) -> list[LocatedFrame]:
    """Locate pictures, folders, videos or tables on a region or package, and write the fixes table to `out`.

    The options are those of `Navigator`.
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
        located: list[LocatedFrame] = []
        on_progress(0, len(frames))
        for row, _ in locate_frames(navigator, frames):
            located.append(row)
            on_progress(len(located), len(frames))
    if out is not None:
        write_fixes_table(located, out)
    return located


def frames_for(navigator: Navigator, paths: Paths, defaults: FrameDefaults | None = None) -> list[Frame]:
    """The frames, with their hints completed from the navigator's camera."""
    if navigator.camera is navigator.package_camera:
        return read_frames(paths, defaults, package_camera=navigator.camera)
    return read_frames(paths, defaults, camera=navigator.camera)


def locate_frames(
    navigator: Navigator, frames: Iterable[Frame]
) -> Iterator[tuple[LocatedFrame, np.ndarray | None]]:
    """Each result, with the picture as the matcher saw it. The timed frames of one source are tracked."""
    navigator.restart()
    source = None
    with closing(FrameLoader()) as loader:
        for frame in frames:
            started_s = time.perf_counter()
            if frame.source != source:
                navigator.restart()
                source = frame.source
            try:
                grey = loader.load(frame)
            except UnreadableFrameError as error:
                yield LocatedFrame(frame, NoFix(str(error)), (time.perf_counter() - started_s) * 1000), None
                continue
            result = (
                navigator.locate_pinhole(grey, frame.hints)
                if frame.time_s is None
                else navigator.track_pinhole(grey, frame.time_s, frame.hints)
            )
            yield LocatedFrame(frame, result, (time.perf_counter() - started_s) * 1000), grey
