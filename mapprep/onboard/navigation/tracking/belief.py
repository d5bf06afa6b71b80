"""Where the frame may lie: a sum of Gaussians over place, scale and heading, beside "none of these".

This is a filter of many hypotheses. Evidence arrives as a likelihood ratio against chance, in the form of a
floor and some peaks. Each hypothesis then either has missed every peak or has met one, and each peak may also
be the first sign of a place that no hypothesis had.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .patch import CENTRE, HEADING, LOG_WIDTH, SHAPE, Step, composed, homography_of, wrapped

_MOST_HYPOTHESES = 1500
_MOST_MEETINGS = 30_000  # of a hypothesis with a peak, at one look
_LEAST_CHANCE = 1e-9
_GATE_SIGMAS = 4.0
_VAGUE_M = 1e5
_SAME_PLACE_M, _SAME_PLACE_WIDTHS, _SAME_SHAPE = 25.0, 0.2, 0.4  # a map may be warped by nearly as much
_WANDER_WIDTHS = 0.02  # for each width flown: maps are warped, and relief leans; chosen

ANY_POLARITY = 2
# The chance of each polarity, given a hypothesis's own. Both axes run 0, 1, any, -1, so that they index it.
_POLARITY_CHANCES = np.array(
    [[0.9, 0.05, 1, 0.05], [0.08, 0.9, 1, 0.02], [1 / 3, 1 / 3, 1, 1 / 3], [0.08, 0.02, 1, 0.9]]
)


@dataclass(frozen=True)
class Gaussian:
    mean: np.ndarray
    covariance: np.ndarray

    def with_second_look(self, other: "Gaussian") -> "Gaussian":
        """Two views of the same ground share their errors, so each counts half: covariance intersection."""
        gain = self.covariance @ np.linalg.inv(self.covariance + other.covariance)
        return Gaussian(self.mean + gain @ (other.mean - self.mean), 2 * gain @ other.covariance)


@dataclass(frozen=True)
class PlaceEstimate(Gaussian):
    """Of a frame's lie on the map's plane."""

    chance: float = 1.0
    sightings: int = 0  # the frames whose evidence it has met

    @property
    def width_m(self) -> float:
        return math.exp(self.mean[LOG_WIDTH])

    @property
    def sigma_m(self) -> float:
        """Of the image's centre, on the worse axis."""
        return math.sqrt(np.linalg.eigvalsh(self.covariance[CENTRE, CENTRE])[-1])


@dataclass(frozen=True)
class Likelihood:
    lies: np.ndarray  # (n, 4): its peaks, the strongest first
    covariances: np.ndarray  # (n, 4, 4)
    masses_m2: np.ndarray  # (n,): each one's integral over the ground
    polarities: np.ndarray  # (n,): each one's, as in a score surface, or `ANY_POLARITY`
    floor: Callable[[np.ndarray], np.ndarray]  # at (k, 2) places; one where the map was not looked at
    newborn: Gaussian  # the scale and heading of a place that no hypothesis had
    newborn_per_m2: float  # the chance that it is here, if none of the hypotheses holds
    pays_for_shape: bool = True  # a hypothesis gains only for the scales and headings that a peak spans


