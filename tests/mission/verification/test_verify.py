import json
import re
import shutil
from dataclasses import replace

import numpy as np
import pytest
import shapely

import mapprep
from mapprep.mission.verification.conditions import settle
from mapprep.mission.verification.filming import Studio
from mapprep.mission.verification.findings import VALIDATED_THERMAL_FOOTPRINT_M
from mapprep.mission.verification.route import read_route
from mapprep.mission.verification.simulator import Simulator
from mapprep.mission.verification.way_home import way_home_findings
from mapprep.onboard.store.plane import MapPlane
from mapprep.synthetic import generate_landscape
from tests.mission.world import BLANK_M, HOLE_M, REPEATING_M, WATER_M, World, run
from tests.rasters import write_raster


def verify(world, route, *options):
    return run("verify", world.region, "--route", route, "--json", *options)


@pytest.fixture
def short_route(world, tmp_path):
    return world.line(tmp_path / "short.geojson", (100, 380), (250, 380))


def test_a_route_over_good_ground_passes_and_says_that_its_views_flatter(world, short_route):
    outcome = run("verify", world.region, "--route", short_route, "--camera", "dji-mavic-3")
    assert outcome.status == 0
    assert outcome.out.startswith("PASS.")
    assert re.search(r"^ *Ground +100 % good", outcome.out, re.MULTILINE)
    for expected in ("173 x 129 m from 120 m", "100 % of the route", "flatters", "no terrain", "from 2009"):
        assert expected in outcome.out


def test_a_route_across_water_fails_there_both_ways(world, over_water):
    outcome = over_water[0]
    assert (outcome.status, outcome.json["verdict"], outcome.json["ok"]) == (1, "fail", False)
    gaps = sorted(outcome.findings("gap"), key=lambda gap: gap["start_m"])
    # The water lies 200 to 550 m along the route, and 950 to 1300 m on the way home. A frame is 104 m long.
    # Beyond the water the place must be confirmed again, which takes up to one more.
    assert [gap["start_m"] for gap in gaps] == pytest.approx([200, 950], abs=104)
    assert [gap["end_m"] for gap in gaps] == pytest.approx([550 + 104, 1300 + 104], abs=104)
    assert all(gap["ground"] == "weak" and WATER_M[0] < world.east_m(gap) < WATER_M[1] for gap in gaps)
    route = outcome.json["route"]
    assert route["length_m"] == pytest.approx(1500, abs=2)
    assert route["longest_gap_m"] == pytest.approx(max(gap["end_m"] - gap["start_m"] for gap in gaps), abs=1)
    assert route["longest_gap_s"] == pytest.approx(route["longest_gap_m"] / 10, abs=0.1)
    without_m = sum(gap["end_m"] - gap["start_m"] for gap in gaps) + route["first_fix_m"]
    assert route["fix_share"] == pytest.approx(1 - without_m / 1500, abs=0.02)
    assert (route["coverage"], route["wrong_fixes"]) == (1, 0)


def test_sigma_grows_over_the_water(world, over_water):
    grown, route = over_water[0].findings("sigma_grows"), over_water[0].json["route"]
    assert len(grown) == 2
    assert all(WATER_M[0] < world.east_m(one) < WATER_M[1] for one in grown)
    assert route["median_sigma_m"] < 5 < 30 < route["largest_sigma_m"]


def test_advice_stays_under_the_highest_allowed_and_makes_the_route_pass(world, over_water):
    assert all("--max-height is 120 m" in gap["advice"] for gap in over_water[0].findings("gap"))
    route = over_water[1].with_name("route.geojson")
    advice = [gap["advice"] for gap in verify(world, route, "--max-height", 450).findings("gap")]
    height_m = max(int(text.removeprefix("Fly this stretch at ").split()[0]) for text in advice)
    assert 120 < height_m <= 450
    assert verify(world, route, "--height", height_m).json["verdict"] == "pass"


