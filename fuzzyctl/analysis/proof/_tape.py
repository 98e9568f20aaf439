"""Formulas as lists of operations on numbered forms."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from fuzzyctl._jit import Array, Indices
from fuzzyctl.analysis.proof import _functions as functions
from fuzzyctl.formula import Number, Program, Value, apply, as_value, most, where
from fuzzyctl.formula.program import again, translated
from fuzzyctl.formula.value import table_of

ADD, MULTIPLY, MOST, LEAST, LESS, CHOOSE, FLOOR, ENTRY, BETWEEN, CENTRE, BELOW, ERRORS = range(
    functions.N_FUNCTIONS, functions.N_FUNCTIONS + 12
)
ENDLESS = 1e150  # stands for infinity. A run is given up long before any value comes near it.

_CODES = {"multiply": MULTIPLY, "most": MOST, "least": LEAST, "less": LESS, "where": CHOOSE, "floor": FLOOR}
_CODES |= {"between": BETWEEN, "centre": CENTRE, "below": BELOW, "errors": ERRORS}
_CODES |= {name: getattr(functions, name.upper()) for name in "invert sqrt exp log sin cos tanh atan asin".split()}  # noqa: SIM905
_SIGNS = {"add": 1.0, "subtract": -1.0}


class OutsideError(Exception):
    """What puts a loop outside the method, as a noun."""


def anything_between(a: Number, b: Number, tag: int = 0) -> Value:
    """A number that may be another at each sample. Those with the same ends and `tag` are the same number."""
    return apply("between", a, b, tag)


def of_form(what: str, value: Number) -> Value:
    """The "centre" of a value's form, as a plain number; or a polynomial in the parameters that lies "below" it."""
    return as_value(value) if as_value(value).operation == "number" else apply(what, value)


def errors_since(earlier: Number, value: Number) -> Value:
    """As a plain number, the size of those errors in a value's form that arose after an `earlier` value."""
    return apply("errors", earlier, value, 0.0)


def _less(a: Value, b: Value) -> Value:
    return as_value(1.0) if b.operation == "number" and b.number == ENDLESS else a < b


def _quotient(a: Number, b: Number) -> Value:
    b = as_value(b)
    return a * (1 / b if b.operation == "number" else apply("invert", b))


def _size(a: Value) -> Value:
    return most(a, a * -1.0)


def _sign(a: Value) -> Value:
    """A zero has either."""
    return where(a < 0, -1.0, where(a > 0, 1.0, anything_between(a - 1, a + 1)))


def _power(a: Value, b: Value) -> Value:
    if b.operation != "number":
        return apply("exp", b * apply("log", a))
    plain = {0.0: as_value(1.0), 1.0: a, 2.0: a * a, 3.0: a * a * a, 0.5: apply("sqrt", a), -1.0: _quotient(1.0, a)}
    return plain.get(b.number, apply("pow", a, b))


def _angle(y: Value, x: Value) -> Value:
    shallow = apply("atan", _quotient(y, x))
    steep = _sign(y) * (math.pi / 2) - apply("atan", _quotient(x, y))
    return where(_size(y) < _size(x), where(x > 0, shallow, shallow + _sign(y) * math.pi), steep)


#: The other operations, in terms of those above.
_REWRITTEN: Mapping[str, Callable[..., Value]] = {
    "named": lambda a: a,
    "fabs": _size,
    "copysign": lambda a, b: _size(a) * _sign(b),
    "divide": _quotient,
    "pow": _power,
    "tan": lambda a: _quotient(apply("sin", a), apply("cos", a)),
    "sinh": lambda a: 0.5 * apply("exp", a) - 0.5 * apply("exp", a * -1.0),
    "cosh": lambda a: 0.5 * apply("exp", a) + 0.5 * apply("exp", a * -1.0),
    "acos": lambda a: math.pi / 2 - apply("asin", a),
    "atan2": _angle,
    "less": _less,
    "at_most": lambda a, b: where(b < a, 0.0, 1.0),
    "equal": lambda a, b: where(a < b, 0.0, where(b < a, 0.0, 1.0)),
    "both": lambda a, b: where(a, where(b, 1.0, 0.0), 0.0),
    "either": lambda a, b: where(a, 1.0, where(b, 1.0, 0.0)),
}


