"""Proofs: that enclosures hold every run, that faults in the prover would show, and what the answers say."""

import json
import re
import sys
from copy import copy
from dataclasses import replace
from functools import partial
from pathlib import Path

import control
import numpy as np
import pytest
from conftest import full_verdict
from coupled import blt, wood_berry
from enclosures import enclose_box, in_python, points_in
from random_systems import random_system

import fuzzyctl as fz
from fuzzyctl.analysis import stress, worst_case
from fuzzyctl.analysis.proof import _boxes, _enclose
from fuzzyctl.analysis.proof._boxes import Blame, Box, first_boxes
from fuzzyctl.analysis.proof._families import families_of, sites_of
from fuzzyctl.analysis.proof._loop import taped_loop
from fuzzyctl.controllers import PID, Filtered, LinearRule, LTIController
from fuzzyctl.design._cost import task_objective
from fuzzyctl.design._repair import proved
from fuzzyctl.design.trials import Trials
from fuzzyctl.formula import as_value
from fuzzyctl.fuzzy import FuzzySet, constant, gaussmf, linear, trapmf, trimf
from fuzzyctl.fuzzy.symbolic import outputs
from fuzzyctl.loop import LinearPlant, lowpass, notch
from fuzzyctl.plants import HDDServo, Tank
from fuzzyctl.task import Kind
from fuzzyctl.task.problem import Problem

pytestmark = [pytest.mark.filterwarnings(f"ignore::fuzzyctl.errors.{kind}Warning") for kind in ("Coverage", "NoRule")]

LAG = LinearPlant.from_control(control.tf(2, [5, 1]), dt=0.25, delay=0.4, input_limits=(-5, 5))
PI = PID(1.5, 0.4, dt=0.25)
TASK = fz.Task(steps=(0.5, 3), gain=(0.9, 1.1), load=0.1, duration=40)
ANY_PROBLEM = Problem(LAG, replace(TASK, load=0))


def random_plant(rng):
    """Stable or not, with limits, dead time and sometimes an operating point or a rate limit."""
    den = np.poly(rng.uniform(-2, 0.3, rng.integers(1, 4)))
    settings = {"delay": rng.choice([0, 0.2, 0.33]), "input_limits": (-rng.uniform(1, 3), rng.uniform(1, 3))}
    settings |= [{}, {"offsets": (0.3, 20.0)}, {"rate_limits": (-4, 3)}][rng.integers(3)]
    return LinearPlant.from_control(control.tf(rng.uniform(0.5, 2), den), dt=0.2, **settings)


def random_rules(rng):
    """Sets that need not sum to 1 or cover their range, with some vertical edges."""
    inputs = []
    for name in ("e", "de", "u_prev"):
        corners = np.sort(rng.choice(np.linspace(-2, 2, 12), (3, 4)), axis=1) * [[0.3], [1], [3]]
        sets = {f"s{i}": trapmf(*row) for i, row in enumerate(corners)} | {"wide": trimf(-9, 0, 9)}
        inputs.append(fz.Variable(name, (-1.5, 1.5), sets))
    laws = {f"c{i}": linear(rng.uniform([0.3, 0, -0.2], [2, 3, 0.4]), rng.normal(0, 0.1) * i) for i in range(4)}
    outputs = [fz.Variable("u", (-1, 1), laws), fz.Variable("du", (-1, 1), {"on": linear([0.05, 0, 0])})]
    rules = [
        "if e is wide then u is c0 and du is on",
        "if e is s0 and de is not s1 then u is c1",
        "if e is s1 or u_prev is s0 then u is c2",
        "if e is s2 then u is c3 and du is on",
    ]
    methods = {"and_method": rng.choice(["min", "prod"]), "or_method": rng.choice(["max", "probor"])}
    return fz.Sugeno(inputs, outputs, rules, outside=rng.choice(["clamp", "extend"]), **methods)


