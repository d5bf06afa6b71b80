"""What `--area`, `--dem` and `--dry-run` make a build fetch, store and say."""

import json

import numpy as np
import pytest
import shapely
from affine import Affine

import mapprep
from mapprep.area import AreaOptions
from mapprep.build.estimate import estimate
from mapprep.build.job import BuildRequest, prepare
from mapprep.onboard.store.grid import tile_window
from mapprep.sources import Mosaic
from tests.rasters import (
    CRS,
    TRANSFORM,
    lon_lat,
    texture,
    write_box,
    write_raster,
    write_recipe,
    write_shape,
)

NARROW = AreaOptions(hfov_deg=40, height_m=20, margin_m=5)  # reaches 14.5 m, or 29 pixels


def test_only_the_tiles_that_a_route_touches_are_read_and_stored(tmp_path, monkeypatch):
    source, recipe = write_raster(tmp_path / "ground.tif", texture(1000, 1250)), write_recipe(tmp_path)
    route = write_shape(tmp_path / "route.json", "LineString", [(40, 40), (1200, 40), (1200, 950)])
    grids, read = [], Mosaic.read
    monkeypatch.setattr(Mosaic, "read", lambda self, grid: grids.append(grid) or read(self, grid))
    request = BuildRequest([source], route, recipe, area_options=NARROW)
    expected = estimate(request)
    assert not grids
    built = mapprep.build_region(
        source, tmp_path / "out.zarr", area=route, pipeline=recipe, area_options=NARROW
    )
    with mapprep.open_map(built.path) as stored:
        level = stored.levels[0]
        tiles = {
            tile
            for tile in level.grid.tiles_touching(level.grid.window)
            if level.read_mask(tile_window(*tile)).any()
        }
        flown = json.loads(stored.route_geojson())
    corridor = prepare(request).plan.area_px
    boxes = {
        (row, col): shapely.box(320 * col, 256 * row, 320 * col + 320, 256 * row + 256)
        for row in range(4)
        for col in range(4)
    }
    assert tiles == {tile for tile, box in boxes.items() if box.intersects(corridor)} and (3, 0) not in tiles
    assert sum(grid.height_px * grid.width_px for grid in grids) <= len(tiles) * 320 * 256
    assert flown["properties"]["reach_m"] == pytest.approx(14.5, abs=0.1)
    assert expected.tiles == sum(level.tiles for level in built.metadata.levels)
    assert 0.6 < expected.size_bytes / built.size_bytes < 1.5


def test_a_long_corridor_costs_its_own_area(tmp_path):
    coarse = Affine(100, 0, TRANSFORM.c, 0, -100, TRANSFORM.f)
    source = write_raster(tmp_path / "county.tif", texture(400, 400), coarse)
    route = write_shape(tmp_path / "route.json", "LineString", [(2000, 2000), (72_700, 72_700)])  # 50 km
    planned = prepare(BuildRequest([source], route, write_recipe(tmp_path), gsd_m=0.5)).plan
    tiles = len(planned.tiles_of(planned.levels[0]))
    assert planned.area_m2 == pytest.approx(50_000 * 2 * 231, rel=0.05)
    assert tiles * 160 * 128 < 1.5 * planned.area_m2 and tiles < np.prod(planned.grid.tile_shape) / 30


def test_holes_and_ground_beyond_the_imagery_are_reported_where_they_are(built, tmp_path, run):
    area = write_box(tmp_path / "area.json", 600, 0, 1603, 301)
    status, out, _ = run(
        "build-region",
        built.source,
        "--area",
        area,
        "--pipeline",
        write_recipe(tmp_path),
        "--out",
        tmp_path / "out.zarr",
    )
    assert status == 0 and out.count("  Hole ") == 3
    with mapprep.open_map(tmp_path / "out.zarr") as stored:
        coverage = stored.metadata.coverage
    assert coverage.covered_m2 == pytest.approx(built.valid[:, 600:].sum() / 4, rel=1e-3)
    for hole, (centre, pixels) in zip(
        coverage.largest_holes,
        [((800, 128), 320 * 256), ((1503, 150), 200 * 301), ((1280, 120), 39 * 39)],
        strict=True,
    ):
        assert (hole.lon_deg, hole.lat_deg) == pytest.approx(lon_lat(*centre), abs=1e-4)
        assert hole.area_m2 == pytest.approx(pixels / 4, rel=0.1)


