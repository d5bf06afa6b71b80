"""`check`."""

import json
from collections.abc import Iterator
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer
from rich.filesize import decimal

from . import options
from .display import progress_bars, show, show_problems, show_rows

if TYPE_CHECKING:
    from ..frames.camera import Camera
    from ..navigation.self_test import SelfTest

_SLOWEST_TRACKING_MS = 400  # any slower, and a position is over a second old before the next one comes


def check(
    map_path: options.MapArgument,
    as_json: Annotated[bool, typer.Option("--json", help="Print the result as JSON.")] = False,
) -> None:
    """Verify a package on this computer, and time the matcher on it."""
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
    if as_json:
        found = {"camera": camera and camera.model_dump(), "self_test": test and asdict(test)}
        typer.echo(json.dumps({"ok": ok, **asdict(integrity), **found}, indent=2))
    elif test is None:
        show(f"{map_path} is DAMAGED. Copy it again.")
        show_problems(integrity.problems)
    else:
        verdict = (
            "the matcher works on it" if ok else "the matcher FAILS on it; run mapprep verify to see why"
        )
        show(f"{map_path} is intact ({decimal(integrity.total_bytes)}), and {verdict}.")
        show_rows([("Digest", str(integrity.digest)), *_rows(camera, test)])
    raise typer.Exit(0 if ok else 1)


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
