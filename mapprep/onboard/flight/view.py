"""`fly --watch`: one read-only page. Its own threads do all the work, and only while someone looks."""

import ipaddress
import json
import math
import re
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib.resources import files
from typing import Any
from urllib.parse import urlsplit

import cv2
import numpy as np
from cachetools import TTLCache

from ..errors import DamagedMapError, UsageError
from ..frames.picture import grey_of
from ..navigation.fix import Fix
from ..navigation.navigator import Navigator
from ..store.grid import Window
from ..store.plane import LatLon
from .loop import Flight

_SAMPLE_S, _SAMPLES_KEPT = 0.5, 1200
_FRAME_PX = 480
_MAP_M, _MAP_STEP_M, _MOST_MAP_PX = 800.0, 200.0, 1000
_POLICY = "default-src 'self'; script-src 'unsafe-inline'; style-src 'unsafe-inline'"


class LiveView:
    """Places are in metres from the map's north-west corner."""

    def __init__(self, flight: Flight, navigator: Navigator) -> None:
        self._flight, self._map, self._plane = flight, navigator.map, navigator.locator.plane
        self._samples: deque[tuple[float, int, LatLon | None, LatLon | None]] = deque(maxlen=_SAMPLES_KEPT)
        self._corner_m = self._corner_near(self._plane.size_m / 2)
        # However many look, and however often, each part is made at most so often.
        self._made: TTLCache[str, tuple[str, bytes]] = TTLCache(4, _SAMPLE_S / 2)
        self._ground: tuple[list[float], bytes] = [], b""
        self._lock = threading.Lock()

    def sample(self) -> None:
        flight = self._flight
        sent, glimpse = flight.output.sent, flight.glimpse
        places = sent.lat_lon_deg if sent else None, glimpse.receiver_deg if glimpse else None
        self._samples.append((time.monotonic(), flight.frames, *places))

    def part(self, path: str) -> tuple[str, bytes] | None:
        """Its media type and content."""
        makers = {
            "/": ("text/html; charset=utf-8", files(__package__).joinpath("view.html").read_bytes),
            "/state.json": ("application/json", lambda: json.dumps(self._state()).encode()),
            "/frame.jpg": ("image/jpeg", self._frame),
            "/map.jpg": ("image/jpeg", self._map_picture),
        }
        if path not in makers:
            return None
        with self._lock:
            if not (made := self._made.get(path)):
                self._made[path] = made = makers[path][0], makers[path][1]()
        return made

    def _state(self) -> dict[str, Any]:
        output, glimpse, samples = self._flight.output, self._flight.glimpse, list(self._samples)
        sent, fault = output.sent, output.watch.fault
        tracks = self._track([one[2] for one in samples]), self._track([one[3] for one in samples])
        here_m, middle_m = tracks[0][-1] or tracks[1][-1], np.add(self._corner_m, _MAP_M / 2)
        if here_m and math.dist(here_m, middle_m) > _MAP_STEP_M:
            self._corner_m = self._corner_near(np.array(here_m))
            self._made.pop("/map.jpg", None)
        (first_s, first_frames, *_), (last_s, last_frames, *_) = samples[-5:][0], samples[-1]
        return {
            "state": output.state,
            "sigma_m": sent and sent.sigma_m,
            "receiver": fault or ("is trusted" if glimpse and glimpse.receiver_deg else "is not heard"),
            "reason": glimpse.result.reason if glimpse and not isinstance(glimpse.result, Fix) else "",
            "fps": (last_frames - first_frames) / ((last_s - first_s) or 1),
            "frames": self._flight.frames,
            "map_m": [*self._corner_m, _MAP_M, _MAP_M],
            "own_m": tracks[0],
            "receiver_m": tracks[1],
        }

    def _track(self, places: list[LatLon | None]) -> list[list[float] | None]:
        points_m = self._plane.from_lat_lon([place or (0, 0) for place in places]).round(1).tolist()
        return [point if place else None for place, point in zip(places, points_m, strict=True)]

    def _corner_near(self, middle_m: np.ndarray) -> list[float]:
        return list(map(float, np.round(middle_m) - _MAP_M / 2))

    def _frame(self) -> bytes:
        glimpse = self._flight.glimpse
        grey = grey_of(glimpse.shot.picture) if glimpse else np.zeros((3, 4), np.float32)
        scale = _FRAME_PX / grey.shape[1]
        return _jpeg(cv2.resize(grey, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA) * 255)

    def _map_picture(self) -> bytes:
        if self._ground[0] != self._corner_m:
            levels = self._map.levels
            level = next((one for one in levels if _MAP_M / one.grid.gsd_m <= _MOST_MAP_PX), levels[-1])
            col, row, side = (round(one / level.grid.gsd_m) for one in (*self._corner_m, _MAP_M))
            grey = np.zeros((1, 1))
            with suppress(DamagedMapError):
                grey = level.read_grey(Window(row, col, side, side))
            self._ground = self._corner_m, _jpeg(grey)
        return self._ground[1]


def _jpeg(grey: np.ndarray) -> bytes:
    return cv2.imencode(".jpg", grey.astype(np.uint8))[1].tobytes()


def _handler_for(view: LiveView, host: str) -> type[BaseHTTPRequestHandler]:
    class Handler(BaseHTTPRequestHandler):
        timeout = 10

        def do_GET(self) -> None:
            if not _is_own_name(self.headers.get("Host", ""), host):
                self.send_error(HTTPStatus.FORBIDDEN, "Open this page by the computer's address.")
            elif not (part := view.part(urlsplit(self.path).path)):
                self.send_error(HTTPStatus.NOT_FOUND)
            else:
                self.send_response(HTTPStatus.OK)
                self.send_header("Content-Type", part[0])
                self.send_header("Content-Security-Policy", _POLICY)
                self.send_header("Cross-Origin-Resource-Policy", "same-origin")
                self.send_header("Cache-Control", "no-store")
                self.end_headers()
                with suppress(ConnectionError):
                    self.wfile.write(part[1])

        def log_message(self, format: str, *args: Any) -> None:
            pass

    return Handler


def _is_own_name(header: str, host: str) -> bool:
    """Another site could point its own name at this computer, and so read the page."""
    name = header.rpartition(":")[0] or header
    with suppress(ValueError):
        return bool(ipaddress.ip_address(name))
    return name in ("localhost", host) or name.endswith(".local")


@contextmanager
def serving(flight: Flight, navigator: Navigator, address: str) -> Iterator[str]:
    """Yields the page's URL."""
    if not (parts := re.fullmatch(r"([\w.-]+):(\d{1,5})", address)) or int(parts[2]) >= 2**16:
        raise UsageError(f"--watch-on must be HOST:PORT, such as 127.0.0.1:8090; not {address!r}.")
    view, stop = LiveView(flight, navigator), threading.Event()
    view.sample()

    def keep_sampling() -> None:
        while not stop.wait(_SAMPLE_S):
            view.sample()

    try:
        server = ThreadingHTTPServer((parts[1], int(parts[2])), _handler_for(view, parts[1]))
    except OSError as error:
        raise UsageError(f"The live view cannot be served on {address}: {error.strerror}.") from error
    with server:
        for work in (keep_sampling, lambda: server.serve_forever(0.1)):
            threading.Thread(target=work, daemon=True).start()
        flight.log.event(f"The live view is at {(url := f'http://{parts[1]}:{server.server_port}/')}")
        try:
            yield url
        finally:
            stop.set()
            server.shutdown()
