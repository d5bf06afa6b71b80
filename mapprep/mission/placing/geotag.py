"""What a copy of a photo is to say of its position."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Position:
    lat_deg: float
    lon_deg: float
    accuracy_m: float  # one standard deviation, with the map's own error


@dataclass(frozen=True)
class Geotag:
    position: Position | None  # None removes the old one
    keeps_altitude: bool
    altitude_m: float | None  # in place of one that is not kept
    original: str  # what it is a copy of
