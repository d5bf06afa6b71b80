"""The area and the route that a map carries, as GeoJSON features in longitude and latitude."""

import json
from collections.abc import Iterator

import shapely
from shapely.geometry.base import BaseGeometry

from mapprep.area import Area
from mapprep.build.encoding import File
from mapprep.onboard.store.layout import AREA_PATH, ROUTE_PATH


def shape_files(ground: BaseGeometry, area: Area | None) -> Iterator[File]:
    yield AREA_PATH, _feature(ground)
    if area and area.route:
        yield (
            ROUTE_PATH,
            _feature(
                area.route,
                height_m=area.height_m,
                reach_m=area.reach_m,
                heights_m=[heights_m.tolist() for heights_m in area.route_heights_m],
                is_above_takeoff=area.is_above_takeoff,
                speed_mps=area.speed_mps,
            ),
        )


def read_shape(geojson: str) -> BaseGeometry:
    return shapely.geometry.shape(json.loads(geojson)["geometry"])


def _feature(shape: BaseGeometry, **properties: object) -> bytes:
    feature = {"type": "Feature", "properties": properties, "geometry": shapely.geometry.mapping(shape)}
    return json.dumps(feature).encode()
