"""Searching in widening rounds, checking the best places, and deciding whether one of them is certain."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, Protocol

import numpy as np

from ..errors import DamagedMapError
from ..store.reference import ReferenceMap
from .descriptors import Describer
from .findings import Examiner, Finding, Match, Refusal, Refused
from .geometry import centre_of, ground_width_m, is_same_place
from .hints import Circle, PlaneHints
from .measure.evidence import chance_peak, is_close, required_strength
from .propose.guesses import SCALE_KNOWN, Guess, Round, every_turn, rounds
from .propose.search import Candidate, CoarseSearch, SearchResult
from .propose.shortlist import ShortlistSearch
from .propose.sparse import KeypointSearch
from .view import Picture

Method = Literal["dense", "lfe", "fim-jff"]

_CHECKS_ON_LARGE_MAP = 10
_WORTH_CHECKING_SHARE = 0.65  # of the best coarse score
_STANDS_OUT_SHARE = 0.95  # of the best coarse score that chance would give
_RIVAL_SHARE = 0.75  # of the best coarse score
_LARGE_CELLS = 1e6
_MOST_CELLS = 12e6  # some ten seconds; beyond it a round is shortlisted, or left out if another has run
_CHALLENGE_WIDTHS, _NEAR_CHALLENGE_WIDTHS = 12.0, 1.0
_BEYOND_SYMMETRY = 16.0  # a strength that the mirror image of a symmetric building does not reach


class Search(Protocol):
    def search(
        self, pictures: Sequence[Picture], guesses: Sequence[Guess], prior: Circle | None
    ) -> SearchResult: ...


@dataclass
class Inquiry:
    """What has been tried and found for one picture."""

    picture: Picture
    hints: PlaneHints
    positions_tried: float = 0.0
    searched: bool = False
    cut_short: bool = False
    damage: DamagedMapError | None = None
    checked: list[tuple[bool, np.ndarray]] = field(default_factory=list)  # polarity and place
    findings: list[Finding] = field(default_factory=list)

    @property
    def best(self) -> Finding | None:
        return max(self.findings, key=lambda finding: finding.margin, default=None)

    @property
    def is_decided(self) -> bool:
        return any(finding.evidence.is_decisive for finding in self.findings)

    def has_checked(self, candidate: Candidate) -> bool:
        return any(
            inverted == candidate.picture.is_inverted and is_same_place(candidate.frame_to_plane, place)
            for inverted, place in self.checked
        )


class Matcher:
    def __init__(self, reference: ReferenceMap, method: Method = "dense") -> None:
        self._gsds_m = [level.grid.gsd_m for level in reference.levels]
        self._describer = Describer(reference)
        self.examiner = Examiner(reference, self._describer)
        self._dense = CoarseSearch(reference.levels, self._describer)
        self._shortlist = ShortlistSearch(self._dense)
        # Keypoints only propose places: every method's proposal must pass the same checks.
        self._search: Search = (
            self._dense if method == "dense" else KeypointSearch(reference, method == "fim-jff")
        )

    def match(self, grey: np.ndarray, hints: PlaneHints, trust_hints: bool = False) -> Match | Refused:
        """`grey` is (h, w), of any range and either polarity."""
        return self.decide(self.inquire(Picture(grey), hints, trust_hints))

    def inquire(self, picture: Picture, hints: PlaneHints, trust_hints: bool = False) -> Inquiry:
        """Searches until a place is strong enough or the rounds run out; raises if damage may be why."""
        inquiry = Inquiry(picture, hints)
        for current in () if picture.is_blank else rounds(hints, self._gsds_m):
            if current.doubts_hints and trust_hints:
                continue
            search, cost_cells = self._search, self._dense.cost_cells(current.guesses, hints.prior)
            inquiry.cut_short |= cost_cells > _MOST_CELLS
            if search is self._dense and cost_cells > (_LARGE_CELLS if current.is_preview else _MOST_CELLS):
                search, cost_cells = self._shortlist, self._shortlist.cost_cells(current.guesses, hints.prior)
            if inquiry.searched and cost_cells > _MOST_CELLS:
                continue
            self._explore(inquiry, search, current, hints.prior)
            if inquiry.is_decided or (not current.is_preview and inquiry.best and inquiry.best.margin >= 0):
                break
        if inquiry.damage and not (inquiry.best and inquiry.best.margin >= 0):
            raise DamagedMapError(str(inquiry.damage))
        return inquiry

    def glimpse(self, picture: Picture, hints: PlaneHints) -> Inquiry:
        """Far less work than `inquire`: only the hints, this polarity, and places that stand out."""
        inquiry = Inquiry(picture, hints)
        if close := next((each for each in rounds(hints, self._gsds_m) if not each.is_preview), None):
            hasty = replace(close, is_preview=True)
            self._explore(inquiry, self._dense, hasty, hints.prior, picture.is_inverted)
        return inquiry

    def decide(self, inquiry: Inquiry) -> Match | Refused:
        if inquiry.picture.is_blank:
            return Refused(Refusal.BLANK)
        if not inquiry.searched:
            return Refused(Refusal.NOTHING_SEARCHED)
        if not inquiry.best or inquiry.best.margin < 0:
            return Refused(Refusal.TOO_LARGE if inquiry.cut_short else Refusal.WEAK, inquiry.best)
        if objection := self.challenge(inquiry):
            return Refused(objection, inquiry.best)
        return self.examiner.conclude(self.examiner.at_best_tilt(inquiry.best, inquiry.hints), inquiry.hints)

    def challenge(self, inquiry: Inquiry) -> Refusal | None:
        """Looks for a better explanation than the best finding, at other turns and mirrored."""
        first = inquiry.best
        assert first
        if first.evidence.strength < _BEYOND_SYMMETRY and self._fits_better_mirrored(inquiry, first):
            return Refusal.MIRRORED
        best = inquiry.best or first
        is_overtaken = not is_same_place(best.alignment.frame_to_plane, first.alignment.frame_to_plane)
        if is_overtaken or best.evidence.repeats or _has_rival(best, inquiry.findings):
            return Refusal.AMBIGUOUS
        return None

    def _fits_better_mirrored(self, inquiry: Inquiry, found: Finding) -> bool:
        """Built ground is often symmetric, so a turned or flipped frame can half fit a wrong place."""
        place = found.alignment.frame_to_plane
        turns = replace(every_turn(inquiry.hints, ground_width_m(place), SCALE_KNOWN), doubts_hints=True)
        area = inquiry.hints.prior
        if is_decisive := found.evidence.is_decisive:  # only the ground's own symmetry fits so well
            area = Circle(tuple(centre_of(place)), _NEAR_CHALLENGE_WIDTHS * ground_width_m(place))
        elif self._dense.cost_cells(turns.guesses, area) > _LARGE_CELLS:
            area = Circle(tuple(centre_of(place)), _CHALLENGE_WIDTHS * ground_width_m(place))
        mirrored = Inquiry(inquiry.picture.mirrored(), inquiry.hints)
        for each in [mirrored] if is_decisive else [inquiry, mirrored]:
            self._explore(each, self._dense, turns, area, found.picture.is_inverted)
        strongest = max(finding.evidence.strength for finding in inquiry.findings)
        return any(other.evidence.strength > strongest for other in mirrored.findings)

    def _explore(
        self,
        inquiry: Inquiry,
        search: Search,
        current: Round,
        area: Circle | None,
        inverted: bool | None = None,
    ) -> None:
        polarities = self._describer.polarities(inquiry.picture)
        pictures = [picture for picture in polarities if inverted in (None, picture.is_inverted)]
        if inverted is None and current.doubts_hints:  # only a clear frame passes there, in either polarity
            pictures = pictures[:1]
        is_large = self._dense.cost_cells(current.guesses[:1], area) > _LARGE_CELLS
        # A daylight frame is mostly settled by its first polarity, so a preview tries one at a time.
        for some in [[picture] for picture in pictures] if current.is_preview else [pictures]:
            result = search.search(some, current.guesses, area)
            positions = result.positions_tried * len(polarities) / len(some)
            inquiry.searched |= positions > 0
            inquiry.damage = result.damage or inquiry.damage
            tried = inquiry.positions_tried + positions * current.weight
            if not current.is_preview:  # the next round passes over the same ground
                inquiry.positions_tried = tried
            best_score = max((each.score for each in result.candidates), default=0)
            least_score = _WORTH_CHECKING_SHARE * best_score
            if search is self._dense and not is_large:
                stands_out = _STANDS_OUT_SHARE * chance_peak(min(result.positions_tried, tried))
                enough = stands_out if current.is_aside else min(stands_out, best_score)
                least_score = max(least_score, enough)
            worth_checking = [each for each in result.candidates if each.score >= least_score]
            most = _CHECKS_ON_LARGE_MAP if is_large else current.most_checks
            self._check(inquiry, worth_checking, most, required_strength(tried))
            if inquiry.is_decided:
                return

    def _check(self, inquiry: Inquiry, candidates: Sequence[Candidate], most: int, required: float) -> None:
        for candidate in candidates:
            if inquiry.is_decided and candidate.score < _RIVAL_SHARE * candidates[0].score:
                return
            if most and not inquiry.has_checked(candidate):
                most -= 1
                inverted = candidate.picture.is_inverted
                inquiry.checked.append((inverted, candidate.frame_to_plane))
                try:
                    finding = self.examiner.check(candidate, inquiry.hints, required)
                    finding = finding and self.examiner.at_every_scale(finding)
                except DamagedMapError as error:
                    finding, inquiry.damage = None, error
                if finding:
                    inquiry.findings.append(finding)
                    inquiry.checked.append((inverted, finding.alignment.frame_to_plane))


def _has_rival(best: Finding, findings: Sequence[Finding]) -> bool:
    return any(
        is_close(other.evidence.strength, best.evidence.strength)
        and not is_same_place(other.alignment.frame_to_plane, best.alignment.frame_to_plane)
        for other in findings
    )
