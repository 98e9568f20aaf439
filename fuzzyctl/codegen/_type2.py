"""The inference of an interval type-2 system, as C."""

from fuzzyctl.codegen._expressions import degree, joined
from fuzzyctl.codegen._text import Numbers, render
from fuzzyctl.fuzzy import Clause, Edge, Type2System, conclusions_of, edges_of, fold_both, knots_of


def _edge(writer: Numbers, edge: Edge, x: str, side: str) -> str:
    text = degree(writer, edge.base, x, side)
    if any(edge.lag):
        left, right = map(writer.number, edge.lag)
        lag = left if left == right else f"{side} < {writer.number(edge.peak)} ? {left} : {right}"
        text = f"lagging({text}, {lag})"
    if edge.scale != 1:
        text = f"{writer.number(edge.scale)} * {text}"
    if edge.power != 1:
        text = f"MATH(pow)(most({text}, 0), {writer.number(edge.power)})"
    return f"1 - {text}" if edge.negated else text


def type2_inference(system: Type2System, writer: Numbers) -> str:
    """The function `infer`."""
    inputs = {variable.name: (f"x[{i}]", variable) for i, variable in enumerate(system.inputs)}
    premises: dict[Clause, list[str]] = {}
    for clause in (clause for rule in system.rules for clause in rule.clauses):
        x, variable = inputs[clause.variable]
        premises[clause] = [_edge(writer, edge, x, x) for edge in edges_of(clause, variable.terms[clause.term])]
    numbers = {clause: i for i, clause in enumerate(premises)}

    def read(clause: Clause) -> tuple[str, str]:
        return f"mu[{numbers[clause]}][LOWER]", f"mu[{numbers[clause]}][UPPER]"

    strengths = []
    for rule in system.rules:
        both = fold_both(rule, read, joined, lambda word, text: f"hedge_{word}({text})")
        strengths.append([text if rule.weight == 1 else f"{writer.number(rule.weight)} * {text}" for text in both])
    sets: dict[Clause, list[str]] = {}
    outputs = []
    for place, output in enumerate(system.outputs):
        conclusions: list[tuple[object, int]] = []
        for clause, rule in conclusions_of(system, output):
            term = output.terms[clause.term]
            if output.sets:
                sets.setdefault(clause, [_edge(writer, edge, "x", "side") for edge in edges_of(clause, term)])
            conclusions.append((list(sets).index(clause) if output.sets else term.row(len(inputs)), rule))
        if conclusions:
            outputs.append({"place": place, "conclusions": conclusions, "knots": knots_of(output) if sets else ()})
    details = {"premises": premises, "strengths": strengths, "sets": sets, "outputs": outputs}
    return render("type2.c", system=system, **writer.for_templates, **details)
