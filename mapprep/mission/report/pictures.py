"""The pictures in a page: the map's layers, and a frame beside the ground that it matched."""

import base64
import math
from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np

from mapprep.mission.windows import blocks_with_imagery, window_around
from mapprep.onboard.matching.fitting import fit_similarity
from mapprep.onboard.matching.geometry import frame_corners, ground_width_m, transform, translation
from mapprep.onboard.matching.propose.guesses import level_for
from mapprep.onboard.navigation.fix import Fix
from mapprep.onboard.store.plane import MapPlane
from mapprep.onboard.store.reader import StoredMap

_MOST_MAP_PIXELS = 12e6  # of each layer; about 3 MB
_PANEL_PX = 280
_GUTTER_PX = 6
_MARGIN = 1.25  # the map's panel shows this much more than the frame
_LINES_DRAWN = 12
_MATCH_RGB = (255, 214, 10)
_OUTLINE_RGB = (255, 255, 255)


@dataclass(frozen=True)
class MapBlock:
    box_m: tuple[float, float, float, float]  # left, top, width and height on the plane
    imagery: str  # data URLs
    normalized: str | None
    mask: str | None  # black where there is imagery; None if that is everywhere


def data_url(pixels: np.ndarray, kind: str = "jpeg", quality: int = 75) -> str:
    """Of grey or RGB uint8."""
    stored = pixels[..., ::-1] if pixels.ndim == 3 else pixels
    _, data = cv2.imencode(f".{kind}", stored, [cv2.IMWRITE_JPEG_QUALITY, quality] if kind == "jpeg" else [])
    return f"data:image/{kind};base64,{base64.b64encode(data.tobytes()).decode()}"


def map_blocks(stored: StoredMap) -> Iterator[MapBlock]:
    """As sharp as the page's size allows."""
    wanted_gsd_m = math.sqrt(stored.metadata.coverage.covered_m2 / _MOST_MAP_PIXELS)
    level = next((level for level in stored.levels if level.grid.gsd_m >= wanted_gsd_m), stored.levels[-1])
    gsd_m = level.grid.gsd_m

    def reduced(pixels: np.ndarray) -> np.ndarray:
        size = [max(1, round(side * min(1, gsd_m / wanted_gsd_m))) for side in pixels.shape[1::-1]]
        return cv2.resize(pixels, size, interpolation=cv2.INTER_AREA)

    for block, covered in blocks_with_imagery(level):
        yield MapBlock(
            (block.col * gsd_m, block.row * gsd_m, block.width * gsd_m, block.height * gsd_m),
            data_url(reduced(level.read_rgb(block))),
            data_url(reduced(level.read_grey(block, "normalized"))) if level.grid_of("normalized") else None,
            None if covered.all() else data_url(reduced(np.where(covered, 0, 255).astype(np.uint8)), "png"),
        )


def frame_picture(stored: StoredMap, plane: MapPlane, grey: np.ndarray, fix: Fix | None) -> str:
    """The frame and, for a fix, the map turned the same way, with the points that they share."""
    grey = fix.content.of(grey) if fix else grey
    aspect = grey.shape[0] / grey.shape[1]
    size = np.maximum(np.rint(np.array([1, aspect]) * _PANEL_PX / max(1, aspect)), 1).astype(int)
    small = cv2.resize(grey.astype(np.float32), size.tolist(), interpolation=cv2.INTER_AREA)
    low, high = np.percentile(small, [0.5, 99.5])
    frame = np.dstack([np.clip((small - low) * 255 / max(high - low, 1e-6), 0, 255).astype(np.uint8)] * 3)
    if fix is None:
        return data_url(frame)

    source, target_m = fix.matches[:, :2], plane.from_lon_lat(fix.matches[:, 2:4])
    middle = frame_corners(aspect) / 2
    to_plane = fit_similarity(middle, transform(fix.frame_to_plane, middle), np.ones(len(middle)))
    to_panel = translation(*size / 2) @ np.diag([size[0], size[0], 1.0])
    plane_to_panel = to_panel @ np.diag([1 / _MARGIN, 1 / _MARGIN, 1]) @ np.linalg.inv(to_plane)
    level = stored.levels[level_for(ground_width_m(to_plane), [level.grid.gsd_m for level in stored.levels])]
    window = window_around(transform(to_plane, frame_corners(aspect) * _MARGIN), level.grid.gsd_m)
    from_window = np.diag([level.grid.gsd_m, level.grid.gsd_m, 1]) @ translation(
        window.col + 0.5, window.row + 0.5
    )
    warp = translation(-0.5, -0.5) @ plane_to_panel @ from_window
    ground = cv2.warpAffine(level.read_rgb(window), warp[:2], size.tolist(), flags=cv2.INTER_CUBIC)

    both = np.hstack([frame, np.full((size[1], _GUTTER_PX, 3), 255, np.uint8), ground])
    to_right = translation(size[0] + _GUTTER_PX, 0) @ plane_to_panel
    outline = transform(to_right @ to_plane, frame_corners(aspect)).astype(np.int32)
    cv2.polylines(both, [outline], True, _OUTLINE_RGB, 1, cv2.LINE_AA)
    pairs = np.stack([transform(to_panel, source), transform(to_right, target_m)], axis=1).astype(np.int32)
    drawn = pairs[:: math.ceil(len(pairs) / _LINES_DRAWN) or 1]  # a track's fix has no matches
    cv2.polylines(both, list(drawn), False, _MATCH_RGB, 1, cv2.LINE_AA)
    for point in pairs.reshape(-1, 2).tolist():
        cv2.circle(both, point, 2, _MATCH_RGB, -1, cv2.LINE_AA)
    return data_url(both)
