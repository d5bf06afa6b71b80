"""What normalization and super-resolution are worth where the map is far coarser than the frames.

    python -m benchmarks.coarse_maps [SITE...]

Each site's map is reduced first, so every variant starts from the same coarse picture.
"""

import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import mapprep
from benchmarks.ablation import DAYLIGHT, RECIPES, cell
from benchmarks.real_sites import DATA, on_map, read_shots, run

GSDS_M = 1.2, 2.4


def variants(site: str, gsd_m: float, folder: Path) -> Iterator[tuple[str, Path]]:
    def built(source: Path, recipe: str, at_m: float) -> Path:
        (pipeline := folder / "recipe.toml").write_text(RECIPES[recipe])
        region = Path(tempfile.mkdtemp(dir=folder), "region.zarr")
        return mapprep.build_region(source, region, pipeline=pipeline, gsd_m=at_m).path

    coarse, sharpened = folder / "coarse.tif", folder / "sharpened.tif"
    mapprep.export(built(DATA / "sites" / site / "map.tif", "gradient", gsd_m), coarse)
    yield "As it is", built(coarse, "raw", gsd_m)
    yield "Normalized", built(coarse, "normalized", gsd_m)
    yield "Measured on super-resolution", (enlarged := built(coarse, "enlarged", gsd_m))
    yield "Searched at half the pixel size, resampled", built(coarse, "raw", gsd_m / 2)
    mapprep.export(enlarged, sharpened, layer="super_resolved")
    yield "Searched at half the pixel size, super-resolved", built(sharpened, "raw", gsd_m / 2)


def main() -> None:
    for site in sys.argv[1:] or DAYLIGHT:
        shots = on_map(read_shots(site))
        for gsd_m in GSDS_M:
            with tempfile.TemporaryDirectory() as scratch:
                for name, region in variants(site, gsd_m, Path(scratch)):
                    with mapprep.open_map(region) as stored:
                        score = run(mapprep.Locator(stored), shots, trust_hints=True)
                    print(f"| {site}, {gsd_m} m | {name} | {cell(score)} |", flush=True)


if __name__ == "__main__":
    main()
