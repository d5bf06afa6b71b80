"""Low flights over the real thermal mosaics, through the command line, beside what `verify` predicts of them.

    python -m benchmarks.site_flights [FLIGHTS...] [--seeds 6 7 8] [--mirrored] [--also COLUMN...]

FLIGHTS are such as night-100-warm: the site, the frame's width in metres, and the start. They are made and
scored by tracks.py, which comes with the real imagery.
"""

import argparse
import csv
import json
import math
import shutil
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from benchmarks.real_sites import DATA, site_map, xfeat
from benchmarks.tables import print_header, print_row, progress
from mapprep import Camera, FlightOptions, package
from mapprep.mission.verification.conditions import settle
from mapprep.mission.verification.route import Route
from mapprep.mission.verification.scenery import Scenery
from mapprep.mission.verification.simulator import Simulator
from mapprep.onboard.store.plane import MapPlane
from mapprep.onboard.store.reader import StoredMap

FLIGHTS = "night-100-warm", "night-100-cold", "night-70-warm", "day-100-warm"
ALSO = {"smoothed": "Smoothed (worst)", "predicted": "Predicted", "package": "Package", "xfeat": "XFeat"}
TRACKS = DATA / "tracks.py"
CAMERA = Camera(name="tracks", hfov_deg=45, width_px=320, height_px=256, thermal=True)


def python(*arguments: object) -> str:
    command = [sys.executable, "-B", *map(str, arguments)]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def predicted(stored: StoredMap, folder: Path, width_m: float, options: FlightOptions) -> list[float]:
    """The share of each flight's route on which `verify` expects a fix."""
    with (folder / "truth.csv").open(newline="") as file:
        rows = [(row["file"].partition("_")[0], row["lon"], row["lat"]) for row in csv.DictReader(file)]
    plane, shares = MapPlane(stored.levels[0].grid), []
    for name in dict.fromkeys(row[0] for row in rows):
        points_m = plane.from_lon_lat(np.array([row[1:] for row in rows if row[0] == name], float))
        height_m = width_m / 2 / math.tan(math.radians(CAMERA.hfov_deg / 2))
        route = Route((np.insert(points_m, 2, height_m, axis=1),), None, ())
        conditions = settle(options, route, stored)
        stations = route.stations(stored, width_m, conditions.max_gap_m)
        trials = Simulator(stored, conditions, Scenery(conditions.sight)).fly(stations, options.cold)
        shares.append(float(np.mean([trial.is_fixed for trial in trials])))
    return shares


@contextmanager
def made(flights: str, seed: int, mirrored: bool = False) -> Iterator[Path]:
    """The table of frames of one flight over each scene."""
    time, width_m, start = flights.split("-")
    with tempfile.TemporaryDirectory() as scratch:
        options = "--width", width_m, "--seed", seed, *["--mirrored"] * mirrored
        python(TRACKS, "make", DATA / "sites" / f"thermal-{time}", scratch, *options)
        yield Path(scratch, f"{start}.csv")


def scored(region: object, frames: Path, smoothed: bool = False) -> dict:
    fixes = frames.with_name("fixes.csv")
    python("-m", "mapprep", "locate", region, frames, *["--causal"] * (not smoothed), "--out", fixes)
    return json.loads(python(TRACKS, "score", frames.parent, fixes))


def by_xfeat(site: str, frames: Path) -> dict:
    (frames.parent / "map.tif").symlink_to((DATA / "sites" / site / "map.tif").resolve())
    shutil.copy(frames, frames.with_name("frames.csv"))
    score = xfeat(frames.parent)
    return {"found_share": score["found"] / max(1, score["on_map"]), "wrong": score["wrong"]}


def fly(flights: str, options: argparse.Namespace) -> int:
    """Prints a row for all the seeds. Returns the number of mapprep's wrong fixes."""
    time, width_m, start = flights.split("-")
    scores, expected = defaultdict[str, list[dict]](list), []
    with site_map(site := f"thermal-{time}") as stored:
        region = stored.files.path
        for seed in options.seeds:
            with made(flights, seed, options.mirrored) as frames:
                scores["live"].append(scored(region, frames))
                progress(flights, seed, scores["live"][-1])
                if "smoothed" in options.also:
                    scores["smoothed"].append(scored(region, frames, smoothed=True))
                if "package" in options.also and flights == FLIGHTS[0]:
                    scores["package"].append(
                        scored(package(region, frames.with_name("mission.zip")).path, frames)
                    )
                if "xfeat" in options.also and start == "warm" and seed == options.seeds[0]:
                    scores["xfeat"].append(by_xfeat(site, frames))
                if "predicted" in options.also:
                    like = FlightOptions(camera=CAMERA, night=time == "night", cold=start == "cold")
                    expected.append(predicted(stored, frames.parent, float(width_m), like))
    by_scene = np.array([one["found_by_flight"] for one in scores["live"]])
    wrong = {name: sum(one["wrong"] for one in runs) for name, runs in scores.items()}
    cells = {name: f"{np.mean([one['found_share'] for one in runs]):.2f}" for name, runs in scores.items()}
    if "smoothed" in cells:
        cells["smoothed"] += f" ({min(min(one['found_by_flight']) for one in scores['smoothed']):.2f})"
    if "xfeat" in cells:
        cells["xfeat"] += f", {wrong.pop('xfeat')} wrong"
    if expected:
        out = np.abs(np.mean(expected, axis=0) - by_scene.mean(axis=0)).max()
        cells["predicted"] = f"{np.mean(expected):.2f} ±{out:.2f}"
    scenes = f"{by_scene.mean(axis=0).min():.2f}-{by_scene.mean(axis=0).max():.2f}"
    also = (cells.get(name, "") for name in options.also)
    print_row(flights, by_scene.size, sum(wrong.values()), f"{cells['live']} ({scenes})", *also)
    return sum(wrong.values())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("flights", nargs="*", default=FLIGHTS)
    parser.add_argument("--seeds", type=int, nargs="+", default=[6, 7, 8])
    parser.add_argument("--also", nargs="+", default=[], choices=ALSO)
    parser.add_argument("--mirrored", action="store_true", help="so that every fix is wrong")
    options = parser.parse_args()
    print_header("Flights", "Number", "Wrong fixes", "Live (by scene)", *map(ALSO.get, options.also))
    raise SystemExit(sum(fly(flights, options) for flights in options.flights) > 0)


if __name__ == "__main__":
    main()
