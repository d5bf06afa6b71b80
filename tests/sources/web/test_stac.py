"""Catalogue searches, the choice of scenes, and signing."""

import json
from dataclasses import replace
from datetime import timedelta

import pytest
import shapely

from mapprep.onboard.errors import UsageError
from mapprep.sources import open_sources
from mapprep.sources.errors import DownloadError, NothingThereError, SourceError
from mapprep.sources.web import remote_file
from mapprep.sources.web.presets import load_presets
from mapprep.sources.web.stac import find_scenes
from tests.sources.forms import cog_bytes
from tests.sources.pictures import assert_shows
from tests.sources.server import Answer, as_json

VERMONT = shapely.box(-73.21, 43.99, -73.12, 44.05)


@pytest.fixture(scope="module")
def content(clean, tmp_path_factory):
    return cog_bytes(clean, tmp_path_factory.mktemp("scene"))


@pytest.fixture
def recorded(server, shared_data, options, presets_on_server):
    """Scenes chosen from Planetary Computer's recorded replies, which the server gives in turn."""

    def search(*names, **changes):
        pages = [
            server.rehosted((shared_data / f"samples/stac/pc_naip_{n}.json").read_bytes()) for n in names
        ]
        replies = iter([*map(Answer, pages), as_json({"type": "FeatureCollection", "features": []})])
        server.intercept = lambda call: next(replies)
        preset = load_presets().imagery["naip"]
        return find_scenes(preset.url, "naip", VERMONT, replace(options, **changes), preset)

    return search


def names(mosaic):
    return [record.name.rpartition("/")[2] for record in mosaic.records]


def test_recorded_pages_are_followed_and_the_newest_year_is_taken(recorded, server):
    scenes = recorded("search_page1", "search_page2")
    assert server.calls[0].body is None
    assert server.calls[0].query == {
        "bbox": "-73.21,43.99,-73.12,44.05",
        "collections": "naip",
        "limit": "100",
    }
    assert [call.body["token"][-8:] for call in server.calls[1:]] == ["20211029", "20160805"]
    assert len(scenes) == 6 and {scene.date[:4] for scene in scenes} == {"2023"}
    assert scenes[0].band_names == ("red", "green", "blue", "nir")
    assert all(scene.url.endswith(".tif") for scene in scenes)


def test_a_recorded_year_is_chosen_or_the_years_are_listed(recorded):
    assert [scene.date[:4] for scene in recorded("search_all_years", date="2018")] == ["2018"] * 6
    with pytest.raises(NothingThereError, match="2011, 2012, 2014, 2016, 2018, 2021, 2023"):
        recorded("search_all_years", date="2019/2020")


def test_a_recorded_item_on_its_own(server, shared_data, options):
    server.files["/item.json"] = server.rehosted(
        (shared_data / "samples/stac/pc_naip_item.json").read_bytes()
    )
    (scene,) = find_scenes(f"{server.url}/item.json", "item", None, options, None)
    assert (scene.date, scene.providers) == ("2023-06-22", ("USDA Farm Service Agency",))


def test_an_older_scene_is_used_only_where_the_newer_leave_a_gap(server, fetch, clean, content):
    west_half = shapely.clip_by_rect(clean.area, 0, 0, 9, 90)
    for name, date, footprint in (
        ("oldest", "2016", None),
        ("new", "2022", west_half),
        ("old", "2019", None),
    ):
        server.add_scene(name, content, f"{date}-06-01", footprint)
    assert names(fetch(f"{server.url}/search")) == ["new", "old"]
    assert names(fetch(f"{server.url}/search", date="2015/2016-06")) == ["oldest"]


def test_a_collection_leads_to_its_search_and_gives_its_licence(server, fetch, content):
    server.add_scene("scene", content, "2022-06-01")
    root = {"type": "Catalog", "links": [{"rel": "search", "href": "/search"}]}
    collection = {
        "type": "Collection",
        "id": "aerial",
        "license": "CC0-1.0",
        "providers": [{"name": "A town"}],
    }
    server.files["/"] = json.dumps(root).encode()
    server.files["/aerial"] = json.dumps(collection | {"links": [{"rel": "root", "href": "/"}]}).encode()
    (record,) = fetch(f"{server.url}/aerial").records
    assert (record.licence, record.attribution, record.date) == ("CC0-1.0", "A town", "2022-06-01")
    assert fetch(f"{server.url}/aerial", licence="Ours").records[0].licence == "Ours"
    assert [call.query["collections"] for call in server.calls if "bbox" in call.query] == ["aerial"]


