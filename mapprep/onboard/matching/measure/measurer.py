"""Measuring one candidate: its alignment, its evidence, and the camera's pose there."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ...store.reference import ReferenceMap
from ..descriptors import Describer
from ..geometry import footprint, ground_width_m
from ..hints import PlaneHints
from ..pose import Pose, solve_pose
from ..propose.candidates import Candidate
from ..propose.guesses import LEAST_WIDTH_PX, MOST_WIDTH_PX, level_for
from ..terrain import Terrain
from ..view import Picture
from .alignment import Aligner, Alignment
from .evidence import Evidence, evidence_of, peaks_of

_BETTER_TILT_GAIN = 1.0
_MOST_TILTS = 2


@dataclass(frozen=True)
class Measurement:
    candidate: Candidate
    alignment: Alignment
    evidence: Evidence
    level: int
    positions_tried: float  # by the searches that led to it; none if it was predicted

    @property
    def picture(self) -> Picture:
        return self.candidate.picture

    @property
    def outline_m(self) -> np.ndarray:
        return footprint(self.alignment.frame_to_plane, self.picture.aspect)


@dataclass(frozen=True)
class Placement:
    pose: Pose
    alignment: Alignment


class Measurer:
    def __init__(self, reference: ReferenceMap, describer: Describer) -> None:
        self._levels, self._setup, self._describer = reference.levels, reference.setup, describer
        self._gsds_m = [level.grid.gsd_m for level in self._levels]
        self._terrain = Terrain(reference)
        self._aligners = [Aligner(level, self._setup.verify_on, describer) for level in self._levels]

    def measure(self, candidate: Candidate, hints: PlaneHints, positions_tried: float) -> Measurement | None:
        """None where there is nothing to measure on: no level of that scale, or no imagery."""
        picture, start = candidate.picture, candidate.frame_to_plane
        level = level_for(ground_width_m(start), self._gsds_m)
        if not 0.5 * LEAST_WIDTH_PX < ground_width_m(start) / self._gsds_m[level] < 2 * MOST_WIDTH_PX:
            return None  # a track's scale can drift without limit
        flatten = self._terrain.flattening(start, picture.aspect, hints)
        alignment = self._aligners[level].align(picture, start, flatten)
        evidence = alignment and evidence_of(picture, alignment, self._levels[level], self._describer)
        if not alignment or not evidence:
            return None
        return Measurement(candidate, alignment, evidence, level, positions_tried)

    def at_every_scale(self, found: Measurement) -> Measurement:
        """With the evidence of finer and broader detail too."""
        picture, alignment, level = found.picture, found.alignment, found.level
        fine = peaks_of(*self._aligners[level].features(picture, alignment))
        coarser = self._levels[level + 1 : level + 2]
        broad = evidence_of(picture, alignment, coarser[0], self._describer) if coarser else None
        evidence = replace(
            found.evidence, fine_peak=fine[0] if fine else None, broad_peak=broad.peak if broad else None
        )
        return replace(found, evidence=evidence)

    def beyond(self, found: Measurement, outlines_m: Sequence[np.ndarray]) -> Evidence | None:
        """The evidence of only that ground which lies outside these outlines."""
        level = self._levels[found.level]
        return evidence_of(found.picture, found.alignment, level, self._describer, outlines_m)

    def at_best_tilt(self, found: Measurement, hints: PlaneHints) -> Measurement:
        """The same place, aligned again if the whole frame plainly fits it better at another tilt."""
        for _ in range(_MOST_TILTS):
            if not found.alignment.is_partial:
                break
            start = self._aligners[found.level].reach_further(found.picture, found.alignment)
            if start is None:
                break
            other = self.measure(replace(found.candidate, frame_to_plane=start), hints, found.positions_tried)
            if other is None or other.evidence.peak < found.evidence.peak + _BETTER_TILT_GAIN:
                break
            found = other
        return found

    def place(self, found: Measurement, hints: PlaneHints) -> Placement | None:
        """None if the matches lie on a line."""
        if found.positions_tried or not hints.is_tilt_measured:
            found = self.at_best_tilt(found, hints)
        alignment = self._polished(found)
        matches, gsd_m = alignment.guided, self._gsds_m[found.level]
        try:
            pose = solve_pose(
                matches, self._terrain.depths_m(matches.target), hints, gsd_m, alignment.is_thin
            )
        except np.linalg.LinAlgError:
            return None
        return Placement(pose, alignment)

    def _polished(self, found: Measurement) -> Alignment:
        """Measured again on the recipe's polishing layer, unless fewer patches agree there."""
        level, layer, rough = self._levels[found.level], self._setup.polish_on, found.alignment
        if layer == self._setup.verify_on or level.grid_of(layer) is None:
            return rough
        aligner = Aligner(level, layer, self._describer)
        fine = aligner.align(found.picture, rough.frame_to_plane, rough.flatten)
        return fine if fine and len(fine.inliers) >= 0.75 * len(rough.inliers) else rough
