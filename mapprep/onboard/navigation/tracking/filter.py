"""One flight's filter: motion moves the belief from keyframe to keyframe, and the map weighs it."""

from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field, replace

from ...errors import DamagedMapError
from ...frames.freezing import FROZEN_REASON
from ...matching.decide import Match, Refusal, Refused
from ...matching.matcher import Matcher
from ...matching.view import Picture
from .belief import Belief, Gaussian, PlaceEstimate
from .coasting import first_motion
from .errands import Planner, seeded
from .following import Lock, agrees, followed
from .motion import Shot
from .odometry import Odometer
from .patch import USUAL_WIDTH_M, Step, wrapped
from .posing import lie_of
from .scouting import Errand, ErrandResult, scout
from .smoothing import History
from .standing import UNSEEN_CHANCE, Standing, advanced, leader_at, standing_of, weighed

_KEYFRAME_WIDTHS = 0.2
_CUT_CHANCE = 0.5

Dispatch = Callable[[Errand], Future[ErrandResult]]


def at_once(matcher: Matcher) -> Dispatch:
    """For a simulated live camera: every search is done by the next frame."""

    def dispatch(errand: Errand) -> Future[ErrandResult]:
        report: Future[ErrandResult] = Future()
        report.set_result(scout(matcher, errand))
        return report

    return dispatch


@dataclass(frozen=True)
class _Pending:
    """An errand under way, and what is needed to weigh its report at the frame that it is about."""

    report: Future[ErrandResult]
    belief: Belief
    steps: list[Step] = field(default_factory=list)


