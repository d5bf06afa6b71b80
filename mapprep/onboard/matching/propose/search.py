"""The coarse search: where on the map does the whole frame's descriptor map correlate best?"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice, product

import cv2
import numpy as np

from ...store.descriptors.gradients import CELL_PX
from ...store.grid import Window
from ..descriptors import Describer
from ..geometry import similarity, translation
from ..hints import Circle
from ..threads import shares, side_by_side
from ..view import Picture
from .candidates import Candidate, SearchResult
from .guesses import Guess, level_for
from .sheets import Sheet, SheetReading, Sheets, band_for, inside
from .templates import cells_of, template_side

_PEAKS_PER_GUESS = 6
_PEAK_RADIUS_CELLS = 3


@dataclass(frozen=True)
class _Templates:
    picture: Picture
    changes: list[np.ndarray]  # small turns and scalings
    spectra: np.ndarray  # (frequencies, 2, changes, channels)
    guess: Guess


class CoarseSearch:
    def __init__(self, sheets: Sheets, describer: Describer) -> None:
        self._sheets, self._describer, self._gsds_m = sheets, describer, sheets.gsds_m

    def cost_cells(self, guesses: Sequence[Guess], prior: Circle | None) -> float:
        """How many cells a search would pass over."""
        area_m2 = min(self._sheets.mapped_m2, (2 * prior.radius_m) ** 2 if prior else math.inf)
        levels = [level_for(guess.width_m, self._gsds_m, guess.spread) for guess in guesses]
        return sum(area_m2 / (CELL_PX * self._gsds_m[level]) ** 2 for level in levels)

    def search(self, picture: Picture, guesses: Sequence[Guess], prior: Circle | None) -> SearchResult:
        groups: dict[tuple[int, int], list[Guess]] = defaultdict(list)
        for guess in guesses:
            level = level_for(guess.width_m, self._gsds_m, guess.spread)
            side = template_side(picture, guess.width_m / self._gsds_m[level])
            groups[level, side].append(guess)
        candidates: list[Candidate] = []
        positions_tried, damage = 0.0, None
        for (level, side), alike in groups.items():
            cell_m = CELL_PX * self._gsds_m[level]
            reach_m = max(guess.centre_offset_m for guess in alike) + side * cell_m / 4
            area = prior and Circle(prior.centre_m, prior.radius_m + reach_m)
            group, readings = self._prepared(picture, alike, level, side, area)
            per_cell = sum(self._positions_per_cell(guess, level) for guess in alike)
            for centres, reading in readings:
                damage = reading.damage or damage
                if sheet := reading.sheet:
                    allowed = sheet.has_imagery & inside(area, centres, cell_m)
                    peaks = partial(_peaks, sheet, allowed, centres, cell_m)
                    candidates += chain.from_iterable(side_by_side([partial(peaks, one) for one in group]))
                    positions_tried += np.count_nonzero(allowed) * per_cell
        candidates.sort(key=lambda candidate: -candidate.score)
        return SearchResult(candidates, positions_tried, damage)

    def _prepared(
        self, picture: Picture, guesses: Sequence[Guess], level: int, side: int, area: Circle | None
    ) -> tuple[list[_Templates], Iterator[tuple[Window, SheetReading]]]:
        """The guesses' templates, made while the first sheet is read; and the sheets, read in turn."""
        windows = list(self._sheets.windows(level, side, area))
        readings = (self._sheets.reading(level, side, centres, len(windows)) for centres in windows)
        is_parted = guesses[0].spread.parts_polarities
        pictures = self._describer.polarities(picture) if is_parted else [picture]
        makers = (partial(self._templates, one, guess, level, side) for one in pictures for guess in guesses)
        first, *group = side_by_side([lambda: list(islice(readings, 1)), *makers])
        return group, zip(windows, chain(first, readings), strict=True)

    def _templates(self, picture: Picture, guess: Guess, level: int, side: int) -> _Templates:
        frame_to_ground, gsd_m = guess.frame_to_ground, self._gsds_m[level]
        changes = [
            similarity(turn_deg, scale)
            for turn_deg, scale in product(guess.spread.turns_deg, guess.spread.scales)
        ]
        cells = cells_of(picture, frame_to_ground, self._describer.coarse_frame, gsd_m)
        return _Templates(picture, changes, band_for(side).spectrum(cells.templates(changes, side)), guess)

    def _positions_per_cell(self, guess: Guess, level: int) -> float:
        finer = self._gsds_m[level] / self._gsds_m[level_for(guess.width_m, self._gsds_m)]
        return guess.spread.steps * finer**2


def _peaks(
    sheet: Sheet, allowed: np.ndarray, centres: Window, cell_m: float, templates: _Templates
) -> list[Candidate]:
    halves = (templates.spectra[:, :, one[0] : one[-1] + 1] for one in shares(range(len(templates.changes))))
    parts, peaks = side_by_side([partial(sheet.spectrum.correlate, one) for one in halves]), []
    correlations = np.concatenate(parts) if len(parts) > 1 else parts[0]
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
