"""How the ground has moved since a keyframe: measured where the two share ground, and else coasted."""

import math
from dataclasses import replace

import numpy as np

from ...matching.geometry import similarity, transform
from ...matching.threads import together
from . import coasting
from .belief import Gaussian
from .flow import PIXEL, Shifts, shifts_between
from .linking import FrameLink, link_of
from .motion import Motion, Shot
from .pacing import Pace, Speedometer
from .patch import (
    CENTRE,
    HEADING,
    LOG_WIDTH,
    NO_STEP,
    STILL,
    USUAL_WIDTH_M,
    Tilt,
    composed,
    homography_of,
    inverted,
)

_TURNS_DEG = sorted(range(-60, 61, 6), key=abs)
_UNMISTAKABLE_SCORE = 15.0
_PROBES = 0.2 * np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)])
_BRAKING_MPS2, _SLOW_MPS = 3.0, 1.5
_FROZEN = 0.07 * PIXEL


class Odometer:
    """Errors add up only from keyframe to keyframe, so a hover gathers none."""

    def __init__(self, first: Motion) -> None:
        self.keyframe = self._latest = first  # the latest whose step is known
        self._seen_s = first.shot.time_s
        self._picture_speed = math.inf  # in widths a second; unlike the velocity, it does not lag
        self.lie = STILL  # of the keyframe, in the first frame's patch
        self._located: np.ndarray | None = None  # the plane's lie in that patch, by the last match
        self._speedometer, self._unit_m = Speedometer(first), USUAL_WIDTH_M  # about the width of that patch

    def pace(self, since: Motion) -> Pace:
        """Its velocity is in that frame's patch."""
        return self._speedometer.pace(since.shot.time_s, self._to_first(since), self._unit_m)

    def measure(self, shot: Shot, width_m: float) -> Motion:
        """`width_m` is about that of a patch."""
        self._unit_m = width_m / math.exp(self.lie[LOG_WIDTH])
        self._speedometer.hear(shot.time_s, self._reported(shot))
        pace = self.pace(self._latest)
        coasted = coasting.coasted(self._latest, shot, pace, width_m)
        interval_s, self._seen_s = shot.time_s - self._seen_s, shot.time_s
        link, shares_ground = _link(self.keyframe, coasted)
        if link is None and (latest := self._latest).to_keyframe is not None:
            # Among buildings a view changes so fast that only the frame before may still fit.
            alone = replace(latest, step=NO_STEP)
            if onward := _link(alone, coasting.coasted(alone, shot, pace, width_m))[0]:
                link = FrameLink(
                    latest.step.then(onward.step), onward.tilt, latest.to_keyframe @ onward.to_earlier
                )
        if link is None:
            show_ground = shot.detail.shows_ground and self.keyframe.shot.detail.shows_ground
            is_foreign = coasted.should_share and show_ground and not shares_ground
            return replace(coasted, shares_ground=shares_ground, is_foreign=is_foreign)
        # A frozen picture does not move, nor does a sensor's own pattern over blank ground.
        moved = self._moved(link)
        if moved < min(PIXEL, self._least_flown(coasted, width_m, interval_s)):
            return replace(coasted, is_frozen=moved < _FROZEN)
        self._picture_speed = moved / (shot.time_s - self._latest.shot.time_s)
        motion = Motion(shot, link.step, link.tilt, link.to_earlier)
        if self._speedometer.seen_s < self.keyframe.shot.time_s:  # the way here was only guessed
            self._speedometer.begin(self.keyframe, self._to_first(self.keyframe))
        self._pass(motion)
        return motion

    def rekey(self, motion: Motion) -> None:
        self.lie = composed(self.lie, motion.step.lie)
        self.keyframe = self._latest = replace(motion, step=NO_STEP, to_keyframe=None)
        if motion.step.cut_chance:
            self._speedometer.forget()
            self._located = None

    def level(self, tilt: Tilt) -> None:
        """The map has shown the keyframe's tilt."""
        known = Gaussian(self.keyframe.tilt.angles_deg, self.keyframe.tilt.covariance_deg2)
        both = known.with_second_look(Gaussian(tilt.angles_deg, tilt.covariance_deg2))
        self.keyframe = replace(self.keyframe, tilt=Tilt(both.mean, both.covariance))
        if self._latest.shot is self.keyframe.shot:
            self._latest = self.keyframe

    def locate(self, on_plane: np.ndarray) -> None:
        """The map has shown the keyframe's lie. Two such give a velocity, though no frame was linked."""
        if self._located is not None and self._speedometer.seen_s < self.keyframe.shot.time_s:
            self.lie = composed(self._located, on_plane)
            self._pass(self.keyframe)
        self._located = composed(self.lie, inverted(on_plane))

    def _to_first(self, motion: Motion) -> np.ndarray:
        return homography_of(composed(self.lie, motion.step.lie))

    def _reported(self, shot: Shot) -> np.ndarray | None:
        """Another sensor's velocity, in the first frame's patch."""
        if shot.hints.velocity_mps is None:
            return None
        turn = self._latest.step.lie[HEADING] + coasting.turn_of(self._latest.shot, shot)[0]
        to_first = similarity(math.degrees(self.lie[HEADING] + turn), 1 / self._unit_m)
        return to_first[:2, :2] @ shot.hints.velocity_mps

    def _pass(self, motion: Motion) -> None:
        self._latest = motion
        self._speedometer.see(motion, self._to_first(motion), self._unit_m)

    def _moved(self, link: FrameLink) -> float:
        """How far the picture has moved since the latest frame, in image widths."""
        before = np.eye(3) if self._latest.to_keyframe is None else self._latest.to_keyframe
        return float(np.abs(transform(link.to_earlier, _PROBES) - transform(before, _PROBES)).mean())

    def _least_flown(self, coasted: Motion, width_m: float, interval_s: float) -> float:
        """Since then, by an aircraft that could not stop between two frames."""
        pace = self.pace(coasted)
        speed = 0.0 if pace.velocity is None else min(math.hypot(*pace.velocity), self._picture_speed)
        can_stop = speed * width_m - pace.doubt_mps < _SLOW_MPS + _BRAKING_MPS2 * interval_s
        return 0.0 if can_stop else 0.2 * speed * (coasted.shot.time_s - self._latest.shot.time_s)


