"""What flies must compute what described the map."""

import numpy as np
import pytest
import torch

from mapprep.models.dense import DenseMatcher
from mapprep.models.envnet import EnvNetLite
from mapprep.models.export import export_dense, export_envnet
from mapprep.models.layers import luminance
from mapprep.models.weights import load_network
from mapprep.onboard.matching.networks import OnnxNetwork


@pytest.fixture(scope="module")
def exported():
    matcher, envnet = load_network(DenseMatcher), load_network(EnvNetLite)
    originals = {
        "dense_frame": matcher.frame_branch,
        "fine_frame": matcher.fine_frame,
        "fine_map": matcher.fine_map,
        "envnet": envnet,
    }
    return originals, export_dense(matcher) | export_envnet(envnet)


@pytest.mark.parametrize("name", ["dense_frame", "fine_frame", "fine_map", "envnet"])
def test_onnx_gives_what_torch_gives_at_any_size(exported, landscape, name):
    originals, files = exported
    onboard, grey = OnnxNetwork(files[name]), luminance(landscape)
    for picture in (
        grey[..., :16, :16],
        grey[..., :208, :96],
        grey[..., :64, :272],
        torch.ones(1, 1, 32, 32),
    ):
        wanted = originals[name](picture)
        wanted = wanted if isinstance(wanted, tuple) else (wanted,)
        for got, expected in zip(onboard(picture[0, 0].contiguous().numpy()), wanted, strict=True):
            np.testing.assert_allclose(got, expected[0].numpy(), atol=1e-3)


def test_the_same_weights_export_to_the_same_bytes(exported):
    assert export_envnet(load_network(EnvNetLite))["envnet"] == exported[1]["envnet"]


def test_the_frame_side_takes_a_small_part_of_a_mission_package(exported):
    flown = [model for name, model in exported[1].items() if name != "envnet"]  # it goes with keypoints only
    assert sum(map(len, flown)) < 1_500_000
