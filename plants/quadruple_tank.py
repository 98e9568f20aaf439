"""Johansson's quadruple tank (IEEE Transactions on Control Systems Technology 8, 2000)."""

import math
from dataclasses import dataclass

import numpy as np

from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.loop import Array, Limits, ODEPlant, positive

_GRAVITY = 981.0  # cm/s^2
_N_TANKS = 4


@dataclass(frozen=True, kw_only=True)
class QuadrupleTank(ODEPlant):
    """Two pumps' voltages in; the voltages of the level sensors on the two lower tanks out.

    Each pump sends its `splits` share to its own lower tank, and the rest to the upper tank that drains into the other
    one. If the two shares sum to less than 1, the plant has a zero in the right half-plane. It starts at rest
    under `u0`.
    """

    areas: tuple[float, ...] = (28.0, 32.0, 28.0, 32.0)  # cm^2: the lower tanks, and then those above them
    outlets: tuple[float, ...] = (0.071, 0.057, 0.071, 0.057)  # cm^2
    pumps: tuple[float, float] = (3.33, 3.35)  # cm^3/s for each volt
    splits: tuple[float, float] = (0.70, 0.60)
    sensor: float = 0.5  # V/cm
    dt: float = 2.0
    input_limits: Limits = (0.0, 10.0)
    u0: tuple[float, ...] = (3.0, 3.0)
    input_names: tuple[str, ...] = ("pump1", "pump2")
    output_names: tuple[str, ...] = ("level1", "level2")

    def __post_init__(self) -> None:
        super().__post_init__()
        if len(self.areas) != _N_TANKS or len(self.outlets) != _N_TANKS or not all(0 < s < 1 for s in self.splits):
            raise FuzzyctlError("give four areas, four outlets, and two splits between 0 and 1.")
        for value in (*self.areas, *self.outlets, *self.pumps, self.sensor):
            positive("each of areas, outlets, pumps and sensor", value)

    @property
    def n_states(self) -> int:
        return _N_TANKS

    @property
    def n_inputs(self) -> int:
        return 2

    @property
    def n_outputs(self) -> int:
        return 2

    def _pumped(self, u: Array) -> list[float]:
        first = self.pumps[0] * u[0]
        second = self.pumps[1] * u[1]
        return [
            self.splits[0] * first,
            self.splits[1] * second,
            (1 - self.splits[1]) * second,
            (1 - self.splits[0]) * first,
        ]

    def initial_state(self) -> Array:
        start = super().initial_state()
        if not self.x0:
            flows = np.array(self._pumped(self.rest_input()))
            flows[:2] += flows[2:]
            start[:_N_TANKS] = (flows / self.outlets) ** 2 / (2 * _GRAVITY)
        return start

    def derivative(self, x: Array, u: Array) -> list[float]:
        drained = [outlet * math.sqrt(2 * _GRAVITY * max(x[i], 0.0)) for i, outlet in enumerate(self.outlets)]
        from_above = [*drained[2:], 0.0, 0.0]
        flows = zip(self._pumped(u), from_above, drained, self.areas, strict=True)
        return [(pumped + above - out) / area for pumped, above, out, area in flows]

    def output(self, x: Array) -> Array:
        return self.sensor * x[:2]
