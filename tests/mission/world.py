"""Made-up ground with one metre to a pixel, and ways to run the commands on it."""

import contextlib
import io
import json
import sys
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from PIL import ExifTags, Image

from mapprep.cli.app import main
from mapprep.synthetic import Ground

STRIPS = [("good", 450), ("water", 350), ("good", 300), ("repeating", 300), ("blank", 300), ("good", 500)]
HEIGHT_M = 500
WATER_M, REPEATING_M, BLANK_M, HOLE_M = (450, 800), (1100, 1400), (1400, 1700), (1880, 2060)
HOSTILE = '<img src=x onerror="window.pwned=1"> & </script>{{ 7 * 7 }}'


@dataclass(frozen=True)
class Outcome:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    def findings(self, code):
        return [finding for finding in self.json["findings"] if finding["code"] == code]


def run(*arguments):
    out, err = (io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True) for _ in range(2))
    with (
        mock.patch.object(sys, "argv", ["mapprep", *map(str, arguments)]),
        contextlib.redirect_stdout(out),
        contextlib.redirect_stderr(err),
        pytest.raises(SystemExit) as stop,
    ):
        main()
    return Outcome(stop.value.code, out.buffer.getvalue().decode(), err.buffer.getvalue().decode())


def save_photo(path, rgb, place, taken_s=0, heading_deg=0):
    """Tagged as a DJI aircraft would, 130 m above its take-off."""
    exif, gps = Image.Exif(), ExifTags.GPS
    exif[ExifTags.Base.Make] = "DJI"
    exif[ExifTags.IFD.Exif] = {
        ExifTags.Base.DateTimeOriginal: f"2026:05:01 10:{taken_s // 60:02}:{taken_s % 60:02}"
    }
    exif[ExifTags.IFD.GPSInfo] = {
        gps.GPSLatitudeRef: "N",
        gps.GPSLatitude: (0, 0, place[0] * 3600),
        gps.GPSLongitudeRef: "E",
        gps.GPSLongitude: (0, 0, place[1] * 3600),
        gps.GPSAltitude: 530.0,
    }
    values = {
        "GpsLatitude": place[0],
        "GpsLongtitude": place[1],
        "RelativeAltitude": 130,
        "AbsoluteAltitude": 530,
    }
    values |= {
        "GimbalYawDegree": heading_deg,
        "GimbalPitchDegree": -90,
        "RtkStdLon": 0.01,
        "LRFTargetLat": place[0],
    }
    xmp = (
        '<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">'
        '<rdf:Description rdf:about="" xmlns:drone-dji="http://www.dji.com/drone-dji/1.0/" '
        + " ".join(f'drone-dji:{name}="{value:+}"' for name, value in values.items())
        + "/></rdf:RDF></x:xmpmeta>"
    )
    Image.fromarray(rgb).save(path, exif=exif, xmp=xmp.encode(), quality=90)
    return path


@dataclass(frozen=True)
class World:
    ground: Ground
    region: Path

    def line(self, path, *points_m):
        """A route through these points, which is flown there and back."""
        coordinates = [self.ground.lat_lon_at(*point)[::-1] for point in points_m]
        path.write_text(json.dumps({"type": "LineString", "coordinates": coordinates}))
        return path

    def waypoints(self, path, *points_m):
        """A Mission Planner file of (east, south, height above take-off); the first is home."""
        rows = ["QGC WPL 110"]
        for number, (x, y, height_m) in enumerate(points_m):
            place = *self.ground.lat_lon_at(x, y), height_m
            rows.append("\t".join(map(str, (number, 0, 3 if number else 0, 16, 0, 0, 0, 0, *place, 1))))
        path.write_text("\n".join(rows))
        return path

    def east_m(self, place):
        return self.ground.pixels_at(np.array([[place["lon"], place["lat"]]]))[0, 0]
