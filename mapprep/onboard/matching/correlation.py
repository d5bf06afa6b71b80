"""Correlating many templates with one sheet of a map, by overlap-save FFT.

Cutting the sheet into blocks keeps the templates' transforms small, and turns the sum over channels into
one matrix product per frequency. Each template then costs about one inverse transform of the sheet.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft
from scipy.ndimage import gaussian_filter

_POWER_BLUR = 1.2  # in frequency bins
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
        rows = sliding_window_view(fft.rfft(strips, axis=1), 2 * side, axis=0)[::side]
        spectra = fft.fft(rows.transpose(4, 1, 0, 2, 3), axis=0)
        return cls(spectra.reshape(2 * side * (side + 1), -1, channels), side, (height - side, width - side))

    def correlate(self, templates: np.ndarray) -> np.ndarray:
        """(side, side, n, channels) -> (n, h, w)."""
        side, count = self.side, templates.shape[2]
        spectra = fft.fft(fft.rfft(templates, 2 * side, axis=1), 2 * side, axis=0, overwrite_x=True)
        np.conjugate(spectra, out=spectra)
        products = spectra.reshape(len(self.blocks), count, -1) @ self.blocks.swapaxes(1, 2)
        products = products.reshape(2 * side, side + 1, -1)
        # Half of each block's rows and columns have wrapped around, so they are never computed in full.
        rows = fft.ifft(products, axis=0, overwrite_x=True)[:side]
        surfaces = fft.irfft(rows, 2 * side, axis=1)[:, :side]
        block_rows, block_cols = (math.ceil(size / side) for size in self.shape)
        tiled = surfaces.reshape(side, side, count, block_rows, block_cols).transpose(2, 3, 0, 4, 1)
        return tiled.reshape(count, block_rows * side, block_cols * side)[:, : self.shape[0], : self.shape[1]]


def correlate_within(templates: np.ndarray, windows: np.ndarray) -> np.ndarray:
    """Each template (..., channels, h, w) at every position inside its window, summed over channels."""
    size = [fft.next_fast_len(n, real=True) for n in windows.shape[-2:]]
    product = (fft.rfft2(windows, size) * fft.rfft2(templates, size).conj()).sum(axis=-3)
    rows, cols = np.subtract(windows.shape[-2:], templates.shape[-2:]) + 1
    return fft.irfft2(product, size)[..., :rows, :cols]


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
    size = [fft.next_fast_len(n + 8, real=True) for n in values.shape[1:]]
    spectrum = fft.rfft2(values, size)
    power = gaussian_filter(
        (spectrum.real**2 + spectrum.imag**2).sum(axis=0), _POWER_BLUR, mode=("wrap", "mirror")
    )
    spectrum /= 1 + power / (_POWER_FLOOR * power.mean() + 1e-12)
    return fft.irfft2(spectrum, size)[:, : values.shape[1], : values.shape[2]]
