"""Runs one stage: steps, validation, the best weights so far, early stopping, and a checkpoint to resume."""

import math
import pickle
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import torch
from pydantic import BaseModel

from mapprep.models.weights import TrainingRecord
from mapprep.onboard.drafts import draft_of
from mapprep.onboard.errors import MapprepError, UsageError

from .recipe import StageSettings
from .stages.stage import Context, Stage


@dataclass(frozen=True)
class TrainingProgress:
    stage: str
    step: int
    steps: int
    loss: float
    measured: dict[str, float] | None = None  # set on the steps that validate
    kept: bool = False


class StageProgress(BaseModel):
    """How far a stage has come."""

    settings: StageSettings
    data_digest: str
    earlier: dict[str, list[TrainingRecord]] = {}  # each network's history before this stage
    step: int = 0
    cpu_seconds: float = 0.0
    best_error: float | None = None
    stale_validations: int = 0

    @property
    def finished(self) -> bool:
        return self.step >= self.settings.steps or self.stale_validations >= self.settings.patience


def read_standing(path: Path, settings: StageSettings, data_digest: str) -> StageProgress:
    if not path.exists():
        return StageProgress(settings=settings, data_digest=data_digest)
    try:
        standing = StageProgress.model_validate_json(torch.load(path, "cpu", weights_only=True)["standing"])
    except (pickle.UnpicklingError, RuntimeError, EOFError, OSError, KeyError, ValueError) as error:
        raise MapprepError(f"The checkpoint {path} is damaged. Delete it to run its stage again.") from error
    if (standing.settings.model_dump(), standing.data_digest) != (settings.model_dump(), data_digest):
        raise UsageError(
            f"{path} was made with other settings or pictures. Rename the stage to go on from the weights "
            "in that folder, or choose another --out."
        )
    return standing


def run_stage(
    stage: Stage,
    context: Context,
    standing: StageProgress,
    data: list[str],
    report: Callable[[TrainingProgress], None],
) -> None:
    settings, workspace = context.settings, context.workspace
    checkpoint = workspace.checkpoint_of(settings.name)
    if standing.step:
        _restore(stage, checkpoint, context.device)
    else:
        standing.earlier = {network.name: workspace.history_of(type(network)) for network in stage.products}
        if all(standing.earlier.values()):  # trained weights are replaced only by better ones
            with torch.no_grad():
                start = stage.eval().validate()
            standing.best_error = start.error
            for network in stage.products:
                workspace.save(network, standing.earlier[network.name])
            report(TrainingProgress(settings.name, 0, settings.steps, math.nan, start.measured, kept=True))
    started = time.process_time() - standing.cpu_seconds
    losses = []
    while not standing.finished:
        losses.append(stage.train().step(standing.step / settings.steps))
        if not math.isfinite(losses[-1]):
            raise MapprepError(
                f"Stage {settings.name} diverged. Lower its learning_rate and use another --out."
            )
        standing.step += 1
        if standing.step % settings.validate_every and standing.step < settings.steps:
            report(TrainingProgress(settings.name, standing.step, settings.steps, losses[-1]))
            continue
        with torch.no_grad():
            validation = stage.eval().validate()
        standing.cpu_seconds = time.process_time() - started
        kept = standing.best_error is None or validation.error < standing.best_error
        standing.stale_validations = 0 if kept else standing.stale_validations + 1
        if kept:
            standing.best_error = validation.error
            record = TrainingRecord(
                stage=settings.name,
                settings=settings.model_dump(exclude={"name"}, exclude_unset=True),
                data=[*data, *stage.credits],
                steps=standing.step,
                cpu_seconds=round(standing.cpu_seconds, 1),
                device=_describe(context.device),
                measured=validation.measured,
            )
            for network in stage.products:
                workspace.save(network, [*standing.earlier[network.name], record])
        _store(stage, standing, checkpoint)
        mean_loss, losses = sum(losses) / len(losses), []
        report(
            TrainingProgress(
                settings.name, standing.step, settings.steps, mean_loss, validation.measured, kept
            )
        )


def _describe(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    return f"{torch.get_num_threads()} CPU thread(s)"


def _parts(stage: Stage) -> list[torch.optim.Optimizer]:
    return [part for optimizer in stage.optimizers for part in optimizer.parts]


def _store(stage: Stage, standing: StageProgress, path: Path) -> None:
    optimizers = [part.state_dict() for part in _parts(stage)]
    text = standing.model_dump_json()
    with draft_of(path) as draft, draft.open("wb") as file:
        torch.save({"standing": text, "stage": stage.state_dict(), "optimizers": optimizers}, file)


def _restore(stage: Stage, path: Path, device: torch.device) -> None:
    saved = torch.load(path, device, weights_only=True)
    stage.load_state_dict(saved["stage"])
    for part, state in zip(_parts(stage), saved["optimizers"], strict=True):
        part.load_state_dict(state)
