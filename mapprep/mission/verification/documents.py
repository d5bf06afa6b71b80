"""A verification for programs: as JSON, and as GeoJSON for a GIS."""

from collections.abc import Iterator
from dataclasses import asdict
from itertools import groupby
from typing import Any

import numpy as np

from mapprep.mission.verification import account
from mapprep.mission.verification.appearance import Sight
from mapprep.mission.verification.findings import Finding
from mapprep.mission.verification.gaps import RouteStretch
from mapprep.mission.verification.verifying import SimulatedFlight, Verification

Document = dict[str, Any]


def as_json(result: Verification) -> Document:
    conditions, camera, survey = result.conditions, result.conditions.camera, result.survey
    patches = [
        {"ground": patch.ground.value, "area_m2": round(patch.area_m2), **_place(result, patch.point_m)}
        for patch in survey.patches()
    ]
    return {
        "verdict": result.verdict,
        "findings": [_finding(finding) for finding in result.findings],
        "notes": list(account.notes(result)),
        "camera": {"name": camera.name, "hfov_deg": camera.hfov_deg, "thermal": camera.thermal},
        "night": result.conditions.sight is Sight.HEAT_AT_NIGHT,
        "height_m": round(conditions.height_m, 1),
        "footprint_m": round(conditions.footprint_m[0], 1),
        "views_from": [source.name for source in result.against] or "map",
        "route": result.flight and _flight(result, result.flight),
        "rating": {
            "coverage": round(result.metadata.coverage.share, 4),
            "cell_m": round(survey.cell_m, 1),
            "fix_share": round(survey.mean_chance, 4),
            "ground": {ground.value: round(share, 4) for ground, share in survey.shares.items()},
            "patches": patches,
        },
    }


def _flight(result: Verification, flight: SimulatedFlight) -> Document:
    gap, speed_mps = flight.longest_gap, result.conditions.speed_mps
    return {
        "length_m": round(flight.route.length_m),
        "speed_mps": speed_mps,
        "views": len(flight.trials),
        "coverage": round(1 - flight.share("off_map"), 4),
        "fix_share": round(flight.share("fix"), 4),
        "wrong_fixes": sum(trial.is_wrong for trial in flight.trials),
        "ground": {ground.value: round(share, 4) for ground, share in account.ground_shares(flight).items()},
        "max_gap_m": result.conditions.max_gap_m,
        "longest_gap_m": round(gap.length_m) if gap else 0,
        "longest_gap_s": round(gap.length_m / speed_mps, 1) if gap else 0,
        "longest_gap_at": gap and _span(gap) | _place(result, gap.middle.station.point_m),
        "cold": result.conditions.is_cold,
        "first_fix_m": _rounded(flight.first_fix_m),
        "cold_start_m": _rounded(flight.cold_start_m),
        "median_sigma_m": _rounded(flight.median_sigma_m),
        "largest_sigma_m": _rounded(flight.vaguest.sigma_m if flight.vaguest else None),
        "flattery": flight.flattery and asdict(flight.flattery),
    }


def _finding(finding: Finding) -> Document:
    document: Document = {key: getattr(finding, key) for key in ("severity", "code", "message", "advice")}
    if finding.lon_lat_deg:
        document |= {"lat": round(finding.lon_lat_deg[1], 7), "lon": round(finding.lon_lat_deg[0], 7)}
    return document | (_span(finding.stretch) if finding.stretch else {})


def _span(stretch: RouteStretch) -> Document:
    return {
        "start_m": round(stretch.start_m),
        "end_m": round(stretch.end_m),
        "ground": stretch.ground.value,
        "largest_sigma_m": _rounded(stretch.largest_sigma_m),
    }


def _rounded(length_m: float | None) -> float | None:
    return None if length_m is None else round(length_m, 1)


def _place(result: Verification, point_m: tuple[float, float]) -> Document:
    lon_deg, lat_deg = result.plane.to_lon_lat(np.array(point_m)).round(7).tolist()
    return {"lat": lat_deg, "lon": lon_deg}


def route_pieces(flight: SimulatedFlight) -> Iterator[tuple[RouteStretch, np.ndarray]]:
    """The route, cut wherever the outcome or the ground changes, with each piece's plane points."""
    for (path, *_), run in groupby(
        flight.trials, lambda trial: (trial.station.path, trial.outcome, trial.ground)
    ):
        stretch = RouteStretch(tuple(run))
        yield stretch, flight.route.part(path, stretch.start_m, stretch.end_m)


def as_geojson(result: Verification | None) -> Document:
    """None stands for a damaged map."""
    verdict, features = (result.verdict, _features(result)) if result else ("fail", [])
    return {"type": "FeatureCollection", "name": "mapprep verify", "verdict": verdict, "features": features}


def _features(result: Verification) -> list[Document]:
    def feature(kind: str, points_m: np.ndarray, properties: Document) -> Document:
        lon_lat = result.plane.to_lon_lat(points_m)
        if kind != "Point":  # at the antimeridian a shape must not go the long way round
            lon_lat[..., 0] = np.unwrap(lon_lat[..., 0], period=360)
        geometry = {"type": kind, "coordinates": lon_lat.round(7).tolist()}
        return {"type": "Feature", "properties": properties, "geometry": geometry}

    features = [
        feature(
            "Polygon",
            result.survey.outline_m(cell)[None],
            {"layer": "rating", "ground": rating.ground.value, "fix_chance": round(rating.chance, 3)},
        )
        for cell, rating in result.survey.ratings.items()
    ]
    features += [
        feature(
            "LineString", points_m, {"layer": "route", "outcome": stretch.middle.outcome, **_span(stretch)}
        )
        for stretch, points_m in (route_pieces(result.flight) if result.flight else ())
    ]
    features += [
        feature(
            "Point",
            np.array(finding.stretch.middle.station.point_m),
            {"layer": "finding", **_finding(finding)},
        )
        for finding in result.findings
        if finding.stretch
    ]
    return features
