"""What every stage is given, and what the training loop needs from it."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import nn

from mapprep.models.layers import Network

from ..data.crops import Crops
from ..data.feed import feed
from ..data.library import THERMAL_FOLDER, Library
from ..data.pairs import PairMaker, Pairs
from ..data.scenes import GENERATED, SceneMaker, Translate
from ..optimizer import Optimizer
from ..recipe import StageSettings
from ..workspace import TrainingFolder

VALIDATION_SEED = 1


@dataclass(frozen=True)
class Context:
    settings: StageSettings
    workspace: TrainingFolder
    training: Library
    held_back: Library
    device: torch.device
    rng: np.random.Generator
    workers: int = 0  # processes that make training pairs

    def mixed_precision(self) -> torch.autocast:
        """bfloat16 where the hardware has it; emulated, it is slower than float32."""
        if self.device.type == "cuda":
            native = torch.cuda.is_bf16_supported(including_emulation=False)
        else:
            native = bool(torch.cpu.get_capabilities().get("avx512_bf16"))
        return torch.autocast(self.device.type, torch.bfloat16, enabled=native)

    def training_crops(self) -> Crops:
        return Crops(self.rng, self.training, self.device)

    def validation_crops(self) -> Crops:
        return Crops(np.random.default_rng(VALIDATION_SEED), self.held_back, self.device)

    def training_pairs(
        self, translate: Translate | None = None, turn_sigma_deg: float = 1.5
    ) -> Iterator[Pairs]:
        maker_for = partial(_pair_maker, self.training, self.settings, translate, turn_sigma_deg)
        return feed(maker_for, self.settings.batch, self.rng, self.device, self.workers)

    def validation_pairs(self, batch: int, turn_sigma_deg: float = 1.5) -> list[Pairs]:
        """The same pairs on every run, from held-back places and freshly generated ground."""
        return self._fixed_pairs(self.held_back, self.settings, batch, turn_sigma_deg)

    def unseen_pairs(self, batch: int) -> list[Pairs]:
        """Likewise from the kinds of ground that the recipe holds back whole, if it does."""
        if not self.held_back.unseen:
            return []
        library = Library({"": self.held_back.unseen}, self.held_back.thermal)
        settings = self.settings.model_copy(update={"shares": {GENERATED: 0, THERMAL_FOLDER: 0}})
        return self._fixed_pairs(library, settings, batch)

    def _fixed_pairs(
        self, library: Library, settings: StageSettings, batch: int, turn_sigma_deg: float = 1.5
    ) -> list[Pairs]:
        maker = _pair_maker(library, settings, None, turn_sigma_deg, np.random.default_rng(VALIDATION_SEED))
        samples = settings.validation_samples
        return [
            Pairs.of(maker.draw_unrelated(min(batch, samples)), self.device) for _ in range(0, samples, batch)
        ]


def _pair_maker(
    library: Library,
    settings: StageSettings,
    translate: Translate | None,
    turn_sigma_deg: float,
    rng: np.random.Generator,
) -> PairMaker:
    scenes = SceneMaker(rng, library, settings.shares, settings.thermal_share, translate)
    return PairMaker(scenes, turn_sigma_deg)


@dataclass(frozen=True)
class Validation:
    error: float  # the weights with the lowest are kept
    measured: dict[str, float]


class Stage(nn.Module, ABC):
    """Holds everything that learns, so that its state is the whole checkpoint."""

    products: list[Network]
    optimizers: list[Optimizer]
    credits: tuple[str, ...] = ()

    @abstractmethod
    def step(self, progress: float) -> float:
        """Learns from one batch, `progress` (0..1) of the way through, and returns the loss."""

    @abstractmethod
    def validate(self) -> Validation: ...
