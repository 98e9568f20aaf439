"""Pack a fuzzy system for the kernels, choosing the fastest path that its shape allows."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import accumulate, chain
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from fuzzyctl._jit import Array, Indices
from fuzzyctl.fuzzy import _layout as layout
from fuzzyctl.fuzzy._cells import tabulate
from fuzzyctl.fuzzy._membership import HEDGES, MAX, MIN, OPERATORS
from fuzzyctl.fuzzy._overlaps import bands
from fuzzyctl.fuzzy._quadrature import is_smooth
from fuzzyctl.fuzzy._sweep import ROW, TOTALS
from fuzzyctl.fuzzy._table import NODE, TRIANGLE, after_input, rules_at, triangles
from fuzzyctl.fuzzy.rules import Clause, Rule
from fuzzyctl.fuzzy.sets import FuzzySet
from fuzzyctl.fuzzy.variables import Variable

if TYPE_CHECKING:
    from fuzzyctl.fuzzy.system import FuzzySystem

_MAX_TABLE_INPUTS = 6  # The table path visits 2^inputs corners.
_STEPS_PER_NUMBER = 0.5


def header(system: FuzzySystem, path: int) -> list[float]:
    """What `_layout` describes, up to the body."""
    ranges = [variable.range for variable in system.inputs]
    ranges += [(system.defaults[v.name],) * 2 if v.name in system.defaults else v.range for v in system.outputs]
    return [
        path,
        len(system.inputs),
        len(system.outputs),
        system.n_rules,
        OPERATORS.index(system.and_method),
        OPERATORS.index(system.or_method),
        system.outside == "clamp",
        *(end for ends in ranges for end in ends),
    ]


def output_codes(system: FuzzySystem, output: Variable) -> layout.Codes:
    """An output's methods, as the kernels take them."""
    methods = system.methods(output.name)
    return layout.Codes(
        OPERATORS.index(methods.implication),
        OPERATORS.index(methods.aggregation),
        layout.DEFUZZIFIERS.index(methods.defuzzifier),
        getattr(system, "resolution", None) or 0,
    )


def _count_groups(rule: Rule) -> int:
    return 0 if rule.is_flat else rule.fold(lambda _: 0, lambda _, counts: 1 + sum(counts), lambda _, count: 1 + count)


def work_size(system: FuzzySystem) -> int:
    """Enough working memory for any path."""
    n_inputs = len(system.inputs)
    hedged = {clause for rule in system.rules for clause in rule.clauses if clause.power != 1}
    premises = 2 * sum(len(variable.terms) for variable in system.inputs) + len(hedged) + n_inputs
    premises += sum(map(_count_groups, system.rules))
    table = 3 * 2 ** min(n_inputs, _MAX_TABLE_INPUTS) + 4 + max(len(v.terms) for v in system.outputs)
    concluded = Counter(clause for rule in system.rules for clause in rule.conclusions)
    sets = Counter[str]()
    rows = Counter[str]()
    for clause, count in concluded.items():
        sets[clause.variable] += 1
        rows[clause.variable] += 1 if system.methods(clause.variable).aggregation == "max" else count
    is_mamdani = system.defuzzifier not in ("wtaver", "wtsum")
    defuzzifying = TOTALS + max(sets.values()) + ROW * max(rows.values()) if is_mamdani else 0
    return max(table, system.n_rules + max(premises, defuzzifying))


def _rule_block(at: int, system: FuzzySystem, places: Mapping[Clause, int]) -> list[float]:
    """The numbers of distinct clauses and of groups; (input, place of its set) for each clause; then, to
    stand from `p[at]` on, the places of the groups and rules, and those themselves.

    A group is its hedge, 1 for "or", its number of premises and their indices, which count the clauses and then the
    groups. A rule is the same, with its weight in place of the hedge.
    """
    inputs = {variable.name: i for i, variable in enumerate(system.inputs)}
    clauses = {clause: i for i, clause in enumerate(c for c in places if c.variable in inputs)}
    groups: list[list[float]] = []

    def group(connective: str, members: list[int], hedge: int = layout.NO_HEDGE) -> int:
        groups.append([hedge, connective == "or", len(members), *members])
        return len(clauses) + len(groups) - 1

    rules: list[list[float]] = []
    for rule in system.rules:
        rule.fold(clauses.__getitem__, group, lambda word, member: group("and", [member], HEDGES.index(word)))
        rules.append([rule.weight, *groups.pop()[1:]])  # The outermost group is the rule itself.
    located = (value for clause in clauses for value in (inputs[clause.variable], places[clause]))
    records = [*groups, *rules]
    starts = accumulate(map(len, records[:-1]), initial=at + 2 + 2 * len(clauses) + len(records))
    return [len(clauses), len(groups), *located, *starts, *chain.from_iterable(records)]


