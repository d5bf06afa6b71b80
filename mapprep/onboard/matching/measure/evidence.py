"""How strongly an alignment is borne out."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from ...store.descriptors.gradients import CELL_PX
from ...store.reference import ReferenceLevel
from ..correlation import correlate_within, discount_regularity
from ..descriptors import Describer, Features
from ..threads import together
from ..view import Picture
from .alignment import Alignment

_SURROUND_CELLS = 32
_PEAK_RADIUS_CELLS = 3
_LEAST_SURROUND = 200  # shifts, below which their spread cannot be measured


@dataclass(frozen=True)
class Evidence:
    peak: float  # the whole frame's correlation, in standard deviations of that at the shifts around it
    runner_up: float  # the best of those shifts, likewise
    overlap: float  # the share of the frame that has imagery under it
    area_px: int  # of that part
    # As `peak`, on fine features and on the next coarser level; measured only where they could decide.
    fine_peak: float | None = None
    broad_peak: float | None = None


def evidence_of(
    picture: Picture,
    alignment: Alignment,
    level: ReferenceLevel,
    describer: Describer,
    without: Sequence[np.ndarray] = (),
) -> Evidence | None:
    """None where too little of the map lies around the frame to compare with.

    `without` are outlines on the plane whose ground is left out, having been counted before.
    """
    gsd_m, middle = level.grid.gsd_m, _SURROUND_CELLS
    window = picture.window(alignment.frame_to_plane, gsd_m)
    view = picture.render(alignment.frame_to_plane, gsd_m, window, alignment.flatten)
    ground, frame = together(
        lambda: describer.coarse_map(level, window.scaled(1 / CELL_PX).padded(middle)),
        lambda: describer.coarse_frame(view),
    )
    counted = frame.valid.astype(np.uint8)
    for outline_m in without:
        outline = (outline_m / gsd_m - (window.col, window.row)) / CELL_PX - 0.5
        cv2.fillConvexPoly(counted, np.rint(outline).astype(np.int32), (0,))
    peaks = peaks_of(Features(frame.values, counted > 0), ground)
    if peaks is None:
        return None
    covered = (counted > 0) & ground.valid[middle:-middle, middle:-middle]
    cells = int(covered.sum())
    return Evidence(*peaks, cells / int(frame.valid.sum()), cells * CELL_PX**2)


def peaks_of(frame: Features, ground: Features) -> tuple[float, float] | None:
    """The correlation in the middle of `ground` and the best around it, in standard deviations."""
    middle = (len(ground.valid) - len(frame.valid)) // 2
    surface, has_imagery = correlations(discount_regularity(frame.values) * frame.valid, ground)
    rows, cols = np.ogrid[-middle : middle + 1, -middle : middle + 1]
    around = surface[(np.hypot(rows, cols) > _PEAK_RADIUS_CELLS) & has_imagery]
    if len(around) < _LEAST_SURROUND or not (deviation := float(around.std())) > 0:
        return None
    return float(surface[middle, middle]) / deviation, float(around.max()) / deviation


def correlations(template: np.ndarray, ground: Features) -> tuple[np.ndarray, np.ndarray]:
    """For each shift in `ground`, the correlation over what chance would give, and whether it has imagery."""
    # Where strong features of both coincide, a high correlation is to be expected by chance.
    expected = correlate_within((template**2).sum(axis=0)[None], ground.energy[None])
    surface = correlate_within(template, ground.values) / np.sqrt(np.maximum(expected, 1e-6))
    middle = len(expected) // 2
    return surface, expected > 0.2 * expected[middle, middle]
