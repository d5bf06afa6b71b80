"""Frames from off the map that show something which the map has too, among other ground.

Pitches, courts, solar farms, warehouses and roundabouts are built to the same plans everywhere, and most are
symmetric. A copied block is a piece of the map's own suburb in another year, set down in a different one.
Like farmland is generated as the map's is, so its roads and yards follow the same plans.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache

import cv2
import numpy as np

from benchmarks.real_sites import Shot
from benchmarks.towns import GSD_M, towns
from mapprep import Hints
from mapprep.synthetic import (
    Camera,
    Ground,
    as_daylight_photo,
    as_thermal_frame,
    generate_landscape,
    render_view,
)
from mapprep.synthetic.noise import smooth_noise

SHARES = 0.15, 0.7  # of the frame that a twin fills

_TOWNS_SEED, _CROP_PX = 3, 256
_HALF_PX = 768  # the map is 3 crops wide of suburb, then as much of generated farmland
_WHITE = 235, 235, 235
Random = np.random.Generator
Kind = Callable[[Random], np.ndarray]


def _surface(random: Random, rows: int, cols: int, colour: tuple[int, int, int]) -> np.ndarray:
    """Wear and growth, which no two builds and no two years share."""
    return (np.array(colour) + 4 * smooth_noise(random, (rows, cols), 40, 6)[..., None]).astype(np.uint8)


def pitch(random: Random) -> np.ndarray:
    rgb = _surface(random, 141, 201, (70, 125, 65))
    for corners in (((12, 13), (188, 127)), ((12, 13), (100, 127))):
        cv2.rectangle(rgb, *corners, _WHITE)
    for end, sign in ((12, 1), (188, -1)):
        for depth, half in ((27, 33), (9, 15)):
            cv2.rectangle(rgb, (end, 70 - half), (end + sign * depth, 70 + half), _WHITE)
    return cv2.circle(rgb, (100, 70), 15, _WHITE)


def courts(random: Random) -> np.ndarray:
    rgb = _surface(random, 130, 170, (80, 120, 90))
    for left, top in np.ndindex(5, 2):
        x, y = 11 + 32 * left, 14 + 61 * top
        cv2.rectangle(rgb, (x, y), (x + 19, y + 40), (60, 90, 150), cv2.FILLED)
        for corners in (((x, y), (x + 19, y + 40)), ((x + 3, y + 9), (x + 16, y + 31))):
            cv2.rectangle(rgb, *corners, _WHITE)
    return rgb


def solar_farm(random: Random) -> np.ndarray:
    rgb, (south, east) = _surface(random, 233, 235, (150, 150, 100)), np.indices((233, 235))
    rgb[(east % 40 < 35) & (south % 15 < 8)] = 44, 56, 92
    return rgb


def warehouse(random: Random) -> np.ndarray:
    rgb = _surface(random, 160, 220, (120, 120, 122))
    rgb[30:130, 20:200] = _surface(random, 100, 180, (205, 205, 210))
    for col, row in np.ndindex(7, 3):
        rgb[46 + 30 * row : 54 + 30 * row, 35 + 24 * col : 41 + 24 * col] = 90, 100, 120
    rgb[130:150, 30:190:8] = _WHITE  # loading bays, on one side only
    return rgb


def roundabout(random: Random) -> np.ndarray:
    rgb = _surface(random, 161, 161, (95, 130, 75))
    rgb[70:91], rgb[:, 70:91] = (105, 105, 110), (105, 105, 110)
    for radius, colour in ((52, (105, 105, 110)), (32, _WHITE), (30, (85, 120, 70)), (10, (170, 160, 140))):
        cv2.circle(rgb, (80, 80), radius, colour, cv2.FILLED)
    return rgb


def copied_block(random: Random) -> np.ndarray:
    rows, cols = random.integers(110, 220, 2)
    top, left = random.integers(5 * _CROP_PX, 7 * _CROP_PX - rows), random.integers(_HALF_PX - cols)
    return _suburbs(year=1)[top : top + rows, left : left + cols]


BUILT = pitch, courts, solar_farm, warehouse, roundabout


def _suburbs(year: int) -> np.ndarray:
    return towns(_TOWNS_SEED, 7)[year].rgb


@cache
def _farmland(seed: int, rows: int, cols: int, year: int = 0) -> np.ndarray:
    size_m = (cols + 1) * GSD_M, (rows + 1) * GSD_M
    return generate_landscape(seed, *size_m, gsd_m=GSD_M, year=year).rgb[:rows, :cols]


def _ground(rgb: np.ndarray) -> Ground:
    return replace(towns(_TOWNS_SEED, 7)[0], rgb=rgb)


def _corner_px(number: int) -> tuple[int, int]:
    """The top and left of a built kind on the map: some are in the suburb, and some in the farmland."""
    return 150 + 220 * number, 260 + _HALF_PX * (number % 2)


@cache
def twins_map(year: int = 0) -> Ground:
    rgb = np.hstack([_suburbs(year)[:, :_HALF_PX], _farmland(31, 7 * _CROP_PX, _HALF_PX, year)])
    random = np.random.default_rng(year)
    for number, kind in enumerate(BUILT):
        thing, (top, left) = kind(random), _corner_px(number)
        rgb[top : top + thing.shape[0], left : left + thing.shape[1]] = thing
    return _ground(rgb)


def _shot_of(name: str, rgb: np.ndarray, thing: tuple[slice, slice], random: Random) -> Shot:
    """Named also for the share of the frame that the thing fills."""
    ground, filled, share = _ground(rgb), np.zeros_like(rgb), random.uniform(*SHARES)
    filled[thing], middle_px = 255, [(part.start + part.stop) / 2 for part in thing[::-1]]
    while True:
        height_m, heading_deg, hfov_deg = random.uniform((70, 0, 50), (150, 360, 75))
        place = ground.lat_lon_at(*random.normal(middle_px, 55))
        camera = Camera(*place, height_m, heading_deg, -90, 0, hfov_deg, 40, 30)
        seen = render_view(_ground(filled), camera).mean() / 255
        if math.isclose(seen, share, abs_tol=0.03) and seen <= SHARES[1]:
            break
    return _taken(f"{name} {seen:.0%}", ground, camera, random)


def _taken(name: str, ground: Ground, camera: Camera, random: Random) -> Shot:
    view = render_view(ground, replace(camera, width_px=640, height_px=480))
    seed = int(random.integers(2**31))
    if random.random() < 0.2:
        grey = as_thermal_frame(view, seed)
    else:
        grey = cv2.cvtColor(as_daylight_photo(view, seed), cv2.COLOR_RGB2GRAY)
    hints = Hints(
        height_m=camera.height_m,
        heading_deg=camera.heading_deg,
        pitch_deg=-90,
        roll_deg=0,
        hfov_deg=camera.hfov_deg,
    )
    return Shot(name, grey, hints, None)


def twin(random: Random, kinds: Sequence[Kind] = BUILT) -> Shot:
    """One of these kinds, on ground that is not on the map."""
    kind = kinds[random.integers(len(kinds))]
    thing = kind(random)
    other = _suburbs(year=1)[:, _HALF_PX:] if random.random() < 0.5 else _farmland(32, 1400, 1400)
    top, left = random.integers(np.subtract(other.shape[:2], 900))
    rgb = other[top : top + 900, left : left + 900].copy()
    rows, cols = (slice(450 - side // 2, 450 - side // 2 + side) for side in thing.shape[:2])
    rgb[rows, cols] = thing
    return _shot_of(kind.__name__, rgb, (rows, cols), random)


def symmetric(random: Random) -> Shot:
    """The mirror image of one of the map's own built things, with the heading at which it fits there."""
    number = int(random.integers(len(BUILT)))
    (top, left), (rows, cols, _) = _corner_px(number), BUILT[number](random).shape
    thing = slice(top, top + rows), slice(left, left + cols)
    shot = _shot_of(f"mirrored_{BUILT[number].__name__}", twins_map(year=1).rgb, thing, random)
    assert shot.hints.heading_deg is not None
    return replace(
        shot, grey=shot.grey[:, ::-1], hints=replace(shot.hints, heading_deg=-shot.hints.heading_deg)
    )


def copied(random: Random) -> Shot:
    return twin(random, [copied_block])


def like_farmland(random: Random) -> Shot:
    ground = _ground(_farmland(int(random.integers(60, 64)), 2000, 2000))
    height_m, heading_deg, hfov_deg = random.uniform((70, 0, 50), (150, 360, 75))
    place = ground.lat_lon_at(*random.uniform(200, 1800, 2))
    camera = Camera(*place, height_m, heading_deg, -90, 0, hfov_deg)
    return _taken(like_farmland.__name__, ground, camera, random)
