"""The command table."""

from typing import Annotated

import typer

from mapprep.cli import maps
from mapprep.cli.build_region import build_region
from mapprep.cli.evaluate import evaluate
from mapprep.cli.locate import locate
from mapprep.cli.mosaic import mosaic
from mapprep.cli.package import package
from mapprep.cli.sources import sources
from mapprep.cli.train import train
from mapprep.cli.verify import verify
from mapprep.onboard.cli.running import run, version_option

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)


@app.callback()
def describe(version: Annotated[bool, version_option("mapprep")] = False) -> None:
    """Build, check and use offline reference maps for drones that must find their own position."""


app.command()(build_region)
app.command()(sources)
app.command()(verify)
app.command()(package)
app.command()(locate)
app.command()(evaluate)
app.command()(mosaic)
app.command()(maps.info)
app.command()(maps.export)
app.command()(train)


def main() -> None:
    run(app)
