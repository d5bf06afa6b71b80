"""Reading a table of control points, as people, spreadsheets and QGIS save it."""

import csv
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from pyproj import CRS
from pyproj.exceptions import CRSError

from mapprep.sources import lonlat
from mapprep.sources.errors import SourceError
from mapprep.sources.files import read_text
from mapprep.sources.polynomial import ControlPoints

MAX_TITLE_LINES = 20

Names = tuple[str, str]
_QGIS_PIXELS: list[Names] = [("sourcex", "sourcey"), ("pixelx", "pixely")]
_PIXELS: list[Names] = [("col", "row"), ("column", "row"), ("xpx", "ypx"), ("px", "py"), ("pixel", "line")]
_DEGREES: list[Names] = [("lon", "lat"), ("longitude", "latitude"), ("long", "lat"), ("lng", "lat")]
_PROJECTED: list[Names] = [("easting", "northing"), ("east", "north"), ("mapx", "mapy")]
_EITHER: list[Names] = [("x", "y")]
_NUMBER = re.compile(r"[-+]?(\d+([.,]\d*)?|[.,]\d+)(e[-+]?\d+)?", re.IGNORECASE)
_MAYBE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")


@dataclass(frozen=True)
class ControlTable:
    points: ControlPoints
    line_numbers: tuple[int, ...]


@dataclass(frozen=True)
class _Header:
    line_index: int
    delimiter: str
    columns: list[str]
    pixels: Names
    places: Names


def read_control_table(path: Path, crs_option: str | None) -> ControlTable:
    if not path.is_file():
        raise SourceError(f"The control points {path} do not exist. Check the path.")
    lines = read_text(path).splitlines()
    header = _find_header(lines, path)
    wanted = (*header.pixels, *header.places)
    if twice := [name for name in wanted if header.columns.count(name) > 1]:
        raise SourceError(f"{path} has two columns named {twice[0]!r}. Remove one.")
    rows = {}
    for number, line in enumerate(lines[header.line_index + 1 :], header.line_index + 2):
        cells = _cells(line, header.delimiter)
        row = dict(zip(header.columns, cells, strict=False))
        is_header = [_column_name(cell) for cell in cells] == header.columns
        if not any(cells) or is_header or line.startswith("#") or row.get("enable") == "0":
            continue
        if any(cells[len(header.columns) :]):
            raise SourceError(
                f"{path}, line {number} has more cells than the header. Write decimals with a point, and put "
                f"quotes around any text that contains {header.delimiter!r}."
            )
        rows[number] = {name: row.get(name, "") for name in wanted}
        if line.count('"') % 2 and not all(rows[number].values()):
            raise SourceError(f"{path}, line {number}: a quoted text does not end on its line. Shorten it.")
    sure = (text for row in rows.values() for text in row.values() if not _MAYBE_THOUSANDS.fullmatch(text))
    marks = set("".join(sure)) & {".", ","} or ({"."} if header.delimiter != ";" else set())
    values = np.array(
        [
            _number(text, marks, f"{path}, line {number}, column {name}")
            for number, row in rows.items()
            for name, text in row.items()
        ]
    ).reshape(-1, 4)
    pixels, places = values[:, :2], values[:, 2:]
    if header.pixels in _QGIS_PIXELS and (pixels[:, 1] <= 0).all():
        pixels = pixels * (1, -1)
    crs = _crs(lines[: header.line_index], header.places, crs_option, path)
    if crs.is_geographic and (is_beyond := (np.abs(places) > (360, 90)).any(axis=1)).any():
        raise SourceError(
            f"{path}, line {list(rows)[is_beyond.argmax()]} is not a place on Earth. "
            "Are latitude and longitude swapped? "
            "For metres, name the columns easting and northing, and give --crs."
        )
    return ControlTable(ControlPoints(crs, pixels, places), tuple(rows))


def _cells(line: str, delimiter: str) -> list[str]:
    row = next(
        csv.reader([line.strip(" ")[: csv.field_size_limit()]], delimiter=delimiter, skipinitialspace=True),
        [],
    )
    return [cell.strip() for cell in row]


def _column_name(cell: str) -> str:
    return re.sub(r"\(.*\)|_(deg|m)$|[\W_]", "", cell.lower())


def _find_header(lines: list[str], path: Path) -> _Header:
    for index, line in enumerate(lines[:MAX_TITLE_LINES]):
        for delimiter in ",;\t| ":
            columns = [_column_name(cell) for cell in _cells(line, delimiter)]
            present = [names for names in _PIXELS + _QGIS_PIXELS + _EITHER if set(names) <= set(columns)]
            pixels = present[0] if present else None
            choices = (n for n in _DEGREES + _PROJECTED + _EITHER if n != pixels and set(n) <= set(columns))
            if pixels and (places := next(choices, None)):
                return _Header(index, delimiter, columns, pixels, places)
    raise SourceError(
        f"{path} has no header that says which column is which. Start it with col,row,lon,lat "
        "or, with --crs, col,row,easting,northing."
    )


def _number(written: str, decimal_marks: set[str], place: str) -> float:
    text = written.replace("\N{MINUS SIGN}", "-").removesuffix("\N{DEGREE SIGN}")
    if not _NUMBER.fullmatch(text):
        raise SourceError(f"{place}: {written!r} is not a plain number. Write one such as 1234.5.")
    if _MAYBE_THOUSANDS.fullmatch(text) and decimal_marks != {text[-4]}:
        raise SourceError(f"{place}: {written!r} could mark thousands or decimals. Remove thousands marks.")
    return float(text.replace(",", "."))


def _crs(title_lines: list[str], columns: Names, crs_option: str | None, path: Path) -> CRS:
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
