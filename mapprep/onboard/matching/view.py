"""Drawing a frame the way the map shows the ground: north-up, at the map's resolution."""

import copy
import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import cv2
import numpy as np

from ..frames.markings import Content, Markings, find_markings
from ..store.grid import Window, indices_xy
from ..store.reference import PixelLayer, ReferenceLevel
from .geometry import centre_of, footprint, ground_width_m, similarity, transform, translation

ALIGN_PX = 16  # the networks take multiples of this
_WORKING_WIDTH_PX = 1280  # no view is drawn larger
_LEAST_SIDE_PX = 24
_TALLEST_ASPECT = 2  # of a taller strip only the middle is used
COARSE_REACH_WIDTHS = 0.75  # whole-frame correlation cuts an oblique frame this far from its centre
_WHOLE_REACH_WIDTHS = 1.25  # further off, a frame's pixels are too smeared to match
_CONTRAST = 0.16  # the standard deviation of an ordinary daylight picture

PlaneMapping = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class View:
    """North-up pixels of the map or of a frame, with their mask and their place on the plane."""

    grey: np.ndarray  # (h, w) float32 in 0..1
    valid: np.ndarray  # (h, w) bool
    window: Window
    gsd_m: float
    may_be_negative: bool = False

    @classmethod
    def of_map(cls, level: ReferenceLevel, window: Window, layer: PixelLayer = "image") -> "View":
        """The window is in the layer's pixels, which a super-resolved one has more of than its level."""
        gsd_m = (level.grid_of(layer) or level.grid).gsd_m
        zoom = round(level.grid.gsd_m / gsd_m)
        valid = level.read_mask(window.scaled(1 / zoom)).repeat(zoom, axis=0).repeat(zoom, axis=1)
        return cls(level.read_grey(window, layer) / np.float32(255), valid, window, gsd_m)

    def with_holes_filled(self, side_px: int) -> "View":
        return replace(self, grey=_filled(self.grey, self.valid, side_px))

    def cells_to_plane(self, cell_px: int) -> np.ndarray:
        corner_m = self.window.col * self.gsd_m, self.window.row * self.gsd_m
        return translation(*corner_m) @ similarity(scale=cell_px * self.gsd_m)


def _filled(grey: np.ndarray, valid: np.ndarray, side_px: int) -> np.ndarray:
    """With its holes as bright as what is near them, since a network must not see their edges."""
    if not valid.any() or valid.all():
        return grey
    mask, size = valid.astype(np.float32), (side_px, side_px)
    nearby = (cv2.blur(grey * mask, size) + 1e-3 * grey[valid].mean()) / (cv2.blur(mask, size) + 1e-3)
    return np.where(valid, grey, nearby).astype(np.float32)


def middle_of(pixels: np.ndarray) -> np.ndarray:
    """What is matched of a picture: all of it, unless it is a tall strip."""
    excess_px = (len(pixels) - _TALLEST_ASPECT * pixels.shape[1]) // 2
    return pixels[excess_px:-excess_px] if excess_px > 0 else pixels


