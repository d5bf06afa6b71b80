"""Hills: where the ground lies under the plane, and the parallax that it causes."""

from dataclasses import dataclass, replace

import numpy as np

from ..store.reference import ReferenceMap
from .fitting import Sightings
from .geometry import camera_over_level, centre_of, footprint
from .view import PlaneMapping

_LEAST_DROP = 0.2  # of the camera's height: a wrong place may put it under a hill


@dataclass(frozen=True)
class GroundPlane:
    """The plane that best fits the terrain under a frame."""

    slope: np.ndarray  # descent per metre east and south
    depth_below_m: float  # of the terrain under the camera, below the plane
    drop_m: float = 0.0  # from the camera down to the plane
    camera_elevation_m: float = 0.0


@dataclass(frozen=True)
class Terrain:
    reference: ReferenceMap

    def depths_m(self, points_m: np.ndarray) -> np.ndarray:
        """Minus the elevation of (n, 2) plane points: zero without terrain, the others' plane in gaps."""
        elevations_m = self._elevations_m(points_m)
        if not (known := np.isfinite(elevations_m)).any():
            return np.zeros(len(points_m))
        if not known.all():
            terms = np.column_stack([points_m - points_m[known].mean(axis=0), np.ones(len(points_m))])
            on_plane_m = terms @ np.linalg.lstsq(terms[known], elevations_m[known])[0]
            elevations_m = np.where(known, elevations_m, on_plane_m)
        return -elevations_m.astype(float)

    def plane_under(self, seen_m: np.ndarray, camera_m: np.ndarray, height_m: float) -> GroundPlane | None:
        """None unless the terrain covers these points."""
        if np.isfinite(self._elevations_m(seen_m)).mean() < 0.5:
            return None
        depths_m = self.depths_m(np.vstack([camera_m, seen_m]))
        to_camera_m = height_m - depths_m[1:].mean()
        depths_m += to_camera_m
        terms = np.linalg.lstsq(np.column_stack([seen_m - camera_m, np.ones(len(seen_m))]), depths_m[1:])[0]
        is_known_below = np.isfinite(self._elevations_m(camera_m[None])[0])
        below_m = float(depths_m[0] - terms[2]) if is_known_below else 0.0
        return GroundPlane(terms[:2], below_m, float(terms[2]), float(to_camera_m))

    def on_plane(
        self, sightings: Sightings, camera_m: np.ndarray, height_m: float
    ) -> tuple[Sightings, GroundPlane | None]:
        """Slides sightings along the camera's rays onto the terrain's best plane, if it covers them."""
        if (plane := self.plane_under(sightings.aligned_m, camera_m, height_m)) is None:
            return sightings, None

        def slid(points_m: np.ndarray) -> np.ndarray:
            aside_m = points_m.reshape(-1, 2) - camera_m
            drops_m = (
                self.depths_m(points_m.reshape(-1, 2)) + plane.camera_elevation_m - aside_m @ plane.slope
            )
            shares = plane.drop_m / np.maximum(drops_m, _LEAST_DROP * plane.drop_m)
            return (camera_m + aside_m * shares[:, None]).reshape(points_m.shape)

        return replace(sightings, aligned_m=slid(sightings.aligned_m), peaks_m=slid(sightings.peaks_m)), plane

    def flattening(self, frame_to_plane: np.ndarray, aspect: float, focal: float) -> PlaneMapping | None:
        """Slides ground points along the camera's rays onto one level; None where the ground is level."""
        outline_m, centre_m = footprint(frame_to_plane, aspect), centre_of(frame_to_plane)
        depths_m = self.depths_m(
            centre_m + np.vstack([share * (outline_m - centre_m) for share in (0.3, 0.7)])
        )
        if np.ptp(depths_m) == 0:
            return None
        camera_m, height_m = camera_over_level(frame_to_plane, focal)
        camera_depth_m = depths_m.mean() - height_m

        def flatten(points_m: np.ndarray) -> np.ndarray:
            below_camera_m = np.maximum(self.depths_m(points_m) - camera_depth_m, _LEAST_DROP * height_m)
            return camera_m + (points_m - camera_m) * (height_m / below_camera_m)[:, None]

        return flatten

    def _elevations_m(self, points_m: np.ndarray) -> np.ndarray:
        grid = self.reference.levels[0].grid
        elevations_m = self.reference.elevation_m(grid.west_m + points_m[:, 0], grid.north_m - points_m[:, 1])
        return np.full(len(points_m), np.nan) if elevations_m is None else elevations_m
