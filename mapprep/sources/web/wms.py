"""A WMS, asked for squares of a fixed lattice so that they can be cached like tiles."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from xml.etree.ElementTree import Element

import numpy as np
import shapely
from pyproj import CRS
from rasterio import Affine
from shapely.geometry.base import BaseGeometry

from mapprep.sources import lonlat
from mapprep.sources.errors import NothingThereError, SourceError
from mapprep.sources.options import SourceOptions
from mapprep.sources.placement import AffineMapping, Georeference
from mapprep.sources.web import ogc
from mapprep.sources.web.cache import Cache
from mapprep.sources.web.ogc import text_of, texts_of
from mapprep.sources.web.tile_matrix import Tile, TileMatrix, TileService
from mapprep.sources.web.transport import Request
from mapprep.sources.web.urls import query_of, with_query

TILE_PX = 512
LEVELS = 6
"""A layer that is drawn only at some scales is blank at the others."""

_OPERATION_PARAMETERS = (
    *("service", "request", "version", "layers", "styles", "format"),
    *("crs", "srs", "bbox", "width", "height", "transparent"),
)


@dataclass(frozen=True)
class _GetMap:
    url_without_box: str = field(repr=False)
    north_first: bool

    def url(self, matrix: TileMatrix, tile: Tile) -> str:
        west, north = matrix.west + tile[0] * matrix.tile_width, matrix.north - tile[1] * matrix.tile_height
        east, south = west + matrix.tile_width, north - matrix.tile_height
        box = (south, west, north, east) if self.north_first else (west, south, east, north)
        return with_query(self.url_without_box, BBOX=",".join(f"{edge:.10f}" for edge in box))


def wms_service(url: str, name: str, area: BaseGeometry, options: SourceOptions) -> TileService:
    # Maps are asked for at the user's address: the advertised one is often internal, and lacks their key.
    asked = query_of(url)
    base = with_query(url, **dict.fromkeys(_OPERATION_PARAMETERS))
    address = with_query(
        base, SERVICE="WMS", REQUEST="GetCapabilities", VERSION=asked.get("version", "1.3.0")
    )
    root = ogc.fetch_capabilities(
        Cache.at(options), Request(address, name), "WMS", "WMS_Capabilities", "WMT_MS_Capabilities"
    )
    lineages = {text_of(one[0], "Name"): one for one in _lineages(root.findall("Capability/Layer"), ())}
    lineages.pop("", None)
    wanted = asked.get("layers") or options.layer
    leaves = [key for key, lineage in lineages.items() if lineage[0].find("Layer") is None]
    chosen = [ogc.choose_layer(list(lineages), one, name) for one in wanted.split(",")] if wanted else []
    layer_name = ",".join(chosen) or ogc.choose_layer(leaves, None, name)
    lineage = lineages[layer_name.split(",")[0]]

    crs_code, crs = _choose_crs(lineage, asked.get("crs") or asked.get("srs"), name)
    if not np.isfinite(lonlat.from_lonlat(crs.to_wkt(), *shapely.get_coordinates(area).T)).all():
        raise NothingThereError(
            f"{name} offers {layer_name} in {crs_code}, which does not reach the area around "
            f"{lonlat.describe_place(area)}. Check that latitude and longitude are not swapped."
        )
    is_1_3 = root.tag == "WMS_Capabilities"
    limits = [
        int(text) for side in ("Width", "Height") if (text := text_of(root, f"Service/Max{side}")).isdecimal()
    ]
    tile_px = min([TILE_PX, *filter(None, limits)])
    picture_format = asked.get("format") or ogc.best_format(
        texts_of(root, "Capability/Request/GetMap/Format")
    )
    get_map = with_query(
        base,
        SERVICE="WMS",
        REQUEST="GetMap",
        VERSION=root.get("version", "1.3.0" if is_1_3 else "1.1.1"),
        LAYERS=layer_name,
        STYLES=asked.get("styles", ""),
        FORMAT=picture_format,
        TRANSPARENT="TRUE" if "png" in picture_format else None,
        WIDTH=str(tile_px),
        HEIGHT=str(tile_px),
        **{"CRS" if is_1_3 else "SRS": crs_code},
    )
    request = _GetMap(get_map, north_first=is_1_3 and ogc.is_north_first(crs))
    matrices = tuple(
        _lattice(request, crs, area, options.gsd_m * 2**level, tile_px) for level in range(LEVELS)
    )
    attribution = next(filter(None, (text_of(layer, "Attribution/Title") for layer in lineage)), None)
    return TileService("wms", matrices, _coverage(lineage), layer_name, attribution)


def _lineages(layers: list[Element], ancestors: tuple[Element, ...]) -> Iterator[tuple[Element, ...]]:
    """Each layer, followed by those that it inherits from."""
    for layer in layers:
        yield (layer, *ancestors)
        yield from _lineages(layer.findall("Layer"), (layer, *ancestors))


def _choose_crs(lineage: tuple[Element, ...], wanted: str | None, name: str) -> tuple[str, CRS]:
    texts = [text for layer in lineage for tag in ("CRS", "SRS") for text in texts_of(layer, tag)]
    offered = [wanted] if wanted else " ".join(texts).split()
    # Some servers list every CRS there is, and looking each one up takes seconds.
    usual = [code for code in ("EPSG:3857", "CRS:84", "EPSG:4326") if code in offered]
    known = [(code, crs) for code in usual[:1] or offered[:50] if (crs := ogc.parse_crs(code))]
    if not known:
        raise SourceError(f"{name} offers this layer in no known CRS. Add one to the address: &CRS=EPSG:3857")
    return min(known, key=lambda pair: ogc.crs_rank(pair[1]))


def _coverage(lineage: tuple[Element, ...]) -> BaseGeometry | None:
    sides = ("westBoundLongitude", "southBoundLatitude", "eastBoundLongitude", "northBoundLatitude")
    for layer in lineage:
        edges = [text_of(layer, f"EX_GeographicBoundingBox/{side}") for side in sides]
        if (box := layer.find("LatLonBoundingBox")) is not None:
            edges = [box.get(side, "") for side in ("minx", "miny", "maxx", "maxy")]
        try:
            return lonlat.box(*map(float, edges))
        except ValueError:
            continue
    return None


def _lattice(request: _GetMap, crs: CRS, area: BaseGeometry, gsd_m: float, tile_px: int) -> TileMatrix:
    crs_wkt, centre = crs.to_wkt(), area.centroid
    (x,), (y,) = lonlat.from_lonlat(crs_wkt, np.array([centre.x]), np.array([centre.y]))
    step = 1e-5 if crs.is_geographic else 1.0
    trial = Georeference(crs_wkt, AffineMapping(Affine(step, 0, x, 0, -step, y)), 1, 1)
    # Rounded, so that a neighbouring area finds the same squares in the cache.
    side = float(f"{step * gsd_m / max(trial.pixel_size_m(area)):.2g}") * tile_px
    if period := trial.period:
        # A whole number of squares round the globe, so that none straddles the antimeridian.
        cols = 2 * math.ceil(period / side / 2)
        side, half = period / cols, period / 2
        return TileMatrix(request, crs_wkt, -half, half, side, side, cols, cols, (tile_px, tile_px))
    half_count = math.ceil(1e8 / side)
    reach = half_count * side
    return TileMatrix(
        request, crs_wkt, -reach, reach, side, side, 2 * half_count, 2 * half_count, (tile_px, tile_px)
    )
