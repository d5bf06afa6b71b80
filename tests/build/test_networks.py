"""Networks in a build. They are small and untrained here: these are tests of the plumbing."""

from unittest.mock import Mock

import cv2
import numpy as np
import onnxruntime
import pytest
import torch

import mapprep
from mapprep.build import inference, networks
from mapprep.build.inference import Engine
from mapprep.models import device
from mapprep.models.dense import DenseArchitecture, DenseMatcher
from mapprep.models.envnet import EnvNetArchitecture, EnvNetLite
from mapprep.models.normalizer import Normalizer, NormalizerArchitecture
from mapprep.models.super_resolution import SuperResolver, SuperResolverArchitecture
from mapprep.models.weights import save_network, sha256_of
from mapprep.onboard.store.descriptors import envnet
from mapprep.onboard.store.grid import Window, tile_window
from tests.rasters import digest, texture, write_raster, write_recipe

DAY = '[[dense]]\ndescriptor = "learned"\n[keypoints]\nmax_per_tile = 200\nenvnet = true\n'
NIGHT = "normalize = true\n" + DAY + '[super_resolution]\nscale = 2\ninput = "normalized"\n'
SHAPE = 160, 1440  # across the seams of tiles, crops and blocks
INNER = Window(64, 64, 32, 1312)  # out of reach of the picture's edge, which a build fills and torch pads


@pytest.fixture(scope="module")
def own(tmp_path_factory):
    """A folder as `mapprep train` leaves it, and its networks."""
    folder = tmp_path_factory.mktemp("weights")
    torch.manual_seed(0)
    made = [
        DenseMatcher(DenseArchitecture(channels=6, width=8, fine_width=8)),
        EnvNetLite(EnvNetArchitecture(channels=8, width=8)),
        Normalizer(NormalizerArchitecture(width=8, blocks=1)),
        SuperResolver(SuperResolverArchitecture(width=8, growth=4)),
    ]
    for network in made:
        save_network(network.eval().requires_grad_(False), folder / f"{network.name}.safetensors")
    return folder, {network.name: network for network in made}


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    return write_raster(tmp_path_factory.mktemp("source") / "ground.tif", texture(*SHAPE))


@pytest.fixture(scope="module")
def night(own, source):
    recipe = write_recipe(source.parent, NIGHT)
    built = mapprep.build_region(
        source, source.parent / "night.zarr", pipeline=recipe, weights=own[0], workers=3
    )
    with mapprep.open_map(built.path) as stored:
        yield stored


def whole(forward, pixels):
    picture = torch.from_numpy(np.atleast_3d(pixels)).permute(2, 0, 1)[None] / 255
    return forward(picture)[0].numpy()


def inner(values, scale):
    return values[..., *INNER.scaled(scale).slices_in(Window(0, 0, *SHAPE))]


def test_tiled_descriptors_equal_the_whole_images(own, night):
    expected = inner(whole(own[1]["dense"].map_branch, texture(*SHAPE)), 1 / 4)
    assert expected.std() > 5 / 127
    assert np.abs(night.levels[0].read_dense("learned", INNER.scaled(1 / 4)) - expected).max() < 0.501 / 127


def test_tiled_pictures_equal_the_whole_images(own, night):
    level = night.levels[0]
    expected = 255 * inner(whole(own[1]["normalizer"], texture(*SHAPE))[0], 1)
    assert np.abs(level.read_grey(INNER, "normalized") - expected).max() < 0.501
    normalized = level.read_grey(level.grid.window, "normalized")
    expected = 255 * inner(whole(lambda grey: own[1]["super_resolution"](grey, 2), normalized)[0], 2)
    assert np.abs(level.read_grey(INNER.scaled(2), "super_resolved") - expected).max() < 0.501
    assert level.grid_of("super_resolved").bounds_m == pytest.approx(level.grid.bounds_m, abs=1e-6, rel=0)


def test_keypoints_are_fused_with_the_features_at_their_place(own, night):
    features = whole(own[1]["envnet"], cv2.cvtColor(texture(*SHAPE), cv2.COLOR_RGB2GRAY))
    found = night.levels[0].read_keypoints(INNER)
    inside = (np.abs(found.xy_px - (720, 80)) < (656, 16)).all(axis=1)
    expected = envnet.fuse(found.lfe, envnet.sample_features(features, found.xy_px))
    assert inside.sum() > 50 and found.fused.shape[1] == 128 + 8
    assert np.abs(found.fused - expected)[inside].max() < 0.07  # half a step of int8, standardized

    pooled = night.levels[0].read_global_descriptors()
    assert pooled.shape == (8, 1, 5)
    cells = features[:, :, tile_window(0, 3).scaled(1 / 4).slices_in(Window(0, 0, 0, 0))[1]]
    assert pooled[:, 0, 3] == pytest.approx(
        envnet.global_descriptor(cells, np.ones(cells.shape[1:], bool)), abs=0.01
    )


def test_the_map_carries_the_networks_that_described_it(own, night):
    folder, made = own
    assert night.metadata.provenance.model_sha256 == {
        name: sha256_of(folder / f"{name}.safetensors") for name in made
    }
    grey = texture(64, 96)[..., 0]
    for name, network in (("dense_frame", made["dense"].frame_branch), ("envnet", made["envnet"])):
        session = onnxruntime.InferenceSession(night.network(name), providers=["CPUExecutionProvider"])
        (output,) = session.run(None, {"grey": grey[None, None] / np.float32(255)})
        assert np.allclose(output[0], whole(network, grey), atol=1e-3)


