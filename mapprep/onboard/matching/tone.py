"""Which ground is brighter than what lies around it. The other descriptors see edges, whichever side is dark.

In one scene, what is dark on the map tends to be warm, or tends to be cold. One frame cannot tell which, but
a flight can.
"""

import cv2
import numpy as np

from ..store.values import whole_cells
from .descriptors import Features
from .view import View

TONE_CELL_PX = 2
_BAND_PX = 0.7, 2.0  # the blurs whose difference is taken
_CONTRAST_PX = 8.0
_CONTRAST_FLOOR = 0.002  # half a grey level


def describe_tone(view: View) -> Features:
    mask = view.valid.astype(np.float32)

    def mean(values: np.ndarray, sigma_px: float) -> np.ndarray:
        total, weight = (cv2.GaussianBlur(one, (0, 0), sigma_px) for one in (values * mask, mask))
        return total / (weight + 1e-6)

    band = mean(view.grey, _BAND_PX[0]) - mean(view.grey, _BAND_PX[1])
    tone = np.tanh(band / (2 * np.sqrt(mean(band**2, _CONTRAST_PX)) + _CONTRAST_FLOOR))
    cells = cv2.resize(tone, None, fx=1 / TONE_CELL_PX, fy=1 / TONE_CELL_PX, interpolation=cv2.INTER_AREA)
    valid = whole_cells(view.valid, TONE_CELL_PX)
    return Features((cells * valid)[None], valid)
