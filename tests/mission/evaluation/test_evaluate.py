import csv
import math
import shutil
from pathlib import Path

import pytest
from PIL import ExifTags, Image

from mapprep.mission.evaluation.scoring import measure, score
from mapprep.mission.evaluation.truth import Truth, truth_of
from mapprep.onboard.errors import MapprepError
from mapprep.onboard.frames import Frame
from mapprep.onboard.navigation.fix import Carried, Fix, NoFix
from mapprep.onboard.navigation.fixes_table import LocatedFrame
from mapprep.sources.lonlat import GEOD
from tests.mission.world import run

HERE = Truth((8.0, 47.0))


def fix_at(east_m, sigma_m=2.0):
    """Its image centre is at the truth."""
    lon_deg, lat_deg, _ = GEOD.fwd(8.0, 47.0, 90, east_m)
    return Fix(lat_deg, lon_deg, sigma_m, 47.0, 8.0, 0.0, 100.0, 20, ())


def scored(result, truth=HERE, tolerance_m=None, of_centre=False, time_ms=10.0):
    return score(LocatedFrame(Frame("f", Path("f")), result, time_ms), truth, tolerance_m, of_centre)


def test_the_metrics_are_the_papers():
    frames = [scored(fix_at(east_m)) for east_m in (1, 3, 5, 51)]
    frames += [scored(NoFix("blank"), time_ms=500), scored(Carried(47.0, 8.0, 9.0, 1.0, "blank"))]
    frames += [scored(fix_at(0), Truth(None)), scored(NoFix("blank"), Truth(None)), scored(fix_at(900), None)]
    metrics = measure(frames)
    assert (metrics.frames, metrics.on_map, metrics.off_map) == (9, 6, 2)
    assert (metrics.fixes, metrics.found, metrics.wrong, metrics.carried) == (6, 3, 2, 1)
    assert metrics.success_rate == pytest.approx(4 / 6)
    errors, std_m = metrics.errors, math.sqrt((14**2 + 12**2 + 10**2 + 36**2) / 3)
    assert (errors.mean_m, errors.std_m, errors.max_m, errors.median_m) == pytest.approx((15, std_m, 51, 4))
    assert errors.ci95_m == pytest.approx((15 - 0.98 * std_m, 15 + 0.98 * std_m))
    assert errors.p95_m == pytest.approx(5 + 0.85 * 46)
    assert metrics.sigma.within == (0.25, 0.5, 0.75)
    assert metrics.sigma.within_without_offset == (0.5, 0.75, 0.75)
    assert metrics.sigma.median_sigma_per_error == pytest.approx(0.5)
    assert metrics.median_ms == 10


def test_a_flight_without_a_fix_has_no_error_figures():
    metrics = measure([scored(NoFix("blank"))])
    assert (metrics.success_rate, metrics.errors, metrics.sigma) == (0, None, None)


def test_the_tolerance_is_the_options_then_the_tables():
    strict = Truth(HERE.lon_lat_deg, tolerance_m=5)
    assert [scored(fix_at(20), *given).outcome for given in ((HERE,), (strict,), (strict, 25))] == [
        "fix",
        "wrong",
        "fix",
    ]


def test_a_centre_truth_is_compared_with_the_centre():
    assert scored(fix_at(80), of_centre=True).error_m == 0


def truths(tmp_path, text, *frames):
    (tmp_path / "truth.csv").write_text(text)
    listed = [
        Frame(one, Path(one)) if isinstance(one, str) else Frame("v", Path("v"), time_s=one) for one in frames
    ]
    return [truth and truth.lon_lat_deg for truth in truth_of(listed, tmp_path / "truth.csv")]


def test_rows_find_their_frames_through_other_folders_and_cases(tmp_path):
    table = "File;Lat;Lon\na\\1.JPG;47,5;8,1\nb/1.jpg;47,6;8,2\n2.jpg;47,7;8,3\n3.jpg;0;0\n"
    found = truths(tmp_path, table, "/data/b/1.jpg", "./a/1.jpg", "c/2.jpg", "3.jpg", "4.jpg")
    assert found == [(8.2, 47.6), (8.1, 47.5), (8.3, 47.7), None, None]


