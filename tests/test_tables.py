"""Plants with look-up tables are traced, and one that cannot be says where."""

import bisect
import inspect
from dataclasses import dataclass, replace

import numpy as np
import pytest
from scipy import interpolate, special

import fuzzyctl as fz
from fuzzyctl.controllers import PID
from fuzzyctl.errors import TracingWarning
from fuzzyctl.formula import Memory, symbols
from fuzzyctl.formula.in_casadi import casadi, expressions
from fuzzyctl.formula.recurrence import Recurrence, in_lanes
from fuzzyctl.loop.traced_plant import TracedPlant, evaluated
from fuzzyctl.loop.tracing import traced, tracing_fault
from fuzzyctl.task import fast_model
from fuzzyctl.task.problem import Problem

X = np.sort(np.random.default_rng(0).uniform(-2, 2, 12))
Y = np.tanh(X) + 0.3 * X
POINTS = np.concatenate([X, np.random.default_rng(1).uniform(-3, 3, 300)])


@dataclass(frozen=True)
class Valve(fz.Plant):
    curve: object = None
    n_states = 1

    def step(self, x, u):
        return [0.8 * x[0] + 0.2 * float(self.curve(u[0]))]

    def output(self, x):
        return x[0]


def by_hand(u):
    i = min(max(np.searchsorted(X, u) - 1, 0), len(X) - 2)
    return Y[i] + (Y[i + 1] - Y[i]) * (u - X[i]) / (X[i + 1] - X[i])


GLOBAL = interpolate.CubicSpline(X, Y)
CURVES = {
    "interp": lambda u: np.interp(u, X, Y),
    "ends": lambda u: np.interp(u, list(X), list(Y), left=-5, right=7),
    "jump": lambda u: np.interp(u, [-1, X[6], X[6], 2], [-1, 0, 0.5, 1]),
    "array": lambda u: np.interp([u, -u], X, Y)[0],
    "searchsorted": by_hand,
    "staircase": lambda u: np.append(Y, 3.0)[np.searchsorted(X, u, side="right")],
    "bisect": lambda u: np.append(Y, 3.0)[bisect.bisect(X.tolist(), u)],
    "global": lambda u: GLOBAL(u) + GLOBAL.x[0] + GLOBAL(0.0),
    "pchip": interpolate.PchipInterpolator(X, Y),
    "akima": interpolate.Akima1DInterpolator(X, Y),
    "quintic": interpolate.make_interp_spline(X, Y, k=5),
    "smoothing": interpolate.UnivariateSpline(X, Y, s=1e-3, ext="const"),
    "interp1d": interpolate.interp1d(X, Y, bounds_error=False, fill_value=(-4, 4)),
}


def long_tables(spacing, x):
    y = np.tanh(x) + 0.3 * x
    listed = y.tolist()

    def twice_by_hand(u):
        for _ in range(2):
            i = np.clip(np.searchsorted(x, u), 1, len(x) - 1)
            u = y[i - 1] + (y[i] - y[i - 1]) * (u - x[i - 1]) / (x[i] - x[i - 1])
        return u

    curves = {
        "interp": lambda u: np.interp(u, x, y, right=9),
        "jump": lambda u: np.interp(u, np.sort(np.append(x, X[6])), np.append(y, 7.0)),
        "by hand": twice_by_hand,
        "from the end": lambda u: y[np.searchsorted(x, u, side="right") - 1] / y.max(),
        "list": lambda u: listed[min(int(np.searchsorted(x, u)), len(x) - 1)],
        "cubic": interpolate.CubicSpline(x, y),
        "interp1d": interpolate.interp1d(x, y, bounds_error=False, fill_value=(-4, 4)),
    }
    return {f"long, {spacing}: {name}": curve for name, curve in curves.items()}


CURVES |= long_tables("even", np.linspace(-2, 2, 101))
CURVES |= long_tables("uneven", np.union1d(X, np.random.default_rng(2).normal(0, 0.7, 150)))


