"""The networks that a recipe needs, loaded once, as functions of a patch. Importing this imports torch."""

import threading
from collections.abc import Sequence
from functools import lru_cache, partial
from pathlib import Path
from typing import cast

import cv2
import numpy as np
import torch

from mapprep.build.blocks import ALIGNMENT_PX
from mapprep.build.inference import Engine
from mapprep.build.patches import Patch
from mapprep.build.recipe import DeviceName, Weights
from mapprep.models.dense import COARSE_CELL_PX, DenseMatcher
from mapprep.models.device import resolve_device
from mapprep.models.envnet import EnvNetLite
from mapprep.models.export import compiled_map_branch, export_dense, export_envnet
from mapprep.models.layers import Network
from mapprep.models.normalizer import Normalizer
from mapprep.models.super_resolution import SuperResolver
from mapprep.models.weights import AnyNetwork, load_network, read_description, sha256_of, weights_path
from mapprep.onboard.errors import MapprepError, UsageError
from mapprep.onboard.store.grid import TILE_HEIGHT_PX, TILE_WIDTH_PX
from mapprep.onboard.store.layout import SHARD_TILES
from mapprep.onboard.store.metadata import Input

_KINDS: dict[str, type[Network]] = {
    kind.name: kind for kind in (DenseMatcher, EnvNetLite, Normalizer, SuperResolver)
}
_LOADING = threading.Lock()


def crop_px_on(device: torch.device) -> tuple[int, int]:
    # A CPU takes a widened block whole, which wastes least on halos; a GPU takes a batch of quarters.
    tiles = SHARD_TILES if device.type == "cpu" else SHARD_TILES // 2
    return tiles * TILE_HEIGHT_PX + 2 * ALIGNMENT_PX, tiles * TILE_WIDTH_PX + 2 * ALIGNMENT_PX


class Networks:
    """Each method covers the patch's core, and reads as far around it as its network sees."""

    cell_px = COARSE_CELL_PX

    def __init__(self, weights: Sequence[Weights], device: torch.device) -> None:
        self._engine = Engine(device)
        self._crop_px = crop_px_on(self._engine.device)
        self._loaded = {_KINDS[one.network]: _load(one).to(device) for one in weights}
        if DenseMatcher in self._loaded:
            dense = self._get(DenseMatcher)
            self._map_branch = compiled_map_branch(dense) if device.type == "cpu" else dense.map_branch

    def halo_px(self, name: str) -> int:
        return self._loaded[_KINDS[name]].halo_px

    @property
    def dense_channels(self) -> int:
        return self._get(DenseMatcher).channels

    @property
    def envnet_channels(self) -> int:
        return self._get(EnvNetLite).channels

    def normalize(self, patch: Patch) -> np.ndarray:
        """(h, w) uint8."""
        network = self._get(Normalizer)
        patch = patch.with_halo(network.halo_px)
        return _to_bytes(
            self._engine.run(network.name, network, patch.filled_rgb(), patch.halo_px, self._crop_px)
        )

    def super_resolve(self, patch: Patch, layer: Input, scale: int) -> np.ndarray:
        """(h x scale, w x scale) uint8."""
        network = self._get(SuperResolver)
        patch, forward = patch.with_halo(network.halo_px), partial(network, scale=scale)
        crop_px = self._crop_px[0] // 2, self._crop_px[1] // 2  # its activations are that much larger
        return _to_bytes(
            self._engine.run(network.name, forward, patch.filled_grey(layer), patch.halo_px, crop_px)
        )

    def describe(self, patch: Patch, layer: Input) -> np.ndarray:
        """(channels, h / 4, w / 4) float32."""
        network = self._get(DenseMatcher)
        patch = patch.with_halo(network.halo_px)
        rgb = patch.filled_rgb() if layer == "image" else np.dstack([patch.filled_grey(layer)] * 3)
        return self._engine.run(network.name, self._map_branch, rgb, patch.halo_px, self._crop_px)

    def environment(self, patch: Patch, layer: Input) -> np.ndarray:
        """EnvNet-Lite's feature map, (channels, h / 4, w / 4) float32."""
        network = self._get(EnvNetLite)
        patch = patch.with_halo(network.halo_px)
        return self._engine.run(network.name, network, patch.filled_grey(layer), patch.halo_px, self._crop_px)

    def frame_side_onnx(self) -> dict[str, bytes]:
        """What the matcher needs to describe a frame as these networks described the map."""
        files: dict[str, bytes] = {}
        if DenseMatcher in self._loaded:
            files |= export_dense(self._get(DenseMatcher))
        if EnvNetLite in self._loaded:
            files |= export_envnet(self._get(EnvNetLite))
        return files

    def _get(self, kind: type[AnyNetwork]) -> AnyNetwork:
        return cast(AnyNetwork, self._loaded[kind])


def loaded(weights: tuple[Weights, ...], device: DeviceName) -> Networks:
    with _LOADING:
        return _loaded(weights, resolve_device(device))


def find_weights(needed: Sequence[str], own_paths: Sequence[Path]) -> tuple[Weights, ...]:
    own = {name: path.resolve() for name, path in _own_weights(own_paths, needed).items()}
    paths = {name: weights_path(_KINDS[name], own.get(name)) for name in needed}
    for path in paths.values():
        read_description(path)  # says so if it is missing
    return tuple(Weights(name, own.get(name), sha256_of(path)) for name, path in paths.items())


@lru_cache(maxsize=2)  # on the CPU, and on a GPU
def _loaded(weights: tuple[Weights, ...], device: torch.device) -> Networks:
    return Networks(weights, device)


def _load(weights: Weights) -> Network:
    kind = _KINDS[weights.network]
    network = load_network(kind, weights.path)
    if sha256_of(path := weights_path(kind, weights.path)) != weights.sha256:
        raise MapprepError(f"{path} is not the file that this build began with. Give every worker the same.")
    return network


def _own_weights(paths: Sequence[Path], needed: Sequence[str]) -> dict[str, Path]:
    """The user's files by network. A folder gives those of its `<network>.safetensors` that are needed."""
    found: dict[str, Path] = {}
    for path in paths:
        in_folder = [file for name in needed if (file := path / f"{name}.safetensors").is_file()]
        files = {read_description(file).network: file for file in (in_folder if path.is_dir() else [path])}
        if not files.keys() & needed:
            raise UsageError(
                f"{path} has no weights for this pipeline's networks ({', '.join(needed)}). "
                "Give a file or folder that `mapprep train` wrote for one, or choose another --pipeline."
            )
        if repeated := files.keys() & found:
            raise UsageError(f"{path} gives weights for {min(repeated)} a second time. Give them once.")
        found |= files
    return found


def _to_bytes(picture: np.ndarray) -> np.ndarray:
    """(1, h, w) float32 in 0..1 -> (h, w) uint8."""
    return cv2.convertScaleAbs(np.maximum(picture[0], 0, out=picture[0]), alpha=255)