def _link(key: Motion, coasted: Motion) -> tuple[FrameLink | None, bool]:
    """The link to an earlier frame if it can be trusted, and whether the two seem to share ground at all."""
    shot, expected = coasted.shot, coasted.step
    best, _ = together(lambda: _best_turn(key, coasted), lambda: key.shot.detail.corners)
    lie, shifts = best
    if shifts is None:
        return None, False
    apart = np.linalg.norm(shifts.places - expected.lie[CENTRE], axis=1)
    if len(places := shifts.places[apart < coasting.GATE_SIGMAS * expected.sigma + 4 * PIXEL]) != 1:
        return None, True  # no aircraft moves so, or the ground repeats within what it could have flown
    lie[CENTRE] = places[0]
    rough = np.linalg.inv(key.frame_to_patch) @ homography_of(lie) @ coasted.frame_to_patch
    change = coasting.tilt_change(key, shot, math.hypot(*places[0]), lie[HEADING])
    focals = key.shot.hints.likely_focal, shot.hints.likely_focal
    return link_of(key.shot.detail.follow_into(shot.detail, rough), lie, key.tilt, change, focals), True


def _best_turn(key: Motion, coasted: Motion) -> tuple[np.ndarray, Shifts | None]:
    """The scale and turn, as a lie, at which the frame correlates best with the earlier one."""
    sigma_deg, tried = math.degrees(math.sqrt(coasted.step.covariance[HEADING, HEADING])), []
    for turn_deg in (one for one in _TURNS_DEG if abs(one) <= 3 * sigma_deg):
        lie = coasted.step.lie * (0, 0, 1, 1) + (0, 0, 0, math.radians(turn_deg))
        drawn = coasted.shot.detail.spectrum(homography_of(lie) @ coasted.frame_to_patch)
        tried.append((lie, shifts := shifts_between(key.spectrum, drawn)))
        if shifts and shifts.score > _UNMISTAKABLE_SCORE:
            break
    return max(tried, key=lambda pair: pair[1].score if pair[1] else 0)
