"""What a user can say about sources that the sources do not say themselves."""

import calendar
import math
import re
from dataclasses import dataclass
from datetime import date
from pathlib import Path

from mapprep.onboard.errors import UsageError


@dataclass(frozen=True)
class SourceOptions:
    crs: str | None = None
    """For files and control points that have no CRS of their own."""
    control_points: Path | None = None
    """A table that places one plain picture."""
    bands: str | None = None
    """Band numbers from 1: red, green and blue ("3,2,1"), or one for grey."""
    date: str | None = None
    """A year, month, day or FROM/TO range: chooses in a catalogue, and is recorded for other sources."""
    layer: str | None = None
    """The WMS or WMTS layer, STAC collection or GeoPackage table, where there are several."""
    licence: str | None = None
    attribution: str | None = None
    accuracy_m: float | None = None
    """Horizontal accuracy of the imagery's georeferencing."""
    cache_dir: Path | None = None
    """Where downloads are kept; the user's cache folder by default."""
    gsd_m: float = 0.3
    """The finest pixel that will be read. Services are not asked for more detail than this needs."""
    renew_before_s: float = 0.0
    """What was downloaded before this Unix time is asked for again, even if it is not a day old."""

    def __post_init__(self) -> None:
        for option, metres in (("--accuracy", self.accuracy_m), ("--gsd", self.gsd_m)):
            if metres is not None and not 0 < metres < math.inf:
                raise UsageError(f"{option} must be a positive number of metres, not {metres}.")
        if self.date:
            parse_dates(self.date)


def parse_dates(text: str) -> tuple[str, str]:
    """The first and last day that --date stands for, in ISO form."""
    ends = [re.fullmatch(r"(\d{4})(?:-(\d\d?)(?:-(\d\d?))?)?", end.strip()) for end in text.split("/")]
    try:
        if len(ends) <= 2 and (start := ends[0]) and (stop := ends[-1]):
            first = date(*(int(part or 1) for part in start.groups()))
            year, month = int(stop[1]), int(stop[2] or 12)
            last = date(year, month, int(stop[3] or calendar.monthrange(year, month)[1]))
            if first <= last:
                return first.isoformat(), last.isoformat()
    except ValueError:
        pass
    raise UsageError(f"--date {text!r}: write 2021, 2021-06, 2021-06-30, or a range such as 2019/2021.")
