"""How the values of a system may move: which move together, how far, and in which order they must stay."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import pairwise

import numpy as np

from fuzzyctl._jit import Array
from fuzzyctl.fuzzy import _membership as mf
from fuzzyctl.fuzzy._symmetry import Mirror
from fuzzyctl.fuzzy.interval.sets import Type2Set
from fuzzyctl.fuzzy.numbers import Numbering, places_of, widths_of
from fuzzyctl.fuzzy.sets import LEFT, RIGHT, SHAPES, FuzzySet
from fuzzyctl.fuzzy.variables import Variable

_SAME = 2e-4  # of a range. Files give shared knots to four digits, and round them apart.
_KEPT = 0.1  # of the distance between two knots that must stay in order
_WIDTH_UNIT = 0.4  # of the logarithm of a width
_MOST_WIDENING = 10.0
_DEGREE_UNIT = 0.3  # of a weight, and of the scale and lag of a type-2 set
_LEAST_DEGREE = 0.02  # of a weight or scale. At 0, no rule might fire.
_MOST_LAG = 0.9


def tops_of(term: FuzzySet) -> list[int]:
    """The parameters that say where a set is highest."""
    shape = SHAPES[term.shape]
    if shape.code == mf.POLYLINE:
        return [i for i in places_of(term) if term.params[i + 1] == max(term.params[1::2])]
    return sorted({i for i in shape.corners[1:3] if i >= 0}) or places_of(term)


def _feet(term: FuzzySet) -> tuple[int | None, int | None]:
    """The parameters at which a set leaves 0, and returns to it."""
    shape = SHAPES[term.shape]
    if shape.code == mf.POLYLINE:
        return None if term.params[1] else 0, None if term.params[-1] else len(term.params) - 2
    if not shape.corners:
        return None, None
    return None if shape.corners[0] == LEFT else 0, None if shape.corners[3] == RIGHT else shape.corners[3]


class Moves:
    """Gathers the limits on each of a system's values, which are known by their index.

    Attributes
    ----------
    units : a large change of each, or of its logarithm if it `is_ratio`
    low, high : its bounds
    orders : weighted sums of values, each of which must keep some of its positive size
    """

    def __init__(self, numbering: Numbering) -> None:
        self._numbering = numbering
        self.start = numbering.start.values
        self.units = np.ones(self.start.size)
        self.is_ratio = np.zeros(self.start.size, dtype=bool)
        self.low = self.start.copy()
        self.high = self.start.copy()
        self.orders: list[dict[int, float]] = []
        self._leaders = list(range(self.start.size))
        self._signs = [1.0] * self.start.size
        self.shared: list[list[int]] = []  #: the knots that stand in one place

    def leader(self, i: int) -> tuple[int, float]:
        """The value that another follows, and 1 if it moves the same way or -1 if the opposite."""
        sign = 1.0
        while self._leaders[i] != i:
            sign *= self._signs[i]
            i = self._leaders[i]
        return i, sign

    def tie(self, i: int, j: int, sign: float = 1.0) -> None:
        """A value that would have to move against itself stays where it is."""
        first, first_sign = self.leader(i)
        second, second_sign = self.leader(j)
        if first != second:
            self._leaders[second] = first
            self._signs[second] = sign * first_sign * second_sign
        elif sign * first_sign * second_sign < 0:
            self._allow(i, self.units[i], self.start[i], self.start[i])

    def _allow(self, i: int | slice, unit: float | Array, low: float | Array, high: float | Array) -> None:
        self.units[i] = unit
        self.low[i] = np.minimum(low, self.start[i])
        self.high[i] = np.maximum(high, self.start[i])

    def _order(self, before: Sequence[int], after: Sequence[int], least: float) -> None:
        """The mean of some values stays below that of some others, if it now does by more than `least`."""
        row: dict[int, float] = defaultdict(float)
        for members, sign in ((before, -1), (after, 1)):
            for i in members:
                row[i] += sign / len(members)
        if sum(self.start[i] * factor for i, factor in row.items()) > least:
            self.orders.append(row)

    def _add_set(self, variable: Variable, term: FuzzySet, first: int, outermost: Sequence[int]) -> None:
        low, high = variable.range
        span = high - low
        unit = 0.5 * span / len(variable.sets)
        code = SHAPES[term.shape].code
        for i in places_of(term):
            place = term.params[i]
            end = low if place < (low + high) / 2 else high
            if widths_of(term):
                self._allow(first + i, unit, low - unit, high + unit)
            elif i not in tops_of(term) and first + i not in outermost:
                self._allow(first + i, unit, low - span, high + span)
            elif abs(place - end) <= _SAME * span:
                self._allow(first + i, unit, place, place)
            elif low < place < high:
                self._allow(first + i, unit, low, high)
            else:  # The end of the range stays within the set.
                nearest = end if i in tops_of(term) else end + _KEPT * (place - end)
                self._allow(first + i, unit, *sorted((nearest, place + np.copysign(span, place - end))))
        for i in widths_of(term):
            least = 1.0 if code == mf.COSINE else 1 / _MOST_WIDENING  # A narrower cosine could leave a gap.
            self._allow(first + i, _WIDTH_UNIT, *sorted((term.params[i] * least, term.params[i] * _MOST_WIDENING)))
            self.is_ratio[first + i] = True
        for before, after in pairwise(sorted(places_of(term), key=term.params.__getitem__)):
            self._order([first + before], [first + after], _SAME * span)
        if isinstance(term, Type2Set) and term.lower is None:
            scale = first + len(term.params)
            self._allow(scale, _DEGREE_UNIT, _LEAST_DEGREE, 1.0)
            self._allow(slice(scale + 1, scale + 3), _DEGREE_UNIT, 0.0, _MOST_LAG)
            self.tie(scale + 1, scale + 2)

    def add_sets(self, variable: Variable) -> None:
        """Shared knots stay shared, the sets stay in their order, and neighbours that overlap go on doing so."""
        same = _SAME * np.ptp(variable.range)
        sets = [(self._numbering.slices[variable.name, name].start, term) for name, term in variable.sets.items()]
        sets.sort(key=lambda own: float(np.take(own[1].params, tops_of(own[1])).mean()))
        outermost = [first + places_of(term)[end] for end in (0, -1) for first, term in sets[end:][:1]]
        for first, term in sets:
            self._add_set(variable, term, first, outermost)
        knots = [first + i for first, term in sets if not widths_of(term) for i in places_of(term)]
        groups: list[list[int]] = []
        for i in sorted(knots, key=self.start.__getitem__):
            if groups and self.start[i] - self.start[groups[-1][-1]] <= same:
                self.tie(groups[-1][0], i)
                groups[-1].append(i)
            else:
                groups.append([i])
        self.shared += groups
        for (left_at, left), (right_at, right) in pairwise(sets):
            self._order([left_at + i for i in tops_of(left)], [right_at + i for i in tops_of(right)], same)
            end = _feet(left)[1]
            beginning = _feet(right)[0]
            if end is not None and beginning is not None:
                self._order([right_at + beginning], [left_at + end], same)

    def add_consequents(self, output: Variable, are_labels: bool) -> None:
        """Constants that are labels, which several rules conclude, stay in their order."""
        inputs = self._numbering.system.inputs
        slices = [self._numbering.slices[output.name, name] for name in output.consequents]
        offsets = sorted((own.stop - 1 for own in slices), key=self.start.__getitem__)
        unit = 0.1 * max(np.ptp(output.range), np.ptp(self.start[offsets]))
        units = np.array([*(unit / np.abs(variable.range).max() for variable in inputs), unit])
        for own in slices:
            self._allow(own, units[own.start - own.stop :], -np.inf, np.inf)
        if are_labels and all(own.stop - own.start == 1 for own in slices):
            for before, after in pairwise(offsets):
                self._order([before], [after], 0.0)

    def add_weights(self, partners: Sequence[int]) -> None:
        first = self._numbering.weights.start
        self._allow(self._numbering.weights, _DEGREE_UNIT, _LEAST_DEGREE, 1.0)
        for rule, partner in enumerate(partners):
            self.tie(first + rule, first + partner)

    def mirror_sets(self, variable: Variable, mirror: Mirror) -> None:
        for name, image in mirror.items():
            term = variable.sets[name]
            own, other = (self._numbering.slices[variable.name, label] for label in (name, image))
            for i, j in zip(places_of(term), reversed(places_of(term)), strict=True):
                self.tie(own.start + i, other.start + j, -1.0)
            widths = widths_of(term)
            for i, j in zip(widths, widths if term.shape == "gbellmf" else widths[::-1], strict=True):
                self.tie(own.start + i, other.start + j)
            for i in range(len(term.params), own.stop - own.start):
                self.tie(own.start + i, other.start + i)

    def mirror_consequents(self, output: Variable, mirror: Mirror, is_odd: bool) -> None:
        for pair in mirror.items():
            own, other = (self._numbering.slices[output.name, name] for name in pair)
            sign = -1.0 if is_odd else 1.0
            self.tie(own.stop - 1, other.stop - 1, sign)
            for i, j in zip(range(own.start, own.stop - 1), range(other.start, other.stop - 1), strict=False):
                self.tie(i, j, -sign)

    def room(self, row: Mapping[int, float]) -> float:
        """By how much one of the `orders` may fall."""
        return (1 - _KEPT) * sum(self.start[i] * factor for i, factor in row.items())
