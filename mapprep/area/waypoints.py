"""The plain-text missions and fences of Mission Planner and MAVProxy (`QGC WPL 110`)."""

import math
import re

from mapprep.area.mavlink import SEA_LEVEL_FRAME, WAYPOINT, MissionItem, plan_of_mission
from mapprep.area.plan import AreaError, Plan

HEADER = re.compile(r"^\W*QGC\W+WPL\W+1[12]0\b.*$", re.IGNORECASE | re.MULTILINE)
_COLUMNS = 12


def read_waypoints(text: str) -> Plan:
    items = [
        _item(line, number)
        for number, line in enumerate(text.splitlines(), start=1)
        if line.strip(' \t,;"') and not line.lstrip(' \t"').startswith("#") and not HEADER.match(line)
    ]
    # Mission Planner's first row is home, above sea level; other programs start with a real item.
    if len(items) > 1 and (items[0].number, items[0].command, items[0].frame) == (
        0,
        WAYPOINT,
        SEA_LEVEL_FRAME,
    ):
        return plan_of_mission(items[1:], home=items[0])
    return plan_of_mission(items, home=None)


def _item(line: str, line_number: int) -> MissionItem:
    cells = re.findall(r'[^\s;"]+', line)
    if len(cells) != _COLUMNS or cells[0].endswith(","):  # commas part the columns, or else mark decimals
        cells = re.findall(r'[^\s;",]+', line)
    try:
        values = [float(cell.replace(",", ".").replace("\N{MINUS SIGN}", "-")) for cell in cells]
        values = [0.0 if math.isnan(value) else value for value in values]  # NaN means "leave as it is"
        number, _, frame, command, *parameters, lat_deg, lon_deg, altitude_m, _ = values
        if len(values) == _COLUMNS and all(map(math.isfinite, values)):
            return MissionItem(
                int(command), int(frame), lat_deg, lon_deg, altitude_m, tuple(parameters), int(number)
            )
    except ValueError:
        pass
    raise AreaError(
        f"line {line_number} is not {_COLUMNS} numbers (index, current, frame, command, four parameters, "
        "latitude, longitude, altitude, continue). Correct it, or save the mission again."
    )
