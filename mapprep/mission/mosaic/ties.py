"""The points that overlapping frames share."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import cv2
import numpy as np
from scipy.spatial import KDTree

from mapprep.mission.mosaic.laying import Lay, Overhead
from mapprep.onboard.matching.fitting import Matches, ransac
from mapprep.onboard.store.grid import Window

TIE_WIDTH_PX = 240  # of a usual frame, as it is drawn for this

_PATCH_PX, _REACH_PX = 28, 28
_NEIGHBOUR_WIDTHS, _BACK_WIDTHS = 0.9, 0.35
_MOST_PARTNERS, _MOST_TRIED, _MOST_TIES, _LEAST_TIES = 4, 20, 9, 4
_LEAST_CORRELATION = 0.4
_TOLERANCE_PX = 2.0


@dataclass(frozen=True)
class Ties:
    """Between two frames. The axis of length two is that of the frames."""

    frames: tuple[int, int]
    points_m: np.ndarray  # (2, n, 2): where each puts the same ground
    means: np.ndarray  # (2, n) of the grey levels there
    deviations: np.ndarray  # (2, n)


def pairs_among(lays: Sequence[Lay]) -> Iterator[tuple[int, int]]:
    """Each frame with a few earlier ones: the nearest of each pass over its ground, and one further back."""
    centres_m = np.array([lay.centre_m for lay in lays])
    tree = KDTree(centres_m)
    for number, lay in enumerate(lays):
        near = np.sort(
            [n for n in tree.query_ball_point(lay.centre_m, _NEIGHBOUR_WIDTHS * lay.width_m) if n < number]
        )
        if not near.size:
            continue
        widths = np.linalg.norm(centres_m[near] - lay.centre_m, axis=1) / lay.width_m
        ends = [0, *np.flatnonzero(np.diff(near) > 1) + 1, len(near)]
        nearest = sorted(
            (start + widths[start:end].argmin() for start, end in pairwise(ends)), key=widths.__getitem__
        )
        chosen = dict.fromkeys([np.abs(widths - _BACK_WIDTHS).argmin(), *nearest])
        yield from ((int(near[index]), number) for index in list(chosen)[:_MOST_PARTNERS])


def ties_between(frames: tuple[int, int], first: Overhead, second: Overhead) -> Ties | None:
    """The two must be grey. None where they overlap too little, or too few patches agree."""
    if not (shared := first.window.intersection(second.window)):
        return None
    around = shared.padded(_REACH_PX)
    (greys, details, whole) = zip(*(_within(one, around) for one in (first, second)), strict=True)
    rows, cols = np.nonzero((whole[0] & whole[1])[:: _PATCH_PX // 2, :: _PATCH_PX // 2])
    corners = np.column_stack([cols, rows]) * (_PATCH_PX // 2)
    found = []
    for col, row in corners[
        np.unique(np.linspace(0, len(corners) - 1, min(_MOST_TRIED, len(corners))).astype(int))
    ].tolist():
        if min(col, row) < _REACH_PX:
            continue
        patch = details[0][row : row + _PATCH_PX, col : col + _PATCH_PX]
        searched = np.s_[
            row - _REACH_PX : row + _REACH_PX + _PATCH_PX, col - _REACH_PX : col + _REACH_PX + _PATCH_PX
        ]
        scores = cv2.matchTemplate(details[1][searched], patch, cv2.TM_CCOEFF_NORMED)
        _, score, _, (x, y) = cv2.minMaxLoc(scores)
        is_inside = 0 < x < scores.shape[1] - 1 and 0 < y < scores.shape[0] - 1
        other_col, other_row = col + x - _REACH_PX, row + y - _REACH_PX
        if score > _LEAST_CORRELATION and is_inside and whole[1][other_row, other_col]:
            fractions = _vertex(scores[y, x - 1 : x + 2]), _vertex(scores[y - 1 : y + 2, x])
            found.append((col, row, other_col + fractions[0], other_row + fractions[1], score))
    table = np.reshape(found, (-1, 5))
    matches = Matches(table[:, :2], table[:, 2:4], table[:, 4])
    if (model := ransac(matches, _TOLERANCE_PX, homography=False, samples=48)) is None:
        return None
    agreeing = np.flatnonzero(matches.errors(model) < _TOLERANCE_PX)
    if len(agreeing) < max(_LEAST_TIES, len(matches) / 3):
        return None
    kept = matches.select(agreeing[np.unique(np.linspace(0, len(agreeing) - 1, _MOST_TIES).astype(int))])
    corners_px = np.array([kept.source, kept.target])
    patches = np.array(
        [
            [grey[row : row + _PATCH_PX, col : col + _PATCH_PX] for col, row in np.rint(points).astype(int)]
            for grey, points in zip(greys, corners_px, strict=True)
        ]
    )
    points_m = (corners_px + (around.col, around.row) + _PATCH_PX / 2) * first.gsd_m
    return Ties(frames, points_m, patches.mean(axis=(2, 3)), patches.std(axis=(2, 3)))


def _within(view: Overhead, window: Window) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Its grey levels, their fine detail, and the corners from which a whole patch is seen."""
    grey, valid = np.zeros(window.shape, np.float32), np.zeros(window.shape, np.uint8)
    inside = window.intersection(view.window)
    assert inside
    grey[inside.slices_in(window)] = view.values[inside.slices_in(view.window)][..., 0]
    valid[inside.slices_in(window)] = view.weights[inside.slices_in(view.window)] > 0
    trend = cv2.blur(grey * valid, (15, 15)) / (cv2.blur(valid.astype(np.float32), (15, 15)) + 1e-6)
    square = np.ones((_PATCH_PX + 1,) * 2, np.uint8)
    whole = cv2.erode(valid, square, anchor=(0, 0), borderType=cv2.BORDER_CONSTANT, borderValue=(0,))
    return grey, cv2.GaussianBlur((grey - trend) * valid, (0, 0), 0.8), whole > 0


def _vertex(three: np.ndarray) -> float:
    return float((three[2] - three[0]) / (2 * (2 * three[1] - three[0] - three[2]) + 1e-9))
