"""Taking a frame in simulation, and giving it to the real matcher with hints as wrong as real ones."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from mapprep.mission.verification.rating import Ground, Rater, Rating
from mapprep.mission.verification.route import Station
from mapprep.mission.verification.scenery import Scenery
from mapprep.mission.windows import window_around
from mapprep.onboard.frames.attitude import Attitude, focal_length
from mapprep.onboard.frames.camera import Camera, Mount
from mapprep.onboard.frames.frame import Hints, PositionPrior
from mapprep.onboard.matching.decide import Refusal
from mapprep.onboard.matching.propose.guesses import level_for
from mapprep.onboard.matching.terrain import Terrain
from mapprep.onboard.navigation.fix import Fix, NoFix
from mapprep.onboard.navigation.locator import Locator
from mapprep.onboard.store.reader import StoredMap

SEARCH_RADIUS_M = 200.0  # of the position prior: twice what a steady track searches
HEADING_ERROR_DEG = 6.0
HEIGHT_ERROR = 0.08
TILT_ERROR_DEG = 0.7

_FRAME_WIDTH_PX = 384  # the matcher reduces larger frames to less
_RAY_SPACING_PX = 8
_WOBBLE_DEG = 3.0
_LEAST_DESCENT = 0.25  # of a ray's length; ground nearer the horizon is drawn as if it were this near
_WRONG_WIDTHS = 0.15  # a fix this far off, and at least `_WRONG_M`, is on other ground
_WRONG_M = 10.0


@dataclass(frozen=True)
class Trial:
    station: Station
    rating: Rating
    result: Fix | NoFix
    error_m: float | None = None
    is_wrong: bool = False
    from_other_imagery: bool = False

    @property
    def is_fixed(self) -> bool:
        return isinstance(self.result, Fix) and not self.is_wrong

    @property
    def ground(self) -> Ground:
        """The matcher searches farther than the rating looks, and may meet a double there."""
        return Ground.REPEATING if self.result == NoFix(Refusal.AMBIGUOUS.value) else self.rating.ground

    @property
    def outcome(self) -> str:
        if self.ground is Ground.OFF_MAP:
            return "off_map"
        return "wrong" if self.is_wrong else "fix" if self.is_fixed else "no_fix"


@dataclass(frozen=True)
class Exposure:
    grey: np.ndarray  # (h, w) uint8
    hints: Hints
    from_other_imagery: bool


class Simulator:
    """The same station always gives the same frame."""

    def __init__(self, stored: StoredMap, camera: Camera, scenery: Scenery) -> None:
        self._stored, self._camera, self._scenery = stored, camera, scenery
        self._mount = camera.mount or Mount()
        self._locator, self._rater = Locator(stored), Rater(stored, scenery)
        self._plane, self._terrain = self._locator.plane, Terrain(stored)

    def rate(self, station: Station) -> Rating:
        axis = self._mount.camera_attitude(station.course_deg, 0, 0).rotation[:, 2]
        centre_m = np.array(station.point_m) + station.height_m * axis[:2] / axis[2]
        return self._rater.rate(centre_m, self._camera.footprint_m(station.height_m / axis[2]))

    def fly(self, stations: Sequence[Station]) -> Iterator[Trial]:
        """Every station is rated. After a fix, the next frame is spared if the ground under both is good."""
        held: Trial | None = None
        for station in stations:
            rating = self.rate(station)
            if held and rating.ground is Ground.GOOD and station.path == held.station.path:
                both = replace(
                    held.station, along_m=station.along_m - station.span_m / 2, span_m=2 * station.span_m
                )
                yield replace(held, station=both)
                held = None
                continue
            if held:
                yield held
            trial = self.try_at(station, rating)
            held = trial if trial.is_fixed and rating.ground is Ground.GOOD else None
            if not held:
                yield trial
        if held:
            yield held

    def try_at(self, station: Station, rating: Rating) -> Trial:
        if rating.ground in (Ground.OFF_MAP, Ground.WRONG_SCALE):
            return Trial(station, rating, NoFix(rating.ground.words))
        exposure = self.expose(station)
        result = self._locator.locate(exposure.grey, exposure.hints, trust_hints=True)
        trial = Trial(station, rating, result, from_other_imagery=exposure.from_other_imagery)
        if isinstance(result, NoFix):
            return trial
        error_m = math.dist(
            self._plane.from_lon_lat(np.array([result.lon_deg, result.lat_deg])), station.point_m
        )
        width_m = self._camera.footprint_m(station.height_m)[0]
        allowed_m = max(_WRONG_M, _WRONG_WIDTHS * width_m, 0.07 * station.height_m)
        if exposure.from_other_imagery:  # each has a georeferencing error of its own
            allowed_m += 2 * self._stored.metadata.georeferencing_accuracy_m
        return replace(trial, error_m=error_m, is_wrong=error_m > allowed_m)

    def expose(self, station: Station) -> Exposure:
        random = np.random.default_rng(
            np.abs([*station.point_m, station.course_deg, station.height_m]).round().astype(int)
        )
        attitude = self._mount.camera_attitude(station.course_deg, *random.normal(0, _WOBBLE_DEG, 2))
        seen_m = self._ground_under_pixels(station, attitude)
        width_m = self._camera.footprint_m(station.height_m / attitude.rotation[2, 2])[0]
        level = self._stored.levels[level_for(width_m, [level.grid.gsd_m for level in self._stored.levels])]
        window = window_around(seen_m, level.grid.gsd_m)
        rgb, is_own = self._scenery.read(level, window)
        lookup_px = (seen_m / level.grid.gsd_m - (window.col + 0.5, window.row + 0.5)).astype(np.float32)
        view = cv2.remap(rgb, lookup_px[..., 0], lookup_px[..., 1], cv2.INTER_CUBIC)
        grey = self._scenery.frame(view, is_own, width_m / view.shape[1], random)
        return Exposure(grey, self._hints(station, attitude, random), not is_own)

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
        point_m = np.array(station.point_m)
        lon_deg, lat_deg = self._plane.to_lon_lat(point_m + random.uniform(-0.3, 0.3, 2) * SEARCH_RADIUS_M)
        heading_deg = true.heading_deg - self._plane.true_north_deg(point_m)
        return Hints(
            height_m=station.height_m * (1 + random.uniform(-HEIGHT_ERROR, HEIGHT_ERROR)),
            heading_deg=(heading_deg + random.uniform(-HEADING_ERROR_DEG, HEADING_ERROR_DEG)) % 360,
            pitch_deg=true.pitch_deg + random.normal(0, TILT_ERROR_DEG),
            roll_deg=true.roll_deg + random.normal(0, TILT_ERROR_DEG),
            hfov_deg=self._camera.hfov_deg,
            prior=PositionPrior(lat_deg, lon_deg, SEARCH_RADIUS_M),
        )
