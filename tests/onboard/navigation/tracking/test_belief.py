"""The filter's arithmetic, on cases small enough to work out by hand."""

import math
from dataclasses import replace
from functools import partial

import cv2
import numpy as np
import pytest
from pytest import approx

from mapprep.onboard.matching.policy import POLICY
from mapprep.onboard.matching.propose.sweep import ScoreSurface
from mapprep.onboard.navigation.tracking import standing
from mapprep.onboard.navigation.tracking.belief import (
    ANY_POLARITY,
    Belief,
    Gaussian,
    Likelihood,
    PlaceEstimate,
)
from mapprep.onboard.navigation.tracking.coverage import SeenGround
from mapprep.onboard.navigation.tracking.likelihoods import Peaks, floor_everywhere
from mapprep.onboard.navigation.tracking.patch import Step
from mapprep.onboard.store.grid import Window

SHAPE = Gaussian(
    np.array([math.log(100), math.pi / 2]), np.diag([0.05, 0.05]) ** 2
)  # 100 m wide, facing east
ANY_SHAPE = Gaussian(SHAPE.mean, 1e4 * np.eye(2))
AHEAD = Step(np.array([0, -1.0, 0, 0]), np.zeros((4, 4)))

advanced, standing_of, weighed = (
    partial(one, policy=POLICY) for one in (standing.advanced, standing.standing_of, standing.weighed)
)


def place(sigma_m=3.0, chance=0.5):
    return PlaceEstimate(
        np.append((200, 200), SHAPE.mean), np.diag([sigma_m, sigma_m, 0.05, 0.05]) ** 2, chance
    )


def peaks_at(*places_m, mass_m2=5e3, polarity=ANY_POLARITY):
    lies = np.array([np.append(one, SHAPE.mean) for one in places_m]).reshape(-1, 4)
    covariances = np.tile(np.diag([16, 16, 1e4, 1e4]), (len(lies), 1, 1))
    return Likelihood(
        lies,
        covariances,
        np.full(len(lies), mass_m2),
        np.full(len(lies), polarity),
        floor_everywhere,
        SHAPE,
        0.0,
    )


def likelihood_of(scores):
    peaks = Peaks(1.0, POLICY.usual_ridge)
    peaks.add(
        ScoreSurface(Window(0, 0, *scores.shape), 4.0, np.float32(scores), np.ones(scores.shape, bool)),
        ANY_SHAPE,
    )
    return peaks.likelihood(SHAPE, 0.0)


def test_a_step_is_flown_at_the_hypothesis_heading_and_scale_and_spreads_by_their_errors():
    moved = Belief.of(place()).moved(AHEAD)
    assert moved.means[0, :2] == approx((300, 200))
    assert moved.covariances[0, [0, 1], [0, 1]] == approx(3**2 + 5**2 + 2**2, abs=0.1)  # with the map's warp
    assert moved.moved(AHEAD.reversed()).means[0] == approx(place().mean)


def test_a_peak_gives_bayes_odds_and_a_kalman_update():
    belief = Belief.of(place()).weighed(peaks_at((205, 200)))
    assert belief.chances[0] / belief.lost == approx(5e3 / (math.tau * 25) * math.exp(-0.5), rel=1e-3)
    assert belief.means[0, :2] == approx((200 + 5 * 9 / 25, 200))
    assert belief.covariances[0, 0, 0] == approx(9 * 16 / 25)
    assert belief.chances.sum() + belief.lost == approx(1)


def test_a_sideways_miss_after_a_step_corrects_the_heading():
    belief = Belief.of(place(sigma_m=0.1)).moved(AHEAD).weighed(peaks_at((300, 204)))
    assert math.degrees(belief.means[0, 3]) == approx(90 + math.degrees(0.04) * 25 / 45, abs=0.05)


def test_chance_scores_give_even_odds_at_most():
    noise = cv2.GaussianBlur(np.random.default_rng(0).normal(size=(400, 400)), (0, 0), 1)
    likelihood = likelihood_of(noise / noise.std())
    assert 0.4 < likelihood.masses_m2.sum() / 1600**2 + floor_everywhere([0])[0] <= 1


def test_a_peak_on_a_ridge_counts_for_far_less_than_one_alone():
    alone, ridge = np.zeros((2, 60, 60))
    ridge[30] = 4
    alone[30, 30] = ridge[30, 30] = 5
    assert likelihood_of(ridge).masses_m2.max() < 0.01 * likelihood_of(alone).masses_m2.max()


def test_one_sighting_never_confirms_and_twins_confirm_neither():
    once = weighed(Belief.of(place(chance=0.97)), peaks_at((200, 200), mass_m2=1e12))
    assert standing_of(once) is None
    assert standing_of(weighed(once, peaks_at((200, 200)))).is_confirmed
    belief = Belief.of(place(sigma_m=100))
    for _ in range(6):
        belief = weighed(belief, peaks_at((150, 200), (250, 200)))
    assert belief.lost < 1e-6
    assert standing_of(belief) is None


def test_a_place_is_carried_once_ground_stops_supporting_it_and_confirmed_again_when_it_does():
    exact = replace(place(chance=1), covariance=np.diag([3, 3, 0.01, 0.01]) ** 2)
    belief, states = Belief.of(exact, is_heir=True), []
    for _ in range(6):
        belief = weighed(advanced(belief, AHEAD), peaks_at())
        states.append(standing_of(belief).is_confirmed)
    assert states == [True, True, False, False, False, False]
    assert standing_of(belief).place.mean[:2] == approx((800, 200))
    for _ in range(3):
        belief = weighed(belief, peaks_at((800, 200)))
    assert standing_of(belief).is_confirmed


def test_a_likely_place_is_only_carried_once_its_sigma_passes_a_tenth_of_the_frame():
    sharp, vague = (Belief.of(place(sigma_m, chance=1), is_heir=True) for sigma_m in (9, 11))
    assert standing_of(sharp).is_confirmed and not standing_of(vague).is_confirmed


def test_peaks_of_one_polarity_count_for_more_than_peaks_that_change_it():
    def odds(*polarities):
        belief = Belief.of(place())
        for polarity in polarities:
            belief = belief.weighed(peaks_at((200, 200), mass_m2=1e6, polarity=polarity))
        return belief.chances.sum() / belief.lost

    assert odds(-1) == approx(odds(ANY_POLARITY) / 3, rel=1e-3)
    assert odds(-1, -1) == approx(odds(1, 1)) == approx(45 * odds(-1, 1), rel=2e-2)


def test_three_sigma_reaches_an_unlikely_place_nearby():
    belief = Belief.of(place(sigma_m=20, chance=1), is_heir=True)
    both = replace(peaks_at((200, 200), (221, 200)), masses_m2=np.array([1e9, 2e7]))
    belief = belief.weighed(both)
    assert belief.estimate(belief.is_heir).sigma_m < 5
    assert standing_of(belief).place.sigma_m == approx(20 / 3, rel=0.05)


@pytest.mark.parametrize(("shift", "share"), [(0, 0), (0.25, 0.25), (2, 1)])
def test_only_new_ground_is_new(shift, share):
    coverage, square = SeenGround(), np.array([(0.0, 0), (1, 0), (1, 1), (0, 1)])
    coverage.add(square)
    assert coverage.new_share(square + np.array([shift, 0])) == approx(share, abs=0.02)
