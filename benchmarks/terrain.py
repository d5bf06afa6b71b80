"""What terrain is worth: aerial frames over hills, located with and without it.

    python -m benchmarks.terrain [FOLDER]

FOLDER holds four frames with surveyed poses and a DEM (samples/terrain in MAPPREP_DATA). Each frame in turn
is located on a map made from the other three, which covers about half of it.
"""

import csv
import math
import os
import statistics
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import rasterio
from pyproj import Geod, Transformer
from rasterio import Affine
from rasterio.enums import Resampling
from scipy.spatial.transform import Rotation

import mapprep
from benchmarks.tables import progress
from mapprep.onboard.frames.attitude import Attitude
from mapprep.onboard.frames.frame import Hints
from mapprep.onboard.navigation.fix import Fix

FOCAL_MM, SENSOR_WIDTH_MM = 120.0, 92.16
SAMPLES_PER_DEM_PIXEL = 4  # 6 m, which is about a frame's own pixel


@dataclass(frozen=True)
class Photo:
    name: str
    rgb: np.ndarray
    position_m: np.ndarray  # east, north, up
    to_world: np.ndarray  # from right, down, forward


@dataclass(frozen=True)
class Ground:
    heights_m: np.ndarray
    transform: Affine
    crs: str


@dataclass(frozen=True)
class Trial:
    frame: str
    has_terrain: bool
    knows_tilt: bool
    error_m: float  # of the camera, horizontally; infinite without a fix
    outcome: str


def read_photos(folder: Path) -> list[Photo]:
    photos = []
    for row in csv.DictReader((folder / "ngi_xyz_opk.csv").read_text().splitlines()):
        with rasterio.open(folder / f"{row['filename']}.tif") as file:
            rgb = np.ascontiguousarray(np.moveaxis(file.read(), 0, -1))
        # The survey's camera axes are right, up and backward.
        turn = Rotation.from_euler("XYZ", [float(row[a]) for a in ("omega", "phi", "kappa")], degrees=True)
        position_m = np.array([float(row[axis]) for axis in "xyz"])
        photos.append(Photo(row["filename"], rgb, position_m, turn.as_matrix() * (1, -1, -1)))
    return photos


def read_ground(folder: Path) -> Ground:
    with rasterio.open(folder / "dem.tif") as file:
        shape = file.height * SAMPLES_PER_DEM_PIXEL, file.width * SAMPLES_PER_DEM_PIXEL
        heights_m = file.read(1, out_shape=shape, resampling=Resampling.cubic)
        transform = file.transform @ Affine.scale(1 / SAMPLES_PER_DEM_PIXEL)
    return Ground(heights_m, transform, (folder / "ngi_xyz_opk.prj").read_text())


def orthorectify(photo: Photo, ground: Ground, path: Path) -> Path:
    """Without regard to hidden ground, of which there is little from 5 km up."""
    rows, cols = np.indices(ground.heights_m.shape) + 0.5
    rays = (
        np.dstack([*ground.transform @ (cols, rows), ground.heights_m]) - photo.position_m
    ) @ photo.to_world
    height_px, width_px = photo.rgb.shape[:2]
    centre_px = (width_px - 1) / 2, (height_px - 1) / 2
    pixels = rays[..., :2] / rays[..., 2:] * (FOCAL_MM / SENSOR_WIDTH_MM * width_px) + centre_px
    seen = ((pixels >= 0) & (pixels <= (width_px - 1, height_px - 1))).all(axis=-1)
    rgb = cv2.remap(photo.rgb, pixels.astype(np.float32), None, cv2.INTER_CUBIC, None, cv2.BORDER_REPLICATE)
    with rasterio.open(
        path, "w", "GTiff", *seen.shape[::-1], 4, ground.crs, ground.transform, "uint8"
    ) as file:
        file.write(np.moveaxis(np.dstack([rgb, seen * np.uint8(255)]), -1, 0))
    return path


def hints_of(photo: Photo, ground: Ground, knows_tilt: bool) -> Hints:
    """No position. The height is above the mean ground, and the heading is from the survey's grid north."""
    attitude = Attitude.from_rotation(photo.to_world * [[1], [-1], [-1]])
    return Hints(
        height_m=float(photo.position_m[2] - np.nanmean(ground.heights_m)),
        heading_deg=attitude.heading_deg,
        pitch_deg=attitude.pitch_deg if knows_tilt else None,
        roll_deg=attitude.roll_deg if knows_tilt else None,
        hfov_deg=math.degrees(2 * math.atan(SENSOR_WIDTH_MM / 2 / FOCAL_MM)),
    )


def run_trials(folder: Path, scratch: Path, tilt_cases: tuple[bool, ...] = (False, True)) -> list[Trial]:
    photos, ground = read_photos(folder), read_ground(folder)
    orthos = {photo.name: orthorectify(photo, ground, scratch / f"{photo.name}.tif") for photo in photos}
    to_lon_lat = Transformer.from_crs(ground.crs, "EPSG:4326", always_xy=True).transform
    trials = []
    for photo in photos:
        others = [path for name, path in orthos.items() if name != photo.name]
        grey = cv2.cvtColor(photo.rgb, cv2.COLOR_RGB2GRAY)
        for has_terrain in (False, True):
            region = scratch / f"{photo.name}-{has_terrain}.zarr"
            mapprep.build_region(others, region, dem=folder / "dem.tif" if has_terrain else "none")
            with mapprep.open_map(region) as reference:
                locator = mapprep.Locator(reference)
                for knows_tilt in tilt_cases:
                    fix = locator.locate(grey, hints_of(photo, ground, knows_tilt))
                    if isinstance(fix, Fix):
                        lon_deg, lat_deg = to_lon_lat(*photo.position_m[:2])
                        error_m = Geod(ellps="WGS84").inv(lon_deg, lat_deg, fix.lon_deg, fix.lat_deg)[2]
                        outcome = f"{error_m:.1f} m off, sigma {fix.sigma_m:.1f} m, {fix.inliers} inliers"
                    else:
                        error_m, outcome = math.inf, fix.reason
                    trials.append(Trial(photo.name, has_terrain, knows_tilt, error_m, outcome))
    return trials


def errors_m(trials: list[Trial], has_terrain: bool, knows_tilt: bool) -> list[float]:
    """Of the fixes."""
    chosen = (one for one in trials if (one.has_terrain, one.knows_tilt) == (has_terrain, knows_tilt))
    return [one.error_m for one in chosen if math.isfinite(one.error_m)]


def main() -> None:
    default = Path(os.environ.get("MAPPREP_DATA", "../shared"), "samples/terrain")
    with tempfile.TemporaryDirectory() as scratch:
        trials = run_trials(Path(sys.argv[1]) if sys.argv[1:] else default, Path(scratch))
    for knows_tilt in (False, True):
        for has_terrain in (False, True):
            errors = errors_m(trials, has_terrain, knows_tilt)
            print(
                f"- Tilt {'known' if knows_tilt else 'unknown'}, {'terrain' if has_terrain else 'flat'}: "
                f"{len(errors)} fixes, median error {statistics.median(errors or [math.nan]):.1f} m."
            )
            for one in trials:
                if (one.has_terrain, one.knows_tilt) == (has_terrain, knows_tilt):
                    progress(f"  {one.frame}: {one.outcome}")


if __name__ == "__main__":
    main()
