"""The command table of `mapprep-onboard`."""

from typing import Annotated

import typer

from .check import check
from .fly import fly
from .locate import locate
from .running import run, version_option

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)


@app.callback()
def describe(version: Annotated[bool, version_option("mapprep-onboard")] = False) -> None:
    """Find an aircraft's position on a mapprep mission package, from its camera."""


app.command()(check)
app.command()(locate)
app.command()(fly)


def main() -> None:
    run(app)
