"""Found, wrong, error and honesty of sigma on the real sites, with default options.

    python -m benchmarks.sites [SITE...] [--pipeline NAME] [--method NAME] [--crop METRES] [--without HINT]

`--crop` keeps the middle of each frame, as a lower flight would see it.
"""

import argparse
import statistics
from dataclasses import replace

import numpy as np

from benchmarks.real_sites import PIPELINES, TRUTH_SIGMAS_M, Outcome, read_shots, run_site, site_map
from mapprep.onboard.store.plane import MapPlane
from mapprep.onboard.store.reader import StoredMap

PATCHWORKS, SCENE_PX = ("thermal-day", "thermal-night"), 512  # their maps are made of scenes this large


def errors_within_scenes_m(found: list[Outcome], scenes: list[object]) -> list[float]:
    """With each scene's mean miss removed: its truth is off by that much."""
    misses_m = np.array([outcome.miss_m for outcome in found])
    means_m = [misses_m[[other == scene for other in scenes]].mean(axis=0) for scene in scenes]
    return np.linalg.norm(misses_m - means_m, axis=1).tolist()


def scenes_of(stored: StoredMap, found: list[Outcome]) -> list[object]:
    plane, side_m = MapPlane(stored.levels[0].grid), SCENE_PX * stored.levels[0].grid.gsd_m
    places_m = [plane.from_lon_lat(outcome.shot.lon_lat_deg) for outcome in found if outcome.shot.lon_lat_deg]
    return [(x_m // side_m, y_m // side_m) for x_m, y_m in places_m]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sites", nargs="*", default=list(PIPELINES))
    parser.add_argument("--pipeline")
    parser.add_argument("--method", default="dense")
    parser.add_argument("--crop", type=float)
    parser.add_argument("--without", action="append", default=[], choices=["heading_deg", "height_m"])
    parser.add_argument("--trust-hints", action="store_true", help="try no other heading or height")
    options = parser.parse_args()
    for site in options.sites:
        shots = read_shots(site)
        if options.crop:
            shots = [shot.cropped(options.crop / shot.width_m) for shot in shots]
        shots = [replace(shot, hints=replace(shot.hints, **dict.fromkeys(options.without))) for shot in shots]
        with site_map(site, options.pipeline) as stored:
            score = run_site(stored, shots, options.method, options.trust_hints)
            print(f"{site}: {score}", flush=True)
            if not (found := score.found):
                continue
            print(f"  {score.sigma_report(TRUTH_SIGMAS_M.get(site, 0.0))}")
            if site in PATCHWORKS:
                errors_m = errors_within_scenes_m(found, scenes_of(stored, found))
                print(f"  less each scene's offset, a median error of {statistics.median(errors_m):.1f} m")


if __name__ == "__main__":
    main()
