"""Fresh environments, with their dependencies downloaded: the size of each, and whether it does its job.

Usage: python -m benchmarks.install [--onboard-only]
It needs a package index. --onboard-only leaves out mapprep itself, whose torch is a large download.
"""

import sys
import tempfile
from pathlib import Path

import mapprep
from tests.install.environments import ROOT, Environment, Job, git_url, run

MOST_ONBOARD_MB = 550
PINS = "--constraint", ROOT / "constraints.txt"
AARCH64 = [
    f"--platform=manylinux{tag}_aarch64" for tag in ("2014", *(f"_2_{minor}" for minor in range(17, 36)))
]


def main(onboard_only: bool) -> int:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        job, url, pip = Job(folder), git_url(folder / "repository"), (sys.executable, "-m", "pip")
        mapprep.package(mapprep.build_region(job.map, folder / "region.zarr").path, folder / "mission.zip")
        run(*pip, "wheel", "--no-deps", "-w", folder, folder / "repository", folder / "repository/packaging")
        wheel, onboard_wheel = next(folder.glob("mapprep-*.whl")), next(folder.glob("mapprep_onboard-*.whl"))
        forms = [
            ("mapprep-onboard", "wheel", onboard_wheel),
            ("mapprep-onboard", "git URL", f"{url}#subdirectory=packaging"),
        ]
        if not onboard_only:
            forms += [("mapprep", "wheel", wheel), ("mapprep", "git URL", url)]
        sizes_mb = [
            try_install(name, form, source, job, folder / "mission.zip") for name, form, source in forms
        ]
        only_wheels = "--dry-run", "--only-binary=:all:", "--target", folder / "aarch64"
        run(*pip, "install", *PINS, *AARCH64, *only_wheels, onboard_wheel)
        print("- Every dependency of mapprep-onboard has an aarch64 wheel for glibc 2.35 or older.")
    return 0 if max(sizes_mb[:2]) < MOST_ONBOARD_MB else 1


def try_install(name: str, form: str, source: Path | str, job: Job, package: Path) -> float:
    """The environment's size in MB."""
    with tempfile.TemporaryDirectory() as scratch:
        environment = Environment(Path(scratch))
        environment.pip("install", *PINS, source)
        if name == "mapprep":
            environment.run(ROOT / "examples/own_map.sh", job.map, job.table, ".")
        else:
            environment.run(name, "locate", package, job.table, "--out", "fixes.csv")
        job.check(environment.folder / "fixes.csv")
        size_mb = sum(path.lstat().st_size for path in environment.folder.rglob("*")) / 1e6
    print(f"- `{name}` from a {form}: {size_mb:.0f} MB.", flush=True)
    return size_mb


if __name__ == "__main__":
    sys.exit(main(bool(sys.argv[1:])) if sys.argv[1:] in ([], ["--onboard-only"]) else __doc__)
