"""From what the user typed to a mosaic."""

import errno
import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import compress
from pathlib import Path

import shapely
from shapely.geometry.base import BaseGeometry

from mapprep.onboard.errors import UsageError
from mapprep.sources import lonlat
from mapprep.sources.errors import NothingThereError, SourceError
from mapprep.sources.finding import locate_path
from mapprep.sources.georeferencing import Located, area_misses
from mapprep.sources.layer import Layer
from mapprep.sources.mosaic import Mosaic, some_of
from mapprep.sources.options import SourceOptions
from mapprep.sources.raster import SampledRaster, stretch_together, survey_raster
from mapprep.sources.web.presets import Presets, load_presets
from mapprep.sources.web.services import open_preset, open_service
from mapprep.sources.web.urls import is_url
from mapprep.sources.web.xyz import is_template


def open_sources(
    specs: Sequence[str | Path], options: SourceOptions | None = None, area: BaseGeometry | None = None
) -> Mosaic:
    """Files, folders, URLs, tile templates and preset names, in order of priority.

    `area` is in longitude and latitude. Services need it, and files that lie outside it are left out.
    """
    if not specs:
        raise UsageError("Give at least one source: a file, folder, URL, tile template or preset name.")
    options, presets = options or SourceOptions(), load_presets()
    area = lonlat.continuous(area) if area else None
    found: list[SampledRaster | Layer] = []
    empty: list[NothingThereError] = []
    pictures_placed, uses_preset = 0, False
    for spec in specs:
        try:
            opened = _open(spec, presets, options, area)
            if isinstance(opened, list):
                pictures_placed += sum(located.uses_control_table for located in opened)
                found += _survey(opened, options, area)
            else:
                found.append(opened)
            uses_preset |= spec in presets.imagery
        except NothingThereError as error:
            empty.append(error)
    if options.control_points and pictures_placed != 1:
        raise UsageError(
            f"--control-points places one picture without georeferencing, but there are {pictures_placed}."
        )
    if not found:
        raise empty[0]
    stretched = iter(stretch_together([one for one in found if isinstance(one, SampledRaster)]))
    layers = tuple(next(stretched) if isinstance(one, SampledRaster) else one for one in found)
    return Mosaic(layers, uses_preset, tuple(error.brief for error in empty))


def _open(
    spec: str | Path, presets: Presets, options: SourceOptions, area: BaseGeometry | None
) -> list[Located] | Layer:
    if isinstance(spec, str):
        if spec in presets.imagery:
            return open_preset(spec, presets.imagery[spec], area, options)
        if is_url(spec):
            return open_service(spec, area, options)
        if is_template(spec) and Path(re.split(r"\{|%7", spec)[0]).is_dir():
            # A cluster's worker runs in another folder, and would take every tile for missing.
            return open_service(str(Path(spec).absolute()), area, options)
    return locate_path(existing_path(spec, f"a preset ({', '.join(presets.imagery)})"), options, area)


def existing_path(spec: str | Path, alternative: str) -> Path:
    """What is not on disk may be a mistyped URL with a key in it, so the error does not repeat that."""
    try:
        if Path(spec).exists():
            return Path(spec)
    except OSError as error:
        if error.errno != errno.ENAMETOOLONG:
            raise
    is_address = re.search(r"[?{@]|\w\w:/|^[\w-]+(\.[\w-]+)+(:\d+)?/", str(spec))
    shown = "One of the sources" if is_address else spec
    raise SourceError(f"{shown} is not a file, a folder, an http or https address, or {alternative}.")


def _survey(rasters: list[Located], options: SourceOptions, area: BaseGeometry | None) -> list[SampledRaster]:
    near = within(rasters, area)
    if surveys := [survey for located in near if (survey := survey_raster(located, options))]:
        return _without_measurements(surveys)
    raise NothingThereError(
        f"{_names(near)} has no valid pixel: it is all nodata, masked or blank. Export it again, or give "
        "other imagery."
    )


def _without_measurements(surveys: list[SampledRaster]) -> list[SampledRaster]:
    """Photogrammetry leaves heights and indices beside its orthophoto, and dsm.tif would lie on top of it."""
    measured = [one.dtype.startswith("float") and len(one.layer.bands.picture) == 1 for one in surveys]
    kept = [one for one, is_measured in zip(surveys, measured, strict=True) if not is_measured]
    if not (any(measured) and any(len(one.layer.bands.picture) == 3 for one in kept)):
        return surveys
    names = some_of([one.layer.record.name for one in compress(surveys, measured)])
    layer = kept[0].layer
    record = layer.record.noted(f"Taken for heights or an index, and left out of its folder: {names}.")
    return [replace(kept[0], layer=replace(layer, record=record)), *kept[1:]]


def within(rasters: list[Located], area: BaseGeometry | None) -> list[Located]:
    """Those that touch the area; an error if none does."""
    near = [located for located in rasters if located.touches(area)]
    if area and not near:
        raise area_misses(_names(rasters), shapely.union_all([one.extent.footprint for one in rasters]), area)
    return near


def _names(rasters: list[Located]) -> str:
    return some_of([located.record.name for located in rasters])
