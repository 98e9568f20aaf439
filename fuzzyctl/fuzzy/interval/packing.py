"""Pack an interval type-2 system for its kernel."""

from collections.abc import Callable, Iterator
from functools import reduce
from typing import TypeVar

import numpy as np

from fuzzyctl._jit import Array
from fuzzyctl.fuzzy._layout import TYPE2
from fuzzyctl.fuzzy._membership import HEDGES, OPERATORS
from fuzzyctl.fuzzy.interval._kernel import CELL, FIRED, HEDGE, JOIN, LOAD
from fuzzyctl.fuzzy.interval.sets import Edge, Type2Set, edges_of, ends_of
from fuzzyctl.fuzzy.packing import header
from fuzzyctl.fuzzy.rules import MAX_DEPTH, Clause, Rule
from fuzzyctl.fuzzy.system import FuzzySystem
from fuzzyctl.fuzzy.variables import Variable

T = TypeVar("T")
Program = list[float]


def fold_both(
    rule: Rule, read: Callable[[Clause], tuple[T, T]], join: Callable[[str, list[T]], T], hedge: Callable[[str, T], T]
) -> tuple[T, T]:
    """As `Rule.fold`, for the lower and the upper strength. Every operator keeps their order, except "not"."""

    def join_both(connective: str, members: list[tuple[T, T]]) -> tuple[T, T]:
        return join(connective, [low for low, _ in members]), join(connective, [high for _, high in members])

    def hedge_both(word: str, member: tuple[T, T]) -> tuple[T, T]:
        low = hedge(word, member[0])
        high = hedge(word, member[1])
        return (high, low) if word == "not" else (low, high)

    return rule.fold(read, join_both, hedge_both)


def knots_of(output: Variable) -> Array:
    """The ends of a Mamdani output's range, and the points between at which an edge of a set bends."""
    lower = [term.lower_edge.knots() for term in output.terms.values() if isinstance(term, Type2Set)]
    return np.unique(np.clip(np.concatenate([output.knots(), *lower]), *output.range))


def conclusions_of(system: FuzzySystem, output: Variable) -> list[tuple[Clause, int]]:
    """Each with the number of its rule, equal ones together."""
    return sorted((c, r) for r, rule in enumerate(system.rules) for c in rule.conclusions if c.variable == output.name)


def _rule_block(system: FuzzySystem, place: Callable[[Edge], int]) -> Iterator[float]:
    """The number of edges that the premises read, and each one's input and place. Then two programs for each rule."""
    inputs = {variable.name: (i, variable) for i, variable in enumerate(system.inputs)}
    numbers: dict[Clause, int] = {}
    for clause in (clause for rule in system.rules for clause in rule.clauses):
        numbers.setdefault(clause, 2 * len(numbers))
    yield 2 * len(numbers)
    for clause in numbers:
        i, variable = inputs[clause.variable]
        for own in edges_of(clause, variable.sets[clause.term]):
            yield from (i, place(own))

    def read(clause: Clause) -> tuple[Program, Program]:
        return [LOAD, numbers[clause]], [LOAD, numbers[clause] + 1]

    def join(connective: str, members: list[Program]) -> Program:
        operator = OPERATORS.index(system.and_method if connective == "and" else system.or_method)
        return reduce(list.__iadd__, ([*member, JOIN, operator] for member in members[1:]), [*(members or [[]])[0]])

    for rule in system.rules:
        for program in fold_both(rule, read, join, lambda word, member: [*member, HEDGE, HEDGES.index(word)]):
            yield from (rule.weight, len(program), *program)


def pack(system: FuzzySystem) -> Array:
    """The body starts with the places of the rule block and of each output's block. `_kernel` names their parts."""
    p = header(system, TYPE2)
    directory = len(p)
    places = dict[tuple[float, ...], int]()
    p += [0.0] * (1 + len(system.outputs))

    def stored(values: tuple[float, ...]) -> int:
        if values not in places:
            places[values] = len(p)
            p.extend(values)
        return places[values]

    blocks = [list(_rule_block(system, lambda own: stored(tuple(own.record()))))]
    for output in system.outputs:
        rows: list[float] = []
        for clause, rule in (conclusions := conclusions_of(system, output)):
            if output.sets:
                lower, upper = (own.record() for own in edges_of(clause, output.sets[clause.term]))
                both = stored((*lower, *upper))
                rows += [rule, both, both + len(lower)]
            else:
                rows += [
                    rule,
                    *(stored(end.row(len(system.inputs))) for end in ends_of(output.consequents[clause.term])),
                ]
        methods = system.methods(output.name)
        knots = knots_of(output).tolist() if output.sets else []
        operators = OPERATORS.index(methods.implication), OPERATORS.index(methods.aggregation)
        resolution = (getattr(system, "resolution", None) or 0) if knots else 0
        blocks.append([bool(knots), *operators, resolution, len(conclusions), len(knots), *rows, *knots])
    for i, block in enumerate(blocks):
        p[directory + i] = len(p)
        p += block
    return np.array(p, dtype=np.float64)


def work_size(system: FuzzySystem) -> int:
    """The strengths; and then either the edges and a stack, or the fired conclusions and the cells."""
    edges = 2 * len({clause for rule in system.rules for clause in rule.clauses})
    cells = max(knots_of(output).size if output.sets else 0 for output in system.outputs)
    return 2 * system.n_rules + max(edges + MAX_DEPTH + 4, FIRED * system.n_rules + CELL * cells)
