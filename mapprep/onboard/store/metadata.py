"""What a map says about itself: the `mapprep` attribute of its root group (see docs/maintainers/format.md).

Unknown fields are ignored, so a later release may add some without changing the format's version.
"""

import json
from typing import Annotated, Literal

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    JsonValue,
    PositiveFloat,
    ValidationError,
)

from ..errors import MapprepError
from .files import MapFiles
from .grid import Grid
from .reference import PixelLayer

FORMAT_VERSION = 1
ROOT_DOCUMENT = "zarr.json"

MAX_SIDE_PX = 4_000_000

Name = Annotated[str, Field(pattern=r"^[a-z][a-z0-9_]*$")]
Input = Literal["image", "normalized"]
# Bounded, so that damaged metadata cannot make a reader ask for gigabytes.
Channels = Annotated[int, Field(ge=1, le=512)]


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


def _checked_grid(grid: Grid) -> Grid:
    if min(grid.gsd_m, grid.height_px, grid.width_px) <= 0:
        raise ValueError("its pixel size, height and width must be positive")
    if max(grid.window.shape) > MAX_SIDE_PX:
        raise ValueError(f"it may be {MAX_SIDE_PX:,} pixels a side")
    return grid


CheckedGrid = Annotated[Grid, AfterValidator(_checked_grid)]


class DenseRecord(Record):
    name: Name
    descriptor: Literal["gradient", "learned"]
    input: Input
    version: int | None  # of the hand-made descriptor; a learned one travels with its network instead
    channels: Channels
    cell_px: Literal[1, 2, 4, 8, 16]


class KeypointsRecord(Record):
    version: int
    input: Input
    max_per_tile: int = Field(ge=1, le=4096)
    envnet_channels: Channels | None = None


class GlobalRecord(Record):
    input: Input
    channels: Channels


class SuperResolutionRecord(Record):
    scale: Literal[2, 4]
    input: Input


class Layers(Record):
    """What is stored besides the grey image, its mask and the tiles' transforms."""

    colour: bool = True
    normalized: bool = False
    super_resolved: SuperResolutionRecord | None = None
    dense: tuple[DenseRecord, ...] = Field(min_length=1)
    keypoints: KeypointsRecord | None = None
    global_descriptors: GlobalRecord | None = None


class ControlFit(Record):
    order: int
    rms_m: float
    residuals_m: tuple[float, ...]


class SourceRecord(Record):
    model_config = ConfigDict(extra="allow")  # how it was read: its CRS, bands, stretch, tile counts

    name: str
    kind: str
    sha256: str | None = None  # of a local file together with its sidecars
    date: str | None = None
    licence: str | None = None
    attribution: str | None = None
    control_fit: ControlFit | None = None
    notes: tuple[str, ...] = ()


class TerrainRecord(Record):
    grid: CheckedGrid
    vertical_datum: str
    known_share: float  # of the map's area that has a height
    sources: tuple[SourceRecord, ...]


class Provenance(Record):
    software: str
    sources: tuple[SourceRecord, ...]
    recipe_name: str
    recipe: dict[str, JsonValue]
    model_sha256: dict[str, str]  # of each weights file, by the network's role


class Hole(Record):
    lat_deg: float  # a point inside it
    lon_deg: float
    area_m2: float


class Coverage(Record):
    area_m2: PositiveFloat  # asked for
    covered_m2: float  # of that, with imagery
    largest_holes: tuple[Hole, ...] = ()

    @property
    def share(self) -> float:
        return min(1.0, self.covered_m2 / self.area_m2)


class LevelRecord(Record):
    number: int = Field(ge=0, le=30)  # its pixels are 2 ** number times as wide as the grid's
    tiles: int


class PackageRecord(Record):
    region_digest: str  # of the manifest of the region that it was cut from
    left_out: tuple[str, ...] = ()  # as sentences: what the flight does not need
    given_up: tuple[str, ...] = ()  # and what went only to fit a size


class MapMetadata(Record):
    format_version: int = FORMAT_VERSION
    crs_code: str
    grid: CheckedGrid  # of level 0, whether or not that level is stored
    levels: tuple[LevelRecord, ...] = Field(min_length=1)
    layers: Layers
    verify_on: PixelLayer
    polish_on: PixelLayer
    networks: tuple[Name, ...] = ()
    terrain: TerrainRecord | None = None  # None: the ground is taken to be flat
    georeferencing_accuracy_m: PositiveFloat
    coverage: Coverage
    provenance: Provenance
    package: PackageRecord | None = None  # None in a region

    def grid_of_level(self, number: int) -> Grid:
        return self.grid.coarser(2**number)


def read_metadata(files: MapFiles) -> MapMetadata:
    try:
        attribute = json.loads(files.read(ROOT_DOCUMENT))["attributes"]["mapprep"]
        if (version := attribute["format_version"]) > FORMAT_VERSION:
            raise MapprepError(
                f"{files.path} has format version {version}, and this release reads up to version "
                f"{FORMAT_VERSION}. Upgrade mapprep."
            )
        return MapMetadata.model_validate(attribute)
    except ValidationError as error:
        fault = error.errors()[0]
        field = ".".join(map(str, fault["loc"]))
        raise files.damaged(ROOT_DOCUMENT, f"has an invalid {field} ({fault['msg']})") from error
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise files.damaged(ROOT_DOCUMENT, "does not describe a mapprep map") from error
