"""The missions that Litchi's hub saves as CSV."""

from mapprep.area.plan import AreaError, FlightPlan
from mapprep.onboard.frames.csv_table import ANY, Table, find_table

_UNITS_M = {"altitude_m": 1.0, "altitude_ft": 0.3048}
_ABOVE_GROUND = 1  # an `altitudemode`; 0 counts from the take-off point


def litchi_table(text: str) -> Table | None:
    return find_table(
        text, "", lambda names: {"latitude", "longitude"} <= set(names) and bool(_UNITS_M.keys() & names)
    )


def read_litchi(table: Table) -> FlightPlan:
    """The file does not say where the aircraft takes off, so the first waypoint stands for that."""
    altitude, plan, stops = next(name for name in _UNITS_M if name in table.columns), FlightPlan(), []
    ranges = {"latitude": (-90.0, 90.0), "longitude": (-180.0, 180.0), altitude: (-3e3, 7e4)}
    for row in table.rows(ranges | {"altitudemode": ANY, "speed_m_s": ANY}):
        lat_deg, lon_deg, height, mode, speed_mps = row.numbers.values()
        if lat_deg is None or lon_deg is None or height is None:
            raise AreaError(f"{row.place} lacks its latitude, longitude or altitude. Complete or remove it.")
        stops.append((lon_deg, lat_deg, height * _UNITS_M[altitude]))
        plan.speeds_mps.append(speed_mps or 0)
        plan.is_above_takeoff |= mode != _ABOVE_GROUND
    plan.add_round_trip(stops)
    return plan
