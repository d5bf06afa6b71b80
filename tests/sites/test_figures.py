"""The command that writes the page of figures, on a repository and benchmarks of its own."""

import importlib.util
import subprocess

import pytest

from benchmarks.figures import read_page, refresh

RECIPE = """
preface = "# Figures\\n"
[first]
title = "First"
method = "It is counted."
commands = ["benchmarks.count first"]
[second]
title = "Second"
method = "It needs a simulator."
needs = ["SIMULATOR"]
timed = true
commands = ["benchmarks.count second"]
"""
COUNT = """
import os, sys
with open("runs", "a+") as runs:
    print(sys.argv[1], file=runs)
print("| a |\\n|---|\\n\\nvalue", VALUE)
sys.exit(sys.argv[1] == os.environ.get("FAILS"))
"""


@pytest.fixture
def project(tmp_path, monkeypatch):
    (tmp_path / "benchmarks").mkdir()
    (tmp_path / "benchmarks/__init__.py").touch()
    (tmp_path / "figures.toml").write_text(RECIPE)
    monkeypatch.setenv("SIMULATOR", str(tmp_path))
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    git(tmp_path, "init")
    commit(tmp_path, 1)
    return tmp_path


def git(root, *arguments):
    command = "git", "-C", root, "-c", "user.name=test", "-c", "user.email=test@example.org", *arguments
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()


def commit(root, value):
    (root / "benchmarks/count.py").write_text(COUNT.replace("VALUE", str(value)))
    git(root, "add", "benchmarks")
    git(root, "commit", "-m", "Count")
    return git(root, "rev-parse", "--short", "HEAD")


def refreshed(root):
    """Whether all passed, the benchmarks that ran, and each figure's value and commit."""
    (root / "runs").write_text("")
    has_passed = refresh(page := read_page(root / "figures.md", root / "figures.toml"), root=root)
    figures = {name: (int(one.text.split()[-1]), one.commit) for name, one in page.read().items()}
    return has_passed, sorted((root / "runs").read_text().split()), figures


def test_a_run_resumes_after_a_failure_and_then_has_nothing_to_do(project, monkeypatch):
    measured = 1, git(project, "rev-parse", "--short", "HEAD")
    monkeypatch.setenv("FAILS", "first")
    assert refreshed(project) == (False, ["first", "second"], {"second": measured})
    monkeypatch.delenv("FAILS")
    assert refreshed(project) == (True, ["first"], {"first": measured, "second": measured})
    assert refreshed(project)[1] == []


def test_new_code_is_measured_again_and_a_figure_without_its_simulator_keeps_its_commit(project, monkeypatch):
    old = refreshed(project)[2]["second"]
    monkeypatch.delenv("SIMULATOR")
    new = commit(project, 2)
    assert refreshed(project) == (True, ["first"], {"first": (2, new), "second": old})
    assert f"Measured at {old[1]}" in (project / "figures.md").read_text()


def test_a_figure_whose_command_has_changed_is_measured_again(project):
    refreshed(project)
    (project / "figures.toml").write_text(RECIPE.replace("count first", "count other"))
    assert refreshed(project)[1] == ["other"]


def test_only_what_a_benchmark_imports_outdates_it(project):
    for name, text in (
        ("count", "from benchmarks import used\n" + COUNT.replace("VALUE", "1")),
        ("used", ""),
        ("other", ""),
    ):
        (project / f"benchmarks/{name}.py").write_text(text)
    for name, runs in (("count", ["first", "second"]), ("other", []), ("used", ["first", "second"])):
        with (project / f"benchmarks/{name}.py").open("a") as file:
            file.write("# changed\n")
        git(project, "add", "benchmarks")
        git(project, "commit", "-m", "Change")
        assert refreshed(project)[1] == runs


def test_code_that_is_not_committed_is_not_measured(project):
    (project / "benchmarks/count.py").write_text("print(3)")
    with pytest.raises(SystemExit, match="Commit the code first"):
        refreshed(project)


def test_every_figure_of_the_manual_has_a_value_and_a_benchmark():
    page = read_page()
    assert set(page.read()) == {figure.name for figure in page.figures}
    for figure in page.figures:
        assert all(importlib.util.find_spec(command.split()[0]) for command in figure.commands)
