"""Tile services: the choice of zoom, and what is no imagery."""

import os

import cv2
import mercantile
import numpy as np
import pytest
import shapely

from mapprep.onboard.errors import UsageError
from mapprep.sources import open_sources
from mapprep.sources.errors import NothingThereError, SourceError
from tests.sources.pictures import assert_shows, encoded, texture
from tests.sources.server import Answer, Call

TILES = "/xyz/{z}/{x}/{y}.png"


def notice():
    picture = np.full((256, 256, 3), 204, np.uint8)
    return cv2.putText(picture, "Map data not yet available", (15, 128), 0, 0.5, (255, 255, 255))


def zooms_asked(server):
    return {int(call.path.split("/")[2]) for call in server.calls}


def path_at(clean, share, zoom=18):
    (lon,), (lat,) = clean.place([share])
    return TILES.format(**mercantile.tile(lon, lat, zoom)._asdict())


@pytest.mark.parametrize(("gsd_m", "zoom"), [(0.3, 19), (0.5, 18), (0.9, 17)])
def test_the_zoom_is_the_coarsest_that_is_fine_enough(gsd_m, zoom, server, fetch):
    mosaic = fetch(server.url + TILES, gsd_m=gsd_m)
    assert zooms_asked(server) == {zoom}
    assert mosaic.native_gsd_m == pytest.approx(156543.034 * np.cos(np.radians(46.863)) / 2**zoom, rel=2e-3)


@pytest.mark.parametrize(
    "answer",
    [
        Answer(status=404),
        Answer(status=400),
        Answer(encoded(notice(), "JPEG")),
        Answer(encoded(texture(256, 256))),
    ],
    ids=["404", "400", "notice", "one-picture-everywhere"],
)
def test_a_zoom_that_does_not_exist_is_passed_over(answer, server, fetch):
    server.intercept = lambda call: answer if int(call.path.split("/")[2]) > 17 else None
    (record,) = fetch(server.url + TILES).records
    assert record.gsd_m == pytest.approx(0.82, abs=0.01)
    assert "nothing finer than 0.82 m" in record.notes[0]


@pytest.mark.parametrize(
    "answer",
    [
        Answer(status=404),
        Answer(status=204),
        Answer(b'<Exception exceptionCode="TileOutOfRange"/>', 400),
        Answer(encoded(notice(), "JPEG")),
        Answer(encoded(np.zeros((256, 256, 4), np.uint8))),
        Answer(encoded(np.full((256, 256, 3), (20, 60, 120), np.uint8))),
    ],
    ids=["404", "204", "out-of-range", "notice", "transparent", "flat"],
)
def test_missing_and_placeholder_tiles_are_reported_holes(answer, server, fetch, clean):
    server.intercept = lambda call: answer if call.path == path_at(clean, (0.5, 0.5)) else None
    mosaic = fetch(server.url + TILES)
    valid = mosaic.read(clean.grid).valid
    assert not valid[150, 200]
    assert valid.mean() > 1 - 105**2 / (200 * 150) - 0.02  # a tile is 105 m wide
    (record,) = mosaic.records
    assert (record.tiles.placeholders == 1) == (answer.status == 200)
    assert "these are holes" in record.notes[0]


def test_a_later_source_fills_the_holes_of_a_service(server, fetch, clean):
    server.intercept = lambda call: Answer(status=404) if call.path == path_at(clean, (0.5, 0.5)) else None
    assert_shows(fetch(server.url + TILES, server.url + "/wms"), clean)


def test_a_missing_tile_is_asked_for_again_the_next_day(server, fetch, clean, options):
    server.intercept = lambda call: Answer(status=404) if call.path == path_at(clean, (0.5, 0.5)) else None
    holed = fetch(server.url + TILES)
    server.intercept = lambda call: None
    for path in options.cache_dir.rglob("*"):
        os.utime(path, (0, 0))
    healed = fetch(server.url + TILES)
    assert_shows(healed, clean)
    assert healed.fingerprint != holed.fingerprint


@pytest.mark.parametrize("answer", [Answer(status=404), Answer(encoded(notice()))], ids=["404", "notice"])
def test_an_empty_service_is_an_error_and_is_not_remembered(answer, server, fetch, clean):
    server.intercept = lambda call: answer
    with pytest.raises(NothingThereError, match=r"only missing, blank or placeholder.*swapped"):
        fetch(server.url + TILES)
    server.intercept = lambda call: None
    assert_shows(fetch(server.url + TILES), clean)


@pytest.mark.parametrize(
    "template", ["/xyz/{zoom}/{X}/{Y}{r}.png", "/{switch:a,b}/%7Bz%7D/%7Bx%7D/%7By%7D.png"]
)
def test_templates_as_other_programs_write_them(template, server, fetch, clean):
    assert_shows(fetch(server.url + template), clean)


@pytest.mark.parametrize("template", ["/{z}/{x}.png", "/{quadkey}.png", "/{z}/{x}/{y}.png?key={apikey}"])
def test_a_template_that_cannot_be_filled(template, server, fetch):
    with pytest.raises(UsageError, match=r"needs \{z\}, \{x\} and \{y\}"):
        fetch(server.url + template)
    assert not server.calls


def test_a_folder_of_tiles(server, fetch, clean, tmp_path, monkeypatch):
    for tile in mercantile.tiles(*clean.area.bounds, 18):
        name = TILES.format(**tile._asdict())
        (tmp_path / name[1:]).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name[1:]).write_bytes(server.answer(Call(name, {}, {}, None)).body)
    monkeypatch.chdir(tmp_path)
    mosaic = fetch(TILES[1:])
    monkeypatch.chdir(tmp_path.parent)  # as on a cluster's worker
    assert_shows(mosaic, clean)


def test_the_estimate_is_what_gets_downloaded(server, clean, options):
    mosaic = open_sources([server.url + TILES], options, clean.area)
    server.calls.clear()
    estimate = mosaic.estimate_download([clean.grid])
    assert not server.calls
    mosaic.download([clean.grid])
    assert estimate.requests == len(server.calls)
    assert mosaic.estimate_download([clean.grid]).requests == 0


def test_a_service_needs_an_area_and_refuses_a_vast_one_unasked(server, options):
    with pytest.raises(UsageError, match="needs --area"):
        open_sources([server.url + TILES], options)
    with pytest.raises(SourceError, match="over 250,000 tiles"):
        open_sources([server.url + TILES], options, shapely.box(8, 46, 10, 48))
    assert not server.calls
