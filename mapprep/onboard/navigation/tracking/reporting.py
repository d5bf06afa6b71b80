"""A track's standing as a result for one frame."""

from dataclasses import dataclass

from ...frames.frame import Hints
from ...frames.markings import Content
from ...matching.hints import PlaneHints
from ..fix import Carried, Fix
from ..locator import Locator
from .patch import CENTRE, Step, Tilt, frames_to_patch, homography_of
from .posing import pose_of
from .standing import Standing

OFF_THE_MAP = "the frame lies beyond the map"


@dataclass(frozen=True)
class Moment:
    """All that is kept of a frame."""

    hints: Hints
    plane_hints: PlaneHints
    aspect: float
    content: Content
    tilt: Tilt
    step: Step  # from its keyframe
    time_s: float


def result_of(
    locator: Locator, standing: Standing, moment: Moment, age_s: float, reason: str
) -> Fix | Carried:
    """`age_s` and `reason` are for a position that is only carried."""
    place, hints = standing.place, moment.plane_hints
    pose = pose_of(place, moment.tilt, hints, locator.terrain)
    if not locator.has_imagery(place.mean[CENTRE]):
        reason = OFF_THE_MAP
    elif standing.is_confirmed and locator.matcher.policy.is_useful(pose, place.width_m):
        to_plane = homography_of(place.mean) @ frames_to_patch(moment.tilt.angles_deg, hints.likely_focal)
        return locator.fix_at(
            pose, place.mean[CENTRE], to_plane, moment.aspect, moment.content, moment.hints, "track"
        )
    lon_deg, lat_deg = locator.plane.to_lon_lat(pose.position_m).tolist()
    return Carried(lat_deg, lon_deg, pose.sigma_m, age_s, reason)
