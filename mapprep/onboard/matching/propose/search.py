"""The coarse search: where on the map does the whole frame's descriptor map correlate best?"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice, product

import cv2
import numpy as np

from ...store.descriptors.gradients import CELL_PX
from ...store.grid import Window
from ..descriptors import Describer
from ..geometry import similarity, translation
from ..hints import Circle
from ..threads import in_halves, together
from ..view import Picture
from .candidates import Candidate, SearchResult
from .guesses import Guess, level_for
from .sheets import Reading, Sheet, Sheets, inside
from .templates import FrameCells, cells_of, template_side

_PEAKS_PER_GUESS = 6
_PEAK_RADIUS_CELLS = 3


@dataclass(frozen=True)
class _Templates:
    picture: Picture
    cells: FrameCells
    changes: list[np.ndarray]  # small turns and scalings
    guess: Guess
    positions_per_cell: float


class CoarseSearch:
    def __init__(self, sheets: Sheets, describer: Describer) -> None:
        self._sheets, self._describer, self._gsds_m = sheets, describer, sheets.gsds_m

    def cost_cells(self, guesses: Sequence[Guess], prior: Circle | None) -> float:
        """How many cells a search would pass over."""
        area_m2 = min(self._sheets.mapped_m2, (2 * prior.radius_m) ** 2 if prior else math.inf)
        levels = [level_for(guess.width_m, self._gsds_m, guess.spread) for guess in guesses]
        return sum(area_m2 / (CELL_PX * self._gsds_m[level]) ** 2 for level in levels)

    def search(
        self, pictures: Sequence[Picture], guesses: Sequence[Guess], prior: Circle | None
    ) -> SearchResult:
        groups: dict[tuple[int, int], list[tuple[Picture, Guess]]] = defaultdict(list)
        for picture, guess in product(pictures, guesses):
            level = level_for(guess.width_m, self._gsds_m, guess.spread)
            side = template_side(picture, guess.width_m / self._gsds_m[level])
            groups[level, side].append((picture, guess))
        candidates: list[Candidate] = []
        positions_tried, damage = 0.0, None
        for (level, side), views in groups.items():
            cell_m = CELL_PX * self._gsds_m[level]
            reach_m = max(guess.centre_offset_m for _, guess in views) + side * cell_m / 4
            area = prior and Circle(prior.centre_m, prior.radius_m + reach_m)
            group, readings = self._prepared(level, side, views, area)
            for centres, reading in readings:
                damage = reading.damage or damage
                if sheet := reading.sheet:
                    allowed = sheet.has_imagery & inside(area, centres, cell_m)
                    tasks = [(sheet, allowed, one, centres, cell_m, len(group) == 1) for one in group]
                    candidates += chain.from_iterable(in_halves(_peaks, tasks))
                    positions_tried += np.count_nonzero(allowed) * sum(
                        one.positions_per_cell for one in group
                    )
        candidates.sort(key=lambda candidate: -candidate.score)
        return SearchResult(candidates, positions_tried, damage)

    def _prepared(
        self, level: int, side: int, views: Sequence[tuple[Picture, Guess]], area: Circle | None
    ) -> tuple[list[_Templates], Iterator[tuple[Window, Reading]]]:
        """The views' templates, made while the first sheet is read; and the sheets, read in turn."""
        windows = list(self._sheets.windows(level, side, area))
        readings = (self._sheets.reading(level, side, centres, len(windows)) for centres in windows)
        first, group = together(
            lambda: list(islice(readings, 1)), lambda: [self._templates(*view, level) for view in views]
        )
        return group, zip(windows, chain(first, readings), strict=True)

    def _templates(self, picture: Picture, guess: Guess, level: int) -> _Templates:
        frame_to_ground, gsd_m = guess.frame_to_ground, self._gsds_m[level]
        changes = [
            similarity(turn_deg, scale)
            for turn_deg, scale in product(guess.spread.turns_deg, guess.spread.scales)
        ]
        cells = cells_of(picture, frame_to_ground, self._describer.coarse_frame, gsd_m)
        finer = gsd_m / self._gsds_m[level_for(guess.width_m, self._gsds_m)]
        return _Templates(picture, cells, changes, guess, len(changes) * finer**2)


def _peaks(
    sheet: Sheet, allowed: np.ndarray, templates: _Templates, centres: Window, cell_m: float, is_alone: bool
) -> list[Candidate]:
    values = templates.cells.templates(templates.changes, sheet.spectrum.side)
    parts = np.array_split(values, min(1 + is_alone, len(templates.changes)), axis=2)
    correlations, peaks = np.concatenate(in_halves(sheet.spectrum.correlate, [(part,) for part in parts])), []
    scores = correlations.max(axis=0) * allowed / sheet.deviation(correlations)
    for _ in range(_PEAKS_PER_GUESS):
        _, score, _, (col, row) = cv2.minMaxLoc(scores)
        if score <= 0:
            break
        change = templates.changes[int(correlations[:, row, col].argmax())]
        shift = translation((centres.col + col) * cell_m, (centres.row + row) * cell_m)
        peaks.append(
            Candidate(
                templates.picture,
                shift @ change @ templates.guess.frame_to_ground,
                score,
                guess=templates.guess,
            )
        )
        cv2.circle(scores, (col, row), _PEAK_RADIUS_CELLS, (0.0,), cv2.FILLED)
    return peaks
