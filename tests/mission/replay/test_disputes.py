"""Who is blamed when a recorded track and the fixes differ."""

from pathlib import Path

import numpy as np
import pytest

from mapprep.mission.replay.comparing import find_disputes
from mapprep.mission.replay.dispute import Dispute, frames_blamed_on, in_the_light_of
from mapprep.mission.replay.tracks import Timed
from mapprep.onboard import Carried, Fix, NoFix
from mapprep.onboard.flight.receiver import ReceiverReport
from mapprep.onboard.frames import Frame
from mapprep.onboard.matching.geometry import similarity, translation
from mapprep.onboard.navigation.fixes_table import LocatedFrame
from mapprep.onboard.store.plane import moved


def disputes(
    by_receiver,
    by_map=lambda number: 0,
    step_s=2.0,
    count=60,
    has_velocity=False,
    heading_deg=lambda number: 90,
):
    """At 10 m/s to the east. Each function gives a frame's error to the north, or None for no position."""
    frames, reports, noise = [], [], np.random.default_rng(0).normal(0, 1, (count, 2, 2))
    for number in range(count):
        time_s, errors_m = number * step_s, (by_receiver(number), by_map(number))
        recorded, found = (
            None if error_m is None else moved((47, 8), np.add(wobble, (10 * time_s, error_m)))
            for error_m, wobble in zip(errors_m, noise[number], strict=True)
        )
        to_plane = translation(10 * time_s, -(errors_m[1] or 0)) @ similarity(scale=100)
        fix = (
            Fix(*found, 2.0, *found, heading_deg(number), 100, 20, (), frame_to_plane=to_plane)
            if found
            else NoFix("weak")
        )
        frames.append(Timed(number, time_s, LocatedFrame(Frame("f", Path("f")), fix, 1), recorded))
        reports.append(ReceiverReport(time_s, recorded, (10, 0) if has_velocity and recorded else None))
    return find_disputes(frames, reports, 5.0, "")


def between(first, last, error_m):
    return lambda number: error_m if first <= number <= last else 0


def spans(found):
    return [(one.frames[0], one.frames[-1], one.fault, one.blamed) for one in found]


def test_a_good_flight_has_no_dispute_and_a_lone_fix_that_leaps_is_blamed():
    assert disputes(between(0, 0, 0)) == []
    assert spans(disputes(between(0, 0, 0), between(20, 20, 300))) == [(20, 20, "differs", "fixes")]


@pytest.mark.parametrize(
    ("by_map", "step_s"),
    [
        ({10: 300, 30: -200, 55: 500}.get, 2),  # look-alikes, and no other fix
        (lambda n: None if 10 <= n < 20 or 30 <= n < 40 else 200 * (20 <= n < 30), 2),  # gaps hide the leaps
        (between(20, 29, 40), 3),
        (lambda n: 32 * np.sin(n / 6), 2),
    ],
)
def test_wrong_fixes_are_not_blamed_on_a_good_receiver(by_map, step_s):
    found = disputes(between(0, 0, 0), by_map, step_s)
    assert found and frames_blamed_on(found, "receiver") == set()


def test_a_moment_without_gnss_does_not_excuse_later_wrong_fixes():
    found = disputes(between(50, 50, None), between(90, 91, 400), 0.2, 150, has_velocity=True)
    assert spans(found) == [(50, 50, "jammed", "receiver"), (90, 91, "differs", "fixes")]


def test_a_receiver_that_jumps_to_the_truth_was_false_before():
    found = disputes(between(0, 20, 900), count=60, has_velocity=True)
    assert frames_blamed_on(found, "receiver") == set(range(21))


def test_a_miss_that_turns_with_the_aircraft_is_the_cameras():
    found = disputes(between(0, 0, 0), lambda n: 35 if n < 30 else -35, heading_deg=lambda n: 180 * (n >= 30))
    assert spans(found) == [(0, 59, "differs", "map")]


