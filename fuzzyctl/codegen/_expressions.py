"""Degrees of membership and their connectives, as expressions in C."""

from functools import reduce

from fuzzyctl.codegen._text import Numbers
from fuzzyctl.fuzzy import SHAPES, FuzzySet


def degree(writer: Numbers, term: FuzzySet, x: str, side: str) -> str:
    """Of `x` in a type-1 set, by the piece that holds `side`."""
    record = term.record()
    shape = {0: "trapezoid", 7: "spline"}.get(int(record[0]), term.shape)
    if shape == "discretemf":
        return f"polyline({x}, {side}, {len(term.params) // 2}, (const real[]){{{writer.numbers(term.params)}}})"
    is_sided = shape in ("trapezoid", "spline", "concavemf", "cosinemf")
    values = record[3:] if SHAPES[term.shape].corners else term.params
    return f"{shape}({', '.join([x, *([side] if is_sided else []), *map(writer.number, values)])})"


def joined(connective: str, operands: list[str]) -> str:
    """By "and" or "or". No operands give 1."""
    return reduce(lambda left, right: f"{connective}_of({left}, {right})", operands or ["1"])
