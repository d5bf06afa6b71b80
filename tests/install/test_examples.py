"""The demo and the Python example. The other examples are run by test_distributions.py."""

import runpy
import sys

import pytest
from PIL import Image

from tests.install.environments import ROOT, Job


@pytest.fixture
def example(monkeypatch):
    def run(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        runpy.run_path(str(ROOT / "examples" / name), run_name="__main__")

    return run


def test_the_demo_does_the_main_job_and_says_that_it_is_synthetic(example, tmp_path, capfd):
    with pytest.raises(SystemExit) as ended:
        example("demo.py", tmp_path / "demo")
    printed = capfd.readouterr().out
    assert ended.value.code == 0, printed
    assert "SYNTHETIC" in printed and "; 0 wrong fixes" in printed and "Low thermal flight" in printed
    with Image.open(tmp_path / "demo/frames-on-map.jpg") as picture:
        assert picture.size == (1200, 900)


def test_the_demo_leaves_a_folder_of_other_files_alone(example, tmp_path):
    (tmp_path / "frames.csv").write_text("mine")
    with pytest.raises(SystemExit, match="holds other files"):
        example("demo.py", tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_the_python_example(example, tmp_path, capfd):
    job = Job(tmp_path)
    example("own_map.py", job.map, job.table, tmp_path / "out")
    assert capfd.readouterr().out.count("sigma") == 3
    job.check(tmp_path / "out/fixes.csv")
