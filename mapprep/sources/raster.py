"""One raster file as a layer of imagery."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np
from rasterio.io import DatasetReader
from rasterio.windows import Window as RasterWindow
from rasterio.windows import subdivide

from mapprep.onboard.store.grid import Grid, Window
from mapprep.sources.bands import Bands, choose_bands, parse_bands_option
from mapprep.sources.collar import FRINGE_PX, Collar, find_collars
from mapprep.sources.errors import SourceError
from mapprep.sources.files import RasterFile
from mapprep.sources.georeferencing import Located
from mapprep.sources.layer import DownloadEstimate, Extent, Progress, WindowReader, digest_of
from mapprep.sources.options import SourceOptions
from mapprep.sources.records import ACCURACY_TAG, MADE_FROM_A_MAP, SourceFacts
from mapprep.sources.stretch import apply_stretch, shared_stretches, summarise
from mapprep.sources.warp import layers_near, source_windows

THUMBNAIL_PX = 512


@dataclass(frozen=True)
class FileLayer:
    """A raster's values as they are stored."""

    file: RasterFile
    file_digest: str
    extent: Extent
    record: SourceFacts
    bands: Bands

    @property
    def digest(self) -> str:
        return digest_of(self.file_digest, self.extent.placement, self.extent.pixel_size_m, self.bands)

    @contextmanager
    def reader(self) -> Iterator[WindowReader]:
        with self.file.open() as dataset:
            yield partial(self.read_window, dataset)

    def read_window(self, dataset: DatasetReader, window: Window) -> tuple[np.ndarray, np.ndarray]:
        return self.bands.read(dataset, RasterWindow(window.col, window.row, window.width, window.height))

    def estimate_download(self, grids: Sequence[Grid]) -> DownloadEstimate:
        return self.file.estimate_download(self._windows(grids))

    def download(self, grids: Sequence[Grid], progress: Progress) -> Self:
        self.file.download(self._windows(grids), progress)
        return self

    def _windows(self, grids: Sequence[Grid]) -> Iterator[Window]:
        for grid in grids:
            if layers_near([self], grid):
                yield from source_windows(self.extent, grid)


@dataclass(frozen=True)
class RasterLayer(FileLayer):
    """A raster as an 8-bit picture."""

    collars: tuple[Collar, ...]

    @property
    def digest(self) -> str:
        return digest_of(super().digest, self.record.stretch)

    def read_window(self, dataset: DatasetReader, window: Window) -> tuple[np.ndarray, np.ndarray]:
        outer = window.padded(FRINGE_PX if self.collars else 0).intersection(Window(0, 0, *dataset.shape))
        assert outer
        values, valid = super().read_window(dataset, outer)
        for collar in self.collars:
            valid &= ~collar.covers(values, outer)
        if self.record.stretch:
            values = apply_stretch(values, valid, self.record.stretch)
        return values[window.slices_in(outer)], valid[window.slices_in(outer)]


@dataclass(frozen=True)
class SampledRaster:
    """A layer that still lacks its stretch, with what is needed to choose one."""

    layer: RasterLayer
    dtype: str
    summary: np.ndarray | None


def survey_raster(located: Located, options: SourceOptions) -> SampledRaster | None:
    """Look over a whole raster once, for all that its blocks must agree on. None if it has no valid pixel."""
    file = located.file
    file_digest = file.digest()
    with file.open() as dataset:
        shape, own_accuracy = thumbnail_shape(dataset), dataset.get_tag_item(ACCURACY_TAG)
        chosen = parse_bands_option(options.bands) if options.bands else None
        bands = choose_bands(dataset, file.name, shape, chosen, located.band_names)
        values, valid = bands.read(dataset, shape=shape)
        is_masked = (bands.alpha or bands.has_mask) and not valid.all()
        has_exact_nodata = bands.nodata is not None and (dataset.dtypes[0] != "uint8" or bands.palette)
        collars = () if is_masked or has_exact_nodata else find_collars(values, valid, dataset.shape)
        for collar in collars:
            valid &= ~collar.is_fill(values)
        shown = values[valid] if valid.any() or collars else _first_valid_values(dataset, bands)
    if not shown.size:
        return None
    notes = tuple(f"Its blank margin (value {collar.fill:g}) was masked." for collar in collars)
    if (shown == shown[0]).all():
        notes += (f"{file.name} is of one flat colour, so no frame can be matched on it.",)
    record = replace(located.record, bands=bands.picture, notes=located.record.notes + bands.notes + notes)
    if own_accuracy is not None:
        record = _no_better_than(own_accuracy, record)
    layer = RasterLayer(file, file_digest, located.extent, record, bands, collars)
    return SampledRaster(layer, shown.dtype.name, None if shown.dtype == np.uint8 else summarise(shown))


def _no_better_than(accuracy: str, record: SourceFacts) -> SourceFacts:
    if not re.fullmatch(r"\d{1,6}(\.\d*)?", accuracy) or not float(accuracy):
        raise SourceError(
            f"{record.name} has a tag {ACCURACY_TAG} that is not a number of metres. Make it again."
        )
    return replace(record, accuracy_m=max(float(accuracy), record.accuracy_m or 0)).noted(MADE_FROM_A_MAP)


def thumbnail_shape(dataset: DatasetReader) -> tuple[int, int]:
    return min(dataset.height, THUMBNAIL_PX), min(dataset.width, THUMBNAIL_PX)


def _first_valid_values(dataset: DatasetReader, bands: Bands) -> np.ndarray:
    """For a raster so sparse that its thumbnail is empty."""
    for window in subdivide(RasterWindow(0, 0, dataset.width, dataset.height), 2048, 2048):
        values, valid = bands.read(dataset, window)
        if valid.any():
            break
    return values[valid]


def stretch_together(surveys: Sequence[SampledRaster]) -> list[RasterLayer]:
    """The layers, in order, each with its stretch. Files of one type and band layout share theirs."""
    layers = [survey.layer for survey in surveys]
    sets: dict[tuple[str, tuple[int, ...]], dict[int, np.ndarray]] = {}
    for index, survey in enumerate(surveys):
        if survey.summary is not None:
            sets.setdefault((survey.dtype, survey.layer.bands.picture), {})[index] = survey.summary
    for members in sets.values():
        for index, stretch in zip(members, shared_stretches(list(members.values())), strict=True):
            layers[index] = replace(layers[index], record=replace(layers[index].record, stretch=stretch))
    return layers
