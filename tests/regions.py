"""A small region without networks, and the command line, as fixtures."""

import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

import mapprep
from mapprep.cli.app import main
from tests.rasters import NO_NETWORKS, texture, write_raster, write_recipe


@dataclass(frozen=True)
class Built:
    source: Path
    recipe: Path
    region: Path
    rgb: np.ndarray  # zero in holes
    valid: np.ndarray


@pytest.fixture(scope="session")
def built(tmp_path_factory):
    """Two blocks wide, of odd size, with a small hole and one that takes the whole of tile (0, 2)."""
    folder = tmp_path_factory.mktemp("built")
    rgb, valid = texture(301, 1403), np.ones((301, 1403), bool)
    valid[:256, 640:960] = valid[101:140, 1261:1300] = False
    source, recipe = write_raster(folder / "ground.tif", rgb, valid=valid), write_recipe(folder, NO_NETWORKS)
    region = mapprep.build_region(source, folder / "region.zarr", pipeline=recipe).path
    return Built(source, recipe, region, rgb * valid[..., None], valid)


@pytest.fixture
def region(built, tmp_path):
    """A copy to tamper with."""
    return Path(shutil.copytree(built.region, tmp_path / "region.zarr"))


@pytest.fixture
def run(monkeypatch, capsys):
    """Run the command in this process: exit status, standard output, standard error."""

    def run_command(*arguments):
        monkeypatch.setattr(sys, "argv", ["mapprep", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, *capsys.readouterr()

    return run_command