def output_bands(output: Variable, clauses: Sequence[Clause]) -> list[float]:
    """The records of `_overlaps` for some conclusions. There are none unless all are wide and straight-sided."""
    sets = [(output.sets[clause.term], clause.power) for clause in clauses]
    if not all(term.is_linear and power == 1 and not term.singletons(*output.range).size for term, power in sets):
        return []
    cells = tabulate(output, clauses, True)
    return bands(cells.lines(), sum(output.range) / 2) if cells else []


def mamdani_block(
    at: int,
    output: Variable,
    how: layout.Codes,
    concluded: Mapping[Clause, list[int]],
    places: Mapping[Clause, int],
    singletons: tuple[float, ...],
    tabulated: bool = True,
) -> list[float]:
    """The block that `_layout` describes, to stand at `p[at]`. After it come the rules, knots, singletons and table."""
    knots = output.knots()
    counts = np.array([len(rules) for rules in concluded.values()])
    rules_at = at + layout.SETS + layout.SET * len(concluded)
    knots_at = rules_at + int(counts.sum())
    sets = np.zeros((len(concluded), layout.SET))
    sets[:, layout.SET_PLACE] = [places[clause] for clause in concluded]
    sets[:, layout.RULES_END] = rules_at + np.cumsum(counts)
    sets[:, layout.RULES_START] = sets[:, layout.RULES_END] - counts
    tabulated = tabulated and not singletons and not how.resolution
    cells = (
        tabulate(output, list(concluded), how.aggregation == MAX, how.implication == MIN, is_smooth(how))
        if tabulated
        else None
    )
    linear = all(output.sets[clause.term].is_linear and clause.power == 1 for clause in concluded)
    table_at = knots_at + knots.size + len(singletons)
    table = []
    if cells and linear and how == (MIN, MAX, layout.CENTROID, 0):
        table = bands(cells.lines(), sum(output.range) / 2)
    has_cells = bool(cells and not table)
    head = [len(concluded), knots.size, len(singletons), knots_at, linear, has_cells, table_at, table_at + len(table)]
    if cells and has_cells:
        sets[:, layout.CELLS_START] = table_at + cells.starts
        sets[:, layout.CELLS_END] = table_at + cells.ends
        sets[:, layout.SET_AREA] = cells.areas
        sets[:, layout.SET_PEAK] = cells.peaks
        table = cells.records.tolist()
    rules = chain.from_iterable(concluded.values())
    return [*head, *sets.ravel().tolist(), *rules, *knots.tolist(), *singletons, *table]


def pack_general(system: FuzzySystem, path: int) -> Array:
    """Any system.

    The body starts with the places of the rule block and of each output's block, which starts with its `Codes`.
    Sugeno output: conclusions; (rule, place of its coefficients and offset) sorted by place. Equal ones share a place.
    """
    p = header(system, path)
    directory = len(p)
    p += [0.0] * (1 + len(system.outputs))
    variables = {variable.name: variable for variable in (*system.inputs, *system.outputs)}
    places: dict[Clause, int] = {}
    rows: dict[tuple[float, ...], int] = {}
    for clause in dict.fromkeys(c for rule in system.rules for c in (*rule.clauses, *rule.conclusions)):
        term = variables[clause.variable].terms[clause.term]
        if isinstance(term, FuzzySet):
            places[clause] = len(p)
            p += term.record(clause.negated, clause.power)
        else:
            places[clause] = rows.setdefault(term.row(len(system.inputs)), len(p))
            p += term.row(len(system.inputs))
    p[directory] = len(p)
    p += _rule_block(len(p), system, places)

    concluded: dict[str, dict[Clause, list[int]]] = {output.name: {} for output in system.outputs}
    for r, rule in enumerate(system.rules):
        for clause in rule.conclusions:
            concluded[clause.variable].setdefault(clause, []).append(r)
    for o, output in enumerate(system.outputs):
        p[directory + 1 + o] = len(p)
        p += (how := output_codes(system, output))
        if path == layout.MAMDANI:
            p += mamdani_block(len(p), output, how, concluded[output.name], places, system.singletons[o])
        else:
            pairs = sorted((places[clause], r) for clause, rules in concluded[output.name].items() for r in rules)
            p += [len(pairs), *(value for place, r in pairs for value in (r, place))]
    return np.array(p, dtype=np.float64)


