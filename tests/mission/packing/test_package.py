"""Cutting a region to a flight, and fitting it to a size."""

import json
import os
import re
import zipfile

import numpy as np
import pytest
import zarr

import mapprep
from mapprep.mission.package import parse_size
from mapprep.mission.packing.rounding import Rounding
from mapprep.onboard.store.grid import Window
from tests.rasters import (
    NO_NETWORKS,
    TRANSFORM,
    digest,
    texture,
    write_raster,
    write_recipe,
    write_shape,
)

CELLS = Window(0, 0, 76, 351)


@pytest.fixture
def route(tmp_path):
    """Within tile (0, 3) and, with its margin, tile (0, 4) in the next block."""
    return write_shape(tmp_path / "route.json", "LineString", [(1100, 100), (1260, 100)])


def test_a_package_is_read_in_place_and_can_be_exact(built, tmp_path, run):
    package = tmp_path / "new folder/mission.zip"
    status, out, _ = run("package", built.region, "--out", package, "--keep", "precision")
    assert status == 0 and "Left out    colour" in out and "Given up" not in out and digest(package) in out
    with mapprep.open_map(package) as stored, mapprep.open_map(built.region) as region:
        assert stored.metadata.package.region_digest == region.files.manifest.digest
        for cut, level in zip(stored.levels, region.levels, strict=True):
            assert np.array_equal(cut.read_grey(level.grid.window), level.read_grey(level.grid.window))
            assert np.array_equal(cut.read_dense("gradient", CELLS), level.read_dense("gradient", CELLS))
        assert stored.levels[0].read_keypoints(CELLS) is None
    with zarr.storage.ZipStore(package, mode="r") as store:
        assert np.array_equal(zarr.open_array(store, path="0/mask", mode="r")[:], built.valid)
    assert list(package.parent.iterdir()) == [package]


def test_by_default_it_is_rounded_slightly(built, tmp_path):
    exact = mapprep.package(built.region, tmp_path / "exact.zip", keep=["precision"])
    usual = mapprep.package(built.region, tmp_path / "a.zip")
    assert usual.size_bytes < 0.8 * exact.size_bytes and usual.metadata.package.given_up == ()
    assert "slight rounding" in usual.metadata.package.left_out[-1]
    with mapprep.open_map(usual.path) as stored, mapprep.open_map(built.region) as region:
        cells = (one.levels[0].read_dense("gradient", CELLS).ravel() for one in (stored, region))
        assert np.corrcoef(*cells)[0, 1] > 0.99


def test_layers_can_be_kept(built, tmp_path, run):
    assert run("package", built.region, "--out", tmp_path / "a.zip", "--keep", "colour,keypoints")[0] == 0
    with mapprep.open_map(tmp_path / "a.zip") as stored:
        assert np.array_equal(stored.levels[0].read_rgb(stored.levels[0].grid.window), built.rgb)
        assert len(stored.levels[0].read_keypoints(CELLS).lfe)


def test_a_route_keeps_its_corridor_and_carries_camera_and_calibration(built, route, tmp_path, run):
    (calibration := tmp_path / "calibration.json").write_bytes(
        mapprep.Calibration(heading_bias_deg=3).to_bytes()
    )
    options = "--camera", "40", "--mount", "-80", "--height", 20, "--margin", 10, "--calibration", calibration
    assert run("package", built.region, "--route", route, "--out", tmp_path / "a.zip", *options)[0] == 0
    with mapprep.open_map(tmp_path / "a.zip") as stored:
        kept = stored.levels[0].read_mask(stored.levels[0].grid.window)
        expected = built.valid.copy()
        expected[256:] = expected[:, :960] = False
        assert np.array_equal(kept, expected)
        assert [(level.number, level.tiles) for level in stored.metadata.levels] == [(0, 2), (1, 2)]
        assert json.loads(stored.route_geojson())["properties"]["height_m"] == 20
        assert 0.9 < stored.metadata.coverage.share < 1 and len(stored.metadata.coverage.largest_holes) == 1
        navigator = mapprep.Navigator(stored)
        assert (navigator.camera.hfov_deg, navigator.camera.mount.pitch_deg) == (40, -80)
        assert navigator.calibration.heading_bias_deg == 3


def test_a_high_flight_leaves_the_finest_level_but_only_with_a_known_camera(built, route, tmp_path):
    def levels(**options):
        packaged = mapprep.package(built.region, tmp_path / "a.zip", route=route, height_m=300, **options)
        return [level.number for level in packaged.metadata.levels]

    assert levels() == [0, 1, 2, 3]
    assert levels(camera=mapprep.resolve_camera("60")) == [1, 2, 3]  # 346 m wide; at half the height 173 px


