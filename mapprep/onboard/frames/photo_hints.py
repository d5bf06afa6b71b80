"""What a photo's own tags say about height, attitude and field of view."""

from dataclasses import replace

from .camera import Lens
from .frame import Hints
from .makers import attitude_hints
from .optics import calibrated_camera, horizontal_fov_deg
from .tags import PhotoTags


def hints_from_tags(tags: PhotoTags) -> tuple[Hints, Lens | None]:
    """Everything but the position, which is a hint only when the user asks; and the lens to undistort by."""
    hints = attitude_hints(tags)
    height_m = tags.xmp.get("RelativeAltitude", hints.height_above_takeoff_m)
    hints = replace(hints, height_above_takeoff_m=height_m, hfov_deg=horizontal_fov_deg(tags))
    camera = calibrated_camera(tags)
    return (hints.with_camera(camera), camera.lens) if camera else (hints, None)
