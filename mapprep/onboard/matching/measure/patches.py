"""Fine matching: how well each small patch of a rectified frame fits the map at each nearby shift.

Coordinates here are in fine cells, from the corner of the frame's view.
"""

from dataclasses import dataclass
from functools import cached_property, partial

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ..correlation import correlate_patches
from ..descriptors import Features
from ..fitting import Matches
from ..geometry import similarity, transform, translation
from ..threads import shares, side_by_side

_LEAST_VALID_SHARE = 0.6
_BREADTH_TO_VARIANCE = 0.25  # a peak is placed far better than it is broad
_POOLED_STEPS = np.arange(-3, 4)


@dataclass(frozen=True)
class PatchScores:
    """Patches do not overlap, so each is a witness of its own."""

    centres: np.ndarray  # (n, 2) x, y
    surfaces: np.ndarray  # (n, 2r + 1, 2r + 1), in standard deviations of each patch's own surface
    certainty: np.ndarray  # (n,): exp(-learned uncertainty), or ones

    @property
    def radius(self) -> int:
        return self.surfaces.shape[1] // 2

    def at(self, models: np.ndarray) -> np.ndarray:
        """Each patch's score where a model puts it, zero beyond its surface: (..., 3, 3) -> (..., n)."""
        positions = transform(models, self.centres) - self.centres + self.radius + 1
        padded = self._padded[:, self.radius - 1 :, self.radius - 1 :]
        positions = np.fmin(np.fmax(positions, 0), 2 * self.radius + 2)
        first = positions.astype(int)
        (x, y), (dx, dy) = np.moveaxis(first, -1, 0), np.moveaxis(positions - first, -1, 0)
        patch = np.arange(len(self.centres))
        above = padded[patch, y, x] * (1 - dx) + padded[patch, y, x + 1] * dx
        below = padded[patch, y + 1, x] * (1 - dx) + padded[patch, y + 1, x + 1] * dx
        return above * (1 - dy) + below * dy

    def pooled_similarity(self) -> np.ndarray:
        """The small turn, scaling and shift that suits all patches together.

        It finds the alignment of a faint frame, in which few patches would pick the right shift alone.
        """
        origin = self.centres.mean(axis=0)
        arms = self.centres - origin
        step = 0.25 * self.radius / (np.linalg.norm(arms, axis=1).max() + 1)
        changes = (np.exp(1j * step * _POOLED_STEPS)[:, None] * (1 + step * _POOLED_STEPS)).ravel()
        moves = ((changes[:, None] - 1) * (arms @ [1, 1j])).view(float).reshape(len(changes), -1, 2)
        reach = self.radius // 2
        around = sliding_window_view(self._padded, (2 * reach + 1,) * 2, axis=(1, 2))
        first = np.rint(moves).astype(int) + 2 * self.radius - reach
        totals = around[np.arange(len(arms)), first[..., 1], first[..., 0]].sum(axis=1)
        change, row, col = np.unravel_index(totals.argmax(), totals.shape)
        best = similarity(float(np.angle(changes[change], deg=True)), abs(changes[change]))
        return translation(*(origin + np.array([col, row]) - reach)) @ best @ translation(*-origin)

    @cached_property
    def free_matches(self) -> Matches:
        return self.matches()

    def matches(self, near: np.ndarray | None = None, within: float = 0.0) -> Matches:
        """Each patch's best shift, to a fraction of a cell; only `within` cells of `near`, if given."""
        count, side, _ = self.surfaces.shape
        patch, scores = np.arange(count), self.surfaces
        if near is not None:
            x, y = (transform(near, self.centres) - self.centres + self.radius).T[..., None, None]
            rows, cols = np.ogrid[:side, :side]
            scores = np.where((cols - x) ** 2 <= within**2 - (rows - y) ** 2, scores, -np.inf)
        row, col = np.unravel_index(scores.reshape(count, -1).argmax(axis=1), (side, side))
        peak = scores[patch, row, col]
        padded = self._walled
        before = np.stack([padded[patch, row + 1, col], padded[patch, row, col + 1]], axis=1)
        after = np.stack([padded[patch, row + 1, col + 2], padded[patch, row + 2, col + 1]], axis=1)
        kept = (np.maximum(before, after).max(axis=1) < peak) & (peak > 0)
        before, after, peak = before[kept], after[kept], peak[kept]
        fraction = (after - before) / (2 * (2 * peak[:, None] - before - after))
        shifts = np.stack([col, row], axis=1)[kept] - self.radius + fraction
        return Matches(self.centres[kept], self.centres[kept] + shifts, peak**2 * self.certainty[kept])

    def peaks(self, count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each patch's best peaks: places (n, count, 2), scores (n, count), covariances (2, 2, n, count)."""
        patches, side, _ = self.surfaces.shape
        highest = cv2.dilate(self._walled.reshape(-1, side + 2), np.ones((3, 3), np.uint8))
        is_peak = self.surfaces == highest.reshape(self._walled.shape)[:, 1:-1, 1:-1]
        scores = np.where(is_peak, self.surfaces, -np.inf).reshape(patches, -1)
        best = np.argpartition(-scores, count, axis=1)[:, :count]
        row, col = (index.clip(1, side - 2) for index in np.unravel_index(best, (side, side)))
        squares = sliding_window_view(self.surfaces, (3, 3), axis=(1, 2))
        around = squares[np.arange(patches)[:, None], row - 1, col - 1].transpose(2, 3, 0, 1).astype(float)
        (up_left, up, up_right), (left, peak, right), (down_left, down, down_right) = around
        xx, yy = np.maximum([2 * peak - left - right, 2 * peak - up - down], 1e-3)
        most_xy = 0.9 * np.sqrt(xx * yy)
        xy = np.clip((up_right + down_left - up_left - down_right) / 4, -most_xy, most_xy)
        breadth = np.array([[yy, -xy], [-xy, xx]]) / (xx * yy - xy**2)
        fraction = np.einsum("ijnk,jnk->nki", breadth, np.array([right - left, down - up]) / 2).clip(-1, 1)
        places = self.centres[:, None] + np.stack([col, row], axis=2) - self.radius + fraction
        return places, np.take_along_axis(scores, best, axis=1), breadth * _BREADTH_TO_VARIANCE

    @cached_property
    def _padded(self) -> np.ndarray:
        return np.pad(self.surfaces, ((0, 0), (self.radius,) * 2, (self.radius,) * 2))

    @cached_property
    def _walled(self) -> np.ndarray:
        """Beyond the edge a surface may rise further, so a best shift there is no peak."""
        return np.pad(self.surfaces, ((0, 0), (1, 1), (1, 1)), constant_values=np.inf)


def certainty_of(uncertainty: np.ndarray) -> np.ndarray:
    return np.exp(-uncertainty)


def score_patches(frame: Features, ground: Features, side: int) -> PatchScores | None:
    """`ground` is the map under the frame's view, with the search radius added on every side."""
    radius = (ground.valid.shape[0] - frame.valid.shape[0]) // 2
    both_valid = frame.valid & ground.valid[radius:-radius, radius:-radius]
    first_row, first_col = (size % side // 2 for size in frame.valid.shape)

    def cut(values: np.ndarray, size: int) -> np.ndarray:
        """(h, w, ...) -> (patch rows, patch columns, size, size, ...)."""
        squares = sliding_window_view(values, (size, size), axis=(0, 1))[first_row::side, first_col::side]
        return np.moveaxis(squares, (-2, -1), (2, 3))

    rows, cols = np.nonzero(cut(both_valid, side).mean(axis=(2, 3)) >= _LEAST_VALID_SHARE)
    if len(rows) < 4:
        return None
    templates, windows = (
        cut(np.ascontiguousarray(features.values.transpose(1, 2, 0)), size)[rows, cols]
        for features, size in ((frame, side), (ground, side + 2 * radius))
    )
    energy = cv2.blur(ground.energy, (side, side), anchor=(0, 0))
    energy = cut(energy, side + 2 * radius)[rows, cols, : 2 * radius + 1, : 2 * radius + 1]
    parts = [partial(correlate_patches, *one) for one in zip(shares(templates), shares(windows), strict=True)]
    surfaces = np.concatenate(side_by_side(parts)) / np.sqrt(np.maximum(energy, 0) + 1e-3)
    surfaces -= surfaces.mean(axis=(1, 2), keepdims=True)
    surfaces /= surfaces.std(axis=(1, 2), keepdims=True) + 1e-6

    certainty = np.ones(len(rows))
    if frame.uncertainty is not None and ground.uncertainty is not None:
        uncertainty = (frame.uncertainty + ground.uncertainty[radius:-radius, radius:-radius]) / 2
        certainty = certainty_of(cut(uncertainty, side)[rows, cols].mean(axis=(1, 2)))
    centres = np.stack([first_col + side * (cols + 0.5), first_row + side * (rows + 0.5)], axis=1)
    return PatchScores(centres, surfaces, certainty)
