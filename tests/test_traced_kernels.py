"""A proof takes a kernel's trace only if that is what the machine code computes."""

import time
from dataclasses import dataclass

import numba
import numpy as np
import pytest
from numba.extending import overload, register_jitable

import fuzzyctl as fz
from fuzzyctl.controllers import PID
from fuzzyctl.loop import compiled

LAW = PID(1.0, 1.0, dt=0.1)
TASK = fz.Task(steps=(0.5, 2), gain=(0.9, 1.1), duration=15)


@dataclass(frozen=True)
class Lag(fz.Plant):
    n_states = 1
    work_size = 1

    def output(self, x):
        return x[0]

    def parameters(self):
        return np.array([0.9, 0.1, 0.0])


def lag(actuator, base=Lag):
    """A lag behind an actuator, which gets the command, the parameters and the scratch memory."""
    inner = actuator if hasattr(actuator, "py_func") else compiled(actuator)

    @compiled
    def kernel(p, x, u, y):
        x[0] = p[0] * x[0] + p[1] * inner(u[0], p, x[1:])
        y[0] = x[0]
        return 0

    return type("Kernel", (base,), {"kernel": staticmethod(kernel)})(dt=0.1)


def integer_array(u, p, work):
    counts = np.zeros(1, dtype=np.int64)
    counts[0] = u * 2**20
    return counts[0] / 2**20


def single_array(u, p, work):
    held = np.zeros(1, "float32")
    held[0] = u
    return held[0]


def integer_list(u, p, work):
    counts = [0]
    counts[0] = u * 2.0**40
    return counts[0] / 2.0**40


def rare_kick(u, p, work):
    return u + (1.0 if np.random.random() < 1e-12 else 0.0)  # noqa: NPY002


def clock(u, p, work):
    with numba.objmode(now="float64"):
        now = time.time()
    return u if now > 0 else 0.0


def catches(u, p, work):
    try:
        return u
    except Exception:
        return 0.0


def looks_at_types(u, p, work):
    return min(u, 1e3) if isinstance(u, float) else u


def wears_out(u, p, work):
    work[0] += 1
    return u if work[0] < 1e6 else 0.0


def counts_in_parameters(u, p, work):
    p[2] += 1
    return u if p[2] < 1e12 else 0.0


def declared(u, p, work):
    held = u
    return held


def limit(u):
    return u


@overload(limit)
def _limit(u):
    return lambda u: min(u, 1e20)


@pytest.mark.filterwarnings("ignore::numba.NumbaWarning")
@pytest.mark.parametrize(
    ("actuator", "reason"),
    [
        (integer_array, "integer|another type"),
        (single_array, "another type"),
        (integer_list, "other numbers compiled"),
        (rare_kick, "random"),
        (clock, "with block"),
        (catches, "catches exceptions"),
        (looks_at_types, "isinstance"),
        (wears_out, "scratch memory"),
        (counts_in_parameters, "writes to its parameters"),
        (numba.njit(locals={"held": numba.float32})(declared), "other than float64"),
        (lambda u, p, work: limit(u), "numba has other code"),
    ],
)
def test_what_a_trace_cannot_hold_is_unknown_with_the_reason(actuator, reason):
    proof = fz.prove(lag(actuator), LAW, TASK, seconds=5)
    assert proof.status == "unknown"
    assert any(words in proof.reason for words in reason.split("|"))


def test_a_constant_that_changed_after_compilation_is_unknown():
    limited = np.ones(1)
    plant = lag(lambda u, p, work: min(u, 1e6) if limited[0] else u)
    fz.simulate(plant, LAW, 1.0, 1.0)
    limited[0] = 0
    proof = fz.prove(plant, LAW, TASK)
    assert proof.status == "unknown" and "has changed since it was compiled" in proof.reason


@dataclass(frozen=True)
class Stepped(Lag):
    def step(self, x, u):
        return 0.9 * x + 0.1 * np.minimum(u, 50)


@dataclass(frozen=True)
class Offset(Lag):
    def output(self, x):
        return 1.001 * x[0]


@pytest.mark.parametrize("base", [Stepped, Offset])
def test_a_kernel_that_disagrees_with_the_plants_own_methods_is_unknown(base):
    proof = fz.prove(lag(lambda u, p, work: u, base), LAW, TASK)
    assert proof.status == "unknown" and "own step or output" in proof.reason


@dataclass(frozen=True)
class Flowing(Lag, fz.ODEPlant):
    def derivative(self, x, u):
        return np.log(0.9) / 0.1 * (x - u)


@register_jitable
def halved(values):
    return values / 2


def test_an_honest_kernel_is_proved():
    def actuator(u, p, work):
        parts = np.zeros(2, dtype=np.float64)
        for i in range(len(parts)):
            work[0] = u
            parts[i] = halved(work[0]) * np.abs(-1.0)
        return np.sum(parts)

    assert fz.prove(lag(actuator, Flowing), LAW, TASK).status == "proved"
