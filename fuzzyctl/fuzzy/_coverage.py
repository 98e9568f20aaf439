"""Find inputs at which no rule fires."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fuzzyctl.fuzzy._rules import Clause, Rule
from fuzzyctl.fuzzy._variable import Variable

MAX_STATES = 50_000


class Gap(NamedTuple):
    """A point within the input ranges at which no rule for `output` fires."""

    output: str
    point: tuple[float, ...]


def _survivors(variable: Variable, conjunctions: Sequence[Sequence[Clause]]) -> dict[int, float]:
    """Each distinct set of conjunctions (as bits) that a value of `variable` leaves alive, with that value."""
    users: dict[Clause, int] = {}
    for bit, clauses in enumerate(conjunctions):
        for clause in clauses:
            if clause.variable == variable.name:
                users[clause] = users.get(clause, 0) | 1 << bit
    knots = variable.knots()
    points = np.concatenate([0.5 * (knots[:-1] + knots[1:]), knots])
    alive = np.full(points.size, (1 << len(conjunctions)) - 1, dtype=object)
    for clause, bits in users.items():
        alive[variable.terms[clause.term](points) == float(clause.negated)] &= ~bits
    return {int(bits): float(point) for bits, point in zip(alive[::-1], points[::-1], strict=True)}


def find_gap(inputs: Sequence[Variable], rules: Sequence[Rule], output: str) -> tuple[Gap | None, bool]:
    """A gap for `output` or None, and whether the search was complete.

    Whether a set is zero changes only at its knots, so the knots and one point between each two stand for
    the whole range. The search is exact until it has met `MAX_STATES` distinct sets of live rules.
    """
    conjunctions: list[Sequence[Clause]] = []
    for rule in rules:
        if rule.weight > 0 and any(clause.variable == output for clause in rule.conclusions):
            conjunctions += [[c] for c in rule.premises] if rule.connective == "or" else [rule.premises]
    options = [_survivors(variable, conjunctions) for variable in inputs]
    certain = [(1 << len(conjunctions)) - 1]  # conjunctions that survive every value of the later inputs
    for option in reversed(options):
        certain.append(certain[-1])
        for bits in option:
            certain[-1] &= bits
    stack: list[tuple[int, tuple[float, ...]]] = [(certain[0], ())]
    seen = set()
    while stack:
        alive, point = stack.pop()
        if alive == 0:
            rest = (sum(variable.range) / 2 for variable in inputs[len(point) :])
            return Gap(output, (*point, *rest)), True
        if alive & certain[len(inputs) - len(point)] or (len(point), alive) in seen:
            continue
        seen.add((len(point), alive))
        if len(seen) > MAX_STATES:
            return None, False
        stack += [(alive & bits, (*point, value)) for bits, value in options[len(point)].items()]
    return None, True
