"""What a belief amounts to: a confirmed place, a carried one, or none."""

from dataclasses import dataclass, replace

import numpy as np

from ...matching.policy import Odds, Policy
from ...matching.pose.mixture import LEFT_OUT
from .belief import Belief, Likelihood, PlaceEstimate
from .patch import CENTRE, Step

_SLIP_PER_WIDTH = 1e-4  # the chance that a linked step is false, as over waves
UNSEEN_CHANCE = 0.1  # that a place is false, once what showed it is out of sight
_LEAST_HEIRS = 0.2  # ground that does not match has more likely changed than been mistaken


@dataclass(frozen=True)
class Standing:
    place: PlaceEstimate
    is_confirmed: bool  # else it is carried


def advanced(belief: Belief, step: Step, policy: Policy) -> Belief:
    belief = belief.moved(step)
    if (heirs := belief.estimate(belief.is_heir)) is None:
        return belief
    belief = belief.doubted(_SLIP_PER_WIDTH * step.length if step.is_measured else UNSEEN_CHANCE)
    is_lost = step.cut_chance > policy.most_cut_chance or heirs.sigma_m > policy.most_carried_sigma_m
    return replace(belief, is_heir=np.zeros_like(belief.is_heir)) if is_lost else belief


def weighed(belief: Belief, likelihood: Likelihood, policy: Policy) -> Belief:
    belief = belief.weighed(likelihood)
    if (leader := leader_at(belief, policy.to_confirm)) and leader.sightings >= policy.least_sightings:
        is_same = belief.is_heir[belief.chances.argmax()]
        return replace(belief, is_heir=belief.near_leader | (belief.is_heir & is_same))
    heirs = belief.chances[belief.is_heir].sum()
    if 0 < heirs < (least := _LEAST_HEIRS * belief.lost):
        chances, total = belief.chances * np.where(belief.is_heir, least / heirs, 1), 1 + least - heirs
        return replace(belief, chances=chances / total, lost=belief.lost / total)
    return belief


def standing_of(belief: Belief, policy: Policy) -> Standing | None:
    if (heirs := belief.estimate(belief.is_heir)) is None:
        return None
    heirs = _reaching(heirs, belief)
    if belief.is_heir[belief.chances.argmax()] and leader_at(belief, policy.to_hold):
        return Standing(heirs, is_sharp(heirs, policy))
    leader = belief.estimate(belief.near_leader & ~belief.is_heir)
    is_supplanted = leader and leader.chance > policy.to_hold.over_nowhere * heirs.chance
    return None if is_supplanted else Standing(heirs, False)


def is_sharp(place: PlaceEstimate, policy: Policy) -> bool:
    return place.sigma_m < policy.most_track_sigma_widths * place.width_m


def _reaching(heirs: PlaceEstimate, belief: Belief) -> PlaceEstimate:
    """An unlikely place adds little to a variance, however far off. Three sigma must reach it."""
    apart_m = np.linalg.norm(belief.means[belief.is_heir, CENTRE] - heirs.mean[CENTRE], axis=1)
    reach_m = np.quantile(
        apart_m, 1 - LEFT_OUT, weights=belief.chances[belief.is_heir], method="inverted_cdf"
    )
    lacking_m2 = max(0.0, (reach_m / 3) ** 2 - heirs.sigma_m**2)
    return replace(heirs, covariance=heirs.covariance + np.diag([lacking_m2] * 2 + [0] * 2))


def leader_at(belief: Belief, odds: Odds) -> PlaceEstimate | None:
    """The likeliest place, if it has these odds."""
    leader = belief.estimate(near := belief.near_leader)
    least = max(odds.over_nowhere * belief.lost, odds.over_rivals * belief.chances[~near].sum())
    return leader if leader and leader.chance > least else None
