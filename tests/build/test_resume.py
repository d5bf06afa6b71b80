"""An interrupted build never looks finished, and resumes to the same result. Nothing is lost unasked."""

import errno
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
from affine import Affine

import mapprep
from mapprep.build.storage import FolderStorage
from mapprep.build.workspace import open_workspace
from tests.rasters import TRANSFORM, digest, texture, write_raster, write_recipe

KILLED_BUILD = """
import os, signal, sys, mapprep

def kill(activity, done, total):
    if (activity, done) == ("Finding keypoints", 1):
        assert "torch" not in sys.modules
        os.kill(os.getpid(), signal.SIGKILL)

mapprep.build_region(sys.argv[1], sys.argv[2], pipeline=sys.argv[3], on_progress=kill)
"""


@pytest.fixture
def build(tmp_path):
    """Builds a strip two blocks wide into `out.zarr`, or stops with Ctrl-C as a stage begins."""
    source, recipe = write_raster(tmp_path / "ground.tif", texture(40, 1300)), write_recipe(tmp_path)

    def build_strip(out="out.zarr", stop_at=None, **options):
        def interrupt(activity, done, total):
            if activity == stop_at:
                raise KeyboardInterrupt

        options = {"on_progress": interrupt} | options
        if not stop_at:
            return mapprep.build_region(source, tmp_path / out, pipeline=recipe, **options)
        with pytest.raises(KeyboardInterrupt):
            mapprep.build_region(source, tmp_path / out, pipeline=recipe, **options)

    return build_strip


def test_a_killed_build_is_unfinished_and_resumes(built, tmp_path):
    out = tmp_path / "out.zarr"
    killed = subprocess.run(
        [sys.executable, "-c", KILLED_BUILD, built.source, out, built.recipe], check=False
    )
    assert killed.returncode == -signal.SIGKILL
    assert not out.exists()
    for path in (out, tmp_path / "out.zarr.partial", *tmp_path.glob("out.zarr.partial/*/region")):
        with pytest.raises(mapprep.MapprepError, match="unfinished"):
            mapprep.open_map(path)
    assert mapprep.build_region(built.source, out, pipeline=built.recipe).blocks_resumed >= 6
    assert digest(out) == digest(built.region)
    assert list(tmp_path.iterdir()) == [out]


class Crash(BaseException):
    pass


@contextmanager
def crashing(at_step=None):
    """Counts every rename and removal, by which all files arrive and go, and stops at one for good."""
    steps = []

    def counted(real):
        def step(*arguments, **options):
            if len(steps) == at_step:
                raise Crash
            steps.append(real)
            return real(*arguments, **options)

        return step

    with pytest.MonkeyPatch.context() as patched:
        for owner, name in ((Path, "replace"), (Path, "rename"), (FolderStorage, "remove")):
            patched.setattr(owner, name, counted(getattr(owner, name)))
        yield steps


@pytest.mark.parametrize("grow", [False, True], ids=["fresh", "growing"])
def test_a_crash_at_any_step_leaves_the_old_region_or_the_new(tmp_path, grow):
    west = write_raster(tmp_path / "west.tif", texture(20, 20))
    east = write_raster(tmp_path / "east.tif", texture(20, 20, 1), TRANSFORM @ Affine.translation(20, 0))
    recipe = write_recipe(tmp_path)
    first = mapprep.build_region(west, tmp_path / "first.zarr", pipeline=recipe).path

    def build(out):
        return mapprep.build_region(east, out, pipeline=recipe, grow=grow, workers=1).path

    def start(name):
        return shutil.copytree(first, tmp_path / name) if grow else tmp_path / name

    with crashing() as steps:
        whole = digest(build(start("whole.zarr")))
    # All of the last ones, which move the region into place.
    for at_step in (1, 4, 12, *range(len(steps) - 8, len(steps))):
        out = start(f"{at_step}.zarr")
        with crashing(at_step), pytest.raises(Crash):
            build(out)
        if out.exists():
            assert digest(out) in (whole, digest(first))
        else:
            assert not grow or steps[at_step].__name__ == "rename"
        assert digest(build(out)) == whole
    assert not list(tmp_path.glob("*.partial"))


def test_a_worker_that_outlives_its_build_writes_nothing(tmp_path):
    with open_workspace(tmp_path / "out.zarr") as workspace:
        earlier = workspace.start("a" * 64)
        workspace.start("b" * 64)
        with pytest.raises(mapprep.MapprepError, match="another has replaced it"):
            earlier.write([("0/grey/c/0/0", b"old")])
        assert not earlier.region.names()


def test_any_number_of_workers_gives_the_same_manifest(build):
    assert digest(build("one.zarr", workers=1).path) == digest(build("five.zarr", workers=5).path)


def test_a_half_written_block_is_made_again(build, tmp_path):
    build(stop_at="Describing (gradient)")
    next(tmp_path.glob("out.zarr.partial/*/region/0/rgb/c/0/0/1")).write_bytes(b"half")
    resumed = build()
    assert resumed.blocks_resumed == 4  # of two warped and three reduced
    assert digest(resumed.path) == digest(build("clean.zarr").path)


def test_changed_imagery_is_never_mixed_with_old_blocks(build, tmp_path):
    build(stop_at="Describing (gradient)")
    write_raster(tmp_path / "ground.tif", newer := texture(40, 1300, seed=1))
    resumed = build()
    assert resumed.blocks_resumed == 0
    with mapprep.open_map(resumed.path) as stored:
        assert np.array_equal(stored.levels[0].read_rgb(stored.levels[0].grid.window), newer)


