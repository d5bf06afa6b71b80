"""Each tile's strongest keypoints with their descriptors, and its global descriptor."""

from collections.abc import Callable, Iterator

import numpy as np

from mapprep.build.encoding import empty_shard
from mapprep.build.patches import Patch
from mapprep.onboard.store.descriptors import envnet, keypoints
from mapprep.onboard.store.grid import TILE_HEIGHT_PX, TILE_WIDTH_PX, tile_window
from mapprep.onboard.store.layout import SHARD_TILES, Index, TiledArray
from mapprep.onboard.store.metadata import GlobalRecord, Input, KeypointsRecord
from mapprep.onboard.store.values import quantize, whole_cells

# The global descriptors to make, and what gives EnvNet-Lite's feature map of a patch's core.
Environment = tuple[GlobalRecord, Callable[[Patch, Input], np.ndarray]]


def keypoint_shards(
    record: KeypointsRecord, arrays: list[TiledArray], patches: list[Patch], environment: Environment | None
) -> dict[TiledArray, np.ndarray]:
    shards = {array: empty_shard(array) for array in arrays}
    for patch in patches:
        for array, (row, col), values in _tile_values(record, patch, environment):
            shards[array][: len(values), ..., row % SHARD_TILES, col % SHARD_TILES] = values
    return shards


def _tile_values(
    record: KeypointsRecord, patch: Patch, environment: Environment | None
) -> Iterator[tuple[TiledArray, Index, np.ndarray]]:
    layout, searched = patch.layout, patch.with_halo(keypoints.HALO_PX)
    wanted = keypoints.searched_mask(searched.valid, searched.window, patch.core)
    found = keypoints.detect_lfe(searched.filled_grey(record.input), wanted)
    xy_px = found.xy_px + np.array([searched.window.col, searched.window.row])
    tile_cols, tile_rows = (xy_px // [TILE_WIDTH_PX, TILE_HEIGHT_PX]).T
    # A keypoint at the core's edge is interpolated from cells on both sides of it.
    around = patch.widened(1)
    features = environment[1](around, record.input) if environment else None
    for index in layout.grid.tiles_touching(patch.core):
        strongest = np.flatnonzero((tile_rows == index[0]) & (tile_cols == index[1]))[: record.max_per_tile]
        tile = tile_window(*index)
        yield layout.keypoint_xy(record), index, xy_px[strongest] - [tile.col, tile.row]
        yield layout.keypoint_lfe(record), index, found.lfe[strongest]
        if environment and features is not None and (inside := tile.intersection(patch.core)):
            sampled = envnet.sample_features(features, xy_px[strongest] - [around.core.col, around.core.row])
            yield layout.keypoint_envnet(record), index, quantize(sampled)
            shrink = features.shape[1] / around.core.height
            cells = features[:, *inside.scaled(shrink).slices_in(around.core.scaled(shrink))]
            valid = whole_cells(patch.valid[inside.slices_in(patch.core)], round(1 / shrink))
            if valid.any():
                yield layout.global_descriptor(environment[0]), index, envnet.global_descriptor(cells, valid)
