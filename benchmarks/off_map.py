"""Frames that lie nowhere on the map searched. Any fix is wrong.

    python -m benchmarks.off_map [--trials 1500] [--twins 500] [--copied 0] [--farmland 0] [--first 0]
                                 [--pipeline NAME]

Trial n is always the same picture, so another `--first` gives trials that no threshold was set on.
"""

import argparse
import math
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import cache
from pathlib import Path

import cv2
import numpy as np
import rasterio

from benchmarks import twins
from benchmarks.real_sites import DATA, NADIR_SITES, Shot, on_map, read_shots, site_map
from benchmarks.tables import progress
from benchmarks.towns import built_map
from mapprep.onboard.frames.frame import Hints, PositionPrior
from mapprep.onboard.matching.decide import Match
from mapprep.onboard.matching.policy import POLICY
from mapprep.onboard.navigation.locator import Locator
from mapprep.onboard.store.plane import ELLIPSOID
from mapprep.onboard.store.reader import StoredMap

Random = np.random.Generator
Trials = Iterator[tuple[int, Shot]]
# These are made of the map's own ground or to its own plans, so they are counted apart.
LIMITS = {
    twins.copied_block.__name__: "copied blocks",
    twins.like_farmland.__name__: "frames of like farmland",
}


@cache
def _shots(site: str) -> list[Shot]:
    return on_map(read_shots(site))


def _any_shot(site: str, random: Random) -> Shot:
    return _shots(site)[random.integers(len(_shots(site)))]


def _as_if_from(site: str, grey: np.ndarray, random: Random) -> Shot:
    """With that site's own height and lens, so that the search is at a plausible scale."""
    return Shot("", grey, replace(_any_shot(site, random).hints, heading_deg=random.uniform(0, 360)), None)


def mirrored(site: str, random: Random) -> Shot:
    shot = _any_shot(site, random)
    heading_deg = (
        90 * random.integers(4) - (shot.hints.heading_deg or 0)
    ) % 360  # streets stay on their grid
    return Shot("", shot.grey[:, ::-1], replace(shot.hints, heading_deg=heading_deg), None)


def elsewhere(site: str, random: Random) -> Shot:
    """One of the site's own frames, searched for only where it is not: the same ground, but no mirror."""
    shot = _any_shot(site, random)
    assert shot.lon_lat_deg
    places = [other.lon_lat_deg for other in _shots(site) if other.lon_lat_deg]
    apart_m, (lon_deg, lat_deg) = max(
        (ELLIPSOID.inv(*shot.lon_lat_deg, *place)[2], place) for place in places
    )
    prior = PositionPrior(lat_deg, lon_deg, max(10.0, apart_m - 1.5 * shot.width_m))
    return Shot("", shot.grey, replace(shot.hints, prior=prior), None)


def other_site(site: str, random: Random) -> Shot:
    others = [other for other in NADIR_SITES if other[:7] != site[:7]]  # the thermal sites share ground
    return _as_if_from(site, _any_shot(random.choice(others), random).grey, random)


@cache
def _training_files(folder: str) -> list[Path]:
    return sorted(
        path for path in (DATA / "train" / folder).iterdir() if path.suffix in (".tif", ".jpg", ".png")
    )


def _training_picture(random: Random) -> np.ndarray:
    files = _training_files(random.choice(["naip-towns", "aerial-photos", "thermal"], p=[0.6, 0.2, 0.2]))
    path = files[random.integers(len(files))]
    if path.suffix != ".tif":
        return cv2.imread(str(path), cv2.IMREAD_GRAYSCALE)
    with rasterio.open(path) as raster:
        return raster.read()[:3].mean(axis=0).astype(np.float32)


def training_view(site: str, random: Random) -> Shot:
    picture = _training_picture(random)
    height_px, width_px = picture.shape
    shot = _as_if_from(site, picture[: min(height_px, round(0.8 * width_px))], random)
    return replace(shot, hints=replace(shot.hints, heading_deg=90.0 * random.integers(4)))


