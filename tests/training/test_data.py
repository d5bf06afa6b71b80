import shutil
from itertools import islice

import cv2
import numpy as np
import pytest
import rasterio
import tifffile
import torch
from affine import Affine

from mapprep.onboard.errors import MapprepError
from mapprep.synthetic import Ground
from mapprep.training.data.feed import feed
from mapprep.training.data.library import read_library
from mapprep.training.data.pairs import FRAME_PX, PairMaker, Pairs
from mapprep.training.data.pictures import grey_of, read_picture
from mapprep.training.data.scenes import GENERATED, SceneMaker, TrainingScene
from mapprep.training.data.textures import SCENE_PX


def likeness(first, second):
    return np.corrcoef(first.ravel(), second.ravel())[0, 1]


def test_the_end_of_a_series_is_held_back_by_serial_number(tmp_path):
    for serial in range(1, 11):
        cv2.imwrite(tmp_path / f"photo_{serial}.png", np.full((128, 128, 3), serial, np.uint8))
    training, held_back = ([place[0].max() for place in half.daylight[""]] for half in read_library(tmp_path))
    assert (training, held_back) == (list(range(1, 10)), [10])


def test_a_lone_picture_is_split_with_no_shared_ground(data, ground):
    training, held_back = read_library(data)
    assert np.array_equal(np.hstack([training.daylight[""][0][0], held_back.daylight[""][0][0]]), ground.rgb)
    assert [picture.shape[1] for picture in (*training.paired[0], *held_back.paired[0])] == [240, 240, 80, 80]


def test_two_dates_of_a_place_are_aligned_beyond_their_georeference(tmp_path, ground):
    ground.write(tmp_path / "town_2018.tif")
    two_px_wrong = ground.transform @ Affine.translation(12, 20)
    Ground(ground.rgb[20:, 10:], two_px_wrong, ground.crs).write(tmp_path / "town_2020.tif")
    ((then, now),) = read_library(tmp_path)[0].daylight[""]
    assert np.abs(then.astype(int) - now)[8:-8, 8:-8].mean() < 1.5


@pytest.mark.parametrize(
    "profile",
    [
        {"compress": "lzw", "predictor": 2},
        {"compress": "jpeg", "photometric": "ycbcr", "tiled": True},
        {"compress": "zstd", "interleave": "band"},
        {"dtype": "uint16"},
        {"dtype": "float32"},
        {"count": 4, "alpha": "yes", "photometric": "rgb"},
    ],
)
def test_geotiffs_as_gis_tools_save_them(tmp_path, ground, profile):
    profile = {"count": 3, "dtype": "uint8", "crs": ground.crs, "transform": ground.transform} | profile
    bands = np.dstack([ground.rgb, np.full(ground.rgb.shape[:2], 255)]).transpose(2, 0, 1)
    with rasterio.open(tmp_path / "a.tif", "w", "GTiff", 320, 256, **profile) as raster:
        raster.write(bands[: profile["count"]].astype(profile["dtype"]))
    picture = read_picture(tmp_path / "a.tif")
    assert picture.pixel_size == 1
    assert likeness(picture.pixels, ground.rgb) > 0.97


def test_a_pixel_size_of_zero_is_no_georeference(tmp_path, ground):
    tags = [("ModelPixelScaleTag", "d", 3, (0, 0, 0)), ("ModelTiepointTag", "d", 6, (0,) * 6)]
    tifffile.imwrite(tmp_path / "scan.tif", ground.rgb, extratags=tags)
    assert read_picture(tmp_path / "scan.tif").pixel_size is None


