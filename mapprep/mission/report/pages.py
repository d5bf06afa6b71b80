"""Filling the templates. Everything that comes from a file is escaped, and the page may load nothing."""

import base64
import hashlib
from collections.abc import Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from mapprep.mission.evaluation import account as evaluation_account
from mapprep.mission.evaluation.evaluating import Evaluation
from mapprep.mission.evaluation.remedies import causes_of
from mapprep.mission.evaluation.scoring import ScoredFrame
from mapprep.mission.report.pictures import frame_picture, map_blocks
from mapprep.mission.verification import account as verification_account
from mapprep.mission.verification.documents import route_pieces
from mapprep.mission.verification.simulator import Trial
from mapprep.mission.verification.verifying import Verification
from mapprep.onboard.errors import UnreadableFrameError
from mapprep.onboard.frames import FrameLoader
from mapprep.onboard.navigation.fix import Fix, NoFix
from mapprep.onboard.store.integrity import Integrity, OnProgress, ignore_progress
from mapprep.onboard.store.plane import MapPlane
from mapprep.onboard.store.reader import StoredMap, open_map

MOST_FRAME_PICTURES = 1000  # about 30 kB each

_TEMPLATES = files(__package__) / "templates"


@dataclass(frozen=True)
class _Card:
    title: str
    outcome: str
    text: str
    picture: str | None
    point_m: Sequence[float] | None


def damage_page(map_name: str, integrity: Integrity) -> bytes:
    return _render("damage.html", name=map_name, problems=integrity.problems)


def verification_page(result: Verification) -> bytes:
    flight, plane = result.flight, result.plane
    with open_map(result.map_path) as stored:
        cards = [
            _trial_card(stored, plane, trial, grey) for trial, grey in (flight.samples if flight else ())
        ]
        return _render(
            "verify.html",
            **_map_values(stored, plane, np.concatenate(flight.route.paths)[:, :2] if flight else None),
            result=result,
            headline=verification_account.headline(result),
            rows=list(verification_account.rows(result)),
            notes=list(verification_account.notes(result)),
            pieces=list(route_pieces(flight)) if flight else [],
            cards=cards,
            other_sources=result.against,
        )


def _trial_card(stored: StoredMap, plane: MapPlane, trial: Trial, grey: np.ndarray) -> _Card:
    result = trial.result
    if isinstance(result, Fix):
        witness = f"{result.inliers} matches" if result.inliers else "confirmed by the track"
        text = f"{trial.error_m:.1f} m off, {witness}"
    else:
        text = f"{result.reason}; {trial.ground.words}"
    picture = frame_picture(stored, plane, grey, result if isinstance(result, Fix) else None)
    return _Card(
        f"At {trial.station.along_m / 1000:.2f} km", trial.outcome, text, picture, trial.station.point_m
    )


def evaluation_page(result: Evaluation, on_progress: OnProgress = ignore_progress) -> bytes:
    with open_map(result.map_path) as stored, closing(FrameLoader()) as loader:
        plane = MapPlane(stored.levels[0].grid)

        def on_plane(place: tuple[float, float] | None) -> list[float] | None:
            return plane.from_lon_lat(np.array(place)).tolist() if place else None

        truths_m = [on_plane(frame.truth.lon_lat_deg if frame.truth else None) for frame in result.frames]
        fixes_m = [on_plane(frame.lon_lat_deg) for frame in result.frames]
        fixes = [one for frame in result.frames if isinstance(one := frame.located.result, Fix)]
        pictured, cards = _pictured(result.frames), []
        for number, frame in enumerate(result.frames):
            picture = _picture(stored, plane, loader, frame) if number in pictured else None
            point_m = fixes_m[number] or truths_m[number]
            outcome = (
                "disputed" if frame.is_disputed else frame.outcome if result.truth_name else _unjudged(frame)
            )
            cards.append(
                _Card(frame.located.frame.name, outcome, _frame_text(frame, result), picture, point_m)
            )
            on_progress("Drawing the frames", number + 1, len(result.frames))
        shown_m = np.reshape([point for point in truths_m + fixes_m if point], (-1, 2))
        shown_m = shown_m[(np.abs(shown_m - plane.size_m / 2) < 2 * plane.size_m.max()).all(axis=1)]
        return _render(
            "evaluate.html",
            **_map_values(stored, plane, shown_m if len(shown_m) else None),
            result=result,
            headline=evaluation_account.headline(result),
            rows=list(evaluation_account.rows(result)),
            constants=list(evaluation_account.constant_rows(result.constants)) if result.constants else [],
            notes=list(evaluation_account.notes(result)),
            marks=list(zip(cards, truths_m, fixes_m, strict=True)),
            true_track=_track(result.frames, truths_m),
            found_track=_track(result.frames, fixes_m),
            cards=cards,
            causes=list(causes_of([frame.located for frame in result.frames])),
            footprints=[plane.from_lon_lat(fix.footprint_lon_lat) for fix in fixes],
            pictured=len(pictured),
        )


