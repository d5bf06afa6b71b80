"""The one writer of outputs: a file appears whole, or the earlier one stays."""

import hashlib
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .errors import MapprepError


def check_writable(path: Path) -> None:
    """For use before long work. The folder need not exist yet."""
    folder = next(parent for parent in Path(os.path.realpath(path)).parents if parent.exists())
    if not (folder.is_dir() and os.access(folder, os.W_OK)):
        raise MapprepError(f"Cannot write {path}: {folder} is not a writable folder. Choose another path.")


@contextmanager
def draft_of(path: Path, clears_old: bool = True) -> Iterator[Path]:
    """A path to write to. If the block ends without an error, what is there replaces the file at `path`, or
    the one that it links to. Where a library hides its write errors, the block must read the result back.

    Drafts that a killed run left of this file are removed first, unless others may be writing it too.
    """
    target = Path(os.path.realpath(path))
    target.parent.mkdir(parents=True, exist_ok=True)
    mark = hashlib.sha256(os.fsencode(target.name)).hexdigest()[:16]
    for old in target.parent.glob(f".{mark}*.partial") if clears_old else ():
        old.unlink(missing_ok=True)
    draft = target.with_name(f".{mark}{secrets.token_hex(8)}.partial")
    try:
        yield draft
        with draft.open("r+b") as file:
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def write_whole(path: Path, content: bytes) -> None:
    with draft_of(path) as draft:
        draft.write_bytes(content)
