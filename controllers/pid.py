"""PID with a filtered derivative, set-point weights and anti-windup."""

import math
from dataclasses import dataclass

import numpy as np

from fuzzyctl.design import Scales, SearchSpace
from fuzzyctl.loop import Array, CLaw, Controller, compiled, finite, limit_rows, non_negative


@dataclass(frozen=True)
class PID(Controller):
    """u = bias + kp (b r - y) + ki integral of (r - y) + kd s / (tf s + 1) (c r - y).

    The integral and the derivative use backward differences: s = (1 - 1/z) / dt. Before the first sample
    the loop is taken to have been at rest with r = y. Against windup, the integral stops where the command
    reaches its limit.

    Parameters
    ----------
    kp, ki, kd : gains, with ki per second and kd in seconds; all negative for a reverse-acting plant
    tf : time constant of the derivative's filter, in seconds
    b, c : set-point weights of the proportional and derivative terms
    bias, origin : the command and the output at the operating point, from which r and y are measured
    """

    kp: float
    ki: float = 0.0
    kd: float = 0.0
    tf: float = 0.0
    b: float = 1.0
    c: float = 0.0
    bias: float = 0.0
    origin: float = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("kp", "ki", "kd", "b", "c", "bias", "origin"):
            finite(name, getattr(self, name))
        non_negative("tf", self.tf)

    @property
    def n_states(self) -> int:
        return 4  # whether it has started, the integral, the derivative term, and its last input

    def safe_command(self) -> Array:
        return np.array([self.bias])

    def parameters(self) -> Array:
        lag = self.tf + self.dt
        low, high = limit_rows(self.limits, 1)[0]
        gains = self.kp, self.ki * self.dt, self.kd / lag, self.tf / lag
        return np.array([*gains, self.b, self.c, low, high, self.bias, self.origin])

    @staticmethod
    @compiled
    def kernel(p: Array, x: Array, ry: Array, u: Array) -> int:
        kp, ki_dt, slope, pole, b, c, low, high = p[0], p[1], p[2], p[3], p[4], p[5], p[6], p[7]
        r, y = ry[0] - p[9], ry[1] - p[9]
        previous = x[3] if x[0] else c * y - y
        derivative = pole * x[2] + slope * (c * r - y - previous)
        rest = p[8] + kp * (b * r - y) + derivative
        integral = min(max(x[1] + ki_dt * (r - y), min(x[1], low - rest)), max(x[1], high - rest))
        u[0] = rest + integral
        if math.isfinite(u[0]):
            x[0], x[1], x[2], x[3] = 1.0, integral, derivative, c * r - y
        return 0

    def to_c(self) -> CLaw:
        names = ("KP", "KI_DT", "SLOPE", "POLE", "B", "C")
        constants = dict(zip(names, self.parameters().tolist(), strict=False)) | {
            "BIAS": self.bias,
            "ORIGIN": self.origin,
        }
        body = """
            const real target = r - ORIGIN, output = y - ORIGIN;
            const real previous = s->started != 0 ? s->last : C * output - output;
            const real derivative = POLE * s->derivative + SLOPE * (C * target - output - previous);
            const real rest = BIAS + KP * (B * target - output) + derivative;
            /* The integral stops where the command reaches a limit. */
            next.integral = most(s->integral + KI_DT * (target - output), least(s->integral, LOW - rest));
            next.integral = least(next.integral, most(s->integral, HIGH - rest));
            next.started = 1;
            next.derivative = derivative;
            next.last = C * target - output;
            u = rest + next.integral;
        """
        return CLaw(constants, ("started", "integral", "derivative", "last"), body)

    @classmethod
    def search_space(cls, scales: Scales) -> SearchSpace:
        """All six settings: gain, integral time, derivative time and filter by their logarithms."""

        def build(theta: Array) -> Controller:
            gain, ti, td, tf = np.exp(theta[:4]).tolist()
            kp, (b, c) = scales.sign * gain, np.clip(theta[4:] / 2, 0.0, 1.0).tolist()
            return cls(kp, kp / ti, kp * td, tf * td, b, c, **scales.setting())

        starts = [
            [*np.log([0.3 * gain, ti * time, td * time, 0.1]), 2.0, 0.0]
            for time, gain in scales.horizons
            for ti, td in ((2.0, 0.2), (10.0, 1.0), (1e4, 1.0))
        ]
        return SearchSpace(starts, build)
