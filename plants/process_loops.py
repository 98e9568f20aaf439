"""Process loops whose gain changes widely over their range."""

import math
from dataclasses import dataclass

import numpy as np

from fuzzyctl.loop import Array, Limits, ODEPlant, Plant, compiled, positive

_NEUTRAL = 1e-7  # mol/L. It is the unit of the charge balance, whose fourth powers then fit single precision.
# Dissociation constants in that unit, in which water's is 1.
_CARBONIC = 10**-6.35 / _NEUTRAL
_BICARBONATE = 10**-10.25 / _NEUTRAL
_BISECTIONS = 8
_NEWTON_STEPS = 4


@dataclass(frozen=True, kw_only=True)
class ConicalTank(ODEPlant):
    """A cone that stands on its tip and drains through a hole, with dead time in its feed. m^3/s in, metres out.

    Its radius is half the level, so it answers 25 times as fast at 0.3 m as at 1.5 m. It starts at rest at 1 m.
    """

    outflow: float = 0.01  # m^3/s at a level of 1 m
    dt: float = 1.0
    delay: float = 3.0
    input_limits: Limits = (0.0, 0.02)
    x0: tuple[float, ...] = (1.0,)
    u0: tuple[float, ...] = (0.01,)
    output_names: tuple[str, ...] = ("level",)

    def __post_init__(self) -> None:
        super().__post_init__()
        positive("outflow", self.outflow)

    @property
    def n_states(self) -> int:
        return 1

    def derivative(self, x: Array, u: Array) -> list[float]:
        area = math.pi / 4 * max(x[0], 0.05) ** 2  # The very tip is a pipe, so that an empty tank has a finite rate.
        return [(u[0] - self.outflow * math.sqrt(max(x[0], 0.0))) / area]

    def output(self, x: Array) -> float:
        return float(x[0])


@compiled
def _ph(acid: float, buffer: float) -> float:
    """By a fixed number of steps and no branch, which design can record: bisection of the logarithm, then Newton's.

    Without its denominators, the balance of charge is a quartic in the concentration of hydrogen ions, h. It is
    positive above its one positive root.
    """
    acid /= _NEUTRAL
    buffer /= _NEUTRAL
    both = _CARBONIC * _BICARBONATE
    cubic = _CARBONIC - acid
    square = both - 1 - _CARBONIC * (acid + buffer)
    linear = -_CARBONIC - both * (acid + 2 * buffer)
    h = 1.0
    factor = 10**3.5  # which reaches from pH 0 to 14
    for _ in range(_BISECTIONS):
        balance = (((h + cubic) * h + square) * h + linear) * h - both
        h *= 0.5 * (factor + 1 / factor) - math.copysign(0.5 * (factor - 1 / factor), balance)
        factor = math.sqrt(factor)
    for _ in range(_NEWTON_STEPS):
        balance = (((h + cubic) * h + square) * h + linear) * h - both
        slope = ((4 * h + 3 * cubic) * h + 2 * square) * h + linear
        h = max(h - balance / slope, 0.5 * h)
    return -math.log(h * _NEUTRAL) / math.log(10)


@dataclass(frozen=True, kw_only=True)
class Neutralisation(Plant):
    """The pH process of Henson and Seborg (1994): acid, buffer and base mix in a tank. mL/s of base in, pH out.

    The states are the two reaction invariants. It starts at rest near pH 7.
    """

    volume: float = 2900.0  # mL
    acid_flow: float = 16.6  # mL/s
    buffer_flow: float = 0.55
    dt: float = 5.0
    delay: float = 10.0
    input_limits: Limits = (0.0, 30.0)
    u0: tuple[float, ...] = (15.6,)
    output_names: tuple[str, ...] = ("pH",)

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("volume", "acid_flow", "buffer_flow"):
            positive(name, getattr(self, name))

    @property
    def n_states(self) -> int:
        return 2

    def _mixture(self, base_flow: float) -> tuple[float, list[float]]:
        """The whole flow, and the invariants of the three streams together."""
        flow = self.acid_flow + self.buffer_flow + base_flow
        acid = 3e-3 * self.acid_flow - 3e-2 * self.buffer_flow - 3.05e-3 * base_flow
        return flow, [acid / flow, (3e-2 * self.buffer_flow + 5e-5 * base_flow) / flow]

    def initial_state(self) -> Array:
        return super().initial_state() if self.x0 else np.array(self._mixture(self.u0[0])[1])

    def step(self, x: Array, u: Array) -> list[float]:
        flow, (acid, buffer) = self._mixture(max(u[0], 0.0))
        kept = math.exp(-flow * self.dt / self.volume)
        return [acid + kept * (x[0] - acid), buffer + kept * (x[1] - buffer)]

    def output(self, x: Array) -> float:
        return _ph(x[0], x[1])
