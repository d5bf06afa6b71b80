"""Fourier transforms: whole ones of an array's last two axes, and of low frequencies alone.

NumPy's are quick only when they need not pad and are orthonormal: by default it works in double precision.
"""

from collections.abc import Sequence
from functools import cache

import cv2
import numpy as np


def fast_size(shape: Sequence[int], margin: int = 0) -> tuple[int, int]:
    return cv2.getOptimalDFTSize(shape[-2] + margin), cv2.getOptimalDFTSize(shape[-1] + margin)


def spectrum_of(values: np.ndarray, size: Sequence[int]) -> np.ndarray:
    """Padded with zeros to that size. Its axes lie in memory in the same order as those of the values."""
    *leading, height, width = values.shape
    rows = np.zeros_like(values, np.float32, shape=(*leading, height, size[1]))
    spectrum: np.ndarray = np.zeros_like(values, np.complex64, shape=(*leading, size[0], size[1] // 2 + 1))
    rows[..., :width] = values
    np.fft.rfft(rows, norm="ortho", out=spectrum[..., :height, :])
    return np.fft.fft(spectrum, axis=-2, norm="ortho", out=spectrum)


def values_of(spectrum: np.ndarray, size: Sequence[int], kept: Sequence[int]) -> np.ndarray:
    """Only so many rows and columns. The spectrum is overwritten."""
    rows = np.fft.ifft(spectrum, axis=-2, norm="ortho", out=spectrum)[..., : kept[0], :]
    return np.fft.irfft(rows, size[1], norm="ortho")[..., : kept[1]]


class LowBand:
    """The low frequencies of squares `2 * side` wide. So few are quicker as matrix products than by FFT."""

    def __init__(self, side: int, share: float) -> None:
        kept, self.side = round(share * side), side
        down, across = (
            np.exp(-1j * np.pi / side * np.outer(np.arange(first, kept + 1), np.arange(2 * side)))
            for first in (0, -kept)
        )
        self.frequencies = len(down) * len(across)
        self._down = np.stack([down.real, down.imag], axis=1).reshape(2 * len(down), -1).astype(np.float32)
        as_matrices = np.array([[across.real, -across.imag], [across.imag, across.real]], np.float32)
        self._across = as_matrices.transpose(2, 0, 1, 3).reshape(2 * len(across), 2, -1)
        # A real picture's other half of the spectrum mirrors this one. The edge counts half on each side.
        rows, cols = (
            np.array([0.5, *[1] * (len(one) - 2), 0.5], np.float32).repeat(2) for one in (down, across)
        )
        self._down_again = np.ascontiguousarray(self._down[:, :side].T * rows / (2 * side**2))
        self._across_again = np.ascontiguousarray(self._across[..., :side].swapaxes(0, 1) * cols[:, None])

    def spectrum(self, values: np.ndarray) -> np.ndarray:
        """(h, w, ...), as if padded with zeros -> (frequencies, real and imaginary parts, ...)."""
        height, width, *others = values.shape
        columns = self._down[:, :height] @ values.reshape(height, -1)
        columns = columns.reshape(len(columns) // 2, 2 * width, -1)
        return (self._across[..., :width].reshape(-1, 2 * width) @ columns).reshape(-1, 2, *others)

    def values(self, spectrum: np.ndarray) -> np.ndarray:
        """(frequencies, 2, n) -> the first `side` rows and columns, (rows, n, columns)."""
        by_row = spectrum.reshape(-1, 1, len(self._across), spectrum.shape[-1])
        columns = by_row.swapaxes(2, 3) @ self._across_again
        return (self._down_again @ columns.reshape(len(self._down), -1)).reshape(self.side, -1, self.side)


low_band = cache(LowBand)
