"""The metrics that a task minimises or requires."""

import math
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from functools import cache

from fuzzyctl._checks import assign, choice, non_negative
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.formula import Memory, Value, most, total, where
from fuzzyctl.loop.channels import Channels
from fuzzyctl.loop.metrics import settling_time
from fuzzyctl.loop.parts import Figure, Sample
from fuzzyctl.task.cases import Kind

_BOUND_STRICTNESS = 8.0  # Only the very largest cases come near a bound, so they weigh little in a mean.


@dataclass(frozen=True)
class Goal:
    """A figure of each case. The tuner, the score and the sweep all take it from here, under its function's name.

    Parameters
    ----------
    figure : a function of the present `Sample` and a `Memory` of the past
    weight : the tuner adds the figure times this to a case's cost, which is about 1 to 3 without it
    at_most : a case with a larger figure fails
    strictness : a factor on what the tuner pays for going beyond `at_most`
    kinds : the cases in which it counts
    between_samples : whether the worst cases of a continuous plant must meet it between the samples too
    title, phrase : for the verdict, what is required; and for a figure, what the controller does
    shown : a figure with its unit, for the table of requirements

    Examples
    --------
    >>> def peak_command(now, past):
    ...     return past.peak(abs(now.u[0]))
    >>> Goal(peak_command, at_most=2.0).title
    'peak_command at most 2'
    """

    figure: Figure
    _: KW_ONLY
    weight: float = 0.0
    at_most: float = math.inf
    strictness: float = 1.0
    kinds: tuple[Kind, ...] = tuple(Kind)
    between_samples: bool = False
    title: str = ""
    phrase: Callable[[float], str] | None = None
    shown: Callable[[float], str] = "{:.3g}".format

    def __post_init__(self) -> None:
        if not (callable(self.figure) and hasattr(self.figure, "__name__") and self.at_most > 0):
            raise FuzzyctlError("a goal needs a function as its figure, and at_most must be above 0.")
        assign(self, weight=non_negative("weight", self.weight), kinds=tuple(self.kinds))
        assign(self, strictness=non_negative("strictness", self.strictness))
        assign(self, title=self.title or f"{self.name} at most {self.at_most:g}")

    @property
    def name(self) -> str:
        """That of its figure, under which a `Score` lists it."""
        return self.figure.__name__

    @property
    def is_required(self) -> bool:
        """Whether a case can fail it."""
        return self.at_most < math.inf

    def worded(self, value: float) -> str:
        """What a controller does whose worst figure is this."""
        return self.phrase(value) if self.phrase else f"has a {self.name} of {value:.3g}"


def _beside(value: float, limit: float) -> str:
    """A figure in three digits, or in as many more as tell it from its limit."""
    texts = (f"{value:.{digits}g}" for digits in range(3, 9))
    return next((text for text in texts if float(text) != limit), f"{limit:g}")


def swing_goal(figure: Figure, percent: float) -> Goal:
    """For a task's `overshoot` or `undershoot`."""
    return Goal(
        figure,
        at_most=percent,
        kinds=(Kind.STEP, Kind.MOVE),
        between_samples=True,
        title=f"{figure.__name__.capitalize()} at most {percent:g}%",
        phrase=lambda value: f"{figure.__name__}s by {_beside(value, percent)}%",
        shown=lambda value: f"{_beside(value, percent)}%",
    )


def settling_goal(seconds: float) -> Goal:
    """For a task's `settling_time`."""
    return Goal(
        settling_time,
        at_most=seconds * (1 + 1e-9),  # Whole samples may add up to a little more.
        kinds=(Kind.STEP, Kind.START),
        between_samples=True,
        title=f"Settles within {seconds:g} s",
        phrase=lambda value: f"takes {_beside(value, seconds)} s to settle" if value < math.inf else "does not settle",
        shown=lambda value: f"{_beside(value, seconds)} s" if value < math.inf else "never",
    )


@cache
def bounds_goal(channels: Channels, states: tuple[str, ...], name: str, low: float, high: float, scale: float) -> Goal:
    """For a task's `bounds`. Its figure is 1 on a bound, and grows by 1 for each `scale` beyond."""

    def bounds(now: Sample, past: Memory) -> Value:
        y = [*now.outputs, *now.states][[*channels.outputs, *states].index(name)]
        beyond = where(abs(y) < math.inf, most(y - high, low - y), math.inf)
        return past.peak(1 + beyond * (1 / scale))

    if not channels.is_single or name not in channels.outputs:
        bounds.__name__ = f"bounds_{name}"

    def phrase(value: float) -> str:
        distance = f"{abs(value - 1) * scale:.3g}"
        return (
            f"takes {name} {distance} beyond its bounds" if value > 1 else f"keeps {name} {distance} inside its bounds"
        )

    def shown(value: float) -> str:
        return f"{abs(value - 1) * scale:.3g} {'beyond' if value > 1 else 'inside'}" if value != 1 else "inside"

    title = f"{name} from {low:g} to {high:g}"
    return Goal(
        bounds, at_most=1.0, strictness=_BOUND_STRICTNESS, between_samples=True, title=title, phrase=phrase, shown=shown
    )


@cache
def cost_goal(channels: Channels, states: tuple[str, ...], weights: tuple[tuple[str, float], ...]) -> Goal:
    """For a task's `weights`. The last sample does not count, since no command of the run follows it."""
    names = [*channels.outputs, *channels.inputs, *states]
    places = [names.index(choice("name in weights,", name, names)) for name, _ in weights]

    def cost(now: Sample, past: Memory) -> Value:
        signals = [*now.outputs, *now.u, *now.states]
        terms = (weight * (signals[i] - now.rests[i]) ** 2 for i, (_, weight) in zip(places, weights, strict=True))
        return past.total(where(now.k < now.n_samples - 1, total(terms), 0.0))

    return Goal(cost, title="The quadratic cost")
