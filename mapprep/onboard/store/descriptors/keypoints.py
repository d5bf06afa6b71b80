"""LFE keypoints (FIM-JFF 3.1): difference-of-Gaussian extrema with 128-value gradient histograms."""

import cv2
import numpy as np

from ..grid import Window
from ..reference import Keypoints

VERSION = 1  # stored in every map; raise it whenever the values change
HALO_PX = 64
MASK_MARGIN_PX = 8  # the edge of a hole is not a feature of the ground


def searched_mask(valid: np.ndarray, window: Window, core: Window) -> np.ndarray:
    """The window's mask without the halo round its core, whose points would be described for nothing."""
    wanted = np.zeros_like(valid)
    wanted[core.padded(MASK_MARGIN_PX).slices_in(window)] = True
    return valid & wanted


def detect_lfe(grey: np.ndarray, valid: np.ndarray) -> Keypoints:
    """(h, w) uint8 and its mask -> keypoints, strongest first."""
    # Without precise upscaling OpenCV reports every keypoint a quarter of a pixel too far right and down.
    sift = cv2.SIFT.create(contrastThreshold=0.02, enable_precise_upscale=True)
    inside = cv2.erode(valid.astype(np.uint8), np.ones((2 * MASK_MARGIN_PX + 1,) * 2, np.uint8))
    points, descriptors = sift.detectAndCompute(grey, inside)
    if not points:
        return Keypoints(np.empty((0, 2)), np.empty((0, 128), np.uint8))
    order = np.argsort([-point.response for point in points], kind="stable")
    xy_px = np.array([point.pt for point in points]) + 0.5
    return Keypoints(xy_px[order], descriptors[order].astype(np.uint8))
