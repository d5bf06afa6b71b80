"""What a flight needs of a region, as one file: an uncompressed zip, which is read in place."""

import math
import re
import stat
import zipfile
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

from mapprep.area import AreaOptions
from mapprep.build.encoding import File
from mapprep.mission.packing.contents import Contents
from mapprep.mission.packing.corridor import Corridor
from mapprep.mission.packing.selection import OPTIONAL, PRECISION, Selection, ever_smaller, needed
from mapprep.mission.target import check_target
from mapprep.onboard.drafts import draft_of
from mapprep.onboard.errors import DamagedMapError, MapprepError, UsageError
from mapprep.onboard.frames.camera import Camera
from mapprep.onboard.navigation.calibration import CALIBRATION_PATH, Calibration
from mapprep.onboard.store.files import REMEDY, Location, MapFiles
from mapprep.onboard.store.integrity import OnProgress, ignore_progress, verify
from mapprep.onboard.store.layout import CAMERA_PATH
from mapprep.onboard.store.manifest import MANIFEST_NAME, FileEntry, Manifest
from mapprep.onboard.store.metadata import MapMetadata
from mapprep.onboard.store.reader import open_map

_UNIX = 3
# At most this much for each file besides its name, three times over: two zip headers and a manifest entry.
_FILE_OVERHEAD_BYTES = 240
_PACKAGE_OVERHEAD_BYTES = 400


@dataclass(frozen=True)
class Packaged:
    path: Path
    metadata: MapMetadata  # its `package` says what was left out, and what was given up to fit
    size_bytes: int
    digest: str
    notes: tuple[str, ...]


def package(
    region: Location,
    out: Location,
    *,
    route: Location | None = None,
    max_size: int | str | None = None,
    camera: Camera | None = None,
    calibration: Calibration | None = None,
    height_m: float | None = None,
    margin_m: float | None = None,
    route_only: bool = False,
    keep: Collection[str] = (),
    overwrite: bool = False,
    on_progress: OnProgress = ignore_progress,
) -> Packaged:
    """Write and verify a package. An earlier package at `out` is replaced; any other file only if asked."""
    out, max_bytes = Path(out), parse_size(max_size) if isinstance(max_size, str) else max_size
    if unknown := set(keep) - set(choices := [*OPTIONAL, PRECISION]):
        raise UsageError(f"There is no layer {min(unknown)!r} to keep. Choose from {', '.join(choices)}.")
    if route is None and (height_m, margin_m) != (None, None):
        raise UsageError("--height and --margin widen a route. Give one with --route.")
    options = AreaOptions(camera.hfov_deg if camera else AreaOptions.hfov_deg, height_m, margin_m, route_only)
    check_target(region, out, overwrite or _is_package(out))
    with open_map(region) as stored, draft_of(out) as draft:
        if stored.metadata.package:
            raise UsageError(f"{region} is a package already. Give the region that it was made from.")
        extras = {CAMERA_PATH: camera.model_dump_json().encode()} if camera else {}
        if calibration:
            extras[CALIBRATION_PATH] = calibration.for_map(stored.metadata).to_bytes()
        corridor = None if route is None else Corridor(stored, route, options)
        contents = Contents(stored, extras, on_progress)
        selection = needed(stored.metadata, corridor, camera, keep)
        metadata = contents.metadata(selection)  # before any long work: a route may miss the imagery
        if max_bytes is not None:
            selection = _first_to_fit(contents, ever_smaller(selection, stored.metadata, camera), max_bytes)
            metadata = contents.metadata(selection)
        _write(draft, chain(contents.other_files(selection).items(), contents.shards(selection)))
        integrity = verify(draft, on_progress)
        if not integrity.ok:
            raise DamagedMapError(
                f"The package of {region} failed its check: {integrity.problems[0]}. {REMEDY}"
            )
    notes = corridor.area.notes if corridor else ()
    return Packaged(out, metadata, out.stat().st_size, str(integrity.digest), notes)


def parse_size(text: str) -> int:
    """200MB is 200,000,000 bytes, and 200MiB is 200 x 1024 x 1024."""
    found = re.fullmatch(r"(\d{1,15}(?:\.\d{0,9})?|\.\d{1,9})\s*(?:([KMGT])(I)?)?B?", text.strip().upper())
    if not found:
        raise UsageError(f"--max-size {text!r} is not a size. Write it like 200MB or 1.5GB.")
    return round(float(found[1]) * (1024 if found[3] else 1000) ** " KMGT".index(found[2] or " "))


def _first_to_fit(contents: Contents, selections: Iterable[Selection], max_bytes: int) -> Selection:
    def size_bytes(selection: Selection) -> int:
        others = {path: len(content) for path, content in contents.other_files(selection).items()}
        return _zipped_bytes(contents.shard_sizes(selection) | others)

    for selection in selections:
        if _zipped_bytes(contents.shard_sizes(selection)) <= max_bytes and size_bytes(selection) <= max_bytes:
            return selection
    remedy = "shorten the route" if selection.corridor else "cut the map to a --route"
    raise MapprepError(
        f"The smallest usable package needs {math.ceil(size_bytes(selection) / 1e4) / 100:.2f}MB, "
        f"and --max-size is {max_bytes:,} bytes. Allow that much, or {remedy}."
    )


def _zipped_bytes(sizes: Mapping[str, int]) -> int:
    return _PACKAGE_OVERHEAD_BYTES + sum(
        size + _FILE_OVERHEAD_BYTES + 3 * len(path) for path, size in sizes.items()
    )


def _write(path: Path, files: Iterable[File]) -> None:
    entries = {}
    with zipfile.ZipFile(path, "x") as archive:
        for name, content in files:
            archive.writestr(_member(name), content)
            entries[name] = FileEntry.of(content)
        archive.writestr(_member(MANIFEST_NAME), Manifest.of(entries).to_bytes())


def _member(name: str) -> zipfile.ZipInfo:
    """Dated 1980 and with fixed permissions, so that the same region gives the same bytes anywhere."""
    member = zipfile.ZipInfo(name)
    member.create_system = _UNIX
    member.external_attr = (stat.S_IFREG | 0o644) << 16
    return member


def _is_package(path: Path) -> bool:
    if not path.is_file():
        return False
    try:
        MapFiles.open(path).close()
    except MapprepError:
        return False
    return True
