"""From a flight plan to a package, as a pilot would do it, with the presets served on loopback."""

import logging
import zipfile
import zlib

import pytest
import shapely

from mapprep import open_map
from mapprep.sources.web.presets import load_presets
from tests.area.measuring import moved
from tests.area.test_flight_plans import wpl
from tests.sources.forms import cog_bytes
from tests.sources.pictures import encoded, texture
from tests.sources.server import Answer

SECRET = "s3cr3tK3y"


@pytest.fixture
def box(clean):
    return ",".join(map(str, clean.area.buffer(-2e-4).bounds))


def write_plan(path, *lon_lat):
    path.write_text(wpl((0, 16, 0, *lon_lat[0][::-1], 900), *((3, 16, 0, y, x, 30) for x, y in lon_lat[1:])))
    return path


def everything_in(folder):
    files = [path for path in folder.rglob("*") if path.is_file()]
    return b"".join(str(path.relative_to(folder)).encode() + path.read_bytes() for path in files)


def test_sources_lists_every_preset_with_its_licence_and_coverage(mapprep):
    listed, presets = mapprep("sources"), load_presets()
    assert listed.status == 0
    assert {*presets.imagery} == {"naip", "swisstopo", "ign-france", "pdok", "basemap-at", "openaerialmap"}
    for name, preset in (presets.imagery | presets.terrain).items():
        assert name in listed.text and preset.licence in listed.text and preset.coverage in listed.text


@pytest.mark.parametrize(
    ("name", "place", "asked"),
    [
        ("swisstopo", (7.588, 47.559), "'collections': 'ch.swisstopo.swissimage-dop10'"),
        ("pdok", (4.8, 53.07), "/EPSG:3857/18/134567/85309.jpeg"),
        ("basemap-at", (9.747, 47.503), "/google3857/18/91663/138169.jpeg"),
        ("ign-france", (55.5, -21.1), "'tilematrix': '18', 'tilerow': '146796', 'tilecol': '171485'"),
        ("naip", (-157.8, 21.3), "'collections': 'naip'"),
    ],
)
def test_each_preset_asks_for_the_right_place_even_at_its_border(
    name, place, asked, mapprep, server, presets_on_server
):
    box = ",".join(map(str, shapely.Point(place).buffer(1e-5).bounds))
    assert (
        mapprep("build-region", name, f"--area={box}", "--gsd", 0.55, "--dry-run").status == 1
    )  # it is empty
    assert asked in str(server.calls[0])


def test_an_area_outside_a_preset_is_refused_unasked(mapprep, server, presets_on_server):
    swapped = mapprep("build-region", "swisstopo", "--area", "46.9,7.4,47,7.5", "--out", "a.zarr")
    assert swapped.status == 1 and "latitude and longitude swapped" in swapped.text
    assert mapprep("build-region", "swisstopo", "--out", "a.zarr").status == 2
    assert not server.calls


def test_a_plan_and_a_preset_give_a_package_with_terrain_and_credits(
    mapprep, server, clean, tmp_path, presets_on_server
):
    server.add_copernicus_tiles()
    server.add_scene("swissimage-dop10_2021", cog_bytes(clean, tmp_path), "2021-01-01")
    plan = write_plan(tmp_path / "a.waypoints", *zip(*clean.place([(0.3, 0.5), (0.7, 0.5)]), strict=True))
    command = "build-region", "swisstopo", "--area", plan, "--margin", 10, "--gsd", 0.5

    dry = mapprep(*command, "--dry-run")
    assert dry.status == 0 and all(word in dry.text for word in ("Area", "Tiles", "Download", "Size"))
    built = mapprep(*command, "--out", "a.zarr")
    assert built.status == 0 and "Coverage 100 %" in built.text, built.text
    assert "Download nothing" in mapprep(*command, "--dry-run").text

    assert mapprep("package", "a.zarr", "--out", "a.zip").status == 0
    with open_map(tmp_path / "a.zip") as package:
        (source,), terrain = package.metadata.provenance.sources, package.metadata.terrain
    assert source.attribution == "© swisstopo" and "free use with credit" in source.licence
    assert terrain.vertical_datum == "EGM2008 height" and "Copernicus" in terrain.sources[0].attribution
    assert "do not incur any liability" in terrain.sources[0].licence

    server.calls.clear()
    assert mapprep(*command, "--out", "b.zarr").status == 0
    assert not server.calls
    assert (tmp_path / "a.zarr/manifest.json").read_bytes() == (
        tmp_path / "b.zarr/manifest.json"
    ).read_bytes()


def test_a_50_km_corridor_downloads_its_own_area(mapprep, server, tmp_path):
    server.intercept = lambda call: Answer(encoded(texture(256, 256, seed=len(server.calls))))
    plan = write_plan(tmp_path / "a.waypoints", (9, 46), moved(9, 46, 45, 50_000))
    dry = mapprep("build-region", server.url + "/{z}/{x}/{y}.png", "--area", plan, "--gsd", 0.85, "--dry-run")
    requests = int(dry.text.partition(" requests")[0].split()[-1].replace(",", ""))
    tiles_in_the_box = (50_000 / 2**0.5 / 212) ** 2
    assert 50_000 / 212 < requests < 0.07 * tiles_in_the_box


