"""A system's numbers as flat arrays, and the way back from other numbers to terms, rules and a system."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fuzzyctl._jit import Array, Indices
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.fuzzy import _membership as mf
from fuzzyctl.fuzzy.interval.sets import Type2Set
from fuzzyctl.fuzzy.rules import Clause, Rule
from fuzzyctl.fuzzy.sets import SHAPES, Consequent, FuzzySet
from fuzzyctl.fuzzy.system import FuzzySystem
from fuzzyctl.fuzzy.variables import Variable

Term = FuzzySet | Consequent

#: The parameters of a curved set that say how wide or steep it is. The others are places on the variable's axis.
_WIDTHS = {
    mf.GAUSS: (0,),
    mf.GAUSS2: (0, 2),
    mf.BELL: (0, 1),
    mf.SIGMOID: (0,),
    mf.SIGMOID_DIFFERENCE: (0, 2),
    mf.SIGMOID_PRODUCT: (0, 2),
    mf.COSINE: (1,),
    mf.SPIKE: (1,),
}


def widths_of(term: FuzzySet) -> tuple[int, ...]:
    """Which of its parameters are widths or slopes."""
    return _WIDTHS.get(SHAPES[term.shape].code, ())


def places_of(term: FuzzySet) -> list[int]:
    """Which of its parameters are knots or centres."""
    stride = 2 if SHAPES[term.shape].code == mf.POLYLINE else 1
    return [i for i in range(0, len(term.params), stride) if i not in widths_of(term)]


def _flat(term: Term) -> tuple[float, ...]:
    if isinstance(term, Consequent):
        return (*term.coefficients, term.offset)
    return (*term.params, term.scale, *term.lag) if isinstance(term, Type2Set) else term.params


def _following(lower: FuzzySet, before: FuzzySet, after: Sequence[float]) -> FuzzySet:
    """A type-2 set's own lower edge, stretched as its upper edge is."""
    places = sorted(places_of(before), key=before.params.__getitem__)
    old = np.take(before.params, places)
    shifts = np.take(after, places) - old
    params = np.array(lower.params)
    params[places_of(lower)] += np.interp(params[places_of(lower)], old, shifts)
    for own, upper in zip(widths_of(lower), widths_of(before), strict=False):
        params[own] *= after[upper] / before.params[upper]
    return FuzzySet(lower.shape, tuple(params.tolist()))


def _with_numbers(term: Term, numbers: Sequence[float]) -> Term:
    if isinstance(term, Consequent):
        return replace(term, coefficients=tuple(numbers[:-1]), offset=numbers[-1])
    if not isinstance(term, Type2Set):
        return replace(term, params=tuple(numbers))
    *params, scale, left, right = numbers
    with suppress(FuzzyctlError):  # A set whose edges would cross stays as it is.
        lower = term.lower and _following(term.lower, term, params)
        return Type2Set(term.shape, tuple(params), scale, (left, right), lower)
    return term


class Numbers(NamedTuple):
    """All that tuning can change.

    Attributes
    ----------
    values : the parameters of each term, in the order of the variables; and then the rules' weights
    choices : for each conclusion, the index of its term among those of its output
    """

    values: Array
    choices: Indices


class Conclusion(NamedTuple):
    """What one rule concludes for one output. Both are given by their index."""

    rule: int
    output: int
    clause: Clause


class Numbering:
    """Where each part of a system lies in its `Numbers`.

    Attributes
    ----------
    slices : of the values, by the names of a variable and a term. A type-2 set ends with its scale and two lags.
    weights : the slice of the values that holds the weights
    start : the system's own numbers
    """

    def __init__(self, system: FuzzySystem) -> None:
        self.system = system
        self.variables = {variable.name: variable for variable in (*system.inputs, *system.outputs)}
        self.slices: dict[tuple[str, str], slice] = {}
        values: list[float] = []
        for variable in self.variables.values():
            for name, term in variable.terms.items():
                self.slices[variable.name, name] = slice(len(values), len(values) + len(_flat(term)))
                values += _flat(term)
        self.weights = slice(len(values), len(values) + system.n_rules)
        values += [rule.weight for rule in system.rules]
        outputs = {output.name: o for o, output in enumerate(system.outputs)}
        self.names = [list(output.terms) for output in system.outputs]
        self.conclusions = [
            Conclusion(r, outputs[clause.variable], clause)
            for r, rule in enumerate(system.rules)
            for clause in rule.conclusions
        ]
        choices = [self.names[own.output].index(own.clause.term) for own in self.conclusions]
        self.start = Numbers(np.array(values), np.array(choices))
        self._latest = dict(self.variables)
        self._latest_values = self.start.values.copy()

    def variable(self, name: str, values: Array) -> Variable:
        """A variable with other numbers. It is the same object as last time, if they are the same."""
        latest = self._latest[name]
        changed = {}
        for label, term in self.variables[name].terms.items():
            place = self.slices[name, label]
            numbers = values[place].tolist()
            if numbers != self._latest_values[place].tolist():
                changed[label] = _with_numbers(term, numbers)
                self._latest_values[place] = numbers
        if changed:
            self._latest[name] = replace(latest, terms={**latest.terms, **changed})
        return self._latest[name]

    def _rules(self, numbers: Numbers) -> tuple[Rule, ...]:
        rules = list(self.system.rules)
        for k in np.flatnonzero(numbers.choices != self.start.choices).tolist():
            r, o, old = self.conclusions[k]
            new = old._replace(term=self.names[o][numbers.choices[k]])
            rules[r] = replace(rules[r], conclusions=[new if own == old else own for own in rules[r].conclusions])
        weights = numbers.values[self.weights]
        for r in np.flatnonzero(weights != self.start.values[self.weights]).tolist():
            rules[r] = replace(rules[r], weight=weights[r])
        return tuple(rules)

    def fields(self, numbers: Numbers) -> dict[str, object]:
        """The variables and rules that some numbers stand for."""
        return {
            "inputs": tuple(self.variable(own.name, numbers.values) for own in self.system.inputs),
            "outputs": tuple(self.variable(own.name, numbers.values) for own in self.system.outputs),
            "rules": self._rules(numbers),
        }
