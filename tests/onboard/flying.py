"""Synthetic frames with exact truth."""

from dataclasses import replace

import cv2
import numpy as np
from pyproj import Geod

import mapprep
from mapprep.onboard.frames.frame import Hints
from mapprep.synthetic import Camera, as_daylight_photo, render_view

GROUND_SIZE_M = 760, 400
BLANK_FROM_M, BLANK_TO_M = 430, 590
GSD_M = 0.6


def with_blank_strip(ground):
    rgb = ground.rgb.copy()
    rgb[:, round(BLANK_FROM_M / GSD_M) : round(BLANK_TO_M / GSD_M)] = 70, 90, 110
    return replace(ground, rgb=rgb)


def camera_at(ground, east_m, south_m, height_m=100.0, **angles):
    return Camera(
        *ground.lat_lon_at(east_m / GSD_M, south_m / GSD_M), height_m, width_px=320, height_px=256, **angles
    )


def photo(ground, camera, seed=0):
    return cv2.cvtColor(as_daylight_photo(render_view(ground, camera), seed), cv2.COLOR_RGB2GRAY).astype(
        np.float32
    )


def hints_of(camera, **changes):
    known = {
        name: getattr(camera, name)
        for name in ("height_m", "heading_deg", "pitch_deg", "roll_deg", "hfov_deg")
    }
    return Hints(**known | changes)


def error_m(result, camera):
    return Geod(ellps="WGS84").inv(result.lon_deg, result.lat_deg, camera.lon_deg, camera.lat_deg)[2]


def open_built(ground, folder, **options):
    ground.write(folder / "map.tif")
    mapprep.build_region(folder / "map.tif", folder / "region.zarr", **options)
    return mapprep.open_map(folder / "region.zarr")
