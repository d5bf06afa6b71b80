"""The parts of STAC's JSON that are used, and the choice of a picture among an item's assets."""

import math
from datetime import datetime
from typing import Any

import shapely
from pydantic import AliasChoices, BaseModel, Field, model_validator
from shapely.errors import ShapelyError
from shapely.geometry.base import BaseGeometry

from mapprep.sources import lonlat
from mapprep.sources.bands import COLOURS
from mapprep.sources.web.urls import RASTER_SUFFIXES

_USUAL_ASSET_KEYS = ("visual", "image")


class StacLink(BaseModel):
    rel: str
    href: str = Field(repr=False)
    method: str = "GET"
    body: dict[str, Any] | None = Field(None, repr=False)
    merge: bool = False


class Band(BaseModel):
    name: str | None = None
    common_name: str | None = None
    eo_common_name: str | None = Field(None, alias="eo:common_name")


class Asset(BaseModel):
    href: str = Field(repr=False)
    type: str | None = None
    roles: list[str] | None = None
    gsd: float | None = Field(None, validation_alias=AliasChoices("gsd", "eo:gsd"))
    bands: list[Band] = []
    eo_bands: list[Band] = Field([], alias="eo:bands")

    @property
    def band_names(self) -> tuple[str, ...]:
        """Empty unless they tell the colours apart."""
        bands = self.bands or self.eo_bands
        names = tuple((band.eo_common_name or band.common_name or band.name or "").lower() for band in bands)
        return names if set(COLOURS) <= set(names) else ()

    @property
    def is_picture(self) -> bool:
        is_tiff = "tiff" in (self.type or "") or self.href.partition("?")[0].lower().endswith(RASTER_SUFFIXES)
        return is_tiff and not {"thumbnail", "overview", "metadata"} & set(self.roles or ())


class Provider(BaseModel):
    name: str


class Properties(BaseModel):
    taken: datetime | None = Field(None, alias="datetime")
    start_datetime: datetime | None = None
    gsd: float | None = None
    license: str | None = None
    providers: list[Provider] | None = None


class StacDocument(BaseModel):
    """An item, a page of items, a collection or a catalogue."""

    type: str = ""
    id: str = ""
    collection: str | None = None
    license: str | None = None
    providers: list[Provider] | None = None
    links: list[StacLink] = []
    features: list["StacDocument"] | None = None
    geometry: dict[str, Any] | None = None
    properties: Properties = Field(default_factory=lambda: Properties.model_validate({}))
    assets: dict[str, Asset] = {}

    @model_validator(mode="after")
    def _check(self) -> "StacDocument":
        if not (self.type or self.links or self.features is not None):
            raise ValueError("JSON of another kind")
        try:
            self.footprint()
        except (ShapelyError, AttributeError, LookupError, TypeError) as error:
            raise ValueError("a broken geometry") from error
        return self

    def footprint(self) -> BaseGeometry:
        shape = (
            shapely.make_valid(shapely.geometry.shape(self.geometry)) if self.geometry else shapely.Polygon()
        )
        return lonlat.continuous(shape) if shape else shape

    def link(self, rel: str) -> StacLink | None:
        return next((link for link in self.links if link.rel == rel), None)

    @property
    def date(self) -> str:
        """Empty if unknown."""
        taken = self.properties.taken or self.properties.start_datetime
        return taken.date().isoformat() if taken else ""

    def picture(self, gsd_m: float) -> Asset | None:
        """The true-colour GeoTIFF. Of several resolutions, the coarsest that is fine enough."""
        pictures = {key: asset for key, asset in self.assets.items() if asset.is_picture}
        usual = [pictures[key] for key in _USUAL_ASSET_KEYS if key in pictures]
        visual = [one for one in pictures.values() if one.band_names or "visual" in (one.roles or ())]
        assets = sorted(usual[:1] or visual or pictures.values(), key=lambda asset: asset.gsd or math.inf)
        fine_enough = [asset for asset in assets if asset.gsd and asset.gsd <= gsd_m]
        return next(iter(fine_enough[-1:] or assets), None)
