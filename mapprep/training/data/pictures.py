"""Training pictures as 8-bit bands, with their place on the ground where the file gives one."""

from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import tifffile

from mapprep.onboard.errors import MapprepError
from mapprep.onboard.frames.palette import palette_intensity

TIFF_SUFFIXES = {".tif", ".tiff"}
SUFFIXES = TIFF_SUFFIXES | {".jpg", ".jpeg", ".png"}
MIN_SIDE_PX = 128
MAX_PIXELS = 100_000_000


@dataclass(frozen=True)
class TrainingPicture:
    path: Path
    pixels: np.ndarray
    pixel_size: float | None = None  # in the file's own map units, where it is georeferenced
    corner_px: tuple[float, float] = (0.0, 0.0)  # its first pixel, in pixels from that map's origin


def grey_of(pixels: np.ndarray) -> np.ndarray:
    """(h, w, bands) -> (h, w), of the same type."""
    if pixels.shape[2] == 1:
        return pixels[..., 0]
    return cv2.cvtColor(np.ascontiguousarray(pixels[..., :3]), cv2.COLOR_RGB2GRAY)


def rgb_of(pixels: np.ndarray) -> np.ndarray:
    return np.repeat(pixels, 3, axis=2) if pixels.shape[2] == 1 else np.ascontiguousarray(pixels[..., :3])


def eight_bits(picture: np.ndarray) -> np.ndarray:
    """Floats in 0..1 -> uint8."""
    return (picture * 255 + 0.5).clip(0, 255).astype(np.uint8)


def intensity_of(thermal: np.ndarray) -> np.ndarray:
    """(h, w) uint8, also from a colour palette."""
    along_palette = palette_intensity(rgb_of(thermal)) if thermal.shape[2] > 1 else None
    return grey_of(thermal) if along_palette is None else (255 * along_palette).round().astype(np.uint8)


def read_picture(path: Path) -> TrainingPicture:
    try:
        picture = _read_tiff(path) if path.suffix.lower() in TIFF_SUFFIXES else _read_photo(path)
    except (ValueError, RuntimeError, IndexError, cv2.error) as error:
        raise MapprepError(f"{path} cannot be decoded ({error}). Replace or remove it.") from error
    if min(picture.pixels.shape[:2]) < MIN_SIDE_PX:
        raise MapprepError(f"{path} is under {MIN_SIDE_PX} px on one side, too small to train on. Remove it.")
    return picture


def _read_photo(path: Path) -> TrainingPicture:
    pixels = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_ANYDEPTH | cv2.IMREAD_ANYCOLOR)
    if pixels is None:
        raise ValueError("not a JPEG or PNG picture")
    return TrainingPicture(path, _stretched_to_bytes(np.atleast_3d(pixels)[..., ::-1]))


def _read_tiff(path: Path) -> TrainingPicture:
    with tifffile.TiffFile(path) as file:
        page = file.pages.first
        if page.imagewidth * page.imagelength > MAX_PIXELS:
            raise MapprepError(f"{path} has over {MAX_PIXELS:,} pixels. Cut it into smaller tiles.")
        pixels = page.asarray()
        if page.axes.startswith("S"):
            pixels = np.moveaxis(pixels, 0, -1)
        if page.colormap is not None:
            pixels = page.colormap.T[pixels]
        pixels = np.atleast_3d(pixels)
        has_infrared = pixels.shape[2] > 3 and not any(page.extrasamples)  # a non-zero kind is alpha
        pixels = _stretched_to_bytes(pixels[..., : 4 if has_infrared else 3 if pixels.shape[2] >= 3 else 1])
        scale, tie = page.tags.valueof("ModelPixelScaleTag"), page.tags.valueof("ModelTiepointTag")
    if scale is None or tie is None or 0 in scale[:2]:
        return TrainingPicture(path, pixels)
    return TrainingPicture(path, pixels, scale[0], (tie[3] / scale[0] - tie[0], -tie[4] / scale[1] - tie[1]))


def _stretched_to_bytes(pixels: np.ndarray) -> np.ndarray:
    if pixels.dtype == np.uint8:
        return np.ascontiguousarray(pixels)
    values = np.where(np.isfinite(pixels), pixels, np.nan).astype(np.float32)
    low, high = np.nanpercentile(values, (0.5, 99.5))
    return np.nan_to_num((values - low) * (255 / max(high - low, 1e-6))).clip(0, 255).round().astype(np.uint8)
