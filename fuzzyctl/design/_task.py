"""What a controller is asked to do, and the cases drawn from it."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fuzzyctl._checks import assign, interval, positive
from fuzzyctl._jit import Array
from fuzzyctl.errors import FuzzyctlError

# Independent random streams under one seed. No design step ever draws from HELD_OUT.
DESIGN, TRACES, HELD_OUT = range(3)


class Cases(NamedTuple):
    """One entry for each case: the signed step from rest, and the factor on the plant's gain."""

    step: Array
    gain: Array

    @classmethod
    def nominal(cls, steps: ArrayLike) -> "Cases":
        """These steps on the plant as it is."""
        step = np.array(steps, dtype=np.float64)
        return cls(step, np.ones(step.size))

    def take(self, which: object) -> "Cases":
        """The cases at some indices."""
        return Cases(*(column[which] for column in self))  # type: ignore[call-overload]

    def join(self, other: "Cases") -> "Cases":
        """These cases, then the others."""
        return Cases(*(np.concatenate(pair) for pair in zip(self, other, strict=True)))


@dataclass(frozen=True, kw_only=True)
class Task:
    """Follow steps from rest, quickly and with little overshoot, though the plant's gain is uncertain.

    Parameters
    ----------
    steps : smallest and largest size of a step; sizes are drawn evenly in their logarithm
    duration : the length of each run, in seconds
    gain : the plant's gain lies within these factors of its nominal value
    band : a response has settled once it stays within this fraction of its step
    directions : the signs of the steps
    """

    steps: tuple[float, float]
    duration: float
    gain: tuple[float, float] = (1.0, 1.0)
    band: float = 0.02
    directions: tuple[int, ...] = (1, -1)

    def __post_init__(self) -> None:
        assign(
            self,
            steps=interval("steps", self.steps, point=True),
            duration=positive("duration", self.duration),
            gain=interval("gain", self.gain, point=True),
            directions=tuple(self.directions),
        )
        positive("the smallest of steps (a size, without its sign)", self.steps[0])
        positive("the lowest gain", self.gain[0])
        if positive("band", self.band) >= 1:
            raise FuzzyctlError(f"band is a fraction of the step, such as 0.02 for 2%, not {self.band!r}.")
        if sorted(self.directions) not in ([1], [-1], [-1, 1]):
            raise FuzzyctlError(f"directions must be (1,), (-1,) or (1, -1), not {self.directions!r}.")

    @property
    def is_one_case(self) -> bool:
        """Whether nothing varies."""
        return self.steps[0] == self.steps[1] and self.gain[0] == self.gain[1] and len(self.directions) == 1

    def draw(self, n: int, rng: np.random.Generator, *, edges: bool = False) -> Cases:
        """A Latin hypercube of cases. With `edges`, many lie on the task's bounds, where designs fail first."""

        def spread(margin: float) -> Array:
            even = (rng.permutation(n) + rng.random(n)) / n
            return np.clip(even * (1 + 2 * margin) - margin, 0, 1) if edges else even

        size = self.steps[0] * (self.steps[1] / self.steps[0]) ** spread(0.02)
        gain = self.gain[0] + (self.gain[1] - self.gain[0]) * spread(0.25)
        return Cases(size * np.resize(self.directions, n), gain)
