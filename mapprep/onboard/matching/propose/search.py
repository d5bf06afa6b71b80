"""The coarse search: where on the map does the whole frame's descriptor map correlate best?"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice, pairwise, product
from typing import TypeVar

import cv2
import numpy as np
from cachetools import LRUCache

from ...errors import DamagedMapError
from ...store.descriptors.gradients import CELL_PX
from ...store.grid import Window
from ...store.reference import ReferenceLevel
from ...store.salvage import SalvagedLevel
from ..correlation import SheetSpectrum, discount_regularity
from ..descriptors import Describer
from ..geometry import similarity, translation
from ..hints import Circle
from ..threads import in_halves, together
from ..view import COARSE_REACH_WIDTHS, Picture
from .candidates import ScoreSurface, SearchResult
from .guesses import Guess, level_for

_WHOLE_CELLS = 250_000  # a larger area is searched a sheet at a time, so memory does not grow with it
_SHEET_CELLS = 320
_CACHE_BYTES = 128 * 2**20
_TEMPLATE_SIDES = (24, 32, 48, 64, 80, 96, 128)  # few sizes, so that spectra are reused between frames
_NOISE_WINDOW_CELLS = 65
_LEAST_OVERLAP = 0.3

Kept = TypeVar("Kept")


@dataclass(frozen=True)
class _Sheet:
    spectrum: SheetSpectrum
    overlap: np.ndarray  # (h, w): the share of a frame centred there that has imagery under it
    energy: np.ndarray  # (h, w): the descriptors' mean square under it


@dataclass(frozen=True)
class _Reading:
    sheet: _Sheet | None  # None where there is no imagery
    damage: DamagedMapError | None

    @property
    def size_bytes(self) -> int:
        return self.sheet.spectrum.blocks.nbytes if self.sheet else 2**16


@dataclass(frozen=True)
class _Templates:
    picture: Picture
    values: np.ndarray  # (side, side, n, channels), with the image's centre at the middle
    frame_to_ground: list[np.ndarray]
    guess: Guess
    positions_per_cell: float


class CoarseSearch:
    def __init__(self, levels: Sequence[ReferenceLevel], describer: Describer) -> None:
        self._levels, self._describer = levels, describer
        self._readings: LRUCache = LRUCache(_CACHE_BYTES, lambda reading: reading.size_bytes)
        self._gsds_m = gsds_m = [level.grid.gsd_m for level in levels]
        mapped = SalvagedLevel(levels[-1]).read_mask(levels[-1].grid.window)
        self._mapped_m2 = (np.count_nonzero(mapped) or mapped.size) * gsds_m[-1] ** 2

    def cost_cells(self, guesses: Sequence[Guess], prior: Circle | None) -> float:
        """How many cells a search would pass over."""
        area_m2 = min(self._mapped_m2, (2 * prior.radius_m) ** 2 if prior else math.inf)
        levels = [level_for(guess.width_m, self._gsds_m, guess.spread) for guess in guesses]
        return sum(area_m2 / (CELL_PX * self._gsds_m[level]) ** 2 for level in levels)

    def search(
        self, pictures: Sequence[Picture], guesses: Sequence[Guess], prior: Circle | None
    ) -> SearchResult:
        peaks, positions_tried, damage = self._scan(pictures, guesses, prior, ScoreSurface.peaks)
        candidates = sorted(chain.from_iterable(peaks), key=lambda candidate: -candidate.score)
        return SearchResult(candidates, positions_tried, damage)

    def surfaces(
        self, pictures: Sequence[Picture], guesses: Sequence[Guess], prior: Circle | None
    ) -> list[ScoreSurface]:
        """The scores that `search` takes its peaks from. Their memory grows with the area."""
        return self._scan(pictures, guesses, prior, lambda surface: surface)[0]

    def _scan(
        self,
        pictures: Sequence[Picture],
        guesses: Sequence[Guess],
        prior: Circle | None,
        keep: Callable[[ScoreSurface], Kept],
    ) -> tuple[list[Kept], float, DamagedMapError | None]:
        """What is kept of each surface, the positions tried, and any damage that hid some of the area."""
        groups: dict[tuple[int, int], list[tuple[Picture, Guess]]] = defaultdict(list)
        for picture, guess in product(pictures, guesses):
            level = level_for(guess.width_m, self._gsds_m, guess.spread)
            side = _template_side(picture, guess.width_m / self._gsds_m[level])
            groups[level, side].append((picture, guess))
        kept: list[Kept] = []
        positions_tried, damage = 0.0, None
        for (level, side), views in groups.items():
            cell_m = CELL_PX * self._gsds_m[level]
            reach_m = max(guess.centre_offset_m for _, guess in views) + side * cell_m / 4
            area = prior and Circle(prior.centre_m, prior.radius_m + reach_m)
            group, readings = self._prepared(level, side, views, area)
            for centres, reading in readings:
                damage = reading.damage or damage
                if sheet := reading.sheet:
                    allowed = (sheet.overlap >= _LEAST_OVERLAP) & _inside(area, centres, cell_m)
                    tasks = [(sheet, allowed, templates, centres, cell_m) for templates in group]
                    kept += in_halves(lambda *task: keep(_surface(*task)), tasks)
                    positions_tried += np.count_nonzero(allowed) * sum(
                        one.positions_per_cell for one in group
                    )
        return kept, positions_tried, damage

    def _prepared(
        self, level: int, side: int, views: Sequence[tuple[Picture, Guess]], area: Circle | None
    ) -> tuple[list[_Templates], Iterator[tuple[Window, _Reading]]]:
        """The views' templates, made while the first sheet is read; and the sheets, read in turn."""
        windows = list(self._sheet_windows(level, side, area))
        readings = (self._reading(level, side, centres, _CACHE_BYTES / len(windows)) for centres in windows)
        first, group = together(
            lambda: list(islice(readings, 1)), lambda: [self._templates(*view, level, side) for view in views]
        )
        return group, zip(windows, chain(first, readings), strict=True)

    def _templates(self, picture: Picture, guess: Guess, level: int, side: int) -> _Templates:
        """The guess and its neighbours; so small a turn can be made on descriptors instead of pixels."""
        frame_to_ground, gsd_m = guess.frame_to_ground, self._gsds_m[level]
        window = picture.window(frame_to_ground, gsd_m, COARSE_REACH_WIDTHS)
        described = self._describer.coarse_frame(picture.render(frame_to_ground, gsd_m, window))
        cells = np.ascontiguousarray(
            (discount_regularity(described.values) * described.valid).transpose(1, 2, 0)
        )
        cells_to_ground = translation(window.col / CELL_PX + 0.5, window.row / CELL_PX + 0.5)
        ground_to_template = translation(side / 2 - 0.5, side / 2 - 0.5)
        changes = [
            similarity(turn_deg, scale)
            for turn_deg, scale in product(guess.spread.turns_deg, guess.spread.scales)
        ]
        warps = [(ground_to_template @ change @ cells_to_ground)[:2] for change in changes]
        values = np.stack([cv2.warpAffine(cells, warp, (side, side)) for warp in warps], axis=2)
        finer = gsd_m / self._gsds_m[level_for(guess.width_m, self._gsds_m)]
        models = [change @ frame_to_ground for change in changes]
        return _Templates(picture, values, models, guess, len(models) * finer**2)

    def _sheet_windows(self, level: int, side: int, area: Circle | None) -> Iterator[Window]:
        """Windows of cell corners at which the image's centre may lie."""
        cells = self._levels[level].grid.coarser(CELL_PX)
        wanted: Window | None = cells.window
        if area:
            # Never less than the noise is measured over; snapped, so that the next frame finds it cached.
            radius = max(area.radius_m / cells.gsd_m, _NOISE_WINDOW_CELLS / 2)
            centre = np.array(area.centre_m[::-1]) / cells.gsd_m
            first, last = np.floor((centre - radius) / side) * side, np.ceil((centre + radius) / side) * side
            wanted = cells.window.intersection(Window(*map(int, first), *map(int, last - first)))
        if wanted and wanted.height * wanted.width <= _WHOLE_CELLS:
            yield wanted
        elif wanted:
            for (row, height), (col, width) in product(_split(wanted.height), _split(wanted.width)):
                yield Window(wanted.row + row, wanted.col + col, height, width)

    def _reading(self, level: int, side: int, centres: Window, room_bytes: float) -> _Reading:
        """Sheets that do not all fit are not kept: each would be dropped before it was wanted again."""
        if (reading := self._readings.get(key := (level, side, centres))) is None:
            salvaged = SalvagedLevel(self._levels[level])
            sheet = self._read_sheet(salvaged, side, centres)
            reading = _Reading(sheet, salvaged.damage and salvaged.damage.with_traceback(None))
            if reading.size_bytes <= room_bytes:
                self._readings[key] = reading
        return reading

    def _read_sheet(self, level: SalvagedLevel, side: int, centres: Window) -> _Sheet | None:
        if not level.read_mask(centres.padded(side // 4).scaled(CELL_PX)).any():
            return None
        features = self._describer.coarse_map(level, centres.padded(side // 2))
        frame_size = side * 2 // 3, side * 2 // 3
        overlap = cv2.blur(features.valid.astype(np.float32), frame_size)
        energy = cv2.blur(features.energy, frame_size)
        inner = centres.slices_in(centres.padded(side // 2))
        return _Sheet(
            SheetSpectrum.of(features.values, side),
            overlap[inner],
            energy[inner] + 1e-3 * energy.mean() + 1e-9,
        )


def _template_side(picture: Picture, width_px: float) -> int:
    wanted = 0.9 * math.hypot(1, picture.aspect) * width_px / CELL_PX
    return next((side for side in _TEMPLATE_SIDES if side >= wanted), _TEMPLATE_SIDES[-1])


def _split(length: int) -> list[tuple[int, int]]:
    """Starts and lengths of equal parts: a sliver would be too small to measure noise on."""
    edges = np.linspace(0, length, math.ceil(length / _SHEET_CELLS) + 1).astype(int).tolist()
    return [(start, end - start) for start, end in pairwise(edges)]


def _inside(area: Circle | None, centres: Window, cell_m: float) -> np.ndarray | bool:
    if area is None:
        return True
    rows, cols = np.ogrid[
        centres.row : centres.row + centres.height, centres.col : centres.col + centres.width
    ]
    return np.hypot(cols * cell_m - area.centre_m[0], rows * cell_m - area.centre_m[1]) <= area.radius_m


def _surface(
    sheet: _Sheet, allowed: np.ndarray, templates: _Templates, centres: Window, cell_m: float
) -> ScoreSurface:
    window = _NOISE_WINDOW_CELLS, _NOISE_WINDOW_CELLS
    surfaces = sheet.spectrum.correlate(templates.values)
    # The surfaces share one estimate of the noise, which grows with the detail under the frame.
    power = np.einsum("nij,nij->ij", surfaces, surfaces) / len(surfaces)
    variance = cv2.blur(power / sheet.energy, window) * sheet.energy
    deviation = np.sqrt(np.maximum(variance, 0) + 1e-12)
    return ScoreSurface(
        templates.picture,
        templates.guess,
        centres,
        cell_m,
        surfaces,
        deviation,
        allowed,
        templates.frame_to_ground,
    )
