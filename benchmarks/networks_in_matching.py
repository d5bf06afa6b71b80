"""What normalization and super-resolution do for the dense matcher, on the shipped recipe's validation pairs.

    python -m benchmarks.networks_in_matching TRAINING_DATA

The thermal-like frames are generated, so this shows the networks' effect and not how a real camera fares.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from mapprep.models.dense import DenseMatcher
from mapprep.models.normalizer import Normalizer
from mapprep.models.super_resolution import SuperResolver, bicubic
from mapprep.models.weights import SHIPPED_FOLDER, load_network
from mapprep.training.data.library import read_library
from mapprep.training.recipe import TRAINING_RECIPES
from mapprep.training.stages.dense import SEARCH_BATCH, validate_matcher
from mapprep.training.stages.stage import Context
from mapprep.training.stages.super_resolution import reduced
from mapprep.training.workspace import TrainingFolder

COLUMNS = (
    "daylight frames found, share, learned",
    "thermal-like frames found, share, learned",
    "fine error of the surer half, median px",
)


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    recipe = TRAINING_RECIPES.read("shipped")
    libraries = read_library(parser.parse_args().data, recipe.hold_back)
    settings = [stage for stage in recipe.stages if stage.kind == "dense"][-1]
    workspace = TrainingFolder(SHIPPED_FOLDER, recipe)
    context = Context(settings, workspace, *libraries, torch.device("cpu"), np.random.default_rng(0))
    batches = context.validation_pairs(SEARCH_BATCH)
    matcher, normalizer = load_network(DenseMatcher), load_network(Normalizer)
    resolver = load_network(SuperResolver)
    variants = {
        "As they are": lambda p: p,
        "Map normalized": lambda p: replace(p, maps=normalizer(p.maps).expand(-1, 3, -1, -1)),
        "Frame at half size, bicubic x2": lambda p: replace(p, frames=bicubic(reduced(p.frames, 2), 2)),
        "Frame at half size, super-resolved x2": lambda p: replace(
            p, frames=resolver(reduced(p.frames, 2), 2)
        ),
    }
    print(f"| {settings.validation_samples} pairs | {' | '.join(COLUMNS)} |\n|---|---|---|---|")
    for name, prepare in variants.items():
        measured = validate_matcher(matcher, batches, prepare).measured
        print(f"| {name} | {' | '.join(f'{measured[column]:.3f}' for column in COLUMNS)} |", flush=True)


if __name__ == "__main__":
    main()