def test_imagery_that_changes_during_a_build_is_not_published(build, tmp_path):
    def change(activity, done, total):
        if (activity, done) == ("Warping", 2):
            write_raster(tmp_path / "ground.tif", texture(40, 1300, seed=1))

    with pytest.raises(mapprep.MapprepError, match=r"ground\.tif changed"):
        build(on_progress=change)
    assert not list(tmp_path.glob("out.zarr*"))


def test_changed_options_start_afresh(build):
    build(stop_at="Describing (gradient)")
    resumed = build(gsd_m=1.0)
    assert resumed.blocks_resumed == 0
    assert digest(resumed.path) == digest(build("clean.zarr", gsd_m=1.0).path)


def test_a_full_disk_is_named_and_the_build_resumes(build, monkeypatch):
    write_bytes = Path.write_bytes

    def fill_up(path, content):
        if "dense" in path.parts or "dense" in path.name:  # or an empty block could still record itself
            write_bytes(path, content[:10])
            raise OSError(errno.ENOSPC, "No space left on device")
        return write_bytes(path, content)

    with (
        monkeypatch.context() as patched,
        pytest.raises(mapprep.MapprepError, match=r"No space left.*resume"),
    ):
        patched.setattr(Path, "write_bytes", fill_up)
        build()
    resumed = build()
    assert resumed.blocks_resumed == 5 and mapprep.verify(resumed.path).ok


def test_a_second_build_of_the_same_output_is_refused(build):
    refusals = []

    def start_another(activity, done, total):
        if (activity, done) == ("Warping", 1):
            with pytest.raises(mapprep.MapprepError, match="Another build") as refusal:
                build()
            refusals.append(refusal)

    assert mapprep.verify(build(on_progress=start_another).path).ok
    assert len(refusals) == 1


def test_a_region_is_replaced_only_when_asked_and_only_by_a_whole_one(build):
    first = digest(out := build().path)
    with pytest.raises(mapprep.MapprepError, match="--overwrite"):
        build()
    build(stop_at="Describing (gradient)", overwrite=True, gsd_m=1.0)
    assert digest(out) == first
    build(overwrite=True, gsd_m=1.0)
    assert digest(out) != first


def test_the_users_files_are_never_deleted(build, tmp_path):
    (build().path / "fixes.csv").write_text("mine")
    for folder in ("photos", "new.zarr.partial"):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "fixes.csv").write_text("mine")
    refusals = {
        "out.zarr": "delete fixes.csv",
        "photos": "not a mapprep",
        "new.zarr": "in the way",
        "ground.tif": "a file",
    }
    for out, reason in refusals.items():
        with pytest.raises(mapprep.MapprepError, match=reason):
            build(out, overwrite=True)
    assert len(list(tmp_path.glob("*/fixes.csv"))) == 3


def test_an_empty_folder_may_be_the_output(build, tmp_path):
    (tmp_path / "out.zarr").mkdir()
    assert mapprep.verify(build().path).ok


@pytest.mark.parametrize("litter", [".DS_Store", "Thumbs.db", "desktop.ini", "._mapprep.inputs"])
def test_a_file_managers_litter_blocks_nothing(build, tmp_path, litter):
    def browse():
        for folder in [path for path in tmp_path.rglob("*") if path.is_dir()]:
            (folder / litter).write_text("left by a file manager")

    (tmp_path / "out.zarr").mkdir()
    for options in ({}, {"overwrite": True}):
        build(stop_at="Describing (gradient)", **options)
        browse()
        resumed = build(**options)
        assert resumed.blocks_resumed == 5 and mapprep.verify(resumed.path).ok
        assert not (tmp_path / "out.zarr.partial").exists()


@pytest.mark.parametrize(("options", "blocks_resumed"), [({}, 5), ({"gsd_m": 1.0}, 0)])
def test_the_users_files_beside_an_unfinished_build_stay(build, tmp_path, options, blocks_resumed):
    build(stop_at="Describing (gradient)")
    mine = [tmp_path / "out.zarr.partial" / name for name in ("notes.txt", "photos/1.jpg")]
    for path in mine:
        path.parent.mkdir(exist_ok=True)
        path.write_text("mine")
    resumed = build(**options)
    assert resumed.blocks_resumed == blocks_resumed and mapprep.verify(resumed.path).ok
    assert [path.read_text() for path in mine] == ["mine", "mine"]


@pytest.mark.parametrize("options", [{}, {"gsd_m": 1.0}], ids=["resuming", "afresh"])
def test_a_users_file_among_the_unfinished_blocks_is_named(build, tmp_path, options):
    build(stop_at="Describing (gradient)")
    (mine := next(tmp_path.glob("out.zarr.partial/*/region")) / "notes.txt").write_text("mine")
    with pytest.raises(mapprep.MapprepError, match=r"would delete .*region/notes\.txt"):
        build(**options)
    mine.rename(tmp_path / "notes.txt")
    assert build().blocks_resumed == 5


def test_a_users_file_that_arrives_during_the_build_is_not_deleted(build, tmp_path):
    def intrude(activity, done, total):
        if activity == "Describing (gradient)":
            (next(tmp_path.glob("out.zarr.partial/*/region")) / "notes.txt").write_text("mine")

    with pytest.raises(mapprep.MapprepError, match=r"would delete .*notes\.txt"):
        build(on_progress=intrude)
    assert len(list(tmp_path.rglob("notes.txt"))) == 1
