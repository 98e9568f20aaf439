"""An interval type-2 set: a band of degrees between a lower and an upper edge."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fuzzyctl._checks import assign, finite, finite_array, floats
from fuzzyctl._jit import Array
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.fuzzy.interval._kernel import edge_degrees
from fuzzyctl.fuzzy.rules import Clause
from fuzzyctl.fuzzy.sets import Consequent, FuzzySet

_PROBES = 17  # between two knots, at which the edges are compared
_ROUNDING = 1e-12


class Edge(NamedTuple):
    """scale * (base - lag) / (1 - lag) where that is positive, with one lag left of `peak` and one right of it.

    It is then raised to `power`, and complemented if `negated`.
    """

    base: FuzzySet
    lag: tuple[float, float] = (0.0, 0.0)
    peak: float = 0.0
    scale: float = 1.0
    power: float = 1.0
    negated: bool = False

    def record(self) -> list[float]:
        """As the kernels read it."""
        return [*self.lag, self.peak, self.scale, self.power, float(self.negated), *self.base.record()]

    def __call__(self, x: ArrayLike) -> Array:
        points = floats("x", x)
        out = np.empty(points.size)
        edge_degrees(np.array(self.record()), points.flatten(), out)
        return out.reshape(points.shape)

    def knots(self) -> Array:
        """Those of the base, and the feet at which it meets the lag."""
        from scipy.optimize import brentq

        knots = self.base.knots
        feet = []
        for a, b in pairwise(knots):
            lag = self.lag[0] if b <= self.peak else self.lag[1]
            if (self.base(a) - lag) * (self.base(b) - lag) < 0:
                feet.append(brentq(lambda x, lag=lag: self.base(x) - lag, a, b, xtol=1e-300, disp=False))
        return np.union1d(knots, feet)


@dataclass(frozen=True, repr=False)
class Type2Set(FuzzySet):
    """Build one with `type2`. As a `FuzzySet` it is its upper edge; `lower_edge` gives the other's degrees."""

    scale: float = 1.0
    lag: tuple[float, float] = (0.0, 0.0)
    lower: FuzzySet | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        lags = finite_array("lag", self.lag).ravel()
        if lags.size not in (1, 2) or lags.min() < 0 or lags.max() > 1:
            raise FuzzyctlError(f"a lag is from 0 to 1: give one, or one for each side; not {self.lag!r}.")
        assign(self, scale=finite("scale", self.scale), lag=(float(lags[0]), float(lags[-1])))
        if not 0 < self.scale <= 1:
            raise FuzzyctlError(f"the scale of a lower edge is above 0 and at most 1, not {self.scale:g}.")
        if self.lower is not None:
            if type(self.lower) is not FuzzySet:
                raise FuzzyctlError(f"lower must be a type-1 set, such as trimf(0, 1, 2); not {self.lower!r}.")
            self._check_order()

    def _check_order(self) -> None:
        knots = np.concatenate([self.knots, self.lower_edge.knots()])
        knots = np.unique([*knots, 2 * knots.min() - knots.max() - 1, 2 * knots.max() - knots.min() + 1])
        x = np.linspace(knots[:-1], knots[1:], _PROBES).ravel()
        if (excess := self.lower_edge(x) - self(x)).max() > _ROUNDING:
            raise FuzzyctlError(f"the lower edge of {self!r} is above the upper at {x[excess.argmax()]:g}; narrow it.")

    def __repr__(self) -> str:
        lower = "" if self.lower is None else f", {self.lower!r}"
        return f"type2({self.upper!r}{lower}, scale={self.scale!r}, lag={self.lag!r})"

    def written(self) -> str:
        lower = "" if self.lower is None else f", lower {self.lower.written()}"
        return f"{self.upper.written()}{lower}, scale {self.scale:.4g}, lag {self.lag[0]:.4g} and {self.lag[1]:.4g}"

    @cached_property
    def upper(self) -> FuzzySet:
        """The upper edge, as a type-1 set."""
        return FuzzySet(self.shape, self.params)

    @cached_property
    def lower_edge(self) -> Edge:
        """Call it for degrees."""
        base = self.lower or self.upper
        return Edge(base, self.lag, float(base.knots[np.argmax(base(base.knots))]), self.scale)

    def band(self, low: float, high: float, samples: int) -> tuple[Array, Array, Array]:
        """x, and the lower and upper degrees, to draw the set over a range."""
        corners = self.lower_edge.knots()
        x = np.union1d(self.outline(low, high, samples)[0], corners[(low < corners) & (corners < high)])
        return x, self.lower_edge(x), self(x)


