"""Any plant or controller as a kernel: its own compiled one, or one that calls its plain Python."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np
from numba import types
from numba.core.dispatcher import Dispatcher
from numpy.typing import ArrayLike

from fuzzyctl._jit import Array
from fuzzyctl._views import FunctionAtAddress
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.loop._purity import check_pure
from fuzzyctl.loop.contracts import Controller, Plant

Kernel = Callable[[Array, Array, Array, Array], int]

VECTOR = types.Array(types.float64, 1, "C")
KERNEL = FunctionAtAddress(types.int64(VECTOR, VECTOR, VECTOR, VECTOR))


class Flow(NamedTuple):
    """A kernel that advances a plant by any span of time, up to a sample, and leaves out its dead time.

    It reads the span, in seconds, from the place `span_at` of its parameters.
    """

    kernel: Kernel
    parameters: Array
    span_at: int = 0


def fill(target: Array, value: ArrayLike | None, block: object, what: str) -> None:
    """Store what a plugin returned, which must have the size that the plugin declared."""
    values = np.asarray(value, dtype=np.float64).ravel()
    if values.size != target.size or (value is None and target.size):
        raise FuzzyctlError(f"{type(block).__name__} gave {value!r} as its {what}; expected {target.size} numbers.")
    target[:] = values


def last_to_define(block: Plant | Controller, *names: str) -> tuple[type, str]:
    """The most derived of the block's classes that defines one of these names, and the first that it defines."""
    return next((cls, name) for cls in type(block).__mro__ for name in names if name in vars(cls))


def flows(plant: Plant) -> bool:
    """Whether a plant exists between its samples. A subclass with a step of its own has left its parent's flow."""
    return plant.is_continuous and last_to_define(plant, "state_after", "step", "kernel")[1] == "state_after"


def own_flow(plant: Plant) -> Flow | None:
    """The compiled form of a plant's `state_after`, if it has one that no subclass has outdated."""
    is_current = last_to_define(plant, "_compiled_flow", "state_after", "output")[1] == "_compiled_flow"
    return plant._compiled_flow() if is_current else None  # type: ignore[attr-defined]


def own_kernel(block: Plant | Controller) -> Kernel | None:
    """The block's kernel, unless a subclass has since replaced it with methods in plain Python."""
    methods = ("step", "output") if isinstance(block, Plant) else ("step",)
    return block.kernel if last_to_define(block, "kernel", *methods)[1] == "kernel" else None


def output_of(plant: Plant, state: Array) -> Array:
    """The plant's output at a state."""
    y = np.empty(plant.n_outputs)
    fill(y, plant.output(state[: plant.n_states or None].copy()), plant, "output")
    return y


def _left_domain(error: Exception) -> bool:
    """Whether it is what `math` raises where numpy gives NaN or inf. Its words changed in Python 3.14."""
    return isinstance(error, ArithmeticError) or str(error).startswith(("math domain error", "expected a"))


def plant_kernel(plant: Plant, *, forgiving: bool = False) -> Kernel:
    """The plant's kernel, or one that calls its `step` and `output`.

    If it is `forgiving`, a plant that leaves the domain of its equations has diverged, as its compiled copy would.
    """

    def kernel(p: Array, x: Array, u: Array, y: Array) -> int:
        state = x[: x.size - plant.work_size]
        try:
            fill(state, plant.step(state.copy(), u.copy()), plant, "next state")
            y[:] = output_of(plant, state)
        except (ValueError, ArithmeticError) as error:
            if not (forgiving and _left_domain(error)):
                raise
            y[:] = np.nan
        return 0

    return own_kernel(plant) or kernel


def controller_kernel(controller: Controller) -> Kernel:
    """The controller's kernel, or one that calls its `step`."""

    def kernel(p: Array, x: Array, ry: Array, u: Array) -> int:
        state = x[: x.size - controller.work_size]
        first_measured = ry.size - len(controller.measured)
        r, y, w = np.split(ry.copy(), [first_measured - controller.n_measurements, first_measured])
        following, command = controller.step(state.copy(), r, y, **dict(zip(controller.measured, w, strict=True)))
        fill(state, following, controller, "next state")
        fill(u, command, controller, "command")
        return 0

    if own := own_kernel(controller):
        return own
    check_pure(controller)
    return kernel


@cache
def as_pointer(kernel: Dispatcher) -> int:
    """The address of a compiled kernel, which other compiled code takes as a `KERNEL`."""
    arguments = KERNEL.signature.args
    kernel.compile(arguments)
    returned = next(found.return_type for found in kernel.nopython_signatures if found.args == arguments)
    if types.unliteral(returned) != types.int64:
        raise FuzzyctlError(f"the kernel {kernel.py_func.__qualname__} must end with 'return 0' (or Status bits).")
    result = kernel.overloads[arguments]
    return int(result.library.get_pointer_to_function(result.fndesc.llvm_func_name))  # type: ignore[attr-defined]


def start_state(block: Plant | Controller) -> Array:
    """The initial state, followed by the kernel's scratch memory."""
    return np.concatenate([np.ravel(block.initial_state()), np.zeros(block.work_size)], dtype=np.float64)
