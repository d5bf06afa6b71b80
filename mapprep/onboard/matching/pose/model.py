"""The one model of a camera over the ground's plane."""

import numpy as np

from ...frames.attitude import rotations

# The camera is held by the ground at the middle of a survey's anchors and by the scale there. A picture
# fixes those whatever the tilt and the focal length, so the hypotheses can share their starts.
MIDDLE = slice(0, 2)  # plane metres
LOG_SCALE = 2  # of the depth along the lens's axis, over the focal length
HEADING, TILT, ANGLES = 3, slice(4, 6), slice(3, 6)  # heading, pitch and roll in degrees
LOG_FOCAL = 6
PRINCIPAL_POINT = slice(7, 9)  # frame coordinates
SLOPE = slice(9, 11)  # descent per metre east and south
UNKNOWNS = 11

# The model predicts the points of a `Survey`, flattened, then the logarithm of the height above the ground.
CAMERA = slice(8, 11)  # east, south and that height

_LEAST_DESCENT = 0.05  # of a ray, in image widths: a poor hypothesis may point it at the sky
_STEP = 1e-5


def predict(unknowns: np.ndarray, anchors: np.ndarray, depth_below_m: float) -> np.ndarray:
    """(k, UNKNOWNS) -> (k, 11). The ground under the camera lies `depth_below_m` below the plane."""
    axes = rotations(unknowns[:, ANGLES]).T  # camera axis, plane axis, k
    points = np.vstack([anchors.mean(axis=0), anchors])
    across, down = points.T[..., None] - unknowns.T[PRINCIPAL_POINT, None]
    east, south, descent = (
        axes[0, :, None] * across
        + axes[1, :, None] * down
        + axes[2, :, None] * np.exp(unknowns[:, LOG_FOCAL])
    )
    falls_east, falls_south = unknowns.T[SLOPE]
    descent = np.maximum(descent - falls_east * east - falls_south * south, _LEAST_DESCENT)
    height_m = np.exp(unknowns[:, LOG_SCALE]) * descent[0]
    aside_m = np.stack([east, south], axis=1) * (height_m / descent)[:, None]
    camera_m = unknowns.T[MIDDLE] - aside_m[0]
    log_height = np.log(np.maximum(height_m + depth_below_m, 0.1 * height_m))
    return np.vstack([*(camera_m + aside_m[1:]), camera_m, log_height]).T


def linearize(
    unknowns: np.ndarray, anchors: np.ndarray, depth_below_m: float
) -> tuple[np.ndarray, np.ndarray]:
    """The predictions (k, 11), and their derivatives (k, UNKNOWNS, 11)."""
    stepped = unknowns[:, None] + _STEP * np.eye(UNKNOWNS + 1, UNKNOWNS, -1)
    predicted = predict(stepped.reshape(-1, UNKNOWNS), anchors, depth_below_m).reshape(*stepped.shape[:2], -1)
    return predicted[:, 0], (predicted[:, 1:] - predicted[:, :1]) / _STEP
