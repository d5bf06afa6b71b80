"""`mapprep evaluate`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from mapprep.cli.locate import AutopilotLogOption, LogOffsetOption
from mapprep.cli.maps import JsonOption
from mapprep.cli.verify import ReportOption
from mapprep.mission import outputs
from mapprep.onboard.cli import options
from mapprep.onboard.cli.display import progress_bars, show, show_rows
from mapprep.onboard.drafts import write_whole
from mapprep.onboard.errors import MapprepError


def evaluate(
    map_path: options.MapArgument,
    frames: options.FramesArgument,
    truth: Annotated[
        Path | None,
        typer.Option(
            metavar="TRUTH.csv", help="file or time_s, lat, lon. Default: the frames' GPS positions."
        ),
    ] = None,
    tolerance: Annotated[
        float | None,
        typer.Option(metavar="METRES", help="A fix farther off is wrong. Default: the table's, or 30."),
    ] = None,
    centre: Annotated[
        bool, typer.Option("--centre", help="The truth is the ground at the image's centre, not the camera.")
    ] = False,
    report: ReportOption = None,
    save_calibration: Annotated[
        Path | None, typer.Option(metavar="FILE.json", help="Write the corrections, for locate and package.")
    ] = None,
    as_json: JsonOption = False,
    smoothed: Annotated[
        bool,
        typer.Option("--smoothed", help="Score the track that locate gives, which uses later frames too."),
    ] = False,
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
) -> None:
    """Replay a flight against its true positions, and measure what was constant over it."""
    from mapprep.mission.evaluation import account, evaluating
    from mapprep.mission.report.pages import evaluation_page
    from mapprep.onboard.frames import FrameDefaults

    outputs.check_outputs(map_path, {outputs.REPORT: report, outputs.CALIBRATION: save_calibration})
    with progress_bars() as on_progress:
        result = evaluating.evaluate(
            map_path,
            frames,
            truth,
            tolerance_m=tolerance,
            of_centre=centre,
            method=method,
            camera=options.camera_of(camera),
            calibration=options.calibration_of(calibration),
            defaults=FrameDefaults(height, hfov, gps_prior, options.mount_of(mount), fps),
            takeoff_elevation_m=takeoff_elevation,
            on_progress=on_progress,
            smoothed=smoothed,
            autopilot_log=autopilot_log,
            log_offset_s=log_offset,
        )
        if report:
            write_whole(report, evaluation_page(result, on_progress))
    if save_calibration and result.constants:
        write_whole(save_calibration, result.constants.calibration.to_bytes())

    if as_json:
        typer.echo(json.dumps(account.as_json(result), indent=2))
    else:
        show(account.headline(result))
        show_rows(account.rows(result))
        if result.constants:
            show(f"Constant over the flight, from {result.constants.frames} fixes:")
            show_rows(account.constant_rows(result.constants))
        show_rows(("Note", note) for note in account.notes(result))
        for path in filter(None, (report, result.constants and save_calibration)):
            show(f"Wrote {path}")
    if save_calibration and not result.constants:
        raise MapprepError(f"{save_calibration} was not written: {account.NO_CALIBRATION}.")
