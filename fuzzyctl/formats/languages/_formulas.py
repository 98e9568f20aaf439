"""Read a formula in the inputs as a Takagi-Sugeno consequent. It is parsed, and never run."""

import math
import re
from functools import cache
from itertools import accumulate

from lark import Lark, Transformer, UnexpectedInput, v_args

from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.formats.languages._draft import Spellings, quoted
from fuzzyctl.fuzzy import Consequent
from fuzzyctl.fuzzy.rules import MAX_DEPTH

MAX_LENGTH = 100_000  # characters
_OFFSET = ""  # the key of the constant among a sum's coefficients
_GRAMMAR = r"""
?sum: product | sum "+" product -> add | sum "-" product -> subtract
?product: signed | product "*" signed -> multiply | product "/" signed -> divide
?signed: power | "+" signed | ("-" | "~") signed -> negate
?power: atom | atom "^" signed -> raise_to
?atom: NUMBER -> number | NAME -> name | "(" sum ")" | NAME "(" sum ("," sum)* ")" -> call
NAME: /[^\W\d][\w.]*/
%import common.NUMBER
%ignore /\s+/
"""

Sum = dict[str, float]  # coefficients by name


def _not_linear(what: str) -> FuzzyctlError:
    return FuzzyctlError(f"formulas with {what} are not supported; a formula must be linear in the inputs.")


def _scaled(terms: Sum, factor: float) -> Sum:
    return {name: factor * value for name, value in terms.items()}


def _constant(terms: Sum, use: str) -> float:
    if set(terms) != {_OFFSET}:
        raise _not_linear(f"a variable {use}")
    return terms[_OFFSET]


@v_args(inline=True)
class _Linear(Transformer[str, Sum]):
    """Reduces each part to its coefficients as soon as it is parsed."""

    def number(self, text: str) -> Sum:
        return {_OFFSET: float(text)}

    def name(self, text: str) -> Sum:
        return {str(text): 1.0}

    def add(self, left: Sum, right: Sum) -> Sum:
        left.update({name: left.get(name, 0.0) + value for name, value in right.items()})
        return left

    def subtract(self, left: Sum, right: Sum) -> Sum:
        return self.add(left, self.negate(right))

    def negate(self, terms: Sum) -> Sum:
        return _scaled(terms, -1.0)

    def multiply(self, left: Sum, right: Sum) -> Sum:
        if set(left) == {_OFFSET}:
            left, right = right, left
        return _scaled(left, _constant(right, "times a variable"))

    def divide(self, left: Sum, right: Sum) -> Sum:
        divisor = _constant(right, "as a divisor")
        return {name: value / divisor for name, value in left.items()}

    def raise_to(self, base: Sum, exponent: Sum) -> Sum:
        return {_OFFSET: math.pow(_constant(base, "in a power"), _constant(exponent, "in a power"))}

    def call(self, function: str, *_: Sum) -> Sum:
        raise _not_linear(f"the function {quoted(function)}")


@cache
def _parser() -> Lark:
    return Lark(_GRAMMAR, start="sum", parser="lalr", transformer=_Linear())


def read_formula(text: str, inputs: Spellings) -> Consequent:
    """A sum of multiples of the inputs, written with + - * / ^ and parentheses."""
    if len(text) > MAX_LENGTH:
        raise FuzzyctlError(f"a formula has at most {MAX_LENGTH} characters.")
    if max(accumulate(1 if mark == "(" else -1 for mark in re.findall(r"[()]", text)), default=0) > MAX_DEPTH:
        raise FuzzyctlError(f"the formula's parentheses are nested more than {MAX_DEPTH} deep.")
    try:
        terms = _parser().parse(text)
    except UnexpectedInput:
        raise FuzzyctlError(f"{quoted(text)} is not a formula of numbers, inputs, + - * / ^ and ( ).") from None
    except FuzzyctlError:
        raise
    except (ArithmeticError, ValueError):
        raise FuzzyctlError(f"the formula {quoted(text)} has no finite value.") from None
    assert isinstance(terms, dict)
    offset = terms.pop(_OFFSET, 0.0)
    slopes = dict.fromkeys(inputs, 0.0)
    for written, value in terms.items():
        if (name := inputs.find(written)) is None:
            raise _not_linear(f"{quoted(written)}, which is not an input,")
        slopes[name] += value
    return Consequent(tuple(slopes.values()) if terms else (), offset)
