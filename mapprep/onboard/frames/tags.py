"""A photo's EXIF and XMP tags, as numbers that can be trusted to be numbers."""

import math
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from PIL import ExifTags, Image

from ..errors import UnreadableFrameError
from .picture import open_picture, pages_in, sensor_size_px

FROM_A_MAP = "Matched to a map by mapprep"  # how a geotagged copy says that it was placed

# Cameras write XMP that no XML parser accepts (the XT S repeats an attribute) and under varying prefixes, so
# numbers are picked out by local name, from attributes and from elements.
_XMP_NUMBER = re.compile(
    rb"""[\s<](?:([\w-]{1,40}):)?(\w{1,40})(?:\s?=\s?["']|>)\s*"""
    rb"""([-+]?\d+(?:\.\d*)?(?:[eE][-+]?\d{1,3})?)(?:/(\d+))?\s*(?=["'<])"""
)
_XMP_FRAME = re.compile(rb"<[\w-]{1,40}:(\w{1,40}(?:NED|FLU))\b(.{0,1000}?)(?:/>|</[\w-]+:\1>)", re.DOTALL)
_DEWARP_DATA = re.compile(rb"""DewarpData(?:\s?=\s?["']|>)[^;"'<]{0,40};([-+\d.,eE\s]{17,400})["'<]""")
_GEOTIFF_KEYS_TAG = 34735


@dataclass(frozen=True)
class PhotoTags:
    width_px: int  # as decoded; EXIF may declare another size
    height_px: int
    make: str
    model: str
    exif: Mapping[int, float]
    xmp: Mapping[str, float]  # each as Name, and as prefix:Name or Structure:Name
    dewarp_data: str  # DJI's lens calibration, without its date
    gps_lat_lon_deg: tuple[float, float] | None  # None too where mapprep wrote it: that is no witness
    is_geotiff: bool
    altitude_m: float | None = None  # above the sea
    taken_s: float | None = None

    @property
    def camera(self) -> str:
        return f"{self.make} {self.model}".lower()


def read_tags(path: Path) -> PhotoTags:
    """Of the first page. Raises UnreadableFrameError."""
    with open_picture(path) as picture:
        return _tags_of(picture)


def tags_by_page(path: Path) -> dict[int, PhotoTags | None]:
    """None for what cannot be read; loading that says why."""
    pages: dict[int, PhotoTags | None] = {}
    with suppress(UnreadableFrameError), open_picture(path) as picture:
        for page in pages_in(picture):
            pages[page] = None
            if picture.tell() == page:
                pages[page] = _tags_of(picture)
    return pages or {0: None}


def _tags_of(picture: Image.Image) -> PhotoTags:
    width_px, height_px = sensor_size_px(picture)
    exif = picture.getexif()
    entries = {**exif, **exif.get_ifd(ExifTags.IFD.Exif)}
    packet = packet if isinstance(packet := picture.info.get("xmp"), bytes) else b""
    xmp, dewarp = _xmp_numbers(packet), _DEWARP_DATA.search(packet)
    gps = exif.get_ifd(ExifTags.IFD.GPSInfo)
    is_from_map = (
        FROM_A_MAP in str(gps.get(ExifTags.GPS.GPSProcessingMethod)) or FROM_A_MAP.encode() in packet
    )
    return PhotoTags(
        width_px=width_px,
        height_px=height_px,
        make=str(entries.get(ExifTags.Base.Make, "")).strip("\0 "),
        model=str(entries.get(ExifTags.Base.Model, "")).strip("\0 "),
        exif={tag: number for tag, value in entries.items() if (number := _number(value)) is not None},
        xmp=xmp,
        dewarp_data=dewarp[1].decode() if dewarp else "",
        gps_lat_lon_deg=None if is_from_map else _position(gps, xmp),
        is_geotiff=_GEOTIFF_KEYS_TAG in entries,
        altitude_m=_altitude_m(gps, xmp),
        taken_s=_taken_s(entries),
    )


def _altitude_m(gps: Mapping[int, object], xmp: Mapping[str, float]) -> float | None:
    if (altitude_m := _number(gps.get(ExifTags.GPS.GPSAltitude))) is None:
        return xmp.get("AbsoluteAltitude")
    return -altitude_m if gps.get(ExifTags.GPS.GPSAltitudeRef) in (1, b"\x01") else altitude_m


def _taken_s(entries: Mapping[int, object]) -> float | None:
    tags = ExifTags.Base.DateTimeOriginal, ExifTags.Base.SubsecTimeOriginal, ExifTags.Base.OffsetTimeOriginal
    moment, fraction, zone = (str(entries.get(tag, "")).strip("\0 :") for tag in tags)
    try:
        taken = datetime.strptime(f"{moment}.{fraction[:6] or 0}{zone or 'Z'}", "%Y:%m:%d %H:%M:%S.%f%z")
    except ValueError:
        return None
    return taken.timestamp()


def _number(value: object) -> float | None:
    try:
        number = float(value)  # type: ignore[arg-type]
    except (TypeError, ValueError, ZeroDivisionError):
        return None
    return number if math.isfinite(number) else None


def _xmp_numbers(packet: bytes) -> dict[str, float]:
    numbers = {}
    for structure, part in [(b"", packet), *_XMP_FRAME.findall(packet)]:
        for prefix, name, top, bottom in _XMP_NUMBER.findall(part):
            if math.isfinite(number := float(top) / (float(bottom or 1) or math.nan)):
                numbers[name.decode()] = numbers[f"{(structure or prefix).decode()}:{name.decode()}"] = number
    return numbers


def _position(gps: Mapping[int, object], xmp: Mapping[str, float]) -> tuple[float, float] | None:
    lat = _degrees(gps.get(ExifTags.GPS.GPSLatitude), gps.get(ExifTags.GPS.GPSLatitudeRef))
    lon = _degrees(gps.get(ExifTags.GPS.GPSLongitude), gps.get(ExifTags.GPS.GPSLongitudeRef))
    if lat is None or lon is None:
        lat = xmp.get("GpsLatitude", xmp.get("Latitude"))
        lon = xmp.get("GpsLongitude", xmp.get("GpsLongtitude", xmp.get("Longitude")))
    return known_position(lat, lon)


def known_position(lat: float | None, lon: float | None) -> tuple[float, float] | None:
    if lat is None or lon is None or abs(lat) > 90 or abs(lon) > 180:
        return None
    return None if lat == lon == 0 else (lat, lon)  # zeros are what a receiver without a fix writes


def _degrees(parts: object, hemisphere: object) -> float | None:
    sign = {"N": 1, "E": 1, "S": -1, "W": -1}.get(str(hemisphere)[:1])
    if sign is None or not isinstance(parts, tuple) or any(_number(part) is None for part in parts):
        return None
    return sign * sum(float(part) / 60**place for place, part in enumerate(parts[:3]))
