"""Propose, measure and decide, each on its own."""

import math
from dataclasses import replace

import numpy as np
import pytest

import mapprep
from mapprep.onboard.matching.decide import Expectation, Inquiry, Match, Refusal, decide
from mapprep.onboard.matching.descriptors import Features
from mapprep.onboard.matching.geometry import centre_of, translation
from mapprep.onboard.matching.hints import Circle
from mapprep.onboard.matching.measure.evidence import Peak, peak_of
from mapprep.onboard.matching.policy import POLICY
from mapprep.onboard.matching.propose.candidates import Candidate
from mapprep.onboard.matching.propose.sweep import Swath
from mapprep.onboard.matching.view import Picture
from mapprep.synthetic import generate_landscape
from tests.onboard.flying import camera_at, hints_of, photo
from tests.rasters import write_recipe


@pytest.fixture(scope="module")
def frame(ground, locator):
    camera = camera_at(ground, 220, 200, heading_deg=40)
    picture = Picture(photo(ground, camera))
    return picture, locator.plane_hints(hints_of(camera), picture)


@pytest.fixture(scope="module")
def inquiry(locator, frame):
    match = locator.matcher.match(*frame)
    return Inquiry((match.measurement,), placement=match.placement)


def with_strength(found, score, tail=1.0):
    evidence = replace(found.evidence, peak=Peak(score, tail), runner_up=3.5, fine_peak=None, broad_peak=None)
    return replace(found, evidence=evidence)


def test_a_score_surface_covers_the_map_and_peaks_at_the_place(locator, frame, inquiry):
    picture, _ = frame
    to_plane = inquiry.measurements[0].alignment.frame_to_plane
    dark, surface, bright = locator.matcher.sweep.surfaces(
        Swath(picture, translation(*-centre_of(to_plane)) @ to_plane, 3, 0.05), None
    )
    assert np.multiply(surface.scores.shape[::-1], surface.cell_m) == pytest.approx(
        (760, 400), abs=2 * surface.cell_m
    )
    peak = np.unravel_index(surface.scores.argmax(), surface.scores.shape)
    place_m = centre_of(inquiry.measurements[0].alignment.frame_to_plane)
    assert np.multiply(peak[::-1], surface.cell_m) == pytest.approx(place_m, abs=surface.cell_m)
    assert surface.scores[:, :150].std() == pytest.approx(1, abs=0.4)
    assert bright.scores[peak] > dark.scores[peak] + 3


def test_a_blank_lake_does_not_raise_chances_scores_on_land(frame, inquiry, tmp_path):
    other = generate_landscape(8, 900, 400, gsd_m=0.6)
    other.rgb[:, 500:] = 80
    other.write(tmp_path / "map.tif")
    mapprep.build_region(tmp_path / "map.tif", tmp_path / "map.zarr", pipeline=write_recipe(tmp_path))
    to_plane = inquiry.measurements[0].alignment.frame_to_plane
    swath = Swath(frame[0], translation(*-centre_of(to_plane)) @ to_plane, 3, 0.05)
    with mapprep.open_map(tmp_path / "map.zarr") as stored:
        for surface in mapprep.Locator(stored).matcher.sweep.surfaces(swath, None):
            shore = round(300 / surface.cell_m)
            assert surface.scores[:, :shore].std() == pytest.approx(1, abs=0.15)


def test_a_wrong_place_is_measured_too_and_found_weak(locator, frame, inquiry):
    picture, hints = frame
    aside = translation(-110, 60) @ inquiry.measurements[0].alignment.frame_to_plane
    found = locator.matcher.measurer.measure(Candidate(picture, aside, 0.0), hints, 1e5)
    assert decide(replace(inquiry, measurements=(found,)), POLICY).reason == Refusal.WEAK


def test_the_policy_alone_sets_the_bar(inquiry):
    assert isinstance(decide(inquiry, POLICY), Match)
    assert decide(inquiry, replace(POLICY, safety_margin=100)).reason == Refusal.WEAK
    assert decide(inquiry, replace(POLICY, most_sigma_widths=1e-4)).reason == Refusal.UNCERTAIN


def test_a_predicted_place_needs_less_but_only_where_it_was_expected(inquiry):
    faint = with_strength(inquiry.measurements[0], 5.2)
    assert decide(replace(inquiry, measurements=(faint,)), POLICY).reason == Refusal.WEAK
    x_m, y_m = centre_of(faint.alignment.frame_to_plane)
    predicted = replace(inquiry, measurements=(replace(faint, positions_tried=0),))
    here, there = (Expectation((0, 0), Circle((x_m + aside_m, y_m), 5)) for aside_m in (0, 10))
    assert isinstance(decide(replace(predicted, expected=here), POLICY), Match)
    assert decide(replace(predicted, expected=there), POLICY).reason == Refusal.WEAK


@pytest.mark.parametrize(("ridge", "twin_log_odds", "is_fix"), [(1, -1, True), (3, -1, False), (3, -5, True)])
def test_a_faint_place_along_a_road_must_hold_across_the_frame(inquiry, ridge, twin_log_odds, is_fix):
    [found] = inquiry.measurements
    found = with_strength(found, POLICY.bar(found.positions_tried, found.evidence.area_px) + 0.5)
    found = replace(found, evidence=replace(found.evidence, ridge=ridge))
    verdict = decide(replace(inquiry, measurements=(found,), twin_log_odds=twin_log_odds), POLICY)
    assert isinstance(verdict, Match) if is_fix else verdict.reason == Refusal.TWIN


@pytest.mark.parametrize(
    ("over_bar", "tail", "reason"),
    [(0.5, 1, None), (0.5, 1.3, Refusal.TWIN), (2.5, 1.3, None), (-0.1, 0.8, Refusal.WEAK)],
)
def test_a_long_tail_of_chance_asks_for_more_and_a_short_one_never_for_less(inquiry, over_bar, tail, reason):
    [found] = inquiry.measurements
    found = with_strength(found, POLICY.bar(found.positions_tried, found.evidence.area_px) + over_bar, tail)
    verdict = decide(replace(inquiry, measurements=(found,)), POLICY)
    assert verdict.reason == reason if reason else isinstance(verdict, Match)


@pytest.mark.parametrize(("objects", "least", "most"), [(0, 0.9, 1.05), (2, 1.15, 3)])
def test_a_few_objects_on_bare_ground_give_chance_a_long_tail(objects, least, most):
    random = np.random.default_rng(0)
    thing = 8 * random.normal(size=(4, 5, 5))

    def features(side, count):
        values = random.normal(size=(4, side, side)).astype(np.float32)
        for row, col in random.integers(side - 5, size=(count, 2)):
            values[:, row : row + 5, col : col + 5] = thing
        return Features(values, np.ones((side, side), bool))

    assert least < peak_of(features(40, objects), features(104, 4 * objects)).tail < most


def test_what_else_was_measured_can_only_object(inquiry):
    best = with_strength(inquiry.measurements[0], 9)
    inquiry = replace(inquiry, measurements=(best,))
    moved = replace(best.alignment, frame_to_plane=translation(200, 0) @ best.alignment.frame_to_plane)
    rival = with_strength(replace(best, alignment=moved), 12)
    assert decide(replace(inquiry, turned=(rival,)), POLICY).reason == Refusal.AMBIGUOUS
    assert decide(replace(inquiry, mirrored=(rival,)), POLICY).reason == Refusal.MIRRORED
    assert decide(replace(inquiry, twin_log_odds=math.inf), POLICY).reason == Refusal.TWIN