def has_closed_form(p: Array) -> bool:
    """Whether a packed system is of type 1, and has bands for any Mamdani output on the general path."""
    if p[layout.PATH] != layout.MAMDANI:
        return bool(p[layout.PATH] != layout.TYPE2)
    n_outputs = int(p[layout.N_OUTPUTS])
    directory = layout.RANGES + 2 * (int(p[layout.N_INPUTS]) + n_outputs) + 1
    blocks = p[directory : directory + n_outputs].astype(int) + len(layout.Codes._fields)
    return bool(np.all(p[blocks + layout.BANDS_START] < p[blocks + layout.BANDS_END]))


def point_steps(p: Array) -> float:
    """About how many microseconds one point of a packed system takes in plain Python."""
    if p[layout.PATH] != layout.MAMDANI:
        return _STEPS_PER_NUMBER * p.size
    grids = sum(layout.output_block(p, o)[0].resolution for o in range(int(p[layout.N_OUTPUTS])))
    return _STEPS_PER_NUMBER * (p.size + grids * p[layout.N_RULES])


def _partition(variable: Variable, bounded: bool) -> tuple[Array, Indices] | None:
    """Nodes, and the term that is 1 at each, if the sets are straight lines from node to node.

    At a node one term is 1, or none (index `len(terms)`), and all others are 0.
    """
    sets = list(variable.sets.values())
    if not 0 < len(sets) <= 256 or not all(term.is_linear for term in sets):
        return None
    nodes = variable.knots() if bounded else np.unique(np.concatenate([term.knots for term in sets]))
    at_nodes = np.array([term(nodes) for term in sets])
    if nodes.size < 2 or not np.isin(at_nodes, (0.0, 1.0)).all() or at_nodes.sum(axis=0).max() > 1:
        return None
    probes = 0.5 * (nodes[:-1] + nodes[1:])
    if not bounded:
        probes = np.append(probes, [2 * nodes[0] - nodes[-1], 2 * nodes[-1] - nodes[0]])
    for term, values in zip(sets, at_nodes, strict=True):
        if not np.allclose(term(probes), np.interp(probes, nodes, values), atol=1e-6):
            return None
    return nodes, np.where(at_nodes.any(axis=0), at_nodes.argmax(axis=0), len(sets))


def output_partition(output: Variable) -> tuple[Array, Indices] | None:
    """Nodes, and the one at which each set peaks, if the sets are triangles that reach to their neighbours' peaks."""
    if (found := _partition(output, True)) is None:
        return None
    nodes, terms = found
    counts = np.bincount(terms, minlength=len(output.terms) + 1)
    if (counts[:-1] != 1).any() or counts[-1] > 2:
        return None
    return nodes, np.argsort(terms, kind="stable")[: len(output.terms)]


