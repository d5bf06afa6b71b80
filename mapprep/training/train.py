"""`mapprep train`: runs a recipe's stages on a folder of pictures."""

import hashlib
import zlib
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import torch
from dask.system import cpu_count
from filelock import FileLock, Timeout

from mapprep.models.device import resolve_device
from mapprep.models.weights import SHIPPED_FOLDER
from mapprep.onboard.errors import MapprepError, UsageError

from .data.library import PAIRS_FOLDER, THERMAL_FOLDER, Library, read_library
from .data.scenes import GENERATED, GENERATED_NIGHT
from .loop import TrainingProgress, read_standing, run_stage
from .recipe import StageSettings, TrainingRecipe
from .stages.dense import DenseStage
from .stages.envnet import EnvNetStage
from .stages.joint import JointStage
from .stages.normalizer import NormalizerStage
from .stages.stage import Context, Stage
from .stages.super_resolution import SuperResolutionStage
from .workspace import TrainingFolder

STAGES: dict[str, Callable[[Context], Stage]] = {
    "dense": DenseStage,
    "normalizer": NormalizerStage,
    "super_resolution": SuperResolutionStage,
    "envnet": EnvNetStage,
    "joint": JointStage,
}


def train(
    recipe: TrainingRecipe,
    data: Path,
    out: Path,
    only: Sequence[str] = (),
    device: str = "auto",
    report: Callable[[TrainingProgress], None] = lambda _: None,
) -> list[Path]:
    """Runs or resumes the stages (all, or those named in `only`) and returns the weights files in `out`."""
    names = [stage.name for stage in recipe.stages]
    if unknown := set(only) - set(names):
        raise UsageError(f"The recipe has no stage {', '.join(sorted(unknown))}. It has: {', '.join(names)}.")
    if out.resolve() == SHIPPED_FOLDER.resolve():
        raise UsageError(f"{out} holds the shipped weights. Choose another --out.")
    processor = resolve_device(device)
    torch.backends.cudnn.benchmark = True  # every batch has the same size
    workers = cpu_count() - 1 if processor.type == "cuda" else 0
    training, held_back = read_library(data, recipe.hold_back)
    stages = [stage for stage in recipe.stages if not only or stage.name in only]
    _check_data(stages, training)
    digest, sources = _digest(training), [*recipe.credits, _inventory(training)]
    out.mkdir(parents=True, exist_ok=True)
    workspace = TrainingFolder(out, recipe)
    try:
        with FileLock(out / ".lock", timeout=0):
            for settings in stages:
                standing = read_standing(workspace.checkpoint_of(settings.name), settings, digest)
                if standing.finished:
                    continue
                # The step is part of the seed, so that a resumed stage does not repeat its first batches.
                rng = np.random.default_rng([recipe.seed, zlib.crc32(settings.name.encode()), standing.step])
                torch.manual_seed(int(rng.integers(2**31)))
                context = Context(settings, workspace, training, held_back, processor, rng, workers)
                run_stage(STAGES[settings.kind](context), context, standing, sources, report)
    except Timeout as error:
        raise MapprepError(f"Another `mapprep train` is writing to {out}. Wait for it to end.") from error
    return sorted(out.glob("*.safetensors"))


def _check_data(stages: Sequence[StageSettings], library: Library) -> None:
    """Before the first stage, so that a late one cannot fail after hours for want of pictures."""
    known = {GENERATED, GENERATED_NIGHT, THERMAL_FOLDER, PAIRS_FOLDER, *library.daylight}
    for stage in stages:
        if unknown := set(stage.shares) - known:
            raise UsageError(
                f"Stage {stage.name} gives a share to {min(unknown)}, which is not a subfolder of --data. "
                f"Shares can go to: {', '.join(sorted(known - {''}))}."
            )
        unpaired, enlarges = stage.kind in ("normalizer", "joint"), stage.kind == "super_resolution"
        if not library.thermal and (unpaired or (enlarges and stage.thermal_share > 0)):
            raise UsageError(
                f"Stage {stage.name} needs thermal frames. Put some in {THERMAL_FOLDER}/ inside --data."
            )
        if not library.daylight and (unpaired or (enlarges and stage.thermal_share < 1)):
            raise UsageError(
                f"Stage {stage.name} needs daylight imagery. Put some beside {THERMAL_FOLDER}/ in --data."
            )


def _digest(library: Library) -> str:
    """Tells one set of pictures from another, from a thin sample of each."""
    pictures = [date for places in library.daylight.values() for place in places for date in place]
    pictures += [frame for frames in library.thermal for frame in frames]
    return hashlib.sha256(b"".join(picture[::32, ::32].tobytes() for picture in pictures)).hexdigest()


def _inventory(library: Library) -> str:
    counts = [
        f"{len(places)} places in {name or 'the data folder'}" for name, places in library.daylight.items()
    ]
    counts.append(f"{sum(map(len, library.thermal))} thermal frames")
    return f"Available for training, after holding some back: {', '.join(counts)}."
