"""One look at the map for the filter. It changes nothing, so it can run beside the frames that follow."""

import math
from dataclasses import dataclass, replace

from ...errors import DamagedMapError
from ...matching.decide import Expectation, Match, Refusal, Refused
from ...matching.hints import Circle, PlaneHints
from ...matching.matcher import Matcher
from ...matching.view import Picture
from .belief import Likelihood
from .likelihoods import Peaks, of_match
from .posing import lie_of
from .strips import Strip

_ON_MAP_CHANCE = 0.3  # at each look, if no hypothesis holds
_OBJECTIONS = Refusal.MIRRORED, Refusal.TWIN, Refusal.AMBIGUOUS


@dataclass(frozen=True)
class Errand:
    picture: Picture
    hints: PlaneHints  # with the area in which to judge the frame alone
    area: Circle | None  # of the image's centre
    prior_area: Circle | None  # where it is expected if no hypothesis holds
    strip: Strip | None
    is_new: bool  # much of the frame's ground has not been looked at before
    insists: bool  # the frame is judged alone even if no score stands out
    doubts_hints: bool
    expected: Expectation | None  # by a confirmed track


@dataclass(frozen=True)
class ErrandResult:
    likelihood: Likelihood | None
    result: Match | Refused


def scout(matcher: Matcher, errand: Errand) -> ErrandResult:
    """Raises if the map's damage may be why nothing was found."""
    likelihood, best_score, damage = (
        _swept(matcher, errand, errand.strip) if errand.strip else (None, 0.0, None)
    )
    policy = matcher.policy
    if not errand.insists and best_score < policy.clear_score:
        if damage and not best_score:
            raise DamagedMapError(str(damage))
        return ErrandResult(likelihood, Refused(Refusal.WEAK if best_score else Refusal.NOTHING_SEARCHED))
    inquiry = matcher.inquire(errand.picture, errand.hints, trust_hints=not errand.doubts_hints)
    if (expecting := replace(inquiry, expected=errand.expected)).passing(policy):
        inquiry = expecting
    result = matcher.conclude(inquiry, errand.hints)
    if isinstance(result, Refused):
        # Added up, the parts of one twin would confirm it.
        return ErrandResult(
            None if result.reason in _OBJECTIONS and not errand.expected else likelihood, result
        )
    found = result.measurement
    if (likelihood or not errand.is_new) and not policy.is_clear(found):
        return ErrandResult(likelihood, Refused(Refusal.WEAK))
    if best_score >= policy.clear_score and not policy.is_decisive(found):
        return ErrandResult(likelihood, result)  # which leaves out the ground that was counted before
    lie, _ = lie_of(result.placement, errand.hints.likely_focal)
    searched = errand.hints.prior
    mass_m2 = math.exp(policy.log_odds(found)) * matcher.area_m2(searched)
    return ErrandResult(of_match(lie, mass_m2, _newborn_per_m2(matcher, errand, searched)), result)


def _swept(
    matcher: Matcher, errand: Errand, strip: Strip
) -> tuple[Likelihood, float, DamagedMapError | None]:
    """With the best score, and any damage that hid some of the area."""
    peaks, damage = Peaks(strip.share, matcher.policy.usual_ridge), None
    for swath, shape in strip.swaths:
        for surface in matcher.sweep.surfaces(swath, errand.area):
            peaks.add(surface, shape)
            damage = surface.damage or damage
    likelihood = peaks.likelihood(strip.shape, _newborn_per_m2(matcher, errand, errand.area))
    return likelihood, peaks.best_score, damage


def _newborn_per_m2(matcher: Matcher, errand: Errand, searched: Circle | None) -> float:
    return _ON_MAP_CHANCE / max(matcher.area_m2(errand.prior_area), matcher.area_m2(searched))
