"""A guess is a turn, a scale and a tilt at which to draw the frame."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product

import numpy as np

from ...frames.attitude import STRAIGHT_DOWN_DEG, Attitude
from ..geometry import centre_of, ground_homography, ground_width_m, translation
from ..hints import PlaneHints

LEAST_WIDTH_PX = 48  # a frame that covers fewer map pixels cannot be told from its look-alikes
MOST_WIDTH_PX = 512

_TURN_SPACING_DEG = 24
_SCALE_SPACING = 1.4
_HEIGHT_ERROR_STEPS = 3  # as far as feet taken for metres
_USUAL_WIDTH_M = 150.0
_TILT_GUESSES_DEG = (18.0, 33.0)

EVERY_HEADING_DEG = range(0, 360, _TURN_SPACING_DEG)


@dataclass(frozen=True)
class Spread:
    """How far around a guess the search looks: at each of these turns and scales."""

    least_width_px: int  # of the frame on the level searched; a coarser level forgives a larger step
    turns_deg: tuple[float, ...]
    scales: tuple[float, ...]
    parts_polarities: bool = False  # else a picture in doubt is searched for once, as the sum of the two

    @property
    def steps(self) -> int:
        return len(self.turns_deg) * len(self.scales)


# Shrubs and other small things match in one polarity only, and within two degrees or three per cent.
CLOSE = Spread(170, (-4.0, 0.0, 4.0), (0.948, 1.0, 1.055), parts_polarities=True)
CLOSEST = Spread(170, (-4.8, -2.4, 0.0, 2.4, 4.8), (0.938, 0.969, 1.0, 1.033, 1.066), parts_polarities=True)
SQUARE = replace(CLOSE, scales=(1.0,))
PREVIEW = replace(CLOSE, least_width_px=80, parts_polarities=False)
WIDE = Spread(80, (-_TURN_SPACING_DEG / 3, 0.0, _TURN_SPACING_DEG / 3), (0.894, 1.0, 1.119))
HEIGHT_KNOWN = replace(WIDE, scales=(0.96, 1.04))
SCALE_KNOWN = replace(WIDE, scales=(1.0,))
ROUGH = replace(WIDE, least_width_px=56, scales=(0.92, 1.087))


@dataclass(frozen=True)
class Guess:
    attitude: Attitude
    focal: float
    width_m: float
    spread: Spread

    @cached_property
    def frame_to_ground(self) -> np.ndarray:
        """With the ground under the image's centre at the origin."""
        unit = self._from_unit_height
        scale = self.width_m / ground_width_m(unit)
        return np.diag([scale, scale, 1.0]) @ translation(*-centre_of(unit)) @ unit

    @property
    def centre_offset_m(self) -> float:
        """How far from the camera the image's centre falls."""
        unit = self._from_unit_height
        return float(np.hypot(*centre_of(unit))) * self.width_m / ground_width_m(unit)

    @property
    def _from_unit_height(self) -> np.ndarray:
        return ground_homography(self.attitude, self.focal, 1.0)


def level_for(width_m: float, gsds_m: Sequence[float], spread: Spread = CLOSE) -> int:
    """The coarsest level on which the frame is still wide enough."""
    return max((n for n, gsd_m in enumerate(gsds_m) if width_m / gsd_m >= spread.least_width_px), default=0)


def hinted_widths_m(hints: PlaneHints) -> list[float]:
    unit_width = ground_width_m(hints.to_level)
    return [height_m * unit_width for height_m in hints.heights_m if height_m > 0]


def usable(widths_m: Iterable[float], gsds_m: Sequence[float]) -> list[float]:
    least_m, most_m = LEAST_WIDTH_PX * gsds_m[0], MOST_WIDTH_PX * gsds_m[-1]
    return [width_m for width_m in widths_m if least_m <= width_m <= most_m]


def other_widths_m(hints: PlaneHints, gsds_m: Sequence[float]) -> list[float]:
    """If the height is wrong; the nearest first."""
    return usable(_widths_around(hinted_widths_m(hints)[0], _HEIGHT_ERROR_STEPS), gsds_m)


def every_width_m(hints: PlaneHints, gsds_m: Sequence[float]) -> list[float]:
    """All that the map allows, the likeliest first."""
    least_m, most_m = LEAST_WIDTH_PX * gsds_m[0], MOST_WIDTH_PX * gsds_m[-1]
    likeliest_m = float(np.clip([*hinted_widths_m(hints), _USUAL_WIDTH_M][0], least_m, most_m))
    steps = math.ceil(math.log(most_m / least_m, _SCALE_SPACING))
    return usable([likeliest_m, *_widths_around(likeliest_m, steps)], gsds_m)


def guesses_at(
    hints: PlaneHints, headings_deg: Sequence[float], widths_m: Sequence[float], spread: Spread = WIDE
) -> list[Guess]:
    return [
        Guess(replace(hints.likely_tilt, heading_deg=heading_deg), hints.likely_focal, width_m, spread)
        for width_m, heading_deg in product(widths_m, headings_deg)
    ]


def _widths_around(width_m: float, steps: int) -> list[float]:
    return [width_m * _SCALE_SPACING ** (sign * step) for step in range(1, steps + 1) for sign in (1, -1)]


def other_tilts(hints: PlaneHints) -> list[PlaneHints]:
    """Forward tilts if none was given; straight down if the given one may be wrong."""
    if hints.tilt is None:
        return [replace(hints, pitch_deg=STRAIGHT_DOWN_DEG + tilt_deg) for tilt_deg in _TILT_GUESSES_DEG]
    if hints.tilt.off_nadir_deg > 10:
        return [replace(hints, pitch_deg=STRAIGHT_DOWN_DEG, roll_deg=0.0)]
    return []
