"""`mapprep train` on a user's folder, for a few steps."""

import shutil

import numpy as np
import pytest
import torch
from filelock import FileLock
from typer.testing import CliRunner

import mapprep
from mapprep.cli.app import app
from mapprep.models.dense import DenseMatcher
from mapprep.models.export import export_dense
from mapprep.models.super_resolution import SuperResolver
from mapprep.models.weights import SHIPPED_FOLDER, load_network, read_description, weights_path
from mapprep.onboard.errors import MapprepError, UsageError
from mapprep.training import train as training
from mapprep.training.recipe import TRAINING_RECIPES, TrainingRecipe
from mapprep.training.stages.dense import DenseStage
from mapprep.training.stages.stage import Validation
from mapprep.training.workspace import TrainingFolder

BRIEF = {"steps": 2, "batch": 2, "validate_every": 2, "validation_samples": 4}
SMALL = {"super_resolution": {"width": 8, "growth": 4}}


def brief(name):
    recipe = TRAINING_RECIPES.read(name)
    return recipe.model_copy(update={"stages": [stage.model_copy(update=BRIEF) for stage in recipe.stages]})


def enlarging(**changes):
    """The cheapest stage, to exercise the loop with."""
    stage = {"name": "sharpen", "kind": "super_resolution", "learning_rate": 0.003, "perceptual_weight": 0}
    return TrainingRecipe(architecture=SMALL, stages=[stage | BRIEF | changes])


def validating_as(monkeypatch, kind, errors):
    errors = iter(errors)
    monkeypatch.setattr(kind, "validate", lambda _: Validation(next(errors), {}))


def history(path):
    return [(record.stage, record.steps) for record in read_description(path).history]


def test_every_kind_of_stage_fine_tunes_the_shipped_weights(data, tmp_path, offline_resnet):
    recipe = brief("fine-tune-thermal")
    recipe.stages.append(brief("fine-tune").stages[-1])
    reports = []
    written = training.train(recipe, data, tmp_path, report=reports.append)
    assert [path.name for path in written] == sorted(p.name for p in SHIPPED_FOLDER.glob("*.safetensors"))
    assert all(path.with_suffix(".md").is_file() for path in written)
    ends = [report for report in reports if report.step == 2]
    assert {stage.kind for stage in recipe.stages} == set(training.STAGES)
    assert [report.stage for report in ends] == [stage.name for stage in recipe.stages]
    assert all(np.isfinite([report.loss, *report.measured.values()]).all() for report in ends)


def test_a_region_is_built_with_fine_tuned_weights(data, tmp_path, monkeypatch):
    validating_as(monkeypatch, DenseStage, [2.0, 1.0])
    (tuned,) = training.train(brief("fine-tune"), data, tmp_path / "tuned", only=["dense"])
    assert history(tuned) == [*history(weights_path(DenseMatcher)), ("dense", 2)]
    (recipe := tmp_path / "learned.toml").write_text('[[dense]]\ndescriptor = "learned"\n')
    region = mapprep.build_region(
        data / "farm.tif", tmp_path / "farm.zarr", pipeline=recipe, weights=tuned.parent
    )
    stored = next(region.path.rglob("dense_frame.onnx")).read_bytes()
    assert stored == export_dense(load_network(DenseMatcher, tuned))["dense_frame"]
    assert stored != export_dense(load_network(DenseMatcher))["dense_frame"]


def test_the_dense_matcher_learns_from_nothing(data, tmp_path):
    stage = {"name": "dense", "kind": "dense", "steps": 60, "learning_rate": 0.004, "thermal_share": 0}
    small = {"dense": {"width": 32, "fine_width": 8}}
    recipe, reports = TrainingRecipe(architecture=small, stages=[BRIEF | stage | {"validate_every": 60}]), []
    training.train(recipe, data, tmp_path, report=reports.append)
    losses = [report.loss for report in reports[:-1]]
    assert np.mean(losses[-15:]) < np.mean(losses[:5]) - 0.3


def test_an_interrupted_run_resumes_and_a_finished_one_does_nothing(data, tmp_path):
    recipe, steps = enlarging(steps=6), []

    def interrupt(progress):
        if progress.step == 3:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        training.train(recipe, data, tmp_path, report=interrupt)
    for _ in range(2):
        training.train(recipe, data, tmp_path, report=lambda progress: steps.append(progress.step))
    assert steps == [3, 4, 5, 6]
    optimizers = torch.load(tmp_path / "checkpoints/sharpen.pt")["optimizers"]
    assert optimizers[0]["state"][0]["step"] == 6


def test_the_same_seed_gives_the_same_weights(data, tmp_path):
    first, second = (
        load_network(SuperResolver, *training.train(enlarging(), data, tmp_path / name)) for name in "ab"
    )
    torch.testing.assert_close(first.state_dict(), second.state_dict(), atol=0, rtol=0)


