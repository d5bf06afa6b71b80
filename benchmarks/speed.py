"""Time per frame on four-years-later, beside the `xfeat` baseline on the same cores.

    python -m benchmarks.speed

The baseline is baselines.py in MAPPREP_DATA, which lists what it needs installed.
"""

import json
import subprocess
import sys
from dataclasses import replace

import numpy as np

from benchmarks.real_sites import DATA, Score, Shot, on_map, read_shots, run, site_map
from benchmarks.tracking import sliding_track, track
from mapprep.onboard.frames.frame import PositionPrior
from mapprep.onboard.navigation.locator import Locator
from mapprep.onboard.store.plane import ELLIPSOID

SITE = "four-years-later"
TRACK_SHARE, TRACK_FRAMES = 0.9, 20  # of a view's width; at some 17 m/s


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