def test_a_route_along_the_shore_is_told_which_way_to_move(world, tmp_path):
    outcome = verify(world, world.line(tmp_path / "r.geojson", (520, 130), (520, 220)), "--max-gap", "10s")
    (gap,) = outcome.findings("gap")
    assert " m to the west" in gap["advice"]
    assert outcome.json["route"]["max_gap_m"] == 100


def test_a_gap_within_the_limit_passes(world, tmp_path):
    route = world.line(tmp_path / "r.geojson", (WATER_M[0] - 200, 250), (WATER_M[0] + 100, 250))
    outcome = verify(world, route, "--max-gap", "0.4km", "--speed", 20)
    gap_m = outcome.json["route"]["longest_gap_m"]
    assert outcome.status == 0, outcome.json["findings"]
    assert 100 <= gap_m <= 400
    assert outcome.json["route"]["longest_gap_s"] == pytest.approx(gap_m / 20, abs=0.1)
    said = run("verify", world.region, "--route", route, "--max-gap", "0.4km", "--speed", 20).out
    assert said.startswith(f"PASS. In simulation the longest stretch without a fix is {gap_m:.0f} m")


def test_a_route_with_no_fix_at_all_fails_though_it_is_shorter_than_the_limit(world, tmp_path):
    route = world.line(tmp_path / "r.geojson", (600, 200), (600, 300))
    outcome = run("verify", world.region, "--route", route, "--max-gap", "0.3km")
    assert outcome.status == 1
    assert "No fix for 200 m (20 s)" in outcome.out
    assert "the whole route" in " ".join(outcome.out.split())


@pytest.mark.parametrize(
    ("line", "off_m"), [([(1800, 250), (2130, 250)], HOLE_M), ([(120, 250), (-200, 250)], (-200, 0))]
)
def test_a_route_that_leaves_the_map_fails_there_whatever_the_gap_limit(world, tmp_path, line, off_m):
    outcome = verify(world, world.line(tmp_path / "r.geojson", *line), "--max-gap", "5km")
    assert outcome.status == 1
    off = outcome.findings("off_map")
    assert all(off_m[0] <= world.east_m(finding) <= off_m[1] for finding in off)
    assert sum(one["end_m"] - one["start_m"] for one in off) == pytest.approx(2 * np.ptp(off_m), abs=110)
    assert outcome.json["route"]["coverage"] < 0.65


def test_a_wrong_fix_in_simulation_fails_the_route(world, short_route, monkeypatch):
    expose = Studio.expose

    def from_elsewhere(self, station):
        return expose(self, replace(station, point_m=(station.point_m[0], station.point_m[1] + 60)))

    monkeypatch.setattr(Studio, "expose", from_elsewhere)
    outcome = verify(world, short_route, "--max-gap", "1km")
    assert outcome.status == 1
    assert outcome.findings("wrong_fix")
    assert outcome.json["route"]["fix_share"] == 0


def test_a_wrong_fix_from_a_cold_start_fails_the_route_too(world, short_route, monkeypatch):
    fly = Simulator.fly

    def misled_when_cold(self, stations, is_cold=False):
        return (replace(one, is_wrong=is_cold and one.is_fixed) for one in fly(self, stations, is_cold))

    monkeypatch.setattr(Simulator, "fly", misled_when_cold)
    outcome = verify(world, short_route)
    assert (outcome.status, outcome.json["route"]["cold_start_m"]) == (1, None)
    assert outcome.findings("wrong_fix")


def test_no_motion_is_followed_over_water_at_night(world, tmp_path):
    route = world.line(tmp_path / "r.geojson", (150, 380), (700, 380))
    outcome = verify(world, route, "--night", "--camera", 60, "--max-gap", "1km")
    assert outcome.json["route"]["largest_sigma_m"] > 30


