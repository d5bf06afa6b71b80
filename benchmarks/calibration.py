"""Does calibration recover known faults, and does it lower the error of a second flight?

    python -m benchmarks.calibration

Everything is simulated: the map is a made-up landscape, put in the wrong place, and the frames show the same
landscape in another year.
"""

import tempfile
from dataclasses import replace
from pathlib import Path

from rasterio import Affine

import mapprep
from benchmarks.tables import progress
from mapprep.mission.evaluation.evaluating import evaluate
from mapprep.synthetic import Camera, Faults, cameras_along, generate_landscape, record_flight

OFFSET_EAST_M, OFFSET_NORTH_M = 7.0, -4.0
FAULTS = Faults(heading_bias_deg=5.0, tilt_pitch_deg=3.0, tilt_roll_deg=-2.0, footprint_scale=1.05)
FRAMES = 40
SURVEY_PX = [(200, 200), (1400, 200), (1400, 550), (200, 550), (200, 900), (1400, 900)]
CIRCUIT_PX = [(300, 950), (800, 250), (1350, 900), (300, 950)]


def main(folder: Path) -> None:
    # At a UTM zone's central meridian the grid's east and north are the true ones.
    mapped, flown = (generate_landscape(11, 800, 600, lon_deg=9.0, year=year) for year in (0, 1))
    misplaced = replace(
        mapped, transform=Affine.translation(OFFSET_EAST_M, OFFSET_NORTH_M) @ mapped.transform
    )
    misplaced.write(folder / "map.tif")
    region = mapprep.build_region(folder / "map.tif", folder / "region.zarr").path
    first, second = (
        record_flight(
            folder / name, flown, cameras_along(flown, line, FRAMES, Camera(0, 0, height_m)), FAULTS, seed
        )
        for seed, (name, line, height_m) in enumerate(
            (("survey", SURVEY_PX, 120), ("circuit", CIRCUIT_PX, 100))
        )
    )

    constants = evaluate(region, first).constants
    assert constants and constants.heading_bias_deg and constants.footprint_scale
    progress(f"From {constants.frames} fixes of the first flight:\n")
    progress("| Constant | True | Estimated | Saved |\n|---|---|---|---|")
    for name, truths, estimate in (
        ("Map offset east, north (m)", (OFFSET_EAST_M, OFFSET_NORTH_M), constants.map_offset_m),
        ("Heading bias (degrees)", (FAULTS.heading_bias_deg,), constants.heading_bias_deg),
        ("Tilt in pitch, roll (degrees)", (FAULTS.tilt_pitch_deg, FAULTS.tilt_roll_deg), constants.tilt_deg),
        ("Footprint scale", (FAULTS.footprint_scale,), constants.footprint_scale),
    ):
        found = (
            f"{value:.3f} ± {sigma:.3f}"
            for value, sigma in zip(estimate.values, estimate.sigmas, strict=True)
        )
        progress(f"| {name} | {', '.join(map(str, truths))} | {', '.join(found)} | {estimate.is_saved} |")

    for name, calibration in (("Without calibration", None), ("With it", constants.calibration)):
        metrics = evaluate(region, second, calibration=calibration).metrics
        assert metrics.errors and metrics.sigma
        print(
            f"- {name}: a median error of {metrics.errors.median_m:.1f} m, "
            f"and {metrics.sigma.within[2]:.0%} within three sigma."
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
