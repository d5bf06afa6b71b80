"""The whole of `mapprep evaluate`: locate a flight's frames as `locate` does, and compare with the truth."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from mapprep.mission.evaluation.calibrating import FlightConstants, estimate_constants
from mapprep.mission.evaluation.scoring import Metrics, ScoredFrame, measure, score
from mapprep.mission.evaluation.truth import truth_of
from mapprep.onboard.errors import UsageError
from mapprep.onboard.frames import FrameDefaults
from mapprep.onboard.frames.camera import Camera
from mapprep.onboard.frames.reading import as_paths
from mapprep.onboard.navigation.calibration import Calibration
from mapprep.onboard.navigation.locating import Paths, frames_for, locate_frames
from mapprep.onboard.navigation.locator import Method
from mapprep.onboard.navigation.navigator import open_navigator
from mapprep.onboard.store.integrity import OnProgress, ignore_progress

_FOLDER_TRUTH = "truth.csv"  # as a flight log has it


@dataclass(frozen=True)
class Evaluation:
    map_path: Path
    frames: tuple[ScoredFrame, ...]
    metrics: Metrics
    constants: FlightConstants | None  # None with too few fixes, or without the camera's true position
    truth_name: str
    of_centre: bool
    was_calibrated: bool
    truth_on_map: bool  # whether any true position is within the map's bounds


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
) -> Evaluation:
    """`truth` is a table; without it, a flight log's own or the frames' GPS positions serve.

    With `of_centre` the truth is the ground under each image's centre, not the camera. Each frame is given
    only what the aircraft would have known, unless `smoothed`. The other options are those of `locate`.
    """
    if tolerance_m is not None and not 0 < tolerance_m <= 100_000:
        raise UsageError(f"The tolerance must be between 0 and 100000 metres, not {tolerance_m:g}.")
    given = as_paths(frame_paths)
    if truth is None and len(given) == 1 and (given[0] / _FOLDER_TRUTH).is_file():
        truth = given[0] / _FOLDER_TRUTH
    if of_centre and truth is None:
        raise UsageError("--centre needs --truth: a GPS tag is the camera's position.")
    with open_navigator(
        map_path,
        camera=camera,
        calibration=calibration,
        method=method,
        takeoff_elevation_m=takeoff_elevation_m,
    ) as navigator:
        frames = frames_for(navigator, given, defaults)
        truths = truth_of(frames, None if truth is None else Path(truth))
        located = locate_frames(navigator, frames, not smoothed, partial(on_progress, "Locating"))
        scored = [score(*pair, tolerance_m, of_centre) for pair in zip(located, truths, strict=True)]
        plane = navigator.locator.plane
        places = [known.lon_lat_deg for known in truths if known and known.lon_lat_deg]
        points_m = plane.from_lon_lat(np.reshape(places, (-1, 2)))
        return Evaluation(
            Path(map_path),
            tuple(scored),
            measure(scored),
            None if of_centre else estimate_constants(scored, navigator),
            "the frames' own GPS positions" if truth is None else Path(truth).name,
            of_centre,
            navigator.calibration != Calibration(),
            bool(((points_m >= 0) & (points_m <= plane.size_m)).all(axis=1).any()),
        )
