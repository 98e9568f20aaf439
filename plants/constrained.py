"""Plants that a linear law cannot bring to rest well: a pendulum that hangs down, and a converter at its limit."""

import math
from dataclasses import dataclass

import numpy as np

from fuzzyctl.loop import Array, Limits, ODEPlant, PerChannel, Plant, positive


@dataclass(frozen=True, kw_only=True)
class SwingUp(Plant):
    """Gymnasium's Pendulum-v1. Torque in; the angle from upright in radians, and its speed, out.

    The motor is too weak to lift it, so it must swing.
    """

    gravity: float = 10.0  # m/s^2
    mass: float = 1.0  # kg
    length: float = 1.0  # m
    top_speed: float = 8.0  # rad/s
    dt: float = 0.05
    input_limits: Limits = (-2.0, 2.0)
    wrap: PerChannel = (math.tau, 0.0)
    input_names: tuple[str, ...] = ("torque",)
    output_names: tuple[str, ...] = ("angle", "speed")
    state_names: tuple[str, ...] = ("angle", "speed")

    n_states = 2
    n_outputs = 2

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("mass", "length", "top_speed"):
            positive(name, getattr(self, name))

    def step(self, x: Array, u: Array) -> Array:
        angle, speed = x
        acceleration = 1.5 * self.gravity / self.length * math.sin(angle) + 3 / (self.mass * self.length**2) * u[0]
        speed = min(max(speed + self.dt * acceleration, -self.top_speed), self.top_speed)
        return np.array([angle + self.dt * speed, speed])

    def output(self, x: Array) -> Array:
        return x

    def drawing(self, y: Array) -> list[Array]:
        angle, _ = y
        return [self.length * np.array([(0.0, 0.0), (math.sin(angle), math.cos(angle))])]


@dataclass(frozen=True, kw_only=True)
class Boost(ODEPlant):
    """A step-up converter, averaged over its switching. Duty in; volts and the inductor's amperes out.

    It starts at rest at 24 V.
    """

    vin: float = 12.0  # V
    R: float = 30.0  # ohm, of the load
    L: float = 500e-6  # H
    C: float = 220e-6  # F
    winding: float = 0.05  # ohm
    dt: float = 50e-6
    input_limits: Limits = (0.0, 0.9)
    x0: tuple[float, ...] = (24.0, 1.6108113)
    u0: tuple[float, ...] = (0.5033559,)
    input_names: tuple[str, ...] = ("duty",)
    output_names: tuple[str, ...] = ("voltage", "current")
    state_names: tuple[str, ...] = ("voltage", "current")

    n_states = 2
    n_outputs = 2

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("R", "L", "C"):
            positive(name, getattr(self, name))

    def derivative(self, x: Array, u: Array) -> list[float]:
        voltage, current = x
        off = 1 - u[0]
        across_inductor = self.vin - self.winding * current - off * voltage
        return [(off * current - voltage * (1 / self.R)) * (1 / self.C), across_inductor * (1 / self.L)]

    def output(self, x: Array) -> Array:
        return x
