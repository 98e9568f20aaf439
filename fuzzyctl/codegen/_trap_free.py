"""A step for a PLC, which has no literal for NaN, and may stop at a division by 0 or the root of a negative number.

No function is given an operand outside its domain. Each value instead has flags, which say that it is undefined.
They pass through arithmetic as NaN does, and a choice drops those of the branch that it does not take.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from fuzzyctl.codegen.printer import is_finite
from fuzzyctl.codegen.step import ControllerStep
from fuzzyctl.formula import Number, Value, apply, as_value, clip, least, most, named, where
from fuzzyctl.formula.program import translated
from fuzzyctl.formula.value import is_zero

_LARGEST_WHOLE = 2e9  # It fits in 32 bits.
_TANH_SATURATES = 20.0  # Beyond this it is 1 to the last bit.


class _Flagged(NamedTuple):
    """A value, which is undefined if any of its `flags` is 1."""

    value: Value
    flags: tuple[Value, ...] = ()

    @property
    def is_undefined(self) -> Value:
        return most(*self.flags) if self.flags else as_value(0.0)


def _flags(*flags: Value) -> tuple[Value, ...]:
    """Each once, without those that are never set."""
    return tuple(dict.fromkeys(flag for flag in flags if not is_zero(flag)))


def _outside_domain(operation: str, operands: Sequence[Value]) -> Value:
    """Whether a function has no finite result, or for "floor", none that a PLC can find."""
    x = operands[0]
    match operation:
        case "divide":
            return apply("equal", operands[1], 0.0)
        case "sqrt":
            return x < 0
        case "log":
            return x <= 0
        case "asin" | "acos":
            return abs(x) > 1
        case "floor":
            return abs(x) > _LARGEST_WHOLE
        case "atan2":
            return apply("equal", x, 0.0) & apply("equal", operands[1], 0.0)
        case "pow":
            exponent = operands[1]
            if exponent.operation != "number":
                return (x < 0) | ((x <= 0) & (exponent < 0))
            if exponent.number % 1:
                return x <= 0 if exponent.number < 0 else x < 0
            return apply("equal", x, 0.0) if exponent.number < 0 else as_value(0.0)
    return as_value(0.0)


def _in_standard_functions(original: Value, operands: Sequence[Value], infinity: float) -> Value:
    """The same operation, in those that IEC 61131-3 has."""

    def exp(exponent: Number) -> Value:
        return apply("exp", least(exponent, math.ceil(math.log(2 * infinity))))

    x = operands[0]
    match original.operation:
        case "exp":
            return exp(x)
        case "sinh":
            return 0.5 * (exp(x) - exp(-x))
        case "cosh":
            return 0.5 * (exp(x) + exp(-x))
        case "tanh":
            return 1 - 2 / (apply("exp", 2 * clip(x, -_TANH_SATURATES, _TANH_SATURATES)) + 1)
        case "copysign":
            return where(operands[1] < 0, -abs(x), abs(x))
        case "floor":
            whole = named("whole", Value("truncate", (x,)))
            return where(x < whole, whole - 1, whole)
        case "single":  # A variable has no more than its type's bits.
            return named("rounded", x)
    return Value(original.operation, tuple(operands), name=original.name)


def _flagged(value: Value, operands: Sequence[_Flagged], fixed: Mapping[Value, float], infinity: float) -> _Flagged:
    if math.isnan(fixed.get(value, 0.0)):
        return _Flagged(as_value(0.0), (as_value(1.0),))
    if not operands:
        return _Flagged(value)
    values = [own.value for own in operands]
    if value.operation == "is_finite":
        test = is_finite(values[0])
        return _Flagged(apply("equal", operands[0].is_undefined, 0.0) & test if operands[0].flags else test)
    if value.operation == "where":
        condition, then, otherwise = operands
        always = [flag for flag in then.flags if flag in otherwise.flags]
        apart = (own._replace(flags=tuple(flag for flag in own.flags if flag not in always)) for own in operands[1:])
        chosen = named("undefined", where(condition.value, *(own.is_undefined for own in apart)))
        return _Flagged(Value("where", tuple(values)), _flags(*condition.flags, *always, chosen))
    known = [as_value(fixed[own]) if own in fixed else new for own, new in zip(value.operands, values, strict=True)]
    outside = _outside_domain(value.operation, known)
    guarded = 1 if value.operation in ("divide", "atan2") else 0
    values[guarded] = where(outside, 1.0, values[guarded])
    own_flag = as_value(0.0) if value.operation == "atan2" else named("undefined", where(outside, 1.0, 0.0))
    flags = _flags(*(flag for own in operands for flag in own.flags), own_flag)
    return _Flagged(_in_standard_functions(value, values, infinity), flags)


def trap_free(step: ControllerStep, infinity: float) -> ControllerStep:
    """The same step, whose first command is infinite if any result is undefined. It then sends the safe command.

    `infinity` is the least number that the code takes to be infinite.
    """
    fixed = step.fixed_numbers()
    new: dict[Value, _Flagged] = translated(
        step.formulas, lambda own, operands: _flagged(own, operands, fixed, infinity)
    )
    flags = _flags(*(flag for result in step.formulas for flag in new[result].flags))
    step = step.with_formulas({value: own.value for value, own in new.items()})
    first, *others = step.written.commands
    commands = [where(_Flagged(first, flags).is_undefined, math.inf, first), *others]
    return replace(step, written=step.written._replace(commands=commands))