def test_without_a_route_the_region_is_rated_strip_by_strip(world, tmp_path):
    outcome = run("verify", world.region, "--json", "--geojson", tmp_path / "rating.geojson")
    assert (outcome.status, outcome.json["verdict"], outcome.json["route"]) == (0, "rated", None)
    cells = json.loads((tmp_path / "rating.geojson").read_text())["features"]
    centres = shapely.get_coordinates([shapely.geometry.shape(cell["geometry"]).centroid for cell in cells])
    east_m, south_m = world.ground.pixels_at(centres).T
    grounds = np.array([cell["properties"]["ground"] for cell in cells])
    for (west, east), ground in (
        ((0, 450), "good"),
        (WATER_M, "weak"),
        (BLANK_M, "weak"),
        (REPEATING_M, "repeating"),
    ):
        inside = (east_m > west + 70) & (east_m < east - 70) & (abs(south_m - 250) < 190)
        assert np.mean(grounds[inside] == ground) >= 0.75, (ground, grounds[inside])
    assert not ((abs(east_m - np.mean(HOLE_M)) < 80) & (abs(south_m - 250) < 110)).any()
    repeating = next(patch for patch in outcome.json["rating"]["patches"] if patch["ground"] == "repeating")
    assert REPEATING_M[0] < world.east_m(repeating) < REPEATING_M[1]


def test_the_geojson_route_is_whole_and_marks_the_water(world, over_water):
    features = json.loads(over_water[2].read_text())["features"]
    assert all(shapely.geometry.shape(feature["geometry"]).is_valid for feature in features)
    pieces = [feature for feature in features if feature["properties"]["layer"] == "route"]
    lines_m = [
        shapely.LineString(world.ground.pixels_at(np.array(p["geometry"]["coordinates"]))) for p in pieces
    ]
    assert sum(line.length for line in lines_m) == pytest.approx(1500, abs=1)
    middle = shapely.Point(np.mean(WATER_M), 250)
    crossing = [piece for piece, line in zip(pieces, lines_m, strict=True) if line.distance(middle) < 1]
    assert {piece["properties"]["outcome"] for piece in crossing} == {"no_fix"}
    assert sum(feature["properties"].get("code") == "gap" for feature in features) == 2


def test_other_imagery_shows_what_the_maps_own_views_hide(world, short_route, tmp_path):
    rebuilt = replace(world.ground, rgb=generate_landscape(99, 500, 500, gsd_m=1.0).rgb)
    rebuilt.write(tmp_path / "rebuilt.tif")
    outcome = verify(world, short_route, "--against", tmp_path / "rebuilt.tif", "--max-gap", "150m")
    assert (outcome.status, outcome.json["views_from"]) == (1, ["rebuilt.tif"])
    flattery = outcome.json["route"]["flattery"]
    assert flattery["other_fix_share"] == 0
    assert flattery["own_fix_share"] > 0.8


def test_other_imagery_that_misses_the_route_is_refused(world, tmp_path):
    replace(world.ground, rgb=world.ground.rgb[:40, :40]).write(tmp_path / "corner.tif")
    route = world.line(tmp_path / "r.geojson", (300, 380), (340, 380))
    outcome = verify(world, route, "--against", tmp_path / "corner.tif")
    assert outcome.status == 1
    assert "covers none" in outcome.err


@pytest.mark.parametrize(("share", "verdict", "status"), [(0.97, "unproven", 1), (1.01, "pass", 0)])
def test_a_thermal_flight_on_a_day_map_is_judged_by_simulation_down_to_the_validated_footprint(
    world, tmp_path, share, verdict, status
):
    height_m = share * VALIDATED_THERMAL_FOOTPRINT_M / 2
    route = world.line(tmp_path / "r.geojson", (100, 380), (400, 380))  # long enough for a first fix
    outcome = verify(world, route, "--night", "--camera", 90, "--height", height_m, "--max-gap", "1km")
    assert (outcome.status, outcome.json["verdict"], outcome.json["ok"]) == (status, verdict, not status)


