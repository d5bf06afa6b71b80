"""Geotags, logs and mosaics of real flights. These are skipped without the data."""

import csv

import exifread
import numpy as np
import pytest
from PIL import ExifTags, Image

import mapprep
from benchmarks import mosaic
from benchmarks.logged_flight import HFOV_DEG, Copter
from benchmarks.real_sites import site_map
from mapprep.onboard.frames import FrameDefaults
from mapprep.onboard.frames.camera import Mount
from mapprep.onboard.frames.tags import read_tags
from mapprep.onboard.store.plane import offset_m

pytestmark = pytest.mark.usefixtures("shared_data")


def shares_of_the_limit(folder, truths, truth_sigma_m):
    """Each geotag's error over three times its written accuracy; infinite where there should be none."""
    for name, truth in truths.items():
        with (folder / name).open("rb") as file:
            tags = exifread.process_file(file)
        if place := exifread.utils.get_gps_coords(tags):
            limit_m = 3 * np.hypot(float(tags["GPS Tag 0x001F"].values[0]), truth_sigma_m)
            yield np.hypot(*offset_m(truth, place)) / limit_m if truth else np.inf


def test_photos_stripped_of_gps_are_geotagged_within_their_accuracy(shared_data, tmp_path):
    folder, truths = shared_data / "samples/dji-flight", {}
    for path in sorted(folder.glob("*.JPG")):
        truths[path.name], photo = read_tags(path).gps_lat_lon_deg, Image.open(path)
        del (exif := photo.getexif())[ExifTags.IFD.GPSInfo]
        photo.save(tmp_path / path.name, exif=exif, xmp=photo.info["xmp"], quality="keep")
        assert read_tags(tmp_path / path.name).gps_lat_lon_deg is None
    region = mapprep.build_region(folder / "orthophoto.tif", tmp_path / "region.zarr").path
    mapprep.locate(region, tmp_path, geotag=tmp_path / "copies")
    shares = list(shares_of_the_limit(tmp_path / "copies", truths, 3.0))
    assert len(shares) >= 14 and max(shares) < 1


def test_thermal_frames_are_too(shared_data, tmp_path):
    site = shared_data / "sites/thermal-heath"
    rows = csv.DictReader((site / "truth.csv").read_text().splitlines())
    truths = {row["file"][-7:]: row["lat"] and (float(row["lat"]), float(row["lon"])) for row in rows}
    with site_map(site.name) as stored:
        mapprep.locate(stored.files.path, site / "frames.csv", geotag=tmp_path)
    shares = list(shares_of_the_limit(tmp_path, truths, 0.0))
    assert len(shares) >= 13 and max(shares) < 1


def test_a_mosaic_of_half_a_thermal_flight_locates_the_other_half(tmp_path):
    score = mosaic.heath(tmp_path)
    assert (len(score.found), score.wrong) == (8, [])


def test_a_video_joins_ardupilots_log_whose_jump_and_jamming_are_found(tmp_path):
    copter = Copter.unpacked(tmp_path)
    copter.ground(year=0).write(tmp_path / "map.tif")
    region = mapprep.build_region(tmp_path / "map.tif", tmp_path / "map.zarr").path
    video, defaults = (
        copter.film(copter.ground(year=1), Mount(), 86.37, 130, fps=2),
        FrameDefaults(hfov_deg=HFOV_DEG),
    )
    result = mapprep.evaluate(region, video, autopilot_log=copter.log, defaults=defaults)
    assert float(result.notes[0].split("joined at ")[1].split()[0]) == pytest.approx(86.37, abs=0.1)
    assert [(one.fault, one.blamed) for one in result.disputes] == [
        ("jumped", "receiver"),
        ("jammed", "receiver"),
    ]
    assert [one.first_s for one in result.disputes] == pytest.approx([102.7, 122.8], abs=0.3)
    assert result.metrics.wrong == result.metrics.disputed > 40 and result.metrics.found > 25
