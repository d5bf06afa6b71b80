"""The layers derived from the stored image: what each reads, writes and needs, and how it is made."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Protocol

import numpy as np

from mapprep.build.choice import DENSE, ENVNET, NORMALIZER, SUPER_RESOLUTION, NetworkChoice
from mapprep.build.encoding import File, Shards, encode_shards
from mapprep.build.keypoints import keypoint_shards
from mapprep.build.patches import Patch, derive_shard, patches_of
from mapprep.build.recipe import BuildRecipe, DenseTable
from mapprep.onboard.store.descriptors import gradients, keypoints
from mapprep.onboard.store.layout import Index, LevelLayout, TiledArray
from mapprep.onboard.store.metadata import (
    DenseRecord,
    GlobalRecord,
    Input,
    KeypointsRecord,
    Layers,
    SuperResolutionRecord,
)
from mapprep.onboard.store.tiles import TileReader
from mapprep.onboard.store.values import stored_cells, stored_gradients


class BuildStep(Protocol):
    """Two steps are equal if, with the same networks, they make the same of the same image."""

    @property
    def activity(self) -> str: ...

    @property
    def input(self) -> Input: ...

    @property
    def network(self) -> str | None: ...

    @property
    def reads_colour(self) -> bool: ...

    def writes(self, level: LevelLayout) -> list[TiledArray]: ...

    def make(
        self, level: LevelLayout, block: Index, patches: list[Patch], choice: NetworkChoice
    ) -> Shards: ...


@dataclass(frozen=True)
class Normalizing:
    input: Input = "image"
    activity, network, reads_colour = "Normalizing", NORMALIZER, True

    def writes(self, level: LevelLayout) -> list[TiledArray]:
        return [level.normalized]

    def make(self, level: LevelLayout, block: Index, patches: list[Patch], choice: NetworkChoice) -> Shards:
        def normalize(patch: Patch) -> np.ndarray:
            return choice.load().normalize(patch) * patch.valid

        return {level.normalized: derive_shard(level.normalized, block, patches, normalize)}


@dataclass(frozen=True)
class SuperResolving:
    input: Input
    scale: int
    activity, network, reads_colour = "Super-resolving", SUPER_RESOLUTION, False

    def writes(self, level: LevelLayout) -> list[TiledArray]:
        return [level.super_resolved(self.scale)] if level.number == 0 else []

    def make(self, level: LevelLayout, block: Index, patches: list[Patch], choice: NetworkChoice) -> Shards:
        def super_resolve(patch: Patch) -> np.ndarray:
            valid = patch.valid.repeat(self.scale, axis=1).repeat(self.scale, axis=0)
            return choice.load().super_resolve(patch, self.input, self.scale) * valid

        return {array: derive_shard(array, block, patches, super_resolve) for array in self.writes(level)}


@dataclass(frozen=True)
class Describing:
    input: Input
    record: DenseRecord

    @property
    def activity(self) -> str:
        return f"Describing ({self.record.name})"

    @property
    def network(self) -> str | None:
        return DENSE if self.record.descriptor == "learned" else None

    @property
    def reads_colour(self) -> bool:
        return self.record.descriptor == "learned" and self.input == "image"

    def writes(self, level: LevelLayout) -> list[TiledArray]:
        return [level.dense(self.record)]

    def make(self, level: LevelLayout, block: Index, patches: list[Patch], choice: NetworkChoice) -> Shards:
        array = level.dense(self.record)
        return {array: derive_shard(array, block, patches, partial(self._describe, choice))}

    def _describe(self, choice: NetworkChoice, patch: Patch) -> np.ndarray:
        if self.network:
            return stored_cells(choice.load().describe(patch, self.input), patch.valid)
        patch = patch.with_halo(gradients.HALO_PX)
        return stored_gradients(patch.grey(self.input), patch.valid, patch.halo_px)


@dataclass(frozen=True)
class FindingKeypoints:
    """The tiles' global descriptors too, because one run of EnvNet-Lite gives both."""

    input: Input
    record: KeypointsRecord
    pooled: GlobalRecord | None
    activity, reads_colour = "Finding keypoints", False

    @property
    def network(self) -> str | None:
        return ENVNET if self.pooled else None

    def writes(self, level: LevelLayout) -> list[TiledArray]:
        return level.keypoint_arrays(self.record) + (
            [level.global_descriptor(self.pooled)] if self.pooled else []
        )

    def make(self, level: LevelLayout, block: Index, patches: list[Patch], choice: NetworkChoice) -> Shards:
        environment = (self.pooled, choice.load().environment) if self.pooled else None
        return keypoint_shards(self.record, self.writes(level), patches, environment)


def steps_of(layers: Layers) -> Iterator[BuildStep]:
    """In an order in which each finds what it reads."""
    if layers.normalized:
        yield Normalizing()
    if enlarged := layers.super_resolved:
        yield SuperResolving(enlarged.input, enlarged.scale)
    yield from (Describing(layer.input, layer) for layer in layers.dense)
    if layers.keypoints:
        yield FindingKeypoints(layers.keypoints.input, layers.keypoints, layers.global_descriptors)


def arrays_read(step: BuildStep, level: LevelLayout) -> list[TiledArray]:
    picture = level.rgb if step.reads_colour else level.grey if step.input == "image" else level.normalized
    return [picture, level.mask, level.transform]


def derive_block(
    step: BuildStep, choice: NetworkChoice, level: LevelLayout, block: Index, reader: TileReader
) -> list[File]:
    return encode_shards(step.make(level, block, patches_of(reader, level, block), choice), block)


def layers_of(recipe: BuildRecipe, choice: NetworkChoice) -> Layers:
    """What a recipe makes with these networks, whose sizes are their own."""
    enlarging, found, pooled = recipe.super_resolution, None, None
    if stage := recipe.keypoints:
        channels = choice.load().envnet_channels if stage.envnet else None
        pooled = GlobalRecord(input=stage.input, channels=channels) if channels else None
        found = KeypointsRecord(
            version=keypoints.VERSION,
            input=stage.input,
            max_per_tile=stage.max_per_tile,
            envnet_channels=channels,
        )
    return Layers(
        normalized=recipe.normalize,
        super_resolved=SuperResolutionRecord(**enlarging.model_dump()) if enlarging else None,
        dense=tuple(_dense_record(stage, choice) for stage in recipe.dense),
        keypoints=found,
        global_descriptors=pooled,
    )


def _dense_record(stage: DenseTable, choice: NetworkChoice) -> DenseRecord:
    if stage.descriptor == "learned":
        sizes = {"version": None, "channels": choice.load().dense_channels, "cell_px": choice.load().cell_px}
    else:
        sizes = {"version": gradients.VERSION, "channels": gradients.CHANNELS, "cell_px": gradients.CELL_PX}
    return DenseRecord.model_validate({"name": stage.name, **stage.model_dump(), **sizes})
