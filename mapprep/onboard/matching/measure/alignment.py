"""Refining a candidate place into an exact alignment of frame and map."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from ...store.grid import Window
from ...store.reference import PixelLayer, ReferenceLevel
from ..descriptors import FINE_CELL_PX, Describer, Features
from ..fitting import Matches, fit_similarity, ransac
from ..geometry import similarity, transform, translation
from ..threads import together
from ..view import ALIGN_PX, Picture, PlaneMapping, View
from .patches import PatchScores, score_patches

SEARCH_RADIUS_CELLS = 8
INLIER_CELLS = 1.25
_FAR_RADIUS_CELLS, _FAR_INLIER_CELLS, _FAR_SAMPLES = 16, 2.0, 1024
_LEAST_MORE_AGREEING = 3
_PATCH_CELLS = 12
_SMALL_PATCH_CELLS = 8  # for frames that would otherwise give too few patches
_SURROUND_PX = 24
_MOST_PASSES = 3
_SETTLED_CELLS = 5.5  # well inside the search radius
_SETTLED_DISTORTION = 0.04  # a turn or scaling that leaves a patch nearly itself
_BORNE_DISTORTION = 0.08  # where most patches agree in spite of it, another pass moves them by about 0.3 px
_LEAST_HOMOGRAPHY_INLIERS = 14
_AMPLE_INLIERS = 22
_MOSTLY = 0.6
_HOMOGRAPHY_GAIN = 8.0  # in summed patch scores: more than its four extra freedoms gain by chance


@dataclass(frozen=True)
class Alignment:
    frame_to_plane: np.ndarray
    flatten: PlaneMapping | None  # applied to ground points before they are compared with that homography's
    inliers: Matches  # frame to plane; only patches that chose their shift unaided
    guided: Matches  # frame to plane; every patch with a peak near the alignment
    patches: int  # that were tried

    @property
    def is_partial(self) -> bool:
        return len(self.inliers) < _MOSTLY * self.patches

    @property
    def is_thin(self) -> bool:
        return len(self.inliers) < max(_AMPLE_INLIERS, 0.5 * len(self.guided))


class Aligner:
    """Aligns frames with one layer of one level."""

    def __init__(self, level: ReferenceLevel, layer: PixelLayer, describer: Describer) -> None:
        self._level, self._layer, self._describer = level, layer, describer
        self.gsd_m = (level.grid_of(layer) or level.grid).gsd_m
        self._zoom = round(level.grid.gsd_m / self.gsd_m)
        self._described: tuple[Window, Features] | None = None

    def align(
        self, picture: Picture, frame_to_plane: np.ndarray, flatten: PlaneMapping | None
    ) -> Alignment | None:
        for passes_left in reversed(range(_MOST_PASSES)):
            window, patches = self._scored(picture, frame_to_plane, flatten, SEARCH_RADIUS_CELLS)
            if patches is None:
                return None
            correction = _correction(patches, self._zoom)
            alignment = self._corrected(frame_to_plane, flatten, window, patches, correction)
            if alignment is None or not passes_left or self._is_settled(patches, correction, alignment):
                break
            frame_to_plane = alignment.frame_to_plane
        return alignment

    def reach_further(self, picture: Picture, alignment: Alignment) -> np.ndarray | None:
        """Frame to plane, if more patches agree on another perspective when looked for further off."""
        window, patches = self._scored(
            picture, alignment.frame_to_plane, alignment.flatten, _FAR_RADIUS_CELLS
        )
        if patches is None:
            return None
        free, tolerance = patches.free_matches, _FAR_INLIER_CELLS * self._zoom
        correction = ransac(free, tolerance, homography=True, samples=_FAR_SAMPLES)
        if correction is None:
            return None
        agreeing, before = (
            np.count_nonzero(free.errors(each) < tolerance) for each in (correction, np.eye(3))
        )
        if agreeing < before + _LEAST_MORE_AGREEING:
            return None
        to_plane = self._cells_to_plane(window)
        return to_plane @ correction @ np.linalg.inv(to_plane) @ alignment.frame_to_plane

    def features(self, picture: Picture, alignment: Alignment) -> tuple[Features, Features]:
        """The aligned frame's fine features, and the map's under and around it."""
        window = picture.window(alignment.frame_to_plane, self.gsd_m)
        view = picture.render(alignment.frame_to_plane, self.gsd_m, window, alignment.flatten)
        return self._describer.fine_frame(view), self._ground(window.padded(_SURROUND_PX), margin_px=0)

    def _scored(
        self, picture: Picture, frame_to_plane: np.ndarray, flatten: PlaneMapping | None, radius_cells: int
    ) -> tuple[Window, PatchScores | None]:
        window = picture.window(frame_to_plane, self.gsd_m)
        view = picture.render(frame_to_plane, self.gsd_m, window, flatten)
        ground, frame = together(
            lambda: self._ground(window.padded(radius_cells * FINE_CELL_PX)),
            lambda: self._describer.fine_frame(view),
        )
        small = np.count_nonzero(view.valid) < 40 * (_PATCH_CELLS * FINE_CELL_PX * self._zoom) ** 2
        side = (_SMALL_PATCH_CELLS if small else _PATCH_CELLS) * self._zoom
        return window, score_patches(frame, ground, side)

    def _cells_to_plane(self, window: Window) -> np.ndarray:
        corner_m = window.col * self.gsd_m, window.row * self.gsd_m
        return translation(*corner_m) @ similarity(scale=FINE_CELL_PX * self.gsd_m)

    def _is_settled(self, patches: PatchScores, correction: np.ndarray, alignment: Alignment) -> bool:
        shifts = transform(correction, patches.centres) - patches.centres
        distortion = math.hypot(*shifts.std(axis=0)) / math.hypot(*patches.centres.std(axis=0))
        is_near = np.linalg.norm(shifts, axis=1).max() < _SETTLED_CELLS * self._zoom
        return is_near and distortion < (_SETTLED_DISTORTION if alignment.is_thin else _BORNE_DISTORTION)

    def _corrected(
        self,
        frame_to_plane: np.ndarray,
        flatten: PlaneMapping | None,
        window: Window,
        patches: PatchScores,
        correction: np.ndarray,
    ) -> Alignment | None:
        to_plane = self._cells_to_plane(window)

        def in_frame(cells: np.ndarray) -> np.ndarray:
            points_m = transform(to_plane, cells)
            return transform(np.linalg.inv(frame_to_plane), flatten(points_m) if flatten else points_m)

        def frame_to_ground(matches: Matches) -> Matches:
            return Matches(in_frame(matches.source), transform(to_plane, matches.target), matches.weights)

        tolerance = INLIER_CELLS * self._zoom
        free, guided = patches.free_matches, patches.matches(correction, 1.2 * tolerance)
        if len(guided) < 4:
            return None
        return Alignment(
            to_plane @ correction @ np.linalg.inv(to_plane) @ frame_to_plane,
            flatten,
            frame_to_ground(free.select(free.errors(correction) < tolerance)),
            frame_to_ground(guided),
            len(patches.centres),
        )

    def _ground(self, window: Window, margin_px: int = ALIGN_PX) -> Features:
        """The map's fine features; described with a margin, as the next pass will want nearly the same."""
        if self._described is None or window.intersection(self._described[0]) != window:
            wider = window.padded(margin_px)
            self._described = wider, self._describer.fine_map(self._read(wider))
        wider, features = self._described
        rows, cols = (slice(s.start // FINE_CELL_PX, s.stop // FINE_CELL_PX) for s in window.slices_in(wider))
        uncertainty = None if features.uncertainty is None else features.uncertainty[rows, cols]
        return Features(features.values[:, rows, cols], features.valid[rows, cols], uncertainty)

    def _read(self, window: Window) -> View:
        on_level = window.scaled(1 / self._zoom)
        valid = self._level.read_mask(on_level).repeat(self._zoom, axis=0).repeat(self._zoom, axis=1)
        grey = self._level.read_grey(window, self._layer).astype(np.float32) / 255
        if valid.any() and not valid.all():  # a network must not see the edge of a hole
            mask = valid.astype(np.float32)
            nearby = (cv2.blur(grey * mask, (15, 15)) + 1e-3 * grey[valid].mean()) / (
                cv2.blur(mask, (15, 15)) + 1e-3
            )
            grey = np.where(valid, grey, nearby).astype(np.float32)
        return View(grey, valid)


def _correction(patches: PatchScores, zoom: int) -> np.ndarray:
    """A homography where the patches bear one out, else a similarity."""
    tolerance = INLIER_CELLS * zoom
    simple = patches.pooled_similarity()
    for _ in range(2):
        near = patches.matches(simple, 1.6 * tolerance)
        if len(near) >= 4:
            simple = fit_similarity(near.source, near.target, near.weights)
    free = patches.free_matches
    full = ransac(free, 1.2 * tolerance, homography=True, samples=64)
    if full is None or np.count_nonzero(free.errors(full) < tolerance) < _LEAST_HOMOGRAPHY_INLIERS:
        return simple
    largest_shift = np.linalg.norm(transform(full, patches.centres) - patches.centres, axis=1).max()
    gain = patches.at(full).sum() - patches.at(simple).sum()
    return full if gain > _HOMOGRAPHY_GAIN and largest_shift < 3 * patches.radius else simple
