"""Finding the same ground in two frames."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from ...matching.fourier import spectrum_of, values_of
from ...matching.geometry import transform
from ...store.grid import size_xy

_WIDTH_PX = 256
_CORNERS = 120
_ROUND_TRIP_PX = 0.7
_PATCH_PX, _PATCH_REACH = 96, 0.6  # a patch is drawn this many pixels to a width, and this far out
_SIDE_PX = 192  # with room to shift
_CLEAR_SCORE = 6.0  # in standard deviations of all shifts
_RIVAL_SHARE = 0.6
_NOISE_RATIO = 0.3  # of broad detail to the finest; a sensor's noise alone has half of this

PIXEL = 1 / _WIDTH_PX  # in image widths


@dataclass(frozen=True)
class Shifts:
    """Where one patch's centre may lie in another's, the best first. Rows of trees give several."""

    places: np.ndarray  # (n, 2)
    score: float


class Detail:
    """A frame, small and without the vignetting and stripes that stay put while the ground moves."""

    def __init__(self, grey: np.ndarray) -> None:
        self.aspect = grey.shape[0] / grey.shape[1]
        size = _WIDTH_PX, max(32, round(_WIDTH_PX * self.aspect))
        small = cv2.resize(grey, size, interpolation=cv2.INTER_AREA)
        small = small - small.mean(axis=0)
        smooth = cv2.GaussianBlur(small, (0, 0), 0.8)
        detail = smooth - cv2.blur(small, (21, 21))
        detail -= detail.mean(axis=1, keepdims=True)
        broad = cv2.blur(detail, (5, 5)) - cv2.blur(detail, (11, 11))
        self.shows_ground = bool(np.abs(broad).mean() > _NOISE_RATIO * np.abs(small - smooth).mean())
        self._pixels = np.clip(128 + detail * (35 / (detail.std() + 1e-9)), 0, 255).astype(np.uint8)
        width, height = size
        self._to_pixels = np.array(
            [[width, 0, (width - 1) / 2], [0, height / self.aspect, (height - 1) / 2], [0, 0, 1]]
        )

    def spectrum(self, frame_to_patch: np.ndarray) -> np.ndarray:
        to_drawing = np.array([[_PATCH_PX, 0, _SIDE_PX / 2], [0, _PATCH_PX, _SIDE_PX / 2], [0, 0, 1]])
        warp = to_drawing @ frame_to_patch @ np.linalg.inv(self._to_pixels)
        drawn = cv2.warpPerspective(self._softened, warp, (_SIDE_PX, _SIDE_PX))
        margin = round(_SIDE_PX / 2 - _PATCH_REACH * _PATCH_PX)
        return spectrum_of(drawn[margin:-margin, margin:-margin], drawn.shape)

    def follow_into(self, other: "Detail", to_self: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """This frame's corners and their places in the other, which a rough homography maps onto this one.

        Only corners that lead back to where they started are kept.
        """
        warp = self._to_pixels @ to_self @ np.linalg.inv(other._to_pixels)
        drawn = cv2.warpPerspective(other._pixels, warp, size_xy(self._pixels), borderValue=(128,))
        to_frame = np.linalg.inv(self._to_pixels)
        to_other = np.linalg.inv(to_self) @ to_frame
        is_shared = np.abs(transform(to_other, self.corners)) < np.array([1, other.aspect]) / 2 - 6 * PIXEL
        if not len(corners := self.corners[is_shared.all(axis=1)]):
            return corners, corners
        found = _flow(self._pixels, drawn, corners)
        kept = np.linalg.norm(_flow(drawn, self._pixels, found) - corners, axis=1) < _ROUND_TRIP_PX
        return transform(to_frame, corners[kept]), transform(to_other, found[kept])

    @cached_property
    def _softened(self) -> np.ndarray:
        return cv2.GaussianBlur(self._pixels - np.float32(128), (0, 0), 0.8)

    @cached_property
    def corners(self) -> np.ndarray:
        corners = cv2.goodFeaturesToTrack(self._pixels, _CORNERS, 0.005, 12)
        return np.empty((0, 2), np.float32) if corners is None else corners[:, 0]


def shifts_between(earlier: np.ndarray, later: np.ndarray) -> Shifts | None:
    """From the spectra of two patches that are drawn at about the same turn and scale."""
    product = earlier * later.conj()
    product /= np.sqrt(np.abs(product) + 1e-10)  # wholly whitened, noise would count as much as ground
    scores = np.fft.fftshift(values_of(product, (_SIDE_PX, _SIDE_PX), (_SIDE_PX, _SIDE_PX)))
    scores /= scores[_SIDE_PX // 4 : -_SIDE_PX // 4, _SIDE_PX // 4 : -_SIDE_PX // 4].std() + 1e-12
    if (best := float(scores.max())) < _CLEAR_SCORE:
        return None
    is_peak = (scores == cv2.dilate(scores, np.ones((5, 5), np.uint8))) & (scores > _RIVAL_SHARE * best)
    rows, cols = np.nonzero(is_peak)
    places = (np.column_stack([cols, rows]) - _SIDE_PX / 2) / _PATCH_PX
    return Shifts(places[np.argsort(-scores[rows, cols])], best)


def _flow(first: np.ndarray, second: np.ndarray, points: np.ndarray) -> np.ndarray:
    found, status, _ = cv2.calcOpticalFlowPyrLK(
        first, second, points, points.copy(), winSize=(15, 15), maxLevel=1
    )
    return np.where(status > 0, found, np.float32(-1e3))
