"""The fuzzy PID, and any other scheduler of a PID: it contains the tuned PID, and tuning keeps what its rules mean."""

from dataclasses import replace
from functools import cache

import control
import numpy as np
import pytest
from exploring import exploring

import fuzzyctl as fz
from fuzzyctl.controllers import PID, FuzzyPID
from fuzzyctl.design import gain_space
from fuzzyctl.design._stages import _earns_its_place, _effort_share, is_no_worse
from fuzzyctl.fuzzy import trimf
from fuzzyctl.loop import LinearPlant
from fuzzyctl.report._scheduler_gains import gains_sentence
from fuzzyctl.task import Moves
from fuzzyctl.task.problem import Problem


def lag(gain=2.0, **more):
    return LinearPlant.from_control(control.tf(gain, [10, 7, 1]), dt=0.2, delay=0.4, input_limits=(-5, 5), **more)


PLANT = lag()
TASK = fz.Task(steps=(0.5, 2), duration=20, load=0.2)
BUDGET = 2000


def imported_pi(**fields):
    """A scheduler of the other common kind, whose outputs are whole gains and so are not 0 at rest."""
    e = fz.Variable.triangles("error", (-3, 3), ["N", "Z", "P"])
    rules = [f"if error is {term} then P = {p} and I = {i}" for term, p, i in (("N", 9, 1), ("Z", 4, 2), ("P", 9, 1))]
    system = fz.Sugeno([e], [fz.Variable("P", (0, 10)), fz.Variable("I", (0, 3))], rules)
    return fz.FuzzyController(system, ["e"], roles=["kp", "ki"], dt=0.2, **fields)


@cache
def tuned(family):
    return fz.tune(PLANT, family, TASK, budget=BUDGET).controller


@pytest.mark.parametrize(
    ("e", "rate", "added"),
    [(0, 0, (0, 0, -1)), (-2, 1, (1, -1, -2)), (1, -2, (1, -1, 0)), (2, 1, (-2, 2, 1)), (-1, -1, (2, -1, -2))],
)
def test_at_the_peaks_of_the_sets_one_cell_of_each_table_holds(e, rate, added):
    found = 3 * np.ravel(FuzzyPID(dt=1.0).system([e / 3, rate / 3]))
    np.testing.assert_allclose(found, added, atol=1e-12)


def test_it_is_the_textbook_recursion():
    law = FuzzyPID(2.0, 0.5, 0.3, gains=(0.4, 0.1), output_gains=(0.7, 0.2, 0.1), dt=0.1)
    running = law.start()
    summed = 0.0
    last = 0.0
    for y in [0.0, *np.random.default_rng(0).uniform(0, 1, 30)]:
        e = 1.0 - y
        rate = (last - y) / 0.1
        kp, ki, kd = np.add((2.0, 0.5, 0.3), np.ravel(law.system([0.4 * e, 0.1 * rate])) * law.output_gains)
        summed += ki * e * 0.1
        last = y
        assert running.step(1.0, y) == pytest.approx(kp * e + summed + kd * rate, abs=1e-12)


@pytest.mark.parametrize("law", [FuzzyPID(1.0, 1.0, 1.0, dt=0.2), imported_pi()], ids=["textbook", "imported"])
@pytest.mark.parametrize("gain", [2.0, -2.0])
@pytest.mark.parametrize(
    "task", [TASK, replace(TASK, moves=Moves(distance=(1, 2), speed=0.3, acceleration=0.2))], ids=["steps", "moves"]
)
def test_every_pid_is_a_member_and_the_rules_leave_its_margin_alone(law, gain, task):
    plant = lag(gain, offsets=(1.0, 30.0))
    space = gain_space(law, Problem(plant, task).scales)
    shared = space.nested.starts[3] + np.random.default_rng(0).uniform(-0.5, 0.5, len(space.nested.starts[3]))
    pid = space.nested.build(shared)
    plain, scheduled = (space.build(np.append(shared, space.starts[row][shared.size :])) for row in (-1, -2))
    expected, found, changed = (fz.simulate(plant, own, 31.0, 10).y for own in (pid, plain, scheduled))
    np.testing.assert_allclose(found, expected, atol=1e-3)
    assert np.abs(changed - expected).max() > 3e-3
    assert scheduled.linearize()(0.9j) == pytest.approx(pid.linearize()(0.9j), rel=1e-6)
    assert (np.sign(scheduled.output_gains) == np.sign(gain)).all()


def test_it_is_no_slower_than_the_tuned_pid():
    law = tuned(FuzzyPID)
    assert type(law) is FuzzyPID and min(law.output_gains) > 0
    assert fz.evaluate(PLANT, law, TASK).slowness <= 1.02 * fz.evaluate(PLANT, tuned(PID), TASK).slowness
    assert fz.margins(PLANT, law).disk >= TASK.margin


def test_an_imported_pi_stays_one_with_its_signs_and_its_rules():
    law = imported_pi(kp=1.0, ki=0.3, output_gains=(0.1, -0.01))
    found = fz.tune(PLANT, law, replace(TASK, load=0), budget=BUDGET).controller
    assert found.kd == 0 and found.ki > 0 and found.system == law.system
    assert np.sign(found.output_gains).tolist() == [1, -1]


