"""A map, a camera and a calibration together: hand it a picture, and get a fix or a refusal."""

import logging
import math
import os
from collections.abc import Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from functools import partial

import numpy as np

from ..errors import DamagedMapError, UnreadableFrameError, UsageError
from ..frames.camera import Camera
from ..frames.frame import Hints
from ..frames.freezing import FROZEN_REASON, FreezeDetector
from ..frames.picture import grey_of
from ..frames.reading import with_mount_tilt
from ..frames.undistortion import undistort
from ..matching.matcher import Matcher
from ..store.reader import StoredMap, open_map
from .calibration import Calibration
from .cargo import package_calibration, package_camera
from .fix import Carried, Fix, NoFix
from .locator import Locator, Method
from .tracking import Dispatch, History, Tracker, result_of, scout

_log = logging.getLogger(__name__)


class Navigator:
    """Serves one thread. The camera and calibration are the package's own unless others are given.

    `takeoff_elevation_m`, in the datum of the map's terrain, turns heights above take-off into heights above
    the ground. With `live`, `track` never waits for a search: that runs in another thread, until `close`.
    """

    def __init__(
        self,
        stored: StoredMap,
        *,
        camera: Camera | None = None,
        calibration: Calibration | None = None,
        method: Method = "dense",
        takeoff_elevation_m: float | None = None,
        live: bool = False,
    ) -> None:
        if takeoff_elevation_m is not None and not math.isfinite(takeoff_elevation_m):
            raise UsageError(f"The take-off elevation must be a number of metres, not {takeoff_elevation_m}.")
        self.map, self.package_camera = stored, package_camera(stored)
        self.camera = camera or self.package_camera
        self._calibrated_camera = None if calibration else self.camera  # a given one holds for every frame
        calibration = calibration or _for_camera(package_calibration(stored), self.package_camera, camera)
        self.calibration = calibration.for_map(stored.metadata)
        self.locator = Locator(stored, method=method, takeoff_elevation_m=takeoff_elevation_m)
        self.searcher: Executor = ThreadPoolExecutor(1, "search")
        self._dispatch: Dispatch | None = None
        if live:
            search = partial(scout, Matcher(stored, method))
            self._dispatch = lambda errand: self.searcher.submit(search, errand)
        self.restart()

    @property
    def map_sigma_m(self) -> float:
        """The map's own error, which a result's `sigma_m` leaves out."""
        return self.map.accuracy_m

    @property
    def velocity_mps(self) -> tuple[float, float] | None:
        """East and north, from the frames tracked so far."""
        return self._tracker.velocity_mps

    @property
    def velocity_span_s(self) -> tuple[float, float]:
        """The times of the first and last frames that showed that velocity."""
        return self._tracker.velocity_span_s

    def locate(self, picture: np.ndarray, hints: Hints | None = None) -> Fix | NoFix:
        """One picture, judged alone: (h, w) of any type and range, or (h, w, 3) uint8 RGB."""
        try:
            return self.locate_pinhole(*self.as_pinhole(grey_of(picture), hints or Hints()))
        except UnreadableFrameError as error:
            return NoFix(str(error))

    def track(self, picture: np.ndarray, time_s: float, hints: Hints | None = None) -> Fix | Carried | NoFix:
        """The next picture of a flight, exposed at `time_s` on any steady clock."""
        try:
            grey, hints = self.as_pinhole(grey_of(picture), hints or Hints())
        except UnreadableFrameError as error:
            return NoFix(str(error))
        return self.track_pinhole(grey, time_s, hints)

    def restart(self, history: History | None = None) -> None:
        """Forget the track. What is tracked from now on is noted in `history`, for `in_hindsight`."""
        self._tracker, self._history = (
            Tracker(self.locator, None if history else self._dispatch, history),
            history,
        )
        self._freezing, self._time_s = FreezeDetector(), -math.inf

    def in_hindsight(self, history: History) -> Iterator[tuple[int, Fix | Carried]]:
        """Results, by their number in the history, for frames that had no fix and that later frames place."""
        for number, moment, standing, age_s in history.in_hindsight(self.locator.matcher.policy):
            with suppress(DamagedMapError):
                yield (
                    number,
                    self._corrected(result_of(self.locator, standing, moment, age_s, ""), moment.hints),
                )

    def close(self) -> None:
        self.searcher.shutdown(cancel_futures=True)

    def as_pinhole(self, grey: np.ndarray, hints: Hints) -> tuple[np.ndarray, Hints]:
        """The picture without the camera's distortion, and the hints completed from the camera."""
        hints = hints.without_nan()
        if (camera := self.camera) is None:
            return grey, hints
        if camera.lens or hints.hfov_deg is None:
            hints = hints.with_camera(camera)
        return undistort(grey, camera.lens) if camera.lens else grey, with_mount_tilt(hints, camera.mount)

    def locate_pinhole(self, grey: np.ndarray, hints: Hints) -> Fix | NoFix:
        calibration = self._calibration_for(hints)
        result = self.locator.locate(grey, calibration.correct_hints(hints))
        return calibration.correct_fix(result) if isinstance(result, Fix) else result

    def track_pinhole(self, grey: np.ndarray, time_s: float, hints: Hints) -> Fix | Carried | NoFix:
        if not math.isfinite(time_s):
            raise ValueError(f"A frame's time must be a number of seconds, not {time_s}.")
        if time_s == self._time_s:  # a clock too coarse to tell speed by
            return self.locate_pinhole(grey, hints)
        if time_s < self._time_s:
            self.restart(self._history)
        self._time_s = time_s
        if self._freezing.is_frozen(grey, time_s):
            return NoFix(FROZEN_REASON)
        result = self._tracker.update(grey, self._calibration_for(hints).correct_hints(hints), time_s)
        return result if isinstance(result, NoFix) else self._corrected(result, hints)

    def elevation_m(self, lat_deg: float, lon_deg: float) -> float | None:
        """Of the ground; None without terrain, off the map, or where it is damaged."""
        point_m = self.locator.plane.from_lon_lat([(lon_deg, lat_deg)])
        try:
            found_m = self.map.elevation_m(*self.locator.plane.to_east_north(point_m))
        except DamagedMapError:
            return None
        return None if found_m is None or np.isnan(found_m[0]) else float(found_m[0])

    def _corrected(self, result: Fix | Carried, hints: Hints) -> Fix | Carried:
        calibration = self._calibration_for(hints)
        if isinstance(result, Fix):
            return calibration.correct_fix(result)
        if (offset := calibration.map_offset) is None:
            return result
        lon_deg, lat_deg = offset.moved(result.lon_deg, result.lat_deg, -1)
        return replace(result, lat_deg=lat_deg, lon_deg=lon_deg)

    def _calibration_for(self, hints: Hints) -> Calibration:
        camera = self._calibrated_camera
        is_other_camera = camera and camera.is_contradicted_by(hints.hfov_deg)
        return self.calibration.without_camera if is_other_camera else self.calibration


@contextmanager
def open_navigator(
    path: str | os.PathLike[str],
    *,
    camera: Camera | None = None,
    calibration: Calibration | None = None,
    method: Method = "dense",
    takeoff_elevation_m: float | None = None,
    live: bool = False,
) -> Iterator[Navigator]:
    """Open a mission package or a region, for use in a `with` block."""
    with open_map(path) as stored:
        navigator = Navigator(
            stored,
            camera=camera,
            calibration=calibration,
            method=method,
            takeoff_elevation_m=takeoff_elevation_m,
            live=live,
        )
        with closing(navigator):
            yield navigator


def _for_camera(calibration: Calibration, packaged: Camera | None, given: Camera | None) -> Calibration:
    if not (packaged and given) or (packaged.hfov_deg, packaged.lens) == (given.hfov_deg, given.lens):
        return calibration
    if calibration.without_camera != calibration:
        _log.warning("The package's calibration is for %s, so only its map offset is applied.", packaged.name)
    return calibration.without_camera
