"""The plain-text missions, fences (`QGC WPL 110`) and polygons of Mission Planner and MAVProxy."""

import re

from mapprep.area.mavlink import SEA_LEVEL_FRAME, WAYPOINT, MissionItem, plan_of_mission
from mapprep.area.plan import AreaError, FlightPlan, polygon_of
from mapprep.onboard.frames.csv_table import ANY, Range, Table, is_comment

HEADER = re.compile(r"^\W*QGC\W+WPL\W+1[12]0\b.*$", re.IGNORECASE | re.MULTILINE)
POLYGON_HEADER = re.compile(r"\W*#saved by (Mission|APM) ?Planner", re.IGNORECASE)

_MISSING = re.compile(r"#|(n/?a|null|none|-)$", re.IGNORECASE)
_POSITION = {"latitude": (-90.0, 90.0), "longitude": (-180.0, 180.0)}
_ITEM = dict.fromkeys(("index", "current", "frame", "command", *(f"parameter {n}" for n in "1234")), ANY)
_ITEM |= {"latitude": ANY, "longitude": ANY, "altitude": (-1e4, 1e5), "continue": ANY}


def read_polygon(text: str) -> FlightPlan:
    return FlightPlan(
        ground=[polygon_of([(lon_deg, lat_deg) for lat_deg, lon_deg in _rows(text, _POSITION)])]
    )


def read_waypoints(text: str) -> FlightPlan:
    items = [
        MissionItem(int(command), int(frame), lat_deg, lon_deg, altitude_m, tuple(parameters), int(number))
        for number, _, frame, command, *parameters, lat_deg, lon_deg, altitude_m, _ in _rows(text, _ITEM)
    ]
    # Mission Planner's first row is home, above sea level; other programs start with a real item.
    if len(items) > 1 and (items[0].number, items[0].command, items[0].frame) == (
        0,
        WAYPOINT,
        SEA_LEVEL_FRAME,
    ):
        return plan_of_mission(items[1:], home=items[0])
    return plan_of_mission(items, home=None)


def _rows(text: str, ranges: dict[str, Range]) -> list[list[float]]:
    """The lines have no header. NaN means "leave as it is", and is read as zero."""
    table = Table("", list(ranges), {}, "\t")
    for number, line in enumerate(text.splitlines(), start=1):
        if not line.strip(' \t,;"') or is_comment(line) or HEADER.match(line):
            continue
        cells = re.findall(r'[^\s;"]+', line)
        if len(cells) != len(ranges) or cells[0].endswith(
            ","
        ):  # commas part the columns, or else mark decimals
            cells = re.findall(r'[^\s;",]+', line)
        if len(cells) != len(ranges) or any(map(_MISSING.match, cells)):
            raise AreaError(
                f"line {number} is not {len(ranges)} numbers ({', '.join(ranges)}). "
                "Correct it, or save the file again."
            )
        table.lines[number] = cells
    return [[value or 0.0 for value in row.numbers.values()] for row in table.rows(ranges)]
