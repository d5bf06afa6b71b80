"""Recipes, for building and for training: TOML files, of which some ship with mapprep."""

import tomllib
from dataclasses import dataclass
from os import PathLike, fspath
from pathlib import Path
from typing import Generic, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from mapprep.onboard.errors import UsageError

MAX_RECIPE_BYTES = 1 << 20

_PACKAGE = Path(__file__).parent
_PLAINER = {"extra_forbidden": "unknown key", "tuple_type": "write it as [[{key}]], in double brackets"}


class RecipeTable(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


Recipe = TypeVar("Recipe", bound=RecipeTable)


@dataclass(frozen=True)
class RecipeShelf(Generic[Recipe]):
    model: type[Recipe]
    shipped: tuple[str, ...]
    prefix: str = ""  # of their files' names

    def path(self, name: str | PathLike[str]) -> Path:
        """The file behind the name of a shipped recipe; any other name is taken as a path."""
        if name not in self.shipped:
            return Path(name)
        installed = _PACKAGE / "pipelines"  # a checkout has it beside the package
        folder = installed if installed.is_dir() else _PACKAGE.parent / "pipelines"
        return folder / f"{self.prefix}{fspath(name)}.toml"

    def read(self, name: str | PathLike[str]) -> Recipe:
        path, example = self.path(name), self.path(self.shipped[0])
        if not path.is_file():
            raise UsageError(f"There is no recipe {path}. Give {', '.join(self.shipped)} or a TOML file.")
        if path.stat().st_size > MAX_RECIPE_BYTES:
            raise UsageError(f"{path} is too large to be a recipe. Start from a copy of {example}.")
        try:
            return self.model.model_validate(tomllib.loads(path.read_text(encoding="utf-8-sig")))
        except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
            raise UsageError(
                f"{path} is not valid TOML: {error}. Correct it, and save it as UTF-8."
            ) from error
        except ValidationError as error:
            raise UsageError(
                f"{path} is not a valid recipe: {explain(error)}. Compare it with {example}."
            ) from error


def explain(error: ValidationError) -> str:
    faults = []
    for fault in error.errors():
        key = ".".join(str(part + 1) if isinstance(part, int) else part for part in fault["loc"])
        plainer = _PLAINER.get(fault["type"])
        cause = plainer.format(key=key) if plainer else fault["msg"].removeprefix("Value error, ")
        faults.append(f"{key}: {cause}" if key else cause)
    return "; ".join(faults)