def random_law(rng, kind):
    kp = rng.uniform(0.3, 4)
    pid = PID(kp, kp * rng.uniform(0, 0.5), kp * rng.uniform(0, 0.6), rng.uniform(0, 0.3), *rng.random(2), dt=0.2)
    return [
        lambda: pid,
        lambda: Filtered(pid, [notch(1.0, 0.3)], [lowpass(0.5)]),
        lambda: LTIController([[0.5]], [[1.0]], [[-0.4 * kp]], [[2 * kp]], dt=0.2),
        lambda: fz.FuzzyController(random_rules(rng), dt=0.2, kr=0.1),
        lambda: fz.FuzzyController(random_rules(rng), ["e", "de_dt", "ie"], dt=0.2),
    ][kind % 5]()


def steps_of(plant, law):
    """A family of steps, and its tape. The plant need not be one that a task accepts."""
    problem = copy(ANY_PROBLEM)
    problem.plants = [plant]
    (site,), _ = sites_of(problem)
    family = next(families_of(problem, site))
    return family, taped_loop(problem, law, family, None).tape


def escapes(seed, n_samples, prover=_enclose):
    """How many simulated samples lie outside their enclosure, and in how many that was narrow enough to tell."""
    rng = np.random.default_rng(seed)
    plant, law = random_plant(rng), random_law(rng, seed)
    centre = np.array([rng.uniform(0.3, 3) * rng.choice([-1, 1]), 1.0, rng.normal(0, 0.2)])
    reach = rng.choice([0, 1e-4, 0.01, 0.1]) * np.array([abs(centre[0]), 1, 1])
    family, tape = steps_of(plant, law)
    box = Box.around(family, np.column_stack([centre - reach, centre + reach]).tolist())
    if seed % 2 and reach.any():
        box = box._replace(slopes=tuple(rng.normal(0, 0.05, 2)))
    low, high = enclose_box(prover, tape, box, n_samples)[1].T
    steps, gains, loads = points_in(box, rng, 40).T
    origin = plant.offsets[1]
    runs = fz.simulate_batch(plant, law, origin + steps, (n_samples - 1) * 0.2, gains=gains, disturbances=loads)
    past = np.array([(run.y - run.r)[: low.size] / step for run, step in zip(runs, steps, strict=True)])
    return np.count_nonzero((past < low) | (past > high)), np.count_nonzero(high - low < 1)


@pytest.mark.parametrize("first", range(0, 200, 50))
def test_every_simulated_run_lies_in_its_enclosure(first):
    outside, telling = np.sum([escapes(seed, 60) for seed in range(first, first + 50)], axis=0)
    assert outside == 0 and telling > 0.6 * 50 * 60


