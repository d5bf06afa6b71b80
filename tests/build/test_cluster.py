"""Builds on real `dask scheduler` and `dask worker` processes, into a folder and into a real S3 server."""

import os
import shutil

import pytest
from affine import Affine

import mapprep
from mapprep.build import runner, storage
from tests.build.servers import dask_cluster, free_ports, s3_server
from tests.rasters import TRANSFORM, digest, texture, write_raster, write_recipe


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    """Whether there is a bucket. The workers inherit the way to it."""
    if not shutil.which("weed"):
        yield False
        return
    with s3_server(tmp_path_factory.mktemp("s3")) as variables, pytest.MonkeyPatch.context() as patched:
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            patched.delenv(name)
        for name, value in variables.items():
            patched.setenv(name, value)
        patched.setattr(storage, "HEARTBEAT_S", 0.5)
        yield True


@pytest.fixture
def bucket(environment):
    if not environment:
        pytest.skip("no SeaweedFS: put `weed` on PATH")
    return "s3://maps"


@pytest.fixture(scope="module")
def cluster(environment, tmp_path_factory):
    with dask_cluster(tmp_path_factory.mktemp("dask")) as running:
        yield running


@pytest.fixture
def build_small(tmp_path):
    def build(out, left=0, **options):
        source = write_raster(
            tmp_path / f"{left}.tif", texture(32, 32, left), TRANSFORM @ Affine.translation(left, 0)
        )
        return mapprep.build_region(source, out, pipeline=write_recipe(tmp_path), **options)

    return build


def test_a_cluster_writes_the_same_region_to_a_bucket(built, bucket, cluster, tmp_path, run):
    out = f"{bucket}/county/region.zarr"
    status, printed, _ = run(
        "build-region", built.source, "--pipeline", built.recipe, "--out", out, "--scheduler", cluster[0]
    )
    assert status == 0 and out in printed
    assert digest(out) == digest(built.region)
    assert storage.storage_at(f"{bucket}/county").children() == {"region.zarr"}
    assert run("verify", out, "--integrity-only")[0] == run("info", out)[0] == 0
    assert (
        mapprep.package(out, tmp_path / "a.zip").digest
        == mapprep.package(built.region, tmp_path / "b.zip").digest
    )


def test_a_workers_error_arrives_as_it_was_raised(build_small, cluster, tmp_path):
    (build_small(tmp_path / "out.zarr").path / "0/rgb/c/0/0/0").write_bytes(b"cut")
    with pytest.raises(mapprep.DamagedMapError, match="0/rgb/c/0/0/0 is truncated"):
        build_small(tmp_path / "out.zarr", 32, grow=True, scheduler=cluster[0])


def test_a_worker_of_another_release_is_refused(build_small, cluster, tmp_path, monkeypatch):
    monkeypatch.setattr(runner, "SOFTWARE", "mapprep 99")
    with pytest.raises(mapprep.MapprepError, match="Install the same everywhere"):
        build_small(tmp_path / "out.zarr", scheduler=cluster[0])


def test_a_killed_worker_changes_nothing(built, cluster, tmp_path, monkeypatch):
    address, workers, _ = cluster

    def kill(activity, done, total):
        if (activity, done) == ("Finding keypoints", 1):
            workers[0].kill()

    monkeypatch.chdir(built.source.parent)
    out = tmp_path / "out.zarr"
    mapprep.build_region(
        built.source.name, out, pipeline=built.recipe.name, scheduler=address, on_progress=kill
    )
    assert workers[0].wait() < 0
    assert digest(out) == digest(built.region)


def test_a_build_whose_scheduler_dies_resumes_without_it(build_small, cluster, tmp_path, monkeypatch):
    def kill(activity, done, total):
        if activity.startswith("Describing"):
            cluster[2].kill()

    monkeypatch.setattr(runner, "_CONNECT_TIMEOUT_S", 3)
    with pytest.raises(mapprep.MapprepError, match=r"scheduler.*resume"):
        build_small(tmp_path / "out.zarr", scheduler=cluster[0], on_progress=kill)
    assert build_small(tmp_path / "out.zarr").blocks_resumed == 1


def test_no_scheduler_is_named(build_small, tmp_path, monkeypatch):
    monkeypatch.setattr(runner, "_CONNECT_TIMEOUT_S", 0.3)
    with pytest.raises(mapprep.MapprepError, match="No Dask scheduler answers"):
        build_small(tmp_path / "out.zarr", scheduler=f"tcp://127.0.0.1:{free_ports(1)[0]}")
    assert not list(tmp_path.glob("out.zarr*"))


def test_a_region_in_a_bucket_resumes_grows_and_is_guarded(build_small, bucket, tmp_path, monkeypatch):
    out, local = f"{bucket}/grown.zarr", tmp_path / "local.zarr"

    def start_another_and_die(activity, done, total):
        if activity.startswith("Describing"):
            with pytest.raises(mapprep.MapprepError, match="Another build"):
                build_small(out)
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        build_small(out, on_progress=start_another_and_die)
    with pytest.raises(mapprep.MapprepError, match="unfinished"):
        mapprep.verify(out)
    storage.storage_at(f"{out}.partial").write(storage.LOCK, b"left by a killed build")
    assert build_small(out).blocks_resumed == 1
    assert digest(out) == digest(build_small(local).path)
    with pytest.raises(mapprep.MapprepError, match="finished region already"):
        build_small(out)

    copy = storage.BucketStorage._copy_to

    def die_before_the_manifest(self, target, name):
        if name == "manifest.json":
            raise KeyboardInterrupt
        copy(self, target, name)

    with monkeypatch.context() as patched, pytest.raises(KeyboardInterrupt):
        patched.setattr(storage.BucketStorage, "_copy_to", die_before_the_manifest)
        build_small(out, 32, grow=True)
    assert not mapprep.verify(out).ok
    assert digest(build_small(out, 32, grow=True).path) == digest(build_small(local, 32, grow=True).path)


def test_other_objects_and_wrong_keys(build_small, bucket, monkeypatch):
    storage.storage_at(f"{bucket}/photos").write("1.jpg", b"mine")
    with pytest.raises(mapprep.MapprepError, match="not a mapprep region"):
        build_small(f"{bucket}/photos", overwrite=True)
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "not-for-logs")
    with pytest.raises(mapprep.MapprepError, match="InvalidAccessKeyId") as refusal:
        build_small(f"{bucket}/other.zarr")
    assert "not-for-logs" not in str(refusal.value)
