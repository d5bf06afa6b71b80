"""Build recipes: the TOML files that say which layers a region gets."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self

from pydantic import Field, model_validator

from mapprep.onboard.store.metadata import Input
from mapprep.onboard.store.reference import PixelLayer
from mapprep.recipes import RecipeShelf, RecipeTable

DeviceName = Literal["auto", "cpu", "cuda"]


class DenseTable(RecipeTable):
    descriptor: Literal["gradient", "learned"]
    input: Input = "image"

    @property
    def name(self) -> str:
        return self.descriptor if self.input == "image" else f"{self.descriptor}_{self.input}"


class KeypointsTable(RecipeTable):
    input: Input = "image"
    max_per_tile: int = Field(default=384, ge=1, le=4096)
    envnet: bool = False


class SuperResolutionTable(RecipeTable):
    scale: Literal[2, 4]
    input: Input = "image"


class BuildRecipe(RecipeTable):
    verify_on: Input = "image"
    polish_on: PixelLayer = "image"
    normalize: bool = False
    envnet: bool = False  # carry that network, with which `--method fim-jff` describes keypoints itself
    super_resolution: SuperResolutionTable | None = None
    dense: tuple[DenseTable, ...] = Field(min_length=1)
    keypoints: KeypointsTable | None = None

    @model_validator(mode="after")
    def _uses_only_what_it_makes(self) -> Self:
        stages = [*self.dense, self.keypoints, self.super_resolution]
        used = {self.verify_on, self.polish_on, *(stage.input for stage in stages if stage)}
        if "normalized" in used and not self.normalize:
            raise ValueError('it uses the "normalized" layer, so it needs `normalize = true` at its top')
        if "super_resolved" in used and not self.super_resolution:
            raise ValueError('it uses the "super_resolved" layer, so it needs a [super_resolution] table')
        if len(set(self.dense)) < len(self.dense):
            raise ValueError("it lists the same [[dense]] layer twice")
        return self


BUILD_RECIPES = RecipeShelf(BuildRecipe, ("day", "night", "full"))


@dataclass(frozen=True)
class Weights:
    network: str
    path: Path | None  # None: the shipped file, wherever a worker has mapprep installed
    sha256: str
