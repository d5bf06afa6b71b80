"""A verification in words, for the terminal and for the report alike."""

from collections.abc import Iterator, Mapping

import numpy as np

from mapprep.mission.verification.appearance import Sight
from mapprep.mission.verification.gaps import RouteStretch
from mapprep.mission.verification.rating import GroundKind
from mapprep.mission.verification.verifying import SimulatedFlight, Verification
from mapprep.mission.wording import SummaryRow, percent

_PATCHES_LISTED = 3


def headline(result: Verification) -> str:
    if result.verdict == "fail":
        failures = [finding for finding in result.findings if finding.severity == "fail"]
        first = {
            "wrong_fix": "The route crosses ground that gave a wrong position.",
            "off_map": "The route leaves the map.",
            "gap": "The route has too long a stretch without a fix.",
        }
        return " ".join(dict.fromkeys(first[finding.code] for finding in failures))
    if result.verdict == "unproven":
        return "No check failed, but so small a footprint has not been validated over real heat."
    if result.flight and (gap := result.flight.longest_gap):
        allowed = "within the limit" if gap.length_m <= result.conditions.max_gap_m + 1e-6 else "at the start"
        return f"In simulation the longest stretch without a fix is {gap.length_m:.0f} m, {allowed}."
    if result.flight:
        return "In simulation the map gives fixes along the whole route."
    return "The ground is rated. No route was given, so no flight was checked."


def rows(result: Verification) -> Iterator[SummaryRow]:
    conditions, camera = result.conditions, result.conditions.camera
    width_m, length_m = conditions.footprint_m
    yield "Camera", f"{camera.name}, {conditions.sight}, {camera.hfov_deg:g} degrees"
    yield "Footprint", f"{width_m:.0f} x {length_m:.0f} m from {conditions.height_m:.0f} m"
    if result.flight:
        yield from _flight_rows(result, result.flight)
        return
    yield "Coverage", f"{percent(result.metadata.coverage.share)} of the area has imagery"
    yield "Fixes", f"expected for {percent(result.survey.mean_chance)} of single frames; a flight gets more"
    yield "Ground", _ground_text(result.survey.shares)
    for patch in result.survey.patches()[:_PATCHES_LISTED]:
        lon_deg, lat_deg = result.plane.to_lon_lat(np.array(patch.point_m))
        where = f"around latitude {lat_deg:.5f}, longitude {lon_deg:.5f}"
        yield patch.ground.value.capitalize(), f"{patch.area_m2 / 1e4:,.1f} ha {where}"


def _flight_rows(result: Verification, flight: SimulatedFlight) -> Iterator[SummaryRow]:
    conditions, gap = result.conditions, flight.longest_gap
    low_m, high_m = (pick(trial.station.height_m for trial in flight.trials) for pick in (min, max))
    heights = f", {low_m:.0f} to {high_m:.0f} m above the ground" if high_m - low_m >= 1 else ""
    yield "Route", f"{flight.route.length_m / 1000:.2f} km at {conditions.speed_mps:g} m/s{heights}"
    yield "Coverage", f"{percent(1 - flight.share('off_map'))} of the route is on the map"
    yield (
        "Fixes",
        f"expected for {percent(flight.share('fix'))} of frames, by {len(flight.trials)} simulated views",
    )
    yield "Ground", _ground_text(ground_shares(flight))
    longest = f"{gap.length_m:.0f} m, {gap.length_m / conditions.speed_mps:.0f} s" if gap else "none"
    yield "Longest gap", f"{longest} (the limit is {conditions.max_gap_m:.0f} m)"
    start = "with no known position" if conditions.is_cold else "from a known position"
    yield "First fix", f"after {flight.first_fix_m:.0f} m, {start}" if flight.first_fix_m else "none"
    if flight.cold_start_m:
        yield "Cold start", f"with no known position, a first fix comes within {flight.cold_start_m:.0f} m"
    else:
        tried_m = max(RouteStretch(one).length_m for one in flight.cold_starts if not one[-1].is_fixed)
        yield "Cold start", f"with no known position, one start got no fix in {tried_m:.0f} m"
    if vaguest := flight.vaguest:
        largest = f"{vaguest.sigma_m:.0f} m at {vaguest.station.along_m / 1000:.2f} km"
        yield "Sigma", f"median {flight.median_sigma_m:.1f} m; the largest is {largest}"


def ground_shares(flight: SimulatedFlight) -> dict[GroundKind, float]:
    lengths_m = {
        ground: sum(one.station.span_m for one in flight.trials if one.ground is ground)
        for ground in GroundKind
    }
    return {ground: length_m / flight.route.length_m for ground, length_m in lengths_m.items() if length_m}


def _ground_text(shares: Mapping[GroundKind, float]) -> str:
    parts = (f"{percent(share)} {ground.value.replace('_', ' ')}" for ground, share in shares.items())
    return ", ".join(parts) or "too little imagery to rate"


def notes(result: Verification) -> Iterator[str]:
    yield from _realism(result)
    yield from result.conditions.assumptions
    if result.carries_route and not result.flight:
        yield "The map carries a route; --own-route flies it."
    if not all(source.date for source in result.metadata.provenance.sources):
        yield "The imagery's date is not recorded, so its age was not checked."


def _realism(result: Verification) -> Iterator[str]:
    sight = result.conditions.sight
    if not result.against:
        yield (
            "The views were made from the map itself, which flatters it: they cannot show what has changed. "
            "--against uses imagery of another date instead."
        )
    else:
        yield f"The views were made from {', '.join(dict.fromkeys(one.name for one in result.against))}."
    if result.flight and (flattery := result.flight.flattery):
        yield (
            f"Views made from the map itself can flatter it: of {flattery.views} taken both ways, "
            f"{percent(flattery.own_fix_share)} got a fix from the map's own pixels and "
            f"{percent(flattery.other_fix_share)} from the other imagery."
        )
    if result.flight and result.conditions.camera.thermal:
        yield (
            "A daylight map does not show which ground has contrast in heat. Over real heat, a route's share "
            "of fixes has been far from the predicted one, either way."
        )
    if sight is Sight.HEAT_AT_NIGHT:
        yield "Night was imitated from colour, to match four scenes of desert. Other ground may differ."
