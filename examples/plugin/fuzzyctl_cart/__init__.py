"""A cart with air drag, a PD controller that can be tuned, and a scenario for both."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

import fuzzyctl as fz
from fuzzyctl.design import SearchSpace
from fuzzyctl.loop import compiled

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
class PD(fz.Controller):
    kp: float
    kd: float
    n_states = 1

    def parameters(self):
        return np.array([self.kp, self.kd / self.dt])

    @staticmethod
    @compiled
    def kernel(p, x, ry, u):
        u[0] = p[0] * (ry[0] - ry[1]) - p[1] * (ry[1] - x[0])
        x[0] = ry[1]
        return 0

    @classmethod
    def search_space(cls, scales):
        starts = [np.log([gain, gain * time]) for time, gain in scales.horizons]
        return SearchSpace(starts, lambda theta: cls(*np.exp(theta).tolist(), dt=scales.dt, limits=scales.limits))
