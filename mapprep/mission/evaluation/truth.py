"""Where each frame was really taken: from a table, or from what the aircraft recorded with it."""

import math
import posixpath
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mapprep.onboard.errors import MapprepError
from mapprep.onboard.frames import Frame
from mapprep.onboard.frames.csv_table import Row, TableForm, read_table
from mapprep.onboard.store.plane import LatLon

_FORM = TableForm(
    "truth table",
    "file,lat,lon",
    key="lat",
    ranges={"lat": (-90, 90), "lon": (-180, 180), "tolerance_m": (0.01, 100_000), "time_s": (-1e11, 1e11)},
)
_LONGEST_INTERVAL_S = 2.0  # between two rows of a log; a turn would bend a longer one


@dataclass(frozen=True)
class Truth:
    lon_lat_deg: tuple[float, float] | None  # None: the frame is known to lie nowhere on the map
    tolerance_m: float | None = None

    @classmethod
    def at(cls, place: LatLon) -> "Truth":
        lat_deg, lon_deg = place
        return cls((lon_deg, lat_deg))

    @property
    def lat_lon_deg(self) -> LatLon | None:
        return self.lon_lat_deg and (self.lon_lat_deg[1], self.lon_lat_deg[0])


def truth_of(frames: Sequence[Frame], table: Path | None) -> list[Truth | None]:
    """One for each frame; None where it is not known."""
    if table is None:
        truths = [Truth.at(place) if (place := frame.gnss_lat_lon_deg) else None for frame in frames]
        if not any(truths):
            raise MapprepError(
                "No frame has a GPS position of its own, and one that --geotag wrote does not count. "
                "Give the true positions with --truth or --autopilot-log."
            )
        return truths
    rows = read_table(table, _FORM)
    if not any(row.numbers["lat"] is not None or row.file for row in rows):
        raise MapprepError(f"{table} holds no positions. Add a row for each frame under the header.")
    for row in rows:
        if (row.numbers["lat"] is None) != (row.numbers["lon"] is None):
            raise MapprepError(
                f"{row.place} has only one of lat and lon. Give both, in columns of those names."
            )
    if any(row.file for row in rows):
        truths, example = (
            _by_name(frames, rows),
            f"the first frame is {frames[0].name}, the first row {rows[0].file}",
        )
    elif any(row.numbers["time_s"] is not None for row in rows):
        truths, example = _by_time(frames, rows), "its time_s must be on the frames' clock, at most 2 s apart"
    else:
        raise MapprepError(
            f"{table} has neither a file nor a time_s column, to say which frame a row is for."
        )
    if not any(truths):
        raise MapprepError(f"No row of {table} belongs to any of the frames: {example}.")
    return truths


def _truth(row: Row) -> Truth | None:
    lon_deg, lat_deg = row.numbers["lon"], row.numbers["lat"]
    if lon_deg == lat_deg == 0:  # what a receiver without a fix writes
        return None
    place = None if lon_deg is None or lat_deg is None else (lon_deg, lat_deg)
    return Truth(place, row.numbers["tolerance_m"])


def _by_name(frames: Sequence[Frame], rows: Sequence[Row]) -> list[Truth | None]:
    """A row and a frame go together if they have the same file name, and no others agree in more folders."""
    rows_named, claims = defaultdict(list), defaultdict(list)
    for row in rows:
        if not row.file:
            raise MapprepError(f"{row.place}, column file is blank. Name the frame or remove the row.")
        rows_named[_parts(row.file)[0]].append(row)
    for number, frame in enumerate(frames):
        parts = _parts(frame.name)
        agreement = [(_shared(parts, _parts(row.file)), row) for row in rows_named[parts[0]]]
        most = max((count for count, _ in agreement), default=0)
        best = [row for count, row in agreement if count == most]
        if len({_truth(row) for row in best}) > 1:
            raise MapprepError(
                f"{best[0].place} and {best[-1].place} could both be {frame.name}, and they differ."
            )
        if best:
            claims[best[0].place].append((most, number, best[0]))
    truths: list[Truth | None] = [None] * len(frames)
    for claim in claims.values():
        most = max(count for count, _, _ in claim)
        numbers, row = [number for count, number, _ in claim if count == most], claim[0][2]
        if len(names := sorted({frames[number].name for number in numbers})) > 1:
            raise MapprepError(
                f"{row.place} could be {names[0]} or {names[1]}. Write the folder in the file column."
            )
        for number in numbers:
            truths[number] = _truth(row)
    return truths


def _parts(name: str) -> list[str]:
    """The file first, then its folders outwards; in one case, as Windows and memory cards ignore it."""
    return posixpath.normpath(name.replace("\\", "/")).casefold().split("/")[::-1]


def _shared(first: list[str], second: list[str]) -> float:
    """A little more if they are the same throughout."""
    same = [one == other for one, other in zip(first, second, strict=False)]
    return [*same, False].index(False) + 0.5 * (first == second)


def _by_time(frames: Sequence[Frame], rows: Sequence[Row]) -> list[Truth | None]:
    log = sorted(
        (time_s, *truth.lon_lat_deg, truth.tolerance_m or math.nan)
        for row in rows
        if (time_s := row.numbers["time_s"]) is not None and (truth := _truth(row)) and truth.lon_lat_deg
    )
    if not log:
        return [None] * len(frames)
    times_s, lons_deg, lats_deg, tolerances_m = np.array(log).T
    lons_deg = np.unwrap(lons_deg, period=360)

    def at(time_s: float | None) -> Truth | None:
        if time_s is None or not times_s[0] <= time_s <= times_s[-1]:
            return None
        after = int(np.searchsorted(times_s, time_s))
        if times_s[after] != time_s and times_s[after] - times_s[after - 1] > _LONGEST_INTERVAL_S + 1e-6:
            return None
        lon_deg, lat_deg = (float(np.interp(time_s, times_s, values)) for values in (lons_deg, lats_deg))
        tolerance_m = None if np.isnan(tolerances_m[after]) else float(tolerances_m[after])
        return Truth((math.remainder(lon_deg, 360), lat_deg), tolerance_m)

    return [at(frame.time_s) for frame in frames]