def test_an_area_that_is_all_hole_is_no_success(built, tmp_path, run):
    area = write_box(tmp_path / "area.json", 700, 50, 900, 200)
    status, _, error = run(
        "build-region",
        built.source,
        "--area",
        area,
        "--pipeline",
        built.recipe,
        "--out",
        tmp_path / "out.zarr",
    )
    assert status == 1 and "no valid pixel" in error
    assert list(tmp_path.iterdir()) == [area]


def test_a_dry_run_names_the_sources_and_writes_nothing(built, tmp_path, run):
    options = "--pipeline", built.recipe, "--licence", "CC0", "--out", tmp_path / "out.zarr"
    status, out, _ = run("build-region", built.source, "--dry-run", *options)
    assert status == 0 and not any(tmp_path.iterdir())
    assert all(
        fact in out for fact in ("0.11 km²", "16 of 320 x 256", "nothing", "ground.tif", "CC0", "flat")
    )


def test_terrain_is_stored_where_it_was_and_travels_with_its_credits(tmp_path, run):
    source = write_raster(tmp_path / "ground.tif", texture(200, 300))
    rows, cols = np.indices((40, 50)) + 0.5
    transform = TRANSFORM @ Affine.translation(-100, -100) @ Affine.scale(10)
    dem = write_raster(tmp_path / "dem.tif", np.float32(400 + 2 * cols - rows), transform, f"{CRS}+3855")
    credits = "--licence", "CC BY 4.0", "--attribution", "[b]Survey[/b] Office", "--accuracy", "1.5"
    region, package = tmp_path / "out.zarr", tmp_path / "out.zip"
    assert (
        run(
            "build-region",
            source,
            "--dem",
            dem,
            "--pipeline",
            write_recipe(tmp_path),
            "--out",
            region,
            *credits,
        )[0]
        == 0
    )
    route = write_shape(tmp_path / "route.json", "LineString", [(140, 100), (160, 100)])
    status, out, _ = run("package", region, "--route", route, "--out", package)
    assert status == 0
    assert all(fact in out for fact in ("CC BY 4.0", "[b]Survey[/b] Office", "good to 1.5 m", "EGM2008"))
    x_px, y_px = np.array([3.3, 150.0, 297.1, -5000]), np.array([5.0, 101.7, 190.2, 0])
    with mapprep.open_map(package) as stored:
        heights_m = stored.elevation_m(*(TRANSFORM @ (x_px, y_px)))
    assert heights_m[:3] == pytest.approx((400 + (2 * (x_px + 100) - (y_px + 100)) / 10)[:3], abs=0.06)
    assert np.isnan(heights_m[3])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--height", "50"], "--area"),
        (["--gsd", "0"], "positive"),
        (["--workers", "0"], "1 or more"),
        (["--grow", "--overwrite"], "one of them"),
        (["--workers", "2", "--scheduler", "127.0.0.1:1"], "Leave out --workers"),
        (["--out", "gs://bucket/region.zarr"], "not gs://"),
        (["--out", "s3://bucket"], "s3://bucket/folder"),
    ],
)
def test_options_that_make_no_sense(built, tmp_path, run, monkeypatch, options, message):
    monkeypatch.chdir(tmp_path)
    status, _, error = run(
        "build-region", built.source, "--pipeline", built.recipe, "--out", "out.zarr", *options
    )
    assert status == 2 and message in error
    assert not any(tmp_path.iterdir())


def test_a_map_beyond_the_limit_is_refused(built, run):
    status, _, error = run(
        "build-region", built.source, "--pipeline", built.recipe, "--gsd", "0.0005", "--dry-run"
    )
    assert status == 1 and "1,000,000 tiles" in error
