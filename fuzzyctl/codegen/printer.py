"""The one printer of formulas and statements. A `Dialect` tells it how a target language spells them."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from enum import IntEnum
from typing import TYPE_CHECKING, ClassVar, NamedTuple

import numpy as np

from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.formula import Value, as_value
from fuzzyctl.formula.program import in_order, translated
from fuzzyctl.formula.value import CONDITIONS

if TYPE_CHECKING:
    from fuzzyctl.codegen.step import ControllerStep


class Precedence(IntEnum):
    """How tightly a form binds its operands, from the loosest."""

    CHOICE, LOGIC, COMPARISON, SUM, PRODUCT, SIGN, ATOM = range(7)


class Expression(NamedTuple):
    """Some code that gives a value."""

    text: str
    precedence: Precedence = Precedence.ATOM

    def at(self, precedence: int) -> str:
        """The text, in parentheses if it binds less tightly than that."""
        return self.text if self.precedence >= precedence else f"({self.text})"


TESTS = (*CONDITIONS, "is_finite")
_INFIX = {
    "either": Precedence.LOGIC,
    "both": Precedence.LOGIC,
    "less": Precedence.COMPARISON,
    "at_most": Precedence.COMPARISON,
    "equal": Precedence.COMPARISON,
    "add": Precedence.SUM,
    "subtract": Precedence.SUM,
    "multiply": Precedence.PRODUCT,
    "divide": Precedence.PRODUCT,
}
_SIGNS = dict(zip(_INFIX, ("||", "&&", "<", "<=", "==", "+", "-", "*", "/"), strict=True))


def is_finite(value: Value) -> Value:
    """The test for neither NaN nor an infinity. Only printed formulas have it, as it may need the number's bits."""
    return Value("is_finite", (value,))


def integer(number: int) -> Value:
    """A number that is printed without a point, such as a status."""
    return Value("number", number=number)


def shortest_single(number: float) -> float:
    """A finite number in the fewest digits that give the same float."""
    if abs(number) > float(np.finfo(np.float32).max):
        raise FuzzyctlError(f"{number:g} does not fit in a float; export in double.")
    return float(str(np.float32(number)))


def identifier(text: str) -> str:
    """A user's name as letters, digits and single underscores, with a letter first. It may still be a keyword."""
    name = re.sub(r"[^A-Za-z0-9]+", "_", text).strip("_")
    return name if re.match("[A-Za-z]", name) else f"fuzzy_{name}".rstrip("_")


class Identifiers:
    """Gives out identifiers that differ by more than letter case, which some languages ignore.

    A stem is cut to `longest` characters.
    """

    def __init__(self, taken: Iterable[str] = (), longest: int | None = None) -> None:
        self._longest = longest
        self._taken = {name.lower() for name in taken}
        self._copies = Counter[str]()

    def fresh(self, stem: str) -> str:
        """The stem, with a number if need be."""
        stem = stem[: self._longest].rstrip("_")
        name = stem
        while name.lower() in self._taken:
            self._copies[stem] += 1
            name = f"{stem}{self._copies[stem] + 1}"
        self._taken.add(name.lower())
        return name


