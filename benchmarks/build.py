"""How fast a build is: against its floor, on one core and two, and from 10 to 100 km².

    python -m benchmarks.build floor [--km2 10] [--pipeline day] [--without-halos]
    python -m benchmarks.build cores [--km2 10]
    python -m benchmarks.build scale [--km2 10]      # and ten times that

The imagery is four-years-later's map, repeated, in Web Mercator, so that it has to be warped.
"""

import argparse
import hashlib
import json
import math
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

GSD_M = 0.5
DATA = Path(os.environ.get("MAPPREP_DATA", Path(__file__).parents[2] / "shared"))

# What `mapprep build-region` does, noting the processor time at each report of progress.
TIMED_BUILD = """
import json, sys, time, mapprep
spans = {}
def note(activity, done, total):
    spans[activity] = spans.get(activity, [time.process_time()])[0], time.process_time()
mapprep.build_region(sys.argv[1], sys.argv[2], pipeline=sys.argv[3], gsd_m=float(sys.argv[4]), device="cpu",
                     workers=int(sys.argv[5]), on_progress=note)
print(json.dumps({activity: end - start for activity, (start, end) in spans.items()}))
"""


@dataclass(frozen=True)
class Run:
    wall_s: float
    cpu_s: float
    peak_mb: float
    stages_cpu_s: dict[str, float]
    manifest: bytes


def write_source(path: Path, area_km2: float) -> Path:
    import rasterio
    from affine import Affine
    from rasterio.windows import Window, subdivide

    with rasterio.open(DATA / "sites/four-years-later/map.tif") as site:
        patch = site.read((1, 2, 3))
    side_px, lat = round(math.sqrt(area_km2) * 1000 / GSD_M), math.radians(47)
    north_m, pixel_m = 6378137 * math.asinh(math.tan(lat)), GSD_M / math.cos(lat)
    transform = Affine(pixel_m, 0, 6378137 * math.radians(15) - side_px * pixel_m / 2, 0, -pixel_m, north_m)
    with (
        rasterio.Env(GDAL_CACHEMAX=64),
        rasterio.open(
            path, "w", "GTiff", side_px, side_px, 3, "EPSG:3857", transform, "uint8", tiled=True
        ) as tiff,
    ):
        for window in subdivide(Window(0, 0, side_px, side_px), *patch.shape[1:]):
            tiff.write(patch[:, : window.height, : window.width], window=window)
    return path


def build(source: Path, pipeline: str, cores: int) -> Run:
    """In a process of its own, start-up included, with a worker for each core asked for."""
    out = source.with_suffix(".zarr")
    shutil.rmtree(out, ignore_errors=True)
    allowed = sorted(os.sched_getaffinity(0))[:cores]
    command = [sys.executable, "-c", TIMED_BUILD, source, out, pipeline, str(GSD_M), str(cores)]
    start = time.perf_counter()
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, preexec_fn=lambda: os.sched_setaffinity(0, allowed)
    ) as child:
        stages = json.loads(child.stdout.read())
        usage = os.wait4(child.pid, 0)[2]
    wall_s, manifest = time.perf_counter() - start, (out / "manifest.json").read_bytes()
    return Run(wall_s, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, stages, manifest)


class Stopwatch:
    def __init__(self) -> None:
        self.cpu_s: Counter[str] = Counter()

    @contextmanager
    def __call__(self, activity: str) -> Iterator[None]:
        start = time.process_time()
        yield
        self.cpu_s[activity] += time.process_time() - start