def simplified(results: Sequence[Number]) -> list[Value]:
    """With only the operations that forms have."""

    def rule(value: Value, operands: Sequence[Value]) -> Value:
        if value.operation == "number" and abs(value.number) > ENDLESS:
            return as_value(math.copysign(ENDLESS, value.number))
        return _REWRITTEN[value.operation](*operands) if value.operation in _REWRITTEN else again(value, operands)

    values = [as_value(result) for result in results]
    new = translated(values, rule)
    return [new[value] for value in values]


class Checks(NamedTuple):
    """What is asked of a sample, as formulas.

    Attributes
    ----------
    past, scale : the error of one output, as a share of the step if it has one; and about the most that this gets
    outside, beyond : these are all below 0 while the errors are in their bands, and at most 0 within the bounds
    """

    past: Number = 0.0
    scale: Number = 0.0
    outside: Sequence[Number] = ()
    beyond: Sequence[Number] = ()

    @property
    def values(self) -> list[Value]:
        return [as_value(own) for own in (self.past, self.scale, *self.outside, *self.beyond)]

    def like(self, values: Sequence[Value]) -> "Checks":
        """The same checks with other `values`."""
        past, scale, *others = values
        return Checks(past, scale, others[: len(self.outside)], others[len(self.outside) :])


class Step(NamedTuple):
    """A `Stage` as formulas: the next value of each of some states, and the checks."""

    following: Mapping[Value, Value]
    checks: Checks = Checks()


class Stage(NamedTuple):
    """Operations that give some states their next values. The last four are the places of the `Checks`.

    Attributes
    ----------
    operations, weights : rows of (code, result, three operands), and of two numbers. The states need the first
        `n_needed`.
    states, following : the places of the states, and of their next values
    """

    operations: Indices
    weights: Array
    n_needed: int
    states: Indices
    following: Indices
    past: int
    scale: int
    outside: Indices
    beyond: Indices


class Tape(NamedTuple):
    """A loop, on numbered forms. The first `n_constants` do not change in a run. A box gives the very first.

    Attributes
    ----------
    n_parameters : so many of those may have a range
    numbers : the value of each form at the start
    tables : all that the plant looks up, one after another
    rest : a step of Newton's method for the plant's rest, if that depends on the box
    constants, first, later : what is computed once; the first sample; and each later one
    """

    n_parameters: int
    n_constants: int
    numbers: Array
    tables: Array
    rest: Stage
    constants: Stage
    first: Stage
    later: Stage


class _Operation(NamedTuple):
    code: int
    operands: tuple[int, ...]
    weights: tuple[float, float] = (0.0, 0.0)
    table: tuple[int, ...] = ()


class _Scaled(NamedTuple):
    """A form times a number, which a sum takes at no cost."""

    place: int
    weight: float = 1.0


