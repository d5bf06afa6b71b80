import numpy as np
import pytest
from PIL import Image
from rasterio.control import GroundControlPoint

from mapprep.onboard.errors import UsageError
from mapprep.sources import SourceOptions, open_sources
from mapprep.sources.errors import SourceError
from tests.sources.forms import control_rows
from tests.sources.pictures import TRANSFORM, UTM_32, assert_shows, write_raster


@pytest.fixture(scope="module")
def picture(clean, tmp_path_factory):
    path = tmp_path_factory.mktemp("plain") / "plain.bmp"
    Image.fromarray(clean.rgb).save(path)
    return path


@pytest.fixture
def place(picture, tmp_path):
    def place(content, crs=None):
        (tmp_path / "points.csv").write_bytes(content.encode() if isinstance(content, str) else content)
        return open_sources([picture], SourceOptions(crs=crs, control_points=tmp_path / "points.csv"))

    return place


def table(rows, header="col,row,lon,lat"):
    return "\n".join([header, *(",".join(f"{value:.8f}" for value in row) for row in rows), ""])


def in_metres(rows):
    return np.column_stack([rows[:, :2], *TRANSFORM @ tuple(rows[:, :2].T)])


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.replace(",", "\t").encode("utf-16"),
        lambda text: text.replace(",", ";").replace(".", ","),
        lambda text: text.replace(",", ";").replace(".00000000", ".000").replace(".", ","),
        lambda text: text.replace("col,row,lon,lat", '"X (px)" ,Y (px), Longitude,LATITUDE'),
        lambda text: "Points of the site\n\n" + text.replace("\n", ",,\n,,,,,\n"),
        lambda text: "\n".join(f"Kirchtürm,{line}" for line in text.split()).encode("cp1252"),
    ],
)
def test_tables_as_spreadsheets_save_them(saved, place, clean):
    text = table(control_rows(clean))
    assert place(saved(text)).fingerprint == place(text).fingerprint


def test_a_qgis_points_file(place, clean):
    rows = [(x, y, col, -row, 1) for col, row, x, y in in_metres(control_rows(clean))]
    text = table(rows, f"#CRS: {UTM_32}\nmapX,mapY,sourceX,sourceY,enable") + "1,2,3,-4,0\n"
    assert_shows(place(text), clean)


def test_the_fit_is_least_squares_and_its_residuals_are_recorded(place, clean):
    rows = in_metres(control_rows(clean))
    rows[4, 2] += 2
    (record,) = place(table(rows, "col,row,easting,northing"), UTM_32).records
    terms = np.column_stack([rows[:, :2], np.ones(5)])
    misses_m = np.hypot(*(terms @ np.linalg.lstsq(terms, rows[:, 2:])[0] - rows[:, 2:]).T)
    assert record.control_fit.residuals_m == pytest.approx(misses_m, abs=0.005)
    assert "Add a fourth" in place(table(control_rows(clean)[:3])).records[0].notes[0]


def test_many_points_on_a_curved_picture_get_a_curved_fit(clean, tmp_path):
    cols, rows = (axis.ravel() for axis in np.meshgrid(np.linspace(0, 400, 5), np.linspace(0, 300, 5)))
    points = zip(rows, cols, *TRANSFORM @ (cols + (rows - 150) ** 2 / 1000, rows), strict=True)
    path = write_raster(
        tmp_path / "a.tif", clean.rgb, None, gcps=[GroundControlPoint(*one) for one in points]
    )
    fit = open_sources([path]).records[0].control_fit
    assert fit.order == 2 and fit.rms_m < 0.01


@pytest.mark.parametrize(
    ("spoiled", "message"),
    [
        (lambda rows: table(rows[:2]), "has 2 control points"),
        (lambda rows: table([rows[0], rows[2], (rows[0] + rows[2]) / 2]), "nearly on one line"),
        (lambda rows: table(rows, "col,row,lat,lon"), "latitude and longitude swapped"),
        (lambda rows: table(rows * (1, -1, 1, 1) + (0, 300, 0, 0)), "Rows count down from the top"),
        (lambda rows: table(rows * (2, 1, 1, 1)), "line 3: column 720, row 45 is outside"),
        (lambda rows: table(rows + np.outer(np.arange(5) == 4, (0, 0, 3e-4, 0))), r"disagree.*\(line 6: 18"),
        (lambda rows: table(rows, "a,b,c,d"), "no header"),
        (lambda rows: table(rows, "col,row,lon,lat,lat"), "two columns named 'lat'"),
        (lambda rows: table(rows).replace("40.00000000", "forty", 1), "line 2, column col: 'forty'"),
        (lambda rows: table(rows).replace(".", ","), "8 cells but the header has 4"),
        (
            lambda rows: 'name,col,row,lon,lat\n"Church,1,2,3,4\ntower,5,6,7,8',
            "a quoted text runs over several",
        ),
        (lambda rows: "col;row;lon;lat\n1,200;2;3;4", "decimal mark or a thousands separator"),
        (lambda rows: "col;row;lon;lat\n1.200;2;3,5;4,5", "decimal mark or a thousands separator"),
        (lambda rows: table(in_metres(rows), "col,row,x,y"), "Give it with --crs"),
        (lambda rows: table(in_metres(rows)), "name the columns easting and northing"),
        (lambda rows: "col,row,lon,lat" + " " * 5_000_000, "over 5 MB"),
    ],
)
def test_faults_name_the_table_and_the_cause(spoiled, message, place, clean):
    with pytest.raises(SourceError, match=rf"points\.csv.*{message}"):
        place(spoiled(control_rows(clean)))


def test_points_for_a_picture_that_needs_none(clean, tmp_path):
    options = SourceOptions(control_points=tmp_path / "points.csv")
    with pytest.raises(UsageError, match="places one picture"):
        open_sources([write_raster(tmp_path / "a.tif", clean.rgb)], options)