def floor_cpu_s(source: Path, halos: bool) -> Counter[str]:
    """The warp, descriptor, network, compression and hashing calls alone, with no reading, files or start-up.

    With `halos` each call gets the pixels that it does in a build; without, each stored pixel only once.
    """
    import cv2
    import numpy as np
    import torch

    import mapprep
    from mapprep.build.blocks import pieces, stored_tiles
    from mapprep.build.pixels import image_arrays
    from mapprep.build.steps import steps_of
    from mapprep.models.dense import DenseMatcher
    from mapprep.models.envnet import EnvNetLite
    from mapprep.models.export import compiled_map_branch
    from mapprep.models.weights import load_network
    from mapprep.onboard.store.chunks import ZSTD_LEVEL, zstd
    from mapprep.onboard.store.descriptors import gradients, keypoints
    from mapprep.onboard.store.grid import Window
    from mapprep.onboard.store.layout import LevelLayout, tiles_of_shard
    from mapprep.onboard.store.tiles import TileReader
    from mapprep.sources import SourceOptions, open_sources

    def run_network(activity: str, network: Callable[[torch.Tensor], object], pixels: np.ndarray) -> None:
        picture = (torch.from_numpy(np.atleast_3d(pixels)).permute(2, 0, 1)[None] / 255).contiguous()
        with timed(activity), torch.inference_mode():
            network(picture)

    def seen(piece: Window, halo_px: int) -> Window:
        return piece.padded(halo_px if halos else 0)

    cv2.setNumThreads(1)
    torch.set_num_threads(1)
    timed, mosaic = Stopwatch(), open_sources([str(source)], SourceOptions(gsd_m=GSD_M), None)
    with mapprep.open_map(source.with_suffix(".zarr")) as stored:
        reader, layers, used = (
            TileReader(stored.files),
            stored.metadata.layers,
            stored.metadata.provenance.model_sha256,
        )
        if layers.normalized or layers.super_resolved:
            sys.exit("The floor is for pipelines with the layers of `day`.")
        dense = compiled_map_branch(load_network(DenseMatcher)) if "dense" in used else None
        envnet = load_network(EnvNetLite) if layers.global_descriptors else None
        for level in stored.levels:
            layout = LevelLayout.of(stored.metadata.grid, level.number)
            for block in layout.mask.shards_among(stored.files.manifest.files):
                for piece in pieces(stored_tiles(reader, layout, block), layout.grid, 16):
                    if level.number == 0:
                        with timed("Warping"):
                            mosaic.read(layout.grid.cut(piece))
                    window = seen(piece, gradients.HALO_PX)
                    grey, valid = level.read_grey(window) / np.float32(255), level.read_mask(window)
                    with timed("Describing (gradient)"):
                        gradients.describe_gradients(grey, valid)
                    if dense:
                        run_network(
                            "Describing (learned)", dense, level.read_rgb(seen(piece, DenseMatcher.halo_px))
                        )
                    if layers.keypoints:
                        window = seen(piece, keypoints.HALO_PX)
                        grey, wanted = level.read_grey(window), np.zeros(window.shape, bool)
                        inner = seen(piece, keypoints.MASK_MARGIN_PX)
                        wanted[inner.slices_in(window)] = level.read_mask(inner)
                        with timed("Finding keypoints"):
                            keypoints.detect_lfe(grey, wanted)
                    if envnet:
                        run_network(
                            "Finding keypoints", envnet, level.read_grey(seen(piece, EnvNetLite.halo_px))
                        )
                written = {"Reducing" if level.number else "Warping": image_arrays(layout)}
                for activity, arrays in (
                    written | {step.activity: step.writes(layout) for step in steps_of(layers)}
                ).items():
                    chunks = [reader.tile(array, tile) for array in arrays for tile in tiles_of_shard(block)]
                    with timed(activity):
                        for chunk in (chunk for chunk in chunks if chunk is not None):
                            hashlib.sha256(zstd.compress(chunk, ZSTD_LEVEL))
    return timed.cpu_s


def floor(folder: Path, area_km2: float, pipeline: str, halos: bool) -> None:
    source = write_source(folder / "ground.tif", area_km2)
    run, floors = build(source, pipeline, 1), floor_cpu_s(source, halos)
    print("| Stage | Build, CPU s | Floor, CPU s | Ratio |\n|---|---|---|---|")
    for activity, floor_s in floors.items():
        built_s = run.stages_cpu_s[activity]
        print(f"| {activity} | {built_s:.1f} | {floor_s:.1f} | {built_s / floor_s:.2f} |")
    print(f"| Imports, planning, ONNX, metadata | {run.cpu_s - sum(run.stages_cpu_s.values()):.1f} | | |")
    print(f"| All | {run.cpu_s:.1f} | {floors.total():.1f} | {run.cpu_s / floors.total():.2f} |")
    print(f"\n{area_km2:g} km² on one core: {run.wall_s:.1f} s by the clock, at most {run.peak_mb:.0f} MB")


def cores(folder: Path, area_km2: float, pipeline: str) -> None:
    if len(os.sched_getaffinity(0)) < 2:
        sys.exit("This needs two cores.")
    source = write_source(folder / "ground.tif", area_km2)
    one, two = build(source, pipeline, 1), build(source, pipeline, 2)
    print(f"{area_km2:g} km²: {one.wall_s:.1f} s on one core, {two.wall_s:.1f} s on two")
    print(f"{one.wall_s / two.wall_s:.2f} times as fast. Same manifest: {one.manifest == two.manifest}")


def scale(folder: Path, area_km2: float, pipeline: str) -> None:
    runs = {
        km2: build(write_source(folder / "ground.tif", km2), pipeline, 2) for km2 in (area_km2, 10 * area_km2)
    }
    print("| Area | Time, s | CPU s | Peak memory, MB |\n|---|---|---|---|")
    for km2, run in runs.items():
        print(f"| {km2:g} km² | {run.wall_s:.0f} | {run.cpu_s:.0f} | {run.peak_mb:.0f} |")
    small, large = runs.values()
    ratios = large.wall_s / small.wall_s, large.cpu_s / small.cpu_s, large.peak_mb / small.peak_mb
    print("| Ratio | {:.1f} | {:.1f} | {:.2f} |".format(*ratios))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("measure", choices=["floor", "cores", "scale"])
    parser.add_argument("--km2", type=float, default=10.0)
    parser.add_argument("--pipeline", default="day")
    parser.add_argument("--without-halos", action="store_true")
    options = parser.parse_args()
    measures = {"floor": partial(floor, halos=not options.without_halos), "cores": cores, "scale": scale}
    with tempfile.TemporaryDirectory() as scratch:
        measures[options.measure](Path(scratch), options.km2, options.pipeline)
