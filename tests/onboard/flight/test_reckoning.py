"""A circle of 80 m at 20 m/s, which a velocity from pictures alone cannot follow."""

import math

import numpy as np
import pytest
from pytest import approx

from mapprep.onboard.flight.reckoning import PositionEstimate, Reckoner
from mapprep.onboard.flight.timing import Travel
from mapprep.onboard.store.plane import moved, offset_m

CENTRE = 47.0, 8.0


def place_m(time_s):
    return 80 * np.array([np.sin(time_s / 4), np.cos(time_s / 4)])


def velocity_mps(time_s):
    return (place_m(time_s + 0.001) - place_m(time_s - 0.001)) / 0.002


class Circling:
    def __init__(self, autopilot_off_mps=(0, 0)):
        self.travel, self.step, self.off_mps = Travel(1.2), 0, autopilot_off_mps
        self.reckoner, self.adrift_m = Reckoner(self.travel.at), np.zeros(2)

    def fly(self, to_s, sees="fixes", adrift_mps=(0, 0)):
        """Frames are 0.3 s old. Returns the estimate for the end, and its error."""
        began_s = self.step / 10
        for step in range(self.step, round(to_s * 10) + 1):
            self.step, seen_s = step, step / 10 - 0.3
            self.travel.add(step / 10, velocity_mps(step / 10) + self.off_mps)
            place = moved(CENTRE, place_m(seen_s) + self.adrift_m + np.multiply(adrift_mps, seen_s - began_s))
            times_s = np.linspace(seen_s - 1.4, seen_s, 15)
            mean_mps = tuple(np.polyfit(times_s, place_m(times_s).T, 1)[0] + adrift_mps)
            if sees:
                self.reckoner.see(
                    PositionEstimate(seen_s, place, 2, seen_s if sees == "fixes" else 0, mean_mps),
                    times_s[[0, -1]],
                )
        now = self.reckoner.at(to_s)
        return now, now and math.dist(offset_m(CENTRE, now.lat_lon_deg), place_m(to_s))


def test_position_and_velocity_are_as_of_now_in_a_turn():
    now, error_m = Circling().fly(5)
    assert error_m < 0.05 and now.velocity_mps == approx(velocity_mps(5), abs=0.05)
    assert now.sigma_m == approx(2, abs=0.05)


def test_a_position_is_carried_through_turns_for_as_long_as_its_sigma_is_of_use():
    flight = Circling()
    flight.fly(5)
    now, error_m = flight.fly(35, sees=None)
    assert error_m < 0.5 and 30 < now.sigma_m < 35 and not now.is_fix
    assert flight.fly(46, sees=None)[0] is None


@pytest.mark.parametrize("off_mps", [2, 20])
def test_an_autopilot_whose_velocity_is_false_widens_the_sigma(off_mps):
    flight = Circling((off_mps, 0))
    flight.fly(8)
    now, error_m = flight.fly(11, sees=None)
    assert 5 < error_m < 3 * now.sigma_m


def test_motion_seen_holds_the_position_but_waves_do_not_carry_it_away():
    landing, over_waves = Circling(), Circling()
    landing.fly(5), over_waves.fly(5)
    assert landing.fly(90, sees="motion")[0].sigma_m < 2.1
    assert over_waves.fly(40, sees="motion", adrift_mps=(0, 5))[1] < 1
    over_waves.adrift_m = np.array([0, 175])  # it is over land again, and keeps that error
    assert over_waves.fly(60, sees="motion")[0] is None


def test_the_autopilots_velocity_is_not_summed_across_a_silence():
    flight = Circling()
    flight.fly(5)
    flight.step = 80
    now, error_m = flight.fly(8, sees=None)
    assert 10 < error_m < 3 * now.sigma_m


@pytest.mark.parametrize(("off_m", "taken_m", "sigma_m"), [(8, 0, 2), (40, 40, 8)])
def test_a_vague_fix_leaves_a_sharp_position_alone_unless_it_contradicts_it(off_m, taken_m, sigma_m):
    flight = Circling()
    flight.fly(5)
    vague = PositionEstimate(4.8, moved(CENTRE, place_m(4.8) + np.array([off_m, 0])), 8, 4.8)
    flight.reckoner.see(vague, (4.8, 4.8))
    now = flight.reckoner.at(4.8)
    assert offset_m(CENTRE, now.lat_lon_deg) - place_m(4.8) == approx([taken_m, 0], abs=0.1)
    assert now.is_fix and now.sigma_m == approx(sigma_m, abs=0.1)
