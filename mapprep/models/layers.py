"""What the networks share. Every layer is local, so a tile with a halo gives the whole image's result."""

from typing import ClassVar

import torch
from pydantic import BaseModel, ConfigDict
from torch import Tensor, nn
from torch.nn import functional

CONTRAST_FLOOR = 0.002  # half a grey level: below it there is only rounding to amplify


class Architecture(BaseModel):
    """The sizes that a weights file records, so that its network can be rebuilt."""

    model_config = ConfigDict(frozen=True, extra="forbid")


class Network(nn.Module):
    """Takes float32 (N, C, H, W) pictures in 0..1, with H and W multiples of 16."""

    name: ClassVar[str]
    architecture_type: ClassVar[type[Architecture]]
    architecture: Architecture
    halo_px: int  # no input pixel further away than this changes an output


def conv(inputs: int, outputs: int, size: int = 3, groups: int = 1) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, size, padding=size // 2, groups=groups)


def halving_conv(inputs: int, outputs: int) -> nn.Conv2d:
    """The even kernel centres each output on the 2x2 inputs that it replaces."""
    return nn.Conv2d(inputs, outputs, 4, stride=2, padding=1)


def doubled(features: Tensor) -> Tensor:
    return functional.interpolate(features, scale_factor=2.0, mode="nearest")


def channels_last(features: Tensor) -> Tensor:
    """The layout in which convolutions run fastest."""
    return features if torch.jit.is_tracing() else features.contiguous(memory_format=torch.channels_last)


def luminance(rgb: Tensor) -> Tensor:
    return 0.299 * rgb[:, 0:1] + 0.587 * rgb[:, 1:2] + 0.114 * rgb[:, 2:3]


def window_mean(cells: Tensor, size: int) -> Tensor:
    return functional.avg_pool2d(cells, size, stride=1, padding=size // 2, count_include_pad=False)


def local_mean(picture: Tensor, cell_px: int, cells: int) -> Tensor:
    """A smooth mean over a window `cells` x `cell_px` wide, at the picture's own size."""
    coarse = window_mean(functional.avg_pool2d(picture, cell_px), cells)
    return functional.interpolate(coarse, scale_factor=float(cell_px), mode="bilinear")


def contrast_bands(picture: Tensor) -> Tensor:
    """Grey -> 2 bands, RGB -> 4: detail at two scales, then colour, each in units of the local contrast."""
    grey = luminance(picture) if picture.shape[1] == 3 else picture
    broad, fine = grey - local_mean(grey, 4, 5), grey - local_mean(grey, 2, 3)
    contrast = local_mean(broad.abs(), 4, 5) + CONTRAST_FLOOR
    bands = [broad / contrast, fine / (local_mean(fine.abs(), 2, 5) + CONTRAST_FLOOR)]
    if picture.shape[1] == 3:
        colour = picture[:, 0::2] - picture[:, 1:2]
        bands.append((colour - local_mean(colour, 4, 5)) / (contrast + 2 * CONTRAST_FLOOR))
    return 4 * torch.tanh(torch.cat(bands, dim=1) / 6)


class Stem(nn.Module):
    """Picture -> features at half its size. Rectifying by magnitude makes polarity easy to ignore."""

    def __init__(self, colour: bool, width: int) -> None:
        super().__init__()
        self.filters = conv(16 if colour else 8, width)

    def forward(self, picture: Tensor) -> Tensor:
        # The filters take 2 x 2 blocks of pixels as channels. Unfolded, they spare the picture that shuffle.
        filters = functional.pixel_shuffle(self.filters.weight, 2)
        cells = functional.conv2d(channels_last(contrast_bands(picture)), filters, self.filters.bias, 2, 2)
        return functional.leaky_relu(cells, -1.0)  # the magnitude, in a form that ONNX Runtime fuses
