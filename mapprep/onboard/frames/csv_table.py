"""The one reader of tables of names and numbers, as people and spreadsheets save them."""

import csv
import io
import json
import logging
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from itertools import islice, product
from pathlib import Path

from ..errors import MapprepError

MAX_TABLE_BYTES = 100_000_000
MAX_TABLE_LINES = 500_000  # 14 hours at ten frames a second
ANY = -1e300, 1e300

_MAX_TITLE_LINES = 20
_UNKNOWN = frozenset({"", "-", "na", "n/a", "#n/a", "nan", "null", "none"})
_DECIMAL = re.compile(r"[-+]?(\d+([.,]\d*)?|[.,]\d+)(e[-+]?\d+)?", re.IGNORECASE)
_MAYBE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}([.,])\d{3}")
_log = logging.getLogger(__name__)

Range = tuple[float, float]


class TableError(MapprepError):
    """It names the line, and the column if there is one."""


@dataclass(frozen=True)
class TableForm:
    name: str  # as in "A frames table starts with ..."
    example_header: str
    key: str  # the column that every such table has, by which its header is found
    ranges: Mapping[str, Range]  # of the columns that hold numbers


@dataclass(frozen=True, slots=True)
class Row:
    place: str  # the file and line, for messages
    file: str  # the `file` column, with forward slashes; "" if it is blank or absent
    numbers: dict[str, float | None]  # for each of the form's ranges; None if blank or absent


@dataclass(frozen=True)
class Table:
    source: str  # what messages call it; "" if the caller adds that
    columns: list[str]
    lines: dict[int, list[str]]  # the cells of each row, by its line's number
    delimiter: str
    titles: tuple[str, ...] = ()  # the lines above the header

    def place(self, number: int) -> str:
        return _place(self.source, number)

    def cell(self, number: int, column: str) -> str:
        return dict(zip(self.columns, self.lines[number], strict=False)).get(column, "")

    def rows(self, ranges: Mapping[str, Range]) -> list[Row]:
        """Refuses any number that could be read in two ways."""
        if twice := [name for name in ("file", *ranges) if self.columns.count(name) > 1]:
            raise TableError(f"{self.source or 'it'} has two columns named {twice[0]!r}. Remove one.")
        indexes = {name: self.columns.index(name) for name in ranges if name in self.columns}
        marks = {
            mark
            for cells, (name, index) in product(self.lines.values(), indexes.items())
            if index < len(cells)
            for mark in _sure_decimal_mark(cells[index], ranges[name])
        }
        usual = None if self.delimiter == ";" else "."  # semicolons mostly go with decimal commas
        mark, rows = usual if not marks else marks.pop() if len(marks) == 1 else None, []
        for number, cells in self.lines.items():
            place, numbers = self.place(number), dict[str, float | None].fromkeys(ranges)
            for name, index in indexes.items():
                if index < len(cells):
                    numbers[name] = _number(cells[index], ranges[name], mark, f"{place}, column {name}")
            rows.append(Row(place, self.cell(number, "file").replace("\\", "/"), numbers))
        return rows


def open_table(path: Path, form: TableForm) -> Table:
    if not (table := find_table(_text(path), str(path), lambda columns: form.key in columns)):
        raise TableError(
            f"{path} has no column named {form.key!r}. "
            f"A {form.name} starts with a header such as: {form.example_header}"
        )
    return table


def read_table(path: Path, form: TableForm) -> list[Row]:
    table, known = open_table(path, form), ("file", *form.ranges)
    if ignored := [name for name in table.columns if name and name not in known]:
        _log.warning("%s: ignoring %s. The columns are %s.", path, ", ".join(ignored), ", ".join(known))
    return table.rows(form.ranges)


def column_name(cell: str) -> str:
    return "_".join(re.findall(r"[^\W_]+", cell.lower()))


