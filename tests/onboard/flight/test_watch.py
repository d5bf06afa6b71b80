"""A flight east at 20 m/s, on a map that is 5 m off, with fixes that scatter as their sigma says."""

import math

import numpy as np
import pytest

from mapprep.onboard.flight.receiver import ReceiverReport
from mapprep.onboard.flight.reckoning import PositionEstimate
from mapprep.onboard.flight.watch import Fault, Watch
from mapprep.onboard.store.plane import moved

START, VELOCITY_MPS = (47.0, 8.0), (20.0, 0.0)


def faults(duration_s, receiver_m, fix_m=lambda time_s: 0, map_m=5):
    """Each change of the verdict, and its time. The errors are northwards; None is no fix."""
    watch, random, changes = Watch(map_sigma_m=5), np.random.default_rng(0), [(None, 0)]
    for time_s in np.arange(0, duration_s, 0.2):
        east_m, off_m, fix_off_m = 20 * time_s, receiver_m(time_s), fix_m(time_s)
        place = None if off_m is None else moved(START, np.array([east_m, off_m + math.sin(time_s / 9)]))
        seen_m = np.array([east_m, map_m + (fix_off_m or 0)]) + random.normal(0, 2, 2)
        fix = None if fix_off_m is None else PositionEstimate(time_s, moved(START, seen_m), 2, time_s)
        watch.hear(ReceiverReport(time_s, place, place and VELOCITY_MPS), fix)
        if fix and place:
            watch.compare(fix, place)
        if watch.fault != changes[-1][0]:
            changes.append((watch.fault, time_s))
    return changes[1:]


@pytest.mark.parametrize("map_m", [5, 15])
def test_a_good_receiver_is_never_accused(map_m):
    assert faults(600, lambda time_s: 0, map_m=map_m) == []


def test_a_wrong_mount_or_latency_does_not_convict_it_when_the_aircraft_turns_back():
    watch = Watch(map_sigma_m=5)
    for time_s in np.arange(0, 80, 0.2):
        ahead, east_m = np.sign(40.1 - time_s), 20 * (40 - abs(40 - time_s))
        fix = PositionEstimate(
            time_s, moved(START, np.array([east_m + 9 * ahead, 0])), 1.7, time_s, (20 * ahead, 0)
        )
        watch.compare(fix, moved(START, np.array([east_m, 0])))
    assert watch.has_agreed and not watch.fault


def test_one_wrong_fix_does_not_convict_it():
    assert faults(60, lambda time_s: 0, fix_m=lambda time_s: 500 * (30 < time_s < 30.3)) == []


@pytest.mark.parametrize(("speed_mps", "within_s"), [(2, 12), (-2, 12), (0.2, 200)])
def test_a_drift_is_found_whichever_way_the_map_is_off(speed_mps, within_s):
    ((fault, time_s),) = faults(300, lambda time_s: speed_mps * max(0, time_s - 60))
    assert fault is Fault.DRIFTS and 60 < time_s < 60 + within_s


def test_a_jump_is_found_at_once_and_forgiven_only_when_the_map_agrees_again():
    (jumped, at_s), (cleared, again_s) = faults(120, lambda time_s: 200 * (30 < time_s < 80))
    assert (jumped, cleared) == (Fault.JUMPS, None) and at_s < 30.3 and 90 <= again_s < 92


def test_a_receiver_that_was_false_from_the_start_is_found():
    ((fault, time_s),) = faults(30, lambda time_s: 300)
    assert fault is Fault.DIFFERS and time_s < 1


def test_a_flickering_receiver_is_not_trusted_between_its_losses():
    found = faults(60, lambda time_s: None if 10 < time_s < 40 and time_s % 4 > 2 else 0, lambda time_s: None)
    assert [fault for fault, _ in found] == [Fault.LOST, Fault.FLICKERS, None] and found[-1][1] > 49
