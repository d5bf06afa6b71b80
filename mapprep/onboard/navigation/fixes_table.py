"""The fixes table: a row for every frame."""

import csv
import math
import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from ..drafts import check_writable, draft_of
from ..errors import UsageError
from ..frames.frame import Frame
from .fix import Carried, Fix, NoFix

_FIRST_COLUMNS = (  # every release's table starts with these
    *("file", "status", "lat", "lon", "sigma_m", "centre_lat", "centre_lon"),
    *("heading_deg", "height_m", "inliers", "time_ms", "reason"),
)
COLUMNS = (
    *_FIRST_COLUMNS,
    *("pitch_deg", "roll_deg", "cov_east_m2", "cov_north_m2", "cov_east_north_m2"),
    *("height_sigma_m", "accuracy_m"),
    *("confirmed_by", "carried_lat", "carried_lon", "carried_sigma_m", "carried_s"),
    "disputed",
)
_OTHER_FORMATS = frozenset({".geojson", ".json", ".kml", ".kmz", ".gpx", ".shp", ".gpkg", ".xlsx", ".html"})
_HEADER_START = ",".join(_FIRST_COLUMNS)
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n", " ")


@dataclass(frozen=True)
class LocatedFrame:
    frame: Frame
    result: Fix | Carried | NoFix
    time_ms: float  # reading the picture and matching it
    is_disputed: bool = False  # GNSS says otherwise, and has not been shown to be wrong

    @property
    def reason(self) -> str | None:
        """Why there is no fix."""
        return None if isinstance(self.result, Fix) else self.result.reason


def check_fixes_path(path: Path, inputs: Iterable[Path] = ()) -> None:
    """Refuse a path whose use would lose anything but an earlier fixes table."""
    if path.suffix.lower() in _OTHER_FORMATS:
        raise UsageError(
            f"{path} would be a CSV table. Only `mapprep locate` writes others: .geojson, .kml, .kmz or .gpx."
        )
    target = path.resolve()
    for source in inputs:
        if target.is_relative_to(os.path.realpath(source)):
            raise UsageError(
                f"The fixes table {path} would overwrite or alter {source}. Choose another path."
            )
    if target.exists() and not (target.is_file() and _is_empty_or_fixes_table(target)):
        raise UsageError(
            f"{path} exists and is not a fixes table, or has additions that would be lost. "
            "Choose another path, or remove it first."
        )
    check_writable(path)


def write_fixes_table(located: Iterable[LocatedFrame], path: Path | str) -> None:
    """The file appears whole or not at all."""
    check_fixes_path(Path(path))
    with (
        draft_of(Path(path)) as draft,
        draft.open("x", newline="", encoding="utf-8", errors="backslashreplace") as file,
    ):
        writer = csv.DictWriter(file, COLUMNS)
        writer.writeheader()
        writer.writerows(map(fixes_row, located))


def _is_empty_or_fixes_table(path: Path) -> bool:
    with path.open(newline="", encoding="utf-8", errors="replace") as file:
        if (start := file.read(len(_HEADER_START))) != _HEADER_START:
            return not start
        file.seek(0)
        try:
            header = next(rows := csv.reader(file))
            return set(header) <= set(COLUMNS) and all(
                len(row) == len(header) and row[1] in ("fix", "no_fix") for row in rows if row
            )
        except csv.Error:
            return False


def fixes_row(located: LocatedFrame) -> dict[str, str]:
    # "./" stops a spreadsheet from running the name as a formula, and still names the same file.
    row = {"file": _as_text(located.frame.name, "./"), "time_ms": f"{located.time_ms:.0f}"}
    fix = located.result
    if isinstance(fix, Carried):
        row |= {"carried_lat": f"{fix.lat_deg:.8f}", "carried_lon": f"{fix.lon_deg:.8f}"}
        row |= {"carried_sigma_m": _number(fix.sigma_m), "carried_s": _number(fix.age_s)}
    if not isinstance(fix, Fix):
        return row | {"status": "no_fix", "reason": _as_text(located.reason or "", "'")}
    (east_m2, east_north_m2), (_, north_m2) = fix.covariance_m2
    return row | {
        "status": "fix",
        "lat": f"{fix.lat_deg:.8f}",
        "lon": f"{fix.lon_deg:.8f}",
        "sigma_m": f"{fix.sigma_m:.2f}",
        "centre_lat": f"{fix.centre_lat_deg:.8f}",
        "centre_lon": f"{fix.centre_lon_deg:.8f}",
        "heading_deg": f"{round(fix.heading_deg, 2) % 360:.2f}",
        "height_m": _number(fix.height_m),
        "inliers": str(fix.inliers),
        "pitch_deg": _number(fix.pitch_deg),
        "roll_deg": _number(fix.roll_deg),
        "cov_east_m2": _number(east_m2, 4),
        "cov_north_m2": _number(north_m2, 4),
        "cov_east_north_m2": _number(east_north_m2, 4),
        "height_sigma_m": _number(fix.height_sigma_m),
        "accuracy_m": _number(fix.accuracy_m),
        "confirmed_by": fix.confirmed_by,
        "disputed": "yes" if located.is_disputed else "",
    }


def _number(value: float | None, decimals: int = 2) -> str:
    return "" if value is None or math.isnan(value) else f"{value:z.{decimals}f}"


def _as_text(text: str, guard: str) -> str:
    return guard + text if text.startswith(_FORMULA_STARTS) else text
