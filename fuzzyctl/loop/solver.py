"""Integration of dx/dt = rate(x) over part of a sample.

The steps are written for arrays of floats and of formulas alike, so that a plant and its compiled copy share them.
That is also why they are not scipy's, which run only in Python.
"""

import math
from collections.abc import Callable
from typing import TypeVar

import numpy as np

from fuzzyctl._jit import Array
from fuzzyctl.formula import Number, apply, most

Rate = Callable[[Array], Array]
Context = TypeVar("Context")

EXPLICIT, IMPLICIT, STIFFNESS = range(3)  # what `attempt` is asked for

# Cash and Karp's pair of orders 5 and 4: the stages, the solution, and its difference from the lower order.
STAGES = (
    (1 / 5,),
    (3 / 40, 9 / 40),
    (3 / 10, -9 / 10, 6 / 5),
    (-11 / 54, 5 / 2, -70 / 27, 35 / 27),
    (1631 / 55296, 175 / 512, 575 / 13824, 44275 / 110592, 253 / 4096),
)
SOLUTION = (37 / 378, 0, 250 / 621, 125 / 594, 0, 512 / 1771)
ERROR = (-277 / 64512, 0, 6925 / 370944, -6925 / 202752, -277 / 14336, 277 / 7084)
SUBSTEPS = (2, 3, 4, 5, 6)  # of the implicit method, which is extrapolated to infinitely many

_TOLERANCE = 1e-8  # of each state's size
_SMALL_STATE = 1e-4  # A state counts as at least this share of the largest.
_STIFF = 0.25  # the fastest rate times the shortest step, from which explicit steps are given up
_FINER = 2.0**-16  # Steps may be this much shorter than the shortest for a while, to pass a jump accurately.


def _weighted(weights: tuple[float, ...], rates: list[Array]) -> Array:
    first, *others = (weight * rate for weight, rate in zip(weights, rates, strict=True) if weight)
    return sum(others, first)


def explicit_step(rate: Rate, x: Array, h: Number) -> tuple[Array, Array]:
    """The state after `h` and an estimate of its error, by a Runge-Kutta method of order 5."""
    rates = [rate(x)]
    for weights in STAGES:
        rates.append(rate(x + _weighted(weights, rates) * h))
    return x + _weighted(SOLUTION, rates) * h, _weighted(ERROR, rates) * h


def third_order_step(rate: Rate, x: Array, h: Number) -> tuple[Array, Array]:
    """As `explicit_step` with half the stages, by Heun's method of order 3. It is for a search."""
    first = rate(x)
    second = rate(x + first * (h / 3))
    third = rate(x + second * (2 * h / 3))
    return x + (first + 3 * third) * (h / 4), (first - 2 * second + third) * (h / 4)


def fourth_order_step(rate: Rate, x: Array, h: Number) -> tuple[Array, Array]:
    """The classical Runge-Kutta method. It is for a proof, and gives 0 for its error."""
    first = rate(x)
    second = rate(x + first * (h / 2))
    third = rate(x + second * (h / 2))
    fourth = rate(x + third * h)
    return x + (first + fourth + 2 * (second + third)) * (h / 6), x * 0.0


def _jacobian(rate: Rate, x: Array, h: Number) -> Array:
    """By differences a little beside `x`, since a plant with friction rests right on a jump."""
    sizes = abs(x) + abs(rate(x)) * np.array(h)
    nudges = 1e-7 * (sizes + 1e-3 * sizes.sum()) + 1e-150
    beside = x + nudges
    base = rate(beside)
    return np.column_stack([(rate(beside + unit * nudges) - base) / nudges[i] for i, unit in enumerate(np.eye(x.size))])


def _inverse(matrix: Array) -> Array:
    """Gauss-Jordan without pivoting, which formulas cannot do. A bad pivot shows as an error, and shortens the step."""
    n = len(matrix)
    rows = np.hstack([matrix, np.eye(n)])
    for i in range(n):
        rows[i] = rows[i] * (1 / rows[i, i])
        for j in range(n):
            if j != i:
                rows[j] = rows[j] - rows[i] * rows[j, i]
    return rows[:, n:]


def implicit_step(rate: Rate, x: Array, h: Number) -> tuple[Array, Array]:
    """As `explicit_step`, for stiff plants: the linearly implicit Euler method, extrapolated to order 5."""
    jacobian = _jacobian(rate, x, h)
    first_rate = rate(x)
    table: list[Array] = []
    for i, count in enumerate(SUBSTEPS):
        gain = _inverse(np.eye(x.size) - jacobian * (h / count)) * (h / count)
        state = x + (gain * first_rate).sum(axis=1)
        for _ in range(count - 1):
            state = state + (gain * rate(state)).sum(axis=1)
        row = [state]
        for j, coarser in enumerate(table, 1):
            row.append(row[-1] + (row[-1] - coarser) / (count / SUBSTEPS[i - j] - 1))
        table = row
    return table[-1], table[-1] - table[-2]


def stiffness(rate: Rate, x: Array, h: Number) -> Number:
    """About the plant's fastest rate, in 1/s, whatever the units of its states."""
    jacobian = _jacobian(rate, x, h)
    return apply("sqrt", most(*abs(jacobian * jacobian.T).ravel()))


def integrator(
    attempt: Callable[[Context, int, Array, Array, Array], None],
) -> Callable[[Context, Array, Array, float, float, Array], None]:
    """The function that advances x in place under a held input. Its source runs as plain Python and compiled.

    `attempt(context, method, x, u, work)` reads the step from the last of `work`. It writes the next state and its
    error to the start of `work`, or for STIFFNESS that one number.
    """

    def integrate(context: Context, x: Array, u: Array, time: float, shortest: float, work: Array) -> None:
        n = x.size
        h = time
        method = EXPLICIT
        stiffness_known = False
        spare_attempts = time / shortest
        while time > 0.0:
            work[-1] = h = min(h, time)
            attempt(context, method, x, u, work)
            largest = 0.0
            accurate = True
            for i in range(n):
                largest = max(largest, abs(x[i]), abs(work[i]))
            for i in range(n):
                allowed = _TOLERANCE * (abs(x[i]) + abs(work[i]) + _SMALL_STATE * largest)
                accurate = accurate and math.isfinite(work[i]) and abs(work[n + i]) <= allowed
            spare_attempts -= 1
            floor = _FINER * shortest if spare_attempts > 0 else shortest
            if not accurate and not stiffness_known and h < 2.001 * shortest:
                attempt(context, STIFFNESS, x, u, work)
                stiffness_known = True
                if work[0] * shortest > _STIFF:
                    method = IMPLICIT
                    h = time
                else:
                    h *= 0.5
            elif not accurate and h > 1.001 * floor:
                h *= 0.5
            else:
                time -= h
                h = max(2.0 * h if accurate else h, floor)
                for i in range(n):
                    x[i] = work[i]
                    if not math.isfinite(x[i]):
                        time = 0.0

    return integrate
