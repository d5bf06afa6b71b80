"""Time per frame on four-years-later, beside the `xfeat` baseline on the same cores.

    python -m benchmarks.speed

The baseline is baselines.py in MAPPREP_DATA, which lists what it needs installed.
"""

import json
import subprocess
import sys
from dataclasses import replace

import numpy as np

from benchmarks.real_sites import DATA, Shot, on_map, read_shots, run, site_map
from mapprep.onboard.frames.frame import PositionPrior
from mapprep.onboard.locator import Locator
from mapprep.onboard.plane import ELLIPSOID

SITE = "four-years-later"


def with_prior(shot: Shot, random: np.random.Generator, radius_m: float = 100.0) -> Shot:
    assert shot.lon_lat_deg
    lon_deg, lat_deg, _ = ELLIPSOID.fwd(
        *shot.lon_lat_deg, random.uniform(0, 360), random.uniform(0, 0.9 * radius_m)
    )
    return replace(shot, hints=replace(shot.hints, prior=PositionPrior(lat_deg, lon_deg, radius_m)))


def main() -> None:
    command = [sys.executable, "-B", DATA / "baselines.py", "xfeat", DATA / "sites" / SITE]
    baseline = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout.splitlines()[-1])
    print(f"xfeat: {baseline['found']} found, {baseline['wrong']} wrong, {baseline['median_ms']} ms")
    shots, random = read_shots(SITE), np.random.default_rng(0)
    with site_map(SITE) as stored:
        print(f"whole map: {run(Locator(stored), shots)}")
        print(f"within 100 m: {run(Locator(stored), [with_prior(shot, random) for shot in on_map(shots)])}")


if __name__ == "__main__":
    main()