def test_a_route_that_misses_the_imagery_is_refused(built, tmp_path, run):
    for points in ([(780, 100), (820, 100)], [(900_000, 0), (900_100, 0)]):
        route = write_shape(tmp_path / "route.json", "LineString", points)
        status, _, error = run(
            "package",
            built.region,
            "--route",
            route,
            "--height",
            10,
            "--margin",
            0,
            "--out",
            tmp_path / "a.zip",
        )
        assert status == 1 and "does not touch the imagery" in error
    assert list(tmp_path.iterdir()) == [route]


def test_the_least_useful_goes_first_and_the_size_needed_is_enough(built, tmp_path):
    out = tmp_path / "a.zip"
    with pytest.raises(mapprep.MapprepError, match="needs") as refusal:
        mapprep.package(built.region, out, max_size="1kB")
    assert not any(tmp_path.iterdir())
    needed = re.search(r"needs (\S+MB)", str(refusal.value))[1]
    assert mapprep.package(built.region, out, max_size=needed).size_bytes <= parse_size(needed)

    size_bytes, losses, keep = 10**9, [], ["colour", "keypoints", "precision"]
    for _ in range(4):
        packaged = mapprep.package(built.region, out, max_size=size_bytes - 1, keep=keep)
        assert packaged.size_bytes == out.stat().st_size < size_bytes
        size_bytes = packaged.size_bytes
        losses.append([text.split()[0] for text in packaged.metadata.package.given_up])
    assert losses == [[], ["colour"], ["colour", "keypoints,"], ["colour", "keypoints,", "some"]]
    with mapprep.open_map(out) as stored, mapprep.open_map(built.region) as region:
        rounded, exact = (one.levels[0].read_dense("gradient", CELLS) for one in (stored, region))
        assert np.corrcoef(rounded.ravel(), exact.ravel())[0, 1] > 0.99 and not rounded[exact == 0].any()


def test_fine_pixels_are_given_up_before_strong_rounding(tmp_path):
    source = write_raster(tmp_path / "fine.tif", texture(512, 640), TRANSFORM @ TRANSFORM.scale(0.6))
    region = mapprep.build_region(
        source, tmp_path / "fine.zarr", pipeline=write_recipe(tmp_path, NO_NETWORKS)
    ).path
    packaged = mapprep.package(region, tmp_path / "a.zip", max_size="180kB")
    assert packaged.metadata.package.given_up == ("pixels finer than 0.6 m",)
    with mapprep.open_map(packaged.path) as stored:
        assert stored.levels[0].grid.gsd_m == pytest.approx(0.6)


def test_rounding_spares_faint_ground_beside_a_town():
    town = texture(256, 320)[..., 0]
    mixed = np.hstack([town[:, :160], town[:, 160:] // 32 + 100])
    assert len(np.unique(Rounding.STRONG.of_pixels(town))) < 30
    assert np.array_equal(Rounding.STRONG.of_pixels(mixed), mixed)


def test_the_same_inputs_give_the_same_bytes(built, region, route, tmp_path):
    os.utime(region / "zarr.json", (1e9, 1e9))
    (region / ".DS_Store").write_text("left by a file manager")
    first = mapprep.package(built.region, tmp_path / "a.zip", route=route, max_size="300kB")
    second = mapprep.package(
        region, tmp_path / "b.zip", route=route.rename(tmp_path / "b.json"), max_size=300_000
    )
    assert first.metadata.package.given_up and first.path.read_bytes() == second.path.read_bytes()
    with zipfile.ZipFile(first.path) as archive:
        assert not any(str(tmp_path.parent).encode() in archive.read(name) for name in archive.namelist())


def test_a_damaged_region_leaves_the_earlier_package(region, tmp_path):
    package = tmp_path / "mission.zip"
    before = mapprep.package(region, package).digest
    (region / "1/grey/c/0/0").unlink()
    with pytest.raises(mapprep.DamagedMapError, match="1/grey/c/0/0 is missing"):
        mapprep.package(region, package)
    assert digest(package) == before
    assert set(tmp_path.iterdir()) == {region, package}
    with pytest.raises(mapprep.UsageError, match="a package already"):
        mapprep.package(package, tmp_path / "again.zip")


@pytest.mark.parametrize(
    ("text", "size_bytes"),
    [("200MB", 200_000_000), (" 8 mb", 8_000_000), ("1.5G", 1_500_000_000), ("2MiB", 2 << 20), ("700", 700)],
)
def test_sizes(text, size_bytes):
    assert parse_size(text) == size_bytes


@pytest.mark.parametrize("text", ["", "MB", "1,5GB", "-3MB", "8 megs", "1e999"])
def test_what_is_no_size(text):
    with pytest.raises(mapprep.UsageError, match="like 200MB"):
        parse_size(text)
