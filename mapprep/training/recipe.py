"""Training recipes: TOML files that list stages in the order in which they run."""

from typing import Annotated, Literal

from pydantic import Field, field_validator

from mapprep.recipes import RecipeShelf, RecipeTable


class StageSettings(RecipeTable):
    name: str = Field(pattern=r"^[a-z0-9][a-z0-9_-]{0,60}$")
    kind: Literal["dense", "normalizer", "super_resolution", "envnet", "joint"]
    steps: int = Field(gt=0)
    batch: int = Field(8, ge=2, le=1024)
    learning_rate: float = Field(gt=0, le=1)
    validate_every: int = Field(500, gt=0)
    validation_samples: int = Field(256, ge=2, le=100_000)
    patience: int = Field(10, gt=0)  # validations without a better result before the stage stops
    thermal_share: float = Field(0.55, ge=0, le=1)
    shares: dict[str, Annotated[float, Field(ge=0)]] = Field(default_factory=dict)
    perceptual_weight: float = Field(1.0, ge=0)
    adversarial_weight: float = Field(1.0, ge=0)


class TrainingRecipe(RecipeTable):
    seed: int = Field(0, ge=0)
    start_from_shipped: bool = False
    credits: list[str] = Field(default_factory=list)
    hold_back: list[str] = Field(default_factory=list)  # patterns of files that only validate
    architecture: dict[Literal["dense", "normalizer", "super_resolution", "envnet"], dict[str, int]] = Field(
        default_factory=dict
    )
    stages: list[StageSettings] = Field(min_length=1)

    @field_validator("stages")
    @classmethod
    def _names_differ(cls, stages: list[StageSettings]) -> list[StageSettings]:
        if len({stage.name for stage in stages}) < len(stages):
            raise ValueError("two stages have the same name")
        return stages


TRAINING_RECIPES = RecipeShelf(
    TrainingRecipe, ("fine-tune", "fine-tune-thermal", "shipped", "paper"), "train-"
)
