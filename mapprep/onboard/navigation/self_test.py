"""Running the matcher on views cut from the map itself, to see that it works here and how fast."""

import math
import statistics
import time
from dataclasses import dataclass

import cv2
import numpy as np

from ..frames.attitude import focal_length
from ..frames.frame import Hints
from ..store.grid import TILE_HEIGHT_PX, TILE_WIDTH_PX, Window
from ..store.level import StoredLevel
from .fix import Fix
from .navigator import Navigator

_PLACES = 3
_TILES_COMPARED = 40
_VIEW_PX = (240, 192)
_ENLARGEMENT = 640 / _VIEW_PX[0]
_TRACK_FRAMES, _TRACK_STEP_PX, _TRACK_STEP_S = 16, 3, 0.1
_USUAL_HFOV_DEG = 60.0
_MOST_ERROR_PX = 12


@dataclass(frozen=True)
class SelfTest:
    views: int
    located: int
    misplaced: int
    search_ms: float  # the median for the whole map, with no position hint
    tracking_ms: float | None  # the median along a track; None if there was none to follow


def self_test(navigator: Navigator) -> SelfTest:
    """Such views are easier than a camera's, so this says nothing about the share of fixes in flight."""
    level = navigator.map.levels[0]
    hfov_deg = navigator.camera.hfov_deg if navigator.camera else _USUAL_HFOV_DEG
    height_m = _VIEW_PX[0] * level.grid.gsd_m * focal_length(hfov_deg)
    hints = Hints(height_m=height_m, heading_deg=0.0, pitch_deg=-90.0, roll_deg=0.0, hfov_deg=hfov_deg)
    windows, found, misplaced, search_s = _richest_windows(level), [], 0, []
    for window in windows:
        view, started_s = _view(level, window), time.perf_counter()
        result = navigator.locator.locate(view, hints)
        search_s.append(time.perf_counter() - started_s)
        if isinstance(result, Fix):
            centre_px = np.array([window.col, window.row]) + np.array(_VIEW_PX) / 2
            # A view cut from the map has no parallax, so on a slope it has no true camera position either.
            fixed_m = navigator.locator.plane.from_lon_lat((result.centre_lon_deg, result.centre_lat_deg))
            if math.dist(centre_px, fixed_m / level.grid.gsd_m) <= _MOST_ERROR_PX:
                found.append(window)
            else:
                misplaced += 1
    tracking_ms = _tracking_ms(navigator, level, found[0], hints) if found else None
    return SelfTest(len(windows), len(found), misplaced, 1000 * statistics.median(search_s), tracking_ms)


def _tracking_ms(navigator: Navigator, level: StoredLevel, start: Window, hints: Hints) -> float:
    navigator.restart()
    took_s = []
    for step in range(_TRACK_FRAMES):
        view = _view(level, Window(start.row, start.col + step * _TRACK_STEP_PX, *start.shape))
        started_s = time.perf_counter()
        navigator.track_pinhole(view, step * _TRACK_STEP_S, hints)
        took_s.append(time.perf_counter() - started_s)
    navigator.restart()
    return 1000 * statistics.median(took_s)


def _richest_windows(level: StoredLevel) -> list[Window]:
    rows, cols = range(0, level.grid.height_px, TILE_HEIGHT_PX), range(0, level.grid.width_px, TILE_WIDTH_PX)
    windows = [
        Window.at_xy((col, row), _VIEW_PX)
        for row in rows
        for col in cols
        if level.tile_transform(row // TILE_HEIGHT_PX, col // TILE_WIDTH_PX)
    ]

    def richness(window: Window) -> tuple[float, float]:
        return round(level.read_mask(window).mean(), 1), level.read_grey(window).std()

    return sorted(windows[:: math.ceil(len(windows) / _TILES_COMPARED)], key=richness, reverse=True)[:_PLACES]


def _view(level: StoredLevel, window: Window) -> np.ndarray:
    grey = level.read_grey(window) / np.float32(255)
    return cv2.resize(grey, None, fx=_ENLARGEMENT, fy=_ENLARGEMENT, interpolation=cv2.INTER_CUBIC)
