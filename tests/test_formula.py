"""Random formulas give in machine code, in vector lanes and as slopes what numpy gives."""

import platform
import re
from dataclasses import replace

import numpy as np
import pytest

from fuzzyctl.formula import Memory, Program, apply, clip, jacobian, least, most, symbols, where
from fuzzyctl.formula.recurrence import LANES, Recurrence, in_lanes
from fuzzyctl.formula.routine import Routine, call_rows

# Each operation on formulas, and on arrays.
OPERATIONS = [
    (lambda a, b: a + b,) * 2,
    (lambda a, b: a - 0.5 * b,) * 2,
    (lambda a, b: a * b,) * 2,
    (lambda a, b: a / (1 + b**2),) * 2,
    (lambda a, b: -abs(a) + 0 * b,) * 2,
    (least, np.minimum),
    (lambda a, b: clip(a, -0.5, 0.7) + b, lambda a, b: np.clip(a, -0.5, 0.7) + b),
    (lambda a, b: where((a > 0.1) | (b <= -1), a, b), lambda a, b: np.where((a > 0.1) | (b <= -1), a, b)),
    (lambda a, b: apply("sin", a) * apply("tanh", b), lambda a, b: np.sin(a) * np.tanh(b)),
    (lambda a, b: apply("exp", -(a**2)) + apply("cos", b), lambda a, b: np.exp(-(a**2)) + np.cos(b)),
    (lambda a, b: apply("log", 2 + a**2) * apply("sqrt", 1 + b**2), lambda a, b: np.log(2 + a**2) * np.hypot(1, b)),
]


def random_function(seed, form):
    def function(inputs):
        rng, values = np.random.default_rng(seed), list(inputs)
        for _ in range(25):
            a, b = rng.choice(len(values), 2, replace=False)
            values.append(OPERATIONS[rng.integers(len(OPERATIONS))][form](values[a], values[b]))
        return values[-3:]

    return function


def computed(inputs, results, points, usual=None):
    out, routine = (
        np.empty((len(points), len(results))),
        Routine.of([inputs], {(3, i): r for i, r in enumerate(results)}, usual or {}),
    )
    call_rows(routine.address, points, points, points, out)
    return out


