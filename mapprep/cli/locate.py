"""`mapprep locate`."""

from pathlib import Path
from typing import Annotated

import typer

from mapprep.cli.verify import ReportOption
from mapprep.onboard.cli import options
from mapprep.onboard.cli.display import progress_bars, show
from mapprep.onboard.cli.locate import summary_lines
from mapprep.onboard.errors import MapprepError, UsageError

AutopilotLogOption = Annotated[
    Path | None,
    typer.Option(
        metavar="FILE", help="The flight's .bin, .tlog or .ulg, for heights, angles and the GNSS track."
    ),
]
LogOffsetOption = Annotated[
    float | None,
    typer.Option(
        metavar="SECONDS", help="The log's time when the video starts, or at the first photo. Default: found."
    ),
]


def locate(
    map_path: options.MapArgument,
    frames: options.FramesArgument,
    out: Annotated[
        list[Path] | None,
        typer.Option(
            metavar="FILE", help="The fixes, as .csv, .geojson, .kml, .kmz or .gpx. May be repeated."
        ),
    ] = None,
    geotag: Annotated[
        Path | None,
        typer.Option(metavar="FOLDER", help="Write copies of the photos with the positions found."),
    ] = None,
    report: ReportOption = None,
    autopilot_log: AutopilotLogOption = None,
    log_offset: LogOffsetOption = None,
    camera: options.CameraOption = None,
    mount: options.MountOption = None,
    calibration: options.CalibrationOption = None,
    method: options.MethodOption = "dense",
    height: options.HeightOption = None,
    hfov: options.HfovOption = None,
    takeoff_elevation: options.TakeoffElevationOption = None,
    gps_prior: options.GpsPriorOption = None,
    fps: options.FpsOption = 5.0,
    causal: options.CausalOption = False,
) -> None:
    """Find where each frame was taken, or say why not."""
    from mapprep.mission.placing.placing import Targets, place
    from mapprep.mission.replay.replaying import ReplayOptions
    from mapprep.onboard.frames import FrameDefaults

    if not (out or geotag or report):
        raise UsageError(
            "Say where the result is to go: --out fixes.csv, --geotag FOLDER or --report FILE.html."
        )
    replayed = ReplayOptions(
        method=method,
        camera=options.camera_of(camera),
        calibration=options.calibration_of(calibration),
        defaults=FrameDefaults(height, hfov, gps_prior, options.mount_of(mount), fps),
        takeoff_elevation_m=takeoff_elevation,
        autopilot_log=autopilot_log,
        log_offset_s=log_offset,
    )
    with progress_bars() as on_progress:
        placed = place(map_path, frames, Targets(out or (), report, geotag), replayed, causal, on_progress)
    for line in summary_lines(placed.located):
        show(line)
    for line in (*placed.notes, *(f"Disputed: {one}" for one in placed.disputes)):
        show(f"  {line}")
    for path in filter(None, (*(out or ()), report, geotag)):
        show(f"Wrote {path}")
    if placed.failure:
        raise MapprepError(placed.failure)
