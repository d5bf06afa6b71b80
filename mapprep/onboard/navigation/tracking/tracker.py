"""Deciding, frame by frame, whether to follow, to wait for confirmation or to search, and how widely."""

import math
from collections import deque
from dataclasses import replace

import numpy as np

from ...errors import DamagedMapError
from ...frames.frame import Hints
from ...matching.decide import Inquiry, Match, Refusal, Refused
from ...matching.geometry import is_same_place, similarity
from ...matching.hints import PlaneHints
from ...matching.measure.measurer import Measurement
from ...matching.view import Picture
from ..fix import Carried, Fix, NoFix
from ..locator import Locator
from .lead import Lead
from .odometry import Odometer
from .track import Track

_MOST_LEADS = 3
_UNLINKED_CONFIRMS_S = 15.0  # an older place, with no motion since, reaches too far to confirm anything
_UNLINKED_DOUBT_S = 2.0  # without a fix for this long, the whole map is searched too
_LINKED_DOUBT_S = 10.0
_LOST_S = 60.0
_LOST_SIGMA_M = 150.0
_SEARCH_EVERY_S = 1.0
_SEARCH_EVERY_WIDTHS = 0.25
_LOST_SEARCH_EVERY_S = 3.0  # a whole map is slow to search, and the same ground gives the same answer
_LIVE_GAP_S = 0.5  # between frames; while they come faster, a full search would hold up many of them
_FULL_SEARCH_EVERY_S = 3.0  # then, and only after this long without a fix: a carried position must stay fresh
_FIRST_THOROUGH_S = 3.0  # a thorough search doubts the hints and ignores the prior
_THOROUGH_EVERY_S = 15.0


