"""A place that is not believed yet, and the evidence for it that adds up as new ground comes into view."""

import math

import cv2
import numpy as np

from ...matching.findings import Examiner, Finding
from ...matching.geometry import footprint
from ...matching.hints import PlaneHints
from ...matching.view import Picture
from .track import Track

WORTH_FOLLOWING = 4.5
_NEW_GROUND_SHARE = 0.15  # of a frame; less is too little to measure
_NEW_GROUND_STRENGTH = 3.0
_REPEATED_TRIES_MARGIN = 1.8  # a flight follows thousands of leads, where one frame gets one chance
_MOST_OUTLINES = 20


class Lead:
    """Each piece of ground is counted once, however many frames show it."""

    def __init__(self, finding: Finding, hints: PlaneHints, time_s: float) -> None:
        self.track = Track(finding, hints, time_s)
        self.first = self.latest = finding
        self._outlines_m = [finding.outline_m]
        self._parts = [(finding.evidence.overlap, finding.evidence.strength)]  # area in frames, strength
        self._is_refuted = False

    @property
    def strength(self) -> float:
        return _pooled(self._parts)

    @property
    def is_alive(self) -> bool:
        is_undecided_for_long = len(self._outlines_m) > _MOST_OUTLINES
        return not self._is_refuted and not is_undecided_for_long and self.strength >= WORTH_FOLLOWING

    @property
    def is_borne_out(self) -> bool:
        if self.latest is self.first or self.latest.evidence.strength < WORTH_FOLLOWING:
            return False
        return (self.first.evidence.is_decisive and self.latest.evidence.is_decisive) or (
            self.strength >= self.first.required + _REPEATED_TRIES_MARGIN
            and _pooled(self._parts[1:]) >= _NEW_GROUND_STRENGTH
        )

    def test(self, picture: Picture, hints: PlaneHints, examiner: Examiner) -> bool:
        """Looks at this frame, if it has anything to add, and says whether it did."""
        is_new = self._new_share(footprint(self.track.frame_to_plane, picture.aspect)) >= _NEW_GROUND_SHARE
        if not is_new and not self.first.evidence.is_decisive:
            return False
        finding = examiner.check(self.track.candidate(picture), hints, self.first.required)
        if finding is None or not self.track.predicted(finding):
            self._is_refuted = True
            return False
        if is_new and (new := examiner.beyond(finding, self._outlines_m)):
            self._parts.append((new.overlap, new.strength))
            self._outlines_m.append(finding.outline_m)
        self.latest = finding
        self.track.anchor(finding)
        return True

    def is_seconded_by(self, finding: Finding) -> bool:
        """Whether a frame that was found on its own, with no link to this lead, confirms it."""
        is_independent = self._new_share(finding.outline_m) >= _NEW_GROUND_SHARE
        both_decisive = self.first.evidence.is_decisive and finding.evidence.is_decisive
        return self.first.margin >= 0 and self.track.reaches(finding) and (is_independent or both_decisive)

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
