"""Membership functions, with MATLAB's names and order of parameters, and Takagi-Sugeno consequents."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple, overload

import numpy as np
from numpy.typing import ArrayLike

from fuzzyctl._checks import assign, choice, finite, floats
from fuzzyctl._jit import Array
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.fuzzy import _membership as mf


class _Shape(NamedTuple):
    code: int
    names: str
    corners: tuple[int, ...] = ()  # the parameter at each corner of a trapezoid; LEFT and RIGHT are open
    ordered: tuple[tuple[int, ...], ...] = ()  # runs of parameters that must not decrease
    widths: tuple[int, ...] = ()  # parameters that must not be zero


LEFT = -2
RIGHT = -1
SHAPES = {
    "trimf": _Shape(mf.TRAPEZOID, "a b c", (0, 1, 1, 2), ((0, 1, 2),)),
    "trapmf": _Shape(mf.TRAPEZOID, "a b c d", (0, 1, 2, 3), ((0, 1, 2, 3),)),
    "linsmf": _Shape(mf.TRAPEZOID, "a b", (0, 1, RIGHT, RIGHT), ((0, 1),)),
    "linzmf": _Shape(mf.TRAPEZOID, "a b", (LEFT, LEFT, 0, 1), ((0, 1),)),
    "smf": _Shape(mf.PI, "a b", (0, 1, RIGHT, RIGHT), ((0, 1),)),
    "zmf": _Shape(mf.PI, "a b", (LEFT, LEFT, 0, 1), ((0, 1),)),
    "pimf": _Shape(mf.PI, "a b c d", (0, 1, 2, 3), ((0, 1), (2, 3))),
    "gaussmf": _Shape(mf.GAUSS, "sigma c", widths=(0,)),
    "gauss2mf": _Shape(mf.GAUSS2, "sigma1 c1 sigma2 c2", widths=(0, 2)),
    "gbellmf": _Shape(mf.BELL, "a b c", widths=(0,)),
    "sigmf": _Shape(mf.SIGMOID, "a c"),
    "dsigmf": _Shape(mf.SIGMOID_DIFFERENCE, "a1 c1 a2 c2"),
    "psigmf": _Shape(mf.SIGMOID_PRODUCT, "a1 c1 a2 c2"),
    # fuzzylite's own shapes, which its .fis files use
    "rectmf": _Shape(mf.TRAPEZOID, "start end", (0, 0, 1, 1), ((0, 1),)),
    "concavemf": _Shape(mf.CONCAVE, "inflection end"),
    "cosinemf": _Shape(mf.COSINE, "centre width", widths=(1,)),
    "spikemf": _Shape(mf.SPIKE, "centre width", widths=(1,)),
    "arcmf": _Shape(mf.ARC, "start end"),
    "semiellipsemf": _Shape(mf.SEMI_ELLIPSE, "start end"),
    "discretemf": _Shape(mf.POLYLINE, "x degree"),  # and further pairs
}
MAX_POINTS = 2000

# Knots of a curved set, in widths from its centre: close enough that no feature hides between two.
_LADDER = np.array([0.0, 1.0, 2.0, 4.0, 8.0, 16.0, 40.0])
# Knots of a quarter of an ellipse, in radii from its foot, where it is vertical.
_FROM_FOOT = np.append(0.0, 4.0 ** np.arange(-6, 1))
# A singleton stands this far above the neighbouring floats, which no slope that can be integrated does.
_LEAP = 1e-3


@dataclass(frozen=True)
class FuzzySet:
    """A membership function. Build one with `trimf`, `gaussmf` and the like; call it for degrees.

    Parameters
    ----------
    shape : MATLAB's name for it, or fuzzylite's "rectmf", "concavemf", "cosinemf", "spikemf", "arcmf",
        "semiellipsemf" or "discretemf"
    params : in their order, and in the units of the variable

    Examples
    --------
    >>> trimf(0, 1, 3)([0.5, 2.0])
    array([0.5, 0.5])
    """

    shape: str
    params: tuple[float, ...]

    def __post_init__(self) -> None:
        shape = SHAPES[choice("membership shape", self.shape, SHAPES)]
        names = shape.names.split()
        if shape.code == mf.POLYLINE:
            n_points = len(self.params) // 2
            if n_points > MAX_POINTS:
                raise FuzzyctlError(f"a set has at most {MAX_POINTS} points, not {n_points}; thin them out.")
            names *= max(n_points, 2)
        if len(self.params) != len(names):
            raise FuzzyctlError(
                f"{self.shape} takes {len(names)} parameters ({', '.join(names[:4])}), not {len(self.params)}."
            )
        named = zip(names, self.params, strict=True)
        assign(self, params=tuple(finite(f"{self.shape} parameter {name}", value) for name, value in named))
        if shape.code == mf.POLYLINE and (
            min(np.diff(self.params[::2])) < 0 or not 0 <= min(self.params[1::2]) <= max(self.params[1::2]) <= 1
        ):
            raise FuzzyctlError("discretemf needs its x in rising order, and degrees from 0 to 1.")
        for run in shape.ordered:
            if any(self.params[i] > self.params[j] for i, j in pairwise(run)):
                order = " <= ".join(names[i] for i in run)
                raise FuzzyctlError(f"the parameters of {self!r} are out of order: they need {order}.")
        if shape.code in (mf.ARC, mf.SEMI_ELLIPSE) and self.params[0] == self.params[1]:
            raise FuzzyctlError(f"{self!r} has no width: its start and end must differ.")
        for i in shape.widths:
            if self.params[i] == 0:
                raise FuzzyctlError(f"{self!r} has no width: {names[i]} must not be 0.")

    def __repr__(self) -> str:
        return f"{self.shape}({', '.join(map(repr, self.params))})"

    def written(self) -> str:
        """To four digits."""
        return f"{self.shape}({', '.join(f'{value:.4g}' for value in self.params)})"

    @overload
    def __call__(self, x: float) -> float: ...
    @overload
    def __call__(self, x: ArrayLike) -> Array: ...

    def __call__(self, x: ArrayLike) -> Array | float:
        """Degrees of membership, in the shape of `x`."""
        points = floats("x", x)
        out = np.empty(points.size)
        mf.degrees(np.array(self.record()), points.flatten(), out)
        return out.reshape(points.shape) if points.ndim else float(out[0])

    @property
    def is_linear(self) -> bool:
        """Whether the set is made of straight lines."""
        return SHAPES[self.shape].code in (mf.TRAPEZOID, mf.POLYLINE)

    def record(self, negated: bool = False, power: float = 1.0) -> list[float]:
        """The set as the kernels read it."""
        shape = SHAPES[self.shape]
        if shape.code == mf.POLYLINE:
            return [shape.code, float(negated), power, len(self.params) // 2, *self.params]
        padded = (*self.params, 0.0, 0.0, -math.inf, math.inf)
        return [shape.code, float(negated), power, *(padded[i] for i in shape.corners or range(4))]

    @cached_property
    def knots(self) -> Array:
        """Sorted points between which the set is smooth and monotonic, and linear if `is_linear`."""
        p = self.params
        code = SHAPES[self.shape].code
        if self.is_linear:
            return np.unique(p[::2] if code == mf.POLYLINE else p)
        if code == mf.ARC:
            points = np.append(p[0] + (p[1] - p[0]) * _FROM_FOOT[:-1], p[1])
        elif code == mf.SEMI_ELLIPSE:
            inwards = (p[1] - p[0]) / 2 * _FROM_FOOT
            points = np.append(p[0] + inwards, p[1] - inwards[:-1])
        elif code == mf.PI:
            points = np.concatenate([p, np.reshape(p, (-1, 2)).mean(axis=1)])
        else:
            single = {
                mf.BELL: (p[0], p[-1]),
                mf.CONCAVE: (p[1] - p[0], p[1]),
                mf.COSINE: (p[1] / 4, p[0]),
                mf.SPIKE: (p[1] / 10, p[0]),
            }
            pairs = [single[code]] if code in single else list(zip(p[::2], p[1::2], strict=True))
            if code in (mf.SIGMOID, mf.SIGMOID_DIFFERENCE, mf.SIGMOID_PRODUCT):
                pairs = [(1 / slope if slope else 0.0, centre) for slope, centre in pairs]
            points = np.concatenate([c + side * width * _LADDER for width, c in pairs for side in (-1, 1)])
        points = np.unique(points[np.isfinite(points)])
        return np.union1d(points, self._turning_points(points)) if len(p) == 4 else points

    def knots_within(self, low: float, high: float) -> Array:
        """The ends of a range, and the knots between them."""
        return np.array([low, *(knot for knot in self.knots.tolist() if low < knot < high), high])

    def singletons(self, low: float, high: float) -> Array:
        """The places within a range at which the set is a peak of no width.

        >>> trimf(2, 2, 2).singletons(0, 10)
        array([2.])
        """
        knots = self.knots_within(low, high)
        left, middle, right = self([np.nextafter(knots, -np.inf), knots, np.nextafter(knots, np.inf)])
        left[0] = right[-1] = 0.0  # What lies beyond the range does not count.
        return knots[middle > np.maximum(left, right) + _LEAP]

    def outline(self, low: float, high: float, samples: int) -> tuple[Array, Array]:
        """x and degree of a line that draws the set over a range, with its vertical edges and singletons upright."""
        knots = self.knots_within(low, high)
        beside = np.concatenate([np.nextafter(knots[1:], -np.inf), np.nextafter(knots[:-1], np.inf)])
        x = np.unique(np.concatenate([np.linspace(low, high, samples), knots, beside]))
        return x, self(x)

    def _turning_points(self, knots: Array) -> list[float]:
        """Peaks and dips of a set that is made of two curves, which have no closed form."""
        grid = np.unique(np.linspace(knots[:-1], knots[1:], 9))
        slope = np.diff(self(grid))
        slope[np.abs(slope) < 1e-15] = 0.0
        found = []
        for i in np.flatnonzero(slope[:-1] * slope[1:] < 0):
            x = grid[i : i + 3]
            for _ in range(7):
                x = np.linspace(x[0], x[-1], 41)
                best = int(np.clip(np.argmax(np.sign(slope[i]) * self(x)), 1, 39))
                x = x[best - 1 : best + 2]
            found.append(float(x[1]))
        return found


def trimf(a: float, b: float, c: float) -> FuzzySet:
    """Triangle with feet at `a` and `c` and its peak at `b`.

    Parameters
    ----------
    a, b, c : in rising order, in the variable's units. Two that are equal make a vertical edge.

    Returns
    -------
    FuzzySet

    Examples
    --------
    >>> trimf(0, 1, 3)(2.0)
    0.5
    """
    return FuzzySet("trimf", (a, b, c))


def trapmf(a: float, b: float, c: float, d: float) -> FuzzySet:
    """Trapezoid with feet at `a` and `d`, equal to 1 from `b` to `c`.

    Parameters
    ----------
    a, b, c, d : in rising order, in the variable's units. Equal ends of a side make it vertical.

    Returns
    -------
    FuzzySet

    Examples
    --------
    >>> trapmf(0, 1, 2, 4)(3.0)
    0.5
    """
    return FuzzySet("trapmf", (a, b, c, d))


def linsmf(a: float, b: float) -> FuzzySet:
    """0 up to `a`, a straight rise to 1 at `b`, then 1.

    Parameters
    ----------
    a, b : in rising order, in the variable's units

    Returns
    -------
    FuzzySet

    Examples
    --------
    >>> linsmf(0, 4)(1.0)
    0.25
    """
    return FuzzySet("linsmf", (a, b))


def linzmf(a: float, b: float) -> FuzzySet:
    """1 up to `a`, a straight fall to 0 at `b`, then 0.

    Parameters
    ----------
    a, b : in rising order, in the variable's units

    Returns
    -------
    FuzzySet

    Examples
    --------
    >>> linzmf(0, 4)(1.0)
    0.75
    """
    return FuzzySet("linzmf", (a, b))


def smf(a: float, b: float) -> FuzzySet:
    """0 up to `a`, a rise along two parabolas to 1 at `b`, then 1.

    Parameters
    ----------
    a, b : in rising order, in the variable's units

    Returns
    -------
    FuzzySet

    Examples
    --------
    >>> smf(0, 4)(1.0)
    0.125
    """
    return FuzzySet("smf", (a, b))


def zmf(a: float, b: float) -> FuzzySet:
    """1 up to `a`, a fall along two parabolas to 0 at `b`, then 0.

    Parameters
    ----------
    a, b : in rising order, in the variable's units

    Returns
    -------
    FuzzySet

    Examples
    --------
    >>> zmf(0, 4)(1.0)
    0.875
    """
    return FuzzySet("zmf", (a, b))


def pimf(a: float, b: float, c: float, d: float) -> FuzzySet:
    """The product of `smf(a, b)` and `zmf(c, d)`.

    Parameters
    ----------
    a, b, c, d : where it starts and ends its rise, and then its fall, in the variable's units

    Returns
    -------
    FuzzySet

    Examples
    --------
    >>> pimf(0, 2, 3, 5)(4.0)
    0.5
    """
    return FuzzySet("pimf", (a, b, c, d))


def gaussmf(sigma: float, c: float) -> FuzzySet:
    """exp(-(x - c)^2 / (2 sigma^2)). As in MATLAB, the width comes first.

    Parameters
    ----------
    sigma, c : the standard deviation and the centre, in the variable's units

    Returns
    -------
    FuzzySet

    Examples
    --------
    >>> round(gaussmf(2, 5)(7.0), 3)
    0.607
    """
    return FuzzySet("gaussmf", (sigma, c))


def gauss2mf(sigma1: float, c1: float, sigma2: float, c2: float) -> FuzzySet:
    """The product of a Gaussian flank left of `c1` and one right of `c2`; 1 between them.

    Parameters
    ----------
    sigma1, c1, sigma2, c2 : the standard deviation and centre of each flank, in the variable's units

    Returns
    -------
    FuzzySet

    Examples
    --------
    >>> gauss2mf(1, 2, 1, 4)(3.0)
    1.0
    """
    return FuzzySet("gauss2mf", (sigma1, c1, sigma2, c2))


def gbellmf(a: float, b: float, c: float) -> FuzzySet:
    """1 / (1 + |(x - c) / a|^(2 b)).

    Parameters
    ----------
    a, c : half the width at a degree of 0.5, and the centre, in the variable's units
    b : the steepness of its sides

    Returns
    -------
    FuzzySet

    Examples
    --------
    >>> gbellmf(2, 4, 6)(8.0)
    0.5
    """
    return FuzzySet("gbellmf", (a, b, c))


def sigmf(a: float, c: float) -> FuzzySet:
    """1 / (1 + exp(-a (x - c))).

    Parameters
    ----------
    a : the steepness, per unit of the variable. It is negative for a set that falls.
    c : where the degree is 0.5

    Returns
    -------
    FuzzySet

    Examples
    --------
    >>> sigmf(2, 4)(4.0)
    0.5
    """
    return FuzzySet("sigmf", (a, c))


def dsigmf(a1: float, c1: float, a2: float, c2: float) -> FuzzySet:
    """|sigmf(a1, c1) - sigmf(a2, c2)|.

    Parameters
    ----------
    a1, c1, a2, c2 : as in `sigmf`, for each sigmoid

    Returns
    -------
    FuzzySet

    Examples
    --------
    >>> round(dsigmf(5, 2, 5, 7)(7.0), 3)
    0.5
    """
    return FuzzySet("dsigmf", (a1, c1, a2, c2))


def psigmf(a1: float, c1: float, a2: float, c2: float) -> FuzzySet:
    """The product of `sigmf(a1, c1)` and `sigmf(a2, c2)`.

    Parameters
    ----------
    a1, c1, a2, c2 : as in `sigmf`, for each sigmoid. For a hump, give the second a negative steepness.

    Returns
    -------
    FuzzySet

    Examples
    --------
    >>> round(psigmf(5, 2, -5, 7)(7.0), 3)
    0.5
    """
    return FuzzySet("psigmf", (a1, c1, a2, c2))


@dataclass(frozen=True)
class Consequent:
    """What a Takagi-Sugeno rule concludes: `coefficients` . inputs + `offset`."""

    coefficients: tuple[float, ...]
    offset: float

    def __post_init__(self) -> None:
        assign(
            self,
            coefficients=tuple(finite("a consequent's coefficient", c) for c in self.coefficients),
            offset=finite("a consequent's offset", self.offset),
        )

    def row(self, n_inputs: int) -> tuple[float, ...]:
        """One coefficient for each input, then the offset."""
        return (*(self.coefficients or (0.0,) * n_inputs), self.offset)


def constant(value: float) -> Consequent:
    """A Takagi-Sugeno consequent of order 0.

    Parameters
    ----------
    value : in the output's units

    Returns
    -------
    Consequent

    Examples
    --------
    >>> constant(2).row(1)
    (0.0, 2.0)
    """
    return Consequent((), value)


def linear(coefficients: Sequence[float], offset: float = 0.0) -> Consequent:
    """A Takagi-Sugeno consequent of order 1, with one coefficient for each input of the system.

    Parameters
    ----------
    coefficients : in the order of the inputs, in the output's units per unit of each
    offset : in the output's units

    Returns
    -------
    Consequent

    Examples
    --------
    >>> linear([2, -1], 0.5).row(2)
    (2.0, -1.0, 0.5)
    """
    return Consequent(tuple(coefficients), offset)
