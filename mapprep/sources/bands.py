"""Which bands of a raster are the picture and which say where it is valid."""

from dataclasses import dataclass

import numpy as np
from rasterio.enums import ColorInterp, MaskFlags
from rasterio.io import DatasetReader
from rasterio.windows import Window as RasterWindow

from mapprep.onboard.errors import UsageError
from mapprep.sources.errors import SourceError

COLOURS = ("red", "green", "blue")


@dataclass(frozen=True)
class Bands:
    picture: tuple[int, ...]
    """Band numbers from 1: red, green and blue, or a single one."""
    alpha: int | None = None
    transparent_below: float = 0.0
    has_mask: bool = False
    nodata: float | None = None
    palette: tuple[tuple[int, ...], ...] | None = None
    notes: tuple[str, ...] = ()

    def read(
        self, dataset: DatasetReader, window: RasterWindow | None = None, shape: tuple[int, int] | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Values (h, w, bands) in the file's own units, palette expanded, and validity (h, w)."""
        raw = dataset.read(self.picture, window=window, out_shape=shape and (len(self.picture), *shape))
        valid = np.ones(raw.shape[1:], bool) if self.nodata is None else (raw != self.nodata).any(axis=0)
        if raw.dtype.kind == "f":
            # Float files mark holes with NaN, or with the type's extreme declared with too few digits.
            valid &= (np.abs(raw) < 1e30).all(axis=0)
        if self.alpha:
            valid &= dataset.read(self.alpha, window=window, out_shape=shape) > self.transparent_below
        if self.has_mask:
            valid &= dataset.read_masks(self.picture[0], window=window, out_shape=shape) > 0
        if self.palette:
            rgba = np.array(self.palette, np.uint8).take(raw[0], axis=0, mode="clip")
            return rgba[..., :3], valid & (rgba[..., 3] > 127)
        return np.dstack(raw), valid


def parse_bands_option(text: str) -> tuple[int, ...]:
    numbers = text.replace(",", " ").split()
    if len(numbers) not in (1, 3) or not all(number.isdecimal() and int(number) > 0 for number in numbers):
        raise UsageError(
            f"--bands {text!r}: give the numbers of the red, green and blue bands (3,2,1), or of one band."
        )
    return tuple(int(number) for number in numbers)


def choose_bands(
    dataset: DatasetReader,
    name: str,
    sample_shape: tuple[int, int],
    chosen: tuple[int, ...] | None = None,
    catalogue_names: tuple[str, ...] = (),
) -> Bands:
    """Trust, in order: the user, a catalogue's band names, the file's band names, its colour tags."""
    if "complex" in dataset.dtypes[0]:
        raise SourceError(f"{name} holds complex numbers, not a picture. Save its amplitude as a raster.")
    if chosen and max(chosen) > dataset.count:
        raise UsageError(f"--bands asks for band {max(chosen)}, but {name} has {dataset.count}.")
    tags = [interpretation.name for interpretation in dataset.colorinterp]
    descriptions = _descriptions(dataset)
    if len(catalogue_names) == dataset.count:
        descriptions = list(catalogue_names)
        tags = [tag if "alpha" in catalogue_names else "undefined" for tag in tags]
    stated = chosen or _named(descriptions) or _named(tags)
    alpha, opaque, notes = _find_alpha(dataset, tags, sample_shape, stated or ())
    others = [band for band in dataset.indexes if band != alpha]
    picture = stated or tuple(others[:3] if len(others) >= 3 else others[:1])
    if not stated and len(others) not in (1, 3):
        numbers = ",".join(map(str, picture))
        notes += (f"Its {dataset.count} bands are not named; used {numbers}. Choose with --bands.",)

    flags = dataset.mask_flag_enums[picture[0] - 1]
    has_mask = MaskFlags.per_dataset in flags and MaskFlags.alpha not in flags
    palette = _palette(dataset, picture[0]) if len(picture) == 1 else None
    # Beside a real mask, an 8-bit nodata of 0 would only punch holes in the shadows.
    mask_is_enough = (alpha or has_mask) and dataset.dtypes[0] == "uint8" and not palette
    nodata = None if mask_is_enough else dataset.nodatavals[picture[0] - 1]
    return Bands(picture, alpha, opaque / 2, has_mask, nodata, palette, notes)


def _descriptions(dataset: DatasetReader) -> list[str]:
    try:
        return [(text or "").strip().lower() for text in dataset.descriptions]
    except UnicodeDecodeError:  # names in an old code page are not the English ones that are looked for
        return []


def _named(names: list[str]) -> tuple[int, ...] | None:
    return tuple(names.index(colour) + 1 for colour in COLOURS) if set(COLOURS) <= set(names) else None


def _find_alpha(
    dataset: DatasetReader, tags: list[str], sample_shape: tuple[int, int], picture: tuple[int, ...]
) -> tuple[int | None, float, tuple[str, ...]]:
    """The band that really is transparency, and its opaque value. GDAL tags any fourth band as alpha."""
    notes: tuple[str, ...] = ()
    for band in dataset.indexes[1:]:
        tagged = tags[band - 1] == "alpha"
        if band in picture or not (tagged or band == dataset.count != 3):
            continue
        sample = dataset.read(band, out_shape=sample_shape)
        shown = sample[sample > 0]
        opaque = float(shown.max(initial=0))
        if tagged and (shown == opaque).sum() >= shown.size / 2:
            return band, opaque, notes
        if tagged:
            notes += (f"Band {band} is tagged as alpha but holds a picture, so it is not a mask.",)
        elif opaque in (255, 65535) and (shown == opaque).all():
            return band, opaque, notes
    return None, 0.0, notes


def _palette(dataset: DatasetReader, band: int) -> tuple[tuple[int, ...], ...] | None:
    if dataset.colorinterp[band - 1] != ColorInterp.palette:
        return None
    table = dataset.colormap(band)
    return tuple(table[index] for index in range(len(table)))
