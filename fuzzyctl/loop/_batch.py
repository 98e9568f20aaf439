"""Batches of rollouts, shared among the cores."""

import math
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numba.extending import is_jitted

from fuzzyctl._checks import finite_array, positive
from fuzzyctl._jit import Array
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.loop._contracts import Controller, Plant, limit_rows, same_period, split_delay
from fuzzyctl.loop._engine import controller_kernel, fill, guard_of, loop_for, plant_kernel, start_state

T = TypeVar("T")

MAX_VALUES = 250_000_000  # 2 GB of float64
_STEPS_PER_THREAD = 5_000  # Less work than this does not repay waking a thread.


def n_cores() -> int:
    """How many cores to use: `FUZZYCTL_THREADS`, or all that this process may use."""
    wanted = os.environ.get("FUZZYCTL_THREADS")
    if wanted is None:
        return _available_cores()
    if not wanted.isdecimal() or int(wanted) < 1:
        raise FuzzyctlError(f"FUZZYCTL_THREADS must be a whole number, 1 or more, not {wanted!r}.")
    return int(wanted)


@cache
def _available_cores() -> int:
    from joblib import cpu_count

    return int(cpu_count())


@cache
def _pool(process: int, workers: int) -> ThreadPoolExecutor:
    """Keyed by process, because a forked child inherits the pool without its threads."""
    return ThreadPoolExecutor(workers, thread_name_prefix="fuzzyctl")


def share(n_items: int, steps: int, work: Callable[[slice], T]) -> list[T]:
    """`work` on consecutive slices of the items, one for each core if `steps` of compiled work repay that."""
    parts = max(1, min(n_cores(), n_items, steps // _STEPS_PER_THREAD))
    first, *others = (slice(i * n_items // parts, (i + 1) * n_items // parts) for i in range(parts))
    pending = [_pool(os.getpid(), n_cores() - 1).submit(work, part) for part in others]
    return [work(first), *(future.result() for future in pending)]


def by_blocks(rows: Array, steps: int, threads: bool, work: Callable[[Array], Array]) -> Array:
    """`work` on a few rows at a time, so that few traces are held. Each row takes `steps`, and is computed alone."""
    block = max(1, 400_000 // steps)

    def some(part: slice) -> list[Array]:
        return [work(rows[part][i : i + block]) for i in range(0, len(rows[part]), block)]

    return np.concatenate(
        [result for results in share(len(rows), len(rows) * steps * threads, some) for result in results]
    )


def count_samples(duration: float, dt: float, values_per_sample: int = 1) -> int:
    """Samples from 0 to `duration`, both included. Refuses a run whose results would not fit in memory."""
    steps = positive("duration", duration) / dt
    if (steps + 1) * values_per_sample > MAX_VALUES:
        raise FuzzyctlError(
            f"this run is too large: {steps + 1:.3g} samples of {values_per_sample} values need "
            f"{8e-9 * (steps + 1) * values_per_sample:.3g} GB of memory, and the limit is {8e-9 * MAX_VALUES:g} GB. "
            "Shorten the duration, lengthen dt, or run fewer cases at once."
        )
    if steps < 1 - 1e-9:
        raise FuzzyctlError(f"the duration ({duration:g} s) is shorter than one sample ({dt:g} s).")
    return math.floor(steps * (1 + 1e-12) + 1e-9) + 1


class Signals(NamedTuple):
    """What drives a set of cases. Each signal is (cases, samples, channels), with 1 where it is constant."""

    n_samples: int
    gain: Array
    reference: Array
    load: Array
    noise: Array
    faults: Array = np.zeros((0, 0, 5))  #: (cases, samples, 5), or empty for ideal timing

    def select(self, cases: slice) -> "Signals":
        """Some of the cases."""
        return Signals(self.n_samples, *(a[cases] if len(a) > 1 else a for a in self[1:]))


class Rollouts(NamedTuple):
    """`y` and `u` are (laws, cases, samples, channels); `status` is (laws, cases, samples)."""

    y: Array
    u: Array
    status: Any


class Loop:
    """A plant and a kind of controller, checked against each other and ready to run many times."""

    def __init__(self, plant: Plant, controller: Controller, initial_state: Any = None) -> None:
        if not same_period(plant.dt, controller.dt):
            raise FuzzyctlError(
                f"mismatched sample times: the plant's dt is {plant.dt:g} s and the controller's is "
                f"{controller.dt:g} s. Build both with the same dt."
            )
        if (plant.n_outputs, plant.n_inputs) != (controller.n_measurements, controller.n_commands):
            raise FuzzyctlError(
                f"the plant has {plant.n_inputs} inputs and {plant.n_outputs} outputs, but the controller gives "
                f"{controller.n_commands} commands from {controller.n_measurements} measurements."
            )
        self.plant, self.controller = plant, controller
        state = start_state(plant)
        own = state[: state.size - plant.work_size]
        if initial_state is not None:
            fill(own, finite_array("initial_state", initial_state), plant, "initial_state")
        self.initial_output = np.empty(plant.n_outputs)
        fill(self.initial_output, plant.output(own[: plant.n_states or None].copy()), plant, "output")
        self.initial_state = own.copy()
        kernels = plant_kernel(plant), controller_kernel(controller)
        self.is_compiled = all(map(is_jitted, kernels))
        self._loop, plant_step, self._law = loop_for(*kernels)
        self._plant = (
            plant_step,
            np.array(plant.parameters(), dtype=np.float64),
            state,
            self.initial_output,
            np.column_stack([limit_rows(plant.input_limits, plant.n_inputs), plant.rest_input()]),
            split_delay(plant.delay, plant.dt)[0],
        )
        self._law_start = start_state(controller), guard_of(controller)
        self._scratch = 3 * plant.n_outputs + 2 * plant.n_inputs + state.size + self._law_start[0].size

    def _allocate(self, n_laws: int, signals: Signals) -> Rollouts:
        shape = (n_laws, len(signals.gain), signals.n_samples)
        y, u = (np.empty((*shape, n)) for n in (self.plant.n_outputs, self.plant.n_inputs))
        return Rollouts(y, u, np.empty(shape, np.uint8))

    def _run(self, parameters: Array, signals: Signals, out: Rollouts, calm: Array | None = None) -> Rollouts:
        cases = *signals[1:], np.zeros(len(signals.gain)) if calm is None else calm
        with np.errstate(all="ignore"):  # Overflow is divergence, which the status reports.
            self._loop(*self._plant, self._law, parameters, *self._law_start, *cases, *out, np.empty(self._scratch))
        return out

    def rollouts(self, parameters: Array, signals: Signals, calm: Array | None = None) -> Rollouts:
        """Each row of kernel parameters on each case, in this thread.

        For one output and constant signals, `calm` gives each case an error under which it may end early.
        """
        return self._run(parameters, signals, self._allocate(len(parameters), signals), calm)

    def run(self, signals: Signals) -> Rollouts:
        """The controller on every case."""
        parameters = np.array(self.controller.parameters(), dtype=np.float64).reshape(1, -1)
        out = self._allocate(1, signals)

        def work(cases: slice) -> None:
            self._run(parameters, signals.select(cases), Rollouts(*(a[:, cases] for a in out)))

        share(len(signals.gain), out.status.size * self.is_compiled, work)
        return out

    def score(self, parameters: Array, signals: Signals, measure: Callable[[Rollouts], Array]) -> Array:
        """`measure` of the rollouts of each row of kernel parameters."""
        steps = len(signals.gain) * signals.n_samples
        return by_blocks(parameters, steps, self.is_compiled, lambda rows: measure(self.rollouts(rows, signals)))
