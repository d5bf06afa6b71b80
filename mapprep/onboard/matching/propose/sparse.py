"""Proposing places from keypoints: LFE alone, or fused with EnvNet-Lite as in FIM-JFF."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from ...errors import MapprepError
from ...store.descriptors.envnet import fuse, sample_features
from ...store.descriptors.keypoints import detect_lfe
from ...store.reference import ReferenceMap
from ..fitting import Matches, ransac
from ..geometry import transform
from ..hints import Circle
from ..networks import load_network
from ..view import COARSE_REACH_WIDTHS, Picture
from .candidates import Candidate, SearchResult
from .guesses import Guess, level_for

RATIO = 0.64  # FIM-JFF's values, like the branching below
_KMEANS_TREE = {"algorithm": 2, "branching": 32}
_TOLERANCE_PX = 4.0
_LEAST_INLIERS = 4
_SCALES = 0.4, 2.5  # of a proposed place against the guess


@dataclass(frozen=True)
class _Index:
    points_m: np.ndarray
    flann: cv2.FlannBasedMatcher


class KeypointSearch:
    def __init__(self, reference: ReferenceMap, fused: bool) -> None:
        self._levels = reference.levels
        self._envnet = load_network(reference, "envnet") if fused else None
        if fused and self._envnet is None:
            raise MapprepError(
                "The fim-jff method needs EnvNet-Lite descriptors, which this map lacks. "
                "Build it with the day pipeline, or choose another method."
            )
        self._indexes: dict[int, _Index | None] = {}

    def search(
        self, pictures: Sequence[Picture], guesses: Sequence[Guess], prior: Circle | None
    ) -> SearchResult:
        picture = pictures[0]  # keypoints were made for daylight
        gsds_m = [level.grid.gsd_m for level in self._levels]
        if self._envnet is None:  # LFE alone is the same at every turn
            guesses = list({(guess.width_m, guess.attitude.pitch_deg): guess for guess in guesses}.values())
        candidates, positions_tried = [], 0.0
        for guess in guesses:
            level = level_for(guess.width_m, gsds_m)
            if index := self._index(level):
                positions_tried += self._levels[level].grid.height_px * self._levels[level].grid.width_px
                matches = self._matches(picture, guess, gsds_m[level], index)
                if prior:
                    reach_m = prior.radius_m + guess.centre_offset_m + guess.width_m
                    matches = matches.select(
                        np.linalg.norm(matches.target - prior.centre_m, axis=1) < reach_m
                    )
                if candidate := _consensus(picture, matches, guess, gsds_m[level]):
                    candidates.append(candidate)
        return SearchResult(sorted(candidates, key=lambda candidate: -candidate.score), positions_tried)

    def _index(self, level: int) -> _Index | None:
        if level not in self._indexes:
            grid = self._levels[level].grid
            keypoints = self._levels[level].read_keypoints(grid.window)
            descriptors = keypoints.lfe if self._envnet is None else keypoints.fused
            self._indexes[level] = None
            if descriptors is not None and len(descriptors) >= 2:
                cv2.setRNGSeed(0)  # the tree's centres are drawn at random
                flann = cv2.FlannBasedMatcher(dict(_KMEANS_TREE), {"checks": 128})
                flann.add([descriptors.astype(np.float32)])
                flann.train()
                self._indexes[level] = _Index(keypoints.xy_px * grid.gsd_m, flann)
        return self._indexes[level]

    def _matches(self, picture: Picture, guess: Guess, gsd_m: float, index: _Index) -> Matches:
        """From the guess's ground coordinates to the plane."""
        window = picture.window(guess.frame_to_ground, gsd_m, COARSE_REACH_WIDTHS)
        view = picture.render(guess.frame_to_ground, gsd_m, window)
        keypoints = detect_lfe(np.rint(view.grey * 255).astype(np.uint8), view.valid)
        descriptors = keypoints.lfe.astype(np.float32)
        if self._envnet and len(descriptors):
            descriptors = fuse(keypoints.lfe, sample_features(self._envnet(view.grey)[0], keypoints.xy_px))
        pairs = index.flann.knnMatch(descriptors, k=2) if len(descriptors) else []
        good = [(best, second) for best, second in pairs if best.distance < RATIO * second.distance]
        source_m = (keypoints.xy_px[[best.queryIdx for best, _ in good]] + (window.col, window.row)) * gsd_m
        target_m = index.points_m[[best.trainIdx for best, _ in good]]
        weights = np.array([1 - best.distance / second.distance for best, second in good])
        # A point with several orientations is one witness.
        return Matches(source_m, target_m, weights).select(np.unique(target_m, axis=0, return_index=True)[1])


def _consensus(picture: Picture, matches: Matches, guess: Guess, gsd_m: float) -> Candidate | None:
    model = ransac(matches, _TOLERANCE_PX * gsd_m, homography=False)
    if model is None or not _SCALES[0] < np.hypot(*model[0, :2]) < _SCALES[1]:
        return None
    inliers = matches.select(matches.errors(model) < _TOLERANCE_PX * gsd_m)
    if len(inliers) < _LEAST_INLIERS:
        return None
    in_frame = transform(np.linalg.inv(guess.frame_to_ground), inliers.source)
    return Candidate(
        picture,
        model @ guess.frame_to_ground,
        len(inliers),
        Matches(in_frame, inliers.target, inliers.weights),
    )
