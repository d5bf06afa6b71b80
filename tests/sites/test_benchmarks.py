"""Small parts of the pose and twins benchmarks. Skipped without the data."""

import pytest

from benchmarks import tracking
from benchmarks.low_flights import at_night, land
from benchmarks.off_map import farmland_trial, twin_trial
from benchmarks.pose import CLASSES, Tally, run_trials
from benchmarks.towns import built_map
from benchmarks.twins import twins_map
from mapprep import Locator, Navigator, NoFix
from mapprep.onboard.matching.decide import Refusal
from mapprep.onboard.navigation.tracking import errands

pytestmark = pytest.mark.usefixtures("shared_data")


def test_sigma_is_honest_and_useful_whatever_is_amiss():
    trials = [one for one in run_trials(seed=3, numbers=range(100, 200)) if not one.cancels]
    total = Tally.of(trials)
    assert total.fixes >= 0.88 * total.frames
    assert total.within_three_sigma >= 0.98 * total.fixes
    assert total.wrong == 0
    assert Tally.of([one for one in trials if one.kind == CLASSES[0]]).median_sigma_m < 2.5
    amiss = Tally.of([one for one in trials if one.kind != CLASSES[0]])
    assert amiss.median_sigma_m <= 3 * amiss.median_error_m


@pytest.mark.parametrize(
    ("number", "reason"),
    [(10959, Refusal.AMBIGUOUS), *((one, Refusal.TWIN) for one in (20987, 50365, 70361))],
)
def test_a_faint_twin_is_refused_though_its_mirror_image_is_fainter_still(number, reason):
    shot = twin_trial(number)
    with built_map("twins", twins_map()) as stored:
        assert Locator(stored).locate(shot.grey, shot.hints) == NoFix(reason)


def test_a_road_and_a_yard_that_fit_others_are_no_fix():
    shot = twin_trial(90125)
    with built_map("twins", twins_map()) as stored:
        assert Locator(stored).locate(shot.grey, shot.hints) == NoFix(Refusal.TWIN)


@pytest.mark.parametrize("number", [110476, 205035])
def test_a_few_objects_on_like_farmland_are_no_fix(number):
    shot = farmland_trial(number)
    with built_map("twins", twins_map()) as stored:
        assert isinstance(Locator(stored).locate(shot.grey, shot.hints), NoFix)


@pytest.mark.parametrize("number", [1001, 1013])
def test_smoothing_does_not_slide_along_a_road_with_a_small_sigma(number, monkeypatch):
    monkeypatch.setattr(errands, "_FIRST_WAIT_S", 1e9)  # doubting the hints takes seconds, and finds nothing
    with built_map(tracking.MAP_NAME, land(0)) as stored:
        causal, smoothed = tracking.fly(Navigator(stored), tracking.plan_of(number), at_night(0))
    assert smoothed.is_fix.sum() > causal.is_fix.sum() > 0
    assert smoothed.wrong == 0
