"""Found, wrong, error and honesty of sigma on the real sites, with default options.

    python -m benchmarks.sites [SITE...] [--xfeat] [--pipeline NAME] [--method NAME] [--crop METRES]

`--crop` keeps the middle of each frame, as a lower flight would see it.
"""

import argparse
import statistics
from dataclasses import replace

from benchmarks.real_sites import (
    DATA,
    PIPELINES,
    TRUTH_SIGMAS_M,
    on_map,
    read_shots,
    run_site,
    site_map,
    xfeat,
)
from benchmarks.tables import print_header, print_row


def measure(site: str, options: argparse.Namespace) -> int:
    """Prints the site's row. Returns the number of wrong fixes."""
    shots = read_shots(site)
    if options.crop:
        shots = [shot.cropped(options.crop / shot.width_m) for shot in shots]
    shots = [replace(shot, hints=replace(shot.hints, **dict.fromkeys(options.without))) for shot in shots]
    with site_map(site, options.pipeline) as stored:
        score = run_site(stored, shots, options.method, options.trust_hints)
    errors = sigma = baseline = ""
    if score.found:
        errors = f"{score.median_error_m:.1f}, {max(one.error_m for one in score.found):.1f}"
        sigma = f"{statistics.median(score.sigmas_m):.1f}"
    if options.xfeat and shots[0].hints.heading_deg is not None:  # which the baseline needs
        baseline = "{found}, {wrong}".format(**xfeat(DATA / "sites" / site))
    found, within = (
        f"{len(score.found)}/{len(on_map(shots))}",
        score.within_three_sigma(TRUTH_SIGMAS_M.get(site, 0)),
    )
    print_row(site, found, len(score.wrong), errors, sigma, within, baseline)
    return len(score.wrong)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sites", nargs="*", default=list(PIPELINES))
    parser.add_argument("--xfeat", action="store_true", help="run the baseline on the whole frames too")
    parser.add_argument("--pipeline")
    parser.add_argument("--method", default="dense")
    parser.add_argument("--crop", type=float)
    parser.add_argument("--without", action="append", default=[], choices=["heading_deg", "height_m"])
    parser.add_argument("--trust-hints", action="store_true", help="try no other heading or height")
    options = parser.parse_args()
    print_header(
        "Site",
        "Found",
        "Wrong",
        "Median, worst error (m)",
        "Median sigma (m)",
        "Within 3 sigma",
        "XFeat found, wrong",
    )
    raise SystemExit(sum(measure(site, options) for site in options.sites) > 0)


if __name__ == "__main__":
    main()
