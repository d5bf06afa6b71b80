"""Seeded property tests of the grid, the database's round trip, and damaged packages and recipes."""

import contextlib
import gc
import io
import json
import weakref
import zipfile
from pathlib import Path

import numpy as np
import pytest
import shapely
import zarr
from hypothesis import given, settings
from hypothesis import strategies as st

import mapprep
from mapprep.build import encoding
from mapprep.build.blocks import pieces
from mapprep.build.plan import blocks_touching
from mapprep.build.recipe import BUILD_RECIPES
from mapprep.onboard.store.chunks import decode_chunk, encode_chunk
from mapprep.onboard.store.files import MapFiles
from mapprep.onboard.store.grid import Grid, Window, tile_window
from mapprep.onboard.store.layout import LevelLayout, TiledArray
from mapprep.onboard.store.manifest import MANIFEST_NAME, FileEntry, Manifest
from mapprep.onboard.store.tiles import TileReader
from tests.rasters import texture, write_raster, write_recipe


def seeded(examples):
    return settings(max_examples=examples, derandomize=True, deadline=None, database=None)


def windows(reach, side):
    return st.builds(Window, *[st.integers(-reach, reach)] * 2, *[st.integers(1, side)] * 2)


grids = st.builds(
    Grid,
    st.just(""),
    st.floats(1e5, 9e5),
    st.floats(0, 1e7),
    st.floats(0.05, 30),
    *[st.integers(1, 3000)] * 2,
)


def pixels_of(window):
    return (
        {(window.row + row, window.col + col) for row, col in np.ndindex(window.shape)} if window else set()
    )


@seeded(100)
@given(windows(6, 8), windows(6, 8))
def test_an_intersection_is_the_pixels_in_both(one, other):
    assert pixels_of(one.intersection(other)) == pixels_of(one) & pixels_of(other)


@seeded(100)
@given(grids, windows(3000, 3000), st.floats(-1e4, 1e4), st.floats(-1e4, 1e4), st.integers(1, 64))
def test_a_point_stays_where_it_is_through_cuts_and_levels(grid, window, x_px, y_px, factor):
    place = grid.to_east_north(x_px, y_px)
    assert grid.to_xy(*place) == pytest.approx((x_px, y_px), abs=1e-6)
    assert grid.cut(window).to_xy(*place) == pytest.approx((x_px - window.col, y_px - window.row), abs=1e-6)
    assert grid.coarser(factor).to_xy(*place) == pytest.approx((x_px / factor, y_px / factor), abs=1e-6)
    assert 0 <= grid.coarser(factor).finer(factor).width_px - grid.width_px < factor
    assert grid.coarser(2).coarser(factor).window == grid.coarser(2 * factor).window


@seeded(100)
@given(grids, windows(3000, 3000))
def test_the_tiles_of_a_window_cover_it_and_no_more(grid, window):
    inside = window.intersection(grid.window)
    expected = {
        tile for tile in np.ndindex(grid.tile_shape) if inside and tile_window(*tile).intersection(inside)
    }
    assert set(grid.tiles_touching(window)) == expected
    box = shapely.box(window.col, window.row, window.col + window.width, window.row + window.height)
    assert {tile for tiles in blocks_touching(box, grid).values() for tile in tiles} == expected


@seeded(100)
@given(st.sets(st.tuples(st.integers(0, 3), st.integers(0, 3))))
def test_pieces_hold_each_tile_once(tiles):
    grid = Grid("", 0, 0, 1, 1024, 1280)
    assert sorted(tile for piece in pieces(tiles, grid) for tile in grid.tiles_touching(piece)) == sorted(
        tiles
    )


class Memory(dict):
    def size(self, name):
        return len(self[name])

    def read(self, name):
        return self[name]


