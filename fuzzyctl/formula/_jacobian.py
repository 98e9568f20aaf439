"""Exact derivatives of a formula."""

from collections.abc import Sequence

from fuzzyctl.formula.program import in_order
from fuzzyctl.formula.value import CONDITIONS, Number, Value, apply, as_value, is_zero, total, where


def _partials(value: Value) -> tuple[Number, ...]:
    """The derivative of a smooth operation in each of its operands."""
    a = value.operands[0]
    b = value.operands[-1]
    match value.operation:
        case "named" | "single":
            return (1.0,)
        case "negate":
            return (-1.0,)
        case "add":
            return 1.0, 1.0
        case "subtract":
            return 1.0, -1.0
        case "multiply":
            return b, a
        case "divide":
            return 1 / b, -value / b
        case "fabs":
            return (apply("copysign", 1.0, a),)
        case "copysign":
            return apply("copysign", 1.0, a * b), 0.0
        case "sqrt":
            return (0.5 / value,)
        case "pow":
            return b * a ** (b - 1), value * apply("log", a)
        case "atan2":
            return b / (a * a + b * b), -a / (a * a + b * b)
        case "exp":
            return (value,)
        case "log":
            return (1 / a,)
        case "sin" | "sinh":
            return (apply(value.operation.replace("sin", "cos"), a),)
        case "cos":
            return (-apply("sin", a),)
        case "cosh":
            return (apply("sinh", a),)
        case "tan":
            return (1 + value * value,)
        case "tanh":
            return (1 - value * value,)
        case "atan":
            return (1 / (1 + a * a),)
        case "asin":
            return (1 / apply("sqrt", 1 - a * a),)
        case "acos":
            return (-1 / apply("sqrt", 1 - a * a),)
    raise NotImplementedError(value.operation)


def _derivative(value: Value, of_operands: Sequence[Value]) -> Value:
    if all(map(is_zero, of_operands)) or value.operation in (
        *CONDITIONS,
        "floor",
        "index",
        "entry",
        "exponent",
        "power_of_two",
    ):
        return as_value(0.0)
    if value.operation == "where":
        return where(value.operands[0], *of_operands[1:])
    if value.operation in ("least", "most"):
        a, b = value.operands
        return where(b < a if value.operation == "least" else b > a, of_operands[1], of_operands[0])
    return total(derivative * partial for derivative, partial in zip(of_operands, _partials(value), strict=True))


def jacobian(results: Sequence[Value], inputs: Sequence[Value]) -> list[list[Value]]:
    """The derivative of each result (the rows) in each input, on the side of every choice that is taken."""
    values = list(in_order(results))
    columns = []
    for unknown in inputs:
        found = {id(unknown): as_value(1.0)}
        for value in values:
            if value is not unknown:
                found[id(value)] = _derivative(value, [found[id(operand)] for operand in value.operands])
        columns.append([found[id(result)] for result in results])
    return [list(row) for row in zip(*columns, strict=True)]
