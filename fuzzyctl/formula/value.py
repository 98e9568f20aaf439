"""A number that is not known yet, and the operations that build one from others."""

import math
import operator
from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from typing import Self, TypeAlias

import numpy as np

from fuzzyctl._jit import Array

#: Functions of the C library, by their names there.
LIBRARY = ("exp", "log", "sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "tanh", "pow", "atan2")
#: Operations whose result is 1 or 0.
CONDITIONS = ("less", "at_most", "equal", "both", "either")
NUMPY_NAMES = {"asin": "arcsin", "acos": "arccos", "atan": "arctan", "atan2": "arctan2", "pow": "power"}

_ON_NUMBERS: dict[str, Callable[..., float]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": np.divide,
    "negate": operator.neg,
    "less": operator.lt,
    "at_most": operator.le,
    "equal": operator.eq,
    "both": lambda a, b: bool(a and b),
    "either": lambda a, b: bool(a or b),
    "least": min,
    "most": max,
    "single": lambda a: float(np.float32(a)),
    "index": int,
    "exponent": lambda a: math.frexp(a)[1] - 1,
    "power_of_two": np.exp2,
    **{name: getattr(np, NUMPY_NAMES.get(name, name)) for name in (*LIBRARY, "fabs", "sqrt", "floor", "copysign")},
}


class Value:
    """The result of an operation on other values. Arithmetic on it builds a formula instead of computing.

    A comparison is 1 or 0; join comparisons with `&` and `|`, and choose with `where`, since `if` cannot know.

    Attributes
    ----------
    operation : "number", "unknown", "named", "where", "pick", "entry", or the name of a function
    number, name : of a "number", and of an "unknown", "named" or "pick" value. That of an "entry" is its table.
    """

    __slots__ = ("name", "number", "operands", "operation")

    def __init__(self, operation: str, operands: tuple["Value", ...] = (), number: float = 0.0, name: str = "") -> None:
        self.operation = operation
        self.operands = operands
        self.number = number
        self.name = name

    def _apply(self, operation: str, *operands: "Number") -> Self:
        if any(isinstance(operand, np.ndarray) and operand.ndim for operand in operands):
            return NotImplemented  # numpy then applies it to each element.
        return self._like(apply(operation, *operands))

    def _like(self, result: "Value") -> Self:
        """A subclass makes the results of its arithmetic its own kind."""
        return result  # type: ignore[return-value]

    def __add__(self, other: "Number") -> Self:
        return self._apply("add", self, other)

    def __radd__(self, other: float) -> Self:
        return self._apply("add", other, self)

    def __sub__(self, other: "Number") -> Self:
        return self._apply("subtract", self, other)

    def __rsub__(self, other: float) -> Self:
        return self._apply("subtract", other, self)

    def __mul__(self, other: "Number") -> Self:
        return self._apply("multiply", self, other)

    def __rmul__(self, other: float) -> Self:
        return self._apply("multiply", other, self)

    def __truediv__(self, other: "Number") -> Self:
        return self._apply("divide", self, other)

    def __rtruediv__(self, other: float) -> Self:
        return self._apply("divide", other, self)

    def __pow__(self, exponent: "Number") -> Self:
        if isinstance(exponent, int | float) and exponent in (2, 3, 4):
            return reduce(operator.mul, [self] * int(exponent))
        return self._apply("pow", self, exponent)

    def __rpow__(self, base: float) -> Self:
        return self._apply("pow", base, self)

    def __neg__(self) -> Self:
        return self._apply("negate", self)

    def __abs__(self) -> Self:
        return self._apply("fabs", self)

    def __lt__(self, other: "Number") -> Self:
        return self._apply("less", self, other)

    def __le__(self, other: "Number") -> Self:
        return self._apply("at_most", self, other)

    def __gt__(self, other: "Number") -> Self:
        return self._apply("less", other, self)

    def __ge__(self, other: "Number") -> Self:
        return self._apply("at_most", other, self)

    def __and__(self, other: "Number") -> Self:
        return self._apply("both", self, other)

    def __or__(self, other: "Number") -> Self:
        return self._apply("either", self, other)

    def __bool__(self) -> bool:
        raise TypeError("a formula has no branches: use where(), least() or most() in place of if, min and max.")


Number: TypeAlias = Value | float


def as_value(number: Number) -> Value:
    """A value as it is, or a float as a value."""
    if isinstance(number, np.ndarray):
        number = number.item()
    return number if isinstance(number, Value) else Value("number", number=float(number))


def symbols(names: int | Iterable[str]) -> list[Value]:
    """New inputs of a formula: so many, or one for each name."""
    return [Value("unknown", name=name) for name in ([""] * names if isinstance(names, int) else names)]


def _is(value: Value, number: float) -> bool:
    return value.operation == "number" and value.number == number


def is_zero(value: Number) -> bool:
    """Whether a value is 0 whatever the inputs."""
    return _is(as_value(value), 0.0)


def _shortcut(operation: str, a: Value, b: Value) -> Value | None:
    """The result of an operation that does nothing, such as adding 0."""
    if operation == "multiply":
        if _is(a, 0.0) or _is(b, 1.0):
            return a
        if _is(b, 0.0) or _is(a, 1.0):
            return b
    if operation == "subtract" and a is b:
        return as_value(0.0)
    if operation == "subtract" and _is(a, 0.0):
        return apply("negate", b)
    if operation == "divide" and _is(a, 0.0):
        return a
    opposite = {"least": "most", "most": "least"}.get(operation)
    if b.operation == opposite and a.operation == "number" and _is(b.operands[1], a.number):
        return a
    neutral = {"add": 0.0, "subtract": 0.0, "divide": 1.0, "least": math.inf, "most": -math.inf}.get(operation)
    if neutral is not None and _is(b, neutral):
        return a
    return b if operation == "add" and _is(a, 0.0) else None


def apply(operation: str, *numbers: Number) -> Value:
    """A function of `math` by its name, such as "sqrt" or "exp", or another operation."""
    operands = tuple(map(as_value, numbers))
    if operation == "where":
        return where(*operands)
    if operation in _ON_NUMBERS and all(operand.operation == "number" for operand in operands):
        with np.errstate(all="ignore"):
            return as_value(_ON_NUMBERS[operation](*(operand.number for operand in operands)))
    result = _shortcut(operation, *operands) if len(operands) == 2 else None
    return Value(operation, operands) if result is None else result


def where(condition: Number, then: Number, otherwise: Number) -> Value:
    """`then` if the condition is not 0, and else `otherwise`. Both are computed.

    Parameters
    ----------
    condition : such as `x > 0`, or comparisons joined by `&` and `|`
    then, otherwise : numbers or formulas

    Returns
    -------
    Value

    Examples
    --------
    >>> where(as_value(2) > 1, 10, 20).number
    10.0
    """
    test, a, b = map(as_value, (condition, then, otherwise))
    if test.operation == "number":
        return a if test.number else b
    if a is b or (b.operation == "number" and _is(a, b.number)):
        return a
    return Value("where", (test, a, b))


def least(first: Number, *others: Number) -> Value:
    """The smallest. As with Python's `min`, a NaN counts only if it comes first.

    Parameters
    ----------
    first, *others : numbers or formulas

    Returns
    -------
    Value

    Examples
    --------
    >>> least(3, 1, 2).number
    1.0
    """
    return reduce(lambda a, b: apply("least", a, b), others, as_value(first))


def most(first: Number, *others: Number) -> Value:
    """The largest. As with Python's `max`, a NaN counts only if it comes first.

    Parameters
    ----------
    first, *others : numbers or formulas

    Returns
    -------
    Value

    Examples
    --------
    >>> most(3, 1, 2).number
    3.0
    """
    return reduce(lambda a, b: apply("most", a, b), others, as_value(first))


def clip(value: Number, low: Number, high: Number) -> Value:
    """Saturation: a value held between two others.

    Parameters
    ----------
    value, low, high : numbers or formulas

    Returns
    -------
    Value

    Examples
    --------
    >>> clip(5, -1, 1).number
    1.0
    """
    return least(most(value, low), high)


def total(terms: Iterable[Number]) -> Value:
    """The sum."""
    return reduce(operator.add, terms, as_value(0.0))


def named(name: str, number: Number) -> Value:
    """The same value, with a name for the variable that holds it in C."""
    value = as_value(number)
    return value if value.operation in ("number", "named") else Value("named", (value,), name=name)


def select(is_before: Callable[[int], Number], entries: Sequence[Number], first: int = 0) -> Value:
    """One of some entries, by halving. `is_before(i)` is whether it comes before the one at place i."""
    if len(entries) == 1:
        return as_value(entries[0])
    half = len(entries) // 2
    earlier = select(is_before, entries[:half], first)
    later = select(is_before, entries[half:], first + half)
    return where(is_before(first + half), earlier, later)


def pick(name: str, index: Value, entries: Sequence[Number]) -> Value:
    """The entry at a place, which comes from `apply("index", ...)`. In C, numbers become a table of that name."""
    values = [as_value(entry) for entry in entries]
    if index.operation == "number":
        return values[int(index.number)]
    is_table = all(value.operation == "number" for value in values) and len({value.number for value in values}) > 1
    if is_table:
        return Value("pick", (index, *values), name=name)
    return named(name, select(lambda place: index < place, values))


def entry(table: Array, index: Number) -> Value:
    """The number at a whole index, or the nearest one. Unlike `pick`, it takes no longer in a large table."""
    place = as_value(index)
    if place.operation == "number":
        return as_value(table[int(np.fmin(np.fmax(place.number, 0), len(table) - 1))])
    return Value("entry", (place,), name=np.asarray(table, dtype=np.float64).tobytes().hex())


def table_of(name: str) -> Array:
    """The numbers of an "entry"."""
    return np.frombuffer(bytes.fromhex(name))
