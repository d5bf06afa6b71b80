"""New ground, and the scales and headings at which it is drawn to be scored."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np

from ...matching.geometry import transform
from ...matching.hints import PlaneHints
from ...matching.propose.guesses import hinted_widths_m
from ...matching.propose.sweep import Swath
from ...matching.propose.templates import Part
from ...matching.view import Picture
from .belief import Gaussian
from .motion import Motion
from .patch import USUAL_WIDTH_M, homography_of

_HINT_SIGMAS = np.array([0.055, math.radians(3.5)])  # of the hinted scale's logarithm, and heading
_MOST_SHAPE_SIGMAS = 2 * _HINT_SIGMAS  # that one template can span
_WARP_SIGMAS = np.array([0.04, math.radians(2.5)])  # relief and the map's own warp strain each frame a little
_NO_SHAPE = 1e4 * np.eye(2)
# Without a compass there is seldom a height above the ground either, so scales are tried with the headings.
_FAN_STEPS = np.array([0.22, math.radians(15)])
_FAN = _FAN_STEPS * np.array(list(product(range(-1, 2), range(-12, 12))))
SMALL_MAP_M2 = 4e6


@dataclass(frozen=True)
class Strip:
    swaths: list[tuple[Swath, Gaussian]]  # each with the scales and headings that it speaks for
    share: float  # of the frame
    shape: Gaussian  # the scales and headings that it may have


def hinted_shape(hints: PlaneHints) -> Gaussian:
    widths_m = hinted_widths_m(hints) if hints.focal else []
    mean = math.log([*widths_m, USUAL_WIDTH_M][0]), math.radians([*hints.headings_deg, 0][0])
    sigmas = np.where([bool(widths_m), bool(hints.headings_deg)], _HINT_SIGMAS, (1, math.pi))
    return Gaussian(np.array(mean), np.diag(sigmas**2))


def is_narrow(shape: Gaussian) -> bool:
    return bool((shape.covariance.diagonal() <= _MOST_SHAPE_SIGMAS**2).all())


def to_ground(shape: Gaussian) -> np.ndarray:
    return homography_of(np.append((0, 0), shape.mean))


def strip_of(
    picture: Picture,
    motion: Motion,
    seen: Sequence[np.ndarray],
    share: float,
    shape: Gaussian,
    area_m2: float,
) -> Strip | None:
    """`seen` are outlines in the frame's patch. None with no scale, or no heading on a large area."""

    def swath(drawn: Gaussian, has_detail: bool) -> Swath:
        scale_sigma, turn_sigma = np.sqrt(drawn.covariance.diagonal() + _WARP_SIGMAS**2)
        within_m, *without_m = (transform(to_ground(drawn), one) for one in (motion.outline, *seen))
        frame_to_ground, part = to_ground(drawn) @ motion.frame_to_patch, Part(within_m, without_m)
        return Swath(picture, frame_to_ground, math.degrees(turn_sigma), scale_sigma, part, has_detail)

    if is_narrow(shape):  # one surface serves every hypothesis, and says nothing of scale or heading
        return Strip([(swath(shape, True), Gaussian(shape.mean, _NO_SHAPE))], share, shape)
    if area_m2 > SMALL_MAP_M2 or shape.covariance[0, 0] > _MOST_SHAPE_SIGMAS[0] ** 2:
        return None
    spread, spanned = np.diag((_FAN_STEPS / 3) ** 2), np.diag(_FAN_STEPS**2 / math.tau)
    swaths = [(swath(Gaussian(one, spread), False), Gaussian(one, spanned)) for one in shape.mean + _FAN]
    return Strip(swaths, share, Gaussian(shape.mean, np.diag([_FAN_STEPS[0], math.pi]) ** 2))
