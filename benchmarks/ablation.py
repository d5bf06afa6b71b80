"""What each stage is worth: on the sites, on a map far coarser than its frames, and on low night flights.

    python -m benchmarks.ablation

Hints are trusted, which shortens the run and finds the same frames, since these sites' hints are right.
"""

import statistics
import tempfile
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from unittest.mock import patch

import numpy as np

import mapprep
from benchmarks import site_flights
from benchmarks.real_sites import DATA, on_map, read_shots, run, site_map
from mapprep.onboard.navigation.locator import Locator, Method
from mapprep.onboard.store.reader import StoredMap

THERMAL = ("thermal-day", "thermal-night")
DAYLIGHT = ("four-years-later", "town-flight")
COARSE_SITE, COARSE_GSD_M = "town-flight", 2.4
COARSE, FLIGHTS = f"{COARSE_SITE} at {COARSE_GSD_M} m", "night-100-warm"
COLUMNS = *THERMAL, *DAYLIGHT, COARSE, FLIGHTS


def _dense(descriptor: str, layer: str = "image") -> str:
    return f'[[dense]]\ndescriptor = "{descriptor}"\ninput = "{layer}"\n'


def _enlarged(layer: str) -> str:
    return f'[super_resolution]\nscale = 2\ninput = "{layer}"\n'


RAW = _dense("gradient") + _dense("learned")
NORMALIZED = _dense("gradient", "normalized") + _dense("learned", "normalized")
ON_NORMALIZED, ON_ENLARGED = 'normalize = true\nverify_on = "normalized"\n', 'polish_on = "super_resolved"\n'
RECIPES = {
    "raw": RAW,
    "gradient": _dense("gradient"),
    "learned": _dense("learned"),
    "normalized": ON_NORMALIZED + 'polish_on = "normalized"\n' + NORMALIZED,
    "enlarged": ON_ENLARGED + _enlarged("image") + RAW,
}


@dataclass(frozen=True)
class Row:
    title: str
    pipeline: str
    columns: tuple[str, ...] = (*THERMAL, COARSE, FLIGHTS)
    method: Method = "dense"
    weighs_uncertainty: bool = True
    enlarged_from: str | None = None  # the layer of the coarse map from which one twice as fine is built


ROWS = [
    Row("Both descriptors (`day`)", "raw", COLUMNS),
    Row("Hand-made descriptor alone", "gradient", COLUMNS),
    Row("Learned descriptor alone", "learned", COLUMNS),
    Row("Without uncertainty weighting", "raw", THERMAL, weighs_uncertainty=False),
    Row("With normalization", "normalized"),
    Row("With super-resolution", "enlarged"),
    Row("`full`, which has both", "full"),
    Row("Searched at half the pixel size, resampled", "raw", (COARSE,), enlarged_from="image"),
    Row("The same, super-resolved", "raw", (COARSE,), enlarged_from="super_resolved"),
    Row("LFE keypoints", "day", DAYLIGHT, "lfe"),
    Row("FIM-JFF keypoints", "day", DAYLIGHT, "fim-jff"),
]


class Table:
    def __init__(self, folder: Path, flights: Path) -> None:
        self._folder, self._flights, self._coarse = folder, flights, folder / "coarse.tif"
        for name, recipe in RECIPES.items():
            (folder / f"{name}.toml").write_text(recipe)
        mapprep.export(self._built(DATA / "sites" / COARSE_SITE / "map.tif", "gradient"), self._coarse)

    def cell(self, row: Row, column: str) -> str:
        if column not in row.columns:
            return ""
        if column == COARSE:
            with mapprep.open_map(self._coarse_region(row)) as stored:
                return _found(stored, COARSE_SITE, row)
        with site_map(
            "thermal-night" if column == FLIGHTS else column, self._pipeline(row.pipeline)
        ) as stored:
            if column != FLIGHTS:
                return _found(stored, column, row)
            score = site_flights.scored(stored.files.path, self._flights)
            return f"{score['found_share']:.2f} / {score['wrong']}"

    def _coarse_region(self, row: Row) -> Path:
        if row.enlarged_from is None:
            return self._built(self._coarse, row.pipeline)
        source = self._coarse
        if row.enlarged_from != "image":
            source = self._folder / "sharpened.tif"
            mapprep.export(self._built(self._coarse, "enlarged"), source, layer=row.enlarged_from)
        return self._built(source, row.pipeline, COARSE_GSD_M / 2)

    def _built(self, source: Path, recipe: str, gsd_m: float = COARSE_GSD_M) -> Path:
        region = Path(tempfile.mkdtemp(dir=self._folder), "region.zarr")
        return mapprep.build_region(source, region, pipeline=self._pipeline(recipe), gsd_m=gsd_m).path

    def _pipeline(self, recipe: str) -> str | Path:
        return self._folder / f"{recipe}.toml" if recipe in RECIPES else recipe


def _found(stored: StoredMap, site: str, row: Row) -> str:
    unweighted = patch("mapprep.onboard.matching.measure.patches.certainty_of", np.ones_like)
    with nullcontext() if row.weighs_uncertainty else unweighted:
        score = run(Locator(stored, row.method), on_map(read_shots(site)), trust_hints=True)
    errors_m = [one.error_m for one in score.outcomes if np.isfinite(one.error_m)]
    return f"{len(score.found)} / {len(score.wrong)}, {statistics.median(errors_m or [np.nan]):.1f} m"


def main() -> None:
    print(f"| Found / wrong, median error | {' | '.join(COLUMNS)} |\n|{'---|' * (1 + len(COLUMNS))}")
    with tempfile.TemporaryDirectory() as scratch, site_flights.made(FLIGHTS, seed=6) as flights:
        table = Table(Path(scratch), flights)
        for row in ROWS:
            print(f"| {row.title} | {' | '.join(table.cell(row, one) for one in COLUMNS)} |", flush=True)


if __name__ == "__main__":
    main()
