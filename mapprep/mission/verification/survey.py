"""The rating of a whole region, or of the ground beside a route, on a lattice of cells."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
import shapely

from mapprep.mission.verification.rating import GroundKind, Rater, Rating
from mapprep.mission.verification.route import Station
from mapprep.mission.windows import blocks_with_imagery
from mapprep.onboard.store.integrity import OnProgress
from mapprep.onboard.store.reader import StoredMap

_REGION_CELLS = 1000  # about as many as are rated; a larger map gets wider cells
_CORRIDOR_CELLS = 400
_CORRIDOR_WIDTHS = 1.5  # to each side of the route

Cell = tuple[int, int]  # column, row


@dataclass(frozen=True)
class RatedPatch:
    ground: GroundKind
    area_m2: float
    point_m: tuple[float, float]  # inside it


@dataclass(frozen=True)
class GroundRatings:
    cell_m: float
    ratings: dict[Cell, Rating]  # of a frame centred on each cell that is on the map

    @property
    def mean_chance(self) -> float:
        return sum(rating.chance for rating in self.ratings.values()) / max(1, len(self.ratings))

    @property
    def shares(self) -> dict[GroundKind, float]:
        counts = Counter(rating.ground for rating in self.ratings.values())
        return {ground: counts[ground] / counts.total() for ground in GroundKind if ground in counts}

    def outline_m(self, cell: Cell) -> np.ndarray:
        """A closed ring, anticlockwise as seen on a map."""
        return (np.array(cell) + np.array([(0, 0), (0, 1), (1, 1), (1, 0), (0, 0)])) * self.cell_m

    def patches(self) -> list[RatedPatch]:
        """Connected weak or repeating ground, the largest first."""
        found = []
        for ground in (GroundKind.WEAK, GroundKind.REPEATING):
            cells = [
                shapely.box(*cell, cell[0] + 1, cell[1] + 1)
                for cell, r in self.ratings.items()
                if r.ground is ground
            ]
            for part in shapely.get_parts(shapely.union_all(cells)):
                x, y = shapely.maximum_inscribed_circle(part).coords[0]
                found.append(
                    RatedPatch(ground, part.area * self.cell_m**2, (x * self.cell_m, y * self.cell_m))
                )
        return sorted(found, key=lambda patch: -patch.area_m2)


def survey_region(
    stored: StoredMap, rater: Rater, footprint_m: tuple[float, float], on_progress: OnProgress
) -> GroundRatings:
    cell_m = max(footprint_m[0] / 2, math.sqrt(stored.metadata.coverage.covered_m2 / _REGION_CELLS))
    level = stored.levels[-1]
    cell_m = min(cell_m, min(level.grid.window.shape) * level.grid.gsd_m)
    return _rated(sorted(_cells_on_imagery(stored, cell_m)), cell_m, rater, footprint_m, on_progress)


def survey_corridor(
    stations: Sequence[Station], rater: Rater, footprint_m: tuple[float, float], on_progress: OnProgress
) -> GroundRatings:
    reach_m, length_m = _CORRIDOR_WIDTHS * footprint_m[0], sum(station.span_m for station in stations)
    cell_m = max(footprint_m[0] / 2, min(reach_m, math.sqrt(2 * reach_m * length_m / _CORRIDOR_CELLS)))
    steps = range(-math.ceil(reach_m / cell_m), math.ceil(reach_m / cell_m) + 1)
    cells = {
        (col, row)
        for x, y in (np.array(station.point_m) / cell_m for station in stations)
        for col, row in product((math.floor(x) + n for n in steps), (math.floor(y) + n for n in steps))
        if math.hypot(col + 0.5 - x, row + 0.5 - y) * cell_m <= reach_m
    }
    return _rated(sorted(cells), cell_m, rater, footprint_m, on_progress)


def _cells_on_imagery(stored: StoredMap, cell_m: float) -> Iterator[Cell]:
    level = stored.levels[-1]
    cell_px = cell_m / level.grid.gsd_m
    for block, covered in blocks_with_imagery(level):
        cols, rows = (
            range(math.ceil(first / cell_px - 0.5), math.ceil((first + size) / cell_px - 0.5))
            for first, size in ((block.col, block.width), (block.row, block.height))
        )
        for col, row in product(cols, rows):
            if covered[int((row + 0.5) * cell_px - block.row), int((col + 0.5) * cell_px - block.col)]:
                yield col, row


def _rated(
    cells: Sequence[Cell],
    cell_m: float,
    rater: Rater,
    footprint_m: tuple[float, float],
    on_progress: OnProgress,
) -> GroundRatings:
    ratings = {}
    for done, cell in enumerate(cells, 1):
        rating = rater.rate((np.array(cell) + 0.5) * cell_m, footprint_m)
        if rating.ground is not GroundKind.OFF_MAP:
            ratings[cell] = rating
        on_progress("Rating the ground", done, len(cells))
    return GroundRatings(cell_m, ratings)
