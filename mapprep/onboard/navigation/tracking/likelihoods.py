"""What score surfaces or a match say about where a frame lies, against its lying nowhere on the map.

The numbers are those that `benchmarks.filter_fit` measures on training imagery.
"""

import math
from dataclasses import dataclass, field

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ...matching.propose.sweep import ScoreSurface
from ...matching.ridges import ridges_at
from ...store.grid import Window
from .belief import ANY_POLARITY, Gaussian, Likelihood
from .patch import CENTRE, SHAPE

# The score at the true place, for a whole frame, and how often ground is so good.
TRUE_SCORES = np.array([1.5, 3.0, 4.5, 7.0])
_TRUE_SHARES = np.array([0.29, 0.35, 0.15, 0.11])
_FLOOR = 1 - _TRUE_SHARES.sum()  # ground that shows nothing
LOOK_ALIKE_SHARE, LOOK_ALIKE_SIGMA = 0.01, 1.7  # chance scores are normal, but for these

_SCORES = np.arange(-2, 7.01, 0.1)  # no score counts for more than the last
_LEAST_PEAK = 0.3
_MOST_PEAKS = 6000
_STEPS = np.stack(np.meshgrid(*[np.arange(-2.0, 3)] * 2), axis=-1).reshape(-1, 2)  # x, y around a peak


@dataclass
class Peaks:
    """Gathered from one surface after another, since those of a large map do not fit in memory together."""

    share: float  # of the frame, that was scored
    usual_ridge: float
    best_score: float = 0.0
    _masses_m2: np.ndarray = field(default_factory=lambda: np.zeros(0))
    _lies: np.ndarray = field(default_factory=lambda: np.zeros((0, 4)))
    _covariances: np.ndarray = field(default_factory=lambda: np.zeros((0, 4, 4)))
    _polarities: np.ndarray = field(default_factory=lambda: np.zeros(0, int))
    _looked_at: dict[tuple[Window, float], np.ndarray] = field(default_factory=dict)

    def add(self, surface: ScoreSurface, shape: Gaussian) -> None:
        """`shape` holds the scales and headings that the surface speaks for."""
        self._looked_at[surface.centres, surface.cell_m] = surface.allowed
        scores = np.where(surface.allowed, surface.scores, np.float32(-9))
        is_peak = (scores == cv2.dilate(scores, np.ones((5, 5), np.uint8))) & (scores > self._least_score)
        rows, cols = np.nonzero(is_peak)
        self.best_score = float(scores[rows, cols].max(initial=self.best_score))
        around = sliding_window_view(np.pad(scores, 2, constant_values=-9), (5, 5))[rows, cols].reshape(
            -1, 25
        )
        unspecific = np.maximum(ridges_at(surface.scores, rows, cols) - self.usual_ridge, 0)
        ratios = ratios_of(around - unspecific[:, None], self.share)

        totals, cell_m = ratios.sum(axis=1), surface.cell_m
        shifts = ratios @ _STEPS / totals[:, None]
        apart = _STEPS - shifts[:, None]
        lies, covariances = np.zeros((len(rows), 4)), np.zeros((len(rows), 4, 4))
        lies[:, CENTRE] = (
            np.column_stack([cols + surface.centres.col, rows + surface.centres.row]) + shifts
        ) * cell_m
        spreads = (apart * (ratios / totals[:, None])[..., None]).mT @ apart + np.eye(2) / 12
        lies[:, SHAPE], covariances[:, SHAPE, SHAPE] = shape.mean, shape.covariance
        covariances[:, CENTRE, CENTRE] = spreads * cell_m**2
        masses_m2 = np.append(self._masses_m2, totals * cell_m**2)
        kept = np.argsort(-masses_m2)[:_MOST_PEAKS]
        self._masses_m2, self._lies = masses_m2[kept], np.vstack([self._lies, lies])[kept]
        self._covariances = np.vstack([self._covariances, covariances])[kept]
        self._polarities = np.append(self._polarities, np.full(len(rows), surface.polarity))[kept]

    def likelihood(self, newborn: Gaussian, newborn_per_m2: float) -> Likelihood:
        return Likelihood(
            self._lies,
            self._covariances,
            self._masses_m2,
            self._polarities,
            self._floor,
            newborn,
            newborn_per_m2,
        )

    @property
    def _least_score(self) -> float:
        return _LEAST_PEAK if len(self._masses_m2) < _MOST_PEAKS else TRUE_SCORES[0]

    def _floor(self, places_m: np.ndarray) -> np.ndarray:
        floors = np.ones(len(places_m))
        for (centres, cell_m), allowed in self._looked_at.items():
            cols, rows = np.rint(places_m / cell_m - (centres.col, centres.row)).astype(int).T
            within = (rows >= 0) & (rows < centres.height) & (cols >= 0) & (cols < centres.width)
            floors[within] = np.where(allowed[rows[within], cols[within]], _FLOOR, floors[within])
        return floors


def floor_everywhere(places_m: np.ndarray) -> np.ndarray:
    return np.full(len(places_m), _FLOOR)


def of_match(lie: Gaussian, mass_m2: float, newborn_per_m2: float) -> Likelihood:
    """The search that found it has paid for every scale and heading already, and rules out no other place."""
    return Likelihood(
        lie.mean[None],
        lie.covariance[None],
        np.array([mass_m2]),
        np.array([ANY_POLARITY]),
        lambda places_m: np.ones(len(places_m)),
        Gaussian(lie.mean[SHAPE], np.eye(2)),
        newborn_per_m2,
        pays_for_shape=False,
    )


def ratios_of(scores: np.ndarray, share: float) -> np.ndarray:
    """The likelihood ratio, less its floor, for scores of that share of a frame."""
    true = _TRUE_SHARES @ np.exp(-((_SCORES - TRUE_SCORES[:, None] * math.sqrt(share)) ** 2) / 2)
    chance = (1 - LOOK_ALIKE_SHARE) * np.exp(-(_SCORES**2) / 2)
    chance += LOOK_ALIKE_SHARE / LOOK_ALIKE_SIGMA * np.exp(-((_SCORES / LOOK_ALIKE_SIGMA) ** 2) / 2)
    return np.exp(np.interp(scores, _SCORES, np.log(true / chance)))
