"""Every kind of request, against a server that misbehaves."""

import math
import os
import threading
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime

import pytest

from mapprep.sources.errors import DownloadError
from mapprep.sources.web import transport
from mapprep.sources.web.cache import Entry
from tests.sources.forms import cog_bytes
from tests.sources.pictures import assert_shows, encoded, texture
from tests.sources.server import Answer, failing

TILES = "/xyz/{z}/{x}/{y}.png"
LOGIN_PAGE = Answer(b"<!DOCTYPE html><html><body>Log in to the hotel's Wi-Fi</body></html>")
HALF_A_PICTURE = encoded(texture(256, 256), "JPEG")[:3000]
FAULTS = {
    "429": (Answer(status=429), "429 Too Many Requests"),
    "500": (Answer(status=500), "500 Internal Server Error"),
    "503": (Answer(LOGIN_PAGE.body, 503), "503 Service Unavailable"),
    "stall": (Answer(b"late", stall=True), "stopped answering"),
    "cut": (Answer(bytes(5000), cut=True), "broke off its reply"),
    "half-declared-whole": (Answer(HALF_A_PICTURE), "damaged or other data in place of"),
    "html": (LOGIN_PAGE, "a web page in place of"),
    "empty": (Answer(), "damaged or other data in place of"),
    "ogc-error": (Answer(b"<ServiceException>Out of memory</ServiceException>"), "Out of memory"),
}


@pytest.fixture(params=["xyz", "wms", "signed-stac"])
def source(request, server, clean, tmp_path, monkeypatch):
    """Between them: tiles, capabilities, maps, searches, tokens and byte ranges."""
    if request.param != "signed-stac":
        return server.url + {"xyz": TILES, "wms": "/wms"}[request.param]
    server.add_scene("scene", cog_bytes(clean, tmp_path), "2022-06-01", folder="/signed")
    monkeypatch.setenv("MAPPREP_PRESETS", str(server.write_signed_preset(tmp_path)))
    return "signed"


def use_fault(name, monkeypatch):
    if name == "stall":
        monkeypatch.setattr(transport, "STALL_S", 0.02)
    return FAULTS[name]


def test_every_request_survives_every_fault_in_turn(source, server, fetch, clean, monkeypatch):
    turns = [failing(1, answer) for name, (answer, _) in FAULTS.items() if name != "stall"]
    monkeypatch.setattr(transport, "ATTEMPTS", len(turns) + 1)
    monkeypatch.setattr(transport, "FIRST_WAIT_S", 1e-5)
    server.intercept = lambda call: next(filter(None, (turn(call) for turn in turns)), None)
    assert_shows(fetch(source), clean)


def test_a_stall_is_given_up_and_tried_again(server, fetch, clean, monkeypatch):
    monkeypatch.setattr(transport, "STALL_S", 1.0)
    server.intercept = lambda call: FAULTS["stall"][0] if len(server.calls) == 1 else None
    assert_shows(fetch(server.url + TILES), clean)


@pytest.mark.parametrize("fault", FAULTS)
def test_a_lasting_fault_is_named(fault, source, server, fetch, monkeypatch):
    answer, message = use_fault(fault, monkeypatch)
    server.intercept = lambda call: answer
    with pytest.raises(DownloadError, match=f"{message}.*run the same command again"):
        fetch(source)


@pytest.mark.parametrize(
    "answer", [FAULTS["500"][0], LOGIN_PAGE, Answer(status=400)], ids=["500", "html", "400"]
)
def test_a_failure_midway_is_not_cached_as_a_hole(answer, server, fetch, clean):
    server.intercept = lambda call: answer if len(server.calls) == 1 or len(server.calls) > 6 else None
    with pytest.raises(DownloadError):
        fetch(server.url + TILES)
    server.intercept = lambda call: None
    assert_shows(fetch(server.url + TILES), clean)


@pytest.mark.parametrize("as_date", [False, True])
def test_retry_after_is_honoured(as_date, server, fetch, monkeypatch):
    waits_s, chosen_wait_s = [], transport._wait_s
    monkeypatch.setattr(transport, "_wait_s", lambda state: waits_s.append(chosen_wait_s(state)) or 0)
    value = format_datetime(datetime.now(UTC) + timedelta(seconds=200), usegmt=True) if as_date else "200"
    server.intercept = lambda call: Answer(status=429, headers={"Retry-After": value})
    with pytest.raises(DownloadError):
        fetch(server.url + TILES)
    assert waits_s[0] == pytest.approx(200, abs=30)


