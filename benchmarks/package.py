"""What a package weighs and what it loses against its region: by default, and at its smallest.

python -m benchmarks.package [SITE...]     # four-years-later by default
"""

import re
import sys
import tempfile
from pathlib import Path

import mapprep
from benchmarks.real_sites import Score, read_shots, run, site_map
from benchmarks.tables import print_header, print_row, progress


def smallest_size(region: Path, out: Path) -> str:
    try:
        mapprep.package(region, out, max_size=0)
    except mapprep.MapprepError as refusal:
        return re.search(r"needs (\S+MB)", str(refusal))[1]
    raise AssertionError("a package of no bytes")


def measure(site: str, out: Path) -> None:
    shots = read_shots(site)
    with site_map(site) as region:
        area_km2, reference = (
            region.metadata.coverage.covered_m2 / 1e6,
            run(mapprep.Locator(region), shots, True),
        )

        def report(name: str, size_bytes: int, score: Score, given_up: str) -> None:
            lost = len({one.shot.name for one in reference.found} - {one.shot.name for one in score.found})
            sizes = f"{size_bytes / 1e6 / area_km2:.1f}"
            fixes = f"{len(score.found)} | {lost} | {len(score.wrong)} | {score.median_error_m:.2f}"
            print_row(name, sizes, fixes)
            progress(given_up)

        report(site, region.files.manifest.total_bytes, reference, "")
        for max_size in (None, smallest_size(region.files.path, out)):
            packaged = mapprep.package(region.files.path, out, max_size=max_size)
            given_up = "; ".join(packaged.metadata.package.given_up)
            if given_up or max_size is None:
                with mapprep.open_map(out) as stored:
                    score = run(mapprep.Locator(stored), shots, trust_hints=True)
                report(
                    f"--max-size {max_size}" if max_size else "package", packaged.size_bytes, score, given_up
                )


if __name__ == "__main__":
    print_header("Map", "MB per km²", "Found", "Lost", "Wrong", "Median error (m)")
    with tempfile.TemporaryDirectory() as scratch:
        for name in sys.argv[1:] or ["four-years-later"]:
            measure(name, Path(scratch, "mission.zip"))
