"""The real sites that benchmarks and tests share: their maps, frames and truth, and how a run is scored.

They are read from MAPPREP_DATA. Regions are built under MAPPREP_REGIONS, and reused, if that is set.
"""

import csv
import json
import math
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

import mapprep
from mapprep.onboard.frames import load_grey, read_frames
from mapprep.onboard.frames.frame import Hints
from mapprep.onboard.navigation.fix import Carried, Fix, NoFix
from mapprep.onboard.navigation.locator import Locator, Method
from mapprep.onboard.navigation.navigator import Navigator
from mapprep.onboard.store.plane import offset_m
from mapprep.onboard.store.reader import StoredMap

DATA = Path(os.environ.get("MAPPREP_DATA", Path(__file__).parents[2] / "shared"))
PIPELINES = {
    "town-flight": "day",
    "four-years-later": "day",
    "thermal-day": "night",
    "thermal-night": "night",
    "thermal-heath": "night",
    "hillside-120m": "day",
}
NADIR_SITES = "town-flight", "four-years-later", "thermal-day", "thermal-night"  # on maps of some size
TRUTH_SIGMAS_M = {"thermal-heath": 0.5, "town-flight": 3.0, "hillside-120m": 3.0}  # RTK, and consumer GNSS


@dataclass(frozen=True)
class Shot:
    name: str
    grey: np.ndarray
    hints: Hints
    lon_lat_deg: tuple[float, float] | None  # None where any fix is wrong
    tolerance_m: float = 0.0
    time_s: float | None = None  # in a video, whose frames are tracked

    @property
    def width_m(self) -> float:
        """On the ground, by the hints."""
        assert self.hints.height_m and self.hints.hfov_deg
        return 2 * self.hints.height_m * math.tan(math.radians(self.hints.hfov_deg) / 2)

    def cropped(self, share: float) -> "Shot":
        """The middle, as a narrower lens would see it."""
        assert self.hints.hfov_deg
        rows, cols = (round(size * (1 - share) / 2) for size in self.grey.shape)
        grey = self.grey[rows : len(self.grey) - rows, cols : self.grey.shape[1] - cols]
        half = math.tan(math.radians(self.hints.hfov_deg) / 2) * grey.shape[1] / self.grey.shape[1]
        return replace(self, grey=grey, hints=replace(self.hints, hfov_deg=2 * math.degrees(math.atan(half))))


@dataclass(frozen=True)
class Outcome:
    shot: Shot
    result: Fix | Carried | NoFix
    time_ms: float

    @property
    def miss_m(self) -> np.ndarray:
        """East and north, from the truth to the fix; NaN without either."""
        if not isinstance(self.result, Fix) or self.shot.lon_lat_deg is None:
            return np.full(2, np.nan)
        return offset_m(self.shot.lon_lat_deg[::-1], (self.result.lat_deg, self.result.lon_deg))

    @property
    def error_m(self) -> float:
        return math.hypot(*self.miss_m)

    @property
    def is_found(self) -> bool:
        return self.error_m <= self.shot.tolerance_m

    @property
    def is_wrong(self) -> bool:
        return isinstance(self.result, Fix) and not self.is_found


@dataclass(frozen=True)
class Score:
    outcomes: list[Outcome]

    @property
    def found(self) -> list[Outcome]:
        return [outcome for outcome in self.outcomes if outcome.is_found]

    @property
    def wrong(self) -> list[str]:
        return [outcome.shot.name for outcome in self.outcomes if outcome.is_wrong]

    @property
    def median_error_m(self) -> float:
        return statistics.median([outcome.error_m for outcome in self.found] or [math.nan])

    @property
    def sigmas_m(self) -> list[float]:
        return [outcome.result.sigma_m for outcome in self.found if isinstance(outcome.result, Fix)]

    def within_three_sigma(self, truth_sigma_m: float = 0.0) -> int:
        errors_m = [outcome.error_m for outcome in self.found]
        return int(np.count_nonzero(errors_m <= 3 * np.hypot(self.sigmas_m, truth_sigma_m)))

    def sigma_report(self, truth_sigma_m: float = 0.0) -> str:
        within, median_m = self.within_three_sigma(truth_sigma_m), statistics.median(self.sigmas_m)
        return f"{within} within 3 sigma; median sigma {median_m:.1f} m"

    @property
    def median_ms(self) -> float:
        return statistics.median(outcome.time_ms for outcome in self.outcomes)

    def __str__(self) -> str:
        on_map = sum(outcome.shot.lon_lat_deg is not None for outcome in self.outcomes)
        worst_m = max((outcome.error_m for outcome in self.found), default=math.nan)
        return (
            f"{len(self.found)} of {on_map} found, {len(self.wrong)} wrong{self.wrong or ''}, "
            f"median {self.median_error_m:.2f} m, worst {worst_m:.1f} m, {self.median_ms:.0f} ms"
        )


def read_shots(site: str) -> list[Shot]:
    folder = DATA / "sites" / site
    truth = {row["file"]: row for row in csv.DictReader((folder / "truth.csv").read_text().splitlines())}
    shots = []
    for frame in read_frames([folder / "frames.csv"]):
        row = truth[frame.name]
        place = (float(row["lon"]), float(row["lat"])) if row["lat"] else None
        grey, tolerance_m = load_grey(frame.path), float(row["tolerance_m"] or 0)
        shots.append(Shot(frame.path.name, grey, frame.hints, place, tolerance_m, frame.time_s))
    return shots


def on_map(shots: Iterable[Shot]) -> list[Shot]:
    return [shot for shot in shots if shot.lon_lat_deg]


@contextmanager
def site_map(site: str, pipeline: str | Path | None = None) -> Iterator[StoredMap]:
    pipeline = pipeline or PIPELINES[site]
    with tempfile.TemporaryDirectory() as scratch:
        region = Path(os.environ.get("MAPPREP_REGIONS", scratch), f"{site}-{Path(pipeline).stem}.zarr")
        if not region.exists():
            mapprep.build_region(DATA / "sites" / site / "map.tif", region, pipeline=pipeline)
        with mapprep.open_map(region) as stored:
            yield stored


def run(locator: Locator, shots: Iterable[Shot], trust_hints: bool = False) -> Score:
    return timed(lambda shot: locator.locate(shot.grey, shot.hints, trust_hints=trust_hints), shots)


def run_site(
    stored: StoredMap, shots: list[Shot], method: Method = "dense", trust_hints: bool = False
) -> Score:
    """As `mapprep locate` would: the frames of a video are tracked."""
    navigator = Navigator(stored, method=method)
    if shots[0].time_s is None:
        return run(navigator.locator, shots, trust_hints)
    return timed(lambda shot: navigator.track_pinhole(shot.grey, shot.time_s or 0.0, shot.hints), shots)


def xfeat(site: Path) -> dict:
    """The baseline's score. It is baselines.py in MAPPREP_DATA, which lists what it needs installed."""
    command = [sys.executable, "-B", DATA / "baselines.py", "xfeat", site]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout.splitlines()[-1])


def timed(locate: Callable[[Shot], Fix | Carried | NoFix], shots: Iterable[Shot]) -> Score:
    outcomes = []
    for shot in shots:
        started_s = time.perf_counter()
        result = locate(shot)
        outcomes.append(Outcome(shot, result, (time.perf_counter() - started_s) * 1000))
    return Score(outcomes)
