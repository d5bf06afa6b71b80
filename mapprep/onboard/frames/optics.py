"""A photo's field of view and lens, from its tags."""

import math
import re

from PIL.ExifTags import Base as Exif

from .attitude import focal_length
from .camera import Camera, Lens
from .makers import FISHEYE_CUTS
from .shapes import is_same_shape
from .tags import PhotoTags
from .undistortion import undistorted_hfov_deg

_FILM_DIAGONAL_MM = 43.27
_MM_PER_RESOLUTION_UNIT = {2: 25.4, 3: 10.0, 4: 1.0}
# A program that resizes may rewrite the picture's size and not its resolution, which gives no real width.
_SENSOR_WIDTHS_MM = (
    3.68,
    4.8,
    5.7,
    6.25,
    6.45,
    7.1,
    7.55,
    8.5,
    8.8,
    9.7,
    10.88,
    13.2,
    14.1,
    17.4,
    22.3,
    23.5,
    36,
    44,
    53.5,
)
_LARGEST_PIXEL_MM = 0.03
_WIDEST_PINHOLE_DEG = 120.0  # a wider lens is a fisheye, whose focal length does not give its angle
_SAME_FOCAL = 0.15  # the share by which two tags' focal lengths may differ
_MAX_CROP_FACTOR = 6.5  # of the smallest sensors flown; a larger one has the digital zoom in it already
_CROPS_OF_ONE_INCH_SENSOR = {(5472, 3078), (4864, 3648)}
_ONE_INCH_SENSOR_PX = (5472, 3648)

# 640-pixel thermal cameras whose tags do not give the angle: sensor width, and focal length if untagged (mm).
_THERMAL_OPTICS_MM = {
    "XT2": (10.88, None),
    "XT S": (10.88, None),
    "MAVIC2-ENTERPRISE-ADVANCED": (7.68, 9.0),
}
# Whether a DJI thermal photo shows only the zoomed part. Models differ, so for others the angle is unknown.
_THERMAL_ZOOM_COUNTS = {"M30T": False, "ZH20N": True}


def horizontal_fov_deg(tags: PhotoTags) -> float | None:
    """Across the picture's width; None if the tags do not say, or the picture was cropped afterwards."""
    if not (taken_px := _taken_px(tags)) or re.search(FISHEYE_CUTS, tags.camera):
        return None
    # In units of the picture's long side, a focal length is the same after any resizing.
    zoom, focal = _digital_zoom(tags, taken_px), None
    if 1 <= (stated_deg := tags.xmp.get("CameraHorizontalFOV", 0)) < 180:
        focal = focal_length(stated_deg) if zoom == 1 else None
    elif zoom:
        focal = _from_film_equivalent(tags, taken_px, zoom) or zoom * _from_sensor_width(tags, taken_px[0])
    if not focal or focal < focal_length(_WIDEST_PINHOLE_DEG):
        return None
    return math.degrees(2 * math.atan(tags.width_px / max(tags.width_px, tags.height_px) / (2 * focal)))


def calibrated_camera(tags: PhotoTags) -> Camera | None:
    """From DJI's dewarp data, unless the camera has applied it or the other tags contradict it."""
    if not tags.dewarp_data or tags.xmp.get("DewarpFlag") or tags.width_px < tags.height_px:
        return None
    if not ((taken_px := _taken_px(tags)) and (hfov_deg := horizontal_fov_deg(tags))):
        return None
    try:
        fx, fy, right_px, down_px, *distortion = map(float, tags.dewarp_data.split(","))
        # It counts in the original's pixels, and a program that resizes may rewrite the declared size.
        widths_px = taken_px[0], 2 * tags.xmp.get("CalibratedOpticalCenterX", 0)
        [width_px, *_] = (
            one for one in widths_px if math.isclose(fx, one * focal_length(hfov_deg), rel_tol=_SAME_FOCAL)
        )
        size = {"width_px": round(width_px), "height_px": round(width_px * taken_px[1] / taken_px[0])}
        centre = {"cx": (size["width_px"] - 1) / 2 + right_px, "cy": (size["height_px"] - 1) / 2 + down_px}
        lens = Lens.model_validate({"fx": fx, "fy": fy, "distortion": distortion} | size | centre)
        return Camera.model_validate(
            {"name": "dewarp", "hfov_deg": undistorted_hfov_deg(lens), "lens": lens} | size
        )
    except (ValueError, OverflowError):
        return None


