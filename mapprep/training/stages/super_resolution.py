"""Trains super-resolution (cross-modal paper, 3.2) to undo the averaging of 2x2 and 4x4 pixels."""

import torch
from torch import Tensor
from torch.nn import functional

from mapprep.models.layers import luminance
from mapprep.models.super_resolution import SCALES, SuperResolver, bicubic

from ..data.crops import Crops
from ..discriminators import RoutedDiscriminator, fooling_loss, judging_loss
from ..optimizer import Optimizer
from ..perception import CREDIT, Perception
from .stage import Context, Stage, Validation

SMALL_PX = 24
VALIDATION_PX = 96
# Both are kept small: invented texture would be matched as if it were ground.
PERCEPTUAL_WEIGHT = 0.005
ADVERSARIAL_WEIGHT = 0.001


class SuperResolutionStage(Stage):
    def __init__(self, context: Context) -> None:
        super().__init__()
        self.context = context
        self.resolver = context.workspace.network(SuperResolver)
        self.judge = RoutedDiscriminator()
        self.to(context.device)
        self.products = [self.resolver]
        rate = context.settings.learning_rate
        self.optimizers = [
            Optimizer(self.resolver.parameters(), rate),
            Optimizer(self.judge.parameters(), rate, 0.5),
        ]
        self.perception = Perception(context.device) if context.settings.perceptual_weight else None
        self.credits = (CREDIT,) if self.perception else ()
        self.crops, self.check = context.training_crops(), ResolverCheck(context)

    def step(self, progress: float) -> float:
        settings = self.context.settings
        scale = SCALES[self.context.rng.integers(len(SCALES))]
        sharp = sharp_pictures(self.context, self.crops, SMALL_PX * scale, settings.batch)
        with self.context.mixed_precision():
            enlarged = self.resolver(reduced(sharp, scale), scale)
            loss = functional.l1_loss(enlarged, sharp)
            if self.perception:
                wanted, made = self.perception.features(sharp), self.perception.features(enlarged)
                perceptual = functional.l1_loss(made, wanted) / wanted.std()
                loss = loss + settings.perceptual_weight * PERCEPTUAL_WEIGHT * perceptual
            if settings.adversarial_weight:
                loss = loss + settings.adversarial_weight * ADVERSARIAL_WEIGHT * fooling_loss(
                    self.judge, enlarged
                )
        self.optimizers[0].descend(loss, progress)
        if settings.adversarial_weight:
            with self.context.mixed_precision():
                judging = judging_loss(self.judge, sharp, enlarged)
            self.optimizers[1].descend(judging + self.judge.overlap(), progress)
        return loss.item()

    def validate(self) -> Validation:
        return self.check(self.resolver)


class ResolverCheck:
    """PSNR over bicubic's on held-back pictures, weighted between daylight and thermal as training is."""

    def __init__(self, context: Context) -> None:
        crops, count = context.validation_crops(), context.settings.validation_samples // 2
        share = context.settings.thermal_share
        self.groups = []
        if share < 1:
            self.groups.append(("daylight", 1 - share, luminance(crops.daylight(count, VALIDATION_PX))))
        if share > 0:
            self.groups.append(("thermal", share, crops.thermal(count, VALIDATION_PX)))

    def __call__(self, resolver: SuperResolver) -> Validation:
        measured, error = {}, 0.0
        for name, weight, sharp in self.groups:
            for scale in SCALES:
                small = reduced(sharp, scale)
                enlarged = torch.cat([resolver(part, scale) for part in small.split(16)])
                gain_db = psnr_db(enlarged, sharp) - psnr_db(bicubic(small, scale).clamp(0, 1), sharp)
                measured[f"PSNR over bicubic, {name} x{scale}, dB"] = gain_db
                error -= weight * gain_db
        return Validation(error, measured)


def sharp_pictures(context: Context, crops: Crops, side_px: int, batch: int) -> Tensor:
    thermal = int(context.rng.binomial(batch, context.settings.thermal_share))
    parts = [crops.thermal(thermal, side_px)] if thermal else []
    if thermal < batch:
        parts.append(luminance(crops.daylight(batch - thermal, side_px)))
    return torch.cat(parts)


def reduced(sharp: Tensor, scale: int) -> Tensor:
    """What an 8-bit sensor with larger pixels would have recorded."""
    return (functional.avg_pool2d(sharp, scale) * 255).round() / 255


def psnr_db(pictures: Tensor, truth: Tensor) -> float:
    """Over all pixels together, leaving out a 4 px border."""
    return float(-10 * (pictures - truth)[..., 4:-4, 4:-4].square().mean().log10())