def test_a_night_flight_adds_up_faint_frames_and_sooner_from_a_known_start(world, tmp_path):
    route, night = world.line(tmp_path / "r.geojson", (70, 380), (390, 380)), ("--night", "--camera", 40)
    warm, cold = (verify(world, route, *night, *start).json for start in ([], ["--cold"]))
    assert warm["verdict"] == "pass"
    assert warm["route"]["fix_share"] > warm["rating"]["fix_share"] + 0.2
    assert warm["route"]["first_fix_m"] < cold["route"]["first_fix_m"] <= warm["route"]["cold_start_m"]


def test_a_thermal_camera_is_rated_for_the_night_unless_it_flies_by_day(world, short_route):
    night, day = (
        verify(world, short_route, "--camera", "dji-m3t-thermal", "--height", 200, *option).json
        for option in ([], ["--day"])
    )
    assert (night["night"], day["night"], day["camera"]["thermal"]) == (True, False, True)
    assert night["rating"]["fix_share"] < day["rating"]["fix_share"]


def test_the_gap_limit_follows_the_plans_speed_in_a_package_too(world, tmp_path):
    plan = world.waypoints(tmp_path / "p.waypoints", (100, 380, 0), (100, 380, 120), (200, 380, 120))
    plan.write_text(plan.read_text().rstrip() + "\n3\t0\t2\t178\t1\t4\t-1\t0\t0\t0\t0\t1\n")
    package = mapprep.package(world.region, tmp_path / "a.zip", route=plan).path
    for arguments in ((world.region, "--route", plan), (package, "--own-route")):
        assert "(the limit is 120 m)" in run("verify", *arguments).out


def test_a_plans_low_leg_is_flown_low(world, tmp_path):
    plan = world.waypoints(
        tmp_path / "p.waypoints",
        (100, 250, 0),
        (100, 250, 130),
        (200, 250, 130),
        (210, 250, 20),
        (330, 250, 20),
    )
    result = mapprep.verify_flight(world.region, mapprep.FlightOptions(route=plan))
    assert result.flight.trials[0].station.height_m == 130
    assert [finding.stretch.ground.value for finding in result.findings if finding.code == "gap"] == [
        "wrong_scale"
    ]


def test_over_a_slope_heights_count_from_the_take_off_point(world, recipe, tmp_path):
    ground = replace(world.ground, rgb=world.ground.rgb[:, :450])
    ground.write(tmp_path / "ground.tif")
    slope_m = np.tile(500 + 0.25 * np.arange(450, dtype=np.float32), (500, 1))
    dem = write_raster(tmp_path / "dem.tif", slope_m, ground.transform, ground.crs)
    hill = World(
        ground,
        mapprep.build_region(tmp_path / "ground.tif", tmp_path / "h.zarr", pipeline=recipe, dem=dem).path,
    )
    plan = hill.waypoints(tmp_path / "p.waypoints", (120, 250, 0), (120, 250, 180), (330, 250, 180))
    result = mapprep.verify_flight(hill.region, mapprep.FlightOptions(route=plan))
    assert (result.verdict, result.findings) == ("pass", ())
    for trial in result.flight.trials:
        assert trial.station.height_m == pytest.approx(180 - 0.25 * (trial.station.point_m[0] - 120), abs=1)
    assert np.median([trial.error_m for trial in result.flight.trials if trial.is_fixed]) < 5


def test_a_package_flies_its_own_route_with_its_own_camera(world, short_route, tmp_path):
    package = tmp_path / "mission.zip"
    assert (
        run(
            "package", world.region, "--out", package, "--route", short_route, "--camera", "pi-camera-2"
        ).status
        == 0
    )
    result = run("verify", package, "--own-route", "--json").json
    assert (result["verdict"], result["camera"]["name"], result["route"]["length_m"]) == (
        "pass",
        "pi-camera-2",
        300,
    )


