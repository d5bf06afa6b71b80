"""Which CRS a raster is taken to be in, and how well that ties it to WGS 84."""

import numpy as np
from pyproj import CRS, Transformer
from pyproj.exceptions import CRSError, ProjError

from mapprep.sources import lonlat
from mapprep.sources.errors import SourceError
from mapprep.sources.layer import Extent


def choose_crs(stated: str | None, option: str | None, name: str) -> CRS:
    """The file's own CRS, unless it has none that leads to WGS 84."""
    try:
        own = CRS.from_user_input(stated) if stated else None
    except CRSError:
        own = None
    crs = own if own and _leads_to_wgs84(own) else lonlat.parse_crs_option(option) if option else own
    if crs is None:
        raise SourceError(
            f"{name} has coordinates but names no CRS. Give it with --crs: EPSG:4326 for degrees, "
            "or the code of its projection, such as EPSG:32633."
        )
    if not _leads_to_wgs84(crs):
        raise SourceError(
            f"{name}: nothing says how its CRS, {crs.name!r}, relates to WGS 84, so it could land hundreds "
            "of metres off. Give the CRS's EPSG code with --crs."
        )
    return crs


def _leads_to_wgs84(crs: CRS) -> bool:
    """PROJ takes an unknown datum for WGS 84, which is sound only on a modern ellipsoid or a sphere."""
    if not ((crs.is_geographic or crs.is_projected) and crs.ellipsoid):
        return False
    major_m, minor_m = crs.ellipsoid.semi_major_metre, crs.ellipsoid.semi_minor_metre
    if abs(major_m - lonlat.GEOD.a) < 1 or (major_m == minor_m and abs(major_m - lonlat.GEOD.a) < 10_000):
        return True
    try:
        Transformer.from_crs(crs.to_2d(), lonlat.WGS84, allow_ballpark=False)
    except ProjError:
        return False
    return True


def datum_error_m(extent: Extent) -> float:
    """As PROJ declares it for the step to WGS 84 that it takes at this place."""
    transformer, place = lonlat.transformer_to_lonlat(extent.placement.crs_wkt), extent.footprint.centroid
    if transformer.accuracy >= 0:
        return transformer.accuracy
    # PROJ chooses among several steps only when it is given a point.
    lonlat.from_lonlat(extent.placement.crs_wkt, np.full(2, place.x), np.full(2, place.y))
    try:
        return max(0.0, transformer.get_last_used_operation().accuracy)
    except ProjError:
        return 0.0
