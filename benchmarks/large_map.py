"""The matcher on a 100 km² package: a search with no position hint, and what tracking costs there.

    python -m benchmarks.large_map build FOLDER
    python -m benchmarks.large_map search FOLDER
    python -m benchmarks.large_map cold FOLDER
    python -m benchmarks.large_map track FOLDER [--frames 36000]

The package holds four-years-later once, amid flipped and turned training imagery and generated landscape.
Tracking is measured on views of the 2016 imagery itself, in both packages: it shows cost, not accuracy.
"""

import argparse
import math
import multiprocessing
import resource
import statistics
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from pathlib import Path

import cv2
import numpy as np

from benchmarks.tables import progress
from mapprep.onboard.frames.frame import Hints, PositionPrior
from mapprep.onboard.navigation.fix import Fix
from mapprep.onboard.navigation.locator import Locator
from mapprep.onboard.navigation.tracking import Tracker
from mapprep.onboard.store.grid import Grid, Window
from mapprep.onboard.store.reader import open_map

SITE = "four-years-later"
PIECE_PX = 256
PIECES = 66  # on a side: 102.8 km² at 0.6 m
SITE_PIECE = 20, 37
RECIPE = '[[dense]]\ndescriptor = "gradient"\n[[dense]]\ndescriptor = "learned"\n'  # all that a package keeps
AREAS = {"small": "1 km²", "large": "100 km²"}
VIEW_PX = 152, 192
FRAME_S, STEP_M = 0.1, 1.5


