"""A ball-screw axis with friction that sticks."""

from dataclasses import dataclass

import numpy as np

from fuzzyctl.loop import Array, Limits, Plant, compiled, non_negative, positive

_SUBSTEPS = 4
_MM_PER_M = 1000.0


@dataclass(frozen=True, kw_only=True)
class Axis(Plant):
    """The positioning axis of the EMPS benchmark (Janot, Gautier and Brunot, 2019). Volts in, millimetres out.

    The states are the position and the speed. It stays put until the drive overcomes the Coulomb friction.
    """

    mass: float = 95.1  # kg
    viscous: float = 203.5  # N s/m
    coulomb: float = 20.4  # N
    drive: float = 35.15  # N/V
    dt: float = 0.002
    input_limits: Limits = (-10.0, 10.0)
    output_names: tuple[str, ...] = ("position",)

    def __post_init__(self) -> None:
        super().__post_init__()
        positive("mass", self.mass)
        for name in ("viscous", "coulomb"):
            non_negative(name, getattr(self, name))

    @property
    def n_states(self) -> int:
        return 2

    def parameters(self) -> Array:
        """For one substep: its length, and the speed that is kept, that a volt gives, and that friction can take."""
        h = self.dt / _SUBSTEPS
        per_newton = h * _MM_PER_M / self.mass
        return np.array([h, 1 - h * self.viscous / self.mass, per_newton * self.drive, per_newton * self.coulomb])

    @staticmethod
    @compiled
    def kernel(p: Array, x: Array, u: Array, y: Array) -> int:
        h = p[0]
        kept = p[1]
        per_volt = p[2]
        braking = p[3]
        position = x[0]
        speed = x[1]
        for _ in range(_SUBSTEPS):
            free = kept * speed + per_volt * u[0]
            following = free - min(max(free, -braking), braking)
            position = position + (speed + following) * (h / 2)
            speed = following
        x[0] = position
        x[1] = speed
        y[0] = position
        return 0

    def output(self, x: Array) -> float:
        return float(x[0])
