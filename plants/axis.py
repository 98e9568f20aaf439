"""A ball-screw axis with friction that sticks."""

from dataclasses import dataclass

from fuzzyctl.loop import Array, Limits, Plant, non_negative, positive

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

    def step(self, x: Array, u: Array) -> list[float]:
        (position, speed), h = x, self.dt / _SUBSTEPS
        braking = h * _MM_PER_M * self.coulomb / self.mass  # the most speed that friction takes away in a substep
        for _ in range(_SUBSTEPS):
            free = speed * (1 - h * self.viscous / self.mass) + u[0] * (h * _MM_PER_M * self.drive / self.mass)
            following = free - min(max(free, -braking), braking)
            position, speed = position + (speed + following) * (h / 2), following
        return [position, speed]

    def output(self, x: Array) -> float:
        return float(x[0])
