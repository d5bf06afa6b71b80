"""`build_region`: from imagery to a finished region."""

import os
import time
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

from mapprep.area import AreaOptions
from mapprep.build import stages
from mapprep.build.blocks import stored_tiles
from mapprep.build.coverage import measure_coverage
from mapprep.build.encoding import encode_documents
from mapprep.build.growth import merged_sources
from mapprep.build.job import BuildRequest, Job, prepare, source_records
from mapprep.build.ownership import check_replaceable
from mapprep.build.plan import BuildPlan
from mapprep.build.recipe import DeviceName
from mapprep.build.runner import SOFTWARE, Runner, cluster, threads
from mapprep.build.shapes import shape_files
from mapprep.build.terrain import Relief, known_share
from mapprep.build.workspace import open_workspace
from mapprep.onboard.errors import MapprepError, UsageError
from mapprep.onboard.store.bucket import bucket_url
from mapprep.onboard.store.files import Location
from mapprep.onboard.store.integrity import OnProgress, ignore_progress
from mapprep.onboard.store.layout import ROUTE_PATH, LevelLayout, network_path
from mapprep.onboard.store.metadata import LevelRecord, MapMetadata, Provenance, TerrainRecord
from mapprep.onboard.store.reader import open_map
from mapprep.onboard.store.tiles import TileReader
from mapprep.sources import SourceOptions


class FruitlessBuildError(MapprepError):
    """What has been written is not worth resuming."""


@dataclass(frozen=True)
class Manner:
    """How a request is carried out. But for `grow`, none of this changes the result."""

    overwrite: bool = False
    grow: bool = False
    workers: int | None = None
    scheduler: str | None = None

    def __post_init__(self) -> None:
        if self.overwrite and self.grow:
            raise UsageError("--overwrite starts afresh and --grow adds to what is there. Give one of them.")
        if self.scheduler and self.workers is not None:
            raise UsageError("With --scheduler the cluster's workers are used. Leave out --workers.")


@dataclass(frozen=True)
class BuiltRegion:
    path: Path | str  # a folder, or the address in a bucket
    metadata: MapMetadata
    size_bytes: int
    blocks_resumed: int  # taken over from an interrupted build
    blocks_kept: int  # taken over from the region that was grown
    notes: tuple[str, ...]  # what was assumed or left out


def build_region(
    sources: Location | Sequence[Location],
    out: Location,
    *,
    area: Location | None = None,
    pipeline: Location | None = None,
    gsd_m: float | None = None,
    dem: Location | None = None,
    device: DeviceName = "auto",
    weights: Location | Sequence[Location] = (),
    area_options: AreaOptions | None = None,
    source_options: SourceOptions | None = None,
    overwrite: bool = False,
    grow: bool = False,
    workers: int | None = None,
    scheduler: str | None = None,
    on_progress: OnProgress = ignore_progress,
) -> BuiltRegion:
    """Build a region, as `mapprep build-region` does. If it is interrupted, the same call resumes it."""
    options = area_options or AreaOptions(), source_options or SourceOptions()
    request = BuildRequest(_several(sources), area, pipeline, gsd_m, dem, device, _several(weights), *options)
    return build(request, out, Manner(overwrite, grow, workers, scheduler), on_progress)


def build(request: BuildRequest, out: Location, manner: Manner, on_progress: OnProgress) -> BuiltRegion:
    may_replace, resumed, kept = manner.overwrite or manner.grow, 0, 0
    if manner.overwrite:
        request = replace(request, source_options=replace(request.source_options, renew_before_s=time.time()))
    with open_workspace(out) as workspace, ExitStack() as held:
        # A build that was stopped while it moved its region into place has only that left to do.
        published_key = workspace.finish_publishing()
        check_replaceable(workspace.out, may_replace or published_key is not None)
        is_growing = manner.grow and workspace.out.children()
        job = prepare(request, held.enter_context(open_map(str(workspace.out))) if is_growing else None)
        if job.networks.weights and not manner.scheduler:
            job.networks.load()  # a missing GPU is reported before anything is downloaded
        pool = cluster(manner.scheduler, on_progress) if manner.scheduler else threads(manner.workers)
        executor = held.enter_context(pool)
        job = job.downloaded(on_progress)
        if job.result_key != published_key:
            check_replaceable(workspace.out, may_replace)
            draft = workspace.start(job.inputs_key)
            runner = Runner(draft, executor, on_progress)
            try:
                _fill(runner, job)
            except FruitlessBuildError:
                workspace.clear()
                raise
            workspace.publish(draft, runner.entries, job.result_key, may_replace)
            resumed, kept = runner.blocks_resumed, runner.blocks_kept
        with open_map(str(workspace.out)) as stored:
            metadata, size_bytes = stored.metadata, stored.files.manifest.total_bytes
    notes = job.notes
    if job.relief and not metadata.terrain:
        notes += (
            "The default terrain has no heights here. Give your own with --dem if the ground is hilly.",
        )
    return BuiltRegion(bucket_url(out) or Path(out), metadata, size_bytes, resumed, kept, notes)