class Filter:
    """With `dispatch` the camera is live: searches run beside the frames, and the picture cannot be cut."""

    def __init__(
        self,
        matcher: Matcher,
        first: Shot,
        dispatch: Dispatch | None,
        history: History | None,
        trust_hints: bool,
    ) -> None:
        self._matcher, self._policy, self._dispatch, self._history = (
            matcher,
            matcher.policy,
            dispatch,
            history,
        )
        self.motion = first_motion(first)  # of the latest frame, from the keyframe that it may have become
        self.odometer, self.planner = Odometer(self.motion), Planner(matcher, first.time_s, trust_hints)
        self.belief = seeded(self.motion)  # about the keyframe
        self.reason = Refusal.WEAK.value  # why the latest frame has no match
        self.may_be_cut = False
        self._has_faded = False  # to a blank picture, as between two parts of an edited video
        self._lock: Lock | None = None
        self._pending: _Pending | None = None
        if history:
            history.begin()

    @property
    def standing(self) -> Standing | None:
        return None if self.may_be_cut else standing_of(self._belief_now, self._policy)

    @property
    def _belief_now(self) -> Belief:
        """About the latest frame."""
        return advanced(self.belief, self.motion.step, self._policy)

    def take(self, picture: Picture, shot: Shot) -> Match | None:
        """The frame's own match, if it has one at a confirmed place."""
        if shot is not self.motion.shot:
            leader = self.belief.estimate(self.belief.near_leader)
            self.motion = self.odometer.measure(shot, leader.width_m if leader else USUAL_WIDTH_M)
        motion, was_foreign = self.motion, self.may_be_cut
        if picture.is_blank or motion.is_frozen:
            self.reason = FROZEN_REASON if motion.is_frozen else Refusal.BLANK.value
            self._has_faded |= picture.is_blank
            return None
        is_in_doubt = (
            was_foreign or (self._has_faded and shot.detail.shows_ground)
        ) and not motion.shares_ground
        self.may_be_cut = (motion.is_foreign or is_in_doubt) and not self._dispatch
        self._has_faded &= not (motion.shares_ground or shot.detail.shows_ground)
        try:
            if (pending := self._pending) and pending.report.done():
                self._pending = None
                self._weigh(pending.report.result(), pending.belief, pending.steps)
            if match := self._followed(picture):
                return match
            if self.may_be_cut and not was_foreign:  # one spoiled frame must not end a track
                self.reason = Refusal.UNLINKED.value
            # Through a cloud the keyframe is kept, to be linked to again.
            elif motion.step.is_measured or shot.detail.shows_ground or not motion.should_share:
                return self._searched(picture)
        except DamagedMapError as error:
            self.reason = f"the map is damaged ({error})"
        return None

    def _known_place(self) -> PlaceEstimate | None:
        """One that a match would confirm."""
        standing = standing_of(belief := self._belief_now, self._policy)
        return standing.place if standing else leader_at(belief, self._policy.to_confirm)

    def _followed(self, picture: Picture) -> Match | None:
        if not self._lock or not (place := self._known_place()):
            return None
        result = followed(self._matcher, self._lock, place, picture, self.motion)
        if isinstance(result, Refused):
            self.reason = result.reason.value
            return None
        self._rekey()
        self._settle(self._level(result), place)
        self._hold(result, is_keyframes=True)
        return result

    def _searched(self, picture: Picture) -> Match | None:
        if self.may_be_cut:
            self.motion = replace(self.motion, step=replace(self.motion.step, cut_chance=_CUT_CHANCE))
        step, errand = self.motion.step, None
        if not self._pending:
            belief = self._belief_now
            errand = self.planner.errand(picture, self.motion, self.odometer.lie, belief, bool(self._lock))
        if errand or not step.is_measured or step.length > _KEYFRAME_WIDTHS:
            self._rekey()
        if errand and self._dispatch:
            self._pending = _Pending(self._dispatch(errand), self.belief)
        elif errand and (match := self._weigh(scout(self._matcher, errand), self.belief, [])):
            seen, standing = self._level(match), self.standing
            if standing and standing.is_confirmed and agrees(seen.mean, standing.place):
                self._settle(seen, standing.place)
                return match
        return None

    def _weigh(self, report: ErrandResult, belief: Belief, steps: list[Step]) -> Match | None:
        """`belief` is about the report's frame, and `steps` lead from there to the keyframe."""
        result = report.result
        if isinstance(result, Match):
            self.reason = Refusal.UNCONFIRMED.value
            self._hold(result, is_keyframes=not steps)
        else:
            if self._lock and self._lock.was_decisive:
                belief = belief.doubted(UNSEEN_CHANCE)
            self.reason, self._lock = result.reason.value, None
        if report.likelihood:
            belief = weighed(belief, report.likelihood, self._policy)
            if self._history:
                self._history.weigh(report.likelihood)
        for step in steps:
            belief = advanced(belief, step, self._policy)
        self.belief = belief
        return result if isinstance(result, Match) else None

    def _hold(self, match: Match, is_keyframes: bool) -> None:
        was_decisive = self._policy.is_decisive(match.measurement)
        self._lock = Lock(match, is_keyframes, was_decisive or bool(self._lock and self._lock.was_decisive))
        self.planner.note_match(self.motion.shot.time_s)

    def _level(self, match: Match) -> Gaussian:
        """Takes the keyframe's tilt from its match, and returns its lie."""
        lie, tilt = lie_of(match.placement, self.motion.shot.hints.likely_focal)
        self.odometer.level(tilt)
        self.motion = self.odometer.keyframe
        return lie

    def _settle(self, seen: Gaussian, place: PlaceEstimate) -> None:
        """A matched keyframe is a likelihood so sharp that no other place is left."""
        lie = place.with_second_look(replace(seen, mean=place.mean + wrapped(seen.mean - place.mean)))
        self.belief = Belief.of(
            PlaceEstimate(lie.mean, lie.covariance, 1.0, place.sightings + 1), is_heir=True
        )
        if self._pending:
            self._pending.report.cancel()
        self._pending = None
        self.odometer.locate(lie.mean)
        self.planner.cover(self.motion, self.odometer.lie)

    def _rekey(self) -> None:
        step = self.motion.step
        self.belief, self.may_be_cut = self._belief_now, False
        self._lock = self._lock and replace(self._lock, is_keyframes=False)
        if self._pending:
            self._pending.steps.append(step)
        if self._history:
            self._history.move(step)
        self.odometer.rekey(self.motion)
        self.motion = self.odometer.keyframe
