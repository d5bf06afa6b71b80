"""Weights files: safetensors that carry their own architecture and training history."""

import hashlib
from pathlib import Path
from typing import TypeVar

import torch
from pydantic import BaseModel, JsonValue, ValidationError
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save

from mapprep.onboard.drafts import draft_of
from mapprep.onboard.errors import MapprepError

from .layers import Network

SHIPPED_FOLDER = Path(__file__).parent / "weights"
METADATA_KEY = "mapprep"  # one key, because safetensors writes several in no fixed order
FORMAT = 1

AnyNetwork = TypeVar("AnyNetwork", bound=Network)


class TrainingRecord(BaseModel):
    """What one stage of training did to a network."""

    stage: str
    settings: dict[str, JsonValue]
    data: list[str]
    steps: int
    cpu_seconds: float
    device: str
    measured: dict[str, float]


class Description(BaseModel):
    format: int = FORMAT
    network: str
    architecture: dict[str, JsonValue]
    history: list[TrainingRecord] = []


def weights_path(kind: type[Network], source: Path | None = None) -> Path:
    """The user's file, or else the shipped one."""
    return source or SHIPPED_FOLDER / f"{kind.name}.safetensors"


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def read_description(path: Path) -> Description:
    remedy = "Give a .safetensors file written by `mapprep train`."
    if not path.is_file():
        raise MapprepError(f"There is no weights file at {path}. {remedy}")
    try:
        with safe_open(path, "pt") as file:
            description = Description.model_validate_json((file.metadata() or {}).get(METADATA_KEY, ""))
    except (SafetensorError, ValidationError) as error:
        raise MapprepError(f"{path} is damaged or is not a mapprep weights file. {remedy}") from error
    if description.format > FORMAT:
        raise MapprepError(f"{path} was written by a newer mapprep. Upgrade mapprep to use it.")
    return description


def load_network(kind: type[AnyNetwork], source: Path | None = None) -> AnyNetwork:
    """The network on the CPU, ready for inference."""
    path = weights_path(kind, source)
    description = read_description(path)
    if description.network != kind.name:
        raise MapprepError(
            f"{path} holds the {description.network} network, not the {kind.name} one. "
            f"Give the {kind.name}.safetensors that `mapprep train` wrote."
        )
    try:
        network = kind(kind.architecture_type.model_validate(description.architecture))
        network.load_state_dict(load_file(path))
    except (ValidationError, RuntimeError) as error:
        raise MapprepError(
            f"The weights in {path} do not fit the {kind.name} network. Train them again with this mapprep."
        ) from error
    if not all(torch.isfinite(values).all() for values in network.state_dict().values()):
        raise MapprepError(f"{path} holds weights that are not numbers. Copy or train the file again.")
    return network.eval()


def save_network(network: Network, path: Path, history: list[TrainingRecord] | None = None) -> None:
    description = Description(
        network=network.name, architecture=network.architecture.model_dump(), history=history or []
    )
    tensors = {key: values.detach().cpu().contiguous() for key, values in network.state_dict().items()}
    with draft_of(path) as draft:
        draft.write_bytes(save(tensors, {METADATA_KEY: description.model_dump_json()}))
