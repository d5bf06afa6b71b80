import csv
from dataclasses import replace

import cv2
import numpy as np
import pytest
import rasterio
from PIL import Image
from rasterio import Affine
from rasterio.warp import Resampling, reproject

import mapprep
from benchmarks.relief import Relief, render_over
from mapprep.mission.mosaic import making
from mapprep.onboard.matching.geometry import similarity, translation
from mapprep.synthetic import Camera, cameras_along, render_view
from mapprep.training.data.library import read_library
from tests.mission.world import run

LIKE = Camera(0, 0, 130, width_px=320, height_px=256)
RING = [(150, 130), (590, 130), (590, 470), (150, 470), (150, 130)]


def record(folder, cameras, pictures):
    with (folder / "frames.csv").open("w", newline="") as file:
        csv.writer(file).writerow(["file", "height_m", "heading_deg", "pitch_deg", "hfov_deg"])
        for number, (camera, picture) in enumerate(zip(cameras, pictures, strict=True)):
            Image.fromarray(picture).save(folder / f"{number}.png")
            csv.writer(file).writerow(
                [f"{number}.png", camera.height_m, camera.heading_deg, camera.pitch_deg, 60]
            )
    return folder / "frames.csv"


def on_ground(path, ground):
    """Its grey levels on the ground's own pixels, where it has any; and the ground's."""
    with rasterio.open(path) as raster:
        bands = np.zeros((raster.count, *ground.rgb.shape[:2]), np.float32)
        onto = {"dst_transform": ground.transform, "dst_crs": ground.crs, "resampling": Resampling.average}
        reproject(raster.read(), bands, src_transform=raster.transform, src_crs=raster.crs, **onto)
    return bands[:-1].mean(axis=0), ground.rgb.mean(axis=2, dtype=np.float32), bands[-1] == 255


def likeness(path, ground, blur_px=1.5):
    """Of their fine detail, or with no blur of all of it."""
    *greys, seen = on_ground(path, ground)
    seen = cv2.erode(seen.astype(np.uint8), np.ones((11, 11), np.uint8)) > 0
    return np.corrcoef([(one - (blur_px and cv2.GaussianBlur(one, (0, 0), blur_px)))[seen] for one in greys])[
        0, 1
    ]


@pytest.fixture(scope="module")
def as_mapped(misplaced):
    return replace(misplaced.ground, transform=Affine.translation(7, -4) @ misplaced.ground.transform)


@pytest.fixture(scope="module")
def heat(misplaced, tmp_path_factory):
    """A thermal flight round a field that it does not see, whose gain and level drift, with dark corners."""
    folder, random = tmp_path_factory.mktemp("heat"), np.random.default_rng(0)
    cameras, (down, across) = cameras_along(misplaced.ground, RING, 20, LIKE), np.indices((256, 320))
    corners = 30 * ((down - 128) ** 2 + (across - 160) ** 2) / 200**2
    greys = (render_view(misplaced.ground, camera).mean(axis=2) for camera in cameras)
    pictures = [
        (grey * random.uniform(0.5, 0.8) + random.uniform(30, 70) - corners).astype(np.uint8)
        for grey in greys
    ]
    table = record(folder, cameras, pictures)
    return mapprep.mosaic(misplaced.region, table, folder / "heat.tif", pairs=folder / "data/pairs"), table


def test_it_is_a_cog_that_lies_where_the_map_does_with_the_drift_evened_out(heat, as_mapped):
    with rasterio.open(heat[0].path) as raster:
        assert raster.tags(ns="IMAGE_STRUCTURE")["LAYOUT"] == "COG" and raster.overviews(1)
        assert raster.res[0] == pytest.approx(150 / 320, rel=0.02) and raster.count == 2
    assert likeness(heat[0].path, as_mapped) > 0.85 and likeness(heat[0].path, as_mapped, 0) > 0.98


def test_it_tells_what_was_covered_and_what_was_missed(heat, as_mapped):
    made, seen = heat[0], on_ground(heat[0].path, as_mapped)[2]
    [gap] = made.gaps
    col, row = as_mapped.pixels_at(np.array([[gap.lon_deg, gap.lat_deg]]))[0].astype(int)
    assert not seen[row, col] and gap.area_m2 == pytest.approx((308 - 150) * (238 - 150), rel=0.1)
    assert made.covered_m2 == pytest.approx(seen.sum() * 0.7**2, rel=0.04)


def test_a_map_made_from_it_never_claims_to_be_better(heat, misplaced, recipe, tmp_path):
    made, boasting = heat[0], mapprep.SourceOptions(accuracy_m=0.1)
    source = made.path
    for name in ("first", "second"):
        region = mapprep.build_region(
            source, tmp_path / f"{name}.zarr", pipeline=recipe, source_options=boasting
        ).path
        with mapprep.open_map(region) as stored:
            assert 5 < made.accuracy_m <= stored.accuracy_m < made.accuracy_m + 0.01
        mapprep.export(region, source := tmp_path / f"{name}.tif")
    [row] = mapprep.locate(region, heat[1].with_name("3.png"))
    assert row.result.accuracy_m > made.accuracy_m


