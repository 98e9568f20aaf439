"""Plants given by a differential equation, or as a nonlinear python-control system."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fuzzyctl._checks import whole
from fuzzyctl._jit import Array
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.loop._contracts import Plant, split_delay
from fuzzyctl.loop._engine import fill
from fuzzyctl.loop._linear import sample_time

# Cash and Karp's pair of orders 5 and 4: the stages, the solution, and its difference from the lower order.
_TABLEAU = np.array(
    [
        [0, 0, 0, 0, 0, 0],
        [1 / 5, 0, 0, 0, 0, 0],
        [3 / 40, 9 / 40, 0, 0, 0, 0],
        [3 / 10, -9 / 10, 6 / 5, 0, 0, 0],
        [-11 / 54, 5 / 2, -70 / 27, 35 / 27, 0, 0],
        [1631 / 55296, 175 / 512, 575 / 13824, 44275 / 110592, 253 / 4096, 0],
        [37 / 378, 0, 250 / 621, 125 / 594, 0, 512 / 1771],
        [-277 / 64512, 0, 6925 / 370944, -6925 / 202752, -277 / 14336, 277 / 7084],
    ]
)
WORK_PER_STATE = 7


def integrator(rate: Callable[..., None]) -> Callable[..., None]:
    """The function that advances x in place under a held input, where `rate(context, x, u, out)` gives dx/dt.

    Steps are halved until the error is below 1e-8 of each state's size, but not below `shortest`. The same source
    runs as plain Python and compiled.
    """

    def integrate(context: Any, x: Array, u: Array, time: float, shortest: float, work: Array) -> None:
        n, h = x.size, time
        trial = work[6 * n : 7 * n]
        while time > 0.0:
            h = min(h, time)
            for stage in range(7):
                for i in range(n):
                    total = 0.0
                    for j in range(stage):
                        total += _TABLEAU[stage, j] * work[j * n + i]
                    trial[i] = x[i] + h * total
                if stage < 6:
                    rate(context, trial, u, work[stage * n : (stage + 1) * n])
            accurate, largest = True, 0.0
            for i in range(n):
                largest = max(largest, abs(x[i]), abs(trial[i]))
            for i in range(n):
                error = 0.0
                for j in range(6):
                    error += _TABLEAU[7, j] * work[j * n + i]
                accurate = accurate and h * abs(error) <= 1e-8 * (abs(x[i]) + abs(trial[i]) + 1e-4 * largest)
            if not accurate and h > shortest * 1.001:
                h *= 0.5
                continue
            for i in range(n):
                x[i] = trial[i]
            time = time - h if math.isfinite(trial[0]) else 0.0
            h *= 2.0 if accurate else 1.0

    return integrate


@integrator
def _integrate(plant: "ODEPlant", x: Array, u: Array, out: Array) -> None:
    fill(out, plant.derivative(x.copy(), u.copy()), plant, "derivative")


@dataclass(frozen=True)
class ODEPlant(Plant):
    """A continuous plant. Subclass it with `n_states`, `output(x)` and `derivative(x, u)`, in plain Python.

    It is integrated under the held input by an adaptive Runge-Kutta method, with any dead time. `max_substeps`
    bounds the steps within a sample; raise it if the plant has a time constant over 200 times shorter than dt.
    """

    max_substeps: int = field(default=128, kw_only=True)

    fractional_delay = True
    is_continuous = True

    def __post_init__(self) -> None:
        super().__post_init__()
        whole("max_substeps", self.max_substeps)

    def derivative(self, x: Array, u: Array) -> Any:
        """dx/dt."""
        raise FuzzyctlError(f"{type(self).__name__} needs a method derivative(self, x, u).")

    def initial_state(self) -> Array:
        """`x0` or zeros. Where part of a sample's dead time needs it, the last input follows."""
        x = super().initial_state()
        return np.append(x, self.rest_input()) if split_delay(self.delay, self.dt)[1] else x

    def flow(self, x: Array, u: Array, time: float) -> Array:
        """The plant's own states after `time` under a held input."""
        state, work = np.array(x[: self.n_states], dtype=np.float64), np.empty(WORK_PER_STATE * self.n_states)
        _integrate(self, state, np.array(u, dtype=np.float64, ndmin=1), time, self.dt / self.max_substeps, work)
        return state

    def step(self, x: Array, u: Array) -> Any:
        late = split_delay(self.delay, self.dt)[1]
        if not late:
            return self.flow(x, u, self.dt)
        if len(x) == self.n_states:
            raise FuzzyctlError("with a dead time that is not whole samples, give the start as x0 = (...).")
        return np.append(self.flow(self.flow(x, x[self.n_states :], late), u, self.dt - late), u)


@dataclass(frozen=True)
class ControlPlant(Plant):
    """A discrete python-control `nlsys`. Its dynamics must not depend on time, nor its output directly on the input."""

    system: Any

    def __post_init__(self) -> None:
        super().__post_init__()
        x = self.initial_state()[: self.n_states]
        if not np.array_equal(self.output(x), self.system.output(0.0, x, self.rest_input() + 1), equal_nan=True):
            raise FuzzyctlError(
                "this system's output depends directly on its input, which makes an algebraic loop. "
                "Add a state for the actuator or the sensor."
            )

    @classmethod
    def from_control(cls, system: Any, *, dt: float | None = None, **settings: Any) -> "ControlPlant":
        """From a discrete or continuous `nlsys`; the second needs `dt`. `settings` are the fields of a `Plant`."""
        return (ContinuousControlPlant if system.isctime() else cls)(system, dt=sample_time(system, dt), **settings)

    @property
    def n_states(self) -> int:
        return int(self.system.nstates)

    @property
    def n_inputs(self) -> int:
        return int(self.system.ninputs)

    @property
    def n_outputs(self) -> int:
        return int(self.system.noutputs)

    def output(self, x: Array) -> Any:
        return self.system.output(0.0, x[: self.n_states], self.rest_input())

    def derivative(self, x: Array, u: Array) -> Any:
        """The system's update function."""
        return self.system.dynamics(0.0, x, u)

    def step(self, x: Array, u: Array) -> Any:
        return self.derivative(x, u)


@dataclass(frozen=True)
class ContinuousControlPlant(ControlPlant, ODEPlant):
    """A continuous python-control `nlsys`."""

    step = ODEPlant.step
