"""Steps down are left to their mirror images only where the loop is odd."""

import math
import operator
import types
from dataclasses import dataclass, replace
from pathlib import Path

import control
import numpy as np
import pytest

import fuzzyctl as fz
from fuzzyctl.analysis.proof import _symmetry
from fuzzyctl.analysis.proof._boxes import first_boxes, without_mirror_images
from fuzzyctl.analysis.proof._families import families_of, sites_of
from fuzzyctl.analysis.proof._loop import taped_loop
from fuzzyctl.analysis.proof._tape import Checks, Step, simplified
from fuzzyctl.controllers import PID
from fuzzyctl.formula import apply, as_value, clip, least, most, symbols, total, where
from fuzzyctl.formula.program import substituted
from fuzzyctl.fuzzy import linear, trapmf
from fuzzyctl.loop import LinearPlant
from fuzzyctl.task.problem import Problem

LAG = LinearPlant.from_control(control.tf(2, [5, 1]), dt=0.25, delay=0.4, input_limits=(-5, 5))
PI = PID(1.5, 0.4, dt=0.25)
TASK = fz.Task(steps=(0.5, 3), gain=(0.9, 1.1), load=0.1, duration=40)
OPERATIONS = [
    *(lambda a, b, c, own=own: own(a, b) for own in (operator.add, operator.sub, operator.mul, least, most)),
    *(lambda a, b, c, name=name: apply(name, a) for name in ("sin", "cos", "tanh", "atan", "fabs", "floor", "exp")),
    lambda a, b, c: (a + b) * (b - c),
    lambda a, b, c: clip(a, apply("cos", b), -apply("cos", b)),
    lambda a, b, c: a / (1 + b * b),
    lambda a, b, c: where(a < b, c, a),
    lambda a, b, c: clip(a, b, c),
    lambda a, b, c: clip(a, -1.0, 1.0),
    lambda a, b, c: clip(a, 1.0, -1.0),
    lambda a, b, c: clip(a, -1.0, 0.5),
    lambda a, b, c: clip(a - 0.5, 0.0, 1.0) - clip(-a - 0.5001, 0.0, 1.0),
    lambda a, b, c: clip(a, least(-1 - b, 0.0), most(1 - b, 0.0)),
    lambda a, b, c: total(apply("sin", a * k) for k in range(1, 14)) * b,
]


def with_a_fault(old="", new=""):
    source = Path(_symmetry.__file__).read_text(encoding="utf-8")
    assert not old or source.count(old) == 1
    module = types.ModuleType("faulty")
    exec(source.replace(old, new), vars(module))
    return module


def claims(seed, checker):
    """Whether a random loop is said to be symmetric, and whether it is so in some runs."""
    rng = np.random.default_rng(seed)
    step, gain, state = symbols(3)

    def formula(*leaves, depth=1):
        if depth < 0 or (not depth and rng.random() < 0.7):
            return as_value(rng.choice(np.array([*leaves, *leaves, as_value(0.5)])))
        return OPERATIONS[rng.integers(len(OPERATIONS))](*(formula(*leaves, depth=depth - 1) for _ in range(3)))

    start = formula(step, step, gain, depth=0)
    following, outside, beyond = formula(state, step, gain), formula(state, depth=0), formula(gain, state, depth=0)
    start, following, past, *others = simplified([start, following, state * step, outside, -outside, beyond, -beyond])
    first = Step({state: start}, Checks(gain))
    later = Step({state: following}, Checks(past, 1.0, others[:2], others[2 : rng.integers(2, 5)]))

    def checks(size, factor):
        numbers = {step: size, gain: factor}
        (now,) = substituted([start], numbers)
        for _ in range(3):
            now, *values = substituted([following, *later.checks.values], {**numbers, state: now})
            own = later.checks.like([value.number for value in values])
            yield from [own.past, *sorted(own.outside), *sorted(own.beyond)]

    def is_mirrored(size, factor):
        return np.allclose([*checks(size, factor)], [*checks(-size, factor)], atol=1e-9, rtol=1e-9, equal_nan=True)

    is_claimed = checker.is_symmetric([step], first, later)
    return is_claimed, is_claimed and all(is_mirrored(*case) for case in rng.normal(size=(4, 2)).tolist())


def test_each_random_loop_that_is_said_to_be_symmetric_is_so():
    said, confirmed = np.sum([claims(seed, _symmetry) for seed in range(800)], axis=0)
    assert said == confirmed > 40


