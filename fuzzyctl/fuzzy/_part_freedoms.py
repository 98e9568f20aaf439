"""The freedoms of one system that is not a chain."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fuzzyctl._jit import Array
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.fuzzy._moves import Moves, tops_of
from fuzzyctl.fuzzy._symmetry import NO_SYMMETRY, Symmetry, symmetry_of
from fuzzyctl.fuzzy.numbers import Numbering, Numbers
from fuzzyctl.fuzzy.repacking import Repacker
from fuzzyctl.fuzzy.system import FuzzySystem
from fuzzyctl.fuzzy.variables import Variable

MAX_FREE = 2000  #: entries of the vector
_PROJECTIONS = 30
_DIGITS = 5  # of a change, below its unit
_EXACT_DIGITS = 12


class Named(NamedTuple):
    """What one name in `free` stands for: terms by their variable and name, and rules by their index."""

    terms: Sequence[tuple[str, str]] = ()
    conclusions: Sequence[int] = ()
    weights: Sequence[int] = ()


class _Choice(NamedTuple):
    """A free conclusion, and its mirror image: their indices, and a row of terms for each place on the output."""

    conclusions: list[int]
    options: list[list[int]]
    start: int


def _ranked(output: Variable) -> list[str]:
    """The names of an output's terms, from the lowest."""
    places = {name: float(np.take(term.params, tops_of(term)).mean()) for name, term in output.sets.items()}
    places |= {name: term.offset for name, term in output.consequents.items()}
    return sorted(places, key=places.__getitem__)


