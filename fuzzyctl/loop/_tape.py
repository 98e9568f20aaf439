"""Record the arithmetic of a pure Python function once, and replay it in compiled code.

The function runs on stand-ins for numbers, once for each way through its `if`s. A tape is a flat array of
instructions (operation, result, a, b) on numbered registers, which start with the function's arguments.
"""

import builtins
import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from fuzzyctl._jit import Array, index, inner

ADD, SUBTRACT, MULTIPLY, DIVIDE, CONSTANT, LESS, AT_MOST, UNLESS, RESULT, STOP, POWER, ARCTAN2, UNARY = range(13)
_UNARY = (
    "sqrt",
    "exp",
    "log",
    "sin",
    "cos",
    "tan",
    "tanh",
    "fabs",
    "arctan",
    "arcsin",
    "arccos",
    "sinh",
    "cosh",
    "floor",
)
_MAX_INSTRUCTIONS = 20_000


@inner
def _apply(operation: int, a: float, b: float) -> float:
    if operation == POWER:
        return a**b
    if operation == ARCTAN2:
        return math.atan2(a, b)
    k = operation - UNARY
    if k < 4:
        return math.sqrt(a) if k == 0 else math.exp(a) if k == 1 else math.log(a) if k == 2 else math.sin(a)
    if k < 8:
        return math.cos(a) if k == 4 else math.tan(a) if k == 5 else math.tanh(a) if k == 6 else abs(a)
    if k < 11:
        return math.atan(a) if k == 8 else math.asin(a) if k == 9 else math.acos(a)
    return math.sinh(a) if k == 11 else math.cosh(a) if k == 12 else np.floor(a)


@inner
def play(tape: Array, registers: Array, out: Array) -> None:
    """Run a tape whose arguments are already in the first registers."""
    at = 0
    while tape[at] != STOP:
        operation, target = index(tape[at]), index(tape[at + 1])
        at += 4
        if operation == CONSTANT:
            registers[target] = tape[at - 2]
            continue
        a, b = registers[index(tape[at - 2])], registers[index(tape[at - 1])]
        if operation <= DIVIDE:
            registers[target] = (
                a * b
                if operation == MULTIPLY
                else a + b
                if operation == ADD
                else a - b
                if operation == SUBTRACT
                else a / b
            )
        elif operation == RESULT:
            out[target] = a
        elif operation == UNLESS:
            at += 0 if a else 4 * target
        elif operation <= AT_MOST:
            registers[target] = a < b if operation == LESS else a <= b
        else:
            registers[target] = _apply(operation, a, b)


class _Pass:
    """One run of the function, which takes the given branches and then the true side of every later one."""

    def __init__(self, n_arguments: int, decisions: tuple[bool, ...]) -> None:
        self.size, self.decisions = n_arguments, decisions
        self.code: list[tuple[float, ...]] = []
        self.branches: list[int] = []

    def emit(self, operation: int, a: Any, b: Any = None) -> "_Number":
        operands = (float(a), 0) if operation == CONSTANT else (self.register(a), self.register(a if b is None else b))
        if len(self.code) > _MAX_INSTRUCTIONS:
            raise OverflowError("the function is too long to record")
        self.code.append((operation, self.size, *operands))
        self.size += 1
        return _Number(self, self.size - 1)

    def register(self, value: Any) -> int:
        value = value.item() if isinstance(value, np.ndarray) else value
        return (value if isinstance(value, _Number) else self.emit(CONSTANT, value)).register

    def branch(self, condition: "_Number") -> bool:
        self.branches.append(len(self.code))
        self.code.append((UNLESS, 0, condition.register, 0))
        if len(self.branches) > 40:
            raise OverflowError("the function has a loop that depends on its arguments")
        return (*self.decisions, *[True] * 40)[len(self.branches) - 1]


def _binary(operation: int, swap: bool = False) -> Callable[["_Number", Any], Any]:
    def method(self: "_Number", other: Any) -> Any:
        if isinstance(other, np.ndarray) and other.ndim:
            return NotImplemented
        return self.owner.emit(operation, *((other, self) if swap else (self, other)))

    return method


