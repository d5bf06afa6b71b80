"""Errors and `sigma_m` for frames up to 30 degrees off nadir, with their attitude known and unknown.

python -m benchmarks.tilted
"""

import math
import tempfile
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

import mapprep
from benchmarks.real_sites import Shot, on_map, read_shots, run, site_map
from mapprep.onboard.frames.attitude import Attitude, focal_length
from mapprep.onboard.frames.frame import Hints
from mapprep.onboard.matching.geometry import (
    centre_of,
    frame_corners,
    ground_homography,
    similarity,
    transform,
    translation,
)
from mapprep.onboard.store.plane import ELLIPSOID
from mapprep.onboard.store.reader import StoredMap
from mapprep.synthetic import Camera, Ground, as_daylight_photo, generate_landscape, render_view

MADE_FRAMES = 60
TOLERANCE_M = 30.0


def any_tilt(random: np.random.Generator) -> Attitude:
    off_nadir_deg, towards = random.uniform(0, 30), random.uniform(0, 2 * math.pi)
    return Attitude(0, -90 + off_nadir_deg * math.cos(towards), off_nadir_deg * math.sin(towards))


def made_shot(seen: Ground, number: int, random: np.random.Generator) -> Shot:
    tilt, place = any_tilt(random), seen.lat_lon_at(*random.uniform((400, 400), (1400, 1000)))
    camera = Camera(*place, random.uniform(80, 140), random.uniform(0, 360), tilt.pitch_deg, tilt.roll_deg)
    hints = Hints(
        height_m=camera.height_m * random.uniform(0.92, 1.08),
        heading_deg=camera.heading_deg + random.uniform(-6, 6),
        pitch_deg=tilt.pitch_deg + random.normal(0, 0.5),
        roll_deg=tilt.roll_deg + random.normal(0, 0.5),
        hfov_deg=camera.hfov_deg,
    )
    grey = cv2.cvtColor(as_daylight_photo(render_view(seen, camera), number), cv2.COLOR_RGB2GRAY)
    return Shot(str(number), grey, hints, (camera.lon_deg, camera.lat_deg), TOLERANCE_M)


def seen_aslant(view: Shot, random: np.random.Generator) -> Shot:
    """The middle of a real view, taken as flat ground. The truth shares the errors of the view's hints."""
    assert view.lon_lat_deg and view.hints.heading_deg is not None and view.hints.hfov_deg
    tilt = any_tilt(random)
    focal, (rows, cols) = focal_length(view.hints.hfov_deg), view.grey.shape
    unit = ground_homography(tilt, focal, 1.0)
    centred = translation(*-centre_of(unit)) @ unit
    height_px = np.min(np.array([cols, rows]) / 2 / np.abs(transform(centred, frame_corners(rows / cols))))
    middle = translation((cols - 1) / 2, (rows - 1) / 2)
    warp = middle @ similarity(scale=height_px) @ centred @ similarity(scale=1 / cols) @ np.linalg.inv(middle)
    grey = cv2.warpPerspective(view.grey, warp, (cols, rows), flags=cv2.WARP_INVERSE_MAP | cv2.INTER_LINEAR)
    height_m = height_px * view.width_m / cols
    right_m, down_m = -centre_of(unit) * height_m
    azimuth_deg = view.hints.heading_deg + math.degrees(math.atan2(right_m, -down_m))
    place = ELLIPSOID.fwd(*view.lon_lat_deg, azimuth_deg, math.hypot(right_m, down_m))[:2]
    hints = replace(view.hints, height_m=height_m, pitch_deg=tilt.pitch_deg, roll_deg=tilt.roll_deg)
    return Shot(view.name, grey, hints, place, TOLERANCE_M)


def report(ground: str, stored: StoredMap, shots: list[Shot]) -> None:
    untold = [replace(shot, hints=replace(shot.hints, pitch_deg=None, roll_deg=None)) for shot in shots]
    for title, some in (("attitude known", shots), ("attitude unknown", untold)):
        score = run(mapprep.Locator(stored), some)
        print(f"{ground}, {title}: {score}")
        print(f"  {score.sigma_report()}", flush=True)


def main() -> None:
    random, seen = np.random.default_rng(0), generate_landscape(21, 900, 700, year=1)
    with tempfile.TemporaryDirectory() as scratch:
        generate_landscape(21, 900, 700).write(Path(scratch, "map.tif"))
        mapprep.build_region(Path(scratch, "map.tif"), Path(scratch, "region.zarr"))
        with mapprep.open_map(Path(scratch, "region.zarr")) as stored:
            report("made-up ground", stored, [made_shot(seen, n, random) for n in range(MADE_FRAMES)])
    with site_map("four-years-later") as stored:
        views = on_map(read_shots("four-years-later"))
        report("four-years-later", stored, [seen_aslant(view, random) for view in views])


if __name__ == "__main__":
    main()
