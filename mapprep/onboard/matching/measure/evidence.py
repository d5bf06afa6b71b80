"""How strongly an alignment is borne out."""

from dataclasses import dataclass, field

import numpy as np

from ...store.descriptors.gradients import CELL_PX
from ...store.grid import Window, indices_xy
from ...store.reference import ReferenceLevel
from ..correlation import correlate_within, discount_regularity
from ..descriptors import Describer, Features
from ..ridges import ridges_at
from ..threads import together
from ..view import COARSE_REACH_WIDTHS
from .alignment import Alignment

_SURROUND_CELLS = 32
_PEAK_RADIUS_CELLS = 3
_LEAST_SURROUND = 200  # shifts, below which their spread cannot be measured


@dataclass(frozen=True)
class Parts:
    """A whole frame's correlation, cell by cell."""

    window: Window  # in pixels
    gsd_m: float
    products: np.ndarray  # (h, w): of the frame's descriptor and the map's
    variances: np.ndarray  # (h, w): what each adds to the variance of that sum by chance

    @property
    def centres_m(self) -> np.ndarray:
        """(h * w, 2)."""
        cells = indices_xy(*self.products.shape) + 0.5
        return (cells * CELL_PX + (self.window.col, self.window.row)) * self.gsd_m


@dataclass(frozen=True)
class Evidence:
    peak: float  # the whole frame's correlation, in standard deviations of that at the shifts around it
    runner_up: float  # the best of those shifts, likewise
    ridge: float  # how much of the peak goes on along some line, likewise
    overlap: float  # the share of the frame that has imagery under it
    area_px: int  # of that part
    parts: Parts = field(repr=False, compare=False)
    # As `peak`, on fine features and on the next coarser level; measured only where they could decide.
    fine_peak: float | None = None
    broad_peak: float | None = None


def evidence_of(alignment: Alignment, level: ReferenceLevel, describer: Describer) -> Evidence | None:
    """None where too little of the map lies around the frame to compare with."""
    picture, gsd_m, middle = alignment.picture, level.grid.gsd_m, _SURROUND_CELLS
    window = picture.window(alignment.frame_to_plane, gsd_m, COARSE_REACH_WIDTHS)
    view = picture.render(alignment.frame_to_plane, gsd_m, window, alignment.flatten)
    ground, frame = together(
        lambda: describer.coarse_map(level, window.scaled(1 / CELL_PX).padded(middle)),
        lambda: describer.coarse_frame(view),
    )
    template = discount_regularity(frame.values) * frame.valid
    peaks = _peaks(template, ground)
    if peaks is None:
        return None
    peak, runner_up, ridge, deviation = peaks
    under = ..., slice(middle, -middle), slice(middle, -middle)
    variances = np.einsum("cij,cij->ij", template, template) * ground.energy[under] * deviation**2
    parts = Parts(window, gsd_m, np.einsum("cij,cij->ij", template, ground.values[under]), variances)
    cells = int((frame.valid & ground.valid[under]).sum())
    return Evidence(peak, runner_up, ridge, cells / int(frame.valid.sum()), cells * CELL_PX**2, parts)


def peak_of(frame: Features, ground: Features) -> float | None:
    """The correlation in the middle of `ground`, in standard deviations."""
    peaks = _peaks(discount_regularity(frame.values) * frame.valid, ground)
    return peaks[0] if peaks else None


def _peaks(template: np.ndarray, ground: Features) -> tuple[float, float, float, float] | None:
    """That, the best around it, its ridge, and the standard deviation."""
    surface, has_imagery = correlations(template, ground)
    middle = len(surface) // 2
    rows, cols = np.ogrid[-middle : middle + 1, -middle : middle + 1]
    around = surface[(np.hypot(rows, cols) > _PEAK_RADIUS_CELLS) & has_imagery]
    if len(around) < _LEAST_SURROUND or not (deviation := float(around.std())) > 0:
        return None
    peak, [ridge] = surface[middle, middle], ridges_at(surface, np.array([middle]), np.array([middle]))
    return float(peak) / deviation, float(around.max()) / deviation, float(ridge) / deviation, deviation


def correlations(template: np.ndarray, ground: Features) -> tuple[np.ndarray, np.ndarray]:
    """For each shift in `ground`, the correlation over what chance would give, and whether it has imagery."""
    # Where strong features of both coincide, a high correlation is to be expected by chance.
    expected = correlate_within((template**2).sum(axis=0)[None], ground.energy[None])
    surface = correlate_within(template, ground.values) / np.sqrt(np.maximum(expected, 1e-6))
    middle = len(expected) // 2
    return surface, expected > 0.2 * expected[middle, middle]
