"""Measures every figure that is out of date, and writes docs/maintainers/figures.md.

    python -m benchmarks.figures [NAME...] [--list] [--page FILE]

figures.toml has each figure's method and commands. The page is written after each figure, so a run that was
stopped resumes. A figure whose data, simulator or GPU is absent is kept, with the commit that it describes.
"""

import argparse
import ast
import os
import platform
import re
import shlex
import subprocess
import sys
import tempfile
import threading
import tomllib
import zlib
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

from benchmarks.real_sites import DATA
from benchmarks.tables import progress

ROOT = Path(__file__).parents[1]
PAGE = ROOT / "docs/maintainers/figures.md"
RECIPE = Path(__file__).with_suffix(".toml")
PRODUCT = "mapprep", "pipelines"  # a change here outdates every figure
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
_SECTION = re.compile(r"<!-- (\S+) (\w+) -->\n\n(.*?)\n\nMeasured at (\w+) on ([^\n]+)\.\n", re.DOTALL)


@dataclass(frozen=True)
class Figure:
    name: str
    title: str
    method: str
    commands: list[str]  # after `python -m`; $SCRATCH is a folder that they share
    needs: list[str] = field(default_factory=list)  # environment variables that name a path
    timed: bool = False  # so it runs alone

    @property
    def digest(self) -> str:
        return f"{zlib.crc32(repr(self.commands).encode()):08x}"


@dataclass(frozen=True)
class Measurement:
    digest: str  # of the commands
    text: str
    commit: str
    machine: str


class Page:
    """It is also the record of what has been measured."""

    def __init__(self, path: Path, preface: str, figures: Sequence[Figure]) -> None:
        self._path, self._preface, self.figures, self._lock = path, preface, figures, threading.Lock()

    def read(self) -> dict[str, Measurement]:
        text = self._path.read_text(encoding="utf-8") if self._path.exists() else ""
        return {name: Measurement(*rest) for name, *rest in _SECTION.findall(text)}

    def update(self, **measured: Measurement) -> None:
        with self._lock:
            known = self.read() | measured
            sections = (_section(figure, known.get(figure.name)) for figure in self.figures)
            draft = self._path.with_suffix(".draft")
            draft.write_text("\n".join([self._preface, *sections]), encoding="utf-8")
            draft.replace(self._path)


def _section(figure: Figure, measured: Measurement | None) -> str:
    head = f"## {figure.title}\n\n{figure.method}\n"
    if measured is None:
        return head + "Not measured.\n"
    stamp = f"Measured at {measured.commit} on {measured.machine}."
    return f"{head}<!-- {figure.name} {measured.digest} -->\n\n{measured.text}\n\n{stamp}\n"


def read_page(path: Path = PAGE, recipe: Path = RECIPE) -> Page:
    described = tomllib.loads(recipe.read_text(encoding="utf-8"))
    preface = described.pop("preface")
    return Page(path, preface, [Figure(name, **keys) for name, keys in described.items()])


def _git(root: Path, *arguments: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run(["git", "-C", root, *arguments], capture_output=True, text=True, check=False)


def _sources(modules: Iterable[str], root: Path) -> set[Path]:
    """These benchmarks' files, with all that they import of other benchmarks and of the tests' stand-ins."""
    found, waiting = set[Path](), list(modules)
    while waiting:
        stem = root.joinpath(*waiting.pop().split("."))
        for path in {stem.with_suffix(".py"), stem / "__main__.py"} - found:
            if path.is_file():
                found.add(path)
                for node in ast.walk(ast.parse(path.read_bytes())):
                    if isinstance(node, ast.ImportFrom) and str(node.module).startswith(
                        ("benchmarks", "tests")
                    ):
                        waiting += [str(node.module), *(f"{node.module}.{one.name}" for one in node.names)]
    return found


def _is_as_at(commit: str, figure: Figure, root: Path) -> bool:
    sources = _sources((command.split()[0] for command in figure.commands), root)
    return _git(root, "diff", "--quiet", commit, "--", *PRODUCT, *map(str, sources)).returncode == 0


def status(figure: Figure, measured: Measurement | None, root: Path) -> str:
    if measured and measured.digest == figure.digest and _is_as_at(measured.commit, figure, root):
        return "current"
    paths = {"MAPPREP_DATA": str(DATA), "NVIDIA_GPU": "/dev/nvidia0"} | dict(os.environ)
    if absent := [name for name in figure.needs if not (name in paths and Path(paths[name]).exists())]:
        return f"kept, without {' and '.join(absent)}"
    return "due"


def _machine() -> str:
    described = Path("/proc/cpuinfo").read_text() if sys.platform == "linux" else ""
    model = re.search(r"model name\s*: (.+)", described)
    return f"{model[1] if model else platform.machine()}, {os.cpu_count()} cores"


def measure(figure: Figure, page: Page, root: Path) -> bool:
    """A benchmark that fails, as after a wrong fix, leaves the figure due."""
    progress(f"Measuring {figure.name}...")
    commit, texts = _git(root, "rev-parse", "--short", "HEAD").stdout.strip(), []
    with tempfile.TemporaryDirectory() as scratch:
        # Regions are built afresh, since ones that are lying about may be of other code.
        names = os.environ | {"SCRATCH": scratch, "MAPPREP_REGIONS": scratch}
        for command in figure.commands:
            words = [re.sub(r"\$(\w+)", lambda name: names[name[1]], one) for one in shlex.split(command)]
            done = subprocess.run(
                [sys.executable, "-m", *words],
                cwd=root,
                env=names if figure.timed else names | _ONE_THREAD,
                stdout=subprocess.PIPE,
                text=True,
                check=False,
            )
            if done.returncode:
                progress(f"{done.stdout}{figure.name} FAILED: {command}")
                return False
            texts.append(done.stdout.strip())
    if not _is_as_at(commit, figure, root):
        progress(f"{figure.name} is not recorded, since the code changed while it ran.")
        return False
    text = "\n\n".join(filter(None, texts))
    page.update(**{figure.name: Measurement(figure.digest, text, commit, _machine())})
    return True


def refresh(page: Page, names: Sequence[str] = (), root: Path = ROOT, jobs: int | None = None) -> bool:
    if _git(root, "status", "--porcelain", "--", *PRODUCT, "benchmarks/*.py").stdout:
        raise SystemExit("Commit the code first: each figure is marked with the commit that it describes.")
    page.update()
    known, chosen = page.read(), [one for one in page.figures if one.name in names or not names]
    due = [one for one in chosen if status(one, known.get(one.name), root) == "due"]
    passed = [measure(one, page, root) for one in due if one.timed]
    with ThreadPoolExecutor(jobs or os.cpu_count()) as pool:
        passed += pool.map(lambda one: measure(one, page, root), (one for one in due if not one.timed))
    return all(passed)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME")
    parser.add_argument("--list", action="store_true", help="only say which figures are due")
    parser.add_argument("--page", type=Path, default=PAGE)
    parser.add_argument("--jobs", type=int, help="figures measured at once, unless timed; one for each core")
    options = parser.parse_args()
    page = read_page(options.page)
    if unknown := set(options.names) - {one.name for one in page.figures}:
        parser.error(f"no such figure: {', '.join(sorted(unknown))}")
    has_passed = options.list or refresh(page, options.names, jobs=options.jobs)
    for figure in page.figures:
        print(f"{figure.name:16} {status(figure, page.read().get(figure.name), ROOT)}")
    raise SystemExit(not has_passed)


if __name__ == "__main__":
    main()
