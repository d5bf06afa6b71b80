"""What is stored, as mapprep and other Zarr readers see it."""

import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest
import rioxarray  # noqa: F401  (adds the .rio accessor)
import xarray
import zarr

import mapprep
from mapprep.onboard.store.descriptors import gradients, keypoints
from mapprep.onboard.store.grid import Window
from tests.rasters import CRS, TRANSFORM, edit_metadata


@pytest.fixture
def stored(built):
    with mapprep.open_map(built.region) as opened:
        yield opened


def test_a_source_on_a_usable_grid_is_stored_pixel_for_pixel(built, stored):
    level = stored.levels[0]
    assert level.grid.transform == pytest.approx(TRANSFORM[:6], rel=0, abs=1e-6)
    assert np.array_equal(level.read_rgb(level.grid.window), built.rgb)
    assert np.array_equal(level.read_grey(level.grid.window), cv2.cvtColor(built.rgb, cv2.COLOR_RGB2GRAY))
    assert np.array_equal(level.read_mask(level.grid.window), built.valid)


def test_windows_may_reach_outside(built, stored):
    level = stored.levels[0]
    assert np.array_equal(level.read_mask(level.grid.window.padded(400)), np.pad(built.valid, 400))
    far = Window(-900, 9000, 10, 10)
    assert not level.read_grey(far).any() and not level.read_dense("gradient", far).any()
    assert level.read_keypoints(far).lfe.shape == (0, 128)


def test_levels_are_means_of_valid_pixels(built, stored):
    rgb, valid = np.pad(built.rgb, ((0, 1), (0, 1), (0, 0))), np.pad(built.valid, (0, 1))
    count = valid.reshape(151, 2, 702, 2).sum(axis=(1, 3))
    mean = rgb.reshape(151, 2, 702, 2, 3).sum(axis=(1, 3)) / np.maximum(count, 1)[..., None]
    level = stored.levels[1]
    assert np.abs(level.read_rgb(level.grid.window) - mean).max() <= 0.5
    assert np.array_equal(level.read_mask(level.grid.window), count > 0)
    assert [level.grid.gsd_m for level in stored.levels] == [0.5, 1, 2, 4]
    assert [level.tiles for level in stored.metadata.levels] == [9, 3, 2, 1]


def test_dense_descriptors_have_no_seams_and_are_zero_over_holes(built, stored):
    level = stored.levels[0]
    window = Window(0, 0, 304, 1404).padded(64)
    whole = gradients.describe_gradients(level.read_grey(window) / np.float32(255), level.read_mask(window))
    whole_cells = np.pad(built.valid, ((0, 3), (0, 1))).reshape(76, 4, 351, 4).all(axis=(1, 3))
    cells = level.read_dense("gradient", Window(0, 0, 76, 351))
    assert np.abs(cells - whole[:, 16:-16, 16:-16])[:, whole_cells].max() < 0.51 / 127
    assert not cells[:, ~whole_cells].any()


def test_keypoints_are_capped_and_keep_off_holes(built, stored):
    level = stored.levels[0]
    assert len(level.read_keypoints(Window(10, 330, 1, 1)).xy_px) == 40
    cols, rows = level.read_keypoints(level.grid.window).xy_px.astype(int).T
    assert cv2.erode(built.valid.astype(np.uint8), np.ones((13, 13), np.uint8))[rows, cols].all()


def test_tiles_are_found_by_index_or_by_transform(stored):
    transform = stored.levels[1].tile_transform(0, 2)
    assert transform == pytest.approx((1, 0, 500_640.2, 0, -1, 5_200_000.1), rel=0, abs=1e-6)
    assert stored.find_tile(transform) == (1, 0, 2)
    assert stored.find_tile((0.5, 0, 500_640.2, 0, -0.5, 5_199_872.1)) == (0, 1, 4)
    assert stored.find_tile((0.5, 0, 500_640.7, 0, -0.5, 5_199_872.1)) is None
    assert stored.levels[0].tile_transform(0, 2) is None


def test_xarray_opens_it_in_the_right_place(built, stored):
    image = xarray.open_zarr(built.region, group="0", decode_coords="all", consolidated=False)
    assert image.rgb.rio.crs == CRS
    assert image.rgb.rio.transform().almost_equals(TRANSFORM)
    assert np.array_equal(image.rgb.transpose("y", "x", "band"), built.rgb)
    dense = xarray.open_zarr(built.region, group="dense/gradient/1", decode_coords="all", consolidated=False)
    assert dense.rio.resolution() == (4, -4)
    assert np.allclose(dense.descriptors, stored.levels[1].read_dense("gradient", Window(0, 0, 38, 176)))


def test_any_zarr_reader_notices_a_flipped_bit(region):
    shard = region / "0/grey/c/0/0"
    content = bytearray(shard.read_bytes())
    content[1000] ^= 1
    shard.write_bytes(content)
    with pytest.raises(ValueError, match="checksum"):
        zarr.open_array(region / "0/grey", mode="r")[:]


def test_the_same_inputs_anywhere_give_the_same_manifest(built, tmp_path):
    source, recipe = shutil.copy(built.source, tmp_path), shutil.copy(built.recipe, tmp_path)
    again = mapprep.build_region(source, tmp_path / "other.zarr", pipeline=recipe).path
    assert (again / "manifest.json").read_bytes() == (built.region / "manifest.json").read_bytes()


def test_a_package_of_format_1_stays_readable():
    """The file was written once, with every kind of layer. Never write it again."""
    path = Path(__file__).with_name("format-1.zip")
    assert mapprep.verify(path).problems == ()
    with mapprep.open_map(path) as stored:
        level, window = stored.levels[0], Window(0, 0, 48, 64)
        rows, cols = np.indices(window.shape)
        assert np.array_equal(level.read_grey(window), 60 + 100 * ((rows // 8 + cols // 12) % 2) + cols)
        assert level.tile_transform(0, 0) == pytest.approx(TRANSFORM[:6], rel=0, abs=1e-6)
        assert level.read_dense("learned", Window(0, 0, 12, 16)).any(axis=0).all()
        assert level.read_grey(window.scaled(2), "super_resolved").all()
        assert np.linalg.norm(level.read_global_descriptors()) == pytest.approx(1)
        assert stored.elevation_m(*(TRANSFORM @ (np.array([30]), np.array([20])))) == pytest.approx([412.5])


def test_a_newer_format_says_so(region):
    edit_metadata(region, lambda metadata: metadata.update(format_version=2, grid="unlike any before"))
    with pytest.raises(mapprep.MapprepError, match=r"format version 2.*Upgrade"):
        mapprep.open_map(region)


def test_fields_added_by_a_later_release_are_ignored(region):
    edit_metadata(region, lambda metadata: metadata.update(camera={"hfov_deg": 40}))
    assert mapprep.verify(region).ok


def test_descriptors_of_another_version_are_never_served(built, stored, monkeypatch):
    level, cells = stored.levels[0], Window(50, 300, 20, 30)
    before = level.read_dense("gradient", cells)
    describe = gradients.describe_gradients
    monkeypatch.setattr(gradients, "describe_gradients", lambda grey, valid: -describe(grey, valid))
    monkeypatch.setattr(gradients, "VERSION", gradients.VERSION + 1)
    assert np.allclose(level.read_dense("gradient", cells), -before, atol=1.01 / 127)
    monkeypatch.setattr(keypoints, "VERSION", keypoints.VERSION + 1)
    assert level.read_keypoints(level.grid.window) is None
