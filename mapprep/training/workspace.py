"""The output folder of a training run: weights, their cards, and checkpoints."""

from dataclasses import dataclass
from pathlib import Path

from pydantic import ValidationError

from mapprep.models.layers import Network
from mapprep.models.weights import (
    AnyNetwork,
    TrainingRecord,
    load_network,
    read_description,
    save_network,
    weights_path,
)
from mapprep.onboard.errors import UsageError
from mapprep.recipes import explain

from .cards import write_card
from .recipe import TrainingRecipe


@dataclass(frozen=True)
class TrainingFolder:
    folder: Path
    recipe: TrainingRecipe

    def path_of(self, kind: type[Network]) -> Path:
        return self.folder / f"{kind.name}.safetensors"

    def checkpoint_of(self, stage_name: str) -> Path:
        return self.folder / "checkpoints" / f"{stage_name}.pt"

    def source_of(self, kind: type[Network]) -> Path | None:
        """The weights that a stage starts from: an earlier stage's, the shipped ones, or none."""
        if self.path_of(kind).exists():
            return self.path_of(kind)
        return weights_path(kind) if self.recipe.start_from_shipped else None

    def network(self, kind: type[AnyNetwork]) -> AnyNetwork:
        sizes = next((sizes for name, sizes in self.recipe.architecture.items() if name == kind.name), None)
        try:
            architecture = kind.architecture_type.model_validate(sizes or {})
        except ValidationError as error:
            raise UsageError(f"The recipe's architecture.{kind.name} is wrong: {explain(error)}.") from error
        source = self.source_of(kind)
        if source is None:
            return kind(architecture)
        network = load_network(kind, source)
        if sizes is not None and network.architecture != architecture:
            raise UsageError(
                f"{source} has other sizes than the recipe's architecture.{kind.name}. "
                "Remove that table, or train from nothing in another folder."
            )
        return network

    def history_of(self, kind: type[Network]) -> list[TrainingRecord]:
        source = self.source_of(kind)
        return read_description(source).history if source else []

    def save(self, network: Network, history: list[TrainingRecord]) -> None:
        path = self.path_of(type(network))
        save_network(network, path, history)
        write_card(path)
