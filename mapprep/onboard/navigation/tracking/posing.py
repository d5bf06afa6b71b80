"""Between the filter's terms and the pose model's, so that a track's camera is placed as a frame's is."""

import math

import numpy as np

from ...matching.geometry import attitude_over_level, centre_of, ground_width_m, transform
from ...matching.hints import PlaneHints
from ...matching.measure.survey import Survey
from ...matching.measurer import Placement
from ...matching.pose.mixture import Pose, solve_pose
from ...matching.terrain import Terrain
from .belief import Gaussian
from .patch import LOG_WIDTH, Tilt, block_diagonal, camera_in_patch, frames_to_patch, homography_of

_ANCHORS = 0.22 * np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)])
_ANCHOR_SIGMA_WIDTHS = 0.002
_USUAL_HILLS = 0.004
_NUDGES = np.vstack([np.zeros(6), np.diag([1e-3, 1e-3, 1e-5, 1e-5, 1e-3, 1e-3])])


def pose_of(lie: Gaussian, tilt: Tilt, hints: PlaneHints, terrain: Terrain) -> Pose:
    points_m, slopes = _anchors_m(np.append(lie.mean, tilt.angles_deg), _ANCHORS, hints.likely_focal)
    width_m, (camera, height) = (
        math.exp(lie.mean[LOG_WIDTH]),
        camera_in_patch(tilt.angles_deg, hints.likely_focal),
    )
    camera_m, height_m = transform(homography_of(lie.mean), camera[None])[0], height * width_m
    covariance_m2 = slopes.T @ block_diagonal(lie.covariance, tilt.covariance_deg2) @ slopes
    covariance_m2 += (_ANCHOR_SIGMA_WIDTHS * width_m) ** 2 * np.eye(8)
    points_m, nothing = points_m.reshape(4, 2), np.zeros(0)
    covariance_m2 = block_diagonal(covariance_m2, (10 * height_m) ** 2 * np.eye(2))
    seen = Survey(_ANCHORS, np.vstack([points_m, camera_m]), covariance_m2, _USUAL_HILLS, nothing, nothing)
    spread_m = np.vstack([points_m, 2 * points_m - points_m.mean(axis=0)])
    return solve_pose(seen, hints, terrain.plane_under(spread_m, camera_m, height_m))


def lie_of(placement: Placement, focal: float) -> tuple[Gaussian, Tilt]:
    """The lie and the tilt that best fit what a frame's survey saw."""
    seen, to_plane = placement.survey, placement.alignment.frame_to_plane
    start = attitude_over_level(to_plane, focal)
    shape = math.log(ground_width_m(to_plane)), math.radians(start.heading_deg)
    unknowns = np.array([*centre_of(to_plane), *shape, start.pitch_deg, start.roll_deg])
    precision = np.linalg.inv(seen.covariance_m2[:8, :8])
    for _ in range(2):
        points_m, slopes = _anchors_m(unknowns, seen.anchors, focal)
        covariance = np.linalg.inv(slopes @ precision @ slopes.T)
        unknowns += covariance @ slopes @ precision @ (seen.points_m[:4].ravel() - points_m)
    return Gaussian(unknowns[:4], covariance[:4, :4]), Tilt(unknowns[4:], covariance[4:, 4:])


def _anchors_m(unknowns: np.ndarray, anchors: np.ndarray, focal: float) -> tuple[np.ndarray, np.ndarray]:
    """Where a lie and a tilt put these frame points, (8,), and the derivatives, (6, 8)."""
    tried = unknowns + _NUDGES
    points_m = transform(homography_of(tried[:, :4]) @ frames_to_patch(tried[:, 4:], focal), anchors).reshape(
        7, 8
    )
    return points_m[0], (points_m[1:] - points_m[0]) / _NUDGES.sum(axis=0)[:, None]
