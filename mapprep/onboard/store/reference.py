"""What the matcher needs from a map, whether it is read from a database or held in memory."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Protocol

import numpy as np

from .grid import Grid, Window

PixelLayer = Literal["image", "normalized", "super_resolved"]


@dataclass(frozen=True)
class DenseLayer:
    """One stored map of dense descriptors, and how a frame must be described to compare with it."""

    name: str
    descriptor: Literal["gradient", "learned"]


@dataclass(frozen=True)
class MatchingSetup:
    """The part of a region's recipe that the matcher follows."""

    dense_layers: tuple[DenseLayer, ...]
    verify_on: PixelLayer = "image"  # the pixels that a candidate place is checked against
    polish_on: PixelLayer = "image"  # the pixels that an accepted place is measured against


@dataclass(frozen=True)
class Keypoints:
    xy_px: np.ndarray  # (n, 2) float64, corner-based
    lfe: np.ndarray  # (n, 128) uint8
    fused: np.ndarray | None = None  # (n, d) float32: LFE fused with EnvNet-Lite, where the map has it


class ReferenceLevel(Protocol):
    """One resolution of a map. Windows may reach outside it; what lies outside reads as zeros."""

    @property
    def grid(self) -> Grid: ...

    def grid_of(self, layer: PixelLayer) -> Grid | None:
        """The layer's own grid (finer for `super_resolved`), or None if this level lacks the layer."""

    def read_grey(self, window: Window, layer: PixelLayer = "image") -> np.ndarray:
        """(h, w) uint8; the window is in the layer's own pixels."""

    def read_mask(self, window: Window) -> np.ndarray:
        """(h, w) bool, true where there is imagery."""

    def read_dense(self, name: str, cells: Window) -> np.ndarray:
        """(channels, h, w) float32, zero where there is no imagery; the window is in descriptor cells."""

    def read_keypoints(self, window: Window) -> Keypoints | None:
        """Of every tile that the window touches, in this level's pixels; None if the map stores none."""


class ReferenceMap(Protocol):
    @property
    def levels(self) -> Sequence[ReferenceLevel]:
        """Finest first, each with pixels twice as wide as the one before."""

    @property
    def setup(self) -> MatchingSetup: ...

    @property
    def accuracy_m(self) -> float:
        """The map's own error."""

    def network(self, name: str) -> bytes | None:
        """A frame-side network as ONNX: `dense_frame`, `fine_frame`, `fine_map` or `envnet`."""

    def elevation_m(self, east_m: np.ndarray, north_m: np.ndarray) -> np.ndarray | None:
        """Terrain height at these points, NaN where unknown; None if the map has no terrain."""
