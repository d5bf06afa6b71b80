"""Rasters on disk: opening them, and hashing all that they are made of."""

import hashlib
import warnings
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import rasterio
from rasterio.errors import NotGeoreferencedWarning, RasterioError
from rasterio.io import DatasetReader

from mapprep.onboard.store.grid import Window
from mapprep.sources.errors import NotImageryError, SourceError
from mapprep.sources.layer import DownloadEstimate, Progress, digest_of
from mapprep.sources.text import decode_text

GEO_SUFFIXES = frozenset(
    {".tif", ".tiff", ".jp2", ".j2k", ".vrt", ".mbtiles", ".gpkg", ".img", ".hgt", ".asc"}
)
PICTURE_SUFFIXES = frozenset({".jpg", ".jpeg", ".png", ".webp", ".bmp", ".gif"})
SIDECAR_SUFFIXES = (
    ".wld",
    ".tfw",
    ".tifw",
    ".jgw",
    ".jpgw",
    ".pgw",
    ".j2w",
    ".prj",
    ".msk",
    ".ovr",
    ".aux.xml",
)
MAX_FILES = 20_000
MAX_TEXT_BYTES = 5_000_000
GDAL_OPTIONS = {
    # By default GDAL paints the lost part of a cut JPEG grey, and only warns.
    "GDAL_ERROR_ON_LIBJPEG_WARNING": True,
    "GDAL_PNG_WHOLE_IMAGE_OPTIM": False,
    # And it drops the vertical datum of a GeoTIFF 1.0 file, which most terrain is.
    "GTIFF_REPORT_COMPD_CS": True,
    # And reading a large file's thumbnail would fill a twentieth of the computer's memory.
    "GDAL_CACHEMAX": 256 * 2**20,
}

# The lack of georeferencing is reported as an error, in words that say what to do.
warnings.filterwarnings("ignore", category=NotGeoreferencedWarning)


class RasterFile(Protocol):
    """A file that GDAL can read, on disk or on a server."""

    @property
    def name(self) -> str:
        """Fit for messages and provenance."""

    def open(self) -> AbstractContextManager[DatasetReader]: ...

    def digest(self) -> str: ...

    def sidecar(self, *suffixes: str) -> str | None: ...

    def estimate_download(self, windows: Iterable[Window]) -> DownloadEstimate: ...

    def download(self, windows: Iterable[Window], progress: Progress) -> None: ...


@dataclass(frozen=True)
class LocalFile:
    path: Path
    table: str | None = None
    zoom: int | None = None  # of a tile pyramid; None is its finest
    corners_deg: tuple[
        tuple[float, float], ...
    ] = ()  # by a KML: lon and lat, anticlockwise from the lower left

    @property
    def name(self) -> str:
        return self.path.name if self.zoom is None else f"{self.path.name}, zoom {self.zoom}"

    @contextmanager
    def open(self) -> Iterator[DatasetReader]:
        options = {"TABLE": self.table} if self.table and self.path.suffix.lower() == ".gpkg" else {}
        options |= {} if self.zoom is None else {"ZOOM_LEVEL": str(self.zoom)}
        try:
            with rasterio.Env(**GDAL_OPTIONS), self._open(options) as dataset:
                yield dataset
        except UnicodeDecodeError:
            raise undecodable(str(self.path)) from None
        except UnicodeEncodeError:
            raise SourceError(f"The path {str(self.path)!a} is not valid UTF-8. Rename it.") from None
        except RasterioError as error:
            raise SourceError(
                f"{self.path} is damaged or cut short ({error.__cause__ or error}). Copy or export it again."
            ) from None

    def _open(self, options: dict[str, str]) -> DatasetReader:
        if self.path.name.lower().endswith(SIDECAR_SUFFIXES):
            raise SourceError(
                f"{self.path} only accompanies a picture. Give the picture itself, with this beside it."
            )
        try:
            dataset = rasterio.open(self.path, **options)
        except RasterioError as error:
            is_database = self.path.suffix.lower() in (".mbtiles", ".gpkg")
            kind = NotImageryError if is_database else SourceError
            raise kind(f"{self.path} {self._why_unreadable(error)}") from None
        if dataset.count == 0:
            tables = ", ".join(name.rpartition(":")[2] for name in dataset.subdatasets)
            dataset.close()
            raise SourceError(f"{self.path} holds several rasters ({tables}). Choose one with --layer.")
        return dataset

    def _why_unreadable(self, error: RasterioError) -> str:
        suffix = self.path.suffix.lower()
        if suffix in (".mbtiles", ".gpkg"):
            what = f"no raster table named {self.table!r}" if self.table else "no imagery"
            return (
                f"holds {what}: it has vector data or is damaged. Give a file with JPEG, PNG or WebP tiles."
            )
        if suffix in (".ecw", ".sid"):
            return "is in a proprietary format. Export it as a GeoTIFF, for example with QGIS."
        return f"cannot be read as a raster ({error}). Give a GeoTIFF, JPEG 2000, VRT, MBTiles or GeoPackage."

    def digest(self) -> str:
        hashes = []
        for path in self._members(set()):
            with path.open("rb") as file:
                hashes.append(hashlib.file_digest(file, "sha256").hexdigest())
        return digest_of(sorted(hashes), self.table)

    def _members(self, seen: set[Path]) -> set[Path]:
        """The file, its sidecars and, for a VRT, its sources and theirs."""
        seen.add(self.path.resolve())
        with self.open() as dataset:
            names, is_virtual = dataset.files, dataset.driver == "VRT"
        for member in [Path(name).resolve() for name in names]:
            if not member.is_file():
                raise SourceError(
                    f"{self.path} refers to {member.name.partition('?')[0]}, which is not a file on this "
                    "machine. Put it back, or give the sources themselves in place of the VRT."
                )
            if is_virtual and member not in seen and member.suffix.lower() in GEO_SUFFIXES | PICTURE_SUFFIXES:
                LocalFile(member)._members(seen)
            seen.add(member)
        # An SQLite file that is open in QGIS has its latest edits here.
        if (journal := self.path.with_name(self.path.name + "-wal")).is_file() and journal.stat().st_size:
            seen.add(journal)
        return seen

    def sidecar(self, *suffixes: str) -> str | None:
        """The text of the first file beside this one that has one of the suffixes."""
        for path in map(self.path.with_suffix, (*suffixes, *map(str.upper, suffixes))):
            if path.is_file():
                return read_text(path)
        return None

    def estimate_download(self, windows: Iterable[Window]) -> DownloadEstimate:
        return DownloadEstimate()

    def download(self, windows: Iterable[Window], progress: Progress) -> None:
        """Nothing to fetch."""


def undecodable(name: str) -> SourceError:
    return SourceError(
        f"{name} names its CRS or units in text that is not UTF-8. Export it again with QGIS, choosing the "
        "CRS by its EPSG code."
    )


def read_text(path: Path) -> str:
    if path.stat().st_size > MAX_TEXT_BYTES:
        raise SourceError(f"{path} is over {MAX_TEXT_BYTES // 10**6} MB, the limit. Is it the right file?")
    return decode_text(path.read_bytes())