class Dialect:
    """How a language spells formulas and statements. A subclass gives `language`, and overrides what differs.

    Attributes
    ----------
    language : its name, for messages
    reserved : keywords, and the names that the code around the printed statements uses
    reserved_members : the names that a member of the state, or a setting, cannot have
    signs : of the operators that differ from C's, such as {"both": "and"}
    functions : the names that differ from C's math.h. Formulas also call "least" and "most", which are Python's
        min and max, "is_finite", and "index", which truncates a number to a place in a table.
    lacks : the functions that it cannot call
    choice, is_not_zero, as_number, assignment, conditional : forms with their fields in braces. `as_number` makes a
        condition 1 or 0.
    state, setting, status : how code refers to a member of the controller's state, to a setting, and to the status
    longest : the characters that an expression may have before it gets a variable of its own
    stores_conditions : whether a condition that is used twice gets one too
    longest_name : the characters that a variable's name may have, before any number that tells it from another
    has_one_scope : whether states and settings are plain variables, in one scope with those of all blocks
    has_arrays_of_one : whether in a MIMO controller a lone reference, measurement or command is an array too
    infers : whether it has code of its own for rules that are no gain schedule. If not, their formula is printed.
    """

    language: str
    reserved: Sequence[str] = ()
    reserved_members: Sequence[str] = ()
    signs: ClassVar[Mapping[str, str]] = {}
    functions: ClassVar[Mapping[str, str]] = {}
    lacks: Sequence[str] = ("entry", "exponent", "power_of_two", "single")
    choice = "{condition} ? {then} : {otherwise}"
    is_not_zero = "{} != 0"
    as_number = "{}"
    assignment = "{name} = {value};"
    conditional = "if ({condition}) {statement}"
    state = "state.{}"
    setting = "settings.{}"
    status = "status"
    longest = math.inf
    stores_conditions = False
    longest_name: int | None = None
    has_one_scope = False
    has_arrays_of_one = False
    infers = False

    def lowered(self, step: "ControllerStep") -> "ControllerStep":
        """A step in operations that the language has, and that raise no error in it."""
        return step

    def literal(self, number: float) -> str:
        """A number, which may be infinite or an `integer`."""
        return repr(number)

    def call(self, function: str, arguments: Sequence[str]) -> str:
        """Of a function, by its name in formulas."""
        if function in self.lacks:
            raise FuzzyctlError(f"{self.language} cannot take the operation {function!r}. Write the law without it.")
        return f"{self.functions.get(function, function)}({', '.join(arguments)})"

    def element(self, array: str, index: str) -> str:
        """Of an array or a table. The `index` counts from 0."""
        return f"{array}[{index}]"

    def declaration(self, name: str, value: Value, text: str) -> str:
        """The statement that makes a variable for `value`, whose expression is `text`; or "" if none is needed."""
        return self.assignment.format(name=name, value=text)

    def table(self, name: str, value: Value, entries: Sequence[str]) -> str:
        """The statement that makes the constant table from which `value` is picked."""
        return self.declaration(name, value, f"[{', '.join(entries)}]")

    def inference(self, inputs: Sequence[str], n_outputs: int) -> list[str]:
        """If it `infers`: the statements that run the rules on some inputs, and set the array `out` and `status`."""
        raise NotImplementedError

    def condition(self, value: Value, printed: Expression) -> str:
        """A value as a test, which can stand beside any logical operator."""
        if value.operation in TESTS:
            return printed.at(Precedence.COMPARISON)
        return self.is_not_zero.format(self.number(value, printed).at(Precedence.SUM))

    def number(self, value: Value, printed: Expression) -> Expression:
        """A value as an operand of arithmetic. It is `printed` itself unless that needs a conversion."""
        converted = self.as_number.format(printed.text)
        return Expression(converted) if value.operation in TESTS and converted != printed.text else printed

    def expression(self, value: Value, operands: Sequence[Expression]) -> Expression:
        """The operation of a value, on operands that are printed already."""
        operation = value.operation
        if operation == "number":
            return Expression(self.literal(value.number), Precedence.SIGN if value.number < 0 else Precedence.ATOM)
        numbers = list(map(self.number, value.operands, operands))
        if operation == "negate":
            return Expression(f"-{numbers[0].at(Precedence.ATOM)}", Precedence.SIGN)
        if operation == "where":
            condition = self.condition(value.operands[0], operands[0])
            then, otherwise = (branch.at(Precedence.SUM) for branch in numbers[1:])
            text = self.choice.format(condition=condition, then=then, otherwise=otherwise)
            return Expression(text, Precedence.ATOM if self.choice.endswith(")") else Precedence.CHOICE)
        if operation not in _INFIX:
            return Expression(self.call(operation, [number.text for number in numbers]))
        precedence = _INFIX[operation]
        if precedence is Precedence.LOGIC:
            left, right = map(self.condition, value.operands, operands)
            if value.operands[0].operation == operation:  # A chain of one operator needs no parentheses.
                left = operands[0].text
        else:  # Sums and products keep their order, since rounding depends on it.
            left = numbers[0].at(max(precedence, Precedence.SUM))
            right = numbers[1].at(precedence + 1)
        return Expression(f"{left} {self.signs.get(operation, _SIGNS[operation])} {right}", precedence)


def _shared(results: Sequence[Value]) -> dict[Value, Value]:
    """For each value that the results depend on, the one that stands for all that are computed alike."""
    known: dict[tuple[object, ...], Value] = {}

    def share(value: Value, operands: Sequence[Value]) -> Value:
        if value.operation == "unknown":
            return value
        if value.operation == "where" and operands[1] is operands[2]:
            return operands[1]
        key = (value.operation, *operands, value.name, repr(value.number))
        if key not in known:
            known[key] = copy(value)
            known[key].operands = tuple(operands)
        return known[key]

    return translated(results, share)


