"""One score for every place in an area, for a filter to add up over many frames."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product

import cv2
import numpy as np

from ...errors import DamagedMapError
from ...store.descriptors.gradients import CELL_PX
from ...store.grid import Window
from ..descriptors import Describer
from ..geometry import ground_width_m, similarity
from ..hints import Circle
from ..view import Picture
from .guesses import Spread, level_for, usable
from .sheets import WHOLE_CELLS, Sheets, inside
from .templates import template_side, templates_of

_BROAD = Spread(32, (), ())  # faint ground shows best in shapes several metres wide
_SIGMA_STEPS = np.array([-1.2, 0, 1.2])


@dataclass(frozen=True)
class Swath:
    """The part of a frame that is scored, and how it is thought to lie."""

    picture: Picture
    frame_to_ground: np.ndarray  # with the ground under the image's centre at the origin
    turn_sigma_deg: float
    scale_sigma: float
    without_m: Sequence[np.ndarray] = ()  # outlines of ground that has been scored before
    has_detail: bool = True  # the finer level is scored too, where the area is small


@dataclass(frozen=True)
class ScoreSurface:
    """How well a swath fits with the image's centre at each cell corner of one sheet of the map."""

    centres: Window  # in cells from the plane's origin
    cell_m: float
    scores: np.ndarray  # (h, w) float32, in standard deviations of chance
    allowed: np.ndarray  # (h, w) bool: over imagery, and inside the area asked for
    damage: DamagedMapError | None = None


class Sweep:
    """A search takes the best of many turns, scales and polarities. This takes their mean, which costs one
    correlation and leaves chance's scores normally distributed."""

    def __init__(self, sheets: Sheets, describer: Describer) -> None:
        self._sheets, self._describer = sheets, describer

    def surfaces(self, swath: Swath, area: Circle | None) -> Iterator[ScoreSurface]:
        """On the cells of the level below the broad one."""
        sheets = self._sheets
        if not usable([ground_width_m(swath.frame_to_ground)], sheets.gsds_m):
            return
        level = level_for(ground_width_m(swath.frame_to_ground), sheets.gsds_m, _BROAD)
        cell_m, broad = CELL_PX * sheets.gsds_m[level] / 2, self._template(swath, level)
        windows = list(sheets.windows(level, len(broad), area))
        has_detail = (
            swath.has_detail
            and level > 0
            and 4 * sum(one.height * one.width for one in windows) <= WHOLE_CELLS
        )
        for window in windows:
            centres, reading = window.scaled(2), sheets.reading(level, len(broad), window, len(windows))
            if not (sheet := reading.sheet):
                if reading.damage:
                    nothing = np.zeros(centres.shape, np.float32)
                    yield ScoreSurface(centres, cell_m, nothing, nothing > 0, reading.damage)
                continue
            correlations = sheet.spectrum.correlate(broad)
            scores = _doubled(correlations[0] / sheet.deviation(correlations))
            allowed = sheet.has_imagery.repeat(2, axis=0).repeat(2, axis=1)
            if has_detail:
                fine = self._template(swath, level - 1)
                if finer := sheets.reading(level - 1, len(fine), centres).sheet:
                    correlations = finer.spectrum.correlate(fine)
                    scores += correlations[0] / finer.deviation(correlations)
            scores /= math.sqrt(np.mean(scores[allowed] ** 2) + 1e-12) if allowed.any() else 1
            yield ScoreSurface(
                centres, cell_m, scores, allowed & inside(area, centres, cell_m), reading.damage
            )

    def _template(self, swath: Swath, level: int) -> np.ndarray:
        """(side, side, 1, channels)."""
        gsd_m, to_ground = self._sheets.gsds_m[level], swath.frame_to_ground
        side = template_side(swath.picture, ground_width_m(to_ground) / gsd_m)
        steps = product(swath.turn_sigma_deg * _SIGMA_STEPS, np.exp(swath.scale_sigma * _SIGMA_STEPS))
        changes = [similarity(turn_deg, scale) for turn_deg, scale in steps]
        each = [
            templates_of(picture, to_ground, changes, self._describer, gsd_m, side, swath.without_m)
            for picture in self._describer.polarities(swath.picture)
        ]
        return np.concatenate(each, axis=2).mean(axis=2, keepdims=True)


def _doubled(scores: np.ndarray) -> np.ndarray:
    """Each corner stays where it is, and one is put between every two."""
    flags = cv2.INTER_LANCZOS4 | cv2.WARP_INVERSE_MAP
    size = 2 * scores.shape[1], 2 * scores.shape[0]
    return cv2.warpAffine(scores, np.eye(2, 3) / 2, size, flags=flags, borderMode=cv2.BORDER_REPLICATE)
