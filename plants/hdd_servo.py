"""The rigid hard-disk head servo of Kowalski et al., section 4.2."""

from dataclasses import dataclass

import numpy as np

from fuzzyctl.loop import Array, Limits, Plant, compiled, limit_rows
from fuzzyctl.loop.kernels import Flow

_PERIOD = 0.25e-3


def _flow(p: Array, x: Array, u: Array, y: Array) -> int:
    """For p[0] seconds. The paper rounds 1.664^2 / 2 to 1.384; a tiny direct term keeps that at the samples."""
    periods = p[0] / _PERIOD
    push = 1.384 * periods + 1.664**2 / 2 * periods * (periods - 1)
    x[0] += 1.664 * periods * x[1] + push * u[0]
    x[1] += 1.664 * periods * u[0]
    y[0] = x[0]
    return 0


_COMPILED_FLOW = compiled(_flow)


def _after(x: Array, u: Array, time: float) -> Array:
    state = np.array(x, dtype=np.float64)
    _flow(np.array([time]), state, u, np.empty(1))
    return state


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
        """What the speed and the input add to the position in a sample."""
        of_speed = _after(np.array([0.0, 1.0]), np.zeros(1), self.dt)[0]
        of_input = _after(np.zeros(2), np.ones(1), self.dt)[0]
        return np.array([of_speed, of_input])

    @staticmethod
    @compiled
    def kernel(p: Array, x: Array, u: Array, y: Array) -> int:
        x[0] += p[0] * x[1] + p[1] * u[0]
        x[1] += p[0] * u[0]
        y[0] = x[0]
        return 0

    is_continuous = True

    def state_after(self, x: Array, u: Array, time: float) -> Array:
        return _after(x, u, time)

    def _compiled_flow(self) -> Flow:
        return Flow(_COMPILED_FLOW, np.zeros(1))

    def minimum_time(self, steps: Array) -> Array:
        """The bang-bang time at nominal gain, in whole samples and never under two, plus the dead time."""
        low, high = limit_rows(self.input_limits, 1)[0]
        if not low < 0 < high:
            return np.full(np.shape(steps), np.inf)
        samples = np.sqrt(2 * np.abs(steps) * (1 / high - 1 / low)) / self.parameters()[0]
        return np.maximum(2, np.ceil(samples)) * self.dt + self.delay
