"""A plant and a controller made ready for the reference engine, which runs them on batches of cases."""

import math
from collections.abc import Callable
from functools import cached_property
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fuzzyctl._checks import finite_array, positive
from fuzzyctl._jit import Array, contiguous, is_compiled
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.loop._purity import purely
from fuzzyctl.loop.contracts import Controller, Plant, relays_of, same_period
from fuzzyctl.loop.drive import Drive
from fuzzyctl.loop.engine import ControllerData, PlantData, Rollouts, Signals, actuator_of, guard_of, run
from fuzzyctl.loop.event_engine import run_events
from fuzzyctl.loop.events import TimedCases
from fuzzyctl.loop.hardware import relay_rows, resolutions, rest_command
from fuzzyctl.loop.kernels import controller_kernel, fill, output_of, start_state
from fuzzyctl.loop.named_values import Ranges
from fuzzyctl.loop.parallel import share

Kind = TypeVar("Kind", bound=np.generic)

MAX_VALUES = 250_000_000  # 2 GB of float64
_STEPS_PER_BLOCK = 200_000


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


def held_between(signal: NDArray[Kind], points: int) -> NDArray[Kind]:
    """A signal, (runs, samples, ...), at so many times in each sample, up to the last sample."""
    return signal if points == 1 else np.repeat(signal, points, axis=1)[:, : 1 - points]


def check_pair(plant: Plant, controller: Controller) -> None:
    """Refuse a plant and a controller whose sample times or sizes differ."""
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


def _starts(plant: Plant, given: ArrayLike | None) -> Array:
    """The plant's states at the start, as rows."""
    own = np.array(plant.initial_state(), dtype=np.float64).reshape(1, -1)
    if given is None:
        return own
    states = finite_array("initial_state", given)
    rows = np.repeat(own, len(states) if states.ndim == 2 and states.size != own.size else 1, axis=0)
    for row, state in zip(rows, states.reshape(len(rows), -1), strict=True):
        fill(row, plant.whole_state(state), plant, "initial_state")
    return rows


def handed_over(plant: Plant, controller: Controller) -> Array | None:
    """The command that holds a plant at its operating point, if it has one and the controller can rest there."""
    rest = rest_command(plant)
    return rest if (plant.u0 or rest.any()) and controller.starts_anywhere else None


