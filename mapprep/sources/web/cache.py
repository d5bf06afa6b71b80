"""Downloads on disk, one folder for each host, so that a rebuild needs no network."""

import hashlib
import os
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import platformdirs

from mapprep.sources.options import SourceOptions
from mapprep.sources.web.urls import host_of

FRESH_FOR_S = 24 * 3600.0
"""Whatever may change is then asked for again, if the server answers."""

_CHECKSUM_BYTES = 32


@dataclass(frozen=True)
class Entry:
    path: Path
    stale_before_s: float

    def load(self) -> bytes | None:
        """None if absent or damaged."""
        try:
            stored = self.path.read_bytes()
        except FileNotFoundError:
            return None
        content = stored[_CHECKSUM_BYTES:]
        return content if hashlib.sha256(content).digest() == stored[:_CHECKSUM_BYTES] else None

    def save(self, content: bytes) -> None:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        # A temporary file is private to its owner, which suits replies that echo a key.
        handle, part = tempfile.mkstemp(dir=self.path.parent, suffix=".part")
        try:
            with os.fdopen(handle, "wb") as file:
                file.write(hashlib.sha256(content).digest() + content)
            Path(part).replace(self.path)
        except BaseException:
            Path(part).unlink(missing_ok=True)
            raise

    def forget(self) -> None:
        self.path.unlink(missing_ok=True)

    @property
    def host_folder(self) -> Path:
        return self.path.parents[1]

    @property
    def exists(self) -> bool:
        return self.path.exists()

    @property
    def is_fresh(self) -> bool:
        return self.exists and self.path.stat().st_mtime >= self.stale_before_s


@dataclass(frozen=True)
class Cache:
    folder: Path
    stale_before_s: float  # fixed at the start, so that nothing changes under a long build

    @classmethod
    def at(cls, options: SourceOptions) -> "Cache":
        chosen = (
            options.cache_dir or os.environ.get("MAPPREP_CACHE") or platformdirs.user_cache_path("mapprep")
        )
        return cls(Path(chosen).resolve(), max(time.time() - FRESH_FOR_S, options.renew_before_s))

    def entry(self, url: str, *details: object) -> Entry:
        key = hashlib.sha256(repr((url, *details)).encode()).hexdigest()
        host = "".join(c if c.isalnum() or c in ".-" else "_" for c in host_of(url).strip("."))
        return Entry(self.folder / host / key[:2] / key[2:], self.stale_before_s)
