"""Which part may import what."""

import ast
import subprocess
import sys
from collections import Counter, defaultdict
from graphlib import TopologicalSorter
from itertools import accumulate
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
GDAL = {"osgeo", "rasterio", "pyogrio", "fiona"}


def imports(path):
    """The absolute name of everything that a file imports, anywhere in it, and whether it was written so."""
    package = path.relative_to(ROOT).parts[:-1]
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from ((alias.name, True) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = package[: max(0, len(package) - node.level + 1)] if node.level else ()
            yield ".".join([*base, *filter(None, [node.module])]), not node.level


def sources(part):
    return sorted((ROOT / "mapprep" / part).rglob("*.py"))


def test_onboard_imports_only_itself_and_relatively():
    found = [(path.name, *each) for path in sources("onboard") for each in imports(path)]
    forbidden = {"mapprep", "mapprep_onboard", "torch", "scipy", *GDAL}
    assert len(found) > 200
    assert [
        (file, name) for file, name, absolute in found if absolute and name.split(".")[0] in forbidden
    ] == []
    assert [
        (file, name)
        for file, name, absolute in found
        if not absolute and name.split(".")[:2] != ["mapprep", "onboard"]
    ] == []


@pytest.mark.parametrize("part", ["onboard/matching", "models", "training"])
def test_array_code_names_no_geospatial_library(part):
    found = {(path.name, name.split(".")[0]) for path in sources(part) for name, _ in imports(path)}
    assert {"numpy", "torch"} & {name for _, name in found}
    assert {(file, name) for file, name in found if name in {"zarr", "pyproj", *GDAL}} == set()


def test_array_code_imports_on_a_host_without_them():
    """The same rule for what it reaches through other modules."""
    modules = [
        ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
        for part in ("onboard/matching", "models", "training")
        for path in sources(part)
    ]
    hidden = f"import sys; sys.modules.update(dict.fromkeys({['zarr', 'pyproj', *GDAL]}))"
    subprocess.run([sys.executable, "-c", f"{hidden}; import {', '.join(modules)}"], cwd=ROOT, check=True)


@pytest.mark.parametrize(
    ("part", "layers"),
    [
        ("", "onboard recipes synthetic models training sources area build autopilot mission cli"),
        ("onboard", "errors drafts store frames matching navigation flight cli"),
        (
            "mission",
            "wording windows target outputs geotiff export packing package replay verification evaluation "
            "report placing mosaic",
        ),
    ],
)
def test_each_folder_uses_only_those_before_it(part, layers):
    folder, order = ROOT / "mapprep" / part, layers.split()
    package = ".".join(folder.relative_to(ROOT).parts)
    used = {
        (path.relative_to(folder).parts[0].removesuffix(".py"), name.removeprefix(package).split(".")[1])
        for path in sources(part)
        for name, _ in imports(path)
        if name.startswith(f"{package}.") and not (path.parent == folder and path.stem.startswith("__"))
    }
    assert len(used) > len(order)
    assert [pair for pair in used if order.index(pair[0]) < order.index(pair[1])] == []


def test_no_folder_imports_one_beside_it_that_imports_it_back():
    folders = {".".join(path.relative_to(ROOT).parts[:-1]) for path in sources("")}
    used = defaultdict(set)
    for path, name in ((one, name) for one in sources("") for name, _ in imports(one)):
        for own, other in zip(*map(enclosing, (".".join(path.relative_to(ROOT).parts), name)), strict=False):
            if own != other:
                used[own] |= {other} & folders if own in folders else set()
                break
    assert sum(map(len, used.values())) > 40
    TopologicalSorter(used).prepare()  # raises on a circle


def enclosing(name):
    return accumulate(name.split("."), "{}.{}".format)


def test_no_two_classes_have_one_name():
    """But for Camera: programs import both `mapprep.Camera` and `mapprep.synthetic.Camera`."""
    trees = (ast.parse(path.read_text(encoding="utf-8")) for path in sources(""))
    names = Counter(node.name for tree in trees for node in tree.body if isinstance(node, ast.ClassDef))
    assert [name for name, count in names.items() if count > 1] == ["Camera"]
