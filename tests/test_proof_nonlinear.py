"""Proofs on nonlinear plants, and over set-points, starts, disturbances, uncertain values and noise."""

import math
import re
from dataclasses import dataclass, replace
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import control
import numpy as np
import pytest
from enclosures import enclose_box, in_python, points_in
from scipy.interpolate import CubicSpline
from scipy.optimize import brentq

import fuzzyctl as fz
from fuzzyctl.analysis.proof import _enclose, _plant, _prover
from fuzzyctl.analysis.proof._boxes import Blame, Box, first_boxes
from fuzzyctl.analysis.proof._families import FIRST_NAMED, Site, sites_of
from fuzzyctl.analysis.proof._loop import taped_loop
from fuzzyctl.analysis.proof._tape import OutsideError
from fuzzyctl.analysis.score import score_on
from fuzzyctl.controllers import PID, Filtered
from fuzzyctl.design import _distill, _repair
from fuzzyctl.loop import Feedforward, LinearPlant
from fuzzyctl.plants import InvertedPendulum, Tank
from fuzzyctl.task import Kind
from fuzzyctl.task.cases import Cases, Stream
from fuzzyctl.task.problem import Problem

DT = 0.25
PI = PID(1.2, 0.5, dt=DT)
LAG = LinearPlant.from_control(control.tf(2, [5, 1]), dt=DT, input_limits=(-5, 5))
KNOTS = np.linspace(-3, 5, 25)
SPLINE = CubicSpline(KNOTS, KNOTS + 0.2 * np.sin(KNOTS))
LOSSES = [
    lambda x: x + 0.4 * math.sin(2 * x),
    lambda x: math.exp(0.5 * x) - math.cos(x) / 9,
    lambda x: math.log(2 + x) + math.sqrt(x + 2),
    lambda x: np.tanh(x) + 0.2 * (x + 2) ** 1.5,
    lambda x: np.interp(x, [-3, 0.8, 1.3, 5], [-3, 0.8, 1.9, 4]),
    lambda x: SPLINE(x),
    lambda x: x if x < 1.1 else 1.1 + 2 * math.atan(x - 1.1),
    lambda x: np.interp(x, KNOTS, KNOTS + 0.05 * KNOTS**2),
]


@dataclass(frozen=True, kw_only=True)
class Vessel(fz.Plant):
    """A valve that lags, a supply, and a loss that grows with the level."""

    loss: object = LOSSES[0]
    supply: float = 1.0
    leak: float = 0.5
    dt: float = DT
    input_limits: tuple = (-3, 4)
    state_names: tuple = ("level", "valve")
    n_states = 2

    def step(self, x, u):
        return [x[0] + DT * (self.supply * x[1] - self.leak * self.loss(x[0])), x[1] + 0.6 * (u[0] - x[1])]

    def output(self, x):
        return x[0]


CHANGING = {"supply": {"range": (0.8, 1.3), "measured": True}, "leak": {"range": (0.4, 0.6), "rate": 0.05}}
EVERYTHING = fz.Task(
    setpoints=(0.5, 1.5),
    steps=(0.2, 0.6),
    upsets=(0.05, 0.2),
    starts={"level": (0.7, 1.3)},
    disturbances=CHANGING,
    gain=(0.9, 1.1),
    load=0.05,
    noise=1e-4,
    duration=30,
)


def own_errors(plant, law, family, numbers, n_samples, noise):
    """y - r in a plain loop on the plant's own code, from a rest that scipy finds."""
    size, gain, load, level, supply, leak, *start = numbers
    step, load, change = family.meaning(size, load, 0.0)
    rest = brentq(lambda u: supply * u - leak * plant.loss(level), -9, 9, xtol=1e-15)
    x, errors = np.array([*(start or [level]), rest]), []
    running, on_the_way = law.start(u=rest), [rest] * round(plant.delay / DT)
    for k in range(n_samples):
        now = {"supply": supply, "leak": leak}
        if name := family.stimulus.disturbance:
            now[name] += np.clip(change, -0.05 * k * DT, 0.05 * k * DT) if name == "leak" else change * (k > 0)
        errors.append(x[0] - level - step)
        on_the_way.append(running.step(level + step, x[0] + noise[k], supply=now["supply"]))
        applied = rest + gain * (on_the_way.pop(0) + load - rest)
        x = np.array(Vessel.step(SimpleNamespace(loss=plant.loss, **now), x, [applied]), dtype=float)
    return np.array(errors) / (step or 1.0)


