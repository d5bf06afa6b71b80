"""Following one camera: pictures and hints in, and a fix, a carried position or a refusal out."""

import math

import numpy as np

from ...errors import DamagedMapError
from ...frames.frame import Hints
from ...matching.geometry import similarity
from ...matching.threads import one_blas_thread
from ...matching.view import Picture
from ..fix import Carried, Fix, NoFix
from ..locator import Locator
from .belief import PlaceEstimate
from .filter import Dispatch, Filter
from .flow import Detail
from .motion import Shot
from .patch import CENTRE, homography_of
from .reporting import Moment, result_of
from .smoothing import History

_LONGEST_GAP_S = 60.0


class Tracker:
    """A first fix, or a jump, is reported only once a second frame has confirmed it."""

    def __init__(
        self,
        locator: Locator,
        dispatch: Dispatch | None = None,
        history: History | None = None,
        trust_hints: bool = False,
    ) -> None:
        """`trust_hints` spares the slow searches at other headings, heights and tilts than those given."""
        self._trust_hints = trust_hints
        self._locator, self._dispatch, self._history = locator, dispatch, history
        self._filter: Filter | None = None
        self._fixed_s = -math.inf
        self.velocity_mps: tuple[float, float] | None = None  # east and north
        self.velocity_span_s = 0.0, 0.0

    def update(self, grey: np.ndarray, hints: Hints, time_s: float) -> Fix | Carried | NoFix:
        """A time that is not later than the last, or a minute later, starts a new flight."""
        try:
            with one_blas_thread():
                return self._update(Picture(grey, keep_bars=hints.is_calibrated), hints, time_s)
        except DamagedMapError as error:
            return NoFix(f"the map is damaged ({error})")

    def _update(self, picture: Picture, hints: Hints, time_s: float) -> Fix | Carried | NoFix:
        shot, flight = (
            Shot(Detail(picture.grey), self._locator.plane_hints(hints, picture), time_s),
            self._filter,
        )
        if flight is None or not 0 < time_s - flight.motion.shot.time_s < _LONGEST_GAP_S:
            self._filter = flight = Filter(
                self._locator.matcher, shot, self._dispatch, self._history, self._trust_hints
            )
            self._fixed_s = time_s
        match, motion, standing = flight.take(picture, shot), flight.motion, flight.standing
        moment = Moment(hints, shot.hints, picture.aspect, picture.content, motion.tilt, motion.step, time_s)
        if self._history:
            self._history.note(None if flight.may_be_cut else moment, standing)
        pace = flight.odometer.pace(motion)
        velocity, self.velocity_span_s = pace.velocity, (pace.seen_s - pace.span_s, pace.seen_s)
        self.velocity_mps = None if not standing or velocity is None else self._true(velocity, standing.place)
        if not standing:
            return NoFix(flight.reason)
        result = (
            self._locator.fix_of(match, hints)
            if match
            else result_of(self._locator, standing, moment, time_s - self._fixed_s, flight.reason)
        )
        if isinstance(result, Fix):
            self._fixed_s = time_s
            flight.planner.rest(time_s)
        return result

    def _true(self, velocity: np.ndarray, place: PlaceEstimate) -> tuple[float, float]:
        to_true = similarity(-self._locator.plane.true_north_deg(place.mean[CENTRE]))
        east_mps, south_mps = (to_true @ homography_of(place.mean))[:2, :2] @ velocity
        return float(east_mps), -float(south_mps)
