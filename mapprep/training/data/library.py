"""Reads a folder of training pictures, groups those of the same ground, and holds some places back."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatch
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from mapprep.onboard.errors import MapprepError, UsageError

from .pictures import SUFFIXES, TrainingPicture, grey_of, intensity_of, read_picture

THERMAL_FOLDER = "thermal"
PAIRS_FOLDER = "pairs"
THERMAL_MARK = ".thermal"
HELD_BACK_SHARE = 0.12
MAX_MISALIGNMENT_PX = 6

Place = tuple[np.ndarray, ...]  # aligned (h, w, bands) uint8 pictures: grey, RGB, or RGB and near-infrared


@dataclass(frozen=True)
class Library:
    """Places by collection. A collection is one subfolder of the data folder."""

    daylight: dict[str, list[Place]]
    thermal: list[list[np.ndarray]]  # (h, w) uint8 frames, by series, so that a short series is not drowned
    paired: list[Place] = field(default_factory=list)  # a daylight and a thermal picture, pixel for pixel
    unseen: list[Place] = field(default_factory=list)  # kinds of ground of which nothing is trained on


def read_library(folder: Path, hold_back: Sequence[str] = ()) -> tuple[Library, Library]:
    """The pictures to train on, and those held back for validation, with all that match these patterns."""
    paths = sorted(filter(partial(_is_picture, folder), folder.rglob("*")), key=_serial_order)
    unseen = {path for pattern in hold_back for path in _matching(folder, paths, pattern)}
    series: dict[tuple[str, str], list[TrainingPicture]] = defaultdict(list)
    halves_of_pairs = []
    of_pairs = {PAIRS_FOLDER, *(_collection_of(folder, path) for path in paths if _is_marked(path))}
    for path in paths:
        if (collection := _collection_of(folder, path)) in of_pairs - {THERMAL_FOLDER, ""}:
            halves_of_pairs.append(path)
        elif path not in unseen:
            series[collection, re.split(r"\d", path.stem)[0]].append(read_picture(path))
    if not series and not halves_of_pairs:
        raise MapprepError(f"There are no TIFF, JPEG or PNG pictures in {folder}. Check --data.")
    places: dict[tuple[str, str], list[Place]] = defaultdict(list)
    for collection in sorted({collection for collection, _ in series}):
        named = [(name, p) for (owner, name), group in series.items() if owner == collection for p in group]
        names = {picture.path: name for name, picture in named}
        for group in _same_ground([picture for _, picture in named]):
            places[collection, names[group[0].path]].append(_aligned(group))
    unseen_places = map(_aligned, _same_ground([read_picture(path) for path in paths if path in unseen]))
    halves = Library({}, []), Library({}, [], unseen=list(unseen_places))
    for (collection, _), members in places.items():
        for half, share in zip(halves, _split(members), strict=True):
            if collection == THERMAL_FOLDER:
                half.thermal.append([intensity_of(picture) for place in share for picture in place])
            else:
                half.daylight.setdefault(collection, []).extend(share)
    if halves_of_pairs:
        for half, share in zip(halves, _split(_read_pairs(halves_of_pairs)), strict=True):
            half.paired.extend(share)
            half.daylight[PAIRS_FOLDER] = [place[:1] for place in share]
            half.thermal.append([heat[..., 0] for _, heat in share])
    return halves


def _is_picture(folder: Path, path: Path) -> bool:
    is_hidden = any(part.startswith(".") for part in path.relative_to(folder).parts)
    return path.suffix.lower() in SUFFIXES and not is_hidden


def _is_marked(path: Path) -> bool:
    return path.stem.lower().endswith(THERMAL_MARK)


def _collection_of(folder: Path, path: Path) -> str:
    parts = path.relative_to(folder).parts
    return parts[0].lower() if len(parts) > 1 else ""


def _matching(folder: Path, paths: list[Path], pattern: str) -> list[Path]:
    daylight = [path for path in paths if _collection_of(folder, path) not in (THERMAL_FOLDER, PAIRS_FOLDER)]
    if matching := [path for path in daylight if fnmatch(path.relative_to(folder).as_posix(), pattern)]:
        return matching
    raise UsageError(f"The recipe's hold_back has {pattern}, which matches no daylight picture in {folder}.")


def _read_pairs(paths: list[Path]) -> list[Place]:
    """NAME.tif with NAME.thermal.tif, in any of the formats."""
    by_name: dict[Path, list[Path]] = defaultdict(list)
    for path in paths:
        by_name[path.with_name(path.stem.lower().removesuffix(THERMAL_MARK))].append(path)
    places: list[Place] = []
    for group in by_name.values():
        marked = {_is_marked(path): path for path in group}
        if len(group) != 2 or len(marked) != 2:
            raise MapprepError(
                f"{group[0]} needs exactly one partner. "
                f"A folder of pairs takes NAME.tif with NAME{THERMAL_MARK}.tif."
            )
        daylight, heat = read_picture(marked[False]).pixels, read_picture(marked[True]).pixels
        if daylight.shape[:2] != heat.shape[:2]:
            raise MapprepError(f"{group[0]} and {group[1].name} differ in size. Warp them onto one grid.")
        places.append((daylight, intensity_of(heat)[..., None]))
    return places


def _serial_order(path: Path) -> tuple[list[int], Path]:
    return [int(number) for number in re.findall(r"\d+", path.stem)[-1:]], path


def _same_ground(pictures: list[TrainingPicture]) -> list[list[TrainingPicture]]:
    """Groups pictures of one pixel size whose corners lie within a quarter of their size of each other."""
    groups: list[list[TrainingPicture]] = []
    for picture in pictures:
        group = next((group for group in groups if _overlaps(group[0], picture)), None)
        if group is None:
            groups.append([picture])
        else:
            group.append(picture)
    return groups


def _overlaps(first: TrainingPicture, other: TrainingPicture) -> bool:
    if first.pixel_size is None or other.pixel_size is None:
        return False
    reach_px = min(*first.pixels.shape[:2], *other.pixels.shape[:2]) / 4
    return (
        abs(first.corner_px[0] - other.corner_px[0]) < reach_px
        and abs(first.corner_px[1] - other.corner_px[1]) < reach_px
        and abs(first.pixel_size / other.pixel_size - 1) < 1e-6
    )


def _aligned(group: list[TrainingPicture]) -> Place:
    """Cuts out the shared ground. Georeferencing is good to a few pixels, and correlation does the rest."""
    corners = np.array([picture.corner_px for picture in group])
    starts = np.round(corners.max(axis=0) - corners).astype(int)
    width, height = (np.array([picture.pixels.shape[1::-1] for picture in group]) - starts).min(axis=0)
    first, *others = (
        p.pixels[y : y + height, x : x + width] for p, (x, y) in zip(group, starts, strict=True)
    )
    return (first, *(_shifted_onto(first, other) for other in others))


def _shifted_onto(fixed: np.ndarray, moving: np.ndarray) -> np.ndarray:
    fixed_edges, moving_edges = (_edges(pixels[:512, :512]) for pixels in (fixed, moving))
    reach = MAX_MISALIGNMENT_PX
    surface = cv2.matchTemplate(moving_edges, fixed_edges[reach:-reach, reach:-reach], cv2.TM_CCOEFF_NORMED)
    peak = cv2.minMaxLoc(cv2.resize(surface, None, fx=8, fy=8, interpolation=cv2.INTER_CUBIC))[3]
    shift = np.column_stack([np.eye(2), (np.array(peak) + 0.5) / 8 - 0.5 - reach])
    flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
    shifted = cv2.warpAffine(moving, shift, moving.shape[1::-1], flags=flags, borderMode=cv2.BORDER_REFLECT)
    return np.atleast_3d(shifted)


def _edges(pixels: np.ndarray) -> np.ndarray:
    grey = grey_of(pixels).astype(np.float32)
    return np.sqrt(cv2.magnitude(cv2.Sobel(grey, -1, 1, 0), cv2.Sobel(grey, -1, 0, 1)))


def _split(places: list[Place]) -> tuple[list[Place], list[Place]]:
    """Holds back the end of a series, because neighbours in it repeat the same ground."""
    if len(places) == 1:
        cut = round(places[0][0].shape[1] * 0.75)
        return [tuple(p[:, :cut] for p in places[0])], [tuple(p[:, cut:] for p in places[0])]
    kept = len(places) - max(1, round(len(places) * HELD_BACK_SHARE))
    return places[:kept], places[kept:]