def test_openaerialmap_takes_only_fine_and_open_scenes(server, fetch, content, presets_on_server):
    server.add_scene("coarse", content, "2024-01-01", gsd=10.0, license="CC-BY-4.0")
    server.add_scene("non-commercial", content, "2023-01-01", gsd=0.1, license="CC-BY-NC-4.0")
    server.add_scene("open", content, "2020-01-01", license="CC BY-SA 4.0", providers=[{"name": "A pilot"}])
    (record,) = fetch("openaerialmap").records
    assert (record.name, record.licence) == ("openaerialmap/open", "CC BY-SA 4.0")
    assert record.attribution.startswith("OpenAerialMap") and record.attribution.endswith("; A pilot")


def test_what_a_catalogue_cannot_give(server, fetch, content):
    with pytest.raises(NothingThereError, match=r"no imagery around latitude 46\.86.*swapped"):
        fetch(f"{server.url}/none/search")
    server.add_scene("one", content, "2022-06-01")
    server.items[0]["assets"]["image"]["href"] = "s3://bucket/one.tif"
    with pytest.raises(SourceError, match="at a s3:// address"):
        fetch(f"{server.url}/bucket/search")
    server.add_scene("two", content, "2022-06-01", collection="radar")
    with pytest.raises(UsageError, match="--layer: aerial, radar"):
        fetch(f"{server.url}/mixed/search")


def test_pages_that_never_end(server, fetch, content):
    server.add_scene("one", content, "2022-06-01")
    page = {"features": server.items, "links": [{"rel": "next", "href": "/search?page=again"}]}
    server.intercept = lambda call: as_json(page)
    with pytest.raises(SourceError, match="over 100 pages"):
        fetch(f"{server.url}/search")


@pytest.fixture
def signed(server, content, tmp_path, monkeypatch):
    monkeypatch.setattr(remote_file, "BLOCK_BYTES", 65_536)
    monkeypatch.setenv("MAPPREP_PRESETS", str(server.write_signed_preset(tmp_path)))
    server.add_scene("scene", content, "2022-06-01", folder="/signed")


def test_one_token_serves_while_it_lasts(signed, server, fetch, clean):
    assert_shows(fetch("signed"), clean)
    assert len(server.tokens) == 1


def test_a_token_is_renewed_before_it_expires(signed, server, clean, options):
    server.token_life = timedelta(seconds=30)
    assert_shows(open_sources(["signed"], options, clean.area), clean)
    assert len(server.tokens) == sum(call.path.startswith("/signed/") for call in server.calls) > 3


def test_a_token_that_is_refused_midway_is_replaced(signed, server, fetch, clean):
    server.intercept = lambda call: server.tokens.append("revoked") if len(server.calls) == 5 else None
    assert_shows(fetch("signed"), clean)
    assert len(server.tokens) == 3


def test_a_new_token_that_is_refused_too_ends_the_download(signed, server, fetch):
    server.intercept = lambda call: Answer(status=403) if call.path.startswith("/signed/") else None
    with pytest.raises(DownloadError, match="403"):
        fetch("signed")
    assert len(server.tokens) == 2


def test_a_parameter_named_url_is_passed_on_like_any_other(server, fetch, content, clean):
    server.add_scene("scene", content, "2022-06-01")
    assert_shows(fetch(f"{server.url}/search?url=ours"), clean)
    assert all(call.query["url"] == "ours" for call in server.calls)


def test_a_link_that_is_not_a_url(server, fetch, content):
    server.add_scene("scene", content, "2022-06-01")
    server.items[0]["assets"]["image"]["href"] = "http://[127.0.0.1/scene.tif"
    with pytest.raises(SourceError, match="a link that is not a URL"):
        fetch(f"{server.url}/search")
