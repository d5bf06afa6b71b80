"""The one loader of a frame's pixels, for daylight photos and thermal frames alike."""

import io
import struct
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path

import cv2
import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

from ..errors import UnreadableFrameError
from .palette import palette_intensity

PICTURE_SUFFIXES = frozenset({".jpg", ".jpeg", ".png", ".tif", ".tiff", ".bmp", ".webp", ".pgm", ".ppm"})
MAX_PIXELS = 160_000_000  # above the largest aerial survey cameras
MAX_FILE_BYTES = 1_000_000_000
WORKING_SIDE_PX = 1280  # larger pictures are reduced by a whole factor, but never below this

RAW_SUFFIXES = frozenset(
    {".dng", ".arw", ".cr2", ".cr3", ".nef", ".orf", ".raf", ".rw2", ".iiq", ".seq", ".csq"}
)

_TOO_LARGE = f"it has more than {MAX_PIXELS // 10**6} megapixels; reduce it"
_NOT_A_PAGE = 0b101  # in a TIFF's NewSubfileType: a preview, or a mask
_DAMAGE = OSError, ValueError, SyntaxError, EOFError, TypeError, KeyError, struct.error  # as Pillow says it
_STRIP_PIXELS = 8_000_000
_FORMATS = ("JPEG", "PNG", "TIFF", "BMP", "WEBP", "PPM")
MAX_THERMAL_SIDE_PX = 2048
_SAMPLE_PIXELS = 30_000  # enough for a percentile
_MAX_LOST_SHARE = 0.05
_JPEG_END = b"\xff\xd9"
_JPEG_FILL = 128  # what the decoder puts where the data ran out
_UNDO_ORIENTATION = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_90,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_270,
}

# Smaller blocks come from the C library's heap, which would keep a large picture's memory after it is freed.
Image.core.set_block_size(64 * 2**20)
# Pillow warns of odd tags, and of sizes within our limit.
warnings.filterwarnings("ignore", module=r"PIL\.(Image|\w+ImagePlugin)$")


def load_grey(path: Path | str) -> np.ndarray:
    """The whole field of view as (h, w) float32 in 0..1, in sensor orientation.

    Frames of more than 8 bits are stretched to their own range, and a thermal colour palette is turned back
    into an intensity, of either polarity. Raises UnreadableFrameError.
    """
    with open_picture(Path(path)) as opened:
        return grey_of_page(opened, Path(path), 0)


def grey_of_page(opened: Image.Image, path: Path, page: int) -> np.ndarray:
    """`load_grey` for one page of a file that is open."""
    with _reading(path):
        opened.seek(page)
        _check_page(opened)
        could_be_thermal = max(opened.size) <= MAX_THERMAL_SIDE_PX
        picture = _decode(opened, path, None if could_be_thermal else "L", _reduction(opened))
        if picture.mode.startswith(("I", "F")):
            return _stretch(np.asarray(_reduce(picture, "F")))
        if picture.mode == "L":
            return np.asarray(_reduce(picture, "L")) / np.float32(255)
        colour = _reduce(picture, "RGB")
    intensity = palette_intensity(np.asarray(colour)) if could_be_thermal else None
    return np.asarray(colour.convert("L")) / np.float32(255) if intensity is None else intensity


