"""A reference that is given as (time, value) pairs, such as the ramps and soaks of an oven."""

import math
import os
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

import fuzzyctl
from fuzzyctl._checks import floats
from fuzzyctl._jit import Array
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.task.cases import Cases, Kind, Sampler, Stimulus

Pairs: TypeAlias = tuple[tuple[float, float], ...]
MAX_PAIRS = 1_000_000
_WHOLE_UNITS = (10.0, 1000.0)  # A set-point with such a span is often sent without decimals.
_LEVELS = 100  # in the span, at least, of any other
_ROUNDED_SHARE = 0.75  # of design's cases


def _read(path: str | os.PathLike[str]) -> Array:
    """The two columns of any file that `read_log` takes. Dates count from the first."""
    log = fuzzyctl.read_log(path).dropna(how="all")
    if log.shape[1] != 2:
        names = ", ".join(map(str, log.columns))
        raise FuzzyctlError(f"the profile {path} needs two columns, the time and the value, but it has {names}.")
    time, value = (log[name] for name in log.columns)
    seconds = (time - time.iloc[0]).dt.total_seconds() if time.dtype.kind == "M" else time
    return np.column_stack([floats(f"the times of {path}", seconds), floats(f"the values of {path}", value)])


def checked_profile(given: ArrayLike | str | os.PathLike[str]) -> Pairs:
    """From pairs or from a file of them."""
    rows = _read(given) if isinstance(given, str | os.PathLike) else floats("profile", given)
    if rows.ndim != 2 or rows.shape[1] != 2 or not 1 < len(rows) <= MAX_PAIRS:
        raise FuzzyctlError(f"a profile is 2 to {MAX_PAIRS:,} (time, value) pairs, such as [[0, 100], [1000, 150]].")
    times, values = rows.T
    if (bad := np.flatnonzero(~np.isfinite(rows).all(axis=1))).size:
        raise FuzzyctlError(f"pair {bad[0] + 1} of the profile is {rows[bad[0]].tolist()}; give two finite numbers.")
    if (early := np.flatnonzero(np.diff(times, prepend=0.0) < 0)).size:
        raise FuzzyctlError(
            f"the times of the profile are out of order: pair {early[0] + 1} is at {times[early[0]]:g} s. Start at 0 "
            "or later, and list them as they rise."
        )
    if not np.ptp(values):
        raise FuzzyctlError("the profile never moves. To hold one value, give upsets or disturbances instead.")
    return tuple(map(tuple, rows.tolist()))


@dataclass(frozen=True, eq=False, kw_only=True)
class FollowProfile(Stimulus):
    """The reference runs straight from each pair to the next, from rest at the first value. It then holds the last.

    Design also meets it rounded to `quantum`, so that its feedforward bears a set-point that arrives in steps.
    """

    kind = Kind.MOVE
    times: Array
    values: Array

    @property
    def farthest(self) -> float:
        """How far it gets from its start, with the sign."""
        moved = self.values - self.values[0]
        return float(moved[np.abs(moved).argmax()])

    @property
    def end(self) -> float:
        """When it comes to rest, in seconds."""
        return float(self.times[np.flatnonzero(np.diff(self.values))[-1] + 1])

    @property
    def quantum(self) -> float:
        """A whole unit, or for a very small or large span the power of ten that gives it a hundred levels or more."""
        span = float(np.ptp(self.values))
        low, high = _WHOLE_UNITS
        return 1.0 if low <= span < high else 10.0 ** math.floor(math.log10(span / _LEVELS))

    def most_within(self, seconds: float) -> float:
        """The farthest that it moves in so long."""
        starts = np.append(self.times, self.times - seconds)
        before, after = (np.interp(t, self.times, self.values) for t in (starts, starts + seconds))
        return float(np.abs(after - before).max())

    def draw(self, sampler: Sampler) -> dict[str, Array]:
        farthest = np.full(sampler.n, self.farthest)
        is_rounded = (sampler.share() < _ROUNDED_SHARE) & sampler.for_design
        return {"step": farthest, "first": farthest, "quantum": self.quantum * is_rounded}

    def reference(self, cases: Cases, t: Array) -> Array:
        moved = np.interp(t, self.times, self.values - self.values[0], left=0.0)
        quantum = cases.quantum[:, None]
        return np.where(quantum > 0, self.quantum * np.round(moved / self.quantum), moved)
