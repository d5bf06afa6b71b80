"""What is wrong with a flight, where, and what would help."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from typing import Literal

import numpy as np

from mapprep.mission.verification.conditions import Conditions
from mapprep.mission.verification.gaps import Remedy, RouteStretch, find_remedy, is_too_long, stretches
from mapprep.mission.verification.rating import GroundKind
from mapprep.mission.verification.simulator import Simulator, Trial
from mapprep.onboard.store.integrity import OnProgress
from mapprep.onboard.store.metadata import MapMetadata
from mapprep.onboard.store.plane import MapPlane

# The narrowest footprint at which flights have been tracked over real heat at night.
VALIDATED_THERMAL_FOOTPRINT_M = 70.0
OLD_IMAGERY_YEARS = 5

_GAPS_REMEDIED = 3  # the longest; each is flown again several times
_GROWN_SIGMA_M = 15.0

Severity = Literal["fail", "unproven", "warning"]


@dataclass(frozen=True)
class Finding:
    severity: Severity
    code: str
    message: str
    advice: str
    lon_lat_deg: tuple[float, float] | None = None
    stretch: RouteStretch | None = None


def map_findings(metadata: MapMetadata, conditions: Conditions, lowest_height_m: float) -> Iterator[Finding]:
    if conditions.camera.thermal:
        yield from _thermal_findings(conditions, lowest_height_m)
    if metadata.terrain is None:
        yield Finding(
            "warning",
            "no_terrain",
            "The map has no terrain, so the ground is taken to be flat.",
            "Over hills, build the region with --dem.",
        )
    elif metadata.terrain.known_share < 0.99:
        yield Finding(
            "warning",
            "partial_terrain",
            f"Only {metadata.terrain.known_share:.0%} of the map has terrain.",
            "Build the region with a --dem that covers it.",
        )
    years = [
        int(year)
        for source in metadata.provenance.sources
        for year in re.findall(r"\b\d{4}", source.date or "")
    ]
    if years and date.today().year - min(years) > OLD_IMAGERY_YEARS:
        yield Finding(
            "warning",
            "old_imagery",
            f"The map has imagery from {min(years)}; the ground may have changed since.",
            "Build it from newer imagery, or check it against some with --against.",
        )


def _thermal_findings(conditions: Conditions, lowest_height_m: float) -> Iterator[Finding]:
    width_m = conditions.camera.footprint_m(lowest_height_m)[0]
    if round(width_m) < VALIDATED_THERMAL_FOOTPRINT_M:
        enough_m = np.ceil(lowest_height_m * VALIDATED_THERMAL_FOOTPRINT_M / width_m)
        higher = f", fly at {enough_m:.0f} m or higher" if enough_m <= conditions.max_height_m else ""
        yield Finding(
            "unproven",
            "small_thermal_footprint",
            f"From {lowest_height_m:.0f} m the camera sees {width_m:.0f} m of ground. Tracking has been "
            f"validated over real heat only down to {VALIDATED_THERMAL_FOOTPRINT_M:.0f} m.",
            f"Use a wider lens{higher}, or fly it first with GNSS and run mapprep evaluate.",
        )


def route_findings(
    trials: Sequence[Trial],
    cold_starts: Sequence[Sequence[Trial]],
    simulator: Simulator,
    plane: MapPlane,
    conditions: Conditions,
    on_progress: OnProgress,
) -> Iterator[Finding]:
    def at(stretch: RouteStretch, severity: Severity, code: str, what: str, advice: str) -> Finding:
        lon_deg, lat_deg = plane.to_lon_lat(np.array(stretch.middle.station.point_m)).tolist()
        where = (
            f"from {stretch.start_m / 1000:.2f} to {stretch.end_m / 1000:.2f} km along the route, "
            f"around latitude {lat_deg:.5f}, longitude {lon_deg:.5f}"
        )
        return Finding(severity, code, f"{what}: {where}.", advice, (lon_deg, lat_deg), stretch)

    for stretch in (
        one for flown in (trials, *cold_starts) for one in stretches(flown, lambda trial: trial.is_wrong)
    ):
        error_m = max(trial.error_m or 0 for trial in stretch.trials)
        what = f"A simulated frame got a position that is {error_m:.0f} m wrong"
        yield at(stretch, "fail", "wrong_fix", what, "Keep away from this ground.")
    for stretch in stretches(trials, lambda trial: trial.outcome == "off_map"):
        advice = "Move the route, or build the region with --area PLAN and a source that has imagery there."
        yield at(stretch, "fail", "off_map", f"The route leaves the map for {stretch.length_m:.0f} m", advice)

    gaps = []
    for gap in stretches(trials, lambda trial: not trial.is_fixed):
        if is_too_long(gap, trials, conditions):
            gaps += [gap] * (gap.ground is not GroundKind.OFF_MAP)
        elif gap.length_m > conditions.max_gap_m + 1e-6:
            what = f"The first fix takes {gap.length_m:.0f} m, while frames add up"
            yield at(gap, "warning", "slow_start", what, "Fly that far on GNSS.")
    route = [trial.station for trial in trials]
    for rank, gap in enumerate(sorted(gaps, key=lambda gap: -gap.length_m)):
        advice = "Go around, or verify this stretch alone for more advice."
        if rank < _GAPS_REMEDIED:
            on_progress("Looking for remedies", rank, min(len(gaps), _GAPS_REMEDIED))
            advice = _advice(gap, find_remedy(gap, route, simulator, conditions), conditions)
        is_whole = len(gap.trials) == len(trials)
        limit = "which is the whole route" if is_whole else f"and the limit is {conditions.max_gap_m:.0f} m"
        what = (
            f"No fix for {gap.length_m:.0f} m ({gap.length_m / conditions.speed_mps:.0f} s) over "
            f"{gap.ground.words}, {limit}"
        )
        yield at(gap, "fail", "gap", what, advice)
    for stretch in stretches(trials, lambda trial: (trial.sigma_m or 0) > _GROWN_SIGMA_M):
        what = f"Sigma grows to {stretch.largest_sigma_m:.0f} m over {stretch.ground.words}"
        yield at(stretch, "warning", "sigma_grows", what, "Keep three times that clear of obstacles there.")
    for stretch in stretches(trials, lambda trial: trial.ground is GroundKind.REPEATING):
        if not any(stretch.trials[0] in gap.trials for gap in gaps) and len(stretch.trials) > 1:
            what = (
                f"The ground repeats for {stretch.length_m:.0f} m, and one place could be taken for another"
            )
            yield at(stretch, "warning", "repeating", what, "Have a fix before reaching it.")


def _advice(gap: RouteStretch, remedy: Remedy, conditions: Conditions) -> str:
    ways = []
    if remedy.height_m:
        ways.append(f"at {remedy.height_m:.0f} m above the ground")
    if remedy.sidestep:
        ways.append("{:.0f} m to the {}".format(*remedy.sidestep))
    if ways:
        return f"Fly this stretch {', or '.join(ways)}: in simulation that closes the gap."
    if gap.ground is GroundKind.WRONG_SCALE:
        return "Build the region with a --gsd of about a 200th of the camera's footprint."
    tried = (
        f"Flying higher (up to {remedy.highest_tried_m:.0f} m) or to either side did not close it."
        if remedy.highest_tried_m
        else f"Flying to either side did not close it, and --max-height is {conditions.max_height_m:.0f} m."
    )
    return f"{tried} Go around, or cross on dead reckoning and raise --max-gap."
