"""Zip files: KMZ, DJI's missions, and zipped shapefiles."""

import tempfile
import zipfile
import zlib
from pathlib import Path, PurePosixPath

from mapprep.area.drawings import read_kml
from mapprep.area.gis import SHAPEFILE_MAGIC, read_gis
from mapprep.area.plan import AreaError, FlightPlan, refuse_if_large
from mapprep.area.wpml import is_wpml, read_wpml
from mapprep.sources.markup import parse_xml
from mapprep.sources.text import decode_text

ZIP_MAGIC = b"PK"
MAX_MEMBERS = 10_000
_MARKUP_SUFFIXES = (".kml", ".wpml")
_SHAPEFILE_SUFFIXES = (".shp", ".shx", ".prj")
_BOUNDED_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)  # the others unpack without limit in one read


def read_archive(path: Path) -> FlightPlan:
    members = _unpack(path)
    roots = [
        parse_xml(decode_text(data)) for name, data in members.items() if name.suffix in _MARKUP_SUFFIXES
    ]
    if roots:
        return read_wpml(*roots) if any(map(is_wpml, roots)) else read_kml(*roots)
    shapefiles = [
        name for name, data in members.items() if name.suffix == ".shp" and data[:4] == SHAPEFILE_MAGIC
    ]
    if not shapefiles:
        raise AreaError(
            "the archive holds no .kml, .wpml or .shp file. Unpack it and name the area's own file."
        )
    with tempfile.TemporaryDirectory() as folder:
        # Members get names of our own, so none can land outside the folder.
        copies = [Path(folder, f"shapes-{number}.shp") for number in range(1, len(shapefiles) + 1)]
        for name, copy in zip(shapefiles, copies, strict=True):
            for suffix in _SHAPEFILE_SUFFIXES:
                if data := members.get(name.with_suffix(suffix)):
                    copy.with_suffix(suffix).write_bytes(data)
        return read_gis(*copies)


def _unpack(path: Path) -> dict[PurePosixPath, bytes]:
    """The members that can hold an area, by their names in lower case."""
    try:
        with zipfile.ZipFile(path) as archive:
            if len(archive.infolist()) > MAX_MEMBERS:
                raise AreaError(f"the archive has more than {MAX_MEMBERS:,} files. Save the area alone.")
            named = {PurePosixPath(member.filename.lower()): member for member in archive.infolist()}
            wanted = {
                name: member
                for name, member in named.items()
                if name.suffix in (*_MARKUP_SUFFIXES, *_SHAPEFILE_SUFFIXES) and not name.name.startswith("._")
            }
            refuse_if_large(sum(member.file_size for member in wanted.values()), "unpacked, the archive")
            return {name: _read(archive, member) for name, member in wanted.items()}
    except (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError) as error:
        raise AreaError(f"the archive is damaged or encrypted ({error}). Copy or export it again.") from error


def _read(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> bytes:
    if member.compress_type not in _BOUNDED_METHODS:
        raise AreaError("the archive uses an unusual compression. Zip it again with the usual one (deflate).")
    with archive.open(member) as file:
        return file.read(member.file_size)
