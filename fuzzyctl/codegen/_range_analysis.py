"""Formulas in integers, whose every value has the exact range of its result.

Ranges choose between 32 and 64 bits, remove limits that cannot be reached, and show that nothing overflows.
Beside the operations of any formula there are four: "up" and "down" shift by a number of bits, a "product" of two
narrow values is exact, and "scaled" is a wide one times a narrow one, shifted down by `SCALED_SHIFT`.
"""

import operator
from collections.abc import Callable, Sequence
from enum import IntEnum
from itertools import product

import numpy as np

from fuzzyctl._jit import Array, compiled
from fuzzyctl.formula import Value
from fuzzyctl.formula.program import in_order
from fuzzyctl.formula.value import CONDITIONS

NARROW = 2**31 - 1  # the largest size of an int32_t that has a negative
SCALED_SHIFT = 31
_WIDEST = 2**62

# Each is monotonic in each operand, so that its extremes lie at the corners of their ranges.
_ON_INTEGERS: dict[str, Callable[..., int]] = {
    "named": operator.pos,
    "negate": operator.neg,
    "add": operator.add,
    "subtract": operator.sub,
    "up": operator.lshift,
    "down": operator.rshift,
    "least": min,
    "most": max,
    "product": operator.mul,
    "scaled": lambda a, b: a * b >> SCALED_SHIFT,
}


class Integer(Value):
    """A value from `low` to `high`. That of a symbol or a name stands for itself times 2 ** `exponent`."""

    __slots__ = ("exponent", "high", "low")

    def __init__(
        self, operation: str, operands: tuple["Integer", ...], low: int, high: int, name: str = "", exponent: int = 0
    ) -> None:
        super().__init__(operation, operands, low if operation == "number" else 0, name)
        self.low = low
        self.high = high
        self.exponent = exponent
        if self.size > _WIDEST:
            raise OverflowError(f"the result of {operation}, from {low} to {high}, may not fit in 64 bits")

    @property
    def size(self) -> int:
        return max(-self.low, self.high)

    @property
    def is_wide(self) -> bool:
        return self.low < -NARROW - 1 or self.high > NARROW


def _range(operation: str, operands: Sequence[Integer]) -> tuple[int, int]:
    if operation in CONDITIONS:
        return 0, 1
    ends = [(operand.low, operand.high) for operand in operands]
    if operation in ("where", "pick"):
        values = [end for branch in ends[1:] for end in branch]
    else:
        values = [_ON_INTEGERS[operation](*corner) for corner in product(*ends)]
    return min(values), max(values)


class Integers:
    """Makes the values of one formula, each only once."""

    def __init__(self) -> None:
        self._known: dict[tuple[object, ...], Integer] = {}

    @property
    def order(self) -> list[Integer]:
        """All of them, as they were made."""
        return list(self._known.values())

    def number(self, value: int) -> Integer:
        return self._known.setdefault((value,), Integer("number", (), value, value))

    def apply(self, operation: str, *operands: Integer, name: str = "", exponent: int = 0) -> Integer:
        """An operation, unless the ranges decide its result."""
        if operation in ("least", "most"):
            for lower, upper in (operands, operands[::-1]):
                if lower.high <= upper.low:
                    return lower if operation == "least" else upper
        if operation in ("add", "subtract") and not operands[1].size:
            return operands[0]
        low, high = _range(operation, operands)
        if low == high:
            return self.number(low)
        result = Integer(operation, operands, low, high, name, exponent)
        return self._known.setdefault((operation, *operands, name, exponent), result)

    def shifted(self, value: Integer, bits: int) -> Integer:
        """Times 2 ** bits, rounded down."""
        if bits < 0:
            top_bit = 63 if value.is_wide else 31
            return self.apply("down", value, self.number(min(-bits, value.size.bit_length(), top_bit)))
        return self.apply("up", value, self.number(bits)) if bits else value

    def clipped(self, value: Integer, low: int, high: int) -> Integer:
        """Held between two numbers."""
        return self.apply("least", self.apply("most", value, self.number(low)), self.number(high))


class _Op(IntEnum):
    UNKNOWN, NUMBER, PICK, NAMED, UP, DOWN, ADD, SUBTRACT, NEGATE, PRODUCT, SCALED = range(11)
    LEAST, MOST, WHERE, LESS, AT_MOST, EQUAL, BOTH, EITHER = range(11, 19)


_OP, _DATA, _FIRST, _SECOND, _THIRD, _ROW = range(6)  # the columns of an instruction


def _computed_operands(value: Value) -> tuple[Value, ...]:
    return value.operands[:1] if value.operation == "pick" else value.operands


def assemble(inputs: Sequence[Value], results: Sequence[Value]) -> tuple[Array, int]:
    """For `execute`: the code as int64, and the number of its instructions.

    The code has the place of each result, a row for each instruction, and then the entries of the tables. A row's data
    is the position of an input, a number, or where a table starts.
    """
    values = list(in_order(results))
    computed = {*results, *(operand for value in values for operand in _computed_operands(value))}
    places = {value: place for place, value in enumerate(value for value in values if value in computed)}
    positions = {symbol: position for position, symbol in enumerate(inputs)}
    rows = np.zeros((len(places), _ROW), dtype=np.int64)
    entries: list[float] = []
    for row, value in zip(rows, places, strict=True):
        operands = [places[operand] for operand in _computed_operands(value)]
        row[_OP] = _Op[value.operation.upper()]
        row[_DATA] = positions.get(value, value.number)
        row[_FIRST : _FIRST + len(operands)] = operands
        if value.operation == "pick":
            row[_DATA] = rows.size + len(entries)
            entries += [entry.number for entry in value.operands[1:]]
    return np.array([*(places[result] for result in results), *rows.ravel(), *entries], dtype=np.int64), len(rows)


@compiled
def execute(code: Array, inputs: Array, values: Array, n_results: int) -> None:
    """Compute each instruction into `values`, bit for bit as its C does. All three arrays are of int64."""
    rows = code[n_results:]
    for place in range(values.size):
        row = rows[place * _ROW :]
        op = row[_OP]
        a = values[row[_FIRST]]
        b = values[row[_SECOND]]
        if op == _Op.UNKNOWN:
            value = inputs[row[_DATA]]
        elif op == _Op.NUMBER:
            value = row[_DATA]
        elif op == _Op.PICK:
            value = rows[row[_DATA] + a]
        elif op == _Op.UP:
            value = a << b
        elif op == _Op.DOWN:
            value = a >> b
        elif op == _Op.ADD:
            value = a + b
        elif op == _Op.SUBTRACT:
            value = a - b
        elif op == _Op.NEGATE:
            value = -a
        elif op == _Op.PRODUCT:
            value = a * b
        elif op == _Op.SCALED:
            value = (a >> SCALED_SHIFT) * b + ((a & NARROW) * b >> SCALED_SHIFT)
        elif op == _Op.LEAST:
            value = min(a, b)
        elif op == _Op.MOST:
            value = max(a, b)
        elif op == _Op.WHERE:
            value = b if a else values[row[_THIRD]]
        elif op == _Op.LESS:
            value = int(a < b)
        elif op == _Op.AT_MOST:
            value = int(a <= b)
        elif op == _Op.EQUAL:
            value = int(a == b)
        elif op == _Op.BOTH:
            value = int(a != 0 and b != 0)
        elif op == _Op.EITHER:
            value = int(a != 0 or b != 0)
        else:
            value = a
        values[place] = value
