"""Named parameters. The search sees a vector in which a change of 1 is large; code sees `p.kp`."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike

from fuzzyctl._jit import Array

_LARGEST = 200.0  # exponent, which keeps products of parameters finite
_TINY = 1e-80
_POWERS_OF_TEN = np.array([float(10**i) for i in range(300)])
_NEAREST = 0.02  # A start on a bound is moved this share inside it.


class Parameter(Protocol):
    """One number, or `size` of them. Both methods work on arrays of shape (size, candidates)."""

    @property
    def size(self) -> int | None:
        """How many numbers it has, or None for a single one."""

    def value(self, entries: Array) -> Array:
        """Its value, from the unbounded entries that a search varies."""

    def entries(self, value: Array) -> Array:
        """The inverse of `value`."""


@dataclass(frozen=True)
class Log:
    """A positive number of any size, such as a gain or a time."""

    low: float = 0.0
    high: float = math.inf
    size: int | None = None

    def value(self, entries: Array) -> Array:
        """The exponential of the entries, within the bounds."""
        return np.clip(np.exp(np.minimum(entries, _LARGEST)), self.low, self.high)

    def entries(self, value: Array) -> Array:
        """The inverse of `value`."""
        return np.log(np.clip(value, max(self.low, _TINY), self.high))


@dataclass(frozen=True)
class Linear:
    """A number for which `unit` is a large change, such as a weight."""

    unit: float
    low: float = -math.inf
    high: float = math.inf
    size: int | None = None

    def value(self, entries: Array) -> Array:
        """The entries times `unit`, within the bounds."""
        return np.clip(self.unit * entries, self.low, self.high)

    def entries(self, value: Array) -> Array:
        """The inverse of `value`."""
        return np.clip(value, self.low, self.high) / self.unit


@dataclass(frozen=True)
class Signed:
    """A number of any size and either sign: linear within `unit` of 0, and logarithmic beyond."""

    unit: float
    size: int | None = None

    def value(self, entries: Array) -> Array:
        """`unit` times the hyperbolic sine of the entries."""
        return self.unit * np.sinh(np.clip(entries, -_LARGEST, _LARGEST))

    def entries(self, value: Array) -> Array:
        """The inverse of `value`."""
        return np.arcsinh(value / self.unit)


@dataclass(frozen=True)
class Ordered:
    """Rising positive numbers: the first above `least`, and each other above `ratio` times the one before."""

    size: int
    least: float
    ratio: float

    def _floors(self) -> Array:
        return np.array([[self.least], *[[self.ratio]] * (self.size - 1)])

    def value(self, entries: Array) -> Array:
        """Each entry sets the factor from one number to the next."""
        return np.cumprod(self._floors() * (1 + np.exp(np.minimum(entries, 20))), axis=0)

    def entries(self, value: Array) -> Array:
        """The inverse of `value`."""
        factors = np.vstack([value[:1], value[1:] / value[:-1]])
        return np.log(np.maximum(factors / self._floors() - 1, _NEAREST))


class Parameters:
    """Some named parameters, as the entries of one vector."""

    def __init__(self, **declared: Parameter) -> None:
        self._declared = declared
        ends = np.cumsum([0, *(1 if p.size is None else p.size for p in declared.values())]).tolist()
        self._places = {name: slice(*ends[i : i + 2]) for i, name in enumerate(declared)}
        self.size = ends[-1]
        self.names = list(declared)

    def values(self, vectors: Array) -> SimpleNamespace:
        """From one vector or rows of them. With rows, each value gets a last axis for the candidates."""
        entries = np.atleast_2d(vectors).T
        found = {}
        for name, parameter in self._declared.items():
            value = parameter.value(entries[self._places[name]])
            value = value[0] if parameter.size is None else value
            found[name] = value[..., 0][()] if vectors.ndim == 1 else value
        return SimpleNamespace(**found)

    def vector(self, values: Mapping[str, ArrayLike], candidates: int | None = None) -> Array:
        """The vector for some values, or rows for so many `candidates`, which are then the last axis of each value.

        One number serves a whole array, and names that are not declared are ignored.
        """
        entries = np.empty((self.size, candidates or 1))
        for name, place in self._places.items():
            value = np.asarray(values[name], dtype=np.float64)
            value = value if candidates else value[..., None]
            entries[place] = self._declared[name].entries(np.broadcast_to(value, entries[place].shape))
        return entries.T if candidates else entries[:, 0]

    def place(self, name: str) -> slice:
        """Where a parameter lies in the vector."""
        return self._places[name]


def rounded(values: ArrayLike, digits: int = 3) -> Array:
    """To so many significant digits. The results are the floats that their decimal text reads as."""
    numbers = np.asarray(values, dtype=np.float64)
    if not numbers.ndim:
        return np.float64(f"{numbers:.{digits}g}")  # type: ignore[return-value]
    shift = digits - 1 - np.floor(np.log10(np.abs(numbers) + 1e-100))
    power = _POWERS_OF_TEN.take(np.abs(shift).astype(np.int64), mode="clip")
    return np.where(shift > 0, np.rint(numbers * power) / power, np.rint(numbers / power) * power)
