"""A controller as one class in plain Python. It imports only `math`, and also runs in MicroPython."""

import keyword
import math
from collections.abc import Sequence
from typing import ClassVar

from fuzzyctl.codegen._source_file import source_file
from fuzzyctl.codegen.body import body_of
from fuzzyctl.codegen.printer import Dialect, Identifiers
from fuzzyctl.codegen.step import ControllerStep
from fuzzyctl.codegen.targets import Export, Options, in_double_precision
from fuzzyctl.formula import Value
from fuzzyctl.formula.program import translated

#: What would raise an error in Python. The file has its own function for each, with the result that IEEE 754 gives.
_RAISING = ("quotient", "sqrt", "log", "exp", "pow", "floor", "sin", "cos", "tan", "asin", "acos", "sinh", "cosh")
_OWN_NAMES = "abs float hasattr int len list max min math self manual mode status ValueError"
_OWN_CONSTANTS = "DT INF NAN NO_RULE BAD_SIGNAL BAD_COMMAND"


class Python(Dialect):
    """It notes the functions that it has `called`."""

    language = "Python"
    reserved = (*keyword.kwlist, *_OWN_NAMES.split(), *_OWN_CONSTANTS.split())
    reserved_members = (*keyword.kwlist, "status", "step", "follow", "sample", "hand_over")
    signs: ClassVar = {"both": "and", "either": "or"}
    functions: ClassVar = {
        **{name: f"math.{name}" for name in ("atan", "atan2", "tanh", "copysign")},
        **{name: f"_{name}" for name in _RAISING},
        **{"least": "min", "most": "max", "fabs": "abs", "index": "int", "is_finite": "math.isfinite"},
    }
    choice = "{then} if {condition} else {otherwise}"
    is_not_zero = "{} != 0.0"
    as_number = "float({})"
    assignment = "{name} = {value}"
    conditional = "if {condition}:\n    {statement}"
    state = "self._{}"
    setting = "self.{}"
    status = "self.status"
    longest = 90

    def __init__(self) -> None:
        self.called: set[str] = set()

    def lowered(self, step: ControllerStep) -> ControllerStep:
        """A division by what may be 0 becomes a call."""
        fixed = step.fixed_numbers()

        def guarded(value: Value, operands: Sequence[Value]) -> Value:
            may_raise = value.operation == "divide" and not fixed.get(value.operands[1])
            operation = "quotient" if may_raise else value.operation
            return Value(operation, tuple(operands), name=value.name) if operands else value

        return step.with_formulas(translated(step.formulas, guarded))

    def literal(self, number: float) -> str:
        return repr(number) if math.isfinite(number) else repr(number).upper()

    def call(self, function: str, arguments: Sequence[str]) -> str:
        self.called.add(function)
        return super().call(function, arguments)

    def table(self, name: str, value: Value, entries: Sequence[str]) -> str:
        """A tuple of numbers is made once, when the file is compiled."""
        return self.declaration(name, value, f"({', '.join(entries)})")


def _argument_names(step: ControllerStep) -> list[str]:
    """A measured disturbance keeps its own name, as in `running.step`, if Python allows that."""
    kept = [name for name in step.measured if name.isascii() and name.isidentifier() and not name.startswith("_")]
    kept = [name for name in kept if name not in Python.reserved]
    others = Identifiers(kept)
    return ["r", "y", *(name if name in kept else others.fresh(usual) for name, usual in step.measured.items())]


def export(model: object, stem: str, options: Options) -> Export:
    """The file `stem`.py."""
    dialect = Python()
    step, verification = in_double_precision(model, options, dialect.language)
    body = body_of(step, dialect, _argument_names(step))
    return Export(source_file("module.py.in", step.law, body, called=dialect.called), verification, "# {}")
