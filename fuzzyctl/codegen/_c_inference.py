"""The inference of any fuzzy system, as C."""

import numpy as np

from fuzzyctl.codegen._expressions import degree, joined
from fuzzyctl.codegen._text import Numbers, render
from fuzzyctl.codegen._type2 import type2_inference
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.fuzzy import Clause, FuzzySet, FuzzySystem, Mamdani, Type2System, Variable, table_of

MAX_RULES = 5000


def _degree(writer: Numbers, clause: Clause, term: FuzzySet, x: str, side: str) -> str:
    text = degree(writer, term, x, side)
    if clause.power != 1:
        text = f"MATH(pow)(most({text}, 0), {writer.number(clause.power)})"
    return f"1 - {text}" if clause.negated else text


def _weighted_rows(system: FuzzySystem, output: Variable, own: list[tuple[int, Clause]]) -> list[tuple[str, object]]:
    """Each distinct Takagi-Sugeno conclusion, with the strength of its rules."""
    rows: dict[tuple[float, ...], str] = {}
    for r, clause in own:
        row = output.terms[clause.term].row(len(system.inputs))
        rows[row] = f"aggregate({rows[row]}, w[{r}])" if row in rows else f"w[{r}]"
    return [(strength, row) for row, strength in rows.items()]


def _general(system: FuzzySystem, writer: Numbers) -> dict[str, object]:
    """Each distinct premise and conclusion once, and the rules in terms of them."""
    place = {variable.name: (i, variable) for i, variable in enumerate(system.inputs)}
    premises = {clause: i for i, clause in enumerate(dict.fromkeys(c for r in system.rules for c in r.clauses))}
    strengths = []
    for rule in system.rules:
        text = rule.fold(lambda clause: f"mu[{premises[clause]}]", joined, lambda word, text: f"hedge_{word}({text})")
        strengths.append(text if rule.weight == 1 else f"{writer.number(rule.weight)} * {text}")
    sets: dict[Clause, str] = {}
    outputs: list[dict[str, object]] = []
    for output in system.outputs:
        own = [(r, c) for r, rule in enumerate(system.rules) for c in rule.conclusions if c.variable == output.name]
        if isinstance(system, Mamdani):
            sets |= {c: _degree(writer, c, output.terms[c.term], "x", "side") for _, c in own}
            order = {clause: i for i, clause in enumerate(sets)}
            pairs = sorted((order[c], r) for r, c in own)
            straight = all(t.is_linear for t in output.terms.values()) and all(c.power == 1 for _, c in own)
            shape = {"knots": output.knots(), "singletons": system.singletons[len(outputs)], "straight": straight}
            outputs.append({"place": len(outputs), "pairs": pairs, **shape})
        else:
            outputs.append({"place": len(outputs), "pairs": _weighted_rows(system, output, own)})
    degrees = [
        _degree(writer, c, place[c.variable][1].terms[c.term], *[f"x[{place[c.variable][0]}]"] * 2) for c in premises
    ]
    return {
        "premises": list(zip(premises, degrees, strict=True)),
        "strengths": strengths,
        "sets": sets,
        "outputs": outputs,
    }


def inference(system: FuzzySystem, writer: Numbers) -> str:
    """The function `infer`, on the same path that Python takes."""
    if system.n_rules > MAX_RULES:
        raise FuzzyctlError(f"C export takes at most {MAX_RULES} rules, since its working memory is on the stack.")
    if system.per_output:
        raise FuzzyctlError("C export takes no per_output settings; export a system for each output.")
    if isinstance(system, Type2System):
        return type2_inference(system, writer)
    details: dict[str, object]
    if system.path == "table":
        name, details = "table", dict(zip(("inputs", "outputs"), table_of(system), strict=True))
    elif system.path == "gaussian":
        n, size = len(system.inputs), 1 + 2 * len(system.inputs) + len(system.outputs) * (len(system.inputs) + 1)
        rows = system.packed[-system.n_rules * size :].reshape(system.n_rules, size)
        name, details = "gaussian", {"rows": [np.split(row, [1, 1 + n, 1 + 2 * n]) for row in rows]}
    else:
        name, details = "general", _general(system, writer)
    return render(f"{name}.c", system=system, **writer.for_templates, **details)
