"""Where reports may be written: a second run replaces its own file, and never any other."""

import os
from collections.abc import Mapping
from pathlib import Path

from mapprep.onboard.drafts import check_writable
from mapprep.onboard.errors import UsageError

# What each kind of file has near its start.
REPORT = b'<meta name="generator" content="mapprep">'
GEOJSON = b'"name": "mapprep verify"'
CALIBRATION = b'"mapprep_calibration"'

_START_BYTES = 400


def check_outputs(map_path: Path, outputs: Mapping[bytes, Path | None]) -> None:
    """Called before the work, so that none is wasted."""
    given = {mark: path for mark, path in outputs.items() if path}
    targets = {mark: Path(os.path.realpath(path)) for mark, path in given.items()}
    if len(set(targets.values())) < len(targets):
        raise UsageError("Two outputs have the same path. Give each its own.")
    for mark, target in targets.items():
        path = given[mark]
        if target.is_relative_to(os.path.realpath(map_path)):
            raise UsageError(f"{path} is the map itself, or lies inside it. Choose another path.")
        if target.exists() and not (target.is_file() and _is_empty_or_marked(target, mark)):
            raise UsageError(
                f"{path} exists, and this command did not write it. Choose another path, or remove it."
            )
        check_writable(path)


def _is_empty_or_marked(path: Path, mark: bytes) -> bool:
    with path.open("rb") as file:
        start = file.read(_START_BYTES)
    return not start or mark in start
