"""The outputs and states of a continuous plant between its samples, from the states and inputs of a sampled run."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cache
from typing import TypeGuard

import numpy as np
from numba import typeof

from fuzzyctl._jit import Array, compiled
from fuzzyctl.loop.contracts import Plant, split_delay
from fuzzyctl.loop.fmu import FMUPlant
from fuzzyctl.loop.kernels import KERNEL, Kernel, as_pointer, flows, output_of, own_kernel
from fuzzyctl.loop.linear import LinearPlant
from fuzzyctl.loop.named_values import changer, ranges_of, unheld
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
    plant = unheld(plant)
    if not _is_linear(plant):
        return _FEWEST_POINTS if flows(plant) else 1
    poles = np.linalg.eigvals(np.reshape(plant.A, (len(plant.A), len(plant.A)))) * plant.dt
    ringing = poles[-poles.real < _DIED_OUT * _MOST_POINTS]
    cycles = np.abs(ringing.imag).max(initial=0.0) / (2 * np.pi)
    return int(np.clip(np.ceil(_POINTS_PER_CYCLE * cycles), _FEWEST_POINTS, _MOST_POINTS))


def _step_rows(kernel: Kernel, p: Array, x: Array, u: Array, y: Array) -> None:
    for row in range(len(x)):
        kernel(p[row % len(p)], x[row], u[row], y[row])


@cache
def _compiled_rows() -> Callable[..., None]:
    matrix = typeof(np.zeros((1, 1)))
    return compiled(_step_rows).compile((KERNEL, matrix, matrix, matrix, matrix))  # type: ignore[attr-defined]


def _has_compiled_flow(plant: Plant) -> TypeGuard[TracedPlant | FMUPlant]:
    if isinstance(plant, TracedPlant):
        return flows(plant.source)
    return isinstance(plant, FMUPlant) and flows(plant) and own_kernel(plant) is not None


def _compiled_flow(copy: TracedPlant | FMUPlant, names: Sequence[str], values: Array) -> Flow:
    parameters = np.tile(copy.parameters(), (len(values) if names else 1, 1))
    for places, column in zip(copy.parameter_places(names).values(), values.T, strict=True):
        parameters[:, places] = column[:, None]

    def flow(x: Array, u: Array, time: float) -> tuple[Array, Array]:
        states = np.hstack([x[:, : copy.n_states], np.zeros((len(x), copy.work_size))])
        y = np.empty((len(x), copy.n_outputs))
        _compiled_rows()(as_pointer(copy.kernel), copy.over(parameters, time), states, np.ascontiguousarray(u), y)
        return states[:, : copy.n_states], y

    return flow


def _plain_flow(plant: Plant, names: Sequence[str], values: Array) -> Flow:
    changed = changer(plant, ranges_of(names, values))

    def flow(x: Array, u: Array, time: float) -> tuple[Array, Array]:
        states = np.full((len(x), plant.n_states), np.nan)
        y = np.full((len(x), plant.n_outputs), np.nan)
        for row in np.flatnonzero(np.isfinite(x).all(axis=1)):
            own = changed(values[row].tolist())
            with suppress(ValueError, ArithmeticError):  # It has left the domain of its equations, and so diverged.
                states[row] = own.state_after(x[row], u[row], time)
                y[row] = output_of(own, states[row])
        return states, y

    return flow


class _Between:
    """Follows a plant through its samples. Each is a row: the state, the inputs, and the values of some fields."""

    def __init__(self, plant: Plant, names: Sequence[str], n_watched: int, points: int) -> None:
        self._plant = plant
        self._names = names
        self._n_watched = n_watched
        self._points = points

    def by_flow(self, rows: Array) -> Array:
        """Until the part of a sample that the dead time takes has passed, the last input acts. It ends the state."""
        plant = self._plant
        first_value = rows.shape[1] - len(self._names)
        x, u, values = np.split(rows, [first_value - plant.n_inputs, first_value], axis=1)
        if _has_compiled_flow(plant):
            flow = _compiled_flow(plant, self._names, values)
        else:
            flow = _plain_flow(plant, self._names, values)
        late = split_delay(plant.delay, plant.dt)[1]
        last_input = x[:, -plant.n_inputs :]
        interval = plant.dt / self._points
        found = []
        for point in range(self._points - 1):
            waiting = float(np.clip(late - point * interval, 0.0, interval))
            for held, time in ((last_input, waiting), (u, interval - waiting)):
                if time > 0:
                    x, y = flow(x, held, time)
            found.append(np.hstack([y, x[:, : self._n_watched]]))
        return np.stack(found, axis=1)

    def by_plain_flow(self, rows: Array, following: Array) -> Array:
        """A call for each row is slow. Where the `following` values are affine in all rows, a basis of them will do."""
        from scipy.linalg import qr

        scaled = np.column_stack([rows, np.ones(len(rows))])
        scaled = scaled / np.maximum(np.abs(scaled).max(axis=0), np.finfo(float).tiny)
        basis = qr(scaled.T, mode="r", pivoting=True)[1][: scaled.shape[1]]
        weights = scaled @ np.linalg.pinv(scaled[basis])
        if np.abs(weights @ following[basis] - following).max() <= _AFFINE * np.ptp(following):
            return np.tensordot(weights, self.by_flow(rows[basis]), axes=1)
        return self.by_flow(rows)


def outputs_between(
    plant: Plant, y: Array, visits: Array, points: int, fields: Mapping[str, Array] | None = None
) -> Array:
    """The outputs `y` of some runs, (runs, samples, outputs), with `points` - 1 more after each sample but the last.

    Any further columns of `y` are the first states. `visits` has the state and the input at each sample, and `fields`
    the values of those that changed. A plant that exists only at its samples keeps its values.
    """
    n_runs, n_samples, width = y.shape
    n_outputs = plant.n_outputs
    fine = np.repeat(y[:, :, None], points, axis=2)
    is_finite = np.isfinite(y).all(axis=(1, 2))
    visits = np.dstack([visits, *(fields or {}).values()])
    rows = visits[is_finite, :-1].reshape(-1, visits.shape[2])
    if isinstance(plant, TracedPlant) and not plant.is_integrated:
        plant = plant.source
    follower = _Between(plant, list(fields or ()), width - n_outputs, points)
    between = None
    with np.errstate(all="ignore"):
        if _is_linear(plant) and not fields and (width == n_outputs or plant.path_delays):
            rows[:, -plant.n_inputs :] -= plant.offsets[0]
            between = np.tensordot(rows, plant.readings(points)[:-1], axes=(1, 2)) + plant.offsets[1]
        elif rows.size and _has_compiled_flow(plant):
            between = follower.by_flow(rows)
        elif rows.size and flows(plant):
            between = follower.by_plain_flow(rows, y[is_finite, 1:].reshape(-1, width))
        if between is not None:
            between = between.reshape(-1, n_samples - 1, points - 1, between.shape[2])
            between[..., :n_outputs] = plant.unwrapped(between[..., :n_outputs], y[is_finite, :-1, None, :n_outputs])
            fine[is_finite, :-1, 1:, : between.shape[3]] = between
    return fine.reshape(n_runs, -1, width)[:, : (n_samples - 1) * points + 1]
