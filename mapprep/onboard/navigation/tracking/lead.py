"""A place that is not believed yet, and the evidence for it that adds up as new ground comes into view."""

import math

import cv2
import numpy as np

from ...matching.geometry import footprint
from ...matching.hints import PlaneHints
from ...matching.matcher import Matcher
from ...matching.measure.measurer import Measurement
from ...matching.view import Picture
from .track import Track

_NEW_GROUND_SHARE = 0.15  # of a frame; less is too little to measure
_MOST_OUTLINES = 20


class Lead:
    """Each piece of ground is counted once, however many frames show it."""

    def __init__(self, found: Measurement, hints: PlaneHints, time_s: float, matcher: Matcher) -> None:
        self._matcher, self._policy = matcher, matcher.policy
        self.track = Track(found, hints, time_s)
        self.first = self.latest = found
        self._outlines_m = [found.outline_m]
        self._parts = [
            (found.evidence.overlap, self._policy.strength(found.evidence))
        ]  # area in frames, strength
        self._is_refuted = False

    @property
    def strength(self) -> float:
        return _pooled(self._parts)

    @property
    def is_alive(self) -> bool:
        is_undecided_for_long = len(self._outlines_m) > _MOST_OUTLINES
        return (
            not self._is_refuted and not is_undecided_for_long and self.strength >= self._policy.predicted_bar
        )

    @property
    def has_passed(self) -> bool:
        """Whether its first frame was strong enough alone."""
        return self._policy.margin(self.first) >= 0

    @property
    def is_borne_out(self) -> bool:
        return self.latest is not self.first and self._policy.bears_out(
            self.first, self.latest, self.strength, _pooled(self._parts[1:])
        )

    def test(self, picture: Picture, hints: PlaneHints) -> bool:
        """Looks at this frame, if it has anything to add, and says whether it did."""
        is_new = self._new_share(footprint(self.track.frame_to_plane, picture.aspect)) >= _NEW_GROUND_SHARE
        if not is_new and not self._policy.is_decisive(self.first):
            return False
        found = self._matcher.measure(self.track.candidate(picture), hints, self.first.positions_tried)
        if found is None or not self.track.as_predicted.is_met_by(found):
            self._is_refuted = True
            return False
        if is_new and (new := self._matcher.measurer.beyond(found, self._outlines_m)):
            self._parts.append((new.overlap, new.peak))
            self._outlines_m.append(found.outline_m)
        self.latest = found
        self.track.anchor(found.picture, found.alignment.frame_to_plane)
        return True

    def is_seconded_by(self, found: Measurement) -> bool:
        """Whether a frame that was found on its own, with no link to this lead, confirms it."""
        is_independent = self._new_share(found.outline_m) >= _NEW_GROUND_SHARE
        both_decisive = all(map(self._policy.is_decisive, (self.first, found)))
        return (
            self.has_passed and self.track.within_reach.is_met_by(found) and (is_independent or both_decisive)
        )

    def _new_share(self, outline_m: np.ndarray) -> float:
        corner_m, scale = outline_m.min(axis=0), 63 / np.ptp(outline_m, axis=0).max()
        canvas = np.zeros((64, 64), np.uint8)
        area = np.count_nonzero(cv2.fillConvexPoly(canvas, _on_canvas(outline_m - corner_m, scale), (1,)))
        for seen_m in self._outlines_m:
            cv2.fillConvexPoly(canvas, _on_canvas(seen_m - corner_m, scale), (0,))
        return np.count_nonzero(canvas) / area


def _on_canvas(points_m: np.ndarray, scale: float) -> np.ndarray:
    return np.rint(points_m * scale).astype(np.int32)


def _pooled(parts: list[tuple[float, float]]) -> float:
    """Independent scores, as one correlation over all of their ground would give."""
    area = sum(area for area, _ in parts)
    return sum(math.sqrt(part / area) * strength for part, strength in parts) if area else 0.0
