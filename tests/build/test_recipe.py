import pytest

from mapprep import UsageError
from mapprep.build.recipe import BUILD_RECIPES
from tests.rasters import GRADIENT_ONLY, NO_NETWORKS, write_recipe


def test_the_defaults_store_only_what_is_matched_on_and_full_has_every_stage():
    day, night, full = (BUILD_RECIPES.read(name) for name in ("day", "night", "full"))
    assert day == night and not (day.normalize or day.super_resolution or day.keypoints)
    assert full.normalize and full.keypoints.envnet
    assert {layer.input for layer in full.dense} == {full.verify_on} == {"normalized"}
    assert (full.polish_on, full.super_resolution.scale) == ("super_resolved", 4)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "dense: Field required"),
        ("[[dense]\n", "not valid TOML.*line 1"),
        (GRADIENT_ONLY + "inptu = 1", r"dense\.1\.inptu: unknown key"),
        ('[[dense]]\ndescriptor = "sift"', "'gradient' or 'learned'"),
        ('[dense]\ndescriptor = "gradient"', r"write it as \[\[dense\]\]"),
        (GRADIENT_ONLY * 2, "twice"),
        (GRADIENT_ONLY + 'input = "normalized"', "needs `normalize = true`"),
        ('polish_on = "super_resolved"\n' + GRADIENT_ONLY, r"needs a \[super_resolution\]"),
        (GRADIENT_ONLY + "[super_resolution]\nscale = 3", "scale: Input should be 2 or 4"),
        (GRADIENT_ONLY + "[keypoints]\nmax_per_tile = 0", "max_per_tile"),
    ],
)
def test_a_bad_recipe_is_explained(tmp_path, text, message):
    with pytest.raises(UsageError, match=f"recipe.toml.*{message}"):
        BUILD_RECIPES.read(write_recipe(tmp_path, text))


def test_a_recipe_saved_on_windows_is_the_same_recipe(tmp_path):
    saved = tmp_path / "windows.toml"
    saved.write_text(NO_NETWORKS, encoding="utf-8-sig", newline="\r\n")
    assert BUILD_RECIPES.read(saved) == BUILD_RECIPES.read(write_recipe(tmp_path, NO_NETWORKS))


def test_an_unknown_name_lists_the_shipped_ones():
    with pytest.raises(UsageError, match="day, night, full"):
        BUILD_RECIPES.read("nigth")
