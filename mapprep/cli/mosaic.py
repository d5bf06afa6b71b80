"""`mapprep mosaic`."""

from pathlib import Path
from typing import Annotated

import typer

import mapprep
from mapprep.cli.locate import AutopilotLogOption, LogOffsetOption
from mapprep.cli.maps import OverwriteOption
from mapprep.onboard.cli import options
from mapprep.onboard.cli.display import progress_bars, show, show_rows
from mapprep.onboard.cli.locate import summary_lines

_GAPS_SHOWN = 5


def mosaic(
    map_path: options.MapArgument,
    frames: options.FramesArgument,
    out: Annotated[Path, typer.Option(metavar="FILE.tif", help="The Cloud Optimized GeoTIFF to write.")],
    gsd: Annotated[
        float | None,
        typer.Option(
            metavar="METRES", help="The pixel's size. Default: the frames' own, up to 1,280 across one."
        ),
    ] = None,
    pairs: Annotated[
        Path | None,
        typer.Option(metavar="FOLDER", help="Also write squares of a thermal mosaic and the map, for train."),
    ] = None,
    overwrite: OverwriteOption = False,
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
    """Lay a flight's frames onto the ground, as a picture of it and as a map for the next flight."""
    from mapprep.onboard.frames import FrameDefaults

    with progress_bars() as on_progress:
        made = mapprep.mosaic(
            map_path,
            frames,
            out,
            gsd_m=gsd,
            pairs=pairs,
            overwrite=overwrite,
            method=method,
            camera=options.camera_of(camera),
            calibration=options.calibration_of(calibration),
            defaults=FrameDefaults(height, hfov, gps_prior, options.mount_of(mount), fps),
            takeoff_elevation_m=takeoff_elevation,
            autopilot_log=autopilot_log,
            log_offset_s=log_offset,
            on_progress=on_progress,
        )
    for line in (*summary_lines(made.located), *(f"  {note}" for note in made.notes)):
        show(line)
    show(f"Wrote {out}: {made.grid.width_px} x {made.grid.height_px} pixels of {made.grid.gsd_m:g} m")
    rows = [
        ("Frames", f"{made.laid} laid, {made.tied} of them matched with a neighbour"),
        ("Covered", f"{made.covered_m2 / 1e4:.2f} ha"),
        *(
            ("Missed", f"{gap.area_m2:.0f} m² at {gap.lat_deg:.6f}, {gap.lon_deg:.6f}")
            for gap in made.gaps[:_GAPS_SHOWN]
        ),
        ("Accuracy", f"{made.accuracy_m:.1f} m, with the map's own error"),
    ]
    show_rows(rows + [("Pairs", f"{made.pairs} in {pairs}")] * bool(pairs))
