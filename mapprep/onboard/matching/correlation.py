"""Correlating many templates with one sheet of a map, by overlap-save FFT.

Cutting the sheet into blocks keeps the templates' transforms small, and turns the sum over channels into
one matrix product per frequency. Each template then costs about one inverse transform of the sheet.
"""

import math
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from .fourier import fast_size, spectrum_of, values_of

_POWER_BLUR, _POWER_REACH = 1.2, 5  # in frequency bins
_POWER_FLOOR = 1.5  # a frequency with this many times the mean power is halved


@dataclass(frozen=True)
class SheetSpectrum:
    blocks: np.ndarray  # (frequencies, blocks, channels) complex64
    side: int  # of a template; a block is twice as wide
    shape: tuple[int, int]  # of the correlation surfaces

    @classmethod
    def of(cls, values: np.ndarray, side: int) -> "SheetSpectrum":
        """(channels, h + side, w + side) -> the spectrum for (h, w) positions of a template's corner."""
        channels, height, width = values.shape
        padded = np.pad(values.transpose(1, 2, 0), ((0, -height % side), (0, -width % side), (0, 0)))
        # Blocks above one another share their rows' transforms.
        strips = sliding_window_view(padded, 2 * side, axis=1)[:, ::side].transpose(0, 3, 1, 2)
        rows = sliding_window_view(np.fft.rfft(strips, axis=1, norm="ortho"), 2 * side, axis=0)[::side]
        spectra = rows.transpose(4, 1, 0, 2, 3).copy()
        np.fft.fft(spectra, axis=0, norm="ortho", out=spectra)
        spectra *= 2 * side
        return cls(spectra.reshape(2 * side * (side + 1), -1, channels), side, (height - side, width - side))

    def correlate(self, templates: np.ndarray) -> np.ndarray:
        """(side, side, n, channels) -> (n, h, w)."""
        side, count = self.side, templates.shape[2]
        size = 2 * side, 2 * side
        spectra = spectrum_of(templates.reshape(side, side, -1).transpose(2, 0, 1), size).transpose(1, 2, 0)
        np.conjugate(spectra, out=spectra)
        products = spectra.reshape(len(self.blocks), count, -1) @ self.blocks.swapaxes(1, 2)
        products = products.reshape(2 * side, side + 1, -1).transpose(2, 0, 1)
        # Half of each block's rows and columns have wrapped around, so they are never computed in full.
        surfaces = values_of(products, size, (side, side))
        block_rows, block_cols = (math.ceil(size / side) for size in self.shape)
        tiled = surfaces.reshape(count, block_rows, block_cols, side, side).swapaxes(2, 3)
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