def test_a_task_that_needs_no_integral_gets_none():
    motor = LinearPlant.from_control(control.tf(1, [1, 1, 0]), dt=0.1, input_limits=(-5, 5))
    space = FuzzyPID.search_space(Problem(motor, replace(TASK, load=0)).scales)
    assert not space.build(space.starts[1]).integrates


def test_rules_that_are_slower_or_have_less_margin_do_not_replace_the_pid():
    problem = Problem(PLANT, TASK)
    pid = tuned(PID)
    assert is_no_worse(problem, 0, pid, pid)
    assert not is_no_worse(problem, 0, pid.replace(b=0.0, c=0.0, ki=0.5 * pid.ki), pid)
    assert not is_no_worse(problem, 0, pid.replace(kp=1.5 * pid.kp, kd=1.5 * pid.kd), pid)


def test_rules_must_gain_to_replace_the_pid():
    problem = Problem(PLANT, TASK)
    pid = tuned(PID)
    assert _earns_its_place(problem, 0, pid, pid.replace(b=0.0, c=0.0, ki=0.5 * pid.ki))
    assert not _earns_its_place(problem, 0, pid, pid)


def test_rules_without_a_formula_get_a_shorter_search():
    problem = Problem(PLANT, TASK)
    law = FuzzyPID(1.0, 1.0, 1.0, dt=0.2)
    by_bisector = law.replace(system=law.system.replace(defuzzifier="bisector"))
    usual, shorter = (_effort_share(problem, gain_space(own, problem.scales), 5) for own in (law, by_bisector))
    assert shorter < usual / 5


def test_it_is_saved_with_its_rules(tmp_path):
    law = tuned(FuzzyPID)
    edited = law.replace(system=law.system.replace(and_method="prod"))
    for own in (law, edited):
        fz.save(own, tmp_path / "law.json")
        assert fz.load(tmp_path / "law.json") == own


def test_a_mimo_plant_is_refused():
    plant = LinearPlant(-np.eye(2), np.eye(2), np.eye(2), dt=0.1, input_limits=(-5, 5))
    with pytest.raises(fz.FuzzyctlError, match="one input and one output"):
        fz.tune(plant, FuzzyPID, fz.Task(steps=(0.5, 1), duration=5))


@pytest.mark.parametrize("precision", ["double", "float", "fixed"])
def test_it_is_exported_in_each_precision_that_holds_its_rules(precision, tmp_path):
    options = {"precision": precision, "span": (-4, 4)} if precision != "double" else {}
    sugeno = imported_pi(kp=0.2, ki=0.05, output_gains=(0.1, 0.03), limits=(-5, 5))
    fz.save(sugeno, tmp_path / "pi.c", **options)  # An export is checked against its original.
    assert "pi_step" in (tmp_path / "pi.h").read_text()
    if precision == "fixed":
        with pytest.raises(fz.FuzzyctlError, match="cannot take a Mamdani system"):
            fz.save(tuned(FuzzyPID), tmp_path / "law.c", **options)
    else:
        fz.save(tuned(FuzzyPID), tmp_path / "law.c", **options)
        assert "law_step" in (tmp_path / "law.h").read_text()


def test_the_explorer_edits_its_sets(tmp_path):
    fz.save(tuned(FuzzyPID), tmp_path / "law.json")
    with exploring(tmp_path / "law.json", tmp_path) as client:
        view = client.ask("rules", {"Input e, ZE, b": 0.1}, viewpoint={"point": [0.1, 0], "across": 0, "up": 1})
    system = tuned(FuzzyPID).system
    edited = system.with_term("e", "ZE", trimf(-1 / 3, 0.1, 1 / 3))
    found = [output["value"] for output in view["outputs"]]
    np.testing.assert_allclose(found, np.ravel(edited([0.1, 0])), atol=1e-12)
    assert found[0] != pytest.approx(view["outputs"][0]["original"])


def test_the_report_says_where_the_rules_gain_and_lose():
    pid = fz.evaluate(PLANT, tuned(PID), TASK, n_cases=100)
    step = pid.column("step")
    median = np.median(np.abs(step))
    factors = np.where(step > median, 0.5, np.where((step < 0) & (step >= -median), 1.25, 1.02))
    fuzzy = replace(pid, figures={**pid.figures, "settling_time": factors * pid.column("settling_time")})
    assert gains_sentence("fuzzy", fuzzy, "pid", pid, 1.05) == (
        f"Against pid, fuzzy gains in upward steps of over {median:.3g} (0.50 times the settling time); "
        f"it loses in downward steps of up to {median:.3g} (1.25 times the settling time)."
    )
    assert "gain nothing on pid" in gains_sentence("fuzzy", pid, "pid", pid, 1.05)
    few = fz.evaluate(PLANT, tuned(PID), TASK, n_cases=8)
    assert "too few" in gains_sentence("fuzzy", few, "pid", few, 1.05)
