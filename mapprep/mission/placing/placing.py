"""The whole of `mapprep locate`."""

import logging
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from mapprep.mission import outputs
from mapprep.mission.placing.formats import FORMATS
from mapprep.mission.placing.geotagging import plan_copies, write_copies
from mapprep.mission.placing.shapes import legs_of
from mapprep.mission.replay.dispute import Dispute, frames_blamed_on, in_the_light_of
from mapprep.mission.replay.replaying import ReplayOptions, open_replay
from mapprep.onboard.drafts import write_whole
from mapprep.onboard.errors import MapprepError, UsageError
from mapprep.onboard.frames import FrameDefaults
from mapprep.onboard.frames.camera import Camera
from mapprep.onboard.frames.reading import as_paths
from mapprep.onboard.navigation.calibration import Calibration
from mapprep.onboard.navigation.fixes_table import LocatedFrame, check_fixes_path, write_fixes_table
from mapprep.onboard.navigation.locating import Paths
from mapprep.onboard.navigation.locator import Method
from mapprep.onboard.store.integrity import OnProgress

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Targets:
    out: Sequence[Path] = ()  # each in the format of its suffix
    report: Path | None = None
    geotag: Path | None = None


@dataclass(frozen=True)
class PlacedFlight:
    located: list[LocatedFrame]
    disputes: list[Dispute]
    notes: list[str]
    failure: str | None  # of some copies; all else was written


def locate(
    map_path: Path | str,
    frame_paths: Paths,
    out: Paths | None = None,
    *,
    method: Method = "dense",
    camera: Camera | None = None,
    calibration: Calibration | None = None,
    defaults: FrameDefaults | None = None,
    takeoff_elevation_m: float | None = None,
    on_progress: Callable[[int, int], None] = lambda done, total: None,
    causal: bool = False,
    report: Path | str | None = None,
    geotag: Path | str | None = None,
    autopilot_log: Path | str | None = None,
    log_offset_s: float | None = None,
) -> list[LocatedFrame]:
    """Locate pictures, folders, videos or tables on a region or package. The options are the command's."""

    def while_locating(activity: str, done: int, total: int) -> None:
        if activity == "Locating":
            on_progress(done, total)

    options = ReplayOptions(
        method=method,
        camera=camera,
        calibration=calibration,
        defaults=defaults,
        takeoff_elevation_m=takeoff_elevation_m,
        autopilot_log=autopilot_log,
        log_offset_s=log_offset_s,
    )
    targets = Targets(as_paths(out or ()), *(Path(one) if one else None for one in (report, geotag)))
    placed = place(Path(map_path), frame_paths, targets, options, causal, while_locating)
    for dispute in placed.disputes:
        _log.warning("%s", dispute)
    if placed.failure:
        raise MapprepError(placed.failure)
    return placed.located


def place(
    map_path: Path,
    frame_paths: Paths,
    targets: Targets,
    options: ReplayOptions,
    causal: bool,
    on_progress: OnProgress,
) -> PlacedFlight:
    given = as_paths(frame_paths)
    with open_replay(map_path, given, options, on_progress) as replay:
        inputs = {map_path, *(one for one in given if not one.is_dir()), *(one.path for one in replay.frames)}
        _check(map_path, targets, inputs)
        copies = plan_copies(replay.frames, targets.geotag) if targets.geotag else []
        located = replay.locate(causal)
        disputes, notes = replay.disputes(located), replay.notes
        false_tags = replay.false_tags(located, disputes) if targets.geotag else set()
        # Each causal row stands on the rows before it alone. A copy is always tagged with hindsight.
        reviewed = in_the_light_of(disputes, located)
        disputed, failure = frames_blamed_on(disputes, "unclear", "fixes", "map"), None
        located = [
            replace(row, is_disputed=number in disputed)
            for number, row in enumerate(located if causal else reviewed)
        ]
        for path in targets.out:
            if known := FORMATS.get(path.suffix.lower()):
                write_whole(path, known.encode(legs_of(located, replay.unix_times_s)))
            else:
                write_fixes_table(located, path)
        if targets.report:
            from mapprep.mission.evaluation.evaluating import without_truth  # these two bring GDAL
            from mapprep.mission.report.pages import evaluation_page

            write_whole(
                targets.report,
                evaluation_page(without_truth(map_path, replay, located, disputes), on_progress),
            )
        if targets.geotag:
            told, failure = write_copies(copies, reviewed, false_tags, replay.navigator, on_progress)
            notes += told
    return PlacedFlight(located, disputes, notes, failure)


def _check(map_path: Path, targets: Targets, inputs: Iterable[Path]) -> None:
    paths = [path for path in (*targets.out, targets.report, targets.geotag) if path]
    if len({path.resolve() for path in paths}) < len(paths):
        raise UsageError("Two outputs have the same path. Give each its own.")
    if targets.geotag and targets.geotag.resolve().is_relative_to(map_path.resolve()):
        raise UsageError(f"{targets.geotag} is the map itself, or lies inside it. Choose another folder.")
    outputs.check_outputs(map_path, {outputs.REPORT: targets.report})
    for path in targets.out:
        if known := FORMATS.get(path.suffix.lower()):
            outputs.check_outputs(map_path, {known.mark: path})
        else:
            check_fixes_path(path, inputs)
