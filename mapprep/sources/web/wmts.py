"""WMTS capabilities to tile matrices."""

import math
import re
from decimal import Decimal
from urllib.parse import quote, urljoin, urlsplit
from xml.etree.ElementTree import Element

import numpy as np
from pyproj import CRS
from shapely.geometry.base import BaseGeometry

from mapprep.sources import lonlat
from mapprep.sources.errors import SourceError
from mapprep.sources.georeferencing import area_misses
from mapprep.sources.options import SourceOptions
from mapprep.sources.web import ogc
from mapprep.sources.web.cache import Cache
from mapprep.sources.web.ogc import text_of, texts_of
from mapprep.sources.web.tile_matrix import TemplateAddress, TileMatrix, TileService
from mapprep.sources.web.transport import Request
from mapprep.sources.web.urls import host_of, query_of, with_credentials_of, with_query

STANDARD_PIXEL_M = 0.00028
EQUATOR_RADIUS_M = 6378137.0
ZOOM_0_SCALE = 2 * math.pi * EQUATOR_RADIUS_M / 256 / STANDARD_PIXEL_M
_HREF = "{http://www.w3.org/1999/xlink}href"
_OPERATION_PARAMETERS = (
    *("service", "request", "version", "layer", "style", "format"),
    *("tilematrixset", "tilematrix", "tilerow", "tilecol"),
)


def wmts_service(url: str, name: str, area: BaseGeometry, options: SourceOptions) -> TileService:
    asked = query_of(url)
    base = with_query(url, **dict.fromkeys(_OPERATION_PARAMETERS))
    is_document = urlsplit(url).path.lower().endswith(".xml")
    address = (
        base if is_document else with_query(base, SERVICE="WMTS", REQUEST="GetCapabilities", VERSION="1.0.0")
    )
    root = ogc.fetch_capabilities(Cache.at(options), Request(address, name), "WMTS", "Capabilities")
    layers = {text_of(layer, "Identifier"): layer for layer in root.findall("Contents/Layer")}
    layer_name = ogc.choose_layer(list(layers), asked.get("layer") or options.layer, name)
    layer = layers[layer_name]
    try:
        coverage = _coverage(layer)
        if coverage and not lonlat.overlap(area, coverage).area:
            raise area_misses(f"{name} ({layer_name})", coverage, area)
        template = _template(root, layer, base, is_document, asked)
        matrices = _best_matrices(root, layer, template, area, options.gsd_m, asked.get("tilematrixset"))
    except (ValueError, ArithmeticError):
        matrices = []
    if not matrices:
        raise SourceError(
            f"{name} describes no usable tiles of {layer_name} for this area: its capabilities are "
            "incomplete or contradict themselves. Give the service's XYZ template or WMS address instead."
        )
    return TileService("wmts", tuple(matrices), coverage, layer_name, text_of(root, "*/ProviderName") or None)


def _coverage(layer: Element) -> BaseGeometry | None:
    corners = [text_of(layer, f"WGS84BoundingBox/{corner}Corner") for corner in ("Lower", "Upper")]
    return (
        lonlat.box(*map(float, " ".join(corners).split()))
        if all(len(c.split()) == 2 for c in corners)
        else None
    )


def _template(root: Element, layer: Element, base: str, is_document: bool, asked: dict[str, str]) -> str:
    """The address of a tile, with {tilematrixset}, {tilematrix}, {x} and {y} left to fill."""
    style = asked.get("style") or text_of(layer, "Style[@isDefault='true']/Identifier")
    style = style or text_of(layer, "Style/Identifier")
    dimensions = {
        text_of(one, "Identifier").lower(): text_of(one, "Default") or text_of(one, "Value")
        for one in layer.findall("Dimension")
    }
    dimensions = {key: asked.get(key, default) for key, default in dimensions.items()}
    resources = {
        r.get("format", ""): r.get("template", "") for r in layer.findall("ResourceURL[@resourceType='tile']")
    }
    if resources:
        template = urljoin(
            base, resources.get(asked.get("format", "")) or resources[ogc.best_format(list(resources))]
        )
        template = re.sub(r"\{\w+\}", lambda found: found[0].lower(), template)
        for key, value in {"style": style, "layer": text_of(layer, "Identifier"), **dimensions}.items():
            template = template.replace(f"{{{key}}}", quote(value, safe=":"))
        host_of(template)  # refuses all but http: any other template would be read from disk
        return with_credentials_of(template.replace("{tilecol}", "{x}").replace("{tilerow}", "{y}"), base)
    advertised = root.find("OperationsMetadata/Operation[@name='GetTile']//Get")
    if is_document and advertised is not None:
        base = with_credentials_of(urljoin(base, advertised.get(_HREF, "")), base)
        host_of(base)  # likewise
    return with_query(
        base,
        SERVICE="WMTS",
        REQUEST="GetTile",
        VERSION="1.0.0",
        LAYER=text_of(layer, "Identifier"),
        STYLE=style,
        FORMAT=asked.get("format") or ogc.best_format(texts_of(layer, "Format")),
        TILEMATRIXSET="{tilematrixset}",
        TILEMATRIX="{tilematrix}",
        TILEROW="{y}",
        TILECOL="{x}",
        **dimensions,
    )


