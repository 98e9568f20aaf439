"""A plant's kernel as a formula, and the checks that the two compute the same."""

import warnings
from collections.abc import Callable, Sequence
from typing import Protocol, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike

from fuzzyctl._jit import Array
from fuzzyctl.formula import Program, Value, symbols
from fuzzyctl.formula.tracing import ExactRecorder, RecordingError, record
from fuzzyctl.loop.contracts import Plant
from fuzzyctl.loop.kernels import last_to_define, output_of
from fuzzyctl.loop.traced_plant import asked, close, evaluated

# A formula is tried at distances from the start of each power of ten: rounding shows in the small ones, and limits in
# the large. Far out, a nonlinear formula magnifies the last bit of its sums.
_NEAR = np.logspace(-6, 2, 9)
_EVERYWHERE = np.logspace(-15, 15, 31)
_POINTS = 12  # at each distance
_SEARCH_TOLERANCE = 1e-9
_ROUNDING = 2.0**-44  # as much as a proof allows each operation
_SOLVER_TOLERANCE = 1e-6  # of a step that integrates a differential equation


@runtime_checkable
class _HasFormula(Protocol):
    """A plant whose kernel cannot be recorded, and which gives its next state and then its output as formulas."""

    def formula(self, x: Sequence[Value], u: Sequence[Value]) -> Sequence[Value]: ...


def _is_ours(plant: Plant, *names: str) -> bool:
    return last_to_define(plant, *names)[0].__module__.startswith("fuzzyctl.")


def _recorded(plant: Plant) -> Program:
    if isinstance(plant, _HasFormula) and _is_ours(plant, "kernel", "formula"):
        x = symbols(plant.n_states)
        u = symbols(plant.n_inputs)
        return Program.of([*x, *u], plant.formula(x, u))
    kernel = ExactRecorder().view(plant.kernel, "its signature")
    sizes = [np.size(plant.initial_state()), plant.n_inputs, plant.work_size]
    given = np.array(plant.parameters(), dtype=np.float64)

    def sample(values: Array) -> Array:
        x, u, scratch, y = np.split(values, np.cumsum(sizes))
        state = np.append(x, scratch)
        parameters = given.copy()
        kernel(parameters, state, u, y)
        if not np.array_equal(parameters, given, equal_nan=True):
            raise RecordingError("writes to its parameters")
        return np.append(state[: x.size], y)

    return record(sample, sizes[0] + plant.n_inputs, sizes[0] + plant.n_outputs, plant.work_size + plant.n_outputs)


def _agrees(
    plant: Plant, program: Program, sample: Callable[[Array, Array], ArrayLike], distances: Array, tolerance: float
) -> bool:
    """Whether a function from (x, u) to the next state and its output gives what the program does."""
    rng = np.random.default_rng(0)
    start = np.append(plant.initial_state(), plant.rest_input())
    shape = (_POINTS, start.size)
    for centre in np.unique([start, 0 * start], axis=0):
        for distance in distances:
            points = centre + distance * rng.choice([-1, 1], shape) * 10 ** rng.uniform(-2, 0, shape)
            x, u = np.split(points, [-plant.n_inputs], axis=1)
            ours = evaluated(program, x, u)
            scale = np.nan_to_num(np.abs(ours), posinf=0.0).max(axis=0)
            if not close(asked(sample, len(program.results), x, u), ours, scale, tolerance):
                return False
    return True


def _check_machine_code(plant: Plant, program: Program, distances: Array, tolerance: float) -> None:
    parameters = np.array(plant.parameters(), dtype=np.float64)

    def sample(x: Array, u: Array) -> Array:
        state = np.append(x, np.zeros(plant.work_size))
        y = np.zeros(plant.n_outputs)
        plant.kernel(parameters, state, u, y)
        return np.append(state[: x.size], y)

    if not _agrees(plant, program, sample, distances, tolerance):
        raise RecordingError(
            "gives other numbers compiled than its source does in Python, as when numba rounds to an integer "
            "or a global has changed since it was compiled"
        )


def traced_kernel(plant: Plant) -> Program:
    """From (x, u) to the next state and its output, well enough for a search. A `RecordingError` says why not."""
    try:
        with warnings.catch_warnings(action="ignore"):
            program = _recorded(plant)
    except RecordingError:
        raise
    except Exception as error:  # The kernel may do anything with a stand-in.
        cause = error.__cause__
        reason = cause if isinstance(cause, RecordingError) else f"cannot be traced ({type(error).__name__}: {error})"
        raise RecordingError(reason) from error
    if not _is_ours(plant, "kernel"):
        _check_machine_code(plant, program, _NEAR, _SEARCH_TOLERANCE)
    return program


def check_exactly(plant: Plant, program: Program, *, is_linear: bool) -> None:
    """Refuse a plant's program unless its kernel, `step` and `output` all give the same; if linear, far out too."""
    distances = _EVERYWHERE if is_linear else _NEAR
    _check_machine_code(plant, program, distances, _ROUNDING if is_linear else _SEARCH_TOLERANCE)
    if _is_ours(plant, "kernel", "step", "output"):
        return

    def sample(x: Array, u: Array) -> Array:
        following = np.array(plant.step(x, u), dtype=np.float64).ravel()
        return np.append(following, output_of(plant, following))

    if not _agrees(plant, program, sample, distances[_NEAR[0] <= distances], _SOLVER_TOLERANCE):
        raise RecordingError("disagrees with the plant's own step or output")
