"""What stays the same over a flight, as `mapprep evaluate` measures it, and how it corrects later flights."""

import hashlib
import json
import logging
import math
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationError
from pyproj import Transformer

from ..errors import MapprepError
from ..frames.attitude import STRAIGHT_DOWN_DEG, Attitude, focal_length
from ..frames.frame import Hints
from ..store.metadata import MapMetadata
from ..store.plane import moved
from .fix import Fix

CALIBRATION_PATH = "calibration.json"  # inside a package
MOST_OFFSET_M = 200.0
MOST_TILT_DEG = 30.0

_MOST_FILE_BYTES = 100_000
_OFFSET_REACH_M = 2_000.0  # a mosaic's offset changes from scene to scene
_log = logging.getLogger(__name__)


class _Strict(BaseModel):
    # A misspelt key must not pass for a correction of zero.
    model_config = ConfigDict(frozen=True, allow_inf_nan=False, extra="forbid")


class MapOffset(_Strict):
    """Where the map shows a point, less where the point is."""

    east_m: Annotated[float, Field(ge=-MOST_OFFSET_M, le=MOST_OFFSET_M)]
    north_m: Annotated[float, Field(ge=-MOST_OFFSET_M, le=MOST_OFFSET_M)]
    lat_deg: Annotated[float, Field(ge=-90, le=90)]  # where it was measured
    lon_deg: Annotated[float, Field(ge=-180, le=180)]
    imagery: str  # `imagery_id` of the map it was measured on

    def moved(self, lon_deg: float, lat_deg: float, sign: int) -> tuple[float, float]:
        """A sign of 1 goes from the Earth to the map, and -1 back."""
        lat_deg, lon_deg = moved((lat_deg, lon_deg), sign * np.array([self.east_m, self.north_m]))
        return lon_deg, lat_deg

    def holds_for(self, metadata: MapMetadata) -> bool:
        to_map = Transformer.from_crs("EPSG:4326", metadata.grid.crs_wkt, always_xy=True)
        east_m, north_m = to_map.transform(self.lon_deg, self.lat_deg)
        west, south, east, north = metadata.grid.bounds_m
        outside_m = max(west - east_m, east_m - east, south - north_m, north_m - north)
        return self.imagery == imagery_id(metadata) and outside_m <= _OFFSET_REACH_M


class Calibration(_Strict):
    """The default corrects nothing."""

    mapprep_calibration: Literal[1] = 1
    map_offset: MapOffset | None = None
    heading_bias_deg: Annotated[float, Field(ge=-180, le=180)] = 0.0  # the recorded heading less the true one
    # Where the camera looks, less where it is said to: towards the image's top, and with its right side down.
    tilt_pitch_deg: Annotated[float, Field(ge=-MOST_TILT_DEG, le=MOST_TILT_DEG)] = 0.0
    tilt_roll_deg: Annotated[float, Field(ge=-MOST_TILT_DEG, le=MOST_TILT_DEG)] = 0.0
    footprint_scale: Annotated[float, Field(ge=0.25, le=4)] = 1.0  # tan(hfov / 2): the true over the stated

    @classmethod
    def read(cls, path: Path | str) -> Self:
        with Path(path).open("rb") as file:
            return cls.from_bytes(file.read(_MOST_FILE_BYTES + 1), str(path))

    @classmethod
    def from_bytes(cls, data: bytes, name: str) -> Self:
        remedy = "Make one with mapprep evaluate --save-calibration."
        try:
            document = json.loads(data) if len(data) <= _MOST_FILE_BYTES else None
        except (ValueError, RecursionError) as error:
            raise MapprepError(f"{name} is not a calibration: it is not JSON ({error}). {remedy}") from error
        if not isinstance(document, dict) or "mapprep_calibration" not in document:
            raise MapprepError(f"{name} is not a flight calibration. {remedy}")
        try:
            return cls.model_validate(document)
        except ValidationError as error:
            fault = error.errors()[0]
            key = ".".join(map(str, fault["loc"]))
            raise MapprepError(f"{name} has an invalid {key} ({fault['msg']}). {remedy}") from error

    def to_bytes(self) -> bytes:
        return (self.model_dump_json(indent=2) + "\n").encode()

    def for_map(self, metadata: MapMetadata) -> Self:
        """The camera's part goes with it to any map; an offset belongs to one place on one imagery."""
        if self.map_offset is None or self.map_offset.holds_for(metadata):
            return self
        _log.warning("The calibration's map offset was measured on another map, so it is not applied.")
        return self.model_copy(update={"map_offset": None})

    @property
    def without_camera(self) -> "Calibration":
        """For another camera, whose every fix this one's tilt and scale would move."""
        return Calibration(map_offset=self.map_offset)

    def correct_hints(self, hints: Hints) -> Hints:
        """What the sensors should have said, with the prior moved onto the map. Unknown stays unknown."""
        turn_deg = -self.heading_bias_deg
        if hints.pitch_deg is not None and (self.tilt_pitch_deg or self.tilt_roll_deg):
            said = Attitude(0.0, hints.pitch_deg, hints.roll_deg or 0.0)
            mount = Attitude(0.0, STRAIGHT_DOWN_DEG + self.tilt_pitch_deg, self.tilt_roll_deg)
            true = Attitude.from_rotation(said.rotation @ mount.rotation)
            hints = replace(hints, pitch_deg=true.pitch_deg, roll_deg=true.roll_deg)
            turn_deg += true.heading_deg
        if hints.hfov_deg:
            half_width = self.footprint_scale * 0.5 / focal_length(hints.hfov_deg)
            hints = replace(hints, hfov_deg=2 * math.degrees(math.atan(half_width)))
        if hints.prior and self.map_offset:
            lon_deg, lat_deg = self.map_offset.moved(hints.prior.lon_deg, hints.prior.lat_deg, 1)
            hints = replace(hints, prior=replace(hints.prior, lat_deg=lat_deg, lon_deg=lon_deg))
        return replace(
            hints,
            heading_deg=None if hints.heading_deg is None else (hints.heading_deg + turn_deg) % 360,
            other_headings_deg=tuple((heading + turn_deg) % 360 for heading in hints.other_headings_deg),
        )

    def correct_fix(self, fix: Fix) -> Fix:
        """From where the map says to where that is. The matches stay where the map shows them."""
        if self != self.without_camera:
            fix = replace(
                fix, contradictions=tuple(replace(one, is_corrected=True) for one in fix.contradictions)
            )
        if (offset := self.map_offset) is None:
            return fix
        lon_deg, lat_deg = offset.moved(fix.lon_deg, fix.lat_deg, -1)
        centre_lon_deg, centre_lat_deg = offset.moved(fix.centre_lon_deg, fix.centre_lat_deg, -1)
        return replace(
            fix,
            lat_deg=lat_deg,
            lon_deg=lon_deg,
            centre_lat_deg=centre_lat_deg,
            centre_lon_deg=centre_lon_deg,
            footprint_lon_lat=tuple(offset.moved(*corner, -1) for corner in fix.footprint_lon_lat),
        )


def imagery_id(metadata: MapMetadata) -> str:
    """The same for a region and every package cut from it."""
    sources = [source.model_dump(mode="json") for source in metadata.provenance.sources]
    return hashlib.sha256(json.dumps(sources, sort_keys=True).encode()).hexdigest()[:16]
