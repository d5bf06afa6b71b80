"""A damaged file gives a usable area or an error that names it: never a traceback, a hang or a stray file."""

import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mapprep.area import AreaError, read_area
from mapprep.onboard.errors import MapprepError
from tests.area.measuring import covers
from tests.area.test_drawings import GEOJSON, KML, SWISS, kml, write_layer, zipped
from tests.area.test_flight_plans import HOME, LITCHI, MISSION, POLYGON, plan, simple, wpl, wpml
from tests.damage import damaged, damaged_bytes

TRIANGLE = [[47, 8], [47, 8.01], [47.01, 8]]
SURVEY = {"Items": [simple(16, 47.002, 8.002)], "CameraCalc": {"DistanceToSurface": 60}}
TEXTS = {
    "geojson": GEOJSON,
    "geojson-lines": json.dumps({"type": "MultiLineString", "coordinates": [[[8, 47, 5], [8.01, 47, 5]]]}),
    "kml": KML,
    "kml-line": kml(
        "<LineString><altitudeMode>relativeToGround</altitudeMode>"
        "<coordinates>8,47,50 8.01,47,70</coordinates>"
        "</LineString><gx:Track><gx:coord>8 47 5</gx:coord><gx:coord>8.01 47 5</gx:coord></gx:Track>"
    ),
    "gpx": '<gpx><rte><rtept lat="47" lon="8"/><rtept lat="47.1" lon="8"/></rte></gpx>',
    "waypoints": MISSION + "5 0 3 177 2 1 0 0 0 0 0 1\n6 0 3 19 5 0 80 0 47.01 8 50 1\n",
    "litchi": LITCHI,
    "poly": POLYGON,
    "fence": wpl(HOME, *((0, 5001, 3, *corner, 0) for corner in TRIANGLE), (0, 5100, 0, 47, 8.02, 0)),
    "plan": json.dumps(
        plan(
            simple(19, 47, 8.01, 80),
            {"polygon": TRIANGLE, "TransectStyleComplexItem": SURVEY},
            {"polyline": TRIANGLE[:2], "CorridorWidth": 50},
            geoFence={"polygons": [{"polygon": TRIANGLE}], "circles": [{"circle": {"radius": 90}}]},
            rallyPoints={"points": [[47, 8.02, 30]]},
        )
    ),
    "wpml": wpml(
        "<w:takeOffRefPoint>47,8,450</w:takeOffRefPoint>",
        "<w:heightMode>EGM96</w:heightMode><Placemark><Point><coordinates>8.01,47</coordinates></Point>"
        "<w:index>0</w:index><w:ellipsoidHeight>520</w:ellipsoidHeight></Placemark><Placemark><Polygon>"
        "<coordinates>8,47 8.01,47 8,47.01</coordinates></Polygon><w:margin>20</w:margin></Placemark>",
    ),
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("damaged")


def check(path, content):
    path.write_bytes(content)
    before = set(path.parent.iterdir())
    try:
        area = read_area(path)
    except AreaError as error:
        assert str(error).startswith(str(path))
    else:
        assert area.polygon.is_valid and 0 < area.area_km2 < 600**2
        assert area.route is None or area.polygon.contains(area.route)
        assert all(np.isfinite(heights_m).all() for heights_m in area.route_heights_m)
    assert set(path.parent.iterdir()) == before


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", TEXTS)
@settings(max_examples=settings().max_examples // 2)
@given(data=st.data())
def test_damaged_text(name, folder, data):
    check(folder / name, data.draw(damaged(TEXTS[name])).encode())


@given(damaged_bytes(zipped({"wpmz/template.kml": TEXTS["wpml"], "../doc.kml": KML})))
def test_a_damaged_archive(folder, content):
    check(folder / "a.kmz", content)


@pytest.fixture(scope="module")
def shapefile(folder):
    write_layer(folder / "a.shp", SWISS, "EPSG:2056")
    return (folder / "a.shp").read_bytes()


@pytest.mark.filterwarnings("ignore::RuntimeWarning")  # GDAL's own, about the damage
@settings(max_examples=settings().max_examples // 4)
@given(data=st.data())
def test_a_damaged_shapefile(folder, shapefile, data):
    check(folder / "a.shp", data.draw(damaged_bytes(shapefile)))


@given(damaged("8.5,47.3,8.6,47.4"))
def test_a_damaged_box(text):
    try:
        assert read_area(text).polygon.area > 0
    except MapprepError as error:
        assert text in str(error)


@settings(max_examples=settings().max_examples // 4)
@given(
    start=st.tuples(st.floats(-180, 180), st.floats(-84, 84).filter(lambda lat: abs(lat) > 0.1)),
    steps=st.lists(st.tuples(st.floats(-0.02, 0.02), st.floats(-0.02, 0.02)), min_size=2, max_size=6),
)
def test_any_route_anywhere_is_covered_to_the_cameras_reach(folder, start, steps):
    points = [((start[0] + east + 180) % 360 - 180, start[1] + north) for east, north in steps]
    (folder / "route").write_text(json.dumps({"type": "LineString", "coordinates": points}))
    area = read_area(folder / "route")
    assert all(covers(area, *point, area.reach_m) for point in points)
