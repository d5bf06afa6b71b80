"""The whole of `mapprep mosaic`."""

import math
import re
import statistics
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import shapely

from mapprep.mission.geotiff import write_geotiff
from mapprep.mission.mosaic.adjusting import equally_exposed, evened, refined
from mapprep.mission.mosaic.canvas import TILE_PX, Canvas
from mapprep.mission.mosaic.laying import Lay, Overhead, is_in_colour, lays_of, pixels_of, seen_from_above
from mapprep.mission.mosaic.pairs import write_pairs
from mapprep.mission.mosaic.shelf import Shelf, shelf_in
from mapprep.mission.mosaic.ties import TIE_WIDTH_PX, Ties, pairs_among, ties_between
from mapprep.mission.replay.dispute import in_the_light_of
from mapprep.mission.replay.replaying import Replay, ReplayOptions, open_replay
from mapprep.mission.target import check_target
from mapprep.onboard.drafts import check_writable
from mapprep.onboard.errors import MapprepError, UsageError
from mapprep.onboard.frames import FrameDefaults, FrameLoader
from mapprep.onboard.frames.camera import Camera
from mapprep.onboard.navigation.calibration import Calibration
from mapprep.onboard.navigation.fixes_table import LocatedFrame
from mapprep.onboard.navigation.locating import Paths
from mapprep.onboard.navigation.locator import Method
from mapprep.onboard.navigation.navigator import Navigator
from mapprep.onboard.store.grid import Grid, Window
from mapprep.onboard.store.integrity import OnProgress, ignore_progress
from mapprep.onboard.store.metadata import Hole
from mapprep.sources.records import ACCURACY_TAG

USUAL_WIDTH_PX, MOST_WIDTH_PX = 1280, 4096  # of a frame in the mosaic

_LEAST_WIDTH_PX = 16
_LEAST_GAP_FRAMES = 0.002  # of a frame's area


@dataclass(frozen=True)
class FlightMosaic:
    path: Path
    grid: Grid
    located: list[LocatedFrame]
    laid: int  # how many frames are in it
    tied: int  # and how many of those were matched with another
    covered_m2: float
    gaps: tuple[Hole, ...]  # missed ground with the flight all around it, the largest first
    accuracy_m: float  # one standard deviation, with the map's own error
    pairs: int
    notes: tuple[str, ...]


