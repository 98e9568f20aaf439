"""Which corners of a variable's sets move together.

They are those that coincided when the sets were laid out: in the file, or by spreading or tuning them. Corners that
an edit merely brings to the same place stay apart.
"""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from fuzzyctl.design.partition import FAR
from fuzzyctl.explore._models import earlier_places, variables_of
from fuzzyctl.fuzzy import FuzzySet, FuzzySystem, Variable
from fuzzyctl.fuzzy.sets import SHAPES


class Knot(NamedTuple):
    """By their places, a term of a variable and one of its parameters."""

    term: int
    parameter: int


Groups = tuple[frozenset[Knot], ...]  #: of one variable


def _across_sets(groups: Iterable[Iterable[Knot]]) -> Groups:
    return tuple(group for group in map(frozenset, groups) if len({knot.term for knot in group}) > 1)


def _is_below_shoulder(term: FuzzySet, parameter: int, span: tuple[float, float]) -> bool:
    """The foot of a vertical edge at an end of the range only closes its set, as the first 0 in trimf(0, 0, 5) does."""
    params = term.params
    if parameter == 0:
        return params[0] == params[1] <= span[0]
    return parameter == len(params) - 1 and params[-1] == params[-2] >= span[1]


def coinciding(variable: Variable) -> Groups:
    """The corners that stand in one place."""
    found: dict[float, list[Knot]] = defaultdict(list)
    for place, term in enumerate(variable.terms.values()):
        if isinstance(term, FuzzySet) and SHAPES[term.shape].corners:
            for parameter, value in enumerate(term.params):
                if abs(value) < FAR and not _is_below_shoulder(term, parameter, variable.range):
                    found[value].append(Knot(place, parameter))
    return _across_sets(found.values())


def partners(groups: Groups, knot: Knot) -> list[Knot]:
    """The corners of other sets that share it."""
    return sorted(other for group in groups if knot in group for other in group if other.term != knot.term)


def after_moving(groups: Groups, moved: Iterable[Knot]) -> Groups:
    """Some corners have moved together, and so have left the rest of their group."""
    gone = frozenset(moved)
    return _across_sets([gone, *(group - gone for group in groups)])


def _carried(groups: Groups, before: Variable, after: Variable) -> Groups:
    old_terms = list(before.terms.values())
    sources = zip(earlier_places(list(before.terms), list(after.terms)), after.terms.values(), strict=True)
    kept = {old: new for new, (old, term) in enumerate(sources) if old is not None and old_terms[old] == term}
    if len(after.terms) - len(kept) > 1:
        return coinciding(after)
    return _across_sets([knot._replace(term=kept[knot.term]) for knot in own if knot.term in kept] for own in groups)


def carried_over(shared: tuple[Groups, ...], before: FuzzySystem, after: FuzzySystem) -> tuple[Groups, ...]:
    """The groups of each variable after an edit of the structure. One set that is new shares nothing."""
    old, new = map(variables_of, (before, after))
    places = earlier_places([variable.name for variable in old], [variable.name for variable in new])
    return tuple(
        coinciding(variable) if place is None else _carried(shared[place], old[place], variable)
        for place, variable in zip(places, new, strict=True)
    )