FAULTS = {
    "a product's error is dropped": ("total + growth, error, a, b, False)", "total + growth, 0.0, a, b, False)"),
    "a clip is taken as linear": ("gap = max((1 - share) * f.highs[d], -share * f.lows[d])", "gap = 0.0"),
    "a clip's error is on the wrong side": ("0.0, d, gap / 2), gap / 2", "0.0, d, -gap / 2), gap / 2"),
    "rounding is left out": ("ROUNDING = 2.0**-44", "ROUNDING = 0.0"),
    "an open comparison is guessed": ("1.0 if high < 0 else 0.0, 0.0 if", "0.0 if low >= 0 else 1.0, 0.0 if"),
    "errors share one symbol": ("f.counts[N_SYMBOLS] = in_states  #", "f.counts[N_SYMBOLS] = f.counts[N_FIXED]  #"),
    "a box has only its middle": ("        if low < high:\n", "        if False:\n"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_in_the_arithmetic_lets_a_run_escape(fault):
    prover = in_python(FAULTS[fault])
    assert any(escapes(seed, 12, prover)[0] for seed in range(200))


def test_the_uncompiled_prover_without_a_fault_lets_none_escape():
    assert not any(escapes(seed, 12, in_python())[0] for seed in range(10))


@pytest.mark.parametrize(
    "fault",
    [
        ("", ""),
        ("            if lies_within(", "            if True or lies_within("),
        ("* OUTWARD <= frame.box[i]", "<= 99 * frame.box[i]"),
        ("share = 1.0 if width <= most else", "share = 1.0 if True else"),
    ],
)
def test_only_a_faulty_induction_passes_a_loop_that_leaves_after_thousands_of_samples(fault):
    creeping = LinearPlant(np.diag([0.0, 1.002]), [1.0, 1e-9], [1.0, 1.0], continuous=False, dt=1)
    law, prover = PID(1e-3, dt=1, b=1001.0), in_python(fault)
    assert fz.simulate(creeping, law, 1.0, 20_000).metrics().diverged
    family, tape = steps_of(creeping, law)
    box = Box.around(family, [(1.0, 1.01), (1, 1), (0, 0)])
    assert (enclose_box(prover, tape, box, 30, settled=20)[0] == prover.HOLDS) == bool(fault[0])


def test_the_formula_of_some_rules_is_their_inference():
    for seed in range(60):
        rng = np.random.default_rng(seed)
        system = random_system(seed, kind=fz.Sugeno)
        if seed % 2:
            shapes = (
                FuzzySet("discretemf", (-3, 0.2, -1, 1, -1, 0.5, 4, 0)),
                FuzzySet("rectmf", (-2, 1)),
                trimf(-5, 5, 5),
            )
            first = fz.Variable("x0", (-5, 5), dict(zip(system.inputs[0].terms, shapes, strict=True)))
            system = replace(system, inputs=[first, *system.inputs[1:]], and_method="einstein_product")
        for x in rng.uniform(*np.array([v.range for v in system.inputs]).T, (10, len(system.inputs))):
            expected = system.where_fired(x[None])[0]
            expected = np.where(np.isnan(expected), [sum(v.range) / 2 for v in system.outputs], expected)
            np.testing.assert_allclose([v.number for v in outputs(system, list(map(as_value, x)))], expected, atol=1e-9)


def test_the_parts_of_a_box_hold_all_its_cases_however_it_leans():
    rng, leant = np.random.default_rng(0), 0

    def holds(box, step, gain, load):
        pairs = zip((step - np.dot(box.slopes, [gain, load]), gain, load), [box.offsets, *box.ends], strict=True)
        return all(low <= value <= high for value, (low, high) in pairs)

    problem = Problem(LAG, TASK)
    first = first_boxes(problem, sites_of(problem)[0])
    for edge in np.clip(rng.uniform(-0.3, 1.3, (300, 3)), 0, 1):
        case = rng.choice([-1, 1]) * (0.5 + 2.5 * edge[0]), 0.9 * (1 - edge[1]) + 1.1 * edge[1], 0.2 * edge[2] - 0.1
        boxes = first
        for _ in range(25):
            box = next(box for box in boxes if holds(box, *case))
            normal = rng.normal(size=3) * [2, 1, 1]
            boxes = box.parts([*map(Blame, rng.random(3), normal * normal[0], normal**2)])
        leant += any(box.slopes)
        assert box.regions[0].step[0] <= case[0] <= box.regions[0].step[1] and 0.5 <= abs(box.centre[0]) <= 3
    assert leant > 200


def test_a_box_that_is_trimmed_too_far_loses_a_case(monkeypatch):
    trim = _boxes._where_not_negative
    monkeypatch.setattr(_boxes, "_where_not_negative", lambda plane, ends: trim((plane[0] - 1e-4, *plane[1:]), ends))
    with pytest.raises(StopIteration):
        test_the_parts_of_a_box_hold_all_its_cases_however_it_leans()


@pytest.mark.slow
def test_no_answer_is_contradicted_by_a_sample():
    seen = []
    for seed in range(40):
        rng = np.random.default_rng(seed)
        plant, law = random_plant(rng), random_law(rng, seed)
        task = fz.Task(steps=(0.2, 0.5), gain=(0.95, 1.05), load=0.01, band=0.1, duration=40)
        try:
            proof = fz.prove(plant, law, task, work=1e9)
        except fz.errors.ImpossibleTaskError:
            continue
        seen.append(proof.status)
        if case := proof.counterexample:
            assert 0.2 <= abs(case.step) <= 0.5 and 0.95 <= case.gain <= 1.05 and abs(case.load) <= 0.01
            run = fz.simulate(
                plant, law, plant.offsets[1] + case.step, case.duration, gain=case.gain, disturbance=case.load
            )
            assert run.metrics(band=0.1).settling_time > (40 if case.duration > 40 else sys.float_info.max)
        if proof.status == "proved":
            long = fz.evaluate(plant, law, replace(task, duration=400), n_cases=200)
            assert long.column("settling_time").max() <= proof.settling_time and long.worst_overshoot <= proof.overshoot
    assert seen.count("proved") >= 8 and seen.count("refuted") >= 8


def with_a_window(low, width, push):
    """PI, and a rule that pushes it aside for set-points in a narrow window."""
    inputs = [fz.Variable("r", (-5, 5), {"odd": trapmf(low, low + 0.1 * width, low + 0.9 * width, low + width)})]
    output = fz.Variable("ki", (-1, 1), {"off": constant(push), "usual": constant(0.0)})
    system = fz.Sugeno(inputs, [output], ["if r is odd then ki is off", "if r is not odd then ki is usual"])
    return fz.FuzzyController(system, dt=0.25, kp=PI.kp, ki=PI.ki)


@pytest.mark.parametrize("low", [1.2345, -2.71828])
def test_a_fault_in_a_millionth_of_the_range_is_found(low):
    law = with_a_window(low, 2.5e-6, -0.4)
    assert fz.evaluate(LAG, law, TASK, n_cases=2000).all_settled and not worst_case(LAG, law, TASK).finding
    proof = fz.prove(LAG, law, TASK)
    case = proof.counterexample
    assert proof.status == "refuted" and low < case.step < low + 2.5e-6 and "does not settle" in proof.reason
    assert not fz.simulate(LAG, law, case.step, TASK.duration, gain=case.gain, disturbance=case.load).metrics().settled
    assert fz.prove(LAG, with_a_window(low, 2.5e-6, -0.01), TASK).status == "proved"


def test_the_disk_servo_is_proved_with_tight_bounds(hdd_run, envelope):
    law, results = (
        fz.load(hdd_run / "controllers" / "distilled.json"),
        json.loads((hdd_run / "results.json").read_text()),
    )
    proof, worst = (
        fz.prove(HDDServo(), law, envelope),
        fz.evaluate(HDDServo(), law, envelope, n_cases=200_000).summary(),
    )
    corner = fz.simulate(HDDServo(), law, 500, 0.02, gain=0.9).metrics().settling_time  # Samples seldom come near it.
    assert 0 <= proof.settling_time - max(worst["worst_settling_time"], corner) <= 2.001 * law.dt
    assert 0 <= proof.overshoot - worst["worst_overshoot"] <= 1.5
    for run in fz.simulate_batch(HDDServo(), law, np.geomspace(-0.5, -500, 50), 0.02, gains=np.resize([0.9, 1.1], 50)):
        assert (proof.envelope[:, 0] <= run.y / run.r + 1e-12).all() and (
            run.y / run.r <= proof.envelope[:, 1] + 1e-12
        ).all()
    assert results["controllers"]["distilled"]["proof"]["status"] == "proved"
    assert any(sentence.startswith("Proved: in every case") for sentence in results["verdict"])
    assert "shaded envelope" in (hdd_run / "report.html").read_text()


@pytest.mark.parametrize(
    ("field", "met", "missed", "finding"),
    [
        ("overshoot", 12, 5, "overshoots by"),
        ("settling_time", 20, 10, "s to settle"),
        ("bounds", {"y": (-3.5, 3.5)}, {"y": (-3.5, 3.1)}, "beyond its bounds"),
        ("variants", [LAG.replace(delay=0.6)], [LAG.replace(delay=3.0)], "on variant 1"),
    ],
)
def test_each_requirement_is_proved_or_refuted(field, met, missed, finding):
    assert fz.prove(LAG, PI, replace(TASK, **{field: met})).status == "proved"
    proof = fz.prove(LAG, PI, replace(TASK, **{field: missed}))
    assert proof.status == "refuted" and finding in proof.reason and np.isnan(proof.overshoot)


def test_a_loop_that_settles_and_leaves_later_is_refuted_with_a_longer_run():
    drifting = LinearPlant(np.diag([-1.0, -0.001]), [1.0, 0.001], [1.0, 1.0], dt=0.25)
    proof = fz.prove(drifting, PID(0.01, dt=0.25, b=100.0), fz.Task(steps=(1, 2), duration=12))
    run = proof.counterexample.trace(PID(0.01, dt=0.25, b=100.0))
    assert "leaves its band again" in proof.reason and run.until(12).metrics().settled and not run.metrics().settled


def test_upsets_and_several_channels_are_proved():
    task = fz.Task(upsets=(0.1, 1), gain=(0.9, 1.1), duration=40)
    proof = fz.prove(LAG, PI, task)
    assert fz.evaluate(LAG, PI, task).column("settling_time").max() <= proof.settling_time < 25
    assert fz.prove(LAG, PI.replace(ki=0.0), task).counterexample.kind is Kind.UPSET
    task = fz.Task(steps=(0.5, 1), band=0.05, duration=300)
    proof = fz.prove(wood_berry(2.0), blt(2.0), task)
    assert fz.evaluate(wood_berry(2.0), blt(2.0), task).column("settling_time").max() <= proof.settling_time < 150


class Overridden(fz.FuzzyController):
    """It has rules, but does not run them."""

    n_states, work_size, inner = 1, 0, None

    def initial_state(self):
        return np.zeros(1)

    def parameters(self):
        return np.zeros(0)

    def step(self, x, r, y):
        return x + 0.1 * (r - y), x + 1.5 * (r - y)


def curved():
    e = fz.Variable("e", (-9, 9), {"any": gaussmf(5, 0)})
    system = fz.Sugeno([e], [fz.Variable("u", (-1, 1))], ["if e is any then u = 0.01*e"], defuzzifier="wtsum")
    return fz.FuzzyController(system, dt=0.25, kp=1.5, ki=0.4)


def mamdani(**settings):
    e, u = (fz.Variable.triangles(name, (-1, 1), "NZP") for name in "eu")
    system = fz.Mamdani([e], [u], [f"if e is {label} then u is {label}" for label in "NZP"], **settings)
    return fz.FuzzyController(system, gains=[0.3], output_gains=[2], kp=1, ki=0.4, dt=0.25)


def test_rules_with_curved_sets_are_proved():
    assert fz.prove(LAG, curved(), TASK).status == "proved"


def test_mamdani_rules_with_a_closed_form_are_proved():
    task = replace(TASK, steps=(2, 3), gain=(1, 1), load=0)
    proof = fz.prove(LAG, mamdani(), task)
    assert proof.status == "proved"
    assert proof.settling_time >= fz.evaluate(LAG, mamdani(), task, n_cases=20).summary()["mean_settling_time"]


@pytest.mark.parametrize(
    ("plant", "law", "task", "reason"),
    [
        (LAG, mamdani(implication="prod"), TASK, "Mamdani inference other than"),
        (
            LAG,
            Filtered(Overridden(curved().system, dt=0.25), [lowpass(1.5)]),
            fz.Task(steps=(1, 1), directions=[1], duration=30),  # One case, since it runs in plain Python.
            "not written as a Law",
        ),
        (LAG, PI, replace(TASK, timing=fz.Timing(drop=0.01)), "timing faults"),
        (LAG, PI, replace(TASK, retarget=True), "new targets"),
    ],
)
@pytest.mark.slow
def test_what_is_outside_the_method_is_unknown_and_named(plant, law, task, reason):
    proof = fz.prove(plant, law, task)
    assert proof.status == "unknown" and re.search(reason, proof.reason) and np.isnan(proof.settling_time)


def test_the_disk_servos_law_with_a_root_is_proved_and_one_with_a_pole_on_the_circle_is_not(hdd_run, envelope):
    ptos, paper = (fz.load(hdd_run / "controllers" / f"{name}.json") for name in ("ptos", "pid_paper"))
    assert fz.prove(HDDServo(), ptos, envelope).status == "proved"
    assert "too slowly" in fz.prove(HDDServo(), paper, envelope).reason


@pytest.mark.parametrize("budget", [{"work": 0}, {"work": 1e6}, {"seconds": 1e-9}])
def test_when_the_budget_ends_the_answer_is_unknown_with_what_is_left(budget):
    proof = fz.prove(LAG, PI, TASK, **budget)
    assert proof.status == "unknown" and "The budget ended" in proof.reason and proof.envelope is None
    assert proof.left and all(0.5 <= abs(end) <= 3 for region in proof.left for end in region.step)


def test_the_search_finds_a_corner_that_samples_miss_on_a_nonlinear_plant():
    law, task = PID(150, 8, dt=1), fz.Task(steps=(0.05, 0.3), gain=(0.7, 1.3), load=3, duration=400)
    task = replace(task, overshoot=1.01 * fz.evaluate(Tank(), law, task, n_cases=100).worst_overshoot)
    case = fz.prove(Tank(), law, task).counterexample
    assert case.trace(law).metrics().overshoot > task.overshoot and "overshoots by" in case.finding


def test_stress_reports_the_searchs_worst_case():
    law, task = PID(4.0, 0.5, dt=0.25), replace(TASK, gain=(1, 2.2), load=0)
    assert stress(LAG, law, replace(task, gain=(1, 1.5))).unsettled is None
    assert stress(LAG, law, task).unsettled == worst_case(LAG, law, task).step


def test_a_counterexample_goes_back_into_refinement():
    loose = Problem(LAG, replace(TASK, load=0))
    trials = Trials(Problem(LAG, replace(loose.task, overshoot=0.3)), 0, 6000, None)
    space = LinearRule.search_space(loose.scales)
    found = trials.attempt(space, "linear", objective=task_objective(loose))
    assert fz.prove(LAG, found.controller, trials.problem.task).status == "refuted"
    attempt = partial(fz.prove, trials.problem, task=trials.problem.task, seconds=np.inf, work=2e10)
    _, proof = proved(trials, found.controller, replace(space, starts=[found.vector]), attempt)
    assert proof.status == "proved" and proof.overshoot <= 0.3 and trials.trials[-1].origin == "counterexamples"


SCENARIO = """
[plant]
file = "lag.json"
[task]
steps = [0.5, 3]
gain = [0.9, 1.1]
load = 0.1
duration = 40
[controllers.mine]
file = "law.json"
"""


def test_a_refutation_fails_the_verdict_that_samples_pass(cli):
    fz.save(LAG, "lag.json")
    fz.save(with_a_window(1.2345, 2.5e-6, -0.4), "law.json")
    status, out, _ = cli("run", "job.toml", text=SCENARIO)
    assert status == 1 and "Do not use mine: it does not settle, in a step of 1.2345" in out
    assert "Refuted." in full_verdict()
    assert "mine,counterexample," in Path("out/traces.csv").read_text()
    status, out, _ = cli("run", "job.toml", text=SCENARIO.replace("load = 0.1", "retarget = true"))
    assert status == 0 and "Sampled only: mine is not proved. The method does not cover new targets" in full_verdict()


def test_the_command_proves_a_saved_controller(cli):
    fz.save(LAG, "lag.json")
    fz.save(PI, "law.json")
    status, out, _ = cli("prove", "job.toml", "law.json", "--out", "proof", text=SCENARIO)
    assert status == 0 and out.startswith("Proved: in every case of the task, law settles within")
    assert json.loads(Path("proof/results.json").read_text())["proof"]["status"] == "proved"
    status, out, _ = cli("prove", "job.toml", "law.json", "--seconds", "1e-9")
    assert status == 1 and "The budget ended" in out
    fz.save(PI.replace(dt=0.5), "other.json")
    for arguments, message in (
        (["other.json"], "sample times"),
        (["lag.json"], "not hold a controller"),
        (["law.json", "--seconds", "0"], "seconds"),
    ):
        status, _, error = cli("prove", "job.toml", *arguments)
        assert status == 2 and message in error
