import pytest
import shapely
from pytest import approx

from mapprep.area import AreaError, read_area
from tests.area.measuring import GEOD, corners, covers, moved
from tests.area.test_drawings import zipped


def wpl(*rows):
    """Each row is frame, command, first parameter, latitude, longitude, altitude."""
    lines = [
        f"{index}\t0\t{frame}\t{command}\t{first}\t0\t0\t0\t{lat}\t{lon}\t{altitude}\t1"
        for index, (frame, command, first, lat, lon, altitude) in enumerate(rows)
    ]
    return "\n".join(["QGC WPL 110", *lines, ""])


HOME = (0, 16, 0, 47.0, 8.0, 400)
MISSION = wpl(
    HOME,
    (3, 22, 0, 0, 0, 30),
    (3, 16, 0, 47.0, 8.01, 60),
    (3, 201, 0, 47.5, 8.5, 900),  # a camera target is not flown to
    (0, 16, "nan", 47.01, 8.01, 480),
)


@pytest.mark.parametrize(
    "content",
    [
        MISSION,
        MISSION.replace("\n", "\r\n\r\n").encode("utf-8-sig"),
        MISSION.encode("utf-16"),
        MISSION.replace("\t", "  ").lower() + "# the end",
        MISSION.replace(".", ","),
        MISSION.replace("\t", ",").replace("110", "110,,,,,,,,,,,") + ",,,,,,,,,,,\n",
        MISSION.replace("\t", ", "),
        MISSION.replace("\t", ";").replace(".", ","),
    ],
    ids=range(8),
)
def test_waypoints_as_people_save_them(read, content):
    area = read(content)
    assert corners(area) == [[8, 47], [8.01, 47], [8.01, 47.01], [8, 47]]
    assert (area.height_m, area.notes) == (80, ())


def test_a_typographic_minus_sign(read):
    assert corners(read(MISSION.replace("\t8.0", "\t\N{MINUS SIGN}8.0")))[1] == [-8.01, 47]


def test_the_height_option_wins_over_the_plan(read):
    assert read(MISSION, height_m=200).height_m == 200


def test_a_jump_adds_its_leg(read):
    rows = [HOME, *((3, 16, 0, lat, lon, 50) for lat, lon in ((47, 8.1), (47.1, 8.1), (47.1, 8)))]
    tagged = *rows[:1], (3, 600, 7, 0, 0, 0), *rows[1:]
    assert not covers(read(wpl(*tagged), route_only=True), 8.05, 47.05)
    assert covers(read(wpl(*rows, (3, 177, 1, 0, 0, 0)), route_only=True), 8.05, 47.05)
    assert covers(read(wpl(*tagged, (3, 601, 7, 0, 0, 0)), route_only=True), 8.05, 47.05)


def test_legs_below_the_take_off_point_keep_their_heights(read):
    area = read(wpl(HOME, (3, 16, 0, 47, 8.001, 20), (3, 16, 0, 47, 8.005, -150)))
    assert area.route_heights_m[0] == approx([20, 20, -150, -150], abs=0.01)
    assert (area.is_above_takeoff, area.lowest_height_m, area.height_m) == (True, 0, 120)


@pytest.mark.parametrize(("camera", "height_m"), [({"DistanceMode": 2}, 100), ({"DistanceMode": 1}, 500)])
def test_a_surveys_distance_may_count_from_the_sea(read, camera, height_m):
    transects = {"CameraCalc": {"DistanceToSurface": 500, **camera}}
    survey = {"polygon": [[47, 8], [47, 8.01], [47.01, 8]], "TransectStyleComplexItem": transects}
    assert read({"mission": {"items": [survey], "plannedHomePosition": [47, 8, 400]}}).height_m == height_m


LITCHI = "latitude,longitude,altitude(ft),heading(deg),altitudemode\n47,8,262.5,0,0\n47.01,8,262.5,0,0\n"
POLYGON = "#saved by Mission Planner 1.3.80\n47 8\n47 8.01\n47.01 8.01\n47 8\n"


def test_a_landing_below_home_is_no_leg_below_it(read):
    assert read(wpl(HOME, (3, 16, 0, 47, 8.001, 40), (3, 21, 0, 47, 8.002, -2))).height_m == 40


def test_a_litchi_mission(read):
    area = read(LITCHI)
    assert corners(area) == [[8, 47], [8, 47.01], [8, 47]]
    assert area.height_m == approx(80, abs=0.02) and area.is_above_takeoff
    above_ground = read(LITCHI.replace("(ft)", "(m)").replace(",0\n", ",1\n"))
    assert above_ground.height_m == 262.5 and not above_ground.is_above_takeoff


