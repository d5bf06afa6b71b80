import pytest

from mapprep.onboard import resolve_camera
from mapprep.onboard.errors import MapprepError
from mapprep.onboard.frames import Frame, Hints, PositionPrior, reading, table
from mapprep.onboard.frames.csv_table import MAX_TABLE_BYTES, MAX_TABLE_LINES

CLEAN = (
    "file,time_s,height_m,heading_deg,pitch_deg,roll_deg,hfov_deg,prior_lat,prior_lon,prior_radius_m\n"
    "día/a,1.5,120.125,-10,-90,2,45.5,47.123,8.5,200\n"
    "b,,,,,,,,,\n"
)


@pytest.fixture
def read(tmp_path):
    def read(content):
        path = tmp_path / "frames.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return table.read_frames_table(path)

    return read


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        CLEAN.replace(",", ";").replace(".", ","),
        "sep=;\n" + CLEAN.replace(",", ";"),
        "Flight 7,,\n\n" + CLEAN + ",,,,,,,,,\n\n",
        CLEAN.replace("file", '"File"').replace("height_m", "Height (m)"),
        CLEAN.replace(",", " , ").replace("\n", ",\n"),
        CLEAN.replace("/", "\\"),
        CLEAN.replace("-90", "\N{MINUS SIGN}90°").replace("b,,,,,,,,,", "b,N/A,NaN"),
        CLEAN + CLEAN.splitlines()[0],
        CLEAN + "\0" * 300,
        f"```csv\n{CLEAN}```\n",
    ],
)
def test_tables_as_people_save_them(read, tmp_path, content):
    hints = Hints(120.125, None, 350, (), -90, 2, 45.5, PositionPrior(47.123, 8.5, 200))
    assert read(content) == [Frame("día/a", tmp_path / "día/a", hints, 1.5), Frame("b", tmp_path / "b")]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no column named 'file'"),
        ("file,height_m\n", "lists no frames"),
        ("file,height_m,Height_M\na,1,2", "two columns named 'height_m'"),
        ("title\nfile,height_m\n\na,-5", "line 4, column height_m: -5 is not between 1 and 20000"),
        ("file,hfov_deg\na,180", "line 2, column hfov_deg"),
        ("file,height_m\na,120 ft", "line 2, column height_m: '120 ft' is not a plain number"),
        ("file,height_m\na,1e999", "line 2, column height_m"),
        ("file,prior_lat,prior_lon\na,-122,47", "column prior_lat.*swapped"),
        ("file,prior_lat,prior_lon\na,47,", "line 2 has only one of"),
        ("file,height_m\n,100", "line 2, column file is blank"),
        ("file,height_m\na,100,5", "line 2 has 3 cells but the header has 2"),
        ('file,height_m\na,"1,200"', "line 2, column height_m: '1,200' could have"),
        ("file;height_m;hfov_deg\na;1.200;45,5", "line 2, column height_m: '1.200' could have"),
        ('file,height_m\n"a,100\nb,100\n', "Close its quotes"),
        ("file\na\n\0\0b\nc", "line 3 holds zero bytes"),
        ("file\ndía".encode("cp1252"), "Save it as CSV UTF-8"),
    ],
)
def test_faults_are_named(read, content, message):
    with pytest.raises(MapprepError, match=r"frames\.csv.*" + message):
        read(content)


def test_a_prior_without_a_radius_gets_the_default(read):
    assert read("file,prior_lat,prior_lon\na,0,0")[0].hints.prior == PositionPrior(0, 0, 500)


def test_a_misspelt_column_is_reported(read, caplog):
    assert read("file,hieght_m\na,100")[0].hints == Hints()
    assert "ignoring hieght_m" in caplog.text


def test_a_huge_table_is_refused_unread(tmp_path):
    with (tmp_path / "frames.csv").open("wb") as file:
        file.truncate(MAX_TABLE_BYTES + 1)
    with pytest.raises(MapprepError, match="larger than 100 MB"):
        table.read_frames_table(tmp_path / "frames.csv")


def test_a_table_of_too_many_lines_is_refused_before_it_is_parsed(tmp_path):
    (tmp_path / "t.csv").write_text("file\n" + "a.jpg\n" * MAX_TABLE_LINES)
    with pytest.raises(MapprepError, match="more than 500,000 lines"):
        table.read_frames_table(tmp_path / "t.csv")


def test_a_run_has_a_limit_from_which_a_flight_log_is_free(tmp_path, photo, monkeypatch):
    monkeypatch.setattr(reading, "MAX_FRAMES", 2)
    (tmp_path / "frames.csv").write_text("file\n" + f"{photo().name}\n" * 3)
    with pytest.raises(MapprepError, match="over 2 frames"):
        reading.read_frames(tmp_path / "frames.csv")
    (tmp_path / "camera.json").write_text(resolve_camera("60").model_dump_json())
    assert len(reading.read_frames(tmp_path / "frames.csv")) == 3