class _Writer:
    """Gives each value a place. Those of the constants count up from 0, and the others down from -1."""

    def __init__(self, inputs: Sequence[Value]) -> None:
        self.places = {symbol: place for place, symbol in enumerate(inputs)}
        self.numbers = [0.0] * len(inputs)
        self.tables: list[float] = []
        self.n_changing = 0
        self.constants: dict[_Operation, int] = {}
        self._numbers: dict[float, int] = {}
        self._tables: dict[str, tuple[int, int]] = {}

    def changing(self) -> int:
        self.n_changing += 1
        return -self.n_changing

    def constant(self, number: float = 0.0) -> int:
        self.numbers.append(number)
        return len(self.numbers) - 1

    def _number(self, number: float) -> int:
        if number not in self._numbers:
            self._numbers[number] = self.constant(number)
        return self._numbers[number]

    def _table(self, name: str) -> tuple[int, int]:
        if name not in self._tables:
            first = len(self.tables)
            self.tables += table_of(name).tolist()
            self._tables[name] = first, len(self.tables)
        return self._tables[name]

    def write(self, results: Sequence[Value], own: dict[_Operation, int], *, hoists: bool = False) -> list[int]:
        """The places of some results. What they need goes to `own`; if it `hoists`, only what can change."""

        def emitted(operation: _Operation) -> int:
            is_constant = operation.code != BETWEEN and min(operation.operands) >= 0
            if is_constant and operation in self.constants and (hoists or own is not self.constants):
                return self.constants[operation]
            target = self.constants if hoists and is_constant else own
            if operation not in target:
                target[operation] = self.constant() if target is self.constants else self.changing()
            return target[operation]

        def whole(value: _Scaled) -> int:
            place, weight = value
            return place if weight == 1 else emitted(_Operation(ADD, (place, self._number(0.0)), (weight, 1.0)))

        inputs = list(self.places)
        program = Program.of(inputs, results)
        numbers: dict[int, float] = {}
        done: list[_Scaled] = []
        for name, operands, position, table in program.instructions:
            given = [done[operand] for operand in operands]
            factors = [operand for operand in operands if operand in numbers]
            if name == "unknown":
                done.append(_Scaled(self.places[inputs[position]]))
            elif name == "number":
                numbers[len(done)] = program.numbers[position]
                done.append(_Scaled(self._number(program.numbers[position])))
            elif name == "multiply" and factors:
                done.append(_Scaled(whole(given[operands[0] in numbers]), numbers[factors[0]]))
            elif name == "negate":
                done.append(given[0]._replace(weight=-given[0].weight))
            elif name in _SIGNS:
                a, b = (_Scaled(whole(part)) if hoists and part.place >= 0 else part for part in given)
                done.append(_Scaled(emitted(_Operation(ADD, (a.place, b.place), (a.weight, _SIGNS[name] * b.weight)))))
            elif name == "pow":
                power = _Operation(functions.POWER, (whole(given[0]),), (numbers[operands[1]], 0.0))
                done.append(_Scaled(emitted(power)))
            elif name == "entry":
                done.append(_Scaled(emitted(_Operation(ENTRY, (whole(given[0]),), table=self._table(table)))))
            elif name in _CODES:
                done.append(_Scaled(emitted(_Operation(_CODES[name], tuple(map(whole, given))))))
            else:
                raise OutsideError(f"the operation {name}")
        return [whole(done[place]) for place in program.results]

    def copied(self, place: int, own: dict[_Operation, int]) -> int:
        """For a check of a state, which has moved on by the time that the check is read."""
        return own.setdefault(_Operation(ADD, (place, self._number(0.0)), (1.0, 1.0)), self.changing())


class _Written(NamedTuple):
    operations: dict[_Operation, int]
    n_needed: int
    states: list[int]
    following: list[int]
    checks: list[int]
    n_outside: int

    def stage(self, n_places: int) -> Stage:
        def places(own: Sequence[int]) -> Indices:
            return np.array(own, dtype=np.int64) % n_places

        rows = [
            [code, *places([out, *operands]), *table, 0, 0][:5]
            for (code, operands, _, table), out in self.operations.items()
        ]
        weights = np.array([operation.weights for operation in self.operations]).reshape(-1, 2)
        (past, scale), outside, beyond = np.split(places(self.checks), [2, 2 + self.n_outside])
        operations = np.array(rows, dtype=np.int64).reshape(-1, 5)
        moves = places(self.states), places(self.following)
        return Stage(operations, weights, self.n_needed, *moves, int(past), int(scale), outside.copy(), beyond.copy())


def tape_of(
    parameters: Sequence[Value],
    settings: Sequence[Value],
    rest: Step,
    held: Mapping[Value, Value],
    first: Step,
    later: Step,
) -> Tape:
    """From `simplified` formulas. `held` has what some symbols of `later` stand for, once the rest is known."""
    writer = _Writer([*parameters, *settings])

    def written(step: Step, *, hoists: bool = False) -> _Written:
        own: dict[_Operation, int] = {}
        following = writer.write(list(step.following.values()), own, hoists=hoists)
        n_needed = len(own)
        states = [writer.places[state] for state in step.following]
        checks = writer.write(step.checks.values, own, hoists=hoists)
        checks = [writer.copied(place, own) if place in states else place for place in checks]
        return _Written(own, n_needed, states, following, checks, len(step.checks.outside))

    writer.places |= {unknown: writer.constant() for unknown in rest.following}
    writer.places |= {state: writer.changing() for state in later.following}
    newton = written(rest)
    writer.places |= dict(zip(held, writer.write(list(held.values()), writer.constants), strict=True))
    repeated = written(later, hoists=True)
    opening = written(first)
    constants = _Written(writer.constants, len(writer.constants), [], [], [0, 0], 0)
    numbers = np.append(writer.numbers, np.zeros(writer.n_changing))
    stages = (part.stage(numbers.size) for part in (newton, constants, opening, repeated))
    return Tape(len(parameters), len(writer.numbers), numbers, np.array(writer.tables, np.float64), *stages)
