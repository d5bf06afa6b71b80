"""Correlating templates with the map: many with a whole sheet of it, or one with a small window."""

import math
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from .fourier import LowBand, fast_size, spectrum_of, values_of

_POWER_BLUR, _POWER_REACH = 1.2, 5  # in frequency bins
_POWER_FLOOR = 1.5  # a frequency with this many times the mean power is halved


@dataclass(frozen=True)
class SheetSpectrum:
    """A sheet in overlapping blocks. That keeps the templates' transforms small, and turns the sum over
    channels into one matrix product for each frequency."""

    blocks: np.ndarray  # (frequencies, channels, real and imaginary parts x blocks)
    band: LowBand
    shape: tuple[int, int]  # of the correlation surfaces

    @classmethod
    def of(cls, values: np.ndarray, band: LowBand) -> "SheetSpectrum":
        """(channels, h + side, w + side) -> the spectrum for (h, w) positions of a template's corner."""
        (channels, height, width), side = values.shape, band.side
        padded = np.pad(values.transpose(1, 2, 0), ((0, -height % side), (0, -width % side), (0, 0)))
        squares = sliding_window_view(padded, (2 * side, 2 * side), axis=(0, 1))[::side, ::side]
        blocks = np.empty((band.frequencies, channels, 2, *squares.shape[:2]), np.float32)
        for row, strip in enumerate(squares):
            blocks[..., row, :] = band.spectrum(strip.transpose(2, 3, 1, 0)).swapaxes(1, 2)
        return cls(blocks.reshape(band.frequencies, channels, -1), band, (height - side, width - side))

    def correlate(self, spectra: np.ndarray) -> np.ndarray:
        """Templates' spectra in this band, (frequencies, 2, n, channels) -> (n, h, w)."""
        side, (frequencies, _, count, channels) = self.band.side, spectra.shape
        parts = (spectra.reshape(frequencies, -1, channels) @ self.blocks).reshape(
            frequencies, 2, count, 2, -1
        )
        products = np.empty((frequencies, 2, count, parts.shape[-1]), np.float32)  # with the conjugate
        np.add(parts[:, 0, :, 0], parts[:, 1, :, 1], out=products[:, 0])
        np.subtract(parts[:, 0, :, 1], parts[:, 1, :, 0], out=products[:, 1])
        surfaces = self.band.values(products.reshape(frequencies, 2, -1))
        block_rows, block_cols = (math.ceil(size / side) for size in self.shape)
        tiled = surfaces.reshape(side, count, block_rows, block_cols, side).transpose(1, 2, 0, 3, 4)
        return tiled.reshape(count, block_rows * side, block_cols * side)[:, : self.shape[0], : self.shape[1]]


def correlate_within(templates: np.ndarray, windows: np.ndarray) -> np.ndarray:
    """Each template (..., channels, h, w) at every position inside its window, summed over channels."""
    size, shifts = fast_size(windows.shape), np.subtract(windows.shape[-2:], templates.shape[-2:]) + 1
    product = spectrum_of(templates, size)
    np.conjugate(product, out=product)
    product *= spectrum_of(windows, size)
    return values_of(product.sum(axis=-3), size, shifts.tolist()) * math.prod(size) ** 0.5


def correlate_patches(patches: np.ndarray, windows: np.ndarray) -> np.ndarray:
    """(n, side, side, channels) at every position inside (n, size, size, channels) -> (n, shifts, shifts).

    Patches are so small that products of their rows take a sixth of the time of an FFT.
    """
    count, side, _, channels = patches.shape
    window_rows = windows.reshape(count, windows.shape[1], -1)
    shifted = sliding_window_view(window_rows, side * channels, axis=2)[:, :, ::channels].swapaxes(1, 2)
    row_products = shifted @ patches.reshape(count, 1, side, -1).swapaxes(2, 3)
    return np.einsum("nxyrr->nyx", sliding_window_view(row_products, side, axis=2))


def discount_regularity(values: np.ndarray) -> np.ndarray:
    """(channels, h, w) with its few dominant spatial frequencies turned down.

    A straight road or a row of like houses holds most of a frame's energy in a few frequencies, and fits
    many places. What is left is the irregular detail that only one place has.
    """
    spectrum = spectrum_of(values, size := fast_size(values.shape, 8))
    power = (spectrum.real**2 + spectrum.imag**2).sum(axis=0)
    wrapped = power.take(np.arange(-_POWER_REACH, len(power) + _POWER_REACH), axis=0, mode="wrap")
    power = cv2.GaussianBlur(wrapped, (2 * _POWER_REACH + 1,) * 2, _POWER_BLUR)[_POWER_REACH:-_POWER_REACH]
    spectrum *= 1 / (1 + power / (_POWER_FLOOR * power.mean() + 1e-16))
    return values_of(spectrum, size, values.shape[1:])