def build(folder: Path) -> None:
    # Imported here so that the memory measured in tracking is the onboard code's alone.
    import rasterio

    import mapprep
    from benchmarks.real_sites import DATA
    from mapprep.synthetic import Ground, generate_landscape

    folder.mkdir(parents=True, exist_ok=True)
    site, random = Ground.read(DATA / "sites" / SITE / "map.tif"), np.random.default_rng(0)
    pieces = [Ground.read(path).rgb for path in sorted((DATA / "train/naip-towns").glob("*.tif"))]
    for seed in range(8):
        rgb = generate_landscape(seed, 620, 620, gsd_m=0.6).rgb
        pieces += [
            rgb[y : y + PIECE_PX, x : x + PIECE_PX] for y, x in product(range(0, 1024, PIECE_PX), repeat=2)
        ]
    top_px, left_px = np.multiply(SITE_PIECE, PIECE_PX)
    transform = site.transform * rasterio.Affine.translation(-left_px, -top_px)
    size_px = PIECES * PIECE_PX
    with rasterio.open(
        folder / "large.tif",
        "w",
        "GTiff",
        size_px,
        size_px,
        3,
        site.crs,
        transform,
        "uint8",
        tiled=True,
        photometric="RGB",
    ) as raster:
        choices = random.permutation(8 * len(pieces))
        for choice, (y, x) in zip(choices, product(range(0, size_px, PIECE_PX), repeat=2), strict=False):
            piece = np.rot90(pieces[choice // 8][:: (1, -1)[choice % 2]], choice % 8 // 2)
            raster.write(piece.transpose(2, 0, 1), window=((y, y + PIECE_PX), (x, x + PIECE_PX)))
        height_px, width_px, _ = site.rgb.shape
        raster.write(
            site.rgb.transpose(2, 0, 1), window=((top_px, top_px + height_px), (left_px, left_px + width_px))
        )
    (folder / "dense.toml").write_text(RECIPE)
    for name, source in (("small", DATA / "sites" / SITE / "map.tif"), ("large", folder / "large.tif")):
        mapprep.build_region(source, folder / f"{name}.zarr", pipeline=folder / "dense.toml", overwrite=True)
        packaged = mapprep.package(folder / f"{name}.zarr", folder / f"{name}.zip", overwrite=True)
        progress(name, packaged.size_bytes, "bytes")


def search(folder: Path) -> None:
    from benchmarks.real_sites import read_shots, run

    with open_map(folder / "large.zip") as stored:
        score = run(Locator(stored), read_shots(SITE))
    times_s = sorted(outcome.time_ms / 1000 for outcome in score.found)
    slowest_s = max(outcome.time_ms for outcome in score.outcomes) / 1000
    print(
        f"With no position hint, {len(times_s)} frames are found and {len(score.wrong)} wrong. "
        f"The median fix takes {statistics.median(times_s):.1f} s, the slowest frame {slowest_s:.1f} s, "
        f"and the process {_peak_mb():.0f} MB."
    )


def cold(folder: Path) -> None:
    """How far a flight with no known start must fly, at 10 m/s with a frame 100 m wide each second."""
    from benchmarks.low_flights import heat_of

    with open_map(folder / "small.zip") as stored:
        level, plane = stored.levels[0], Locator(stored).plane
        rgb = cv2.resize(
            level.read_rgb(level.grid.window), None, None, *[level.grid.gsd_m] * 2, cv2.INTER_AREA
        )
    turns = np.arange(200) * 10 / 350
    places_m = np.rint(plane.size_m / 2 + 350 * np.column_stack([np.cos(turns), np.sin(turns)])).astype(int)
    hints = Hints(127, heading_deg=4, pitch_deg=-90, roll_deg=0, hfov_deg=45)  # both 5 % and 4 degrees wrong
    for name, (time_of_day, seen) in product(
        ("small", "large"), {"day": rgb[..., 1], "night": heat_of(rgb, 0)}.items()
    ):
        with open_map(folder / f"{name}.zip") as stored:
            tracker, started_s, outcome = Tracker(Locator(stored)), time.process_time(), "no fix in 2 km"
            for number, (x, y) in enumerate(places_m):
                view = cv2.resize(
                    seen[y - 40 : y + 40, x - 50 : x + 50], (320, 256), interpolation=cv2.INTER_CUBIC
                )
                if isinstance(fix := tracker.update(np.float32(view), hints, number), Fix):
                    error_m = math.dist(plane.from_lon_lat((fix.lon_deg, fix.lat_deg)), (x, y))
                    outcome = f"a fix after {10 * number} m, {error_m:.1f} m off"
                    break
        cost = f"{time.process_time() - started_s:.1f} s of CPU, {_peak_mb():.0f} MB"
        print(f"- Cold start on {AREAS[name]} by {time_of_day}: {outcome}; {cost}.", flush=True)


def _circle_px(grid: Grid, frames: int) -> np.ndarray:
    """As wide as the map allows, so that a large map keeps giving ground that no cache holds."""
    middle_px = np.array([grid.width_px, grid.height_px]) / 2
    radius_px = middle_px.min() - 250
    turns = np.arange(frames) * STEP_M / grid.gsd_m / radius_px
    return np.rint(middle_px + radius_px * np.column_stack([np.cos(turns), np.sin(turns)])).astype(int)


def _film(package: Path, frames: int, film: Path) -> None:
    with open_map(package) as stored, film.open("wb") as file:
        level, (height_px, width_px) = stored.levels[0], VIEW_PX
        for x_px, y_px in _circle_px(level.grid, frames).tolist():
            level.read_grey(Window(y_px - height_px // 2, x_px - width_px // 2, *VIEW_PX)).tofile(file)


def _flight(package: Path, grid: Grid, frames: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The views are cut by another process, so that the memory measured is the tracker's alone."""
    film, random = package.with_suffix(".film"), np.random.default_rng(0)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        pool.submit(_film, package, frames, film).result()
    with film.open("rb") as file:
        for place_px in _circle_px(grid, frames):
            view = np.fromfile(file, np.uint8, math.prod(VIEW_PX)).reshape(VIEW_PX)
            grey = cv2.resize(view, (640, 507), interpolation=cv2.INTER_CUBIC)
            yield grey + 4 * random.standard_normal(grey.shape, np.float32), place_px * grid.gsd_m


def track(package: Path, frames: int) -> None:
    with open_map(package) as stored:
        locator, times_ms, fixes, wrong = Locator(stored), [], 0, 0
        tracker = Tracker(locator)
        for number, (grey, place_m) in enumerate(_flight(package, locator.plane.grid, frames)):
            lon_deg, lat_deg = locator.plane.to_lon_lat(place_m)
            prior = None if fixes else PositionPrior(lat_deg, lon_deg, 100)  # the take-off point is known
            started_s = time.perf_counter()
            result = tracker.update(
                grey, Hints(139, heading_deg=0, pitch_deg=-90, hfov_deg=45, prior=prior), number * FRAME_S
            )
            times_ms.append((time.perf_counter() - started_s) * 1000)
            if isinstance(result, Fix):
                fixes += 1
                wrong += math.dist(locator.plane.from_lon_lat((result.lon_deg, result.lat_deg)), place_m) > 10
            if (number + 1) % (frames // 6) == 0:
                median_ms = statistics.median(times_ms[-(frames // 6) :])
                progress(f"{package.name} frame {number + 1}: {median_ms:.0f} ms, peak {_peak_mb():.0f} MB")
    cost = f"{statistics.median(times_ms):.0f} ms each, {_peak_mb():.0f} MB"
    print(f"- Tracking on {AREAS[package.stem]}: {fixes} of {frames} frames fixed, {wrong} wrong; {cost}.")


def _peak_mb() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["build", "search", "cold", "track"])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--frames", type=int, default=36_000)
    options = parser.parse_args()
    if options.part == "track":
        track(options.folder / "small.zip", options.frames // 6)
        track(options.folder / "large.zip", options.frames)
    else:
        {"build": build, "search": search, "cold": cold}[options.part](options.folder)


if __name__ == "__main__":
    main()
