"""Growing a region computes only what is new, and gives what one build of the whole would."""

import shutil

import numpy as np
import pytest
from affine import Affine

import mapprep
from mapprep.onboard.store.grid import Window
from mapprep.sources import Mosaic, SourceOptions
from tests.rasters import (
    TRANSFORM,
    digest,
    edit_metadata,
    texture,
    write_box,
    write_raster,
    write_recipe,
)

GROUND = texture(64, 5000)


@pytest.fixture
def piece(tmp_path):
    def write(left, right, top=0, name=None, pixels=GROUND):
        path = tmp_path / (name or f"{left}.tif")
        return write_raster(path, pixels[:, left:right], TRANSFORM @ Affine.translation(left, top))

    return write


@pytest.fixture
def build(tmp_path):
    def build_region(source, out="region.zarr", **options):
        return mapprep.build_region(source, tmp_path / out, pipeline=write_recipe(tmp_path), **options)

    return build_region


@pytest.fixture
def grids_read(monkeypatch):
    grids, read = [], Mosaic.read
    monkeypatch.setattr(Mosaic, "read", lambda self, grid: grids.append(grid) or read(self, grid))
    return grids


def at(level, left_px, top_px, height, width):
    """The window of a level whose corner is this pixel of `TRANSFORM`."""
    col, row = level.grid.to_xy(*(TRANSFORM @ (left_px, top_px)))
    return Window(round(row), round(col), height, width)


def test_growing_east_gives_the_shards_of_one_build(build, piece, grids_read):
    old, new = piece(0, 4000), piece(4000, 5000)
    whole = build([old, new], "whole.zarr")
    build(old)
    grids_read.clear()
    grown = build(new, grow=True)
    assert sum(grid.width_px for grid in grids_read) == 5000 - 12 * 320
    # Three blocks are not warped again, two not described again, and one of level 1 is neither.
    assert grown.blocks_kept == 3 + 2 + 2
    with mapprep.open_map(whole.path) as one, mapprep.open_map(grown.path) as other:
        differing = {
            name
            for name, entry in one.files.manifest.files.items()
            if other.files.manifest.files[name] != entry
        }
    assert differing <= {"area.geojson", "zarr.json"}
    assert grown.metadata.provenance == whole.metadata.provenance
    assert grown.metadata.coverage.covered_m2 == pytest.approx(64 * 5000 / 4, rel=1e-3)
    assert digest(grown.path) == digest(build(new, grow=True).path)


def test_growing_north_and_west_keeps_everything_in_its_place(build, piece):
    old, new = piece(700, 3400), piece(0, 700, top=-32)
    whole = build([old, new], "whole.zarr")
    build(old)
    grown = build(new, grow=True)
    assert grown.blocks_kept >= 5 and digest(grown.path)
    with mapprep.open_map(whole.path) as one, mapprep.open_map(grown.path) as other:
        read = [(level, at(level, 0, -32, 96, 3400)) for level in (one.levels[0], other.levels[0])]
        assert np.array_equal(*(level.read_rgb(window) for level, window in read))
        assert np.array_equal(read[1][0].read_rgb(at(read[1][0], 700, 0, 64, 2700)), GROUND[:, 700:3400])
        cells = [level.read_dense("gradient", window.scaled(1 / 4)) for level, window in read]
        assert np.abs(cells[0] - cells[1]).max() < 1.01 / 127
        assert np.array_equal(
            *(m.levels[1].read_rgb(at(m.levels[1], 0, -32, 48, 1700)) for m in (one, other))
        )


def test_a_larger_area_of_the_same_source(build, piece, tmp_path, grids_read):
    source = piece(0, 2000)
    build(source, area=write_box(tmp_path / "small.json", 0, 0, 1400, 64))
    grids_read.clear()
    grown = build(source, area=write_box(tmp_path / "large.json", 0, 0, 2000, 64), grow=True)
    assert [grid.width_px for grid in grids_read] == [2000 - 1280]
    assert len(grown.metadata.provenance.sources) == 1 and grown.metadata.coverage.share > 0.999


