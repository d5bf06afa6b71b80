"""What `locate` writes for other tools, and what it and `evaluate` make of a false track."""

import csv
import hashlib
import shutil
import xml.etree.ElementTree as ElementTree
import zipfile

import exifread
import numpy as np
import pyogrio.raw
import pytest
import shapely
from PIL import Image

import mapprep
from benchmarks.logged_flight import HFOV_DEG, SIZE_PX, write_video
from mapprep.mission.replay.dispute import WITHDRAWN
from mapprep.onboard.navigation.locating import locate as locate_on_board
from mapprep.onboard.store.plane import offset_m
from mapprep.synthetic import Camera, render_view
from tests.autopilot.logs import Flown, write_tlog
from tests.mission.world import run, save_photo

SUFFIXES = ".csv", ".geojson", ".kml", ".kmz", ".gpx"
NAME = "=<img src=x onerror=window.pwned=1> &amp; ]]>\x01é.jpg"
FIXED = [number for number in range(14) if number not in (8, 13)]


def hashes(folder):
    return {path.name: hashlib.sha256(path.read_bytes()).hexdigest() for path in folder.iterdir()}


def tagged_place(path):
    with path.open("rb") as file:
        tags = exifread.process_file(file)
    return exifread.utils.get_gps_coords(tags) or None, tags


@pytest.fixture(scope="module")
def placed(misplaced, spoofed, tmp_path_factory):
    """The outcome, the folder of results, and the table's rows."""
    folder, before = tmp_path_factory.mktemp("placed"), hashes(spoofed[0])
    outs = [part for suffix in SUFFIXES for part in ("--out", folder / f"fixes{suffix}")]
    more = "--geotag", folder / "copies", "--report", folder / "report.html", "--hfov", 60
    outcome = run("locate", misplaced.region, spoofed[0], *outs, *more)
    assert (outcome.status, hashes(spoofed[0])) == (0, before)
    return outcome, folder, list(csv.DictReader((folder / "fixes.csv").read_text().splitlines()))


@pytest.mark.parametrize("suffix", SUFFIXES[1:])
def test_gdal_reads_the_tables_positions_with_a_track_ellipses_and_footprints(placed, suffix):
    _, folder, rows = placed
    path, fixes = folder / f"fixes{suffix}", [row for row in rows if row["status"] == "fix"]
    layers = [name for name, _ in pyogrio.list_layers(path) if not name.endswith("_points")]
    shapes = shapely.get_parts(
        [one for name in layers for one in shapely.from_wkb(pyogrio.raw.read(path, name)[2])]
    )
    points = [one for one in shapes if one.geom_type == "Point"]
    assert shapely.get_coordinates(points) == pytest.approx(
        np.array([(row["lon"], row["lat"]) for row in fixes], float), abs=2e-8
    )
    lines = [shapely.get_coordinates(one) for one in shapes if one.geom_type != "Point"]
    assert sorted(len(line) for line in lines if (line[0] != line[-1]).any()) == [4, 8]
    ellipses, footprints = ([line for line in lines if len(line) == count] for count in (25, 5))
    for row, ellipse, footprint in zip(fixes, ellipses, footprints, strict=True):
        camera = float(row["lat"]), float(row["lon"])
        reach_m, corners_m = (
            [np.hypot(*offset_m(camera, one[::-1])) for one in ring] for ring in (ellipse, footprint)
        )
        assert max(reach_m) == pytest.approx(2.448 * float(row["accuracy_m"]), rel=0.01) and min(reach_m) > 12
        assert corners_m == pytest.approx([96] * 5, abs=4) and shapely.LinearRing(footprint).is_ccw


