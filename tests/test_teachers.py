"""Trees of regions from any teacher, and faithful copies, judged in plain loops."""

import math
from dataclasses import dataclass, replace

import control
import numpy as np
import pytest

import fuzzyctl as fz
from fuzzyctl.controllers import PID
from fuzzyctl.design._family import Candidates, Family
from fuzzyctl.design._growth import Regions
from fuzzyctl.design.partition import RuleTree
from fuzzyctl.design.regions import larger_trees
from fuzzyctl.design.samples import samples_of
from fuzzyctl.design.teachers import Teacher
from fuzzyctl.loop import LinearPlant
from fuzzyctl.loop.open_loop import Replay
from fuzzyctl.plants import SwingUp
from fuzzyctl.task.problem import Problem
from fuzzyctl.task.symmetry import is_odd, reads_its_state

WEIGHTS = {"angle": 1, "speed": 0.1, "torque": 0.001}
SWING = fz.Task(starts={"angle": (-math.pi, math.pi), "speed": (-1, 1)}, weights=WEIGHTS, duration=10)
QUICK = {"n_cases": 10, "proof_work": 0, "strict": False}
LAG = control.tf(2, [5, 1])
STEPS = fz.Task(steps=(0.5, 2), duration=15)


def energy_law(r, y):
    angle, speed = y
    if abs(angle) < 0.6 and abs(speed) < 3:
        return -9 * angle - 2 * speed
    missing = 15 * (1 - math.cos(angle)) - speed**2 / 2
    return 0.6 * missing * speed if abs(speed) > 0.1 else math.copysign(2, speed)


def swung(step_of, n=150):
    """The mean cost and the share that ends upright, by Gymnasium's equations."""
    costs, upright = [], []
    for angle, speed in np.random.default_rng(1).uniform((-math.pi, -1), (math.pi, 1), (n, 2)):
        step, cost = step_of(), 0.0
        for _ in range(200):
            angle = math.remainder(angle, math.tau)
            torque = min(max(float(step(0.0, [angle, speed])), -2), 2)
            cost += angle**2 + 0.1 * speed**2 + 0.001 * torque**2
            speed = min(max(speed + 0.05 * (15 * math.sin(angle) + 3 * torque), -8), 8)
            angle += 0.05 * speed
        costs.append(cost)
        upright.append(abs(math.remainder(angle, math.tau)) < 0.05)
    return np.mean(costs), np.mean(upright)


@pytest.mark.slow
def test_a_faithful_copy_of_an_energy_law_costs_as_much():
    copy = fz.distill(SwingUp(), energy_law, SWING, faithful=True, **QUICK)
    (ours, upright), (theirs, _) = swung(lambda: copy.controller.start().step), swung(lambda: energy_law)
    assert upright == 1 and ours == pytest.approx(theirs, rel=0.05)
    assert 50 < copy.fidelity < 100


def test_a_function_teaches_rules_that_swing_up_where_one_rule_cannot():
    result = fz.distill(SwingUp(), energy_law, SWING, max_rules=3, budget=8000, **QUICK)
    cost, upright = swung(lambda: result.controller.start().step, 40)
    assert upright == 1 and cost < 1.1 * swung(lambda: energy_law, 40)[0]
    assert swung(lambda: result.linear.start().step, 40)[1] < 1
    assert result.disk >= 0.5 and result.controller.system.n_rules == 3


@pytest.mark.parametrize("symmetric", [True, False])
def test_every_tree_runs_in_the_search_as_its_printed_rules_do(symmetric):
    problem = Problem(SwingUp(), replace(SWING, duration=2))
    runs = Teacher(energy_law, problem, 0).recordings[:12]
    kinds = ["e", "de", "u_prev", "dr", "du", "kr"]
    regions = Regions.of(
        problem, samples_of(problem, runs), kinds, 0, None, symmetric=symmetric, fitted_kinds=["e", "de"]
    )
    rng = np.random.default_rng(0)
    rules = regions.fitter.fit(RuleTree(), {}).rules
    r, y = (np.array([getattr(run, name)[:30] for run in runs if len(run.u) >= 30]) for name in "ry")
    for _ in range(3):
        proposals = regions.fitter.proposals(rules, 30)
        rules = proposals[rng.integers(len(proposals))].fits[0].rules
        space = regions.space(rules)
        vector = space.vector(rules) + 0.1 * rng.standard_normal(space.parameters.size)
        family = Family(space.around(vector), problem.plant)
        law = family.build(vector)
        printed = Replay(law, r, y).commands(law.parameters()[None])
        searched = Replay(family.law, r, y).commands(Candidates(family, vector[None]).parameters)
        np.testing.assert_allclose(searched, printed, atol=1e-8)
        assert law.system.n_rules == rules.tree.n_rules
        mirrored = Replay(law, -r, -y).commands(law.parameters()[None])
        assert np.allclose(mirrored, -printed, atol=1e-8) == symmetric


def test_a_symmetric_tree_grows_on_both_sides_at_once():
    problem = Problem(SwingUp(), replace(SWING, duration=2))
    samples = samples_of(problem, Teacher(energy_law, problem, 0).recordings[:4])
    signals = Regions.of(problem, samples, ["e"], 0, None, symmetric=True, fitted_kinds=["e"]).fitter.signals
    sizes = [
        sorted(tree.n_rules for tree, _ in larger_trees(RuleTree(signals[0]), signals, symmetric=own))
        for own in (True, False)
    ]
    assert sizes == [[5, 5, 7], [5, 5, 5, 5]]


