"""`mapprep info` and `export`."""

import json
from pathlib import Path
from typing import Annotated, Literal

import typer

import mapprep
from mapprep.onboard.cli.display import progress_bars, show, show_rows
from mapprep.onboard.cli.options import MapArgument

JsonOption = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
RouteOnlyOption = Annotated[
    bool, typer.Option("--route-only", help="Leave out the ground that a return home from mid-route crosses.")
]
OverwriteOption = Annotated[bool, typer.Option("--overwrite", help="Replace the file if it exists.")]


def info(map_path: MapArgument, as_json: JsonOption = False) -> None:
    """Show what a map covers, what it holds and where it came from."""
    from mapprep.cli.summary import cargo_rows, summary_rows

    with mapprep.open_map(map_path) as stored:
        metadata, manifest, cargo = stored.metadata, stored.files.manifest, list(cargo_rows(stored))
    if as_json:
        totals = {"digest": manifest.digest, "total_bytes": manifest.total_bytes}
        typer.echo(json.dumps(metadata.model_dump(mode="json") | totals, indent=2))
    else:
        show(f"{map_path}: format version {metadata.format_version}, by {metadata.provenance.software}")
        show_rows([*summary_rows(metadata, manifest.total_bytes), *cargo, ("Digest", manifest.digest)])


def export(
    map_path: MapArgument,
    out: Annotated[Path, typer.Option(metavar="FILE.tif", help="The GeoTIFF to write.")],
    layer: Annotated[
        Literal["image", "normalized", "super_resolved", "terrain"], typer.Option(help="What to export.")
    ] = "image",
    level: Annotated[int | None, typer.Option(help="0 is the finest; each halves the resolution.")] = None,
    overwrite: OverwriteOption = False,
) -> None:
    """Write a layer of a map as a GeoTIFF."""
    with progress_bars() as on_progress:
        grid = mapprep.export(
            map_path, out, layer=layer, level=level, overwrite=overwrite, on_progress=on_progress
        )
    show(f"Wrote {out}: {grid.width_px} x {grid.height_px} pixels of {grid.gsd_m:g} m")
