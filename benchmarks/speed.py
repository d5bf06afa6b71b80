"""Time per frame on four-years-later, beside the `xfeat` baseline on the same cores.

    python -m benchmarks.speed

The baseline is baselines.py in MAPPREP_DATA, which lists what it needs installed.
"""

import json
import math
import subprocess
import sys
import time
from collections.abc import Iterator
from dataclasses import replace

import cv2
import numpy as np

from benchmarks.real_sites import DATA, Outcome, Score, Shot, on_map, read_shots, run, site_map
from mapprep.onboard.frames.frame import PositionPrior
from mapprep.onboard.navigation.locator import Locator
from mapprep.onboard.navigation.tracking import Tracker
from mapprep.onboard.store.plane import ELLIPSOID

SITE = "four-years-later"
TRACK_SHARE, TRACK_FRAMES = 0.9, 20  # of a view's width; at some 17 m/s
FRAME_S = 0.1


def sliding_track(view: Shot, share: float, frames: int) -> Iterator[Shot]:
    assert view.lon_lat_deg and view.hints.heading_deg is not None
    middle, random = view.cropped(share), np.random.default_rng(0)
    room_px = (np.array(view.grey.shape) - middle.grey.shape)[::-1] / 2
    for number, turn in enumerate(np.linspace(0, 2 * math.pi, frames)):
        right_px, down_px = room_px * (math.cos(turn), math.sin(turn))
        centre_px = (view.grey.shape[1] - 1) / 2 + right_px, (view.grey.shape[0] - 1) / 2 + down_px
        grey = cv2.getRectSubPix(view.grey.astype(np.float32), middle.grey.shape[::-1], centre_px)
        grey += random.normal(0, 0.05 * grey.std(), grey.shape)
        azimuth_deg = view.hints.heading_deg + math.degrees(math.atan2(right_px, -down_px))
        metres = math.hypot(right_px, down_px) * view.width_m / view.grey.shape[1]
        place = ELLIPSOID.fwd(*view.lon_lat_deg, azimuth_deg, metres)[:2]
        yield replace(middle, name=f"{view.name}#{number}", grey=grey, lon_lat_deg=place)


def track(locator: Locator, shots: list[Shot]) -> Score:
    tracker, outcomes = Tracker(locator), []
    for number, shot in enumerate(shots):
        started_s = time.perf_counter()
        result = tracker.update(shot.grey, shot.hints, number * FRAME_S)
        outcomes.append(Outcome(shot, result, (time.perf_counter() - started_s) * 1000))
    return Score(outcomes)


def with_prior(shot: Shot, random: np.random.Generator, radius_m: float = 100.0) -> Shot:
    assert shot.lon_lat_deg
    lon_deg, lat_deg, _ = ELLIPSOID.fwd(
        *shot.lon_lat_deg, random.uniform(0, 360), random.uniform(0, 0.9 * radius_m)
    )
    return replace(shot, hints=replace(shot.hints, prior=PositionPrior(lat_deg, lon_deg, radius_m)))


def baseline() -> str:
    command = [sys.executable, "-B", DATA / "baselines.py", "xfeat", DATA / "sites" / SITE]
    result = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout.splitlines()[-1])
    return f"xfeat: {result['found']} found, {result['wrong']} wrong, {result['median_ms']} ms"


def main() -> None:
    shots, random = read_shots(SITE), np.random.default_rng(0)
    near = [with_prior(shot, random) for shot in on_map(shots)]
    with site_map(SITE) as stored:
        print(baseline())
        print(f"whole map: {run(Locator(stored), shots)}")
        print(f"within 100 m: {run(Locator(stored), near)}")
        locator, tracks = (
            Locator(stored),
            (list(sliding_track(shot, TRACK_SHARE, TRACK_FRAMES)) for shot in near),
        )
        print(f"tracked: {Score([one for frames in tracks for one in track(locator, frames).outcomes])}")
        print(baseline())  # again, to show how steady the machine is


if __name__ == "__main__":
    main()