def test_a_track_that_leaps_is_blamed_whichever_it_is():
    assert spans(found := disputes(between(20, 29, 200))) == [(20, 29, "differs", "receiver")]
    assert found[0].apart_m == pytest.approx(200, abs=3) and "leaps" in found[0].why
    assert spans(found := disputes(between(0, 0, 0), between(20, 45, 200))) == [(20, 45, "differs", "fixes")]
    assert frames_blamed_on(found, "receiver") == set()


def test_frames_without_a_fix_belong_to_a_stretch_up_to_the_fixes_that_agree():
    found = disputes(between(20, 29, 200), lambda number: None if number in (10, 20, 25, 29) else 0)
    assert frames_blamed_on(found, "receiver") == set(range(20, 30))


def test_a_slow_drift_is_blamed_on_the_receiver_only_if_the_fixes_cover_separate_ground():
    [found] = disputes(lambda number: max(0, number - 20) * 3)
    assert found.blamed == "receiver" and 21 <= found.frames[0] <= 25 and found.frames[-1] == 59
    [found] = disputes(lambda number: max(0, number - 20) * 3, step_s=0.2)
    assert found.blamed == "unclear"


def test_a_wrong_fix_inside_a_false_stretch_is_not_excused():
    [found] = disputes(between(20, 39, 200), between(30, 31, -400))
    assert (found.blamed, found.strays) == ("receiver", (30, 31))


def test_a_steady_offset_is_the_maps_unless_it_is_too_large_or_ends():
    assert spans(disputes(lambda number: 60)) == [(0, 59, "differs", "map")]
    assert spans(disputes(lambda number: 5000)) == [(0, 59, "differs", "receiver")]
    assert spans(disputes(between(0, 40, 60))) == [(0, 40, "differs", "receiver")]
    assert spans(disputes(lambda number: 60 + 300 * (number > 40))) == [
        (0, 59, "differs", "map"),
        (41, 59, "differs", "receiver"),
    ]


@pytest.mark.parametrize(
    ("by_map", "blamed"), [(lambda number: 0, "receiver"), (lambda number: None, "unclear")]
)
def test_a_receivers_own_jump_and_jamming_need_no_map(by_map, blamed):
    def error_m(number):
        return 0 if number < 50 else 200 if number < 100 else None if number % 3 == 1 else 37 * number % 500

    found = disputes(error_m, by_map, step_s=0.2, count=150, has_velocity=True)
    assert spans(found) == [(50, 99, "jumped", blamed), (100, 149, "jammed", "receiver")]


def test_a_stretch_ends_when_the_receiver_agrees_again():
    found = disputes(between(50, 70, None), step_s=0.2, count=150, has_velocity=True)
    assert spans(found) == [(50, 70, "jammed", "receiver")]


def reviewed(results, frames, blamed, apart_m):
    rows = [LocatedFrame(Frame("f", Path("f")), result, 1) for result in results]
    return [
        row.result
        for row in in_the_light_of([Dispute(0, 1, "", frames, "differs", blamed, "", apart_m)], rows)
    ]


FIX = Fix(47, 8, 2.0, 47, 8, 90, 100, 20, (), frame_to_plane=similarity(scale=100), accuracy_m=5.0)


def test_positions_carried_from_a_withdrawn_fix_go_with_it():
    carried = Carried(47, 8, 3.0, 1.0, "weak")
    results = reviewed([FIX, carried, FIX, carried, carried, FIX, carried], (2,), "fixes", 300)
    assert [type(one) for one in results] == [Fix, NoFix, NoFix, NoFix, NoFix, Fix, Carried]


@pytest.mark.parametrize(
    ("blamed", "apart_m", "accuracy_m"), [("unclear", 40, 40), ("unclear", 900, 5), ("receiver", 40, 5)]
)
def test_a_difference_that_may_be_the_cameras_fault_is_in_the_accuracy(blamed, apart_m, accuracy_m):
    assert reviewed([FIX], (0,), blamed, apart_m)[0].accuracy_m == pytest.approx(accuracy_m, abs=0.1)
