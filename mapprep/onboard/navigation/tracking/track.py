"""A place on the map, moved on from frame to frame, and how far off it may be by now."""

import math
from collections import deque
from dataclasses import replace

import numpy as np

from ...matching.decide import Expectation
from ...matching.geometry import centre_of, ground_width_m, translation
from ...matching.hints import Circle, PlaneHints
from ...matching.measure.measurer import Measurement
from ...matching.pose.mixture import Pose
from ...matching.propose.candidates import Candidate
from ...matching.view import Picture
from .odometry import Motion

_MOST_SPEED_MPS = 50.0
_DRIFT_SHARE = 0.03  # of the distance flown, while frames are linked; this and the next are one sigma
_DRIFT_MPS = 0.3
_SPEED_SIGMA_MPS = 1.0
_ACCELERATION_MPS2 = 2.0
_UNMEASURED_TILT_WIDTHS = 0.05
_UNSEEN_WIDTHS = 0.002  # a step so small that a stuck picture cannot be told from a hover
_VELOCITY_SPAN_S = 1.5
_TIGHT_WIDTHS = 0.06  # what alignment corrects without a search
_ALIGNMENT_WIDTHS = 0.025  # how far two alignments of the same ground may differ


class Track:
    def __init__(self, found: Measurement, hints: PlaneHints, time_s: float) -> None:
        self.frame_to_plane = found.alignment.frame_to_plane
        self.position_m = _under_camera(self.frame_to_plane, hints)
        self.velocity_mps: np.ndarray | None = None
        self.time_s = self._anchored_s = time_s
        self.is_linked = True  # every frame since the anchoring one was matched to the one before
        self._hints, self._is_inverted = hints, found.picture.is_inverted
        self._anchor_sigma_m = self._drift_m = 0.0
        self._speed_sigma_mps = _MOST_SPEED_MPS / 3
        self._path = deque([(time_s, self.position_m)])

    @property
    def age_s(self) -> float:
        return self.time_s - self._anchored_s

    @property
    def width_m(self) -> float:
        return ground_width_m(self.frame_to_plane)

    @property
    def is_tight(self) -> bool:
        return 3 * self._drift_m < _TIGHT_WIDTHS * self.width_m

    @property
    def sigma_m(self) -> float:
        swing_m = 0.0 if self._hints.is_tilt_measured else _UNMEASURED_TILT_WIDTHS * self.width_m
        return math.hypot(self._anchor_sigma_m + self._drift_m, swing_m)

    @property
    def reach(self) -> Circle:
        """Where the camera must be."""
        centre_m = self.position_m[0], self.position_m[1]
        return Circle(centre_m, 3 * self.sigma_m + _TIGHT_WIDTHS * self.width_m)

    @property
    def within_reach(self) -> Expectation:
        """For a place that a search finds."""
        return Expectation(tuple(centre_of(np.linalg.inv(self._hints.to_level))), self.reach)

    @property
    def as_predicted(self) -> Expectation:
        """For an alignment that starts from this track's own place."""
        radius_m = 3 * self._drift_m + _ALIGNMENT_WIDTHS * self.width_m
        return Expectation((0.0, 0.0), Circle(tuple(centre_of(self.frame_to_plane)), radius_m))

    def candidate(self, picture: Picture) -> Candidate:
        return Candidate(picture.inverted() if self._is_inverted else picture, self.frame_to_plane, 0.0)

    def search_hints(self) -> PlaneHints:
        """Within reach; at the track's own heading and scale while those are known better than the hints."""
        hints = replace(self._hints, prior=self.reach)
        return hints.as_found(self.frame_to_plane) if self.is_linked else hints

    def advance(self, motion: Motion | None, hints: PlaneHints, time_s: float) -> None:
        elapsed_s, self.time_s = time_s - self.time_s, time_s
        before_m, self._hints = _under_camera(self.frame_to_plane, self._hints), hints
        coast_m = np.zeros(2) if self.velocity_mps is None else self.velocity_mps * elapsed_s
        # Over blank ground the sensor's own pattern is all there is to follow, and it never moves.
        is_still = motion is not None and motion.is_still
        is_stuck = is_still and math.hypot(*coast_m) > _UNSEEN_WIDTHS * self.width_m
        # After a break the camera may have turned unseen, so a measured step has no known direction.
        self.is_linked &= not is_stuck and motion is not None
        if motion and self.is_linked:
            self.frame_to_plane = self.frame_to_plane @ motion.to_previous
            step_m = _under_camera(self.frame_to_plane, hints) - before_m
            self.position_m = self.position_m + step_m
            self._drift_m += _DRIFT_SHARE * math.hypot(*step_m) + _DRIFT_MPS * elapsed_s
            self._drift_m += is_still * _UNSEEN_WIDTHS * self.width_m / 2
            self._path.append((time_s, self.position_m))
            self._estimate_velocity()
        else:
            self.frame_to_plane = translation(*coast_m) @ self.frame_to_plane
            self.position_m = self.position_m + coast_m
            self._speed_sigma_mps += _ACCELERATION_MPS2 * elapsed_s
            self._drift_m += min(self._speed_sigma_mps, _MOST_SPEED_MPS / 2) * elapsed_s

    def anchor(self, picture: Picture, frame_to_plane: np.ndarray, pose: Pose | None = None) -> None:
        """Start again from where the map puts this frame."""
        self.frame_to_plane, self._is_inverted = frame_to_plane, picture.is_inverted
        position_m = pose.position_m if pose else _under_camera(self.frame_to_plane, self._hints)
        if self.is_linked:  # the correction was not a movement
            self._path = deque(
                (time_s, past_m + position_m - self.position_m) for time_s, past_m in self._path
            )
        else:
            self._path.append((self.time_s, position_m))
            self._estimate_velocity()
        self.position_m = position_m
        self._anchor_sigma_m, self._drift_m = pose.sigma_m if pose else 0.0, 0.0
        self._anchored_s, self.is_linked = self.time_s, True

    def _estimate_velocity(self) -> None:
        while len(self._path) > 2 and self._path[0][0] < self.time_s - _VELOCITY_SPAN_S:
            self._path.popleft()
        times_s = np.array([time_s - self.time_s for time_s, _ in self._path])
        self.velocity_mps = np.polyfit(times_s, [position_m for _, position_m in self._path], 1)[0]
        # A short span is swamped by the error of its ends, and a long one is out of date.
        span_s = -times_s[0]
        self._speed_sigma_mps = (
            _SPEED_SIGMA_MPS + 0.005 * self.width_m / span_s + _ACCELERATION_MPS2 * span_s / 2
        )


def _under_camera(frame_to_plane: np.ndarray, hints: PlaneHints) -> np.ndarray:
    return centre_of(frame_to_plane @ np.linalg.inv(hints.to_level))
