"""Operating points: states and inputs at which a plant stays put."""

from collections.abc import Mapping, Sequence
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike

from fuzzyctl._checks import finite, finite_array
from fuzzyctl._jit import Array
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.loop._contracts import Plant
from fuzzyctl.loop._kernels import output_of

P = TypeVar("P", bound=Plant)


def rest_point(plant: Plant, outputs: Mapping[int, float], inputs: Array | None = None) -> tuple[Array, Array] | None:
    """A state and inputs at rest near the plant's start, given some outputs by their places, or else the inputs."""
    x0 = np.ravel(plant.initial_state()).astype(np.float64)
    n, places, targets = x0.size, list(outputs), np.array(list(outputs.values()))

    def mismatch(z: Array) -> Array:
        x, u = z[:n], z[n:]
        pinned = plant.unwrapped(output_of(plant, x)[places], targets) - targets if inputs is None else u - inputs
        return np.nan_to_num(np.append(np.ravel(plant.step(x.copy(), u.copy())) - x, pinned), nan=1e30)

    def slopes(z: Array) -> Array:
        nudges = np.diag(1e-6 * np.maximum(np.abs(z), 1e-3 * np.abs(z).max()) if z.any() else np.full(z.size, 1e-4))
        return np.column_stack([(mismatch(z + h) - mismatch(z - h)) / (2 * h.sum()) for h in nudges])

    z = np.append(x0, plant.rest_input() if inputs is None else inputs)
    try:
        for _ in range(40):  # Newton's method, with rows and columns scaled since states come in any units.
            with np.errstate(all="ignore"):
                jacobian, residual = slopes(z), mismatch(z)
                columns = 1 / np.maximum(np.abs(jacobian).max(axis=0), 1e-300)
                rows = 1 / np.maximum(np.abs(jacobian * columns).max(axis=1), 1e-6)
                size = np.linalg.norm(rows * residual)
                if size <= 1e-11 * np.linalg.norm(z / columns):
                    return z[:n], z[n:]
                change = columns * np.linalg.lstsq(rows[:, None] * jacobian * columns, rows * residual, rcond=1e-12)[0]
                shorter = (z - change / 2**k for k in range(25))
                z = next(trial for trial in shorter if np.linalg.norm(rows * mismatch(trial)) < size)
    except (ValueError, ArithmeticError, StopIteration):  # No way downhill, or out of the equations' domain.
        pass
    return None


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
    """A copy of a plant that starts at rest, at the given output or input: one number, or one for each channel.

    With `track`, only those outputs are given.
    """
    if output is not None and input is None:
        places = plant.named_channels.tracking(track).tracked
        name, values = "output", _one_for_each("output", output, len(places))
        found = rest_point(plant, dict(zip(places, values.tolist(), strict=True)))
    elif input is not None and output is None:
        name, values = "input", _one_for_each("input", input, plant.n_inputs)
        found = rest_point(plant, {}, values)
    else:
        raise FuzzyctlError("give either the output or the input to rest at.")
    if found is None:
        place = ", ".join(f"{value:g}" for value in values)
        raise FuzzyctlError(f"found no rest point with the {name} at {place}; give x0 and u0 near one.")
    x, u = found
    trimmed = plant.replace(x0=tuple(x[: plant.n_states].tolist()), u0=tuple(u.tolist()))
    if not np.array_equal(np.append(trimmed.initial_state(), trimmed.rest_input())[[0, -1]], [x[0], u[-1]]):
        raise FuzzyctlError(f"{type(plant).__name__} sets its own start, so it cannot be moved; let it use x0 and u0.")
    return trimmed
