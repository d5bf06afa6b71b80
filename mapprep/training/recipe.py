"""Training recipes: TOML files that list stages in the order in which they run."""

import tomllib
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from mapprep.onboard.errors import UsageError

PACKAGE = Path(__file__).parents[1]
SHIPPED_PREFIX = "train-"


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class StageSettings(Settings):
    name: str = Field(pattern=r"^[a-z0-9][a-z0-9_-]{0,60}$")
    kind: Literal["dense", "normalizer", "super_resolution", "envnet", "joint"]
    steps: int = Field(gt=0)
    batch: int = Field(8, ge=2, le=1024)
    learning_rate: float = Field(gt=0, le=1)
    validate_every: int = Field(500, gt=0)
    validation_samples: int = Field(256, ge=2, le=100_000)
    patience: int = Field(10, gt=0)  # validations without a better result before the stage stops
    thermal_share: float = Field(0.55, ge=0, le=1)
    shares: dict[str, Annotated[float, Field(ge=0)]] = {}
    perceptual_weight: float = Field(1.0, ge=0)
    adversarial_weight: float = Field(1.0, ge=0)


class Recipe(Settings):
    seed: int = Field(0, ge=0)
    start_from_shipped: bool = False
    credits: list[str] = []
    hold_back: list[str] = []  # patterns of files that only validate
    architecture: dict[Literal["dense", "normalizer", "super_resolution", "envnet"], dict[str, int]] = {}
    stages: list[StageSettings] = Field(min_length=1)

    @field_validator("stages")
    @classmethod
    def _names_differ(cls, stages: list[StageSettings]) -> list[StageSettings]:
        if len({stage.name for stage in stages}) < len(stages):
            raise ValueError("two stages have the same name")
        return stages


def shipped_recipes() -> dict[str, Path]:
    """The wheel carries pipelines/ inside the package; a checkout has it beside."""
    paths = (
        path for root in (PACKAGE.parent, PACKAGE) for path in root.glob(f"pipelines/{SHIPPED_PREFIX}*.toml")
    )
    return {path.stem.removeprefix(SHIPPED_PREFIX): path for path in sorted(paths)}


def read_recipe(name_or_path: str) -> Recipe:
    shipped = shipped_recipes()
    path = shipped.get(name_or_path, Path(name_or_path))
    if not path.is_file():
        raise UsageError(
            f"There is no recipe {name_or_path}. Give a TOML file or one of: {', '.join(shipped)}."
        )
    try:
        return Recipe.model_validate(tomllib.loads(path.read_text(encoding="utf-8-sig")))
    except UnicodeDecodeError as error:
        raise UsageError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f"{path} is not valid TOML: {error}.") from error
    except ValidationError as error:
        raise UsageError(
            f"{path} is not a training recipe: {explain(error)}. See docs/training.md."
        ) from error


def explain(error: ValidationError) -> str:
    return "; ".join(f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}" for fault in error.errors())
