"""Whatever stops an output, the earlier one stays whole."""

import json
import subprocess
import sys
from unittest import mock

import numpy as np
import pytest
from PIL import Image

import mapprep
from mapprep.onboard.drafts import write_whole
from mapprep.sources.control_table import read_control_table
from tests.mission.world import run

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it forks, and limits the size of files")

REPORT_SPARE_BYTES = 40  # a report's length varies with the times that it gives
# A limit on a file's size stands for a full disk, or with its signal for a kill at that byte.
CUT_SHORT = """
import json, os, resource, signal, sys
import mapprep.mission.export, mapprep.mission.package, mapprep.mission.report.pages
from mapprep.cli.app import main
sys.argv, limits = json.loads(sys.argv[1])
for limit, kills in limits:
    if not os.fork():
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL if kills else signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))
        main()
    print("status", os.wait()[1], flush=True)
"""


def assert_survives(out, *arguments, spare_bytes=9, drafts=1):
    arguments = [*map(str, [*arguments, out])]
    status, before = run(*arguments).status, out.read_bytes()
    last = len(before) - spare_bytes
    sizes = [*np.random.default_rng(0).integers(1, last, 3).tolist(), last]
    limits = [(size, kills) for kills in (False, True) for size in sizes]
    script = sys.executable, "-B", "-c", CUT_SHORT, json.dumps([["mapprep", *arguments], limits])
    done = subprocess.run(script, capture_output=True, text=True, check=True)
    statuses = [line for line in done.stdout.splitlines() if line.startswith("status")]
    assert status == 0 and len(statuses) == len(limits) and "status 0" not in statuses
    assert "Traceback" not in done.stderr
    assert out.read_bytes() == before and len(list(out.parent.iterdir())) == 1 + drafts  # of the last kill
    assert run(*arguments).status == 0 and list(out.parent.iterdir()) == [out]


@pytest.mark.parametrize("command", ["export", "package", "locate"])
def test_a_full_disk_or_a_kill_leaves_the_earlier_output(world, tmp_path, command):
    Image.new("L", (64, 64)).save(tmp_path / "a.png")
    more = {"export": ["--level", 1, "--overwrite"], "package": [], "locate": [tmp_path / "a.png"]}[command]
    assert_survives(tmp_path / "out/out", command, world.region, *more, "--out")


def test_and_the_earlier_mosaic(misplaced, fly, tmp_path):
    arguments = (
        "mosaic",
        misplaced.region,
        fly([(150, 150), (250, 150)], 1),
        "--gsd",
        2,
        "--overwrite",
        "--out",
    )
    # Its nameless scratch file is larger than the output, so that is what meets the limit.
    assert_survives(tmp_path / "out/out.tif", *arguments, drafts=0)


@pytest.mark.parametrize("option", ["--report", "--geojson"])
def test_and_the_earlier_verification(misplaced, tmp_path, option):
    arguments = "verify", misplaced.region, "--height", 300, option
    assert_survives(tmp_path / "out/out", *arguments, spare_bytes=REPORT_SPARE_BYTES)


@pytest.mark.parametrize("option", ["--report", "--save-calibration"])
def test_and_the_earlier_evaluation(misplaced, fly, tmp_path, option):
    flight = fly([(150, 150), (590, 150), (590, 450)], 6)
    arguments = "evaluate", misplaced.region, flight, option
    assert_survives(tmp_path / "out/out", *arguments, spare_bytes=REPORT_SPARE_BYTES)


def test_an_output_follows_a_link_and_keeps_its_permissions(tmp_path):
    (target := tmp_path / "card").write_text("old")
    target.chmod(0o600)
    (tmp_path / "current").symlink_to(target)
    write_whole(tmp_path / "current", b"new")
    assert (tmp_path / "current").is_symlink() and target.read_text() == "new"
    assert target.stat().st_mode & 0o777 == 0o600


def test_one_frames_failure_does_not_lose_the_batch(world, tmp_path):
    for name in ("a.png", "b.png"):
        Image.new("L", (64, 64)).save(tmp_path / name)
    with mock.patch.object(mapprep.Locator, "locate", side_effect=[MemoryError(), mapprep.NoFix("blank")]):
        located = mapprep.locate(world.region, tmp_path)
    assert [one.reason for one in located] == ["the matcher failed (MemoryError)", "blank"]


@pytest.mark.parametrize("start", ["#REF!", "#BEZUG!", "#N/A", "#####"])
@pytest.mark.parametrize(("column", "note"), [("", ""), (",note", ",north corner of the barn")])
def test_a_row_that_a_spreadsheet_failed_to_compute_is_no_comment(tmp_path, start, column, note):
    rows = f"col,row,lon,lat{column}\n#corners, from the north\n# 1,2,8,47\n#3,4,8,47\n0,0,8,47\n"
    (table := tmp_path / "p.csv").write_text(rows)
    assert len(read_control_table(table, None).points.pixels) == 1
    table.write_text(f"{rows}{start},30,8,47{note}\n")
    with pytest.raises(mapprep.MapprepError, match="line 6, column col"):
        read_control_table(table, None)
