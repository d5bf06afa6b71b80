"""Making overlapping frames agree, in place and in brightness, by least squares over the whole flight."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve

from mapprep.mission.mosaic.laying import Lay, radii_in
from mapprep.mission.mosaic.ties import TIE_WIDTH_PX, Ties
from mapprep.onboard.matching.geometry import similarity, translation

_ROUNDS = 4
_TIE_SIGMA_WIDTHS = 0.7 / TIE_WIDTH_PX
# How far a frame may be changed, in its widths: scale and turn, two shears, and two of perspective.
_SHAPE_SIGMAS = 0.02, 0.02, 0.005, 0.005, 0.015, 0.015
_LOG_GAIN_SIGMA, _LOG_RATIO_SIGMA = 0.5, 0.15
_OFFSET_SIGMA, _LEVEL_SIGMA = 0.3, 0.01  # of the whole range of grey


def refined(lays: Sequence[Lay], ties: Sequence[Ties]) -> list[Lay]:
    """Each frame's fix holds it to the map, so the mosaic cannot drift as a chain of frames would."""
    if not ties:
        return list(lays)
    centres_m, widths_m = np.array([lay.centre_m for lay in lays]), np.array([lay.width_m for lay in lays])
    frames, points_m = _frames_of(ties), np.concatenate([one.points_m for one in ties], axis=1)
    u, v = np.moveaxis((points_m - centres_m[frames]) / widths_m[frames, None], 2, 0)
    zero, one = 0 * u, 0 * u + 1
    # (2 frames, ties, east and south, unknowns)
    moves = np.array(
        [[one, zero, u, -v, u, v, u * u, u * v], [zero, one, v, u, -v, u, u * v, v * v]]
    ).transpose(2, 3, 0, 1)
    usual_m = float(np.median(widths_m))
    moves *= widths_m[frames, None, None] / usual_m
    sigmas = np.array([[*[lay.fix.sigma_m / lay.width_m] * 2, *_SHAPE_SIGMAS] for lay in lays])
    design = _differences(frames.repeat(2, axis=1), moves.reshape(2, -1, 8), len(lays))
    changes = _solved(
        design, (points_m[1] - points_m[0]).ravel() / usual_m, _TIE_SIGMA_WIDTHS, sigmas.ravel()
    )
    return [_changed(lay, *change) for lay, change in zip(lays, changes.reshape(-1, 8), strict=True)]


def equally_exposed(lays: Sequence[Lay], ties: Sequence[Ties]) -> list[Lay]:
    """For photos, whose black is always black."""
    gains = _gains(len(lays), ties, [one.means for one in ties]).tolist()
    return [replace(lay, gain=gain) for lay, gain in zip(lays, gains, strict=True)]


def evened(lays: Sequence[Lay], ties: Sequence[Ties]) -> list[Lay]:
    """A thermal camera's gain and level drift, and its lens warms or cools the picture's corners."""
    if not ties:
        return list(lays)
    frames, means = _frames_of(ties), np.concatenate([one.means for one in ties], axis=1)
    gains = _gains(len(lays), ties, [one.deviations for one in ties])
    design = _differences(frames, np.ones((*frames.shape, 1)), len(lays))
    squares = np.concatenate(
        [
            [radii_in(lays[n], points_m) ** 2 for n, points_m in zip(one.frames, one.points_m, strict=True)]
            for one in ties
        ],
        axis=1,
    )
    levels = gains[frames] * (means - 0.5)
    design = sparse.hstack([design, (squares[0] - squares[1])[:, None]], "csr")
    *offsets, vignetting = _solved(
        design, levels[1] - levels[0], _LEVEL_SIGMA, np.full(len(lays) + 1, _OFFSET_SIGMA)
    ).tolist()
    return [
        replace(lay, gain=gain, offset=offset + 0.5 * (1 - gain), vignetting=vignetting)
        for lay, gain, offset in zip(lays, gains.tolist(), offsets, strict=True)
    ]


def _gains(count: int, ties: Sequence[Ties], sizes: Sequence[np.ndarray]) -> np.ndarray:
    """For each frame, so that these (2, n) sizes become alike in both."""
    if not ties:
        return np.ones(count)
    frames, logs = _frames_of(ties), np.log(np.concatenate(sizes, axis=1) + 1e-4)
    design = _differences(frames, np.ones((*frames.shape, 1)), count)
    return np.exp(_solved(design, logs[1] - logs[0], _LOG_RATIO_SIGMA, np.full(count, _LOG_GAIN_SIGMA)))


def _frames_of(ties: Sequence[Ties]) -> np.ndarray:
    """(2, n)."""
    return np.repeat([one.frames for one in ties], [one.means.shape[1] for one in ties], axis=0).T


def _differences(frames: np.ndarray, effects: np.ndarray, count: int) -> sparse.csr_array:
    """A row for each measurement: the (2, n, unknowns) effects of its first frame, less its second's."""
    _, rows, unknowns = effects.shape
    columns = frames.T[..., None] * unknowns + np.arange(unknowns)
    values = effects.swapaxes(0, 1) * [[1], [-1]]
    starts = np.arange(rows + 1) * 2 * unknowns
    return sparse.csr_array((values.ravel(), columns.ravel(), starts), shape=(rows, count * unknowns))


def _solved(
    design: sparse.csr_array, wanted: np.ndarray, sigma: float, prior_sigmas: np.ndarray
) -> np.ndarray:
    """Ties on trees, roofs and moving things fit no answer, so each round trusts those that miss less."""
    weights = np.ones(len(wanted))
    for _ in range(_ROUNDS):
        weighed = design.T @ sparse.diags_array(weights / sigma**2)
        unknowns = spsolve(
            (weighed @ design + sparse.diags_array(prior_sigmas**-2)).tocsc(), weighed @ wanted
        )
        weights = 1 / (1 + ((design @ unknowns - wanted) / (2 * sigma)) ** 2)
    return unknowns


def _changed(lay: Lay, east: float, south: float, *shape: float) -> Lay:
    scale, turn, stretch, shear, per_east, per_south = shape
    change = np.array(
        [
            [1 + scale + stretch, shear - turn, east],
            [shear + turn, 1 + scale - stretch, south],
            [-per_east, -per_south, 1],
        ]
    )
    from_widths = translation(*lay.centre_m) @ similarity(scale=lay.width_m)
    return replace(lay, to_plane=from_widths @ change @ np.linalg.inv(from_widths) @ lay.to_plane)
