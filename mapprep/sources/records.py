"""Provenance, as stored in a region. Nothing here holds a folder name, a key or a token."""

from dataclasses import dataclass, replace

UNKNOWN_ACCURACY_M = 5.0
ACCURACY_TAG = "MAPPREP_ACCURACY_M"  # of a GeoTIFF that was placed by matching it to a map
MADE_FROM_A_MAP = "It was placed on another map, so it is taken to be no more accurate than it says."
TILE_KINDS = ("xyz", "wmts", "wms")


@dataclass(frozen=True)
class Stretch:
    """The source values that became 0 and 255."""

    low: float
    high: float


@dataclass(frozen=True)
class ControlResiduals:
    """How well a least-squares polynomial (order 1 is affine) fits the control points."""

    order: int
    rms_m: float
    residuals_m: tuple[float, ...]


@dataclass(frozen=True)
class TileCounts:
    requested: int
    missing: int
    placeholders: int


@dataclass(frozen=True)
class SourceFacts:
    name: str
    kind: str
    """file, cog, stac, xyz, wmts or wms."""
    crs: str
    gsd_m: float
    date: str | None = None
    licence: str | None = None
    attribution: str | None = None
    accuracy_m: float | None = None
    """None where nobody has stated it."""
    bands: tuple[int, ...] = ()
    stretch: Stretch | None = None
    control_fit: ControlResiduals | None = None
    tiles: TileCounts | None = None
    notes: tuple[str, ...] = ()
    """What the user should know about how the source was read, as sentences."""

    def noted(self, note: str) -> "SourceFacts":
        return replace(self, notes=(*self.notes, note))