def test_adding_night_computes_only_its_layers(own, source, night, tmp_path, monkeypatch):
    out, options = tmp_path / "region.zarr", {"weights": own[0], "workers": 1}
    mapprep.build_region(source, out, pipeline=write_recipe(tmp_path, DAY), **options)
    used, run = set(), Engine.run
    monkeypatch.setattr(Engine, "run", lambda self, name, *rest: used.add(name) or run(self, name, *rest))
    monkeypatch.delattr(mapprep.sources.Mosaic, "read")
    mapprep.build_region(source, out, pipeline=write_recipe(tmp_path, NIGHT), grow=True, **options)
    assert used == {"normalizer", "super_resolution"}
    assert digest(out) == night.files.manifest.digest

    # Growing keeps the recipe, and other weights make only their own layer anew.
    used.clear()
    save_network(DenseMatcher(own[1]["dense"].architecture), other := tmp_path / "other.safetensors")
    weights = [other, *(path for path in own[0].iterdir() if path.stem != "dense")]
    grown = mapprep.build_region(source, out, grow=True, weights=weights)
    assert used == {"dense"} and grown.metadata.layers == night.metadata.layers
    assert "other dense weights" in grown.notes[0]


def test_a_package_takes_only_the_pictures_that_are_matched_on(night, tmp_path):
    packaged = mapprep.package(night.files.path, tmp_path / "mission.zip")
    layers = packaged.metadata.layers
    assert not (layers.normalized or layers.super_resolved or layers.keypoints)
    with mapprep.open_map(packaged.path) as stored:
        assert stored.network("dense_frame") == night.network("dense_frame")
        assert stored.network("envnet") is None and stored.levels[0].read_global_descriptors() is None
    packaged = mapprep.package(night.files.path, tmp_path / "mission.zip", keep=["global_descriptors"])
    with mapprep.open_map(packaged.path) as stored:
        assert np.array_equal(
            stored.levels[0].read_global_descriptors(), night.levels[0].read_global_descriptors()
        )


def test_networks_are_loaded_once_and_only_if_they_are_the_builds(own):
    weights = networks.find_weights(["dense"], [own[0]])
    assert networks.loaded(weights, "cpu") is networks.loaded(weights, "cpu")
    with pytest.raises(mapprep.MapprepError, match="not the file that this build began with"):
        networks.loaded((networks.Weights("dense", weights[0].path, "0" * 64),), "cpu")


def test_weights_that_would_not_be_used_are_refused(own, source, tmp_path):
    unused = own[0] / "normalizer.safetensors"
    for recipe, weights, message in ((DAY, [unused], "no weights for"), (DAY, [own[0]] * 2, "second time")):
        with pytest.raises(mapprep.UsageError, match=message):
            mapprep.build_region(
                source, tmp_path / "out", pipeline=write_recipe(tmp_path, recipe), weights=weights
            )


def test_a_missing_gpu_is_named(own, source, tmp_path, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(mapprep.MapprepError, match="no CUDA device"):
        mapprep.build_region(
            source, tmp_path / "out", pipeline=write_recipe(tmp_path, DAY), weights=own[0], device="cuda"
        )
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch, "ones", Mock(side_effect=RuntimeError("no kernel image is available")))
    monkeypatch.setattr(device, "_kernel_failure", device._kernel_failure.__wrapped__)
    assert device.resolve_device("auto").type == "cpu"
    with pytest.raises(mapprep.MapprepError, match=r"cannot run on this GPU \(no kernel image"):
        device.resolve_device("cuda")
    monkeypatch.setattr(device, "_kernel_failure", lambda: None)
    assert device.resolve_device("auto").type == "cuda"


def test_batches_shrink_when_memory_runs_out():
    engine, sizes, room = Engine(torch.device("cpu")), [], 5
    engine.first_batch = inference.CUDA_BATCH

    def forward(batch):
        sizes.append(len(batch))
        if len(batch) > room:
            raise torch.OutOfMemoryError
        return batch

    pixels = texture(64 + 96, 64 + 224)
    output = engine.run("test", forward, pixels, 32, (32, 32))
    assert sizes == [16, 8, 4, 4, 4, 4, 4, 1]
    assert np.array_equal(np.rint(output * 255), np.moveaxis(pixels[32:-32, 32:-32], 2, 0))
    room = 0
    with pytest.raises(mapprep.MapprepError, match="--device cpu"):
        engine.run("test", forward, pixels, 32, (32, 32))


@pytest.mark.parametrize("processor", ["cpu", "cuda"])
def test_batches_and_mixed_precision_change_descriptors_by_less_than_their_rounding(own, processor):
    if processor == "cuda" and not torch.cuda.is_available():
        pytest.skip("no GPU")
    weights = networks.find_weights(["dense"], [own[0]])
    network = networks.load_network(DenseMatcher, weights[0].path).to(processor)
    engine, pixels = Engine(torch.device(processor)), texture(160, 192)
    expected = whole(own[1]["dense"].map_branch, pixels)[:, 16:-16, 16:-16]
    engine.mixed_precision, engine.first_batch = False, 4
    assert np.abs(engine.run("dense", network.map_branch, pixels, 64, (16, 16)) - expected).max() < 1e-3
    engine.mixed_precision = True
    half = engine.run("dense", network.map_branch, pixels, 64, (32, 32))
    assert 0 < np.abs(half - expected).max() < 1 / 127
