"""What each stage is worth: one table, in Markdown.

    python -m benchmarks.ablation

Hints are trusted, which shortens the run and finds the same frames, since these sites' hints are right.
"""

import statistics
import tempfile
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from unittest.mock import patch

import numpy as np

from benchmarks.real_sites import Score, Shot, on_map, read_shots, run, site_map
from mapprep.onboard.matching.decide import Match
from mapprep.onboard.navigation.fix import Fix
from mapprep.onboard.navigation.locator import Locator, Method

THERMAL = ("thermal-day", "thermal-night")
DAYLIGHT = ("four-years-later", "town-flight")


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
    "both": ON_NORMALIZED + ON_ENLARGED + _enlarged("normalized") + NORMALIZED,
}


@dataclass(frozen=True)
class Row:
    title: str
    pipeline: str
    sites: tuple[str, ...] = THERMAL
    method: Method = "dense"
    weighs_uncertainty: bool = True


ROWS = [
    Row("Raw map, both descriptors (`day`)", "raw", THERMAL + DAYLIGHT),
    Row("Hand-made descriptor alone", "gradient", THERMAL + DAYLIGHT),
    Row("Learned descriptor alone", "learned", THERMAL + DAYLIGHT),
    Row("Without uncertainty weighting", "raw", (*THERMAL, "four-years-later"), weighs_uncertainty=False),
    Row("With normalization", "normalized"),
    Row("With super-resolution", "enlarged"),
    Row("With both", "both"),
    Row("`full`", "full"),
    Row("LFE keypoints", "day", DAYLIGHT, "lfe"),
    Row("FIM-JFF keypoints", "day", DAYLIGHT, "fim-jff"),
]


def at_centroid(locator: Locator, score: Score) -> Score:
    """FIM-JFF's own answer: the mean place of the matched keypoints."""

    def moved(shot: Shot, fix: Fix) -> Fix:
        match = locator.match(shot.grey, shot.hints, trust_hints=True)
        assert isinstance(match, Match)
        keypoints = match.measurement.candidate.keypoints or match.placement.matches
        lon_deg, lat_deg = locator.plane.to_lon_lat(keypoints.target.mean(axis=0))
        return replace(fix, lon_deg=lon_deg, lat_deg=lat_deg)

    return Score(
        [
            replace(one, result=moved(one.shot, one.result)) if isinstance(one.result, Fix) else one
            for one in score.outcomes
        ]
    )


def cell(score: Score) -> str:
    errors_m = [one.error_m for one in score.outcomes if np.isfinite(one.error_m)]
    return f"{len(score.found)} / {len(score.wrong)}, {statistics.median(errors_m or [np.nan]):.2f} m"


def lines(row: Row, pipeline: str | Path) -> Iterator[str]:
    cells, centroids = dict.fromkeys(THERMAL + DAYLIGHT, ""), dict.fromkeys(THERMAL + DAYLIGHT, "")
    unweighted = patch("mapprep.onboard.matching.measure.patches.certainty_of", np.ones_like)
    for site in row.sites:
        with site_map(site, pipeline) as stored, nullcontext() if row.weighs_uncertainty else unweighted:
            locator = Locator(stored, row.method)
            score = run(locator, on_map(read_shots(site)), trust_hints=True)
            cells[site] = cell(score)
            if row.method == "fim-jff":
                centroids[site] = cell(at_centroid(locator, score))
    yield f"| {row.title} | {' | '.join(cells.values())} |"
    if row.method == "fim-jff":
        yield f"| The same, at the keypoints' centroid | {' | '.join(centroids.values())} |"


def main() -> None:
    print(f"| Found / wrong, median error | {' | '.join(THERMAL + DAYLIGHT)} |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        for name, recipe in RECIPES.items():
            Path(scratch, f"{name}.toml").write_text(recipe)
        for row in ROWS:
            pipeline = Path(scratch, f"{row.pipeline}.toml") if row.pipeline in RECIPES else row.pipeline
            print(*lines(row, pipeline), sep="\n", flush=True)


if __name__ == "__main__":
    main()
