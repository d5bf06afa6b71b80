"""Searching a large area: a glance at all of it on a coarse level, then a search around the best places."""

from collections.abc import Sequence
from dataclasses import replace

from ..geometry import centre_of, is_same_place
from ..hints import Circle
from ..view import Picture
from .candidates import Candidate, SearchResult
from .guesses import Guess, Spread
from .search import CoarseSearch

_GLANCE_WIDTH_PX = 40
_GLANCE_REACH = 0.75  # of a spread's outermost steps: so coarse a view forgives the rest
_PLACES = 12


class ShortlistSearch:
    def __init__(self, dense: CoarseSearch) -> None:
        self._dense = dense

    def cost_cells(self, guesses: Sequence[Guess], prior: Circle | None) -> float:
        return self._dense.cost_cells([_glance(guess) for guess in guesses], prior)

    def search(self, picture: Picture, guesses: Sequence[Guess], prior: Circle | None) -> SearchResult:
        originals = {_glance(guess): guess for guess in guesses}
        glanced = self._dense.search(picture, list(originals), prior)
        candidates, damage = [], glanced.damage
        for place in _best_places(glanced.candidates):
            assert place.guess
            around = Circle(tuple(centre_of(place.frame_to_plane)), 0.0)
            result = self._dense.search(picture, [originals[place.guess]], around)
            candidates += result.candidates[:1]
            damage = result.damage or damage
        candidates.sort(key=lambda candidate: -candidate.score)
        # Chance had the whole area to choose from, so the bar is that of a full search.
        steps = max(
            (full.spread.steps / glance.spread.steps for glance, full in originals.items()), default=1
        )
        return SearchResult(candidates, glanced.positions_tried * steps, damage)


def _glance(guess: Guess) -> Guess:
    turns_deg, scales = guess.spread.turns_deg, guess.spread.scales
    spread = Spread(
        _GLANCE_WIDTH_PX,
        tuple(sorted({_GLANCE_REACH * min(turns_deg), _GLANCE_REACH * max(turns_deg)})),
        tuple(sorted({min(scales) ** _GLANCE_REACH, max(scales) ** _GLANCE_REACH})),
    )
    return replace(guess, spread=spread)


def _best_places(candidates: Sequence[Candidate]) -> list[Candidate]:
    places: list[Candidate] = []
    for candidate in candidates:
        if not any(is_same_place(candidate.frame_to_plane, place.frame_to_plane) for place in places):
            places.append(candidate)
        if len(places) == _PLACES:
            break
    return places
