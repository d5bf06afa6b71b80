"""Matching a clear frame where the filter expects it. There is no search to get lucky in, or to wait for."""

import math
from dataclasses import dataclass, replace

import numpy as np

from ...matching.decide import Expectation, Match, Refusal, Refused
from ...matching.geometry import centre_of
from ...matching.hints import Circle
from ...matching.matcher import Matcher
from ...matching.propose.candidates import Candidate
from ...matching.view import Picture
from .belief import PlaceEstimate
from .motion import Motion
from .patch import CENTRE, homography_of

_REACH_WIDTHS = 0.06  # what alignment corrects without a search
_ALIGNMENT_WIDTHS = 0.025  # how far two alignments of the same ground may differ


@dataclass(frozen=True)
class Lock:
    """Held from a match for as long as each look at the map gives another."""

    match: Match  # the latest
    is_keyframes: bool  # that match is of the keyframe
    was_decisive: bool  # any of them


def followed(
    matcher: Matcher, lock: Lock, place: PlaceEstimate, picture: Picture, motion: Motion
) -> Match | Refused:
    if place.sigma_m > _REACH_WIDTHS * place.width_m:
        return Refused(Refusal.WEAK)
    last = lock.match.measurement
    to_plane = homography_of(place.mean) @ motion.frame_to_patch
    if lock.is_keyframes and motion.to_keyframe is not None:  # this also holds what no pinhole explains
        to_plane = lock.match.placement.alignment.frame_to_plane @ motion.to_keyframe
    expected = Expectation((0.0, 0.0), Circle(tuple(centre_of(to_plane)), _allowed_m(place)))
    candidate = Candidate(picture.inverted() if last.picture.is_inverted else picture, to_plane, 0.0)
    hints = replace(motion.shot.hints, prior=None)
    result = matcher.conclude(matcher.follow(candidate, hints, expected), hints)
    is_faint = isinstance(result, Match) and not matcher.policy.follows(result.measurement, last)
    return Refused(Refusal.WEAK) if is_faint else result


def agrees(lie: np.ndarray, place: PlaceEstimate) -> bool:
    return math.dist(lie[CENTRE], place.mean[CENTRE]) < _allowed_m(place)


def _allowed_m(place: PlaceEstimate) -> float:
    return 3 * place.sigma_m + _ALIGNMENT_WIDTHS * place.width_m
