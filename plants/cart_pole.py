"""A pole balanced on a cart."""

import math
from dataclasses import dataclass

import numpy as np

from fuzzyctl.loop import Array, Limits, ODEPlant, non_negative, positive

_GRAVITY = 9.81  # m/s^2


@dataclass(frozen=True, kw_only=True)
class CartPole(ODEPlant):
    """Newtons on the cart in; its position in metres, and the pole's angle from upright in radians, out.

    The angle is positive where the pole leans towards a rising position. No speed is measured. The defaults are those
    of the University of Michigan's Control Tutorials.
    """

    cart_mass: float = 0.5  # kg
    pole_mass: float = 0.2  # kg
    friction: float = 0.1  # N s/m, on the cart
    length: float = 0.3  # m, from the pivot to the pole's centre of mass
    inertia: float = 0.006  # kg m^2, about that centre
    dt: float = 0.02
    input_limits: Limits = (-10.0, 10.0)
    input_names: tuple[str, ...] = ("force",)
    output_names: tuple[str, ...] = ("position", "angle")

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("cart_mass", "pole_mass", "length"):
            positive(name, getattr(self, name))
        for name in ("friction", "inertia"):
            non_negative(name, getattr(self, name))

    @property
    def n_states(self) -> int:
        return 4

    @property
    def n_outputs(self) -> int:
        return 2

    def derivative(self, x: Array, u: Array) -> list[float]:
        _, angle, speed, turning = x
        moment = self.pole_mass * self.length
        mass = self.cart_mass + self.pole_mass
        inertia = self.inertia + moment * self.length
        coupling = moment * math.cos(angle)
        force = u[0] - self.friction * speed + moment * turning**2 * math.sin(angle)
        torque = moment * _GRAVITY * math.sin(angle)
        share = 1 / (mass * inertia - coupling**2)
        return [
            speed,
            turning,
            (inertia * force - coupling * torque) * share,
            (mass * torque - coupling * force) * share,
        ]

    def output(self, x: Array) -> Array:
        return x[:2]

    def drawing(self, y: Array) -> list[Array]:
        position, angle = y
        cart = self.length * np.array([(-0.4, 0.0), (0.4, 0.0), (0.4, -0.3), (-0.4, -0.3), (-0.4, 0.0)])
        pole = 2 * self.length * np.array([(0.0, 0.0), (math.sin(angle), math.cos(angle))])
        return [line + np.array([position, 0.0]) for line in (cart, pole)]
