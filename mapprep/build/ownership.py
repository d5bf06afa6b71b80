"""Telling mapprep's files from the user's, by name, so that a build deletes only its own."""

import re

from mapprep.build.storage import Storage, is_litter, read_if_there
from mapprep.onboard.errors import MapprepError
from mapprep.onboard.store.layout import AREA_PATH, ROUTE_PATH
from mapprep.onboard.store.manifest import MANIFEST_NAME

_HALF_WRITTEN = r"\.[0-9a-f]{32}\.partial"
_DRAFT_FOLDER = r"mapprep\.[0-9a-f]{16}"
_WORKSPACE_CHILD = re.compile(rf"mapprep\.(lock|inputs|complete)|{_DRAFT_FOLDER}|{_HALF_WRITTEN}")
_REGION_FILE = re.compile(
    rf"{MANIFEST_NAME}|{AREA_PATH}|{ROUTE_PATH}|zarr\.json|networks/\w+\.onnx"
    r"|(\d+|dense|tiles|super_resolved|terrain)/(\w+/)*(zarr\.json|c(/\d+)+)"
)
_DRAFT_FILE = re.compile(
    rf"{_DRAFT_FOLDER}/(journal/[\w-]+|(region|replaced)/({_REGION_FILE.pattern})|.*/{_HALF_WRITTEN})"
)


def own_children(workspace: Storage) -> set[str]:
    return set(filter(_WORKSPACE_CHILD.fullmatch, workspace.children()))


def check_only_draft_files(workspace: Storage) -> None:
    """The drafts' folders are deleted whole. What lies beside them is left alone."""
    in_drafts = (name for name in workspace.names() if re.match(f"{_DRAFT_FOLDER}/", name))
    if foreign := [name for name in in_drafts if not (_DRAFT_FILE.fullmatch(name) or is_litter(name))]:
        raise MapprepError(
            f"The build would delete {workspace}/{min(foreign)}, which mapprep did not write. "
            "Move it out and run the same command again to resume."
        )


def check_only_region_files(out: Storage) -> None:
    if foreign := [name for name in out.names() if not (_REGION_FILE.fullmatch(name) or is_litter(name))]:
        raise MapprepError(
            f"Replacing {out} would delete {min(foreign)}, which mapprep did not write. Move it out."
        )


def check_replaceable(out: Storage, may_replace: bool) -> None:
    """Refuse to build over anything but an empty folder or, when asked, a region and nothing else."""
    if not out.children():
        return
    if b'"mapprep"' not in (read_if_there(out, "zarr.json") or b""):
        raise MapprepError(f"{out} exists and is not a mapprep region. Choose another --out, or remove it.")
    if not may_replace:
        raise MapprepError(
            f"{out} is a finished region already. Add --grow to add ground or layers to it, "
            "or --overwrite to replace it."
        )
    check_only_region_files(out)
