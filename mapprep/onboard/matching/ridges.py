"""Peaks of a score surface that go on along a line."""

import math

import numpy as np

_BEARINGS = np.linspace(0, math.pi, 16, endpoint=False)[:, None]
_LINES = np.rint(np.array([np.sin(_BEARINGS), np.cos(_BEARINGS)]) * np.r_[-12:-2:1.5, 3:13:1.5]).astype(int)


def ridges_at(scores: np.ndarray, rows: np.ndarray, cols: np.ndarray) -> np.ndarray:
    """How much of each peak goes on along some line. A straight road fits any other, frame after frame."""
    reach = int(np.abs(_LINES).max())
    along = np.pad(scores, reach, constant_values=np.nan)[
        rows[:, None, None] + reach + _LINES[0], cols[:, None, None] + reach + _LINES[1]
    ]
    return (np.nansum(along, axis=2) / np.maximum(np.isfinite(along).sum(axis=2), 1)).max(axis=1)
