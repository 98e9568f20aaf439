"""The fixed-step loop. The same source runs compiled, and as plain Python for plugins without a kernel."""

import math
from collections.abc import Callable
from enum import IntFlag
from functools import cache
from typing import Any

import numpy as np
from numba import types
from numba.extending import is_jitted, register_jitable

from fuzzyctl._jit import Array, borrow, compiled
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.loop._contracts import Controller, Plant, limit_rows

Kernel = Callable[[Array, Array, Array, Array], int]


class Status(IntFlag):
    """What went wrong at one sample."""

    OK = 0
    NO_RULE = 1  #: no rule fired, so the fuzzy output was the middle of its range
    BAD_SIGNAL = 2  #: r or y was not finite: the state was kept and the safe command sent
    BAD_COMMAND = 4  #: the law's result was not finite, so the safe command was sent
    DIVERGED = 8  #: the plant's output is no longer finite
    DROPPED = 16  #: the sample was lost, so the controller skipped its turn


NO_RULE, BAD_SIGNAL, BAD_COMMAND, DIVERGED, DROPPED = 1, 2, 4, 8, 16
LOW, HIGH, SAFE, N_REFERENCE, N_COMMAND = range(5)
LOST, SKEW, LATE, QUANTUM, COMMAND_QUANTUM = range(5)  # columns of `faults`
REST = SAFE
_HUGE = 1e150  # so that squares stay finite


@register_jitable
def _filtered(p: Array, x: Array, first: int, last: int, origin: float, value: float) -> float:
    """A value through some of a `Filtered`'s sections, in transposed direct form."""
    for i in range(first, last):
        before, b, z = value - origin, 5 * i, 2 + 2 * i
        after = p[b] * before + x[z]
        x[z], x[z + 1] = p[b + 1] * before - p[b + 3] * after + x[z + 1], p[b + 2] * before - p[b + 4] * after
        value = origin + after
    return value


@register_jitable(inline="always")
def guarded_step(kernel: Kernel, p: Array, x: Array, ry: Array, u: Array, guard: Array) -> int:
    """One controller step, with its filters, whose command is always finite and within limits. See `guard_of`."""
    status, before = 0, int(guard[0, N_REFERENCE])
    sections = before + int(guard[0, N_COMMAND])
    for i in range(ry.size):
        if not math.isfinite(ry[i]):
            status = BAD_SIGNAL
    if status == 0:
        if sections:
            x[0], x[1] = 1.0, x[1] if x[0] else ry[1]
            ry[0] = _filtered(p, x, 0, before, x[1], ry[0])
            status = kernel(p[5 * sections :], x[2 + 2 * sections :], ry, u)
            if math.isfinite(u[0]) and not status & BAD_COMMAND:
                u[0] = _filtered(p, x, before, sections, guard[0, SAFE], min(max(u[0], guard[0, LOW]), guard[0, HIGH]))
        else:
            status = kernel(p, x, ry, u)
        for i in range(u.size):
            if math.isnan(u[i]) or math.isinf(min(max(u[i], guard[i, LOW]), guard[i, HIGH])):
                status |= BAD_COMMAND
    for i in range(u.size):
        wanted = guard[i, SAFE] if status & (BAD_SIGNAL | BAD_COMMAND) else u[i]
        u[i] = min(max(wanted, guard[i, LOW]), guard[i, HIGH])
    return status


@register_jitable
def _rounded(value: float, quantum: float) -> float:
    return quantum * np.floor(value / quantum + 0.5) if quantum else value


