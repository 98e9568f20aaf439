"""A user's own Mamdani PI takes the route of the built-in rules: lanes, an exact Jacobian, one margin at a kink."""

from dataclasses import dataclass, replace
from itertools import product

import control
import numpy as np
import pytest

import fuzzyctl as fz
from fuzzyctl.design import RuleFormula, SearchSpace
from fuzzyctl.design._batch_margins import BatchMargins
from fuzzyctl.design._batch_simulation import VectorSimulator
from fuzzyctl.design._cost import task_objective
from fuzzyctl.design._family import Candidates, Family
from fuzzyctl.design._search import search_context
from fuzzyctl.design._space import gain_space
from fuzzyctl.fuzzy import symbolic, trapmf, trimf
from fuzzyctl.loop import Controller, LinearPlant
from fuzzyctl.loop.controller_linearisation import resting_rules
from fuzzyctl.task.problem import Problem

PLANT = LinearPlant.from_control(control.tf(2, [10, 7, 1]), dt=0.1, delay=0.5, input_limits=(-5, 5))
TASK = fz.Task(steps=(0.5, 2), duration=40)
LABELS = ("NB", "NS", "Z", "PS", "PB")


def sets_of(knot):
    knots = [-2.0, -1.0, -knot, 0.0, knot, 1.0, 2.0]
    return {label: knots[i : i + 3] for i, label in enumerate(LABELS)}


def fuzzy_pi(knot=0.5):
    e, de, du = (
        fz.Variable(name, (-1, 1), {label: trimf(*params) for label, params in sets_of(own).items()})
        for name, own in (("e", knot), ("de", 0.5), ("du", 0.5))
    )
    rules = [
        f"if e is {LABELS[i]} and de is {LABELS[j]} then du is {LABELS[np.clip(i + j - 2, 0, 4)]}"
        for i, j in product(range(5), repeat=2)
    ]
    return fz.FuzzyController(fz.Mamdani([e, de], [du], rules), gains=(0.007, 0.3), output_gains=(1.7,), dt=0.1)


def test_the_gains_at_a_kink_are_exact():
    # Along an axis, a degree d adds an area d w whose centre is 3/2 w away, beside the area w of the middle set.
    np.testing.assert_allclose(resting_rules(fuzzy_pi(0.4), (0.0,)).matrix, [[1.5 * 0.5 / 0.4, 1.5, 0]], atol=1e-9)


def test_a_relay_is_not_taken_for_flat():
    e = fz.Variable("e", (-1, 1), {"below": trapmf(-1, -1, 0, 0), "above": trapmf(0, 0, 1, 1)})
    relay = fz.Sugeno([e], [fz.Variable("u", (-1, 1))], ["if e is below then u = -1", "if e is above then u = 1"])
    assert fz.margins(PLANT, fz.FuzzyController(relay, dt=0.1)).status == "unstable"


def test_a_kink_in_plain_python_is_not_taken_for_instability():
    law = fuzzy_pi()

    @dataclass(frozen=True)
    class Plain(Controller):
        n_states = 2

        def step(self, x, r, y):
            u = x[0] + 1.7 * law.system([0.007 * (r[0] - y[0]), 0.3 * (x[1] - y[0])])
            return [u, y[0]], u

    found = fz.margins(PLANT, Plain(dt=0.1))
    assert found.stable and not found.smooth
    assert found.disk == pytest.approx(fz.margins(PLANT, law).disk, rel=1e-3)


def free_knot(space):
    """The same members, as one formula in which the knot is a constant."""
    start = fuzzy_pi()

    def outputs(k, inputs):
        return symbolic.outputs(start.system, inputs, {("e", label): own for label, own in sets_of(k.KNOT).items()})

    return replace(space, constants=lambda v: {**start.constants(), "KNOT": v[:, 0]}, rules=RuleFormula(outputs))


@pytest.mark.parametrize("form", [lambda space: space, free_knot], ids=["rebuilt", "symbolic"])
def test_the_search_finds_the_margins_of_each_member(form):
    problem = Problem(PLANT, TASK)
    family = Family(form(SearchSpace([[0.5]], lambda vector: fuzzy_pi(vector[0]))), PLANT)
    candidates = Candidates(family, np.array([[0.3], [0.5], [0.7]]))
    disks = BatchMargins(problem, family, search_context(problem).grids)(candidates, fine=True)[0]
    np.testing.assert_allclose(disks, [fz.margins(PLANT, law).disk for law in candidates.controllers], atol=0.003)
    assert disks.min() > 0.4


def test_tuning_at_a_kink_sees_the_margin_that_python_control_finds():
    law = fuzzy_pi().replace(gains=(0.00686, 0.3047), output_gains=(1.7226,))
    z = control.tf([1, 0], 1, PLANT.dt)
    on_e, on_de = 1.5 * law.output_gains[0] * np.array(law.gains)  # The slope along each axis is 3/2.
    loop = (on_e * z / (z - 1) + on_de) * control.c2d(control.tf(2, [10, 7, 1]), PLANT.dt) / z**5
    sensitivity = 1 / (1 + loop(np.exp(1j * np.geomspace(1e-4, np.pi, 4000))))
    disk = 1 / np.abs(sensitivity - 0.5).max()
    assert disk == pytest.approx(0.79, abs=0.01)
    assert fz.margins(PLANT, law).disk == pytest.approx(disk, abs=0.003)

    problem = Problem(PLANT, TASK)
    rebuilt = SearchSpace([[0.5]], lambda vector: law.replace(system=fuzzy_pi(np.clip(vector[0], 0.1, 0.9)).system))
    for space in (gain_space(law, problem.scales), rebuilt):
        family = Family(space, PLANT)
        margins = BatchMargins(problem, family, search_context(problem).grids)
        assert margins(Candidates(family, family.starts[:1]), fine=True)[0] == pytest.approx(disk, abs=0.003)


def test_lanes_run_the_rules_as_the_engine_does_even_if_they_are_not_0_at_rest():
    law = fuzzy_pi().replace(roles=["u"], ki=0.05)
    law = law.replace(system=law.system.with_term("du", "Z", trimf(-0.3, 0.1, 0.5)))
    problem = Problem(PLANT, replace(TASK, load=0.2, duration=10))
    family = Family(gain_space(law, problem.scales), PLANT)
    assert family.law.inner is None
    candidates = Candidates(family, family.starts[:2])
    objective = task_objective(problem)
    episodes = objective.draw(10, np.random.default_rng(0))
    run = VectorSimulator(search_context(problem).plants, family, objective.figures, 0.0).prepare(episodes)
    for figures, member in zip(run(candidates, False), candidates.controllers, strict=True):
        expected = problem.run(member, episodes).figures(objective.figures, problem.task.bands(episodes.step))
        np.testing.assert_allclose(figures, list(expected.values()), rtol=1e-6, atol=1e-6)


def test_rules_without_a_formula_keep_their_kernel():
    law = fuzzy_pi()
    by_maxima = law.replace(system=law.system.replace(defuzzifier="mom"))
    assert Family(gain_space(by_maxima, Problem(PLANT, TASK).scales), PLANT).law.inner is not None
