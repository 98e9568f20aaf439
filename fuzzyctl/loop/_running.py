"""A controller inside someone else's loop, or inside many that step together."""

import struct
from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial

import numpy as np
from numba import types
from numpy.typing import ArrayLike, NDArray

from fuzzyctl._checks import finite_array, floats, whole
from fuzzyctl._jit import Array, compiled, is_compiled
from fuzzyctl._notices import warn
from fuzzyctl.errors import FuzzyctlError, NoRuleWarning, SignalWarning
from fuzzyctl.loop._bound_step import HELD, Arguments, bound_step, held
from fuzzyctl.loop.channels import in_order_of
from fuzzyctl.loop.contracts import Controller, limit_rows, same_period
from fuzzyctl.loop.engine import CYCLE, DUTY, HIGH, HOLDS, LOW, N_RELAY_STATES, SAFE, guard_of, guarded_step, switched
from fuzzyctl.loop.hardware import relay_rows
from fuzzyctl.loop.kernels import controller_kernel, start_state
from fuzzyctl.loop.status import NO_RULE, Status

_SINGLE = 2  # numbers in r and y together. With more, numpy would spread one number over several channels.
_MAX_LOOPS = 1_000_000
_Saved = tuple[Controller, Array, Array, Array, int, Controller | None]


def _within_limits(controller: Controller, u: ArrayLike) -> Array:
    commands = finite_array("u", u).ravel()
    low, high = limit_rows(controller.limits, controller.n_commands).T
    if commands.size != low.size or np.any((commands < low) | (commands > high)):
        raise FuzzyctlError(f"u must be {low.size} command(s) within the limits {controller.limits}, not {u!r}.")
    return commands


def _warn_of(status: int) -> None:
    """The warning of a `step`, for its caller."""
    if status == NO_RULE:
        message = "no rule fired; the fuzzy output is its default or the middle of its range."
        warn(message, NoRuleWarning)
    else:
        warn("a signal is not finite; sending the safe command.", SignalWarning)


def _listed(signal: object) -> Sequence[object]:
    if isinstance(signal, np.ndarray):
        return signal.ravel().tolist()
    return signal if isinstance(signal, list | tuple) else (signal,)


