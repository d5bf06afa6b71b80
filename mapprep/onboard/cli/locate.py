"""`locate`."""

import statistics
from collections import Counter
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from . import options
from .display import progress_bars, show

if TYPE_CHECKING:
    from ..navigation.fixes_table import LocatedFrame

_REASONS_SHOWN = 3


def locate(
    map_path: options.MapArgument,
    frames: options.FramesArgument,
    out: Annotated[Path, typer.Option(metavar="FIXES.csv", help="The fixes table: a row for every frame.")],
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
    from ..frames import FrameDefaults
    from ..navigation import locating

    with progress_bars() as on_progress:
        located = locating.locate(
            map_path,
            frames,
            out,
            method=method,
            camera=options.camera_of(camera),
            calibration=options.calibration_of(calibration),
            defaults=FrameDefaults(height, hfov, gps_prior, options.mount_of(mount), fps),
            takeoff_elevation_m=takeoff_elevation,
            on_progress=partial(on_progress, "Locating"),
            causal=causal,
        )
    for line in summary_lines(located):
        show(line)
    show(f"Wrote {out}")


def summary_lines(located: list["LocatedFrame"]) -> Iterator[str]:
    from ..navigation.contradictions import contradiction_lines
    from ..navigation.fix import Fix

    fixes = [row.result for row in located if isinstance(row.result, Fix)]
    sigmas_m = [fix.sigma_m for fix in fixes]
    reasons = Counter(row.reason.partition(" (")[0] for row in located if row.reason)
    uncertainty = f", median sigma {statistics.median(sigmas_m):.1f} m" if sigmas_m else ""
    time_ms = statistics.median(row.time_ms for row in located)
    yield f"Located {len(sigmas_m)} of {len(located)} frames{uncertainty}, median {time_ms:.0f} ms a frame."
    shown = reasons.most_common(_REASONS_SHOWN)
    yield from (f"  No fix for {count}: {reason}" for reason, count in shown)
    if others := reasons.total() - sum(count for _, count in shown):
        yield f"  No fix for {others} more: see the table's reason column"
    yield from (f"  {line}" for line in contradiction_lines(fixes))