def _taken_px(tags: PhotoTags) -> tuple[float, float] | None:
    """The long and the short side that the camera saved; None if the picture has another shape now."""
    long_px, short_px = sorted((tags.width_px, tags.height_px), reverse=True)
    declared = tags.exif.get(Exif.ExifImageWidth) or long_px, tags.exif.get(Exif.ExifImageHeight) or short_px
    is_whole = min(declared) > 0 and math.isclose(
        max(declared) / min(declared), long_px / short_px, rel_tol=0.02
    )
    return (max(declared), min(declared)) if is_whole else None


def video_fov_deg(equivalent_mm: float, width_px: int, height_px: int) -> float:
    """From a 35 mm equivalent focal length, for video that uses the sensor's whole width."""
    sensor_px = _whole_sensor_px((max(width_px, height_px), min(width_px, height_px)))
    focal_px = equivalent_mm / _FILM_DIAGONAL_MM * math.hypot(*sensor_px)
    return math.degrees(2 * math.atan(width_px / (2 * focal_px)))


def _from_film_equivalent(tags: PhotoTags, taken_px: tuple[float, float], zoom: float) -> float | None:
    if not (equivalent_mm := tags.exif.get(Exif.FocalLengthIn35mmFilm)):
        return None
    focal_mm = tags.exif.get(Exif.FocalLength)
    if not focal_mm or equivalent_mm / focal_mm <= _MAX_CROP_FACTOR:
        equivalent_mm *= zoom
    return equivalent_mm / _FILM_DIAGONAL_MM * math.hypot(*_whole_sensor_px(taken_px)) / taken_px[0]


def _whole_sensor_px(taken_px: tuple[float, float]) -> tuple[float, float]:
    """The 35 mm equivalent is that of the whole sensor's diagonal, also when the camera saved a crop."""
    if taken_px in _CROPS_OF_ONE_INCH_SENSOR:
        return _ONE_INCH_SENSOR_PX
    long_px, short_px = taken_px
    return (long_px, long_px * 3 / 4) if long_px / short_px > 1.6 else taken_px


def _from_sensor_width(tags: PhotoTags, taken_long_px: float) -> float:
    """Zero if the tags do not say."""
    focal_mm, resolution = tags.exif.get(Exif.FocalLength), tags.exif.get(Exif.FocalPlaneXResolution)
    unit_mm = _MM_PER_RESOLUTION_UNIT.get(int(tags.exif.get(Exif.FocalPlaneResolutionUnit, 2)), 0)
    pixel_mm = unit_mm / (resolution or math.inf)
    if tags.model in _THERMAL_OPTICS_MM and taken_long_px == 640:
        width_mm, usual_focal_mm = _THERMAL_OPTICS_MM[tags.model]
        focal_mm = focal_mm or usual_focal_mm
    elif pixel_mm <= _LARGEST_PIXEL_MM:
        width_mm = taken_long_px * pixel_mm
    else:  # FLIR writes the sensor's width where its pixels per millimetre belong
        is_flirs = "flir" in tags.camera and resolution and unit_mm
        return (focal_mm or 0) / ((resolution or 0) * unit_mm) if is_flirs else 0.0
    is_sensor = any(math.isclose(width_mm, one, rel_tol=0.03) for one in _SENSOR_WIDTHS_MM)
    return focal_mm / width_mm if focal_mm and is_sensor else 0.0


def _digital_zoom(tags: PhotoTags, taken_px: tuple[float, float]) -> float | None:
    """By which the picture is narrower than the sensor; None if that is not known."""
    zoom = max(1.0, tags.exif.get(Exif.DigitalZoomRatio, 1.0))  # zero means that none was used
    if zoom == 1 or "dji" not in tags.camera or not is_same_shape(taken_px[0] / taken_px[1], 5 / 4):
        return zoom
    return {True: zoom, False: 1.0, None: None}[_THERMAL_ZOOM_COUNTS.get(tags.model)]
