"""The voice-coil motor of the IEEJ hard-disk benchmark, version 2 (M. Hirata and T. Hara, 2007)."""

from dataclasses import dataclass, field

import numpy as np

from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.loop import Array, Limits, LinearPlant, limit_rows

_GAIN = 1.0 / (1e-3 * 2.54e-7)  # tracks/s^2 for each ampere: force constant / (mass * track pitch)

# For each resonance: Hz, damping and residue; then in percent its rise and fall in frequency and its change of residue.
_MODES = np.array(
    [
        [3000, 0.01, -0.01, 1.0, -2, -200],
        [4100, 0.03, -1.0, 2.5, -5, 20],
        [5000, 0.01, 0.3, 0.5, -2, -200],
        [7000, 0.01, -1.0, 0.5, -2, 0],
        [12300, 0.005, 1.0, 0.5, -2, 0],
        [16400, 0.005, -1.0, 0.5, -2, 0],
    ]
)


@dataclass(frozen=True, kw_only=True)
class HDDResonant(LinearPlant):
    """A double integrator with six resonances and a delay of 10 us, sampled at 26.4 kHz. Amperes in, tracks out.

    The benchmark's 18 variants are the combinations of `frequency` and `damping` in (-1, 0, 1) with `residue` in
    (0, 1); other values lie between them. It has no current limit; that of 0.1 A is our choice.
    """

    frequency: float = 0.0
    damping: float = 0.0
    residue: float = 0.0
    dt: float = 1 / 26400
    delay: float = 10e-6
    input_limits: Limits = (-0.1, 0.1)

    A: tuple[tuple[float, ...], ...] = field(default=(), init=False, repr=False)
    B: tuple[tuple[float, ...], ...] = field(default=(), init=False, repr=False)
    C: tuple[tuple[float, ...], ...] = field(default=(), init=False, repr=False)
    D: tuple[tuple[float, ...], ...] = field(default=((0.0,),), init=False, repr=False)
    continuous: bool = field(default=True, init=False, repr=False)

    def __post_init__(self) -> None:
        if not (-1 <= self.frequency <= 1 and -1 <= self.damping <= 1 and 0 <= self.residue <= 1):
            raise FuzzyctlError("frequency and damping run from -1 to 1, and residue from 0 to 1.")
        hertz, zeta, residue, rise, fall, change = _MODES.T
        w = 2 * np.pi * hertz * (1 + abs(self.frequency) * (rise if self.frequency > 0 else fall) / 100)
        zeta = zeta * np.repeat([1, 1 + self.damping * (1.0 if self.damping > 0 else 0.5)], 3)
        residue = residue * (1 + self.residue * change / 100)
        # Each mode's states are its position, and its speed over its frequency, so that all are in tracks.
        a = np.zeros((14, 14))
        b = np.zeros((14, 1))
        a[0, 1] = 26400
        b[1] = _GAIN / 26400
        for i, k in enumerate(range(2, 14, 2)):
            a[k : k + 2, k : k + 2] = [[0, w[i]], [-w[i], -2 * zeta[i] * w[i]]]
            b[k + 1] = _GAIN * residue[i] / w[i]
        for name, value in (("A", a), ("B", b), ("C", [[1.0, 0.0] * 7])):
            object.__setattr__(self, name, value)
        super().__post_init__()

    def minimum_time(self, steps: Array) -> Array:
        """The rigid body's bang-bang time, but not under one period of the main resonance."""
        low, high = limit_rows(self.input_limits, 1)[0]
        return np.maximum(np.sqrt(2 * np.abs(steps) * (1 / high - 1 / low) / _GAIN), 1 / 4100)
