"""What the rules conclude for an output: its kinds of sets, and their aggregate before defuzzification."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from fuzzyctl._jit import Array, tiered
from fuzzyctl.fuzzy._layout import Methods
from fuzzyctl.fuzzy._membership import OPERATORS, combine
from fuzzyctl.fuzzy._membership import degrees as degrees_in
from fuzzyctl.fuzzy.rules import Clause, Rule
from fuzzyctl.fuzzy.sets import FuzzySet
from fuzzyctl.fuzzy.variables import Variable

_LISTED = 5  # names in a message


class Conclusions(NamedTuple):
    """The concluded sets of one output, by kind. Each is named as in a rule: `low`, or `not low`."""

    output: Variable
    wide: list[str]
    singletons: dict[str, list[float]]
    empty: list[str]

    @property
    def places(self) -> tuple[float, ...]:
        """Where the singletons stand, in rising order."""
        return tuple(sorted({place for places in self.singletons.values() for place in places}))

    def remarks(self, by_area: bool) -> list[str]:
        """A sentence for each kind of conclusion that counts for less than its author will expect."""
        name = self.output.name
        (low, high) = self.output.range
        remarks = []
        if self.empty:
            remarks.append(
                f"rules that conclude {_listed(self.empty)} have no effect on {name!r}: such a set is 0 over the "
                f"whole range, {low:g} to {high:g}. Widen the range or move the set."
            )
        if by_area and self.singletons and self.wide:
            remarks.append(
                f"{name!r} mixes singletons ({_listed(self.singletons)}) with wide sets ({_listed(self.wide)}). "
                "A singleton has no area, so any wide set that fires outweighs it. Make all of them wide, or none."
            )
        return remarks


def _listed(names: Iterable[str]) -> str:
    quoted = [repr(name) for name in names]
    more = f" and {len(quoted) - _LISTED} more" if len(quoted) > _LISTED else ""
    return ", ".join(quoted[:_LISTED]) + more


def _has_area(term: FuzzySet, negated: bool, low: float, high: float) -> bool:
    knots = term.knots_within(low, high)
    middles = 0.5 * (knots[:-1] + knots[1:])
    inside = middles[(knots[:-1] < middles) & (middles < knots[1:])]  # Neighbouring floats have none between them.
    return bool(np.any(term(inside) != float(negated)))


def _classify(output: Variable, used: Iterable[tuple[str, bool]]) -> Conclusions:
    found = Conclusions(output, [], {}, [])
    for name, negated in used:
        term = output.sets[name]
        label = f"not {name}" if negated else name
        places = [] if negated else term.singletons(*output.range).tolist()
        if places:
            found.singletons[label] = places
        if _has_area(term, negated, *output.range):
            found.wide.append(label)
        elif not places:
            found.empty.append(label)
    return found


def survey(outputs: Sequence[Variable], rules: Sequence[Rule]) -> list[Conclusions]:
    """The conclusions of each output of a Mamdani system."""
    used: dict[str, dict[tuple[str, bool], None]] = {output.name: {} for output in outputs}  # as ordered sets
    for rule in rules:
        for clause in rule.conclusions:
            used[clause.variable][clause.term, clause.negated] = None
    return [_classify(output, used[output.name]) for output in outputs]


_SAMPLES = 1001

Fired = Sequence[tuple[Clause, float]]  # conclusions, each with the strength of its rule


class OutputSet(NamedTuple):
    """Rising values of an output, and the degree to which the rules conclude each."""

    values: Array
    degrees: Array


@tiered(lambda implication, aggregation, strength, degrees, total, out: out.size)
def _add(implication: int, aggregation: int, strength: float, degrees: Array, total: Array, out: Array) -> None:
    for i in range(out.size):
        out[i] = combine(aggregation, total[i], combine(implication, strength, degrees[i]))


def with_conclusion(total: Array, degrees: Array, strength: float, methods: Methods) -> Array:
    """The degrees of an aggregated set, after one more rule has concluded a set."""
    out = np.empty(total.size)
    _add(OPERATORS.index(methods.implication), OPERATORS.index(methods.aggregation), strength, degrees, total, out)
    return out


def aggregated_sets(output: Variable, fired: Fired, methods: Methods) -> OutputSet:
    """A Mamdani output's set over its range, with vertical edges and singletons upright."""
    outlines = [output.sets[term].outline(*output.range, 2)[0] for term in {clause.term for clause, _ in fired}]
    values = np.unique(np.concatenate([np.linspace(*output.range, _SAMPLES), *outlines]))
    degrees = np.zeros(values.size)
    own = np.empty(values.size)
    for clause, strength in fired:
        record = np.array(output.sets[clause.term].record(clause.negated, clause.power))
        degrees_in(record, values, own)
        degrees = with_conclusion(degrees, own, strength, methods)
    return OutputSet(values, degrees)


def aggregated_numbers(output: Variable, fired: Fired, methods: Methods, point: Array) -> OutputSet:
    """A Takagi-Sugeno output's set: the value of each distinct conclusion at a point, with its strength."""
    strengths: dict[tuple[float, ...], float] = {}
    for clause, strength in fired:
        row = output.consequents[clause.term].row(point.size)
        strengths[row] = combine(OPERATORS.index(methods.aggregation), strengths.get(row, 0.0), strength)
    values = np.reshape(list(strengths), (-1, point.size + 1)) @ np.append(point, 1.0)
    order = np.argsort(values)
    return OutputSet(values[order], np.array(list(strengths.values()))[order])
