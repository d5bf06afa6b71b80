"""Which weights a build uses, as a small value that can be sent to a worker and needs no torch."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from mapprep.build.recipe import BuildRecipe, DeviceName, Weights
from mapprep.onboard.errors import UsageError

if TYPE_CHECKING:
    from mapprep.build.networks import Networks

DENSE, ENVNET, NORMALIZER, SUPER_RESOLUTION = "dense", "envnet", "normalizer", "super_resolution"


@dataclass(frozen=True)
class NetworkChoice:
    weights: tuple[Weights, ...]
    device: DeviceName

    @property
    def sha256(self) -> dict[str, str]:
        return {weights.network: weights.sha256 for weights in self.weights}

    @property
    def local(self) -> "NetworkChoice":
        """For their sizes and their ONNX, on a machine that need not have the workers' GPU."""
        return NetworkChoice(self.weights, "cpu")

    def load(self) -> "Networks":
        """Once in each process."""
        from mapprep.build import networks  # torch takes seconds to import

        return networks.loaded(self.weights, self.device)


def choose_networks(recipe: BuildRecipe, own: Sequence[Path], device: DeviceName) -> NetworkChoice:
    uses = {
        DENSE: any(layer.descriptor == "learned" for layer in recipe.dense),
        ENVNET: recipe.envnet or (recipe.keypoints and recipe.keypoints.envnet),
        NORMALIZER: recipe.normalize,
        SUPER_RESOLUTION: recipe.super_resolution,
    }
    if needed := [name for name, is_used in uses.items() if is_used]:
        from mapprep.build import networks

        return NetworkChoice(networks.find_weights(needed, own), device)
    if own:
        raise UsageError("This pipeline uses no network. Leave out --weights, or choose another.")
    return NetworkChoice((), device)
