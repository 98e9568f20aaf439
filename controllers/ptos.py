"""The proximate time-optimal servo of the disk industry."""

import math
from dataclasses import dataclass

import numpy as np

from fuzzyctl.design import Scales, SearchSpace
from fuzzyctl.loop import Array, CLaw, Controller, compiled, finite, limit_rows, positive


@dataclass(frozen=True)
class PTOS(Controller):
    """u = k2 (f(e) - v), a law derived by hand for a double integrator with a limited actuator.

    The speed per sample is v = y(k) - y(k-1) + c u(k-1). The wanted speed is f = k1 e for |e| <= `zone`,
    and sign(e) k1 (2 sqrt(zone |e|) - zone) beyond: the curve along which the plant can still brake.
    """

    k1: float
    k2: float
    c: float
    zone: float

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("k1", "k2", "c"):
            finite(name, getattr(self, name))
        positive("zone", self.zone)

    @property
    def n_states(self) -> int:
        return 3  # whether it has started, the last output and the last command

    def parameters(self) -> Array:
        return np.array([self.k1, self.k2, self.c, self.zone, *limit_rows(self.limits, 1)[0]])

    @staticmethod
    @compiled
    def kernel(p: Array, x: Array, ry: Array, u: Array) -> int:
        k1, k2, c, zone, low, high = p[0], p[1], p[2], p[3], p[4], p[5]
        e, y = ry[0] - ry[1], ry[1]
        speed = (y - x[1] if x[0] else 0.0) + c * x[2]
        wanted = k1 * (e if abs(e) <= zone else math.copysign(2.0 * math.sqrt(zone * abs(e)) - zone, e))
        u[0] = min(max(k2 * (wanted - speed), low), high)
        if math.isfinite(u[0]):
            x[0], x[1], x[2] = 1.0, y, u[0]
        return 0

    def to_c(self) -> CLaw:
        body = """
            const real e = r - y, size = MATH(fabs)(e);
            const real speed = (s->started != 0 ? y - s->y : 0) + C * s->u;
            const real wanted = K1 * (size <= ZONE ? e : MATH(copysign)(2 * MATH(sqrt)(ZONE * size) - ZONE, e));
            u = K2 * (wanted - speed);
            next.started = 1;
            next.y = y;
            next.u = least(most(u, LOW), HIGH);
        """
        return CLaw({"K1": self.k1, "K2": self.k2, "C": self.c, "ZONE": self.zone}, ("started", "y", "u"), body)

    @classmethod
    def search_space(cls, scales: Scales) -> SearchSpace:
        """k1, k2 and the zone by their logarithms, and the product c k2."""

        def build(theta: Array) -> Controller:
            k1, gain, zone = np.exp(theta[:3]).tolist()
            k2 = scales.sign * gain
            return cls(k1, k2, float(theta[3]) / (2 * k2), zone, dt=scales.dt, limits=scales.limits)

        starts = [
            [*np.log([0.5 * scales.dt / time, 0.6 * gain * time / scales.dt, scales.command / (0.3 * gain)]), 0.5]
            for time, gain in scales.horizons
        ]
        return SearchSpace(starts, build)