def test_a_stage_stops_early_and_keeps_its_best_weights(data, tmp_path, monkeypatch):
    validating_as(monkeypatch, training.SuperResolutionStage, [3.0, 1.0, 2.0, 1.5])
    reports = []
    (path,) = training.train(enlarging(steps=100, patience=2), data, tmp_path, report=reports.append)
    assert reports[-1].step == 8
    assert history(path) == [("sharpen", 4)]


def test_fine_tuning_that_does_harm_leaves_the_weights_as_they_were(data, tmp_path, monkeypatch):
    validating_as(monkeypatch, training.SuperResolutionStage, [1.0, 2.0])
    recipe = enlarging().model_copy(update={"start_from_shipped": True, "architecture": {}})
    (path,) = training.train(recipe, data, tmp_path)
    assert path.read_bytes() == weights_path(SuperResolver).read_bytes()


def test_a_folder_is_not_resumed_with_other_settings_or_pictures(data, tmp_path, ground):
    training.train(enlarging(), data, tmp_path / "out")
    with pytest.raises(UsageError, match="other settings or pictures"):
        training.train(enlarging(steps=4), data, tmp_path / "out")
    more = shutil.copytree(data, tmp_path / "more")
    ground.write(more / "pairs/lane.tif")
    ground.write(more / "pairs/lane.thermal.tif")
    with pytest.raises(UsageError, match="other settings or pictures"):
        training.train(enlarging(), more, tmp_path / "out")
    (tmp_path / "out/checkpoints/sharpen.pt").write_bytes(b"cut")
    with pytest.raises(MapprepError, match="damaged"):
        training.train(enlarging(), data, tmp_path / "out")


def test_another_date_of_a_place_counts_as_other_pictures(data, tmp_path, ground):
    training.train(enlarging(), data, tmp_path / "out")
    more = shutil.copytree(data, tmp_path / "more")
    ground.write(more / "farm_2024.tif")
    (more / "farm.tif").rename(more / "farm_2022.tif")
    with pytest.raises(UsageError, match="other settings or pictures"):
        training.train(enlarging(), more, tmp_path / "out")


def test_what_cannot_work_is_refused_before_any_training(data, tmp_path):
    out, daylight = (
        tmp_path / "out",
        shutil.copytree(data, tmp_path / "day", ignore=lambda *_: ["thermal", "pairs"]),
    )
    with pytest.raises(UsageError, match="needs thermal frames"):
        training.train(TRAINING_RECIPES.read("fine-tune-thermal"), daylight, out)
    with pytest.raises(UsageError, match="share to farms"):
        training.train(enlarging(shares={"farms": 1}), data, out)
    with pytest.raises(UsageError, match="no stage dense"):
        training.train(enlarging(), data, out, only=["dense"])
    assert not out.exists()
    with FileLock(out / ".lock"), pytest.raises(MapprepError, match="Another"):
        training.train(enlarging(), data, out)


def test_the_paper_recipe_has_the_papers_generator(tmp_path):
    resolver = TrainingFolder(tmp_path, TRAINING_RECIPES.read("paper")).network(SuperResolver)
    block = resolver.trunk[22].blocks[0]
    shapes = [(layer.in_channels, layer.out_channels) for layer in (*block.growing, block.closing)]
    assert shapes == [(64, 32), (96, 32), (128, 32), (160, 32), (192, 64)]
    assert resolver(torch.rand(1, 1, 8, 8), 4).shape == (1, 1, 32, 32)


def test_the_shipped_recipes_are_valid():
    assert set(TRAINING_RECIPES.shipped) == {"fine-tune", "fine-tune-thermal", "paper", "shipped"}
    assert all(TRAINING_RECIPES.read(name).stages for name in TRAINING_RECIPES.shipped)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("stages = [", "not valid TOML"),
        ("", "stages: Field required"),
        ("[[stages]]\nstep = 1", "stages.1.step: unknown key"),
    ],
)
def test_a_wrong_recipe_is_refused_with_its_cause(tmp_path, text, cause):
    (tmp_path / "own.toml").write_text(text)
    with pytest.raises(UsageError, match=cause):
        TRAINING_RECIPES.read(str(tmp_path / "own.toml"))


def test_the_command_reports_progress_and_lists_the_weights(data, tmp_path):
    stage = enlarging().stages[0].model_dump(exclude_unset=True)
    lines = ["[[stages]]", *(f"{key} = {value!r}" for key, value in stage.items())]
    (recipe := tmp_path / "own.toml").write_text("\r\n".join(lines), encoding="utf-8-sig")
    result = CliRunner().invoke(app, ["train", str(recipe), "--data", str(data), "--out", str(tmp_path)])
    assert result.stdout == f"{tmp_path / 'super_resolution.safetensors'}\n"
    assert "PSNR over bicubic" in result.stderr


def test_the_dense_matcher_is_measured_on_ground_that_is_held_back_whole(data, tmp_path):
    recipe, reports = brief("fine-tune").model_copy(update={"hold_back": ["farm.*"]}), []
    training.train(recipe, data, tmp_path, only=["dense"], report=reports.append)
    assert (
        0
        < reports[0].measured["on unseen kinds of ground: localization error, px (lost frames count 8)"]
        <= 8
    )
