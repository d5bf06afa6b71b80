"""The bars on real imagery, with default options. These are skipped without the data."""

import pytest

import mapprep
from benchmarks.real_sites import TRUTH_SIGMAS_M, read_shots, run_site, site_map
from mapprep.onboard.navigation.fix import Fix
from mapprep.onboard.store.plane import ELLIPSOID

pytestmark = pytest.mark.usefixtures("shared_data")


@pytest.mark.parametrize(
    ("site", "least_found", "goal", "most_median_m"),
    [
        ("town-flight", 29, 29, 11),
        ("four-years-later", 45, 47, 1),
        ("thermal-day", 28, 29, 9),
        ("thermal-night", 22, 26, 7),
        ("thermal-heath", 13, 13, 1.5),
        ("hillside-120m", 66, 66, 10),
    ],
)
def test_finds_the_frames_and_none_wrongly(site, least_found, goal, most_median_m):
    with site_map(site) as stored:
        score = run_site(stored, read_shots(site))
    assert score.wrong == []
    assert len(score.found) >= least_found
    assert score.median_error_m <= most_median_m
    if site in TRUTH_SIGMAS_M:
        assert score.within_three_sigma(TRUTH_SIGMAS_M[site]) >= 0.95 * len(score.found)
    if len(score.found) < goal:
        pytest.xfail(f"{len(score.found)} found, and the goal is {goal}")


def test_photos_are_located_from_their_own_tags(shared_data, tmp_path):
    folder = shared_data / "samples/dji-flight"
    mapprep.build_region(folder / "orthophoto.tif", tmp_path / "region.zarr")
    errors_m = {
        one.frame.path.stem: ELLIPSOID.inv(
            *one.frame.gnss_lat_lon_deg[::-1], one.result.lon_deg, one.result.lat_deg
        )[2]
        for one in mapprep.locate(tmp_path / "region.zarr", sorted(folder.glob("*.JPG")))
        if isinstance(one.result, Fix)
    }
    close = {name for name, error_m in errors_m.items() if error_m <= 6}
    assert len(close) >= 14
    yaw_reversed = {f"DJI_00{number}" for number in range(24, 30)}
    assert len(close & yaw_reversed) >= 4
    assert max(errors_m.values()) <= 15
