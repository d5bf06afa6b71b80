"""A folder of geotagged copies, with OpenDroneMap's geo.txt."""

import hashlib
import io
import math
import os
import statistics
from collections import Counter
from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path

from PIL import Image

from mapprep.mission.placing.containers import STARTS, retagged
from mapprep.mission.placing.geotag import Geotag, Position
from mapprep.onboard.drafts import check_writable, write_whole
from mapprep.onboard.errors import UnreadableFrameError, UsageError
from mapprep.onboard.frames import Frame, FrameLoader
from mapprep.onboard.frames.attitude import STRAIGHT_DOWN_DEG
from mapprep.onboard.frames.tags import FROM_A_MAP, read_tags
from mapprep.onboard.navigation.fix import Fix
from mapprep.onboard.navigation.fixes_table import LocatedFrame
from mapprep.onboard.navigation.navigator import Navigator
from mapprep.onboard.store.integrity import OnProgress

GEO_FILE = "geo.txt"

_GEO_START = f"EPSG:4326\n# {FROM_A_MAP}\n"
_RECEIPTS = ".mapprep-copies"  # a line for each copy that was ever written in the folder
_SUFFIXES = frozenset({".jpg", ".jpeg", ".tif", ".tiff", ".png"})
_STILL_QUALITY = 95
_ALTITUDE_SIGMA_M = 10.0  # of a barometer, or of a terrain model


@dataclass(frozen=True)
class Copy:
    number: int  # of its frame
    frame: Frame
    path: Path


@dataclass(frozen=True)
class _GeoRow:
    name: str
    fix: Fix
    heights_m: tuple[float | None, ...]  # as recorded, as found, above take-off and above the ground


def plan_copies(frames: Sequence[Frame], folder: Path) -> list[Copy]:
    """Refuses whatever would touch an original, or replace a file that is not such a copy."""
    firsts: dict[tuple[str, float | None], int] = {}
    for number, frame in enumerate(frames):
        if not frame.in_video and ("#page=" in frame.name or frame.path.suffix.lower() not in _SUFFIXES):
            raise UsageError(
                f"--geotag takes videos, and JPEG, TIFF or PNG files of one picture; not {frame.name}."
            )
        firsts.setdefault((os.path.realpath(frame.path), frame.time_s if frame.in_video else None), number)
    if folder.exists() and not folder.is_dir():
        raise UsageError(f"{folder} is a file. Give --geotag a folder.")
    originals = {Path(path) for path, _ in firsts}
    homes = {one.parent for one in originals} | {Path(os.path.realpath(one.path.parent)) for one in frames}
    if Path(os.path.realpath(folder)) in homes:
        raise UsageError(
            f"{folder} holds the originals, which are never changed. Give --geotag another folder."
        )
    check_writable(geo := folder / GEO_FILE)
    if geo.exists() and not geo.read_bytes().startswith(_GEO_START.encode()):
        raise UsageError(f"{geo} exists, and this command did not write it. Give --geotag another folder.")
    names = _names([frames[number] for number in firsts.values()])
    copies = [Copy(n, frames[n], folder / name) for n, name in zip(firsts.values(), names, strict=True)]
    ledger = folder / _RECEIPTS
    receipts = set(ledger.read_text("ascii", "replace").split()) if ledger.exists() else set()
    for copy in copies:
        if copy.path.is_symlink() or (copy.path.exists() and not _is_earlier_copy(copy, originals, receipts)):
            raise UsageError(
                f"{copy.path} exists, and is not a copy of {copy.frame.name} as this command wrote it. "
                "Give --geotag another folder."
            )
    return copies


def write_copies(
    copies: Sequence[Copy],
    located: Sequence[LocatedFrame],
    false_tags: set[int],
    navigator: Navigator,
    on_progress: OnProgress,
) -> tuple[list[str], str | None]:
    """What the user should know, and what failed. `false_tags` are the frames whose own position is wrong."""
    rows, failures, counts, folder = [], [], Counter[str](), copies[0].path.parent
    write_whole(folder / GEO_FILE, _GEO_START.encode())  # no stale positions, should this run be cut short
    with closing(FrameLoader()) as loader:
        for done, copy in enumerate(copies, 1):
            fix = result if isinstance(result := located[copy.number].result, Fix) else None
            is_false, data = copy.number in false_tags, _original(copy.frame)
            recorded_m, identity = (
                None if is_false else _recorded_altitude_m(copy.frame),
                _identity(copy.frame, data),
            )
            geotag, row = None, None
            if fix:
                found_m = _found_altitude_m(fix, navigator) if recorded_m is None else None
                position = Position(fix.lat_deg, fix.lon_deg, fix.accuracy_m)
                geotag = Geotag(position, recorded_m is not None, found_m, identity)
                heights_m = (
                    recorded_m,
                    _found_altitude_m(fix, navigator),
                    copy.frame.hints.height_above_takeoff_m,
                    fix.height_m,
                )
                row = _GeoRow(copy.path.name, fix, heights_m)
            elif is_false and not copy.frame.in_video:
                geotag = Geotag(None, False, None, identity)
            try:
                counts[_write(copy, data, identity, geotag, loader)] += 1
                rows += [row] if row else []
            except (ValueError, UnreadableFrameError) as error:
                failures.append(f"{copy.frame.name} ({error})")
                copy.path.unlink(missing_ok=True)  # an earlier run's position
            on_progress("Geotagging", done, len(copies))
    listed = list(filter(_is_listable, rows))
    write_whole(folder / GEO_FILE, os.fsencode(_geo_text(listed)))
    notes = ["Copies: " + "; ".join(f"{count} {what}" for what, count in counts.items()) + "."]
    if len(listed) < len(rows):
        notes.append(
            f"{GEO_FILE} cannot name {len(rows) - len(listed)} of them, for their spaces. Their tags serve."
        )
    return notes, f"{len(failures)} could not be geotagged, such as {failures[0]}." if failures else None