def test_a_retry_after_that_is_no_date_is_ignored(server, fetch, clean):
    never = Answer(status=503, headers={"Retry-After": "Fri, 31 Dec 99999 23:59:59 GMT"})
    server.intercept = failing(1, never)
    assert_shows(fetch(server.url + TILES), clean)


def test_waits_double(server, fetch, monkeypatch):
    waits_s, chosen_wait_s = [], transport._wait_s
    monkeypatch.setattr(transport, "FIRST_WAIT_S", 1.0)
    monkeypatch.setattr(transport, "_wait_s", lambda state: waits_s.append(chosen_wait_s(state)) or 0)
    server.intercept = lambda call: Answer(status=502)
    with pytest.raises(DownloadError):
        fetch(server.url + TILES)
    assert [math.floor(wait_s) for wait_s in waits_s[:5]] == [1, 2, 4, 8, 16]


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (Answer(status=401), "key, login or signature"),
        (Answer(status=403), "key, login or signature"),
        (Answer(status=429, headers={"Retry-After": "7200"}), "pause of 120 minutes"),
        (Answer(b"x" * 100_000, headers={"Content-Length": 10**10}), "over 32 MB"),
    ],
    ids=["401", "403", "long-pause", "huge"],
)
def test_what_cannot_pass_is_not_tried_again(answer, message, server, fetch):
    server.intercept = lambda call: answer
    with pytest.raises(DownloadError, match=message):
        fetch(server.url + TILES)
    assert len(server.calls) == 1


def test_a_server_that_is_down(closed_url, fetch):
    with pytest.raises(DownloadError, match="cannot be reached"):
        fetch(closed_url + TILES)


def test_ctrl_c_ends_the_other_threads_retries(server, monkeypatch):
    monkeypatch.setattr(transport, "FIRST_WAIT_S", 30.0)
    was_refused = threading.Event()
    server.intercept = lambda call: was_refused.set() or Answer(status=503)

    def work(index):
        if index:
            return transport.send(transport.Request(server.url, "server"), lambda reply: reply)
        was_refused.wait()
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        transport.in_parallel(work, range(2), lambda done, total: None)
    assert len(server.calls) == 1


def test_requests_are_few_at_a_time_and_say_who_asks(server, fetch):
    fetch(server.url + TILES, gsd_m=0.2)
    assert len(server.calls) > 15 and server.most_busy <= 4
    assert all(call.headers["User-Agent"].startswith("mapprep/") for call in server.calls)


def test_a_rebuild_needs_no_network(source, server, fetch, clean, options):
    first = fetch(source)
    first.read(clean.grid)
    server.calls.clear()
    server.intercept = lambda call: Answer(status=503)
    assert fetch(source).fingerprint == first.fingerprint
    assert not server.calls

    for path in options.cache_dir.rglob("*"):
        os.utime(path, (0, 0))
    years_later = fetch(source)
    assert years_later.fingerprint == first.fingerprint
    assert_shows(years_later, clean)
    assert len(server.calls) <= 1, "one try is enough to learn that the server is away"


def test_a_damaged_cache_is_fetched_again(source, fetch, clean, options):
    fetch(source)
    for path in filter(lambda path: path.is_file(), options.cache_dir.rglob("*")):
        path.write_bytes(path.read_bytes()[:-1] + b"\xaa")
    assert_shows(fetch(source), clean)


def test_a_failed_save_leaves_nothing_in_the_cache(tmp_path):
    entry = Entry(tmp_path / "taken", 0)
    entry.path.mkdir()
    with pytest.raises(IsADirectoryError):
        entry.save(b"a tile")
    assert list(tmp_path.iterdir()) == [entry.path]


def test_a_proxy_of_an_unknown_kind(server, fetch, monkeypatch):
    monkeypatch.setattr(transport, "_client", transport._client.__wrapped__)
    monkeypatch.setenv("all_proxy", server.url.replace("http://", "socks://"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with pytest.raises(DownloadError, match="The proxy in ALL_PROXY"):
        fetch(f"{server.url}/map.tif")