@pytest.mark.parametrize(
    "save",
    [
        lambda heat: 29_000 + 3 * heat.astype(np.uint16),
        lambda heat: 255 - heat,
        lambda heat: cv2.applyColorMap(heat, cv2.COLORMAP_INFERNO),
        lambda heat: cv2.applyColorMap(heat, cv2.COLORMAP_JET),
    ],
    ids=["16 bits", "black-hot", "ironbow", "rainbow"],
)
def test_thermal_frames_as_cameras_save_them(tmp_path, ground, save):
    heat = cv2.equalizeHist(cv2.GaussianBlur(grey_of(ground.rgb), (0, 0), 2))
    (tmp_path / "Thermal").mkdir()
    cv2.imwrite(tmp_path / "Thermal/frame.PNG", save(heat))
    ((frame,),) = read_library(tmp_path)[0].thermal
    assert abs(likeness(frame, heat[:, :240])) > 0.97


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda folder: (folder / "farm.tif").write_bytes(b"II*\0 broken"), "farm.tif cannot be decoded"),
        (lambda folder: (folder / "empty.jpg").touch(), "empty.jpg cannot be decoded"),
        (lambda folder: cv2.imwrite(folder / "icon.png", np.zeros((64, 200), np.uint8)), "icon.png is under"),
        (lambda folder: (folder / "pairs/yard.tif").unlink(), "yard.thermal.png needs exactly one partner"),
        (
            lambda f: cv2.imwrite(f / "pairs/yard.thermal.png", np.zeros((128, 128), np.uint8)),
            "differ in size",
        ),
        (shutil.rmtree, "no TIFF, JPEG or PNG pictures"),
    ],
)
def test_bad_pictures_are_named(tmp_path, data, spoil, cause):
    folder = shutil.copytree(data, tmp_path / "data")
    spoil(folder)
    with pytest.raises(MapprepError, match=cause):
        read_library(folder)


@pytest.fixture(scope="module")
def scenes(data):
    return SceneMaker(np.random.default_rng(0), read_library(data)[0], {GENERATED: 4}, thermal_share=0.5)


def test_every_kind_of_scene_is_well_formed(scenes):
    for scene in (scenes.make() for _ in range(50)):
        assert (scene.map_rgb.shape, scene.map_rgb.dtype) == ((SCENE_PX, SCENE_PX, 3), np.uint8)
        assert (scene.frame.shape, scene.frame.dtype) == ((SCENE_PX, SCENE_PX), np.float32)
        assert 0.005 < scene.frame.std() < 1


def test_a_frame_lies_where_its_pair_says(scenes, monkeypatch):
    grey = (0.5 + 0.15 * scenes.textures.smooth(2)).clip(0, 1)
    scene = TrainingScene(np.dstack([(255 * grey).astype(np.uint8)] * 3), grey, thermal=False)
    monkeypatch.setattr(scenes, "make", lambda: scene)
    pairs = Pairs.of(PairMaker(scenes, turn_sigma_deg=5).draw_unrelated(8), torch.device("cpu"))
    centres_px = np.indices((FRAME_PX, FRAME_PX))[::-1].reshape(2, -1).T + 0.5
    in_maps = pairs.in_map(torch.tensor(centres_px).float().expand(8, -1, -1)).numpy() - 0.5
    for rgb, frame, places in zip(pairs.maps.numpy(), pairs.frames.numpy(), in_maps, strict=True):
        lookup = places.reshape(FRAME_PX, FRAME_PX, 2)
        under = cv2.remap(rgb[1], lookup, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)
        shift_px, _ = cv2.phaseCorrelate(under, frame[0], cv2.createHanningWindow(under.shape, cv2.CV_32F))
        assert np.hypot(*shift_px) < 0.3


def test_ground_that_is_held_back_whole_is_never_trained_on(tmp_path, data, ground):
    folder = shutil.copytree(data, tmp_path / "data")
    (folder / "alps").mkdir()
    cv2.imwrite(folder / "alps/ridge.png", ground.rgb[::-1, :, ::-1])
    training, held_back = read_library(folder, ["alps/*"])
    assert "alps" not in training.daylight | held_back.daylight
    assert training.unseen == []
    [[picture]] = held_back.unseen
    assert np.array_equal(picture, ground.rgb[::-1])
    with pytest.raises(MapprepError, match="alp/\\*, which matches no daylight picture"):
        read_library(folder, ["alp/*"])


@pytest.mark.filterwarnings("ignore:.*(fork|worker)")
def test_each_process_makes_pairs_of_its_own(data):
    library = read_library(data)[0]

    def maker_for(rng):
        return PairMaker(SceneMaker(rng, library, {}, thermal_share=0.5))

    first, second = islice(feed(maker_for, 3, np.random.default_rng(0), torch.device("cpu"), workers=2), 2)
    assert first.maps.shape == second.maps.shape == (3, 3, 128, 128)
    assert first.frames.min() >= 0 and 0.4 < first.frames.max() <= 1
    assert not torch.equal(first.corners_px, second.corners_px)
