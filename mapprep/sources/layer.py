"""The seam between the kinds of source and the code that warps and mosaics them."""

import hashlib
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from shapely.geometry.base import BaseGeometry

from mapprep.onboard.store.grid import Grid, Window
from mapprep.sources.placement import Georeference
from mapprep.sources.records import SourceFacts

WindowReader = Callable[[Window], tuple[np.ndarray, np.ndarray]]
"""Values (h, w, channels) and validity (h, w) of a window that lies inside the picture."""

Progress = Callable[[int, int], None]
"""Called with the number of requests done and the number in all."""


@dataclass(frozen=True)
class Pixels:
    rgb: np.ndarray
    """(h, w, 3) uint8; zero where not valid."""
    valid: np.ndarray
    """(h, w) bool."""
    grid: Grid


@dataclass(frozen=True)
class DownloadEstimate:
    """What is not in the cache yet."""

    requests: int = 0
    size_bytes: int = 0

    def __add__(self, other: "DownloadEstimate") -> "DownloadEstimate":
        return DownloadEstimate(self.requests + other.requests, self.size_bytes + other.size_bytes)


@dataclass(frozen=True)
class Extent:
    """A picture's place on the ground."""

    placement: Georeference
    footprint: BaseGeometry
    pixel_size_m: tuple[float, float]
    """Width and height, measured once so that every block is filtered alike."""


class Layer(Protocol):
    """One picture: a file, or one zoom level of a service. Holds no open handle, so it can be pickled."""

    @property
    def extent(self) -> Extent: ...

    @property
    def record(self) -> SourceFacts: ...

    @property
    def digest(self) -> str:
        """Changes whenever the pixels could."""

    def reader(self) -> AbstractContextManager[WindowReader]: ...

    def estimate_download(self, grids: Sequence[Grid]) -> DownloadEstimate: ...

    def download(self, grids: Sequence[Grid], progress: Progress) -> "Layer": ...


def digest_of(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()
