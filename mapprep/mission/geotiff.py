"""Writing a GeoTIFF a tile at a time. It appears whole, or not at all."""

import zlib
from collections.abc import Iterable, Mapping
from importlib.metadata import version
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
import rasterio.shutil
from affine import Affine
from rasterio._err import CPLE_BaseError
from rasterio.enums import ColorInterp
from rasterio.errors import RasterioError
from rasterio.windows import Window as RasterWindow

from mapprep.onboard.drafts import draft_of
from mapprep.onboard.errors import MapprepError
from mapprep.onboard.store.grid import Grid, Window

_CACHE_BYTES = 32 * 2**20
_BANDS = {
    1: [ColorInterp.gray],
    2: [ColorInterp.gray, ColorInterp.alpha],
    4: [ColorInterp.red, ColorInterp.green, ColorInterp.blue, ColorInterp.alpha],
}


def write_geotiff(
    out: Path,
    grid: Grid,
    crs_code: str,
    tiles: Iterable[tuple[Window, np.ndarray]],
    tile_shape: tuple[int, int],
    tags: Mapping[str, str],
    as_cog: bool = False,
) -> None:
    """Tiles are (bands, h, w): grey or RGB uint8 followed by alpha, or one band of floats."""
    if (first := next(tiles := iter(tiles), None)) is None:
        raise MapprepError(f"There is nothing to write to {out}.")
    checksums: dict[RasterWindow, int] = {}
    with draft_of(out) as draft, rasterio.Env(GDAL_CACHEMAX=_CACHE_BYTES):
        # A COG can only be copied from a finished file. This name is cleared away as a draft's is.
        tiled = draft.with_suffix(".tiled.partial") if as_cog else draft
        try:
            with rasterio.open(tiled, "w", **_profile(grid, crs_code, first[1], tile_shape)) as tiff:
                tiff.colorinterp = _BANDS[tiff.count]
                tiff.update_tags(**{"TIFFTAG_SOFTWARE": f"mapprep {version('mapprep')}", **tags})
                for window, bands in chain([first], tiles):
                    place = RasterWindow(window.col, window.row, window.width, window.height)
                    tiff.write(bands, window=place)
                    checksums[place] = zlib.crc32(bands.tobytes())
            if as_cog:
                options = {"compress": "deflate", "predictor": "yes", "overview_resampling": "average"}
                rasterio.shutil.copy(
                    tiled, draft, driver="COG", sparse_ok=True, bigtiff="if_safer", **options
                )
            with rasterio.open(draft) as tiff:  # GDAL does not report what it fails to write on closing
                is_whole = all(zlib.crc32(tiff.read(window=one)) == crc for one, crc in checksums.items())
        except (RasterioError, CPLE_BaseError):
            is_whole = False
        finally:
            for scratch in draft.parent.glob(f"{draft.stem}.*") if as_cog else ():
                if scratch != draft:
                    scratch.unlink()
        if not is_whole:
            raise MapprepError(f"{out} could not be written whole. Nothing was replaced. Is the disk full?")


def _profile(grid: Grid, crs_code: str, bands: np.ndarray, tile_shape: tuple[int, int]) -> dict[str, Any]:
    as_picture = {"photometric": "RGB" if len(bands) > 2 else "MINISBLACK", "alpha": "YES", "predictor": 2}
    return {
        "driver": "GTiff",
        "height": grid.height_px,
        "width": grid.width_px,
        "count": len(bands),
        "dtype": bands.dtype,
        "crs": crs_code,
        "transform": Affine(*grid.transform),
        "tiled": True,
        "blockysize": tile_shape[0],
        "blockxsize": tile_shape[1],
        "compress": "deflate",
        "sparse_ok": True,
        "bigtiff": "if_safer",
        **(as_picture if bands.dtype == np.uint8 else {"nodata": np.nan, "predictor": 3}),
    }
