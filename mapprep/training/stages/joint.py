"""Joint fine-tuning (cross-modal paper, 3.4): normalizer, super-resolution and matcher as one chain."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional

from mapprep.models.dense import DenseMatcher
from mapprep.models.normalizer import Normalizer
from mapprep.models.super_resolution import SCALES, SuperResolver, bicubic
from mapprep.onboard.errors import UsageError

from ..data.pairs import Pairs
from ..data.textures import pick
from ..optimizer import Optimizer
from ..perception import CREDIT
from .dense import FINE_ERROR, MEAN_ERROR, SEARCH_BATCH, MatchingLoss, validate_matcher
from .normalizer import NormalizerCheck, shift_penalty
from .stage import Context, Stage, Validation
from .super_resolution import SMALL_PX, ResolverCheck, reduced, sharp_pictures

FROZEN_SHARE = 0.2  # of the steps, in which only the matcher learns
UPSTREAM_RATE_SHARE = 0.3
CHAINED_SHARE = 0.25  # of each batch; the same matcher must go on serving plain maps
CHAIN_SCALES = (1, *SCALES)  # how many times coarser a map is than its frame; at 1 it is only normalized
# Loose enough for the two networks to learn from the matching loss.
NORMALIZER_ANCHOR, RESOLVER_ANCHOR = 2.0, 60.0
ANCHOR_CROPS = 8
_COMPARED = MEAN_ERROR, FINE_ERROR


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
        pairs, rng = next(self.pairs), self.context.rng
        count, thawed = max(1, round(len(pairs.maps) * CHAINED_SHARE)), progress >= FROZEN_SHARE
        with self.context.mixed_precision():
            with torch.set_grad_enabled(thawed):
                chained = self._through_chain(pairs.maps[:count], pick(rng, CHAIN_SCALES))
            mixed = replace(pairs, maps=torch.cat([chained, pairs.maps[count:]]))
            loss = self.loss.coarse(self.matcher, mixed) + self.loss.fine(self.matcher, mixed, rng)
            if thawed:
                loss = loss + self._drift(pairs.maps[:count])
        loss.backward()
        for optimizer in self.optimizers:
            optimizer.apply_gradients(progress)
        return loss.item()

    def validate(self) -> Validation:
        """Each map through the chain, beside the same map merely enlarged."""
        plain = validate_matcher(self.matcher, self.held_back)
        measured, chain_error = dict(plain.measured), 0.0
        for scale in CHAIN_SCALES:
            chained, enlarged = (
                validate_matcher(self.matcher, self.held_back, partial(_with_maps, change, scale))
                for change in (self._through_chain, _enlarged)
            )
            chain_error += chained.error / len(CHAIN_SCALES)
            for name in _COMPARED:
                measured[f"map x{scale} coarser, as it is: {name}"] = enlarged.measured[name]
                measured[f"map x{scale} coarser, through the chain: {name}"] = chained.measured[name]
        measured |= (
            self.normalizer_check(self.normalizer).measured | self.resolver_check(self.resolver).measured
        )
        error = (1 - CHAINED_SHARE) * plain.error + CHAINED_SHARE * chain_error
        return Validation(error + shift_penalty(measured), measured)

    def _through_chain(self, maps: Tensor, scale: int) -> Tensor:
        normalized = self.normalizer(reduced(maps, scale))
        return (normalized if scale == 1 else self.resolver(normalized, scale)).expand(-1, 3, -1, -1)

    def _drift(self, maps: Tensor) -> Tensor:
        """Holds the first two networks to their own tasks, which the matching loss knows nothing of."""
        scale = pick(self.context.rng, SCALES)
        sharp = sharp_pictures(self.context, self.crops, SMALL_PX * scale, ANCHOR_CROPS)
        unsharp = functional.l1_loss(self.resolver(reduced(sharp, scale), scale), sharp)
        moved = functional.l1_loss(self.normalizer(maps), self.anchor(maps))
        return NORMALIZER_ANCHOR * moved + RESOLVER_ANCHOR * unsharp


def _enlarged(maps: Tensor, scale: int) -> Tensor:
    return bicubic(reduced(maps, scale), scale)


def _with_maps(change: Callable[[Tensor, int], Tensor], scale: int, pairs: Pairs) -> Pairs:
    return replace(pairs, maps=change(pairs.maps, scale))
