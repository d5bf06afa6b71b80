"""Homographies between a frame and the ground.

Two coordinate systems serve all of matching:

- plane: metres east, south and down from the map's north-west corner, so that dividing by a level's
  ground sample distance gives its corner-based pixel coordinates;
- frame: right and down from the image's centre, in units of the image's width.
"""

import math

import numpy as np

from ..frames.attitude import Attitude

_STEEPEST_RAY_DEG = 70.0  # from the vertical; ground seen at a flatter angle no longer resembles a map


def ground_homography(attitude: Attitude, focal: float, height_m: float) -> np.ndarray:
    """Frame to level ground, for a camera above the origin."""
    return np.diag([height_m, height_m, 1.0]) @ attitude.rotation @ np.diag([1.0, 1.0, focal])


def camera_over_level(frame_to_plane: np.ndarray, focal: float) -> tuple[np.ndarray, float]:
    """The position and height of the camera that would see level ground so."""
    axes = frame_to_plane * (1, 1, 1 / focal)
    products = axes @ axes.T / (axes[2] @ axes[2])  # the rotation drops out
    position_m = products[:2, 2]
    return position_m, math.sqrt(np.sqrt(np.linalg.det(products[:2, :2] - np.outer(position_m, position_m))))


def attitude_over_level(frame_to_plane: np.ndarray, focal: float) -> Attitude:
    """That camera's attitude; the nearest one, if the focal length is wrong."""
    position_m, height_m = camera_over_level(frame_to_plane, focal)
    axes = np.diag([1, 1, height_m]) @ translation(*-position_m) @ frame_to_plane * (1, 1, 1 / focal)
    left, _, right = np.linalg.svd(axes)
    return Attitude.from_rotation(left @ right * np.sign(np.linalg.det(axes)))


def transform(homography: np.ndarray, points: np.ndarray) -> np.ndarray:
    """(..., 3, 3) applied to (n, 2) -> (..., n, 2)."""
    mapped = points @ np.swapaxes(homography[..., :2], -1, -2) + homography[..., None, :, 2]
    return mapped[..., :2] / mapped[..., 2:]


def translation(x: float, y: float) -> np.ndarray:
    return np.array([[1.0, 0.0, x], [0.0, 1.0, y], [0.0, 0.0, 1.0]])


def similarity(turn_deg: float = 0.0, scale: float = 1.0) -> np.ndarray:
    """A clockwise turn, as seen on the map, and an enlargement about the origin."""
    cos, sin = scale * math.cos(math.radians(turn_deg)), scale * math.sin(math.radians(turn_deg))
    return np.array([[cos, -sin, 0.0], [sin, cos, 0.0], [0.0, 0.0, 1.0]])


def centre_of(frame_to_plane: np.ndarray) -> np.ndarray:
    return frame_to_plane[:2, 2] / frame_to_plane[2, 2]


def centre_jacobian(frame_to_plane: np.ndarray) -> np.ndarray:
    """Metres on the ground per image width, at the image's centre: (2, 2)."""
    perspective = centre_of(frame_to_plane)[:, None] * frame_to_plane[2, :2]
    return (frame_to_plane[:2, :2] - perspective) / frame_to_plane[2, 2]


def ground_width_m(frame_to_plane: np.ndarray) -> float:
    """How much ground the image's width would span at the scale of its centre."""
    (a, b), (c, d) = centre_jacobian(frame_to_plane).tolist()
    return math.sqrt(abs(a * d - b * c))


def frame_corners(aspect: float) -> np.ndarray:
    """Clockwise from the top left, for an image `aspect` times as high as wide."""
    return np.array([[-1.0, -aspect], [1.0, -aspect], [1.0, aspect], [-1.0, aspect]]) / 2


def footprint(frame_to_plane: np.ndarray, aspect: float) -> np.ndarray:
    """The image's corners on the ground; any that are near or above the horizon are drawn in."""
    corners = frame_corners(aspect)
    descent = corners @ frame_to_plane[2, :2] / frame_to_plane[2, 2]  # relative to the centre's ray, less one
    most = 1 - math.cos(math.radians(_STEEPEST_RAY_DEG))
    return transform(frame_to_plane, corners * (most / np.maximum(-descent, most))[:, None])


def is_same_place(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether two frame-to-plane homographies differ by no more than refinement would correct."""
    centre_and_side = np.array([[0.0, 0.0], [0.3, 0.0]])
    apart_m = np.linalg.norm(transform(first, centre_and_side) - transform(second, centre_and_side), axis=1)
    return bool((apart_m < ground_width_m(first) * np.array([0.06, 0.12])).all())
