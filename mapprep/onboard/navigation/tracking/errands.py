"""When to look at the map, where, and how hard."""

import math
from dataclasses import replace
from itertools import product

import numpy as np

from ...matching.decide import Expectation
from ...matching.geometry import transform
from ...matching.hints import Circle, PlaneHints
from ...matching.matcher import Matcher
from ...matching.propose.guesses import hinted_widths_m
from ...matching.propose.sweep import Swath
from ...matching.propose.templates import Part
from ...matching.view import Picture
from .belief import Belief, Estimate, Gaussian
from .coverage import Coverage
from .motion import Motion
from .patch import CENTRE, LOG_WIDTH, SHAPE, USUAL_WIDTH_M, composed, homography_of
from .scouting import Errand, Strip
from .standing import standing_of

_HINT_SIGMAS = np.array([0.055, math.radians(3.5)])  # of the hinted scale's logarithm, and heading
_MOST_SHAPE_SIGMAS = 2 * _HINT_SIGMAS  # that one template can span
_WARP_SIGMAS = np.array([0.04, math.radians(2.5)])  # relief and the map's own warp strain each frame a little
_NO_SHAPE = 1e4 * np.eye(2)
# Without a compass there is seldom a height above the ground either, so scales are tried with the headings.
_FAN_STEPS = np.array([0.22, math.radians(15)])
_FAN = _FAN_STEPS * np.array(list(product(range(-1, 2), range(-12, 12))))
_PRIOR_CHANCE = 0.97
_DOUBTFUL = 0.5  # with this chance that none holds, the whole map is looked at
_BORNE_OUT = 0.01  # with less, the hints are evidently right
_NEW_SHARE = 0.5
_RECENT_OUTLINES = 4
_UNPLACED_WIDTHS = 0.25  # after so vague a step nothing says which ground is new
_NO_TWIN_WIDTHS = 2.0  # a track so sure of its place cannot have jumped to a twin
_FIRST_WAIT_S, _LONGEST_WAIT_S = 3.0, 30.0
_SMALL_MAP_M2 = 4e6


def seeded(first: Motion) -> Belief:
    """A flight's first prior says where to look, and lowers the evidence needed there."""
    if not (prior := first.shot.hints.prior):
        return Belief.nowhere()
    shape = hinted_shape(first.shot.hints)
    aside_m, covariance = _to_ground(shape)[:2, :2] @ first.camera, np.zeros((4, 4))
    variance_m2 = (prior.radius_m / 2) ** 2 + aside_m @ aside_m * min(1, shape.covariance.trace())
    covariance[CENTRE, CENTRE], covariance[SHAPE, SHAPE] = (variance_m2 + 4) * np.eye(2), shape.covariance
    return Belief.of(Estimate(np.append(prior.centre_m - aside_m, shape.mean), covariance, _PRIOR_CHANCE))


def hinted_shape(hints: PlaneHints) -> Gaussian:
    widths_m = hinted_widths_m(hints) if hints.focal else []
    mean = math.log([*widths_m, USUAL_WIDTH_M][0]), math.radians([*hints.headings_deg, 0][0])
    sigmas = np.where([bool(widths_m), bool(hints.headings_deg)], _HINT_SIGMAS, (1, math.pi))
    return Gaussian(np.array(mean), np.diag(sigmas**2))


