"""The live camera: only its newest frame is kept, and it is opened again whenever it drops."""

import math
import re
import threading
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from ..errors import MapprepError, UsageError
from ..frames.camera import Camera
from ..frames.freezing import FreezeDetector
from ..frames.video import VideoFile

STANDARD_INPUT = "-"

_STREAM = re.compile(r"(rtsps?|rtp|rtmp|udp|tcp|srt|https?)://.+")
_DEVICE = re.compile(r"\d{1,3}|/dev/.+")
_TIMEOUTS_MS = [cv2.CAP_PROP_OPEN_TIMEOUT_MSEC, 10_000, cv2.CAP_PROP_READ_TIMEOUT_MSEC, 2_000]
_ONE_THREAD = [cv2.CAP_PROP_N_THREADS, 1]  # each further decoding thread holds a frame back
_WIDEST_ASKED_PX = 1280  # of a preset, whose size is a photo's
_RETRY_S = 0.5
_SILENCE_S = 1.5  # longer than a thermal shutter stays closed
_LEAST_WAIT_S = 0.005
_STALL_S = 0.2
_BURST_FRAMES = 4
_WAITS_TO_CATCH_UP = 3  # one could be the reader's own delay on a busy computer


@dataclass(frozen=True)
class LiveFrame:
    picture: np.ndarray  # (h, w) or (h, w, 3) RGB
    time_s: float  # of the exposure, on the steady clock


def is_recording(source: str) -> bool:
    if _STREAM.fullmatch(source) or _is_pipe(source):
        return False
    if (is_file := Path(source).is_file()) or _DEVICE.fullmatch(source):
        return is_file
    raise UsageError(
        "The video source must be a device such as /dev/video0, a stream such as rtsp://HOST/PATH, a pipe "
        f"(- is standard input), or a video file that exists; not {_without_secrets(source)!r}."
    )


def size_to_ask_px(camera: Camera) -> tuple[int, int] | None:
    """Unasked, a V4L2 camera gives 640 x 480, which is often a crop of its sensor."""
    if camera.lens:
        return camera.lens.width_px, camera.lens.height_px
    width_px = min(camera.width_px, _WIDEST_ASKED_PX)
    return (width_px, round(width_px * camera.known_aspect)) if camera.known_aspect else None


def _is_pipe(source: str) -> bool:
    return source == STANDARD_INPUT or Path(source).is_fifo()


class Backlog:
    """A frame's arrival tells its age only if it sat in no queue, and so had to be waited for."""

    def __init__(self) -> None:
        self._waits_needed, self._ready_in_a_row, self._last_wait_s = _WAITS_TO_CATCH_UP, 0, 0.0

    def is_fresh(self, wait_s: float) -> bool:
        was_ready, ends_stall = wait_s < _LEAST_WAIT_S, wait_s > 2 * self._last_wait_s + _STALL_S
        self._last_wait_s = wait_s
        self._ready_in_a_row = self._ready_in_a_row + 1 if was_ready else 0
        if ends_stall or self._ready_in_a_row >= _BURST_FRAMES:
            self._waits_needed = _WAITS_TO_CATCH_UP
        elif not was_ready:
            self._waits_needed -= 1
        return not was_ready and self._waits_needed <= 0


class Feed:
    """`run` fills it from its own thread."""

    def __init__(
        self, source: str, latency_s: float, on_event: Callable[[str], None], camera: Camera | None = None
    ) -> None:
        self._source, self._latency_s, self._on_event = source, latency_s, on_event
        self._size_px = camera and size_to_ask_px(camera)
        self.is_recording = is_recording(source)
        if self.is_recording:
            VideoFile(Path(source)).close()  # a file that cannot be opened now will not get better
        self.has_ended = False
        self._freezing = FreezeDetector()
        self._newest: LiveFrame | None = None
        self._arrived_s = -math.inf
        self._changed = threading.Condition()

    def is_live(self, now_s: float) -> bool:
        return now_s - self._arrived_s < _SILENCE_S

    def take(self, wait_s: float) -> LiveFrame | None:
        """The newest frame. None is given twice."""
        with self._changed:
            self._changed.wait_for(lambda: self._newest, wait_s)
            shot, self._newest = self._newest, None
        return shot

    def put(self, picture: np.ndarray, arrival_s: float) -> None:
        if not self._freezing.is_frozen(picture, arrival_s):
            with self._changed:
                self._newest, self._arrived_s = LiveFrame(picture, arrival_s - self._latency_s), arrival_s
                self._changed.notify()

    def run(self, stop: threading.Event) -> None:
        if self.is_recording:
            self._play(stop)
            self.has_ended = True
            return
        reported = False
        while not stop.is_set():
            capture = self._open()
            try:
                delivered = capture.isOpened() and self._follow(capture, stop)
            finally:
                capture.release()
            if self._source == STANDARD_INPUT:  # it cannot be opened again
                self.has_ended = True
                return
            if (delivered or not reported) and not stop.is_set():
                self._on_event(
                    f"The camera {_without_secrets(self._source)} gives no pictures; trying again."
                )
                reported = True
            stop.wait(_RETRY_S)

    def _open(self) -> cv2.VideoCapture:
        if _STREAM.fullmatch(self._source):
            return cv2.VideoCapture(self._source, cv2.CAP_FFMPEG, [*_TIMEOUTS_MS, *_ONE_THREAD])
        if _is_pipe(self._source):
            url = "pipe:0" if self._source == STANDARD_INPUT else f"file:{self._source}"
            patience = [cv2.CAP_PROP_OPEN_TIMEOUT_MSEC, 0, cv2.CAP_PROP_READ_TIMEOUT_MSEC, 0]
            return cv2.VideoCapture(url, cv2.CAP_FFMPEG, [*patience, *_ONE_THREAD])
        device = f"/dev/video{self._source}" if self._source.isdigit() else self._source
        capture = cv2.VideoCapture(device, cv2.CAP_V4L2)
        if self._size_px:
            capture.set(cv2.CAP_PROP_FRAME_WIDTH, self._size_px[0])
            capture.set(cv2.CAP_PROP_FRAME_HEIGHT, self._size_px[1])
        return capture

    def _follow(self, capture: cv2.VideoCapture, stop: threading.Event) -> bool:
        """Until the camera drops; whether it gave any picture."""
        delivered, backlog = False, Backlog()
        while not stop.is_set():
            asked_s, asked_cpu_s = time.monotonic(), time.thread_time()
            if not capture.grab():
                break
            arrival_s = time.monotonic()
            wait_s = arrival_s - asked_s - (time.thread_time() - asked_cpu_s)
            if backlog.is_fresh(wait_s):
                decoded, bgr = capture.retrieve()
                if decoded:
                    self.put(cv2.cvtColor(bgr, cv2.COLOR_BGR2RGB) if bgr.ndim == 3 else bgr, arrival_s)
                    delivered = True
        return delivered

    def _play(self, stop: threading.Event) -> None:
        """At the speed it was recorded."""
        started_s = time.monotonic()
        with closing(VideoFile(Path(self._source))) as video:
            for time_s in video.times_s():
                if stop.wait(started_s + time_s - time.monotonic()):
                    return
                try:
                    self.put(video.picture_at(time_s), started_s + time_s + self._latency_s)
                except MapprepError as error:
                    self._on_event(str(error))


def _without_secrets(source: str) -> str:
    """Cameras take passwords before the host, in the path and in the query."""
    stream = re.fullmatch(r"(\w+://)(?:.*@)?([^/?]*).*", source, re.DOTALL)
    return stream[1] + stream[2] if stream else source
