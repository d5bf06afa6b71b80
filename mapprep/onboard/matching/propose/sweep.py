"""One score for every place in an area, for a filter to add up over many frames."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import product

import cv2
import numpy as np

from ...errors import DamagedMapError
from ...store.grid import Window
from ..descriptors import Describer, Features
from ..geometry import ground_width_m, similarity
from ..hints import Circle
from ..tone import TONE_CELL_PX, describe_tone
from ..view import Picture, View
from .guesses import Spread, level_for, usable
from .sheets import WHOLE_CELLS, Sheets, inside
from .templates import Part, cells_of, template_side

_BROAD = Spread(32, (), ())  # faint ground shows best in shapes several metres wide
_SIGMA_STEPS = np.array([-1.2, 0, 1.2])
# What is bright on the map is dark in the frame; or may be either; or is bright.
POLARITIES = -1, 0, 1
_TONE_WEIGHT = 0.75  # against that of edges; chosen


@dataclass(frozen=True)
class Swath:
    """The part of a frame that is scored, and how it is thought to lie."""

    picture: Picture
    frame_to_ground: np.ndarray  # with the ground under the image's centre at the origin
    turn_sigma_deg: float
    scale_sigma: float
    part: Part | None = None
    has_detail: bool = True  # the finer level is scored too, where the area is small

    def template(self, describe: Callable[[View], Features], gsd_m: float, side: int) -> np.ndarray:
        """(side, side, 1, channels)."""
        steps = product(self.turn_sigma_deg * _SIGMA_STEPS, np.exp(self.scale_sigma * _SIGMA_STEPS))
        changes = [similarity(turn_deg, scale) for turn_deg, scale in steps]
        cells = cells_of(self.picture.in_doubt(), self.frame_to_ground, describe, gsd_m, self.part)
        return cells.templates(changes, side).mean(axis=2, keepdims=True)


@dataclass(frozen=True)
class ScoreSurface:
    """How well a swath fits with the image's centre at each cell corner of one sheet of the map."""

    centres: Window  # in cells from the plane's origin
    cell_m: float
    scores: np.ndarray  # (h, w) float32, in standard deviations of chance
    allowed: np.ndarray  # (h, w) bool: over imagery, and inside the area asked for
    polarity: int = 0
    damage: DamagedMapError | None = None


class Sweep:
    """A search takes the best of many turns and scales. This takes their mean, which costs one correlation
    and leaves chance's scores normally distributed."""

    def __init__(self, sheets: Sheets, describer: Describer) -> None:
        self._sheets, self._describer = sheets, describer

    def surfaces(self, swath: Swath, area: Circle | None) -> Iterator[ScoreSurface]:
        """For each sheet, one for each polarity; on the cells of the level below the broad one."""
        sheets, width_m = self._sheets, ground_width_m(swath.frame_to_ground)
        if not usable([width_m], sheets.gsds_m):
            return
        level = level_for(width_m, sheets.gsds_m, _BROAD)
        cell_m, broad = TONE_CELL_PX * sheets.gsds_m[level], self._edges(swath, level)
        side = len(broad)
        tone = swath.template(describe_tone, sheets.gsds_m[level], 2 * side)
        windows = list(sheets.windows(level, side, area))
        is_small = 4 * sum(one.height * one.width for one in windows) <= WHOLE_CELLS
        for window in windows:
            centres = window.scaled(2)
            edges, tones = (
                sheets.reading(level, side, window, 2 * len(windows), one) for one in (False, True)
            )
            damage = edges.damage or tones.damage
            if not (edges.sheet and tones.sheet):
                if damage:
                    nothing = np.zeros(centres.shape, np.float32)
                    yield ScoreSurface(centres, cell_m, nothing, nothing > 0, damage=damage)
                continue
            by_edges, mapped = _doubled(edges.sheet.scores(broad)), tones.sheet.has_imagery
            if swath.has_detail and level > 0 and is_small:
                fine = self._edges(swath, level - 1)
                if finer := sheets.reading(level - 1, len(fine), centres).sheet:
                    by_edges += finer.scores(fine)
            detail = tones.sheet.detail * mapped
            by_edges, by_tone = _standard(by_edges, detail), _standard(tones.sheet.scores(tone), detail)
            allowed = mapped & inside(area, centres, cell_m)
            for polarity in POLARITIES:
                scores = _standard(by_edges + polarity * _TONE_WEIGHT * by_tone, detail)
                yield ScoreSurface(centres, cell_m, scores, allowed, polarity, damage)

    def _edges(self, swath: Swath, level: int) -> np.ndarray:
        """A template that is the same for the frame's negative."""
        gsd_m, describer = self._sheets.gsds_m[level], self._describer
        side = template_side(swath.picture, ground_width_m(swath.frame_to_ground) / gsd_m)
        return swath.template(describer.coarse_frame, gsd_m, side)


def _standard(scores: np.ndarray, detail: np.ndarray) -> np.ndarray:
    return scores / math.sqrt(np.average(scores**2, weights=detail) + 1e-12) if detail.any() else scores


def _doubled(scores: np.ndarray) -> np.ndarray:
    """Each corner stays where it is, and one is put between every two."""
    flags = cv2.INTER_LANCZOS4 | cv2.WARP_INVERSE_MAP
    size = 2 * scores.shape[1], 2 * scores.shape[0]
    return cv2.warpAffine(scores, np.eye(2, 3) / 2, size, flags=flags, borderMode=cv2.BORDER_REPLICATE)