def test_what_spares_numbers_is_found_only_where_it_holds():
    @dataclass(frozen=True, kw_only=True)
    class Ratchet(SwingUp):
        def step(self, x, u):
            return super().step(x, u) - [0, 0.05 * max(x[1], 0)]

    assert is_odd(Problem(SwingUp(), SWING)) and reads_its_state(SwingUp())
    assert not is_odd(Problem(Ratchet(), SWING))
    assert not is_odd(Problem(SwingUp(input_limits=(-2, 3)), SWING))
    assert not is_odd(Problem(SwingUp(), replace(SWING, bounds={"speed": (-7, 8)})))
    assert not reads_its_state(SwingUp(delay=0.05))
    assert not reads_its_state(LinearPlant.from_control(control.tf(1, [1, 1, 0]), dt=0.1))


def pi_teachers():
    dt = 0.25
    pi = PID(2.0, 0.5, dt=dt)
    block = control.nlsys(
        lambda t, x, u, p: x + dt * (u[0] - u[1]),
        lambda t, x, u, p: 2 * (u[0] - u[1]) + 0.5 * (x + dt * (u[0] - u[1])),
        states=1, inputs=2, outputs=1, dt=dt,
    )  # fmt: skip
    logs = [fz.simulate(LAG, pi, fz.Step(size, at=1), 15) for size in (0.5, -1, 2, -1.5)]
    linear = control.tf([2 + 0.5 * dt, -2], [1, -1], dt)
    return pi, {"controller": pi, "linear system": linear, "nlsys": block, "logs": logs, "frame": logs[2].to_frame()}


@pytest.mark.parametrize("form", ["controller", "linear system", "nlsys", "logs", "frame"])
def test_a_pi_in_any_form_is_copied_as_one_rule(form):
    pi, teachers = pi_teachers()
    copy = fz.distill(LAG, teachers[form], STEPS, faithful=True, max_rules=3, dt=0.25, **QUICK)
    ours, theirs = (fz.simulate(LAG, law, 1.3, 15) for law in (copy.controller, pi))
    assert copy.controller.system.n_rules == 1 and copy.fidelity > 98
    np.testing.assert_allclose(ours.y, theirs.y, atol=0.01)


def test_a_log_teaches_rules_that_are_redesigned():
    pi, teachers = pi_teachers()
    result = fz.distill(LAG, teachers["logs"], STEPS, max_rules=3, budget=600, dt=0.25, **QUICK)
    assert result.scores["refined"].slowness < 0.5 * fz.evaluate(LAG, pi, STEPS, n_cases=10).slowness


def test_a_neural_policy_that_reads_a_measured_disturbance_is_copied():
    from sklearn.neural_network import MLPRegressor

    X = np.random.default_rng(0).uniform(-2, 2, (400, 2))
    net = MLPRegressor(
        hidden_layer_sizes=8, activation="tanh", solver="lbfgs", max_iter=300, tol=1e-3, random_state=0
    ).fit(X, np.tanh(X[:, 0]) * (2 + 0.5 * X[:, 1]))
    plant = control.ss(0, [[1, 0]], 1, 0, inputs=["push", "mass"])
    task = fz.Task(steps=(0.5, 2), disturbances={"mass": {"range": (-2, 2), "measured": True, "step": 0}}, duration=3)

    def policy(r, y, mass):
        return np.tanh([r - y, mass] @ net.coefs_[0] + net.intercepts_[0]) @ net.coefs_[1] + net.intercepts_[1]

    copy = fz.distill(plant, policy, task, faithful=True, dt=0.1, **QUICK)
    assert copy.fidelity > 90 and copy.controller.measured == ("mass",)
    for error, mass in ((1.5, -1.5), (-0.5, 1.5), (1.5, 1.5)):
        assert copy.controller.start().step(error, 0.0, mass=mass) == pytest.approx(policy(error, 0, mass)[0], abs=0.2)


@pytest.mark.parametrize(
    ("teacher", "words"),
    [
        (lambda r, y: 1 / 0, "at r = .* the teacher raised ZeroDivisionError.*must give a finite u"),
        (lambda r, y: math.nan if y > 0.2 else 1.0, "the teacher gave nan"),
        (lambda r, y: [1.0, 2.0], "the teacher gave"),
        (lambda error: 1.0, "the teacher raised TypeError"),
        (lambda r, y: 0.0, "does nothing"),
        (control.ss(0, [[1, 1, 1]], 1, 0), "as its inputs the errors"),
        (fz.simulate(LAG, PID(1.0, dt=0.5), 1.0, 5), "a row every 0.5 s"),
        (fz.simulate(LAG, PID(1.0, dt=0.25), 1.0, 5).to_frame().drop(columns="u"), "no column u"),
    ],
)
def test_a_bad_teacher_is_named_with_the_remedy(teacher, words):
    with pytest.raises(fz.FuzzyctlError, match=words):
        fz.distill(LAG, teacher, STEPS, dt=0.25, **QUICK)


def test_a_teacher_that_does_not_count_its_states_is_refused():
    block = control.nlsys(lambda t, x, u, p: x + u, lambda t, x, u, p: x, inputs=1, outputs=1, dt=0.25)
    with pytest.raises(fz.FuzzyctlError, match="give states="):
        fz.distill(LAG, block, STEPS, faithful=True, dt=0.25, **QUICK)
