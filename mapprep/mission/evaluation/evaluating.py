"""The whole of `mapprep evaluate`: locate a flight's frames as `locate` does, and compare with the truth."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from mapprep.mission.evaluation.calibrating import FlightConstants, estimate_constants
from mapprep.mission.evaluation.scoring import Metrics, ScoredFrame, measure, score
from mapprep.mission.evaluation.truth import truth_of
from mapprep.mission.replay.dispute import Dispute, doubted_fixes, frames_blamed_on
from mapprep.mission.replay.replaying import Replay, ReplayOptions, open_replay
from mapprep.onboard.errors import UsageError
from mapprep.onboard.frames import FrameDefaults
from mapprep.onboard.frames.camera import Camera
from mapprep.onboard.frames.reading import as_paths
from mapprep.onboard.navigation.calibration import Calibration
from mapprep.onboard.navigation.fixes_table import LocatedFrame
from mapprep.onboard.navigation.locating import Paths
from mapprep.onboard.navigation.locator import Method
from mapprep.onboard.store.integrity import OnProgress, ignore_progress

_FOLDER_TRUTH = "truth.csv"  # as a flight log has it


@dataclass(frozen=True)
class Evaluation:
    map_path: Path
    frames: tuple[ScoredFrame, ...]
    metrics: Metrics
    disputes: tuple[Dispute, ...]
    notes: tuple[str, ...]
    truth_name: str | None = None  # None where there is no truth at all
    constants: FlightConstants | None = None  # None with too few fixes, or without the camera's true position
    of_centre: bool = False
    was_calibrated: bool = False
    truth_on_map: bool = False  # whether any true position is within the map's bounds


def evaluate(
    map_path: Path | str,
    frame_paths: Paths,
    truth: Path | str | None = None,
    *,
    tolerance_m: float | None = None,
    of_centre: bool = False,
    method: Method = "dense",
    camera: Camera | None = None,
    calibration: Calibration | None = None,
    defaults: FrameDefaults | None = None,
    takeoff_elevation_m: float | None = None,
    on_progress: OnProgress = ignore_progress,
    smoothed: bool = False,
    autopilot_log: Path | str | None = None,
    log_offset_s: float | None = None,
) -> Evaluation:
    """`truth` is a table; without it, a log's receiver or the frames' GPS positions serve.

    With `of_centre` the truth is the ground under each image's centre, not the camera. Each frame is given
    only what the aircraft would have known, unless `smoothed`. The other options are those of `locate`.
    """
    if tolerance_m is not None and not 0 < tolerance_m <= 100_000:
        raise UsageError(f"The tolerance must be between 0 and 100000 metres, not {tolerance_m:g}.")
    given = as_paths(frame_paths)
    if truth is None and autopilot_log is None and len(given) == 1 and (given[0] / _FOLDER_TRUTH).is_file():
        truth = given[0] / _FOLDER_TRUTH
    if of_centre and truth is None:
        raise UsageError("--centre needs --truth: a GPS tag is the camera's position.")
    options = ReplayOptions(
        method=method,
        camera=camera,
        calibration=calibration,
        defaults=defaults,
        takeoff_elevation_m=takeoff_elevation_m,
        autopilot_log=autopilot_log,
        log_offset_s=log_offset_s,
    )
    with open_replay(map_path, given, options, on_progress) as replay:
        truths, navigator = truth_of(replay.frames, None if truth is None else Path(truth)), replay.navigator
        located = replay.locate(causal=not smoothed)
        places = [known.lat_lon_deg if known else None for known in truths]
        disputes = [] if of_centre else replay.disputes(located, places if truth else ())
        excused = frames_blamed_on(disputes, "receiver") - doubted_fixes(disputes)
        scored = [
            replace(score(*pair, tolerance_m, of_centre), is_truth_doubted=number in excused)
            for number, pair in enumerate(zip(located, truths, strict=True))
        ]
        in_dispute = frames_blamed_on(disputes, "receiver", "fixes", "unclear")
        undisputed = [frame for number, frame in enumerate(scored) if number not in in_dispute]
        plane = navigator.locator.plane
        points_m = plane.from_lat_lon([place for place in places if place])
        recorded = (
            f"the receiver in {Path(autopilot_log).name}"
            if autopilot_log
            else "the frames' own GPS positions"
        )
        return Evaluation(
            Path(map_path),
            tuple(scored),
            measure(scored),
            tuple(disputes),
            tuple(replay.notes),
            recorded if truth is None else Path(truth).name,
            None if of_centre else estimate_constants(undisputed, navigator),
            of_centre,
            navigator.calibration != Calibration(),
            bool(((points_m >= 0) & (points_m <= plane.size_m)).all(axis=1).any()),
        )


def without_truth(
    map_path: Path, replay: Replay, located: Sequence[LocatedFrame], disputes: Sequence[Dispute]
) -> Evaluation:
    """What `locate` can report."""
    scored = tuple(score(row, None, None, False) for row in located)
    return Evaluation(map_path, scored, measure(scored), tuple(disputes), tuple(replay.notes))
