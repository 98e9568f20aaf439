"""What `distill` gives can be read, and the numbers that are read are those that run."""

import json
import re
from pathlib import Path

import control
import numpy as np
import pytest
from conftest import full_verdict

import fuzzyctl as fz
from fuzzyctl.analysis.stability_margins import rule_margins
from fuzzyctl.controllers import PID, LinearRule
from fuzzyctl.design.initial_rules import fitted, terms
from fuzzyctl.design.partition import Partition
from fuzzyctl.design.rule_base import Gains, RuleBase, Wiring, local_pid
from fuzzyctl.design.samples import Samples
from fuzzyctl.loop import LinearPlant
from fuzzyctl.loop.channels import Channels
from fuzzyctl.plants import HDDServo, Tank
from fuzzyctl.task.problem import Problem

SETTING = {"dt": 0.1, "limits": (-3.0, 3.0), "bias": 0.0, "origin": 0.0}
REACH = dict.fromkeys(("e", "de", "u_prev", "dr", "y", "u"), 10.0)
SISO = Channels.of(1, 1)


@pytest.fixture(scope="module", params=["servo", "tank"])
def design(request):
    """A plant, its task and distilled rules: mirrored ones, and ones with two sides and an integral."""
    if request.param == "servo":
        law = fz.load(request.getfixturevalue("hdd_run") / "controllers" / "distilled.json")
        return HDDServo(), fz.Task(steps=(0.5, 500), duration=0.02, margin=0.7), law
    task = fz.Task(steps=(0.05, 0.35), gain=(0.9, 1.1), load=3, duration=150)
    teacher = fz.tune(Tank(), PID, task, budget=1000).controller
    done = fz.distill(Tank(), teacher, task, budget=3000, max_rules=3, n_cases=10)
    return Tank(), task, done.controller


def test_the_sets_are_one_partition_named_in_words(design):
    system = design[2].system
    (signal,) = [variable for variable in system.inputs if variable.terms]
    assert {term.shape for term in signal.sets.values()} <= {"trimf", "trapmf"} and len(signal.sets) == system.n_rules
    assert all(re.fullmatch("[a-z ]+", name) for name in signal.terms)
    places = np.append(np.linspace(*signal.range, 5001), 1e6 * np.array(signal.range))
    np.testing.assert_allclose(sum(term(places) for term in signal.sets.values()), 1, atol=1e-12)


def test_every_number_has_three_digits(design, tmp_path):
    fz.save(design[2], tmp_path / "law.json")
    saved, numbers = json.loads((tmp_path / "law.json").read_text())["model"], []
    json.loads(json.dumps([saved["system"], saved["kr"], saved["gains"]]), parse_float=numbers.append)
    assert len(numbers) > 20 and all(float(text) == float(f"{float(text):.3g}") for text in numbers)


def test_the_margin_describes_the_loop_as_it_runs(design):
    plant, task, law = design
    (signal,) = [variable for variable in law.system.inputs if variable.terms]
    middle = list(signal.sets.values())[law.system.n_rules // 2]
    centre = law.origin if signal.name == "y" else 0.0
    assert list(middle(centre + task.steps[0] * np.array([-1, 1]))) == [1, 1]
    assert min(rule_margins(Problem(plant, task).points, law)) >= task.margin
    found = fz.margins(plant, law)
    assert found.smooth and found.disk >= task.margin and found.poles.real.min() > -0.81


@pytest.mark.slow
def test_where_one_rule_is_as_good_the_report_says_so(cli):
    text = """
    plant = { type = "transfer_function", num = [1], den = [2, 1], dt = 0.5, delay = 3, input_limits = [-3, 3] }
    task = { steps = [0.3, 1.5], gain = [0.9, 1.1], load = 0.2, duration = 60 }
    design = { held_out = 50, budget = 8000 }
    """
    status, _, _ = cli("run", "job.toml", text=text)
    results = json.loads(Path("out/results.json").read_text(encoding="utf-8"))["controllers"]
    assert list(results) == ["pid_tuned", "linear_tuned", "pd_flc", "distilled"]
    assert (status, results["distilled"]["rules"]) == (0, 1) and "One linear rule does as well" in full_verdict()


def rules_of(knots, **terms):
    partition = Partition("e", len(knots) - 1)
    terms = dict.fromkeys(Gains._fields, np.zeros(partition.n_branches)) | terms
    gains = Gains(**{part: np.reshape(values, (-1, 1, 1)) for part, values in terms.items()})
    return RuleBase.on(partition, np.array([knots], dtype=float), gains, {})


def test_a_rule_is_the_pid_that_its_table_says():
    law = rules_of([1], e=[0.6], de=[2.0], u_prev=[0.4], du=[0.05]).controller(Wiring(SISO, SETTING, [0], REACH))
    kp, ti, td = local_pid(law.system, 0, 0.1)
    same = PID(kp, kp / ti, kp * td, tf=0.1 * 0.4 / (1 - 0.4), dt=0.1)
    ours, theirs = law.start(), same.start()
    outputs = np.append(0, 0.1 * np.random.default_rng(0).normal(size=50))
    np.testing.assert_allclose([ours.step(0, y) for y in outputs], [theirs.step(0, y) for y in outputs], atol=1e-12)


def test_least_squares_recovers_rules_from_saturated_samples():
    rules = rules_of([1, 3], e=[1, 0.5], de=[2, 1], u_prev=[-0.3, 0.1], dr=[0.2, 0.1], offset=[0, 0.7])
    r, y = np.random.default_rng(0).uniform(-2.5, 2.5, (2, 2000))
    running = rules.controller(Wiring(SISO, SETTING, [], REACH)).start()
    u = np.array([running.step(*pair) for pair in zip(r, y, strict=True)])
    samples = Samples.of(SISO, r, y, u, limits=SETTING["limits"])
    found = fitted(samples, rules.tree, rules.knots, terms(has_integral=False, tied=False))[0]
    assert np.mean(np.abs(u) == 3) > 0.3
    np.testing.assert_allclose(found.gains, rules.gains, atol=0.02)  # The ridge biases it a little.


def test_the_rules_hold_with_noise_with_delay_and_for_a_long_time(hdd_run):
    law = fz.load(hdd_run / "controllers" / "distilled.json")
    late = LinearPlant.from_control(control.tf((1.664 / law.dt) ** 2, [1, 0, 0]), dt=law.dt, delay=0.4 * law.dt)
    trace = fz.simulate(late.replace(input_limits=(-3, 3)), law, 300.0, 20, noise=0.05)
    assert np.abs(trace.y[100:] - 300).max() < 0.5


def test_the_linear_rival_reads_the_signals_of_the_rules(hdd_run, envelope):
    rules, rival = (fz.load(hdd_run / "controllers" / f"{name}.json") for name in ("distilled", "linear_tuned"))
    assert rules.signals == rival.signals == ("e", "de", "u_prev", "dr") and rival.system.n_rules == 1
    with pytest.raises(fz.FuzzyctlError, match=LinearRule.__name__):
        fz.distill(HDDServo(), rules, envelope, linear=fz.tune(HDDServo(), PID, envelope, budget=500))
