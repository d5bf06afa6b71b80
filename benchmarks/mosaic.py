"""What a mosaic is worth as the next flight's map, and what a large one costs.

    python -m benchmarks.mosaic heath
    python -m benchmarks.mosaic night [--seeds 6 7]
    python -m benchmarks.mosaic large [--frames 200 2000]

`night` takes both flights from one recording, so the heat has not changed between them. That flatters it.
"""

import argparse
import subprocess
import sys
import tempfile
from dataclasses import replace
from itertools import product
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

import mapprep
from benchmarks import site_flights
from benchmarks.real_sites import DATA, Score, on_map, read_shots, run, site_map
from benchmarks.tables import progress
from mapprep.synthetic import Camera, generate_landscape, render_view

PHOTO_PX = 5472, 3648
_BLOCK, _STEP_M, _HEIGHT_M = 10, 40, 100  # a square of so many photos a side, which the ground repeats

# Its peak is read from /proc, since a child's ru_maxrss starts at its parent's.
_MEASURED = """
import pathlib, re, time
from mapprep.cli.app import app
assert not app(standalone_mode=False)
peak_kb = re.search("VmHWM:(.*)kB", pathlib.Path("/proc/self/status").read_text())[1]
print(time.process_time(), int(peak_kb) / 1024)
"""


def heath(folder: Path) -> Score:
    """Every other frame makes the mosaic, which is then the only map for the rest."""
    site, shots = DATA / "sites/thermal-heath", on_map(read_shots("thermal-heath"))
    header, *rows = (site / "frames.csv").read_text().splitlines()
    chosen = [f"{site}/{row}" for row in rows if any(shot.name in row for shot in shots[::2])]
    (table := folder / "first.csv").write_text("\n".join([header, *chosen]))
    with site_map("thermal-heath") as stored:
        made = mapprep.mosaic(stored.files.path, table, folder / "heat.tif")
    with mapprep.open_map(mapprep.build_region(made.path, folder / "heat.zarr").path) as stored:
        return run(mapprep.Locator(stored), shots[1::2])


def night(folder: Path, first_seed: int, second_seed: int) -> None:
    with (
        site_map("thermal-night") as stored,
        site_flights.made("night-100-warm", first_seed) as first,
        site_flights.made("night-100-cold", second_seed) as second,
    ):
        before = site_flights.scored(stored.files.path, second)
        made = mapprep.mosaic(stored.files.path, first, folder / "heat.tif", pairs=folder / "pairs")
        progress(f"Laid {made.laid} of {len(made.located)}, {made.tied} tied; {made.pairs} pairs")
        sources = [made.path, DATA / "sites/thermal-night/map.tif"]
        after = site_flights.scored(mapprep.build_region(sources, folder / "heat.zarr").path, second)
    progress(before, after)
    print(
        f"At night {before['found_share']:.2f} of the frames get a fix without the mosaic, and "
        f"{after['found_share']:.2f} with it; {before['wrong'] + after['wrong']} wrong. "
        f"The mosaic states an accuracy of {made.accuracy_m:.1f} m."
    )


def large(folder: Path, counts: list[int]) -> None:
    """The ground repeats, so that 100 photos serve a survey of any size. A prior tells each its block."""
    block = generate_landscape(3, _BLOCK * _STEP_M, _BLOCK * _STEP_M, gsd_m=0.5)
    across, down = 5, -(-max(counts) // (5 * _BLOCK**2))
    ground = replace(block, rgb=np.tile(block.rgb, (down + 2, across + 2, 1)))
    ground.write(folder / "map.tif")
    region, random = (
        mapprep.build_region(folder / "map.tif", folder / "map.zarr").path,
        np.random.default_rng(0),
    )
    grain, rows = random.integers(0, 6, (PHOTO_PX[1], PHOTO_PX[0], 3), np.uint8), []
    for row, col in product(range(down * _BLOCK), range(across * _BLOCK)):
        place = ground.lat_lon_at(*((_BLOCK + n) * _STEP_M / 0.5 for n in (col, row)))
        if not (photo := folder / f"{row % _BLOCK}-{col % _BLOCK}.jpg").exists():
            view = render_view(ground, Camera(*place, _HEIGHT_M, 0, -90, 0, 60, 684, 456))
            Image.fromarray(cv2.add(cv2.resize(view, PHOTO_PX), grain)).save(photo, quality=88)
        rows.append(f"{photo.name},{_HEIGHT_M},0,-90,60,{place[0]},{place[1]},30")
    header = "file,height_m,heading_deg,pitch_deg,hfov_deg,prior_lat,prior_lon,prior_radius_m"
    for count in counts:
        (table := folder / "frames.csv").write_text("\n".join([header, *rows[:count]]))
        arguments = "mosaic", region, table, "--out", folder / f"{count}.tif"
        done = subprocess.run(
            [sys.executable, "-c", _MEASURED, *arguments], check=True, stdout=subprocess.PIPE
        )
        spent_s, peak_mb = map(float, done.stdout.split()[-2:])
        print(
            f"- {count:,} photos of 20 megapixels: {spent_s:.0f} s of CPU and {peak_mb:.0f} MB.", flush=True
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("measure", choices=["heath", "night", "large"])
    parser.add_argument("--seeds", type=int, nargs=2, default=[6, 7])
    parser.add_argument("--frames", type=int, nargs="+", default=[200, 2000])
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if options.measure == "heath":
            score = heath(Path(scratch))
            found = f"{len(score.found)} of {len(score.outcomes)} are found, {len(score.wrong)} wrong"
            print(f"On the heath {found}, with a median error of {score.median_error_m:.1f} m.")
        elif options.measure == "night":
            night(Path(scratch), *options.seeds)
        else:
            large(Path(scratch), options.frames)


if __name__ == "__main__":
    main()
