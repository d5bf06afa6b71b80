"""Searching a STAC catalogue, and choosing the scenes that cover an area."""

import json
import math
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

import numpy as np
from shapely.geometry.base import BaseGeometry

from mapprep.onboard.errors import UsageError
from mapprep.sources import lonlat
from mapprep.sources.errors import NothingThereError, SourceError, area_needed
from mapprep.sources.options import SourceOptions, parse_dates
from mapprep.sources.web.cache import Cache
from mapprep.sources.web.documents import fetch_document
from mapprep.sources.web.presets import ImageryPreset
from mapprep.sources.web.stac_items import Asset, Provider, StacDocument
from mapprep.sources.web.transport import Request
from mapprep.sources.web.urls import is_url, query_of, resolved, with_credentials_of, with_query

PAGE_SIZE = 100
MAX_PAGES = 100
MAX_SCENES = 500
NEGLIGIBLE_SHARE = 1e-4


@dataclass(frozen=True)
class Scene:
    name: str
    url: str = field(repr=False)
    band_names: tuple[str, ...]
    date: str | None
    licence: str | None
    providers: tuple[str, ...]


def find_scenes(
    url: str, name: str, area: BaseGeometry | None, options: SourceOptions, preset: ImageryPreset | None
) -> list[Scene]:
    """Newest year first; older scenes only where the newer leave a gap."""
    catalogue = _Catalogue(url, name, Cache.at(options))
    items, collection = catalogue.items(area, preset.collection if preset else options.layer)
    near = [item for item in items if area is None or lonlat.overlap(area, item.footprint()).area]
    usable = [item for item in near if item.picture(options.gsd_m) and _suits(item, preset)]
    first, last = parse_dates(options.date) if options.date else ("", "9999")
    dated = [item for item in usable if first <= item.date <= last]
    if not dated:
        raise NothingThereError(f"{name} {_why_none(near, usable, area, options)}")
    if len(collections := sorted({item.collection or "" for item in dated})) > 1:
        raise UsageError(
            f"{name} has several collections here. Choose one with --layer: {', '.join(collections)}"
        )
    chosen = _covering(dated, area) if area else dated
    if len(chosen) > MAX_SCENES:
        raise SourceError(f"{name}: the area needs over {MAX_SCENES} scenes, the limit. Use a smaller area.")
    assets = [(item, item.picture(options.gsd_m)) for item in chosen]
    return [catalogue.scene(item, asset, collection) for item, asset in assets if asset]


def _suits(item: StacDocument, preset: ImageryPreset | None) -> bool:
    if preset is None:
        return True
    licence = "-".join((item.properties.license or "").upper().split())  # older items write "CC-BY 4.0"
    is_open = not (preset.item_licences and licence) or licence in preset.item_licences
    return is_open and (item.properties.gsd or 0) <= (preset.max_gsd_m or math.inf)


def _why_none(
    near: list[StacDocument], usable: list[StacDocument], area: BaseGeometry | None, options: SourceOptions
) -> str:
    if usable:
        years = ", ".join(sorted({item.date[:4] or "undated" for item in usable}))
        return f"has no imagery of {options.date} for this area. Choose another --date: {years}"
    if near:
        return "has no scene here that is a GeoTIFF, fine enough and openly licensed. Use another source."
    place = f" around {lonlat.describe_place(area)}" if area else ""
    return f"has no imagery{place}. Check that latitude and longitude are not swapped, or use another source."


def _covering(items: list[StacDocument], area: BaseGeometry) -> list[StacDocument]:
    newest_first = sorted(items, key=lambda item: (item.date, item.id), reverse=True)
    chosen: list[StacDocument] = []
    gap = area
    # Catalogues give 0.6 m as 0.5999999999999952, hence the rounding.
    for item in sorted(newest_first, key=lambda i: (-int(i.date[:4] or 0), round(i.properties.gsd or 0, 3))):
        covered = lonlat.overlap(gap, item.footprint())
        if covered.area > (NEGLIGIBLE_SHARE * area.area if chosen else 0):
            chosen.append(item)
            gap = gap.difference(covered)
    return chosen


