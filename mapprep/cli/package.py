"""`mapprep package`."""

from pathlib import Path
from typing import Annotated

import typer

import mapprep
from mapprep.cli.maps import RouteOnlyOption
from mapprep.onboard.cli.display import progress_bars, show, show_rows
from mapprep.onboard.cli.options import calibration_of
from mapprep.onboard.errors import UsageError


def package(
    region: Annotated[str, typer.Argument(metavar="REGION.zarr", help="A finished region.")],
    out: Annotated[Path, typer.Option(metavar="MISSION.zip", help="The package to write.")],
    route: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="Keep only the ground that this flight plan or area needs."),
    ] = None,
    max_size: Annotated[
        str | None, typer.Option(metavar="SIZE", help="Such as 200MB. The least useful data goes first.")
    ] = None,
    camera: Annotated[
        str | None,
        typer.Option(
            metavar="PRESET|DEGREES|FILE", help="The camera to fly with; with --route it chooses the levels."
        ),
    ] = None,
    mount: Annotated[
        str | None,
        typer.Option(metavar="[gimbal,]PITCH[,YAW[,ROLL]]", help="Where it points; -90 is straight down."),
    ] = None,
    calibration: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Corrections saved by mapprep evaluate.")
    ] = None,
    height: Annotated[
        float | None, typer.Option(metavar="METRES", help="Flight height; by default the plan's.")
    ] = None,
    margin: Annotated[
        float | None, typer.Option(metavar="METRES", help="Beside the camera's footprint; 100 by default.")
    ] = None,
    route_only: RouteOnlyOption = False,
    keep: Annotated[
        list[str] | None,
        typer.Option(
            metavar="LAYER",
            help="Also colour, keypoints, global_descriptors, normalized, super_resolved or precision.",
        ),
    ] = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace a file that is not a package.")
    ] = False,
) -> None:
    """Pack what a flight needs of a region into one verified file, which is read without unpacking."""
    from mapprep.cli.summary import summary_rows
    from mapprep.onboard.frames.camera_files import resolve_camera

    if mount and not camera:
        raise UsageError("--mount says where a camera points. Name the camera with --camera.")
    with progress_bars() as on_progress:
        packaged = mapprep.package(
            region,
            out,
            route=route,
            max_size=max_size,
            camera=resolve_camera(camera, mount) if camera else None,
            calibration=calibration_of(calibration),
            height_m=height,
            margin_m=margin,
            route_only=route_only,
            keep=[layer.strip() for layers in keep or () for layer in layers.split(",")],
            overwrite=overwrite,
            on_progress=on_progress,
        )
    show(f"Wrote and verified {out}")
    notes = (("Note", note) for note in packaged.notes)
    show_rows([*summary_rows(packaged.metadata, packaged.size_bytes), *notes, ("Digest", packaged.digest)])
