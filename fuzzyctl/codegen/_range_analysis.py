"""Integer arithmetic as a list of instructions, each with the exact range of its result.

Ranges choose between 32 and 64 bits, remove limits that cannot be reached, and show that nothing overflows.
"""

from collections.abc import Iterable, Sequence
from enum import IntEnum
from itertools import product
from typing import NamedTuple

import numpy as np

from fuzzyctl._jit import Array, compiled

NARROW = 2**31 - 1  # the largest size of an int32_t that has a negative
SCALED_SHIFT = 31
_WIDEST = 2**62


class Op(IntEnum):
    """`numbers` are an INPUT's place, a NUMBER's value, the entries to PICK from, or the bits to shift UP or DOWN.

    A PRODUCT of two narrow values is exact. SCALED is a wide one times a narrow one, shifted down by `SCALED_SHIFT`.
    """

    INPUT, NUMBER, PICK, NAMED, UP, DOWN, ADD, SUBTRACT, NEGATE, PRODUCT, SCALED = range(11)
    LEAST, MOST, WHERE, LESS, AT_MOST, EQUAL, BOTH, EITHER = range(11, 19)


CONDITIONS = (Op.LESS, Op.AT_MOST, Op.EQUAL, Op.BOTH, Op.EITHER)


class Instruction(NamedTuple):
    """`operands` are places in the list, and the result lies from `low` to `high`."""

    op: Op
    operands: tuple[int, ...]
    numbers: tuple[int, ...]
    low: int
    high: int
    name: str = ""
    exponent: int = 0  # of a NAMED value, for the reader of the code

    @property
    def size(self) -> int:
        return max(-self.low, self.high)

    @property
    def is_wide(self) -> bool:
        return self.low < -NARROW - 1 or self.high > NARROW


def _range(op: Op, operands: Sequence[Instruction], numbers: Sequence[int]) -> tuple[int, int]:
    if op in CONDITIONS:
        return 0, 1
    if op in (Op.NUMBER, Op.PICK):
        return min(numbers), max(numbers)
    corners = list(product(*((operand.low, operand.high) for operand in operands)))
    match op:
        case Op.WHERE:
            values = [value for _, *branches in corners for value in branches]
        case Op.UP | Op.DOWN:
            values = [a << numbers[0] if op is Op.UP else a >> numbers[0] for (a,) in corners]
        case Op.NAMED | Op.NEGATE:
            values = [a if op is Op.NAMED else -a for (a,) in corners]
        case Op.ADD | Op.SUBTRACT:
            values = [a + b if op is Op.ADD else a - b for a, b in corners]
        case Op.LEAST | Op.MOST:
            values = [min(pair) if op is Op.LEAST else max(pair) for pair in corners]
        case _:
            values = [a * b >> (SCALED_SHIFT if op is Op.SCALED else 0) for a, b in corners]
    return min(values), max(values)


class Tape:
    """Instructions, each after its operands. Methods take and return places in that list."""

    def __init__(self) -> None:
        self.instructions: list[Instruction] = []
        self._places: dict[Instruction, int] = {}

    def __getitem__(self, place: int) -> Instruction:
        return self.instructions[place]

    def _place(self, instruction: Instruction) -> int:
        if instruction.size > _WIDEST:
            raise OverflowError(f"{instruction} may not fit in 64 bits")
        if instruction not in self._places:
            self._places[instruction] = len(self.instructions)
            self.instructions.append(instruction)
        return self._places[instruction]

    def input(self, position: int, low: int, high: int) -> int:
        return self._place(Instruction(Op.INPUT, (), (position,), low, high))

    def number(self, value: int) -> int:
        return self._place(Instruction(Op.NUMBER, (), (value,), value, value))

    def add(self, op: Op, *operands: int, numbers: Iterable[int] = (), name: str = "", exponent: int = 0) -> int:
        """Any other instruction."""
        given, numbers = [self[place] for place in operands], tuple(numbers)
        if op in (Op.LEAST, Op.MOST):
            for lower, upper in (operands, operands[::-1]):
                if self[lower].high <= self[upper].low:
                    return lower if op is Op.LEAST else upper
        if op in (Op.ADD, Op.SUBTRACT) and not given[1].size:
            return operands[0]
        low, high = _range(op, given, numbers)
        if low == high:
            return self.number(low)
        return self._place(Instruction(op, operands, numbers, low, high, name, exponent))

    def shifted(self, place: int, bits: int) -> int:
        """Times 2 ** bits, rounded down."""
        if bits < 0:
            return self.add(Op.DOWN, place, numbers=[min(-bits, self[place].size.bit_length(), self._top_bit(place))])
        return self.add(Op.UP, place, numbers=[bits]) if bits else place

    def _top_bit(self, place: int) -> int:
        return 63 if self[place].is_wide else 31

    def clipped(self, place: int, low: int, high: int) -> int:
        """Held between two numbers."""
        return self.add(Op.LEAST, self.add(Op.MOST, place, self.number(low)), self.number(high))

    def needed_for(self, results: Iterable[int]) -> list[int]:
        """The places of some results and of all that they depend on, in order."""
        needed = set(results)
        for place in reversed(range(len(self.instructions))):
            if place in needed:
                needed.update(self[place].operands)
        return sorted(needed)

    def packed(self) -> Array:
        """For `execute`, as int64: a row for each instruction, and then their numbers."""
        rows, numbers = np.zeros((len(self.instructions), _ROW), dtype=np.int64), list[int]()
        for row, instruction in zip(rows, self.instructions, strict=True):
            row[_OP], row[_NUMBERS] = instruction.op, rows.size + len(numbers)
            row[_FIRST : _FIRST + len(instruction.operands)] = instruction.operands
            numbers += instruction.numbers
        return np.concatenate([rows.ravel(), numbers])


_OP, _NUMBERS, _FIRST, _SECOND, _THIRD, _ROW = range(6)


@compiled
def execute(packed: Array, inputs: Array, values: Array) -> None:
    """Compute each instruction of a tape into `values`, bit for bit as its C does. All three are of int64."""
    for place in range(values.size):
        row = packed[place * _ROW :]
        op, numbers, a, b = row[_OP], row[_NUMBERS], values[row[_FIRST]], values[row[_SECOND]]
        if op == Op.INPUT:
            value = inputs[packed[numbers]]
        elif op == Op.NUMBER:
            value = packed[numbers]
        elif op == Op.PICK:
            value = packed[numbers + a]
        elif op == Op.UP:
            value = a << packed[numbers]
        elif op == Op.DOWN:
            value = a >> packed[numbers]
        elif op == Op.ADD:
            value = a + b
        elif op == Op.SUBTRACT:
            value = a - b
        elif op == Op.NEGATE:
            value = -a
        elif op == Op.PRODUCT:
            value = a * b
        elif op == Op.SCALED:
            value = (a >> SCALED_SHIFT) * b + ((a & NARROW) * b >> SCALED_SHIFT)
        elif op == Op.LEAST:
            value = min(a, b)
        elif op == Op.MOST:
            value = max(a, b)
        elif op == Op.WHERE:
            value = b if a else values[row[_THIRD]]
        elif op == Op.LESS:
            value = int(a < b)
        elif op == Op.AT_MOST:
            value = int(a <= b)
        elif op == Op.EQUAL:
            value = int(a == b)
        elif op == Op.BOTH:
            value = int(a != 0 and b != 0)
        elif op == Op.EITHER:
            value = int(a != 0 or b != 0)
        else:
            value = a
        values[place] = value
