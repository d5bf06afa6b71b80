import math

import numpy as np
import pytest
from pytest import approx

from mapprep.area import AreaError, AreaOptions, coverage, read_area
from mapprep.onboard.errors import UsageError
from tests.area.measuring import GEOD, covers, moved


def line(*points):
    return {"type": "LineString", "coordinates": points}


def polygon(*rings):
    return {"type": "Polygon", "coordinates": rings}


@pytest.mark.parametrize(
    "box", ["-8.5,47,-8.4,47.1", "[-8.5, 47, -8.4, 47.1]", " \N{MINUS SIGN}8.5 47;-8.4 47.1 "]
)
def test_a_box_is_taken_as_drawn(box):
    area = read_area(box)
    assert area.polygon.bounds == (-8.5, 47, -8.4, 47.1)
    assert (area.route, area.reach_m, area.notes) == (None, None, ())
    assert area.area_km2 == approx(7.598 * 11.117, rel=1e-3)


@pytest.mark.parametrize(
    ("box", "message"),
    [
        ("8,47,9", "four numbers"),
        ("8,5,47,3,8,6,47,4", "four numbers"),
        ("9,47,8,48", "west must be less"),
        ("8,48,9,47", "south less"),
        ("47,-122.2,47.1,-122.1", "swapped"),
        ("400000,5200000,401000,5201000", "WGS 84 degrees"),
        ("-179,0,179,1", "half way round"),
        ("0,30,20,50", "limit is 600 km"),
        ("0,88,1,89", "limit is 85"),
    ],
)
def test_a_bad_box_is_bad_usage(box, message):
    with pytest.raises(UsageError, match=message):
        read_area(box)


@pytest.mark.parametrize("start", [(8, 47), (-70, -53), (11.999, 78), (179.995, -17)])
def test_a_route_is_widened_by_the_footprint_and_the_margin_in_ground_metres(read, start):
    area = read(line(start, moved(*start, 90, 2000)), height_m=200, hfov_deg=90, margin_m=40)
    corner_m = math.hypot(200, 160)  # of a 5:4 frame
    middle = moved(*start, 90, 1000)
    assert covers(area, *middle, corner_m + 40) and covers(area, *start, corner_m + 40)
    assert not covers(area, *middle, 1.05 * (corner_m + 40))
    assert area.area_km2 == approx(2 * 0.6 + math.pi * 0.3**2, rel=0.03)


def test_a_corridor_costs_its_own_area_and_includes_the_way_home(read):
    turn = moved(8, 47, 90, 30_000)
    end = moved(*turn, 0, 20_000)
    assert covers(read(line((8, 47), turn, end)), *moved(*turn, 300, 8000))  # on a return from mid-route
    area = read(line((8, 47), turn, end), route_only=True)
    (homeward,) = GEOD.npts(*end, 8, 47, 1)
    assert covers(area, *homeward, 200)
    assert not covers(area, *moved(*turn, 300, 8000))
    assert area.area_km2 == approx((30 + 20 + 36.1) * 2 * area.reach_m / 1000, rel=0.03)
    assert GEOD.geometry_length(area.route) == approx(86_056, rel=1e-3)
    assert area.notes == ("No flight height is given, so 120 m is assumed.",)


def test_a_wandering_track_is_covered_everywhere(read):
    points = np.array([8, 47]) + np.cumsum(np.random.default_rng(0).normal(0, 2e-4, (3000, 2)), axis=0)
    area = read(line(*points.tolist()), height_m=30, margin_m=0)
    assert all(covers(area, *point, area.reach_m) for point in points[::25])


def test_the_antimeridian_is_crossed_the_short_way(read):
    halves = [[[[lon, 0], [edge, 0], [edge, 1], [lon, 1]]] for lon, edge in ((-179.5, -180), (179.5, 180))]
    for area in (
        read_area("179.5,0,-179.5,1"),
        read(polygon([[-179.5, 0], [179.5, 0], [179.5, 1], [-179.5, 1]])),
        read({"type": "MultiPolygon", "coordinates": halves}),
    ):
        assert (area.polygon.geom_type, area.polygon.bounds) == ("Polygon", (179.5, 0, 180.5, 1))
    flight = read(line((-179.99, 0), (179.99, 0)))
    assert flight.route.bounds == approx((179.99, 0, 180.01, 0))
    assert flight.polygon.contains(flight.route)


def test_a_margin_widens_a_polygon_only_when_given():
    area = read_area("8,47,8.01,47.01", AreaOptions(margin_m=50))
    assert covers(area, 8, 47, 49) and not covers(area, 8, 47, 51)


def test_holes_are_kept_and_a_bow_tie_keeps_both_wings(read):
    ring = read(polygon([[0, 0], [3, 0], [3, 3], [0, 3]], [[1, 1], [2, 1], [2, 2], [1, 2]]))
    assert ring.polygon.area == 8
    assert read(polygon([[0, 0], [2, 2], [2, 0], [0, 2]])).polygon.area == 2


def test_limits(read, monkeypatch):
    with pytest.raises(AreaError, match="stray point"):
        read(line((8, 47), (8.01, 47), (0, 0)))
    with pytest.raises(AreaError, match="enclose no ground"):
        read(polygon([[0, 0], [1, 1], [2, 2]]))
    monkeypatch.setattr(coverage, "MAX_POINTS", 3)
    with pytest.raises(AreaError, match="more than 3 points"):
        read(line((8, 47), (8.01, 47), (8.02, 47.1)))


@pytest.mark.parametrize("option", [{"hfov_deg": 180}, {"height_m": -1}, {"margin_m": math.nan}])
def test_impossible_options_are_bad_usage(option):
    with pytest.raises(UsageError):
        AreaOptions(**option)


def test_a_small_round_trip_is_widened_all_round(read):
    offsets_m = [(18, 157), (82, -109), (39, -119), (6, -155), (-49, -156), (-82, -156), (-79, -157)]
    points = [(east / 111_320, 0.01 + north / 110_574) for east, north in offsets_m]
    area = read(line(*points), height_m=100)
    assert all(covers(area, *point, area.reach_m) for point in points)