def pack_table(system: FuzzySystem) -> Array | None:
    """A Mamdani rule table over triangular partitions, or None if the system is not one.

    Body: for each input, its number of nodes, the nodes, and each node's step into the rule table; the size
    of a table; then for each output, its number of nodes, their `triangles`, and the table of concluded nodes.
    """
    shape = [len(variable.terms) + 1 for variable in system.inputs]
    if (
        any(system.methods(output.name) != ("min", "max", "centroid") for output in system.outputs)
        or system.and_method not in ("min", "prod")
        or getattr(system, "resolution", None)
        or len(shape) > _MAX_TABLE_INPUTS
        or math.prod(shape) > 1000 + 20 * system.n_rules
    ):
        return None
    index = {v.name: {term: i for i, term in enumerate(v.terms)} for v in (*system.inputs, *system.outputs)}
    tables = {output.name: np.full(shape, -1) for output in system.outputs}
    for rule in system.rules:
        named = {clause.variable: index[clause.variable][clause.term] for clause in rule.clauses}
        plain = rule.is_conjunction and rule.weight == 1 and len(named) == len(rule.premises) == len(shape)
        if not plain or not all(clause.is_plain for clause in rule.conclusions):
            return None
        cell = tuple(named[variable.name] for variable in system.inputs)
        for clause in rule.conclusions:
            if tables[clause.variable][cell] >= 0:
                return None
            tables[clause.variable][cell] = index[clause.variable][clause.term]

    p = header(system, layout.TABLE)
    for i, variable in enumerate(system.inputs):
        if (found := _partition(variable, system.outside == "clamp")) is None:
            return None
        p += [found[0].size, *found[0], *(found[1] * math.prod(shape[i + 1 :]))]
    p.append(math.prod(shape))
    for output in system.outputs:
        if (found := output_partition(output)) is None:
            return None
        nodes, peaks = found
        p += [nodes.size, *triangles(nodes).ravel(), *np.append(peaks, nodes.size)[tables[output.name].ravel()]]
    return np.array(p, dtype=np.float64)


def pack_gaussian(system: FuzzySystem) -> Array | None:
    """A Takagi-Sugeno average of rules with Gaussian premises, or None if the system is not one.

    Body, for each rule: log weight, centres, 1 / widths (0 where the input does not matter), and each
    output's coefficients and offset.
    """
    if (
        any(system.methods(output.name) != ("prod", "sum", "wtaver") for output in system.outputs)
        or system.and_method not in ("min", "prod")
        or not all(rule.weight for rule in system.rules)
    ):
        return None
    n = len(system.inputs)
    inputs = {variable.name: (i, variable) for i, variable in enumerate(system.inputs)}
    p = header(system, layout.GAUSSIAN)
    for rule in system.rules:
        conclusions = {clause.variable: clause.term for clause in rule.conclusions}
        if not rule.is_conjunction or len(conclusions) < len(system.outputs):
            return None
        premise = [0.0] * (2 * n)
        for clause in rule.clauses:
            i, variable = inputs[clause.variable]
            term = variable.sets[clause.term]
            if term.shape != "gaussmf" or premise[n + i]:
                return None
            premise[i] = term.params[1]
            premise[n + i] = 1 / abs(term.params[0])
        p += [math.log(rule.weight), *premise]
        for output in system.outputs:
            p += output.consequents[conclusions[output.name]].row(n)
    return np.array(p, dtype=np.float64)


class TablePart(NamedTuple):
    """Where a variable's nodes lie in a packed table, and its entries: an input's steps, or an output's rule table."""

    nodes: slice
    entries: slice


def table_parts(system: FuzzySystem) -> list[TablePart]:
    """For each input and then each output of a system on the table path."""
    p = system.packed
    parts = []
    at = layout.RANGES + 2 * (len(system.inputs) + len(system.outputs))
    for _ in system.inputs:
        steps = at + 1 + int(p[at])
        end = after_input(p, at)
        parts.append(TablePart(slice(at + 1, steps), slice(steps, end)))
        at = end
    cells = int(p[at])
    at = at + 1
    for _ in system.outputs:
        table = rules_at(p, at)
        parts.append(TablePart(slice(at + 1 + NODE, table, TRIANGLE), slice(table, table + cells)))
        at = table + cells
    return parts


def table_of(system: FuzzySystem) -> tuple[list[tuple[Array, Array]], list[tuple[Array, Array]]]:
    """A system on the table path, unpacked: (nodes, steps) of each input, and (nodes, table) of each output."""
    p = system.packed
    parts = [(p[own.nodes], p[own.entries].astype(int)) for own in table_parts(system)]
    return parts[: len(system.inputs)], parts[len(system.inputs) :]
