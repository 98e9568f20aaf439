"""What the sets that Mamdani rules conclude amount to within their output's range."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from fuzzyctl.fuzzy._rules import Rule
from fuzzyctl.fuzzy._sets import FuzzySet
from fuzzyctl.fuzzy._variable import Variable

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
        name, (low, high) = self.output.name, self.output.range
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
        term, label = output.terms[name], f"not {name}" if negated else name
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
