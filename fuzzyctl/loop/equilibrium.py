"""Operating points: states and inputs at which a plant stays put."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike

from fuzzyctl._checks import finite, finite_array
from fuzzyctl._jit import Array
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.loop._purity import check_pure
from fuzzyctl.loop.contracts import Plant, limit_rows
from fuzzyctl.loop.kernels import output_of, own_kernel

P = TypeVar("P", bound=Plant)

_DAMPED_ITERATIONS = 40
_FULL_ITERATIONS = 12
_HALVINGS = 25
_SETTLING_SAMPLES = 50  # in which an actuator takes up its play
_PUSHES = (0.1, 0.35, 0.65, 0.9)  # as shares of the way to a limit
_UNLIMITED_PUSHES = (0.6, 6.0, 60.0, 600.0)  # times the input, or 1
_FARTHEST = 1e6  # times the sizes at the start. Far beyond, rounding would swallow a drift.
_RESIDUAL = 1e-6  # of the mismatch at the start


class _RestEquations:
    """In z = (x, u): the state does not change, and some outputs or else the inputs have their given values."""

    def __init__(self, plant: Plant, outputs: Mapping[int, float], inputs: Array | None) -> None:
        self._plant = plant
        self._inputs = inputs
        self._places = list(outputs)
        self._targets = np.array(list(outputs.values()))
        self.n_states = np.size(plant.initial_state())
        self.start = np.append(plant.initial_state(), plant.rest_input() if inputs is None else inputs).astype(float)

    def mismatch(self, z: Array) -> Array:
        x, u = np.split(z, [self.n_states])
        if self._inputs is None:
            outputs = output_of(self._plant, x)[self._places]
            pinned = self._plant.unwrapped(outputs, self._targets, self._places) - self._targets
        else:
            pinned = u - self._inputs
        return np.nan_to_num(np.append(np.ravel(self._plant.step(x.copy(), u.copy())) - x, pinned), nan=1e30)

    def _jacobian(self, z: Array, least_nudges: Array | float) -> Array:
        sizes = 1e-6 * np.maximum(np.abs(z), 1e-3 * np.abs(z).max()) if z.any() else np.full(z.size, 1e-4)
        nudges = np.diag(np.maximum(sizes, least_nudges))
        return np.column_stack([(self.mismatch(z + h) - self.mismatch(z - h)) / (2 * h.sum()) for h in nudges])

    def newton(self, z: Array, *, damped: bool, least_nudges: Array | float = 0.0) -> Array | None:
        """Newton's method, with rows and columns scaled since states come in any units."""
        # It may find no way downhill, or leave the domain of the equations.
        with suppress(ValueError, ArithmeticError, StopIteration):
            for _ in range(_DAMPED_ITERATIONS if damped else _FULL_ITERATIONS):
                jacobian = self._jacobian(z, least_nudges)
                residual = self.mismatch(z)
                columns = 1 / np.maximum(np.abs(jacobian).max(axis=0), 1e-300)
                rows = 1 / np.maximum(np.abs(jacobian * columns).max(axis=1), 1e-6)
                size = np.linalg.norm(rows * residual)
                if size <= 1e-11 * np.linalg.norm(z / columns):
                    return z
                change = columns * np.linalg.lstsq(rows[:, None] * jacobian * columns, rows * residual, rcond=1e-12)[0]
                if np.array_equal(z - change, z):
                    break
                trials = (z - change / 2**k for k in range(_HALVINGS))
                z = next(trial for trial in trials if not damped or np.linalg.norm(rows * self.mismatch(trial)) < size)
        return None

    def _pushed_inputs(self) -> Iterator[Array]:
        """Ever further from the start, to both sides."""
        u = self.start[self.n_states :]
        yield u
        if self._inputs is None:
            limits = limit_rows(self._plant.input_limits, u.size).T
            for share, times in zip(_PUSHES, _UNLIMITED_PUSHES, strict=True):
                for limit in limits[::-1]:
                    unlimited = np.sign(limit) * times * np.maximum(np.abs(u), 1.0)
                    yield u + np.where(np.isfinite(limit), share * (limit - u), unlimited)

    def _after(self, u: Array) -> Array:
        x = self.start[: self.n_states]
        with suppress(ValueError, ArithmeticError):
            for _ in range(_SETTLING_SAMPLES):
                x = np.array(self._plant.step(x.copy(), u.copy()), dtype=np.float64).ravel()
        return np.append(x, u)

    def _is_rest(self, z: Array) -> bool:
        size = np.abs([1.0, *self.start, *self._targets]).max()
        is_near = np.abs(z).max() <= _FARTHEST * size
        return bool(is_near and np.abs(self.mismatch(z)).max() <= _RESIDUAL * np.abs(self.mismatch(self.start)).max())

    def past_kinks(self) -> Array | None:
        """For backlash, a dead band, stiction or a quantised input, within which the slopes say nothing of the way.

        The plant is first driven out of its play. Full steps then jump a kink, and wide differences span stairs.
        """
        for u in self._pushed_inputs():
            z = self._after(u)
            wide = np.append(np.zeros(self.n_states), np.abs(u - self.start[self.n_states :]))
            for damped, least_nudges in ((True, 0.0), (False, 0.0), (False, wide)):
                found = self.newton(z, damped=damped, least_nudges=least_nudges)
                with suppress(ValueError, ArithmeticError):
                    if found is not None and self._is_rest(found):
                        return found
        return None

    def within_limits(self, z: Array) -> Array:
        """That rest, unless it is beyond the actuator's limits and another is found from midway between them.

        A curve that is fitted to an actuator's range may turn back outside it, and give a second solution there.
        """
        low, high = limit_rows(self._plant.input_limits, z.size - self.n_states).T

        def is_within(rest: Array) -> bool:
            return bool(((low <= rest[self.n_states :]) & (rest[self.n_states :] <= high)).all())

        if self._inputs is not None or is_within(z) or not np.isfinite([low, high]).all():
            return z
        other = self.newton(np.append(z[: self.n_states], (low + high) / 2), damped=True)
        return other if other is not None and is_within(other) else z


