"""A cart with air drag, a PD controller that can be tuned, and a scenario for both."""

from dataclasses import dataclass
from pathlib import Path

import fuzzyctl as fz
from fuzzyctl.design import Log, Parameters, SearchSpace
from fuzzyctl.loop import Law

SCENARIO = Path(__file__).with_name("cart.toml")


@dataclass(frozen=True)
class Cart(fz.ODEPlant):
    mass: float = 2.0
    drag: float = 0.5
    n_states = 2

    def derivative(self, x, u):
        return [x[1], (u[0] - self.drag * x[1] * abs(x[1])) / self.mass]

    def output(self, x):
        return x[0]


@dataclass(frozen=True)
class PD(Law):
    kp: float
    kd: float

    def constants(self):
        return {"KP": self.kp, "KD": self.kd / self.dt}

    def equations(self, tick):
        (r,), (y,) = tick.r, tick.y
        change = tick.keep("y", y) - tick.recall("y", start=y)
        return [tick.k.KP * (r - y) - tick.k.KD * change]

    @classmethod
    def search_space(cls, scales):
        starts = [{"kp": gain, "kd": gain * time} for time, gain in scales.horizons]
        return SearchSpace.over(cls(1.0, 1.0, dt=scales.dt), Parameters(kp=Log(), kd=Log()), vars, starts)
