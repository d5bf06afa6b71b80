"""Super-resolution (cross-modal paper, 3.2): a generator of residual-in-residual dense blocks."""

import math

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional

from .layers import Architecture, Network, channels_last, conv, window_mean

SCALES = (2, 4)
RESIDUAL_GAIN = 0.2
LEAK = 0.2


class SuperResolverArchitecture(Architecture):
    width: int = Field(default=16, ge=8, le=256)
    growth: int = Field(default=16, ge=4, le=128)
    blocks: int = Field(default=1, ge=1, le=32)


class DenseBlock(nn.Module):
    """Five convolutions, each of which sees the outputs of all before it."""

    def __init__(self, width: int, growth: int) -> None:
        super().__init__()
        self.growing = nn.ModuleList(conv(width + index * growth, growth) for index in range(4))
        self.closing = conv(width + 4 * growth, width)

    def forward(self, features: Tensor) -> Tensor:
        seen = features
        for layer in self.growing:
            seen = torch.cat([seen, functional.leaky_relu(layer(seen), LEAK, inplace=True)], dim=1)
        return features + RESIDUAL_GAIN * self.closing(seen)


class ResidualInResidual(nn.Module):
    def __init__(self, width: int, growth: int) -> None:
        super().__init__()
        self.blocks = nn.Sequential(*(DenseBlock(width, growth) for _ in range(3)))

    def forward(self, features: Tensor) -> Tensor:
        return features + RESIDUAL_GAIN * self.blocks(features)


def bicubic(grey: Tensor, scale: int) -> Tensor:
    return functional.interpolate(grey, scale_factor=float(scale), mode="bicubic")


class SuperResolver(Network):
    """(N, 1, H, W) -> (N, 1, scale H, scale W) in 0..1: bicubic, plus the detail that bicubic misses."""

    name = "super_resolution"
    architecture_type = SuperResolverArchitecture

    def __init__(self, architecture: SuperResolverArchitecture | None = None) -> None:
        super().__init__()
        self.architecture = sizes = architecture or SuperResolverArchitecture()
        self.halo_px = 16 * math.ceil((15 * sizes.blocks + 6) / 16)
        width = sizes.width
        self.stem = conv(1, width)
        blocks = (ResidualInResidual(width, sizes.growth) for _ in range(sizes.blocks))
        self.trunk = nn.Sequential(*blocks, conv(width, width))
        self.enlarge = nn.Sequential(conv(width, 4 * width), nn.LeakyReLU(LEAK, True), nn.PixelShuffle(2))
        self.head_x2 = conv(width, 1)
        self.head_x4 = nn.Sequential(
            conv(width, width), nn.LeakyReLU(LEAK, True), conv(width, 4), nn.PixelShuffle(2)
        )

    def forward(self, grey: Tensor, scale: int) -> Tensor:
        if scale not in SCALES:
            raise ValueError(f"scale must be one of {SCALES}, not {scale}")
        # Without the local mean, half precision keeps the faintest detail, and brightness cannot drift.
        features = channels_last(self.stem(16 * (grey - window_mean(grey, 3))))
        features = self.enlarge(features + self.trunk(features))
        detail = self.head_x2(features) if scale == 2 else self.head_x4(features)
        return (bicubic(grey, scale) + detail.float() / 16).clamp(0, 1)
