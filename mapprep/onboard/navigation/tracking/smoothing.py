"""A recording's later frames place its earlier ones: the filter is run again, backwards."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from ...matching.policy import Policy
from .belief import Belief, Likelihood
from .likelihoods import floor_everywhere
from .patch import CENTRE, Step, wrapped
from .reporting import Moment
from .standing import Standing, advanced, is_sharp, standing_of, weighed

_KEPT_PEAKS = 1000
_REUSED = 2.0  # a confirmed place owes something to the evidence that is weighed again, so it is widened


@dataclass(frozen=True)
class _Note:
    number: int
    moment: Moment
    standing: Standing | None


@dataclass
class _Keyframe:
    step: Step | None  # from the one before, in the same flight
    likelihood: Likelihood | None = None
    notes: list[_Note] = field(default_factory=list)

    @property
    def confirmed(self) -> _Note | None:
        return next((one for one in self.notes if one.standing and one.standing.is_confirmed), None)


class History:
    """What a tracker has seen, without the pictures."""

    def __init__(self) -> None:
        self._keyframes: list[_Keyframe] = []
        self.frames = 0

    def begin(self) -> None:
        self._keyframes.append(_Keyframe(None))

    def move(self, step: Step) -> None:
        self._keyframes.append(_Keyframe(step))

    def weigh(self, likelihood: Likelihood) -> None:
        """Without its masks, and all but its strongest peaks: an hour's would not fit in memory."""
        names = "lies", "covariances", "masses_m2", "polarities"
        peaks = {name: getattr(likelihood, name)[:_KEPT_PEAKS].copy() for name in names}
        self._keyframes[-1].likelihood = replace(likelihood, floor=floor_everywhere, **peaks)

    def note(self, moment: Moment | None, standing: Standing | None) -> None:
        """`moment` is None for a frame that may not belong with its keyframe."""
        if moment:
            self._keyframes[-1].notes.append(_Note(self.frames, moment, standing))
        self.frames += 1

    def in_hindsight(self, policy: Policy) -> Iterator[tuple[int, Moment, Standing, float]]:
        """The frames that later ones place: each one's number, and the time to a confirmed frame."""
        belief = by_motion = Belief.nowhere()
        confirmed_s = 0.0
        spans = zip(self._keyframes, _linked_both_ways(self._keyframes), strict=True)
        for keyframe, is_spanned in reversed(list(spans)):
            if known := keyframe.confirmed:
                assert known.standing
                place, confirmed_s = known.standing.place, known.moment.time_s
                place = replace(place, covariance=_REUSED * place.covariance, chance=1.0)
                belief = by_motion = Belief.of(place, is_heir=True).moved(known.moment.step.reversed())
            elif keyframe.likelihood and belief.is_heir.any():
                belief = weighed(belief, keyframe.likelihood, policy)
            for note in keyframe.notes:
                if note.standing and note.standing.is_confirmed:
                    continue
                if standing := standing_of(advanced(belief, note.moment.step, policy), policy):
                    # These peaks chose the confirmed place, so they may steer from it but not narrow it.
                    [covariance] = by_motion.moved(note.moment.step).covariances
                    place = replace(standing.place, covariance=covariance + standing.place.covariance)
                    standing = replace(standing, place=place)
                    if is_spanned and note.standing and note.moment.step.is_measured:
                        standing = _from_both_ends(note.standing, standing, policy)
                    yield note.number, note.moment, standing, abs(confirmed_s - note.moment.time_s)
            if keyframe.step:
                back = keyframe.step.reversed()
                belief, by_motion = advanced(belief, back, policy), by_motion.moved(back)
            else:
                belief = by_motion = Belief.nowhere()


def _linked_both_ways(keyframes: Sequence[_Keyframe]) -> list[bool]:
    """For each, whether measured steps join it to a confirmed keyframe before it and to one after it."""
    is_spanned, start = [False] * len(keyframes), None
    for number, keyframe in enumerate(keyframes):
        if not (keyframe.step and keyframe.step.is_measured):
            start = None
        if keyframe.confirmed:
            start = number if start is None else start
            is_spanned[start : number + 1], start = [True] * (number + 1 - start), number
    return is_spanned


def _from_both_ends(forward: Standing, backward: Standing, policy: Policy) -> Standing:
    """Ground that shows nothing is confirmed too, if the motion across it leads from one fix to the other."""
    first, second = forward.place, backward.place
    if math.dist(first.mean[CENTRE], second.mean[CENTRE]) > 2 * math.hypot(first.sigma_m, second.sigma_m):
        return backward
    both = first.with_second_look(replace(second, mean=first.mean + wrapped(second.mean - first.mean)))
    place = replace(first, mean=both.mean, covariance=both.covariance)
    return Standing(place, True) if is_sharp(place, policy) else backward
