"""Which sets, consequents and rules of a system are each other's mirror images."""

from collections.abc import Hashable, Mapping
from typing import NamedTuple

import numpy as np

from fuzzyctl.fuzzy.numbers import places_of, widths_of
from fuzzyctl.fuzzy.rules import Clause, Rule
from fuzzyctl.fuzzy.sets import SHAPES, FuzzySet
from fuzzyctl.fuzzy.system import FuzzySystem
from fuzzyctl.fuzzy.variables import Variable

_NEAR = 5e-3  # of a range. Sets that were dragged into place miss by about this much.
_NEAR_DEGREE = 0.05
_PROBES = np.arange(1, 40) * 0.618034 % 1  # of a range; they miss round numbers, where an edge may be vertical

Mirror = Mapping[str, str]  #: from the name of each term to that of its image


def _is_image(first: FuzzySet, second: FuzzySet, low: float, high: float) -> bool:
    kinds = {(type(own), SHAPES[own.shape].code, len(own.params), widths_of(own)) for own in (first, second)}
    if len(kinds) > 1:
        return False
    left, right = (np.clip(np.take(own.params, places_of(own)), low, high) for own in (first, second))
    if np.abs(left + right[::-1] - low - high).max() > _NEAR * (high - low):
        return False
    x = (high - low) * _PROBES
    return bool(np.abs(first(low + x) - second(high - x)).max() < _NEAR_DEGREE)


def mirror_of_sets(variable: Variable) -> Mirror:
    """About the middle of the range. It is empty unless every set has an image."""
    mirror: dict[str, str] = {}
    for name, term in variable.sets.items():
        if name not in mirror:
            unpaired = (other for other in variable.sets if other not in mirror)
            image = next((other for other in unpaired if _is_image(term, variable.sets[other], *variable.range)), None)
            if image is None:
                return {}
            mirror |= {name: image, image: name}
    return mirror


class Symmetry(NamedTuple):
    """That of a whole system.

    Attributes
    ----------
    sets : by the name of each variable, the mirror of its sets
    partners : for each rule, the one on the mirrored sets. It is empty unless all have one, of the same weight.
    concluded : by name, for outputs that are odd or even: from a rule's conclusion to its partner's
    odd : the names of the odd outputs
    """

    sets: Mapping[str, Mirror]
    partners: list[int]
    concluded: Mapping[str, Mirror]
    odd: frozenset[str]


NO_SYMMETRY = Symmetry({}, [], {}, frozenset())


def _partners(system: FuzzySystem, mirrors: Mapping[str, Mirror]) -> list[int]:
    def key(rule: Rule, mirrored: Mapping[str, Mirror]) -> Hashable:
        def clause(own: Clause) -> Hashable:
            return own._replace(term=mirrored.get(own.variable, {}).get(own.term, own.term))

        def joined(word: str, members: list[Hashable]) -> Hashable:
            return word, frozenset(members)

        premises = rule.fold(clause, joined, lambda word, member: joined(word, [member]))
        return premises, rule.weight, frozenset((own.variable, *own[2:]) for own in rule.conclusions)

    numbers = {key(rule, {}): r for r, rule in enumerate(system.rules)}
    partners = [numbers.get(key(rule, mirrors), -1) for rule in system.rules]
    is_involution = all(own >= 0 and partners[own] == r for r, own in enumerate(partners))
    return partners if is_involution and partners != sorted(partners) else []


def _mirror_of_consequents(system: FuzzySystem, output: Variable, pairs: set[tuple[str, str]]) -> Mirror:
    """Of an odd output: equal coefficients, and offsets that are mirrored. `pairs` of names are tried first."""
    rows = {name: np.array(term.row(len(system.inputs))) for name, term in output.consequents.items()}
    middles = np.array([sum(variable.range) / 2 for variable in system.inputs])
    if not rows or any((row[:-1] * middles).any() for row in rows.values()):
        return {}
    offsets = [row[-1] for row in rows.values()]
    mirror: dict[str, str] = {}
    for first, second in (*sorted(pairs), *((a, b) for a in rows for b in rows)):
        if first not in mirror and second not in mirror:
            missed = abs(rows[first][-1] + rows[second][-1] - min(offsets) - max(offsets))
            if missed <= _NEAR * np.ptp(offsets) and np.allclose(rows[first][:-1], rows[second][:-1], _NEAR, 0):
                mirror |= {first: second, second: first}
    return mirror


def symmetry_of(system: FuzzySystem) -> Symmetry:
    """The sets may be symmetric although the rules are not."""
    sets = {variable.name: mirror_of_sets(variable) for variable in (*system.inputs, *system.outputs)}
    partners = _partners(system, sets)
    concluded: dict[str, Mirror] = {}
    odd = set()
    for output in system.outputs if partners else ():
        terms = {
            r: c.term for r, rule in enumerate(system.rules) for c in rule.conclusions if c.variable == output.name
        }
        pairs = {(term, terms[partners[r]]) for r, term in terms.items()}
        mirror = sets[output.name] or _mirror_of_consequents(system, output, pairs)
        if all(output.terms[first] == output.terms[second] for first, second in pairs):
            concluded[output.name] = {name: name for name in output.terms} | dict(sorted(pairs))
        elif all(mirror.get(first) == second for first, second in pairs):
            concluded[output.name] = mirror
            odd.add(output.name)
    return Symmetry(sets, partners if concluded else [], concluded, frozenset(odd))
