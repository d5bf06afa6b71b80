"""`check`."""

import json
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from rich.filesize import decimal

from ..errors import UsageError
from . import options
from .display import progress_bars, show, show_problems, show_rows

if TYPE_CHECKING:
    from ..frames.camera import Camera
    from ..navigation.self_test import SelfTest

_SLOWEST_TRACKING_MS = 400  # any slower, and a position is over a second old before the next one comes

Document = dict[str, Any]


def check(
    map_path: Annotated[Path | None, typer.Argument(metavar="[MAP]", help="A region or a package.")] = None,
    link: Annotated[str | None, typer.Option(metavar="ADDRESS", help=options.LINK_HELP)] = None,
    serial: Annotated[
        int | None, typer.Option(min=0, max=9, help="The n of ArduPilot's SERIALn that the link is on.")
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="For the parameters to change: .param for Mission Planner, .params for QGroundControl. "
            "Default: mapprep.param, or for PX4 mapprep.params.",
        ),
    ] = None,
    sensor_id: options.SensorIdOption = 1,
    system_id: options.SystemIdOption = None,
    video: Annotated[str | None, typer.Option(metavar="SOURCE", help=options.VIDEO_HELP)] = None,
    camera: options.CameraOption = None,
    log: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="One flight's log, to estimate the latency from.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the result as JSON.")] = False,
) -> None:
    """Check a package, the autopilot, the camera or a flight's latency on this computer. Nothing is set."""
    if not (map_path or link or video or log):
        raise UsageError("Give a map, --link, --video or --log to check.")
    if out and out.suffix not in (".param", ".params"):
        raise UsageError("--out must end in .param, for Mission Planner, or .params, for QGroundControl.")
    document, packaged = _check_map(map_path, as_json) if map_path else (dict[str, Any](ok=True), None)
    if link:
        document["link"] = _check_link(link, system_id, sensor_id, serial, out, as_json)
    if video:
        document["video"] = _check_video(video, options.camera_of(camera) or packaged, as_json)
    if log:
        document["latency"] = _check_latency(log, as_json)
    document["ok"] &= not any(document[part]["problems"] for part in ("link", "video") if part in document)
    if as_json:
        typer.echo(json.dumps(document, indent=2))
    raise typer.Exit(0 if document["ok"] else 1)


def _check_map(map_path: Path, is_quiet: bool) -> tuple[Document, "Camera | None"]:
    from ..navigation.navigator import open_navigator
    from ..navigation.self_test import self_test
    from ..store.integrity import verify

    camera = test = None
    with progress_bars() as on_progress:
        integrity = verify(map_path, on_progress)
        if integrity.ok:
            on_progress("Timing the matcher", 0, 1)
            with open_navigator(map_path) as navigator:
                camera, test = navigator.camera, self_test(navigator)
    ok = bool(test and test.located and not test.misplaced)
    if test is None and not is_quiet:
        show(f"{map_path} is DAMAGED. Copy it again.")
        show_problems(integrity.problems)
    elif test and not is_quiet:
        verdict = (
            "the matcher works on it" if ok else "the matcher FAILS on it; run mapprep verify to see why"
        )
        show(f"{map_path} is intact ({decimal(integrity.total_bytes)}), and {verdict}.")
        show_rows([("Digest", str(integrity.digest)), *_rows(camera, test)])
    found = {"camera": camera and camera.model_dump(), "self_test": test and asdict(test)}
    return {"ok": ok, **asdict(integrity), **found}, camera


def _check_link(
    link: str, system_id: int | None, sensor_id: int, serial: int | None, out: Path | None, is_quiet: bool
) -> Document:
    from ..flight.inspection import inspect_link
    from ..flight.parameters import write_parameters

    report = inspect_link(link, system_id, sensor_id, serial)
    is_px4 = report.firmware == "px4"
    out = (out or Path("mapprep.params" if is_px4 else "mapprep.param")) if report.changes else None
    if not is_quiet:
        name = f"{'PX4' if is_px4 else 'ArduPilot'} {report.version or 'of an unknown version'}"
        show(f"{name}, system {report.system_id}, is {'NOT ' * bool(report.problems)}set up for mapprep.")
        rates = ", ".join(f"{kind} {hz:.0f} Hz" for kind, hz in report.rates_hz.items() if hz)
        show_rows([("Messages", rates or "none that fly reads")])
        show_problems(report.problems)
    if out:
        write_parameters(out, report.changes, report.parameters, report.system_id)
        if not is_quiet:
            show(f"Wrote {out}. Load it in the ground station, restart the autopilot, and check again.")
    return asdict(report) | {"file": out and str(out)}


def _check_video(video: str, camera: "Camera | None", is_quiet: bool) -> Document:
    from ..flight.inspection import inspect_video

    report = inspect_video(video, camera)
    if not is_quiet:
        show(f"The camera gives {report.width_px} x {report.height_px} pixels at {report.fps:.1f} fps.")
        show_problems(report.problems)
    return asdict(report)


def _check_latency(log: Path, is_quiet: bool) -> Document:
    from ..flight.latency import estimate_latency

    latency = estimate_latency(log)
    if not is_quiet:
        advice = f"Add {latency.missed_s:.2f} s to the --latency of that flight"
        if latency.flown_s is not None:
            advice = f"Use --latency {max(0.0, latency.flown_s + latency.missed_s):.2f}"
        show(f"{advice}. The estimate's sigma is {latency.sigma_s:.3f} s.")
    return asdict(latency)


def _rows(camera: "Camera | None", test: "SelfTest") -> Iterator[tuple[str, str]]:
    yield (
        "Camera",
        f"{camera.name}, {camera.hfov_deg:.1f} degrees across" if camera else "none; fly needs --camera",
    )
    yield (
        "Self-test",
        f"{test.located} of {test.views} views cut from the map located, {test.misplaced} misplaced",
    )
    yield "Search", f"{test.search_ms:.0f} ms for the whole map"
    if test.tracking_ms is not None:
        too_slow = "; TOO SLOW for a steady position" if test.tracking_ms > _SLOWEST_TRACKING_MS else ""
        yield (
            "Tracking",
            f"{test.tracking_ms:.0f} ms a frame, {1000 / test.tracking_ms:.1f} a second{too_slow}",
        )
