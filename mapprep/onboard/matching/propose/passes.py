"""The passes of a search, in the order in which they widen."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from ..hints import PlaneHints
from .guesses import (
    CLOSE,
    CLOSEST,
    EVERY_HEADING_DEG,
    HEIGHT_KNOWN,
    PREVIEW,
    ROUGH,
    SCALE_KNOWN,
    SQUARE,
    WIDE,
    Guess,
    Spread,
    every_width_m,
    guesses_at,
    hinted_widths_m,
    level_for,
    other_tilts,
    other_widths_m,
    usable,
)

LARGE_CELLS = 1e6
MOST_CELLS = 12e6  # some ten seconds; beyond it a batch is shortlisted, or left out if another has run

_WRONG_HINT_ODDS = 100.0

Batches = list[list[Guess]]  # each is searched as one, and the first that finds a place ends the search


@dataclass(frozen=True)
class Pass:
    guesses: Callable[[PlaneHints, Sequence[float], Spread], Batches]  # given the levels' pixel sizes
    spread: Spread  # which also sets the level
    weight: float  # how many times each position that it tries counts towards the bar
    checks: int  # how many of its places are measured, at most
    checks_best: bool = False  # even if that does not stand out from chance
    is_final: bool = True  # if not, the next pass covers the same ground unless a place is decisive
    shortlist_cells: float = MOST_CELLS  # a search that would pass over more works from a shortlist

    @property
    def doubts_hints(self) -> bool:
        return self.weight > 1


def _hinted(hints: PlaneHints, gsds_m: Sequence[float], spread: Spread) -> Batches:
    return [guesses_at(hints, hints.headings_deg, usable(hinted_widths_m(hints), gsds_m), spread)]


def _hinted_if_coarser(hints: PlaneHints, gsds_m: Sequence[float], spread: Spread) -> Batches:
    is_coarser = any(level_for(m, gsds_m, spread) > level_for(m, gsds_m) for m in hinted_widths_m(hints))
    return _hinted(hints, gsds_m, spread) if is_coarser else []


def _likeliest(hints: PlaneHints, gsds_m: Sequence[float], spread: Spread) -> Batches:
    [guesses] = _hinted(hints, gsds_m, spread)
    return [guesses[:1]]


def _any_heading(hints: PlaneHints, gsds_m: Sequence[float], spread: Spread) -> Batches:
    widths_m = usable(hinted_widths_m(hints)[:1], gsds_m)
    return [guesses_at(hints, EVERY_HEADING_DEG, [width_m], spread) for width_m in widths_m]


def _other_heights_and_tilts(hints: PlaneHints, gsds_m: Sequence[float], spread: Spread) -> Batches:
    guesses = guesses_at(hints, hints.headings_deg, other_widths_m(hints, gsds_m), spread)
    for tilted in other_tilts(hints):
        guesses += guesses_at(tilted, hints.headings_deg, usable(hinted_widths_m(tilted)[:1], gsds_m), spread)
    return [guesses]


def _any_heading_at_other_heights(hints: PlaneHints, gsds_m: Sequence[float], spread: Spread) -> Batches:
    widths_m = other_widths_m(hints, gsds_m)[: 2 if hints.headings_deg else None]
    return [guesses_at(hints, EVERY_HEADING_DEG, [width_m], spread) for width_m in widths_m]


def _any_scale(hints: PlaneHints, gsds_m: Sequence[float], spread: Spread) -> Batches:
    return [
        guesses_at(hints, hints.headings_deg, [width_m], spread) for width_m in every_width_m(hints, gsds_m)
    ]


def _anything(hints: PlaneHints, gsds_m: Sequence[float], spread: Spread) -> Batches:
    return [
        guesses_at(hints, EVERY_HEADING_DEG, [width_m], spread) for width_m in every_width_m(hints, gsds_m)
    ]


# By whether the hints give the frame's scale, and its heading.
_PASSES: dict[tuple[bool, bool], tuple[Pass, ...]] = {
    (True, True): (
        Pass(_hinted_if_coarser, PREVIEW, 1, 3, is_final=False, shortlist_cells=LARGE_CELLS),
        Pass(_hinted, CLOSE, 1, 3, checks_best=True),
        Pass(_likeliest, CLOSEST, 0, 5),  # no new positions: alignment reaches between steps
        Pass(_any_heading, HEIGHT_KNOWN, _WRONG_HINT_ODDS, 3),
        Pass(_other_heights_and_tilts, WIDE, _WRONG_HINT_ODDS, 3),
        Pass(_any_heading_at_other_heights, ROUGH, _WRONG_HINT_ODDS, 3),
    ),
    (True, False): (
        Pass(_any_heading, HEIGHT_KNOWN, 1, 3, checks_best=True),
        Pass(_any_heading_at_other_heights, ROUGH, _WRONG_HINT_ODDS, 3),
    ),
    (False, True): (
        Pass(_any_scale, WIDE, 1, 3, checks_best=True),
        Pass(_anything, WIDE, _WRONG_HINT_ODDS, 3),
    ),
    (False, False): (Pass(_anything, WIDE, 1, 3, checks_best=True),),
}

# At the scale of a place already found, to which what they find can only object: every turn of the frame and
# of its mirror image; and that image close by, across the axes of what matched.
CHALLENGE = Pass(_any_heading, SCALE_KNOWN, _WRONG_HINT_ODDS, 3)
SYMMETRY = Pass(_hinted, SCALE_KNOWN, 1, 3)
FAINT_SYMMETRY = replace(SYMMETRY, spread=SQUARE)


def passes_for(hints: PlaneHints) -> tuple[Pass, ...]:
    return _PASSES[bool(hints.focal and hinted_widths_m(hints)), bool(hints.headings_deg)]
