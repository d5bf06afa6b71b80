"""GeoTIFFs on a server, read by ranges."""

import os

import numpy as np
import pytest

from mapprep.onboard.store.grid import Window
from mapprep.sources import open_sources
from mapprep.sources.errors import DownloadError, SourceError
from mapprep.sources.web import remote_file
from tests.sources.forms import cog_bytes
from tests.sources.pictures import assert_shows
from tests.sources.server import Answer


@pytest.fixture
def url(server, clean, tmp_path, monkeypatch):
    monkeypatch.setattr(remote_file, "BLOCK_BYTES", 16_384)
    server.files["/map.tif"] = cog_bytes(clean, tmp_path)
    return f"{server.url}/map.tif"


@pytest.fixture(scope="module")
def large_cog(clean, tmp_path_factory):
    return cog_bytes(clean, tmp_path_factory.mktemp("large"), np.tile(clean.rgb, (7, 5, 1)), 256, "NONE")


def test_only_what_the_area_needs_is_fetched(server, clean, options, large_cog):
    server.files["/large.tif"] = large_cog
    mosaic = open_sources([f"{server.url}/large.tif"], options, clean.area)
    before, estimate = len(server.calls), mosaic.estimate_download([clean.grid])
    mosaic = mosaic.download([clean.grid])
    assert mosaic.read(clean.grid).valid.all()
    assert len(server.calls) - before == estimate.requests > 0
    assert len(server.calls) * remote_file.BLOCK_BYTES < 0.25 * len(large_cog)


def test_a_coarse_map_reads_an_overview(server, fetch, large_cog):
    server.files["/large.tif"] = large_cog
    assert fetch(f"{server.url}/large.tif", gsd_m=2.5).native_gsd_m == pytest.approx(2, rel=0.01)


def test_a_server_that_ignores_ranges(url, server, fetch, clean):
    server.honours_range = False
    assert_shows(fetch(url), clean)
    assert len(server.calls) == 1


def test_an_address_without_a_suffix_is_told_by_its_content(url, server, fetch, clean):
    server.files |= {"/download": server.files["/map.tif"], "/viewer": b"<html></html>"}
    assert_shows(fetch(f"{server.url}/download"), clean)
    with pytest.raises(SourceError, match="answers with a web page"):
        fetch(f"{server.url}/viewer")


@pytest.mark.parametrize(
    "answer",
    [
        Answer(status=500),
        Answer(b"<html>"),
        Answer(bytes(16_384), 206, {"Content-Range": "bytes 7-16390/99999"}),
    ],
    ids=["500", "html", "wrong-range"],
)
def test_a_failure_inside_gdal_reaches_the_user_and_is_not_cached(answer, url, server, fetch, clean):
    server.intercept = lambda call: answer if len(server.calls) > 3 else None
    with pytest.raises(DownloadError, match="run the same command again"):
        fetch(url)
    server.intercept = lambda call: None
    assert_shows(fetch(url), clean)


def test_two_versions_of_a_file_are_never_mixed(server, clean, options, large_cog, tmp_path):
    server.files["/large.tif"] = large_cog
    mosaic = open_sources([f"{server.url}/large.tif"], options, clean.area)
    server.files["/large.tif"] = cog_bytes(clean, tmp_path)
    server.honours_range = False
    with pytest.raises(DownloadError, match="has changed on the server"):
        mosaic.read(clean.grid.cut(Window(0, 0, 64, 64)))
    assert_shows(open_sources([f"{server.url}/large.tif"], options, clean.area), clean)


def test_a_new_version_is_noticed_the_next_day(url, server, fetch, clean, options, tmp_path):
    first = fetch(url)
    server.files["/map.tif"] = cog_bytes(clean, tmp_path, clean.rgb[::-1])
    for path in options.cache_dir.rglob("*"):
        os.utime(path, (0, 0))
    second = fetch(url)
    assert second.fingerprint != first.fingerprint
    assert (second.read(clean.grid).rgb == clean.rgb[::-1]).all()


def test_a_missing_file_is_found_once_it_is_there(url, server, fetch, clean):
    content = server.files.pop("/map.tif")
    with pytest.raises(DownloadError, match=r"map\.tif: the server has no such file"):
        fetch(url)
    server.files["/map.tif"] = content
    assert_shows(fetch(url), clean)


def test_a_file_that_is_cut_short_on_the_server(url, server, fetch):
    server.files["/map.tif"] = server.files["/map.tif"][:100_000]
    with pytest.raises(SourceError, match="damaged on the server"):
        fetch(url)


@pytest.mark.parametrize("query", ["X-Amz-Date={0}&X-Amz-Signature={0}", "sv=2021&se={0}&sig={0}"])
def test_a_renewed_signature_finds_the_same_cache(query, url, server, fetch):
    first = fetch(f"{url}?{query.format('old')}")
    server.calls.clear()
    assert fetch(f"{url}?{query.format('new')}").fingerprint == first.fingerprint
    assert not server.calls