def type2(
    upper: FuzzySet, lower: FuzzySet | None = None, *, scale: float = 1.0, lag: float | Sequence[float] = 0.0
) -> Type2Set:
    """An interval type-2 set. Its lower edge is `lower` or else `upper`, cut off below `lag` and `scale` high.

    Parameters
    ----------
    upper, lower : type-1 membership functions, between which lies the footprint of uncertainty
    scale, lag : MATLAB's LowerScale and LowerLag, from 0 to 1: the lower edge is scale * (degree - lag) / (1 - lag)
        where that is positive. Two lags are for the left and the right side.

    Returns
    -------
    Type2Set

    Examples
    --------
    >>> from fuzzyctl.fuzzy import trimf
    >>> type2(trimf(0, 1, 2), scale=0.8, lag=0.5).lower_edge([0.5, 0.75, 1.0])
    array([0. , 0.4, 0.8])
    """
    if type(upper) is not FuzzySet:
        raise FuzzyctlError(f"upper must be a type-1 set, such as trimf(0, 1, 2); not {upper!r}.")
    return Type2Set(upper.shape, upper.params, scale, lag, lower)  # type: ignore[arg-type]


@dataclass(frozen=True)
class IntervalConsequent(Consequent):
    """What a rule of a `SugenoType2` concludes if that is an interval. Build one with `between`.

    As a `Consequent` it is its left end. `width` is what the right end adds, so that the two move together.
    """

    width: Consequent

    def __post_init__(self) -> None:
        super().__post_init__()
        if len(self.width.coefficients) not in (0, len(self.coefficients)):
            raise FuzzyctlError("the width of an interval needs as many coefficients as its left end, or none.")

    @classmethod
    def between(cls, left: Consequent, right: Consequent) -> Consequent:
        """An interval, or a plain consequent if the ends are equal.

        Parameters
        ----------
        left, right : what counts for the left and for the right end of the `centroid`

        Returns
        -------
        Consequent

        Examples
        --------
        >>> from fuzzyctl.fuzzy import constant
        >>> IntervalConsequent.between(constant(1), constant(3)).right.offset
        3.0
        """
        if len(left.coefficients) != len(right.coefficients):
            raise FuzzyctlError("both ends of an interval need the same number of coefficients.")
        slopes = np.subtract(right.coefficients, left.coefficients).tolist()
        width = Consequent(tuple(slopes), right.offset - left.offset)
        return left if left == right else cls(left.coefficients, left.offset, width)

    @property
    def left(self) -> Consequent:
        """The left end."""
        return Consequent(self.coefficients, self.offset)

    @property
    def right(self) -> Consequent:
        """The right end."""
        n = len(self.coefficients)
        *slopes, offset = np.add(self.row(n), self.width.row(n)).tolist()
        return Consequent(tuple(slopes), offset)


def ends_of(term: Consequent) -> tuple[Consequent, Consequent]:
    """The left and the right end of a conclusion. A plain one is both."""
    return (term.left, term.right) if isinstance(term, IntervalConsequent) else (term, term)


def edges_of(clause: Clause, term: FuzzySet) -> tuple[Edge, Edge]:
    """The lower and the upper edge of a clause. A complement turns them round, and a type-1 set is both."""
    lower, upper = (term.lower_edge, Edge(term.upper)) if isinstance(term, Type2Set) else (Edge(term), Edge(term))
    lower, upper = (own._replace(power=clause.power, negated=clause.negated) for own in (lower, upper))
    return (upper, lower) if clause.negated else (lower, upper)
