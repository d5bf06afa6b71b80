"""Tracking against single frames at night.

    python -m benchmarks.tracking [--views 40]

A night track is a window that slides round inside one real thermal view, with fresh noise in each frame.
Its motion is a pure shift, which is kinder than a real flight's.
"""

import argparse
import math
import statistics
import time
from collections.abc import Iterator
from dataclasses import replace

import cv2
import numpy as np

from benchmarks.real_sites import Outcome, Score, Shot, on_map, read_shots, run, site_map
from mapprep.onboard.navigation.locator import Locator
from mapprep.onboard.navigation.tracking import Tracker
from mapprep.onboard.store.plane import ELLIPSOID

FRAME_S = 0.1
WINDOW_SHARE = 0.65  # about 145 m
TRACK_FRAMES = 100  # at some 22 m/s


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


def track(locator: Locator, shots: list[Shot], frame_s: float = FRAME_S) -> Score:
    tracker, outcomes = Tracker(locator), []
    for number, shot in enumerate(shots):
        started_s = time.perf_counter()
        result = tracker.update(shot.grey, shot.hints, number * frame_s)
        outcomes.append(Outcome(shot, result, (time.perf_counter() - started_s) * 1000))
    return Score(outcomes)


def night(views: int, every: int = 20) -> None:
    """Single frames are slow to refuse, so both are counted on every twentieth frame, from the tenth."""
    shots, tracked, single = on_map(read_shots("thermal-night")), [], []
    sample = slice(every // 2, None, every)
    with site_map("thermal-night") as stored:
        locator = Locator(stored)
        for view in shots[:: len(shots) // views][:views]:
            frames = list(sliding_track(view, WINDOW_SHARE, TRACK_FRAMES))
            followed, alone = track(locator, frames), run(locator, frames[sample], trust_hints=True)
            same = Score(followed.outcomes[sample])
            print(f"{view.name}: tracked {len(same.found)}, single {len(alone.found)}", flush=True)
            tracked += followed.outcomes
            single += alone.outcomes
    print(f"single frames: {Score(single)}\ntracked, the same frames: {Score(tracked[sample])}")
    rate = 1000 / statistics.mean(outcome.time_ms for outcome in tracked)
    print(f"tracked, all frames: {Score(tracked)}; {rate:.1f} frames a second, searches included")
    if found := Score(tracked).found:
        print(f"frames with a fix: {1000 / statistics.mean(one.time_ms for one in found):.1f} a second")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--views", type=int, default=40)
    night(parser.parse_args().views)
