"""Refining a candidate place into an exact alignment of frame and map."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ...store.grid import Window
from ...store.reference import PixelLayer, ReferenceLevel
from ..descriptors import FINE_CELL_PX, Describer, Features
from ..fitting import Sightings, fit_similarity, ransac
from ..geometry import transform
from ..threads import together
from ..view import ALIGN_PX, Picture, PlaneMapping, View
from .patches import PatchScores, score_patches

SEARCH_RADIUS_CELLS = 8
INLIER_CELLS = 1.25
_PEAKS = 4
_PATCH_CELLS = 12
_SMALL_PATCH_CELLS = 8  # for frames that would otherwise give too few patches
_SURROUND_PX = 24
_MOST_PASSES = 3
_SETTLED_CELLS = 5.5  # well inside the search radius
_SETTLED_DISTORTION = 0.04  # a turn or scaling that leaves a patch nearly itself
_BORNE_DISTORTION = 0.08  # where most patches agree in spite of it, another pass moves them by about 0.3 px
_LEAST_HOMOGRAPHY_INLIERS = 14
_MOST_STRETCH = 4.0  # in a corner of a wide frame that is tilted 30 degrees more than it was drawn
_AMPLE_INLIERS = 22
_HOMOGRAPHY_GAIN = 8.0  # in summed patch scores: more than its four extra freedoms gain by chance


Flattening = Callable[[np.ndarray], PlaneMapping | None]  # for a frame that lies so on the plane


@dataclass(frozen=True)
class Alignment:
    picture: Picture  # in the polarity that fitted
    frame_to_plane: np.ndarray
    flatten: PlaneMapping | None  # applied to ground points before they are compared with that homography's
    inliers: int  # patches that chose its shift unaided
    patches: PatchScores  # of the last pass
    correction: np.ndarray  # that the last pass made, in its cells
    cells_to_plane: np.ndarray

    @property
    def support(self) -> float:
        """By all the patches together, in standard deviations. Chance, being fitted, gives about 5."""
        return float(self.patches.at(self.correction).sum()) / math.sqrt(len(self.patches.centres))

    def sightings(self) -> Sightings:
        centres, cell_m = self.patches.centres, self.cells_to_plane[0, 0]
        drawn_m = transform(self.cells_to_plane, centres)
        drawn_by = np.linalg.inv(_on_plane(self.correction, self.cells_to_plane)) @ self.frame_to_plane
        places, scores, blurs = self.patches.peaks(_PEAKS)
        return Sightings(
            transform(np.linalg.inv(drawn_by), self.flatten(drawn_m) if self.flatten else drawn_m),
            transform(self.cells_to_plane @ self.correction, centres),
            transform(self.cells_to_plane, places),
            scores,
            blurs * cell_m**2,
            cell_m,
        )


class Aligner:
    """Aligns frames with one layer of one level."""

    def __init__(self, level: ReferenceLevel, layer: PixelLayer, describer: Describer) -> None:
        self._level, self._layer, self._describer = level, layer, describer
        self.gsd_m = (level.grid_of(layer) or level.grid).gsd_m
        self._zoom = round(level.grid.gsd_m / self.gsd_m)
        self._described: tuple[Window, Features] | None = None

    def align(
        self, picture: Picture, frame_to_plane: np.ndarray, flattening: Flattening, least_support: float = 0.0
    ) -> Alignment | None:
        """Fine features depend on the polarity, so a picture in doubt of it is first tried in each.

        It gives up if the first pass has less support than asked for.
        """
        given, *negative = self._describer.polarities(picture)
        alignment = self._step(given, frame_to_plane, flattening)
        if alignment and negative and alignment.inliers < _LEAST_HOMOGRAPHY_INLIERS:
            other = self._step(negative[0], frame_to_plane, flattening)
            alignment = other if other and other.support > alignment.support else alignment
        if alignment and alignment.support < least_support:
            return None
        for _ in range(_MOST_PASSES - 1):
            if alignment and not self._is_settled(alignment):
                alignment = self._step(alignment.picture, alignment.frame_to_plane, flattening)
        return alignment

    def _step(self, picture: Picture, frame_to_plane: np.ndarray, flattening: Flattening) -> Alignment | None:
        flatten = flattening(frame_to_plane)
        view, patches = self._scored(picture, frame_to_plane, flatten)
        if patches is None:
            return None
        correction, to_plane = _correction(patches, self._zoom), view.cells_to_plane(FINE_CELL_PX)
        corrected = _on_plane(correction, to_plane) @ frame_to_plane
        inliers = np.count_nonzero(patches.free_matches.errors(correction) < INLIER_CELLS * self._zoom)
        return Alignment(picture, corrected, flatten, int(inliers), patches, correction, to_plane)

    def features(self, alignment: Alignment) -> tuple[Features, Features]:
        """The aligned frame's fine features, and the map's under and around it."""
        window = alignment.picture.window(alignment.frame_to_plane, self.gsd_m)
        view = alignment.picture.render(alignment.frame_to_plane, self.gsd_m, window, alignment.flatten)
        return self._describer.fine_frame(view), self._ground(window.padded(_SURROUND_PX), margin_px=0)

    def _scored(
        self, picture: Picture, frame_to_plane: np.ndarray, flatten: PlaneMapping | None
    ) -> tuple[View, PatchScores | None]:
        window = picture.window(frame_to_plane, self.gsd_m)

        def described() -> tuple[View, Features]:
            view = picture.render(frame_to_plane, self.gsd_m, window, flatten)
            return view, self._describer.fine_frame(view)

        around = window.padded(SEARCH_RADIUS_CELLS * FINE_CELL_PX)
        ground, drawn = together(lambda: self._ground(around), described)
        view, frame = drawn
        small = np.count_nonzero(view.valid) < 40 * (_PATCH_CELLS * FINE_CELL_PX * self._zoom) ** 2
        side = (_SMALL_PATCH_CELLS if small else _PATCH_CELLS) * self._zoom
        return view, score_patches(frame, ground, side)

    def _is_settled(self, alignment: Alignment) -> bool:
        centres = alignment.patches.centres
        shifts = transform(alignment.correction, centres) - centres
        distortion = math.hypot(*shifts.std(axis=0)) / math.hypot(*centres.std(axis=0))
        is_near = np.linalg.norm(shifts, axis=1).max() < _SETTLED_CELLS * self._zoom
        is_borne = alignment.inliers >= max(_AMPLE_INLIERS, 0.4 * len(centres))
        return is_near and distortion < (_BORNE_DISTORTION if is_borne else _SETTLED_DISTORTION)

    def _ground(self, window: Window, margin_px: int = ALIGN_PX) -> Features:
        """The map's fine features; described with a margin, as the next pass will want nearly the same."""
        if self._described is None or window.intersection(self._described[0]) != window:
            wider = window.padded(margin_px)
            view = View.of_map(self._level, wider, self._layer).with_holes_filled(15)
            self._described = wider, self._describer.fine_map(view)
        wider, features = self._described
        rows, cols = (slice(s.start // FINE_CELL_PX, s.stop // FINE_CELL_PX) for s in window.slices_in(wider))
        uncertainty = None if features.uncertainty is None else features.uncertainty[rows, cols]
        return Features(features.values[:, rows, cols], features.valid[rows, cols], uncertainty)


def _on_plane(correction: np.ndarray, cells_to_plane: np.ndarray) -> np.ndarray:
    return cells_to_plane @ correction @ np.linalg.inv(cells_to_plane)


def _correction(patches: PatchScores, zoom: int) -> np.ndarray:
    """A homography where the patches bear one out, else a similarity."""
    tolerance = INLIER_CELLS * zoom
    simple = patches.pooled_similarity()
    for _ in range(2):
        near = patches.matches(simple, 1.6 * tolerance)
        if len(near) >= 4:
            simple = fit_similarity(near.source, near.target, near.weights)
    free = patches.free_matches
    full = ransac(free, 1.2 * tolerance, homography=True, samples=96)
    if full is None or np.count_nonzero(free.errors(full) < tolerance) < _LEAST_HOMOGRAPHY_INLIERS:
        return simple
    gain = patches.at(full).sum() - patches.at(simple).sum()
    return full if gain > _HOMOGRAPHY_GAIN and _is_a_view(full, patches.centres) else simple


def _is_a_view(correction: np.ndarray, centres: np.ndarray) -> bool:
    """Whether a camera could see the ground so: nowhere folded over, collapsed or near the horizon."""
    areas = np.linalg.det(correction) / (centres @ correction[2, :2] + correction[2, 2]) ** 3
    return bool(areas.min() > _MOST_STRETCH**-2 and areas.max() < _MOST_STRETCH**2)