def test_a_hostile_name_stays_text(misplaced, spoofed, tmp_path, visit):
    photo, outs = (
        shutil.copy(spoofed[0] / "00.jpg", tmp_path / NAME),
        [tmp_path / f"a{one}" for one in SUFFIXES[1:]],
    )
    mapprep.locate(misplaced.region, photo, outs, report=tmp_path / "a.html", geotag=tmp_path / "copies")
    shown = str(photo).replace("\x01", r"\x01")
    with zipfile.ZipFile(tmp_path / "a.kmz") as packed:
        assert packed.read(packed.namelist()[0]) == (tmp_path / "a.kml").read_bytes()
    kml, gpx = (ElementTree.parse(tmp_path / name) for name in ("a.kml", "a.gpx"))
    assert kml.findtext(".//{*}Placemark/{*}name") == gpx.findtext("{*}wpt/{*}name") == shown
    assert "<img" not in kml.findtext(".//{*}description") and "name" not in kml.findtext(".//{*}text")
    page = visit(tmp_path / "a.html")
    assert NAME in page.text_content(".card b") and page.evaluate("window.pwned") is None
    assert len((tmp_path / "copies/geo.txt").read_text().splitlines()) == 2  # it has spaces


@pytest.mark.parametrize("suffix", SUFFIXES[1:])
def test_a_second_run_replaces_its_own_file_and_no_other(misplaced, spoofed, placed, tmp_path, suffix):
    own = shutil.copy(placed[1] / f"fixes{suffix}", tmp_path / f"own{suffix}")
    assert run("locate", misplaced.region, spoofed[0] / "13.jpg", "--out", own).status == 0
    assert own.stat().st_size < (placed[1] / f"fixes{suffix}").stat().st_size
    (other := tmp_path / f"plan{suffix}").write_text("a flight plan")
    outcome = run("locate", misplaced.region, spoofed[0], "--out", other)
    assert (outcome.status, other.read_text(), "Locating" in outcome.err) == (2, "a flight plan", False)
    with pytest.raises(mapprep.UsageError, match="Only `mapprep locate`"):
        locate_on_board(misplaced.region, spoofed[0], tmp_path / f"new{suffix}")


def test_copies_say_where_they_were_found_and_how_well(spoofed, placed):
    _, folder, rows = placed
    _, _, *lines = (folder / "copies/geo.txt").read_text().splitlines()
    for number, line in zip(FIXED, lines, strict=True):
        (place, tags), row, camera = (
            tagged_place(folder / f"copies/{number:02}.jpg"),
            rows[number],
            spoofed[1][number],
        )
        assert place == pytest.approx((float(row["lat"]), float(row["lon"])), abs=2e-8)
        assert float(tags["GPS Tag 0x001F"].values[0]) == pytest.approx(float(row["accuracy_m"]), abs=0.011)
        assert np.hypot(*offset_m(place, (camera.lat_deg, camera.lon_deg))) < 3 * float(row["accuracy_m"])
        assert ("GPS GPSAltitude" in tags) == (not 6 <= number <= 10)
        name, lon, lat, height, *_, accuracy, _ = line.split()
        assert (name, lon, lat, height, accuracy) == (
            f"{number:02}.jpg",
            row["lon"],
            row["lat"],
            "530.00",  # the datum of the altitudes that were kept
            row["accuracy_m"],
        )


def test_a_photo_without_a_fix_loses_its_position_only_where_gnss_was_false(spoofed, placed):
    copies = placed[1] / "copies"
    assert "GNSS is likelier to be wrong" in placed[0].out and "30.0 to 50.0" in placed[0].out
    assert (copies / "13.jpg").read_bytes() == (spoofed[0] / "13.jpg").read_bytes()
    assert tagged_place(copies / "08.jpg")[0] is None and b"+47." not in (copies / "08.jpg").read_bytes()


def test_evaluate_never_takes_a_copy_as_truth(misplaced, placed):
    outcome = run(
        "evaluate", misplaced.region, *(placed[1] / f"copies/0{number}.jpg" for number in (0, 7, 8))
    )
    assert (outcome.status, "--geotag wrote does not count" in outcome.err) == (1, True)


