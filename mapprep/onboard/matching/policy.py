"""Every value by which a place is accepted or refused, and how each was set."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

from .measure.evidence import Evidence
from .measurer import Measurement
from .pose.mixture import Pose


@dataclass(frozen=True)
class Odds:
    over_nowhere: float  # against the aircraft's being at none of the places that the filter knows
    over_rivals: float  # against all the others together


@dataclass(frozen=True)
class Policy:
    """Strengths are in standard deviations of the correlation at the shifts around a place.

    "Off-map trials" are those below 240 in `benchmarks.off_map`, and the real sites' own wrong candidates.
    """

    # The bar.
    least_positions: float = 1e5  # a narrow search still meets look-alikes; from off-map trials
    safety_margin: float = 1.0  # for look-alikes too rare to show around a place; from off-map trials
    ample_area_px: float = 16_000  # one house can fill a smaller frame; from cut-down off-map trials
    least_overlap: float = 0.3  # chosen: the share of a frame that must have imagery under it
    search_bias: float = 1.2  # by chance, unsearched scales score this much lower; from off-map trials
    open_margins: tuple[float, float] = (-1.3, 4.0)  # chosen: where other scales could change a verdict
    decisive_strength: float = 13.0  # above every look-alike in off-map trials, symmetric ground aside

    # Rivals.
    least_lead: float = 0.7  # over another place; chosen
    lead_share: float = 0.33  # or this share of the excess over chance; chosen
    repeat_share: float = 0.8  # of the peak, at a nearby shift; chosen on generated orchards and solar farms
    chance_runner_up: float = 4.2  # about the highest of the 4,000 shifts around a place
    usual_ridge: float = 1.3  # three true places in four have less, in `benchmarks.filter_fit`
    beyond_symmetry: float = 16.0  # above every mirrored building in off-map trials

    # Twins; fitted to 300 frames of `benchmarks.twins`, against true places of seed 1 in `benchmarks.pose`.
    holds_log_odds: float = -6.5  # below every twin's: the match plainly holds across the frame
    twin_log_odds: float = 3.0  # above those of 99 % of true places
    symmetric_share: float = 0.8  # of a place's strength: a mirror image reaches it only on built things
    half_turn_share: float = 0.35  # most built twins have over 0.45; the real sites' places, 0.25 at most

    # The pose.
    most_sigma_widths: float = 0.2  # chosen: a vaguer position is of no use
    most_misfit: float = 8.0  # of a pose; the worst in `benchmarks.pose` is 4.5
    prior_sigmas: float = 3.0  # chosen: how far outside a position prior a camera may be found

    # A track's frames; chosen on generated flights, on and off the map.
    predicted_bar: float = 4.5  # there was no search to get lucky in
    clear_strength: float = 7.0  # a track places a fainter frame better than that frame's own patches do
    faded_share: float = 0.6  # of the last match's strength: with less, a frame is more likely misaligned
    clear_score: float = 6.0  # a frame whose new ground scores so is worth judging alone
    # A match's log odds against chance: at the bar, for each standard deviation over it, and if decisive.
    match_log_odds: tuple[float, float, float] = (3.0, 1.5, 16.0)

    # A track's place; chosen, and checked by the off-map flights of `benchmarks.tracking`.
    to_confirm: Odds = Odds(1e5, 1e3)  # bounds how often chance confirms one, if the likelihood is right
    least_sightings: int = 2  # so a jump waits for a second frame
    to_hold: Odds = Odds(50.0, 100.0)  # with less, a confirmed place is only carried
    most_track_sigma_widths: float = 0.1  # likewise with more: chance peaks have begun to steer it
    most_cut_chance: float = 0.01  # with more, it is not even carried; likewise the next
    most_carried_sigma_m: float = 150.0

    def strength(self, evidence: Evidence) -> float:
        """Shrubs show best in fine detail and dunes in broad, and chance seldom favours every scale."""
        others = evidence.fine_peak, evidence.broad_peak
        if others == (None, None):
            return evidence.peak.score
        fine, broad = (peak.score if peak else evidence.peak.score - self.search_bias for peak in others)
        broad_weight = min(1.0, evidence.area_px / self.ample_area_px)  # small frames have little of it
        return (evidence.peak.score + fine + broad_weight * broad) / (2 + broad_weight)

    def chance_peak(self, positions_tried: float) -> float:
        """About the highest of that many normally distributed scores."""
        return math.sqrt(2 * math.log(max(positions_tried, self.least_positions)))

    def bar(self, positions_tried: float, area_px: float) -> float:
        """A place that was predicted has no positions tried."""
        by_chance = self.chance_peak(positions_tried) + self.safety_margin
        return (by_chance if positions_tried else self.predicted_bar) + self._for_one_object(area_px)

    def _for_one_object(self, area_px: float) -> float:
        return math.log(max(1.0, self.ample_area_px / area_px))

    def margin(self, found: Measurement) -> float:
        return self.strength(found.evidence) - self.bar(found.positions_tried, found.evidence.area_px)

    def is_open(self, found: Measurement) -> bool:
        return self.open_margins[0] < self.margin(found) < self.open_margins[1]

    def is_decisive(self, found: Measurement) -> bool:
        return self.strength(found.evidence) >= self.decisive_strength

    def repeats(self, evidence: Evidence) -> bool:
        """A nearby shift fits nearly as well, as on an orchard or a solar farm."""
        return evidence.runner_up > max(self.repeat_share * evidence.peak.score, self.chance_runner_up)

    def is_close(self, other_strength: float, best_strength: float) -> bool:
        """Whether another place has nearly as much evidence beyond chance as the best."""
        lead = max(self.least_lead, self.lead_share * (best_strength - self.chance_peak(0)))
        return best_strength - other_strength < lead

    def objecting_strength(self, best_strength: float) -> float:
        """The least with which a mirror image counts against a place. A rival needs more."""
        return self.symmetric_share * best_strength - 1

    def share_reached(self, others: Iterable[Measurement], best: Measurement) -> float:
        """Of the best place's strength, by the strongest of the others that chance does not explain.

        A strength is only good to one standard deviation, which matters for a faint place, so that is added.
        """
        strengths = [self.strength(other.evidence) for other in others]
        beyond_chance = [one + 1 for one in strengths if one > self.chance_peak(0) + self.safety_margin]
        return max(beyond_chance, default=0.0) / self.strength(best.evidence)

    def is_beyond_look_alikes(self, found: Measurement) -> bool:
        """The bar takes chance's scores as normal. Where a few objects make them, they reach further.

        A small frame's bar allows for that already.
        """
        further = self.chance_peak(found.positions_tried) * (found.evidence.tail - 1)
        return self.margin(found) >= max(0.0, further - self._for_one_object(found.evidence.area_px))

    def twin_limit(self, found: Measurement) -> float:
        """Of a twin's log odds. Faint look-alikes abound, so a place earns this doubt by its margin."""
        return min(self.twin_log_odds, self.log_odds(found) - self.match_log_odds[0])

    def is_useful(self, pose: Pose, width_m: float) -> bool:
        return pose.misfit < self.most_misfit and pose.sigma_m < self.most_sigma_widths * width_m

    def is_clear(self, found: Measurement) -> bool:
        return self.strength(found.evidence) >= self.clear_strength

    def follows(self, found: Measurement, last: Measurement) -> bool:
        """Whether a frame that matches where a track expected it is placed by that match."""
        # On the next coarser level a frame has a quarter of the cells, and so half the strength.
        as_last = self.strength(last.evidence) / 2 ** max(0, found.level - last.level)
        has_faded = self.strength(found.evidence) < self.faded_share * as_last
        return self.is_clear(found) and not has_faded

    def log_odds(self, found: Measurement) -> float:
        """Against chance. One road fits any other, so strength that runs along a line earns nothing.

        A small frame's bar allows for one object already, and a road is one.
        """
        (at_bar, per_margin, decisive), evidence = self.match_log_odds, found.evidence
        unspecific = evidence.ridge - self.usual_ridge - self._for_one_object(evidence.area_px)
        earned = self.margin(found) - max(0.0, unspecific)
        return decisive if self.is_decisive(found) else at_bar + per_margin * earned


POLICY = Policy()