class PartFreedoms:
    """As `Freedoms`, which has the attributes."""

    def __init__(self, system: FuzzySystem, named: Sequence[Named], symmetric: bool) -> None:
        self.start = system
        self.numbering = Numbering(system)
        symmetry = symmetry_of(system) if symmetric else NO_SYMMETRY
        self.partners = symmetry.partners or list(range(system.n_rules))
        rules = {r for own in named for r in own.conclusions}
        terms = {term for own in named for term in own.terms if term in self.numbering.slices}
        self._choices: list[_Choice] = []
        moves = Moves(self.numbering)
        for variable in self.numbering.variables.values():
            moves.add_sets(variable)
            moves.mirror_sets(variable, symmetry.sets.get(variable.name, {}))
        for o in range(len(system.outputs)):
            terms |= self._add_output(o, rules, symmetry, moves)
        moves.add_weights(symmetry.partners)
        weights = {self.numbering.weights.start + r for own in named for r in own.weights}
        self._arrange(moves, self._values_of(terms, moves) | weights)
        self.repacker = Repacker(self.numbering)

    def _add_output(self, o: int, rules: set[int], symmetry: Symmetry, moves: Moves) -> set[tuple[str, str]]:
        """A free rule chooses among the output's terms, unless each has a consequent of its own. Those it gives."""
        output = self.start.outputs[o]
        own = {c.rule: (k, c.clause.term) for k, c in enumerate(self.numbering.conclusions) if c.output == o}
        are_labels = bool(output.sets) or len({term for _, term in own.values()}) < len(own)
        mirror = symmetry.concluded.get(output.name)
        if output.consequents:
            moves.add_consequents(output, are_labels)
            moves.mirror_consequents(output, mirror or {}, output.name in symmetry.odd)
        if not are_labels:
            return {(output.name, term) for r, (_, term) in own.items() if r in rules}
        index = {name: i for i, name in enumerate(output.terms)}
        ranked = [name for name in _ranked(output) if mirror is None or name in mirror]
        for r, (k, term) in own.items():
            partner = r if mirror is None else self.partners[r]
            if partner < r or not rules & {r, partner} or (partner == r and output.name in symmetry.odd):
                continue
            options = [[index[mirror[name] if mirror and partner != r else name], index[name]] for name in ranked]
            self._choices.append(_Choice([own[partner][0], k], options, ranked.index(term)))
        return set()

    def _values_of(self, terms: set[tuple[str, str]], moves: Moves) -> set[int]:
        """A set of a partition moves its peak and the feet that stand there, but not its neighbours' peaks."""
        slices = self.numbering.slices
        values = {i for term in terms for i in range(slices[term].start, slices[term].stop)}
        variables = self.numbering.variables.values()
        tops = {slices[v.name, name].start + i for v in variables for name, s in v.sets.items() for i in tops_of(s)}
        for group in map(set, moves.shared):
            if group & tops and not group & tops & values:
                values -= group
        return values

    def _arrange(self, moves: Moves, wanted: set[int]) -> None:
        """Give an entry to each group of tied values that is wanted and can move."""
        leaders, signs = np.array([moves.leader(i) for i in range(moves.start.size)]).T
        leaders = leaders.astype(int)
        units = moves.units[leaders] * signs
        ends = np.array([moves.low, moves.high])
        ratios = np.divide(ends, moves.start, out=np.ones_like(ends), where=moves.is_ratio & (moves.start != 0))
        ends = np.where(moves.is_ratio, np.log(ratios), ends - moves.start) / units
        low = np.full(leaders.size, -np.inf)
        high = -low
        np.maximum.at(low, leaders, ends.min(axis=0))
        np.minimum.at(high, leaders, ends.max(axis=0))
        kept = [leader for leader in np.unique(leaders[sorted(wanted)]).tolist() if low[leader] < high[leader]]
        self.size = len(kept) + len(self._choices)
        if self.size > MAX_FREE:
            raise FuzzyctlError(f"{self.size:,} numbers are free, and at most {MAX_FREE:,} can be. Name fewer in free.")
        self._moving = np.flatnonzero(np.isin(leaders, kept))
        self._entries = np.searchsorted(kept, leaders[self._moving])
        self._units = units[self._moving]
        self._is_ratio = moves.is_ratio[self._moving]
        self._limits = moves.low[self._moving], moves.high[self._moving]
        self.low = np.array([*low[kept], *(-own.start - 0.49 for own in self._choices)])
        self.high = np.array([*high[kept], *(len(own.options) - own.start - 0.51 for own in self._choices)])
        self.is_choice = np.arange(self.size) >= len(kept)
        self.is_weight = np.zeros(self.size, dtype=bool)
        self.is_weight[self._entries] = self._moving >= self.numbering.weights.start
        columns = dict(zip(self._moving.tolist(), self._entries.tolist(), strict=True))
        orders = [row for row in moves.orders if row.keys() & columns.keys()]
        self._orders = np.zeros((len(orders), self.size))
        for row, order in zip(self._orders, orders, strict=True):
            for i in order.keys() & columns.keys():
                row[columns[i]] += order[i] * units[i] / moves.room(order)

    def feasible(self, vector: Array) -> Array:
        """A vector nearby that keeps every bound and order."""
        vector = np.minimum(np.maximum(vector, self.low), self.high)
        for _ in range(_PROJECTIONS):
            used = -self._orders @ vector
            if not used.size or used.max() <= 1 + 1e-9:
                return vector
            row = self._orders[used.argmax()]
            vector = np.clip(vector + (used.max() - 1) / (row @ row) * row, self.low, self.high)
        return np.where(self.is_choice, vector, vector / max((-self._orders @ vector).max(), 1.0))

    def numbers(self, vector: Array, readable: bool = False) -> Numbers:
        """If `readable`, the changes are rounded to about five digits."""
        vector = self.feasible(vector)
        values, choices = (own.copy() for own in self.numbering.start)
        start = values[self._moving]
        change = self._units * vector[self._entries]
        if self._is_ratio.any():
            change = np.where(self._is_ratio, start * np.expm1(change * self._is_ratio), change)
        if readable:
            sizes = np.abs(np.where(self._is_ratio, start, 1.0) * self._units)
            grid = 10.0 ** (np.ceil(np.log10(sizes)) - _DIGITS)
            change = np.round(change / grid) * grid
        moved = start + change
        if readable:
            moved = np.where(change == 0, start, [float(f"{value:.{_EXACT_DIGITS}g}") for value in moved])
        values[self._moving] = np.minimum(np.maximum(moved, self._limits[0]), self._limits[1])
        steps = np.rint(vector[self.is_choice])
        for i in np.flatnonzero(steps).tolist():
            choice = self._choices[i]
            for k, term in zip(choice.conclusions, choice.options[choice.start + int(steps[i])], strict=True):
                choices[k] = term
        return Numbers(values, choices)

    def outputs(self, vector: Array, rows: Array) -> Array:
        out = self.repacker.outputs(self.repacker.packed(self.numbers(vector), len(rows)), rows)
        if (missing := np.isnan(out)).any():
            np.copyto(out, [self.start.fallback(output) for output in self.start.outputs], where=missing)
        return out
