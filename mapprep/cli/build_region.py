"""`mapprep build-region`."""

from contextlib import nullcontext
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from mapprep.cli.maps import RouteOnlyOption
from mapprep.onboard.cli.display import progress_bars, show, show_rows
from mapprep.onboard.errors import UsageError


def _area_option(metavar: str, text: str) -> Any:
    return typer.Option(metavar=metavar, help=text, rich_help_panel="Area")


def _source_option(metavar: str, text: str) -> Any:
    return typer.Option(metavar=metavar, help=text, rich_help_panel="Sources")


def build_region(
    sources: Annotated[
        list[str],
        typer.Argument(
            metavar="SOURCE...",
            help="Files, folders, URLs, tile templates or presets. Later ones fill holes.",
        ),
    ],
    out: Annotated[
        str | None, typer.Option(metavar="REGION.zarr", help="The region to write: a folder, or s3://...")
    ] = None,
    pipeline: Annotated[
        str | None, typer.Option(metavar="day|night|full|FILE", help="The layers to build; day by default.")
    ] = None,
    gsd: Annotated[
        float | None,
        typer.Option(metavar="METRES", help="Pixel size; by default the source's, 0.3 at least."),
    ] = None,
    dem: Annotated[
        str | None,
        typer.Option(
            metavar="FILE|copernicus|none", help="Terrain; by default copernicus for a preset, else none."
        ),
    ] = None,
    device: Annotated[Literal["auto", "cpu", "cuda"], typer.Option(help="Where the networks run.")] = "auto",
    weights: Annotated[
        list[Path] | None,
        typer.Option(metavar="PATH", help="A file or folder from `mapprep train`. Repeatable."),
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Only show area, tiles, download and size.")
    ] = False,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace a finished region.")] = False,
    grow: Annotated[bool, typer.Option("--grow", help="Add ground or layers to a finished region.")] = False,
    workers: Annotated[int | None, typer.Option(metavar="N", help="By default one for each core.")] = None,
    scheduler: Annotated[str | None, typer.Option(metavar="ADDRESS", help="Build on a Dask cluster.")] = None,
    area: Annotated[
        str | None, _area_option("FILE|W,S,E,N", "A flight plan, a vector file or a box.")
    ] = None,
    height: Annotated[float | None, _area_option("METRES", "Flight height; by default the plan's.")] = None,
    hfov: Annotated[
        float | None, _area_option("DEGREES", "The camera's field of view; 80 by default.")
    ] = None,
    margin: Annotated[float | None, _area_option("METRES", "By default 100 around a route, else 0.")] = None,
    route_only: RouteOnlyOption = False,
    date: Annotated[str | None, _source_option("WHEN", "2021, 2021-06 or 2019/2021.")] = None,
    layer: Annotated[str | None, _source_option("NAME", "The layer, collection or table to read.")] = None,
    crs: Annotated[
        str | None, _source_option("EPSG:CODE", "For files and control points without one.")
    ] = None,
    control_points: Annotated[
        Path | None, _source_option("FILE", "A table that places a plain picture.")
    ] = None,
    bands: Annotated[str | None, _source_option("R,G,B", "Band numbers from 1, or one for grey.")] = None,
    licence: Annotated[str | None, _source_option("TEXT", "The imagery's licence, to record.")] = None,
    attribution: Annotated[str | None, _source_option("TEXT", "The imagery's credit, to record.")] = None,
    accuracy: Annotated[
        float | None, _source_option("METRES", "Of its georeferencing; 5 if unknown.")
    ] = None,
    cache: Annotated[Path | None, _source_option("FOLDER", "Where downloads are kept.")] = None,
) -> None:
    """Build a reference map from imagery. If it is interrupted, the same command resumes it."""
    if out is None and not dry_run:
        raise UsageError("Name the region to write with --out, such as --out region.zarr.")

    from mapprep.area import AreaOptions
    from mapprep.build.estimate import estimate
    from mapprep.build.job import BuildRequest
    from mapprep.build.region import Manner, build
    from mapprep.cli.summary import estimate_rows, summary_rows
    from mapprep.onboard.store.reader import open_map
    from mapprep.sources import SourceOptions

    area_options = AreaOptions(AreaOptions.hfov_deg if hfov is None else hfov, height, margin, route_only)
    source_options = SourceOptions(
        crs=crs,
        control_points=control_points,
        bands=bands,
        date=date,
        layer=layer,
        licence=licence,
        attribution=attribution,
        accuracy_m=accuracy,
        cache_dir=cache,
    )
    request = BuildRequest(
        sources, area, pipeline, gsd, dem, device, weights or (), area_options, source_options
    )
    manner = Manner(overwrite, grow, workers, scheduler)
    if dry_run or out is None:
        with open_map(out) if grow and out else nullcontext() as grown:
            rows = list(estimate_rows(estimate(request, grown)))
        show("Dry run: no region was written.")
        show_rows(rows)
        return
    with progress_bars() as on_progress:
        built = build(request, out, manner, on_progress)
    kept = f", keeping {built.blocks_kept} blocks" if built.blocks_kept else ""
    resumed = f", resuming with {built.blocks_resumed} blocks done" if built.blocks_resumed else ""
    show(f"Built {out}{kept}{resumed}")
    show_rows([*summary_rows(built.metadata, built.size_bytes), *(("Note", note) for note in built.notes)])
