"""Tell what kind of service an address is, and open it."""

import re
from dataclasses import replace
from urllib.parse import urlsplit

from shapely.geometry.base import BaseGeometry

from mapprep.onboard.errors import UsageError
from mapprep.sources import lonlat
from mapprep.sources.errors import SourceError, area_needed
from mapprep.sources.georeferencing import Located, area_misses, locate_raster
from mapprep.sources.layer import Layer
from mapprep.sources.options import SourceOptions
from mapprep.sources.web.cache import Cache
from mapprep.sources.web.documents import renewed
from mapprep.sources.web.presets import ImageryPreset
from mapprep.sources.web.remote_file import MAX_WHOLE_FILE_BYTES, TIFF_STARTS, RemoteFile
from mapprep.sources.web.signing import Signer
from mapprep.sources.web.stac import find_scenes
from mapprep.sources.web.transport import Reply, Request, describe_content, send
from mapprep.sources.web.urls import RASTER_SUFFIXES, is_url, public_name, query_of
from mapprep.sources.web.wms import wms_service
from mapprep.sources.web.wmts import wmts_service
from mapprep.sources.web.xyz import is_template, plain_template, xyz_service
from mapprep.sources.web.zoom import GSD_TOLERANCE, open_tiles

SNIFFED_BYTES = 4096


def open_preset(
    name: str, preset: ImageryPreset, area: BaseGeometry | None, options: SourceOptions
) -> list[Located] | Layer:
    outline = preset.outline_shape()
    if area and outline and not lonlat.overlap(area, outline).area:
        raise area_misses(f"{name} ({preset.coverage})", outline, area)
    if options.date and not preset.collection:
        raise UsageError(f"{name} serves only its current imagery, so --date cannot choose. Leave it out.")
    options = replace(options, licence=preset.licence, attribution=preset.attribution, bands=None, layer=None)
    return open_service(preset.url, area, options, name, preset)


def open_service(
    url: str,
    area: BaseGeometry | None,
    options: SourceOptions,
    name: str | None = None,
    preset: ImageryPreset | None = None,
) -> list[Located] | Layer:
    """Rasters on a server, or a layer of tiles."""
    url = plain_template(url) if is_template(url) else url
    name = name or (public_name(url) if is_url(url) else "tile folder")
    cache = Cache.at(options)
    kind = _kind_from_address(url) or _kind_from_content(url, name, cache)
    if kind == "cog":
        return [_locate_cog(RemoteFile.at(url, name, cache), "cog", options, area)]
    if kind == "stac":
        return _locate_scenes(url, name, area, options, preset)
    if area is None:
        raise area_needed(name)
    if kind == "xyz":
        service = xyz_service(url, name, preset.max_zoom if preset else None)
    else:
        service = (wmts_service if kind == "wmts" else wms_service)(url, name, area, options)
    if preset and preset.outline:
        service = replace(service, coverage=preset.outline_shape())
    return open_tiles(service, f"{name}/{service.layer_name}" if service.layer_name else name, area, options)


def _kind_from_address(url: str) -> str | None:
    if is_template(url):
        return "xyz"
    path = urlsplit(url).path.lower().rstrip("/")
    if (service := query_of(url).get("service", "").lower()) in ("wms", "wmts"):
        return service
    if path.endswith(RASTER_SUFFIXES):
        return "cog"
    if path.endswith(("/search", ".json")):
        return "stac"
    named = re.search(r"\b(wmts|wms)(server|capabilities)?\b", path)
    return named[1] if named else None


def _kind_from_content(url: str, name: str, cache: Cache) -> str:
    def accept(reply: Reply) -> bytes:
        start = reply.body[:SNIFFED_BYTES]
        if start.startswith(TIFF_STARTS):
            return b"cog"
        if start.lstrip().startswith(b"{"):
            return b"stac"
        if found := re.search(rb"<(?:\w+:)?(WMS_|WMT_MS_)?Capabilities\b", start):
            return b"wms" if found[1] else b"wmts"
        raise SourceError(
            f"{name} answers with {describe_content(reply, url)}, not a GeoTIFF, a STAC document or "
            "capabilities. For a WMS or WMTS add ?service=WMS or ?service=WMTS; for tiles give a template "
            "with {z}/{x}/{y}; download any other file and give its path."
        )

    request = Request(url, name, byte_range=range(SNIFFED_BYTES))
    return renewed(cache.entry(url, "kind"), lambda once: send(request, accept, once)).decode()


def _locate_scenes(
    url: str, name: str, area: BaseGeometry | None, options: SourceOptions, preset: ImageryPreset | None
) -> list[Located]:
    signer = Signer(preset.token_url, name) if preset and preset.token_url else None
    located = []
    for scene in find_scenes(url, name, area, options, preset):
        # A scene knows better than its preset, and the user better than either.
        licence = (scene.licence or options.licence) if preset else (options.licence or scene.licence)
        credit = options.attribution or ""
        credit = "; ".join(filter(None, [credit, *(one for one in scene.providers if one not in credit)]))
        stated = replace(options, date=scene.date, licence=licence, attribution=credit or None)
        file = RemoteFile.at(scene.url, scene.name, Cache.at(options), signer)
        located.append(replace(_locate_cog(file, "stac", stated, area), band_names=scene.band_names))
    return located


def _locate_cog(file: RemoteFile, kind: str, options: SourceOptions, area: BaseGeometry | None) -> Located:
    """At the coarsest overview that still gives the wanted detail."""
    located = locate_raster(file, kind, options, area)
    with file.open() as dataset:
        factors = dataset.overviews(1)
    if not factors and file.size_bytes > MAX_WHOLE_FILE_BYTES:
        raise SourceError(
            f"{file.name} is large and has no overviews, so it cannot be read in parts. Download it and "
            "give its path."
        )
    fine_enough = sum(factor * located.record.gsd_m <= options.gsd_m * GSD_TOLERANCE for factor in factors)
    if not fine_enough:
        return located
    return locate_raster(replace(file, overview_level=fine_enough - 1), kind, options, area)
