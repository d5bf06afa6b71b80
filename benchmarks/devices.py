"""A build on the GPU beside the same build on the CPU: how long each takes, and how far their layers differ.

    python -m benchmarks.devices [--km2 4] [PIPELINE...]

The imagery is generated landscape at 0.5 m, repeated. Both builds use every core.
"""

import argparse
import math
import re
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
import zarr

import mapprep
from mapprep.synthetic import generate_landscape

GSD_M, PATCH_PX = 0.5, 640


def write_source(path: Path, area_km2: float) -> Path:
    ground = generate_landscape(1, PATCH_PX * GSD_M, PATCH_PX * GSD_M, gsd_m=GSD_M)
    repeats = max(1, round(math.sqrt(area_km2) * 1000 / GSD_M / PATCH_PX))
    replace(ground, rgb=np.tile(ground.rgb, (repeats, repeats, 1))).write(path)
    return path


def differences(first: Path, second: Path) -> dict[str, int]:
    """The most by which each 8-bit layer differs, in a corner of every level."""
    other, most = zarr.open_group(second, mode="r"), {}
    for name, array in zarr.open_group(first, mode="r").members(max_depth=None):
        if isinstance(array, zarr.Array) and array.dtype.itemsize == 1 and array.ndim > 1:
            one, two = (values[..., :1024, :1024].astype(int) for values in (array, other[name]))
            layer = re.sub(r"/\d+", "", name)
            most[layer] = max(most.get(layer, 0), int(np.abs(one - two).max()))
    return most


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("pipelines", nargs="*", default=["day", "full"])
    parser.add_argument("--km2", type=float, default=4)
    options = parser.parse_args()
    if not torch.cuda.is_available():
        print("Skipped: torch finds no CUDA device.")
        return
    with tempfile.TemporaryDirectory() as scratch:
        warm_up = write_source(Path(scratch, "small.tif"), 0)  # imports torch and starts the GPU
        mapprep.build_region(warm_up, Path(scratch, "small.zarr"), device="cuda")
        source = write_source(Path(scratch, "source.tif"), options.km2)
        for pipeline in options.pipelines:
            regions = {device: Path(scratch, f"{pipeline}-{device}.zarr") for device in ("cuda", "cpu")}
            for device, region in regions.items():
                start_s = time.perf_counter()
                mapprep.build_region(source, region, pipeline=pipeline, device=device)
                print(f"- `{pipeline}` on {device}: {time.perf_counter() - start_s:.1f} s", flush=True)
            print(f"- `{pipeline}`, most difference in steps: {differences(*regions.values())}", flush=True)


if __name__ == "__main__":
    main()
