"""The rigid hard-disk head servo of Kowalski et al., section 4.2."""

from dataclasses import dataclass

import numpy as np

from fuzzyctl.loop import Array, Limits, Plant, compiled, limit_rows

_PERIOD = 0.25e-3


@dataclass(frozen=True, kw_only=True)
class HDDServo(Plant):
    """A double integrator under a zero-order hold: volts in, tracks out.

    At the default period, x(k+1) = [[1, 1.664], [0, 1]] x(k) + [1.384, 1.664]' u(k) and y = x1. The paper
    prints these matrices as a continuous model, but its own PID is unstable on that reading. The period of
    0.25 ms is the one at which that PID's hold equivalent has round coefficients. The 3 V limit is our choice.
    """

    dt: float = _PERIOD
    input_limits: Limits = (-3.0, 3.0)

    @property
    def n_states(self) -> int:
        return 2

    def output(self, x: Array) -> float:
        return float(x[0])

    def parameters(self) -> Array:
        periods = self.dt / _PERIOD
        return np.array([1.664 * periods, 1.384 * periods + 1.664**2 / 2 * periods * (periods - 1)])

    @staticmethod
    @compiled
    def kernel(p: Array, x: Array, u: Array, y: Array) -> int:
        x[0] += p[0] * x[1] + p[1] * u[0]
        x[1] += p[0] * u[0]
        y[0] = x[0]
        return 0

    is_continuous = True

    def state_after(self, x: Array, u: Array, time: float) -> Array:
        """A double integrator. The paper rounds 1.664^2 / 2 to 1.384; a tiny direct term keeps that at the samples."""
        periods = time / _PERIOD
        push = 1.384 * periods + 1.664**2 / 2 * periods * (periods - 1)
        return np.array([x[0] + 1.664 * periods * x[1] + push * u[0], x[1] + 1.664 * periods * u[0]])

    def minimum_time(self, steps: Array) -> Array:
        """The bang-bang time at nominal gain, in whole samples and never under two, plus the dead time."""
        low, high = limit_rows(self.input_limits, 1)[0]
        if not low < 0 < high:
            return np.full(np.shape(steps), np.inf)
        samples = np.sqrt(2 * np.abs(steps) * (1 / high - 1 / low)) / self.parameters()[0]
        return np.maximum(2, np.ceil(samples)) * self.dt + self.delay