def colours_of_page(opened: Image.Image, path: Path, page: int, least_width_px: int) -> np.ndarray | None:
    """(h, w, 3) uint8, decoded no larger than need be; None for a picture that has no colours."""
    with _reading(path):
        opened.seek(page)
        _check_page(opened)
        if opened.mode.startswith(("I", "F", "L")):
            return None
        return np.asarray(_decode(opened, path, "RGB", max(1, opened.width // least_width_px)).convert("RGB"))


def grey_of(pixels: np.ndarray) -> np.ndarray:
    """`load_grey` for a picture in memory: (h, w) of any type and range, or (h, w, 3) uint8 RGB."""
    is_colour = pixels.ndim == 3 and pixels.shape[2] == 3 and pixels.dtype == np.uint8
    if not (is_colour or pixels.ndim == 2) or not pixels.size:
        raise ValueError(f"A picture must be (h, w), or (h, w, 3) uint8; not {pixels.shape} {pixels.dtype}.")
    could_be_thermal = max(pixels.shape) <= MAX_THERMAL_SIDE_PX
    if pixels.dtype != np.uint8:
        pixels = pixels.astype(np.float32)
    if (factor := max(pixels.shape) // WORKING_SIDE_PX) > 1:
        size = max(1, round(pixels.shape[1] / factor)), max(1, round(pixels.shape[0] / factor))
        pixels = cv2.resize(pixels, size, interpolation=cv2.INTER_AREA)
    if pixels.dtype != np.uint8:
        return _stretch(pixels) if np.isfinite(pixels).any() else np.zeros_like(pixels)
    if is_colour and could_be_thermal and (intensity := palette_intensity(pixels)) is not None:
        return intensity
    return (cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY) if is_colour else pixels) / np.float32(255)


@contextmanager
def open_picture(path: Path) -> Iterator[Image.Image]:
    """The picture with its tags, not yet decoded. Any failure inside becomes an UnreadableFrameError."""
    with _reading(path):
        if not path.is_file():
            raise ValueError("there is no such file")
        if path.stat().st_size > MAX_FILE_BYTES:
            raise ValueError(f"it is larger than {MAX_FILE_BYTES // 10**9} GB; reduce it")
        # Given a name, Pillow maps an uncompressed TIFF into memory, and scrambles one tagged as turned.
        with path.open("rb") as file, Image.open(file, formats=_FORMATS) as picture:
            yield picture


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except Image.DecompressionBombError:
        raise UnreadableFrameError(f"cannot read {path}: {_TOO_LARGE}") from None
    except MemoryError:
        raise UnreadableFrameError(
            f"cannot read {path}: there is too little memory for it; reduce it"
        ) from None
    except UnidentifiedImageError:
        cause = "it is damaged, or not a JPEG, PNG, TIFF, BMP, WebP or PGM picture"
        raise UnreadableFrameError(f"cannot read {path}: {cause}") from None
    except _DAMAGE as error:
        raise UnreadableFrameError(f"cannot read {path}: {error}") from error


def pages_in(picture: Image.Image) -> Iterator[int]:
    """Turns to each of a file's pictures but its previews. Where a file breaks off is its last page."""
    for page in range(1) if picture.format == "MPO" else count():  # whose second picture is a thumbnail
        try:
            picture.seek(page)
        except EOFError:
            return
        except _DAMAGE:
            yield page
            return
        if _is_page(picture):
            yield page


def _is_page(picture: Image.Image) -> bool:
    return (
        picture.format != "TIFF" or not picture.getexif().get(ExifTags.Base.NewSubfileType, 0) & _NOT_A_PAGE
    )


def _check_page(picture: Image.Image) -> None:
    if picture.width * picture.height > MAX_PIXELS:
        raise ValueError(_TOO_LARGE)
    if not _is_page(picture):
        raise ValueError("it is a raw file, of which only the preview can be read; save it as JPEG or TIFF")


def sensor_size_px(picture: Image.Image) -> tuple[int, int]:
    """Width and height of a picture not yet decoded, as the sensor had them."""
    turned = _orientation_applied(picture) in (5, 6, 7, 8)
    return (picture.height, picture.width) if turned else picture.size


def _orientation_applied(picture: Image.Image) -> int:
    """Pillow turns a TIFF by its orientation tag, and leaves every other format alone."""
    return picture.getexif().get(ExifTags.Base.Orientation, 1) if picture.format == "TIFF" else 1


def _decode(picture: Image.Image, path: Path, mode: str | None, factor: int) -> Image.Image:
    """A JPEG is decoded at no more than the size, and in the mode, that is wanted."""
    undo = _UNDO_ORIENTATION.get(_orientation_applied(picture))
    picture.draft(mode, (max(1, picture.width // factor), max(1, picture.height // factor)))
    try:
        picture.load()
    except OSError:
        if picture.format not in ("JPEG", "MPO"):
            raise
        return _decode_cut_jpeg(path)
    return picture if undo is None else picture.transpose(undo)


def _decode_cut_jpeg(path: Path) -> Image.Image:
    """Some cameras, such as DJI's XT S, leave off the last few blocks of a picture."""
    picture = Image.open(io.BytesIO(path.read_bytes() + _JPEG_END), formats=["JPEG"])
    lost_share = (np.asarray(picture.convert("L")) == _JPEG_FILL).all(axis=1).mean()
    if lost_share > _MAX_LOST_SHARE:
        raise ValueError(f"the file is cut short and {lost_share:.0%} of the picture is lost; copy it again")
    return picture


def _reduction(picture: Image.Image) -> int:
    return max(1, max(picture.size) // WORKING_SIDE_PX)


def _reduce(picture: Image.Image, mode: str) -> Image.Image:
    """A strip at a time, so that no second copy of a large picture is made."""
    if (factor := _reduction(picture)) == 1:
        return picture.convert(mode)
    width, height = max(1, round(picture.width / factor)), max(1, round(picture.height / factor))
    narrowed, rows = Image.new(mode, (width, picture.height)), max(1, _STRIP_PIXELS // picture.width)
    for top in range(0, picture.height, rows):
        strip = picture.crop((0, top, picture.width, min(top + rows, picture.height))).convert(mode)
        narrowed.paste(strip.resize((width, strip.height), Image.Resampling.BOX), (0, top))
    return narrowed.resize((width, height), Image.Resampling.BOX)


def _stretch(values: np.ndarray) -> np.ndarray:
    """Percentiles, so that a dead pixel or a small fire does not flatten the rest."""
    known = np.isfinite(values)
    if not known.any():
        raise ValueError("none of its pixels has a value")
    sample = values[known][:: np.count_nonzero(known) // _SAMPLE_PIXELS | 1]
    low, middle, high = np.percentile(sample, [0.2, 50, 99.8])
    stretched = (np.where(known, values, middle) - low) / ((high - low) or 1)
    return np.clip(stretched, 0, 1).astype(np.float32)
