"""Plants that are upset by a supply, a feed, a road or the weather. Each of those is an ordinary field."""

import math
from dataclasses import dataclass

from fuzzyctl.loop import Array, Limits, ODEPlant, PerChannel, positive

_KELVIN = 273.0


@dataclass(frozen=True, kw_only=True)
class Buck(ODEPlant):
    """A step-down converter, averaged over its switching, with a sample of delay. Duty in, volts out.

    It starts at rest at 12 V.
    """

    vin: float = 24.0  # V
    R: float = 5.0  # ohm, of the load
    L: float = 100e-6  # H
    C: float = 220e-6  # F
    winding: float = 0.05  # ohm
    dt: float = 20e-6
    delay: float = 20e-6
    input_limits: Limits = (0.0, 1.0)
    x0: tuple[float, ...] = (2.4, 12.0)
    u0: tuple[float, ...] = (0.505,)
    state_names: tuple[str, ...] = ("current", "voltage")

    n_states = 2

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("R", "L", "C"):
            positive(name, getattr(self, name))

    def derivative(self, x: Array, u: Array) -> list[float]:
        current, voltage = x
        across_inductor = self.vin * u[0] - self.winding * current - voltage
        return [across_inductor * (1 / self.L), (current - voltage * (1 / self.R)) * (1 / self.C)]

    def output(self, x: Array) -> float:
        return float(x[1])


@dataclass(frozen=True, kw_only=True)
class CSTR(ODEPlant):
    """The exothermic stirred-tank reactor of Henson and Seborg, with time in minutes. Coolant in, reactor out, in K.

    It starts near its rest at 350 K, where it is unstable.
    """

    Tf: float = 350.0  # K, of the feed
    UA: float = 5e4  # J / (min K), to the coolant
    dt: float = 0.02
    input_limits: Limits = (250.0, 350.0)
    x0: tuple[float, ...] = (0.5, 350.0)
    u0: tuple[float, ...] = (300.0,)
    state_names: tuple[str, ...] = ("concentration", "temperature")

    n_states = 2

    def derivative(self, x: Array, u: Array) -> list[float]:
        concentration, temperature = x
        reaction = 7.2e10 * math.exp(-8750 / temperature) * concentration
        cooling = self.UA / 23_900 * (temperature - u[0])
        return [1 - concentration - reaction, self.Tf - temperature + 5e4 / 239 * reaction - cooling]

    def output(self, x: Array) -> float:
        return float(x[1])


@dataclass(frozen=True, kw_only=True)
class Lane(ODEPlant):
    """A car as a bicycle with linear tyres, beside the middle of its lane. Steering in radians in, metres out.

    The output is the offset of a point some way ahead.
    """

    speed: float = 20.0  # m/s
    curvature: float = 0.0  # 1/m, of the road
    mass: float = 1573.0  # kg
    inertia: float = 2873.0  # kg m^2
    front: float = 1.1  # m, from the centre of mass to that axle
    rear: float = 1.58
    stiffness: float = 1.6e5  # N/rad, of each axle's tyres
    look_ahead: float = 2.0  # m
    dt: float = 0.02
    delay: float = 0.06
    input_limits: Limits = (-0.3, 0.3)
    rate_limits: Limits = (-0.4, 0.4)
    state_names: tuple[str, ...] = ("offset", "heading", "side_speed", "yaw_rate")

    n_states = 4

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("speed", "mass", "inertia"):
            positive(name, getattr(self, name))

    def derivative(self, x: Array, u: Array) -> list[float]:
        _, heading, side_speed, yaw_rate = x
        per_speed = 1 / self.speed
        front_force = self.stiffness * (u[0] - (side_speed + self.front * yaw_rate) * per_speed)
        rear_force = self.stiffness * (self.rear * yaw_rate - side_speed) * per_speed
        return [
            side_speed + self.speed * heading,
            yaw_rate - self.speed * self.curvature,
            (front_force + rear_force) * (1 / self.mass) - self.speed * yaw_rate,
            (self.front * front_force - self.rear * rear_force) * (1 / self.inertia),
        ]

    def output(self, x: Array) -> float:
        return float(x[0] + self.look_ahead * x[1])


@dataclass(frozen=True, kw_only=True)
class Oven(ODEPlant):
    """An element of 2.5 kW in a chamber that loses heat by conduction and radiation. Percent in, degrees Celsius out.

    It cannot cool. It starts cold, at 20 degrees.
    """

    ambient: float = 20.0  # degrees Celsius
    dt: float = 5.0
    delay: float = 15.0
    input_limits: Limits = (0.0, 100.0)
    x0: tuple[float, ...] = (20.0, 20.0)
    resolution: PerChannel = 0.25
    state_names: tuple[str, ...] = ("element", "chamber")

    n_states = 2

    def derivative(self, x: Array, u: Array) -> list[float]:
        element, chamber = x
        heating = 20 * (element - chamber)
        loss = 3 * (chamber - self.ambient) + 6e-9 * ((chamber + _KELVIN) ** 4 - (self.ambient + _KELVIN) ** 4)
        return [(25 * u[0] - heating) / 800, (heating - loss) / 4000]

    def output(self, x: Array) -> float:
        return float(x[1])
