"""What a controller is asked to do."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from fuzzyctl._checks import assign, finite_array, interval, non_negative, positive
from fuzzyctl._jit import Array
from fuzzyctl.analysis._goals import Goal
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.loop import Timing

DEFAULT_MARGIN = 0.5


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
    variants : other plants, or python-control systems, that the controller must also hold for
    vary : values for fields of the plant, such as {"mass": (1, 2)}. Every combination is a variant, and so are
        plants drawn between them.
    timing : jitter, delays, lost samples and so on
    margin : the least disk margin of the loop at rest, on the nominal plant and each listed variant. At 0 the
        loop need only be stable.
    goals : further figures to minimise or to require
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
    variants: tuple[object, ...] = ()
    vary: Mapping[str, tuple[float, ...]] = field(default_factory=dict)
    timing: Timing | None = None
    margin: float = DEFAULT_MARGIN
    goals: Sequence[Goal] = ()

    def __post_init__(self) -> None:
        assign(
            self,
            steps=interval("steps", self.steps, point=True),
            duration=positive("duration", self.duration),
            gain=interval("gain", self.gain, point=True),
            chatter=positive("chatter", self.chatter),
            directions=tuple(self.directions),
            variants=tuple(self.variants),
            goals=tuple(self.goals),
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
        if not all(isinstance(goal, Goal) for goal in self.goals):
            raise FuzzyctlError("each of goals must be a Goal.")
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
