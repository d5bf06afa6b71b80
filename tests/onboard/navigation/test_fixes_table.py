import csv
from dataclasses import replace
from pathlib import Path

import pytest

from mapprep.onboard.errors import MapprepError, UsageError
from mapprep.onboard.frames import Frame
from mapprep.onboard.navigation.fix import Fix, NoFix
from mapprep.onboard.navigation.fixes_table import LocatedFrame, check_fixes_path, write_fixes_table

FIX = Fix(-33.123456789, 18.5, 1.234, -33.1, 18.6, 359.999, None, 57, ())
WHOLE_POSE = {
    "pitch_deg": -80.004,
    "roll_deg": -0.001,
    "covariance_m2": ((1.5, -0.25), (-0.25, 0.75)),
    "accuracy_m": 3.2,
}
FIRST_HEADER = "file,status,lat,lon,sigma_m,centre_lat,centre_lon,heading_deg,height_m,inliers,time_ms,reason"


def located(name, result=FIX):
    return LocatedFrame(Frame(name, Path(name)), result, 12.3)


def test_rows_have_the_fixed_columns(tmp_path):
    rows = [located("a.jpg", replace(FIX, **WHOLE_POSE)), located("b, c.jpg", NoFix("blank"))]
    write_fixes_table(rows, tmp_path / "new/fixes.csv")
    assert (tmp_path / "new/fixes.csv").read_text().splitlines() == [
        f"{FIRST_HEADER},pitch_deg,roll_deg,cov_east_m2,cov_north_m2,cov_east_north_m2,height_sigma_m,accuracy_m"
        ",confirmed_by,carried_lat,carried_lon,carried_sigma_m,carried_s,disputed",
        "a.jpg,fix,-33.12345679,18.50000000,1.23,-33.10000000,18.60000000,0.00,,57,12,,"
        "-80.00,0.00,1.5000,0.7500,-0.2500,,3.20,frame,,,,,",
        '"b, c.jpg",no_fix,,,,,,,,,12,blank,,,,,,,,,,,,,',
    ]


def test_a_table_with_only_the_first_columns_is_replaced(tmp_path):
    (tmp_path / "fixes.csv").write_text(f"{FIRST_HEADER}\r\nold.jpg,no_fix,,,,,,,,,12,blank\r\n")
    write_fixes_table([located("new.jpg")], tmp_path / "fixes.csv")
    with (tmp_path / "fixes.csv").open(newline="") as file:
        assert [row["file"] for row in csv.DictReader(file)] == ["new.jpg"]


@pytest.mark.parametrize("name", ["=1+1.jpg", "+a.jpg", "-a.jpg", "@a.jpg", "\t=a.jpg"])
def test_a_name_is_never_a_formula_and_still_names_its_file(tmp_path, name):
    write_fixes_table([located(name, NoFix(name))], tmp_path / "fixes.csv")
    with (tmp_path / "fixes.csv").open(newline="") as file:
        (row,) = csv.DictReader(file)
    assert (row["file"], row["reason"]) == (f"./{name}", f"'{name}")
    assert Path(row["file"]) == Path(name)


def test_an_interrupted_write_leaves_the_earlier_table(tmp_path):
    def interrupted():
        yield located("b.jpg")
        raise KeyboardInterrupt

    write_fixes_table([located("a.jpg")], tmp_path / "fixes.csv")
    before = (tmp_path / "fixes.csv").read_bytes()
    with pytest.raises(KeyboardInterrupt):
        write_fixes_table(interrupted(), tmp_path / "fixes.csv")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [before]


def test_only_a_fixes_table_is_replaced(tmp_path):
    write_fixes_table([located("a.jpg")], tmp_path / "fixes.csv")
    write_fixes_table([located("b.jpg")], tmp_path / "fixes.csv")
    assert "b.jpg" in (tmp_path / "fixes.csv").read_text()
    (tmp_path / "truth.csv").write_text("file,lat,lon\n")
    for path in (tmp_path / "truth.csv", tmp_path):
        with pytest.raises(UsageError, match="not a fixes table"):
            write_fixes_table([], path)
    with pytest.raises(MapprepError, match="not a writable folder"):
        write_fixes_table([], tmp_path / "truth.csv/fixes.csv")


def test_inputs_are_protected_through_links_and_inside_regions(tmp_path):
    write_fixes_table([], tmp_path / "input.csv")
    (tmp_path / "link.csv").symlink_to(tmp_path / "input.csv")
    for out in ("input.csv", "link.csv", "region.zarr/fixes.csv"):
        with pytest.raises(UsageError, match="would overwrite or alter"):
            check_fixes_path(tmp_path / out, [tmp_path / "input.csv", tmp_path / "region.zarr"])


@pytest.mark.parametrize(
    "added",
    [",notes\na.jpg,fix,,,,,,,,,,,mine\n", "\na.jpg,fix,,,,,,,,,,,mine\n", "\nchecked by me,,,,,,,,,,,\n"],
)
def test_a_table_with_the_users_own_additions_is_kept(tmp_path, added):
    (tmp_path / "fixes.csv").write_text(FIRST_HEADER + added)
    with pytest.raises(UsageError, match="additions that would be lost"):
        write_fixes_table([located("new.jpg")], tmp_path / "fixes.csv")
