"""Real suburbs in two years: patchworks of the NAIP crops in MAPPREP_DATA's training imagery."""

import math
import os
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import cv2
import numpy as np
import rasterio
from rasterio import Affine

import mapprep
from benchmarks.real_sites import DATA
from mapprep.onboard.store.reader import StoredMap
from mapprep.synthetic import Ground

GSD_M = 0.6


def _two_years(files: list[Path]) -> tuple[np.ndarray, np.ndarray] | None:
    with rasterio.open(files[0]) as old, rasterio.open(files[-1]) as new:
        if len(files) < 2 or math.dist(old.bounds[:2], new.bounds[:2]) > 2:
            return None
        east_px, south_px = (
            np.array([new.bounds.left - old.bounds.left, old.bounds.top - new.bounds.top]) / GSD_M
        )
        before, after = (np.dstack(list(raster.read([1, 2, 3]))) for raster in (old, new))
    shift = np.float32([[1, 0, east_px], [0, 1, south_px]])
    return before, cv2.warpAffine(after, shift, before.shape[1::-1], borderMode=cv2.BORDER_REFLECT)


@cache
def towns(seed: int, side: int) -> tuple[Ground, Ground]:
    """`side` x `side` crops of 154 m, in each one's first and last year. They agree to about a metre."""
    places = defaultdict(list)
    for path in sorted((DATA / "train/naip-towns").glob("*.tif")):
        town, _, number = path.stem.rsplit("_", 2)
        places[town, number].append(path)
    series = list(places.values())
    pairs = filter(
        None, (_two_years(series[n]) for n in np.random.default_rng(seed).permutation(len(series)))
    )
    crops = np.array([next(pairs) for _ in range(side * side)]).reshape(side, side, 2, 256, 256, 3)
    old, new = crops.transpose(2, 0, 3, 1, 4, 5).reshape(2, side * 256, side * 256, 3)
    placement = Affine(GSD_M, 0, 499_700, 0, -GSD_M, 5_200_000), "EPSG:32632"
    return Ground(old, *placement), Ground(new, *placement)


@contextmanager
def built_map(name: str, ground: Ground) -> Iterator[StoredMap]:
    """With default options; kept under MAPPREP_REGIONS, and reused, if that is set."""
    with tempfile.TemporaryDirectory() as scratch:
        region = Path(os.environ.get("MAPPREP_REGIONS", scratch), f"{name}.zarr")
        if not region.exists():
            ground.write(Path(scratch, "map.tif"))
            mapprep.build_region(Path(scratch, "map.tif"), region)
        with mapprep.open_map(region) as stored:
            yield stored