def test_its_pairs_are_aligned_and_train_reads_them(heat):
    trained, held_back = read_library(heat[0].path.parent / "data")
    assert len(trained.paired) + len(held_back.paired) == heat[0].pairs > 6
    for daylight, thermal in trained.paired:
        shift_px, _ = cv2.phaseCorrelate(
            daylight.mean(axis=2), thermal.mean(axis=2), cv2.createHanningWindow((160, 160), cv2.CV_64F)
        )
        assert np.hypot(*shift_px) < 1.2


def test_a_lone_file_with_a_pairs_name_is_not_replaced(heat, misplaced, tmp_path):
    (own := tmp_path / "a-00001.png").write_text("a picture")
    outcome = run("mosaic", misplaced.region, heat[1], "--out", tmp_path / "a.tif", "--pairs", tmp_path)
    assert (outcome.status, "--overwrite" in outcome.err, own.read_text()) == (1, True, "a picture")


def test_neighbours_pull_a_frames_error_out(heat, misplaced, as_mapped, tmp_path, monkeypatch):
    def lays_of(located):
        random, lays = np.random.default_rng(1), making_lays(heat[0].located)
        errors = [
            translation(*(lay.centre_m + random.normal(0, 1.5, 2))) @ similarity(random.normal(0, 1))
            for lay in lays
        ]
        return [
            replace(lay, to_plane=error @ translation(*-lay.centre_m) @ lay.to_plane)
            for lay, error in zip(lays, errors, strict=True)
        ]

    making_lays, scores = making.lays_of, []
    monkeypatch.setattr(making, "lays_of", lays_of)
    for refined in (making.refined, lambda lays, ties: lays):
        monkeypatch.setattr(making, "refined", refined)
        made = mapprep.mosaic(
            misplaced.region, heat[1].with_name("0.png"), tmp_path / "a.tif", gsd_m=0.5, overwrite=True
        )
        scores.append(likeness(made.path, as_mapped, 3))
    assert scores[0] > scores[1] + 0.2


def test_colour_photos_and_a_calibration_give_a_colour_mosaic_in_its_true_place(
    misplaced, surveyed, tmp_path
):
    outcome = run(
        "mosaic", misplaced.region, surveyed[3], "--calibration", surveyed[2], "--out", tmp_path / "a.tif"
    )
    assert outcome.status == 0 and "Painting" in outcome.err and "Missed" in outcome.out
    with rasterio.open(tmp_path / "a.tif") as raster:
        assert raster.count == 4
    assert likeness(tmp_path / "a.tif", misplaced.ground) > 0.7


def test_over_a_hill_it_follows_the_terrain(misplaced, recipe, tmp_path):
    ground, camera = (
        misplaced.ground,
        Camera(*misplaced.ground.lat_lon_at(370, 300), 130, 20, -90, 0, 60, 400, 320),
    )
    hill_m = (
        30 * np.exp(-((np.indices((700, 700)) - [[[380]], [[390]]]) ** 2).sum(axis=0) / 2 / 35**2)
    ).astype(np.float32)
    east_m, north_m = ground.transform @ (370, 300)
    with rasterio.open(
        tmp_path / "dem.tif",
        "w",
        "GTiff",
        700,
        700,
        1,
        ground.crs,
        Affine(1, 0, east_m - 350, 0, -1, north_m + 350),
        "float32",
    ) as dem:
        dem.write(400 + hill_m, 1)
    ground.write(tmp_path / "map.tif")
    table, scores = record(tmp_path, [camera], [render_over(ground, camera, Relief(hill_m))]), []
    for name, dem in (("hilly", tmp_path / "dem.tif"), ("flat", None)):
        region = mapprep.build_region(
            tmp_path / "map.tif", tmp_path / f"{name}.zarr", pipeline=recipe, dem=dem
        ).path
        scores.append(likeness(mapprep.mosaic(region, table, tmp_path / f"{name}.tif").path, ground))
    assert scores[0] > max(0.7, scores[1] + 0.15)


def test_what_cannot_make_a_mosaic_is_refused_with_the_cause(misplaced, spoofed, heat, tmp_path):
    out, grey = tmp_path / "a.tif", tmp_path / "wide.png"
    Image.open(heat[1].with_name("3.png")).crop((0, 38, 320, 218)).save(grey)
    for arguments, cause in (
        ((spoofed[0] / "13.jpg", "--out", out), "No frame got a fix"),
        ((spoofed[0] / "00.jpg", "--out", heat[0].path), "exists already"),
        ((spoofed[0] / "00.jpg", "--out", tmp_path / "a.png"), "End --out in .tif"),
        ((spoofed[0] / "00.jpg", "--out", out, "--pairs", tmp_path), "for a thermal flight"),
        ((heat[1], "--out", out, "--pairs", heat[1].parent, "--overwrite"), "holds the frames"),
        ((spoofed[0] / "00.jpg", grey, "--out", out), "each camera's frames"),
    ):
        outcome = run("mosaic", misplaced.region, *arguments)
        assert outcome.status and cause in outcome.err and not out.exists()
