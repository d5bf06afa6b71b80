import http.client
import json
from contextlib import ExitStack, closing
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from mapprep.onboard import UsageError, open_navigator
from mapprep.onboard.flight.feed import LiveFrame
from mapprep.onboard.flight.loop import Flight
from mapprep.onboard.flight.settings import FlightSettings
from mapprep.onboard.flight.view import LiveView, serving
from tests.onboard.flight.simulation import Autopilot, free_port
from tests.onboard.flight.talking import eventually
from tests.onboard.flight.test_simulated_flight import CAMERA


@pytest.fixture
def bench(package, aircraft, tmp_path):
    port, now_s = free_port(), 0.0
    settings = FlightSettings("-", f"udpin:127.0.0.1:{port}", tmp_path)
    autopilot = Autopilot(aircraft, "ardupilot", port)

    def step():
        nonlocal now_s
        now_s += 0.2
        autopilot.report(now_s)
        assert flight.link.poll(5)
        flight.process(LiveFrame(aircraft.picture(now_s, 320), now_s))
        flight.tick()

    with (
        autopilot.socket,
        open_navigator(package, camera=CAMERA) as navigator,
        closing(Flight(navigator, settings, clock=lambda: now_s)) as flight,
    ):
        flight.link.poll(0)
        yield flight, navigator, step


def test_the_page_shows_the_flight_and_says_when_it_is_cut_off(bench, browser):
    flight, navigator, step = bench
    page, faults = browser.new_page(), []
    page.on("pageerror", faults.append)
    expect.set_options(timeout=60_000)
    with ExitStack() as stack:
        page.goto(stack.enter_context(serving(flight, navigator, "127.0.0.1:0")))
        expect(page.locator("#reason")).to_have_text("none yet")
        for _ in range(6):
            step()
            page.wait_for_timeout(300)
        expect(page.locator("#state")).to_have_text("map fix")
        expect(page.locator("#sigma")).to_have_text(f"{flight.output.sent.sigma_m:.1f} m")
        expect(page.locator("#receiver")).to_have_text("is trusted")
        expect(page.locator("#frame")).to_have_js_property("naturalWidth", 480)
        ends = "p => (end => [end.x, end.y])(p.getPointAtLength(p.getTotalLength()))"
        for track in ("#own", "#gnss"):  # it has flown 24 m from 50, and the tracks are sampled
            eventually(
                lambda track=track: page.locator(track).evaluate(ends) == pytest.approx([74, 89], abs=3)
            )
    expect(page.locator("#state")).to_have_text("no connection to the aircraft")
    assert faults == []


@pytest.mark.parametrize(
    ("method", "path", "headers", "status"),
    [
        ("GET", "/map.jpg?1", {}, 200),
        ("GET", "/view.py", {}, 404),
        ("POST", "/state.json", {}, 501),
        ("GET", "/state.json", {"Host": "elsewhere.example:8090"}, 403),
    ],
)
def test_it_serves_only_its_own_page_under_its_own_name(bench, method, path, headers, status):
    with (
        serving(*bench[:2], "127.0.0.1:0") as url,
        closing(http.client.HTTPConnection(urlsplit(url).netloc)) as connection,
    ):
        connection.request(method, path, headers=headers)
        assert connection.getresponse().status == status


def test_no_position_is_a_gap_in_its_track_and_not_a_place(bench):
    view = LiveView(*bench[:2])
    view.sample()
    state = json.loads(view.part("/state.json")[1])
    assert state["own_m"] == state["receiver_m"] == [None]


def test_a_bad_or_busy_address_is_named(bench):
    with pytest.raises(UsageError, match="HOST:PORT"), serving(*bench[:2], "8090"):
        pass
    with serving(*bench[:2], "127.0.0.1:0") as url:
        busy = serving(*bench[:2], urlsplit(url).netloc)
        with pytest.raises(UsageError, match="in use"), busy:
            pass
