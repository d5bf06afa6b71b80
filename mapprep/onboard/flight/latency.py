"""The camera's latency, from a flight log: in a turn, an old picture's heading trails the autopilot's."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..errors import MapprepError
from ..frames.csv_table import ANY, TableForm, open_table
from ..frames.reading import FOLDER_TABLE
from .log import LATENCY_TABLE

_TRIED_S = np.arange(-0.7, 0.705, 0.005)
_SPAN_S = 1.0  # turns over so long are compared, so that the compass's own error drops out
_MOST_GAP_S = 0.6
_OUTLIER_DEG = 2.0
_MOST_SIGMA_S = 0.03
_LEAST_PAIRS = 20
_HEADINGS = TableForm(
    "flight log's table", "file,time_s,heading_deg", "file", {"time_s": ANY, "heading_deg": ANY}
)
_LATENCY = TableForm("table of the latency", "latency_s", "latency_s", {"latency_s": (0, 10)})


@dataclass(frozen=True)
class Latency:
    flown_s: float | None  # the --latency of that flight, if its log says
    missed_s: float  # the frames were so much older than that
    sigma_s: float


def estimate_latency(folder: Path) -> Latency:
    frames, fixes = (open_table(folder / name, _HEADINGS) for name in (FOLDER_TABLE, "fixes.csv"))
    hinted = {
        row.file: row.numbers for row in frames.rows(_HEADINGS.ranges) if None not in row.numbers.values()
    }
    seen = [
        (hinted[row.file]["time_s"], row.numbers["heading_deg"])
        for line, row in zip(fixes.lines, fixes.rows(_HEADINGS.ranges), strict=True)
        if fixes.cell(line, "status") == "fix" and row.file in hinted
    ]
    too_little = MapprepError(
        f"{folder} does not show the latency. That takes map fixes in a few turns, with a camera that turns "
        "with the aircraft."
    )
    if len(seen) < _LEAST_PAIRS:
        raise too_little
    times_s, hints_deg = np.array([(row["time_s"], row["heading_deg"]) for row in hinted.values()], float).T
    seen_s, seen_deg = np.array(seen, float).T
    hints_deg, later = np.unwrap(hints_deg, period=360), np.searchsorted(seen_s, seen_s + _SPAN_S)
    earlier = np.flatnonzero(np.append(seen_s, np.inf)[later] - seen_s < _SPAN_S + _MOST_GAP_S)
    if len(earlier) < _LEAST_PAIRS:
        raise too_little

    differences_deg = seen_deg - np.interp(seen_s - _TRIED_S[:, None], times_s, hints_deg)
    misses_deg = (differences_deg[:, later[earlier]] - differences_deg[:, earlier] + 180) % 360 - 180
    best = int(np.log1p((misses_deg / _OUTLIER_DEG) ** 2).sum(axis=1).argmin())
    slopes_dps = np.gradient(misses_deg, _TRIED_S, axis=0)[best]
    # Pairs that overlap are not independent, and the misses in turns are the ones that count.
    overlap = np.mean(later[earlier] - earlier)
    pulls = slopes_dps * np.hypot(np.clip(misses_deg[best], -_OUTLIER_DEG, _OUTLIER_DEG), 0.1)
    sigma_s = np.sqrt(overlap * np.sum(pulls**2)) / (np.sum(slopes_dps**2) + 1e-9)
    if not 0 < sigma_s < _MOST_SIGMA_S or best in (0, len(_TRIED_S) - 1):
        raise too_little
    path = folder / LATENCY_TABLE
    flown = open_table(path, _LATENCY).rows(_LATENCY.ranges) if path.exists() else []
    return Latency(flown[0].numbers["latency_s"] if flown else None, float(_TRIED_S[best]), float(sigma_s))
