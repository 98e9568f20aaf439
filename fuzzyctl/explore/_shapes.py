"""Terms by where they stand: any shape from four corners, the corners of any shape, and even partitions."""

import math
from collections.abc import Sequence
from dataclasses import replace
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from fuzzyctl.design.partition import FAR
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.fuzzy import Consequent, FuzzySet, IntervalConsequent, Type2Set, Variable, constant
from fuzzyctl.fuzzy.sets import LEFT, RIGHT, SHAPES

Term = FuzzySet | Consequent
Span = tuple[float, float]

CONSEQUENT_SHAPES = ("constant", "linear")

_FORMULAS = ("linear", "interval")
_DIGITS = 5  # that a new number keeps, counted from the first of the range's width
_SAMPLES = 1201  # over a range and as much again to each side
_TOP = 0.95  # of the greatest degree
_NARROWEST = 0.02  # of a range: a side of a curved set, which cannot be vertical
_HALF_HEIGHT = math.sqrt(2 * math.log(2))  # standard deviations from the centre of a Gaussian
_SIGMOID_RISE = 6.0  # slope times distance, over which it goes from 5% to 95%


class Corners(NamedTuple):
    """A set rises from `a` to `b`, and falls from `c` to `d`."""

    a: float
    b: float
    c: float
    d: float

    @property
    def middle(self) -> float:
        """Of its top."""
        return (self.b + self.c) / 2


def peaked(peak: float, reach: float) -> Corners:
    """Those of a triangle."""
    return Corners(peak - reach, peak, peak, peak + reach)


def shape_of(term: Term) -> str:
    """As a file names it."""
    if isinstance(term, FuzzySet):
        return term.shape
    return "interval" if isinstance(term, IntervalConsequent) else CONSEQUENT_SHAPES[bool(term.coefficients)]


def tidy(value: float, span: Span) -> float:
    """Without the digits that say nothing in a range."""
    return round(value, _DIGITS - 1 - math.floor(math.log10(span[1] - span[0]))) + 0.0


def corners_of(term: FuzzySet, span: Span) -> Corners:
    """Those of the trapezoid that is nearest to a set. A side that is open closes beyond the range."""
    low, high = span
    if places := SHAPES[term.shape].corners:
        a, b, c, d = ({LEFT: -FAR, RIGHT: FAR}.get(place) or term.params[place] for place in places)
    else:
        x = np.linspace(2 * low - high, 2 * high - low, _SAMPLES)
        degrees = term(x)
        b, c = x[degrees >= _TOP * degrees.max()][[0, -1]].tolist()
        left, right = x[degrees >= degrees.max() / 2][[0, -1]].tolist()
        a, b = (-FAR, -FAR) if b == x[0] else (2 * left - b, b)
        c, d = (FAR, FAR) if c == x[-1] else (c, 2 * right - c)
    if b <= -FAR:
        b = min(low, c)
    if c >= FAR:
        c = max(high, b)
    side = max(b - a if a > -FAR else 0.0, d - c if d < FAR else 0.0) or (high - low) / 2
    return Corners(a if a > -FAR else b - side, b, c, d if d < FAR else c + side)


def shaped(shape: str, corners: Corners, span: Span) -> FuzzySet:
    """The set of some shape that is nearest to a trapezoid. One that only rises or falls takes that side."""
    a, b, c, d = corners
    middle = corners.middle
    rise, fall = (max(side, _NARROWEST * (span[1] - span[0])) for side in (b - a, d - c))
    left = b - rise / 2
    right = c + fall / 2
    centre = (left + right) / 2
    width = right - left
    flat = (a, b, c, d) if b < c else (a, b - (b - a) / 4, c + (d - c) / 4, d)
    up = _SIGMOID_RISE / rise
    down = _SIGMOID_RISE / fall
    params: dict[str, Sequence[float]] = {
        "trimf": (a, middle, d),
        **dict.fromkeys(("trapmf", "pimf"), flat),
        **dict.fromkeys(("linsmf", "smf", "arcmf"), (b - rise, b)),
        **dict.fromkeys(("linzmf", "zmf"), (c, c + fall)),
        "gaussmf": (width / 2 / _HALF_HEIGHT, centre),
        "gauss2mf": (rise / 2 / _HALF_HEIGHT, b, fall / 2 / _HALF_HEIGHT, c),
        "gbellmf": (width / 2, 2.0, centre),
        "sigmf": (up, left),
        "dsigmf": (up, left, down, right),
        "psigmf": (up, left, -down, right),
        "rectmf": (left, right),
        "concavemf": (left, b),
        "cosinemf": (centre, 2 * width),
        "spikemf": (centre, 5 * width),
        "semiellipsemf": (b - rise, c + fall),
        "discretemf": (flat[0], 0.0, flat[1], 1.0, flat[2], 1.0, flat[3], 0.0),
    }
    # A slope or a degree is not in the variable's units, so it may be small beside the range.
    rounded = (tidy(value, span) for value in params[shape])
    unitless = {"gbellmf": (1,), "sigmf": (0,), "dsigmf": (0, 2), "psigmf": (0, 2), "discretemf": (1, 3, 5, 7)}
    kept = unitless.get(shape, ())
    pairs = enumerate(zip(params[shape], rounded, strict=True))
    return FuzzySet(shape, tuple(float(f"{own:.{_DIGITS}g}") if i in kept else near for i, (own, near) in pairs))


def in_place_of(old: FuzzySet, new: FuzzySet) -> FuzzySet:
    """The new set, with the footprint of uncertainty of an old one of type 2."""
    return Type2Set(new.shape, new.params, old.scale, old.lag) if isinstance(old, Type2Set) else new


def _spread_set(term: FuzzySet, corners: Corners, span: Span) -> FuzzySet:
    moved = shaped(term.shape, corners, span)
    if len(moved.params) == len(term.params):  # An open side stays open.
        pairs = zip(term.params, moved.params, strict=True)
        moved = replace(moved, params=tuple(old if abs(old) >= FAR else new for old, new in pairs))
    return in_place_of(term, moved)


def places_of(variable: Variable) -> dict[str, float]:
    """By name and from the lowest, the peak of each set, or the offset of each consequent."""
    places = {name: corners_of(term, variable.range).middle for name, term in variable.sets.items()}
    places |= {name: term.offset for name, term in variable.consequents.items()}
    return dict(sorted(places.items(), key=itemgetter(1)))


def spread(variable: Variable, span: Span) -> Variable:
    """Over a range, with its sets or constants at even distances. They keep their shapes and their order."""
    moved = replace(variable, range=span)
    low, high = moved.range
    places = [name for name in places_of(variable) if shape_of(variable.terms[name]) not in _FORMULAS]
    reach = (high - low) / max(len(places) - 1, 1)
    terms = dict(variable.terms)
    for order, name in enumerate(places):
        peak = low + order * reach if len(places) > 1 else (low + high) / 2
        term = terms[name]
        is_set = isinstance(term, FuzzySet)
        terms[name] = (
            _spread_set(variable.sets[name], peaked(peak, reach), span) if is_set else constant(tidy(peak, span))
        )
    return replace(moved, terms=terms)


def can_spread(variable: Variable) -> bool:
    """Whether it has several terms, and each has a place."""
    return len(variable.terms) > 1 and not any(shape_of(term) in _FORMULAS for term in variable.terms.values())


def is_even(variable: Variable) -> bool:
    """Whether its terms stand as `spread` leaves them."""
    try:
        return can_spread(variable) and spread(variable, variable.range) == variable
    except FuzzyctlError:  # Its range is too narrow for such sets.
        return False