def _rollouts(
    plant: Kernel, plant_p: Array, plant_x: Array, plant_y: Array, actuator: Array, delay: int,
    law: Kernel, law_p: Array, law_x: Array, guard: Array,
    gain: Array, r: Array, load: Array, noise: Array, faults: Array, calm: Array,
    y_out: Array, u_out: Array, status: Any, scratch: Array,
) -> None:  # fmt: skip
    """Run each row of `law_p` on each case. Signals are (cases, samples, channels), or 1 where constant.

    Results are (laws, cases, samples, channels). `actuator` is (low, high, rest) for each input.
    A search may cut runs short: once the error has long stayed under a case's `calm`, the rest repeats the last sample.

    `faults`, if it has rows, lets a search feel the event engine's timing for one input and output. A sample is lost
    or not, is taken SKEW samples late (along the last change), and its command acts LATE samples late (mixing two).
    """
    plant_p, law_p, guard, scratch = borrow(plant_p), borrow(law_p), borrow(guard), borrow(scratch)
    n_laws, n_cases, n_samples, ny = y_out.shape
    nu = u_out.shape[3]
    ry, y, scratch = scratch[: 2 * ny], scratch[2 * ny : 3 * ny], scratch[3 * ny :]
    u, applied, scratch = scratch[:nu], scratch[nu : 2 * nu], scratch[2 * nu :]
    x, z = scratch[: plant_x.size], scratch[plant_x.size :]
    for c in range(n_laws):
        p = law_p[c]
        for n in range(n_cases):
            for i in range(x.size):
                x[i] = plant_x[i]
            for i in range(z.size):
                z[i] = law_x[i]
            for i in range(ny):
                y[i] = plant_y[i]
            n_r, n_load, n_noise = min(n, r.shape[0] - 1), min(n, load.shape[0] - 1), min(n, noise.shape[0] - 1)
            alive, quiet = True, 0
            for k in range(n_samples):
                for i in range(ny):
                    alive = alive and abs(y[i]) < _HUGE
                for i in range(ny):
                    y_out[c, n, k, i] = y[i] if alive else math.nan
                    ry[i] = r[n_r, min(k, r.shape[1] - 1), i]
                    ry[ny + i] = y_out[c, n, k, i] + noise[n_noise, min(k, noise.shape[1] - 1), i]
                error = ry[0] - y[0]
                if faults.size:
                    skewed = ry[1] + faults[n, k, SKEW] * (y[0] - y_out[c, n, max(k - 1, 0), 0])
                    ry[1] = _rounded(skewed, faults[n, k, QUANTUM])
                if faults.size and faults[n, k, LOST]:
                    status[c, n, k], u[0] = DROPPED, u_out[c, n, k - 1, 0] if k else actuator[0, REST]
                else:
                    status[c, n, k] = guarded_step(law, p, z, ry, u, guard) | (0 if alive else DIVERGED)
                if faults.size:
                    u[0] = _rounded(u[0], faults[n, k, COMMAND_QUANTUM])
                for i in range(nu):
                    u_out[c, n, k, i] = min(max(u[i], actuator[i, LOW]), actuator[i, HIGH])
                    rest = actuator[i, REST]
                    arriving = u_out[c, n, k - delay, i] if k >= delay else rest
                    if faults.size:
                        share, j = faults[n, k, LATE] % 1.0, k - delay - int(faults[n, k, LATE])
                        arriving = (1 - share) * (u_out[c, n, j, i] if j >= 0 else rest)
                        arriving += share * (u_out[c, n, j - 1, i] if j >= 1 else rest)
                    disturbed = arriving + load[n_load, min(k, load.shape[1] - 1), i]
                    applied[i] = rest + gain[n] * (disturbed - rest)
                quiet = quiet + 1 if abs(error) < calm[n] else 0
                if quiet > 4 + delay + n_samples // 16:
                    for later in range(k + 1, n_samples):
                        y_out[c, n, later, 0], u_out[c, n, later, 0], status[c, n, later] = y[0], u_out[c, n, k, 0], 0
                    break
                if alive and k + 1 < n_samples:
                    plant(plant_p, x, applied, y)


_VECTOR, _MATRIX, _SIGNAL, _RESULT = (types.Array(types.float64, n, "C") for n in (1, 2, 3, 4))
_SIGNATURE = types.int64(_VECTOR, _VECTOR, _VECTOR, _VECTOR)
_KERNEL = types.FunctionType(_SIGNATURE)