def test_a_long_table_in_vector_lanes_and_for_an_optimiser():
    law = traced(Valve(CURVES["long, uneven: by hand"], dt=0.1)).law
    expected = evaluated(law, np.zeros((POINTS.size, 1)), POINTS[:, None].copy())[:, 0]
    (u,) = symbols(1)
    recurrence = Recurrence.of(Memory(), law([0.0, u]), cases=[u])
    cases = in_lanes(np.append(POINTS, np.nan)[:, None])
    for is_single, tolerance in ((False, 0), (True, 1e-3)):
        found = replace(recurrence, is_single=is_single).run(
            1, np.zeros((1, 0)), cases, np.zeros((len(cases), 1, 0, 16))
        )
        np.testing.assert_allclose(found[0, 0, : POINTS.size + 1], np.append(expected, np.nan), atol=tolerance)
    law = traced(Valve(CURVES["long, even: cubic"], dt=0.1)).law
    (value,) = expressions(law, [casadi().DM(0), casadi().DM(0.77)], [*map(casadi().DM, law.numbers)])
    assert float(value) == pytest.approx(0.2 * CURVES["long, even: cubic"](0.77))


@pytest.mark.parametrize("name", CURVES)
def test_a_table_is_traced_to_its_own_values_within_on_and_beyond_its_points(name):
    plant = Valve(CURVES[name], dt=0.1)
    copy = traced(plant)
    assert isinstance(copy, TracedPlant), tracing_fault(plant)
    found = evaluated(copy.law, np.zeros((POINTS.size, 1)), POINTS[:, None].copy())
    np.testing.assert_allclose(found, [plant.step([0.0], [u]) for u in POINTS], rtol=1e-8, atol=1e-10)


def test_a_spline_of_the_class_and_a_table_that_varies():
    @dataclass(frozen=True)
    class Pump(Valve):
        top: float = 1.0
        shape = GLOBAL

        def step(self, x, u):
            return [0.8 * x[0] + 0.2 * np.interp(self.shape(u[0]), (-2, 0, 2), (-1, 0, self.top))]

    task = fz.Task(steps=(0.1, 0.2), duration=6, vary={"top": (1, 2)})
    problem = Problem(Pump(dt=0.1, input_limits=(-2, 2)), task)
    assert fz.tune(problem, PID, task, budget=300).disk >= 0.5
    assert not problem.untraced and not problem.tracing_is_false


@pytest.mark.parametrize(
    ("curve", "cause"),
    [
        (lambda u: np.interp(u, np.arange(5000), np.arange(5000)), "a table of 5000 points"),
        (interpolate.CubicSpline([0, 1, 2, 3], [0, 1, -1, 0], bc_type="periodic"), "periodic"),
    ],
)
def test_a_table_that_no_formula_holds_is_named(curve, cause):
    plant = Valve(curve, dt=0.1)
    assert traced(plant) is plant and cause in tracing_fault(plant)


def test_design_warns_of_the_line_that_cannot_be_traced(monkeypatch):
    def curve(u):
        return special.erf(u)

    monkeypatch.setattr(fast_model, "_EXPLORED_SAMPLES", 1000)
    line = inspect.getsourcelines(curve)[1] + 1
    problem = Problem(Valve(curve, dt=0.1, input_limits=(-2, 2)), fz.Task(steps=(0.2, 0.5), duration=3))
    with pytest.warns(
        TracingWarning, match=rf"Valve cannot be .*test_tables.py, line {line}, `return special.erf\(u\)`"
    ):
        problem.identify_fast_model()


def test_rounding_near_a_rest_at_zero_does_not_discredit_the_copy():
    plant = Valve(lambda u: np.interp(u, [-2, -1.1, 0.9, 2], [-1.6, -1.1, 0.9, 1.6]), dt=0.1)
    u = 0.8 ** np.arange(200)
    x = [0.0]
    for command in u[:-1]:
        x += plant.step(x[-1:], [command])
    visits = np.column_stack([x, u])[None]
    copy = traced(plant)
    assert copy.agrees(visits, visits[0, 120:], [], whole_steps=True)
    other = replace(copy, source=plant.replace(curve=lambda u: plant.curve(u) + 1e-9))
    assert not other.agrees(visits, visits[0, 120:], [], whole_steps=True)
