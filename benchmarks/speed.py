"""Time per frame on the daylight sites, beside the `xfeat` baseline on the same cores.

    python -m benchmarks.speed [--tracks]

The times of both include reading the picture.
"""

import argparse
import math
import statistics
import time
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace

import cv2
import numpy as np

from benchmarks.real_sites import DATA, Outcome, Score, Shot, on_map, read_shots, run, site_map, timed, xfeat
from benchmarks.tables import print_header, print_row, progress
from mapprep.onboard.frames import FrameLoader, read_frames
from mapprep.onboard.frames.frame import Hints, PositionPrior
from mapprep.onboard.navigation.locator import Locator
from mapprep.onboard.navigation.tracking import Tracker
from mapprep.onboard.store.plane import ELLIPSOID

SITES = "town-flight", "four-years-later"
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


def from_files(locator: Locator, site: str, shots: list[Shot]) -> Score:
    frames = {one.path.name: one for one in read_frames(DATA / "sites" / site / "frames.csv")}
    with closing(FrameLoader()) as loader:
        return timed(lambda shot: locator.locate(loader.load(frames[shot.name]), shot.hints), shots)


def side_by_side(locator: Locator, site: str) -> None:
    """The baseline runs before and after, to show how steady the machine is."""
    shots, before_ms = read_shots(site), xfeat(DATA / "sites" / site)["median_ms"]
    score = from_files(locator, site, shots)
    after_ms = xfeat(DATA / "sites" / site)["median_ms"]
    bare = from_files(locator, site, [replace(shot, hints=Hints()) for shot in on_map(shots)[::3]])
    progress(f"{site}: {score}\n  with no hints: {bare}")
    medians_ms = (
        statistics.median(one.time_ms for one in score.outcomes if one.is_found == is_found)
        for is_found in (True, False)
    )
    cells = (f"{median_ms:.0f} ({2 * median_ms / (before_ms + after_ms):.2f}x)" for median_ms in medians_ms)
    slowest_ms = max(one.time_ms for one in bare.outcomes)
    print_row(
        site,
        f"{before_ms}, {after_ms}",
        *cells,
        f"{slowest_ms:.0f} ({len(bare.found)}/{len(bare.outcomes)} found)",
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tracks", action="store_true", help="in their place, time priors and tracking")
    if not parser.parse_args().tracks:
        print_header("Milliseconds", "XFeat before, after", "Fix", "Refusal", "Slowest with no hints")
        for site in SITES:
            with site_map(site) as stored:
                side_by_side(Locator(stored), site)
        return
    random = np.random.default_rng(0)
    near = [with_prior(shot, random) for shot in on_map(read_shots(SITES[1]))]
    with site_map(SITES[1]) as stored:
        print(f"within 100 m: {run(locator := Locator(stored), near)}")
        tracks = (list(sliding_track(shot, TRACK_SHARE, TRACK_FRAMES)) for shot in near)
        print(f"tracked: {Score([one for frames in tracks for one in track(locator, frames).outcomes])}")


if __name__ == "__main__":
    main()
