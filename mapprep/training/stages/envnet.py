"""Trains EnvNet-Lite (FIM-JFF, 3.2) to tell whether two points are the same place."""

from collections.abc import Sequence

import cv2
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from mapprep.models.envnet import EnvNetLite
from mapprep.models.layers import luminance
from mapprep.onboard.store.descriptors.envnet import fuse, sample_features
from mapprep.onboard.store.descriptors.keypoints import detect_lfe
from mapprep.onboard.store.reference import Keypoints

from ..data.pairs import FRAME_PX, MAP_PX, Pairs
from ..data.pictures import eight_bits
from ..optimizer import Optimizer
from .stage import Context, Stage, Validation

TURN_SIGMA_DEG = 5.0
POINTS_PER_FRAME = 64
OTHERS_PER_MAP = 128
SAME_PLACE_PX = 6.0  # nearer than this, a point is no counter-example
SHARPNESS = 12.0
RATIO = 0.64
TRUE_MATCH_PX = 3.0
MATCHES_TO_LOCATE = 4
SEARCH_BATCH = 32


class EnvNetStage(Stage):
    def __init__(self, context: Context) -> None:
        super().__init__()
        self.context = context
        self.envnet = context.workspace.network(EnvNetLite)
        self.threshold = nn.Parameter(torch.tensor(0.9))
        self.to(context.device)
        self.products = [self.envnet]
        self.optimizers = [Optimizer(self.parameters(), context.settings.learning_rate)]
        self.pairs = context.training_pairs(turn_sigma_deg=TURN_SIGMA_DEG)
        self.held_back = [
            _KeypointTrial(pairs) for pairs in context.validation_pairs(SEARCH_BATCH, TURN_SIGMA_DEG)
        ]

    def step(self, progress: float) -> float:
        """The paper's binary cross-entropy (equation 9), over every pairing of frame and map points."""
        count, device = self.context.settings.batch, self.context.device
        pairs = next(self.pairs)
        with self.context.mixed_precision():
            frames, maps = self.envnet(pairs.frames), self.envnet(luminance(pairs.maps))
        points_px = 6 + torch.rand(count, POINTS_PER_FRAME, 2, device=device) * (FRAME_PX - 12)
        others_px = torch.rand(count, OTHERS_PER_MAP, 2, device=device) * MAP_PX
        truth_px = pairs.in_map(points_px)
        queries = _sampled(frames, points_px / FRAME_PX)
        same = (queries * _sampled(maps, truth_px / MAP_PX)).sum(dim=-1)
        different = torch.einsum("fpc,moc->fmpo", queries, _sampled(maps, others_px / MAP_PX))
        own_map = torch.eye(count, dtype=torch.bool, device=device)[..., None, None]
        counted = ~(own_map & (torch.cdist(truth_px, others_px) < SAME_PLACE_PX)[:, None])
        missed = functional.softplus(SHARPNESS * (self.threshold - same)).sum()
        confused = (functional.softplus(SHARPNESS * (different - self.threshold)) * counted).sum()
        loss = (missed + confused) / same.numel()
        self.optimizers[0].descend(loss, progress)
        return loss.item()

    def validate(self) -> Validation:
        measured = {}
        for name, envnet in (("LFE alone", None), ("fused", self.envnet)):
            true, false = np.hstack([search.matches(envnet) for search in self.held_back])
            measured[f"true matches a frame, {name}"] = float(true.mean())
            measured[f"false matches a frame, {name}"] = float(false.mean())
            measured[f"frames located, share, {name}"] = float((true >= MATCHES_TO_LOCATE).mean())
        return Validation(1 - measured["frames located, share, fused"], measured)


class _KeypointTrial:
    """Matches each frame's keypoints against those of all the maps in its batch, by the ratio test."""

    def __init__(self, pairs: Pairs) -> None:
        self.pairs, self.maps = pairs, luminance(pairs.maps)
        self.in_frames, self.in_maps = _keypoints(pairs.frames), _keypoints(self.maps)

    def matches(self, envnet: EnvNetLite | None) -> np.ndarray:
        """(2, N): each frame's true and false matches."""
        known = np.vstack(_described(self.in_maps, self.maps, envnet))
        known_px = np.vstack([points.xy_px for points in self.in_maps])
        owners = np.repeat(np.arange(len(self.in_maps)), [len(points.xy_px) for points in self.in_maps])
        counts = np.zeros((2, len(self.in_frames)))
        for index, wanted in enumerate(_described(self.in_frames, self.pairs.frames, envnet)):
            points_px = self.pairs.corners_px.new_tensor(self.in_frames[index].xy_px)
            truth_px = self.pairs.in_map(points_px[None])[index].cpu().numpy()
            nearest = cv2.BFMatcher().knnMatch(wanted, known, k=2) if len(wanted) and len(known) > 1 else ()
            for best, second in nearest:
                if best.distance < RATIO * second.distance:
                    apart_px = np.linalg.norm(known_px[best.trainIdx] - truth_px[best.queryIdx])
                    counts[int(owners[best.trainIdx] != index or apart_px > TRUE_MATCH_PX), index] += 1
        return counts


def _keypoints(pictures: Tensor) -> list[Keypoints]:
    return [detect_lfe(grey, np.ones(grey.shape, bool)) for grey in eight_bits(pictures[:, 0].cpu().numpy())]


def _described(
    keypoints: Sequence[Keypoints], pictures: Tensor, envnet: EnvNetLite | None
) -> list[np.ndarray]:
    if envnet is None:
        return [points.lfe.astype(np.float32) for points in keypoints]
    described = zip(keypoints, envnet(pictures).cpu().numpy(), strict=True)
    return [fuse(points.lfe, sample_features(features, points.xy_px)) for points, features in described]


def _sampled(features: Tensor, points: Tensor) -> Tensor:
    """(N, C, h, w) at (N, n, 2) points in 0..1 -> (N, n, C) unit rows."""
    rows = functional.grid_sample(
        features, 2 * points[:, None] - 1, padding_mode="border", align_corners=False
    )
    return functional.normalize(rows[:, :, 0].transpose(1, 2), dim=-1)
