"""The pixels of listed frames, as a pinhole camera would have taken them."""

import numpy as np

from .frame import Frame
from .picture import grey_of, load_grey
from .undistortion import undistort
from .video import VideoFile


class FrameLoader:
    """Keeps a video open from one of its frames to the next. Close it after use."""

    def __init__(self) -> None:
        self._video: VideoFile | None = None

    def load(self, frame: Frame) -> np.ndarray:
        """(h, w) float32 in 0..1. Raises UnreadableFrameError."""
        grey = grey_of(self._from_video(frame)) if frame.in_video else load_grey(frame.path, frame.page)
        return undistort(grey, frame.lens) if frame.lens else grey

    def close(self) -> None:
        if self._video:
            self._video.close()
        self._video = None

    def _from_video(self, frame: Frame) -> np.ndarray:
        assert frame.time_s is not None
        if self._video is None or self._video.path != frame.path or self._video.time_s > frame.time_s + 0.01:
            self.close()
            self._video = VideoFile(frame.path)
        return self._video.picture_at(frame.time_s)
