"""When to look at the map, where, and how hard."""

import math
from dataclasses import replace

import numpy as np

from ...matching.decide import Expectation
from ...matching.geometry import transform
from ...matching.hints import Circle
from ...matching.matcher import Matcher
from ...matching.view import Picture
from .belief import Belief, Gaussian, PlaceEstimate
from .coverage import SeenGround
from .motion import Motion
from .patch import CENTRE, LOG_WIDTH, SHAPE, composed, homography_of
from .scouting import Errand
from .standing import standing_of
from .strips import SMALL_MAP_M2, hinted_shape, is_narrow, strip_of, to_ground

_PRIOR_CHANCE = 0.97
_DOUBTFUL = 0.5  # with this chance that none holds, the whole map is looked at
_BORNE_OUT = 0.01  # with less, the hints are evidently right
_NEW_SHARE = 0.5
_RECENT_OUTLINES = 4
_UNPLACED_WIDTHS = 0.25  # after so vague a step nothing says which ground is new
_NO_TWIN_WIDTHS = 2.0  # a track so sure of its place cannot have jumped to a twin
_FIRST_WAIT_S, _LONGEST_WAIT_S = 3.0, 30.0


def seeded(first: Motion) -> Belief:
    """A flight's first prior says where to look, and lowers the evidence needed there."""
    if not (prior := first.shot.hints.prior):
        return Belief.nowhere()
    shape = hinted_shape(first.shot.hints)
    aside_m, covariance = to_ground(shape)[:2, :2] @ first.camera, np.zeros((4, 4))
    variance_m2 = (prior.radius_m / 2) ** 2 + aside_m @ aside_m * min(1, shape.covariance.trace())
    covariance[CENTRE, CENTRE], covariance[SHAPE, SHAPE] = (variance_m2 + 4) * np.eye(2), shape.covariance
    return Belief.of(
        PlaceEstimate(np.append(prior.centre_m - aside_m, shape.mean), covariance, _PRIOR_CHANCE)
    )


class Planner:
    """New ground is scored as it comes. Without a fix, the hints are doubted at lengthening intervals."""

    def __init__(self, matcher: Matcher, time_s: float, trust_hints: bool) -> None:
        self._matcher, self._coverage, self._trust_hints = matcher, SeenGround(), trust_hints
        self._is_matched = False  # the ground in view has given a match, and another would be no new evidence
        self.rest(time_s)

    def rest(self, time_s: float) -> None:
        self._wait_s, self._doubt_s = _FIRST_WAIT_S, time_s + _FIRST_WAIT_S

    def note_match(self, time_s: float) -> None:
        self.rest(time_s)
        self._is_matched = True

    def cover(self, motion: Motion, key_lie: np.ndarray) -> None:
        self._coverage.add(_outline(motion, key_lie))
        self._coverage.forget(all_but=_RECENT_OUTLINES)

    def errand(
        self, picture: Picture, motion: Motion, key_lie: np.ndarray, belief: Belief, is_locked: bool
    ) -> Errand | None:
        """`is_locked`: the last look found a match, so this frame is likely to give one too."""
        shot, outline = motion.shot, _outline(motion, key_lie)
        is_held = standing_of(belief, self._matcher.policy) is not None
        if (motion.step.sigma > _UNPLACED_WIDTHS and not motion.shares_ground) or motion.step.cut_chance:
            self._coverage.forget()
        elif is_held:  # ground that once confirmed a place bears it out again
            self._coverage.forget(all_but=_RECENT_OUTLINES)
        share, is_afresh = self._coverage.new_share(outline), self._coverage.is_empty
        # The scores of mere noise would draw a carried position from water to land.
        sees_ground = motion.step.is_measured or shot.detail.shows_ground
        is_new = share >= _NEW_SHARE and sees_ground
        self._is_matched &= not is_new
        if not shot.detail.shows_ground:  # a long search of water would hold up that of the far shore
            self._doubt_s = max(self._doubt_s, shot.time_s + _FIRST_WAIT_S)
        has_cause = is_held or (belief.lost > _BORNE_OUT and not self._is_matched)
        doubts_hints = has_cause and not self._trust_hints and self._is_time_to_doubt(shot.time_s)
        if not (is_new or doubts_hints or (is_locked and is_held and sees_ground)):
            return None

        hints, shape = replace(shot.hints, prior=None), hinted_shape(shot.hints)
        area = birth_area = shot.hints.prior and _widened(shot.hints.prior, motion, shape)
        if known := belief.estimate(belief.chances > 0) if belief.lost < _DOUBTFUL else None:
            area, own = _reach(belief), Gaussian(known.mean[SHAPE], known.covariance[SHAPE, SHAPE])
            shape = own if is_narrow(own) else shape
            if shape is own and known.sightings and not doubts_hints:
                hints = hints.as_found(to_ground(shape) @ motion.frame_to_patch)
        strip = None
        if is_new:
            seen, area_m2 = self._seen(motion, key_lie), self._matcher.area_m2(area)
            strip = strip_of(picture, motion, seen, share, shape, area_m2)
            self._coverage.add(outline)
        anywhere = doubts_hints and (not known or self._matcher.area_m2(None) < SMALL_MAP_M2)
        is_near = area and area.radius_m < _NO_TWIN_WIDTHS * math.exp(shape.mean[0])
        return Errand(
            picture,
            replace(hints, prior=None if anywhere or not area else _widened(area, motion, shape)),
            area,
            birth_area,
            strip,
            is_new=is_new,
            insists=strip is None or doubts_hints or is_locked or (is_afresh and not self._trust_hints),
            doubts_hints=doubts_hints,
            expected=Expectation((0.0, 0.0), area) if is_held and known and area and is_near else None,
        )

    def _is_time_to_doubt(self, time_s: float) -> bool:
        if is_time := time_s >= self._doubt_s:
            self._wait_s = min(3 * self._wait_s, _LONGEST_WAIT_S)
            self._doubt_s = time_s + self._wait_s
        return is_time

    def _seen(self, motion: Motion, key_lie: np.ndarray) -> list[np.ndarray]:
        """The outlines of the ground in this frame that has been scored, in its patch."""
        to_patch = np.linalg.inv(homography_of(composed(key_lie, motion.step.lie)))
        return [transform(to_patch, one) for one in self._coverage.touching(_outline(motion, key_lie))]


def _outline(motion: Motion, key_lie: np.ndarray) -> np.ndarray:
    return transform(homography_of(composed(key_lie, motion.step.lie)), motion.outline)


def _widened(area: Circle, motion: Motion, shape: Gaussian) -> Circle:
    """From where the camera may be to where the image's centre may be, or the other way."""
    return Circle(area.centre_m, area.radius_m + (math.hypot(*motion.camera) + 0.1) * math.exp(shape.mean[0]))


def _reach(belief: Belief) -> Circle:
    """Around the likeliest hypothesis, and all that could soon rival it."""
    best, counted = belief.means[belief.chances.argmax()], belief.chances > 1e-4 * belief.chances.max()
    sigmas_m = np.sqrt(belief.covariances[counted][:, [0, 1], [0, 1]].max(axis=1))
    reaches_m = np.linalg.norm(belief.means[counted, CENTRE] - best[CENTRE], axis=1) + 4 * sigmas_m
    return Circle(tuple(best[CENTRE]), reaches_m.max() + 0.15 * math.exp(best[LOG_WIDTH]))
