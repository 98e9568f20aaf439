"""C99 in double precision, in single precision and in fixed point, and its templates."""

import math
import re
import textwrap
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from fuzzyctl.codegen._range_analysis import Integer
from fuzzyctl.codegen._templates import filled, printable
from fuzzyctl.codegen.printer import Dialect, Expression, Precedence, shortest_single
from fuzzyctl.formula import Value
from fuzzyctl.formula.value import CONDITIONS

_LARGEST_WHOLE = 1000  # A number up to this is written without a point.
_LINE = 108  # characters
_NARROW_SHIFTS = 31
_RESERVED = """auto break case char const continue default do double else enum extern float for goto if inline int long
register restrict return short signed sizeof static struct switch typedef union unsigned void volatile while
in out real least most evaluate product scaled rounded is_finite send_safe least32 most32 least64 most64"""


def comment(text: object) -> str:
    """Text that cannot end its comment, start another, form a trigraph or join lines."""
    return re.sub(r"(?<=\*)(?=/)|(?<=/)(?=\*)|(?<=\?)(?=\?)", " ", printable(text))


def render(template: str, /, **values: object) -> str:
    """XML and HTML are escaped by themselves; C gets users' text through `comment`."""
    return filled(template, comment, **values)


class C(Dialect):
    """What the precisions share. `real` is the type of the signals."""

    language = "C"
    reserved = _RESERVED.split()
    state = "s->{}"
    setting = "s->settings.{}"
    status = "s->status"
    has_arrays_of_one = True
    precision: str
    real: str

    def type_of(self, value: Value) -> str:
        return "real"

    def declaration(self, name: str, value: Value, text: str) -> str:
        return f"const {self.type_of(value)} {name} = {text};"

    def table(self, name: str, value: Value, entries: Sequence[str]) -> str:
        return f"static const {self.type_of(value)} {name}[] = {{{', '.join(entries)}}};"

    def member(self, name: str, symbol: Value) -> str:
        """The declaration of a state or a setting in the header."""
        return f"{self.real} {name};"

    def literals(self, values: ArrayLike) -> str:
        words = [str(v) if isinstance(v, int) else self.literal(v) for v in np.ravel(values).tolist()]
        return "\n        ".join(textwrap.wrap(", ".join(words), _LINE))

    def render(self, template: str, /, **values: object) -> str:
        """A template of C in this precision."""
        own = {"precision": self.precision, "real": self.real, "member": self.member}
        return render(template, number=self.literal, numbers=self.literals, **own, **values)


class Double(C):
    """Its code computes in the type `real`, and calls math.h through the macro MATH."""

    precision = real = "double"
    infers = True  # Its loops over tables of rules are smaller or faster than their formula.

    def literal(self, number: float) -> str:
        if math.isfinite(number):
            return repr(float(number))
        return "(real)NAN" if math.isnan(number) else "(real)INFINITY" if number > 0 else "-(real)INFINITY"

    def type_of(self, value: Value) -> str:
        return "int" if value.operation == "index" else "real"

    def call(self, function: str, arguments: Sequence[str]) -> str:
        own = {"least": "least", "most": "most", "is_finite": "is_finite", "single": "rounded", "index": "(int)"}
        return super().call(own.get(function, f"MATH({function})"), arguments)

    def inference(self, inputs: Sequence[str], n_outputs: int) -> list[str]:
        arrays = [f"const real in[] = {{{', '.join(inputs)}}};", f"real out[{n_outputs}];"]
        return [*arrays, "const int status = evaluate(in, out);"]

    def expression(self, value: Value, operands: Sequence[Expression]) -> Expression:
        if value.operation == "divide" and not operands[1].text.isidentifier():  # Both sides may be ints to C.
            operands = [operands[0], Expression(f"(real){operands[1].at(Precedence.SIGN)}", Precedence.SIGN)]
        printed = super().expression(value, operands)
        if value.operation == "number" and abs(value.number) <= _LARGEST_WHOLE and not value.number % 1:
            return printed._replace(text=str(int(value.number)))
        return printed


class Single(Double):
    """IEEE 754 single precision."""

    precision = real = "float"

    def literal(self, number: float) -> str:
        return f"{shortest_single(number)!r}f" if math.isfinite(number) else super().literal(number)


def _is_wide(value: Value) -> bool:
    """A value without a range is one of the signals, or is made of them by limits and choices."""
    return isinstance(value, Integer) and value.is_wide


def _integer_type(is_wide: bool) -> str:
    return "int64_t" if is_wide else "int32_t"


def _cast(printed: Expression, is_wide: bool) -> Expression:
    return Expression(f"({_integer_type(is_wide)}){printed.at(Precedence.SIGN)}", Precedence.SIGN)


def _scale_remark(value: Value) -> str:
    return f" /* x 2^{value.exponent} */" if isinstance(value, Integer) and value.exponent else ""


class FixedPoint(C):
    """Integers of 32 or 64 bits, as each value's range needs."""

    precision = "fixed"
    real = "int32_t"
    is_not_zero = "{}"
    longest = 60
    stores_conditions = True

    def __init__(self) -> None:
        self._plain_ints: set[str] = set()  # expressions whose type is int, which may have only 16 bits

    def literal(self, number: float) -> str:
        return str(int(number))

    def type_of(self, value: Value) -> str:
        return _integer_type(_is_wide(value))

    def declaration(self, name: str, value: Value, text: str) -> str:
        return super().declaration(name, value, text) + _scale_remark(value)

    def member(self, name: str, symbol: Value) -> str:
        return f"{self.type_of(symbol)} {name};{_scale_remark(symbol)}"

    def expression(self, value: Value, operands: Sequence[Expression]) -> Expression:
        operation = value.operation
        if operation == "number" and _is_wide(value):
            return Expression(f"{'-' if value.number < 0 else ''}INT64_C({abs(value.number)})", Precedence.SIGN)
        if operation == "number" or operation in CONDITIONS:
            printed = super().expression(value, operands)
            self._plain_ints.add(printed.text)
            return printed
        first = 1 if operation == "where" else 0
        takes_wide = any(map(_is_wide, value.operands[first:]))
        takes_ints = all(operand.text in self._plain_ints for operand in operands[first:])
        widens = operation == "product" or (operation == "up" and value.operands[1].number >= _NARROW_SHIFTS)
        is_wide = takes_wide or widens or _is_wide(value)
        if operation in ("add", "subtract", "negate", "down") and (is_wide > takes_wide or takes_ints):
            operands = [_cast(operands[0], is_wide), *operands[1:]]
        printed = self._computed(value, operands, 64 if is_wide else 32)
        if operation == "where" and takes_ints:
            self._plain_ints.add(printed.text)
        return _cast(printed, is_wide=False) if is_wide and not _is_wide(value) else printed

    def _computed(self, value: Value, operands: Sequence[Expression], bits: int) -> Expression:
        match value.operation:
            case "up":  # C leaves a shift of a negative number to the left undefined.
                power = f"(INT{bits}_C(1) << {operands[1].text})"
                return Expression(f"{operands[0].at(Precedence.PRODUCT)} * {power}", Precedence.PRODUCT)
            case "down":  # Compilers warn unless a shift within anything else is in parentheses.
                return Expression(f"{operands[0].at(Precedence.SIGN)} >> {operands[1].text}", Precedence.CHOICE)
            case "least" | "most":
                return Expression(self.call(f"{value.operation}{bits}", [operand.text for operand in operands]))
        return super().expression(value, operands)
