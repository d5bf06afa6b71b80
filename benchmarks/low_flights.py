"""Made-up low flights with exact truth, over real ground from MAPPREP_DATA's training imagery.

The night is an imitation: the map's own detail is inverted in places and drowned in that of other ground,
until one frame is about as weak as a real night frame.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache

import cv2
import numpy as np
from rasterio import Affine
from scipy.ndimage import gaussian_filter1d

from benchmarks.real_sites import DATA, Shot
from mapprep import Hints, PositionPrior
from mapprep.synthetic import Camera, Ground, ground_points
from mapprep.synthetic.noise import smooth_noise
from mapprep.training.data.pictures import read_picture

SIDE_M = 1700  # of a map, at 1 m
PATHS = "legs", "road", "loop", "hover"
FAULTS = "nothing", "nothing", "tilt", "slope"
SPEED_MPS, HFOV_DEG = 10.0, 45.0

_ROAD_SOUTH_M = 420
_OTHER_DETAIL = 1.7  # times the map's own
_DARK_IS_WARM = 0.35  # in standard deviations: so it is on nearly two thirds of the ground


def _quarter(folder: str, number: int) -> np.ndarray:
    """A square of one scene, or of four alpine tiles, at 1 m."""
    side, files = SIDE_M // 2, sorted((DATA / "train" / folder).iterdir())
    if folder == "naip-desert":
        return cv2.resize(read_picture(files[number]).pixels[:900, :900, :3], (side, side))
    tiles = [cv2.imread(str(files[(4 * number + n) * 7 % len(files)]))[:708, :708, ::-1] for n in range(4)]
    whole = np.vstack([np.hstack(tiles[:2]), np.hstack(tiles[2:])])
    return cv2.resize(whole, (side, side), interpolation=cv2.INTER_AREA)


@cache
def land(number: int) -> Ground:
    """Desert and Alps, with a straight road across. Land 0 is the map; the others share nothing with it."""
    desert, alps = (
        [_quarter(folder, 2 * number + n) for n in (0, 1)] for folder in ("naip-desert", "swiss-alps")
    )
    rgb = np.vstack([np.hstack([desert[0], alps[0]]), np.hstack([alps[1], desert[1]])])
    for width_m, colour in ((22, (190, 180, 165)), (9, (70, 70, 75))):
        cv2.line(rgb, (0, _ROAD_SOUTH_M), (SIDE_M, _ROAD_SOUTH_M), colour, width_m)
    return Ground(rgb, Affine(1, 0, 499_000, 0, -1, 5_200_000), "EPSG:32632")


def _detail(rgb: np.ndarray) -> np.ndarray:
    grey = rgb.mean(axis=2, dtype=np.float32)
    detail = cv2.GaussianBlur(grey, (0, 0), 0.8) - cv2.GaussianBlur(grey, (0, 0), 10)
    return detail / np.sqrt(cv2.blur(detail**2, (201, 201)) + 1)


def heat_of(rgb: np.ndarray, seed: int) -> np.ndarray:
    """(h, w) uint8, for ground at 1 m that is no larger than a map."""
    others = _detail(land(3).rgb[_ROAD_SOUTH_M + 60 :]), _detail(land(4).rgb[_ROAD_SOUTH_M + 60 :])
    other = sum(np.rot90(np.vstack([one, one[::-1, ::-1]])[:SIDE_M], n + 1) for n, one in enumerate(others))
    signs = np.tanh(3 * (smooth_noise(np.random.default_rng(seed), rgb.shape, 25) + _DARK_IS_WARM))
    other = _OTHER_DETAIL / math.sqrt(2) * other[: rgb.shape[0], : rgb.shape[1]]
    return (128 + 16 * (other - signs * _detail(rgb))).clip(0, 255).astype(np.uint8)


@cache
def at_night(number: int, mirrored: bool = False) -> Ground:
    heat = heat_of(land(number).rgb, number)[:, :: -1 if mirrored else 1]
    return replace(land(0), rgb=np.dstack([heat] * 3))


@dataclass(frozen=True)
class Plan:
    seed: int
    path: str
    fault: str = "nothing"
    width_m: float = 100.0
    frames: int = 90  # one a second
    prior_off_m: float | None = 0.0  # how far off the first frame's prior is; None for a cold start


def _places_m(plan: Plan, random: np.random.Generator) -> np.ndarray:
    along_m = np.arange(plan.frames * SPEED_MPS)
    if plan.path == "east":
        return np.column_stack([100 + along_m, 0 * along_m + random.uniform(600, SIDE_M - 100)])
    if plan.path == "road":
        return np.column_stack(
            [random.uniform(150, 500) + along_m, 0 * along_m + _ROAD_SOUTH_M + random.uniform(-25, 25)]
        )
    turns = along_m / 45 if plan.path == "loop" else math.pi * np.clip(along_m / 190 - 1.7, 0, 1)
    steps = np.exp(1j * (turns + random.uniform(0, math.tau)))
    if plan.path == "hover":
        steps *= gaussian_filter1d((np.abs(along_m / along_m[-1] - 0.6) > 0.2).astype(float), 20)
    places = np.cumsum(steps)
    places += random.uniform(450, SIDE_M - 450, 2) @ [1, 1j] - places.mean()
    return np.column_stack([places.real, places.imag])


def _view(seen: Ground, camera: Camera, rise: np.ndarray) -> np.ndarray:
    """Of a plane that rises by so much for each metre east and south."""
    corners_px = np.float32([(0, 0), (1, 0), (1, 1), (0, 1)]) * np.float32(
        [camera.width_px, camera.height_px]
    )
    under_m = seen.pixels_at(np.array([(camera.lon_deg, camera.lat_deg)]))
    aside_m = seen.pixels_at(ground_points(camera, corners_px)) - under_m
    corners_m = under_m + aside_m / (1 + aside_m @ rise / camera.height_m)[:, None]
    warp = cv2.getPerspectiveTransform(np.float32(corners_m - 0.5), corners_px - 0.5)
    size = camera.width_px, camera.height_px
    return cv2.warpPerspective(seen.rgb, warp, size, flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT)[
        ..., 0
    ]


def shots_of(plan: Plan, seen: Ground) -> Iterator[Shot]:
    """The compass is up to 5 degrees wrong and the height up to 8 %. The camera sways, and has stripes."""
    random = np.random.default_rng(plan.seed)
    places_m = _places_m(plan, random)
    steps = np.gradient(places_m, axis=0) @ [1, 1j]
    courses_deg = 90 + np.angle(steps + 1e-12 * steps[0], deg=True)
    sway = gaussian_filter1d(random.normal(size=(4, plan.frames)), 2) * 2.7
    compass_deg, height_share, way = random.uniform((-5, -0.08, 0), (5, 0.08, math.tau))
    towards = np.array([math.cos(way), math.sin(way)])
    wrong_deg = (plan.fault == "tilt") * random.uniform(3, 9) * towards
    rise = (plan.fault == "slope") * math.tan(math.radians(random.uniform(4, 12))) * towards
    stripes = random.normal(0, 3, 320)
    for number in range(plan.frames):
        place_m, course_deg = (values[round(number * SPEED_MPS)] for values in (places_m, courses_deg))
        height_m = plan.width_m / 2 / math.tan(math.radians(HFOV_DEG / 2)) * (1 + 0.005 * sway[0, number])
        tilt_deg = 1.5 * sway[1:3, number] - (90, 0)
        camera = Camera(*seen.lat_lon_at(*place_m), height_m, course_deg, *tilt_deg, HFOV_DEG, 320, 256)
        grey = _view(seen, camera, rise) + stripes + random.normal(0, 4, (256, 320))
        prior = None
        if number == 0 and plan.prior_off_m is not None:
            off_m = random.normal(0, 10, 2) + plan.prior_off_m * towards
            prior = PositionPrior(*seen.lat_lon_at(*(place_m + off_m)), 30)
        pitch_deg, roll_deg = tilt_deg - wrong_deg + random.normal(0, 0.3, 2)
        hints = Hints(
            height_m=height_m * math.exp(height_share),
            heading_deg=(course_deg + compass_deg + 0.5 * sway[3, number]) % 360,
            pitch_deg=pitch_deg,
            roll_deg=roll_deg,
            hfov_deg=HFOV_DEG,
            prior=prior,
        )
        place = camera.lon_deg, camera.lat_deg
        yield Shot(str(number), grey.astype(np.float32), hints, place, math.inf, float(number))
