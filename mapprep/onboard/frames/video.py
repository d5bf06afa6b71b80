"""Recorded video: which frames to use, and their pixels."""

import logging
from collections.abc import Iterator
from contextlib import closing
from importlib.util import find_spec
from pathlib import Path

import cv2
import numpy as np

from ..errors import MapprepError, UnreadableFrameError
from .frame import Frame
from .subtitles import Subtitles

_BARE_SUFFIXES = frozenset({".h264", ".264", ".h265", ".265", ".hevc", ".mjpeg", ".mjpg"})  # no container
VIDEO_SUFFIXES = _BARE_SUFFIXES | {
    ".mp4",
    ".mov",
    ".avi",
    ".mkv",
    ".m4v",
    ".ts",
    ".mts",
    ".m2ts",
    ".webm",
    ".lrf",
}
VIDEO_SUFFIXES |= {".mpg", ".mpeg", ".wmv", ".asf", ".flv"}

_SAME_TIME_S = 0.002
_USUAL_FPS = 25.0
_log = logging.getLogger(__name__)


class VideoFile:
    """Reads forwards only: seeking in compressed video is not exact."""

    def __init__(self, path: Path, decode: bool = True) -> None:
        self.path, self.time_s = path, -np.inf
        settings = [] if decode else [cv2.CAP_PROP_FORMAT, -1]
        # An absolute path, so that no name is taken for a network address.
        self._capture = cv2.VideoCapture(str(path.absolute()), cv2.CAP_FFMPEG, settings)
        if not self._capture.isOpened():
            raise UnreadableFrameError(
                f"cannot read {path}: it is not a video, or its recording was cut off before it was closed"
            )
        self._capture.set(cv2.CAP_PROP_ORIENTATION_AUTO, 0)  # as the sensor saw it, like photos
        wide, high = map(self._capture.get, (cv2.CAP_PROP_SAR_NUM, cv2.CAP_PROP_SAR_DEN))
        self._pixel_aspect = wide / high if 0 < wide < 4 * high and high < 4 * wide else 1.0
        self._grabbed = 0
        self.assumed_fps = None  # where the file has no times
        if path.suffix.lower() in _BARE_SUFFIXES:
            self.assumed_fps = fps if 0 < (fps := self._capture.get(cv2.CAP_PROP_FPS)) <= 240 else _USUAL_FPS

    def close(self) -> None:
        self._capture.release()

    @property
    def size_px(self) -> tuple[int, int]:
        """In square pixels, which an analogue recorder's are not."""
        width, height = map(self._capture.get, (cv2.CAP_PROP_FRAME_WIDTH, cv2.CAP_PROP_FRAME_HEIGHT))
        return round(width * self._pixel_aspect), int(height)

    def times_s(self) -> Iterator[float]:
        """Steps through the remaining frames."""
        while self._capture.grab():
            stated_s = self._capture.get(cv2.CAP_PROP_POS_MSEC) / 1000
            self.time_s = self._grabbed / self.assumed_fps if self.assumed_fps else stated_s
            self._grabbed += 1
            yield self.time_s

    def picture_at(self, time_s: float) -> np.ndarray:
        """(h, w, 3) RGB."""
        steps = self.times_s()
        while self.time_s < time_s - _SAME_TIME_S and next(steps, None) is not None:
            pass
        decoded, bgr = (
            self._capture.retrieve() if abs(self.time_s - time_s) <= _SAME_TIME_S else (False, None)
        )
        if not decoded or bgr is None:
            raise UnreadableFrameError(f"the video is damaged here ({self.path} at {time_s:.3f} s)")
        if self._pixel_aspect != 1:
            bgr = cv2.resize(bgr, None, fx=self._pixel_aspect, fy=1, interpolation=cv2.INTER_CUBIC)
        return cv2.cvtColor(bgr, cv2.COLOR_BGR2RGB)


def video_frames(path: Path, frames_per_s: float) -> list[Frame]:
    """Evenly spaced frames, with the hints and positions of their subtitles."""
    with closing(VideoFile(path, decode=False)) as video:
        size_px, all_times_s = video.size_px, sorted(video.times_s())
    if not all_times_s:
        raise MapprepError(f"{path} holds no frames.")
    if video.assumed_fps:
        _log.warning("%s holds no times, so it is taken to have %g frames a second.", path, video.assumed_fps)
    slots = np.floor((np.array(all_times_s) + _SAME_TIME_S) * frames_per_s)
    times_s = [all_times_s[first] for first in np.unique(slots, return_index=True)[1]]
    beside = _beside(path, frozenset({".srt"}))
    if not (subtitles := Subtitles.read(beside) if beside else Subtitles(_cues_inside(path))):
        inside = (
            "nor subtitles inside it" if find_spec("av") else "and subtitles inside it need `pip install av`"
        )
        _log.warning(
            "%s has no .SRT file of the same name, %s. Height and heading are unknown.", path, inside
        )
    frames = []
    for time_s in times_s:
        telemetry = subtitles.at(time_s, *size_px)
        name = f"{path}#t={time_s:.3f}"
        frames.append(Frame(name, path, telemetry.hints, time_s, telemetry.lat_lon_deg, in_video=True))
    return frames


def _cues_inside(path: Path) -> Iterator[tuple[float, str]]:
    """OpenCV does not show subtitle tracks. PyAV does, but is too large for every aircraft to carry."""
    if not find_spec("av"):
        return
    import av

    try:
        with path.open("rb") as file, av.open(file, "r", metadata_errors="replace") as container:
            start_s = (container.start_time or 0) / av.time_base
            for track in container.streams.subtitles[:1]:
                for packet in container.demux(track):
                    if packet.pts is not None and packet.time_base and packet.size > 2:
                        # MP4 puts the text's length before it.
                        text = bytes(packet)[2 if track.codec_context.name == "mov_text" else 0 :]
                        yield float(packet.pts * packet.time_base) - start_s, text.decode(errors="replace")
    except av.FFmpegError as error:
        _log.warning("The subtitles inside %s are damaged (%s).", path, error)


def video_of(subtitles: Path) -> Path:
    if video := _beside(subtitles, VIDEO_SUFFIXES - {".lrf"}):
        return video
    raise MapprepError(f"{subtitles} holds no pictures, and no video of the same name lies beside it.")


def _beside(path: Path, suffixes: frozenset[str]) -> Path | None:
    """Aircraft write names in capitals, and copying tools change them."""
    siblings = sorted(path.parent.iterdir()) if path.parent.is_dir() else []
    same = (other for other in siblings if other.stem.lower() == path.stem.lower())
    return next((other for other in same if other.suffix.lower() in suffixes), None)