@seeded(40)
@given(
    st.sampled_from(["uint8", "int8", "float32", "float64"]),
    st.tuples(st.integers(1, 30), st.integers(1, 30)),
    st.tuples(st.integers(1, 6), st.integers(1, 6)),
    st.sampled_from([(), (("band", 3),), (("keypoint", 2), ("axis", 2))]),
    windows(20, 40),
    st.integers(0, 1000),
)
def test_what_is_written_is_read_back_by_mapprep_and_by_zarr(dtype, extent, tile, leading, window, seed):
    array, random = TiledArray("a", dtype, extent, tile, leading), np.random.default_rng(seed)
    canvas = Window(0, 0, *extent).padded(64)
    values = np.full((*array.leading_shape, *canvas.shape), array.fill_value, dtype)
    for index in array.tiles_touching(canvas):
        if random.random() < 0.7:
            place = array.tile_window(index).intersection(Window(0, 0, *extent))
            values[..., *place.slices_in(canvas)] = random.integers(
                -100, 100, (*array.leading_shape, *place.shape)
            )
    files = Memory()
    for shard in {(row // 4, col // 4) for row, col in array.tiles_touching(canvas)}:
        files.update(
            encoding.encode_shards({array: values[..., *array.shard_window(shard).slices_in(canvas)]}, shard)
        )
    reader = TileReader(MapFiles("", files, Manifest.of({name: FileEntry.of(files[name]) for name in files})))
    np.testing.assert_array_equal(reader.window(array, window), values[..., *window.slices_in(canvas)])

    files.update(encoding.array_document(array, {}))
    buffer = zarr.core.buffer.default_buffer_prototype().buffer
    store = zarr.storage.MemoryStore({name: buffer.from_bytes(content) for name, content in files.items()})
    np.testing.assert_array_equal(zarr.open_array(store, path="a", mode="r")[:], values[..., 64:-64, 64:-64])


@pytest.mark.parametrize("side", [1, 15, 17, 300])
def test_a_chunk_of_another_size_is_never_decoded(side):
    chunk = encode_chunk(TiledArray("a", "uint8", (1, 1), (side, side)), np.ones((side, side)))
    with pytest.raises(ValueError, match="size"):
        decode_chunk(TiledArray("a", "uint8", (1, 1), (16, 16)), chunk)


@pytest.fixture(scope="module")
def package(tmp_path_factory):
    folder = tmp_path_factory.mktemp("package")
    source = write_raster(folder / "ground.tif", texture(32, 32))
    mapprep.build_region(source, folder / "region.zarr", pipeline=write_recipe(folder))
    return mapprep.package(folder / "region.zarr", folder / "sound.zip", keep=["precision"]).path


def read_all(path):
    with mapprep.open_map(path) as stored:
        level = stored.levels[0]
        return (
            level.grid,
            level.read_grey(Window(0, 0, 32, 32)).tobytes(),
            level.read_dense(stored.setup.dense_layers[0].name, Window(0, 0, 8, 8)).tobytes(),
        )


def damaged(content, data):
    """Cut, or with a few bytes replaced, mostly near the end, where a zip has its directory."""
    start = len(content) - 1 - data.draw(st.integers(0, len(content) - 1))
    patch = data.draw(st.binary(max_size=4))
    return (
        content[:start]
        + patch
        + data.draw(st.sampled_from([content[start + len(patch) :]] * 4 + [content[start:], b""]))
    )


@seeded(200)
@given(st.data())
def test_a_damaged_package_is_named_or_reads_as_before(package, data):
    path = package.with_name("damaged.zip")
    path.write_bytes(damaged(package.read_bytes(), data))
    is_sound = mapprep.verify(path).ok
    try:
        assert read_all(path) == read_all(package)
    except mapprep.DamagedMapError:
        assert not is_sound
    assert {file.suffix for file in package.parent.iterdir()} == {".zip", ".zarr", ".tif", ".toml"}


def leaves(value, path=()):
    children = (
        value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    )
    for key, child in children:
        yield (*path, key)
        yield from leaves(child, (*path, key))


@seeded(200)
@given(st.data(), st.sampled_from([None, 0, -1, 3, 10**12, 1e308, "", "../x", "image", [], {}, True]))
def test_senseless_metadata_under_a_matching_manifest_gives_no_traceback(package, data, value):
    with zipfile.ZipFile(package) as archive:
        files = {name: archive.read(name) for name in archive.namelist() if name != MANIFEST_NAME}
    document = node = json.loads(files["zarr.json"])
    *parents, key = data.draw(st.sampled_from(list(leaves(document["attributes"]["mapprep"]))))
    for parent in ("attributes", "mapprep", *parents):
        node = node[parent]
    node[key] = value
    files["zarr.json"] = json.dumps(document).encode()
    files[MANIFEST_NAME] = Manifest.of(
        {name: FileEntry.of(content) for name, content in files.items()}
    ).to_bytes()
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    (path := package.with_name("senseless.zip")).write_bytes(buffer.getvalue())
    try:
        is_sound = mapprep.verify(path).ok
    except mapprep.MapprepError as error:
        assert "format version" in str(error)
        return
    if is_sound:
        assert read_all(path)[1:] == read_all(package)[1:]
    else:
        with contextlib.suppress(mapprep.MapprepError):
            read_all(path)


@seeded(100)
@given(st.data())
def test_a_damaged_recipe_is_a_recipe_or_a_usage_error(package, data):
    path: Path = package.with_name("damaged.toml")
    path.write_bytes(damaged(BUILD_RECIPES.path("full").read_bytes(), data))
    try:
        assert BUILD_RECIPES.read(path).dense
    except mapprep.UsageError as error:
        assert "damaged.toml" in str(error)


def test_a_reader_frees_its_tiles_without_the_garbage_collector(built):
    """A build makes a reader for each of thousands of tasks."""
    with mapprep.open_map(built.region) as stored:
        reader = TileReader(stored.files)
        tile = weakref.ref(reader.tile(LevelLayout.of(stored.metadata.grid, 0).grey, (0, 0)))
        gc.disable()
        try:
            assert tile() is not None
            del reader
            assert tile() is None
        finally:
            gc.enable()
