"""Where a build writes: a folder, or a prefix in a bucket. Either can be sent to a worker."""

import re
import shutil
import threading
import time
import uuid
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

from filelock import FileLock, Timeout

from mapprep.onboard.drafts import draft_of
from mapprep.onboard.errors import MapprepError
from mapprep.onboard.store.bucket import Bucket, bucket_url
from mapprep.onboard.store.files import Folder, Location
from mapprep.onboard.store.manifest import MANIFEST_NAME

LOCK = "mapprep.lock"
HEARTBEAT_S = 4.0

_COPIES_AT_ONCE = 16
_LITTER = re.compile(r"\.DS_Store|\._.+|Thumbs\.db|desktop\.ini|\.directory", re.IGNORECASE)


def is_litter(name: str) -> bool:
    """Whether a file manager left this file, unasked, in a folder that it showed."""
    return bool(_LITTER.fullmatch(name.rpartition("/")[2]))


class BusyError(Exception):
    """Another build holds the lock."""


class FolderStorage(Folder):
    def child(self, name: str) -> "FolderStorage":
        return FolderStorage(self.root / name)

    def children(self) -> set[str]:
        """A folder that holds only litter has none."""
        return {path.name for path in self.root.glob("*") if path.is_dir() or not is_litter(path.name)}

    def write(self, name: str, content: bytes) -> None:
        try:
            with draft_of(self.root / name, clears_old=False) as draft:
                draft.write_bytes(content)
        except OSError as error:
            raise MapprepError(
                f"Cannot write {self.root / name}: {error.strerror}. "
                "Put that right and run the same command again to resume."
            ) from error

    def remove(self, names: Iterable[str]) -> None:
        """Files, or folders with all that is in them."""
        for path in (self.root / name for name in names):
            if path.is_dir() and not path.is_symlink():
                shutil.rmtree(path)
            else:
                path.unlink(missing_ok=True)

    def move_to(self, target: Location) -> None:
        """Become the target, replacing it. After an interruption, calling this again completes it."""
        if Path(target).exists():
            replaced = self.root.with_name("replaced")
            shutil.rmtree(replaced, ignore_errors=True)
            Path(target).rename(replaced)
        self.root.rename(target)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """The system lets go of the lock when its holder dies. An empty folder is removed afterwards."""
        self.root.mkdir(parents=True, exist_ok=True)
        lock = FileLock(self.root / LOCK, blocking=False)
        try:
            lock.acquire()
        except Timeout:
            raise BusyError from None
        try:
            yield
        finally:
            is_spent = self.children() <= {LOCK}
            lock.release()
            if is_spent:
                with suppress(OSError):  # the next build may have taken the folder over already
                    for path in self.root.glob("*"):
                        if path.name == LOCK or is_litter(path.name):
                            path.unlink(missing_ok=True)
                    self.root.rmdir()


class BucketStorage(Bucket):
    def child(self, name: str) -> "BucketStorage":
        return BucketStorage(f"{self.url}/{name}")

    def children(self) -> set[str]:
        return {name.partition("/")[0] for name in self.names() if not is_litter(name)}

    def write(self, name: str, content: bytes) -> None:
        with self._store() as store:
            store.put(self._prefix + name, content, use_multipart=False)

    def remove(self, names: Iterable[str]) -> None:
        """Files, or prefixes with all that is under them."""
        doomed = set(names)
        files = [name for name in self.names() if name in doomed or name.partition("/")[0] in doomed]
        with self._store() as store:
            store.delete([self._prefix + name for name in files])

    def move_to(self, target: Location) -> None:
        """A bucket cannot rename. The server copies, and the manifest that makes it a map arrives last."""
        bucket = BucketStorage(str(target))
        names = set(self.names()) - {MANIFEST_NAME}
        with ThreadPoolExecutor(_COPIES_AT_ONCE) as pool:
            list(pool.map(partial(self._copy_to, bucket), names))
        bucket.remove(set(bucket.names()) - names - {MANIFEST_NAME})
        self._copy_to(bucket, MANIFEST_NAME)
        self.remove([MANIFEST_NAME])

    @contextmanager
    def locked(self) -> Iterator[None]:
        """The holder keeps rewriting the lock, so one that stays the same was left by a dead build."""
        if left := read_if_there(self, LOCK):
            time.sleep(3 * HEARTBEAT_S)
            if read_if_there(self, LOCK) not in (left, None):
                raise BusyError
        self.write(LOCK, claim := uuid.uuid4().bytes)
        time.sleep(HEARTBEAT_S / 8)  # of two builds that start together, the later writer goes on
        if read_if_there(self, LOCK) != claim:
            raise BusyError
        released = threading.Event()
        heartbeat = threading.Thread(target=self._renew_until, args=[released], daemon=True)
        heartbeat.start()
        try:
            yield
        finally:
            released.set()
            heartbeat.join()
            self.remove([LOCK])

    def _renew_until(self, released: threading.Event) -> None:
        while not released.wait(HEARTBEAT_S):
            with suppress(MapprepError):  # the build's own writes will report an outage
                self.write(LOCK, uuid.uuid4().bytes)

    def _copy_to(self, target: "BucketStorage", name: str) -> None:
        with self._store() as store:
            store.copy(self._prefix + name, target._prefix + name)


Storage = FolderStorage | BucketStorage


def storage_at(location: Location) -> Storage:
    url = bucket_url(location)
    return BucketStorage(url) if url else FolderStorage(Path(location).resolve())


def read_if_there(storage: Storage, name: str) -> bytes | None:
    try:
        return storage.read(name)
    except FileNotFoundError:
        return None
