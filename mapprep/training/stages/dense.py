"""Trains the dense matcher (cross-modal paper, 3.3) on the task it will have: finding a frame in a map."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from mapprep.models.dense import COARSE_CELL_PX, FINE_CELL_PX, DenseMatcher
from mapprep.models.layers import luminance
from mapprep.models.normalizer import Normalizer
from mapprep.onboard.store.descriptors.gradients import describe_gradients

from ..correlation import PATCH_CELLS, PeakLoss, in_deviations, own_scores, patch_scores, peak_cells, pooled
from ..data.pairs import FRAME_PX, MAP_PX, Pairs
from ..data.scenes import Translate
from ..optimizer import Optimizer
from .stage import Context, Stage, Validation

COARSER_SHARE = 0.4  # of the loss
FINE_FRAME_PX = 48
FINE_MAP_PX = 64
FINE_PATCHES = 3  # the matcher measures with patches 24 px wide
FINE_EVERY = 2  # the fine branches are small and learn sooner
OUTLIER_PX = 4.0  # further off, the fit discards a correspondence whatever its weight
LOST_PX = 8.0
SEARCH_BATCH = 16
SEARCH_CELLS = 12  # a small frame: the middle of each, or all of it on the coarser level
CHANCE_TAIL = 1e-4
MEAN_ERROR = "localization error, px (lost frames count 8)"
FINE_ERROR = "fine error of the surer half, median px"

Describe = Callable[[Tensor], Tensor]


class DenseStage(Stage):
    def __init__(self, context: Context) -> None:
        super().__init__()
        self.context = context
        self.matcher = context.workspace.network(DenseMatcher).to(context.device)
        self.loss = MatchingLoss().to(context.device)
        self.products = [self.matcher]
        self.optimizers = [Optimizer(self.parameters(), context.settings.learning_rate)]
        self.pairs = context.training_pairs(_translation(context))
        self.held_back = context.validation_pairs(SEARCH_BATCH)
        self.unseen = context.unseen_pairs(SEARCH_BATCH)
        self.hand_made = _found_by_gradients(self.held_back)

    def step(self, progress: float) -> float:
        pairs = next(self.pairs)
        with self.context.mixed_precision():
            total = coarse = self.loss.coarse(self.matcher, pairs)
            if round(progress * self.context.settings.steps) % FINE_EVERY == 0:
                total = coarse + self.loss.fine(self.matcher, pairs, self.context.rng)
        self.optimizers[0].descend(total, progress)
        return coarse.item()

    def validate(self) -> Validation:
        validation = validate_matcher(self.matcher, self.held_back)
        error, measured = validation.error, validation.measured | self.hand_made
        if self.unseen:
            unseen = validate_matcher(self.matcher, self.unseen)
            error = (error + unseen.error) / 2
            measured |= {f"on unseen kinds of ground: {name}": v for name, v in unseen.measured.items()}
        return Validation(error, measured)


class MatchingLoss(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.coarse_peak = PeakLoss((1, 2), (3, 6))
        self.coarser_peak = PeakLoss((1,), (3,))
        self.fine_peak = PeakLoss((1, FINE_PATCHES, 6))

    def coarse(self, matcher: DenseMatcher, pairs: Pairs) -> Tensor:
        def at_level(peak: PeakLoss, seen: Pairs) -> Tensor:
            scores = patch_scores(_centred(matcher.frame_branch(seen.frames)), matcher.map_branch(seen.maps))
            return peak(scores, seen.corners_px / COARSE_CELL_PX)

        coarser = at_level(self.coarser_peak, pairs.coarser())
        return (1 - COARSER_SHARE) * at_level(self.coarse_peak, pairs) + COARSER_SHARE * coarser

    def fine(self, matcher: DenseMatcher, pairs: Pairs, rng: np.random.Generator) -> Tensor:
        scores, corners_px, uncertainty = _fine_scores(matcher, pairs, rng)
        variance = _fine_errors_px(scores.detach(), corners_px).clamp(max=OUTLIER_PX) ** 2 / 2
        likelihood = (variance * torch.exp(-uncertainty) + uncertainty).mean()
        return self.fine_peak(scores, corners_px / FINE_CELL_PX) + 0.2 * likelihood


def validate_matcher(
    matcher: DenseMatcher, batches: Sequence[Pairs], prepare: Callable[[Pairs], Pairs] = lambda pairs: pairs
) -> Validation:
    """Localization error: each frame is searched for in every map of its batch, then measured finely."""
    rng, branches = np.random.default_rng(0), (matcher.frame_branch, matcher.map_branch)
    results = []
    for pairs in map(prepare, batches):
        scores, corners_px, uncertainty = _fine_scores(matcher, pairs, rng)
        fine = _fine_errors_px(scores, corners_px).flatten(), uncertainty.flatten()
        coarser = _search(*branches, pairs.coarser())
        results.append((*_search(*branches, pairs), coarser.error_px, pairs.thermal, *fine))
    error_px, peak, chance, coarser_px, thermal, fine_px, doubt = map(torch.cat, zip(*results, strict=True))
    surer, mean_px = doubt <= doubt.median(), torch.cat([error_px, coarser_px]).clamp(max=LOST_PX).mean()
    measured = {
        "frames found on the coarser level, share": (coarser_px < LOST_PX).float().mean(),
        MEAN_ERROR: mean_px,
        "true peak, median deviations above the rest": peak.median(),
        "chance's highest in 10,000, deviations (3.7 if normal)": chance.mean(),
        FINE_ERROR: fine_px[surer].median(),
        "fine error of the less sure half, median px": fine_px[~surer].median(),
    }
    figures = {name: value.item() for name, value in measured.items() if value.isfinite()}
    return Validation(mean_px.item(), _found(error_px, thermal, "learned") | figures)


def _found(error_px: Tensor, thermal: Tensor, descriptor: str) -> dict[str, float]:
    groups = {"daylight": error_px[~thermal], "thermal-like": error_px[thermal]}
    return {
        f"{name} frames found, share, {descriptor}": (errors < LOST_PX).float().mean().item()
        for name, errors in groups.items()
        if len(errors)
    }


def _found_by_gradients(batches: Sequence[Pairs]) -> dict[str, float]:
    """The same search with the hand-made descriptor, to measure the learned one against."""

    def describe(pictures: Tensor) -> Tensor:
        greys = (luminance(pictures) if pictures.shape[1] == 3 else pictures)[:, 0].cpu().numpy()
        cells = np.stack([describe_gradients(grey, np.ones(grey.shape, bool)) for grey in greys])
        return _centred(pictures.new_tensor(cells))

    error_px = torch.cat([_search(describe, describe, pairs).error_px for pairs in batches])
    return _found(error_px, torch.cat([pairs.thermal for pairs in batches]), "hand-made")


class _Searched(NamedTuple):
    error_px: Tensor  # of each frame; infinite in a wrong map
    peak: Tensor  # of each frame at its true place, in standard deviations
    chance: Tensor  # (1,): the score that `CHANCE_TAIL` of the places in other maps pass


def _search(describe_frames: Describe, describe_maps: Describe, pairs: Pairs) -> _Searched:
    margin = (pairs.frames.shape[-1] // COARSE_CELL_PX - SEARCH_CELLS) // 2
    both_polarities = describe_frames(torch.cat([pairs.frames, 1 - pairs.frames]))
    middles = functional.pad(_centred(both_polarities), [-margin] * 4)
    surfaces, inverted = functional.conv2d(describe_maps(pairs.maps), middles).transpose(0, 1).chunk(2)
    either = torch.maximum(surfaces, inverted)
    own = own_scores(either.flatten(2)[..., None, None])
    truth = pairs.corners_px / COARSE_CELL_PX + margin
    error_px = (peak_cells(own)[..., 0, 0] - truth).norm(dim=1) * COARSE_CELL_PX
    error_px[own.flatten(1).amax(dim=1) < either.flatten(1).amax(dim=1)] = torch.inf
    frame, (column, row) = torch.arange(len(truth)), truth.round().long().T
    scores = in_deviations(surfaces.flatten(2)[..., None, None]).view_as(surfaces)
    elsewhere = scores[frame[:, None] != frame].flatten()
    chance = elsewhere.topk(1 + int(CHANCE_TAIL * len(elsewhere))).values[-1:]
    return _Searched(error_px, scores[frame, frame, row, column], chance)


def _centred(descriptors: Tensor) -> Tensor:
    """The search removes the local mean, so nothing may be gained from it here."""
    return descriptors - descriptors.mean(dim=(2, 3), keepdim=True)


def _fine_scores(
    matcher: DenseMatcher, pairs: Pairs, rng: np.random.Generator
) -> tuple[Tensor, Tensor, Tensor]:
    """Cuts smaller pairs from the middle: their scores, true corners, and each patch's uncertainty."""
    inset, slack = (FRAME_PX - FINE_FRAME_PX) // 2, FINE_MAP_PX - FINE_FRAME_PX
    middles_px = pairs.corners_px + inset
    starts = middles_px.long() - middles_px.new_tensor(rng.integers(slack, size=middles_px.shape)).long()
    starts = starts.clamp(0, MAP_PX - FINE_MAP_PX)
    maps = _squares(pairs.maps, starts, FINE_MAP_PX)
    frame_features, frame_doubt = matcher.fine_frame(pairs.frames[..., inset:-inset, inset:-inset])
    map_features, map_doubt = matcher.fine_map(luminance(maps))
    corners_px = middles_px - starts
    map_doubt = _squares(map_doubt, (corners_px / FINE_CELL_PX).round().long(), FINE_FRAME_PX // FINE_CELL_PX)
    uncertainty = functional.avg_pool2d((frame_doubt + map_doubt) / 2, FINE_PATCHES * PATCH_CELLS)[:, 0]
    return patch_scores(_centred(frame_features), map_features), corners_px, uncertainty


def _squares(pictures: Tensor, corners: Tensor, side: int) -> Tensor:
    """(N, C, H, W) and each one's x and y -> (N, C, side, side)."""
    columns, rows = (corners[..., None] + torch.arange(side, device=corners.device)).unbind(dim=1)
    each = torch.arange(len(pictures), device=corners.device)[:, None, None]
    return pictures[each, :, rows[:, :, None], columns[:, None]].movedim(-1, 1)


def _fine_errors_px(scores: Tensor, corners_px: Tensor) -> Tensor:
    peaks_px = peak_cells(pooled(own_scores(scores), FINE_PATCHES)) * FINE_CELL_PX
    return (peaks_px - corners_px[..., None, None]).norm(dim=1)


def _translation(context: Context) -> Translate | None:
    """The normalizer as one more source of thermal-like views, once it has been trained."""
    if context.workspace.source_of(Normalizer) is None:
        return None
    return partial(_translated, context.workspace.network(Normalizer).eval())


@torch.no_grad()
def _translated(normalizer: Normalizer, rgb: np.ndarray) -> np.ndarray:
    """On the CPU, where pairs are made."""
    return normalizer(torch.from_numpy(rgb).permute(2, 0, 1)[None])[0, 0].numpy()