def _is_listable(row: _GeoRow) -> bool:
    return row.name.split() == [row.name] and not row.name.startswith("#")


def _found_altitude_m(fix: Fix, navigator: Navigator) -> float | None:
    ground_m = navigator.elevation_m(fix.lat_deg, fix.lon_deg)
    return None if ground_m is None or fix.height_m is None else ground_m + fix.height_m


def _write(copy: Copy, data: bytes, identity: str, geotag: Geotag | None, loader: FrameLoader) -> str:
    """What became of it, in words."""
    if copy.frame.in_video:
        if geotag is None:
            copy.path.unlink(missing_ok=True)  # an earlier run's position
            return "video frames left out, having no fix"
        Image.fromarray(loader.from_video(copy.frame)).save(
            still := io.BytesIO(), "JPEG", quality=_STILL_QUALITY
        )
        data = still.getvalue()
    elif not data.startswith(STARTS) and geotag is None:
        return "left out, being unreadable"
    data = retagged(data, geotag) if geotag else data
    with copy.path.with_name(_RECEIPTS).open("a", encoding="ascii") as ledger:
        ledger.write(f"\n{_receipt(identity, data)}")
    write_whole(copy.path, data)
    if geotag is None:
        return "unchanged, having no fix"
    return "with the position found" if geotag.position else "with a false position removed"


def _names(frames: Sequence[Frame]) -> list[str]:
    """Their own, with as many of their folders in front as tell them apart."""
    parts = [
        (*path.parts[1:-1], f"{path.stem}_{frame.time_s:09.3f}s.jpg" if frame.in_video else path.name)
        for frame in frames
        for path in [Path(os.path.abspath(frame.path))]  # noqa: PTH100 (a link keeps its own name)
    ]
    names = [one[-1] for one in parts]
    for depth in range(2, max(map(len, parts)) + 1):
        counts = Counter(name.casefold() for name in names)
        names = [
            "_".join(one[-depth:]) if counts[name.casefold()] > 1 else name
            for one, name in zip(parts, names, strict=True)
        ]
    [(name, count)] = Counter(name.casefold() for name in names).most_common(1)
    if count > 1:
        raise UsageError(f"Two copies would be named {name}. Rename one of the originals.")
    return names


def _original(frame: Frame) -> bytes:
    try:
        return b"" if frame.in_video else frame.path.read_bytes()
    except OSError:  # the fixes table says why
        return b""


def _identity(frame: Frame, data: bytes) -> str:
    if not frame.in_video:
        return hashlib.sha256(data).hexdigest()
    return hashlib.sha256(
        f"{frame.path.name!a} {frame.path.stat().st_size} {frame.time_s}".encode()
    ).hexdigest()


def _receipt(identity: str, data: bytes) -> str:
    return hashlib.sha256(identity.encode() + data).hexdigest()


def _is_earlier_copy(copy: Copy, originals: set[Path], receipts: set[str]) -> bool:
    """Of this very frame, and not edited since."""
    if not copy.path.is_file() or copy.path.resolve() in originals:
        return False
    return _receipt(_identity(copy.frame, _original(copy.frame)), copy.path.read_bytes()) in receipts


def _recorded_altitude_m(frame: Frame) -> float | None:
    with suppress(UnreadableFrameError):
        return None if frame.in_video else read_tags(frame.path).altitude_m
    return None


def _geo_text(rows: Sequence[_GeoRow]) -> str:
    """Accuracies come after the height, so one kind of height that all the photos have is written.

    It is shifted to the recorded altitudes' datum, since photos that are not listed are placed by those.
    """
    kinds = zip(*(row.heights_m for row in rows), strict=True)
    heights_m = next((kind for kind in kinds if None not in kind), (None,) * len(rows))
    both = [(row.heights_m[0], height_m) for row, height_m in zip(rows, heights_m, strict=True)]
    shift_m = statistics.median([a - b for a, b in both if a is not None and b is not None] or [0])
    lines = []
    for row, height_m in zip(rows, heights_m, strict=True):
        fix, more = row.fix, ""
        if height_m is not None:
            angles_deg = fix.heading_deg, fix.pitch_deg - STRAIGHT_DOWN_DEG, fix.roll_deg
            sigmas_m = fix.accuracy_m, math.hypot(fix.height_sigma_m or 0, _ALTITUDE_SIGMA_M)
            more = "".join(f" {value:z.2f}" for value in (height_m + shift_m, *angles_deg, *sigmas_m))
        lines.append(f"{row.name} {fix.lon_deg:.8f} {fix.lat_deg:.8f}{more}\n")
    return _GEO_START + "".join(lines)