def find_table(
    text: str,
    source: str,
    is_header: Callable[[list[str]], bool],
    name_of: Callable[[str], str] = column_name,
    is_typed: bool = False,
) -> Table | None:
    """None if no line near the top is a header. One that `is_typed` may have # comments, and no commas."""
    if max(text.count("\n"), text.count("\r")) > MAX_TABLE_LINES:
        raise TableError(f"{source or 'it'} has more than {MAX_TABLE_LINES:,} lines. Split the table.")
    lines = ["\n" if line.startswith("```") else line for line in io.StringIO(text, newline="")]
    tops = [(line, _delimiter_of(line, is_typed)) for line in lines[:_MAX_TITLE_LINES]]
    headers = (n for n, (line, mark) in enumerate(tops) if is_header([*map(name_of, line.split(mark))]))
    if (skipped := next(headers, None)) is None:
        return None
    delimiter = tops[skipped][1]
    body = (line.strip(" ") for line in islice(lines, skipped, None))
    if is_typed:
        body = ("\n" if number and is_comment(line) else line for number, line in enumerate(body))
    numbered = _cells(body, delimiter, source, skipped)
    columns = [name_of(cell) for cell in next(iter(numbered))[1]]
    if not is_header(columns):
        raise TableError(f"{source or 'it'} has unbalanced quotes in its header. Close or remove them.")
    while not columns[-1]:
        columns.pop()
    numbered_points = (n for n, line in enumerate(lines[skipped:], skipped + 1) if re.match(r'"?#\d', line))
    if is_typed and is_header(columns[1:]) and (number := next(numbered_points, 0)):
        raise TableError(
            f"{_place(source, number)} may be a comment or a named row. Remove its #, or the line."
        )
    table = Table(source, columns, {}, delimiter, tuple(lines[:skipped]))
    for number, cells in numbered:
        if any(cells[len(columns) :]):
            raise TableError(
                f"{table.place(number)} has {len(cells)} cells but the header has {len(columns)}. "
                f"Write decimals with a point, and put quotes around any text that contains {delimiter!r}."
            )
        is_header_again = (
            name_of(cells[0]) == columns[0] and [*map(name_of, cells)][: len(columns)] == columns
        )
        if not is_header_again:
            table.lines[number] = cells
        # An open quote swallows the rows after it.
        is_open = any("\n" in cell and cell.count(delimiter) >= len(columns) - 1 for cell in cells)
        if is_open or "\n" in dict(zip(columns, cells, strict=False)).get("file", ""):
            raise TableError(
                f"{table.place(number)}: a quoted text runs over several lines. Close its quotes."
            )
    return table


def _delimiter_of(line: str, is_typed: bool) -> str:
    return " " if is_typed and not re.search("[,;\t|]", line) else max(",;\t|", key=line.count)


def is_comment(line: str) -> bool:
    """A spreadsheet writes a failed cell as #REF! or #####, and the rest of its row as usual."""
    start, *others = re.split(r"""[\s,;|"]+""", line.strip(' \t\r\n"'))
    is_row = len(start) > 1 and sum(map(_is_value, others)) >= min(3, len(others) or 1)
    return start.startswith("#") and not (is_row and not _DECIMAL.fullmatch(start[1:]))


def _is_value(word: str) -> bool:
    return bool(_DECIMAL.fullmatch(word)) or word.startswith("#")


def _cells(
    lines: Iterable[str], delimiter: str, source: str, skipped: int
) -> Iterable[tuple[int, list[str]]]:
    """Of each row that is not empty, with the number of its line."""
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    try:
        for raw_cells in reader:
            if any(cells := [cell.strip() for cell in raw_cells]):
                yield skipped + reader.line_num, cells
    except csv.Error as error:
        raise TableError(f"{_place(source, skipped + reader.line_num)} is not valid CSV: {error}.") from error


def _place(source: str, number: int) -> str:
    return f"{source}, line {number}" if source else f"line {number}"


def _text(path: Path) -> str:
    if path.stat().st_size > MAX_TABLE_BYTES:
        raise TableError(f"{path} is larger than {MAX_TABLE_BYTES // 10**6} MB. Split the table.")
    data = path.read_bytes()
    try:
        # A log that was being written when the power went ends in zeros.
        text = data.decode(json.detect_encoding(data)).rstrip("\0")
    except UnicodeDecodeError as error:
        raise TableError(f"{path} is not Unicode text. Save it as CSV UTF-8.") from error
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise TableError(f"{path}, line {line} holds zero bytes, so it is damaged. Remove that line.")
    return text


def _sure_decimal_mark(text: str, limits: Range) -> set[str]:
    """The cell's point or comma, if it cannot be a thousands separator."""
    is_sure = _DECIMAL.fullmatch(text) and not _could_be_thousands(text, limits)
    return set(text) & {".", ","} if is_sure else set()


def _could_be_thousands(text: str, limits: Range) -> bool:
    return (
        bool(_MAYBE_THOUSANDS.fullmatch(text)) and limits[0] <= float(re.sub("[.,]", "", text)) <= limits[1]
    )


def _number(written: str, limits: Range, decimal_mark: str | None, place: str) -> float | None:
    text = written.replace("\N{MINUS SIGN}", "-").removesuffix("\N{DEGREE SIGN}")
    if text.lower() in _UNKNOWN:
        return None
    if not _DECIMAL.fullmatch(text):
        raise TableError(f"{place}: {written!r} is not a plain number. Write one such as 1234.5, or nothing.")
    if _could_be_thousands(text, limits) and text[-4] != decimal_mark:
        raise TableError(
            f"{place}: {written!r} could have a decimal mark or a thousands separator. "
            "Write numbers without thousands separators, and with one kind of decimal mark."
        )
    number, (low, high) = float(text.replace(",", ".")), limits
    if not low <= number <= high:
        swapped = " Are latitude and longitude swapped?" if place.endswith("lat") else ""
        raise TableError(
            f"{place}: {written} is not between {low:.12g} and {high:.12g}. "
            f"Correct it, or leave it blank if it is unknown.{swapped}"
        )
    return number
