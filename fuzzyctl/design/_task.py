"""What a controller is asked to do, and the cases drawn from it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fuzzyctl._checks import assign, finite_array, interval, non_negative, positive
from fuzzyctl._jit import Array
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.loop import Timing

# Independent random streams under one seed. No design step ever draws from HELD_OUT.
DESIGN, TRACES, HELD_OUT = range(3)


class Cases(NamedTuple):
    """For each case: the signed step, the factor on the plant's gain, the load, a seed, and which plant."""

    step: Array
    gain: Array
    load: Array
    seed: Array
    variant: Array

    @classmethod
    def nominal(cls, steps: ArrayLike) -> "Cases":
        """These steps on the plant as it is, with no load."""
        step = np.array(steps, dtype=np.float64)
        return cls(step, np.ones(step.size), np.zeros(step.size), *np.zeros((2, step.size), dtype=np.int64))

    def take(self, which: object) -> "Cases":
        """The cases at some indices."""
        return Cases(*(column[which] for column in self))  # type: ignore[call-overload]

    def join(self, other: "Cases") -> "Cases":
        """These cases, then the others."""
        return Cases(*(np.concatenate(pair) for pair in zip(self, other, strict=True)))


@dataclass(frozen=True, kw_only=True)
class Task:
    """Follow steps from rest, quickly and with little overshoot, though the plant is uncertain and disturbed.

    Parameters
    ----------
    steps : smallest and largest size of a step; sizes are drawn evenly in their logarithm
    duration : the length of each run, in seconds
    gain : the plant's gain lies within these factors of its nominal value
    load : the largest constant disturbance at the plant's input, of either sign, which starts with the step
    noise : the standard deviation of the sensor's noise
    band : a response has settled once it stays within this fraction of its step
    tolerance : the band is never narrower than this, in the output's units
    chatter : once settled, the command's RMS change per sample should stay below this share of a large command
    effort : a price on the command's total movement, in units of a large command; try 0.1
    directions : the signs of the steps. One that the actuator's limits rule out is dropped.
    variants : other plants that the controller must also hold for
    vary : values for fields of the plant, such as {"mass": (1, 2)}. Every combination is a variant, and so are
        plants drawn between them.
    timing : jitter, delays, lost samples and so on
    margin : the least disk margin of the loop at rest, on the nominal plant and each listed variant; try 0.5
    """

    steps: tuple[float, float]
    duration: float
    gain: tuple[float, float] = (1.0, 1.0)
    load: float = 0.0
    noise: float = 0.0
    band: float = 0.02
    tolerance: float = 0.0
    chatter: float = 0.02
    effort: float = 0.0
    directions: tuple[int, ...] = (1, -1)
    variants: tuple[Any, ...] = ()
    vary: Mapping[str, tuple[float, ...]] = field(default_factory=dict)
    timing: Timing | None = None
    margin: float = 0.0

    def __post_init__(self) -> None:
        assign(
            self,
            steps=interval("steps", self.steps, point=True),
            duration=positive("duration", self.duration),
            gain=interval("gain", self.gain, point=True),
            chatter=positive("chatter", self.chatter),
            directions=tuple(self.directions),
            variants=tuple(self.variants),
            vary={name: tuple(finite_array(name, values).ravel().tolist()) for name, values in self.vary.items()},
            **{
                name: non_negative(name, getattr(self, name))
                for name in ("load", "noise", "band", "tolerance", "effort")
            },
        )
        positive("the smallest of steps (a size, without its sign)", self.steps[0])
        positive("the lowest gain", self.gain[0])
        if not 0 < self.bands(np.array(self.steps[0])) < self.steps[0]:
            raise FuzzyctlError("band is a fraction of the step, such as 0.02, and tolerance must be less than a step.")
        if non_negative("margin", self.margin) >= 2 or not all(self.vary.values()):
            raise FuzzyctlError("margin is a disk margin, from 0 to under 2, and vary needs values for each field.")
        if sorted(self.directions) not in ([1], [-1], [-1, 1]):
            raise FuzzyctlError(f"directions must be (1,), (-1,) or (1, -1), not {self.directions!r}.")

    def bands(self, steps: Array) -> Array:
        """How close each response must stay, in the output's units."""
        return np.maximum(self.band * np.abs(steps), self.tolerance)

    @property
    def is_one_case(self) -> bool:
        """Whether nothing varies."""
        fixed = self.steps[0] == self.steps[1] and self.gain[0] == self.gain[1] and len(self.directions) == 1
        return fixed and not (self.load or self.noise or self.variants or self.vary or self.timing)

    def draw(self, n: int, rng: np.random.Generator, *, edges: bool = False) -> Cases:
        """A Latin hypercube of cases. With `edges`, many lie on the task's bounds, and some have no load."""

        def spread(margin: float) -> Array:
            even = (rng.permutation(n) + rng.random(n)) / n
            return np.clip(even * (1 + 2 * margin) - margin, 0, 1) if edges else even

        size = self.steps[0] * (self.steps[1] / self.steps[0]) ** spread(0.02)
        gain = self.gain[0] + (self.gain[1] - self.gain[0]) * spread(0.25)
        load = self.load * (2 * spread(0.1) - 1) * (rng.random(n) >= 0.15 * edges)
        return Cases(size * np.resize(self.directions, n), gain, load, rng.integers(1, 2**62, n), np.zeros(n, np.int64))
