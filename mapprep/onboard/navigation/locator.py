"""Locating a frame in latitude and longitude: the matcher, with geodesy on the way in and out."""

import math
from dataclasses import replace

import numpy as np

from ..errors import DamagedMapError
from ..frames.attitude import focal_length
from ..frames.frame import Hints
from ..frames.markings import Content
from ..frames.shapes import is_same_shape, is_usual_shape
from ..matching.decide import Match, Refused
from ..matching.geometry import centre_of, footprint, similarity
from ..matching.hints import Circle, PlaneHints
from ..matching.matcher import Matcher, Method
from ..matching.pose.mixture import Pose
from ..matching.terrain import Terrain
from ..matching.view import Picture
from ..store.grid import Window
from ..store.plane import MapPlane
from ..store.reference import ReferenceMap
from ..store.salvage import SalvagedLevel
from .contradictions import contradiction_of
from .fix import Fix, NoFix, Witness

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
        self.matcher, self.terrain = Matcher(reference, method), Terrain(reference)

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
        picture = Picture(grey, keep_bars=hints.is_calibrated)
        return self.matcher.match(picture, self.plane_hints(hints, picture), trust_hints)

    def plane_hints(self, hints: Hints, picture: Picture) -> PlaneHints:
        first_m, last_m, prior = np.zeros(2), self.plane.size_m, None
        if hints.prior:
            centre_m = self.plane.from_lon_lat((hints.prior.lon_deg, hints.prior.lat_deg))
            prior = Circle((centre_m[0], centre_m[1]), hints.prior.radius_m)
            first_m, last_m = np.clip([centre_m - prior.radius_m, centre_m + prior.radius_m], 0, last_m)
        headings_deg = [] if hints.heading_deg is None else [hints.heading_deg]
        true_north_deg = self.plane.true_north_deg((first_m + last_m) / 2)
        as_stated = PlaneHints(
            headings_deg=tuple(one + true_north_deg for one in (*headings_deg, *hints.other_headings_deg)),
            heights_m=self._heights_m(hints, first_m, last_m),
            pitch_deg=hints.pitch_deg,
            roll_deg=hints.roll_deg,
            tilt_sigma_deg=hints.tilt_sigma_deg,
            focal=focal_length(hints.hfov_deg) if hints.hfov_deg else None,
            prior=prior,
            velocity_mps=_right_and_back(hints),
        )
        return _for_shape(picture, hints.camera_aspect, as_stated)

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
        pose, alignment, matches = match.placement.pose, match.placement.alignment, match.placement.matches
        picture, centre_m = match.measurement.picture, centre_of(alignment.frame_to_plane)
        if flatten := alignment.flatten:  # follow the central ray from the level plane to the ground
            on_level_m = centre_m
            for _ in range(5):
                centre_m = centre_m + 0.7 * (on_level_m - flatten(centre_m[None])[0])
        places = self.plane.to_lon_lat(matches.target), -self.terrain.depths_m(matches.target)
        fix = self.fix_at(
            pose, centre_m, alignment.frame_to_plane, picture.aspect, picture.content, hints, "frame"
        )
        return replace(fix, inliers=alignment.inliers, matches=np.column_stack([matches.source, *places]))

    def has_imagery(self, point_m: np.ndarray) -> bool:
        level = self._reference.levels[0]
        col, row = np.floor(point_m / level.grid.gsd_m).astype(int).tolist()
        return bool(SalvagedLevel(level).read_mask(Window(row, col, 1, 1)).all())

    def fix_at(
        self,
        pose: Pose,
        centre_m: np.ndarray,
        frame_to_plane: np.ndarray,
        aspect: float,
        content: Content,
        hints: Hints,
        by: Witness,
    ) -> Fix:
        lon_deg, lat_deg = self.plane.to_lon_lat(pose.position_m).tolist()
        centre_lon_deg, centre_lat_deg = self.plane.to_lon_lat(centre_m).tolist()
        true_north_deg = self.plane.true_north_deg(pose.position_m)
        to_east_north = similarity(-true_north_deg)[:2, :2] * [[1], [-1]]
        east_m2, north_m2 = (to_east_north @ pose.covariance_m2 @ to_east_north.T).tolist()
        heading_deg = float(pose.attitude.heading_deg - true_north_deg) % 360
        return Fix(
            lat_deg=lat_deg,
            lon_deg=lon_deg,
            sigma_m=pose.sigma_m,
            centre_lat_deg=centre_lat_deg,
            centre_lon_deg=centre_lon_deg,
            heading_deg=heading_deg,
            height_m=pose.height_m if hints.hfov_deg else None,
            inliers=0,
            footprint_lon_lat=tuple(
                map(tuple, self.plane.to_lon_lat(footprint(frame_to_plane, aspect)).tolist())
            ),
            pitch_deg=pose.attitude.pitch_deg,
            roll_deg=pose.attitude.roll_deg,
            covariance_m2=(tuple(east_m2), tuple(north_m2)),
            height_sigma_m=pose.height_sigma_m if hints.hfov_deg else None,
            accuracy_m=math.hypot(pose.sigma_m, self._reference.accuracy_m),
            content=content,
            confirmed_by=by,
            frame_to_plane=frame_to_plane,
            aspect=aspect,
            contradictions=tuple(contradiction_of(doubt, hints, heading_deg) for doubt in pose.doubts),
        )


def _right_and_back(hints: Hints) -> tuple[float, float] | None:
    if hints.velocity_mps is None or hints.heading_deg is None:
        return None
    right_mps, back_mps = similarity(-hints.heading_deg)[:2, :2] @ np.multiply(hints.velocity_mps, (1, -1))
    return right_mps, back_mps


def _for_shape(picture: Picture, camera_aspect: float | None, hints: PlaneHints) -> PlaneHints:
    """A field of view most likely spans what lies between any bars, whatever the picture's shape."""
    content, aspect = picture.content, picture.whole_aspect
    is_cameras = camera_aspect is not None and is_same_shape(aspect, camera_aspect)
    is_cropped = not (is_cameras or is_usual_shape(aspect))
    across = (content.left + content.width / 2 - 0.5) / content.width
    down = (content.top + content.height / 2 - 0.5) / content.height * picture.aspect
    return replace(
        hints,
        is_reshaped=is_cropped or content.width < 1 or (camera_aspect is not None and not is_cameras),
        is_cropped=is_cropped,
        off_centre=math.hypot(across, down),
    )
