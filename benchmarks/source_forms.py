"""One map, saved again or served in every form, must give the same fixes as the clean file.

    python -m benchmarks.source_forms [--pixels-only] [FORM...]

The site is sites/four-years-later in MAPPREP_DATA. Services are real HTTP servers on loopback. A form passes
if it finds as many frames as the clean file to within two, none wrongly, and each within 0.5 m of the clean
file's fix. Only frames on the map are located, with their hints trusted.
`--pixels-only` compares the warped pixels and locates nothing.
"""

import argparse
import json
import math
import shutil
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

import mapprep
from benchmarks.real_sites import DATA, Score, on_map, read_shots, run
from mapprep.onboard.navigation.fix import Fix
from tests.sources.forms import FORMS, Clean, Form, open_form
from tests.sources.pictures import compare
from tests.sources.server import Server

SITE = "four-years-later"
COUNT_WITHIN = 2
POSITION_WITHIN_M = 0.5


def compare_pixels(form: Form, clean: Clean, folder: Path) -> str:
    pixels = open_form(form, clean, folder / "cache", clean.grid).read(form.placed(clean, clean.grid))
    shift_px, correlation = compare(pixels.rgb, pixels.valid, clean.rgb)
    shift_m = shift_px * clean.grid.gsd_m
    return f"{pixels.valid.mean():7.2%} valid, shifted {shift_m:.3f} m, correlation {correlation:.3f}"


def build(form: Form, clean: Clean, folder: Path) -> dict[str, object]:
    """The hashes of the region's arrays and networks. A service gets the map's box and pixel size."""
    mapprep.build_region(
        form.specs,
        folder / "region.zarr",
        area=",".join(map(str, clean.area.bounds)) if form.is_service else None,
        gsd_m=clean.grid.gsd_m if form.is_service else None,
        source_options=replace(form.options, cache_dir=folder / "cache"),
    )
    files = json.loads((folder / "region.zarr/manifest.json").read_bytes())["files"]
    return {name: entry for name, entry in files.items() if "/" in name}


def locate(folder: Path, shift_deg: float = 0) -> Score:
    with mapprep.open_map(folder / "region.zarr") as stored:
        outcomes = run(mapprep.Locator(stored), on_map(read_shots(SITE)), trust_hints=True).outcomes
    return Score(
        [
            replace(one, result=replace(one.result, lon_deg=one.result.lon_deg - shift_deg))
            if isinstance(one.result, Fix)
            else one
            for one in outcomes
        ]
    )


def judge(score: Score, clean: Score) -> tuple[bool, str]:
    fixes, expected = ({one.shot.name: one.miss_m for one in each.found} for each in (score, clean))
    moved_m = np.array(
        [math.dist(fixes[name], expected[name]) for name in fixes.keys() & expected] or [np.inf]
    )
    wrong, far = len(score.wrong), int((moved_m > POSITION_WITHIN_M).sum())
    return abs(len(fixes) - len(expected)) <= COUNT_WITHIN and not wrong and not far, (
        f"{len(fixes)} fixes, {wrong} wrong, moved by a median {np.median(moved_m):.2f} m, "
        f"at most {moved_m.max():.2f} m ({far} beyond {POSITION_WITHIN_M} m)"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("forms", nargs="*", metavar="FORM", help=", ".join(FORMS))
    parser.add_argument("--pixels-only", action="store_true")
    arguments = parser.parse_args()
    site, names = DATA / "sites" / SITE, arguments.forms or list(FORMS)
    clean, failed = Clean.read(site / "map.tif"), []
    with tempfile.TemporaryDirectory() as scratch, Server(clean) as server:
        if not arguments.pixels_only:
            clean_hashes = build(Form([site / "map.tif"]), clean, Path(scratch))
            expected = locate(Path(scratch))
            failed += ["clean file"] if expected.wrong else []
            print(f"{'clean file':24} {expected}", flush=True)
        for name in names:
            (folder := Path(scratch, name, "files")).mkdir(parents=True)
            form = FORMS[name](clean, folder, server)
            if arguments.pixels_only:
                result = compare_pixels(form, clean, folder.parent)
            elif build(form, clean, folder.parent) == clean_hashes:
                result = "the same arrays as the clean file's region, byte for byte"
            else:
                shift_deg = clean.antimeridian_shift_deg if form.at_antimeridian else 0
                passes, result = judge(locate(folder.parent, shift_deg), expected)
                failed += [] if passes else [name]
            print(f"{name:24} {result}", flush=True)
            shutil.rmtree(folder.parent)
    sys.exit(f"{len(failed)} of {len(names)} forms differ: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main()
