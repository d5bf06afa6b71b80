"""Recorded WMS and WMTS capabilities. The expected tiles are worked out from the standards' formulas."""

from dataclasses import replace

import mercantile
import numpy as np
import pytest
import shapely
from pyproj import Transformer

from mapprep.onboard.errors import UsageError
from mapprep.sources.errors import NothingThereError
from mapprep.sources.web.urls import query_of
from mapprep.sources.web.wms import wms_service
from mapprep.sources.web.wmts import wmts_service

LON, LAT = -99.995, 40.005


@pytest.fixture
def service(server, shared_data, options):
    def open_recorded(name, layer, query=""):
        server.files[f"/{name}"] = server.rehosted((shared_data / "samples/ogc" / name).read_bytes())
        opener, area = wmts_service if "wmts" in name else wms_service, shapely.Point(LON, LAT).buffer(0.001)
        return opener(f"{server.url}/{name}{query}", "the service", area, replace(options, layer=layer))

    return open_recorded


def address_at_the_place(matrix):
    (((x_px,), (y_px,)),) = matrix.placement.to_pixels(np.array([LON]), np.array([LAT]))
    height_px, width_px = matrix.tile_shape_px
    return matrix.address.url(matrix, (int(x_px // width_px), int(y_px // height_px)))


def test_wmts_in_degrees_with_512_pixel_tiles(service):
    found = service("eosdis-wmts-cap.xml", "AIRS_Dust_Score", "?key=ours")
    asked = query_of(address_at_the_place(found.matrices[5]))  # 9 degrees a tile
    assert (asked["tilematrix"], asked["tilecol"], asked["tilerow"]) == ("5", "8", "5")
    assert (asked["tilematrixset"], asked["key"]) == ("EPSG4326_2km", "ours")
    assert found.attribution == "National Aeronautics and Space Administration"


def test_wmts_in_web_mercator(service):
    found = service("erdas-iws13-wmts-cap.xml", "sampleiws_images_geodetic_worldgeodemo.ecw")
    asked = query_of(address_at_the_place(found.matrices[-1]))
    assert [int(asked[key]) for key in ("tilecol", "tilerow", "tilematrix")] == [
        *mercantile.tile(LON, LAT, 18)
    ]


def test_wmts_that_writes_its_corner_the_wrong_way_round(service):
    matrix = service("sfs-wmts-cap-world.xml", "World").matrices[8]
    side = 256 * 280 / 111_319.49  # at 1:1,000,000 a pixel is 280 m of the equator
    assert address_at_the_place(matrix).endswith(
        f"/World/default/GlobalCRS84Scale/8/{int((90 - LAT) / side)}/{int((LON + 180) / side)}.png"
    )


def test_a_wmts_layer_that_lies_elsewhere(service):
    with pytest.raises(NothingThereError, match=r"lies outside.*latitude 36\.18"):
        service("erdas-iws13-wmts-cap.xml", "images_vegas_las_vegas_mosaic_epsg_32107.ecw")


@pytest.mark.parametrize(
    ("version", "query", "place"),
    [
        ("111", "", Transformer.from_crs(4326, 3857).transform(LAT, LON)),
        ("130", "", Transformer.from_crs(4326, 3857).transform(LAT, LON)),
        ("111", "?srs=EPSG:4326", (LON, LAT)),
        ("130", "?crs=EPSG:4326", (LAT, LON)),
        ("130", "?crs=CRS:84", (LON, LAT)),
    ],
)
def test_wms_boxes_follow_the_version_and_the_crs(service, version, query, place):
    found = service(f"wms_nationalatlas_getcapabilities_{version}.xml", "airports1m", query)
    asked = query_of(address_at_the_place(found.matrices[0]))
    assert shapely.box(*map(float, asked["bbox"].split(","))).contains(shapely.Point(place))
    assert (asked["version"], asked["layers"]) == (".".join(version), "airports1m")


@pytest.mark.parametrize(
    ("name", "offered"),
    [("sfs-wmts-cap-world.xml", "World, Ocean"), ("wms_nationalatlas_getcapabilities_130.xml", "airports1m")],
)
@pytest.mark.parametrize("layer", [None, "mistyped"])
def test_the_layers_are_listed_when_one_must_be_chosen(service, name, offered, layer):
    with pytest.raises(UsageError, match=f"--layer: .*{offered}"):
        service(name, layer)


def test_a_wms_whose_crs_does_not_reach_the_area(server, options):
    singapore = shapely.Point(103.8, 1.3).buffer(0.001)
    with pytest.raises(NothingThereError, match="EPSG:25832, which does not reach the area"):
        wms_service(f"{server.url}/wms?offer=EPSG:25832", "the service", singapore, options)