def test_a_mission_planner_polygon_has_latitude_first(read):
    assert read(POLYGON).polygon.bounds == read(POLYGON.partition("\n")[2], "a.poly").polygon.bounds
    assert read(POLYGON).polygon.bounds == approx((8, 47, 8.01, 47.01))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (MISSION.replace("\t60\t1", ""), "line 4 is not 12 numbers"),
        (MISSION.replace("\t60\t", "\tinf\t"), "line 4, column altitude: 'inf' is not a plain number"),
        (MISSION.replace("\n2\t", "\n#REF!\t"), "line 4 is not 12 numbers"),
        (MISSION.replace("47.01\t8.01", "N/A\tN/A"), "line 6 is not 12 numbers"),
        (LITCHI.replace("47.01", "#N/A"), "line 3 lacks its latitude"),
        (MISSION.replace("\t60\t", "\t60000\t"), "flies at 60000 m"),
        (wpl(HOME, (1, 16, 0, 10, 20, -5)), "local frame 1"),
        (wpl(HOME, (3, 16, 0, -35, 149, 50)), "home position"),
        (wpl((0, 5001, 4, 47, 8, 0)), "should have 4 corners"),
        ("QGC WPL 110\n", "holds no"),
        ({"fileType": "Plan"}, "mission is wrong"),
        ({"mission": {"items": [], "plannedHomePosition": [47, 8, 0]}}, "holds no"),
        ({"mission": {"items": [{"polygon": [[47]]}]}}, "mission.items.0.polygon.0 is wrong"),
    ],
    ids=range(13),
)
def test_faults_are_named(read, content, message):
    with pytest.raises(AreaError, match=message):
        read(content)


def plan(*items, **parts):
    return {"fileType": "Plan", "mission": {"plannedHomePosition": [47, 8, 400], "items": items}, **parts}


def simple(command, lat, lon, radius=0):
    return {"command": command, "frame": 3, "params": [0, 0, radius, None, lat, lon, 50]}


def test_loiters_landing_patterns_and_rally_points_are_covered(read):
    landing = {"loiterCoordinate": [47.05, 8, 40], "loiterRadius": 300, "landCoordinate": [47.04, 8, 0]}
    rally = {"points": [{"coordinate": [46.9, 8.1, 0]}]}
    area = read(plan(simple(19, 47, 8.1, -500), landing, rallyPoints=rally))
    assert covers(area, 8.1, 47, 500 + area.reach_m)
    assert covers(area, 8, 47.05, 300 + area.reach_m)
    assert covers(area, 8.1, 46.95, area.reach_m)


def test_a_wide_corridor_is_covered_to_half_its_width(read):
    area = read(plan({"polyline": [[47, 8], [47, 8.1]], "CorridorWidth": 2000}))
    assert covers(area, 8.05, 47, 1000 + area.reach_m)
    assert not covers(area, 8.05, 47, 1400)


def test_inclusion_fences_are_covered_and_exclusions_are_not(read):
    circles = [
        {"inclusion": True, "homeCentered": True, "circle": {"center": [0, 0], "radius": 900}},
        {"inclusion": False, "circle": {"center": [47.1, 8], "radius": 500}},
    ]
    area = read(plan(geoFence={"circles": circles}))
    assert covers(area, 8, 47, 900 + area.reach_m) and not covers(area, 8, 47.1)


def test_an_unknown_pattern_is_reported(read):
    assert (
        "'Spiral' item is not understood"
        in read(plan(simple(16, 47, 8.1), {"complexItemType": "Spiral"})).notes[0]
    )


def wpml(config, folder):
    return (
        '<kml xmlns="http://www.opengis.net/kml/2.2" xmlns:w="http://www.dji.com/wpmz/1.0.2"><Document>'
        f"<w:missionConfig>{config}</w:missionConfig><Folder>{folder}</Folder></Document></kml>"
    )


def test_a_dji_strip_with_its_waylines_in_index_order(read):
    template = wpml(
        "<w:takeOffRefPoint>47,8,450</w:takeOffRefPoint>",
        "<Placemark><LineString><coordinates>8.01,47,0 8.01,47.03,0</coordinates></LineString>"
        "<w:leftExtend>800</w:leftExtend><w:rightExtend>20</w:rightExtend></Placemark>",
    )
    marks = "".join(
        f"<Placemark><Point><coordinates>8.01,{lat}</coordinates></Point><w:index>{index}</w:index>"
        "<w:executeHeight>520</w:executeHeight></Placemark>"
        for index, lat in ((10, 47.03), (9, 47))
    )
    waylines = wpml("", f"<w:executeHeightMode>WGS84</w:executeHeightMode>{marks}")
    area = read(zipped({"wpmz/waylines.wpml": waylines, "wpmz/template.kml": template}))
    assert corners(area) == [[8, 47], [8.01, 47], [8.01, 47.03], [8, 47]]
    assert area.height_m == 70
    assert covers(area, *moved(8.01, 47.02, 270, 800), area.reach_m)
    assert corners(read(template)) == corners(area)
    assert read(waylines).height_m == 120


