"""How fast each network runs: map tiles a second as a build runs it, and milliseconds a frame on board.

    python -m benchmarks.networks [--device auto|cpu|cuda]

On a CPU the figures are for one core, by CPU time. A tile is 320 x 256 px; its halo is not counted.
"""

import argparse
import time
from collections.abc import Callable
from functools import partial

import cv2
import numpy as np
import torch

from mapprep.build.inference import Engine, Forward
from mapprep.build.networks import crop_px_on
from mapprep.models.dense import DenseMatcher
from mapprep.models.device import resolve_device
from mapprep.models.envnet import EnvNetLite
from mapprep.models.export import export_dense, export_envnet
from mapprep.models.layers import Network
from mapprep.models.normalizer import Normalizer
from mapprep.models.super_resolution import SuperResolver
from mapprep.models.weights import load_network, weights_path
from mapprep.onboard.matching import networks as onboard
from mapprep.onboard.store.grid import TILE_HEIGHT_PX, TILE_WIDTH_PX

TILE_PX = TILE_HEIGHT_PX, TILE_WIDTH_PX
VIEW_PX = 256


def least_seconds(work: Callable[[], object], clock: Callable[[], float], repeats: int) -> float:
    """After one run to warm up."""
    times = []
    for _ in range(repeats + 1):
        start = clock()
        work()
        times.append(clock() - start)
    return min(times[1:])


def tile_rates(
    network: Network, forward: Forward, bands: int, crop_px: tuple[int, int], device: torch.device
) -> tuple[float, float]:
    """As a build runs it, and in a plain float32 loop over single tiles."""
    side, clock = (8, time.perf_counter) if device.type == "cuda" else (2, time.process_time)
    halo_px, engine = network.halo_px, Engine(device)
    height, width = (side * size + 2 * halo_px for size in TILE_PX)
    pixels = np.random.default_rng(0).integers(256, size=(height, width, bands), dtype=np.uint8)

    def one_by_one() -> None:
        for row, column in np.ndindex(side, side):
            tile = pixels[row * TILE_HEIGHT_PX :, column * TILE_WIDTH_PX :]
            tile = tile[: TILE_HEIGHT_PX + 2 * halo_px, : TILE_WIDTH_PX + 2 * halo_px]
            with torch.inference_mode():
                forward(torch.tensor(tile, device=device).permute(2, 0, 1)[None].float() / 255).cpu()

    as_built = partial(engine.run, network.name, forward, pixels, halo_px, crop_px)
    return side**2 / least_seconds(as_built, clock, 3), side**2 / least_seconds(one_by_one, clock, 3)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["auto", "cpu", "cuda"], default="auto")
    device = resolve_device(parser.parse_args().device)
    torch.set_num_threads(1)
    cv2.setNumThreads(1)
    matcher, envnet = load_network(DenseMatcher).to(device), load_network(EnvNetLite).to(device)
    normalizer, resolver = load_network(Normalizer).to(device), load_network(SuperResolver).to(device)

    whole_px = crop_px_on(device)
    half_px = whole_px[0] // 2, whole_px[1] // 2
    print(f"| Network, on {device.type} | Parameters | File, kB | Tiles/s | Tiles/s, one at a time |")
    print("|---|---|---|---|---|")
    for name, network, forward, bands, crop_px in (
        ("Dense matcher (map branch)", matcher, matcher.map_branch, 3, whole_px),
        ("EnvNet-Lite", envnet, envnet, 1, whole_px),
        ("Normalizer", normalizer, normalizer, 3, whole_px),
        ("Super-resolution x2", resolver, partial(resolver, scale=2), 1, half_px),
        ("Super-resolution x4", resolver, partial(resolver, scale=4), 1, half_px),
    ):
        parameters = sum(values.numel() for values in network.parameters())
        size_kb = weights_path(type(network)).stat().st_size / 1000
        built, plain = tile_rates(network, forward, bands, crop_px, device)
        print(f"| {name} | {parameters:,} | {size_kb:,.0f} | {built:.1f} | {plain:.1f} |")

    print(f"\n| ONNX network | File, kB | ms for a {VIEW_PX} px view |\n|---|---|---|")
    view = np.random.default_rng(0).random((VIEW_PX, VIEW_PX), np.float32)
    for name, model in (export_dense(matcher) | export_envnet(envnet)).items():
        seconds = least_seconds(partial(onboard.Network(model), view), time.process_time, 20)
        print(f"| `{name}` | {len(model) / 1000:,.0f} | {1000 * seconds:.1f} |")


if __name__ == "__main__":
    main()
