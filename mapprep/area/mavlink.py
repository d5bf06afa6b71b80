"""What a list of MAVLink mission items flies over, whichever file it came from."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import shapely

from mapprep.area.plan import Airspace, AreaError, FlightPlan, Stop, polygon_of
from mapprep.onboard.store.plane import LonLat

# Numbers from MAVLink's MAV_CMD and MAV_FRAME.
WAYPOINT = 16
FENCE_CORNER = 5001
FENCE_CIRCLE = 5003
RALLY_POINT = 5100
LOITER_TO_HEIGHT = 31
_RETURN_HOME = 20
_ORBIT = 34
_JUMP = 177
_CHANGE_SPEED, _AIR_OR_GROUND = 178, (0, 1)  # its other kinds are rates of climb
_SET_HOME = 179
_TAG, _JUMP_TO_TAG = 600, 601
_LOITERS = frozenset({17, 18, 19})  # without end, for some turns, for a time
_TAKE_OFF_OR_LAND = frozenset({21, 22, 84, 85})  # the last two are a VTOL's
_OTHER_WAYPOINTS = frozenset({36, 82, 94})  # arc, spline, payload place
_FLOWN_TO = _LOITERS | _TAKE_OFF_OR_LAND | _OTHER_WAYPOINTS | {WAYPOINT, LOITER_TO_HEIGHT, _ORBIT}
_RADIUS_PARAMETER = dict.fromkeys(_LOITERS, 2) | {LOITER_TO_HEIGHT: 1, _ORBIT: 0, FENCE_CIRCLE: 0}

SEA_LEVEL_FRAME = 0
ABOVE_HOME_FRAME = 3
_NO_POSITION_FRAME = 2
# Each has a twin for coordinates that are sent as integers.
_SEA_LEVEL_FRAMES = frozenset({SEA_LEVEL_FRAME, 5})
_TERRAIN_FRAMES = frozenset({10, 11})
_GLOBAL_FRAMES = _SEA_LEVEL_FRAMES | _TERRAIN_FRAMES | {ABOVE_HOME_FRAME, 6}


@dataclass(frozen=True)
class MissionItem:
    command: int
    frame: int = ABOVE_HOME_FRAME
    lat_deg: float = 0.0
    lon_deg: float = 0.0
    altitude_m: float = 0.0
    parameters: tuple[float, ...] = (0.0, 0.0, 0.0, 0.0)
    number: int | None = None  # what a jump calls it

    @property
    def position(self) -> LonLat | None:
        """Zeros mean "here" or "not set"."""
        if self.frame == _NO_POSITION_FRAME or self.lat_deg == self.lon_deg == 0:
            return None
        return self.lon_deg, self.lat_deg


def plan_of_mission(items: Sequence[MissionItem], home: MissionItem | None) -> FlightPlan:
    """From home through the items and back, with fences, loiter circles, jumps and rally points."""
    plan = FlightPlan()
    if home is not None and home.position is None:
        home = None
    stops: list[Stop] = [home.position] if home is not None and home.position else []
    jumps = []
    for item in items:
        if item.command == _RETURN_HOME and stops:
            stops.append(stops[0][:2])
        elif item.command in (_JUMP, _JUMP_TO_TAG) and stops and (target := _jump_target(items, item)):
            jumps.append([stops[-1], _stop(target, home)])
        elif item.command == _CHANGE_SPEED and item.parameters[0] in _AIR_OR_GROUND:
            plan.speeds_mps.append(item.parameters[1])
        elif item.command in _FLOWN_TO:
            plan.heights_m.append(_height_m(item, home))
            if item.position:
                stops.append(_stop(item, home))
                plan.is_above_takeoff |= abs(stops[-1][2]) > 0 and item.frame not in _TERRAIN_FRAMES
        if item.position and item.command in _RADIUS_PARAMETER:
            radius_m = abs(item.parameters[_RADIUS_PARAMETER[item.command]])
            plan.airspace.append(Airspace(shapely.Point(item.position), radius_m))
    fences = _fence_polygons([item for item in items if item.command == FENCE_CORNER])
    plan.airspace += map(Airspace, fences)
    plan.airspace += _diversions(items, [stop[:2] for stop in stops])
    if len(stops) > 1 or home is None or plan.airspace:  # a home position alone is an empty plan
        plan.add_round_trip(stops)
    for jump in jumps:
        plan.add_path(jump)
    if fences or any(item.command == FENCE_CIRCLE for item in items):
        plan.notes.append("The area covers the plan's inclusion fences.")
    return plan


def _stop(item: MissionItem, home: MissionItem | None) -> Stop:
    if item.frame not in _GLOBAL_FRAMES:
        raise AreaError(
            f"a waypoint is in local frame {item.frame}, which has no latitude and longitude. "
            "Save the mission with global coordinates."
        )
    return (
        item.lon_deg,
        item.lat_deg,
        math.nan if item.command in _TAKE_OFF_OR_LAND else _height_m(item, home),
    )


def _height_m(item: MissionItem, home: MissionItem | None) -> float:
    if item.frame not in _SEA_LEVEL_FRAMES:
        return item.altitude_m
    return item.altitude_m - home.altitude_m if home else math.nan


def _jump_target(items: Sequence[MissionItem], jump: MissionItem) -> MissionItem | None:
    tags = [item.parameters[0] if item.command == _TAG else None for item in items]
    numbers = tags if jump.command == _JUMP_TO_TAG else [item.number for item in items]
    if jump.parameters[0] not in numbers:
        return None
    onward = items[numbers.index(int(jump.parameters[0])) :]
    return next((item for item in onward if item.command in _FLOWN_TO and item.position), None)


def _fence_polygons(corners: list[MissionItem]) -> list[shapely.Polygon]:
    """Each corner carries the number of corners in its polygon."""
    polygons = []
    start = 0
    while start < len(corners):
        count = int(corners[start].parameters[0])
        if not 0 < count <= len(corners) - start:
            raise AreaError(
                f"a fence should have {count} corners, but {len(corners) - start} follow. Save it again."
            )
        polygons.append(polygon_of([(item.lon_deg, item.lat_deg) for item in corners[start : start + count]]))
        start += count
    return polygons


def _diversions(items: Sequence[MissionItem], points: list[Stop]) -> list[Airspace]:
    """The way to each rally point from the nearest waypoint, and to a home that is set in flight."""
    diversions = []
    for item in items:
        sets_another_home = item.command == _SET_HOME and not item.parameters[0]
        if item.position and (item.command == RALLY_POINT or sets_another_home):
            end = shapely.Point(item.position)
            starts = points[-1:] if sets_another_home else points
            diversions.append(Airspace(shapely.shortest_line(shapely.MultiPoint(starts), end) or end))
    return diversions
