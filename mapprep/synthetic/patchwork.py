"""A landscape with strips of the ground that defeats visual positioning."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

import cv2
import numpy as np

from mapprep.synthetic.ground import Ground
from mapprep.synthetic.landscape import generate_landscape
from mapprep.synthetic.noise import smooth_noise

GroundStrip = tuple[
    Literal["good", "blank", "water", "repeating"], float
]  # its kind, and its width in metres

_PANEL_PITCH_M = 24.0, 9.0


def generate_patchwork(
    seed: int, strips: Sequence[GroundStrip], height_m: float = 400.0, *, gsd_m: float = 0.5, year: int = 0
) -> Ground:
    """Strips from west to east: landscape, bare fields, open water or a solar farm.

    Another `year` has other growth and other waves, so nothing on bare fields or water is seen twice.
    """
    landscape = generate_landscape(
        seed, sum(width_m for _, width_m in strips), height_m, gsd_m=gsd_m, year=year
    )
    rgb, random = landscape.rgb.copy(), np.random.default_rng([seed, 2, year])
    edges_px = np.rint(np.cumsum([width_m for _, width_m in strips]) / gsd_m).astype(int)
    for (kind, _), part in zip(strips, np.split(rgb, edges_px[:-1], axis=1), strict=True):
        if kind != "good":
            colours = _PAINTERS[kind](random, part.shape[:2], gsd_m)
            part[:] = np.clip(colours + 2 * random.standard_normal((*part.shape[:2], 1)), 0, 255)
    return replace(landscape, rgb=rgb)


def _blank(random: np.random.Generator, shape: tuple[int, ...], gsd_m: float) -> np.ndarray:
    growth = smooth_noise(random, shape, 60 / gsd_m, 15 / gsd_m, 3 / gsd_m)
    return np.array([176, 160, 112]) + 4 * growth[..., None]


def _water(random: np.random.Generator, shape: tuple[int, ...], gsd_m: float) -> np.ndarray:
    crests = smooth_noise(random, (shape[0], max(1, shape[1] // 3)), 2.5 / gsd_m)
    waves = cv2.resize(crests, (shape[1], shape[0])) + smooth_noise(random, shape, 80 / gsd_m)
    return np.array([50, 82, 98]) + 4 * waves[..., None]


def _repeating(random: np.random.Generator, shape: tuple[int, ...], gsd_m: float) -> np.ndarray:
    south_m, east_m = np.indices(shape) * gsd_m
    panels = (east_m % _PANEL_PITCH_M[0] < 19) & (south_m % _PANEL_PITCH_M[1] < 5)
    return np.where(panels[..., None], (44, 56, 92), _blank(random, shape, gsd_m))


_PAINTERS = {"blank": _blank, "water": _water, "repeating": _repeating}
