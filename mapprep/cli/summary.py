"""A map in a few lines, for `info` and for the end of a build."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from rich.filesize import decimal

from mapprep.mission.wording import SummaryRow
from mapprep.onboard.navigation.calibration import Calibration
from mapprep.onboard.navigation.cargo import package_calibration, package_camera
from mapprep.onboard.store.grid import TILE_HEIGHT_PX, TILE_WIDTH_PX, Grid
from mapprep.onboard.store.metadata import Layers, MapMetadata, SourceRecord

if TYPE_CHECKING:
    from mapprep.build.estimate import BuildEstimate
    from mapprep.onboard.store.reader import StoredMap

_SOURCES_SHOWN = 5
_FLAT = "none: the ground is taken to be flat"


def summary_rows(metadata: MapMetadata, size_bytes: int) -> Iterator[SummaryRow]:
    coverage, finest = metadata.coverage, metadata.grid_of_level(metadata.levels[0].number)
    yield "Area", _area_text(coverage.area_m2)
    yield "Coverage", _percent(coverage.share)
    for hole in coverage.largest_holes:
        yield (
            "Hole",
            f"{_area_text(hole.area_m2)} at latitude {hole.lat_deg:.5f}, longitude {hole.lon_deg:.5f}",
        )
    yield "Grid", _grid_text(finest, metadata.crs_code)
    levels = ", ".join(
        f"{level.tiles} at {metadata.grid_of_level(level.number).gsd_m:g} m" for level in metadata.levels
    )
    yield (
        "Tiles",
        f"{sum(level.tiles for level in metadata.levels)} of {TILE_WIDTH_PX} x {TILE_HEIGHT_PX} ({levels})",
    )
    yield "Size", decimal(size_bytes)
    yield "Pipeline", f"{metadata.provenance.recipe_name}: {', '.join(_layer_names(metadata.layers))}"
    if package := metadata.package:
        yield from (("Left out", what) for what in package.left_out)
        yield from (("Given up", what) for what in package.given_up)
    yield "Accuracy", f"georeferencing taken as good to {metadata.georeferencing_accuracy_m:g} m"
    yield from _source_rows(metadata.provenance.sources)
    if terrain := metadata.terrain:
        yield (
            "Terrain",
            f"heights for {_percent(terrain.known_share)}; vertical datum: {terrain.vertical_datum}",
        )
        yield from _source_rows(terrain.sources)
    else:
        yield "Terrain", _FLAT


def cargo_rows(stored: "StoredMap") -> Iterator[SummaryRow]:
    """What a map carries for a flight."""
    if camera := package_camera(stored):
        mount = camera.mount
        fixing = f"; pitch {mount.pitch_deg:g}, {'on a gimbal' if mount.gimbal else 'fixed'}" if mount else ""
        yield "Camera", f"{camera.name}, {camera.hfov_deg:g} degrees{fixing}"
    if stored.route_geojson() is not None:
        yield "Route", "carried; verify --own-route flies it"
    if package_calibration(stored) != Calibration():
        yield "Calibration", "carried, and applied to every fix"


def estimate_rows(estimate: "BuildEstimate") -> Iterator[SummaryRow]:
    download = estimate.download
    yield "Area", _area_text(estimate.area_m2)
    yield "Coverage", f"{_percent(estimate.reachable_m2 / estimate.area_m2)} at most"
    yield "Grid", _grid_text(estimate.grid, estimate.crs_code)
    yield "Tiles", f"{estimate.tiles} of {TILE_WIDTH_PX} x {TILE_HEIGHT_PX}"
    yield (
        "Download",
        f"about {decimal(download.size_bytes)} in {download.requests} requests"
        if download.requests
        else "nothing",
    )
    yield "Size", f"about {decimal(estimate.size_bytes)}"
    yield from _source_rows(estimate.sources)
    yield "Terrain", f"vertical datum: {estimate.vertical_datum}" if estimate.vertical_datum else _FLAT
    if estimate.terrain_sources:
        yield from _source_rows(estimate.terrain_sources)
    yield from (("Note", note) for note in estimate.notes)


def _source_rows(sources: Sequence[SourceRecord]) -> Iterator[SummaryRow]:
    for source in sources[:_SOURCES_SHOWN]:
        yield "Source", f"{source.name} ({source.date or 'date unknown'})"
    if len(sources) > _SOURCES_SHOWN:
        yield "Source", f"and {len(sources) - _SOURCES_SHOWN} more"
    yield "Licence", "; ".join(dict.fromkeys(source.licence or "not stated" for source in sources))
    for attribution in dict.fromkeys(source.attribution for source in sources if source.attribution):
        yield "Credit", attribution
    for source in sources:
        if fit := source.control_fit:
            residuals = ", ".join(f"{residual:.2f}" for residual in fit.residuals_m)
            yield (
                "Fit",
                f"{source.name}: RMS {fit.rms_m:.2f} m; residuals of the control points {residuals} m",
            )
    for note in dict.fromkeys(note for source in sources for note in source.notes):
        yield "Note", note


def _area_text(area_m2: float) -> str:
    return f"{area_m2 / 1e6:,.2f} km²" if area_m2 >= 1e5 else f"{area_m2:,.0f} m²"


def _percent(share: float) -> str:
    """Rounded down, so that a map with holes does not read as complete."""
    return f"{int(share * 1000 + 0.01) / 10:g} %"


def _grid_text(grid: Grid, crs_code: str) -> str:
    return f"{grid.width_px} x {grid.height_px} pixels of {grid.gsd_m:g} m, {crs_code}"


def _layer_names(layers: Layers) -> Iterator[str]:
    yield "colour image" if layers.colour else "grey image"
    if layers.normalized:
        yield "normalized"
    if layers.super_resolved:
        yield f"super-resolved x{layers.super_resolved.scale}"
    yield from (f"{layer.name} descriptors" for layer in layers.dense)
    if layers.keypoints:
        yield "LFE + EnvNet-Lite keypoints" if layers.keypoints.envnet_channels else "LFE keypoints"