class RunningController:
    """A controller together with its state. `Controller.start` makes one.

    Attributes
    ----------
    controller : the controller; `retune` replaces it
    state : the state, which `step` updates in place
    safe : the commands that a bad signal would now give, before the limits
    status : the `Status` of the last step
    relay_states : a row for each command. They go on through `retune`, manual and a failed sensor.
    """

    def __init__(self, controller: Controller, u: ArrayLike | None = None) -> None:
        given = None if u is None else _within_limits(controller, u)
        self._adopt(controller, given)
        self.relay_states = np.zeros((controller.n_commands, N_RELAY_STATES))
        self._successor: Controller | None = None
        self._status = 0
        if given is not None:
            self.state[:] = controller.taking_over(given)

    def _adopt(self, controller: Controller, given: Array | None) -> None:
        self._controller = controller
        self._kernel = controller_kernel(controller)
        self._guard = guard_of(controller, given)
        self._parameters = np.array(controller.parameters(), dtype=np.float64)
        self._memory = start_state(controller)
        self._n_references = len(controller.named_channels.tracked)
        self._first_measured = self._n_references + controller.n_measurements
        self._ry = np.empty(self._first_measured + len(controller.measured))
        self._u = np.empty(controller.n_commands)
        self._relays = relay_rows(controller.relays, controller.n_commands, controller.dt)
        self._switched = np.flatnonzero(self._relays[:, CYCLE]).tolist()
        self._step = bound_step(Arguments(self._kernel, self._parameters, self._memory, self._ry, self._u, self._guard))
        self._write = partial(struct.Struct(f"{self._ry.size}d").pack_into, self._ry.data, 0)
        self._commands = self._u.data if self._u.size == 1 else None

    def retune(self, controller: Controller) -> None:
        """Go on with other settings, without a jump: the next command is the one that the old would have given.

        Settings without relays keep those of the old.
        """
        own = self.controller
        new, old = (
            (law.named_channels.tracked, law.n_measurements, law.n_commands, law.measured) for law in (controller, own)
        )
        if not same_period(controller.dt, own.dt) or new != old:
            raise FuzzyctlError("new settings must have the same sample time, measurements and commands as the old.")
        controller.carrying_on(own, self.state, controller.rest_command())  # It refuses now, not within a step.
        self._successor = controller.replace(relays=own.relays) if own.relays and not controller.relays else controller

    def _switch(self, successor: Controller) -> None:
        before = self.state.copy()
        ry = self._ry
        self._step()
        state = successor.carrying_on(self.controller, before, self._u)
        self._successor = None
        self._adopt(successor, self._u)
        self.state[:] = state
        self._ry[:] = ry

    @property
    def controller(self) -> Controller:
        return self._controller

    @controller.setter
    def controller(self, other: Controller) -> None:
        raise AttributeError("a running controller cannot be swapped; call retune(other).")

    def __getstate__(self) -> _Saved:
        """Without the kernel and its parameters, which serve one process only."""
        return self._controller, self._memory, self._guard, self.relay_states, self._status, self._successor

    def __setstate__(self, saved: _Saved) -> None:
        RunningController.__init__(self, saved[0])
        self._memory[:], self._guard[:], self.relay_states[:], self._status, self._successor = saved[1:]

    @property
    def state(self) -> Array:
        return self._memory[: self._memory.size - self.controller.work_size]

    @property
    def safe(self) -> Array:
        return self._guard[:, SAFE]

    @property
    def status(self) -> Status:
        return Status(self._status)

    @property
    def duty(self) -> Array:
        """For each relay, the share of the time that the last command asked it to be on."""
        return self.relay_states[self._switched, DUTY]

    def _proportion(self) -> None:
        """Turn the commands of any relays into on and off."""
        for i in self._switched:
            self._u[i] = switched(self._u[i], 1.0, self._relays, self.relay_states, i)

    def _read(self, r: ArrayLike, y: ArrayLike, measured: Mapping[str, float]) -> None:
        """Take in the signals of a sample, and with the first good ones any new settings."""
        references = (r,) if isinstance(r, float) else _listed(r)
        outputs = (y,) if isinstance(y, float) else _listed(y)
        names = self._controller.measured
        try:
            self._write(*references, *outputs, *(in_order_of(names, measured) if names else ()))
            is_read = len(references) == self._n_references
        except struct.error:
            is_read = False
        if not is_read:
            self._convert(r, y, measured)
        if self._successor and np.isfinite(self._ry).all():
            self._switch(self._successor)

    def _convert(self, r: ArrayLike, y: ArrayLike, measured: Mapping[str, float]) -> None:
        """Signals that are not plain numbers, or say what is wrong with them."""
        n = self._n_references
        end = self._first_measured
        try:
            self._ry[:n] = r
            self._ry[n:end] = y
            fits = end == _SINGLE or (np.size(r), np.size(y)) == (n, end - n)
        except (TypeError, ValueError):
            fits = False
        if not fits:
            channels = self.controller.named_channels
            raise FuzzyctlError(
                f"r must be {n} number(s), one for each tracked output ({', '.join(channels.track)}), and y must be "
                f"{len(channels.outputs)}, one for each output ({', '.join(channels.outputs)}); not {r!r} and {y!r}."
            )
        if self._controller.measured:
            self._ry[end:] = floats(
                "the measured disturbances", in_order_of(self._controller.measured, measured)
            ).ravel()

    def command(self, r: ArrayLike, y: ArrayLike, **measured: float) -> Array:
        """As `step`, but always an array, which the next call overwrites, and with no warning: read `status`."""
        self._read(r, y, measured)
        self._status = self._step()
        if self._switched:
            self._proportion()
        return self._u

    def follow(self, r: ArrayLike, y: ArrayLike, u: ArrayLike, **measured: float) -> float | Array:
        """In place of `step` while the command `u` comes from elsewhere, as in manual. Returns it, within the limits.

        The transfer back to `step` is bumpless. A bad signal shows in `status`, and does not override `u`.
        For a relay, `u` is a duty between its levels, and the result is on or off.
        """
        given = finite_array("u", u).ravel()
        if given.size != self._u.size:
            raise FuzzyctlError(f"u must be {self._u.size} command(s), not {u!r}.")
        self._read(r, y, measured)
        given = np.clip(given, self._guard[:, LOW], self._guard[:, HIGH])
        following = self.controller.following(self.state, given)
        if np.isfinite(self._ry).all():
            self.state[:] = following
        guard = self._guard.copy()
        guard[:, SAFE] = given
        self._status = guarded_step(self._kernel, self._parameters, self._memory, self._ry, self._u, guard)
        np.copyto(self.safe, given, where=guard[:, HOLDS] > 0)
        self._proportion()
        return self._u.item() if self._u.size == 1 else self._u.copy()

    def step(self, r: ArrayLike, y: ArrayLike, **measured: float) -> float | Array:
        """The command for this sample, within the limits: a float, or an array if there are several.

        That of a relay is one of its two levels.

        `r` has an entry for each tracked output, and `y` for each output. Where there is one, a float will do.
        The controller's `measured` disturbances go by name. If a signal is not finite, the state is kept, the result
        is the controller's safe command, and there is a `SignalWarning`.
        """
        self._read(r, y, measured)
        self._status = self._step()
        if self._switched:
            self._proportion()
        if self._status:
            _warn_of(self._status)
        return self._commands[0] if self._commands else self._u.copy()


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
    p = first.p
    for loop in range(len(u)):
        status[loop] = guarded_step(kernel, p, states[loop], ry[loop], u[loop], guards[loop])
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
        given = [_within_limits(self.controller, row) for row in rows]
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
            _warn_of(int(np.bitwise_or.reduce(self.status)))
        return u[:, 0] if controller.n_commands == 1 else u