class Planner:
    """New ground is scored as it comes. Without a fix, the hints are doubted at lengthening intervals."""

    def __init__(self, matcher: Matcher, time_s: float, trust_hints: bool) -> None:
        self._matcher, self._coverage, self._trust_hints = matcher, Coverage(), trust_hints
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
        is_new = share >= _NEW_SHARE and (motion.step.is_measured or shot.detail.shows_ground)
        self._is_matched &= not is_new
        has_cause = is_held or (belief.lost > _BORNE_OUT and not self._is_matched)
        doubts_hints = has_cause and not self._trust_hints and self._is_time_to_doubt(shot.time_s)
        if not (is_new or doubts_hints or (is_locked and is_held)):
            return None

        hints, shape = replace(shot.hints, prior=None), hinted_shape(shot.hints)
        area = birth_area = shot.hints.prior and _widened(shot.hints.prior, motion, shape)
        if known := belief.estimate(belief.chances > 0) if belief.lost < _DOUBTFUL else None:
            area, own = _reach(belief), Gaussian(known.mean[SHAPE], known.covariance[SHAPE, SHAPE])
            shape = own if _is_narrow(own) else shape
            if shape is own and known.sightings and not doubts_hints:
                hints = hints.as_found(_to_ground(shape) @ motion.frame_to_patch)
        strip = self._strip(picture, motion, key_lie, share, shape, area) if is_new else None
        if is_new:
            self._coverage.add(outline)
        anywhere = doubts_hints and (not known or self._matcher.area_m2(None) < _SMALL_MAP_M2)
        is_near = area and area.radius_m < _NO_TWIN_WIDTHS * math.exp(shape.mean[0])
        return Errand(
            picture,
            replace(hints, prior=None if anywhere or not area else _widened(area, motion, shape)),
            area,
            birth_area,
            strip,
            is_new=is_new,
            insists=strip is None or doubts_hints or is_locked or is_afresh,
            doubts_hints=doubts_hints,
            expected=Expectation((0.0, 0.0), area) if is_held and known and area and is_near else None,
        )

    def _is_time_to_doubt(self, time_s: float) -> bool:
        if is_time := time_s >= self._doubt_s:
            self._wait_s = min(3 * self._wait_s, _LONGEST_WAIT_S)
            self._doubt_s = time_s + self._wait_s
        return is_time

    def _strip(
        self,
        picture: Picture,
        motion: Motion,
        key_lie: np.ndarray,
        share: float,
        shape: Gaussian,
        area: Circle | None,
    ) -> Strip | None:
        """None if the scale is unknown, or the heading is and the area is large."""
        has_scale = shape.covariance[0, 0] <= _MOST_SHAPE_SIGMAS[0] ** 2
        if not (_is_narrow(shape) or (has_scale and self._matcher.area_m2(area) < _SMALL_MAP_M2)):
            return None
        to_patch = np.linalg.inv(homography_of(composed(key_lie, motion.step.lie)))
        seen = [transform(to_patch, one) for one in self._coverage.touching(_outline(motion, key_lie))]

        def swath(drawn: Gaussian, has_detail: bool) -> Swath:
            to_ground = _to_ground(drawn)
            scale_sigma, turn_sigma = np.sqrt(drawn.covariance.diagonal() + _WARP_SIGMAS**2)
            within_m, *without_m = (transform(to_ground, one) for one in (motion.outline, *seen))
            frame_to_ground = to_ground @ motion.frame_to_patch
            return Swath(
                picture,
                frame_to_ground,
                math.degrees(turn_sigma),
                scale_sigma,
                Part(within_m, without_m),
                has_detail,
            )

        if _is_narrow(shape):  # one surface serves every hypothesis, and says nothing of scale or heading
            return Strip([(swath(shape, True), Gaussian(shape.mean, _NO_SHAPE))], share, shape)
        fan = [shape.mean + step for step in _FAN]
        spread, spanned = np.diag((_FAN_STEPS / 3) ** 2), np.diag(_FAN_STEPS**2 / math.tau)
        swaths = [(swath(Gaussian(one, spread), False), Gaussian(one, spanned)) for one in fan]
        return Strip(swaths, share, Gaussian(shape.mean, np.diag([_FAN_STEPS[0], math.pi]) ** 2))


def _to_ground(shape: Gaussian) -> np.ndarray:
    return homography_of(np.append((0, 0), shape.mean))


def _outline(motion: Motion, key_lie: np.ndarray) -> np.ndarray:
    return transform(homography_of(composed(key_lie, motion.step.lie)), motion.outline)


def _is_narrow(shape: Gaussian) -> bool:
    return bool((shape.covariance.diagonal() <= _MOST_SHAPE_SIGMAS**2).all())


def _widened(area: Circle, motion: Motion, shape: Gaussian) -> Circle:
    """From where the camera may be to where the image's centre may be, or the other way."""
    return Circle(area.centre_m, area.radius_m + (math.hypot(*motion.camera) + 0.1) * math.exp(shape.mean[0]))


def _reach(belief: Belief) -> Circle:
    """Around the likeliest hypothesis, and all that could soon rival it."""
    best, counted = belief.means[belief.chances.argmax()], belief.chances > 1e-4 * belief.chances.max()
    sigmas_m = np.sqrt(belief.covariances[counted][:, [0, 1], [0, 1]].max(axis=1))
    reaches_m = np.linalg.norm(belief.means[counted, CENTRE] - best[CENTRE], axis=1) + 4 * sigmas_m
    return Circle(tuple(best[CENTRE]), reaches_m.max() + 0.15 * math.exp(best[LOG_WIDTH]))
