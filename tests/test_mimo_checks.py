"""The checks of a loop and of a task, on plants with several channels."""

from dataclasses import dataclass, replace

import control
import numpy as np
import pytest
from coupled import CART_TASK, lags, random_loop

import fuzzyctl as fz
from fuzzyctl.analysis.robustness import Robustness
from fuzzyctl.errors import ImpossibleTaskError
from fuzzyctl.loop import LinearPlant, LTIController, ODEPlant, respond
from fuzzyctl.loop.plant_linearisation import linearise_plant
from fuzzyctl.plants import CartPole
from fuzzyctl.task.fundamental_limits import _least_noise_gain, noise_warning
from fuzzyctl.task.operating_points import Point
from fuzzyctl.task.problem import Problem


def test_each_loops_gain_is_python_controls_with_the_others_closed():
    found = fz.margins(*random_loop(3, seed=0))
    z = np.exp(2j * np.pi * found.frequencies[::40] * found.dt)
    for place in range(3):
        expected = control.feedback(found.loop, np.diag(np.arange(3) != place) * 1.0)[place, place](z)
        np.testing.assert_allclose(found.response[::40, place], expected, rtol=1e-6)


@pytest.mark.parametrize("own_delay", [0.0, 0.7])
def test_the_delay_margin_is_the_dead_time_at_one_input_at_which_a_simulation_grows(own_delay):
    system = lags([[1.0, 0.3], [-0.4, 2.0]], [[2.0, 3.0], [2.5, 1.5]])
    law = LTIController((), (), (), np.diag([1.0, 1.15]), dt=1.0)
    margin = fz.margins(LinearPlant.from_control(system, dt=1.0, delay=own_delay), law).delay

    def grows(extra):
        plant = LinearPlant.from_control(system, dt=1.0, delay=own_delay + np.array([extra, extra]))
        swings = np.abs(np.diff(fz.simulate(plant, law, [1.0, 1.0], 6000).y[:, 1]))
        return swings[-100:].max() > swings[:100].max()

    assert not grows([0.99 * margin, 0]) and not grows([0, 0.99 * margin])
    assert grows([0, 1.01 * margin])


@dataclass(frozen=True)
class Gantry(ODEPlant):
    """Two unit masses, whose friction damps them at rest, and not on the move."""

    n_states = 4
    n_inputs = 2
    n_outputs = 2

    def derivative(self, x, u):
        return np.concatenate([x[2:], u - 0.2 * np.tanh(x[2:] / 0.02)])

    def output(self, x):
        return x[:2]


def test_a_gantry_has_the_margin_of_its_sliding_masses():
    dt = 0.05
    problem = Problem(Gantry(dt=dt, input_limits=(-10, 10)), fz.Task(steps=(0.1, 1), duration=5))
    lead = control.ss(control.tf([4 + 0.5 / dt, -0.5 / dt], [1, 0], dt))
    robustness = Robustness.measure(problem, LTIController.from_control(control.append(lead, lead)))
    sliding = lead * control.tf(1, [1, 0, 0]).sample(dt)
    expected = control.disk_margins(sliding, np.geomspace(1e-3, np.pi, 2000) / dt)[0]
    assert robustness.least_disk == pytest.approx(expected, rel=0.005) and robustness.where.endswith("while it slides")
    assert (
        expected
        < problem.task.margin
        < fz.margins(problem.plant, LTIController.from_control(control.append(lead, lead))).disk
    )


def test_a_pole_that_falls_under_a_steady_push_does_not_slide():
    assert not any(point.plant.sliding for point in Problem(CartPole(), CART_TASK).points)


def test_a_step_that_all_inputs_together_cannot_reach_in_time_is_refused():
    rates = np.array([[1.0, -0.5], [2.0, 3.0]])
    plant = LinearPlant(np.zeros((2, 2)), rates, np.eye(2), dt=0.1, input_limits=((-1, 1), (-2, 1)))
    task = fz.Task(steps=(1, 17), directions=[1], load=0.2, duration=10)
    assert not Problem(plant, task).reach.left_out  # Either input alone moves y1 by 10 at most.
    reached = (1 * (1 - 0.2) + 0.5 * 2) * 10
    with pytest.raises(ImpossibleTaskError, match=rf"by only {reached:.4g} within 10 s, short of the step of 19 in y1"):
        Problem(plant, replace(task, steps=(1, 19)))
    with pytest.raises(ImpossibleTaskError, match=r"a speed of only 1\.8, and a move of 5 in y1 takes 2"):
        Problem(
            plant,
            fz.Task(moves={"distance": (1, 5), "speed": 2, "acceleration": 9}, directions=[1], load=0.2, duration=10),
        )


@pytest.mark.parametrize("limits", [(-1.0, 2.0), (-1.0, 0.0)])
def test_the_farthest_reach_is_that_of_the_best_bang_bang_commands(limits):
    s = control.tf("s")
    swinging = (1 - 3 * s) / (s**2 + 0.2 * s + 4) + 0.1 / s
    system = control.combine_tf([[0.1 / s, swinging]])
    plant = LinearPlant.from_control(system, dt=0.1, input_limits=((-1, 1), limits))
    impulses = np.column_stack([-np.diff(respond(plant, np.tile(-alone, (101, 1)))) for alone in np.eye(2)])
    best = np.where(impulses[::-1] > 0, [1.0, limits[1]], [-1.0, limits[0]])
    reached = respond(plant, np.vstack([best, best[-1]]))[-1]
    Problem(plant, fz.Task(steps=(0.1, reached), directions=[1], duration=10))
    with pytest.raises(ImpossibleTaskError, match=f"by only {reached:.4g} within"):
        Problem(plant, fz.Task(steps=(0.1, 1.1 * reached), directions=[1], duration=10))


def test_noise_that_no_loop_around_two_unstable_poles_could_filter_is_refused():
    plant = LinearPlant(1.2 * np.eye(2), [[1.0, 0.3], [0.0, 1.0]], np.eye(2), continuous=False, dt=1.0)
    quietest = LTIController((), (), (), np.linalg.inv(plant.B) * (1.2 - 1 / 1.2), dt=1.0)  # It mirrors the poles.
    gain = fz.simulate(plant, quietest, [0.0, 0.0], 100_000, noise=1.0, seed=0).y.std()
    task = fz.Task(steps=(1, 2), noise=1.0, tolerance=0.9, duration=50)
    mild, wild = ([Point(linearise_plant(own), (0.0, 0.0))] for own in (plant.replace(A=1.01 * np.eye(2)), plant))
    assert "only a slow loop" in noise_warning(task, mild)
    with pytest.raises(ImpossibleTaskError, match="no loop can filter it out"):
        noise_warning(task, wild)
    assert _least_noise_gain(np.array(plant.A), 2) == pytest.approx(gain, rel=0.02)


def test_an_open_loop_takes_a_disturbance_for_each_input():
    plant = LinearPlant(np.zeros((2, 2)), np.eye(2), np.eye(2), dt=1.0)
    assert respond(plant, np.zeros((2, 2)), disturbance=[1.0, -2.0])[1] == pytest.approx([1.0, -2.0])
    with pytest.raises(fz.FuzzyctlError, match="one for each of 2 input"):
        respond(plant, np.zeros((2, 2)), disturbance=[1.0, 2.0, 3.0])