def mosaic(
    map_path: Path | str,
    frame_paths: Paths,
    out: Path | str,
    *,
    gsd_m: float | None = None,
    pairs: Path | str | None = None,
    overwrite: bool = False,
    method: Method = "dense",
    camera: Camera | None = None,
    calibration: Calibration | None = None,
    defaults: FrameDefaults | None = None,
    takeoff_elevation_m: float | None = None,
    autopilot_log: Path | str | None = None,
    log_offset_s: float | None = None,
    on_progress: OnProgress = ignore_progress,
) -> FlightMosaic:
    """Locate a flight as `locate` does, and write its frames as one Cloud Optimized GeoTIFF."""
    out, pairs = Path(out), None if pairs is None else Path(pairs)
    _check(map_path, out, gsd_m, pairs, overwrite)
    options = ReplayOptions(
        method=method,
        camera=camera,
        calibration=calibration,
        defaults=defaults,
        takeoff_elevation_m=takeoff_elevation_m,
        autopilot_log=autopilot_log,
        log_offset_s=log_offset_s,
    )
    with open_replay(map_path, frame_paths, options, on_progress) as replay:
        if out.resolve() in {frame.path.resolve() for frame in replay.frames}:
            raise UsageError(f"{out} is one of the frames. Choose another --out.")
        if pairs and pairs.resolve() in {frame.path.parent.resolve() for frame in replay.frames}:
            raise UsageError(f"{pairs} holds the frames. Give --pairs a folder of its own.")
        located, navigator = replay.locate(causal=False), replay.navigator
        located = in_the_light_of(disputes := replay.disputes(located), located)
        notes = [*replay.notes, *(f"Disputed: {one}" for one in disputes)]
        if not (lays := lays_of(located)):
            raise MapprepError(
                "No frame got a fix, so there is nothing to lay. `mapprep locate --report` says why."
            )
        width_m = statistics.median(lay.width_m for lay in lays)
        asked_m, gsd_m = gsd_m, _checked_gsd_m(gsd_m or _own_gsd_m(lays[len(lays) // 2], width_m), lays)
        if asked_m not in (None, gsd_m):
            notes.append(
                f"A frame must span {_LEAST_WIDTH_PX} to {MOST_WIDTH_PX} pixels, so --gsd is {gsd_m:g}."
            )
        out.parent.mkdir(parents=True, exist_ok=True)
        in_colour = not (navigator.camera and navigator.camera.thermal) and is_in_colour(lays)
        if pairs and in_colour:
            raise UsageError("--pairs is for a thermal flight, and these frames are in colour.")
        with shelf_in(out.parent) as shelf:
            ties = _ties(replay, lays, width_m / TIE_WIDTH_PX, in_colour, shelf)
        lays = refined((equally_exposed if in_colour else evened)(lays, ties), ties)
        # Averaging frames removes some of their errors, but not those that they share.
        accuracy_m = math.sqrt(statistics.fmean(lay.fix.accuracy_m**2 for lay in lays))
        with shelf_in(out.parent) as shelf:
            canvas = Canvas(shelf, 3 if in_colour else 1)
            for view in _views(replay, lays, gsd_m, in_colour, "Painting"):
                canvas.paint(view)
            window = canvas.finish()
            grid = _write(out, canvas, window, gsd_m, accuracy_m, navigator, on_progress)
        corner_m = np.array([window.col, window.row]) * gsd_m
        for old in _pairs_in(pairs, out):
            old.unlink()
        count = write_pairs(out, corner_m, navigator.map, width_m, pairs) if pairs else 0
        tied = len({number for one in ties for number in one.frames})
        coverage = _coverage(lays, navigator, _LEAST_GAP_FRAMES * width_m**2)
        return FlightMosaic(out, grid, located, len(lays), tied, *coverage, accuracy_m, count, tuple(notes))


def _check(map_path: Path | str, out: Path, gsd_m: float | None, pairs: Path | None, overwrite: bool) -> None:
    if gsd_m is not None and not 0 < gsd_m < math.inf:
        raise UsageError(f"--gsd must be a positive number of metres, not {gsd_m}.")
    if out.suffix.lower() not in (".tif", ".tiff"):
        raise UsageError(f"A mosaic is a GeoTIFF. End --out in .tif, not {out.name}.")
    check_target(map_path, out, overwrite)
    check_writable(out)
    if pairs:
        check_target(map_path, pairs / out.name, True)
        check_writable(pairs / out.name)
    if _pairs_in(pairs, out) and not overwrite:
        raise MapprepError(
            f"{pairs} has pairs named for {out.stem} already. Add --overwrite, or choose another --out."
        )


def _pairs_in(folder: Path | None, out: Path) -> list[Path]:
    named = re.compile(rf"{re.escape(out.stem)}-\d{{5}}(\.thermal)?\.png")
    return [path for path in folder.glob("*.png") if named.fullmatch(path.name)] if folder else []


def _own_gsd_m(lay: Lay, width_m: float) -> float:
    with closing(FrameLoader()) as loader:
        own_px = loader.load(lay.frame).shape[1] * lay.fix.content.width
    return float(f"{width_m / min(own_px, USUAL_WIDTH_PX):.2g}")


def _checked_gsd_m(gsd_m: float, lays: Sequence[Lay]) -> float:
    least_m, most_m = (
        max(lay.width_m for lay in lays) / MOST_WIDTH_PX,
        max(lay.width_m for lay in lays) / _LEAST_WIDTH_PX,
    )
    return min(max(gsd_m, float(f"{least_m:.2g}")), float(f"{most_m:.2g}"))


def _views(
    replay: Replay, lays: Sequence[Lay], gsd_m: float, in_colour: bool, activity: str
) -> Iterator[Overhead]:
    terrain = replay.navigator.locator.terrain
    with closing(FrameLoader()) as loader:
        for done, lay in enumerate(lays, 1):
            yield seen_from_above(lay, pixels_of(loader, lay, gsd_m, in_colour), terrain, gsd_m)
            replay.on_progress(activity, done, len(lays))


def _ties(
    replay: Replay, lays: Sequence[Lay], gsd_m: float, in_colour: bool, shelf: Shelf[int]
) -> list[Ties]:
    windows = []
    for number, view in enumerate(_views(replay, lays, gsd_m, in_colour, "Rectifying")):
        shelf[number] = np.dstack([view.values.mean(axis=2), view.weights > 0])
        windows.append(view.window)

    def overhead(number: int) -> Overhead:
        stored = shelf[number]
        return Overhead(windows[number], gsd_m, stored[..., :1], stored[..., 1])

    ties, pairs = [], list(pairs_among(lays))
    for done, (first, second) in enumerate(pairs, 1):
        ties.append(ties_between((first, second), overhead(first), overhead(second)))
        replay.on_progress("Matching neighbours", done, len(pairs))
    return [one for one in ties if one]


def _write(
    out: Path,
    canvas: Canvas,
    window: Window,
    gsd_m: float,
    accuracy_m: float,
    navigator: Navigator,
    on_progress: OnProgress,
) -> Grid:
    plane = navigator.locator.plane
    grid = replace(plane.grid, gsd_m=gsd_m).cut(window)
    if offset := navigator.calibration.map_offset:  # the frames were laid where the map shows their ground
        measured_at = offset.lon_deg, offset.lat_deg
        east_m, south_m = plane.from_lon_lat(offset.moved(*measured_at, -1)) - plane.from_lon_lat(measured_at)
        grid = replace(grid, west_m=grid.west_m + east_m, north_m=grid.north_m - south_m)

    def tiles() -> Iterator[tuple[Window, np.ndarray]]:
        for done, (tile, bands) in enumerate(canvas.tiles(), 1):
            yield replace(tile, row=tile.row - window.row, col=tile.col - window.col), bands
            on_progress("Writing", done, len(canvas))

    tags = {ACCURACY_TAG: f"{math.ceil(accuracy_m * 100) / 100}"}
    write_geotiff(out, grid, navigator.map.metadata.crs_code, tiles(), (TILE_PX, TILE_PX), tags, as_cog=True)
    return grid


def _coverage(
    lays: Sequence[Lay], navigator: Navigator, least_gap_m2: float
) -> tuple[float, tuple[Hole, ...]]:
    covered = shapely.union_all([shapely.MultiPoint(lay.outline_m).convex_hull for lay in lays])
    gaps = [
        shapely.Polygon(ring).difference(covered)
        for part in shapely.get_parts(covered)
        for ring in part.interiors
    ]
    holes = []
    for gap in sorted((gap for gap in gaps if gap.area > least_gap_m2), key=lambda gap: -gap.area):
        lon_deg, lat_deg = navigator.locator.plane.to_lon_lat(np.array(gap.representative_point().coords[0]))
        holes.append(Hole(lat_deg=lat_deg, lon_deg=lon_deg, area_m2=gap.area))
    return covered.area, tuple(holes)
