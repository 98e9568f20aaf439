"""A formula in fixed point (Q format): each value is an integer times a power of two, which is chosen from its range.

Sums and products of signals are kept in 64 bits. Only gains are cut, to 30 bits, so what a loop sees of rounding is
that of its sensor and its command.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from fuzzyctl.codegen._conditioning import SLOW_POLE
from fuzzyctl.codegen._range_analysis import NARROW, SCALED_SHIFT, Integer, Integers
from fuzzyctl.formula import Value, apply
from fuzzyctl.formula.program import in_order

GAIN_BITS = 30
WIDE_BITS = 61
_FINE_BITS = 24  # A number that joins a signal with this many bits is rounded to the signal's scale.
_ALIGNED = ("add", "subtract", "least", "most")
_COMPARISONS = ("less", "at_most", "equal")


class UnsupportedError(Exception):
    """An operation that fixed point does not have, as a noun."""


class Scaled(NamedTuple):
    """An integer times 2 ** exponent."""

    counts: Integer
    exponent: int


class Known(NamedTuple):
    """A number, or a table with the cell to take from it. It gets its scale where it is used."""

    numbers: tuple[float, ...]
    cell: Integer | None = None
    name: str = ""


Fixed = Scaled | Known


def exponent_for(size: float, bits: int) -> int:
    """The lowest at which a size is less than 2 ** bits."""
    return math.frexp(size)[1] - bits


def _number(value: Fixed) -> float | None:
    return value.numbers[0] if isinstance(value, Known) and value.cell is None else None


def _own_exponent(known: Known) -> int:
    """The highest at which its numbers are exact, unless that takes more bits than a gain has."""
    exact = [number.as_integer_ratio() for number in known.numbers if number]
    lowest_bits = ((above & -above).bit_length() - below.bit_length() for above, below in exact)
    return max(min(lowest_bits, default=0), exponent_for(max(map(abs, known.numbers)), GAIN_BITS))


def _ends(value: Fixed) -> tuple[float, float]:
    """The least and the most that it can be."""
    if isinstance(value, Known):
        return min(value.numbers), max(value.numbers)
    return math.ldexp(value.counts.low, value.exponent), math.ldexp(value.counts.high, value.exponent)


def _size(value: Fixed) -> float:
    return max(map(abs, _ends(value)))


class Arithmetic(Integers):
    """Fixed-point operations, as formulas in integers.

    Whole multiples of the `periods` of outputs that wrap get the scale of those outputs, so that turns cancel exactly.
    """

    def __init__(self, periods: Sequence[float], y_exponent: int) -> None:
        super().__init__()
        self._periods = periods
        self._y_exponent = y_exponent

    def at(self, value: Fixed, exponent: int) -> Integer:
        """A value as an integer of the given scale."""
        if isinstance(value, Scaled):
            return self.shifted(value.counts, value.exponent - exponent)
        entries = [self.number(round(math.ldexp(number, -exponent))) for number in value.numbers]
        return entries[0] if value.cell is None else self.apply("pick", value.cell, *entries, name=value.name)

    def scaled(self, value: Fixed) -> Scaled:
        """With a scale of its own."""
        return value if isinstance(value, Scaled) else self._rescaled(value, _own_exponent(value))

    def _rescaled(self, value: Fixed, exponent: int) -> Scaled:
        return Scaled(self.at(value, exponent), exponent)

    def _with_bits(self, value: Fixed, bits: int) -> Scaled:
        return self._rescaled(value, exponent_for(_size(value), bits))

    def rounded(self, value: Fixed, exponent: int) -> Integer:
        """As `at`, but to the nearest integer, not the one below."""
        if isinstance(value, Scaled) and 0 < exponent - value.exponent <= WIDE_BITS:
            half = self.number(1 << (exponent - value.exponent - 1))
            value = value._replace(counts=self.apply("add", value.counts, half))
        return self.at(value, exponent)

    def _aligned(self, operation: str, first: Fixed, second: Fixed, *before: Integer, bits: int = WIDE_BITS) -> Scaled:
        """An operation on two values of one scale: the finer one's, as far as so many bits allow."""
        signals = [value for value in (first, second) if isinstance(value, Scaled)]
        exponents = [signal.exponent for signal in signals]
        if not any(signal.counts.size >> _FINE_BITS for signal in signals):
            exponents += [_own_exponent(own) for own in (first, second) if isinstance(own, Known) and _size(own)]
        exponent = max(min(exponents, default=0), exponent_for(_size(first) + _size(second), bits))
        return Scaled(self.apply(operation, *before, self.at(first, exponent), self.at(second, exponent)), exponent)

    def _negated(self, value: Fixed) -> Fixed:
        if isinstance(value, Known):
            return value._replace(numbers=tuple(-number for number in value.numbers))
        return value._replace(counts=self.apply("negate", value.counts))

    def _times(self, gain: Fixed, signal: Fixed) -> Fixed:
        if not (_size(gain) and _size(signal)):
            return Known((0.0,))
        if _number(signal) is not None:
            gain, signal = signal, gain
        number = _number(gain)
        if number in self._periods and isinstance(signal, Scaled) and not (signal.exponent or signal.counts.is_wide):
            return Scaled(self.apply("product", signal.counts, self.at(gain, self._y_exponent)), self._y_exponent)
        if number and abs(math.frexp(number)[0]) == 0.5:  # A power of two only changes the scale.
            counts, exponent = self.scaled(signal if number > 0 else self._negated(signal))
            return Scaled(counts, exponent + exponent_for(number, 1))
        if number and abs(number - 1) < SLOW_POLE:
            return self._binary("add", signal, self._times(Known((number - 1,)), signal))
        gain = self._with_bits(gain, GAIN_BITS)
        signal = self.scaled(signal)
        if signal.counts.size <= NARROW:
            return Scaled(self.apply("product", signal.counts, gain.counts), signal.exponent + gain.exponent)
        counts, exponent = self._with_bits(signal, WIDE_BITS)
        return Scaled(self.apply("scaled", counts, gain.counts), exponent + gain.exponent + SCALED_SHIFT)

    def _binary(self, operation: str, first: Fixed, second: Fixed) -> Fixed:
        """What the ranges decide is left out, so that a limit which is far away or infinite costs no bits."""
        low, high = _ends(first)
        other_low, other_high = _ends(second)
        is_apart = high < other_low or other_high < low
        if operation in _COMPARISONS:
            if is_apart:
                return Known((apply(operation, low, other_low).number,))
            return Scaled(self._aligned(operation, first, second).counts, 0)
        if operation in ("least", "most") and is_apart:
            return first if (high < other_low) == (operation == "least") else second
        if math.isinf(_size(first) + _size(second)):
            return Known((apply(operation, low, other_low).number,))
        return self._aligned(operation, first, second)

    def _chosen(self, condition: Fixed, then: Fixed, otherwise: Fixed) -> Fixed:
        if (number := _number(condition)) is not None:
            return then if number else otherwise
        if math.isinf(_size(then) + _size(otherwise)):
            raise UnsupportedError("an infinite value")
        return then if then == otherwise else self._aligned("where", then, otherwise, self.scaled(condition).counts)

    def _named(self, name: str, value: Fixed) -> Fixed:
        if isinstance(value, Known) or value.counts.operation in ("named", "unknown"):
            return value
        return value._replace(counts=self.apply("named", value.counts, name=name, exponent=value.exponent))

    def _computed(self, value: Value, operands: Sequence[Fixed]) -> Fixed:
        operation = value.operation
        numbers = [number for operand in operands if (number := _number(operand)) is not None]
        if operation == "named":
            return self._named(value.name, operands[0])
        if operation == "pick":
            if (cell := _number(operands[0])) is not None:
                return operands[1 + int(cell)]
            return Known(tuple(numbers), self.at(operands[0], 0), value.name)
        if len(numbers) == len(operands):
            return Known((apply(operation, *numbers).number if operands else value.number,))
        if operation in _ALIGNED or operation in _COMPARISONS:
            return self._binary(operation, *operands)
        match operation:
            case "both" | "either":
                return Scaled(self.apply(operation, *(self.scaled(own).counts for own in operands)), 0)
            case "where":
                return self._chosen(*operands)
            case "negate":
                return self._negated(operands[0])
            case "fabs":
                return self._binary("most", operands[0], self._negated(operands[0]))
            case "index":
                return self._named("cell", self._rescaled(operands[0], 0))
            case "floor":
                return self._rescaled(operands[0], 0)
            case "multiply":
                return self._times(*operands)
            case "divide" if divisor := _number(operands[1]):
                return self._times(Known((1 / divisor,)), operands[0])
        raise UnsupportedError("a division by a signal" if operation == "divide" else f"the function {operation}")

    def of(self, results: Sequence[Value], gains: Mapping[Value, Fixed], signals: Mapping[Value, Fixed]) -> list[Fixed]:
        """Some formulas of the given symbols."""
        done = {**gains, **signals}
        operands_of = _gains_first(results, signals)
        is_signal = _as_signals(results, operands_of)
        for value, own in operands_of.items():
            if value in done:
                continue
            operands = [done[operand] for operand in own]
            is_interpolated = value.operation == "add" and own[0].operation == "pick"
            if is_interpolated and value not in is_signal and isinstance(operands[1], Scaled):
                done[value] = self._aligned("add", operands[0], operands[1], bits=GAIN_BITS)
            else:
                done[value] = self._computed(value, operands)
        return [done[result] for result in results]


def _gains_first(results: Sequence[Value], signals: Iterable[Value]) -> dict[Value, Sequence[Value]]:
    """Each value's operands, in order. Of two factors, the gain is one that depends on no signal, or else the first."""
    found: dict[Value, Sequence[Value]] = {}
    varying = set(signals)
    for value in in_order(results):
        if not varying.isdisjoint(value.operands):
            varying.add(value)
        is_product = value.operation == "multiply"
        found[value] = sorted(value.operands, key=lambda own: own in varying) if is_product else value.operands
    return found


def _as_signals(results: Sequence[Value], operands_of: Mapping[Value, Sequence[Value]]) -> set[Value]:
    """The values that serve as more than a gain, and so need all their bits."""
    found = set(results)
    for value, operands in reversed(list(operands_of.items())):
        if value.operation == "multiply":
            found.add(operands[1])
        elif value.operation != "named" or value in found:
            found.update(operands)
    return found
