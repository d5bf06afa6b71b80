"""`mapprep verify`."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from rich.filesize import decimal

import mapprep
from mapprep.cli.maps import JsonOption
from mapprep.mission import outputs
from mapprep.onboard.cli import options
from mapprep.onboard.cli.display import progress_bars, show, show_problems, show_rows
from mapprep.onboard.drafts import write_whole
from mapprep.onboard.errors import UsageError

if TYPE_CHECKING:
    from mapprep.mission.verification.verifying import Verification
    from mapprep.onboard.store.integrity import Integrity

_FINDINGS_SHOWN = 20

ReportOption = Annotated[
    Path | None, typer.Option(metavar="FILE.html", help="Write a page with the map, which works offline.")
]


def verify(
    map_path: options.MapArgument,
    route: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A flight plan or a line, to fly in simulation.")
    ] = None,
    own_route: Annotated[
        bool, typer.Option("--own-route", help="Fly the route that the map carries.")
    ] = False,
    camera: options.CameraOption = None,
    mount: options.MountOption = None,
    night: Annotated[
        bool | None,
        typer.Option(
            "--night/--day", help="At night the camera is thermal. Default: night for a thermal one."
        ),
    ] = None,
    height: Annotated[
        float | None, typer.Option(metavar="METRES", help="Above the ground. Default: the plan's, or 120.")
    ] = None,
    speed: Annotated[
        float | None, typer.Option(metavar="M/S", help="Over the ground. Default: the plan's slowest, or 10.")
    ] = None,
    max_gap: Annotated[
        str, typer.Option(metavar="LENGTH", help="The longest stretch without a fix, such as 300m or 20s.")
    ] = "30s",
    max_height: Annotated[
        float, typer.Option(metavar="METRES", help="No advice is to fly higher than this.")
    ] = 120.0,
    cold: Annotated[bool, typer.Option("--cold", help="Start the flight with no known position.")] = False,
    against: Annotated[
        list[str] | None, typer.Option(metavar="SOURCE", help="Make the views from imagery of another date.")
    ] = None,
    report: ReportOption = None,
    geojson: Annotated[
        Path | None,
        typer.Option(metavar="FILE.geojson", help="Write the route, rating and findings for a GIS."),
    ] = None,
    as_json: JsonOption = False,
    integrity_only: Annotated[
        bool, typer.Option("--integrity-only", help="Check the files and stop.")
    ] = False,
) -> None:
    """Check a map's files, then predict where it will give fixes: along a route, or everywhere."""
    if integrity_only:
        if route or own_route or camera or night or cold or against or report or geojson:
            raise UsageError("--integrity-only checks no flight and writes no report. Leave it or them out.")
        _finish(map_path, _checked(map_path), None, as_json)

    from mapprep.mission.report import pages
    from mapprep.mission.verification.documents import as_geojson
    from mapprep.mission.verification.verifying import FlightOptions, verify_flight

    chosen = options.camera_of(camera), options.mount_of(mount)
    flight = FlightOptions(
        route, own_route, *chosen, night, height, speed, max_gap, against or (), max_height, cold
    )
    outputs.check_outputs(map_path, {outputs.REPORT: report, outputs.GEOJSON: geojson})
    integrity, result = _checked(map_path), None
    if integrity.ok:
        with progress_bars() as on_progress:
            result = verify_flight(map_path, flight, on_progress)
    # Written for a damaged map too, so that no earlier "pass" is left standing.
    if report:
        page = pages.verification_page(result) if result else pages.damage_page(map_path.name, integrity)
        write_whole(report, page)
    if geojson:
        write_whole(geojson, json.dumps(as_geojson(result)).encode())
    _finish(map_path, integrity, result, as_json, report, geojson)


def _checked(map_path: Path) -> "Integrity":
    with progress_bars() as on_progress:
        return mapprep.verify(map_path, on_progress)


def _finish(
    map_path: Path,
    integrity: "Integrity",
    result: "Verification | None",
    as_json: bool,
    *written: Path | None,
) -> None:
    verdict = result.verdict if result else "intact" if integrity.ok else "fail"
    is_ok = result.is_ok if result else integrity.ok
    if as_json:
        document = {"ok": is_ok, "verdict": verdict, **asdict(integrity)}
        if result:
            from mapprep.mission.verification import documents

            document |= documents.as_json(result)
        typer.echo(json.dumps(document, indent=2))
    else:
        if result:
            _show_verification(result)
        _show_integrity(map_path, integrity)
        for path in filter(None, written):
            show(f"Wrote {path}")
    raise typer.Exit(0 if is_ok else 1)


def _show_verification(result: "Verification") -> None:
    from mapprep.mission.verification import account

    show(f"{result.verdict.upper()}. {account.headline(result)}")
    show_rows(account.rows(result))
    for finding in result.findings[:_FINDINGS_SHOWN]:
        show_rows([(finding.severity.capitalize(), finding.message), ("", finding.advice)])
    if len(result.findings) > _FINDINGS_SHOWN:
        show(f"  and {len(result.findings) - _FINDINGS_SHOWN} more, which --json and --report list")
    show_rows(("Note", note) for note in account.notes(result))


def _show_integrity(map_path: Path, integrity: "Integrity") -> None:
    if integrity.ok:
        show(f"{map_path} is intact: {integrity.files} files, {decimal(integrity.total_bytes)}.")
        show_rows([("Digest", str(integrity.digest))])
        return
    show(f"{map_path} is DAMAGED. Copy it again or rebuild it; a foreign file need only be moved out.")
    show_problems(integrity.problems)
