"""One controller in many loops of someone else's, which step together."""

from collections.abc import Callable
from functools import cache, partial

import numpy as np
from numba import types
from numpy.typing import ArrayLike, NDArray

from fuzzyctl._checks import finite_array, floats, whole
from fuzzyctl._jit import Array, borrow, compiled, is_compiled
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.loop._bound_step import HELD, Arguments, held
from fuzzyctl.loop._running import warn_of, within_limits
from fuzzyctl.loop.channels import in_order_of
from fuzzyctl.loop.contracts import Controller
from fuzzyctl.loop.engine import CYCLE, N_RELAY_STATES, guard_of, guarded_step, switched
from fuzzyctl.loop.hardware import relay_rows
from fuzzyctl.loop.kernels import controller_kernel, start_state

_MAX_LOOPS = 1_000_000


def _step_all(
    first: Arguments,
    relays: Array,
    states: Array,
    guards: Array,
    relay_states: Array,
    ry: Array,
    u: Array,
    status: NDArray[np.uint8],
) -> None:
    """The kernel and the parameters are those of the `first` loop."""
    kernel = first.kernel
    p = borrow(first.p)
    for loop in range(len(u)):
        status[loop] = guarded_step(
            kernel, p, borrow(states)[loop], borrow(ry)[loop], borrow(u)[loop], borrow(guards)[loop]
        )
        for i in range(len(relays)):
            if relays[i, CYCLE]:
                u[loop, i] = switched(u[loop, i], 1.0, relays, relay_states[loop], i)


@cache
def _compiled_step() -> Callable[..., None]:
    rows = types.float64[:, ::1]
    tables = types.float64[:, :, ::1]
    signature = HELD, rows, rows, tables, tables, rows, rows, types.uint8[::1]
    return compiled(_step_all).compile(signature)  # type: ignore[attr-defined]


def _rows(name: str, signal: Array, n_loops: int, width: int) -> Array:
    """A signal in a shape that spreads over (loops, channels)."""
    if width == 1 and signal.shape in ((), (n_loops,)):
        return signal.reshape(-1, 1)
    if signal.shape not in ((width,), (n_loops, width)):
        shapes = f"one number or {n_loops}" if width == 1 else f"{width} numbers, or {n_loops} rows of {width}"
        raise FuzzyctlError(f"{name} must be {shapes}; it has the shape {signal.shape}.")
    return signal


class RunningBatch:
    """A controller with a state for each of many loops. `Controller.start_batch` makes one.

    Attributes
    ----------
    controller : the controller
    status : for each loop, the value of the `Status` of its last step
    """

    def __init__(self, controller: Controller, n_loops: int, u: ArrayLike | None = None) -> None:
        if whole("n_loops", n_loops) > _MAX_LOOPS:
            raise FuzzyctlError(f"a batch has at most {_MAX_LOOPS:,} loops, not {n_loops:,}; start several.")
        self.controller = controller
        self.status = np.zeros(n_loops, np.uint8)
        self._states = np.tile(start_state(controller), (n_loops, 1))
        self._guards = np.tile(guard_of(controller, None), (n_loops, 1, 1))
        if u is not None:
            self._take_over(_rows("u", finite_array("u", u), n_loops, controller.n_commands))
        self._n_references = len(controller.named_channels.tracked)
        self._ry = np.empty((n_loops, self._n_references + controller.n_measurements + len(controller.measured)))
        kernel = controller_kernel(controller)
        p = np.array(controller.parameters(), dtype=np.float64)
        first = Arguments(kernel, p, self._states[0], self._ry[0], np.empty(controller.n_commands), self._guards[0])
        bound = partial(_compiled_step(), held(first)) if is_compiled(kernel) else partial(_step_all, first)
        relays = relay_rows(controller.relays, controller.n_commands, controller.dt)
        relay_states = np.zeros((n_loops, controller.n_commands, N_RELAY_STATES))
        self._step_all = partial(bound, relays, self._states, self._guards, relay_states)

    def _take_over(self, commands: Array) -> None:
        rows = np.atleast_2d(commands)
        given = [within_limits(self.controller, row) for row in rows]
        self._states[:, : self.controller.n_states] = [self.controller.taking_over(own) for own in given]
        self._guards[:] = [guard_of(self.controller, own) for own in given]

    def step(self, r: ArrayLike, y: ArrayLike, **measured: ArrayLike) -> Array:
        """The commands for this sample, as `RunningController.step` gives them for each loop.

        Each signal has an entry or a row for each loop, or is the same for all. So has the result.
        """
        controller = self.controller
        n_loops = len(self._ry)
        first_output = self._n_references
        first_measured = first_output + controller.n_measurements
        self._ry[:, :first_output] = _rows("r", floats("r", r), n_loops, first_output)
        self._ry[:, first_output:first_measured] = _rows("y", floats("y", y), n_loops, controller.n_measurements)
        given = in_order_of(controller.measured, measured)
        for column, (name, signal) in enumerate(zip(controller.measured, given, strict=True), first_measured):
            self._ry[:, column, None] = _rows(name, floats(name, signal), n_loops, 1)
        u = np.empty((n_loops, controller.n_commands))
        self._step_all(self._ry, u, self.status)
        if self.status.any():
            warn_of(int(np.bitwise_or.reduce(self.status)))
        return u[:, 0] if controller.n_commands == 1 else u
