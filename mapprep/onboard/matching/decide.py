"""The third step: a match or a refusal, from everything that was measured."""

import math
from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from .geometry import ground_width_m, is_same_place, transform
from .hints import Circle
from .measurer import Measurement, Placement
from .policy import Policy


class Refusal(StrEnum):
    BLANK = "the frame is blank or too small"
    NOTHING_SEARCHED = "no imagery of a usable scale where the frame could be"
    WEAK = "no place on the map matches well enough"
    TOO_LARGE = "no place matches well enough; a position prior allows a closer search of so large a map"
    AMBIGUOUS = "more than one place on the map matches"
    MIRRORED = "the frame matches better when mirrored; check that the camera does not flip its picture"
    TWIN = "only one part of the frame matches, and it may have a twin elsewhere"
    OUTSIDE_PRIOR = "the matching place is outside the position prior"
    UNCERTAIN = "the ground matches but the camera's position is too uncertain"
    UNLINKED = "the frame shows none of the ground that the one before did"
    UNCONFIRMED = "a place matches, and later frames must confirm it"


@dataclass(frozen=True)
class Expectation:
    """Where earlier frames say that one point of this frame must lie."""

    frame_point: tuple[float, float]
    circle: Circle

    def is_met_by(self, found: Measurement) -> bool:
        point_m = transform(found.alignment.frame_to_plane, np.array([self.frame_point]))[0]
        return math.dist(point_m, self.circle.centre_m) <= self.circle.radius_m


@dataclass(frozen=True)
class Inquiry:
    """What has been tried and measured for one picture."""

    measurements: tuple[Measurement, ...] = ()
    is_blank: bool = False
    searched: bool = True
    cut_short: bool = False  # the area was too large to search in full
    prior: Circle | None = None
    expected: Expectation | None = None
    # Only for a best place that passes the bar: what other turns and the mirror image found, and its pose.
    turned: tuple[Measurement, ...] = ()
    mirrored: tuple[Measurement, ...] = ()
    twin_log_odds: float = -math.inf
    half_turn_share: float = 0.0
    placement: Placement | None = None

    def best(self, policy: Policy) -> Measurement | None:
        return max(self.measurements, key=policy.margin, default=None)

    def passing(self, policy: Policy) -> Measurement | None:
        """The best place, if it passes the bar where it was expected."""
        best = self.best(policy)
        is_passing = (
            best and policy.margin(best) >= 0 and (not self.expected or self.expected.is_met_by(best))
        )
        return best if is_passing else None


@dataclass(frozen=True)
class Match:
    measurement: Measurement
    placement: Placement


@dataclass(frozen=True)
class Refused:
    reason: Refusal
    best: Measurement | None = None


def decide(inquiry: Inquiry, policy: Policy) -> Match | Refused:
    if inquiry.is_blank:
        return Refused(Refusal.BLANK)
    if not inquiry.searched:
        return Refused(Refusal.NOTHING_SEARCHED)
    if (best := inquiry.passing(policy)) is None:
        return Refused(Refusal.TOO_LARGE if inquiry.cut_short else Refusal.WEAK, inquiry.best(policy))

    others = inquiry.measurements + inquiry.turned
    strongest = max(policy.strength(other.evidence) for other in others)
    mirrored = max((policy.strength(other.evidence) for other in inquiry.mirrored), default=0.0)
    may_be_twin = not inquiry.expected and _may_be_twin(inquiry, best, policy)  # no aircraft jumps to one
    if mirrored > strongest and not (may_be_twin and policy.is_close(strongest, mirrored)):
        return Refused(Refusal.MIRRORED, best)
    if policy.repeats(best.evidence) or any(_are_rivals(best, other, policy) for other in others):
        return Refused(Refusal.AMBIGUOUS, best)
    if may_be_twin:
        return Refused(Refusal.TWIN, best)

    placement, prior = inquiry.placement, inquiry.prior
    width_m = ground_width_m(best.alignment.frame_to_plane)
    if not placement or not policy.is_useful(placement.pose, width_m):
        return Refused(Refusal.UNCERTAIN, best)
    allowed_m = policy.prior_sigmas * placement.pose.sigma_m
    if prior and math.dist(placement.pose.position_m, prior.centre_m) > prior.radius_m + allowed_m:
        return Refused(Refusal.OUTSIDE_PRIOR, best)
    return Match(best, placement)


def _may_be_twin(inquiry: Inquiry, best: Measurement, policy: Policy) -> bool:
    """Trees and gardens are never the same twice. What is symmetric was built to a plan, and may be."""
    is_mirror_symmetric = policy.share_reached(inquiry.mirrored, best) > policy.symmetric_share
    is_symmetric = is_mirror_symmetric or inquiry.half_turn_share > policy.half_turn_share
    limit = policy.holds_log_odds if is_symmetric else policy.twin_limit(best)
    return inquiry.twin_log_odds > limit or not policy.is_beyond_look_alikes(best)


def _are_rivals(best: Measurement, other: Measurement, policy: Policy) -> bool:
    is_close = policy.is_close(policy.strength(other.evidence), policy.strength(best.evidence))
    return is_close and not is_same_place(other.alignment.frame_to_plane, best.alignment.frame_to_plane)
