"""Whether `sigma_m` is honest when the ground is not level or a hint is wrong, on a map without terrain.

    python -m benchmarks.pose [--frames 2000] [--seed 4]

Frame n of a seed is always the same picture. The pose's priors were fitted on seeds 0 to 2, and sigma's reach
on seeds 0 to 3, so another seed is a fairer test.
"""

import argparse
import math
import statistics
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import cv2
import numpy as np

import mapprep
from benchmarks import relief
from benchmarks.real_sites import Outcome, Shot, run
from benchmarks.tables import progress
from benchmarks.towns import GSD_M, built_map, towns
from mapprep import Fix, Hints
from mapprep.synthetic import Camera, Ground, as_daylight_photo

FAULTS = "slope", "hills", "buildings", "tilt", "zoom"
CLASSES = "nothing", "nothing", *FAULTS, "two", "two", "two"  # frame n is of class n modulo ten
MAP_CROPS = 8
WRONG_M = 10.0

_PAIRS = list(combinations(FAULTS, 2))
_MARGIN_M = 280.0
_LEAST_TILT_ERROR_DEG = 3.0
_GIMBAL_SIGMA_DEG = 0.5


@dataclass(frozen=True)
class Scene:
    shot: Shot
    kind: str
    faults: tuple[str, ...]
    cancels: bool  # a slope and a wrong tilt that together show less than the least wrong tilt


def _lean(camera: Camera, pitch_deg: float, roll_deg: float) -> np.ndarray:
    """Degrees east and north by which these angles tilt the camera's axis."""
    heading = math.radians(camera.heading_deg)
    return np.array([[math.sin(heading), -math.cos(heading)], [math.cos(heading), math.sin(heading)]]) @ (
        pitch_deg,
        roll_deg,
    )


def _towards(random: np.random.Generator, low_deg: float, high_deg: float) -> np.ndarray:
    azimuth = random.uniform(0, 2 * math.pi)
    return random.uniform(low_deg, high_deg) * np.array([math.sin(azimuth), math.cos(azimuth)])


def scene(seen: Ground, seed: int, number: int) -> Scene:
    random, kind = np.random.default_rng([seed, number]), CLASSES[number % len(CLASSES)]
    faults = _PAIRS[random.integers(len(_PAIRS))] if kind == "two" else (kind,)
    pitch_deg, roll_deg = _towards(random, 0, 25) - (90, 0)
    place_px = random.uniform(_MARGIN_M / GSD_M, np.array(seen.rgb.shape[1::-1]) - _MARGIN_M / GSD_M)
    height_m, heading_deg, stated_fov_deg = random.uniform((90, 0, 50), (150, 360, 75))
    zoom = random.uniform(0.8, 1.6) if "zoom" in faults else 1.0
    hfov_deg = 2 * math.degrees(math.atan(math.tan(math.radians(stated_fov_deg) / 2) / zoom))
    camera = Camera(
        *seen.lat_lon_at(*place_px), height_m, heading_deg, pitch_deg, roll_deg, hfov_deg, 640, 480
    )

    uphill_deg = _towards(random, 4, 18) * ("slope" in faults)  # east and north
    ground = relief.Relief(relief.slope(math.hypot(*uphill_deg), math.degrees(math.atan2(*uphill_deg))))
    if "hills" in faults:
        ground = replace(ground, terrain_m=ground.terrain_m + relief.hills(random, 18))
    if "buildings" in faults:
        ground = replace(ground, buildings_m=relief.buildings(random))
    photo = as_daylight_photo(relief.render_over(seen, camera, ground), number)

    unrecorded_deg = _towards(random, _LEAST_TILT_ERROR_DEG, 9) * ("tilt" in faults)  # pitch and roll
    said_deg = (pitch_deg, roll_deg) - unrecorded_deg + random.normal(0, _GIMBAL_SIGMA_DEG, 2)
    hints = Hints(
        height_m=height_m * random.uniform(0.95, 1.05),
        heading_deg=heading_deg + random.uniform(-5, 5),
        pitch_deg=said_deg[0],
        roll_deg=said_deg[1],
        hfov_deg=stated_fov_deg,
    )
    # Ground that rises ahead faces the camera, as level ground does when the camera looks back.
    shown_deg = math.dist(_lean(camera, *((pitch_deg, roll_deg) - said_deg)), uphill_deg)
    cancels = faults == ("slope", "tilt") and shown_deg < _LEAST_TILT_ERROR_DEG
    shot = Shot(
        str(number),
        cv2.cvtColor(photo, cv2.COLOR_RGB2GRAY),
        hints,
        (camera.lon_deg, camera.lat_deg),
        math.inf,
    )
    return Scene(shot, kind, faults, cancels)


@dataclass(frozen=True)
class Trial:
    number: int
    kind: str
    faults: tuple[str, ...]
    cancels: bool
    error_m: float  # NaN without a fix, like the next
    sigma_m: float

    @classmethod
    def of(cls, taken: Scene, outcome: Outcome) -> "Trial":
        sigma_m = outcome.result.sigma_m if isinstance(outcome.result, Fix) else math.nan
        return cls(int(taken.shot.name), taken.kind, taken.faults, taken.cancels, outcome.error_m, sigma_m)

    @property
    def is_wrong(self) -> bool:
        return self.error_m > max(WRONG_M, 3 * self.sigma_m)


@dataclass(frozen=True)
class Tally:
    frames: int
    fixes: int
    within_three_sigma: int
    wrong: int
    median_error_m: float
    median_sigma_m: float

    @classmethod
    def of(cls, trials: Sequence[Trial]) -> "Tally":
        fixes = [one for one in trials if math.isfinite(one.error_m)]
        return cls(
            len(trials),
            len(fixes),
            sum(one.error_m <= 3 * one.sigma_m for one in fixes),
            sum(one.is_wrong for one in fixes),
            statistics.median([one.error_m for one in fixes] or [math.nan]),
            statistics.median([one.sigma_m for one in fixes] or [math.nan]),
        )


def run_trials(seed: int, numbers: Iterable[int]) -> Iterator[Trial]:
    mapped, seen = towns(seed, MAP_CROPS)
    with built_map(f"towns-{seed}-{MAP_CROPS}", mapped) as stored:
        locator = mapprep.Locator(stored)
        for number in numbers:
            taken = scene(seen, seed, number)
            yield Trial.of(taken, *run(locator, [taken.shot]).outcomes)


def report(trials: Sequence[Trial]) -> Iterator[str]:
    rows = {kind: [one for one in trials if one.kind == kind and not one.cancels] for kind in CLASSES}
    rows |= {"two that cancel": [one for one in trials if one.cancels], "all": list(trials)}
    yield (
        "| Amiss | Frames | Fixes | Within 3 sigma | Wrong | Median error | Median sigma |\n"
        + "|---" * 7
        + "|"
    )
    for title, tally in zip(rows, map(Tally.of, rows.values()), strict=True):
        counts = " | ".join(map(str, (tally.frames, tally.fixes, tally.within_three_sigma, tally.wrong)))
        yield f"| {title} | {counts} | {tally.median_error_m:.1f} m | {tally.median_sigma_m:.1f} m |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--frames", type=int, default=2000)
    parser.add_argument("--seed", type=int, default=4)
    options = parser.parse_args()
    trials = list(run_trials(options.seed, range(options.frames)))
    print(*report(trials), sep="\n")
    for trial in trials:
        if trial.is_wrong:
            progress(f"Wrong: {trial}")


if __name__ == "__main__":
    main()