def keyed_sources(server):
    login = server.url.replace("//", f"//pilot:{SECRET}@")
    return {
        "query": f"{server.url}/xyz/{{z}}/{{x}}/{{y}}.png?key={SECRET}",
        "path": f"{server.url}/{SECRET}/{{z}}/{{x}}/{{y}}.png",
        "login": f"{login}/wms",
        "wmts": f"{server.url}/rest/WMTSCapabilities.xml?token={SECRET}",
        "cog": f"{server.url}/scene.tif?sig={SECRET}",
        "stac": f"{server.url}/search?subscription-key={SECRET}",
    }


def test_keys_reach_their_server_and_no_region_package_or_log(
    mapprep, server, clean, box, tmp_path, caplog, monkeypatch
):
    caplog.set_level(logging.DEBUG)
    server.add_scene("scene", cog_bytes(clean, tmp_path), "2022-06-01", folder="/signed")
    server.tokens.append(SECRET)
    server.items[0]["assets"]["image"]["href"] += f"?sig={SECRET}"
    server.add_copernicus_tiles()
    dem = f"{server.url}{[*server.files][-1]}?key={SECRET}"
    built = mapprep(
        "build-region", *keyed_sources(server).values(), "--area", box, "--dem", dem, "--out", "a.zarr"
    )
    assert built.status == 0
    assert all(SECRET in str(call) or "Authorization" in call.headers for call in server.calls)

    shown = built.text + mapprep("package", "a.zarr", "--out", "a.zip").text + mapprep("info", "a.zip").text
    zipfile.ZipFile(tmp_path / "a.zip").extractall(tmp_path / "unpacked")
    assert SECRET not in shown + caplog.text + str([*(tmp_path / "cache").rglob("*")])
    assert SECRET.encode() not in everything_in(tmp_path / "a.zarr") + everything_in(tmp_path / "unpacked")


@pytest.mark.parametrize("status", [200, 400, 403, 404, 500])
def test_keys_are_in_no_error_even_if_the_server_repeats_them(status, mapprep, server, box, caplog):
    caplog.set_level(logging.DEBUG)
    server.intercept = lambda call: Answer(
        f"<ServiceException>No luck for {SECRET} at {call.path}</ServiceException>".encode(), status
    )
    for source in keyed_sources(server).values():
        failed = mapprep("build-region", source, "--area", box, "--dry-run")
        assert failed.status == 1 and "127.0.0.1" in failed.text
        assert SECRET not in failed.text + caplog.text


@pytest.mark.parametrize(
    "start", ["htps://127.0.0.1", "http:/127.0.0.1", "127.0.0.1", "http://[127.0.0.1", "http://"]
)
def test_a_mistyped_address_is_not_repeated(start, mapprep, box):
    for end in ("/{z}/{x}/{y}.png?key=" + SECRET, f"/{SECRET}/map.tif"):
        failed = mapprep("build-region", start + end, "--area", box, "--dry-run")
        assert failed.status != 0 and SECRET not in failed.text


def test_a_signature_too_long_for_a_file_name_is_not_repeated(mapprep, clean, box, tmp_path):
    (tmp_path / "a.tif").write_bytes(cog_bytes(clean, tmp_path))
    mistyped = f"map.tif?sig={SECRET * 40}"
    for arguments in ([mistyped], ["a.tif", "--dem", mistyped]):
        failed = mapprep("build-region", *arguments, "--area", box, "--dry-run")
        assert failed.status == 1 and "is not a file" in failed.text and SECRET not in failed.text


def test_a_login_is_not_passed_on_to_another_server(mapprep, server, clean, box, tmp_path):
    with type(server)(clean) as other:
        other.add_scene("scene", cog_bytes(clean, tmp_path), "2022-06-01")
        server.items = other.items
        source = server.url.replace("//", f"//pilot:{SECRET}@") + f"/search?key={SECRET}"
        assert mapprep("build-region", source, "--area", box, "--dry-run").status == 0
        assert other.calls and not any(call.query or "Authorization" in call.headers for call in other.calls)


def test_overwriting_asks_again_for_cached_tiles_and_takes_those_that_changed(
    mapprep, server, clean, tmp_path
):
    version = [0]

    def tile(call):
        etag = f'"{version[0]}"'
        if call.headers.get("If-None-Match") == etag:
            return Answer(status=304)
        seed = zlib.crc32(call.path.encode()) + version[0]
        return Answer(encoded(texture(256, 256, seed=seed)), headers={"ETag": etag})

    def built():
        box, template = ",".join(map(str, clean.area.bounds)), server.url + "/{z}/{x}/{y}.png"
        server.calls.clear()
        done = mapprep(
            "build-region", template, f"--area={box}", "--gsd", 2, "--out", "a.zarr", "--overwrite"
        )
        assert done.status == 0
        return (tmp_path / "a.zarr/manifest.json").read_bytes()

    server.intercept = tile
    assert built() == (first := built())
    assert server.calls and all("If-None-Match" in call.headers for call in server.calls)
    version[0] = 1
    assert built() != first