def test_geotagging_replaces_only_its_own_copies(misplaced, spoofed, placed, tmp_path):
    copies = shutil.copytree(placed[1] / "copies", tmp_path / "copies")
    photos = spoofed[0] / "00.jpg", spoofed[0] / "13.jpg"
    assert run("locate", misplaced.region, *photos, "--geotag", copies).status == 0
    shutil.copy(copies / "01.jpg", copies / "00.jpg")  # as if from another flight
    (link := tmp_path / "link").symlink_to(spoofed[0])
    for folder, cause in (
        (copies, "not a copy of"),
        (spoofed[0], "holds the originals"),
        (link, "holds the originals"),
    ):
        before, outcome = hashes(folder), run("locate", misplaced.region, *photos, "--geotag", folder)
        assert (outcome.status, cause in outcome.err, hashes(folder)) == (2, True, before)


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif"])
def test_a_copy_that_was_edited_is_kept(misplaced, spoofed, tmp_path, suffix):
    with Image.open(spoofed[0] / "00.jpg") as photo:
        photo.save(original := tmp_path / f"photo{suffix}")
    command = "locate", misplaced.region, original, "--geotag", tmp_path / "copies"
    assert run(*command).status == run(*command).status == 0
    data = bytearray((copy := tmp_path / "copies" / original.name).read_bytes())
    data[len(data) // 2] ^= 1
    copy.write_bytes(data)
    assert (run(*command).status, copy.read_bytes()) == (2, data)


def test_a_backup_of_the_originals_is_not_taken_for_earlier_copies(misplaced, spoofed, tmp_path):
    backup = shutil.copytree(spoofed[0], tmp_path / "backup")
    outcome = run("locate", misplaced.region, spoofed[0], "--geotag", backup)
    assert (outcome.status, hashes(backup)) == (2, hashes(spoofed[0]))


def retagged_flight(misplaced, spoofed, folder, north_deg=0.0, swapped=None):
    """With steady GNSS, and one photo's picture swapped for another's."""
    folder.mkdir()
    for number, camera in enumerate(cameras := spoofed[1][:7]):
        rgb = render_view(misplaced.ground, spoofed[1][12] if number == swapped else camera)
        save_photo(
            folder / f"{number}.jpg",
            rgb,
            (camera.lat_deg + north_deg, camera.lon_deg),
            5 * number,
            cameras[0].heading_deg,
        )
    return folder


def test_a_fix_that_leaps_away_is_withdrawn_from_every_output(misplaced, spoofed, tmp_path):
    photos = retagged_flight(misplaced, spoofed, tmp_path / "photos", swapped=2)
    located = mapprep.locate(misplaced.region, photos, geotag=tmp_path / "copies")
    assert [row.reason for row in located] == [None, None, WITHDRAWN, None, None, None, None]
    assert (tmp_path / "copies/2.jpg").read_bytes() == (photos / "2.jpg").read_bytes()
    assert mapprep.mosaic(misplaced.region, photos, tmp_path / "a.tif", gsd_m=2).laid == 6
    mapprep.locate(misplaced.region, photos, geotag=tmp_path / "causal", causal=True)
    assert hashes(tmp_path / "causal") == hashes(tmp_path / "copies")


def test_a_map_that_gnss_shows_to_be_misplaced_widens_every_accuracy(misplaced, spoofed, tmp_path):
    photos = retagged_flight(misplaced, spoofed, tmp_path / "photos", north_deg=0.0005)
    located = mapprep.locate(misplaced.region, photos, [tmp_path / "a.gpx", tmp_path / "a.csv"])
    assert [row.result.accuracy_m for row in located] == pytest.approx([60] * 7, abs=2)
    assert (tmp_path / "a.gpx").read_text().count("GNSS disagrees") == 7
    assert (tmp_path / "a.csv").read_text().count(",yes\n") == 7
    assert mapprep.mosaic(misplaced.region, photos, tmp_path / "a.tif", gsd_m=2).accuracy_m > 58


def test_a_logs_false_receiver_does_not_condemn_a_cameras_own(misplaced, spoofed, tmp_path):
    log = write_tlog(tmp_path / "a.tlog", Flown((48, 9), 70))
    photos = [spoofed[0] / f"{number:02}.jpg" for number in (0, 1, 2, 3, 4, 13)]
    mapprep.locate(misplaced.region, photos, geotag=tmp_path / "copies", autopilot_log=log, log_offset_s=1)
    assert (tmp_path / "copies/13.jpg").read_bytes() == photos[-1].read_bytes()


def test_photos_of_one_name_keep_their_folders_names(misplaced, spoofed, tmp_path):
    for folder, name in (("100MEDIA", "00.jpg"), ("101MEDIA", "01.jpg")):
        (tmp_path / folder).mkdir()
        shutil.copy(spoofed[0] / name, tmp_path / folder / "DJI_1.JPG")
    mapprep.locate(misplaced.region, sorted(tmp_path.iterdir()), geotag=tmp_path / "copies")
    assert set(hashes(tmp_path / "copies")) == {
        "100MEDIA_DJI_1.JPG",
        "101MEDIA_DJI_1.JPG",
        "geo.txt",
        ".mapprep-copies",
    }


def test_the_report_without_truth(placed, visit):
    page = visit(placed[1] / "report.html")
    assert page.inner_text("#verdict") == "12 / 14" and "Truth" not in page.inner_text("body")
    assert "leaps" in page.inner_text("#summary") and "Check the lens" in page.inner_text("#causes")
    assert page.locator("#fixes .dot").count() == page.locator(".card.fix img").count() == 12
    page.check("[data-layer=footprints]")
    assert page.locator("#footprints polygon").first.is_visible()
    page.locator("#fixes .dot").nth(2).dispatch_event("click")
    page.check("#only-failures")
    assert page.locator(".card:visible").count() == 3 and page.url.endswith("#card-3")


def test_evaluate_keeps_a_false_stretch_in_the_figures_and_out_of_the_calibration(
    misplaced, spoofed, tmp_path, visit
):
    result = run(
        "evaluate", misplaced.region, spoofed[0], "--hfov", 60, "--json", "--report", tmp_path / "r.html"
    ).json
    [dispute] = result["disputes"]
    assert (dispute["first_s"], dispute["last_s"], dispute["blamed"]) == (30, 50, "receiver")
    assert (result["found"], result["wrong"], result["disputed"]) == (8, 4, 4) and result["errors"][
        "max_m"
    ] > 290
    assert result["constants"]["frames"] == 8
    assert result["constants"]["map_offset_m"]["values"] == pytest.approx((7, -4), abs=0.7)
    page = visit(tmp_path / "r.html")
    assert page.locator(".card.disputed").count() == 4 and "Elsewhere: no wrong fix" in page.inner_text("h1")


def test_a_video_and_its_log_give_timed_points_and_geotagged_stills(misplaced, tmp_path):
    flown, times_s = Flown(misplaced.ground.lat_lon_at(180, 300), 20), np.arange(104, 108, 0.5)
    cameras = [
        Camera(*flown.place(t), flown.height_m(t), flown.angles_deg(t)[0], -90, 0, HFOV_DEG, *SIZE_PX)
        for t in times_s
    ]
    video, log = (
        write_video(tmp_path / "a.mp4", misplaced.ground, cameras, 2),
        write_tlog(tmp_path / "a.tlog", flown),
    )
    given = (
        misplaced.region,
        video,
        "--hfov",
        60,
        "--mount",
        "gimbal,-90",
        "--autopilot-log",
        log,
        "--log-offset",
        4,
    )
    assert run("locate", *given, "--out", tmp_path / "a.gpx", "--geotag", tmp_path / "stills").status == 0
    assert ElementTree.parse(tmp_path / "a.gpx").findtext("{*}wpt/{*}time") == "2026-05-28T20:28:24.000Z"
    place, _ = tagged_place(tmp_path / "stills/a_00003.500s.jpg")
    assert offset_m(flown.place(107.5), place) == pytest.approx((7, -4), abs=1.5)
    result = run("evaluate", *given, "--json").json
    assert result["errors"]["median_m"] == pytest.approx(8, abs=1.5) and result["on_map"] == 8
