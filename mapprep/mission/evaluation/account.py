"""An evaluation in words, for the terminal and the report, and as JSON."""

import statistics
from collections.abc import Iterator
from dataclasses import asdict
from itertools import islice
from typing import Any

from mapprep.mission.evaluation.calibrating import LEAST_FRAMES, Constant, FlightConstants
from mapprep.mission.evaluation.evaluating import Evaluation
from mapprep.mission.evaluation.remedies import causes_of
from mapprep.mission.evaluation.scoring import ScoredFrame, measure
from mapprep.mission.wording import SummaryRow, percent
from mapprep.onboard.navigation.contradictions import contradiction_lines
from mapprep.onboard.navigation.fix import Fix, NoFix

NO_CALIBRATION = f"that needs {LEAST_FRAMES} fixes with the camera's true position"

_REASONS_LISTED = 3


def headline(result: Evaluation) -> str:
    metrics = result.metrics
    if result.truth_name is None:
        return f"Located {metrics.fixes} of {metrics.frames} frames."
    found, count = f"Found {metrics.found} of {metrics.on_map} frames", metrics.wrong - metrics.disputed
    wrong = {0: "no wrong fix", 1: "1 wrong fix"}.get(count, f"{count} wrong fixes")
    if metrics.disputed:
        return (
            f"{found}. {metrics.disputed} more fixes are far from the recorded track where GNSS is "
            f"likelier to be at fault, and cannot be checked. Elsewhere: {wrong}."
        )
    median = f" The median error is {metrics.errors.median_m:.1f} m." if metrics.errors else ""
    return f"{found}, with {wrong}.{median}"


def rows(result: Evaluation) -> Iterator[SummaryRow]:
    metrics, located = result.metrics, [frame.located for frame in result.frames]
    if result.truth_name:
        yield from _error_rows(result)
    elif accuracies_m := [row.result.accuracy_m for row in located if isinstance(row.result, Fix)]:
        spread = f"median {statistics.median(accuracies_m):.1f} m, worst {max(accuracies_m):.1f} m"
        yield "Accuracy", f"{spread}: one standard deviation, with the map's own error"
    yield from (("Disputed", str(dispute)) for dispute in result.disputes)
    if metrics.carried:
        worst_m = metrics.carried_max_error_m
        worst = "" if worst_m is None else f", at most {worst_m:.1f} m off"
        yield "Carried", f"{metrics.carried} positions, which are not fixes{worst}"
    yield from (
        ("No fix", f"{one.frames}: {one.reason}") for one in islice(causes_of(located), _REASONS_LISTED)
    )
    yield "Time", f"median {metrics.median_ms:.0f} ms a frame, 95th percentile {metrics.p95_ms:.0f} ms"


def _error_rows(result: Evaluation) -> Iterator[SummaryRow]:
    metrics = result.metrics
    counts = (
        (metrics.on_map, "with a true position"),
        (metrics.off_map, "marked as off the map"),
        (metrics.frames - metrics.on_map - metrics.off_map, "without truth"),
    )
    yield "Frames", ", ".join(f"{count} {kind}" for count, kind in counts if count)
    yield "Truth", f"{result.truth_name}, for the {'image centre' if result.of_centre else 'camera'}"
    if metrics.success_rate is not None:
        yield "Success", f"{percent(metrics.success_rate)} of the frames with a true position got a fix"
    if errors := metrics.errors:
        low_m, high_m = errors.ci95_m
        interval = f"95 % interval {low_m:.2f} to {high_m:.2f} m"
        yield "Mean error", f"{errors.mean_m:.2f} m ({interval}), standard deviation {errors.std_m:.2f} m"
        yield (
            "Spread",
            f"median {errors.median_m:.2f} m, 95th percentile {errors.p95_m:.2f} m, "
            f"maximum {errors.max_m:.2f} m",
        )
    if sigma := metrics.sigma:
        shares = ", ".join(map(percent, sigma.within))
        yield (
            "Sigma",
            (
                f"median {sigma.median_sigma_m:.2f} m; {shares} of errors within 1, 2, 3 sigma "
                f"({percent(sigma.within_without_offset[2])} within 3 once their constant part is removed)"
            ),
        )
    undoubted = [frame for frame in result.frames if not frame.is_truth_doubted]
    if 0 < len(undoubted) < len(result.frames) and (errors := measure(undoubted).errors):
        yield "Undisputed", f"median {errors.median_m:.2f} m, maximum {errors.max_m:.2f} m"


def constant_rows(constants: FlightConstants) -> Iterator[SummaryRow]:
    def text(estimate: Constant, *templates: str) -> str:
        parts = zip(templates, estimate.values, estimate.sigmas, strict=True)
        written = ", ".join(template.format(value, sigma) for template, value, sigma in parts)
        return written if estimate.is_saved else f"{written} (not corrected)"

    yield "Map offset", text(constants.map_offset_m, "{:+.1f} ± {:.1f} m east", "{:+.1f} ± {:.1f} m north")
    if constants.heading_bias_deg:
        yield "Heading", text(constants.heading_bias_deg, "reads {:+.1f} ± {:.1f} degrees")
    yield "Tilt", text(constants.tilt_deg, "{:+.1f} ± {:.1f} degrees in pitch", "{:+.1f} ± {:.1f} in roll")
    if constants.footprint_scale and constants.hfov_deg:
        angles = "{1:.1f} degrees for the stated {0:.1f}".format(*constants.hfov_deg)
        yield (
            "Lens",
            text(constants.footprint_scale, angles + ": the footprint is {:.3f} ± {:.3f} times as wide"),
        )


def notes(result: Evaluation) -> Iterator[str]:
    yield from result.notes
    if result.truth_name is None:
        results = (frame.located.result for frame in result.frames)
        yield from contradiction_lines([one for one in results if isinstance(one, Fix)])
        return
    if any(dispute.blamed != "map" for dispute in result.disputes):
        yield "Disputed stretches count in every figure but the constants."
    if result.metrics.on_map and not result.truth_on_map:
        yield "No true position lies on the map. Is it the right map? Are lat and lon swapped?"
    if result.was_calibrated:
        yield "A calibration was applied to the fixes. The constants are measured afresh, without it."
    if result.constants:
        yield from result.constants.notes
    else:
        yield f"No constants were measured: {NO_CALIBRATION}."


def as_json(result: Evaluation) -> dict[str, Any]:
    constants = result.constants and asdict(result.constants) | {
        "calibration": result.constants.calibration.model_dump(mode="json")
    }
    return {
        **asdict(result.metrics),
        "constants": constants,
        "disputes": [asdict(dispute) for dispute in result.disputes],
        "notes": list(notes(result)),
        "per_frame": [_frame(frame) for frame in result.frames],
    }


def _frame(frame: ScoredFrame) -> dict[str, Any]:
    located = frame.located
    lon_deg, lat_deg = frame.lon_lat_deg or (None, None)
    true_lon_deg, true_lat_deg = (frame.truth and frame.truth.lon_lat_deg) or (None, None)
    return {
        "file": located.frame.name,
        "outcome": frame.outcome,
        "disputed": frame.is_disputed,
        "lat": lat_deg,
        "lon": lon_deg,
        "true_lat": true_lat_deg,
        "true_lon": true_lon_deg,
        "error_m": frame.error_m,
        "sigma_m": None if isinstance(located.result, NoFix) else located.result.sigma_m,
        "time_ms": round(located.time_ms, 1),
        "reason": located.reason or None,
    }
