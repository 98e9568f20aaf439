"""`trim` finds a rest where an actuator has backlash, a dead band, stiction or steps."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pytest

import fuzzyctl as fz
from fuzzyctl.loop import respond, trim


def dead_band(u, half):
    return u - min(max(u, -half), half)


# From the valve's position and its command to its next position.
VALVES = {
    "backlash": lambda v, u: min(max(v, u - 1), u + 1),
    "wide backlash": lambda v, u: min(max(v, u - 15), u + 15),
    "dead band": lambda v, u: dead_band(u, 5),
    "overlap": lambda v, u: min(max(2 * (u - 55), 0), 70),
    "stiction": lambda v, u: u if abs(u - v) > 3 else v,
    "slow with a dead band": lambda v, u: v + min(max(dead_band(u - v, 1), -2), 2),
    "dead band and backlash": lambda v, u: min(max(v, dead_band(u, 8) - 1), dead_band(u, 8) + 1),
    "curved with backlash": lambda v, u: min(max(v, u * abs(u) / 100 - 1), u * abs(u) / 100 + 1),
    "steps": lambda v, u: 2 * round(u / 2),
}


@dataclass(frozen=True)
class Room(fz.Plant):
    valve: Callable
    n_states = 3

    def step(self, x, u):
        v = self.valve(x[0], u[0])
        return [v, x[1] + self.dt / 120 * (0.4 * v - x[1]), x[2] + self.dt / 900 * (x[1] + 5 - x[2])]

    def output(self, x):
        return x[2]


@pytest.mark.parametrize("limits", [(0, 100), None])
@pytest.mark.parametrize("valve", VALVES)
def test_a_room_rests_at_its_set_point(valve, limits):
    room = trim(Room(VALVES[valve], dt=10, delay=30, input_limits=limits), output=21)
    assert room.x0 == pytest.approx((40, 16, 21))
    np.testing.assert_allclose(respond(room, np.full(500, room.u0[0])), 21, rtol=1e-8)


@pytest.mark.parametrize("valve", VALVES)
def test_a_room_rests_under_a_given_command(valve):
    room = trim(Room(VALVES[valve], dt=10, input_limits=(0, 100)), input=60)
    assert room.u0 == pytest.approx([60])
    assert room.step(np.array(room.x0), np.array(room.u0)) == pytest.approx(room.x0)


def test_a_continuous_plant_with_a_dead_band_rests():
    @dataclass(frozen=True)
    class Basin(fz.ODEPlant):
        n_states = 1

        def derivative(self, x, u):
            return [dead_band(u[0], 0.4) - 0.5 * math.sqrt(max(x[0], 0.0))]

        def output(self, x):
            return x[0]

    assert trim(Basin(dt=0.1, input_limits=(0, 3)), output=4).u0 == pytest.approx([1.4])


def test_two_inputs_with_dead_bands_rest_on_opposite_sides():
    @dataclass(frozen=True)
    class Pair(fz.Plant):
        n_states = 2
        n_inputs = 2
        n_outputs = 2

        def step(self, x, u):
            return 0.9 * x + 0.1 * np.array([dead_band(push, 1) for push in u])

        def output(self, x):
            return x

    assert trim(Pair(dt=1, input_limits=(-10, 10)), output=(0.5, -3)).u0 == pytest.approx([1.5, -4])


@pytest.mark.parametrize(("valve", "output"), [("overlap", 40), ("steps", 21.3)])
def test_an_output_that_no_command_holds_is_refused(valve, output):
    with pytest.raises(fz.FuzzyctlError, match="no rest point"):
        trim(Room(VALVES[valve], dt=10, input_limits=(0, 100)), output=output)
