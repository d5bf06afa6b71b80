"""Several sources as one picture: earlier ones on top, later ones filling their holes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import cv2
import numpy as np
import shapely
from pyproj import CRS
from shapely.geometry.base import BaseGeometry

from mapprep.onboard.store.grid import Grid
from mapprep.sources import lonlat
from mapprep.sources.layer import DownloadEstimate, Layer, Pixels, Progress, digest_of
from mapprep.sources.placement import AffineMapping
from mapprep.sources.records import TILE_KINDS, UNKNOWN_ACCURACY_M, SourceFacts
from mapprep.sources.warp import is_covered, warp_layers

# Raise this with any change that gives other pixels from the same input, so that no build resumes across it.
READER_VERSION = 1


@dataclass(frozen=True)
class Stack:
    """Layers in order of priority. Holds nothing open, so threads and processes can share it."""

    layers: tuple[Layer, ...]

    @property
    def name(self) -> str:
        """For messages."""
        return some_of([record.name for record in self.records])

    @property
    def footprint(self) -> BaseGeometry:
        """In longitude and latitude. At the antimeridian it stays in one piece, and passes 180 or -180."""
        lon = self.layers[0].extent.footprint.centroid.x
        return shapely.union_all([lonlat.moved_near(layer.extent.footprint, lon) for layer in self.layers])

    @property
    def native_gsd_m(self) -> float:
        """The finest source's pixel on the ground, as the side of a square of the same area."""
        return min(record.gsd_m for record in self.records)

    @property
    def records(self) -> tuple[SourceFacts, ...]:
        return tuple(layer.record for layer in self.layers)

    @property
    def fingerprint(self) -> str:
        """Changes whenever the pixels could. For tile services that holds once `download` has run."""
        return digest_of(READER_VERSION, *(layer.digest for layer in self.layers))

    def estimate_download(self, grids: Sequence[Grid]) -> DownloadEstimate:
        estimates = (
            self.layers[i].estimate_download(self._left_for(i, grids)) for i in range(len(self.layers))
        )
        return sum(estimates, DownloadEstimate())

    def download(self, grids: Sequence[Grid], progress: Progress = lambda done, total: None) -> Self:
        """Bring what the grids need into the cache. Read from the result: it knows the placeholders."""
        stack = self
        for index, layer in enumerate(self.layers):
            fetched = layer.download(
                stack._left_for(index, grids, look=layer.record.kind in TILE_KINDS), progress
            )
            stack = replace(stack, layers=(*stack.layers[:index], fetched, *stack.layers[index + 1 :]))
        return stack

    def _left_for(self, index: int, grids: Sequence[Grid], look: bool = False) -> Sequence[Grid]:
        """The grids that earlier layers leave a gap in: by their outlines or, with `look`, by their pixels.

        Outlines do for a COG, which fetches what it lacks when read. Tiles must all be seen beforehand.
        """
        earlier = self.layers[:index]
        if not earlier or self.layers[index].record.kind == "file":
            return grids
        if look:
            return [grid for grid in grids if not is_covered(earlier, grid)]
        covered = Stack(earlier).footprint
        lon = covered.centroid.x
        return [
            grid
            for grid in grids
            if not covered.contains(lonlat.moved_near(lonlat.grid_footprint(grid), lon))
        ]


@dataclass(frozen=True)
class Mosaic(Stack):
    uses_preset: bool = False
    notes: tuple[str, ...] = ()
    """About sources that were left out."""

    @property
    def native_grid(self) -> Grid | None:
        """The first source's own pixels, if they are north-up, square and in true ground metres."""
        extent = self.layers[0].extent
        placement = extent.placement
        if not isinstance(placement.mapping, AffineMapping) or self.records[0].kind in TILE_KINDS:
            return None
        t, crs = placement.mapping.transform, CRS.from_wkt(placement.crs_wkt).to_2d()
        is_square = t.b == t.d == 0 and t.a > 0 and math.isclose(t.a, -t.e, rel_tol=1e-9)
        is_true = all(math.isclose(t.a, size_m, rel_tol=1e-3) for size_m in extent.pixel_size_m)
        faces_north = {axis.direction for axis in crs.axis_info} == {"east", "north"}
        if not (is_square and is_true and faces_north and placement.period is None):
            return None
        return Grid(crs.to_wkt(), t.c, t.f, t.a, placement.height_px, placement.width_px)

    @property
    def accuracy_m(self) -> float:
        """The worst source's horizontal accuracy."""
        return max(record.accuracy_m or UNKNOWN_ACCURACY_M for record in self.records)

    def read(self, grid: Grid) -> Pixels:
        values, valid = warp_layers(self.layers, grid, channels=3, interpolation=cv2.INTER_CUBIC)
        return Pixels(np.clip(np.rint(values, out=values), 0, 255, out=values).astype(np.uint8), valid, grid)


def some_of(names: Sequence[str]) -> str:
    return ", ".join(names[:3]) + (f" and {len(names) - 3} more" if len(names) > 3 else "")
