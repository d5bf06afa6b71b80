"""Damage is named by `verify`, and is an error, never zeros, for a reader that did not verify."""

import json
import shutil
import zipfile

import pytest

import mapprep
from tests.rasters import edit_document, edit_metadata, reseal

SHARD = "0/grey/c/0/1"


def flip_a_bit(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


def swap_with_neighbour(path):
    first, second = path.read_bytes(), path.with_name("0").read_bytes()
    path.write_bytes(second)
    path.with_name("0").write_bytes(first)


def zipped(region):
    return shutil.make_archive(region.parent / "by-hand", "zip", region)


DAMAGE = {
    "lost": (lambda path: path.unlink(), "missing"),
    "emptied": (lambda path: path.write_bytes(b""), "truncated"),
    "truncated": (lambda path: path.write_bytes(path.read_bytes()[:-100]), "truncated"),
    "grown": (lambda path: path.write_bytes(path.read_bytes() + b"\0"), "altered"),
    "altered": (flip_a_bit, "altered"),
    "swapped": (swap_with_neighbour, "altered"),
}


@pytest.mark.parametrize("container", [lambda region: region, zipped], ids=["folder", "zip"])
@pytest.mark.parametrize(("damage", "word"), DAMAGE.values(), ids=DAMAGE)
def test_a_damaged_shard(region, container, damage, word):
    damage(region / SHARD)
    path = container(region)
    assert any(problem.file == SHARD and word in problem.cause for problem in mapprep.verify(path).problems)
    with mapprep.open_map(path) as stored:
        with pytest.raises(mapprep.DamagedMapError, match="0/grey/c/0/"):
            stored.levels[0].read_grey(stored.levels[0].grid.window)
        assert stored.levels[1].read_grey(stored.levels[1].grid.window).any()


def test_a_shard_lost_together_with_its_manifest_entry(region):
    manifest = json.loads((region / "manifest.json").read_text())
    del manifest["files"][SHARD]
    (region / SHARD).unlink()
    (region / "manifest.json").write_text(json.dumps(manifest))
    with pytest.raises(mapprep.DamagedMapError, match=r"manifest\.json has been altered"):
        mapprep.open_map(region)


@pytest.mark.parametrize("name", ["manifest.json", "zarr.json"])
@pytest.mark.parametrize("kind", ["lost", "truncated", "altered"])
def test_damaged_metadata_does_not_open(region, name, kind):
    DAMAGE[kind][0](region / name)
    assert [problem.file for problem in mapprep.verify(region).problems] == [name]
    with pytest.raises(mapprep.DamagedMapError, match=name):
        mapprep.open_map(region)


def test_a_foreign_shard_is_named_and_never_read(region):
    (region / "0/grey/c/1").mkdir()
    shutil.copy(region / SHARD, region / "0/grey/c/1/0")
    assert [str(problem) for problem in mapprep.verify(region).problems] == [
        "0/grey/c/1/0 is foreign: the manifest does not list it"
    ]


def test_a_manifest_cannot_point_outside_the_map(region):
    manifest = json.loads((region / "manifest.json").read_text())
    manifest["files"]["../elsewhere"] = manifest["files"][SHARD]
    (region / "manifest.json").write_text(json.dumps(manifest))
    assert "not a mapprep manifest" in mapprep.verify(region).problems[0].cause


def resealed(change):
    def tamper(region):
        change(region)
        reseal(region)

    return tamper


INCONSISTENCIES = {
    "moved grid": (lambda r: edit_metadata(r, lambda m: m["grid"].update(west_m=1.0)), "spatial:transform"),
    "other CRS": (lambda r: edit_metadata(r, lambda m: m.update(crs_code="EPSG:32634")), "proj:code"),
    "no pixel size": (lambda r: edit_metadata(r, lambda m: m["grid"].update(gsd_m=0)), "invalid grid"),
    "tile count": (lambda r: edit_metadata(r, lambda m: m["levels"][0].update(tiles=3)), "9 tiles, not 3"),
    "no levels": (lambda r: edit_metadata(r, lambda m: m.update(levels=[])), "invalid levels"),
    "skipped level": (lambda r: edit_metadata(r, lambda m: m["levels"].pop(1)), "not consecutive"),
    "absent layer": (
        lambda r: edit_metadata(r, lambda m: m["layers"].update(normalized=True)),
        "0/normalized",
    ),
    "absent picture": (lambda r: edit_metadata(r, lambda m: m.update(verify_on="normalized")), "lacks"),
    "absent network": (lambda r: edit_metadata(r, lambda m: m.update(networks=["envnet"])), "envnet.onnx"),
    "array shape": (
        lambda r: edit_document(r, "1/mask/zarr.json", lambda d: d.update(shape=[1, 1])),
        "shape",
    ),
    "lost mask": (resealed(lambda r: (r / "0/mask/c/0/1").unlink()), "0/mask/c/0/1"),
    "bad chunk": (resealed(lambda r: flip_a_bit(r / SHARD)), "CRC-32C"),
    "swapped transforms": (
        resealed(lambda r: swap_with_neighbour(r / "tiles/0/transform/c/0/0/1")),
        "the grid",
    ),
}


@pytest.mark.parametrize(("tamper", "named"), INCONSISTENCIES.values(), ids=INCONSISTENCIES)
def test_inconsistency_under_a_matching_manifest(region, tamper, named):
    tamper(region)
    assert any(named in str(problem) for problem in mapprep.verify(region).problems)


def test_a_damaged_package(built, tmp_path):
    package = tmp_path / "mission.zip"
    mapprep.package(built.region, package)
    sound = package.read_bytes()

    flip_a_bit(package)
    assert "altered" in mapprep.verify(package).problems[0].cause

    package.write_bytes(sound[: len(sound) // 2])
    assert "truncated" in mapprep.verify(package).problems[0].cause
    with pytest.raises(mapprep.DamagedMapError, match="cut short"):
        mapprep.open_map(package)

    package.write_bytes(sound)
    with zipfile.ZipFile(package, "a") as archive, pytest.warns(UserWarning, match="Duplicate"):
        archive.writestr(SHARD, archive.read(SHARD))
    assert "2 times" in mapprep.verify(package).problems[0].cause


def test_the_command_names_the_damage(region, run):
    status, out, _ = run("verify", region, "--json", "--integrity-only")
    assert (status, json.loads(out)["ok"]) == (0, True)
    (region / SHARD).unlink()
    (region / "[red]notes\x1b.txt").write_text("mine")
    status, out, _ = run("verify", region)
    assert status == 1
    assert f"{SHARD} is missing" in out and r"[red]notes\x1b.txt is foreign" in out
    status, out, _ = run("verify", region, "--json")
    assert (status, json.loads(out)["problems"][0]) == (1, {"file": SHARD, "cause": "is missing"})


def test_a_mistyped_path_is_not_created(tmp_path, run):
    status, _, error = run("verify", tmp_path / "regoin.zarr")
    assert status == 1 and "does not exist" in error
    assert not any(tmp_path.iterdir())
