"""Which turns, scales and tilts to try, the likeliest first."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from ...frames.attitude import STRAIGHT_DOWN_DEG, Attitude
from ..geometry import centre_of, ground_homography, ground_width_m, translation
from ..hints import ASSUMED_FOCAL, PlaneHints

LEAST_WIDTH_PX = 48  # a frame that covers fewer map pixels cannot be told from its look-alikes
MOST_WIDTH_PX = 512

_TURN_SPACING_DEG = 24
_SCALE_SPACING = 1.4
_HEIGHT_ERROR_STEPS = 3  # as far as feet taken for metres
_USUAL_WIDTH_M = 150.0
_TILT_GUESSES_DEG = (18.0, 33.0)
_WRONG_HINT_ODDS = 100.0


@dataclass(frozen=True)
class Spread:
    """How far around a guess the search looks: at each of these turns and scales."""

    least_width_px: int  # of the frame on the level searched; a coarser level forgives a larger step
    turns_deg: tuple[float, ...]
    scales: tuple[float, ...]

    @property
    def steps(self) -> int:
        return len(self.turns_deg) * len(self.scales)


CLOSE = Spread(170, (-4.0, 0.0, 4.0), (0.948, 1.0, 1.055))
# Shrubs and other small things stop matching within two degrees, or three per cent, of the truth.
CLOSEST = Spread(170, (-4.8, -2.4, 0.0, 2.4, 4.8), (0.938, 0.969, 1.0, 1.033, 1.066))
PREVIEW = replace(CLOSE, least_width_px=80)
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

    @property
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


@dataclass(frozen=True)
class Round:
    guesses: list[Guess]
    doubts_hints: bool = False  # a place found against the hints needs more evidence
    is_preview: bool = False  # the next round's search on a coarser level, which settles a clear frame
    is_second_look: bool = False  # the last round's search in smaller steps, for a faint frame

    @property
    def is_aside(self) -> bool:
        """Its best place is worth checking only if that stands out, where a main round's always is."""
        return self.doubts_hints or self.is_preview or self.is_second_look

    @property
    def most_checks(self) -> int:
        return 5 if self.is_second_look else 3

    @property
    def weight(self) -> float:
        """How many times each position that it tries counts towards the bar."""
        if self.is_second_look:  # alignment had already reached between the first look's steps
            return 0.0
        return _WRONG_HINT_ODDS if self.doubts_hints else 1.0


def level_for(width_m: float, gsds_m: Sequence[float], spread: Spread = CLOSE) -> int:
    """The coarsest level on which the frame is still wide enough."""
    return max((n for n, gsd_m in enumerate(gsds_m) if width_m / gsd_m >= spread.least_width_px), default=0)


def hinted_widths_m(hints: PlaneHints) -> list[float]:
    unit_width = ground_width_m(hints.to_level)
    return [height_m * unit_width for height_m in hints.heights_m if height_m > 0]


def rounds(hints: PlaneHints, gsds_m: Sequence[float]) -> Iterator[Round]:
    """The hints first; then each of them doubted, and last heading and height together."""
    least_m, most_m = LEAST_WIDTH_PX * gsds_m[0], MOST_WIDTH_PX * gsds_m[-1]

    def usable(widths_m: Sequence[float]) -> list[float]:
        return [width_m for width_m in widths_m if least_m <= width_m <= most_m]

    hinted_m = hinted_widths_m(hints)
    if hints.focal and hinted_m:
        others_m = usable(_widths_around(hinted_m[0], _HEIGHT_ERROR_STEPS))
        if any(level_for(m, gsds_m, PREVIEW) > level_for(m, gsds_m) for m in hinted_m):
            yield Round(_guesses(hints, hints.headings_deg, usable(hinted_m), PREVIEW), is_preview=True)
        yield Round(_guesses(hints, hints.headings_deg, usable(hinted_m), CLOSE))
        yield Round(
            _guesses(hints, hints.headings_deg[:1], usable(hinted_m[:1]), CLOSEST), is_second_look=True
        )
        yield from (every_turn(hints, width_m, HEIGHT_KNOWN) for width_m in usable(hinted_m[:1]))
        tilted = [
            guess
            for other in _other_tilts(hints)
            for guess in _guesses(other, hints.headings_deg, usable(hinted_widths_m(other)[:1]))
        ]
        yield Round(_guesses(hints, hints.headings_deg, others_m) + tilted, doubts_hints=True)
        for width_m in others_m[: 2 if hints.headings_deg else None]:
            yield replace(every_turn(hints, width_m, ROUGH), doubts_hints=True)
    else:
        likeliest_m = float(np.clip([*hinted_m, _USUAL_WIDTH_M][0], least_m, most_m))
        steps = math.ceil(math.log(most_m / least_m, _SCALE_SPACING))
        widths_m = usable([likeliest_m, *_widths_around(likeliest_m, steps)])
        if hints.headings_deg:
            yield from (Round(_guesses(hints, hints.headings_deg, [width_m])) for width_m in widths_m)
        yield from (every_turn(hints, width_m) for width_m in widths_m)


def every_turn(hints: PlaneHints, width_m: float, spread: Spread = WIDE) -> Round:
    guesses = _guesses(hints, range(0, 360, _TURN_SPACING_DEG), [width_m], spread)
    return Round(guesses, doubts_hints=bool(hints.headings_deg))


def _guesses(
    hints: PlaneHints, headings_deg: Sequence[float], widths_m: Sequence[float], spread: Spread = WIDE
) -> list[Guess]:
    return [
        Guess(
            replace(hints.likely_tilt, heading_deg=heading_deg), hints.focal or ASSUMED_FOCAL, width_m, spread
        )
        for width_m, heading_deg in product(widths_m, headings_deg)
    ]


def _widths_around(width_m: float, steps: int) -> list[float]:
    return [width_m * _SCALE_SPACING ** (sign * step) for step in range(1, steps + 1) for sign in (1, -1)]


def _other_tilts(hints: PlaneHints) -> list[PlaneHints]:
    """Forward tilts if none was given; straight down if the given one may be wrong."""
    if hints.tilt is None:
        return [replace(hints, pitch_deg=STRAIGHT_DOWN_DEG + tilt_deg) for tilt_deg in _TILT_GUESSES_DEG]
    if hints.tilt.off_nadir_deg > 10:
        return [replace(hints, pitch_deg=STRAIGHT_DOWN_DEG, roll_deg=0.0)]
    return []
