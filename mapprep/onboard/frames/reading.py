"""From the FRAMES of a command line to frames with hints."""

import logging
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path

from ..errors import MapprepError, UnreadableFrameError, UsageError
from .camera import UNMEASURED_TILT_SIGMA_DEG, Camera, Mount
from .camera_files import read_camera_file
from .frame import Frame, Hints, PositionPrior
from .photo_hints import hints_from_tags
from .picture import PICTURE_SUFFIXES, RAW_SUFFIXES
from .table import RANGES, TABLE_SUFFIXES, read_frames_table
from .tags import PhotoTags, read_tags, tags_by_page
from .video import VIDEO_SUFFIXES, video_frames, video_of

DEFAULT_VIDEO_FPS = 5.0
FOLDER_TABLE = "frames.csv"  # stands for a folder without pictures of its own, such as a flight log
MAX_FRAMES = 100_000  # each one's result is kept, at about 10 kB
TABLE_CAMERA = "camera.json"  # beside a table: the camera that took its frames

_WORKBOOK_SUFFIXES = frozenset({".xlsx", ".xls", ".ods", ".numbers"})
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class FrameDefaults:
    """Hints for frames that have none of their own, in the table or in their tags."""

    height_m: float | None = None
    hfov_deg: float | None = None
    gps_prior_radius_m: float | None = None  # if given, search only this near each photo's GPS tag
    mount: Mount | None = None  # in place of the camera's own
    video_fps: float = DEFAULT_VIDEO_FPS  # how many of a video's frames are used

    def __post_init__(self) -> None:
        for meaning, value, (low, high) in (
            ("The height", self.height_m, RANGES["height_m"]),
            ("The field of view", self.hfov_deg, RANGES["hfov_deg"]),
            ("The radius around the GPS tag", self.gps_prior_radius_m, RANGES["prior_radius_m"]),
            ("The number of video frames a second", self.video_fps, (0.001, 1000)),
        ):
            if value is not None and not low <= value <= high:
                raise UsageError(f"{meaning} must be between {low:.12g} and {high:.12g}, not {value:g}.")


def read_frames(
    paths: Iterable[Path | str] | Path | str,
    defaults: FrameDefaults | None = None,
    *,
    camera: Camera | None = None,
    package_camera: Camera | None = None,
) -> list[Frame]:
    """The frames of pictures, folders, videos and frames tables, in the order given.

    Each hint comes from the table, else from the tags or subtitles, else from `defaults`. `camera` took every
    frame, whatever they say; `package_camera` took those whose own field of view does not contradict it. A
    picture that cannot be read is listed all the same; loading it says what is wrong.
    """
    defaults = defaults or FrameDefaults()
    frames: list[Frame] = []
    for path in map(_stands_for, as_paths(paths)):
        listed, logged_camera = _listed(path, defaults), _camera_beside(path)
        if len(frames) + len(listed) > MAX_FRAMES and not logged_camera:  # a flight log always opens whole
            raise MapprepError(
                f"With {path} there are over {MAX_FRAMES:,} frames, the limit. Give fewer, or a lower --fps."
            )
        listed = [_completed(*tagged, defaults) for tagged in _with_tags(listed)]
        stated = camera or logged_camera
        cameras = [stated or _unless_contradicted(package_camera, frame.hints) for frame in listed]
        if package_camera and None in cameras:
            _log.warning("%s has another field of view than the package's camera, which is not used.", path)
        for frame, taken_with in zip(listed, cameras, strict=True):
            frames.append(_with_camera(frame, taken_with, stated is not None, defaults.mount))
    if not frames:
        raise UsageError("No frames were given. Name pictures, a folder, a video or a frames table.")
    if not any(_exists(frame.path) for frame in frames):
        raise MapprepError(
            f"None of the pictures exists; the first should be {frames[0].path}. "
            "Check the path (those in a frames table are relative to the table)."
        )
    return frames


def as_paths(paths: Iterable[Path | str] | Path | str) -> list[Path]:
    return [Path(paths)] if isinstance(paths, str | Path) else [Path(path) for path in paths]


def with_mount_tilt(hints: Hints, mount: Mount | None) -> Hints:
    """The mount's angles for a frame with no tilt of its own: exact on a gimbal, rough on an airframe."""
    if mount is None or hints.pitch_deg is not None:
        return hints
    return replace(
        hints,
        pitch_deg=mount.pitch_deg,
        roll_deg=_first(hints.roll_deg, mount.roll_deg),
        tilt_sigma_deg=None if mount.gimbal else UNMEASURED_TILT_SIGMA_DEG,
    )


def _stands_for(path: Path) -> Path:
    if path.is_dir():
        has_pictures = any(child.suffix.lower() in PICTURE_SUFFIXES for child in path.iterdir())
        return path / FOLDER_TABLE if not has_pictures and (path / FOLDER_TABLE).is_file() else path
    return video_of(path) if path.suffix.lower() == ".srt" else path


