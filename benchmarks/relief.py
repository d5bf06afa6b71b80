"""Views of imagery draped over slopes, hills and buildings, with exact truth."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

import cv2
import numpy as np

from mapprep.synthetic import Camera, Ground, ground_points
from mapprep.synthetic.noise import smooth_noise

_CELL_M = 1.0
_CELLS = 700  # of a relief's side; it is centred under the camera
_LATTICE_PX = 4


def _level() -> np.ndarray:
    return np.zeros((_CELLS, _CELLS), np.float32)


@dataclass(frozen=True)
class Relief:
    terrain_m: np.ndarray = field(default_factory=_level)
    buildings_m: np.ndarray = field(default_factory=_level)  # above the terrain


def slope(angle_deg: float, uphill_deg: float) -> np.ndarray:
    """`uphill_deg` is clockwise from the raster's top."""
    south_m, east_m = (np.indices((_CELLS, _CELLS)) - _CELLS / 2) * _CELL_M
    along_m = east_m * math.sin(math.radians(uphill_deg)) - south_m * math.cos(math.radians(uphill_deg))
    return (along_m * math.tan(math.radians(angle_deg))).astype(np.float32)


def hills(random: np.random.Generator, height_m: float) -> np.ndarray:
    """Summits stand about `height_m` above the mean and hollows as far below, 200 to 400 m apart."""
    waves = smooth_noise(random, (_CELLS, _CELLS), random.uniform(100, 200) / _CELL_M)
    return (waves * (height_m / 2 / waves.std())).astype(np.float32)


def buildings(random: np.random.Generator) -> np.ndarray:
    """Flat roofs 5 to 20 m up, over about a quarter of the ground."""
    roofs_m = _level()
    for _ in range(250):
        box = random.uniform(0, _CELLS, 2), random.uniform(12, 36, 2) / _CELL_M, random.uniform(0, 90)
        cv2.fillConvexPoly(roofs_m, cv2.boxPoints(box).astype(np.int32), (random.uniform(5, 20),))
    return roofs_m


def render_over(ground: Ground, camera: Camera, relief: Relief) -> np.ndarray:
    """(h, w, 3) uint8. The camera's height is above the terrain under it."""
    gsd_m, size = ground.transform.a, (camera.width_px, camera.height_px)
    corners_px = np.float32([(0, 0), (size[0], 0), size, (0, size[1])])
    under_px = ground.pixels_at(np.array([(camera.lon_deg, camera.lat_deg)]))[0].astype(np.float32)
    leans = (ground.pixels_at(ground_points(camera, corners_px)) - under_px) * gsd_m / camera.height_m
    centres_px = np.dstack(np.meshgrid(*map(np.arange, size))).astype(np.float32) + 0.5
    leans = cv2.perspectiveTransform(centres_px, cv2.getPerspectiveTransform(corners_px, np.float32(leans)))

    def heights(heights_m: np.ndarray, leans: np.ndarray, how: int) -> Callable[[np.ndarray], np.ndarray]:
        def at(drops_m: np.ndarray) -> np.ndarray:
            cells = leans * (drops_m / _CELL_M)[..., None] + np.float32(_CELLS // 2)
            return cv2.remap(heights_m, cells, None, how, borderMode=cv2.BORDER_REPLICATE)

        return at

    lattice = cv2.resize(leans, None, fx=1 / _LATTICE_PX, fy=1 / _LATTICE_PX, interpolation=cv2.INTER_AREA)
    terrain_at = heights(relief.terrain_m, lattice, cv2.INTER_LINEAR)
    top_m = camera.height_m + relief.terrain_m[_CELLS // 2, _CELLS // 2]
    drops_m = np.full(lattice.shape[:2], camera.height_m, np.float32)
    for _ in range(25):
        drops_m += 0.6 * (top_m - terrain_at(drops_m) - drops_m)
    to_terrain_m = cv2.resize(drops_m, size)
    drops_m, roofs_at = to_terrain_m.copy(), heights(relief.buildings_m, leans, cv2.INTER_NEAREST)
    for up_m in range(1, int(relief.buildings_m.max()) + 1):  # what is higher hides what is lower
        np.copyto(drops_m, to_terrain_m - up_m, where=roofs_at(to_terrain_m - up_m) >= up_m)
    source_px = under_px - 0.5 + leans * (drops_m / gsd_m)[..., None]
    return cv2.remap(
        ground.rgb, source_px.astype(np.float32), None, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT
    )