def _fill(runner: Runner, job: Job) -> None:
    plan, old = job.plan, job.base.stored if job.base else None
    terrain = _terrain(runner, job.relief, old.metadata.terrain if old else None) if job.relief else None
    stages.store_image(runner, job)
    if name := job.changed_source():
        raise FruitlessBuildError(f"{name} changed while it was being read. Run the same command again.")
    coverage = measure_coverage(plan.crs_code, plan.levels[0], plan.area_px, plan.blocks, runner.reader())
    if not coverage.covered_m2:
        raise FruitlessBuildError(
            "The sources have no valid pixel in the area. Check it, or give other imagery."
        )
    changed_tiles = job.base.changed_tiles(runner.reader()) if job.base else set()
    stages.store_layers(runner, job, changed_tiles)

    sources, accuracy_m = source_records(job.mosaic), job.mosaic.accuracy_m
    if old:
        sources = merged_sources(old.metadata.provenance.sources, sources if changed_tiles else ())
        accuracy_m = max(old.metadata.georeferencing_accuracy_m, accuracy_m if changed_tiles else 0)
        if route := old.route_geojson():
            runner.write([(ROUTE_PATH, route.encode())])
    networks = job.networks.local.load().frame_side_onnx() if job.networks.weights else {}
    runner.write((network_path(name), content) for name, content in networks.items())
    runner.write(shape_files(plan.area, job.area))
    reader = runner.reader()
    metadata = MapMetadata(
        crs_code=plan.crs_code,
        grid=plan.grid,
        levels=tuple(_level_record(plan, level, reader) for level in plan.levels),
        layers=job.layers,
        verify_on=job.recipe.verify_on,
        polish_on=job.recipe.polish_on,
        networks=tuple(sorted(networks)),
        terrain=terrain,
        georeferencing_accuracy_m=accuracy_m,
        coverage=coverage,
        provenance=Provenance(
            software=SOFTWARE,
            sources=sources,
            recipe_name=job.recipe_name,
            recipe=job.recipe.model_dump(mode="json"),
            model_sha256=job.networks.sha256,
        ),
    )
    runner.write(encode_documents(metadata))


def _terrain(runner: Runner, relief: Relief, old: TerrainRecord | None) -> TerrainRecord | None:
    stages.store_terrain(runner, relief)
    share = known_share(relief.grid, relief.area_px, runner.reader())
    if share == 0 and relief.was_asked_for:
        raise FruitlessBuildError("The terrain has no height in the area. Give another --dem, or --dem none.")
    sources = merged_sources(
        old.sources if old else (), source_records(relief.source) if relief.source else ()
    )
    record = TerrainRecord(
        grid=relief.grid, vertical_datum=relief.vertical_datum, known_share=share, sources=sources
    )
    if not share:  # heights just outside the area alone would be files of no array
        runner.entries = {
            path: entry for path, entry in runner.entries.items() if not path.startswith("terrain/")
        }
    return record if share else None


def _level_record(plan: BuildPlan, level: LevelLayout, reader: TileReader) -> LevelRecord:
    tiles = sum(len(stored_tiles(reader, level, block)) for block in plan.blocks_of(level))
    return LevelRecord(number=level.number, tiles=tiles)


def _several(paths: Location | Sequence[Location]) -> Sequence[Location]:
    return [paths] if isinstance(paths, str | os.PathLike) else paths
