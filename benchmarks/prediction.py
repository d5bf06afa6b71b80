"""Does the rating of `mapprep verify` predict where single frames get a fix, and how long does a route take?

    python -m benchmarks.prediction [made] [sites] [route] [--whole-map]

`made` and `route` use made-up ground. `sites` uses the real frames that benchmarks/real_sites.py reads.
The AUC is the chance that a frame with a right fix was rated above one without.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from scipy.stats import mannwhitneyu

import mapprep
from benchmarks.real_sites import NADIR_SITES, Shot, on_map, read_shots, run, site_map
from mapprep import synthetic
from mapprep.mission.verification.appearance import Sight
from mapprep.mission.verification.rating import Rater
from mapprep.mission.verification.scenery import Scenery
from mapprep.onboard.frames import PositionPrior, load_grey, read_frames
from mapprep.onboard.store.plane import MapPlane
from mapprep.onboard.store.reader import StoredMap

SEARCH_RADIUS_M = 200.0
ENOUGH_FAILURES = 8  # a site with fewer is tried again with the middle of each frame
SMALLER = 0.5
SIGHTS = {"thermal-day": Sight.HEAT_BY_DAY, "thermal-night": Sight.HEAT_AT_NIGHT}
STRIPS = [("good", 350), ("blank", 250), ("good", 350), ("water", 250), ("good", 350), ("repeating", 250)]
MADE_FRAMES = 120
MADE_TOLERANCE_M = 10.0


@dataclass(frozen=True)
class Prediction:
    footprint_m: float
    chance: float  # the rating
    fix: bool
    wrong: bool


def predictions(
    stored: StoredMap, shots: Sequence[Shot], sight: Sight, whole_map: bool
) -> Iterator[Prediction]:
    """The frames are searched for near their place, or everywhere."""
    if not whole_map:
        shots = [
            replace(
                shot, hints=replace(shot.hints, prior=PositionPrior(*shot.lon_lat_deg[::-1], SEARCH_RADIUS_M))
            )
            for shot in shots
        ]
    rater, plane = Rater(stored, Scenery(sight)), MapPlane(stored.levels[0].grid)
    for outcome in run(mapprep.Locator(stored), shots, trust_hints=not whole_map).outcomes:
        shot = outcome.shot
        footprint_m = shot.width_m, shot.width_m * shot.grey.shape[0] / shot.grey.shape[1]
        rating = rater.rate(plane.from_lon_lat(np.array(shot.lon_lat_deg)), footprint_m)
        if outcome.is_wrong:
            print(
                f"Wrong: {shot.name}, {shot.width_m:.0f} m wide, by {outcome.error_m:.0f} m", file=sys.stderr
            )
        yield Prediction(shot.width_m, rating.chance, outcome.is_found, outcome.is_wrong)


def print_row(name: str, rows: Sequence[Prediction]) -> None:
    fixed, failed = ([row.chance for row in rows if row.fix is wanted] for wanted in (True, False))
    auc = (
        f"{mannwhitneyu(fixed, failed).statistic / len(fixed) / len(failed):.2f}" if fixed and failed else "-"
    )
    shares = (np.mean([getattr(row, key) for row in rows]) for key in ("fix", "chance"))
    print(
        f"| {name} | {np.median([row.footprint_m for row in rows]):.0f} m | {len(rows)} | {len(failed)} "
        f"| {sum(row.wrong for row in rows)} | {' | '.join(f'{share:.0%}' for share in shares)} | {auc} |",
        flush=True,
    )


def print_header() -> None:
    print("| Frames | Footprint | Count | Failed | Wrong | Fixes | Mean rating | AUC |")
    print("|---" * 8 + "|")


def made(folder: Path, whole_map: bool) -> None:
    mapped, flown = (synthetic.generate_patchwork(21, STRIPS, 600, year=year) for year in (0, 1))
    mapped.write(folder / "made.tif")
    region = mapprep.build_region(folder / "made.tif", folder / "made.zarr").path
    random, (height_px, width_px, _) = np.random.default_rng(0), flown.rgb.shape
    places_px = random.uniform(160, (width_px - 160, height_px - 160), (MADE_FRAMES, 2))
    cameras = [
        synthetic.Camera(*flown.lat_lon_at(*place), 100, random.uniform(0, 360)) for place in places_px
    ]
    frames = read_frames(synthetic.record_flight(folder / "made", flown, cameras) / "frames.csv")
    shots = [
        Shot(
            frame.name, load_grey(frame.path), frame.hints, (camera.lon_deg, camera.lat_deg), MADE_TOLERANCE_M
        )
        for frame, camera in zip(frames, cameras, strict=True)
    ]
    with mapprep.open_map(region) as stored:
        print_row("made-up ground, another year", list(predictions(stored, shots, Sight.DAYLIGHT, whole_map)))


def sites(whole_map: bool) -> None:
    pooled: dict[Sight, list[Prediction]] = {sight: [] for sight in Sight}
    for site in NADIR_SITES:
        sight = SIGHTS.get(site, Sight.DAYLIGHT)
        with site_map(site) as stored:
            for share in (1.0, SMALLER):
                shots = [shot.cropped(share) for shot in on_map(read_shots(site))]
                rows = list(predictions(stored, shots, sight, whole_map))
                print_row(site if share == 1 else f"{site}, middle half", rows)
                pooled[sight] += rows
                if sum(not row.fix for row in rows) >= ENOUGH_FAILURES:
                    break
    print_row("visible sites together", pooled[Sight.DAYLIGHT])
    print_row("thermal-day together", pooled[Sight.HEAT_BY_DAY])
    print_row("all sites together", [row for rows in pooled.values() for row in rows])


def route(folder: Path) -> None:
    """The whole command, from its start to its report: out and back over 5 km of ground, with a lake."""
    ground = synthetic.generate_patchwork(
        22, [("good", 3000), ("water", 400), ("good", 1600)], 900, gsd_m=0.6
    )
    ground.write(folder / "long.tif")
    corners_m = (200, 250), (4800, 250), (4800, 650), (200, 650)
    line = [ground.lat_lon_at(x / 0.6, y / 0.6)[::-1] for x, y in corners_m]
    (plan := folder / "route.geojson").write_text(json.dumps({"type": "LineString", "coordinates": line}))
    print("\n| Pipeline | Camera | Route | Views | Verdict | Wall time | CPU time |\n" + "|---" * 7 + "|")
    for pipeline, camera in (("day", "dji-mavic-3"), ("night", "dji-m3t-thermal")):
        region = mapprep.build_region(
            folder / "long.tif", folder / f"long-{pipeline}.zarr", pipeline=pipeline
        ).path
        options = "--route", plan, "--camera", camera, "--report", folder / "report.html", "--json"
        started_s, before = time.perf_counter(), os.times()
        done = subprocess.run(
            [sys.executable, "-m", "mapprep", "verify", region, *options], stdout=subprocess.PIPE
        )
        wall_s, cpu_s = time.perf_counter() - started_s, sum(os.times()[2:4]) - sum(before[2:4])
        result = json.loads(done.stdout)
        print(
            f"| {pipeline} | {camera} | {result['route']['length_m'] / 1000:.1f} km "
            f"| {result['route']['views']} | {result['verdict']} | {wall_s:.0f} s | {cpu_s:.0f} s |",
            flush=True,
        )
        for finding in result["findings"]:
            print(finding["message"], file=sys.stderr)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", default=["made", "sites", "route"], help="made, sites or route")
    parser.add_argument("--whole-map", action="store_true", help="give the real frames no position prior")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - {"made", "sites", "route"}:
        parser.error(f"no such part: {', '.join(unknown)}")
    with tempfile.TemporaryDirectory() as scratch:
        if {"made", "sites"} & set(arguments.parts):
            print_header()
        if "made" in arguments.parts:
            made(Path(scratch), arguments.whole_map)
        if "sites" in arguments.parts:
            sites(arguments.whole_map)
        if "route" in arguments.parts:
            route(Path(scratch))


if __name__ == "__main__":
    main()
