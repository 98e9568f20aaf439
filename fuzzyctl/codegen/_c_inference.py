"""The inference of any fuzzy system as C, for rules that are no gain schedule and for the rules alone."""

from functools import reduce

import numpy as np

from fuzzyctl.codegen._c_dialects import C
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.fuzzy import Clause, FuzzySet, FuzzySystem, Mamdani, Tsukamoto, Type2System, Variable
from fuzzyctl.fuzzy.interval.packing import conclusions_of, fold_both, knots_of
from fuzzyctl.fuzzy.interval.sets import Edge, edges_of, ends_of
from fuzzyctl.fuzzy.packing import table_of
from fuzzyctl.fuzzy.sets import SHAPES

MAX_RULES = 5000
_FAMILIES = {SHAPES["trapmf"].code: "trapezoid", SHAPES["pimf"].code: "spline"}  # Each has one function in C.


def _membership(dialect: C, term: FuzzySet, x: str, side: str) -> str:
    """Of `x` in a type-1 set, by the piece that holds `side`."""
    shape = _FAMILIES.get(SHAPES[term.shape].code, term.shape)
    if shape == "discretemf":
        return f"polyline({x}, {side}, {len(term.params) // 2}, (const real[]){{{dialect.literals(term.params)}}})"
    is_sided = shape in ("trapezoid", "spline", "concavemf", "cosinemf")
    values = term.record()[3:] if SHAPES[term.shape].corners else term.params
    return f"{shape}({', '.join([x, *([side] if is_sided else []), *map(dialect.literal, values)])})"


def _joined(connective: str, operands: list[str]) -> str:
    """By "and" or "or". No operands give 1."""
    return reduce(lambda left, right: f"{connective}_of({left}, {right})", operands or ["1"])


def _hedged(hedge: str, text: str) -> str:
    return f"hedge_{hedge}({text})"


def _scaled(dialect: C, factor: float, text: str) -> str:
    return text if factor == 1 else f"{dialect.literal(factor)} * {text}"


def _modified(dialect: C, clause: Clause | Edge, text: str) -> str:
    """A degree of membership, after any power and negation."""
    if clause.power != 1:
        text = f"MATH(pow)(most({text}, 0), {dialect.literal(clause.power)})"
    return f"1 - {text}" if clause.negated else text


def _affine(dialect: C, row: tuple[float, ...]) -> str:
    products = (f"{dialect.literal(gain)} * x[{i}]" for i, gain in enumerate(row[:-1]) if gain)
    return " + ".join([dialect.literal(row[-1]), *products])


def _weighted_values(
    system: FuzzySystem, dialect: C, output: Variable, own: list[tuple[int, Clause]]
) -> list[tuple[str, str]]:
    """The strength and value of each Tsukamoto rule, or of each distinct Takagi-Sugeno conclusion."""
    if isinstance(system, Tsukamoto):
        sets = ((f"w[{r}]", output.sets[clause.term]) for r, clause in own)
        return [(w, f"inverse_{term.shape}({w}, {dialect.literals(term.params)})") for w, term in sets]
    rows: dict[tuple[float, ...], str] = {}
    for r, clause in own:
        row = output.consequents[clause.term].row(len(system.inputs))
        rows[row] = f"aggregate({rows[row]}, w[{r}])" if row in rows else f"w[{r}]"
    return [(strength, _affine(dialect, row)) for row, strength in rows.items()]


