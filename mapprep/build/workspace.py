"""The place beside the output in which a region is built, so that only a finished one ever has its name."""

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from pydantic import ValidationError

from mapprep.build.encoding import File
from mapprep.build.ownership import (
    check_only_draft_files,
    check_only_region_files,
    check_replaceable,
    own_children,
)
from mapprep.build.storage import LOCK, BusyError, FolderStorage, Storage, read_if_there, storage_at
from mapprep.onboard.errors import DamagedMapError, MapprepError, UsageError
from mapprep.onboard.store.files import UNFINISHED_SUFFIX, Location, MapFiles
from mapprep.onboard.store.manifest import MANIFEST_NAME, FileEntry, Manifest

Entries = Mapping[str, FileEntry]

_CURRENT = "mapprep.inputs"  # names the folder that is being filled
_COMPLETE = "mapprep.complete"  # says that only the move into place remains


@dataclass(frozen=True)
class Draft:
    """The region so far and a journal of the tasks that are in it, for one set of inputs.

    Each set has its own folder, so a worker that outlives its build cannot write into the next one's.
    """

    workspace: Storage
    folder: str

    @property
    def region(self) -> Storage:
        return self.workspace.child(f"{self.folder}/region")

    def files(self, entries: Entries) -> MapFiles:
        """These files of the region, to read from."""
        return MapFiles(str(self.region), self.region, Manifest.of(entries))

    def write(self, files: Iterable[File]) -> Entries:
        if read_if_there(self.workspace, _CURRENT) != self.folder.encode():
            raise MapprepError(
                f"The build in {self.workspace} cannot be seen, or another has replaced it. "
                "On a cluster, --out must be a bucket or a folder that every worker has at the same path."
            )
        region, entries = self.region, {}
        for name, content in files:
            region.write(name, content)
            entries[name] = FileEntry.of(content)
        return entries

    def record(self, task_name: str, entries: Entries) -> None:
        self.workspace.write(f"{self.folder}/journal/{task_name}", Manifest.of(entries).to_bytes())

    def recorded(self, task_name: str) -> Entries | None:
        """What the task wrote in an earlier run, if all of that is still there and sound."""
        try:
            record = Manifest.model_validate_json(self.workspace.read(f"{self.folder}/journal/{task_name}"))
            files = self.files(record.files)
            for name in record.files:
                files.read(name)
        except (FileNotFoundError, ValidationError, DamagedMapError):
            return None
        return record.files if record.is_intact else None


class Workspace:
    def __init__(self, out: Storage, storage: Storage) -> None:
        self.out, self._storage = out, storage

    def start(self, inputs_key: str) -> Draft:
        """Keep what an earlier run left only if it had the same inputs."""
        folder = f"mapprep.{inputs_key[:16]}"
        check_only_draft_files(self._storage)
        self._storage.remove(own_children(self._storage) - {LOCK, _CURRENT, folder})
        self._storage.write(_CURRENT, folder.encode())
        return Draft(self._storage, folder)

    def publish(self, draft: Draft, entries: Entries, result_key: str, may_replace: bool) -> None:
        check_only_draft_files(self._storage)
        draft.region.remove(set(draft.region.names()) - set(entries))
        check_replaceable(self.out, may_replace)  # a build can take hours, and the output may have changed
        draft.write([(MANIFEST_NAME, Manifest.of(entries).to_bytes())])
        self._storage.write(_COMPLETE, result_key.encode())
        self.finish_publishing()

    def finish_publishing(self) -> str | None:
        """Move a complete region into place, if there is one, and return the key it was published with."""
        if (result_key := read_if_there(self._storage, _COMPLETE)) is None:
            return None
        if folder := read_if_there(self._storage, _CURRENT):
            region = Draft(self._storage, folder.decode()).region
            if read_if_there(region, MANIFEST_NAME):
                check_only_region_files(self.out)
                region.move_to(str(self.out))
        self.clear()
        return result_key.decode()

    def clear(self) -> None:
        check_only_draft_files(self._storage)
        self._storage.remove([_CURRENT])
        self._storage.remove(own_children(self._storage) - {LOCK, _COMPLETE})
        self._storage.remove([_COMPLETE])


@contextmanager
def open_workspace(location: Location) -> Iterator[Workspace]:
    """Hold the only right to build there."""
    out = storage_at(location)
    if isinstance(out, FolderStorage):
        _check_folder_name(location, out.root)
    storage = storage_at(f"{out}{UNFINISHED_SUFFIX}")
    if storage.children() and not own_children(storage):
        raise MapprepError(
            f"{storage} is in the way and is not an unfinished build. Move it, or change --out."
        )
    with ExitStack() as held:
        try:
            held.enter_context(storage.locked())
        except BusyError:
            raise MapprepError(f"Another build is writing {out}. Let it end, or change --out.") from None
        yield Workspace(out, storage)


def _check_folder_name(given: Location, out: Path) -> None:
    if scheme := re.match(r"(\w{2,}):/", str(given)):
        raise UsageError(f"--out takes a folder or an s3:// address, not {scheme[1]}://.")
    if out.exists() and not out.is_dir():
        raise MapprepError(f"{out} is a file, and a region is a folder. Choose another --out.")
    if out == Path.cwd() or out.is_mount():
        raise MapprepError(
            f"{out} is the current folder or a whole drive. Name a new folder in it, such as region.zarr."
        )
