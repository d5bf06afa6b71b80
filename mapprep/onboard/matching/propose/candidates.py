"""What every way of proposing places gives."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from ...errors import DamagedMapError
from ..fitting import Matches
from ..hints import Circle
from ..view import Picture
from .guesses import Guess


@dataclass(frozen=True)
class Candidate:
    """A place to measure, from a correlation, from keypoints or from a track."""

    picture: Picture
    frame_to_plane: np.ndarray
    score: float  # comparable within one search only
    keypoints: Matches | None = None  # frame to plane, where keypoints proposed the place
    guess: Guess | None = None  # in whose spread a correlation found it


@dataclass(frozen=True)
class SearchResult:
    candidates: list[Candidate]  # best first
    positions_tried: float  # for one polarity, on the level where candidates are checked
    damage: DamagedMapError | None = None  # which hid some of the area


class Search(Protocol):
    def search(self, picture: Picture, guesses: Sequence[Guess], prior: Circle | None) -> SearchResult: ...