def test_a_row_goes_only_to_the_frame_that_it_names_best(tmp_path):
    assert truths(tmp_path, "file,lat,lon\na/1.jpg,47,8\n", "a/1.jpg", "b/1.jpg") == [(8, 47), None]


def test_a_log_is_interpolated_but_not_across_its_gaps(tmp_path):
    table = "time_s,lat,lon\n1,10,179.9999\n2,10.0004,-179.9997\n9,11,-179\n"
    first, *others = truths(tmp_path, table, 1.5, 0.5, 5.0, 9.0, 9.5)
    assert first == pytest.approx((-179.9999, 10.0002), abs=1e-9)
    assert others == [None, None, (-179, 11), None]


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ("file,lat,lon\n", "no positions"),
        ("file,lat,lon\nother.jpg,47,8\n", "No row"),
        ("file,lat,long\n1.jpg,47,8\n", "only one of lat and lon"),
        ("lat,lon\n47,8\n", "neither a file nor a time_s"),
        ("file,lat,lon\na/1.jpg,47,8\na/1.jpg,48,8\n", "could both be"),
        ("file,lat,lon\n1.jpg,47,8\n", "could be a/1.jpg or b/1.jpg"),
        ("file,lat,lon\n1.jpg,120,24\n", "line 2, column lat"),
    ],
)
def test_a_truth_table_that_could_mislead_is_refused(tmp_path, table, cause):
    with pytest.raises(MapprepError, match=cause):
        truths(tmp_path, table, "a/1.jpg", "b/1.jpg")


def test_evaluate_scores_the_fixes_that_locate_gives(misplaced, surveyed, tmp_path):
    outcome, _, _, flight = surveyed
    header, *rows = (flight / "frames.csv").read_text().splitlines()
    (tmp_path / "few.csv").write_text("\n".join([header, *(f"{flight}/{row}" for row in rows[:3])]))
    assert run("locate", misplaced.region, tmp_path / "few.csv", "--out", tmp_path / "fixes.csv").status == 0
    located = list(csv.DictReader((tmp_path / "fixes.csv").read_text().splitlines()))
    assert [float(row["lat"]) for row in located] == pytest.approx(
        [one["lat"] for one in outcome.json["per_frame"][:3]], abs=1e-7
    )


def test_photos_gps_tags_are_the_truth_without_a_table(misplaced, surveyed, tmp_path):
    frame = surveyed[0].json["per_frame"][0]
    exif, gps = Image.Exif(), ExifTags.GPS
    exif[ExifTags.IFD.GPSInfo] = {
        gps.GPSLatitudeRef: "N",
        gps.GPSLatitude: (0, 0, frame["true_lat"] * 3600),
        gps.GPSLongitudeRef: "E",
        gps.GPSLongitude: (0, 0, frame["true_lon"] * 3600),
    }
    Image.open(surveyed[3] / "frames/0000.jpg").save(tmp_path / "tagged.jpg", exif=exif, quality=95)
    options = "--hfov", 60, "--height", 135, "--json", "--save-calibration", tmp_path / "c.json"
    outcome = run("evaluate", misplaced.region, tmp_path / "tagged.jpg", *options)
    (result,) = outcome.json["per_frame"]
    assert (result["outcome"], result["true_lat"]) == ("fix", pytest.approx(frame["true_lat"], abs=1e-6))
    assert (outcome.status, (tmp_path / "c.json").exists()) == (1, False)
    assert "needs 6 fixes" in outcome.err


def test_frames_without_any_truth_are_refused_before_matching(misplaced, surveyed):
    outcome = run("evaluate", misplaced.region, surveyed[3] / "frames/0000.jpg")
    assert (outcome.status, "--truth" in outcome.err, "Locating" in outcome.err) == (1, True, False)


def test_a_calibration_never_replaces_another_file(misplaced, surveyed, tmp_path):
    table = shutil.copy(surveyed[3] / "truth.csv", tmp_path / "truth.csv")
    assert run("evaluate", misplaced.region, surveyed[3], "--save-calibration", table).status == 2
    assert table.read_bytes() == (surveyed[3] / "truth.csv").read_bytes()
