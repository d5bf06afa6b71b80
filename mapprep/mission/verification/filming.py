"""The frames of a simulated flight, with hints as wrong as real ones."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from mapprep.mission.verification.route import Station
from mapprep.mission.verification.scenery import Scenery
from mapprep.mission.windows import window_around
from mapprep.onboard.frames.attitude import Attitude, focal_length
from mapprep.onboard.frames.camera import Camera, Mount
from mapprep.onboard.frames.frame import Hints
from mapprep.onboard.matching.propose.guesses import level_for
from mapprep.onboard.matching.terrain import Terrain
from mapprep.onboard.store.plane import MapPlane
from mapprep.onboard.store.reader import StoredMap

_HEADING_ERROR_DEG, _HEIGHT_ERROR = 4.0, 0.05  # the same all through a flight
_TILT_ERROR_DEG, _WOBBLE_DEG = 0.5, 3.0  # anew for each frame

_FRAME_WIDTH_PX = 384  # the matcher reduces larger frames to less
_RAY_SPACING_PX = 8
_LEAST_DESCENT = 0.25  # of a ray's length; ground nearer the horizon is drawn as if it were this near
_STEP_LENGTHS, _LEAST_STEP_M = 0.22, 5.0  # of the footprint; a camera films far more often, to little gain
_LEAST_STEPS = 2  # to a station
_ACCELERATION_MPS2 = 2.0
_SPEEDS_MPS = 2.0, 40.0  # beyond these, so few frames would stand badly for a camera's many


@dataclass(frozen=True)
class Exposure:
    grey: np.ndarray  # (h, w) uint8
    hints: Hints
    from_other_imagery: bool


def schedule(
    stations: Sequence[Station], camera: Camera, speed_mps: float
) -> Iterator[list[tuple[float, Station]]]:
    """For each station of one path, the times and places of the frames that lead up to it. It is the last."""
    first, course = stations[0], math.radians(stations[0].course_deg)
    back_m = first.span_m / 2 * np.array([math.sin(course), -math.cos(course)])
    start = replace(first, point_m=tuple(first.point_m - back_m))
    legs = [_between(*ends, camera) for ends in zip([start, *stations], stations, strict=False)]
    legs[0].insert(0, start)
    times_s = iter(_times_s(np.array([place.point_m for leg in legs for place in leg]), speed_mps).tolist())
    return ([(next(times_s), place) for place in leg] for leg in legs)


def _between(start: Station, end: Station, camera: Camera) -> list[Station]:
    step_m = max(_LEAST_STEP_M, _STEP_LENGTHS * min(camera.footprint_m(min(start.height_m, end.height_m))))
    turn_deg = math.remainder(end.course_deg - start.course_deg, 360)
    last = np.array([*end.point_m, end.course_deg, end.height_m])
    change = np.append(np.subtract(end.point_m, start.point_m), [turn_deg, end.height_m - start.height_m])
    count = max(_LEAST_STEPS, math.ceil(math.hypot(*change[:2]) / step_m))
    places = ((last - change * left / count).tolist() for left in reversed(range(count)))
    return [
        replace(end, point_m=(x, y), course_deg=course, height_m=height) for x, y, course, height in places
    ]


def _times_s(points_m: np.ndarray, speed_mps: float) -> np.ndarray:
    """The aircraft slows for each corner."""
    steps_m = np.diff(points_m, axis=0)
    bends_m = np.pad(np.linalg.norm(np.diff(steps_m, axis=0), axis=1), 1)
    least_s = np.sqrt(np.maximum(bends_m[:-1], bends_m[1:]) / _ACCELERATION_MPS2) + 0.1
    lengths_m = np.linalg.norm(steps_m, axis=1)
    squares = np.minimum(np.clip(speed_mps, *_SPEEDS_MPS), lengths_m / least_s) ** 2
    gains = 2 * _ACCELERATION_MPS2 * (np.cumsum(lengths_m) - lengths_m / 2)  # in the speed's square
    rising = np.minimum.accumulate(squares - gains) + gains
    falling = np.minimum.accumulate((squares + gains)[::-1])[::-1] - gains
    speeds_mps = np.sqrt(np.maximum(np.minimum(rising, falling), 1e-3))
    return np.append(0, np.cumsum(np.maximum(lengths_m / speeds_mps, least_s)))


class Studio:
    """The same place always gives the same frame."""

    def __init__(self, stored: StoredMap, camera: Camera, scenery: Scenery) -> None:
        self._levels, self._camera, self._scenery = stored.levels, camera, scenery
        self._mount, self._terrain = camera.mount or Mount(), Terrain(stored)
        self._plane = MapPlane(stored.levels[0].grid)

    def expose(self, station: Station) -> Exposure:
        random = np.random.default_rng(
            np.abs([*station.point_m, station.course_deg, station.height_m]).round().astype(int)
        )
        attitude = self._mount.camera_attitude(station.course_deg, *random.normal(0, _WOBBLE_DEG, 2))
        seen_m = self._ground_under_pixels(station, attitude)
        width_m = self._camera.footprint_m(station.height_m)[0]
        level = self._levels[level_for(width_m, [level.grid.gsd_m for level in self._levels])]
        window = window_around(seen_m, level.grid.gsd_m)
        rgb, is_own = self._scenery.on_the_day(level, window, random)
        lookup_px = (seen_m / level.grid.gsd_m - (window.col + 0.5, window.row + 0.5)).astype(np.float32)
        view = cv2.remap(rgb, lookup_px[..., 0], lookup_px[..., 1], cv2.INTER_CUBIC)
        return Exposure(
            self._scenery.filmed(view, random), self._hints(station, attitude, random), not is_own
        )

    def _ground_under_pixels(self, station: Station, attitude: Attitude) -> np.ndarray:
        """(h, w, 2) plane points: a lattice of rays is followed to the terrain, and the rest interpolated."""
        step, width_px = _RAY_SPACING_PX, min(_FRAME_WIDTH_PX, self._camera.width_px)
        height_px = max(step, round(width_px * self._camera.height_px / self._camera.width_px))
        x, y = np.meshgrid(
            *(
                (np.arange(-step, side + step, step) + (step - side) / 2) / width_px
                for side in (width_px, height_px)
            )
        )
        rays = np.stack([x, y, np.full_like(x, focal_length(self._camera.hfov_deg))], axis=-1).reshape(-1, 3)
        rays = rays @ attitude.rotation.T
        slopes = rays[:, :2] / np.maximum(rays[:, 2], _LEAST_DESCENT * np.linalg.norm(rays, axis=1))[:, None]
        below_m = np.full(len(rays), station.height_m, float)
        for _ in range(6):
            depths_m = self._terrain.depths_m(
                np.vstack([station.point_m, station.point_m + slopes * below_m[:, None]])
            )
            found_m = np.clip(station.height_m + depths_m[1:] - depths_m[0], 1, 3 * station.height_m)
            below_m += 0.7 * (found_m - below_m)
        lattice_m = (station.point_m + slopes * below_m[:, None]).reshape(*x.shape, 2)
        return cv2.resize(lattice_m, None, fx=step, fy=step)[step : step + height_px, step : step + width_px]

    def _hints(self, station: Station, true: Attitude, random: np.random.Generator) -> Hints:
        heading_deg = true.heading_deg - self._plane.true_north_deg(np.array(station.point_m))
        return Hints(
            height_m=station.height_m * (1 + _HEIGHT_ERROR),
            heading_deg=(heading_deg + _HEADING_ERROR_DEG) % 360,
            pitch_deg=true.pitch_deg + random.normal(0, _TILT_ERROR_DEG),
            roll_deg=true.roll_deg + random.normal(0, _TILT_ERROR_DEG),
            hfov_deg=self._camera.hfov_deg,
        )
