"""Find inputs at which no rule fires.

A rule is one conjunction of premises for each of its alternatives. A conjunction is alive where none of its
premises is 0, and a set of conjunctions is held as the bits of an integer.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from fuzzyctl._jit import Array, Indices, inner, tiered
from fuzzyctl.fuzzy._membership import DEGREE_STEPS, degree
from fuzzyctl.fuzzy.rules import Clause, Rule, alternatives
from fuzzyctl.fuzzy.variables import Variable

MAX_STATES = 50_000  # distinct sets of live conjunctions
MAX_CONJUNCTIONS = 1_000_000
MAX_STEPS = 2_000_000  # values tried

Conjunction = Sequence[Clause]


class Gap(NamedTuple):
    """A point within the input ranges at which no rule for `output` fires."""

    output: str
    point: tuple[float, ...]


class _Search(NamedTuple):
    """The inputs that make a gap, if one was found; any other input may have any value."""

    gap: dict[str, float] | None
    complete: bool = True


@inner
def _is_zero(record: Array, x: float) -> bool:
    return degree(record, 0, x, x) == 0.0


@tiered(lambda record, points, knots, flips: 3 * DEGREE_STEPS * knots.size)
def _find_flips(record: Array, points: Array, knots: Indices, flips: Indices) -> int:
    """Write the indices of `points` at which a stored set turns to 0, or back, and return how many there are.

    `knots` are the indices of the set's own knots. Between two it is monotonic, so it flips once at most.
    """
    count = 0
    before = -1
    was_zero = False
    for knot in knots:
        for probe in range(max(knot - 1, before + 1), min(knot + 2, points.size)):  # An edge may be vertical.
            if _is_zero(record, points[probe]) != was_zero:
                flip = probe
                while flip - before > 1:
                    middle = (before + flip) // 2
                    if _is_zero(record, points[middle]) == was_zero:
                        before = middle
                    else:
                        flip = middle
                flips[count] = flip
                count = count + 1
                was_zero = not was_zero
            before = probe
    return count


class _Axis:
    """An input's range as its knots (even indices of `points`) and one point between each two (odd indices)."""

    def __init__(self, variable: Variable) -> None:
        knots = variable.knots()
        self.variable = variable
        self.points = np.empty(2 * knots.size - 1)
        self.points[::2] = knots
        self.points[1::2] = 0.5 * (knots[:-1] + knots[1:])
        self._knots = knots
        self._flips: dict[Clause, list[int]] = {}

    def flips(self, clause: Clause) -> list[int]:
        """The indices at which a premise turns to 0, then back, and so on."""
        if clause not in self._flips:
            term = self.variable.sets[clause.term]
            own = 2 * np.searchsorted(self._knots, term.knots_within(*self.variable.range))
            found = np.empty(3 * own.size, dtype=np.int64)
            count = _find_flips(np.array(term.record(clause.negated)), self.points, own, found)
            self._flips[clause] = found[:count].tolist()
        return self._flips[clause]

    def value(self, start: int, end: int) -> float:
        """A point of a stretch of indices; not a knot, if the stretch has another."""
        return float(self.points[start + 1 if start % 2 == 0 and start + 1 < end else start])


