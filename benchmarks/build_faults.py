"""Kill a build at random moments, kill a worker, fill the disk, start two at once: none may end wrong.

    python -m benchmarks.build_faults [--kills 20] [--pipeline FILE] [--small-disk FOLDER]

The builds are real processes, on a synthetic picture four blocks long. `--small-disk` is a folder on a disk
with under 100 MB free, which is then really filled; without it a limit on the size of files stands in.
"""

import argparse
import random
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import mapprep
from tests.build.servers import dask_cluster
from tests.rasters import NO_NETWORKS, texture, write_raster, write_recipe


class Trials:
    def __init__(self, folder: Path, pipeline: str | None) -> None:
        self._source = write_raster(folder / "ground.tif", texture(200, 4000))
        self._pipeline = pipeline or write_recipe(folder, NO_NETWORKS)
        build = self.start(folder / "clean.zarr")
        build.stderr.readline()
        began = time.monotonic()
        while build.poll() is None and not (folder / "clean.zarr").exists():
            time.sleep(0.01)
        self.working_s = time.monotonic() - began
        build.communicate()
        self._digest = mapprep.verify(folder / "clean.zarr").digest

    def start(self, out: Path, *options: str, prepare: Callable[[], None] | None = None) -> subprocess.Popen:
        command = [
            sys.executable,
            "-m",
            "mapprep",
            "build-region",
            self._source,
            "--pipeline",
            self._pipeline,
        ]
        pipes = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
        return subprocess.Popen([*command, "--out", out, *options], text=True, preexec_fn=prepare, **pipes)

    def state(self, out: Path) -> str:
        with suppress(mapprep.MapprepError):
            if (integrity := mapprep.verify(out)).ok:
                return "finished" if integrity.digest == self._digest else "WRONG"
        return "unfinished"

    def outcome(self, out: Path) -> str:
        """What a fault left, and what running the same command again makes of it."""
        left = self.state(out)
        if left != "finished" or Path(f"{out}.partial").exists():
            self.start(out).communicate()
        completes = self.state(out) == "finished" and not Path(f"{out}.partial").exists()
        shutil.rmtree(out, ignore_errors=True)
        return f"left {left}; " + ("the same manifest in the end" if completes else "WRONG in the end")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("--pipeline")
    parser.add_argument("--small-disk", type=Path)
    options, moments, outcomes = parser.parse_args(), random.Random(0), Counter()
    with tempfile.TemporaryDirectory() as scratch:
        trials, out = Trials(Path(scratch), options.pipeline), Path(scratch, "out.zarr")
        for _ in range(options.kills):
            build = trials.start(out)
            build.stderr.readline()  # the first stage has begun; before it nothing is written
            time.sleep(moments.uniform(0, trials.working_s))
            build.kill()
            build.communicate()
            outcomes["SIGKILL", trials.outcome(out)] += 1

        builds = [trials.start(out) for _ in range(2)]
        refused = sum("Error: " in build.communicate()[1] for build in builds)
        outcomes[f"Two at once, {refused} refused", trials.outcome(out)] += 1

        trials.start(out, "--workers", "4").communicate()
        outcomes["None, on four threads", trials.outcome(out)] += 1
        with dask_cluster(Path(scratch)) as (address, workers, _):
            build = trials.start(out, "--scheduler", address)
            next(line for line in build.stderr if line.startswith("Finding keypoints"))
            time.sleep(0.2)
            workers[0].kill()
            build.communicate()
        outcomes["One of two Dask workers killed", trials.outcome(out)] += 1

        if disk := options.small_disk:
            if (free_bytes := shutil.disk_usage(disk).free) > 100e6:
                sys.exit(f"{disk} has too much room to fill.")
            (filler := disk / "filler").write_bytes(bytes(free_bytes - 1_500_000))
            error = trials.start(out := disk / "out.zarr").communicate()[1]
            filler.unlink()
        else:
            error = trials.start(
                out, prepare=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (500_000,) * 2)
            ).communicate()[1]
        print(error.splitlines()[-1])
        outcomes["Full disk" if disk else "Limit on file size", trials.outcome(out)] += 1
    for (fault, outcome), count in outcomes.items():
        print(f"| {fault} | {count} | {outcome} |")
    sys.exit(any("WRONG" in outcome for _, outcome in outcomes))


if __name__ == "__main__":
    main()
