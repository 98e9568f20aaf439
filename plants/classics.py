"""The standard nonlinear plants of the identification literature. Each also runs in closed loop.

The output is read before the input acts, so a paper's y(k) = f(...) + u(k) is y(k+1) = f(...) + u(k) here.
"""

import math
from dataclasses import dataclass, field

import numpy as np

from fuzzyctl.errors import FuzzyctlError, unknown
from fuzzyctl.loop import Array, Plant, compiled, finite, positive

_VARIANTS = ("A", "B", "C")


@dataclass(frozen=True)
class Narendra(Plant):
    """After Narendra and Parthasarathy (1990). With y1, y2, y3 the last outputs and u1 the last input, the next is

    A: y1 y2 (y1 + 2.5) / (1 + y1^2 + y2^2) + u
    B: y1 (y2 + 2) (y1 + 2.5) / (8.5 + y1^2 + y2^2) + u
    C: (y1 y2 y3 u1 (y3 - 1) + u) / (1 + y2^2 + y3^2)
    """

    variant: str = "A"
    dt: float = field(default=1.0, kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.variant not in _VARIANTS:
            raise unknown("variant", self.variant, _VARIANTS)

    @property
    def n_states(self) -> int:
        return 4

    def output(self, x: Array) -> float:
        return float(x[0])

    def parameters(self) -> Array:
        return np.array([float(_VARIANTS.index(self.variant))])

    @staticmethod
    @compiled
    def kernel(p: Array, x: Array, u: Array, y: Array) -> int:
        y1 = x[0]
        y2 = x[1]
        y3 = x[2]
        u1 = x[3]
        if p[0] == 0:
            y[0] = y1 * y2 * (y1 + 2.5) / (1 + y1 * y1 + y2 * y2) + u[0]
        elif p[0] == 1:
            y[0] = y1 * (y2 + 2) * (y1 + 2.5) / (8.5 + y1 * y1 + y2 * y2) + u[0]
        else:
            y[0] = (y1 * y2 * y3 * u1 * (y3 - 1) + u[0]) / (1 + y2 * y2 + y3 * y3)
        x[0] = y[0]
        x[1] = y1
        x[2] = y2
        x[3] = u[0]
        return 0


@dataclass(frozen=True, kw_only=True)
class JuangLin(Plant):
    """y(k+1) = y(k) / (1 + y(k)^2) + g u(k)^3 + f, after Juang and Lin (1998).

    Normally g = 1 and f = 0. For the samples with `start` < k <= `stop` they are `gain` and `jump`, so that
    `JuangLin(jump=1.0)` is the usual time-varying form.
    """

    jump: float = 0.0
    gain: float = 1.0
    start: float = 1000
    stop: float = 2000
    dt: float = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("jump", "gain", "start"):
            finite(name, getattr(self, name))
        if not self.stop >= self.start:
            raise FuzzyctlError(f"stop ({self.stop}) must not come before start ({self.start}).")

    @property
    def n_states(self) -> int:
        return 2  # the output, and k

    def output(self, x: Array) -> float:
        return float(x[0])

    def parameters(self) -> Array:
        return np.array([self.jump, self.gain, self.start, self.stop], dtype=np.float64)

    @staticmethod
    @compiled
    def kernel(p: Array, x: Array, u: Array, y: Array) -> int:
        jump, gain = (p[0], p[1]) if p[2] < x[1] <= p[3] else (0.0, 1.0)
        y[0] = x[0] = x[0] / (1 + x[0] * x[0]) + gain * u[0] ** 3 + jump
        x[1] += 1
        return 0


@dataclass(frozen=True, kw_only=True)
class MackeyGlass(Plant):
    """dx/dt = 0.2 x(t - tau) / (1 + x(t - tau)^10) - 0.1 x + u, from x(0) = `initial` and x = 0 before.

    Runge-Kutta steps of 0.1 hold the delayed value at the end of each step, and the history starts after
    t = 0. That is the scheme which gives the well-known series mgdata.dat to all of its six decimals.
    """

    tau: float = 17.0
    initial: float = 1.2
    dt: float = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        finite("initial", self.initial)
        for name in ("tau", "dt"):
            tenths = 10 * positive(name, getattr(self, name))
            if not math.isclose(tenths, round(tenths)) or tenths > 1e6:
                raise FuzzyctlError(f"{name} must be a multiple of 0.1, up to 100,000; not {getattr(self, name)!r}.")

    @property
    def n_states(self) -> int:
        return 2 + round(10 * self.tau)  # x, the place in the history, and the history

    def initial_state(self) -> Array:
        return super().initial_state() if self.x0 else np.append(self.initial, np.zeros(self.n_states - 1))

    def output(self, x: Array) -> float:
        return float(x[0])

    def parameters(self) -> Array:
        return np.array([float(round(10 * self.dt))])

    @staticmethod
    @compiled
    def kernel(p: Array, x: Array, u: Array, y: Array) -> int:
        history = x[2:]
        for _ in range(int(p[0])):
            at = int(x[1]) % history.size
            drive = 0.2 * history[at] / (1 + history[at] ** 10) + u[0]
            k1 = drive - 0.1 * x[0]
            k2 = drive - 0.1 * (x[0] + 0.05 * k1)
            k3 = drive - 0.1 * (x[0] + 0.05 * k2)
            k4 = drive - 0.1 * (x[0] + 0.1 * k3)
            x[0] += 0.1 / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
            history[at] = x[0]
            x[1] = at + 1
        y[0] = x[0]
        return 0
