"""`tune` on a plant whose valve is a look-up table, against the same with `math.sin`."""

from common import one_core

one_core()

import math
import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.interpolate import CubicSpline

import fuzzyctl as fz
from fuzzyctl.controllers import PID


@dataclass(frozen=True)
class Process(fz.ODEPlant):
    valve: Callable[[float], float] = math.sin

    n_states = 2

    def derivative(self, x, u):
        return [self.valve(u[0]) - x[0], (x[0] - self.valve(x[1])) / 3]

    def output(self, x):
        return x[1]


def valves(n_points: int) -> dict[str, Callable[[float], float]]:
    x = np.linspace(-1.5, 1.5, n_points)
    y = np.sin(x)

    def by_hand(u: float) -> float:
        i = min(max(np.searchsorted(x, u) - 1, 0), n_points - 2)
        return y[i] + (y[i + 1] - y[i]) * (u - x[i]) / (x[i + 1] - x[i])

    return {"np.interp": lambda u: np.interp(u, x, y), "np.searchsorted": by_hand, "CubicSpline": CubicSpline(x, y)}


def seconds(valve: Callable[[float], float]) -> float:
    began = time.process_time()
    fz.tune(Process(valve, dt=0.2, input_limits=(-1.2, 1.2)), PID, fz.Task(steps=(0.1, 0.6), duration=20))
    return time.process_time() - began


reference = min(seconds(math.sin) for _ in range(2))
print(f"math.sin: {reference:.1f} s")
for n_points in (11, 101):
    for name, valve in valves(n_points).items():
        print(f"{name}, {n_points} points: {seconds(valve) / reference:.1f} times as long", flush=True)
