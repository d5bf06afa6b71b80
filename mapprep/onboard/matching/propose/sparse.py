"""Proposing places from keypoints: LFE alone, or fused with EnvNet-Lite as in FIM-JFF.

The paper keeps a match only if it is far nearer than the second. On a map of another year hardly any true one
is, so here each keypoint's nearest few all vote for where the frame lies.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from ...errors import MapprepError
from ...store.descriptors import keypoints
from ...store.descriptors.envnet import fuse, sample_features
from ...store.grid import TILE_HEIGHT_PX, TILE_WIDTH_PX, Window
from ...store.reference import Keypoints, ReferenceLevel, ReferenceMap
from ..fitting import Matches, ransac
from ..geometry import transform
from ..hints import Circle
from ..networks import load_network
from ..view import COARSE_REACH_WIDTHS, Picture, View
from .candidates import Candidate, SearchResult
from .guesses import Guess, level_for

NEIGHBOURS = 4
_KMEANS_TREE = {"algorithm": 2, "branching": 32}  # FIM-JFF's
_BLOCK_PX = 2 * TILE_HEIGHT_PX, 2 * TILE_WIDTH_PX
_MOST_PER_BLOCK = 4 * 384
_VOTE_WIDTHS = 0.07  # how far a wrong heading, height or tilt scatters the true votes
_PLACES = 6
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
                "The fim-jff method needs EnvNet-Lite, which this map lacks. Build it with the day pipeline "
                "and package it with --keep keypoints, or choose another method."
            )
        self._indexes: dict[int, _Index | None] = {}

    def search(self, picture: Picture, guesses: Sequence[Guess], prior: Circle | None) -> SearchResult:
        gsds_m = [level.grid.gsd_m for level in self._levels]
        candidates, positions_tried = list[Candidate](), 0.0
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
                voters = _most_voted(matches, _VOTE_WIDTHS * guess.width_m)
                candidates += filter(None, (_consensus(picture, one, guess, gsds_m[level]) for one in voters))
        return SearchResult(sorted(candidates, key=lambda candidate: -candidate.score), positions_tried)

    def _index(self, number: int) -> _Index | None:
        if number not in self._indexes:
            level = self._levels[number]
            stored = level.read_keypoints(level.grid.window)
            is_enough = stored and (self._envnet is None or stored.fused is not None)
            parts = [stored] if stored and is_enough else list(self._detected_on(level))
            self._indexes[number] = None
            if sum(len(part.xy_px) for part in parts) >= NEIGHBOURS:
                cv2.setRNGSeed(0)  # the tree's centres are drawn at random
                flann = cv2.FlannBasedMatcher(dict(_KMEANS_TREE), {"checks": 256})
                flann.add([np.concatenate([self._descriptors(part) for part in parts])])
                flann.train()
                points_m = np.concatenate([part.xy_px for part in parts]) * level.grid.gsd_m
                self._indexes[number] = _Index(points_m, flann)
        return self._indexes[number]

    def _detected_on(self, level: ReferenceLevel) -> Iterator[Keypoints]:
        for row, col in level.grid.window.cells(*_BLOCK_PX):
            block = Window(row * _BLOCK_PX[0], col * _BLOCK_PX[1], *_BLOCK_PX)
            if level.read_mask(block).any():
                view = View.of_map(level, block.padded(keypoints.HALO_PX))
                searched = keypoints.searched_mask(view.valid, view.window, block)
                view = replace(view.with_holes_filled(keypoints.HALO_PX), valid=searched)
                yield self._detected(view, _MOST_PER_BLOCK)

    def _detected(self, view: View, most: int | None = None) -> Keypoints:
        found = keypoints.detect_lfe(np.rint(view.grey * 255).astype(np.uint8), view.valid)
        xy_px, lfe = found.xy_px[:most], found.lfe[:most]
        fused = fuse(lfe, sample_features(self._envnet(view.grey)[0], xy_px)) if self._envnet else None
        return Keypoints(xy_px + np.array([view.window.col, view.window.row]), lfe, fused)

    def _descriptors(self, found: Keypoints) -> np.ndarray:
        return np.asarray(found.fused if self._envnet else found.lfe, np.float32)

    def _matches(self, picture: Picture, guess: Guess, gsd_m: float, index: _Index) -> Matches:
        """From the guess's ground coordinates to the plane."""
        window = picture.window(guess.frame_to_ground, gsd_m, COARSE_REACH_WIDTHS)
        found = self._detected(picture.render(guess.frame_to_ground, gsd_m, window))
        nearest = index.flann.knnMatch(self._descriptors(found), k=NEIGHBOURS) if len(found.xy_px) else []
        pairs = [(one.queryIdx, one.trainIdx, rank) for row in nearest for rank, one in enumerate(row, 1)]
        of_frame, of_map, ranks = np.array(pairs, int).reshape(-1, 3).T
        return Matches(found.xy_px[of_frame] * gsd_m, index.points_m[of_map], 1 / np.sqrt(ranks))


def _most_voted(matches: Matches, reach_m: float) -> Iterator[Matches]:
    """For each of the likeliest places, the matches that put the frame near it."""
    if not len(matches):
        return
    shifts = (matches.target - matches.source) / reach_m
    shifts -= shifts.min(axis=0)
    cols, rows = shifts.astype(int).T
    votes = np.zeros((rows.max() + 1, cols.max() + 1), np.float32)
    np.add.at(votes, (rows, cols), matches.weights)
    # Some ground resembles every frame a little, so a place counts by how far it stands above its neighbours.
    votes = cv2.GaussianBlur(votes, (0, 0), 0.7) - cv2.GaussianBlur(votes, (0, 0), 3)
    for _ in range(_PLACES):
        place = cv2.minMaxLoc(votes)[3]
        cv2.circle(votes, place, 2, (-np.inf,), cv2.FILLED)
        near = matches.select(np.linalg.norm(shifts - 0.5 - place, axis=1) < 2)
        # A point with several orientations is one witness.
        yield near.select(np.unique(near.target, axis=0, return_index=True)[1])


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
