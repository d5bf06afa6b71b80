"""Hills: where the ground lies under the plane, and the parallax that it causes."""

from dataclasses import dataclass

import numpy as np

from ..store.reference import ReferenceMap
from .fitting import Matches
from .geometry import frame_corners, transform
from .hints import PlaneHints
from .pose import solve_pose
from .view import PlaneMapping


@dataclass(frozen=True)
class Terrain:
    reference: ReferenceMap

    def depths_m(self, points_m: np.ndarray) -> np.ndarray:
        """Minus the elevation of (n, 2) plane points: zero without terrain, the others' mean in its gaps."""
        grid = self.reference.levels[0].grid
        elevations_m = self.reference.elevation_m(grid.west_m + points_m[:, 0], grid.north_m - points_m[:, 1])
        if elevations_m is None or not (known := np.isfinite(elevations_m)).any():
            return np.zeros(len(points_m))
        return -np.where(known, elevations_m, elevations_m[known].mean()).astype(float)

    def depth_below(self, camera_m: np.ndarray, seen_m: np.ndarray) -> float:
        """The camera's height above the ground; above the ground it saw, where none is known beneath it."""
        return float(self.depths_m(np.vstack([camera_m[:2], seen_m]))[0] - camera_m[2])

    def flattening(self, frame_to_plane: np.ndarray, aspect: float, hints: PlaneHints) -> PlaneMapping | None:
        """Slides ground points along the camera's rays onto one level; None where the ground is level."""
        corners = frame_corners(aspect)
        source = np.concatenate([corners * 0.7, corners * 0.3])
        target = transform(frame_to_plane, source)
        depths_m = self.depths_m(target)
        if np.ptp(depths_m) == 0:
            return None
        level_m, extent_m = depths_m.mean(), np.ptp(target, axis=0).max()
        on_level = Matches(source, target, np.ones(len(source)))
        camera_m = solve_pose(on_level, np.full(len(source), level_m), hints, extent_m / 200).position_m
        height_m = level_m - camera_m[2]

        def flatten(points_m: np.ndarray) -> np.ndarray:
            below_camera_m = np.maximum(self.depths_m(points_m) - camera_m[2], 0.2 * height_m)
            return camera_m[:2] + (points_m - camera_m[:2]) * (height_m / below_camera_m)[:, None]

        return flatten