def rest_point(plant: Plant, outputs: Mapping[int, float], inputs: Array | None = None) -> tuple[Array, Array] | None:
    """A state and inputs at rest near the plant's start, given some outputs by their places, or else the inputs."""
    equations = _RestEquations(plant, outputs, inputs)
    with np.errstate(all="ignore"):
        z = equations.newton(equations.start, damped=True)
        if z is None:
            z = equations.past_kinks()
        if z is not None:
            z = equations.within_limits(z)
    return None if z is None else (z[: equations.n_states], z[equations.n_states :])


def equilibrium(plant: Plant, *, output: float | None = None, input: float | None = None) -> tuple[Array, float] | None:
    """For one input and one output: a state and an input at rest with the given output or input, or None."""
    found = rest_point(plant, {}, np.array([input])) if output is None else rest_point(plant, {0: output})
    return None if found is None else (found[0], float(found[1][0]))


def _one_for_each(name: str, given: ArrayLike, count: int) -> Array:
    values = np.array(finite(name, given)) if np.isscalar(given) else finite_array(name, given)
    if values.shape not in ((), (count,)):
        raise FuzzyctlError(f"give one {name} to rest at, or one for each of the {count}; not {given!r}.")
    return np.broadcast_to(values, count)


def trim(plant: P, *, output: ArrayLike | None = None, input: ArrayLike | None = None, track: Sequence[str] = ()) -> P:
    """Find an operating point: a state and an input at which a plant rests.

    Parameters
    ----------
    plant : the search starts from its own state and input
    output, input : one of the two, in the plant's units: a number, or one for each channel
    track : the outputs that are given, by name; by default all

    Returns
    -------
    A copy of the plant that starts there, with the state in `x0` and the input in `u0`.

    Examples
    --------
    >>> from fuzzyctl.plants import Tank
    >>> round(trim(Tank(), output=1.0).u0[0], 3)
    40.0
    """
    if own_kernel(plant) is None:
        check_pure(plant)
    if output is not None and input is None:
        places = plant.named_channels.tracking(track).tracked
        name = "output"
        values = _one_for_each("output", output, len(places))
        found = rest_point(plant, dict(zip(places, values.tolist(), strict=True)))
    elif input is not None and output is None:
        name = "input"
        values = _one_for_each("input", input, plant.n_inputs)
        found = rest_point(plant, {}, values)
    else:
        raise FuzzyctlError("give either the output or the input to rest at.")
    if found is None:
        if plant.is_native:  # If the search has shown that it cannot be a plant, this says why.
            plant.step(plant.initial_state(), plant.rest_input())
        place = ", ".join(f"{value:g}" for value in values)
        raise FuzzyctlError(f"found no rest point with the {name} at {place}; give x0 and u0 near one.")
    x, u = found
    trimmed = plant.replace(x0=tuple(x[: plant.n_states].tolist()), u0=tuple(u.tolist()))
    if not np.array_equal(np.append(trimmed.initial_state(), trimmed.rest_input())[[0, -1]], [x[0], u[-1]]):
        raise FuzzyctlError(f"{type(plant).__name__} sets its own start, so it cannot be moved; let it use x0 and u0.")
    return trimmed


def origin_of(plant: Plant) -> tuple[float, ...]:
    """The outputs at the start."""
    return tuple(output_of(plant, np.ravel(plant.initial_state())).tolist())


def is_at_rest(plant: Plant) -> bool:
    """Whether the plant's input at rest holds it at its start."""
    start = np.ravel(plant.initial_state())
    return bool(np.allclose(np.ravel(plant.step(start.copy(), plant.rest_input())), start, rtol=1e-9, atol=1e-12))