class Picture:
    """A frame's pixels, at an ordinary contrast whatever the sensor gave."""

    def __init__(self, grey: np.ndarray, keep_bars: bool = False) -> None:
        """Black bars are cut off, so frame coordinates are those of what lies between; or else masked."""
        if grey.ndim != 2 or not grey.size:
            raise ValueError(f"A frame must be one grey band, (height, width); this one is {grey.shape}.")
        self.whole_aspect = grey.shape[0] / grey.shape[1]  # before a tall strip is cut
        grey = middle_of(grey)
        self.aspect = grey.shape[0] / grey.shape[1]
        self.is_inverted = self.may_be_negative = False
        self._reductions: dict[int, tuple[np.ndarray, np.ndarray]] = {}
        working = self._resized(grey.astype(np.float32, copy=False), _WORKING_WIDTH_PX)
        is_sliver = min(working.shape) < _LEAST_SIDE_PX
        markings = Markings(Content(), None) if is_sliver else find_markings(working)
        self.content = content = Content() if keep_bars else markings.content
        self._is_ground = markings.is_ground
        if self._is_ground is not None:
            working, self._is_ground = content.of(working), content.of(self._is_ground)
            self.aspect *= content.height / content.width
            self.whole_aspect *= content.height / content.width
        mean, deviation = (float(value[0, 0]) for value in cv2.meanStdDev(working, mask=self._is_ground))
        self.is_blank = not deviation > 1e-4 or min(working.shape) < _LEAST_SIDE_PX
        self.grey = (working - mean) * (0.0 if self.is_blank else _CONTRAST / deviation)
        if self._is_ground is not None:
            self.grey = _filled(self.grey, self._is_ground > 0, working.shape[1] // 16 | 1)

    def inverted(self) -> "Picture":
        """With dark and bright exchanged."""
        other = copy.copy(self)
        other.is_inverted = not self.is_inverted
        return other

    def in_doubt(self, may_be_negative: bool = True) -> "Picture":
        """Of its polarity: warm ground may be dark or bright on the map."""
        other = copy.copy(self)
        other.may_be_negative = may_be_negative
        return other

    def mirrored(self) -> "Picture":
        other = copy.copy(self)
        other.grey, other._reductions = cv2.flip(self.grey, 1), {}
        other._is_ground = None if self._is_ground is None else cv2.flip(self._is_ground, 1)
        return other

    def window(
        self, frame_to_plane: np.ndarray, gsd_m: float, reach_widths: float = _WHOLE_REACH_WIDTHS
    ) -> Window:
        """The pixels of a map level that the frame covers."""
        centre_px = centre_of(frame_to_plane) / gsd_m
        reach_px = reach_widths * max(1.0, self.aspect) * ground_width_m(frame_to_plane) / gsd_m
        corners_px = footprint(frame_to_plane, self.aspect) / gsd_m
        corners_px = np.clip(corners_px, centre_px - reach_px, centre_px + reach_px)
        first = np.floor(corners_px.min(axis=0) / 4).astype(int) * 4  # on the descriptors' cells
        size = np.ceil((corners_px.max(axis=0) - first) / ALIGN_PX).astype(int) * ALIGN_PX
        return Window.at_xy(first, size)

    def render(
        self, frame_to_plane: np.ndarray, gsd_m: float, window: Window, flatten: PlaneMapping | None = None
    ) -> View:
        """`flatten` moves ground points to where level ground appears at the same pixel."""
        source, is_ground = self._reduced(ground_width_m(frame_to_plane) / gsd_m)
        height_px, width_px = source.shape
        # OpenCV counts from the centre of the first pixel.
        frame_to_source = np.array(
            [[width_px, 0, (width_px - 1) / 2], [0, height_px / self.aspect, (height_px - 1) / 2], [0, 0, 1]]
        )
        view_to_plane = np.array(
            [[gsd_m, 0, (window.col + 0.5) * gsd_m], [0, gsd_m, (window.row + 0.5) * gsd_m], [0, 0, 1]]
        )
        plane_to_source = frame_to_source @ np.linalg.inv(frame_to_plane)
        if flatten is None:
            warp, size = plane_to_source @ view_to_plane, window.size_xy
            flags = cv2.WARP_INVERSE_MAP | cv2.INTER_LINEAR
            grey = cv2.warpPerspective(source, warp, size, flags=flags, borderMode=cv2.BORDER_REFLECT)
            inside = cv2.warpPerspective(is_ground, warp, size, flags=flags)
        else:
            pixels = indices_xy(*window.shape)
            lookup = transform(plane_to_source, flatten(transform(view_to_plane, pixels)))
            x, y = lookup.T.reshape(2, *window.shape).astype(np.float32)
            grey = cv2.remap(source, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)
            inside = cv2.remap(is_ground, x, y, cv2.INTER_LINEAR)
        grey = np.clip(0.5 - grey if self.is_inverted else 0.5 + grey, 0, 1)
        return View(grey, inside > 0.99, window, gsd_m, self.may_be_negative)

    def _reduced(self, least_width_px: float) -> tuple[np.ndarray, np.ndarray]:
        """Pixels and mask, somewhat larger than the view: sharp through the warp, without aliasing."""
        width_px = round(2 ** (math.ceil(3 * math.log2(least_width_px * 1.25)) / 3))
        if width_px not in self._reductions:
            grey, mask = self._resized(self.grey, width_px), self._is_ground
            shares = np.ones_like(grey) if mask is None else self._resized(mask.astype(np.float32), width_px)
            self._reductions[width_px] = grey, shares
        return self._reductions[width_px]

    def _resized(self, grey: np.ndarray, width_px: int) -> np.ndarray:
        if width_px >= grey.shape[1]:
            return grey
        size = width_px, max(1, round(width_px * self.aspect))
        while grey.shape[1] >= 3 * width_px and not any(side % 2 for side in grey.shape):
            grey = cv2.resize(grey, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)  # many times quicker
        return cv2.resize(grey, size, interpolation=cv2.INTER_AREA)
