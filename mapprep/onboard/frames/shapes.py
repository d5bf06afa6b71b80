"""The shapes that cameras give their pictures. A picture of any other has been cropped."""

import math

_TOLERANCE = 0.008  # resizing, and rounding to a codec's blocks
_LONG_OVER_SHORT = (
    *(1.0, 5 / 4, 4 / 3, 3 / 2, 8 / 5, 16 / 9, 17 / 9),
    *(352 / 288, 324 / 256, 336 / 256),  # analogue video, and FLIR's Tau cores
    *(2448 / 2048, 4096 / 3000, 752 / 480),  # machine-vision sensors
    13824 / 7680,  # a large-format mapping camera
)


def is_same_shape(aspect: float, other: float) -> bool:
    return math.isclose(aspect, other, rel_tol=_TOLERANCE)


def is_usual_shape(aspect: float) -> bool:
    return any(is_same_shape(max(aspect, 1 / aspect), usual) for usual in _LONG_OVER_SHORT)
