"""Joint fine-tuning (cross-modal paper, 3.4): normalizer, super-resolution and matcher as one chain."""

import dataclasses
from copy import deepcopy

import torch
from torch import Tensor
from torch.nn import functional

from mapprep.models.dense import DenseMatcher
from mapprep.models.normalizer import Normalizer
from mapprep.models.super_resolution import SCALES, SuperResolver
from mapprep.onboard.errors import UsageError

from ..data.pairs import Pairs
from ..optimizer import Optimizer
from ..perception import CREDIT
from .dense import SEARCH_BATCH, MatchingLoss, validate_matcher
from .normalizer import NormalizerCheck, shift_penalty
from .stage import Context, Stage, Validation
from .super_resolution import SMALL_PX, ResolverCheck, reduced, sharp_pictures

FROZEN_SHARE = 0.5  # of the steps, in which only the matcher learns
UPSTREAM_RATE_SHARE = 0.3
CHAINED_SHARE = 0.25  # of each batch; the same matcher must go on serving plain maps
ANCHOR_WEIGHT = 30.0


class JointStage(Stage):
    credits = (CREDIT,)

    def __init__(self, context: Context) -> None:
        super().__init__()
        self.context, workspace = context, context.workspace
        for kind in (Normalizer, SuperResolver, DenseMatcher):
            if workspace.source_of(kind) is None:
                raise UsageError(f"The joint stage needs a trained {kind.name} network. Run its stage first.")
        self.normalizer = workspace.network(Normalizer)
        self.resolver = workspace.network(SuperResolver)
        self.matcher = workspace.network(DenseMatcher)
        self.anchor = deepcopy(self.normalizer).requires_grad_(False)
        self.loss = MatchingLoss()
        self.to(context.device)
        self.products = [self.normalizer, self.resolver, self.matcher]
        rate = context.settings.learning_rate
        self.optimizers = [
            Optimizer([*self.matcher.parameters(), *self.loss.parameters()], rate),
            Optimizer(
                [*self.normalizer.parameters(), *self.resolver.parameters()], rate * UPSTREAM_RATE_SHARE
            ),
        ]
        self.pairs, self.crops = context.training_pairs(), context.training_crops()
        self.held_back = context.validation_pairs(SEARCH_BATCH)
        self.normalizer_check, self.resolver_check = NormalizerCheck(context), ResolverCheck(context)

    def step(self, progress: float) -> float:
        pairs = next(self.pairs)
        count, thawed = max(1, round(len(pairs.maps) * CHAINED_SHARE)), progress >= FROZEN_SHARE
        with self.context.mixed_precision():
            with torch.set_grad_enabled(thawed):
                normalized = self.normalizer(pairs.maps[:count])
                chained = self._enhanced(normalized)
            mixed = dataclasses.replace(pairs, maps=torch.cat([chained, pairs.maps[count:]]))
            loss = self.loss.coarse(self.matcher, mixed) + self.loss.fine(
                self.matcher, mixed, self.context.rng
            )
            if thawed:
                loss = loss + ANCHOR_WEIGHT * self._drift(pairs.maps[:count], normalized)
        loss.backward()
        for optimizer in self.optimizers:
            optimizer.apply_gradients(progress)
        return loss.item()

    def validate(self) -> Validation:
        plain = validate_matcher(self.matcher, self.held_back)
        chained = validate_matcher(self.matcher, self.held_back, self._through_chain)
        measured = plain.measured | {f"through the chain: {name}": v for name, v in chained.measured.items()}
        measured |= (
            self.normalizer_check(self.normalizer).measured | self.resolver_check(self.resolver).measured
        )
        error = (1 - CHAINED_SHARE) * plain.error + CHAINED_SHARE * chained.error
        return Validation(error + shift_penalty(measured), measured)

    def _enhanced(self, normalized: Tensor) -> Tensor:
        """Enlarged, then averaged back to the grid that descriptors are stored on."""
        return functional.avg_pool2d(self.resolver(normalized, 2), 2).expand(-1, 3, -1, -1)

    def _through_chain(self, pairs: Pairs) -> Pairs:
        with self.context.mixed_precision():
            return dataclasses.replace(pairs, maps=self._enhanced(self.normalizer(pairs.maps)))

    def _drift(self, maps: Tensor, normalized: Tensor) -> Tensor:
        """Holds the first two networks to their own tasks, which the matching loss knows nothing of."""
        scale = SCALES[self.context.rng.integers(len(SCALES))]
        sharp = sharp_pictures(self.context, self.crops, SMALL_PX * scale)
        enlarged = self.resolver(reduced(sharp, scale), scale)
        return functional.l1_loss(normalized, self.anchor(maps)) + 10 * functional.l1_loss(enlarged, sharp)
