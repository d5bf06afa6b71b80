"""Fitting the model under every hypothesis, and weighing each by how well it explains the frame."""

import math
from dataclasses import dataclass

import numpy as np

from ..measure.survey import Survey
from . import model
from .hypotheses import Hypotheses

_MOST_STEPS = 12
_SETTLED_GAIN = 0.05  # in log probability, like the next
_HOPELESS = 14.0
_LARGEST_STEPS = np.array([np.inf, np.inf, 0.4, 20, 15, 15, 0.3, np.inf, np.inf, 0.25, 0.25])
_LINEAR_SIZE = 0.04  # of those


@dataclass(frozen=True)
class Solutions:
    """One for each hypothesis."""

    chances: np.ndarray  # (k,), summing to one
    unknowns: np.ndarray  # (k, UNKNOWNS)
    cameras: np.ndarray  # (k, 3): metres east and south, and the height's logarithm
    covariances: np.ndarray  # (k, 3, 3) of those
    misfit: float  # of the likeliest, from the survey and its priors together, in standard deviations


def solve(seen: Survey, hypotheses: Hypotheses, depth_below_m: float) -> Solutions:
    """Gauss-Newton on all hypotheses at once, each from the likelier start; weighed by Laplace's method."""
    count, observed = len(hypotheses.chances), np.append(seen.points_m, hypotheses.log_height)
    whitening = np.eye(len(observed))
    whitening[:-1, :-1] = np.linalg.inv(np.linalg.cholesky(seen.covariance_m2)).T
    noises = np.column_stack([*[hypotheses.survey_sigmas] * seen.points_m.size, hypotheses.log_height_sigmas])
    log_priors = (
        np.log(hypotheses.chances) - np.log(noises).sum(axis=1) - np.log(hypotheses.sigmas).sum(axis=1)
    )

    starts = np.array([hypotheses.means, hypotheses.as_seen])
    predicted, slopes = model.linearize(starts, seen.anchors, depth_below_m)
    misses = ((observed - predicted) @ whitening)[:, None] / noises
    strays = (hypotheses.means - starts)[:, None] / hypotheses.sigmas
    likelier = ((misses**2).sum(axis=2) + (strays**2).sum(axis=2)).argmin(axis=0)
    unknowns, predicted, slopes = starts[likelier], predicted[likelier], slopes[likelier]

    log_chances, squares = np.full(count, -np.inf), np.zeros(count)
    cameras, covariances = np.zeros((count, 3)), np.zeros((count, 3, 3))
    active = np.arange(count)
    for steps_done in range(_MOST_STEPS):
        now = unknowns[active]
        if steps_done:
            predicted, slopes = model.linearize(now, seen.anchors, depth_below_m)
        misses = (observed - predicted) @ whitening / noises[active]
        rows = slopes @ whitening / noises[active, None]
        precisions, strays = hypotheses.sigmas[active] ** -2, hypotheses.means - now
        information = rows @ rows.swapaxes(1, 2) + precisions[:, None] * np.eye(model.UNKNOWNS)
        pull = rows @ misses[..., None] + (precisions * strays)[..., None]
        moves = slopes[..., model.CAMERA]
        solved = np.linalg.solve(information, np.concatenate([pull, moves], axis=2))
        step = solved[..., 0]

        gains = (step * pull[..., 0]).sum(axis=1) / 2
        misfits = ((misses**2).sum(axis=1) + (precisions * strays**2).sum(axis=1)) / 2
        sizes = np.abs(step / _LARGEST_STEPS).max(axis=1)
        is_settled = (sizes < _LINEAR_SIZE) | (gains < _SETTLED_GAIN)  # this step needs no checking
        misfits -= gains * is_settled
        squares[active] = 2 * misfits
        log_chances[active] = log_priors[active] - misfits - np.linalg.slogdet(information)[1] / 2
        step /= np.maximum(sizes, 1)[:, None]
        cameras[active] = predicted[:, model.CAMERA] + (step[:, None] @ moves)[:, 0] * is_settled[:, None]
        covariances[active] = moves.swapaxes(1, 2) @ solved[..., 1:]
        unknowns[active] += step
        has_hope = log_chances[active] + 2 * gains > log_chances.max() - _HOPELESS
        if not (active := active[has_hope & ~is_settled]).size:
            break
    chances = np.exp(log_chances - log_chances.max())
    misfit = math.sqrt(max(0, squares[chances.argmax()]))
    return Solutions(chances / chances.sum(), unknowns, cameras, covariances, misfit)