def _options(axis: _Axis, users: dict[Clause, list[int]], n_conjunctions: int) -> dict[int, float]:
    """Sets of conjunctions that a value of one input leaves alive, each with that value.

    `users` lists the conjunctions that hold each premise on this input. The sweep from left to right passes over a
    stretch if the next one only loses premises, or if it only gained some itself: a gap there is one next door too.
    """
    changes: dict[int, list[tuple[Clause, int]]] = defaultdict(list, {0: []})
    for clause in users:
        for i, at in enumerate(axis.flips(clause)):
            changes[at].append((clause, -1 if i % 2 else 1))
    everything = (1 << n_conjunctions) - 1
    alive = bytearray(everything.to_bytes(n_conjunctions // 8 + 1, "little"))
    zero_premises = Counter[int]()
    options: dict[int, float] = {}
    for start, end in pairwise([*sorted(changes), axis.points.size]):
        for clause, change in changes[start]:
            for conjunction in users[clause]:
                zero_premises[conjunction] += change
                byte, bit = divmod(conjunction, 8)
                alive[byte] = alive[byte] & ~(1 << bit) if zero_premises[conjunction] else alive[byte] | 1 << bit
        lost_some = start == 0 or any(change > 0 for _, change in changes[start])
        next_gains = end == axis.points.size or any(change < 0 for _, change in changes[end])
        if lost_some and next_gains:
            options.setdefault(int.from_bytes(alive, "little"), axis.value(start, end))
    return options


def _certain(options: Sequence[dict[int, float]], everything: int) -> list[int]:
    """For each input, and past the last, the conjunctions that survive every option of it and of later inputs."""
    certain = [everything]
    for option in reversed(options):
        survivors = certain[-1]
        for bits in option:
            survivors &= bits
        certain.append(survivors)
    return certain[::-1]


def _search(options: dict[str, dict[int, float]], n_conjunctions: int) -> _Search:
    """Choose an option for each input in turn, depth first, until no conjunction is alive."""
    levels = list(options.values())
    everything = (1 << n_conjunctions) - 1
    certain = _certain(levels, everything)

    def choices(alive: int, point: tuple[float, ...]) -> Iterator[tuple[int, tuple[float, ...]]]:
        return ((alive & bits, (*point, value)) for bits, value in levels[len(point)].items())

    stack: list[Iterator[tuple[int, tuple[float, ...]]]] = [iter([(everything, ())])]
    seen = set[tuple[int, int]]()
    steps = 0
    while stack:
        for alive, point in stack[-1]:
            if alive == 0:
                return _Search(dict(zip(options, point, strict=False)))
            steps += 1
            if steps > MAX_STEPS or len(seen) > MAX_STATES:
                return _Search(None, complete=False)
            if not alive & certain[len(point)] and (len(point), alive) not in seen:
                seen.add((len(point), alive))
                stack.append(choices(alive, point))
                break
        else:
            stack.pop()
    return _Search(None)


def _search_rules(axes: dict[str, _Axis], rules: Sequence[Rule]) -> _Search:
    conjunctions: list[Conjunction] = []
    for rule in rules:
        if (own := alternatives(rule)) is None or len(conjunctions) > MAX_CONJUNCTIONS:
            return _Search(None, complete=False)
        conjunctions += own
    users: dict[str, dict[Clause, list[int]]] = defaultdict(lambda: defaultdict(list))
    for number, clauses in enumerate(conjunctions):
        for clause in clauses:
            users[clause.variable][clause].append(number)
    options = {name: _options(axes[name], users[name], len(conjunctions)) for name in axes if name in users}
    return _search(options, len(conjunctions))


def find_gaps(
    inputs: Sequence[Variable], outputs: Sequence[Variable], rules: Sequence[Rule]
) -> tuple[tuple[Gap, ...], bool]:
    """A gap for each output that has one, and whether the search was complete.

    Whether a set is zero changes only at its knots, so the knots and one point between each two stand for
    the whole range. The search is exact within `MAX_STATES` and `MAX_STEPS`.
    """
    axes = {variable.name: _Axis(variable) for variable in inputs}
    deciding: dict[str, list[int]] = {output.name: [] for output in outputs}
    for number, rule in enumerate(rules):
        if rule.weight > 0:
            for clause in rule.conclusions:
                deciding[clause.variable].append(number)
    searches: dict[tuple[int, ...], _Search] = {}  # Outputs with the same rules share one.
    middles = {variable.name: sum(variable.range) / 2 for variable in inputs}
    gaps = []
    for output, listed in deciding.items():
        numbers = tuple(listed)
        if numbers not in searches:
            searches[numbers] = _search_rules(axes, [rules[number] for number in numbers])
        if (found := searches[numbers].gap) is not None:
            gaps.append(Gap(output, tuple((middles | found).values())))
    return tuple(gaps), all(search.complete for search in searches.values())
