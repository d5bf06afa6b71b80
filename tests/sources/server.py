"""A real HTTP server on loopback. It serves one map in every protocol, and fails on request."""

import json
import re
import threading
from collections import Counter
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit
from uuid import uuid4
from zlib import crc32

import mercantile
import numpy as np
from PIL import Image
from rasterio import Affine, MemoryFile

from tests.sources.pictures import copernicus_path, encoded, slope_m

WORLD_M = 20037508.342789244
DEGREE_M = 2 * WORLD_M / 360


@dataclass
class Call:
    path: str
    query: dict
    headers: dict
    body: dict | None


@dataclass
class Answer:
    body: bytes = b""
    status: int = 200
    headers: dict = field(default_factory=dict)
    cut: bool = False
    stall: bool = False


def failing(times, answer, when=lambda call: True):
    """For `Server.intercept`: the answer to the first few tries of each request that is picked."""
    tries = Counter()

    def intercept(call):
        key = repr((call.path, call.query, call.headers.get("Range"), call.body))
        tries[key] += 1
        return answer if when(call) and tries[key] <= times else None

    return intercept


def as_json(document):
    return Answer(json.dumps(document).encode())


class Server:
    def __init__(self, clean):
        self.clean = clean
        self.name = uuid4().hex  # a port may be used twice, and tokens outlive a test
        self.calls = []
        self.files = {}
        self.items = []
        self.tokens = []
        self.token_life = timedelta(minutes=45)
        self.honours_range = True
        self.intercept = lambda call: None
        self.busy = self.most_busy = 0
        self.closing, self.lock = threading.Event(), threading.Lock()
        self._http = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._http.owner = self
        self._http.handle_error = lambda *_: None  # a client that hangs up is part of the tests
        self.url = f"http://127.0.0.1:{self._http.server_port}"

    def __enter__(self):
        threading.Thread(target=self._http.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closing.set()
        self._http.shutdown()
        self._http.server_close()

    def rehosted(self, recorded):
        """A recorded reply with this server in place of every host, XML namespaces aside."""
        return re.sub(rb"https?://(?!www\.(opengis|w3))[^/\"'<\s]+", self.url.encode(), recorded)

    def write_signed_preset(self, folder):
        """A presets file whose `signed` works as NAIP's does, but anywhere on Earth."""
        (folder / "signed.toml").write_text(
            f'[imagery.signed]\nurl = "{self.url}/search"\ntoken_url = "{self.url}/token/{self.name}"\n'
            'collection = "aerial"\ncoverage = ""\nresolution = ""\nlicence = "Open"\nattribution = "Us"\n'
        )
        return folder / "signed.toml"

    def add_copernicus_tiles(self):
        """Corners of the two that meet at the clean map. As in GLO-30, samples are on whole seconds."""
        for name, first_second in (("E008", -20), ("E009", 0)):
            transform = Affine.scale(1 / 3600) @ Affine(1, 0, 9 * 3600 + first_second - 0.5, 0, -1, 168_720.5)
            heights_m = slope_m(*transform @ tuple(np.indices((30, 20))[::-1] + 0.5))
            with MemoryFile() as memory:
                with memory.open("GTiff", 20, 30, 1, "EPSG:4326", transform, "float32") as file:
                    file.update_tags(AREA_OR_POINT="Point")
                    file.write(heights_m, 1)
                self.files[copernicus_path("N46", name)] = memory.read()

    def add_scene(self, name, content, date, footprint=None, **properties):
        self.files[f"/signed/{name}.tif"] = self.files[f"/{name}.tif"] = content
        bands = [{"common_name": band} for band in properties.pop("bands", ())]
        asset = {"href": f"{self.url}{properties.pop('folder', '')}/{name}.tif", "eo:bands": bands}
        self.items.append(
            {
                "type": "Feature",
                "id": name,
                "collection": properties.pop("collection", "aerial"),
                "geometry": (footprint or self.clean.area).__geo_interface__,
                "properties": {"datetime": f"{date}T12:00:00Z", **properties},
                "assets": {"image": asset},
            }
        )

    def answer(self, call):
        if call.path.startswith("/signed/") and call.query.get("sig") not in self.tokens[-1:]:
            return Answer(status=403)
        if call.path in self.files:
            return self._file(self.files[call.path], call.headers.get("Range"))
        if "/token/" in call.path:
            self.tokens.append(f"secret-token-{len(self.tokens)}")
            expiry = (datetime.now(UTC) + self.token_life).isoformat()
            return as_json({"token": f"sig={self.tokens[-1]}", "msft:expiry": expiry})
        if call.path.endswith("/search"):
            return self._search(call)
        if call.query.get("service") == "WMS":
            return self._wms(call.query)
        if call.query.get("service") == "WMTS" or call.path.endswith("WMTSCapabilities.xml"):
            return self._wmts(call)
        if found := re.search(r"/(\d+)/(\d+)/(\d+)\.(png|jpeg)$", call.path):
            return self._xyz(call.path, *map(int, found.groups()[:3]), found[4])
        return Answer(status=404)

    def _file(self, content, span):
        headers = {"ETag": f'"{crc32(content)}"'}
        if not (span and self.honours_range):
            return Answer(content, headers=headers)
        first, last = map(int, span.removeprefix("bytes=").split("-"))
        last = min(last, len(content) - 1)
        headers["Content-Range"] = f"bytes {first}-{last}/{len(content)}"
        return Answer(content[first : last + 1], 206, headers)

    def _search(self, call):
        """One item a page, with a link that must be merged into the request."""
        assert (call.body or call.query)["bbox"]
        page = (call.body or {}).get("page", 0)
        link = {"rel": "next", "href": call.path, "method": "POST", "body": {"page": page + 1}, "merge": True}
        links = [link] if page + 1 < len(self.items) else []
        return as_json({"type": "FeatureCollection", "features": self.items[page : page + 1], "links": links})

    def _xyz(self, path, zoom, col, row, extension):
        bounds = mercantile.xy_bounds(col, 2**zoom - 1 - row if "/tms/" in path else row, zoom)
        extension = "palette" if "/palette/" in path else extension
        body, is_empty = _drawn(self.clean, "EPSG:3857", bounds, 512 if "/512/" in path else 256, extension)
        return Answer(status=404) if is_empty else Answer(body)

    def _wms(self, query):
        is_1_3 = query["version"] == "1.3.0"
        root, key = ("WMS_Capabilities", "CRS") if is_1_3 else ("WMT_MS_Capabilities", "SRS")
        if query["request"] == "GetCapabilities":
            return Answer(
                f'<{root} version="{query["version"]}"><Capability><Request><GetMap>'
                f"<Format>image/jpeg</Format></GetMap></Request>"
                f"<Layer><{key}>{query.get('offer', 'EPSG:3857')}</{key}>"
                "<Attribution><Title>The survey office</Title></Attribution>"
                f"<Layer><Name>ortho</Name></Layer></Layer></Capability></{root}>".encode()
            )
        crs, box = query[key.lower()], [float(edge) for edge in query["bbox"].split(",")]
        if is_1_3 and crs == "EPSG:4326":
            box = [box[1], box[0], box[3], box[2]]
        return Answer(_drawn(self.clean, crs, tuple(box), int(query["width"]), query["format"][6:])[0])

    def _wmts(self, call):
        """In degrees, with the latitude-first corner of EPSG:4326, and levels not named by number, and
        scales rounded as some servers round them."""
        if call.query.get("request") == "GetTile":
            side = 180 / 2 ** int(call.query["tilematrix"].removeprefix("level:"))
            west, north = -180 + side * int(call.query["tilecol"]), 90 - side * int(call.query["tilerow"])
            return Answer(
                _drawn(self.clean, "EPSG:4326", (west, north - side, west + side, north), 256, "png")[0]
            )
        is_rest = call.path.endswith(".xml")
        template = f"{self.url}/rest/{{Style}}/{{Time}}/{{TileMatrix}}/{{TileCol}}/{{TileRow}}.png"
        levels = "".join(
            f"<TileMatrix><Identifier>{'' if is_rest else 'level:'}{zoom}</Identifier><ScaleDenominator>"
            f"{(360 if is_rest else 180) * DEGREE_M / 256 / 2**zoom / 0.00028:.2f}</ScaleDenominator>"
            f"<TopLeftCorner>{f'{-WORLD_M} {WORLD_M}' if is_rest else '90 -180'}</TopLeftCorner>"
            "<TileWidth>256</TileWidth><TileHeight>256</TileHeight>"
            f"<MatrixWidth>{2 ** (zoom + (not is_rest))}</MatrixWidth><MatrixHeight>{2**zoom}</MatrixHeight>"
            "</TileMatrix>"
            for zoom in range(14, 21)
        )
        resource = f'<ResourceURL format="image/png" resourceType="tile" template="{template}"/>'
        return Answer(
            '<Capabilities xmlns="http://www.opengis.net/wmts/1.0"><Contents><Layer><Identifier>ortho'
            "</Identifier><Style><Identifier>plain</Identifier></Style><Format>image/png</Format>"
            "<Dimension><Identifier>Time</Identifier><Default>current</Default></Dimension>"
            f"<TileMatrixSetLink><TileMatrixSet>set</TileMatrixSet></TileMatrixSetLink>{resource * is_rest}"
            "</Layer><TileMatrixSet><Identifier>set</Identifier><SupportedCRS>urn:ogc:def:crs:EPSG::"
            f"{3857 if is_rest else 4326}</SupportedCRS>{levels}</TileMatrixSet>"
            "</Contents></Capabilities>".encode()
        )


@cache
def _drawn(clean, crs, bounds, size_px, extension):
    """A picture of the map, and whether it shows none of it. JPEG is padded white."""
    west, south, east, north = bounds
    transform = Affine((east - west) / size_px, 0, west, 0, (south - north) / size_px, north)
    rgba = clean.warped(crs, transform, (size_px, size_px))
    if extension == "jpeg":
        body = encoded(np.where(rgba[..., 3:] > 0, rgba[..., :3], np.uint8(255)), "JPEG")
    else:
        body = encoded(Image.fromarray(rgba).quantize() if extension == "palette" else rgba)
    return body, not rgba[..., 3].any()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        owner, address = self.server.owner, urlsplit(self.path)
        content = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        query = {name.lower(): value for name, value in parse_qsl(address.query)}
        call = Call(address.path, query, dict(self.headers), json.loads(content) if content else None)
        with owner.lock:
            owner.calls.append(call)
            owner.busy += 1
            owner.most_busy = max(owner.most_busy, owner.busy)
            answer = owner.intercept(call)
        answer = answer or owner.answer(call)
        with owner.lock:
            owner.busy -= 1
        self.send_response(answer.status)
        for name, value in {"Content-Length": len(answer.body), **answer.headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        if answer.stall:
            owner.closing.wait()
        self.wfile.write(answer.body[: len(answer.body) // 2] if answer.cut else answer.body)

    do_POST = do_GET

    def log_message(self, *_):
        pass
