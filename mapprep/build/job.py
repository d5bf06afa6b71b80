"""A build that has been checked and planned, before anything is fetched or written."""

import math
import os
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from pathlib import Path

from pydantic import ValidationError

from mapprep.area import Area, AreaOptions, read_area
from mapprep.build.choice import NetworkChoice, choose_networks
from mapprep.build.growth import Base
from mapprep.build.plan import FINEST_DEFAULT_GSD_M, BuildPlan, make_plan
from mapprep.build.recipe import BUILD_RECIPES, BuildRecipe, DeviceName
from mapprep.build.runner import SOFTWARE
from mapprep.build.shapes import shape_files
from mapprep.build.steps import layers_of
from mapprep.build.terrain import Relief, plan_relief
from mapprep.onboard.errors import MapprepError, UsageError
from mapprep.onboard.store.files import Location
from mapprep.onboard.store.integrity import OnProgress
from mapprep.onboard.store.metadata import Layers, SourceRecord
from mapprep.onboard.store.reader import StoredMap
from mapprep.sources import Mosaic, SourceOptions, open_sources, open_terrain
from mapprep.sources.layer import Layer, digest_of
from mapprep.sources.mosaic import Stack
from mapprep.sources.raster import FileLayer


@dataclass(frozen=True)
class BuildRequest:
    """What the user asked for. The sources and the DEM may be URLs with keys, so they are never shown."""

    sources: Sequence[Location] = field(repr=False)
    area: Location | None = None
    pipeline: Location | None = None  # `day`, or that of the region being grown
    gsd_m: float | None = None
    dem: Location | None = field(default=None, repr=False)
    device: DeviceName = "auto"
    weights: Sequence[Location] = ()
    area_options: AreaOptions = field(default_factory=AreaOptions)
    source_options: SourceOptions = field(default_factory=SourceOptions)


@dataclass(frozen=True)
class Job:
    recipe_name: str
    recipe: BuildRecipe
    networks: NetworkChoice
    layers: Layers
    area: Area | None
    mosaic: Mosaic
    plan: BuildPlan
    relief: Relief | None
    base: Base | None

    @property
    def notes(self) -> tuple[str, ...]:
        """What was assumed or left out."""
        notes = [*(self.area.notes if self.area else ()), *self.mosaic.notes]
        earlier = self.base.stored.metadata.provenance.model_sha256 if self.base else {}
        for name, sha256 in self.networks.sha256.items():
            if earlier.get(name, sha256) != sha256:
                notes.append(
                    f"The region was built with other {name} weights, so their layers are made anew."
                )
        return tuple(notes)

    @property
    def inputs_key(self) -> str:
        """Of everything that a block's contents depend on."""
        relief = self.relief and (self.relief.fingerprint, self.relief.grid, self.relief.blocks)
        image = self.mosaic.fingerprint, self.plan.grid, self.plan.blocks
        base = self.base and self.base.stored.files.manifest.digest
        return digest_of(SOFTWARE, image, relief, base, self.layers, self.networks.sha256)

    @property
    def result_key(self) -> str:
        """Of that, and of what only the metadata depends on."""
        shapes = list(shape_files(self.plan.area, self.area))
        return digest_of(self.inputs_key, self.recipe_name, self.recipe, self.mosaic.records, shapes)

    def changed_source(self) -> str | None:
        """The name of a local file that is no longer what it was when the build was planned."""
        terrain = self.relief.source.layers if self.relief and self.relief.source else ()
        files = filter(None, map(_local_file, (*self.mosaic.layers, *terrain)))
        return next((layer.record.name for layer in files if layer.file.digest() != layer.file_digest), None)

    def downloaded(self, on_progress: OnProgress) -> "Job":
        relief = self.relief and self.relief.downloaded(partial(on_progress, "Downloading terrain"))
        mosaic = self.mosaic.download(self.plan.source_grids(), partial(on_progress, "Downloading"))
        return replace(self, mosaic=mosaic, relief=relief)


def prepare(request: BuildRequest, grown: StoredMap | None = None) -> Job:
    if grown and grown.metadata.package:  # the layers and levels that it left behind would be stored as empty
        raise MapprepError(f"{grown.files.path} is a mission package. Grow its region, and package that.")
    if request.area is None and request.area_options != AreaOptions():
        raise UsageError(
            "--height, --hfov, --margin and --route-only shape an area or a route. Give one with --area."
        )
    recipe_name, recipe = _recipe(request, grown)
    gsd_m = _kept_gsd_m(request, grown) if grown else request.gsd_m
    options = replace(request.source_options, gsd_m=FINEST_DEFAULT_GSD_M if gsd_m is None else gsd_m)
    area = None if request.area is None else read_area(os.fspath(request.area), request.area_options)
    polygon = area.polygon if area else None
    mosaic = open_sources([os.fspath(source) for source in request.sources], options, polygon)
    plan, base = make_plan(mosaic, polygon, gsd_m, grown.metadata if grown else None), None
    if grown:
        base = Base(grown, plan)
        base.check_sources(source_records(mosaic))
        plan = base.plan
    dem = None if request.dem is None else os.fspath(request.dem)
    relief = plan_relief(plan, open_terrain(dem, mosaic, options, polygon), grown, dem is not None)
    networks = choose_networks(recipe, [Path(path) for path in request.weights], request.device)
    return Job(
        recipe_name, recipe, networks, layers_of(recipe, networks.local), area, mosaic, plan, relief, base
    )


def source_records(stack: Stack) -> tuple[SourceRecord, ...]:
    return tuple(
        SourceRecord(
            **asdict(layer.record), sha256=file.file_digest if (file := _local_file(layer)) else None
        )
        for layer in stack.layers
    )


def _local_file(layer: Layer) -> FileLayer | None:
    return layer if isinstance(layer, FileLayer) and layer.record.kind == "file" else None


def _recipe(request: BuildRequest, grown: StoredMap | None) -> tuple[str, BuildRecipe]:
    if grown and request.pipeline is None:
        provenance = grown.metadata.provenance
        try:
            return provenance.recipe_name, BuildRecipe.model_validate(provenance.recipe)
        except ValidationError as error:
            raise MapprepError(
                f"This release does not know the recipe of {grown.files.path}, which {provenance.software} "
                "built. Upgrade mapprep, or give --pipeline."
            ) from error
    path = BUILD_RECIPES.path(request.pipeline or "day")
    return path.stem, BUILD_RECIPES.read(path)


def _kept_gsd_m(request: BuildRequest, grown: StoredMap) -> float:
    gsd_m = grown.metadata.grid.gsd_m
    if request.gsd_m is not None and not math.isclose(request.gsd_m, gsd_m, rel_tol=1e-5):
        raise UsageError(f"A region keeps its pixel size, {gsd_m:g} m, as it grows. Leave out --gsd.")
    return gsd_m
