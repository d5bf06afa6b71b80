"""QGroundControl's .plan files. Their coordinates are latitude first."""

from typing import Annotated

import shapely
from pydantic import BaseModel, ConfigDict, Field, ValidationError
from pydantic.alias_generators import to_camel

from mapprep.area import mavlink
from mapprep.area.mavlink import MissionItem
from mapprep.area.plan import Airspace, AreaError, FlightPlan, polygon_of

_ABSOLUTE = 2  # of QGroundControl's altitude modes

Coordinate = Annotated[list[float], Field(min_length=2, max_length=3)]


class _Model(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, allow_inf_nan=False)


class _Camera(_Model):
    distance_to_surface_m: float = Field(0, alias="DistanceToSurface")
    distance_mode: int | None = Field(None, alias="DistanceMode")
    is_relative: bool = Field(True, alias="DistanceToSurfaceRelative")  # in files with no mode

    @property
    def is_above_sea(self) -> bool:
        return self.distance_mode == _ABSOLUTE or (self.distance_mode is None and not self.is_relative)


class _Transects(_Model):
    camera: _Camera = Field(default_factory=_Camera, alias="CameraCalc")  # type: ignore[arg-type]
    items: list["_Item"] = Field([], alias="Items")


class _Item(_Model):
    """A simple item, or any of the complex ones."""

    command: int | None = None
    frame: int = mavlink.ABOVE_HOME_FRAME
    params: list[float | None] = []
    coordinate: Coordinate | None = None  # where old files keep the last three parameters
    do_jump_id: int | None = None
    complex_item_type: str | None = None
    polygon: list[Coordinate] = []
    polyline: list[Coordinate] = []
    corridor_width_m: float = Field(0, alias="CorridorWidth", ge=0)
    transects: _Transects | None = Field(None, alias="TransectStyleComplexItem")
    camera: _Camera | None = Field(None, alias="CameraCalc")
    structure_height_m: float = Field(0, alias="StructureHeight")
    entrance_altitude_m: float = Field(0, alias="EntranceAltitude")
    landing_approach_coordinate: Coordinate | None = None
    loiter_coordinate: Coordinate | None = None
    loiter_radius: float = 0
    land_coordinate: Coordinate | None = None


class _Mission(_Model):
    items: list[_Item] = []
    planned_home_position: Annotated[list[float | None], Field(min_length=3)] | None = None


class _Circle(_Model):
    center: Coordinate | None = None
    radius: float


class _Fence(_Model):
    inclusion: bool = True
    polygon: list[Coordinate] = []
    circle: _Circle | None = None
    home_centered: bool = False


class _Fences(_Model):
    polygons: list[_Fence] = []
    circles: list[_Fence] = []
    polygon: list[Coordinate] = []  # version 1 had a single fence


class _RallyPoint(_Model):
    coordinate: Coordinate


class _RallyPoints(_Model):
    points: list[Coordinate | _RallyPoint] = []


class _PlanFile(_Model):
    mission: _Mission
    geo_fence: _Fences = _Fences()
    rally_points: _RallyPoints = _RallyPoints()


def read_qgroundcontrol(document: object) -> FlightPlan:
    try:
        file = _PlanFile.model_validate(document)
    except ValidationError as error:
        fault = error.errors()[0]
        place = ".".join(map(str, fault["loc"]))
        raise AreaError(
            f"{place} is wrong ({fault['msg']}). Save the plan again in QGroundControl."
        ) from error
    lat_deg, lon_deg, altitude_m = (
        value or 0 for value in (file.mission.planned_home_position or [0] * 3)[:3]
    )
    home = MissionItem(mavlink.WAYPOINT, mavlink.SEA_LEVEL_FRAME, lat_deg, lon_deg, altitude_m)
    items = [flown for item in file.mission.items for flown in _expanded(item)]
    rally_points = [p.coordinate if isinstance(p, _RallyPoint) else p for p in file.rally_points.points]
    items += [_at(point, mavlink.RALLY_POINT) for point in rally_points]
    plan = mavlink.plan_of_mission([*items, *_fence_items(file.geo_fence, home)], home)
    for item in file.mission.items:
        _add_pattern(plan, item, home)
    return plan


def _at(coordinate: list[float], command: int = mavlink.WAYPOINT, *parameters: float) -> MissionItem:
    return MissionItem(command, lat_deg=coordinate[0], lon_deg=coordinate[1], parameters=(*parameters, 0, 0))


def _expanded(item: _Item) -> list[MissionItem]:
    """The simple items that are flown, or for a pattern that lists none, its outline."""
    if item.command is not None:
        values = [value or 0.0 for value in (*item.params, *(item.coordinate or ()), *[0.0] * 7)]
        lat_deg, lon_deg, altitude_m = values[4:7]
        return [
            MissionItem(
                item.command, item.frame, lat_deg, lon_deg, altitude_m, tuple(values[:4]), item.do_jump_id
            )
        ]
    if item.transects and item.transects.items:
        return [flown for inner in item.transects.items for flown in _expanded(inner)]
    if item.land_coordinate:
        approach = item.landing_approach_coordinate or item.loiter_coordinate or item.land_coordinate
        return [_at(approach, mavlink.LOITER_TO_HEIGHT, 0, item.loiter_radius), _at(item.land_coordinate)]
    return [_at(point) for point in (*item.polygon, *item.polygon[:1], *item.polyline)]


def _add_pattern(plan: FlightPlan, item: _Item, home: MissionItem) -> None:
    """The ground of a survey, corridor or structure scan, which its listed points may not enclose."""
    if item.command is not None:
        return
    if item.transects:
        camera = item.transects.camera
        if home.position or not camera.is_above_sea:
            plan.heights_m.append(camera.distance_to_surface_m - camera.is_above_sea * home.altitude_m)
    plan.heights_m += [item.structure_height_m, item.entrance_altitude_m]
    if item.polygon:
        stand_off_m = item.camera.distance_to_surface_m if item.camera else 0  # a structure is circled
        plan.airspace.append(Airspace(polygon_of([(p[1], p[0]) for p in item.polygon]), abs(stand_off_m)))
    elif len(item.polyline) > 1:
        centre_line = shapely.LineString([(p[1], p[0]) for p in item.polyline])
        plan.airspace.append(Airspace(centre_line, item.corridor_width_m / 2))
    elif not _expanded(item):
        plan.notes.append(f"The plan's {item.complex_item_type!r} item is not understood and is not covered.")


def _fence_items(fences: _Fences, home: MissionItem) -> list[MissionItem]:
    items = []
    for fence in (*fences.polygons, *fences.circles, _Fence(polygon=fences.polygon)):
        if not fence.inclusion:
            continue
        items += [_at(corner, mavlink.FENCE_CORNER, len(fence.polygon)) for corner in fence.polygon]
        if fence.circle:
            centre = (not fence.home_centered and fence.circle.center) or [home.lat_deg, home.lon_deg]
            items.append(_at(centre, mavlink.FENCE_CIRCLE, fence.circle.radius))
    return items