def _general(system: FuzzySystem, dialect: C) -> dict[str, object]:
    """Each distinct premise and conclusion once, and the rules in terms of them."""
    inputs = {variable.name: (f"x[{i}]", variable) for i, variable in enumerate(system.inputs)}
    premises = {clause: i for i, clause in enumerate(dict.fromkeys(c for r in system.rules for c in r.clauses))}
    strengths = []
    for rule in system.rules:
        text = rule.fold(lambda clause: f"mu[{premises[clause]}]", _joined, _hedged)
        strengths.append(_scaled(dialect, rule.weight, text))
    sets: dict[Clause, str] = {}
    outputs: list[dict[str, object]] = []
    for output in system.outputs:
        own = [(r, c) for r, rule in enumerate(system.rules) for c in rule.conclusions if c.variable == output.name]
        if isinstance(system, Mamdani):
            sets |= {c: _modified(dialect, c, _membership(dialect, output.sets[c.term], "x", "side")) for _, c in own}
            order = {clause: i for i, clause in enumerate(sets)}
            pairs = sorted((order[c], r) for r, c in own)
            straight = all(t.is_linear for t in output.sets.values()) and all(c.power == 1 for _, c in own)
            shape = {"knots": output.knots(), "singletons": system.singletons[len(outputs)], "straight": straight}
            outputs.append({"place": len(outputs), "pairs": pairs, **shape})
        else:
            outputs.append({"place": len(outputs), "pairs": _weighted_values(system, dialect, output, own)})
    degrees = []
    for clause in premises:
        x, variable = inputs[clause.variable]
        degrees.append(_modified(dialect, clause, _membership(dialect, variable.sets[clause.term], x, x)))
    return {
        "premises": list(zip(premises, degrees, strict=True)),
        "strengths": strengths,
        "sets": sets,
        "outputs": outputs,
    }


def _edge(dialect: C, edge: Edge, x: str, side: str) -> str:
    text = _membership(dialect, edge.base, x, side)
    if any(edge.lag):
        left, right = map(dialect.literal, edge.lag)
        lag = left if left == right else f"{side} < {dialect.literal(edge.peak)} ? {left} : {right}"
        text = f"lagging({text}, {lag})"
    return _modified(dialect, edge, _scaled(dialect, edge.scale, text))


def _type2(system: Type2System, dialect: C) -> str:
    """The function `infer`."""
    inputs = {variable.name: (f"x[{i}]", variable) for i, variable in enumerate(system.inputs)}
    premises: dict[Clause, list[str]] = {}
    for clause in (clause for rule in system.rules for clause in rule.clauses):
        x, variable = inputs[clause.variable]
        premises[clause] = [_edge(dialect, edge, x, x) for edge in edges_of(clause, variable.sets[clause.term])]
    numbers = {clause: i for i, clause in enumerate(premises)}

    def read(clause: Clause) -> tuple[str, str]:
        return f"mu[{numbers[clause]}][LOWER]", f"mu[{numbers[clause]}][UPPER]"

    strengths = []
    for rule in system.rules:
        both = fold_both(rule, read, _joined, _hedged)
        strengths.append([_scaled(dialect, rule.weight, text) for text in both])
    sets: dict[Clause, list[str]] = {}
    outputs = []
    for place, output in enumerate(system.outputs):
        conclusions: list[tuple[object, int]] = []
        for clause, rule in conclusions_of(system, output):
            if output.sets:
                edges = edges_of(clause, output.sets[clause.term])
                sets.setdefault(clause, [_edge(dialect, edge, "x", "side") for edge in edges])
                conclusions.append((list(sets).index(clause), rule))
            else:
                ends = (_affine(dialect, end.row(len(inputs))) for end in ends_of(output.consequents[clause.term]))
                conclusions.append((", ".join(ends), rule))
        if conclusions:
            outputs.append({"place": place, "conclusions": conclusions, "knots": knots_of(output) if sets else ()})
    details = {"premises": premises, "strengths": strengths, "sets": sets, "outputs": outputs}
    return dialect.render("type2.c", system=system, **details)


def inference(system: FuzzySystem, dialect: C) -> str:
    """The function `infer`, on the same path that Python takes."""
    if system.n_rules > MAX_RULES:
        raise FuzzyctlError(f"C export takes at most {MAX_RULES} rules, since its working memory is on the stack.")
    if system.per_output:
        raise FuzzyctlError("C export takes no per_output settings; export a system for each output.")
    if isinstance(system, Type2System):
        return _type2(system, dialect)
    details: dict[str, object]
    if system.path == "table":
        name = "table"
        details = dict(zip(("inputs", "outputs"), table_of(system), strict=True))
    elif system.path == "gaussian":
        n = len(system.inputs)
        size = 1 + 2 * n + len(system.outputs) * (n + 1)
        rows = system.packed[-system.n_rules * size :].reshape(system.n_rules, size)
        name = "gaussian"
        details = {"rows": [np.split(row, [1, 1 + n, 1 + 2 * n]) for row in rows]}
    else:
        name = "general"
        details = _general(system, dialect)
    return dialect.render(f"{name}.c", system=system, **details)