FAULTS = {
    "the cosine is odd": ('_ODD = ("invert", ', '_ODD = ("invert", "cos", '),
    "the sine is even": ('"invert", "sin", "tanh", "atan", "asin", "centre")\n_EVEN = (', ')\n_EVEN = ("sin", '),
    "any function is odd": ("return self.atom(name, value.name, *operands)", "return operands[0]"),
    "a product of sums loses its sign": ("weight=math.prod(signs))", "weight=-signs[0])"),
    "a minimum is a mean": ('-_HALF if name == "least" else _HALF', "0"),
    "a comparison has no side": ("_sum((1, operands[0]), (-1, operands[1])))", ")"),
    "limits may cross": ("(width >= 0 and not changing)", "not changing"),
    "limits that move cannot cross": ("(width >= 0 and not changing)", "width >= 0"),
    "near corners are the same": ("ROUNDING / 16", "1e-3"),
    "a long sum is even": ("for own in (1, pair.parity)", "for own in (1, 1)"),
    "the bounds are not looked at": (", others[n_outside:]):", "):"),
    "a state may change its parity": ("pair.mirrored == _sum((parities[state], pair.own))", "pair.parity"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_lets_a_lopsided_loop_pass_for_symmetric(fault):
    checker = with_a_fault(*FAULTS[fault])
    assert any(said != confirmed for said, confirmed in (claims(seed, checker) for seed in range(3000)))


@dataclass(frozen=True, kw_only=True)
class Braked(fz.Plant):
    brake: object
    dt: float = 0.25
    n_states = 1

    def step(self, x, u):
        return np.array([x[0] + 0.05 * (2 * u - self.brake(x[0]))])

    def output(self, x):
        return x[0]


def three_rules(far=1.25, offset=0.3):
    sets = {
        "low": trapmf(-1e30, -1e30, -1.25, -0.233),
        "small": trapmf(-1.25, -0.233, 0.233, far),
        "high": trapmf(0.233, far, 1e30, 1e30),
    }
    laws = {"low": linear([1.0], -0.3), "small": linear([1.5]), "high": linear([1.0], offset)}
    rules = [f"if e is {name} then u is {name}" for name in sets]
    system = fz.Sugeno([fz.Variable("e", (-3, 3), sets)], [fz.Variable("u", (-5, 5), laws)], rules, outside="extend")
    return fz.FuzzyController(system, dt=0.25, ki=0.4)


@pytest.mark.parametrize(
    ("plant", "law", "more", "expected"),
    [
        (LAG, PI, {}, True),
        (LAG, three_rules(), {"noise": 1e-3, "bounds": {"y": (-4, 4)}, "undershoot": 5}, True),
        (LAG.replace(rate_limits=(-4, 4)), PI, {}, True),
        (Braked(brake=lambda x: math.sin(x) + x * abs(x)), PI, {}, True),
        (Braked(brake=lambda x: x + 1e-9 * x * x), PI, {}, False),
        (Braked(brake=lambda x: 0.0 if -1.000001 < x < -1 else x), PI, {}, False),
        (LAG.replace(input_limits=(-5, 5 + 1e-9)), PI, {}, False),
        (LAG.replace(rate_limits=(-4, 3)), PI, {}, False),
        (LAG, three_rules(far=1.25 + 1e-9), {}, False),
        (LAG, three_rules(offset=0.3 + 1e-9), {}, False),
        (LAG, PI, {"bounds": {"y": (-3.1, 4)}}, False),
    ],
)
def test_the_least_lopsidedness_of_a_plant_a_law_or_a_task_is_seen(plant, law, more, expected):
    problem = Problem(plant, replace(TASK, **more))
    (site,), _ = sites_of(problem)
    assert taped_loop(problem, problem.placed(law), next(families_of(problem, site)), None).is_symmetric() == expected


def test_only_a_box_that_has_a_mirror_image_stands_for_it():
    problem = Problem(LAG, TASK)
    boxes = first_boxes(problem, sites_of(problem)[0])
    family = boxes[0].family
    assert without_mirror_images(boxes, []) == boxes
    for given in (boxes, boxes[1:], boxes[:-1]):
        kept = without_mirror_images(given, [family])
        assert len(kept) == 3
        assert sorted(region for box in kept for region in box.regions) == sorted(box.regions[0] for box in given)