@dataclass(frozen=True)
class _Catalogue:
    url: str = field(repr=False)
    name: str
    cache: Cache

    def items(
        self, area: BaseGeometry | None, collection: str | None
    ) -> tuple[list[StacDocument], StacDocument | None]:
        """From a search endpoint, an API's root, a collection, a page of items or one item."""
        collection = query_of(self.url).get("collections") or collection
        if urlsplit(self.url).path.rstrip("/").endswith("/search"):
            return self._search(self._keyed(self.url.partition("?")[0]), area, collection), None
        document = self._get(self.url)
        if document.type == "Feature":
            return [document], None
        if document.features is not None:
            return self._pages(self.url, {}), None
        is_collection = document.type == "Collection"
        root_link = document.link("root")
        root = self._get(self._keyed(root_link.href)) if is_collection and root_link else document
        if not (search := root.link("search")):
            raise SourceError(
                f"{self.name} is a catalogue with no search. Give an item's or a COG's address."
            )
        items = self._search(self._keyed(search.href), area, document.id if is_collection else collection)
        return items, document if is_collection else None

    def scene(self, item: StacDocument, asset: Asset, collection: StacDocument | None) -> Scene:
        own = item.link("self")
        url = resolved(asset.href, resolved(own.href, self.url) if own else self.url)
        if not is_url(url):
            raise SourceError(
                f"{self.name} keeps {item.id} at a {urlsplit(url).scheme}:// address, not on the web. "
                "Download the file yourself and give its path."
            )
        licence = item.properties.license or (collection.license if collection else None)
        providers: list[Provider] = item.properties.providers or (collection and collection.providers) or []
        credits = tuple(provider.name for provider in providers)
        name = f"{self.name}/{item.id}"
        return Scene(name, self._keyed(url), asset.band_names, item.date or None, licence, credits)

    def _search(self, url: str, area: BaseGeometry | None, collection: str | None) -> list[StacDocument]:
        if area is None:
            raise area_needed(self.name)
        # Every year is listed, so that one cached search serves any --date, and a miss can name the years.
        west, south, east, north = area.bounds
        box = [(west + 180) % 360 - 180, south, 180 - (180 - east) % 360, north]
        asked: dict[str, Any] = {"bbox": [round(edge, 7) for edge in box], "limit": PAGE_SIZE}
        asked |= {"collections": collection.split(",")} if collection else {}
        # By GET, since STAC does not require a server to take POST.
        query = {key: ",".join(map(str, np.atleast_1d(value))) for key, value in asked.items()}
        return self._pages(with_query(url, **query), asked)

    def _pages(self, url: str, asked: dict[str, Any]) -> list[StacDocument]:
        """`asked` is the search, for a link to the next page that wants it posted."""
        items: dict[tuple[str | None, str], StacDocument] = {}
        body = None
        for _ in range(MAX_PAGES):
            page = self._get(url, body)
            items |= {(item.collection, item.id): item for item in page.features or ()}
            if not page.features or not (following := page.link("next")):
                return list(items.values())
            url = self._keyed(following.href)
            kept = (body or asked) if following.merge or following.body is None else {}
            body = kept | (following.body or {}) if following.method.upper() == "POST" else None
        raise SourceError(
            f"{self.name} lists over {MAX_PAGES} pages of scenes, the limit. Use a smaller area, or --layer."
        )

    def _get(self, url: str, body: dict[str, Any] | None = None) -> StacDocument:
        request = Request(url, self.name, None if body is None else json.dumps(body, sort_keys=True))
        return fetch_document(self.cache, request, StacDocument.model_validate_json, "a STAC document")

    def _keyed(self, href: str) -> str:
        keys_only = with_query(self.url, **dict.fromkeys(("collections", "bbox", "datetime", "limit")))
        return with_credentials_of(resolved(href, self.url), keys_only)
