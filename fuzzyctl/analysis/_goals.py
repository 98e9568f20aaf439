"""Figures that a task minimises or requires."""

import math
from dataclasses import KW_ONLY, dataclass

from fuzzyctl._checks import assign, non_negative
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.formula import Memory, Value, apply, most, where
from fuzzyctl.loop import Figure, Sample


@dataclass(frozen=True)
class Goal:
    """A figure of each episode. The tuner, the score and the sweep all take it from here, under its function's name.

    Parameters
    ----------
    figure : a function of the present `Sample` and a `Memory` of the past
    weight : the tuner adds the figure times this to an episode's cost, which is about 1 to 3 without it
    at_most : an episode with a larger figure fails
    """

    figure: Figure
    _: KW_ONLY
    weight: float = 0.0
    at_most: float = math.inf

    def __post_init__(self) -> None:
        if not (callable(self.figure) and hasattr(self.figure, "__name__") and self.at_most > 0):
            raise FuzzyctlError("a goal needs a function as its figure, and at_most must be above 0.")
        assign(self, weight=non_negative("weight", self.weight))

    @property
    def name(self) -> str:
        return self.figure.__name__


def move(now: Sample, past: Memory) -> Value:
    """The largest change of a command since the last sample."""
    return where(now.k > 0, most(*(abs(u - past.previous(u)) for u in now.u)), 0.0)


def travel(now: Sample, past: Memory) -> Value:
    """The command's total movement."""
    return past.total(move(now, past))


def chatter(now: Sample, past: Memory) -> Value:
    """The command's RMS change per sample over the last eighth of the run."""
    at_end, count = now.last(8)
    return apply("sqrt", past.total(where(at_end, move(now, past) ** 2, 0.0)) / count)


def late_error(now: Sample, past: Memory) -> Value:
    """The largest error over the last eighth of the run, in bands."""
    size = abs(now.error)
    return past.peak(where(now.last(8)[0], where(size < math.inf, size, math.inf), 0.0)) / now.band
