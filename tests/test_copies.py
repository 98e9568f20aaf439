"""A score is that of the user's own code, whatever its compiled copy does."""

import inspect
import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pytest

import fuzzyctl as fz
from fuzzyctl.controllers import PID
from fuzzyctl.loop.tracing import traced
from fuzzyctl.task.problem import Problem

TABLE = {0: 0.0, 1: 0.0, 2: 0.0}


def guarded(function):
    def drag(x, u):
        try:
            return 0 * function(x)
        except (ValueError, KeyError, TypeError):
            return 0.3 * x

    return drag


def unpredictable(x, u):
    return np.random.default_rng().uniform(0.5, 1.5) if x > 2.5 else 0.0


# Each is 0 near rest, and drags on the plant further out.
DRAGS = {
    "isscalar": lambda x, u: 0.5 * max(x - 2, 0) if np.isscalar(x) else 0.0,
    "isinstance": lambda x, u: 0.5 * max(x - 2, 0) if isinstance(x, float) else 0.0,
    "sqrt": guarded(lambda x: math.sqrt(2.5 - x)),
    "log": guarded(lambda x: math.log(2.5 - x)),
    "table": guarded(lambda x: TABLE[int(abs(x))]),
    "sum of conditions": lambda x, u: 0.4 * ((x > 1) + (u > 2)),
    "integers": lambda x, u: 0.3 * np.array([x / 2], dtype=int)[0],
}


@dataclass(frozen=True)
class Dragged(fz.Plant):
    drag: Callable
    n_states = 1

    def step(self, x, u):
        return x + 0.1 * (u[0] - x[0] - self.drag(x[0], u[0]))

    def output(self, x):
        return x[0]


@dataclass(frozen=True)
class DraggedFlow(fz.ODEPlant):
    drag: Callable
    n_states = 1

    def derivative(self, x, u):
        return [u[0] - x[0] - self.drag(x[0], u[0])]

    def output(self, x):
        return x[0]


TASK = fz.Task(steps=(3, 5), duration=6, directions=(1,))
LAW = PID(2.0, 3.0, dt=0.1)


@pytest.mark.parametrize("kind", [Dragged, DraggedFlow])
@pytest.mark.parametrize("drag", DRAGS)
def test_scores_are_those_of_the_plants_own_code(drag, kind):
    plant = kind(DRAGS[drag], dt=0.1, input_limits=(-10, 10))
    score = fz.evaluate(plant, LAW, TASK, n_cases=3)
    own = [fz.simulate(plant, LAW, step, 6).metrics().iae for step in score.column("step")]
    np.testing.assert_allclose(score.column("iae"), own, rtol=1e-6)


def test_a_random_term_in_a_distant_branch_is_noticed():
    problem = Problem(Dragged(unpredictable, dt=0.1, input_limits=(-10, 10)), TASK)
    first, second = (fz.evaluate(problem, LAW, TASK, n_cases=3).column("iae") for _ in range(2))
    assert problem.fast(0) is problem.plant and not np.array_equal(first, second)


@pytest.mark.slow
def test_design_goes_on_with_the_plants_own_code_once_its_copy_departs():
    plant = Dragged(DRAGS["isscalar"], dt=0.1, input_limits=(-10, 10))
    problem = Problem(plant, TASK)
    assert problem.fast(0) is not plant
    law = fz.tune(problem, PID, TASK, budget=400).controller
    assert problem.tracing_is_false
    assert all(fz.simulate(plant, law, step, 6).metrics().settled for step in (3, 4, 5))


def test_a_sweep_counts_what_the_plants_own_code_does():
    stopped = Dragged(lambda x, u: u - x if np.isscalar(x) and x > 4 and u > x else 0.0, dt=0.1)
    result = fz.sweep(stopped, LAW, fz.Task(steps=(1, 2), duration=6), uniform={"step": (4.8, 5)}, cases=20, jobs=1)
    assert result.passed == 0


def test_the_users_module_is_never_changed_while_it_is_copied():
    names, seen = globals(), []

    def watching(x, u):
        seen.append((inspect.ismodule(names["math"]), "float" in names, "max" in names))
        return math.sin(float(x))

    assert traced(Dragged(watching, dt=0.1)).kernel is not None
    assert set(seen) == {(True, False, False)}


@pytest.mark.parametrize("recordable", [True, False])
def test_a_plant_that_leaves_its_domain_has_diverged_in_a_score_and_raises_in_a_simulation(recordable):
    plant = Dragged(lambda x, u: 0 * math.sqrt(3.5 - x if recordable else 3.5 - np.float32(x)), dt=0.1)
    task = fz.Task(steps=(1, 5), duration=6, directions=(1,))
    score = fz.evaluate(plant.replace(input_limits=(-10, 10)), LAW, task, n_cases=20)
    assert (traced(plant) is not plant) == recordable
    assert (
        score.column("diverged")[score.column("step") > 3.5].all()
        and score.column("settled")[score.column("step") < 2].all()
    )
    with pytest.raises(ValueError, match=r"math domain|expected a"):
        fz.simulate(plant, LAW, 5.0, 6)
