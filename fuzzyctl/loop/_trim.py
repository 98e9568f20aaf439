"""Operating points: states and inputs at which a plant stays put."""

from typing import TypeVar

import numpy as np

from fuzzyctl._checks import finite
from fuzzyctl._jit import Array
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.loop._contracts import Plant
from fuzzyctl.loop._kernels import output_of

P = TypeVar("P", bound=Plant)


def equilibrium(plant: Plant, *, output: float | None = None, input: float | None = None) -> tuple[Array, float] | None:
    """A state and an input at rest with the given output or input, near the plant's start; None if none is found."""
    x0, u0 = np.ravel(plant.initial_state()).astype(np.float64), float(plant.rest_input()[0])

    def mismatch(z: Array) -> Array:
        x, u = z[:-1], z[-1:]
        pinned = u[0] - input if output is None else plant.unwrapped(output_of(plant, x), output)[0] - output
        return np.nan_to_num(np.append(np.ravel(plant.step(x.copy(), u.copy())) - x, pinned), nan=1e30)

    def slopes(z: Array) -> Array:
        nudges = np.diag(1e-6 * np.maximum(np.abs(z), 1e-3 * np.abs(z).max()) if z.any() else np.full(z.size, 1e-4))
        return np.column_stack([(mismatch(z + h) - mismatch(z - h)) / (2 * h.sum()) for h in nudges])

    z = np.append(x0, u0 if input is None else input)
    try:
        for _ in range(40):  # Newton's method, with rows and columns scaled since states come in any units.
            with np.errstate(all="ignore"):
                jacobian, residual = slopes(z), mismatch(z)
                columns = 1 / np.maximum(np.abs(jacobian).max(axis=0), 1e-300)
                rows = 1 / np.maximum(np.abs(jacobian * columns).max(axis=1), 1e-6)
                size = np.linalg.norm(rows * residual)
                if size <= 1e-11 * np.linalg.norm(z / columns):
                    return z[:-1], float(z[-1])
                change = columns * np.linalg.lstsq(rows[:, None] * jacobian * columns, rows * residual, rcond=1e-12)[0]
                shorter = (z - change / 2**k for k in range(25))
                z = next(trial for trial in shorter if np.linalg.norm(rows * mismatch(trial)) < size)
    except (ValueError, ArithmeticError, StopIteration):  # No way downhill, or out of the equations' domain.
        pass
    return None


def trim(plant: P, *, output: float | None = None, input: float | None = None) -> P:
    """A copy of a plant with one input and one output that starts at rest, at the given output or input."""
    if (output is None) == (input is None) or (plant.n_inputs, plant.n_outputs) != (1, 1):
        raise FuzzyctlError("give either the output or the input to rest at, for a plant with one of each.")
    name, value = ("input", input) if output is None else ("output", output)
    found = equilibrium(plant, **{name: finite(name, value)})
    if found is None:
        raise FuzzyctlError(f"found no rest point with the {name} at {value:g}; give x0 and u0 near one.")
    trimmed = plant.replace(x0=tuple(found[0][: plant.n_states].tolist()), u0=(found[1],))
    if not np.array_equal(np.append(trimmed.initial_state(), trimmed.rest_input())[[0, -1]], [found[0][0], found[1]]):
        raise FuzzyctlError(f"{type(plant).__name__} sets its own start, so it cannot be moved; let it use x0 and u0.")
    return trimmed
