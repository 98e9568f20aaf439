"""Disturbances by name: their ranges, how they change, and the cases in which they do."""

from collections.abc import Mapping
from dataclasses import dataclass, fields

import numpy as np

from fuzzyctl._checks import assign, interval, non_negative, positive
from fuzzyctl._jit import Array
from fuzzyctl.errors import FuzzyctlError, unknown
from fuzzyctl.loop.channels import measured_names
from fuzzyctl.task.cases import Cases, Kind, Range, Sampler, Stimulus

MAX_DISTURBANCES = 8
_SMALLEST = 0.2  # of the largest change
_RAMPING = 0.5  # of a run, at most, which leaves the rest for recovery


@dataclass(frozen=True, kw_only=True)
class Disturbance:
    """A number of the plant that is not known in advance. Runs start at rest anywhere in its range.

    Parameters
    ----------
    range : its least and its greatest value, in its own units
    measured : whether the controller is given it, for feedforward and gain scheduling
    step : the most by which it changes; by default the whole range. At 0 it is an uncertain constant.
    rate : it then ramps, this fast per second, for up to half a run. By default it jumps.

    Examples
    --------
    >>> Disturbance(range=(5, 35), rate=3, measured=True).largest_change(duration=6)
    9.0
    """

    range: Range
    measured: bool = False
    step: float | None = None
    rate: float | None = None

    def __post_init__(self) -> None:
        assign(self, range=interval("range", self.range))
        if not isinstance(self.measured, bool | np.bool_):
            raise FuzzyctlError(f"measured must be true or false, not {self.measured!r}.")
        if self.step is not None:
            assign(self, step=non_negative("step", self.step))
        if self.rate is not None:
            assign(self, rate=positive("rate (for a constant, give step = 0)", self.rate))

    @property
    def changes(self) -> bool:
        """Whether it does so during a run."""
        return self.step != 0

    def largest_change(self, duration: float) -> float:
        """Within a run of so many seconds."""
        low, high = self.range
        ramped = _RAMPING * duration * self.rate if self.rate else np.inf
        return float(min(high - low, np.inf if self.step is None else self.step, ramped))


def _disturbance(given: object) -> Disturbance:
    if isinstance(given, Disturbance):
        return given
    if not isinstance(given, Mapping) or "range" not in map(str.lower, given):
        raise FuzzyctlError(f"it needs a table with a range, such as {{ range = [18, 30] }}; not {given!r}.")
    keys = [field.name for field in fields(Disturbance)]
    for key in given:
        if key.lower() not in keys:
            raise unknown("key", key, keys)
    return Disturbance(**{key.lower(): value for key, value in given.items()})


def checked_disturbances(given: Mapping[str, object]) -> dict[str, Disturbance]:
    """From those, or from mappings of their fields."""
    if not isinstance(given, Mapping) or len(given) > MAX_DISTURBANCES:
        raise FuzzyctlError(
            f"disturbances is a table of at most {MAX_DISTURBANCES} by name. Keep those that matter most, and sweep "
            "the others as plant.FIELD."
        )
    found = {}
    for name, table in given.items():
        try:
            found[name] = _disturbance(table)
        except FuzzyctlError as error:
            raise FuzzyctlError(f"the disturbance {name}: {error}") from None
    measured_names([name for name, own in found.items() if own.measured])
    return found


@dataclass(frozen=True, eq=False, kw_only=True)
class DisturbanceChange(Stimulus):
    """A jump or a ramp of one disturbance, on a loop that is holding still. It begins after the first sample."""

    kind = Kind.UPSET
    how: Disturbance

    @classmethod
    def of(cls, name: str, how: Disturbance, duration: float) -> "DisturbanceChange":
        """With the sizes that fit into a run."""
        largest = how.largest_change(duration)
        return cls((_SMALLEST * largest, largest), disturbance=name, how=how)

    def draw(self, sampler: Sampler) -> dict[str, Array]:
        return {"load": np.zeros(sampler.n), "change": sampler.sizes(self.sizes, self.directions)}

    def within_range(self, change: Array | float, start: Array) -> Array:
        """A change that would leave the range stops at its end, or goes the other way if that end is too near."""
        down, up = (end - start for end in self.how.range)
        kept, turned = (np.clip(own, np.minimum(down, 0), np.maximum(up, 0)) for own in (change, -change))
        return np.where((np.abs(kept) < self.sizes[0]) & (np.abs(turned) > np.abs(kept)), turned, kept)

    def change(self, cases: Cases, t: Array) -> Array:
        reach = self.how.rate * t if self.how.rate else np.where(t > 0, np.inf, 0.0)
        return np.clip(cases.change[:, None], -reach, reach)
