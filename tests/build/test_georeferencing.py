"""Marks drawn at known latitudes and longitudes are found there in every layer, to a tenth of a pixel."""

import numpy as np
import pytest
from affine import Affine
from pyproj import Geod, Proj, Transformer

import mapprep
from mapprep.build.job import BuildRequest, prepare
from mapprep.build.plan import local_crs_code
from mapprep.onboard.store.grid import Window
from tests.rasters import NO_NETWORKS, write_raster, write_recipe

GEOD = Geod(ellps="WGS84")
GSD_M = 0.5
SIGMA_PX = 6
BACKGROUND = 60
TOLERANCE_PX = 0.1

PLACES = {
    "north, across a zone's edge": (11.9999, 47.3, "EPSG:32632"),
    "south, across a zone's edge": (18.0001, -33.9, "EPSG:32734"),
    "west, in the middle of a zone": (-117.0, 34.0, "EPSG:32611"),
}
# Inside a tile, on seams between tiles and between blocks, and where four of each meet.
SPOTS_PX = [(150.3, 140.8), (320.4, 400.1), (500.7, 256.2), (640.1, 511.6), (1279.7, 300.4), (800.2, 1024.3)]
SPOTS_PX += [(1280.45, 1023.8)]


@pytest.fixture(scope="module", params=PLACES.values(), ids=PLACES)
def marked(request, tmp_path_factory):
    """An open map, and its marks' longitudes and latitudes. The source is in degrees, with oblong pixels."""
    lon, lat, crs_code = request.param
    folder = tmp_path_factory.mktemp("marks")
    height, width = 1300, 1400
    step_lon, step_lat = GEOD.fwd(lon, lat, 90, 0.52)[0] - lon, GEOD.fwd(lon, lat, 0, 0.46)[1] - lat
    west, north = lon - step_lon * width / 2, lat + step_lat * height / 2
    transform = Affine(step_lon, 0, west, 0, -step_lat, north)
    grey = np.full((height, width), BACKGROUND, np.uint8)
    source, recipe = (
        write_raster(folder / "marks.tif", grey, transform, "EPSG:4326"),
        write_recipe(folder, NO_NETWORKS),
    )

    # The grid only says where the seams will fall. Each mark is drawn by its distance on the ellipsoid.
    grid = prepare(BuildRequest([source], pipeline=recipe, gsd_m=GSD_M)).plan.grid
    marks = [to_lon_lat(grid, *spot) for spot in SPOTS_PX]
    for mark_lon, mark_lat in marks:
        row, col = int((north - mark_lat) / step_lat), int((mark_lon - west) / step_lon)
        rows, cols = np.mgrid[row - 40 : row + 40, col - 40 : col + 40]
        lons, lats = west + (cols + 0.5) * step_lon, north - (rows + 0.5) * step_lat
        distance_m = GEOD.inv(lons, lats, np.full(lons.shape, mark_lon), np.full(lons.shape, mark_lat))[2]
        grey[rows, cols] = np.rint(BACKGROUND + 180 * np.exp(-0.5 * (distance_m / GSD_M / SIGMA_PX) ** 2))
    write_raster(source, grey, transform, "EPSG:4326")
    mapprep.build_region(source, folder / "marks.zarr", pipeline=recipe, gsd_m=GSD_M)
    with mapprep.open_map(folder / "marks.zarr") as stored:
        assert stored.metadata.crs_code == crs_code
        yield stored, marks


def to_lon_lat(grid, x_px, y_px):
    a, _, c, _, e, f = grid.transform
    return Transformer.from_crs(grid.crs_wkt, 4326, always_xy=True).transform(c + a * x_px, f + e * y_px)


def error_px(grid, xy_px, mark):
    return GEOD.inv(*to_lon_lat(grid, *xy_px), *mark)[2] / grid.gsd_m


def around(spot_px, pixel_px, radius_px):
    """A window about a spot, on a grid whose pixels are `pixel_px` of level 0's."""
    return Window(int(spot_px[1] / pixel_px), int(spot_px[0] / pixel_px), 1, 1).padded(radius_px // pixel_px)


def centroid(weights, window):
    rows, cols = np.indices(weights.shape) + 0.5
    return np.array(
        [window.col + np.average(cols, weights=weights), window.row + np.average(rows, weights=weights)]
    )


@pytest.mark.parametrize("number", [0, 1, 2, 3])
def test_pixels(marked, number):
    stored, marks = marked
    level = stored.levels[number]
    for spot, mark in zip(SPOTS_PX, marks, strict=True):
        window = around(spot, 2**number, 32)
        found = centroid(level.read_grey(window).astype(float) - BACKGROUND, window)
        assert error_px(level.grid, found, mark) < TOLERANCE_PX


@pytest.mark.parametrize("number", [0, 1])
def test_dense_descriptors(marked, number):
    stored, marks = marked
    level, cell_px = stored.levels[number], stored.metadata.layers.dense[0].cell_px
    for spot, mark in zip(SPOTS_PX, marks, strict=True):
        window = around(spot, cell_px * 2**number, 48)
        cells = level.read_dense("gradient", window)
        found = cell_px * centroid(((cells - cells[:, :1, :1]) ** 2).sum(axis=0), window)
        assert error_px(level.grid, found, mark) < TOLERANCE_PX


@pytest.mark.parametrize("number", [0, 1])
def test_keypoints(marked, number):
    stored, marks = marked
    level = stored.levels[number]
    for spot, mark in zip(SPOTS_PX, marks, strict=True):
        xy_px = level.read_keypoints(around(spot, 2**number, 8)).xy_px
        near = xy_px[np.hypot(*(xy_px - np.array(spot) / 2**number).T) < 3]
        assert len(near) > 0
        assert max(error_px(level.grid, found, mark) for found in near) < TOLERANCE_PX


def test_grid_north_differs_from_true_north_by_the_convergence(marked):
    grid = marked[0].levels[0].grid
    start, end = to_lon_lat(grid, 700, 1000), to_lon_lat(grid, 700, 200)
    convergence_deg = Proj(grid.crs_wkt).get_factors(*start).meridian_convergence
    assert GEOD.inv(*start, *end)[0] == pytest.approx(convergence_deg, abs=0.001)


@pytest.mark.parametrize(
    ("lon", "lat", "code"),
    [(179.9, 1, 32660), (180.1, -1, 32701), (-180.1, 0, 32660), (0, 84.5, 5041), (10, -80.5, 5042)],
)
def test_crs_at_the_ends_of_the_earth(lon, lat, code):
    assert local_crs_code(lon, lat) == f"EPSG:{code}"
