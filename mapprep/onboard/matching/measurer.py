"""Measuring one candidate: its alignment, its evidence, and the camera's pose there."""

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from ..store.reference import ReferenceMap
from .descriptors import Describer
from .fitting import Matches
from .geometry import camera_over_level, ground_width_m
from .hints import PlaneHints
from .measure.alignment import Aligner, Alignment, Flattening
from .measure.evidence import Evidence, evidence_of, peak_of
from .measure.survey import Survey, survey
from .measure.twins import twin_log_odds
from .pose.mixture import Pose, solve_pose
from .propose.candidates import Candidate
from .propose.guesses import LEAST_WIDTH_PX, MOST_WIDTH_PX, level_for
from .terrain import Terrain
from .threads import together
from .view import Picture

_LIKELY_INLIERS = 12


@dataclass(frozen=True)
class Measurement:
    candidate: Candidate
    alignment: Alignment
    evidence: Evidence
    level: int
    positions_tried: float  # by the searches that led to it; none if it was predicted
    placement: "Placement | None" = None  # if it has been solved already

    @property
    def picture(self) -> Picture:
        return self.alignment.picture

    @cached_property
    def twin_log_odds(self) -> float:
        return twin_log_odds(self.evidence.parts, self.alignment)


@dataclass(frozen=True)
class Placement:
    pose: Pose
    alignment: Alignment
    matches: Matches  # frame to ground
    survey: Survey


class Measurer:
    def __init__(self, reference: ReferenceMap, describer: Describer) -> None:
        self._levels, self._setup, self._describer = reference.levels, reference.setup, describer
        self._gsds_m = [level.grid.gsd_m for level in self._levels]
        self._terrain = Terrain(reference)
        self._aligners = [Aligner(level, self._setup.verify_on, describer) for level in self._levels]

    def measure(
        self, candidate: Candidate, hints: PlaneHints, positions_tried: float, least_support: float = 0.0
    ) -> Measurement | None:
        """None where there is nothing to measure on: no level of that scale, or no imagery."""
        picture, start = candidate.picture, candidate.frame_to_plane
        level = level_for(ground_width_m(start), self._gsds_m)
        if not 0.5 * LEAST_WIDTH_PX < ground_width_m(start) / self._gsds_m[level] < 2 * MOST_WIDTH_PX:
            return None  # a track's scale can drift without limit
        alignment = self._aligners[level].align(
            picture, start, self._flattening(picture, hints), least_support
        )
        if alignment is None:
            return None
        is_likely = alignment.inliers >= _LIKELY_INLIERS and not self._polishes(level)
        # Where many patches agree a pose will be wanted, and it costs no time beside the network.
        evidence, placement = together(
            lambda: evidence_of(alignment, self._levels[level], self._describer),
            lambda: self._placement(alignment, hints) if is_likely else None,
        )
        if evidence is None:
            return None
        return Measurement(candidate, alignment, evidence, level, positions_tried, placement)

    def at_every_scale(self, found: Measurement) -> Measurement:
        """With the evidence of finer and broader detail too."""
        alignment, level = found.alignment, found.level
        fine = peak_of(*self._aligners[level].features(alignment))
        coarser = self._levels[level + 1 : level + 2]
        broad = evidence_of(alignment, coarser[0], self._describer) if coarser else None
        evidence = replace(found.evidence, fine_peak=fine, broad_peak=broad.peak if broad else None)
        return replace(found, evidence=evidence)

    def place(self, found: Measurement, hints: PlaneHints) -> Placement | None:
        """None if the patches lie on a line."""
        return found.placement or self._placement(self._polished(found, hints), hints)

    def _placement(self, alignment: Alignment, hints: PlaneHints) -> Placement | None:
        sightings = alignment.sightings()
        camera = camera_over_level(alignment.frame_to_plane, hints.likely_focal)
        on_plane, plane = self._terrain.on_plane(sightings, *camera)
        try:
            seen = survey(on_plane, *camera)
            pose = solve_pose(seen, hints, plane)
        except np.linalg.LinAlgError:
            return None
        chosen_m = sightings.peaks_m[np.arange(len(seen.chosen)), seen.chosen]
        matches = Matches(sightings.source, chosen_m, seen.chances)
        return Placement(pose, alignment, matches.select(seen.chances > 0.5), seen)

    def _polished(self, found: Measurement, hints: PlaneHints) -> Alignment:
        """Measured again on the recipe's polishing layer, unless fewer patches agree there."""
        level, layer, rough = self._levels[found.level], self._setup.polish_on, found.alignment
        if not self._polishes(found.level):
            return rough
        aligner = Aligner(level, layer, self._describer)
        fine = aligner.align(found.picture, rough.frame_to_plane, self._flattening(found.picture, hints))
        return fine if fine and fine.inliers >= 0.75 * rough.inliers else rough

    def _polishes(self, level: int) -> bool:
        layer = self._setup.polish_on
        return layer != self._setup.verify_on and self._levels[level].grid_of(layer) is not None

    def _flattening(self, picture: Picture, hints: PlaneHints) -> Flattening:
        return partial(self._terrain.flattening, aspect=picture.aspect, focal=hints.likely_focal)