def test_old_pixels_stay_and_both_licences_travel(build, piece):
    build(piece(0, 200), source_options=SourceOptions(licence="CC0"))
    newer = piece(100, 300, pixels=texture(64, 300, seed=1))
    grown = build(newer, grow=True, source_options=SourceOptions(licence="CC BY 4.0", accuracy_m=9))
    assert [source.licence for source in grown.metadata.provenance.sources] == ["CC0", "CC BY 4.0"]
    assert grown.metadata.georeferencing_accuracy_m == 9
    with mapprep.open_map(grown.path) as stored:
        rgb = stored.levels[0].read_rgb(stored.levels[0].grid.window)
    assert np.array_equal(rgb, np.hstack([GROUND[:, :200], texture(64, 300, seed=1)[:, 200:]]))


def test_the_old_region_is_usable_throughout_and_after_a_failure(build, piece):
    before, checked = digest(out := build(piece(0, 200)).path), []

    def check(activity, done, total):
        checked.append(digest(out))
        if activity.startswith("Describing") and done:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        build(piece(200, 400), grow=True, on_progress=check)
    assert len(checked) > 3 and {*checked, digest(out)} == {before}


def test_terrain_stays_and_grows(build, piece, tmp_path):
    def dem(name, left, height_m):
        heights = np.full((40, 40), height_m, np.float32)
        return write_raster(
            tmp_path / name, heights, TRANSFORM @ Affine.translation(left, -100) @ Affine.scale(10)
        )

    build(piece(400, 700), dem=dem("east.tif", 400, 500))
    assert build(piece(100, 400), grow=True).metadata.terrain.known_share == pytest.approx(0.5, abs=0.03)
    grown = build(piece(100, 400), grow=True, dem=dem("west.tif", 0, 300))
    assert [source.name for source in grown.metadata.terrain.sources] == ["east.tif", "west.tif"]
    with mapprep.open_map(grown.path) as stored:
        assert stored.elevation_m(*(TRANSFORM @ (np.array([200, 600]), np.array([30, 30])))) == pytest.approx(
            [300, 500]
        )


def test_what_cannot_be_grown_is_refused(build, piece, tmp_path):
    before = digest(out := build(source := piece(0, 200)).path)
    with pytest.raises(mapprep.UsageError, match=r"keeps its pixel size, 0\.5 m"):
        build(source, grow=True, gsd_m=1.0)
    with pytest.raises(mapprep.MapprepError, match="may span"):
        build(piece(0, 200, top=4_000_000, name="far.tif"), grow=True)
    with pytest.raises(mapprep.MapprepError, match=r"0\.tif has changed.*--overwrite"):
        build(piece(0, 200, pixels=texture(64, 200, seed=1)), grow=True)
    assert digest(out) == before
    (out / "0/rgb/c/0/0/0").write_bytes(b"cut")
    with pytest.raises(mapprep.DamagedMapError, match="0/rgb/c/0/0/0"):
        build(piece(200, 400), grow=True)


def test_new_terms_under_an_old_name_travel_too(build, piece, tmp_path):
    source, licences = piece(0, 900), []
    for right, licence in ((300, "CC0"), (600, "CC BY 4.0"), (900, None)):
        area = write_box(tmp_path / "area.json", 0, 0, right, 64)
        grown = build(source, area=area, grow=True, source_options=SourceOptions(licence=licence))
        licences.append([record.licence for record in grown.metadata.provenance.sources])
    assert licences == [["CC0"], ["CC0", "CC BY 4.0"], ["CC0", "CC BY 4.0"]]


def test_an_unzipped_package_is_not_grown(build, piece, tmp_path):
    mapprep.package(build(piece(0, 200)).path, tmp_path / "mission.zip")
    shutil.unpack_archive(tmp_path / "mission.zip", tmp_path / "unzipped")
    with pytest.raises(mapprep.MapprepError, match="is a mission package"):
        build(piece(200, 400), "unzipped", grow=True)


def test_a_recipe_of_a_later_release_is_not_guessed_at(build, piece):
    out = build(piece(0, 200)).path
    edit_metadata(out, lambda metadata: metadata["provenance"]["recipe"].update(sharpen=True))
    with pytest.raises(mapprep.MapprepError, match="--pipeline"):
        mapprep.build_region(piece(200, 400), out, grow=True)
    assert digest(build(piece(200, 400), grow=True).path)
