"""A nonlinear python-control system as a plant."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from fuzzyctl._jit import Array
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.loop._contracts import UNLIMITED, Limits, Plant
from fuzzyctl.loop._linear import sample_time


@dataclass(frozen=True)
class ControlPlant(Plant):
    """A python-control `nlsys`, run in plain Python. A continuous one is integrated sample by sample.

    Its dynamics must not depend on time, nor its output directly on the input.
    """

    system: Any

    def __post_init__(self) -> None:
        super().__post_init__()
        x = self.initial_state()
        if not np.array_equal(self.output(x), self.system.output(0.0, x, np.ones(self.n_inputs)), equal_nan=True):
            raise FuzzyctlError(
                "this system's output depends directly on its input, which makes an algebraic loop. "
                "Add a state for the actuator or the sensor."
            )

    @classmethod
    def from_control(
        cls, system: Any, *, dt: float | None = None, input_limits: Limits = UNLIMITED, delay: float = 0.0
    ) -> Self:
        """A continuous system needs `dt`."""
        return cls(system, dt=sample_time(system, dt), input_limits=input_limits, delay=delay)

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
        return self.system.output(0.0, x, np.zeros(self.n_inputs))

    def step(self, x: Array, u: Array) -> Any:
        from scipy.integrate import solve_ivp

        if not self.system.isctime():
            return self.system.dynamics(0.0, x, u)
        run = solve_ivp(lambda t, state: self.system.dynamics(t, state, u), (0, self.dt), x, rtol=1e-9, atol=1e-12)
        return run.y[:, -1] if run.success else np.full(x.size, np.nan)