def pattern(site: str, random: Random) -> Shot:
    """Orchards, furrows, panels and rows of like houses."""
    period_px = int(random.integers(12, 120))
    if random.random() < 0.5:
        picture = _training_picture(random)
        unit = cv2.resize(
            picture[:48, :48].astype(np.float32), (period_px, period_px), interpolation=cv2.INTER_AREA
        )
    else:
        y, x = np.abs(np.mgrid[-1 : 1 : period_px * 1j, -1 : 1 : period_px * 1j])
        unit = 120.0 * ((np.hypot(x, y), x, np.maximum(x, y))[random.integers(3)] < random.uniform(0.3, 0.8))
    tiled = np.tile(unit, (math.ceil(512 / period_px), math.ceil(640 / period_px)))[:512, :640]
    return _as_if_from(site, cv2.GaussianBlur(tiled, (0, 0), 1.5) + random.normal(0, 4, tiled.shape), random)


def noise(site: str, random: Random) -> Shot:
    grain = cv2.GaussianBlur(random.normal(size=(512, 640)), (0, 0), random.uniform(0.5, 6))
    return _as_if_from(site, grain * (random.random() < 0.8), random)


KINDS: dict[Callable[[str, Random], Shot], float] = {
    mirrored: 0.24,
    elsewhere: 0.2,
    other_site: 0.2,
    training_view: 0.23,
    pattern: 0.1,
    noise: 0.03,
}


def trial(number: int) -> tuple[str, Shot]:
    """The site to search, and the frame. A quarter are cut down, and one in twenty has no heading."""
    site, random = NADIR_SITES[number % len(NADIR_SITES)], np.random.default_rng(number)
    kind = list(KINDS)[random.choice(len(KINDS), p=list(KINDS.values()))]
    shot = replace(kind(site, random), name=kind.__name__)
    if random.random() < 0.25:
        shot = shot.cropped(random.uniform(0.3, 0.8))
    hints: Hints = replace(shot.hints, heading_deg=None) if random.random() < 0.05 else shot.hints
    return site, replace(shot, hints=hints)


def twin_trial(number: int) -> Shot:
    random = np.random.default_rng([7, number])
    return twins.twin(random) if number % 4 else twins.symmetric(random)


def farmland_trial(number: int) -> Shot:
    return twins.like_farmland(np.random.default_rng([9, number]))


def _batches(options: argparse.Namespace) -> Iterator[tuple[AbstractContextManager[StoredMap], Trials]]:
    """Each map, and the numbered frames to look for on it."""
    numbers = range(options.first, options.first + options.trials)
    for index, site in enumerate(NADIR_SITES):
        if on_site := [number for number in numbers if number % len(NADIR_SITES) == index]:
            yield site_map(site, options.pipeline), ((number, trial(number)[1]) for number in on_site)
    for count, shot_of in (
        (options.twins, twin_trial),
        (options.copied, lambda number: twins.copied(np.random.default_rng([8, number]))),
        (options.farmland, farmland_trial),
    ):
        if numbers := range(options.first, options.first + count):
            yield built_map("twins", twins.twins_map()), zip(numbers, map(shot_of, numbers), strict=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=1500, help="on the maps of the real sites")
    parser.add_argument("--twins", type=int, default=500, help="built twins, and symmetric ground")
    parser.add_argument("--copied", type=int, default=0, help="blocks of the map's own ground, a known limit")
    parser.add_argument("--farmland", type=int, default=0, help="made to the map's own plans, likewise")
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--pipeline", help="for every site, in place of day and night")
    kinds, reasons, wrong = Counter[str](), Counter[str](), Counter[str]()
    for opening, trials in _batches(parser.parse_args()):
        with opening as stored:
            locator = Locator(stored)
            for number, shot in trials:
                result = locator.match(shot.grey, shot.hints)
                kinds[kind := shot.name.partition(" ")[0]] += 1
                if isinstance(result, Match):
                    wrong[kind] += 1
                    progress(f"WRONG FIX: trial {number}, {shot.name}, {result.measurement.evidence}")
                else:
                    reasons[result.reason.name] += 1
                    if result.best and POLICY.margin(result.best) > -0.3:
                        verdict = f"{result.reason.name}, margin {POLICY.margin(result.best):.1f}"
                        progress(f"close: trial {number}, {shot.name}, {verdict}")
    progress(f"kinds: {dict(kinds)}\nrefusals: {dict(reasons)}")
    apart = [(name, kinds.pop(kind), wrong.pop(kind, 0)) for kind, name in LIMITS.items() if kind in kinds]
    if kinds:
        print(f"{wrong.total()} of {kinds.total():,} frames got a fix.")
    for name, count, fixed in apart:
        print(f"{fixed} of {count} {name} got a fix.")
    raise SystemExit(wrong.total() > 0)


if __name__ == "__main__":
    main()