def _unjudged(frame: ScoredFrame) -> str:
    return "fix" if frame.outcome == "unchecked" else frame.outcome


def _pictured(frames: Sequence[ScoredFrame]) -> set[int]:
    wrong = sorted((frame.is_disputed, n) for n, frame in enumerate(frames) if frame.outcome == "wrong")
    wrong = wrong[: MOST_FRAME_PICTURES // 2]
    count = len(frames) if len(frames) <= MOST_FRAME_PICTURES else MOST_FRAME_PICTURES - len(wrong)
    return {
        *(number for _, number in wrong),
        *np.linspace(0, len(frames) - 1, count).round().astype(int).tolist(),
    }


def _picture(stored: StoredMap, plane: MapPlane, loader: FrameLoader, frame: ScoredFrame) -> str | None:
    result = frame.located.result
    try:
        grey = loader.load(frame.located.frame)
    except UnreadableFrameError:  # its card says why
        return None
    return frame_picture(stored, plane, grey, result if isinstance(result, Fix) else None)


def _frame_text(frame: ScoredFrame, flight: Evaluation) -> str:
    result = frame.located.result
    if isinstance(result, NoFix):
        return result.reason
    unmeasured = (
        "the frame is off the map" if frame.truth and not frame.truth.lon_lat_deg else "error unknown"
    )
    error = unmeasured if frame.error_m is None else f"{frame.error_m:.1f} m off"
    if flight.truth_name is None:
        error = f"{result.lat_deg:.6f}, {result.lon_deg:.6f}"
    spread = (
        f"accuracy {result.accuracy_m:.1f}"
        if isinstance(result, Fix) and not flight.truth_name
        else f"sigma {result.sigma_m:.1f}"
    )
    more = result.reason if not isinstance(result, Fix) else f"confirmed by the {result.confirmed_by}"
    more += f", {result.inliers} matches" if isinstance(result, Fix) and result.inliers else ""
    return f"{error}, {spread} m, {more}, {frame.located.time_ms:.0f} ms"


def _track(frames: Sequence[ScoredFrame], points_m: Sequence[list[float] | None]) -> str:
    """An SVG path, lifted wherever a frame has no point. Unrelated frames would only give a scribble."""
    known_m = np.reshape([point for point in points_m if point], (-1, 2))
    steps_m = np.linalg.norm(np.diff(known_m, axis=0), axis=1)
    if len(steps_m) and np.median(steps_m) > 0.3 * np.ptp(known_m, axis=0).max() and len(steps_m) > 8:
        return ""
    commands = []
    for number, point in enumerate(points_m):
        follows = number and points_m[number - 1]
        same_source = frames[number - 1].located.frame.source == frames[number].located.frame.source
        if point:
            commands.append(f"{'L' if follows and same_source else 'M'}{_points([point])}")
    return "".join(commands)


def _map_values(stored: StoredMap, plane: MapPlane, shown_m: np.ndarray | None) -> dict[str, Any]:
    first_m, last_m = (
        (np.zeros(2), plane.size_m) if shown_m is None else (shown_m.min(axis=0), shown_m.max(axis=0))
    )
    margin_m = 0 if shown_m is None else max(120.0, 0.08 * (last_m - first_m).max())
    terrain = stored.metadata.terrain
    return {
        "name": Path(stored.files.path).resolve().name,
        "metadata": stored.metadata,
        "digest": stored.files.manifest.digest,
        "size_m": plane.size_m.tolist(),
        "view_m": [*(first_m - margin_m).tolist(), *(last_m - first_m + 2 * margin_m).tolist()],
        "blocks": list(map_blocks(stored)),
        "sources": [*stored.metadata.provenance.sources, *(terrain.sources if terrain else ())],
    }


def _points(points_m: Iterable[Sequence[float]]) -> str:
    return " ".join(f"{x:.1f},{y:.1f}" for x, y, *_ in points_m)


def _render(template: str, **values: Any) -> bytes:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["points"] = _points
    script, style = ((_TEMPLATES / name).read_text(encoding="utf-8") for name in ("viewer.js", "page.css"))
    script_hash = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    page = environment.get_template(template).render(
        script=script, style=style, script_hash=script_hash, **values
    )
    return page.encode(errors="backslashreplace")
