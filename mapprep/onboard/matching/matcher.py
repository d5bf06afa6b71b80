"""One frame against the map: propose places pass by pass, measure the best of them, and decide."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from ..errors import DamagedMapError
from ..store.reference import ReferenceMap
from .decide import Expectation, Inquiry, Match, Refused, decide
from .descriptors import Describer
from .geometry import centre_of, ground_width_m, is_same_place
from .hints import Circle, PlaneHints
from .measure.twins import grain_deg, half_turn_share
from .measurer import Measurement, Measurer
from .policy import POLICY, Policy
from .propose.candidates import Candidate, Search
from .propose.guesses import Guess
from .propose.passes import (
    CHALLENGE,
    FAINT_SYMMETRY,
    LARGE_CELLS,
    MOST_CELLS,
    SYMMETRY,
    Pass,
    passes_for,
)
from .propose.search import CoarseSearch
from .propose.sheets import Sheets
from .propose.shortlist import ShortlistSearch
from .propose.sparse import KeypointSearch
from .propose.sweep import Sweep
from .threads import one_blas_thread
from .view import Picture

Method = Literal["dense", "lfe", "fim-jff"]

# These ration the work of measuring. What is accepted is for the policy to say.
_CHECKS_ON_LARGE_MAP = 10
_WORTH_CHECKING_SHARE = 0.65  # of the best coarse score
_STANDS_OUT_SHARE = 0.95  # of the best coarse score that chance would give
_RIVAL_SHARE = 0.75  # of the best coarse score
_OBJECTING_SHARE = 0.4  # of a place's strength: a mirror image with a lower coarse score cannot rival it
# The mean of a coarse score and of the patches' first support is seldom this far below the final strength.
_PROMISE_SHORTFALL = 1.0
_CHALLENGE_WIDTHS = 1.2, 12.0  # around a place: for its own symmetry, and instead of a large map


@dataclass
class _Progress:
    hints: PlaneHints
    positions_tried: float = 0.0
    least_score: float = 0.0  # of a candidate worth measuring
    objecting_strength: float = math.inf  # with less, a place cannot object to the one already found
    searched: bool = False
    damage: DamagedMapError | None = None
    measurements: list[Measurement] = field(default_factory=list)
    unaligned: list[Candidate] = field(default_factory=list)

    def has_checked(self, candidate: Candidate) -> bool:
        checked = [(one.picture, one.frame_to_plane) for one in self.unaligned]
        for found in self.measurements:
            checked += [(found.picture, one.frame_to_plane) for one in (found.candidate, found.alignment)]
        return any(
            (candidate.picture.may_be_negative or picture.is_inverted == candidate.picture.is_inverted)
            and is_same_place(candidate.frame_to_plane, place)
            for picture, place in checked
        )


class Matcher:
    def __init__(self, reference: ReferenceMap, method: Method = "dense", policy: Policy = POLICY) -> None:
        self.policy = policy
        self._levels = reference.levels
        self._describer = Describer(reference)
        self.measurer = Measurer(reference, self._describer)
        sheets = Sheets(reference.levels, self._describer)
        self.dense, self.sweep = CoarseSearch(sheets, self._describer), Sweep(sheets, self._describer)
        self._gsds_m, self._mapped_m2 = sheets.gsds_m, sheets.mapped_m2
        self._shortlist = ShortlistSearch(self.dense)
        self._search: Search = (
            self.dense if method == "dense" else KeypointSearch(reference, method == "fim-jff")
        )

    def match(self, picture: Picture, hints: PlaneHints, trust_hints: bool = False) -> Match | Refused:
        with one_blas_thread():
            return self.conclude(self.inquire(picture, hints, trust_hints), hints)

    def inquire(self, picture: Picture, hints: PlaneHints, trust_hints: bool = False) -> Inquiry:
        """Searches until a place is strong enough or the passes run out; raises if damage may be why."""
        if picture.is_blank:
            return Inquiry(is_blank=True)
        progress, cut_short = _Progress(hints), False
        passes = [row for row in passes_for(hints) if not (trust_hints and row.doubts_hints)]
        batches = ((row, one) for row in passes for one in row.guesses(hints, self._gsds_m, row.spread))
        for row, guesses in batches:
            search, cost_cells = self._search, self.dense.cost_cells(guesses, hints.prior)
            cut_short |= cost_cells > MOST_CELLS
            if search is self.dense and cost_cells > row.shortlist_cells:
                search, cost_cells = self._shortlist, self._shortlist.cost_cells(guesses, hints.prior)
            if progress.searched and cost_cells > MOST_CELLS:
                continue
            # Against a hint only a clear frame passes, which it does in either polarity.
            self._explore(progress, picture.in_doubt(not row.doubts_hints), search, row, guesses, hints.prior)
            if self._is_decided(progress) or (row.is_final and self._passes(progress)):
                break
        if progress.damage and not self._passes(progress):
            raise DamagedMapError(str(progress.damage))
        return Inquiry(tuple(progress.measurements), False, progress.searched, cut_short, hints.prior)

    def area_m2(self, area: Circle | None) -> float:
        """Of the ground that a search there would cover."""
        return min(self._mapped_m2, math.pi * area.radius_m**2 + 100 if area else math.inf)

    def follow(self, candidate: Candidate, hints: PlaneHints, expected: Expectation) -> Inquiry:
        """A predicted place, measured without a search."""
        found = self.measure(candidate, hints, 0)
        if found and self.policy.margin(found) < 0 and self.policy.is_open(found):
            found = self.measurer.at_every_scale(found)
        return Inquiry((found,) if found else (), expected=expected)

    def measure(
        self, candidate: Candidate, hints: PlaneHints, positions_tried: float, least_support: float = 0.0
    ) -> Measurement | None:
        found = self.measurer.measure(candidate, hints, positions_tried, least_support)
        return found if found and found.evidence.overlap >= self.policy.least_overlap else None

    def conclude(self, inquiry: Inquiry, hints: PlaneHints) -> Match | Refused:
        """Measures what only a passing place needs, and decides."""
        if best := inquiry.passing(self.policy):
            inquiry = replace(inquiry, placement=self.measurer.place(best, hints))
            if best.positions_tried:
                inquiry = self._challenged(inquiry, best, hints)
        return decide(inquiry, self.policy)

    def _challenged(self, inquiry: Inquiry, best: Measurement, hints: PlaneHints) -> Inquiry:
        """Built ground is often symmetric, so a turned or flipped frame can half fit a wrong place."""
        policy, place, odds = self.policy, best.alignment.frame_to_plane, best.twin_log_odds
        as_found, strength = hints.as_found(place), policy.strength(best.evidence)
        near, around = (Circle(tuple(centre_of(place)), n * ground_width_m(place)) for n in _CHALLENGE_WIDTHS)
        objecting = policy.objecting_strength(strength)
        turned = _Progress(hints, best.positions_tried, 0.0, objecting, measurements=[*inquiry.measurements])
        mirrored = _Progress(hints, 0.0, _OBJECTING_SHARE * strength, objecting)
        mirror_image = best.picture.mirrored()

        def explore(progress: _Progress, row: Pass, like: PlaneHints, area: Circle | None) -> None:
            picture = mirror_image if progress is mirrored else best.picture
            for guesses in row.guesses(like, self._gsds_m, row.spread):
                area = around if self.dense.cost_cells(guesses, area) > LARGE_CELLS else area
                self._explore(progress, picture, self.dense, row, guesses, area)

        if odds > policy.holds_log_odds or strength < policy.beyond_symmetry:
            row = SYMMETRY if policy.is_decisive(best) else FAINT_SYMMETRY
            explore(mirrored, row, as_found.mirrored(grain_deg(best.evidence.parts, best.alignment)), near)
        if not policy.is_decisive(best):  # otherwise only the ground's own symmetry could fit so well
            explore(turned, CHALLENGE, as_found, inquiry.prior)
            explore(mirrored, CHALLENGE, as_found, inquiry.prior)
        half_turn = (
            half_turn_share(best.evidence.parts, self._levels[best.level])
            if odds > policy.holds_log_odds
            else 0.0
        )
        others = tuple(turned.measurements[len(inquiry.measurements) :])
        return replace(
            inquiry,
            turned=others,
            mirrored=tuple(mirrored.measurements),
            twin_log_odds=odds,
            half_turn_share=half_turn,
        )

    def _explore(
        self,
        progress: _Progress,
        picture: Picture,
        search: Search,
        row: Pass,
        guesses: Sequence[Guess],
        area: Circle | None,
    ) -> None:
        is_large = self.dense.cost_cells(guesses[:1], area) > LARGE_CELLS
        result = search.search(picture, guesses, area)
        positions = result.positions_tried * len(self._describer.polarities(picture.in_doubt()))
        progress.searched |= positions > 0
        progress.damage = result.damage or progress.damage
        tried = progress.positions_tried + positions * row.weight
        if row.is_final:
            progress.positions_tried = tried
        best_score = max((each.score for each in result.candidates), default=0)
        least_score = max(progress.least_score, _WORTH_CHECKING_SHARE * best_score)
        if search is self.dense and not is_large:
            stands_out = _STANDS_OUT_SHARE * self.policy.chance_peak(min(result.positions_tried, tried))
            least_score = max(least_score, min(stands_out, best_score) if row.checks_best else stands_out)
        worth_checking = [each for each in result.candidates if each.score >= least_score]
        most, tried = _CHECKS_ON_LARGE_MAP if is_large else row.checks, max(tried, 1)
        # Nearly all that a pass against the hints finds is chance, so it gives up on those early.
        needed = min(self.policy.bar(tried, math.inf), progress.objecting_strength)
        least_promise = needed - _PROMISE_SHORTFALL if row.doubts_hints and search is self.dense else 0.0
        self._check(progress, worth_checking, most, tried, least_promise)

    def _check(
        self,
        progress: _Progress,
        candidates: Sequence[Candidate],
        most: int,
        tried: float,
        least_promise: float,
    ) -> None:
        for candidate in candidates:
            if not most or (
                self._is_decided(progress) and candidate.score < _RIVAL_SHARE * candidates[0].score
            ):
                return
            if progress.has_checked(candidate):
                continue
            most -= 1
            try:
                found = self._examined(candidate, progress.hints, tried, 2 * least_promise - candidate.score)
            except DamagedMapError as error:
                found, progress.damage = None, error
            if found:
                progress.measurements.append(found)
            else:
                progress.unaligned.append(candidate)

    def _examined(
        self, candidate: Candidate, hints: PlaneHints, tried: float, least_support: float = 0.0
    ) -> Measurement | None:
        """Near the bar, at every scale; and just below it, in the other polarity too."""
        found = self.measure(candidate, hints, tried, least_support)
        if not (found and self.policy.is_open(found)):
            return found
        found = self.measurer.at_every_scale(found)
        is_short = self.policy.is_open(found) and self.policy.margin(found) < 0
        if is_short and len(self._describer.polarities(candidate.picture)) > 1:
            other = self._examined(replace(candidate, picture=found.picture.inverted()), hints, tried)
            return max(found, other or found, key=self.policy.margin)
        return found

    def _is_decided(self, progress: _Progress) -> bool:
        return any(map(self.policy.is_decisive, progress.measurements))

    def _passes(self, progress: _Progress) -> bool:
        """A place that only one part of the frame fits may be a misaligned one, so the search goes on."""
        return any(
            self.policy.is_beyond_look_alikes(one) and one.twin_log_odds <= self.policy.twin_limit(one)
            for one in progress.measurements
        )
