"""The numbers in the filter's likelihood, fitted to made-up flights over training imagery.

python -m benchmarks.filter_fit [--flights 24]
"""

import argparse
import math
from itertools import islice, product

import numpy as np
from scipy.optimize import nnls
from scipy.stats import norm

from benchmarks.low_flights import at_night, land, shots_of
from benchmarks.real_sites import Shot
from benchmarks.towns import built_map
from benchmarks.tracking import MAP_NAME, plan_of
from mapprep import Locator
from mapprep.onboard.matching.geometry import centre_of
from mapprep.onboard.matching.policy import POLICY
from mapprep.onboard.matching.propose.sweep import ScoreSurface, Swath
from mapprep.onboard.matching.ridges import ridges_at
from mapprep.onboard.matching.view import Picture
from mapprep.onboard.navigation.tracking import likelihoods
from mapprep.onboard.navigation.tracking.belief import Gaussian
from mapprep.onboard.navigation.tracking.patch import frames_to_patch, homography_of
from mapprep.onboard.navigation.tracking.strips import hinted_shape


def swept(locator: Locator, shot: Shot) -> tuple[ScoreSurface, np.ndarray]:
    """The frame's scores, and the column and row at which its centre lies by its hints and true place."""
    picture = Picture(shot.grey)
    hints = locator.plane_hints(shot.hints, picture)
    shape, tilt = hinted_shape(hints), hints.likely_tilt
    turned = homography_of(np.append((0, 0), shape.mean))
    to_ground = turned @ frames_to_patch(np.array([tilt.pitch_deg, tilt.roll_deg]), hints.likely_focal)
    scale_sigma, turn_sigma = np.sqrt(shape.covariance.diagonal())
    swath = Swath(picture, to_ground, math.degrees(turn_sigma), scale_sigma)
    [surface] = (one for one in locator.matcher.sweep.surfaces(swath, None) if one.polarity < 0)
    aside_m = turned[:2, :2] @ centre_of(hints.to_level) * hints.likely_focal
    centre_m = locator.plane.from_lon_lat(shot.lon_lat_deg) + aside_m
    return surface, np.rint(centre_m / surface.cell_m).astype(int)


def mean_ratio(surface: ScoreSurface) -> float:
    """Over all places. Where the frame is at none of them, it must not be over one."""
    peaks, shape = likelihoods.Peaks(1.0, POLICY.usual_ridge), Gaussian(np.zeros(2), np.eye(2))
    peaks.add(surface, shape)
    likelihood, area_m2 = peaks.likelihood(shape, 0.0), surface.allowed.sum() * surface.cell_m**2
    return likelihood.masses_m2.sum() / area_m2 + likelihoods.floor_everywhere(np.zeros((1, 2)))[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--flights", type=int, default=24)
    numbers = range(parser.parse_args().flights)
    true, ridges, chance = [], [], ([], [])
    with built_map(MAP_NAME, land(0)) as stored:
        locator = Locator(stored)
        for number, seen in product(numbers, (0, 1)):
            plan = plan_of(number)
            if plan.fault != "nothing":
                continue
            for shot in islice(shots_of(plan, at_night(seen * (1 + number % 2))), 0, 60, 8):
                surface, (col, row) = swept(locator, shot)
                if seen:
                    chance[plan.path == "road"].append(mean_ratio(surface))
                elif plan.path != "road":
                    true.append(surface.scores[row, col])
                    ridges.append(ridges_at(surface.scores, np.array([row]), np.array([col]))[0])
    means = np.append(0, likelihoods.TRUE_SCORES)
    edges = np.arange(-3.0, 11)
    shares = nnls(
        np.diff(norm.cdf(edges[:, None] - means), axis=0), np.histogram(true, edges)[0] / len(true)
    )[0]
    print(
        f"True places: median score {np.median(true):.1f} of {len(true)}; shares {shares.round(2)} at {means}"
    )
    print(f"Ridges through true places off the road: three in four are under {np.quantile(ridges, 0.75):.2f}")
    off_road, on_road = map(np.mean, chance)
    print(f"Mean likelihood ratio off the map: {off_road:.2f}, and {on_road:.2f} along a road; 1 is fair")


if __name__ == "__main__":
    main()
