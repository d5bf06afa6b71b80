"""The shipped weights do their jobs, on pictures that they were not trained on."""

import cv2
import numpy as np
import pytest
import torch
from torch.nn import functional

from mapprep.models.dense import COARSE_CELL_PX, FINE_CELL_PX, DenseMatcher
from mapprep.models.envnet import EnvNetLite
from mapprep.models.layers import luminance
from mapprep.models.normalizer import Normalizer
from mapprep.models.super_resolution import SuperResolver, bicubic
from mapprep.models.weights import SHIPPED_FOLDER, load_network, read_description, sha256_of, weights_path
from mapprep.synthetic import as_thermal_frame
from mapprep.training.recipe import TRAINING_RECIPES
from mapprep.training.stages.normalizer import edge_shift_px
from mapprep.training.stages.super_resolution import psnr_db, reduced

KINDS = [DenseMatcher, Normalizer, SuperResolver, EnvNetLite]


def thermal_view(landscape):
    rgb = (255 * landscape[0].permute(1, 2, 0)).round().byte().numpy()
    return torch.tensor(as_thermal_frame(rgb, seed=0))[None, None] / 255


def share_found(frames, ground, side):
    """Of the patches of a frame, in either polarity, that correlate best with their own place."""
    starts = [
        (y, x)
        for y in range(0, ground.shape[2] - side + 1, side)
        for x in range(0, ground.shape[3] - side + 1, side)
    ]
    patches = torch.cat([frames[..., y : y + side, x : x + side] for y, x in starts])
    scores = functional.conv2d(ground, patches - patches.mean(dim=(2, 3), keepdim=True))[0]
    best = scores.unflatten(0, (len(starts), -1)).amax(dim=1).flatten(1).argmax(dim=1)
    places = np.column_stack(np.unravel_index(best.numpy(), scores.shape[1:]))
    return (np.abs(places - starts).max(axis=1) <= 1).mean()


def test_sizes():
    assert sum(path.stat().st_size for path in SHIPPED_FOLDER.iterdir()) < 25_000_000
    assert weights_path(EnvNetLite).stat().st_size < 5_600_000


@pytest.mark.parametrize("kind", KINDS)
def test_the_card_and_the_shipped_recipe_describe_these_weights(kind):
    path, recipe = weights_path(kind), TRAINING_RECIPES.read("shipped")
    card, history = path.with_suffix(".md").read_text(encoding="utf-8"), read_description(path).history
    stages = {stage.name: stage.model_dump(exclude={"name"}, exclude_unset=True) for stage in recipe.stages}
    assert sha256_of(path) in card
    assert all(credit in card for credit in recipe.credits)
    assert history
    assert [record.settings for record in history] == [stages[record.stage] for record in history]


def test_coarse_descriptors_find_thermal_patches(landscape):
    matcher, frame = load_network(DenseMatcher), thermal_view(landscape)
    frames = matcher.frame_branch(torch.cat([frame, 1 - frame]))
    assert share_found(frames, matcher.map_branch(landscape), 64 // COARSE_CELL_PX) > 0.75


def test_fine_features_find_thermal_patches(landscape):
    matcher, frame = load_network(DenseMatcher), thermal_view(landscape)[..., :160, :160]
    frames, ground = matcher.fine_frame(torch.cat([frame, 1 - frame])), matcher.fine_map(luminance(landscape))
    assert share_found(frames[0], ground[0][..., :80, :80], 40 // FINE_CELL_PX) > 0.6


def test_sensor_noise_is_more_uncertain_than_ground(landscape):
    branch = load_network(DenseMatcher).fine_frame
    noise = 0.5 + 0.01 * torch.randn(1, 1, 128, 128, generator=torch.Generator().manual_seed(0))
    assert branch(noise)[1].mean() > branch(luminance(landscape))[1].mean() + 0.2


def test_normalization_changes_the_look_and_moves_nothing(landscape):
    grey, normalized = luminance(landscape)[0, 0].numpy(), load_network(Normalizer)(landscape)[0, 0].numpy()
    assert np.abs(normalized - grey).mean() > 0.02
    for top, left in np.ndindex(2, 2):
        part = np.s_[160 * top : 160 * top + 160, 160 * left : 160 * left + 160]
        assert edge_shift_px(grey[part], normalized[part]) < 0.25


def test_the_measure_of_shift_sees_a_third_of_a_pixel(landscape):
    grey = luminance(landscape)[0, 0].numpy()
    shift = np.array([[1, 0, 0.35], [0, 1, 0]])
    moved = cv2.warpAffine(
        1 - grey, shift, grey.shape, flags=cv2.INTER_LANCZOS4, borderMode=cv2.BORDER_REFLECT
    )
    assert edge_shift_px(grey, moved) == pytest.approx(0.35, abs=0.09)


@pytest.mark.parametrize("scale", [2, 4])
def test_super_resolution_beats_bicubic(landscape, scale):
    sharp = luminance(landscape)
    small = reduced(sharp, scale)
    assert (
        psnr_db(load_network(SuperResolver)(small, scale), sharp)
        > psnr_db(bicubic(small, scale), sharp) + 0.3
    )


def test_envnet_finds_places_in_other_light(landscape):
    envnet, grey = load_network(EnvNetLite), luminance(landscape)
    dusk = 0.4 * functional.avg_pool2d(grey, 3, 1, 1) ** 2
    dusk += 0.003 * torch.randn(grey.shape, generator=torch.Generator().manual_seed(0))
    assert share_found(envnet(dusk), envnet(grey), 8) > 0.7


@pytest.mark.parametrize(
    ("kind", "run"),
    [
        (DenseMatcher, lambda network, rgb: network.map_branch(rgb)),
        (Normalizer, lambda network, rgb: network(rgb)),
        (SuperResolver, lambda network, rgb: network(luminance(rgb), 4)),
        (EnvNetLite, lambda network, rgb: network(luminance(rgb))),
    ],
)
def test_a_tile_with_its_halo_gives_what_the_whole_picture_gives(landscape, kind, run):
    network = load_network(kind)
    first, last, halo = 96, 128, network.halo_px
    whole = run(network, landscape[..., :224, :224])
    tile = run(network, landscape[..., first - halo : last + halo, first - halo : last + halo])
    start, end, margin = (px * whole.shape[2] // 224 for px in (first, last, halo))
    inner = tile[..., margin:-margin, margin:-margin]
    torch.testing.assert_close(inner, whole[..., start:end, start:end], atol=1e-4, rtol=0)
