"""What a belief amounts to: a confirmed place, a carried one, or none."""

from dataclasses import dataclass, replace

import numpy as np

from .belief import Belief, Estimate, Likelihood
from .patch import Step

# Odds. The first bounds how often chance confirms a place, if its scores are as `likelihoods` takes them.
_TO_CONFIRM = 1e5
_OVER_RIVALS = 1e3
_TO_HOLD, _TO_HOLD_OVER_RIVALS = 50.0, 100.0
_SLIP_PER_WIDTH = 1e-4  # the chance that a linked step is false, as over waves
UNSEEN_CHANCE = 0.1  # that a place is false, once what showed it is out of sight
_LEAST_HEIRS = 0.2  # ground that does not match has more likely changed than been mistaken
_MOST_CUT = 0.01
_LOST_SIGMA_M = 150.0


@dataclass(frozen=True)
class Standing:
    place: Estimate
    is_confirmed: bool  # else it is carried


def advanced(belief: Belief, step: Step) -> Belief:
    belief = belief.moved(step)
    if heirs := belief.estimate(belief.is_heir):
        belief = belief.doubted(_SLIP_PER_WIDTH * step.length if step.is_measured else UNSEEN_CHANCE)
    if heirs and (step.cut_chance > _MOST_CUT or heirs.sigma_m > _LOST_SIGMA_M):
        return replace(belief, is_heir=np.zeros_like(belief.is_heir))
    return belief


def weighed(belief: Belief, likelihood: Likelihood) -> Belief:
    belief = belief.weighed(likelihood)
    if (leader := sure_leader(belief)) and leader.sightings > 1:
        is_same = belief.is_heir[belief.chances.argmax()]
        return replace(belief, is_heir=belief.near_leader | (belief.is_heir & is_same))
    heirs = belief.chances[belief.is_heir].sum()
    if 0 < heirs < (least := _LEAST_HEIRS * belief.lost):
        chances, total = belief.chances * np.where(belief.is_heir, least / heirs, 1), 1 + least - heirs
        return replace(belief, chances=chances / total, lost=belief.lost / total)
    return belief


def sure_leader(belief: Belief) -> Estimate | None:
    """The likeliest place, if the evidence is enough to confirm it."""
    return _leader_at(belief, _TO_CONFIRM, _OVER_RIVALS)


def standing_of(belief: Belief) -> Standing | None:
    if (heirs := belief.estimate(belief.is_heir)) is None:
        return None
    if belief.is_heir[belief.chances.argmax()] and _leader_at(belief, _TO_HOLD, _TO_HOLD_OVER_RIVALS):
        return Standing(heirs, True)
    leader = belief.estimate(belief.near_leader & ~belief.is_heir)
    is_supplanted = leader and leader.chance > _TO_HOLD * heirs.chance
    return None if is_supplanted else Standing(heirs, False)


def _leader_at(belief: Belief, odds: float, over_rivals: float) -> Estimate | None:
    leader = belief.estimate(near := belief.near_leader)
    least = max(odds * belief.lost, over_rivals * belief.chances[~near].sum())
    return leader if leader and leader.chance > least else None
