"""What both programs share: --version, and the one place where errors become exit statuses."""

import sys
from importlib.metadata import version
from typing import Any

import typer
from rich.console import Console
from rich.text import Text

from ..errors import MapprepError, UsageError


def version_option(distribution: str) -> Any:
    def show_version(is_asked: bool) -> None:
        if is_asked:
            typer.echo(f"{distribution} {version(distribution)}")
            raise typer.Exit

    return typer.Option("--version", callback=show_version, is_eager=True, help="Show the version and exit.")


def run(app: typer.Typer) -> None:
    try:
        app()
    except (MapprepError, OSError) as error:
        Console(stderr=True, soft_wrap=True).print(Text.assemble(("Error: ", "bold red"), str(error)))
        sys.exit(2 if isinstance(error, UsageError) else 1)
