"""The map's descriptors, cut into sheets and transformed, ready to be correlated with frames."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise, product

import cv2
import numpy as np
from cachetools import LRUCache

from ...errors import DamagedMapError
from ...store.descriptors.gradients import CELL_PX
from ...store.grid import Window
from ...store.reference import ReferenceLevel
from ...store.salvage import SalvagedLevel
from ..correlation import SheetSpectrum
from ..descriptors import Describer, Features
from ..fourier import LowBand, low_band
from ..hints import Circle
from ..tone import TONE_CELL_PX, describe_tone
from ..view import View

WHOLE_CELLS = 250_000  # a larger area is searched a sheet at a time, so memory does not grow with it
_SHEET_CELLS = 320
_CACHE_BYTES = 128 * 2**20
_NOISE_WINDOW_CELLS = 65
_LEAST_OVERLAP = 0.3
_BAND_SHARE = 0.6  # of the frequencies along each axis; they hold nine tenths of the descriptors' energy


@dataclass(frozen=True)
class Sheet:
    spectrum: SheetSpectrum
    has_imagery: np.ndarray  # (h, w) bool: under enough of a frame centred there
    energy: np.ndarray  # (h, w): the descriptors' mean square under it
    detail: np.ndarray  # (h, w) from 0, where the map is blank and says nothing of chance's scores, to 1

    @classmethod
    def of(cls, features: Features, band: LowBand) -> "Sheet":
        """The features reach half a template's side beyond it."""
        side = band.side
        frame_size, inner = (side * 2 // 3,) * 2, (slice(side // 2, -side // 2),) * 2
        overlap = cv2.blur(features.valid.astype(np.float32), frame_size)
        energy = np.maximum(cv2.blur(features.energy, frame_size), 0)
        floored = energy[inner] + 1e-3 * energy.mean() + 1e-9
        spectrum = SheetSpectrum.of(features.values, band)
        return cls(spectrum, overlap[inner] >= _LEAST_OVERLAP, floored, energy[inner] / floored)

    def scores(self, template: np.ndarray) -> np.ndarray:
        """(side, side, 1, channels) -> (h, w), in standard deviations of chance."""
        correlations = self.spectrum.correlate(self.spectrum.band.spectrum(template))
        return correlations[0] / self.deviation(correlations)

    def deviation(self, correlations: np.ndarray) -> np.ndarray:
        """(h, w): of these (n, h, w) by chance. It grows with the detail under the frame."""
        power = np.einsum("nij,nij->ij", correlations, correlations) / len(correlations)
        return np.sqrt(np.maximum(_around(power / self.energy), 0) * self._energy_per_detail + 1e-12)

    @cached_property
    def _energy_per_detail(self) -> np.ndarray:
        return self.energy / (np.maximum(_around(self.detail), 0) + 1e-9)


def _around(values: np.ndarray) -> np.ndarray:
    """The local mean, with a little of the whole sheet's for where all nearby is blank."""
    return cv2.blur(values, (_NOISE_WINDOW_CELLS, _NOISE_WINDOW_CELLS)) + 1e-3 * values.mean()


@dataclass(frozen=True)
class SheetReading:
    sheet: Sheet | None  # None where there is no imagery
    damage: DamagedMapError | None

    @property
    def size_bytes(self) -> int:
        return self.sheet.spectrum.blocks.nbytes if self.sheet else 2**16


class Sheets:
    """A sheet is a window of the cell corners at which an image's centre may lie, for one template side."""

    def __init__(self, levels: Sequence[ReferenceLevel], describer: Describer) -> None:
        self._levels, self._describer = levels, describer
        self._readings: LRUCache = LRUCache(_CACHE_BYTES, lambda reading: reading.size_bytes)
        self.gsds_m = [level.grid.gsd_m for level in levels]
        mapped = SalvagedLevel(levels[-1]).read_mask(levels[-1].grid.window)
        self.mapped_m2 = (np.count_nonzero(mapped) or mapped.size) * self.gsds_m[-1] ** 2

    def windows(self, level: int, side: int, area: Circle | None) -> Iterator[Window]:
        cells = self._levels[level].grid.coarser(CELL_PX)
        wanted: Window | None = cells.window
        if area:
            # Never less than the noise is measured over; snapped, so that the next frame finds it cached.
            radius = max(area.radius_m / cells.gsd_m, _NOISE_WINDOW_CELLS / 2)
            centre = np.array(area.centre_m) / cells.gsd_m
            first, last = np.floor((centre - radius) / side) * side, np.ceil((centre + radius) / side) * side
            wanted = cells.window.intersection(Window.at_xy(first, last - first))
        if wanted and wanted.height * wanted.width <= WHOLE_CELLS:
            yield wanted
        elif wanted:
            for (row, height), (col, width) in product(_split(wanted.height), _split(wanted.width)):
                yield Window(wanted.row + row, wanted.col + col, height, width)

    def reading(
        self, level: int, side: int, centres: Window, of_sheets: int = 1, of_tone: bool = False
    ) -> SheetReading:
        """Sheets that do not all fit are not kept: each would be dropped before it was wanted again.

        A sheet of tone covers the same ground in its own, smaller cells.
        """
        if (reading := self._readings.get(key := (level, side, centres, of_tone))) is None:
            salvaged = SalvagedLevel(self._levels[level])
            sheet = self._read(salvaged, side, centres, of_tone)
            reading = SheetReading(sheet, salvaged.damage and salvaged.damage.with_traceback(None))
            if reading.size_bytes <= _CACHE_BYTES / of_sheets:
                self._readings[key] = reading
        return reading

    def _read(self, level: SalvagedLevel, side: int, centres: Window, of_tone: bool) -> Sheet | None:
        if not level.read_mask(centres.padded(side // 4).scaled(CELL_PX)).any():
            return None
        cells = centres.padded(side // 2)
        if not of_tone:
            return Sheet.of(self._describer.coarse_map(level, cells), band_for(side))
        window = cells.scaled(CELL_PX)
        grey = level.read_grey(window) / np.float32(255)
        tone = describe_tone(View(grey, level.read_mask(window), window, level.grid.gsd_m))
        return Sheet.of(tone, low_band(side * CELL_PX // TONE_CELL_PX, 1.0))


def band_for(side: int) -> LowBand:
    return low_band(side, _BAND_SHARE)


def inside(area: Circle | None, centres: Window, cell_m: float) -> np.ndarray | bool:
    if area is None:
        return True
    rows, cols = np.ogrid[
        centres.row : centres.row + centres.height, centres.col : centres.col + centres.width
    ]
    return np.hypot(cols * cell_m - area.centre_m[0], rows * cell_m - area.centre_m[1]) <= area.radius_m


def _split(length: int) -> list[tuple[int, int]]:
    """Starts and lengths of equal parts: a sliver would be too small to measure noise on."""
    edges = np.linspace(0, length, math.ceil(length / _SHEET_CELLS) + 1).astype(int).tolist()
    return [(start, end - start) for start, end in pairwise(edges)]
