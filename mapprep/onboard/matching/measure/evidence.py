"""How strongly an alignment is borne out."""

from dataclasses import dataclass, field
from statistics import fmean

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
_NORMAL_EIGHTH_MOMENT = 105  # it weighs scores near three deviations, the rarest that those shifts show


@dataclass(frozen=True)
class Peak:
    score: float  # the whole frame's correlation, in standard deviations of that at the shifts around it
    tail: float  # how far the rarest of those reach, as a multiple of what normal scores would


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
    peak: Peak
    runner_up: float  # the best score at the shifts around it
    ridge: float  # how much of the peak goes on along some line
    overlap: float  # the share of the frame that has imagery under it
    area_px: int  # of that part
    parts: Parts = field(repr=False, compare=False)
    # As `peak`, on fine features and on the next coarser level; measured only where they could decide.
    fine_peak: Peak | None = None
    broad_peak: Peak | None = None

    @property
    def tail(self) -> float:
        return fmean(peak.tail for peak in (self.peak, self.fine_peak, self.broad_peak) if peak)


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
    if (scores := _scores(template, ground)) is None:
        return None
    under = ..., slice(middle, -middle), slice(middle, -middle)
    variances = np.einsum("cij,cij->ij", template, template) * ground.energy[under] * scores.deviation**2
    parts = Parts(window, gsd_m, np.einsum("cij,cij->ij", template, ground.values[under]), variances)
    cells = int((frame.valid & ground.valid[under]).sum())
    overlap, area_px = cells / int(frame.valid.sum()), cells * CELL_PX**2
    return Evidence(scores.peak, float(scores.around.max()), scores.ridge, overlap, area_px, parts)


def peak_of(frame: Features, ground: Features) -> Peak | None:
    """The correlation in the middle of `ground`."""
    scores = _scores(discount_regularity(frame.values) * frame.valid, ground)
    return scores.peak if scores else None


@dataclass(frozen=True)
class _Scores:
    surface: np.ndarray  # in standard deviations of those around its middle
    around: np.ndarray
    deviation: float

    @property
    def peak(self) -> Peak:
        middle, centred = len(self.surface) // 2, self.around - self.around.mean()
        moment = np.square(np.square(centred * centred)).mean()
        return Peak(float(self.surface[middle, middle]), float(moment / _NORMAL_EIGHTH_MOMENT) ** (1 / 8))

    @property
    def ridge(self) -> float:
        middle = np.array([len(self.surface) // 2])
        return float(ridges_at(self.surface, middle, middle)[0])


def _scores(template: np.ndarray, ground: Features) -> _Scores | None:
    surface, has_imagery = correlations(template, ground)
    middle = len(surface) // 2
    rows, cols = np.ogrid[-middle : middle + 1, -middle : middle + 1]
    around = surface[(np.hypot(rows, cols) > _PEAK_RADIUS_CELLS) & has_imagery]
    if len(around) < _LEAST_SURROUND or not (deviation := float(around.std())) > 0:
        return None
    return _Scores(surface / deviation, around / deviation, deviation)


def correlations(template: np.ndarray, ground: Features) -> tuple[np.ndarray, np.ndarray]:
    """For each shift in `ground`, the correlation over what chance would give, and whether it has imagery."""
    # Where strong features of both coincide, a high correlation is to be expected by chance.
    expected = correlate_within((template**2).sum(axis=0)[None], ground.energy[None])
    surface = correlate_within(template, ground.values) / np.sqrt(np.maximum(expected, 1e-6))
    middle = len(expected) // 2
    return surface, expected > 0.2 * expected[middle, middle]
