"""Build recipes: the TOML files that say which layers a region gets."""

import os
import tomllib
from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from mapprep.onboard.errors import UsageError
from mapprep.onboard.store.metadata import Input
from mapprep.onboard.store.reference import PixelLayer

SHIPPED = ("day", "night", "full")
MAX_RECIPE_BYTES = 1 << 20

DeviceName = Literal["auto", "cpu", "cuda"]


class Table(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class DenseStage(Table):
    descriptor: Literal["gradient", "learned"]
    input: Input = "image"

    @property
    def name(self) -> str:
        return self.descriptor if self.input == "image" else f"{self.descriptor}_{self.input}"


class KeypointsStage(Table):
    input: Input = "image"
    max_per_tile: int = Field(default=384, ge=1, le=4096)
    envnet: bool = False


class SuperResolutionStage(Table):
    scale: Literal[2, 4]
    input: Input = "image"


class Recipe(Table):
    verify_on: Input = "image"
    polish_on: PixelLayer = "image"
    normalize: bool = False
    envnet: bool = False  # carry that network, with which `--method fim-jff` describes keypoints itself
    super_resolution: SuperResolutionStage | None = None
    dense: tuple[DenseStage, ...] = Field(min_length=1)
    keypoints: KeypointsStage | None = None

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


def recipe_path(pipeline: str | os.PathLike[str]) -> Path:
    """The file behind the name of a shipped recipe; any other name is taken as a path."""
    if pipeline not in SHIPPED:
        return Path(pipeline)
    package = Path(__file__).parents[1]
    installed = package / "pipelines"
    return (installed if installed.is_dir() else package.parent / "pipelines") / f"{pipeline}.toml"


def load_recipe(path: Path) -> Recipe:
    if not path.is_file():
        raise UsageError(
            f"There is no pipeline {path}. Give {', '.join(SHIPPED)} or the path of a TOML recipe."
        )
    if path.stat().st_size > MAX_RECIPE_BYTES:
        raise UsageError(f"{path} is too large to be a recipe. Start from a copy of {recipe_path('day')}.")
    try:
        return Recipe.model_validate(tomllib.loads(path.read_text(encoding="utf-8-sig")))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise UsageError(f"{path} is not valid TOML: {error}. Correct it, and save it as UTF-8.") from error
    except ValidationError as error:
        faults = "; ".join(_describe(fault["loc"], fault["type"], fault["msg"]) for fault in error.errors())
        raise UsageError(
            f"{path} is not a valid recipe: {faults}. Compare it with {recipe_path('day')}."
        ) from error


def _describe(location: tuple[int | str, ...], kind: str, message: str) -> str:
    key = ".".join(str(part + 1) if isinstance(part, int) else part for part in location)
    plainer = {"extra_forbidden": "unknown key", "tuple_type": f"write it as [[{key}]], in double brackets"}
    cause = plainer.get(kind, message.removeprefix("Value error, "))
    return f"{key}: {cause}" if key else cause