class Tracker:
    """Follows one camera through one flight. A first fix, or a jump, is reported only once confirmed."""

    def __init__(self, locator: Locator) -> None:
        self._locator, self._matcher = locator, locator.matcher
        self._odometer = Odometer()
        self._track: Track | None = None
        self._leads: list[Lead] = []
        self._time_s = self._searched_s = self._fully_searched_s = self._thorough_s = -math.inf
        self._gaps_s = deque([math.inf], maxlen=3)  # several, since a search itself makes one long
        self._moved_widths = 0.0  # since the last search
        self._reason = Refusal.WEAK

    @property
    def velocity_mps(self) -> tuple[float, float] | None:
        """East and north."""
        if self._track is None or self._track.velocity_mps is None:
            return None
        to_true = similarity(-self._locator.plane.true_north_deg(self._track.position_m))[:2, :2]
        east_mps, south_mps = to_true @ self._track.velocity_mps
        return float(east_mps), -float(south_mps)

    def update(self, grey: np.ndarray, hints: Hints, time_s: float) -> Fix | Carried | NoFix:
        """`hints.prior` only narrows a search. A time that is not later than the last starts a new flight."""
        picture = Picture(grey, keep_bars=hints.is_calibrated)
        try:
            plane_hints = self._locator.plane_hints(hints, picture)
            self._advance(picture.grey, plane_hints, time_s)
            if match := self._match(picture, plane_hints):
                return self._locator.fix_of(match, hints)
            reason = self._reason.value
        except DamagedMapError as error:
            reason = f"the map is damaged ({error})"
        if self._track is None:
            return NoFix(reason)
        lon_deg, lat_deg = self._locator.plane.to_lon_lat(self._track.position_m).tolist()
        return Carried(lat_deg, lon_deg, self._track.sigma_m, self._track.age_s, reason)

    def _advance(self, grey: np.ndarray, hints: PlaneHints, time_s: float) -> None:
        if not self._time_s < time_s < self._time_s + _LOST_S:
            self._track, self._leads, self._odometer = None, [], Odometer()
            self._searched_s = self._fully_searched_s = -math.inf
            self._thorough_s = time_s + _FIRST_THOROUGH_S
        motion = self._odometer.step(grey, hints)
        # Frames that cannot be linked may share no ground, so only their rate limits the search.
        unlinked_widths = abs(time_s - self._time_s) / 0.3 * _SEARCH_EVERY_WIDTHS
        self._moved_widths += motion.shift_widths if motion else unlinked_widths
        self._gaps_s.append(abs(time_s - self._time_s))
        self._time_s = time_s
        for lead in self._leads:
            lead.track.advance(motion, hints, time_s)
        self._leads = [
            lead
            for lead in self._leads
            if lead.track.is_linked or (lead.has_passed and lead.track.age_s < _UNLINKED_CONFIRMS_S)
        ]
        if self._track:
            self._track.advance(motion, hints, time_s)
            if self._track.age_s > _LOST_S or self._track.sigma_m > _LOST_SIGMA_M:
                self._track = None

    def _match(self, picture: Picture, hints: PlaneHints) -> Match | None:
        if picture.is_blank:
            self._reason = Refusal.BLANK
            return None
        unbound = replace(hints, prior=None)
        return (
            self._follow(picture, unbound)
            or self._test_leads(picture, unbound)
            or self._search(picture, hints)
        )

    def _follow(self, picture: Picture, hints: PlaneHints) -> Match | None:
        """Where the place is known already, weak evidence is enough: there was no search to get lucky in."""
        track = self._track
        if track is None or not track.is_tight:
            return None
        inquiry = self._matcher.follow(track.candidate(picture), hints, track.as_predicted)
        return self._adopt(track, self._matcher.conclude(inquiry, hints))

    def _test_leads(self, picture: Picture, hints: PlaneHints) -> Match | None:
        linked = [lead for lead in self._leads if lead.track.is_linked]
        tested = [lead for lead in linked if lead.test(picture, hints)]
        self._leads = [lead for lead in self._leads if lead.is_alive]
        best = max(tested, key=lambda lead: lead.strength, default=None)
        if best is None or not best.is_borne_out:
            return None
        if any(self._are_rivals(best, other) for other in self._leads):
            self._reason = Refusal.AMBIGUOUS
            return None
        pooled = replace(
            best.latest,
            evidence=replace(best.latest.evidence, peak=best.strength, fine_peak=None, broad_peak=None),
        )
        result = self._matcher.conclude(Inquiry((pooled,)), hints)
        if isinstance(result, Refused):
            self._leads.remove(best)
        return self._adopt(best.track, result)

    def _search(self, picture: Picture, hints: PlaneHints) -> Match | None:
        is_awaited = any(lead.track.is_linked and lead.has_passed for lead in self._leads)
        is_stale = self._time_s >= self._searched_s + (
            _SEARCH_EVERY_S if self._track else _LOST_SEARCH_EVERY_S
        )
        is_due = self._moved_widths >= _SEARCH_EVERY_WIDTHS or is_stale or self._just_broke_off
        if is_awaited or not is_due:
            return None
        self._searched_s, self._moved_widths = self._time_s, 0.0
        track = self._track
        if track and self._has_no_time_for_full_search(track):
            inquiry = self._matcher.glimpse(track.candidate(picture).picture, track.search_hints())
            return self._weigh_near(inquiry, hints, track) if self._is_within_reach(inquiry, track) else None
        self._fully_searched_s = self._time_s
        in_doubt = track is None or track.age_s > (_LINKED_DOUBT_S if track.is_linked else _UNLINKED_DOUBT_S)
        for near in [*([track] if track else []), *(lead.track for lead in self._unlinked_leads[:1])]:
            inquiry = self._matcher.inquire(picture, near.search_hints(), trust_hints=True)
            if self._is_within_reach(inquiry, near):
                return self._weigh_near(inquiry, hints, near)
        if not in_doubt:
            return None
        if is_thorough := self._time_s >= self._thorough_s:
            self._thorough_s, hints = self._time_s + _THOROUGH_EVERY_S, replace(hints, prior=None)
        return self._weigh(self._matcher.inquire(picture, hints, trust_hints=not is_thorough), hints, None)

    def _weigh_near(self, inquiry: Inquiry, hints: PlaneHints, near: Track) -> Match | None:
        confirms = near is self._track and (near.is_linked or near.age_s < _UNLINKED_CONFIRMS_S)
        return self._weigh(inquiry, hints, near if confirms else None)

    def _weigh(self, inquiry: Inquiry, hints: PlaneHints, expected_by: Track | None) -> Match | None:
        """A fix, if earlier frames confirm what the search found; otherwise its findings become leads."""
        policy = self._matcher.policy
        if best := inquiry.passing(policy):
            seconded = (lead.track for lead in self._unlinked_leads if lead.is_seconded_by(best))
            if track := expected_by or next(seconded, None):
                expected = expected_by.within_reach if expected_by else None
                return self._adopt(track, self._matcher.conclude(replace(inquiry, expected=expected), hints))
            self._reason = Refusal.AMBIGUOUS if policy.repeats(best.evidence) else Refusal.UNCONFIRMED
        else:
            self._reason = Refusal.WEAK if inquiry.searched else Refusal.NOTHING_SEARCHED
        for found in sorted(inquiry.measurements, key=policy.margin, reverse=True):
            if policy.is_promising(found) and not self._is_followed(found):
                self._leads.append(Lead(found, hints, self._time_s, self._matcher))
        self._leads = sorted(self._leads, key=lambda lead: (-lead.track.is_linked, -lead.strength))[
            :_MOST_LEADS
        ]
        return None

    def _adopt(self, track: Track, result: Match | Refused) -> Match | None:
        if isinstance(result, Refused):
            self._reason = result.reason
            return None
        placement = result.placement
        track.anchor(result.measurement.picture, placement.alignment.frame_to_plane, placement.pose)
        self._track, self._leads = track, []
        self._thorough_s = self._time_s + _FIRST_THOROUGH_S
        return result

    def _has_no_time_for_full_search(self, track: Track) -> bool:
        waited_s = min(track.age_s, self._time_s - self._fully_searched_s)
        return min(self._gaps_s) < _LIVE_GAP_S and waited_s < _FULL_SEARCH_EVERY_S

    @property
    def _unlinked_leads(self) -> list[Lead]:
        return [lead for lead in self._leads if not lead.track.is_linked]

    @property
    def _just_broke_off(self) -> bool:
        return self._track is not None and self._searched_s < self._time_s - self._track.age_s

    def _is_followed(self, found: Measurement) -> bool:
        place = found.alignment.frame_to_plane
        return any(
            lead.track.is_linked and is_same_place(lead.track.frame_to_plane, place) for lead in self._leads
        )

    def _is_within_reach(self, inquiry: Inquiry, near: Track) -> bool:
        return replace(inquiry, expected=near.within_reach).passing(self._matcher.policy) is not None

    def _are_rivals(self, best: Lead, other: Lead) -> bool:
        return (
            other is not best
            and other.track.is_linked
            and self._matcher.policy.is_close(other.strength, best.strength)
            and not is_same_place(other.track.frame_to_plane, best.track.frame_to_plane)
        )