def _best_matrices(
    root: Element, layer: Element, template: str, area: BaseGeometry, gsd_m: float, wanted: str | None
) -> list[TileMatrix]:
    """The levels of one matrix set: one that reaches the wanted detail, in the CRS least open to mistakes."""
    linked = [wanted] if wanted else texts_of(layer, "TileMatrixSetLink/TileMatrixSet")
    candidates = []
    for matrix_set in root.findall("Contents/TileMatrixSet"):
        identifier, crs = (
            text_of(matrix_set, "Identifier"),
            ogc.parse_crs(text_of(matrix_set, "SupportedCRS")),
        )
        if identifier not in linked or crs is None:
            continue
        address = template.replace("{tilematrixset}", quote(identifier, safe=":"))
        levels = (_matrix(level, crs, address, area) for level in matrix_set.findall("TileMatrix"))
        if matrices := [matrix for matrix in levels if matrix]:
            finest = min(matrices, key=lambda matrix: matrix.tile_width)
            finest_m = max(finest.placement.pixel_size_m(area))
            candidates.append(((max(finest_m, gsd_m), ogc.crs_rank(crs)), matrices))
    return min(candidates, key=lambda candidate: candidate[0])[1] if candidates else []


def _unrounded_scale(written: str) -> float:
    """The usual zoom level that the digits stand for, if any.

    Tiles count from the far side of the Earth, so 1066.36 for 1066.3648 would move a map by some 100 m.
    """
    scale, last_digit = float(written), 10.0 ** int(Decimal(written).as_tuple().exponent)
    usual = ZOOM_0_SCALE / 2 ** round(math.log2(ZOOM_0_SCALE / scale))
    return usual if abs(usual - scale) < min(last_digit, scale / 1000) else scale


def _matrix(level: Element, crs: CRS, template: str, area: BaseGeometry) -> TileMatrix | None:
    """None if it does not reach the area.

    The corner should follow the CRS's axis order, but servers write it both ways. The other order is taken
    only where the proper one puts the tiles nowhere near the area.
    """
    unit_m = crs.axis_info[0].unit_conversion_factor * (EQUATOR_RADIUS_M if crs.is_geographic else 1.0)
    scale = text_of(level, "ScaleDenominator")
    pixel = float(scale) * STANDARD_PIXEL_M / unit_m
    width_px, height_px, cols, rows = (
        int(text_of(level, tag)) for tag in ("TileWidth", "TileHeight", "MatrixWidth", "MatrixHeight")
    )
    if not 0 < pixel < math.inf or min(width_px, height_px, cols, rows) < 1:
        raise ValueError("an empty tile matrix")
    if crs.is_geographic or crs.to_epsg() == 3857:
        pixel = _unrounded_scale(scale) * STANDARD_PIXEL_M / unit_m
    first, second = map(float, text_of(level, "TopLeftCorner").split())
    orders = [(first, second), (second, first)]
    address = TemplateAddress(template.replace("{tilematrix}", quote(text_of(level, "Identifier"), safe=":")))
    places = np.array([area.representative_point().coords[0], *area.convex_hull.exterior.coords])
    crs_wkt = crs.to_wkt()
    x, y = lonlat.from_lonlat(crs_wkt, *places.T)
    width, height = pixel * width_px, pixel * height_px
    for west, north in reversed(orders) if ogc.is_north_first(crs) else orders:
        if (
            x.max() > west
            and x.min() < west + cols * width
            and y.min() < north
            and y.max() > north - rows * height
        ):
            return TileMatrix(address, crs_wkt, west, north, width, height, cols, rows, (height_px, width_px))
    return None
