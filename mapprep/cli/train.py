"""`mapprep train`."""

from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from mapprep.onboard.cli.display import progress_bars, show
from mapprep.onboard.errors import MapprepError


class Device(StrEnum):
    auto = "auto"
    cpu = "cpu"
    cuda = "cuda"


def train(
    recipe: Annotated[
        str, typer.Argument(help="fine-tune, fine-tune-thermal, shipped, paper, or a TOML file.")
    ],
    data: Annotated[
        Path, typer.Option(help="Folder of pictures; thermal frames go in its thermal/ subfolder.")
    ],
    out: Annotated[Path, typer.Option(help="Folder for weights and checkpoints. Run again to resume.")],
    stage: Annotated[list[str] | None, typer.Option(help="Run only this stage. May be repeated.")] = None,
    device: Annotated[Device, typer.Option(help="auto picks CUDA where there is one.")] = Device.auto,
) -> None:
    """Train the networks, or fine-tune them on your own imagery and thermal frames."""
    from mapprep.training.recipe import TRAINING_RECIPES

    stages = TRAINING_RECIPES.read(recipe)
    try:
        from mapprep.training.loop import TrainingProgress
        from mapprep.training.train import train as run
    except ModuleNotFoundError as error:
        raise MapprepError(f"Training needs {error.name}. Run: pip install 'mapprep[train]'") from error

    log = partial(typer.echo, err=True)
    with progress_bars() as advance:

        def report(progress: TrainingProgress) -> None:
            advance(progress.stage, progress.step, progress.steps)
            if progress.measured is not None:
                verdict = f"loss {progress.loss:.4f}, {'kept' if progress.kept else 'no better'}"
                log(f"{progress.stage}, step {progress.step}: {verdict if progress.step else 'start'}")
                for name, value in progress.measured.items():
                    log(f"  {name}: {value:.4g}")

        written = run(stages, data, out, stage or (), device.value, report)
    for path in written:
        show(str(path))
