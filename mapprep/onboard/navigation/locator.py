"""Locating a frame in latitude and longitude: the matcher, with geodesy on the way in and out."""

import math

import numpy as np

from ..errors import DamagedMapError
from ..frames.attitude import focal_length
from ..frames.frame import Hints
from ..matching.decide import Match, Refused
from ..matching.geometry import centre_of, footprint
from ..matching.hints import Circle, PlaneHints
from ..matching.matcher import Matcher, Method
from ..matching.terrain import Terrain
from ..matching.view import Picture
from ..store.plane import MapPlane
from ..store.reference import ReferenceMap
from .fix import Fix, NoFix

__all__ = ["Locator", "Method"]

_HEIGHT_SPACING = 1.17  # what one close search spans


class Locator:
    """Finds frames on one map. Each frame is judged alone; one locator serves one thread.

    `takeoff_elevation_m`, in the terrain's vertical datum, turns heights above take-off into heights above
    the ground. Without it, or without terrain, the two are taken to be the same.
    """

    def __init__(
        self, reference: ReferenceMap, method: Method = "dense", takeoff_elevation_m: float | None = None
    ) -> None:
        self._reference, self._takeoff_elevation_m = reference, takeoff_elevation_m
        self.plane = MapPlane(reference.levels[0].grid)
        self.matcher, self._terrain = Matcher(reference, method), Terrain(reference)

    def locate(
        self, grey: np.ndarray, hints: Hints | None = None, *, trust_hints: bool = False
    ) -> Fix | NoFix:
        """`grey` is (h, w), of any range and either polarity.

        `trust_hints` refuses sooner, by not trying other headings, heights and tilts than those given.
        """
        hints = hints or Hints()
        try:
            result = self.match(grey, hints, trust_hints=trust_hints)
            return NoFix(result.reason.value) if isinstance(result, Refused) else self.fix_of(result, hints)
        except DamagedMapError as error:
            return NoFix(f"the map is damaged ({error})")

    def match(self, grey: np.ndarray, hints: Hints, *, trust_hints: bool = False) -> Match | Refused:
        """The matcher's own result, with its correspondences and evidence, in plane coordinates."""
        return self.matcher.match(Picture(grey), self.plane_hints(hints), trust_hints)

    def plane_hints(self, hints: Hints) -> PlaneHints:
        first_m, last_m, prior = np.zeros(2), self.plane.size_m, None
        if hints.prior:
            centre_m = self.plane.from_lon_lat((hints.prior.lon_deg, hints.prior.lat_deg))
            prior = Circle((centre_m[0], centre_m[1]), hints.prior.radius_m)
            first_m, last_m = np.clip([centre_m - prior.radius_m, centre_m + prior.radius_m], 0, last_m)
        headings_deg = [] if hints.heading_deg is None else [hints.heading_deg]
        true_north_deg = self.plane.true_north_deg((first_m + last_m) / 2)
        return PlaneHints(
            headings_deg=tuple(
                heading + true_north_deg for heading in (*headings_deg, *hints.other_headings_deg)
            ),
            heights_m=self._heights_m(hints, first_m, last_m),
            pitch_deg=hints.pitch_deg,
            roll_deg=hints.roll_deg,
            tilt_sigma_deg=hints.tilt_sigma_deg,
            focal=focal_length(hints.hfov_deg) if hints.hfov_deg else None,
            prior=prior,
        )

    def _heights_m(self, hints: Hints, first_m: np.ndarray, last_m: np.ndarray) -> tuple[float, ...]:
        """Heights above the ground that the hints allow between these corners, the likeliest first."""
        if hints.height_m is not None:
            return (hints.height_m,)
        if hints.height_above_takeoff_m is None:
            return ()
        lattice_m = np.stack(np.meshgrid(*np.linspace(first_m, last_m, 16).T), axis=-1).reshape(-1, 2)
        elevations_m = self._reference.elevation_m(*self.plane.to_east_north(lattice_m))
        if self._takeoff_elevation_m is None or elevations_m is None:
            return (hints.height_above_takeoff_m,)
        heights_m = self._takeoff_elevation_m + hints.height_above_takeoff_m - elevations_m
        if not (heights_m := heights_m[heights_m > 1]).size:
            return ()
        median_m = float(np.median(heights_m))
        steps, counts = np.unique(
            np.rint(np.log(heights_m / median_m) / math.log(_HEIGHT_SPACING)), return_counts=True
        )
        return tuple((median_m * _HEIGHT_SPACING ** steps[np.argsort(-counts)[:5]]).tolist())

    def fix_of(self, match: Match, hints: Hints) -> Fix:
        pose, frame_to_plane = match.placement.pose, match.placement.alignment.frame_to_plane
        lon_deg, lat_deg = self.plane.to_lon_lat(pose.position_m).tolist()
        centre_m = centre_of(frame_to_plane)
        if (
            flatten := match.placement.alignment.flatten
        ):  # follow the central ray from the level plane to the ground
            on_level_m = centre_m
            for _ in range(5):
                centre_m = centre_m + 0.7 * (on_level_m - flatten(centre_m[None])[0])
        centre_lon_deg, centre_lat_deg = self.plane.to_lon_lat(centre_m).tolist()
        height_m = self._terrain.depth_below(pose.position_m, match.placement.alignment.guided.target)
        matches = match.placement.alignment.guided
        lon_lat_deg = self.plane.to_lon_lat(matches.target)
        outline_m = footprint(frame_to_plane, match.measurement.picture.aspect)
        return Fix(
            lat_deg=lat_deg,
            lon_deg=lon_deg,
            sigma_m=pose.sigma_m,
            centre_lat_deg=centre_lat_deg,
            centre_lon_deg=centre_lon_deg,
            heading_deg=float(pose.attitude.heading_deg - self.plane.true_north_deg(pose.position_m)) % 360,
            height_m=height_m if hints.hfov_deg else None,
            inliers=len(match.placement.alignment.inliers),
            footprint_lon_lat=tuple(map(tuple, self.plane.to_lon_lat(outline_m).tolist())),
            matches=np.column_stack([matches.source, lon_lat_deg, -self._terrain.depths_m(matches.target)]),
        )
