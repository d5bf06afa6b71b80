"""The rasters in what the user named on disk. A folder takes whatever is read when it is named alone."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from shapely.geometry.base import BaseGeometry

from mapprep.sources.errors import NotGeoreferencedError, NotImageryError, SourceError
from mapprep.sources.files import GEO_SUFFIXES, MAX_FILES, PICTURE_SUFFIXES, SIDECAR_SUFFIXES, LocalFile
from mapprep.sources.georeferencing import Located, locate_raster
from mapprep.sources.mosaic import some_of
from mapprep.sources.options import SourceOptions
from mapprep.sources.overlays import overlays_of
from mapprep.sources.pyramids import PYRAMID_SUFFIXES, as_mbtiles, levels_of, tiles_in
from mapprep.sources.unpacking import ARCHIVE_SUFFIXES, unpacked
from mapprep.sources.web.cache import Cache

MOST_NESTED_ARCHIVES = 2

_RELIEF_TILES = re.compile(r"(^|[\W_])(d[est]m|hillshade)($|[\W_])", re.IGNORECASE)

# GDAL takes some of these for rasters, and would fetch what an XML file describes.
_DOCUMENT_SUFFIXES = (
    *SIDECAR_SUFFIXES,
    *(".aux", ".rrd", ".hdr", ".xml", ".json", ".geojson", ".html", ".htm", ".txt", ".csv", ".md", ".pdf"),
    *(".log", ".shp", ".shx", ".dbf", ".las", ".laz", ".ply", ".obj", "-wal", "-shm"),
)


def locate_path(path: Path, options: SourceOptions, area: BaseGeometry | None) -> list[Located]:
    """Of several, previews and vector files are passed over with a note."""
    search = _Search(options, area, Cache.at(options).folder)
    located = list(search.rasters(path.absolute()))
    if not located:
        none = SourceError(f"{path} holds no raster. Give a folder of GeoTIFF, JPEG 2000 or similar files.")
        raise next(iter(search.passed_over.values()), none)
    if search.passed_over:
        names = some_of(list(search.passed_over))
        note = f"Not georeferenced imagery that can be read, and left out of its folder: {names}."
        first = next((index for index, one in enumerate(located) if one.touches(area)), 0)
        located[first] = located[first].noted(note)
    return located


@dataclass
class _Search:
    options: SourceOptions
    area: BaseGeometry | None
    cache: Path
    passed_over: dict[str, SourceError] = field(default_factory=dict)
    _tried: int = 0

    def rasters(self, path: Path, archives: tuple[Path, ...] = ()) -> Iterator[Located]:
        """`archives` are the unpacked ones that it lies in."""
        suffix = path.suffix.lower()
        if path.is_dir():
            yield from self._in_folder(path, archives)
        elif suffix in ARCHIVE_SUFFIXES:
            if len(archives) >= MOST_NESTED_ARCHIVES:
                raise SourceError(f"{path.name} lies in an archive in an archive. Unpack them first.")
            yield from self._in_folder(folder := unpacked(path, self.cache), (*archives, folder))
        elif suffix == ".kml":
            yield from map(self._located, overlays_of(path, archives[-1] if archives else None))
        else:
            file = LocalFile(path, self.options.layer)
            yield from map(self._located, levels_of(file) if suffix in PYRAMID_SUFFIXES else [file])

    def _located(self, file: LocalFile) -> Located:
        self._tried += 1
        if self._tried > MAX_FILES:
            raise SourceError(f"{file.path.parent} is among over {MAX_FILES:,} rasters. Give those you need.")
        return locate_raster(file, "file", self.options, self.area)

    def _in_folder(self, folder: Path, archives: tuple[Path, ...]) -> Iterator[Located]:
        """Overlays, then other files, then tile folders, which are mostly cut from one of those."""
        placed: set[Path] = set()
        members = sorted(_members(folder))
        # An overlay's pictures are placed by its KML, of which the uppermost links to the others.
        kmls = [one for one in members if one.suffix.lower() == ".kml"]
        for kml in sorted(kmls, key=lambda one: len(one.parts)):
            for located in self._unless_passed_over(kml, archives):
                assert isinstance(located.file, LocalFile)
                if located.file.path not in placed:
                    placed.add(located.file.path)
                    yield located
        for member in members:
            if member not in kmls and not member.is_dir() and member.resolve() not in placed:
                yield from self._unless_passed_over(member, archives)
        for pyramid in filter(Path.is_dir, members):
            if pyramid != folder and _RELIEF_TILES.search(pyramid.name):
                self.passed_over[pyramid.name] = NotImageryError(f"{pyramid} shows heights, not the ground.")
            else:
                yield from self.rasters(as_mbtiles(pyramid, self.area, self.cache))

    def _unless_passed_over(self, member: Path, archives: tuple[Path, ...]) -> list[Located]:
        """What is surely meant as imagery must be readable. Anything else may be a bystander."""
        suffix = member.suffix.lower()
        try:
            if suffix != ".kml" and (archives or suffix != ".vrt") and _refers_elsewhere(member):
                raise NotImageryError(f"{member.name} only refers to other data. Give it by its own name.")
            return list(self.rasters(member, archives))
        except SourceError as error:
            is_plain = isinstance(error, NotGeoreferencedError) and suffix in PICTURE_SUFFIXES
            is_bystander = isinstance(error, NotImageryError) or suffix not in GEO_SUFFIXES | PICTURE_SUFFIXES
            if self._tried > MAX_FILES or not (is_plain or is_bystander):
                raise
            self.passed_over[member.name] = error
            return []


def _members(folder: Path) -> Iterator[Path]:
    """Its files and tile folders, less those that are hidden."""
    if is_pyramid := bool(tiles_in(folder)):
        yield folder
    for path in folder.iterdir():
        name = path.name.lower()
        if name.startswith((".", "__macosx")) or (is_pyramid and (name.isdecimal() or name.endswith(".kml"))):
            continue
        if path.is_dir():
            yield from () if path.is_symlink() else _members(path)
        elif not name.endswith(_DOCUMENT_SUFFIXES) and (name == "hdr.adf" or not name.endswith(".adf")):
            yield path


def _refers_elsewhere(path: Path) -> bool:
    """GDAL knows a VRT or a service's description by its content, and reads whatever that names."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        text = file.read(1024).partition(b"\0")[0]
    return bool(re.search(rb'<(VRTDataset|GDAL|W[MC][ST]|\?xml )|\A\s*\{\s*"', text))