def _listed(path: Path, defaults: FrameDefaults) -> list[Frame]:
    suffix = path.suffix.lower()
    if path.is_dir():
        return [Frame(str(picture), picture) for picture in _pictures_in(path)]
    if suffix in _WORKBOOK_SUFFIXES:
        raise MapprepError(f"{path} is a workbook. Save the frames table as CSV UTF-8.")
    if suffix not in PICTURE_SUFFIXES and not path.exists():
        raise MapprepError(f"{path} does not exist. Name pictures, a folder, a video or a frames table.")
    if suffix in VIDEO_SUFFIXES:
        return [replace(frame, source=path) for frame in video_frames(path, defaults.video_fps)]
    if suffix in TABLE_SUFFIXES:
        return [replace(frame, source=path) for frame in read_frames_table(path)]
    return [Frame(str(path), path)]


def _with_tags(frames: list[Frame]) -> Iterator[tuple[Frame, PhotoTags | None]]:
    """A file of several pictures gives a frame for each, unless a table's row names one or gives a time."""
    for path, of_file in groupby(frames, lambda frame: frame.path):
        pages: dict[int, PhotoTags | None] = {}
        for frame in of_file:
            pages = pages or ({0: None} if frame.in_video else tags_by_page(path))
            if len(pages) == 1 or "#page=" in frame.name:
                page = frame.page or next(iter(pages))
                yield replace(frame, page=page), pages.get(page)
            elif frame.time_s is not None:
                raise MapprepError(
                    f"{path} has {len(pages)} pages. Name each in its row, as {frame.name}#page=1."
                )
            else:
                for page, tags in pages.items():
                    yield replace(frame, name=f"{frame.name}#page={page + 1}", page=page), tags


def _camera_beside(path: Path) -> Camera | None:
    beside = path.parent / TABLE_CAMERA
    return read_camera_file(beside) if path.name == FOLDER_TABLE and beside.is_file() else None


def _unless_contradicted(camera: Camera | None, hints: Hints) -> Camera | None:
    return None if camera and camera.is_contradicted_by(hints.hfov_deg) else camera


def _with_camera(frame: Frame, camera: Camera | None, is_stated: bool, mount: Mount | None) -> Frame:
    if camera and (is_stated or camera.lens or frame.hints.hfov_deg is None):
        frame = replace(frame, hints=frame.hints.with_camera(camera), lens=camera.lens)
    return replace(frame, hints=with_mount_tilt(frame.hints, mount or (camera.mount if camera else None)))


def _pictures_in(folder: Path) -> list[Path]:
    pictures, files = [], sorted(path for path in folder.iterdir() if not path.name.startswith("."))
    for path in files:
        if path.suffix.lower() not in PICTURE_SUFFIXES:
            continue
        if path.suffix.lower() in (".tif", ".tiff") and _is_geotiff(path):
            _log.warning("Skipping %s: it is a georeferenced map, not a camera frame.", path)
        else:
            pictures.append(path)
    stems = {path.stem for path in pictures}
    if raws := [path for path in files if path.suffix.lower() in RAW_SUFFIXES and path.stem not in stems]:
        _log.warning("Skipping %d raw file(s), such as %s. Save them as JPEG or TIFF.", len(raws), raws[0])
    if not pictures:
        raise MapprepError(
            f"{folder} holds no pictures ({', '.join(sorted(PICTURE_SUFFIXES))}). "
            "Subfolders and videos are not searched: name the one with the pictures, a video or a table."
        )
    return pictures


def _exists(path: Path) -> bool:
    try:
        return path.exists()
    except OSError:  # such as a name that is too long
        return False


def _is_geotiff(path: Path) -> bool:
    try:
        return read_tags(path).is_geotiff
    except UnreadableFrameError:
        return False


def _completed(frame: Frame, tags: PhotoTags | None, defaults: FrameDefaults) -> Frame:
    table, photo, position, lens = frame.hints, Hints(), None, None
    if frame.in_video:
        table, photo, position = Hints(), frame.hints, frame.gnss_lat_lon_deg
    elif tags:
        (photo, lens), position = hints_from_tags(tags), tags.gps_lat_lon_deg
    lens = lens if table.hfov_deg is None else None
    prior = table.prior
    if prior is None and defaults.gps_prior_radius_m and position:
        prior = PositionPrior(*position, defaults.gps_prior_radius_m)
    above_takeoff_m = photo.height_above_takeoff_m if table.height_m is None else None
    hints = Hints(
        height_m=_first(table.height_m, defaults.height_m) if above_takeoff_m is None else None,
        height_above_takeoff_m=above_takeoff_m,
        heading_deg=_first(table.heading_deg, photo.heading_deg),
        other_headings_deg=photo.other_headings_deg if table.heading_deg is None else (),
        pitch_deg=_first(table.pitch_deg, photo.pitch_deg),
        roll_deg=_first(table.roll_deg, photo.roll_deg),
        hfov_deg=_first(table.hfov_deg, photo.hfov_deg, defaults.hfov_deg),
        prior=prior,
        tilt_sigma_deg=_first(
            table.tilt_sigma_deg, photo.tilt_sigma_deg if table.pitch_deg is None else None
        ),
        camera_aspect=photo.camera_aspect if lens else None,
        is_calibrated=bool(lens),
    )
    return replace(
        frame, hints=hints, gnss_lat_lon_deg=position, lens=lens, taken_s=tags.taken_s if tags else None
    )


def _first(*values: float | None) -> float | None:
    return next((value for value in values if value is not None), None)