@pytest.mark.parametrize(
    ("name", "home", "height_m", "west_south_east_north"),
    [
        (
            "MissionPlanner.waypoints",
            (-122.103167, 47.660459),
            100,
            (-122.105538, 47.659195, -122.101525, 47.661298),
        ),
        ("mavsdk_wpl110.txt", (8.545538, 47.39781), 120, (8.545396, 47.397788, 8.545538, 47.39781)),
        ("simple.plan", (8.545608, 47.397751), 50, (8.545608, 47.397751, 8.546612, 47.398278)),
        (
            "ksql_airport_ardupilot.plan",
            (-122.255122, 37.52364),
            120,
            (-122.256889, 37.522145, -122.253438, 37.525057),
        ),
        ("fence_rally.plan", (-122.4934, 37.7679), 40, (-122.4934, 37.767, -122.486574, 37.768799)),
        ("structure_scan.plan", (8.54612, 47.398027), 100, (8.54612, 47.397531, 8.546896, 47.398175)),
        ("survey.plan", (8.54515, 47.398018), 50, (8.54515, 47.397481, 8.546342, 47.398018)),
        ("corridor.plan", (-122.4934, 37.7679), 50, (-122.4934, 37.767657, -122.483567, 37.768626)),
        ("dji_waypoint.kmz", (113.938206, 22.581243), 100, (113.937237, 22.578409, 113.938831, 22.581243)),
        ("dji_mapping3d.kmz", (113.938031, 22.578693), 314.5, (113.933863, 22.575221, 113.942212, 22.583851)),
    ],
)
def test_real_missions(shared_data, name, home, height_m, west_south_east_north):
    area = read_area(shared_data / "samples/missions" / name)
    (route,) = area.route.geoms
    assert route.coords[0] == route.coords[-1] == approx(home, abs=1e-6)
    assert route.bounds == approx(west_south_east_north, abs=1e-6)
    assert area.height_m == height_m
    assert all(covers(area, *point, area.reach_m) for point in route.coords)
    assert area.polygon.bounds == approx(route.bounds, abs=0.005)


def test_real_fences_and_stand_offs(shared_data):
    folder = shared_data / "samples/missions"
    fence = read_area(folder / "fence-110.txt")
    assert fence.route is None
    assert covers(fence, -105.230247, 40.071014, fence.reach_m)
    assert covers(fence, -105.226379, 40.072453, fence.reach_m)
    circle = read_area(folder / "fence_rally.plan")
    assert covers(circle, -122.48885, 37.7679, 375 + circle.reach_m)
    structure = read_area(folder / "structure_scan.plan")
    assert covers(structure, 8.546896, 47.398094, 50 + structure.reach_m)
    assert GEOD.geometry_length(read_area(folder / "simple.plan").route) == approx(266, abs=1)


def test_each_leg_keeps_its_own_height(read):
    area = read(MISSION + "5\t0\t3\t21\t0\t0\t0\t0\t47.01\t8\t2\t1\n")  # lands from 2 m
    lon, lat = shapely.get_coordinates(area.route).T
    (heights_m,) = area.route_heights_m
    assert heights_m[lat < 47.0001][:-1] == approx(60)
    assert heights_m[lat > 47.0099] == approx(80, abs=0.01)
    assert heights_m[(lon > 8.009) & (abs(lat - 47.005) < 0.001)] == approx([70], abs=0.1)
    assert (area.lowest_height_m, area.height_m, area.is_above_takeoff) == (60, 80, True)


def test_heights_above_the_ground_are_told_from_those_above_take_off(read):
    assert not read(wpl(HOME, (10, 16, 0, 47, 8.01, 60))).is_above_takeoff
    given = read(MISSION, height_m=200)
    assert (given.lowest_height_m, given.is_above_takeoff) == (200, False)


def change_speed(kind, speed_mps):
    return f"9\t0\t2\t178\t{kind}\t{speed_mps}\t-1\t0\t0\t0\t0\t1\n"


WAYLINE = (
    "<w:executeHeightMode>relativeToStartPoint</w:executeHeightMode><w:autoFlightSpeed>8</w:autoFlightSpeed>"
    + "".join(
        f"<Placemark><Point><coordinates>8,{lat}</coordinates></Point><w:index>{index}</w:index>"
        f"<w:executeHeight>50</w:executeHeight><w:waypointSpeed>{speed_mps}</w:waypointSpeed></Placemark>"
        for index, (lat, speed_mps) in enumerate([(47, 6), (47.01, 8)])
    )
)


@pytest.mark.parametrize(
    ("text", "speed_mps"),
    [
        (MISSION, None),
        (MISSION + change_speed(1, 7) + change_speed(0, 4) + change_speed(1, -1) + change_speed(2, 1), 4),
        (LITCHI, None),
        ("latitude,longitude,altitude(m),speed(m/s)\n47,8,80,0\n47.01,8,80,5.5\n", 5.5),
        (wpml("", WAYLINE), 6),
    ],
)
def test_the_slowest_speed_that_is_commanded(read, text, speed_mps):
    assert read(text).speed_mps == speed_mps
