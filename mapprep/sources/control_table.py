"""Reading a table of control points, as people, spreadsheets and QGIS save it."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from pyproj import CRS
from pyproj.exceptions import CRSError

from mapprep.onboard.frames.csv_table import ANY, TableError, find_table
from mapprep.sources import lonlat
from mapprep.sources.errors import SourceError
from mapprep.sources.files import read_text
from mapprep.sources.polynomial import ControlPoints

Names = tuple[str, str]
_QGIS_PIXELS: list[Names] = [("sourcex", "sourcey"), ("pixelx", "pixely")]
_PIXELS: list[Names] = [("col", "row"), ("column", "row"), ("xpx", "ypx"), ("px", "py"), ("pixel", "line")]
_DEGREES: list[Names] = [("lon", "lat"), ("longitude", "latitude"), ("long", "lat"), ("lng", "lat")]
_PROJECTED: list[Names] = [("easting", "northing"), ("east", "north"), ("mapx", "mapy")]
_EITHER: list[Names] = [("x", "y")]


@dataclass(frozen=True)
class ControlTable:
    points: ControlPoints
    line_numbers: tuple[int, ...]


def read_control_table(path: Path, crs_option: str | None) -> ControlTable:
    if not path.is_file():
        raise SourceError(f"The control points {path} do not exist. Check the path.")
    try:
        table = find_table(
            read_text(path), str(path), lambda names: bool(_wanted(names)), _column_name, is_typed=True
        )
        if not (table and (wanted := _wanted(table.columns))):
            raise SourceError(
                f"{path} has no header that says which column is which. Start it with col,row,lon,lat "
                "or, with --crs, col,row,easting,northing."
            )
        enabled = {number: one for number, one in table.lines.items() if table.cell(number, "enable") != "0"}
        rows = replace(table, lines=enabled).rows(dict.fromkeys((*wanted[0], *wanted[1]), ANY))
    except TableError as error:
        raise SourceError(str(error)) from error
    for row in rows:
        if blank := [name for name, number in row.numbers.items() if number is None]:
            raise SourceError(f"{row.place}, column {blank[0]} is not a plain number. Write one like 1234.5.")
    values = np.array([list(row.numbers.values()) for row in rows], float).reshape(-1, 4)
    pixels, places = values[:, :2], values[:, 2:]
    if wanted[0] in _QGIS_PIXELS and (pixels[:, 1] <= 0).all():
        pixels = pixels * (1, -1)
    crs = _crs(table.titles, wanted[1], crs_option, path)
    if crs.is_geographic and (is_beyond := (np.abs(places) > (360, 90)).any(axis=1)).any():
        raise SourceError(
            f"{rows[is_beyond.argmax()].place} is not a place on Earth. "
            "Are latitude and longitude swapped? "
            "For metres, name the columns easting and northing, and give --crs."
        )
    return ControlTable(ControlPoints(crs, pixels, places), tuple(enabled))


def _column_name(cell: str) -> str:
    return re.sub(r"\(.*\)|_(deg|m)$|[\W_]", "", cell.strip().strip('"').lower())


def _wanted(columns: list[str]) -> tuple[Names, Names] | None:
    """The columns of the pixels and of the places, if it has both."""
    present = set(columns).issuperset
    pixels = next(filter(present, _PIXELS + _QGIS_PIXELS + _EITHER), None)
    places = next(
        (names for names in filter(present, _DEGREES + _PROJECTED + _EITHER) if names != pixels), None
    )
    return (pixels, places) if pixels and places else None


def _crs(title_lines: tuple[str, ...], columns: Names, crs_option: str | None, path: Path) -> CRS:
    stated = next((line[5:].strip() for line in title_lines if line.startswith("#CRS:")), None)
    try:
        crs = CRS.from_user_input(stated) if stated else None
    except CRSError:
        crs = None
    crs = crs or (lonlat.parse_crs_option(crs_option) if crs_option else None)
    if columns in _DEGREES:
        return crs if crs and crs.is_geographic else CRS.from_user_input(lonlat.WGS84)
    if crs is None:
        raise SourceError(f"{path} does not say what CRS {' and '.join(columns)} are in. Give it with --crs.")
    return crs