LOOPS = {}


def random_loop(kind):
    if kind not in LOOPS:
        rng = np.random.default_rng(kind)
        plant = Vessel(loss=LOSSES[kind], delay=DT * (kind % 2), input_limits=(-0.3, rng.uniform(2.6, 3)))
        pid = PID(rng.uniform(0.8, 3), rng.uniform(0.3, 0.8), rng.uniform(0, 0.3), 0.2, dt=DT)
        law = Filtered(pid, feedforward=[Feedforward("supply", -0.4, 1.0, lead=0.3, lag=0.2)]).placed(plant)
        problem = Problem(plant, EVERYTHING)
        boxes = {box.family: box for box in first_boxes(problem, sites_of(problem)[0])}
        tapes = {family: taped_loop(problem, problem.placed(law), family, None).tape for family in boxes}
        LOOPS[kind] = plant, law, list(boxes.values()), tapes
    return LOOPS[kind]


def escapes(seed, n_samples, prover=_enclose, kept=300):
    """How many samples of the user's own code lie outside their enclosure, and how many samples that has."""
    rng = np.random.default_rng(seed)
    plant, law, boxes, tapes = random_loop(seed % len(LOSSES))
    whole = boxes[seed // len(LOSSES) % len(boxes)]
    low, high = np.transpose([whole.sizes, *whole.ends])
    middle, reach = rng.uniform(low, high), rng.choice([0.003, 0.03, 0.1]) * (high - low)
    box = Box.around(whole.family, np.column_stack([middle - reach, middle + reach]).tolist())
    bound = rng.choice([0, 0.002])
    _, envelope, _ = enclose_box(prover, tapes[box.family], box, n_samples, bound, kept=kept)
    outside = 0
    for numbers in points_in(box, rng, 6):
        noise = bound * np.sign(np.sin(rng.uniform(0, 1.5) * np.arange(n_samples) + rng.uniform(0, 6)))
        errors = own_errors(plant, law, box.family, numbers, len(envelope), noise)
        outside += np.count_nonzero((errors < envelope[:, 0] - 1e-12) | (errors > envelope[:, 1] + 1e-12))
    return outside, len(envelope)


@pytest.mark.parametrize("kept", [300, 12])
def test_every_run_of_a_nonlinear_plants_own_code_lies_in_its_enclosure(kept):
    outside, enclosed = np.sum([escapes(seed + kept, 50, kept=kept) for seed in range(40)], axis=0)
    assert outside == 0 and enclosed > 0.8 * 40 * 50


FAULTS = {
    "noise is left out": ("apart / 2, cause, cause, False)", "0.0, cause, cause, False)"),
    "the rest is taken as the guess": (
        "set_number(f, place, guess[i], 0.0)\n",
        "set_number(f, place, guess[i], 0.0)\n    return True\n",
    ),
    "pooled errors are dropped": ("    _fit(z, n, pooled, frame, _LEFT_IN_POOLING)\n", "    frame.box[:] = 0.0\n"),
    "a frame is too narrow": ("return min(width, most)", "return 0.1 * min(width, most)"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_in_the_noise_the_rest_or_the_pooling_lets_a_run_escape(fault):
    prover = in_python(FAULTS[fault])
    assert any(escapes(seed, 14, prover, kept=2)[0] for seed in range(40))


def rests_outside(prover):
    """How many boxes of set-points have a true rest outside the enclosure that Newton's method gives."""
    plant, _, boxes, tapes = random_loop(1)
    outside = 0
    for width in (0.02, 0.2, 0.5):
        box = Box.around(boxes[0].family, [(0.3, 0.3), (1, 1), (0, 0), (1 - width, 1 + width), (1, 1), (0.5, 0.5)])
        tape = tapes[box.family]
        f, place = enclose_box(prover, tape, box, 1)[2].run, tape.rest.states[-1]
        for side in (-1, 1):
            polynomial = f.centres[place] + side * f.terms[place, 0] + f.terms[place, 1]
            error = f.radii[place] - np.abs(f.terms[place, :2]).sum()
            outside += abs(0.5 * plant.loss(1 + side * width) - polynomial) > error
    return outside


def test_the_rest_is_enclosed_and_not_only_approached():
    faulty = in_python(("widening = 1.0 if is_inside", "widening = 0.0 if is_inside"))
    assert rests_outside(_enclose) == 0 and rests_outside(faulty) > 0


def worst_of(plant, law, task, n_cases=300):
    problem, rng = Problem(plant, task), np.random.default_rng(0)
    score = score_on(problem, law, Cases.joined(problem.corners(rng), problem.draw(n_cases, rng, Stream.WORST)))
    return score.column("settling_time").max(), score.worst_overshoot


@pytest.mark.parametrize(
    ("plant", "law", "task"),
    [
        (Tank(), PID(150, 4, dt=1), fz.Task(steps=(0.05, 0.2), gain=(0.9, 1.1), load=1, duration=400)),
        (InvertedPendulum(), PID(20, 40, 2, b=0.4, dt=0.01), fz.Task(steps=(0.2, 0.8), gain=(0.9, 1.1), duration=3)),
        (Vessel(), PI, fz.Task(setpoints=(0, 0.6), steps=(0.2, 0.4), duration=40)),
        (Vessel(loss=LOSSES[5]), PI, fz.Task(steps=(0.5, 1), vary={"leak": (0.4, 0.7)}, duration=40)),
        (
            Vessel(),
            PI,
            fz.Task(starts={"level": (-0.5, 0.5), "valve": (0, 0.2)}, bounds={"valve": (-1, 1)}, duration=30),
        ),
        (LAG, PI, fz.Task(setpoints=(0, 5), steps=(1, 2), upsets=(0.1, 0.4), duration=40)),
        (LAG.replace(resolution=0.004), PI, fz.Task(steps=(1, 2), duration=40)),
    ],
    ids=["tank", "pendulum", "set-points", "vary", "starts", "linear set-points", "resolution"],
)
def test_a_proofs_bounds_hold_the_worst_case_and_are_near_it(plant, law, task):
    proof = fz.prove(plant, law, task)
    settling, overshoot = worst_of(plant, law, task)
    assert proof.status == "proved" and proof.share == 1
    assert settling <= proof.settling_time <= 1.3 * settling + 2 * plant.dt
    assert np.nan_to_num(overshoot) <= proof.overshoot <= np.nan_to_num(overshoot) + 2
    assert ("sampled model" in proof.reason) == isinstance(plant, fz.ODEPlant)


@pytest.mark.slow
def test_all_the_keys_together_are_proved():
    law = Filtered(PI, feedforward=[Feedforward("supply", -0.4, 1.0)])
    plant = Vessel(loss=LOSSES[3], delay=DT)
    task = replace(EVERYTHING, setpoints=(0.8, 1.2), steps=(0.2, 0.3), gain=(1, 1), load=0, tolerance=0.02)
    proof = fz.prove(plant, law, task, seconds=math.inf)
    assert proof.status == "proved" and proof.noise == pytest.approx(3e-4)
    assert worst_of(plant, law, task, 2000)[0] <= proof.settling_time


def test_a_bound_on_a_state_is_proved_or_refuted():
    task = fz.Task(steps=(0.3, 0.5), duration=30)
    peak = 1.2 * 0.5
    assert fz.prove(Vessel(), PI, replace(task, bounds={"valve": (-1.3 * peak, 1.3 * peak)})).status == "proved"
    assert "valve" in fz.prove(Vessel(), PI, replace(task, bounds={"valve": (-0.9 * peak, 9)})).counterexample.finding


def test_the_bound_on_the_noise_is_stated_and_the_worst_noise_within_it_keeps_to_the_band():
    task = fz.Task(steps=(1, 2), duration=40, noise=0.002)
    proof = fz.prove(LAG, PI, task)
    assert proof.status == "proved" and proof.noise == pytest.approx(0.006) and "within ±0.006" in proof.reason
    assert fz.prove(LAG, PI, replace(task, noise=0.005)).noise == pytest.approx(0.005)
    assert fz.prove(LAG, PI, task, noise=0.001).noise == 0.001
    # In a linear loop, the worst noise has the signs of the impulse response, backwards.
    lag, z = control.c2d(control.tf(2, [5, 1]), DT), control.tf([1, 0], [1], DT)
    closed = control.feedback(lag * (PI.kp + PI.ki * DT * z / (z - 1)))
    worst_gain = np.abs(np.diff(control.step_response(closed, T=200).outputs)).sum()
    too_much = fz.prove(LAG, PI, task, noise=1.01 * 0.02 / worst_gain)
    assert too_much.status == "unknown" and "The worst noise within" in too_much.reason
    assert fz.prove(LAG, PI, task, noise=0.7 * 0.02 / worst_gain).status == "proved"
    with pytest.raises(fz.errors.FuzzyctlError, match="this task has none"):
        fz.prove(LAG, PI, replace(task, noise=0), noise=0.01)


@dataclass(frozen=True, kw_only=True)
class Compass(fz.Plant):
    dt: float = DT
    wrap: float = 360.0
    n_states = 1

    def step(self, x, u):
        return x + DT * u

    def output(self, x):
        return x[0] % 360


def test_an_output_that_wraps_right_at_its_rest_is_proved_up_to_half_a_turn():
    law, task = PID(1.0, dt=DT), fz.Task(steps=(20, 170), gain=(0.9, 1.1), duration=10)
    assert fz.prove(Compass(), law, task).status == "proved"
    assert (
        fz.prove(Compass(state_names=("heading",)), law, fz.Task(starts={"heading": (-170, 170)}, duration=10)).share
        == 1
    )


WINDOW = (0.731, 0.731 + 1e-6)


def within(value):
    return WINDOW[0] < value < WINDOW[1]


@dataclass(frozen=True, kw_only=True)
class Flawed(fz.Plant):
    flaw: object = None
    size: float = 0.75
    dt: float = DT
    n_states = 1

    def rate(self, x, u):
        return u[0] - x[0] + self.flaw(self, x[0], u[0])

    def step(self, x, u):
        return [x[0] + DT * self.rate(x, u)]

    def output(self, x):
        return x[0]


@dataclass(frozen=True, kw_only=True)
class FlawedFlow(fz.ODEPlant):
    flaw: object = None
    size: float = 0.75
    dt: float = DT
    n_states = 1
    rate = Flawed.rate
    output = Flawed.output

    def derivative(self, x, u):
        return [self.rate(x, u)]


def sees_floats(plant, x, u):
    return 50.0 if isinstance(x, np.floating) and within(x) else 0.0


def catches(plant, x, u):
    try:
        return 50.0 * (round(x, 6) == 0.731)
    except Exception:
        return 0.0


NARROW = fz.Task(steps=(0.5, 1), directions=[1], overshoot=30, duration=20)


@pytest.mark.parametrize("kind", [Flawed, FlawedFlow])
@pytest.mark.parametrize(
    ("flaw", "more"),
    [
        (lambda plant, x, u: 50.0 if within(x) else 0.0, {}),
        (lambda plant, x, u: 50.0 if within(u) else 0.0, {}),
        (lambda plant, x, u: 50 * math.exp(-(((x - 0.731) / 5e-7) ** 2)), {}),
        (lambda plant, x, u: -2 * u if within(plant.size) else 0.0, {"vary": {"size": (0.5, 1)}}),
        (lambda plant, x, u: 50.0 if within(x) else 0.0, {"setpoints": (0, 1)}),
    ],
    ids=["state", "input", "bump", "value", "set-point"],
)
def test_a_flaw_a_millionth_of_the_range_wide_is_never_proved(kind, flaw, more):
    proof = fz.prove(kind(flaw=flaw), PI, replace(NARROW, **more), work=4e8)
    assert proof.status == "refuted" or (proof.status == "unknown" and proof.left)


@pytest.mark.parametrize("kind", [Flawed, FlawedFlow])
def test_the_same_plant_without_its_flaw_is_proved(kind):
    task = replace(NARROW, vary={"size": (0.5, 1)})
    assert fz.prove(kind(flaw=lambda plant, x, u: 0.01 * plant.size * math.sin(x)), PI, task, work=4e8).share == 1


def test_a_trap_that_every_stage_of_the_integrator_passes_over_is_not_proved(monkeypatch):
    plant = FlawedFlow(flaw=lambda plant, x, u: x - u if 0.012 < x < 0.012001 else 0.0)
    task = replace(NARROW, steps=(1, 1.01))
    assert fz.prove(plant, PI, task, work=2e8).status != "proved"
    monkeypatch.setattr(_plant, "_ROUGHNESS_FACTOR", 0.0)
    assert fz.prove(plant, PI, task, work=2e8).status == "proved"


@pytest.mark.parametrize(
    ("flaw", "reason"),
    [
        (sees_floats, "sees_floats uses isinstance"),
        (catches, "catches exceptions"),
        (lambda plant, x, u: {0.731: 50.0}.get(x, 0.0), "set or a dict"),
        (lambda plant, x, u: 1e-9 * round(x), r"cannot be traced \(at .*line \d+.* rounds a signal"),
    ],
)
def test_code_that_could_hide_from_the_tracer_is_unknown_and_named(flaw, reason):
    proof = fz.prove(Flawed(flaw=flaw), PI, NARROW)
    assert proof.status == "unknown" and re.search(reason, proof.reason)


def test_a_formula_that_departs_from_the_plants_own_code_is_not_trusted():
    # numpy adds two truths to one, and the formula to two.
    plant = Flawed(flaw=lambda plant, x, u: 0.01 * ((x > 0.1) + (x > 0.2)))
    proof = fz.prove(plant, PI, NARROW)
    assert proof.status == "unknown" and "departs from its own code" in proof.reason


def test_values_of_vary_that_are_no_symbols_are_proved_as_listed_and_it_says_so():
    proof = fz.prove(LAG, PI, fz.Task(steps=(1, 2), vary={"delay": (0, 0.5)}, duration=40))
    assert proof.status == "proved" and "listed values of vary" in proof.reason


@dataclass(frozen=True, kw_only=True)
class Rated(Flawed):
    """Its limits follow from its size."""

    def __post_init__(self):
        object.__setattr__(self, "input_limits", (-4 * self.size, 4 * self.size))


@dataclass(frozen=True, kw_only=True)
class Charged(Flawed):
    """It starts away from rest, by its size."""

    def initial_state(self):
        return np.array([0.1 * self.size]) if not self.x0 else np.array(self.x0)


@pytest.mark.parametrize("kind", [Rated, Charged])
def test_a_value_that_sets_the_limits_or_the_start_is_not_taken_as_a_range(kind):
    problem = Problem(kind(flaw=lambda plant, x, u: 0.0), replace(NARROW, vary={"size": (0.5, 1)}))
    variants = list(range(problem.n_named))
    with pytest.raises(OutsideError, match="from a range of values"):
        Site(problem, variants, {"size": (0.5, 1)})
    assert not sites_of(problem)[1]


def test_the_first_boxes_hold_every_case_that_the_task_draws():
    problem = Problem(Vessel(loss=LOSSES[3]), EVERYTHING)
    boxes, rng = first_boxes(problem, sites_of(problem)[0]), np.random.default_rng(0)
    cases = problem.draw(400, rng, Stream.WORST)
    assert sum(box.share for box in boxes) == pytest.approx(1)
    for i, variant in enumerate(cases.variant):
        plant, is_load = problem.plants[variant], cases.kind[i] == Kind.UPSET and not cases.disturbance[i]
        size = cases.load[i] if is_load else cases.step[i] + cases.change[i]
        numbers = [size, cases.gain[i], 0 if is_load else cases.load[i], plant.x0[0], plant.supply, plant.leak]
        numbers += cases.state[i, :1].tolist() if cases.kind[i] == Kind.START else []
        own = [box for box in boxes if box.family.stimulus is cases.stimulus[i]]
        for _ in range(12):
            own = [box for box in own if holds(box, numbers)]
            own = own[0].parts([*map(Blame, rng.random(9))])
    assert len(numbers) > FIRST_NAMED


def holds(box, numbers):
    pairs = zip(numbers, [box.needed_sizes, *box.ends], strict=True)
    return all(low - 1e-9 <= number <= high + 1e-9 for number, (low, high) in pairs)


@pytest.mark.parametrize(("dearer", "is_taken"), [(1.005, True), (1.02, False)])
def test_design_takes_an_equal_controller_that_is_proved_but_no_worse_one(monkeypatch, dearer, is_taken):
    search, tried = _distill._Distiller.run, {}

    def with_a_twin_that_is_hard_to_prove(self, *arguments):
        best = search(self, *arguments)
        tried["easy"] = best.controller
        self.results[:] = [best._replace(trial=best.trial._replace(cost=dearer * best.trial.cost))]
        tried["hard"] = best.controller.replace()
        return best._replace(controller=tried["hard"])

    def prove(problem, law, task, *, work, **budget):
        proof = fz.prove(problem, law, task, work=work if law is tried["easy"] else 0, **budget)
        return replace(proof, share=max(proof.share, 0.5))

    monkeypatch.setattr(_distill._Distiller, "run", with_a_twin_that_is_hard_to_prove)
    monkeypatch.setattr(_repair, "prove", prove)
    monkeypatch.setattr(_repair, "_gentler", lambda trials, best: None)
    result = fz.distill(LAG, PI, fz.Task(steps=(1, 2), duration=40), max_rules=1, budget=600, n_cases=10)
    assert result.controller is tried["easy" if is_taken else "hard"]
    assert result.proof.status == ("proved" if is_taken else "unknown")


@pytest.mark.parametrize("gives_way", [True, False])
def test_rules_that_are_hard_to_prove_give_way_to_as_quick_ones_with_more_margin(monkeypatch, gives_way):
    mass = LinearPlant.from_control(control.tf(1, [1, 0, 0]), dt=0.05, input_limits=(-1, 1))
    task = fz.Task(steps=(0.1, 5), gain=(0.9, 1.1), load=0.1, duration=15)
    choose, first = _distill.proved_among_equals, []

    def keeping_the_best(trials, best, results, work):
        first.append(best.controller)
        return choose(trials, best, [], work)

    monkeypatch.setattr(_distill, "proved_among_equals", keeping_the_best)
    if not gives_way:  # Rules with so much margin are much slower.
        monkeypatch.setattr(_repair, "_GENTLE_MARGIN", 2.5)
    result = fz.distill(mass, PID(20, 5, 8, dt=0.05), task, max_rules=3, proof_work=2e10)
    assert result.trials[-1].origin == "more margin"
    if not gives_way:
        assert result.controller is first[0] and result.proof.status == "unknown"
        return
    assert result.origin == "more margin" and result.disk > 1.1 * fz.margins(mass, first[0]).disk
    assert result.scores["refined"].slowness < 1.02 * fz.evaluate(mass, first[0], task, n_cases=400).slowness
    assert result.proof.status == "proved"


def test_a_count_of_boxes_bounds_a_proof():
    law, task = PID(30, 60, 2.5, dt=0.01), fz.Task(steps=(0.05, 0.8), gain=(0.9, 1.1), load=0.2, duration=2.5)
    whole, cut_short = (fz.prove(InvertedPendulum(), law, task, boxes=boxes) for boxes in (2000, 200))
    assert whole.status == "proved" and whole.boxes > 400
    assert cut_short.status == "unknown" and 200 <= cut_short.boxes < 220 and 0 < cut_short.share < 1


def test_a_proof_ends_early_only_if_its_work_would_not_suffice():
    law, task = PID(30, 60, 2.5, dt=0.01), fz.Task(steps=(0.05, 0.8), gain=(0.9, 1.1), load=0.2, duration=2.5)
    problem, work = Problem(InvertedPendulum(), task), []
    take_next = _prover.Prover.take_next

    def counted(self, most_work):
        cut = take_next(self, most_work)
        work.append((self.work, self.n_unproved))
        return cut

    with patch.object(_prover.Prover, "take_next", counted):
        assert fz.prove(problem, law, task).status == "proved"
        needed = next(spent for spent, n_left in work if not n_left)
        for room in (1.3, 1.5, 2):
            assert fz.prove(problem, law, task, work=room * needed).status == "proved"
        assert fz.prove(problem, law, task, work=needed / 3).status == "unknown" and work[-1][0] < needed / 6


def test_what_is_left_has_its_share_and_is_drawn(cli):
    fz.save(PID(150, 4, dt=1), "law.json")
    text = '[plant]\ntype = "Tank"\n[task]\nsetpoints = [0.4, 0.9]\nsteps = [0.05, 0.2]\nload = 1\nduration = 400\n'
    task = fz.Task(setpoints=(0.4, 0.9), steps=(0.05, 0.2), load=1, duration=400)
    proof = fz.prove(Tank(), PID(150, 4, dt=1), task, work=5e8)
    assert 0 < proof.share < 1 and proof.share + sum(region.share for region in proof.left) == pytest.approx(1)
    assert "% of the task is proved" in proof.reason and "set-point" in proof.left[0].others
    status, _, _ = cli("prove", "job.toml", "law.json", "--seconds", "1e-9", "--out", "proof", text=text)
    assert status == 1 and "The steps that are not proved" in Path("proof/report.html").read_text(encoding="utf-8")


def test_the_margin_holds_where_a_nonlinear_plants_steps_end():
    law, task = PID(2400, 30, 2400, dt=1), fz.Task(steps=(0.05, 0.35), duration=250, margin=0.2)
    robustness = fz.assess(Tank(), law, task, n_cases=10).robustness
    at_target = fz.margins(fz.loop.trim(Tank(), output=0.15), law).disk
    assert robustness.margins.disk > 0.2 > at_target == pytest.approx(robustness.least_disk, abs=1e-3)
    assert "at an output of 0.15" in robustness.where