def test_a_damaged_map_fails_and_replaces_an_earlier_report(world, over_water, tmp_path):
    region = shutil.copytree(world.region, tmp_path / "region.zarr")
    (region / "0/grey/c/0/0").write_bytes(b"cut")
    report = shutil.copy(over_water[1], tmp_path / "report.html")
    outcome = run("verify", region, "--json", "--report", report)
    assert (outcome.status, outcome.json["verdict"]) == (1, "fail")
    assert "0/grey/c/0/0" in report.read_text()


@pytest.mark.parametrize(
    ("options", "status", "cause"),
    [
        (["--max-gap", "soon"], 2, "150m or 20s"),
        (["--max-gap", "1m"], 2, "between 15 m"),
        (["--height", "nan"], 2, "height"),
        (["--max-height", "0"], 2, "--max-height"),
        (["--speed", "0"], 2, "speed"),
        (["--night", "--camera", "dji-mini-2"], 2, "visible-light"),
        (["--integrity-only", "--night"], 2, "checks no flight"),
        (["--own-route"], 1, "carries no route"),
        (["--route", "absent.plan"], 1, "no such file"),
    ],
)
def test_bad_options_name_their_cause(world, options, status, cause):
    outcome = run("verify", world.region, *options)
    assert (outcome.status, outcome.out) == (status, "")
    assert cause in outcome.err


@pytest.mark.parametrize(
    ("geometry", "cause"),
    [
        ({"type": "LineString", "coordinates": [[47, 8], [47.01, 8]]}, "nowhere near"),
        ({"type": "Polygon", "coordinates": [[[8, 47], [8.01, 47], [8, 47.01], [8, 47]]]}, "no route"),
        ({"type": "LineString", "coordinates": [[8, 47], [8, 52]]}, "Verify it in parts"),
    ],
)
def test_a_route_that_cannot_be_flown_is_refused(world, tmp_path, geometry, cause):
    (tmp_path / "r.geojson").write_text(json.dumps(geometry))
    outcome = verify(world, tmp_path / "r.geojson", "--height", 80)
    assert outcome.status == 1
    assert cause in outcome.err


def test_outputs_never_replace_the_users_files(world, short_route):
    before = short_route.read_bytes()
    for options in (
        ["--geojson", short_route],
        ["--report", short_route],
        ["--report", world.region / "r.html"],
    ):
        assert verify(world, short_route, *options).status == 2
    assert short_route.read_bytes() == before
    assert not (world.region / "r.html").exists()


def test_the_default_gap_limit_is_the_time_that_an_autopilot_survives(world, short_route):
    with mapprep.open_map(world.region) as stored:
        for speed_mps, gap_m in ((20, 600), (0.2, 15)):
            assert settle(mapprep.FlightOptions(speed_mps=speed_mps), None, stored).max_gap_m == gap_m
    assert verify(world, short_route).json["route"]["max_gap_m"] == 300


def test_a_return_from_mid_route_that_leaves_the_map_is_a_warning(world, tmp_path):
    def warnings(*points_m):
        with mapprep.open_map(world.region) as stored:
            route = read_route(world.line(tmp_path / "r.geojson", *points_m), stored, None)
            conditions = settle(mapprep.FlightOptions(max_gap="50m"), route, stored)
            plane = MapPlane(stored.levels[0].grid)
            return list(way_home_findings(stored, route, route.stations(stored, 100, 50), plane, conditions))

    west_m, east_m = HOLE_M[0] - 60, HOLE_M[1] + 30
    (found,) = warnings((west_m, 250), (west_m, 60), (east_m, 60), (east_m, 250), (east_m, 60), (west_m, 60))
    assert (found.severity, found.code) == ("warning", "way_home_off_map")
    assert not warnings((100, 100), (300, 100), (300, 400))


def test_a_plan_below_its_take_off_point_needs_terrain(world, tmp_path):
    plan = world.waypoints(tmp_path / "a.waypoints", (100, 380, 0), (150, 380, 20), (250, 380, -60))
    outcome = run("verify", world.region, "--route", plan)
    assert outcome.status == 1 and "below its take-off point" in outcome.err
