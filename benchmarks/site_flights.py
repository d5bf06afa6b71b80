"""Low flights over the real thermal mosaics, through the command line, beside what `verify` predicts of them.

    python -m benchmarks.site_flights [--seeds 6 7 8] [--smoothed] [--mirrored] [--package] [FLIGHTS...]

FLIGHTS are such as night-100-warm: the site, the frame's width in metres, and the start. They are made and
scored by tracks.py, which comes with the real imagery.
"""

import argparse
import csv
import json
import math
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from benchmarks.real_sites import DATA, site_map
from mapprep import Camera, FlightOptions, package
from mapprep.mission.verification.conditions import settle
from mapprep.mission.verification.route import Route
from mapprep.mission.verification.scenery import Scenery
from mapprep.mission.verification.simulator import Simulator
from mapprep.onboard.store.plane import MapPlane
from mapprep.onboard.store.reader import StoredMap

FLIGHTS = "night-100-warm", "night-100-cold", "night-70-warm", "day-100-warm"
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


def fly(flights: str, options: argparse.Namespace) -> int:
    """Prints a line for each seed and one for all. Returns the number of wrong fixes."""
    time, width_m, start = flights.split("-")
    found, expected, wrong = [], [], 0
    with site_map(f"thermal-{time}") as stored:
        for seed in options.seeds:
            with made(flights, seed, options.mirrored) as frames:
                region, folder = stored.files.path, frames.parent
                flown = package(region, folder / "mission.zip").path if options.package else region
                print(flights, seed, score := scored(flown, frames, options.smoothed), flush=True)
                found.append(score["found_by_flight"])
                wrong += score["wrong"]
                if not (options.mirrored or options.smoothed or options.package):
                    like = FlightOptions(camera=CAMERA, night=time == "night", cold=start == "cold")
                    expected.append(predicted(stored, folder, float(width_m), like))
    for title, shares in (("found", found), ("predicted", expected)):
        if shares:
            print(f"{flights}: {title} {np.mean(shares):.2f}, by scene {np.mean(shares, axis=0).round(2)}")
    print(f"{flights}: {wrong} wrong in {np.size(found)} flights", flush=True)
    return wrong


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("flights", nargs="*", default=FLIGHTS)
    parser.add_argument("--seeds", type=int, nargs="+", default=[6, 7, 8])
    parser.add_argument("--smoothed", action="store_true")
    parser.add_argument("--mirrored", action="store_true", help="so that every fix is wrong")
    parser.add_argument("--package", action="store_true", help="on the default package of each region")
    options = parser.parse_args()
    raise SystemExit(sum(fly(flights, options) for flights in options.flights) > 0)


if __name__ == "__main__":
    main()