@dataclass(frozen=True)
class Belief:
    chances: np.ndarray  # (k,); with `lost` they sum to one
    means: np.ndarray  # (k, 4)
    covariances: np.ndarray  # (k, 4, 4)
    sightings: np.ndarray  # (k,)
    is_heir: np.ndarray  # (k,): descended from a place that was confirmed
    polarities: np.ndarray  # (k,): of the last peak that each has met
    lost: float  # the chance of any other place, on the map or off it

    @classmethod
    def nowhere(cls) -> "Belief":
        return cls.of(PlaceEstimate(np.zeros(4), np.eye(4), chance=0.0))._only(np.zeros(0, int))

    @classmethod
    def of(cls, place: PlaceEstimate, is_heir: bool = False) -> "Belief":
        values = place.chance, place.mean, place.covariance, place.sightings, is_heir, ANY_POLARITY
        chances, means, covariances, sightings, heirs, polarities = (np.array([one]) for one in values)
        return cls(chances, means, covariances, sightings, heirs, polarities, 1 - place.chance)

    def moved(self, step: Step) -> "Belief":
        means, count = composed(self.means, step.lie), len(self.means)
        east, south = (means - self.means)[:, CENTRE].T
        by_lie, by_step = np.tile(np.eye(4), (2, count, 1, 1))
        by_lie[:, CENTRE, SHAPE] = np.array([[east, -south], [south, east]]).transpose(2, 0, 1)
        by_step[:, CENTRE, CENTRE] = homography_of(self.means)[:, :2, :2]
        wander = np.diag([1, 1, 0, 0]) * _WANDER_WIDTHS**2 * step.length
        covariances = (
            by_lie @ self.covariances @ by_lie.mT + by_step @ (step.covariance + wander) @ by_step.mT
        )
        # With a vague heading the possible places lie on an arc, not on its tangent.
        arcs = (east**2 + south**2) * np.minimum(self.covariances[:, HEADING, HEADING] ** 2, 1)
        covariances += arcs[:, None, None] * np.diag([1, 1, 0, 0])
        return replace(self, means=means, covariances=covariances).doubted(step.cut_chance)

    def doubted(self, chance: float) -> "Belief":
        """With that chance that every hypothesis has just become false."""
        return replace(self, chances=self.chances * (1 - chance), lost=self.lost + chance * (1 - self.lost))

    def weighed(self, likelihood: Likelihood) -> "Belief":
        missed = replace(self, chances=self.chances * likelihood.floor(self.means[:, CENTRE]))
        both = missed._and(self._met(likelihood)) if len(likelihood.lies) else missed
        chances = both.chances / (total := both.chances.sum() + self.lost)
        # A carried position must outlast any run of ground that does not match.
        ranks = chances / np.where(both.is_heir, chances[both.is_heir].sum() + 1e-300, 1)
        kept = np.argsort(-ranks)[: min(_MOST_HYPOTHESES, np.count_nonzero(ranks > _LEAST_CHANCE))]
        lost = self.lost / total + np.delete(chances, kept).sum()
        return replace(both, chances=chances, lost=lost)._only(kept)

    @property
    def near_leader(self) -> np.ndarray:
        """(k,) bool: the hypotheses that are one place with the likeliest."""
        if not len(self.chances):
            return self.is_heir
        best = self.means[self.chances.argmax()]
        reach_m = max(_SAME_PLACE_M, _SAME_PLACE_WIDTHS * math.exp(best[LOG_WIDTH]))
        apart = wrapped(self.means - best) / (reach_m, reach_m, _SAME_SHAPE, _SAME_SHAPE)
        spreads_m2 = self.covariances[:, 0, 0] + self.covariances[:, 1, 1]
        widest_m2 = max(spreads_m2[self.chances.argmax()], 2 * reach_m**2)
        return (np.linalg.norm(apart, axis=1) < 1) & (spreads_m2 <= widest_m2)

    def estimate(self, chosen: np.ndarray) -> PlaceEstimate | None:
        """The mean and spread of these hypotheses together."""
        if not (chance := float(self.chances[chosen].sum())) > 0:
            return None
        one = self._only(chosen)
        if len(one.chances) > 1:  # all through a clear flight there is only one
            one = one._merged(np.zeros(len(one.chances), int))
        return PlaceEstimate(one.means[0], one.covariances[0], chance, int(one.sightings[0]))

    @property
    def _arrays(self) -> dict[str, Any]:
        return {name: values for name, values in vars(self).items() if name != "lost"}

    def _only(self, chosen: np.ndarray) -> "Belief":
        return replace(self, **{name: values[chosen] for name, values in self._arrays.items()})

    def _and(self, other: "Belief") -> "Belief":
        both = self._arrays, other._arrays
        joined: dict[str, Any] = {name: np.concatenate([one[name] for one in both]) for name in both[0]}
        return replace(self, **joined)

    def _met(self, likelihood: Likelihood) -> "Belief":
        """One hypothesis for each peak, from all that could have met it. Their chances are not normalized."""
        newborn = np.diag([_VAGUE_M**2] * 2 + [0.0] * 2)
        newborn[SHAPE, SHAPE] = likelihood.newborn.covariance
        odds = self.lost * likelihood.newborn_per_m2 * math.tau * _VAGUE_M**2
        middle = np.append(likelihood.lies[:, CENTRE].mean(axis=0), likelihood.newborn.mean)
        every = Belief.of(PlaceEstimate(middle, newborn, odds))._and(self)
        means, covariances = every.means, every.covariances
        widest_m2 = likelihood.covariances[:, [0, 1], [0, 1]].max()
        gates_m = _GATE_SIGMAS * np.sqrt(covariances[:, [0, 1], [0, 1]].max(axis=1) + widest_m2)
        # After a long coast each hypothesis could meet every peak. They are in order, so the last go without.
        is_near = _are_within(means[:, CENTRE], likelihood.lies[:, CENTRE], gates_m)
        parent, peak = np.nonzero(is_near[: np.searchsorted(np.cumsum(is_near.sum(axis=1)), _MOST_MEETINGS)])

        before, misses = covariances[parent], wrapped(likelihood.lies[peak] - means[parent])
        spreads = before + likelihood.covariances[peak]
        precisions = np.linalg.inv(spreads)
        pulls = precisions @ misses[..., None]
        areas_m2 = math.tau * np.sqrt(np.linalg.det(spreads[:, CENTRE, CENTRE]))
        ratios = likelihood.masses_m2[peak] / areas_m2 * np.exp(-(misses * pulls[..., 0]).sum(axis=1) / 2)
        if likelihood.pays_for_shape:
            own, both = (
                np.linalg.det(one[:, SHAPE, SHAPE]) for one in (likelihood.covariances[peak], spreads)
            )
            ratios *= np.sqrt(own / both)
        parents, polarities = every._only(parent), likelihood.polarities[peak]
        after = before @ precisions @ likelihood.covariances[peak]  # free of the cancelling of a difference
        return replace(
            parents,
            chances=parents.chances * ratios * _POLARITY_CHANCES[parents.polarities, polarities] + 1e-300,
            means=parents.means + (before @ pulls)[..., 0],
            covariances=(after + after.mT) / 2,
            sightings=parents.sightings + 1,
            polarities=polarities,
        )._merged(peak)

    def _merged(self, groups: np.ndarray) -> "Belief":
        """Each group as one Gaussian of the same mean and spread, with its likeliest member's history."""
        order = np.lexsort((-self.chances, groups))
        starts = np.flatnonzero(np.diff(groups[order], prepend=-1))
        best, sizes = self._only(order[starts]), np.diff(starts, append=len(order))
        totals = np.add.reduceat(self.chances[order], starts)
        shares = self.chances[order] / totals.repeat(sizes)
        apart = wrapped(self.means[order] - best.means.repeat(sizes, axis=0))
        shifts = np.add.reduceat(shares[:, None] * apart, starts)
        apart -= shifts.repeat(sizes, axis=0)
        spreads = np.add.reduceat(
            shares[:, None, None] * (self.covariances[order] + apart[:, None] * apart[..., None]), starts
        )
        return replace(best, chances=totals, means=best.means + shifts, covariances=spreads)


def _are_within(places_m: np.ndarray, others_m: np.ndarray, reaches_m: np.ndarray) -> np.ndarray:
    """(places, others)."""
    across, down = map(np.subtract.outer, places_m.T.astype(np.float32), others_m.T.astype(np.float32))
    squares = np.add(np.square(across, out=across), np.square(down, out=down), out=across)
    return squares <= (reaches_m[:, None] ** 2).astype(np.float32)
