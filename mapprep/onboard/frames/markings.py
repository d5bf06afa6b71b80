"""What a picture shows that is not ground: black bars, and white text and lines burnt into it."""

from dataclasses import dataclass

import cv2
import numpy as np

# Grey levels are of 255, between the picture's darkest and brightest; lengths are shares of its width.
_BAR_LEVEL, _BAR_NOISE = 28, 6  # video's black is not the darkest level, and compression rings below it
_BAR_SHARE, _BEYOND_BAR_SHARE = 0.85, 0.4  # of a line that is so dark; text may be written on a bar
_BAR_WIDTHS = 0.01, 0.42
_BLOCK_PX, _BLEED_PX = 8, 3  # compression rings through one block, and smears an edge this far
_INK_LEVEL, _INK_CONTRAST = 232, 64
_STROKE, _LETTER_GAP, _LETTER_HEIGHT, _LEAST_LENGTH = 0.011, 0.022, 0.007, 0.06


@dataclass(frozen=True)
class Content:
    """What lies between any bars, in shares of the picture's width and height."""

    left: float = 0.0
    top: float = 0.0
    width: float = 1.0
    height: float = 1.0

    def of(self, picture: np.ndarray) -> np.ndarray:
        rows = slice(*(round(share * picture.shape[0]) for share in (self.top, self.top + self.height)))
        cols = slice(*(round(share * picture.shape[1]) for share in (self.left, self.left + self.width)))
        return picture[rows, cols]


@dataclass(frozen=True)
class Markings:
    content: Content
    is_ground: np.ndarray | None  # (h, w) uint8, 1 or 0; None if all of the picture is


def find_markings(grey: np.ndarray) -> Markings:
    """`grey` is (h, w) float32 of any range."""
    levels = cv2.normalize(grey, np.empty(0), 0, 255, cv2.NORM_MINMAX, cv2.CV_8U)
    top, bottom, left, right = map(_bar_px, (levels, levels[::-1], levels.T, levels.T[::-1]))
    height, width = levels.shape
    content = Content(left / width, top / height, 1 - (left + right) / width, 1 - (top + bottom) / height)
    top, bottom, left, right = (bar_px and bar_px + _BLEED_PX for bar_px in (top, bottom, left, right))
    inner, is_ground = np.s_[top : height - bottom, left : width - right], np.zeros_like(levels)
    is_ground[inner] = 1 - _overlays(levels)[inner]
    return Markings(content, None if cv2.countNonZero(is_ground) == grey.size else is_ground)


def _bar_px(lines: np.ndarray) -> int:
    """How many of the first lines are a bar. It ends in a straight edge, unlike a dark lake or a shadow."""
    if (black := np.median(lines[0])) > _BAR_LEVEL:
        return 0
    shares = (lines[: len(lines) // 2 + _BLOCK_PX] <= black + _BAR_NOISE).mean(axis=1)
    first_px, edge_px = int((shares < _BAR_SHARE).argmax()), int((shares < _BEYOND_BAR_SHARE).argmax())
    is_bar = _BAR_WIDTHS[0] < first_px / len(lines) < _BAR_WIDTHS[1] and 0 <= edge_px - first_px < _BLOCK_PX
    return edge_px if is_bar else 0


def _overlays(levels: np.ndarray) -> np.ndarray:
    """Thin white strokes that form a row of text, or a line along the picture's own axes."""

    def apply(operation: int, values: np.ndarray, height: float, width: float) -> np.ndarray:
        size_px = [round(share * levels.shape[1]) | 1 for share in (height, width)]
        return cv2.morphologyEx(
            values, operation, np.ones(size_px, np.uint8), borderType=cv2.BORDER_REPLICATE
        )

    ink, least_px = (levels >= _INK_LEVEL).view(np.uint8), _LEAST_LENGTH * levels.shape[1]
    if cv2.countNonZero(ink) >= least_px:
        ink &= apply(cv2.MORPH_TOPHAT, levels, _STROKE, _STROKE) >= _INK_CONTRAST
    if cv2.countNonZero(ink) < least_px:
        return np.zeros_like(ink)
    words, found = apply(cv2.MORPH_CLOSE, ink, 0, _LETTER_GAP), np.zeros_like(ink)
    for strokes, size, margin in (
        (words, (_LETTER_HEIGHT, _LEAST_LENGTH), (2 * _LETTER_GAP, 3 * _LETTER_GAP)),
        (ink, (0, _LEAST_LENGTH), (_STROKE, _STROKE)),
        (ink, (_LEAST_LENGTH, 0), (_STROKE, _STROKE)),
    ):
        if cv2.countNonZero(cores := apply(cv2.MORPH_ERODE, strokes, *size)):
            found |= apply(cv2.MORPH_DILATE, cores, *np.add(size, margin))
    return found
