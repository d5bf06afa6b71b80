"""`export` and `info`, and where outputs may go."""

import json
import zipfile

import numpy as np
import pytest
import rasterio
from rasterio.enums import ColorInterp

import mapprep
from tests.rasters import CRS, TRANSFORM


@pytest.mark.parametrize("command", ["package", "export"])
def test_outputs_never_land_on_the_map_or_on_other_files(region, tmp_path, run, command):
    with zipfile.ZipFile(photos := tmp_path / "photos.zip", "w") as archive:
        archive.writestr("1.jpg", "mine")
    before = photos.read_bytes()
    status, _, error = run(command, region, "--out", photos)
    assert status == 1 and "--overwrite" in error
    assert photos.read_bytes() == before
    for out in (region, region / "zarr.json", tmp_path):
        assert run(command, region, "--out", out, "--overwrite")[0] == 2
    assert run(command, region, "--out", photos, "--overwrite")[0] == 0
    assert photos.read_bytes() != before


def test_export_gives_the_pixels_with_holes_transparent(built, tmp_path, run):
    assert run("export", built.region, "--out", tmp_path / "map.tif")[0] == 0
    with rasterio.open(tmp_path / "map.tif") as tiff:
        assert tiff.crs == CRS and tiff.transform.almost_equals(TRANSFORM)
        assert tiff.colorinterp[3] == ColorInterp.alpha
        assert np.array_equal(np.moveaxis(tiff.read((1, 2, 3)), 0, 2), built.rgb)
        assert np.array_equal(tiff.dataset_mask() > 0, built.valid)
    assert run("export", built.region, "--out", tmp_path / "coarse.tif", "--level", 2)[0] == 0
    with rasterio.open(tmp_path / "coarse.tif") as tiff:
        assert (tiff.res, tiff.shape) == ((2, 2), (76, 351))
    assert {path.name for path in tmp_path.iterdir()} == {"map.tif", "coarse.tif"}


@pytest.mark.parametrize(
    ("option", "message"), [("--level=9", "0 to 3"), ("--layer=terrain", "It has: image")]
)
def test_export_names_what_the_map_has(built, tmp_path, run, option, message):
    status, _, error = run("export", built.region, "--out", tmp_path / "map.tif", option)
    assert status == 2 and message in error
    assert not any(tmp_path.iterdir())


def test_info(built, run):
    status, out, _ = run("info", built.region)
    assert status == 0
    for fact in (
        "0.11 km²",
        "80.2 %",
        "1403 x 301 pixels of 0.5 m",
        CRS,
        "ground.tif",
        "good to 5 m",
        "flat",
    ):
        assert fact in out
    described = json.loads(run("info", built.region, "--json")[1])
    assert described["coverage"]["covered_m2"] == pytest.approx(built.valid.sum() / 4, rel=1e-4)
    assert described["digest"] == mapprep.verify(built.region).digest
