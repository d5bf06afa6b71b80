"""The pixels of listed frames, as a pinhole camera would have taken them."""

from contextlib import ExitStack
from pathlib import Path

import numpy as np
from PIL import Image

from .frame import Frame
from .picture import colours_of_page, grey_of, grey_of_page, open_picture
from .undistortion import undistort
from .video import VideoFile


class FrameLoader:
    """Keeps a video or a file of pages open from one of its frames to the next. Close it after use."""

    def __init__(self) -> None:
        self._video: VideoFile | None = None
        self._pages: tuple[Path, Image.Image] | None = None
        self._open = ExitStack()

    def load(self, frame: Frame) -> np.ndarray:
        """(h, w) float32 in 0..1. Raises UnreadableFrameError."""
        grey = grey_of(self.from_video(frame)) if frame.in_video else self._from_picture(frame)
        return undistort(grey, frame.lens) if frame.lens else grey

    def load_colours(self, frame: Frame, least_width_px: int) -> np.ndarray | None:
        """(h, w, 3) uint8, of that width or more if the picture has it; None if it is stored as grey."""
        if frame.in_video:
            rgb: np.ndarray | None = self.from_video(frame)
        else:
            with open_picture(frame.path) as picture:
                rgb = colours_of_page(picture, frame.path, frame.page, least_width_px)
        return undistort(rgb, frame.lens) if frame.lens and rgb is not None else rgb

    def close(self) -> None:
        if self._video:
            self._video.close()
        self._open.close()
        self._video = self._pages = None

    def _from_picture(self, frame: Frame) -> np.ndarray:
        if not (self._pages and self._pages[0] == frame.path and frame.page > self._pages[1].tell()):
            self.close()
            self._pages = frame.path, self._open.enter_context(open_picture(frame.path))
        picture = self._pages[1]
        grey = grey_of_page(picture, frame.path, frame.page)
        if grey.size < picture.width * picture.height:  # its full size would crowd out the search
            self.close()
        return grey

    def from_video(self, frame: Frame) -> np.ndarray:
        """(h, w, 3) uint8, as it was recorded."""
        assert frame.time_s is not None
        if self._video is None or self._video.path != frame.path or self._video.time_s > frame.time_s + 0.01:
            self.close()
            self._video = VideoFile(frame.path)
        return self._video.picture_at(frame.time_s)
