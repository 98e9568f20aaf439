"""A formula as CasADi's expressions, for an optimiser."""

import operator
from collections.abc import Callable, Sequence
from functools import reduce
from types import ModuleType
from typing import TYPE_CHECKING

from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.formula.program import Program
from fuzzyctl.formula.value import LIBRARY, table_of

if TYPE_CHECKING:
    from casadi import SX

_CORNER = 0.005  # of the two values
_TINY = 1e-100


def casadi() -> ModuleType:
    """The library, which is an extra."""
    try:
        import casadi
    except ImportError:
        raise FuzzyctlError(
            'MPC needs CasADi: in a clone, pip install ".[mpc]". Or name the controllers, with another teacher.'
        ) from None
    return casadi


def _operations() -> dict[str, Callable[..., "SX"]]:
    ca = casadi()

    def pick(place: "SX", *entries: "SX") -> "SX":
        return reduce(lambda found, i: ca.if_else(place >= i, entries[i], found), range(1, len(entries)), entries[0])

    def rounding(a: "SX", b: "SX") -> "SX":
        """What takes the corner off min and max. A solver would step to and fro across it."""
        width = _CORNER * (ca.fabs(a) + ca.fabs(b)) + _TINY
        return ca.if_else(ca.fabs(a - b) < width, (width - ca.fabs(a - b)) ** 2 / (4 * width), 0.0)

    alike = {name: getattr(ca, name) for name in (*LIBRARY, "fabs", "sqrt", "floor", "copysign") if name != "pow"}
    return alike | {
        "add": operator.add,
        "subtract": operator.sub,
        "multiply": operator.mul,
        "divide": operator.truediv,
        "negate": operator.neg,
        "pow": operator.pow,
        "less": operator.lt,
        "at_most": operator.le,
        "equal": operator.eq,
        "both": ca.logic_and,
        "either": ca.logic_or,
        "least": lambda a, b: ca.fmin(a, b) - rounding(a, b),
        "most": lambda a, b: ca.fmax(a, b) + rounding(a, b),
        "where": ca.if_else,
        "index": ca.floor,
        "pick": pick,
        **dict.fromkeys(("named", "single"), lambda value: value),
    }


def expressions(program: Program, inputs: Sequence["SX"], numbers: Sequence["SX"]) -> list["SX"]:
    """Its results, with `numbers` in place of its own."""
    operations = _operations()
    values: list[SX] = []
    for operation, operands, position, name in program.instructions:
        if operation in ("unknown", "number"):
            values.append((inputs if operation == "unknown" else numbers)[position])
        elif operation == "entry":
            values.append(operations["pick"](values[operands[0]], *table_of(name).tolist()))
        else:
            values.append(operations[operation](*(values[place] for place in operands)))
    return [values[place] for place in program.results]
