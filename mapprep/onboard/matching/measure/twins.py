"""Whether a match holds across the frame, or only on one object that may have been built twice."""

import math

import cv2
import numpy as np

from ...store.descriptors.gradients import CELL_PX
from ...store.reference import ReferenceLevel
from ..correlation import correlate_within, discount_regularity
from ..descriptors import detrended_gradients
from ..geometry import transform
from ..view import View
from .alignment import Alignment
from .evidence import Parts

_AROUND_PX, _MATCH_BLUR_CELLS = 96, 2.5
_TILES = 9  # across the frame, and down
_OBJECTS = 4000
_SHARES = 0.06, 0.88  # of the tiles over imagery; an object that fills them all cannot be told from the place
# A tile's score, in standard deviations; fitted to true places in `benchmarks.pose` and to twins.
_MEAN_SCORES = np.array([0.5, 1.0, 1.5, 2.2, 3.0, 4.0, 5.5])  # where it matches, the faintest to the clearest
_CHANCE_SPREAD, _SPREAD_PER_SCORE, _DEGREES_OF_FREEDOM = 1.3, 0.4, 8
_LEAST_SHARE_KEPT = 0.3  # of the score inside any outline, by changed ground outside it
_KEPT = (_LEAST_SHARE_KEPT * _MEAN_SCORES[:, None] <= _MEAN_SCORES) & (_MEAN_SCORES[:, None] >= _MEAN_SCORES)


def _outlines() -> np.ndarray:
    """(tiles, objects): the tiles that rectangles of every place, size and turn would cover."""
    random, steps = np.random.default_rng(0), (np.arange(_TILES) + 0.5) / _TILES - 0.5
    middles = random.uniform(-0.5, 0.5, (_OBJECTS, 2)) @ [1, 1j]
    turns = np.exp(1j * random.uniform(0, math.pi, _OBJECTS))
    halves = random.uniform(0.12, 0.7, (2, _OBJECTS, 1))
    points = ((steps + 1j * steps[:, None]).ravel() - middles[:, None]) * turns[:, None]
    inside = (abs(points.real) < halves[0]) & (abs(points.imag) < halves[1])
    return np.ascontiguousarray(inside.T, np.float32)


_OUTLINES = _outlines()


def twin_log_odds(parts: Parts, alignment: Alignment) -> float:
    """How much better "one object matches, and nothing else" explains the evidence than "this is the place".

    At the true place the ground may have changed, so part of the frame may match far less than the rest.
    Tiles count by their detail: water or a bare field says nothing either way.
    """
    in_frame = transform(np.linalg.inv(alignment.frame_to_plane), parts.centres_m) / (
        1,
        alignment.picture.aspect,
    )
    tiles = np.clip((in_frame + 0.5) * _TILES, 0, _TILES - 1).astype(int) @ [1, _TILES]
    products, variances = (
        np.bincount(tiles, one.ravel(), _TILES**2) for one in (parts.products, parts.variances)
    )
    deviations = np.sqrt(variances)
    scores = products / np.maximum(deviations, 1e-9)
    means = np.outer(_MEAN_SCORES, deviations / deviations[deviations > 0].mean())
    gains = (_log_density(scores, means) - _log_density(scores, 0 * means)).astype(np.float32)

    shares = (deviations > 0).astype(np.float32) @ _OUTLINES / np.count_nonzero(deviations)
    inside = (gains @ _OUTLINES).compress((_SHARES[0] < shares) & (shares < _SHARES[1]), axis=1)
    whole = gains.sum(axis=1)
    (best_inside, inside), (best_outside, outside) = _scaled(inside), _scaled(whole[:, None] - inside)
    twin = _log_mean(best_inside + np.log(inside.mean(axis=0)))
    both = (_KEPT.T @ inside * outside).sum(axis=0) / _KEPT.sum()
    changed = _log_mean(best_inside + best_outside + np.log(both + 1e-30))
    return twin - _log_mean(np.array([changed, _log_mean(whole)]))


def half_turn_share(parts: Parts, level: ReferenceLevel) -> float:
    """How much of what matched is the same when turned half round. It is measured on the map alone, so a
    faint frame cannot hide it."""
    around, margin = View.of_map(level, parts.window.padded(_AROUND_PX)), _AROUND_PX // CELL_PX
    ground = detrended_gradients(around).values
    under = ground[:, margin:-margin, margin:-margin]
    matched = np.maximum(cv2.GaussianBlur(parts.products, (0, 0), _MATCH_BLUR_CELLS), 0) * (
        parts.variances > 0
    )
    template = discount_regularity(under) * matched
    reach = max(0, max(matched.shape) - margin)  # so that the middle of the turn may be anywhere in the frame
    turned = correlate_within(template[:, ::-1, ::-1], np.pad(ground, ((0, 0), (reach,) * 2, (reach,) * 2)))
    return float(turned.max() / max(np.vdot(template, under), 1e-9))


def grain_deg(parts: Parts, alignment: Alignment) -> float:
    """The direction, to a quarter turn, of the edges in what matches: a built thing's axis of symmetry."""
    view = alignment.picture.render(alignment.frame_to_plane, parts.gsd_m, parts.window, alignment.flatten)
    smooth = cv2.GaussianBlur(view.grey, (0, 0), 1.2)
    slopes = cv2.Scharr(smooth, cv2.CV_32F, 1, 0) + 1j * cv2.Scharr(smooth, cv2.CV_32F, 0, 1)
    weights = cv2.resize(np.maximum(cv2.blur(parts.products, (3, 3)), 0), parts.window.size_xy)
    squares = slopes * slopes
    return float(np.angle((weights * squares * squares / (abs(slopes) ** 3 + 1e-9)).sum(), deg=True)) / 4


def _log_density(scores: np.ndarray, means: np.ndarray) -> np.ndarray:
    variances = _CHANCE_SPREAD**2 + (_SPREAD_PER_SCORE * means) ** 2
    misfits = np.log1p((scores - means) ** 2 / variances / _DEGREES_OF_FREEDOM)
    return -((_DEGREES_OF_FREEDOM + 1) * misfits + np.log(variances)) / 2


def _scaled(logs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    best = logs.max(axis=0)
    return best, np.exp(logs - best)


def _log_mean(logs: np.ndarray) -> float:
    return float(logs.max() + np.log(np.exp(logs - logs.max()).mean()))
