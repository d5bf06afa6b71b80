from dataclasses import replace

from mapprep import Calibration, Contradiction, Fix
from mapprep.onboard.navigation.contradictions import contradiction_lines

FIX = Fix(47.0, 9.0, 1.5, 47.0, 9.0, 0.0, 100.0, 40, ())


def lines(*each_fix):
    return list(contradiction_lines([replace(FIX, contradictions=found) for found in each_fix]))


def test_what_most_fixes_agree_on_is_said_once():
    narrow = [(Contradiction("hfov_deg", 66, seen, 0.99),) for seen in (44, 45.2, 47)]
    assert lines(*narrow, ()) == ["The field of view looks like 45 degrees, not 66."]
    assert lines(*narrow, (), (), ()) == []
    assert lines() == []


def test_another_explanation_is_named():
    scale = Contradiction("hfov_deg", 66, 45, 0.6), Contradiction("height_m", 120, 77, 0.4)
    assert lines((*scale, Contradiction("pitch_deg", -90, -84, 0.6))) == [
        "The field of view looks like 45 degrees, not 66; or else the height looks like 77 m, not 120.",
        "The pitch looks like 6 degrees more than stated; or else the ground slopes.",
    ]


def test_a_calibration_that_changed_the_hints_is_blamed():
    fix = replace(FIX, contradictions=(Contradiction("heading_deg", 350, 10, 1.0),))
    assert list(contradiction_lines([Calibration(heading_bias_deg=20).correct_fix(fix)])) == [
        "The heading looks like 20 degrees more than stated.",
        "Those are the hints as the calibration corrects them, so it may be out of date.",
    ]


def test_a_heading_is_compared_frame_by_frame():
    turned = [(Contradiction("heading_deg", stated, stated - 30, 1.0),) for stated in (5, 170, 350)]
    assert lines(*turned) == ["The heading looks like 30 degrees less than stated."]
