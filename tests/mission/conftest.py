from dataclasses import replace

import numpy as np
import pytest
import rasterio
from rasterio import Affine

import mapprep
from mapprep.synthetic import (
    Camera,
    Faults,
    cameras_along,
    generate_landscape,
    generate_patchwork,
    record_flight,
    render_view,
)
from tests.mission.world import HEIGHT_M, HOLE_M, HOSTILE, STRIPS, World, run, save_photo
from tests.rasters import write_recipe


@pytest.fixture(scope="session")
def recipe(tmp_path_factory):
    """Without networks, so that these tests are quick and do not change with the weights."""
    return write_recipe(tmp_path_factory.mktemp("recipe"))


@pytest.fixture(scope="session")
def world(tmp_path_factory, recipe):
    folder, ground = tmp_path_factory.mktemp("world"), generate_patchwork(3, STRIPS, HEIGHT_M, gsd_m=1.0)
    ground.write(source := folder / "ground.tif")
    with rasterio.open(source, "r+") as raster:
        valid = np.ones(raster.shape, bool)
        valid[130:370, slice(*HOLE_M)] = False
        raster.write_mask(valid)
    credits = mapprep.SourceOptions(date="2009", licence="<b>CC0</b>", attribution=HOSTILE)
    region = mapprep.build_region(source, folder / "a&b'c.zarr", pipeline=recipe, source_options=credits).path
    return World(ground, region)


@pytest.fixture(scope="session")
def over_water(world, tmp_path_factory):
    """The outcome, report and GeoJSON of a route across the water and back."""
    folder = tmp_path_factory.mktemp("over_water")
    route = world.line(folder / "route.geojson", (250, 250), (1000, 250))
    report, geojson = folder / "report.html", folder / "result.geojson"
    outcome = run(
        "verify", world.region, "--route", route, "--json", "--report", report, "--geojson", geojson
    )
    return outcome, report, geojson


@pytest.fixture(scope="session")
def misplaced(tmp_path_factory, recipe):
    """A map that shows everything 7 m east and 4 m south of where it is, and the true ground."""
    folder = tmp_path_factory.mktemp("misplaced")
    ground = generate_landscape(11, 520, 420, gsd_m=0.7, lon_deg=9.0)
    replace(ground, transform=Affine.translation(7, -4) @ ground.transform).write(folder / "map.tif")
    return World(ground, mapprep.build_region(folder / "map.tif", folder / "map.zarr", pipeline=recipe).path)


@pytest.fixture(scope="session")
def fly(misplaced, tmp_path_factory):
    def record(corners_px, count, height_m=130):
        faults = Faults(heading_bias_deg=4.0, tilt_pitch_deg=3.0, tilt_roll_deg=-2.0, footprint_scale=1.05)
        like = Camera(0, 0, height_m, width_px=320, height_px=256)
        cameras = cameras_along(misplaced.ground, corners_px, count, like)
        return record_flight(tmp_path_factory.mktemp("flight"), misplaced.ground, cameras, faults, seed=count)

    return record


@pytest.fixture(scope="session")
def surveyed(misplaced, fly, tmp_path_factory):
    """The outcome, report and calibration of a flight with legs in four directions, and its folder."""
    flight = fly([(150, 150), (590, 150), (590, 450), (150, 450), (150, 150)], 16)
    folder = tmp_path_factory.mktemp("surveyed")
    report, calibration = folder / "report.html", folder / "calibration.json"
    outcome = run(
        "evaluate", misplaced.region, flight, "--json", "--report", report, "--save-calibration", calibration
    )
    return outcome, report, calibration, flight


@pytest.fixture(scope="session")
def spoofed(misplaced, tmp_path_factory):
    """A folder of 14 tagged photos, and their cameras. GNSS is 300 m off in 6 to 10; 8 and 13 are blank."""
    folder, like = tmp_path_factory.mktemp("spoofed"), Camera(0, 0, 130, width_px=320, height_px=256)
    cameras = cameras_along(misplaced.ground, [(150, 150), (590, 150), (590, 450), (150, 450)], 14, like)
    for number, camera in enumerate(cameras):
        rgb = render_view(misplaced.ground, camera) * (number not in (8, 13))
        place = camera.lat_deg + 0.0027 * (6 <= number <= 10), camera.lon_deg
        save_photo(folder / f"{number:02}.jpg", rgb.astype(np.uint8), place, 5 * number, camera.heading_deg)
    return folder, cameras


@pytest.fixture
def visit(browser):
    """Also checks that the page raised no error and asked for nothing but itself."""
    context, faults = browser.new_context(offline=True, viewport={"width": 1280, "height": 800}), []

    def open_page(path):
        page = context.new_page()
        page.on("pageerror", faults.append)
        page.on("console", lambda message: faults.append(message.text))
        page.on(
            "request",
            lambda sent: (
                sent.is_navigation_request() or sent.url.startswith("data:") or faults.append(sent.url)
            ),
        )
        page.goto(path.as_uri())
        return page

    yield open_page
    context.close()
    assert faults == []