@cache
def _compiled_rollouts() -> Callable[..., None]:
    """One compilation serves every plant and controller, because kernels are passed as function pointers."""
    loop: Any = compiled(_rollouts)
    return loop.compile(
        (
            *(_KERNEL, _VECTOR, _VECTOR, _VECTOR, _MATRIX, types.int64),
            *(_KERNEL, _MATRIX, _VECTOR, _MATRIX),
            *(_VECTOR, _SIGNAL, _SIGNAL, _SIGNAL, _SIGNAL, _VECTOR),
            *(_RESULT, _RESULT, types.Array(types.uint8, 3, "C"), _VECTOR),
        )
    )


@cache
def _prepared(kernel: Any) -> Any:
    """The kernel, compiled for the loop's signature."""
    kernel.compile(_SIGNATURE.args)
    if types.unliteral(kernel.overloads[_SIGNATURE.args].signature.return_type) != types.int64:
        raise FuzzyctlError(f"the kernel {kernel.__qualname__} must end with 'return 0' (or Status bits).")
    return kernel


def loop_for(plant_kernel: Kernel, law_kernel: Kernel) -> tuple[Callable[..., None], Any, Any]:
    """The loop and the two kernels as it takes them: compiled if both are, and plain Python otherwise."""
    if is_jitted(plant_kernel) and is_jitted(law_kernel):
        return _compiled_rollouts(), _prepared(plant_kernel), _prepared(law_kernel)
    return _rollouts, plant_kernel, law_kernel


def fill(target: Array, value: Any, block: object, what: str) -> None:
    """Store what a plugin returned, which must have the size that the plugin declared."""
    values = np.asarray(value, dtype=np.float64).ravel()
    if values.size != target.size or (value is None and target.size):
        raise FuzzyctlError(f"{type(block).__name__} gave {value!r} as its {what}; expected {target.size} numbers.")
    target[:] = values


def _own_kernel(block: Plant | Controller) -> Any:
    """The block's kernel, unless a subclass has since replaced the law with methods in plain Python."""
    for cls in type(block).__mro__:
        if "kernel" in vars(cls):
            return block.kernel
        if "step" in vars(cls) or (isinstance(block, Plant) and "output" in vars(cls)):
            return None
    return None


def plant_kernel(plant: Plant) -> Kernel:
    """The plant's kernel, or one that calls its `step` and `output`."""

    def kernel(p: Array, x: Array, u: Array, y: Array) -> int:
        state = x[: x.size - plant.work_size]
        fill(state, plant.step(state.copy(), u.copy()), plant, "next state")
        fill(y, plant.output(state[: plant.n_states or None]), plant, "output")
        return 0

    return _own_kernel(plant) or kernel


def controller_kernel(controller: Controller) -> Kernel:
    """The kernel of the controller's law, or one that calls its `step`."""
    controller = controller.core

    def kernel(p: Array, x: Array, ry: Array, u: Array) -> int:
        state = x[: x.size - controller.work_size]
        following, command = controller.step(state.copy(), *ry.reshape(2, -1).copy())
        fill(state, following, controller, "next state")
        fill(u, command, controller, "command")
        return 0

    return _own_kernel(controller) or kernel


def start_state(block: Plant | Controller) -> Array:
    """The initial state, followed by the kernel's scratch memory."""
    return np.concatenate([np.ravel(block.initial_state()), np.zeros(block.work_size)], dtype=np.float64)


def guard_of(controller: Controller) -> Array:
    """For each command: low, high, safe, and the numbers of filters on the reference and on the command."""
    limits = limit_rows(controller.limits, controller.n_commands)
    return np.column_stack([limits, controller.safe_command(), np.tile(controller.sections, (len(limits), 1))])


def stepper(controller: Controller) -> Callable[[Array, Array, float, float], Array]:
    """For controllers like this one: from (kernel parameters, state, r, y) to the next state and then the command."""
    kernel, guard, memory, u = controller_kernel(controller), guard_of(controller), start_state(controller), np.empty(1)

    def step(p: Array, x: Array, r: float, y: float) -> Array:
        memory[: x.size] = x
        guarded_step(kernel, p, memory, np.array([r, y]), u, guard)
        return np.concatenate([memory[: x.size], u])

    return step