@pytest.mark.parametrize("seed", range(15))
def test_machine_code_series_and_slopes(seed):
    inputs, points = symbols(3), np.random.default_rng(seed).normal(size=(40, 3))
    results, expected = random_function(seed, 0)(inputs), random_function(seed, 1)
    np.testing.assert_allclose(computed(inputs, results, points).T, expected(points.T), rtol=1e-12, atol=1e-14)
    approximate = Program.of(inputs, results)(inputs, series=True)
    np.testing.assert_allclose(computed(inputs, approximate, points).T, expected(points.T), rtol=1e-6, atol=1e-7)
    nudge = np.array([[1e-7], [0], [0]])
    differences = (np.array(expected(points.T + nudge)) - expected(points.T - nudge)) / 2e-7
    exact = computed(inputs, [row[0] for row in jacobian(results, inputs)], points)
    np.testing.assert_allclose(exact.T, differences, rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize("seed", range(8))
def test_a_routine_gives_the_same_on_its_short_way_and_takes_it_only_at_the_usual_numbers(seed):
    inputs, rng = symbols(4), np.random.default_rng(seed)
    usual = {inputs[0]: 0.0, inputs[2]: 1.0}
    points = np.where(rng.random((60, 4)) < 0.7, [0.0, 0.5, 1.0, 2.0], rng.normal(size=(60, 4)))
    results = random_function(seed, 0)(inputs)
    np.testing.assert_array_equal(computed(inputs, results, points, usual), computed(inputs, results, points))
    folded_away = np.array([[0.0, np.inf, 1.0, 0.0], [0.0, np.inf, 2.0, 0.0]])  # Only the long way computes 0 * inf.
    found = computed(inputs, [inputs[0] * inputs[1] + inputs[2]], folded_away, usual)
    np.testing.assert_array_equal(found.ravel(), [1.0, np.nan])


def test_a_limit_that_is_certain_is_folded_away():
    (x,) = symbols(1)
    assert least(2.0, most(x, 2.0)).number == most(2.0, least(x, 2.0)).number == 2.0
    others = [least(2.0, most(x, 1.0)), most(1.0, least(x, 2.0)), least(2.0, least(x, 2.0))]
    assert computed([x], others, np.array([[1.5]])).tolist() == [[1.5] * 3]


def delayed_loop():
    memory, (gain, target, load) = Memory(), symbols(3)
    y = memory.state()
    memory.keep(y, 0.9 * y + memory.delayed(clip(gain * (target - y), -1, 1), 2, 0.0) + load)
    return Recurrence.of(memory, [memory.total(y * y), memory.peak(y)], shared=[gain], cases=[target], streams=[load])


def test_each_lane_of_a_recurrence_computes_exactly_what_python_does():
    rng = np.random.default_rng(0)
    gains, targets, loads = rng.random((3, 1)), rng.normal(size=(LANES + 5, 1)), rng.normal(size=(LANES + 5, 30, 1))
    found = delayed_loop().run(30, gains, in_lanes(targets), in_lanes(loads))
    for row, gain in enumerate(gains[:, 0]):
        y, squares, peak, sent = np.zeros(len(targets)), 0, 0, [0, 0]
        for k in range(30):
            squares, peak = squares + y * y, np.maximum(peak, y)
            sent.append(np.clip(gain * (targets[:, 0] - y), -1, 1))
            y = 0.9 * y + sent[k] + loads[:, k, 0]
        np.testing.assert_array_equal(found[row, :, : len(targets)], [squares, peak])


def test_single_precision_gives_each_row_its_own_results_and_leaves_subnormal_numbers_to_others():
    rng = np.random.default_rng(0)
    arguments = 30, rng.random((7, 1)), in_lanes(rng.normal(size=(21, 1))), in_lanes(rng.normal(size=(21, 30, 1)))
    single, double = (replace(delayed_loop(), is_single=own).run(*arguments) for own in (True, False))
    np.testing.assert_allclose(single, double, rtol=1e-4, atol=1e-5)
    assert (single != double).any() and np.float64(1e-308) / 1000 > 0


@pytest.mark.parametrize(("is_single", "tolerance"), [(False, 1e-8), (True, 2e-5)])
def test_series_hold_over_many_decades_and_at_the_edges_of_their_domains(is_single, tolerance):
    x = np.array([*np.geomspace(1e-14, 1e14, 60), *-np.geomspace(1e-3, 60, 20), 0.0, np.nan])
    (a,) = symbols(1)
    results = Program.of([a], [apply("log", a), a**1.5, a**-5 * 1e-10, apply("exp", least(a, 60))])([a], series=True)
    recurrence = replace(Recurrence.of(Memory(), results, cases=[a]), is_single=is_single)
    found = recurrence.run(1, np.zeros((1, 0)), in_lanes(x[:, None]), np.zeros((6, 1, 0, LANES)))[0, :, : x.size]
    with np.errstate(all="ignore"):
        expected = np.array([np.log(x), x**1.5, x**-5.0 * 1e-10, np.exp(np.minimum(x, 60))])
    in_range = ~(expected > 1e25)  # Series level off where single precision ends.
    np.testing.assert_allclose(found[in_range], expected[in_range], rtol=tolerance, atol=1e-30)


@pytest.mark.skipif(platform.machine() not in ("x86_64", "AMD64"), reason="it reads the names of x86 instructions")
def test_a_recurrence_is_compiled_to_vector_instructions():
    assembly = delayed_loop().assembly()
    assert re.search("mulpd", assembly) and not re.search("(mul|add|sub|min|max)sd", assembly)


def test_a_branch_on_a_formula_is_refused():
    with pytest.raises(TypeError, match=r"use where\(\)"):
        max(*symbols(2))
