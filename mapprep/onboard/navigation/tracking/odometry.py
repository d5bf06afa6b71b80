"""How the ground has moved since a keyframe: measured where the two share ground, and else coasted."""

import math
from collections import deque
from dataclasses import replace

import numpy as np

from ...matching.geometry import transform
from ...matching.threads import together
from . import coasting
from .belief import Gaussian
from .flow import PIXEL, Shifts, shifts_between
from .linking import Link, link_of
from .motion import Motion, Shot
from .patch import CENTRE, HEADING, NO_STEP, STILL, Step, Tilt, composed, homography_of, inverted

# Of a link, for each width flown, since the ground is no plane and the lens no pinhole.
_DRIFT = np.array([0.008, 0.008, 0.006, 0.004])

_TURNS_DEG = sorted(range(-60, 61, 6), key=abs)
_UNMISTAKABLE_SCORE = 15.0
_PROBES = 0.2 * np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)])
_BRAKING_MPS2, _SLOW_MPS = 3.0, 1.5
_FROZEN = 0.07 * PIXEL
_VELOCITY_SPAN_S = 1.5


class Odometer:
    """Errors add up only from keyframe to keyframe, so a hover gathers none."""

    def __init__(self, first: Motion) -> None:
        self.keyframe = self._latest = first  # the latest whose step is known
        self._seen_s = first.shot.time_s
        self._picture_speed = math.inf  # in widths a second; unlike the velocity, it does not lag
        self.lie = STILL  # of the keyframe, in the first frame's patch
        self._path = deque([(first.shot.time_s, first.camera)])  # in that patch too
        self._velocity: np.ndarray | None = None
        self._located: np.ndarray | None = None  # the plane's lie in that patch, by the last match

    def velocity(self, motion: Motion) -> np.ndarray | None:
        """In that frame's patch, each second."""
        if self._velocity is None:
            return None
        return np.linalg.solve(homography_of(composed(self.lie, motion.step.lie))[:2, :2], self._velocity)

    def measure(self, shot: Shot, width_m: float) -> Motion:
        """`width_m` is about that of a patch."""
        (first_s, _), (last_s, _) = self._path[0], self._path[-1]
        pace = coasting.Pace(self.velocity(self._latest), last_s, last_s - first_s)
        coasted = coasting.coasted(self._latest, shot, pace, width_m)
        interval_s, self._seen_s = shot.time_s - self._seen_s, shot.time_s
        link, shares_ground = self._link(coasted)
        if link is None:
            show_ground = shot.detail.shows_ground and self.keyframe.shot.detail.shows_ground
            is_foreign = coasted.should_share and show_ground and not shares_ground
            return replace(coasted, shares_ground=shares_ground, is_foreign=is_foreign)
        # A frozen picture does not move, nor does a sensor's own pattern over blank ground.
        moved = self._moved(link)
        if moved < min(PIXEL, self._least_flown(coasted, width_m, interval_s)):
            return replace(coasted, is_frozen=moved < _FROZEN)
        self._picture_speed = moved / (shot.time_s - self._latest.shot.time_s)
        covariance = link.step.covariance + np.diag(_DRIFT**2) * link.step.length
        motion = Motion(shot, Step(link.step.lie, covariance), link.tilt, link.to_earlier)
        if self._path[-1][0] < (key := self.keyframe).shot.time_s:  # the way here was only guessed
            self._path = deque([(key.shot.time_s, transform(homography_of(self.lie), key.camera[None])[0])])
        self._pass(motion)
        return motion

    def rekey(self, motion: Motion) -> None:
        self.lie = composed(self.lie, motion.step.lie)
        self.keyframe = self._latest = replace(motion, step=NO_STEP, to_keyframe=None)
        if motion.step.cut_chance:
            self._velocity = self._located = None

    def level(self, tilt: Tilt) -> None:
        """The map has shown the keyframe's tilt."""
        known = Gaussian(self.keyframe.tilt.angles_deg, self.keyframe.tilt.covariance_deg2)
        both = known.with_second_look(Gaussian(tilt.angles_deg, tilt.covariance_deg2))
        self.keyframe = replace(self.keyframe, tilt=Tilt(both.mean, both.covariance))
        if self._latest.shot is self.keyframe.shot:
            self._latest = self.keyframe

    def locate(self, on_plane: np.ndarray) -> None:
        """The map has shown the keyframe's lie. Two such give a velocity, though no frame was linked."""
        if self._located is not None and self._path[-1][0] < self.keyframe.shot.time_s:
            self.lie = composed(self._located, on_plane)
            self._pass(self.keyframe)
        self._located = composed(self.lie, inverted(on_plane))

    def _pass(self, motion: Motion) -> None:
        time_s, self._latest = motion.shot.time_s, motion
        to_first = homography_of(composed(self.lie, motion.step.lie))
        self._path.append((time_s, transform(to_first, motion.camera[None])[0]))
        while len(self._path) > 2 and self._path[0][0] < time_s - _VELOCITY_SPAN_S:
            self._path.popleft()
        times_s, places = zip(*self._path, strict=True)
        self._velocity = np.polyfit(np.subtract(times_s, time_s), places, 1)[0]

    def _moved(self, link: Link) -> float:
        """How far the picture has moved since the latest frame, in image widths."""
        before = np.eye(3) if self._latest.to_keyframe is None else self._latest.to_keyframe
        return float(np.abs(transform(link.to_earlier, _PROBES) - transform(before, _PROBES)).mean())

    def _least_flown(self, coasted: Motion, width_m: float, interval_s: float) -> float:
        """Since then, by an aircraft that could not stop between two frames."""
        velocity = self.velocity(coasted)
        speed = 0.0 if velocity is None else min(math.hypot(*velocity), self._picture_speed)
        can_stop = speed * width_m < _SLOW_MPS + _BRAKING_MPS2 * interval_s
        return 0.0 if can_stop else 0.2 * speed * (coasted.shot.time_s - self._latest.shot.time_s)

    def _link(self, coasted: Motion) -> tuple[Link | None, bool]:
        """The link to the keyframe if it can be trusted, and whether the two seem to share ground at all."""
        key, shot, expected = self.keyframe, coasted.shot, coasted.step
        best, _ = together(lambda: self._best_turn(coasted), lambda: key.shot.detail.corners)
        lie, shifts = best
        if shifts is None:
            return None, False
        apart = np.linalg.norm(shifts.places - expected.lie[CENTRE], axis=1)
        if len(places := shifts.places[apart < coasting.GATE_SIGMAS * expected.sigma + 4 * PIXEL]) != 1:
            return None, True  # no aircraft moves so, or the ground repeats within what it could have flown
        lie[CENTRE] = places[0]
        rough = np.linalg.inv(key.frame_to_patch) @ homography_of(lie) @ coasted.frame_to_patch
        change = coasting.tilt_change(key.shot, shot, math.hypot(*places[0]))
        focals = key.shot.hints.likely_focal, shot.hints.likely_focal
        return link_of(key.shot.detail.follow_into(shot.detail, rough), lie, key.tilt, change, focals), True

    def _best_turn(self, coasted: Motion) -> tuple[np.ndarray, Shifts | None]:
        """The scale and turn, as a lie, at which the frame correlates best with the keyframe."""
        sigma_deg, tried = math.degrees(math.sqrt(coasted.step.covariance[HEADING, HEADING])), []
        for turn_deg in (one for one in _TURNS_DEG if abs(one) <= 3 * sigma_deg):
            lie = coasted.step.lie * (0, 0, 1, 1) + (0, 0, 0, math.radians(turn_deg))
            drawn = coasted.shot.detail.spectrum(homography_of(lie) @ coasted.frame_to_patch)
            tried.append((lie, shifts := shifts_between(self.keyframe.spectrum, drawn)))
            if shifts and shifts.score > _UNMISTAKABLE_SCORE:
                break
        return max(tried, key=lambda pair: pair[1].score if pair[1] else 0)