class _Number:
    """Stands in for a float. numpy treats it as an object, and calls its methods sqrt, exp and so on."""

    def __init__(self, owner: _Pass, register: int) -> None:
        self.owner, self.register = owner, register

    __add__, __sub__, __mul__, __truediv__ = map(_binary, (ADD, SUBTRACT, MULTIPLY, DIVIDE))
    __radd__, __rsub__, __rmul__, __rtruediv__ = map(_binary, (ADD, SUBTRACT, MULTIPLY, DIVIDE), [True] * 4)
    __lt__, __le__, __gt__, __ge__ = map(_binary, (LESS, AT_MOST) * 2, (False, False, True, True))
    __rpow__, arctan2, __and__ = _binary(POWER, True), _binary(ARCTAN2), _binary(MULTIPLY)

    def __pow__(self, exponent: Any) -> Any:
        return self * self if isinstance(exponent, int) and exponent == 2 else self.owner.emit(POWER, self, exponent)

    def __eq__(self, other: Any) -> Any:
        return (self <= other) * (self >= other)

    def __ne__(self, other: Any) -> Any:
        return 1.0 - (self == other)

    def __neg__(self) -> Any:
        return self * -1.0

    def __abs__(self) -> Any:
        return self.fabs()

    def __bool__(self) -> bool:
        return self.owner.branch(self)

    def __getattr__(self, name: str) -> Callable[[], "_Number"]:
        if name not in _UNARY:
            raise AttributeError(name)
        return lambda: self.owner.emit(UNARY + _UNARY.index(name), self)


def _lenient(function: Callable[..., Any]) -> Callable[..., Any]:
    """A function of `math`, or `float`, that also takes stand-ins."""
    name = {"asin": "arcsin", "acos": "arccos", "atan": "arctan", "atan2": "arctan2"}.get(
        function.__name__, function.__name__
    )
    special = {"float": lambda x: x, "pow": lambda x, y: x**y, "copysign": lambda x, y: abs(x) * (1.0 - 2.0 * (y < 0))}

    def call(*arguments: Any) -> Any:
        values = [a.item() if isinstance(a, np.ndarray) and a.dtype == object else a for a in arguments]
        if not any(isinstance(value, _Number) for value in values):
            return function(*arguments)
        method: Any = special.get(name)
        return method(*values) if method else getattr(values[0], name)(*values[1:])

    return call


class _Module:
    """`math` or `numpy`, as a function that is being recorded sees it."""

    def __init__(self, module: Any) -> None:
        self.module = module

    def __getattr__(self, name: str) -> Any:
        found = getattr(self.module, name)
        if self.module is math:
            return _lenient(found) if callable(found) else found
        if name == "sign":
            return lambda x: 1.0 * (x > 0) - 1.0 * (x < 0)
        if name in ("zeros", "ones", "empty"):
            return lambda shape, dtype=None: np.full(shape, float(name == "ones"), dtype=object)
        if name in ("array", "asarray"):
            return lambda values, dtype=None: (
                found(values) if not _holds_numbers(values) else found(values, dtype=object)
            )
        return found


def _holds_numbers(values: Any) -> bool:
    return any(isinstance(item, _Number) for item in np.array(values, dtype=object).flat)


@contextmanager
def lenient_names(functions: Iterable[Any]) -> Iterator[None]:
    """For a while, let `math`, `numpy` and `float` take stand-ins in the modules that define these functions."""
    spaces = {id(f.__globals__): f.__globals__ for f in functions if hasattr(f, "__globals__")}.values()
    saved = [(space, dict(space)) for space in spaces]
    try:
        for space, before in saved:
            space["float"] = _lenient(builtins.float)
            for name, value in before.items():
                if value is math or value is np:
                    space[name] = _Module(value)
                elif getattr(value, "__module__", None) == "math":
                    space[name] = _lenient(value)
        yield
    finally:
        for space, before in saved:
            del space["float"]
            space.update(before)


def record(function: Callable[[Array], Any], n_arguments: int, n_results: int) -> tuple[Array, int]:
    """The tape of a function from an array to numbers, and how many registers it needs. Raises if it cannot be had."""
    registers = passes = 0

    def explore(decisions: tuple[bool, ...]) -> list[tuple[float, ...]]:
        """The instructions that follow the last of these decisions."""
        nonlocal registers, passes
        run = _Pass(n_arguments, decisions)
        results = np.array(function(np.array([_Number(run, i) for i in range(n_arguments)])), dtype=object).ravel()
        for i, result in zip(range(n_results), results, strict=True):
            run.code.append((RESULT, i, run.register(result), 0))
        registers, passes = max(registers, run.size), passes + 1
        if passes > 512:
            raise OverflowError("the function has too many branches to record")
        first = run.branches[len(decisions) - 1] + 1 if decisions else 0
        if len(run.branches) == len(decisions):
            return [*run.code[first:], (STOP, 0, 0, 0)]
        fork, taken = run.branches[len(decisions)], explore((*decisions, True))
        return [*run.code[first:fork], (UNLESS, len(taken), *run.code[fork][2:]), *taken, *explore((*decisions, False))]

    return np.array(explore(()), dtype=np.float64).ravel(), registers
