"""Fourier transforms of an array's last two axes.

NumPy's are quick only when they need not pad and are orthonormal: by default it works in double precision.
"""

from collections.abc import Sequence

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
