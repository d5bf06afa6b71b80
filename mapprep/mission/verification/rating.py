"""How likely a frame of some ground is to get a fix, at a small part of the cost of matching one.

The matcher accepts a place when the frame's descriptors correlate with the map's far better there than at the
shifts around it. The rating measures that for a changed view whose place is known, so it needs no search.
"""

import math
from dataclasses import dataclass
from enum import StrEnum
from operator import itemgetter

import numpy as np
from scipy import ndimage
from scipy.special import expit

from mapprep.mission.verification.scenery import Scenery
from mapprep.onboard.matching.correlation import discount_regularity
from mapprep.onboard.matching.descriptors import Describer, Features
from mapprep.onboard.matching.measure.evidence import correlations
from mapprep.onboard.matching.policy import POLICY
from mapprep.onboard.matching.propose.guesses import LEAST_WIDTH_PX, MOST_WIDTH_PX, level_for
from mapprep.onboard.matching.view import ALIGN_PX, Picture
from mapprep.onboard.store.descriptors.gradients import CELL_PX
from mapprep.onboard.store.grid import Window
from mapprep.onboard.store.reader import StoredMap

_LEAST_COVERED = 0.1  # of a frame: with less imagery under it, the aircraft has left the map
_LEAST_COVERED_AROUND = 0.5  # likewise, if there is none under the frame's centre
_SURROUND_CELLS = 40
_SHIFTS = np.arange(-_SURROUND_CELLS, _SURROUND_CELLS + 1)
_NEAR = np.hypot(_SHIFTS[:, None], _SHIFTS) <= 3  # imagery of another date may be off by this many cells
_STRENGTH_SPREAD = 0.15  # as a share: how much real frames of like ground differ
_GOOD, _FAIR = 0.8, 0.4
_REPEAT_SHARE = 0.7  # of the correlation at the true place
_VALLEY_SHARE = 0.25  # likewise
_REPEAT_CORRELATION = 0.2  # above what chance gives on blank ground


class GroundKind(StrEnum):
    GOOD = "good"
    FAIR = "fair"
    WEAK = "weak"
    REPEATING = "repeating"
    WRONG_SCALE = "wrong_scale"
    OFF_MAP = "off_map"

    @property
    def words(self) -> str:
        return _WORDS[self]


_WORDS = {
    GroundKind.GOOD: "good ground",
    GroundKind.FAIR: "fair ground",
    GroundKind.WEAK: "weak ground (water, or blank or faint land)",
    GroundKind.REPEATING: "repeating ground",
    GroundKind.WRONG_SCALE: "a map too coarse or too fine for this height",
    GroundKind.OFF_MAP: "no imagery",
}


@dataclass(frozen=True)
class Rating:
    chance: float  # of a fix, 0 to 1
    ground: GroundKind


class Rater:
    def __init__(self, stored: StoredMap, scenery: Scenery) -> None:
        self._levels, self._scenery, self._describer = stored.levels, scenery, Describer(stored)

    def rate(self, centre_m: np.ndarray, footprint_m: tuple[float, float]) -> Rating:
        """For a frame of this width and length, centred on a plane point."""
        level = self._levels[level_for(footprint_m[0], [level.grid.gsd_m for level in self._levels])]
        gsd_m = level.grid.gsd_m
        width_px = footprint_m[0] / gsd_m
        sides_px = np.array(footprint_m) / gsd_m * min(1, MOST_WIDTH_PX / width_px)
        size = np.maximum(np.rint(sides_px / ALIGN_PX), 1).astype(int) * ALIGN_PX
        corner = np.rint((centre_m / gsd_m - size / 2) / CELL_PX).astype(int) * CELL_PX
        window = Window.at_xy(corner, size)
        covered = level.read_mask(window)
        if covered.mean() < (
            _LEAST_COVERED if covered[size[1] // 2, size[0] // 2] else _LEAST_COVERED_AROUND
        ):
            return Rating(0.0, GroundKind.OFF_MAP)
        if not LEAST_WIDTH_PX <= width_px <= MOST_WIDTH_PX:
            return Rating(0.0, GroundKind.WRONG_SCALE)

        random = np.random.default_rng(np.abs(corner))
        rgb, _ = self._scenery.on_the_day(level, window, random)
        picture = Picture(self._scenery.filmed(rgb, random), keep_bars=True)
        middle_m = (corner + size / 2) * gsd_m
        to_plane = np.array([[size[0] * gsd_m, 0, middle_m[0]], [0, size[0] * gsd_m, middle_m[1]], [0, 0, 1]])
        views = (
            polar.render(to_plane, gsd_m, window) for polar in self._describer.polarities(picture.in_doubt())
        )
        frames = [self._describer.coarse_frame(view) for view in views]
        ground = self._describer.coarse_map(level, window.scaled(1 / CELL_PX).padded(_SURROUND_CELLS))

        strength, frame = max(((_strength(frame, ground), frame) for frame in frames), key=itemgetter(0))
        # The window is rounded to the networks' sizes, and strength grows as the root of the area.
        strength *= math.sqrt(sides_px.prod() / size.prod())
        even = POLICY.bar(1, sides_px.prod() * covered.mean())  # in a narrow search; half the frames pass it
        chance = float(expit(math.log(max(strength, 1e-3) / even) / _STRENGTH_SPREAD))
        if chance >= _GOOD:
            return Rating(chance, GroundKind.GOOD)
        if _repeats(frame, ground):
            return Rating(chance, GroundKind.REPEATING)
        return Rating(chance, GroundKind.FAIR if chance >= _FAIR else GroundKind.WEAK)


def _strength(frame: Features, ground: Features) -> float:
    """The correlation at the true place, in standard deviations of that around it; less if it has a rival."""
    surface = _correlations(discount_regularity(frame.values) * frame.valid, ground)
    peak, around = float(surface[_NEAR].max()), surface[~_NEAR].compressed()
    if not around.size or not (deviation := float(around.std())) > 0:
        return 0.0
    return peak / deviation * float(np.clip(4 * (1 - around.max() / max(peak, 1e-9)), 0.5, 1))


def _repeats(frame: Features, ground: Features) -> bool:
    """Whether the view, with its regular pattern left in, fits well at a separate place too.

    A lone road or shore fits all along itself, in one ridge: that is lack of detail, not repetition.
    """
    surface = _correlations(frame.values, ground).filled(0)
    peak, perfect = surface[_NEAR].max(), math.sqrt(np.count_nonzero(frame.valid))
    hills, _ = ndimage.label(surface > _VALLEY_SHARE * peak, np.ones((3, 3)))
    elsewhere = surface[~np.isin(hills, hills[_NEAR])]
    return bool(elsewhere.max(initial=0) > max(_REPEAT_SHARE * peak, _REPEAT_CORRELATION * perfect))


def _correlations(template: np.ndarray, ground: Features) -> np.ma.MaskedArray:
    """For each shift from the true place, over what chance would give; masked where imagery is lacking."""
    surface, has_imagery = correlations(template, ground)
    return np.ma.array(surface, mask=~_NEAR & ~has_imagery)
