"""Checking one place against the map, and turning a place that holds into the camera's pose."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import StrEnum

import numpy as np

from ..store.reference import ReferenceMap
from .descriptors import Describer
from .geometry import footprint, ground_width_m
from .hints import PlaneHints
from .measure.alignment import Aligner, Alignment
from .measure.evidence import Evidence, measure, peaks_of, small_frame_margin
from .pose import Pose, solve_pose
from .propose.guesses import LEAST_WIDTH_PX, MOST_WIDTH_PX, level_for
from .propose.search import Candidate
from .terrain import Terrain
from .view import Picture

_LEAST_OVERLAP = 0.3
_MOST_SIGMA_WIDTHS = 0.2
_OPEN_MARGINS = -1.3, 4.0
_BETTER_TILT_GAIN = 1.0
_MOST_TILTS = 2


class Refusal(StrEnum):
    BLANK = "the frame is blank or too small"
    NOTHING_SEARCHED = "no imagery of a usable scale where the frame could be"
    WEAK = "no place on the map matches well enough"
    TOO_LARGE = "no place matches well enough; a position prior allows a closer search of so large a map"
    AMBIGUOUS = "more than one place on the map matches"
    MIRRORED = "the frame matches better when mirrored; check that the camera does not flip its picture"
    OUTSIDE_PRIOR = "the matching place is outside the position prior"
    UNCERTAIN = "the ground matches but the camera's position is too uncertain"
    UNCONFIRMED = "a place matches, and later frames must confirm it"


@dataclass(frozen=True)
class Finding:
    candidate: Candidate
    alignment: Alignment
    evidence: Evidence
    required: float
    level: int

    @property
    def picture(self) -> Picture:
        return self.candidate.picture

    @property
    def margin(self) -> float:
        return self.evidence.strength - self.required

    @property
    def outline_m(self) -> np.ndarray:
        return footprint(self.alignment.frame_to_plane, self.picture.aspect)


@dataclass(frozen=True)
class Match:
    pose: Pose
    alignment: Alignment
    finding: Finding


@dataclass(frozen=True)
class Refused:
    reason: Refusal
    best: Finding | None = None


class Examiner:
    def __init__(self, reference: ReferenceMap, describer: Describer) -> None:
        self._levels, self._setup, self._describer = reference.levels, reference.setup, describer
        self._gsds_m = [level.grid.gsd_m for level in self._levels]
        self._terrain = Terrain(reference)
        self._aligners = [Aligner(level, self._setup.verify_on, describer) for level in self._levels]

    def check(self, candidate: Candidate, hints: PlaneHints, required: float) -> Finding | None:
        picture, start = candidate.picture, candidate.frame_to_plane
        level = level_for(ground_width_m(start), self._gsds_m)
        if not 0.5 * LEAST_WIDTH_PX < ground_width_m(start) / self._gsds_m[level] < 2 * MOST_WIDTH_PX:
            return None  # a track's scale can drift without limit
        flatten = self._terrain.flattening(start, picture.aspect, hints)
        alignment = self._aligners[level].align(picture, start, flatten)
        evidence = alignment and measure(picture, alignment, self._levels[level], self._describer)
        if not alignment or not evidence or evidence.overlap < _LEAST_OVERLAP:
            return None
        return Finding(candidate, alignment, evidence, required + small_frame_margin(evidence.area_px), level)

    def at_every_scale(self, finding: Finding) -> Finding:
        """With the evidence of finer and broader detail too, where that could change the verdict."""
        if not _OPEN_MARGINS[0] < finding.margin < _OPEN_MARGINS[1]:
            return finding
        picture, alignment, level = finding.picture, finding.alignment, finding.level
        fine = peaks_of(*self._aligners[level].features(picture, alignment))
        coarser = self._levels[level + 1 : level + 2]
        broad = measure(picture, alignment, coarser[0], self._describer) if coarser else None
        evidence = replace(
            finding.evidence, fine_peak=fine[0] if fine else None, broad_peak=broad.peak if broad else None
        )
        return replace(finding, evidence=evidence)

    def beyond(self, finding: Finding, outlines_m: Sequence[np.ndarray]) -> Evidence | None:
        """The evidence of only that ground which lies outside these outlines."""
        level = self._levels[finding.level]
        return measure(finding.picture, finding.alignment, level, self._describer, outlines_m)

    def at_best_tilt(self, finding: Finding, hints: PlaneHints) -> Finding:
        """The same place, aligned again if the whole frame plainly fits it better at another tilt.

        Drawn at a wrong tilt, a frame still fits in a band across its middle. That finds the right ground,
        but would put the camera tens of metres from where it is.
        """
        for _ in range(_MOST_TILTS):
            if not finding.alignment.is_partial:
                break
            start = self._aligners[finding.level].reach_further(finding.picture, finding.alignment)
            if start is None:
                break
            other = self.check(replace(finding.candidate, frame_to_plane=start), hints, finding.required)
            if other is None or other.evidence.peak < finding.evidence.peak + _BETTER_TILT_GAIN:
                break
            finding = other
        return finding

    def conclude(self, finding: Finding, hints: PlaneHints) -> Match | Refused:
        alignment = self._polished(finding)
        matches, gsd_m = alignment.guided, self._gsds_m[finding.level]
        try:
            pose = solve_pose(
                matches, self._terrain.depths_m(matches.target), hints, gsd_m, alignment.is_thin
            )
        except np.linalg.LinAlgError:  # the matches lie on a line
            return Refused(Refusal.UNCERTAIN, finding)
        if not pose.sigma_m < _MOST_SIGMA_WIDTHS * ground_width_m(alignment.frame_to_plane):
            return Refused(Refusal.UNCERTAIN, finding)
        prior = hints.prior
        if prior and math.dist(pose.position_m[:2], prior.centre_m) > prior.radius_m + 3 * pose.sigma_m:
            return Refused(Refusal.OUTSIDE_PRIOR, finding)
        return Match(pose, alignment, finding)

    def _polished(self, finding: Finding) -> Alignment:
        """Measured again on the recipe's polishing layer, unless fewer patches agree there."""
        level, layer, rough = self._levels[finding.level], self._setup.polish_on, finding.alignment
        if layer == self._setup.verify_on or level.grid_of(layer) is None:
            return rough
        aligner = Aligner(level, layer, self._describer)
        fine = aligner.align(finding.picture, rough.frame_to_plane, rough.flatten)
        return fine if fine and len(fine.inliers) >= 0.75 * len(rough.inliers) else rough
