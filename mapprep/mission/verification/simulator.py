"""Flying a route in simulation, through the tracker that runs on the aircraft."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import groupby

import numpy as np

from mapprep.mission.verification.conditions import Conditions
from mapprep.mission.verification.filming import Studio, schedule
from mapprep.mission.verification.rating import GroundKind, Rater, Rating
from mapprep.mission.verification.route import Station
from mapprep.mission.verification.scenery import Scenery
from mapprep.onboard.frames.camera import Mount
from mapprep.onboard.frames.frame import PositionPrior
from mapprep.onboard.matching.decide import Refusal
from mapprep.onboard.navigation.fix import Carried, Fix, NoFix
from mapprep.onboard.navigation.locator import Locator
from mapprep.onboard.navigation.tracking import Tracker, at_once
from mapprep.onboard.store.reader import StoredMap

_WARM_RADIUS_M, _WARM_ERROR_M = 30.0, (8.0, -6.0)
_WRONG_WIDTHS = 0.15  # a position this far off, and beyond `_WRONG_M` and three sigma, is on other ground
_WRONG_M = 10.0


@dataclass(frozen=True)
class Trial:
    """What the aircraft knew at a station, or the wrong position that it got on the way there."""

    station: Station
    rating: Rating
    result: Fix | Carried | NoFix
    error_m: float | None = None
    is_wrong: bool = False
    from_other_imagery: bool = False

    @property
    def is_fixed(self) -> bool:
        return isinstance(self.result, Fix) and not self.is_wrong

    @property
    def ground(self) -> GroundKind:
        """The matcher searches farther than the rating looks, and may meet a double there."""
        met_double = not isinstance(self.result, Fix) and self.result.reason == Refusal.AMBIGUOUS
        return (
            GroundKind.REPEATING
            if met_double and self.rating.ground is not GroundKind.OFF_MAP
            else self.rating.ground
        )

    @property
    def sigma_m(self) -> float | None:
        return None if isinstance(self.result, NoFix) else self.result.sigma_m

    @property
    def outcome(self) -> str:
        if self.ground is GroundKind.OFF_MAP:
            return "off_map"
        return "wrong" if self.is_wrong else "fix" if self.is_fixed else "no_fix"


class Simulator:
    def __init__(self, stored: StoredMap, conditions: Conditions, scenery: Scenery) -> None:
        self._camera, self._speed_mps = conditions.camera, conditions.speed_mps
        self._locator, self._rater, self._map_error_m = (
            Locator(stored),
            Rater(stored, scenery),
            stored.accuracy_m,
        )
        self.studio = Studio(stored, conditions.camera, scenery)
        self.rate = lru_cache(maxsize=None)(self._rate)

    def fly(self, stations: Sequence[Station], is_cold: bool = False) -> Iterator[Trial]:
        """Each of the route's lines is a flight of its own. A warm one knows where it starts."""
        for _, on_path in groupby(stations, lambda station: station.path):
            tracker, needs_prior = (
                Tracker(self._locator, at_once(self._locator.matcher), trust_hints=True),
                not is_cold,
            )
            for frames in schedule(list(on_path), self._camera, self._speed_mps):
                rating = self.rate(station := frames[-1][1])
                if rating.ground in (GroundKind.OFF_MAP, GroundKind.WRONG_SCALE):
                    yield Trial(station, rating, NoFix(rating.ground.words))
                    continue
                trials = [
                    self._tracked(tracker, *frame, rating, needs_prior and not n)
                    for n, frame in enumerate(frames)
                ]
                needs_prior = False
                yield next((trial for trial in trials if trial.is_wrong), trials[-1])

    def _rate(self, station: Station) -> Rating:
        axis = (self._camera.mount or Mount()).camera_attitude(station.course_deg, 0, 0).rotation[:, 2]
        centre_m = np.array(station.point_m) + station.height_m * axis[:2] / axis[2]
        return self._rater.rate(centre_m, self._camera.footprint_m(station.height_m / axis[2]))

    def _tracked(
        self, tracker: Tracker, time_s: float, place: Station, rating: Rating, has_prior: bool
    ) -> Trial:
        exposure, plane = self.studio.expose(place), self._locator.plane
        lon_deg, lat_deg = plane.to_lon_lat(np.add(place.point_m, _WARM_ERROR_M))
        prior = PositionPrior(lat_deg, lon_deg, _WARM_RADIUS_M) if has_prior else None
        result = tracker.update(exposure.grey, replace(exposure.hints, prior=prior), time_s)
        trial = Trial(place, rating, result, from_other_imagery=exposure.from_other_imagery)
        if isinstance(result, NoFix):
            return trial
        error_m = math.dist(plane.from_lon_lat(np.array([result.lon_deg, result.lat_deg])), place.point_m)
        width_m = self._camera.footprint_m(place.height_m)[0]
        allowed_m = max(_WRONG_M, _WRONG_WIDTHS * width_m, 0.07 * place.height_m, 3 * result.sigma_m)
        if exposure.from_other_imagery:  # each has a georeferencing error of its own
            allowed_m += 2 * self._map_error_m
        return replace(trial, error_m=error_m, is_wrong=error_m > allowed_m)
