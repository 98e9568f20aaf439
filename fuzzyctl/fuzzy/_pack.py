"""Pack a fuzzy system for the kernels, choosing the fastest path that its shape allows."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np

from fuzzyctl._jit import Array, Indices
from fuzzyctl.fuzzy import _layout as layout
from fuzzyctl.fuzzy._defuzzify import ROW, TOTALS
from fuzzyctl.fuzzy._membership import OPERATORS
from fuzzyctl.fuzzy._rules import Clause
from fuzzyctl.fuzzy._variable import Variable

if TYPE_CHECKING:
    from fuzzyctl.fuzzy._system import FuzzySystem

_MAX_TABLE_INPUTS = 6  # The table path visits 2^inputs corners.


def _header(system: FuzzySystem, path: int) -> list[float]:
    operators = (system.and_method, system.or_method, *system._output_operators())
    return [
        path,
        len(system.inputs),
        len(system.outputs),
        system.n_rules,
        *map(OPERATORS.index, operators),
        layout.DEFUZZIFIERS.index(system.defuzzifier),
        system.outside == "clamp",
        getattr(system, "resolution", None) or 0,
        *(end for variable in (*system.inputs, *system.outputs) for end in variable.range),
    ]


def work_size(system: FuzzySystem) -> int:
    """Enough working memory for any path."""
    n_inputs = len(system.inputs)
    hedged = {clause for rule in system.rules for clause in rule.premises if clause.power != 1}
    clauses = 2 * sum(len(variable.terms) for variable in system.inputs) + len(hedged) + n_inputs
    table = 2 * 2 ** min(n_inputs, _MAX_TABLE_INPUTS) + 4 + max(len(v.terms) for v in system.outputs)
    return max(table, system.n_rules + max(clauses, TOTALS + ROW * system.n_rules))


def pack_general(system: FuzzySystem, path: int) -> Array:
    """Any system.

    The body starts with the places of the rule block and of each output's block.
    Rule block: the number of distinct premises; (input, place of its set) for each; then for each rule its
    weight, 1 for OR, its number of premises and their indices.
    Mamdani output: the numbers of conclusions, knots and singletons; 1 if all sets are linear; (rule, place of its
    set) sorted by set; the knots; the singletons.
    Sugeno output: conclusions; (rule, place of its coefficients and offset).
    """
    p = _header(system, path)
    directory = len(p)
    p += [0.0] * (1 + len(system.outputs))
    variables = {variable.name: variable for variable in (*system.inputs, *system.outputs)}
    inputs = {variable.name: i for i, variable in enumerate(system.inputs)}
    places: dict[Clause, int] = {}
    for clause in dict.fromkeys(c for rule in system.rules for c in (*rule.premises, *rule.conclusions)):
        places[clause] = len(p)
        term = variables[clause.variable].terms[clause.term]
        is_set = path == layout.MAMDANI or clause.variable in inputs
        p += term.record(clause.negated, clause.power) if is_set else term.row(len(inputs))

    premises = {clause: i for i, clause in enumerate(c for c in places if c.variable in inputs)}
    p[directory] = len(p)
    p += [len(premises), *(value for c in premises for value in (inputs[c.variable], places[c]))]
    for rule in system.rules:
        p += [rule.weight, rule.connective == "or", len(rule.premises), *(premises[c] for c in rule.premises)]

    concluded: dict[str, list[tuple[int, int]]] = {output.name: [] for output in system.outputs}
    for r, rule in enumerate(system.rules):
        for clause in rule.conclusions:
            concluded[clause.variable].append((places[clause], r))
    hedged = {clause.variable for clause in places if clause.power != 1}
    for o, output in enumerate(system.outputs):
        pairs = [value for place, r in sorted(concluded[output.name]) for value in (r, place)]
        p[directory + 1 + o] = len(p)
        if path == layout.MAMDANI:
            knots, singletons = output.knots(), system.singletons[o]
            linear = all(term.is_linear for term in output.terms.values()) and output.name not in hedged
            p += [len(pairs) // 2, knots.size, len(singletons), linear, *pairs, *knots.tolist(), *singletons]
        else:
            p += [len(pairs) // 2, *pairs]
    return np.array(p, dtype=np.float64)


def _partition(variable: Variable, bounded: bool) -> tuple[Array, Indices] | None:
    """Nodes, and the term that is 1 at each, if the sets are straight lines from node to node.

    At a node one term is 1, or none (index `len(terms)`), and all others are 0.
    """
    sets = list(variable.terms.values())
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


def pack_table(system: FuzzySystem) -> Array | None:
    """A Mamdani rule table over triangular partitions, or None if the system is not one.

    Body: for each input, its number of nodes, the nodes, and each node's step into the rule table; the size
    of a table; then for each output, its number of nodes, the nodes, and the table of concluded nodes.
    """
    shape = [len(variable.terms) + 1 for variable in system.inputs]
    if (
        (*system._output_operators(), system.defuzzifier) != ("min", "max", "centroid")
        or system.and_method not in ("min", "prod")
        or getattr(system, "resolution", None)
        or len(shape) > _MAX_TABLE_INPUTS
        or math.prod(shape) > 1000 + 20 * system.n_rules
    ):
        return None
    index = {v.name: {term: i for i, term in enumerate(v.terms)} for v in (*system.inputs, *system.outputs)}
    tables = {output.name: np.full(shape, -1) for output in system.outputs}
    for rule in system.rules:
        named = {clause.variable: index[clause.variable][clause.term] for clause in rule.premises}
        plain = rule.connective == "and" and rule.weight == 1 and len(named) == len(rule.premises) == len(shape)
        if not plain or not all(clause.is_plain for clause in (*rule.premises, *rule.conclusions)):
            return None
        cell = tuple(named[variable.name] for variable in system.inputs)
        for clause in rule.conclusions:
            if tables[clause.variable][cell] >= 0:
                return None
            tables[clause.variable][cell] = index[clause.variable][clause.term]

    p = _header(system, layout.TABLE)
    for i, variable in enumerate(system.inputs):
        if (found := _partition(variable, system.outside == "clamp")) is None:
            return None
        p += [found[0].size, *found[0], *(found[1] * math.prod(shape[i + 1 :]))]
    p.append(math.prod(shape))
    for output in system.outputs:
        if (found := _partition(output, True)) is None:
            return None
        nodes, terms = found
        counts = np.bincount(terms, minlength=len(output.terms) + 1)
        if (counts[:-1] != 1).any() or counts[-1] > 2:  # Each output set must peak at exactly one node.
            return None
        node_of = np.append(np.argsort(terms, kind="stable")[: len(output.terms)], nodes.size)
        p += [nodes.size, *nodes, *node_of[tables[output.name].ravel()]]
    return np.array(p, dtype=np.float64)


def pack_gaussian(system: FuzzySystem) -> Array | None:
    """A Takagi-Sugeno average of rules with Gaussian premises, or None if the system is not one.

    Body, for each rule: log weight, centres, 1 / widths (0 where the input does not matter), and each
    output's coefficients and offset.
    """
    if (
        system.defuzzifier != "wtaver"
        or system.and_method not in ("min", "prod")
        or not all(rule.weight for rule in system.rules)
    ):
        return None
    n = len(system.inputs)
    inputs = {variable.name: (i, variable) for i, variable in enumerate(system.inputs)}
    p = _header(system, layout.GAUSSIAN)
    for rule in system.rules:
        conclusions = {clause.variable: clause.term for clause in rule.conclusions}
        if rule.connective == "or" or len(conclusions) < len(system.outputs):
            return None
        premise = [0.0] * (2 * n)
        for clause in rule.premises:
            i, variable = inputs[clause.variable]
            term = variable.terms[clause.term]
            if term.shape != "gaussmf" or not clause.is_plain or premise[n + i]:
                return None
            premise[i], premise[n + i] = term.params[1], 1 / abs(term.params[0])
        p += [math.log(rule.weight), *premise]
        for output in system.outputs:
            p += output.terms[conclusions[output.name]].row(n)
    return np.array(p, dtype=np.float64)


def table_of(system: FuzzySystem) -> tuple[list[tuple[Array, Array]], list[tuple[Array, Array]]]:
    """A system on the table path, unpacked: (nodes, steps) of each input, and (nodes, table) of each output."""
    p, inputs, outputs = system.packed, [], []
    at = layout.RANGES + 2 * (len(system.inputs) + len(system.outputs))
    for _ in system.inputs:
        n = int(p[at])
        inputs.append((p[at + 1 : at + 1 + n], p[at + 1 + n : at + 1 + 2 * n].astype(int)))
        at += 1 + 2 * n
    cells, at = int(p[at]), at + 1
    for _ in system.outputs:
        n = int(p[at])
        outputs.append((p[at + 1 : at + 1 + n], p[at + 1 + n : at + 1 + n + cells].astype(int)))
        at += 1 + n + cells
    return inputs, outputs
