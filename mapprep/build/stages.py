"""The order of a build's stages, and the task for each block of each."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise, product

from mapprep.build import holes
from mapprep.build.blocks import aligned
from mapprep.build.encoding import File
from mapprep.build.growth import blocks_near
from mapprep.build.job import Job
from mapprep.build.pixels import halve_block, image_arrays, warp_block
from mapprep.build.runner import Runner, Task
from mapprep.build.steps import BuildStep, Normalizing, arrays_read, derive_block, steps_of
from mapprep.build.terrain import Relief, terrain_block
from mapprep.onboard.store.descriptors import gradients, keypoints
from mapprep.onboard.store.layout import Index, LevelLayout, TiledArray
from mapprep.onboard.store.tiles import TileReader
from mapprep.sources.warp import layers_near


def store_terrain(runner: Runner, relief: Relief) -> None:
    tasks = [
        Task(f"terrain-{row}-{col}", partial(terrain_block, relief.of_block((row, col)), (row, col)))
        for row, col in relief.blocks
    ]
    runner.run("Terrain", tasks)


def store_image(runner: Runner, job: Job) -> None:
    runner.run("Warping", [_warp_task(job, block) for block in job.plan.blocks])


def store_layers(runner: Runner, job: Job, changed_tiles: set[Index]) -> None:
    """`changed_tiles`, of level 0, are those that the region being grown did not have as they are now."""
    levels = job.plan.levels
    runner.run("Reducing", *(_halving_tasks(job, *pair, changed_tiles) for pair in pairwise(levels)))
    for step in steps_of(job.layers):
        tasks = [task for level in levels for task in _step_tasks(job, step, level, changed_tiles)]
        runner.run(step.activity, tasks)


def _warp_task(job: Job, block: Index) -> Task:
    level, base = job.plan.levels[0], job.base
    arrays = image_arrays(level)
    name = _name(arrays, block)
    if base and block not in job.plan.to_fetch:
        return base.copy_task(name, arrays, level, block)
    near = layers_near(job.mosaic.layers, level.grid.cut(level.mask.shard_window(block)))
    kept = (base.files_of(arrays, level, block), base.old_block(level, block)) if base else None
    mosaic = replace(job.mosaic, layers=tuple(near))
    return Task(name, partial(warp_block, mosaic, level, block, job.plan.to_fetch[block], kept))


def _halving_tasks(job: Job, finer: LevelLayout, level: LevelLayout, changed_tiles: set[Index]) -> list[Task]:
    def reads(row: int, col: int) -> list[str]:
        return _paths([finer.rgb, finer.mask], (2 * row, 2 * row + 1), (2 * col, 2 * col + 1))

    stale = blocks_near(changed_tiles, level, 0) if job.base else None
    return _tasks(job, level, image_arrays(level), partial(halve_block, finer), reads, stale)


def _step_tasks(job: Job, step: BuildStep, level: LevelLayout, changed_tiles: set[Index]) -> list[Task]:
    arrays = arrays_read(step, level)

    def reads(row: int, col: int) -> list[str]:
        return _paths(arrays, range(row - 1, row + 2), range(col - 1, col + 2))

    if not step.writes(level):
        return []
    is_there = job.base and job.base.has(step, job.networks.sha256)
    stale = blocks_near(changed_tiles, level, _reach_px(job, step)) if is_there else None
    return _tasks(job, level, step.writes(level), partial(derive_block, step, job.networks), reads, stale)


def _tasks(
    job: Job,
    level: LevelLayout,
    writes: list[TiledArray],
    make: Callable[[LevelLayout, Index, TileReader], list[File]],
    reads: Callable[[int, int], list[str]],
    stale: set[Index] | None,
) -> list[Task]:
    """Blocks are copied from the region being grown unless they are `stale`; None means that all are."""
    base = job.base if job.base and job.base.lines_up(level) else None
    return [
        base.copy_task(_name(writes, block), writes, level, block)
        if base and stale is not None and block not in stale
        else Task(_name(writes, block), partial(make, level, block), reads(*block))
        for block in job.plan.blocks_of(level)
    ]


def _reach_px(job: Job, step: BuildStep) -> int:
    """No pixel of the image further than this from a block changes what the step makes of it."""
    own_px = job.networks.local.load().halo_px(step.network) if step.network else 0
    reach_px = aligned(1) + aligned(max(own_px, gradients.HALO_PX, keypoints.HALO_PX)) + holes.REACH_PX
    return reach_px + (_reach_px(job, Normalizing()) if step.input == "normalized" else 0)


def _paths(arrays: Sequence[TiledArray], rows: Sequence[int], cols: Sequence[int]) -> list[str]:
    return [array.shard_path(shard) for array in arrays for shard in product(rows, cols)]


def _name(writes: Sequence[TiledArray], block: Index) -> str:
    return writes[0].shard_path(block).replace("/", "-")
