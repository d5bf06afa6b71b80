"""The frames table."""

import re
from pathlib import Path

from ..errors import MapprepError
from .csv_table import Row, TableForm, read_table
from .frame import Frame, Hints, PositionPrior

TABLE_SUFFIXES = frozenset({".csv", ".tsv", ".txt"})
DEFAULT_PRIOR_RADIUS_M = 500.0
RANGES = {
    "time_s": (-1e11, 1e11),
    "height_m": (1, 20_000),
    "heading_deg": (-360, 360),
    "pitch_deg": (-180, 90),
    "roll_deg": (-90, 90),
    "hfov_deg": (1, 170),
    "prior_lat": (-90, 90),
    "prior_lon": (-180, 180),
    "prior_radius_m": (0.01, 1_000_000),
    "tilt_sigma_deg": (0.01, 90),
}

_FORM = TableForm("frames table", "file,height_m,heading_deg,pitch_deg,hfov_deg", "file", RANGES)


def read_frames_table(path: Path) -> list[Frame]:
    """One frame for each row, with the hints that the table itself gives."""
    if not (rows := read_table(path, _FORM)):
        raise MapprepError(f"{path} lists no frames: add a row for each picture under the header.")
    return [_frame(row, path.parent) for row in rows]


def _frame(row: Row, folder: Path) -> Frame:
    if not row.file:
        raise MapprepError(f"{row.place}, column file is blank. Name the picture or remove the row.")
    value = row.numbers
    lat_deg, lon_deg, heading_deg = value["prior_lat"], value["prior_lon"], value["heading_deg"]
    if (lat_deg is None) != (lon_deg is None):
        raise MapprepError(f"{row.place} has only one of prior_lat and prior_lon. Give both or neither.")
    radius_m = value["prior_radius_m"] or DEFAULT_PRIOR_RADIUS_M
    hints = Hints(
        height_m=value["height_m"],
        heading_deg=None if heading_deg is None else heading_deg % 360,
        pitch_deg=value["pitch_deg"],
        roll_deg=value["roll_deg"],
        hfov_deg=value["hfov_deg"],
        prior=None if lat_deg is None or lon_deg is None else PositionPrior(lat_deg, lon_deg, radius_m),
        tilt_sigma_deg=value["tilt_sigma_deg"],
    )
    named = re.fullmatch(r"(.*)#page=([1-9]\d{0,6})", row.file)
    file, page = (named[1], int(named[2]) - 1) if named else (row.file, 0)
    return Frame(row.file, folder / file, hints, value["time_s"], page=page)
