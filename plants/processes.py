"""Nonlinear plants as differential equations in plain Python. Design compiles them by itself."""

import math
from dataclasses import dataclass

from fuzzyctl.loop import Array, Limits, ODEPlant, positive


@dataclass(frozen=True, kw_only=True)
class Tank(ODEPlant):
    """A conical tank that drains through a hole, fed by a pump that lags. Percent in, metres out.

    The cross-section grows with the level and the outflow with its root, so gain and speed vary widely.
    It starts at rest, half a metre full.
    """

    base_area: float = 0.05  # m^2
    flare: float = 0.4  # m^2 for each m^2 of level squared
    outflow: float = 0.004  # m^3/s at a level of 1 m
    pump: float = 1e-4  # m^3/s for each percent
    lag: float = 4.0  # s
    dt: float = 1.0
    input_limits: Limits = (0.0, 100.0)
    x0: tuple[float, ...] = (0.5, 40 * math.sqrt(0.5))
    u0: tuple[float, ...] = (40 * math.sqrt(0.5),)

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("base_area", "outflow", "pump", "lag"):
            positive(name, getattr(self, name))

    @property
    def n_states(self) -> int:
        return 2

    def derivative(self, x: Array, u: Array) -> list[float]:
        level, speed = x
        inflow = self.pump * speed - self.outflow * math.sqrt(max(level, 0.0))
        return [inflow / (self.base_area + self.flare * level**2), (u[0] - speed) / self.lag]

    def output(self, x: Array) -> float:
        return float(x[0])


@dataclass(frozen=True, kw_only=True)
class InvertedPendulum(ODEPlant):
    """A mass on a rod, driven by a torque at the pivot. Newton-metres in, radians from upright out."""

    mass: float = 0.5  # kg
    length: float = 0.4  # m
    friction: float = 0.01  # N m s
    dt: float = 0.01
    input_limits: Limits = (-3.0, 3.0)

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("mass", "length"):
            positive(name, getattr(self, name))

    @property
    def n_states(self) -> int:
        return 2

    def derivative(self, x: Array, u: Array) -> list[float]:
        torque = u[0] + self.mass * 9.81 * self.length * math.sin(x[0]) - self.friction * x[1]
        return [x[1], torque / (self.mass * self.length**2)]

    def output(self, x: Array) -> float:
        return float(x[0])