class Loop:
    """A plant and a kind of controller, checked against each other and ready to run many times.

    The controller is `placed`, and takes over at the plant's operating point.
    `initial_state` is one state, or a row for each case. `disturbances` name the columns of those in the signals.
    Design tries extremes, so it is `forgiving`; see `plant_kernel`.
    """

    def __init__(
        self,
        plant: Plant,
        controller: Controller,
        initial_state: ArrayLike | None = None,
        *,
        disturbances: Ranges | None = None,
        forgiving: bool = True,
    ) -> None:
        check_pair(plant, controller)
        controller = controller.placed(plant)
        self.plant = plant
        self.controller = controller
        self.starts = _starts(plant, initial_state)
        if not len(set(plant.state_names)) == len(plant.state_names) <= self.starts.shape[1]:
            raise FuzzyctlError(f"state_names must differ, and be at most one for each of {plant.n_states} states.")
        drive = self.drive = Drive(plant, disturbances or {}, controller.measured, forgiving=forgiving)
        self._kernels = drive.kernel, controller_kernel(controller)
        blocks: list[Plant | Controller] = [drive.source, controller]
        pairs = zip(blocks, self._kernels, strict=True)
        self.plain_blocks = [block for block, kernel in pairs if not is_compiled(kernel)]
        self.is_compiled = not self.plain_blocks
        self.relays = relay_rows([*controller.relays, *relays_of(plant)], plant.n_inputs, plant.dt)
        self._process = PlantData(
            drive.parameters,
            np.hstack([self.starts, np.zeros((len(self.starts), drive.source.work_size))]),
            np.array([output_of(plant, state) for state in self.starts]),
            resolutions(plant),
            actuator_of(plant),
            self.relays,
            drive.delay,
            drive.actuators,
            drive.to_inputs,
            drive.to_parameters,
        )
        self.law_state = start_state(controller)
        given = handed_over(plant, controller)
        if given is not None:
            self.law_state[: controller.n_states] = controller.taking_over(given)
        self.tracked = controller.named_channels.tracked
        self.guard = guard_of(controller, given)
        self.measured = drive.columns(controller.measured)
        self._law_start = self.law_state, self.guard, np.array(self.tracked, np.int64), self.measured

    @cached_property
    def _parameters(self) -> Array:
        return np.array(self.controller.parameters(), dtype=np.float64).reshape(1, -1)

    def _allocate(self, n_laws: int, signals: Signals, visits: bool, timed: TimedCases | None = None) -> Rollouts:
        shape = (n_laws, len(signals.gain), timed.timing.n_records(signals.n_samples) if timed else signals.n_samples)
        visited = self.starts.shape[1] + self.drive.source.n_inputs if visits else 0
        y, u, places = (np.empty((*shape, n)) for n in (self.plant.n_outputs, self.plant.n_inputs, visited))
        return Rollouts(y, u, np.empty(shape, np.uint8), places)

    def _run(
        self, parameters: Array, signals: Signals, out: Rollouts, cases: slice, timed: TimedCases | None = None
    ) -> None:
        process = self._process
        if len(self.starts) > 1:
            process = process._replace(states=process.states[cases], outputs=process.outputs[cases])
        laws = ControllerData(contiguous(parameters), *self._law_start)
        own = signals.select(cases)
        own = own._replace(disturbances=self.drive.completed(own.disturbances))
        results = Rollouts(*(a[:, cases] for a in out))
        if timed:
            run_events(self.drive, self._kernels[1], process, laws, own, results, timed)
        else:
            run(*self._kernels, process, laws, own, results)
        self.plant.unwrap_in_time(out.y[:, cases])

    def rollouts(self, parameters: Array, signals: Signals, visits: bool = False) -> Rollouts:
        """Each row of kernel parameters on each case, in this thread."""
        out = self._allocate(len(parameters), signals, visits)
        self._run(parameters, signals, out, slice(None))
        return out

    def run(
        self, signals: Signals, timed: TimedCases | None = None, *, visits: bool = False, threads: bool = True
    ) -> Rollouts:
        """The controller on every case. With `visits`, the plant's states and inputs are recorded too.

        Cases that are `timed` run in the event engine.
        """
        if timed:
            timed.timing.check(self.drive.original, signals.n_samples)
        parameters = self._parameters

        def work() -> Rollouts:
            out = self._allocate(1, signals, visits, timed)
            steps = out.status.size if self.is_compiled and threads and not timed else 0
            share(len(signals.gain), steps, lambda cases: self._run(parameters, signals, out, cases, timed))
            return out

        given = {"the plant's parameters": self._process.parameters, "the controller's parameters": parameters}
        return purely(self.plain_blocks, work, results=lambda out: (out.y, out.u), parameters=given)

    def fields_along(self, signals: Signals, points: int = 1) -> dict[str, Array]:
        """The values of each field that changes, by name: (cases, times), with so many `points` in each sample."""
        names = list(self.drive.fields)
        shape = len(signals.gain), signals.n_samples
        columns = zip(names, self.drive.columns(names), strict=True)
        return {name: held_between(np.broadcast_to(signals.disturbances[..., i], shape), points) for name, i in columns}

    def score(
        self, parameters: Array, signals: Signals, measure: Callable[[Rollouts], Array], visits: bool = False
    ) -> Array:
        """`measure` of the rollouts of each row of kernel parameters, of which only a few are held at a time."""
        steps = len(signals.gain) * signals.n_samples
        block = max(1, _STEPS_PER_BLOCK // steps)

        def work(part: slice) -> list[Array]:
            rows = parameters[part]
            return [measure(self.rollouts(rows[i : i + block], signals, visits)) for i in range(0, len(rows), block)]

        parts = share(len(parameters), len(parameters) * steps if self.is_compiled else 0, work)
        return np.concatenate([result for results in parts for result in results])
