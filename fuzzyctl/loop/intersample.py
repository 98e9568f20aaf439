"""The output of a continuous plant between its samples, from the states and inputs of a sampled run."""

from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import TypeGuard

import numpy as np
from numba import typeof

from fuzzyctl._jit import Array, compiled
from fuzzyctl.loop.contracts import Plant, split_delay
from fuzzyctl.loop.events import flows
from fuzzyctl.loop.kernels import KERNEL, Kernel, as_pointer, output_of, own_kernel
from fuzzyctl.loop.linear import LinearPlant
from fuzzyctl.loop.traced_plant import TracedPlant

_FEWEST_POINTS = 13  # A prime, so that no lower multiple of the sampling rate can hide between them.
_MOST_POINTS = 211
_POINTS_PER_CYCLE = 16
_DIED_OUT = 5.0  # time constants
_AFFINE = 1e-10  # of the output's range

#: From rows of states and of held inputs, and a span of time, to rows of states and of outputs.
Flow = Callable[[Array, Array, float], tuple[Array, Array]]


def _is_linear(plant: Plant) -> TypeGuard[LinearPlant]:
    return isinstance(plant, LinearPlant) and plant.continuous and own_kernel(plant) is LinearPlant.kernel


def points_per_sample(plant: Plant) -> int:
    """At how many times in each sample to look at a plant: 1 if it exists only at its samples."""
    if not _is_linear(plant):
        return _FEWEST_POINTS if flows(plant) else 1
    poles = np.linalg.eigvals(np.reshape(plant.A, (len(plant.A), len(plant.A)))) * plant.dt
    ringing = poles[-poles.real < _DIED_OUT * _MOST_POINTS]
    cycles = np.abs(ringing.imag).max(initial=0.0) / (2 * np.pi)
    return int(np.clip(np.ceil(_POINTS_PER_CYCLE * cycles), _FEWEST_POINTS, _MOST_POINTS))


def _step_rows(kernel: Kernel, p: Array, x: Array, u: Array, y: Array) -> None:
    for row in range(len(x)):
        kernel(p, x[row], u[row], y[row])


@cache
def _compiled_rows() -> Callable[..., None]:
    vector = typeof(np.zeros(1))
    matrix = typeof(np.zeros((1, 1)))
    return compiled(_step_rows).compile((KERNEL, vector, matrix, matrix, matrix))  # type: ignore[attr-defined]


def _compiled_flow(copy: TracedPlant) -> Flow:
    parameters = copy.parameters()

    def flow(x: Array, u: Array, time: float) -> tuple[Array, Array]:
        states = np.hstack([x, np.zeros((len(x), copy.work_size))])
        y = np.empty((len(x), copy.n_outputs))
        _compiled_rows()(as_pointer(copy.kernel), copy.over(parameters, time), states, np.ascontiguousarray(u), y)
        return states[:, : copy.n_states], y

    return flow


def _plain_flow(plant: Plant) -> Flow:
    def flow(x: Array, u: Array, time: float) -> tuple[Array, Array]:
        states = np.full((len(x), plant.n_states), np.nan)
        y = np.full((len(x), plant.n_outputs), np.nan)
        for row in np.flatnonzero(np.isfinite(x).all(axis=1)):
            with suppress(ValueError, ArithmeticError):  # It has left the domain of its equations, and so diverged.
                states[row] = plant.flow(x[row], u[row], time)
                y[row] = output_of(plant, states[row])
        return states, y

    return flow


def _by_flow(plant: Plant, x: Array, u: Array, points: int) -> Array:
    """Until the part of a sample that the dead time takes has passed, the last input acts. It ends the state."""
    flow = _compiled_flow(plant) if isinstance(plant, TracedPlant) else _plain_flow(plant)
    late = split_delay(plant.delay, plant.dt)[1]
    last_input = x[:, -plant.n_inputs :]
    interval = plant.dt / points
    outputs = []
    for point in range(points - 1):
        waiting = float(np.clip(late - point * interval, 0.0, interval))
        for held, time in ((last_input, waiting), (u, interval - waiting)):
            if time > 0:
                x, y = flow(x, held, time)
        outputs.append(y)
    return np.stack(outputs, axis=1)


def _by_plain_flow(plant: Plant, x: Array, u: Array, following: Array, points: int) -> Array:
    """A call for each row is slow. Where the `following` outputs are affine in all rows, a basis of them will do."""
    from scipy.linalg import qr

    rows = np.column_stack([x, u, np.ones(len(x))])
    rows = rows / np.maximum(np.abs(rows).max(axis=0), np.finfo(float).tiny)
    basis = qr(rows.T, mode="r", pivoting=True)[1][: rows.shape[1]]
    weights = rows @ np.linalg.pinv(rows[basis])
    if np.abs(weights @ following[basis] - following).max() <= _AFFINE * np.ptp(following):
        return np.tensordot(weights, _by_flow(plant, x[basis], u[basis], points), axes=1)
    return _by_flow(plant, x, u, points)


def outputs_between(plant: Plant, y: Array, visits: Array, points: int) -> Array:
    """The outputs `y` of some runs, (runs, samples, outputs), with `points` - 1 more after each sample but the last.

    `visits` has the state and the input at each sample. A plant that exists only at its samples keeps its output.
    """
    n_runs, n_samples, n_outputs = y.shape
    fine = np.repeat(y[:, :, None], points, axis=2)
    is_finite = np.isfinite(y).all(axis=(1, 2))
    x, u = np.split(visits[is_finite, :-1].reshape(-1, visits.shape[2]), [-plant.n_inputs], axis=1)
    between = None
    with np.errstate(all="ignore"):
        if _is_linear(plant):
            deviations = np.hstack([x, u - plant.offsets[0]])
            between = np.tensordot(deviations, plant.readings(points)[:-1], axes=(1, 2)) + plant.offsets[1]
        elif x.size and isinstance(plant, TracedPlant) and flows(plant.source):
            between = _by_flow(plant, x, u, points)
        elif x.size and flows(plant):
            between = _by_plain_flow(plant, x, u, y[is_finite, 1:].reshape(-1, n_outputs), points)
        if between is not None:
            between = between.reshape(-1, n_samples - 1, points - 1, n_outputs)
            fine[is_finite, :-1, 1:] = plant.unwrapped(between, y[is_finite, :-1, None])
    return fine.reshape(n_runs, -1, n_outputs)[:, : (n_samples - 1) * points + 1]
