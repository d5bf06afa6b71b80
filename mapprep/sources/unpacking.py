"""Downloads that come packed. They are unpacked into the cache, and then read as any folder is."""

import gzip
import hashlib
import lzma
import shutil
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from mapprep.sources.errors import SourceError

ARCHIVE_SUFFIXES = frozenset({".zip", ".kmz", ".tar", ".tgz", ".gz"})
MAX_MEMBERS = 300_000
MAX_UNPACKED_BYTES = 200_000_000_000

_DAMAGE = (
    *(zipfile.BadZipFile, tarfile.TarError, gzip.BadGzipFile, zlib.error, lzma.LZMAError),
    *(EOFError, RuntimeError, ValueError),
)


def unpacked(archive: Path, cache: Path) -> Path:
    with archive.open("rb") as file:
        folder = cache / "unpacked" / hashlib.file_digest(file, "sha256").hexdigest()[:32]
    if not folder.exists():
        with drafted(folder) as draft:
            try:
                _unpack(archive, draft)
            except _DAMAGE as error:
                raise SourceError(
                    f"{archive} is damaged, cut short or encrypted ({error}). Download it again."
                ) from error
    return folder


@contextmanager
def drafted(folder: Path) -> Iterator[Path]:
    """A folder to fill, which becomes this one."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        (draft := Path(scratch, "draft")).mkdir()
        yield draft
        if not folder.exists():  # else another build was quicker
            draft.rename(folder)


def _unpack(archive: Path, folder: Path) -> None:
    if archive.suffix.lower() in (".zip", ".kmz"):
        with zipfile.ZipFile(archive) as zipped:
            _check_room(archive, folder, (member.file_size for member in zipped.infolist()))
            for member in zipped.infolist():
                if member.header_offset < 0:  # its OSError could not be told from a full disk's
                    raise zipfile.BadZipFile("a file starts before the archive does")
                member.filename = member.filename.replace("\\", "/")  # as some Windows programs write it
                zipped.extract(member, folder)
    elif archive.name.lower().endswith((".tar", ".tgz", ".tar.gz")):
        with tarfile.open(archive) as tar:
            _check_room(archive, folder, (member.size for member in tar))
            tar.extractall(folder, [member for member in tar if member.isfile()], filter="data")
            while tar.fileobj and tar.fileobj.read(2**24):  # gzip's checksum is at the very end
                pass
    else:
        with gzip.open(archive) as packed, (folder / archive.stem).open("wb") as file:
            while piece := packed.read(2**24):
                _check_room(archive, folder, [len(piece)], file.tell())
                file.write(piece)


def _check_room(archive: Path, folder: Path, sizes_bytes: Iterable[int], written_bytes: int = 0) -> None:
    room_bytes = min(MAX_UNPACKED_BYTES - written_bytes, shutil.disk_usage(folder).free)
    for count, size_bytes in enumerate(sizes_bytes, 1):
        room_bytes -= size_bytes
        if count > MAX_MEMBERS or room_bytes < 0:
            raise SourceError(
                f"{archive} unpacks to more than {MAX_MEMBERS:,} files, {MAX_UNPACKED_BYTES // 10**9} GB or "
                "the cache's free space. Unpack the part that you need, or give --cache a larger disk."
            )
