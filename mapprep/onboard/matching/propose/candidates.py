"""What every way of proposing places gives."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import cv2
import numpy as np

from ...errors import DamagedMapError
from ...store.grid import Window
from ..fitting import Matches
from ..geometry import translation
from ..hints import Circle
from ..view import Picture
from .guesses import Guess

_PEAKS_PER_GUESS = 6
_PEAK_RADIUS_CELLS = 3


@dataclass(frozen=True)
class Candidate:
    """A place to measure, from a correlation, from keypoints or from a track."""

    picture: Picture  # in the polarity that fitted
    frame_to_plane: np.ndarray
    score: float  # comparable within one search only
    keypoints: Matches | None = None  # frame to plane, where keypoints proposed the place
    guess: Guess | None = None  # in whose spread a correlation found it


@dataclass(frozen=True)
class SearchResult:
    candidates: list[Candidate]  # best first
    positions_tried: float  # counted on the level where candidates are checked
    damage: DamagedMapError | None = None  # which hid some of the area


class Search(Protocol):
    def search(
        self, pictures: Sequence[Picture], guesses: Sequence[Guess], prior: Circle | None
    ) -> SearchResult: ...


@dataclass(frozen=True)
class ScoreSurface:
    """How well one guess fits with the image's centre at each cell corner of one sheet of the map."""

    picture: Picture
    guess: Guess
    centres: Window  # in cells from the plane's origin
    cell_m: float
    correlations: np.ndarray  # (steps, h, w), for each turn and scale of the guess's spread
    deviation: np.ndarray  # (h, w): of those correlations by chance
    allowed: np.ndarray  # (h, w) bool: over imagery, and inside the area asked for
    frame_to_ground: Sequence[np.ndarray]  # for each step, with the image's centre at the origin

    @property
    def scores(self) -> np.ndarray:
        """(h, w): the best step's, in standard deviations; zero where not allowed."""
        return self.correlations.max(axis=0) * self.allowed / self.deviation

    def peaks(self) -> list[Candidate]:
        scores, peaks = self.scores, []
        for _ in range(_PEAKS_PER_GUESS):
            _, score, _, (col, row) = cv2.minMaxLoc(scores)
            if score <= 0:
                break
            frame_to_ground = self.frame_to_ground[int(self.correlations[:, row, col].argmax())]
            shift = translation(
                (self.centres.col + col) * self.cell_m, (self.centres.row + row) * self.cell_m
            )
            peaks.append(Candidate(self.picture, shift @ frame_to_ground, score, guess=self.guess))
            cv2.circle(scores, (col, row), _PEAK_RADIUS_CELLS, (0.0,), cv2.FILLED)
        return peaks