class Printer:
    """Prints some formulas as statements. A value that has a name, is used twice or is long gets a variable.

    Parameters
    ----------
    results : all the formulas that it will be asked for
    variables : the code for each symbol. One that is not among them is printed as its name.
    constants : the numbers of the symbols that it is to declare
    names : gives out those of its variables
    splits : whether a long expression is split
    """

    def __init__(
        self,
        dialect: Dialect,
        results: Sequence[Value],
        variables: Mapping[Value, str],
        constants: Mapping[Value, float],
        names: Identifiers,
        splits: bool = True,
    ) -> None:
        self._dialect = dialect
        self._variables = dict(variables)
        self._names = names
        self._longest = dialect.longest if splits else math.inf
        self._lines: list[str] = []
        self._shared = _shared(results)
        self._roots = [self._shared[result] for result in results]
        values = list(in_order(self._roots))
        self._uses = Counter([*self._roots, *(operand for value in values for operand in value.operands)])
        self._named_by = {value.operands[0]: value for value in values if value.operation == "named"}
        self._declared: set[Value] = set()  # named values whose operand took their variable
        self._printed: dict[Value, Expression] = {}
        self._reads: dict[Value, set[Value]] = {}  # the symbols in each value's own expression
        for symbol, number in constants.items():
            if symbol in self._uses:
                value = as_value(number)
                self._variables[symbol] = self._declare(symbol.name, value, dialect.expression(value, [])).text

    def _declare(self, stem: str, value: Value, printed: Expression) -> Expression:
        name = self._names.fresh(identifier(stem))
        self._lines.append(self._dialect.declaration(name, value, printed.text))
        return Expression(name)

    def _inline(self, value: Value) -> Expression:
        operands = [self._printed[operand] for operand in value.operands]
        if value.operation == "unknown":
            return Expression(self._variables.get(value, value.name))
        if value.operation == "named":
            return self._dialect.number(value.operands[0], operands[0])
        if value.operation == "pick":
            name = self._names.fresh(identifier(value.name))
            self._lines.append(self._dialect.table(name, value, [entry.text for entry in operands[1:]]))
            return Expression(self._dialect.element(name, operands[0].text))
        return self._dialect.expression(value, operands)

    def _stored(self, value: Value, inline: Expression) -> Expression:
        """The variable of a value that is to have one, and otherwise its expression."""
        is_test = value.operation in TESTS
        named = self._named_by.get(value)
        if not value.operands:
            return inline
        if value.operation == "index":
            return self._declare("cell", value, inline)
        if value.operation == "named":
            return inline if value in self._declared else self._declare(value.name, value, inline)
        is_repeated = self._uses[value] > 1 and (self._dialect.stores_conditions or not is_test)
        if is_repeated and named is not None:
            self._declared.add(named)
            return self._declare(named.name, named, inline)
        is_long = len(inline.text) > self._longest and named is None and value not in self._roots
        return self._declare("holds" if is_test else "part", value, inline) if is_repeated or is_long else inline

    def _print(self, value: Value) -> None:
        inline = self._inline(value)
        self._printed[value] = self._stored(value, inline)
        within = value.operands if self._printed[value] is inline else ()
        self._reads[value] = (
            {value} if value.operation == "unknown" else set().union(*(self._reads[own] for own in within))
        )

    def prepare(self, values: Iterable[Value]) -> None:
        """Declare those of some values that the results need, in this order."""
        for value in in_order(self._shared[own] for own in values if own in self._shared):
            if value not in self._printed:
                self._print(value)

    def expression(self, result: Value) -> Expression:
        """One of the results. It holds after the declarations so far."""
        self.prepare([result])
        return self._printed[self._shared[result]]

    def assignments(self, targets: Mapping[Value, Value]) -> list[str]:
        """To follow the declarations so far: statements that set some symbols to results, as if all at once."""
        changes = {target: result for target, result in targets.items() if self._shared[result] is not target}
        self.prepare(changes.values())
        texts = {}
        for target, result in changes.items():
            printed = self.expression(result)
            number = self._dialect.number(self._shared[result], printed)
            if not self._reads[self._shared[result]].isdisjoint(changes):
                stored = result if number is printed else Value("named", (result,))
                number = self._declare(f"next_{target.name}", stored, number)
            texts[self._variables[target]] = number.text
        return [self._dialect.assignment.format(name=name, value=text) for name, text in texts.items() if name != text]

    def declarations(self) -> list[str]:
        """Those of variables and tables, since it was last asked."""
        lines = list(filter(None, self._lines))
        self._lines = []
        return lines
