"""The hand-made dense descriptor: unsigned gradient orientations, which survive a change of modality."""

import cv2
import numpy as np

VERSION = 1  # stored in every region; raise it with any change to the values
CELL_PX = 4  # cell (i, j) describes the ground centred on pixels [4i, 4i + 4) x [4j, 4j + 4)
CHANNELS = 5
HALO_PX = 64  # no pixel further away than this changes a cell

_CONTRAST_WINDOW_PX = 81
_NOISE_FLOOR = 0.001  # grey levels (of 1) per pixel; weaker gradients are not amplified
_SATURATION = 3.0  # an edge this many times the local mean counts for half of the most that any can


def describe_gradients(grey: np.ndarray, valid: np.ndarray, cell_px: int = CELL_PX) -> np.ndarray:
    """(h, w) float32 in 0..1 and its mask -> (CHANNELS, h / cell_px, w / cell_px) float32 in -1..1.

    The channels are the first terms of the Fourier series of each cell's orientation histogram: edge
    strength, then the cosine and sine of twice and four times the angle. Inverting the picture changes none.
    """
    smooth = cv2.GaussianBlur(grey, (7, 7), 0.8)
    gx = cv2.Sobel(smooth, cv2.CV_32F, 1, 0, scale=1 / 8)
    gy = cv2.Sobel(smooth, cv2.CV_32F, 0, 1, scale=1 / 8)
    inside = cv2.erode(valid.astype(np.uint8), np.ones((7, 7), np.uint8)).astype(np.float32)

    gxx, gyy = gx * gx, gy * gy
    squared = gxx + gyy + np.float32(1e-12)
    magnitude = np.sqrt(squared) * inside
    relative = magnitude / (_local_sum(magnitude) / (_local_sum(inside) + 1e-3) + _NOISE_FLOOR)
    strength = relative / (_SATURATION + relative)
    cos2, sin2 = (gxx - gyy) / squared, 2 * gx * gy / squared

    along, across = strength * cos2, strength * sin2
    channels = (
        2 * strength - 0.5 * inside,
        along,
        across,
        0.7 * (along * cos2 - across * sin2),
        1.4 * along * sin2,
    )
    return np.clip(np.stack([_pool(channel, cell_px) for channel in channels]), -1, 1)


def _local_sum(values: np.ndarray) -> np.ndarray:
    return cv2.blur(values, (_CONTRAST_WINDOW_PX, _CONTRAST_WINDOW_PX))


def _pool(values: np.ndarray, cell_px: int) -> np.ndarray:
    """Cell means with overlapping edges, so that a shift of less than a cell changes them gradually."""
    halved = cv2.resize(values, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    halved = cv2.GaussianBlur(halved, (3, 3), 0.6)
    return cv2.resize(halved, None, fx=2 / cell_px, fy=2 / cell_px, interpolation=cv2.INTER_AREA)
