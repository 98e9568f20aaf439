"""A controller inside someone else's loop."""

import warnings
from typing import Any

import numpy as np

from fuzzyctl._jit import Array
from fuzzyctl.errors import FuzzyctlError, NoRuleWarning, SignalWarning
from fuzzyctl.loop._contracts import Controller
from fuzzyctl.loop._engine import guard_of, guarded_step
from fuzzyctl.loop._kernels import controller_kernel, start_state
from fuzzyctl.loop._status import NO_RULE, Status


class RunningController:
    """A controller together with its state. `Controller.start` makes one.

    Attributes
    ----------
    controller : the controller, which cannot be replaced
    state : the state, which `step` updates in place
    status : the `Status` of the last step
    """

    def __init__(self, controller: Controller) -> None:
        self._controller = controller
        self._kernel, self._guard = controller_kernel(controller), guard_of(controller)
        self._parameters = np.array(controller.parameters(), dtype=np.float64)
        self._memory = start_state(controller)
        self._n = controller.n_measurements
        self._ry, self._u = np.empty(2 * self._n), np.empty(controller.n_commands)
        self._status = 0

    @property
    def controller(self) -> Controller:
        return self._controller

    @controller.setter
    def controller(self, other: Controller) -> None:
        raise AttributeError("a running controller cannot be swapped; start the other one, with other.start().")

    def __getstate__(self) -> tuple[Controller, Array, int]:
        """Without the kernel and its parameters, which serve one process only."""
        return self._controller, self._memory, self._status

    def __setstate__(self, saved: tuple[Controller, Array, int]) -> None:
        RunningController.__init__(self, saved[0])
        self._memory[:], self._status = saved[1:]

    @property
    def state(self) -> Array:
        return self._memory[: self._memory.size - self.controller.work_size]

    @property
    def status(self) -> Status:
        return Status(self._status)

    def _advance(self, r: Any, y: Any) -> None:
        try:
            self._ry[: self._n], self._ry[self._n :] = r, y
        except (TypeError, ValueError):
            raise FuzzyctlError(f"r and y must each be {self._n} number(s), not {r!r} and {y!r}.") from None
        self._status = guarded_step(self._kernel, self._parameters, self._memory, self._ry, self._u, self._guard)

    def step(self, r: Any, y: Any) -> Any:
        """The command for this sample, within the limits: a float, or an array if there are several.

        If `r` or `y` is not finite, the state is kept, the result is the controller's safe command,
        and there is a `SignalWarning`.
        """
        self._advance(r, y)
        if self._status == NO_RULE:
            warnings.warn("no rule fired; the fuzzy output is the middle of its range.", NoRuleWarning, stacklevel=2)
        elif self._status:
            warnings.warn("a signal is not finite; sending the safe command.", SignalWarning, stacklevel=2)
        return self._u.item() if self._u.size == 1 else self._u.copy()


def as_nlsys(controller: Controller, name: str | None) -> Any:
    """See `Controller.to_control`. The block's state is the change from the controller's initial state."""
    import control

    start = controller.start()
    origin, n = start.state.copy(), controller.n_measurements

    def advanced(x: Array, ry: Array) -> RunningController:
        start.state[:] = origin + x
        start._advance(ry[:n], ry[n:])
        return start

    def labels(signal: str, count: int) -> list[str]:
        return [signal] if count == 1 else [f"{signal}[{i}]" for i in range(count)]

    return control.nlsys(
        lambda t, x, ry, params: advanced(x, ry).state - origin,
        lambda t, x, ry, params: advanced(x, ry)._u.copy(),
        inputs=labels("r", n) + labels("y", n),
        outputs=labels("u", controller.n_commands),
        states=origin.size,
        dt=controller.dt,
        name=name,
    )
