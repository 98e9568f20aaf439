"""A formula as C99 statements."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence

from fuzzyctl.formula._program import Program

# How tightly C binds each form, from the loosest.
_CHOICE, _EITHER, _BOTH, _COMPARISON, _SUM, _PRODUCT, _SIGN, _ATOM = range(8)
_INFIX = {
    "either": ("||", _EITHER),
    "both": ("&&", _BOTH),
    "less": ("<", _COMPARISON),
    "at_most": ("<=", _COMPARISON),
    "equal": ("==", _COMPARISON),
    "add": ("+", _SUM),
    "subtract": ("-", _SUM),
    "multiply": ("*", _PRODUCT),
    "divide": ("/", _PRODUCT),
}


def _literal(number: float) -> str:
    if math.isinf(number):
        return "(real)INFINITY" if number > 0 else "-(real)INFINITY"
    return f"(real){number!r}" if number % 1 or abs(number) > 1000 else str(int(number))


class CWriter:
    """Writes a program's results as expressions on the type `real`, with `least`, `most` and `MATH(function)`.

    `inputs` is the text for each input. A value that has a name, or is used twice, gets a variable.

    Attributes
    ----------
    lines : the declarations so far, which must come before the expressions
    """

    def __init__(self, program: Program, inputs: Sequence[str], reserved: Iterable[str] = ()) -> None:
        self.lines: list[str] = []
        self._program, self._inputs, self._taken = program, inputs, {*reserved, *inputs}
        operands = (place for instruction in program.instructions for place in instruction.operands)
        self._uses = Counter([*operands, *program.results])
        self._texts: dict[int, tuple[str, int]] = {}

    def result(self, index: int) -> str:
        """The expression for one of the results."""
        place = self._program.results[index]
        for needed in sorted(self._program.needed_for([place]) - self._texts.keys()):
            self._texts[needed] = self._written(needed)
        return self._texts[place][0]

    def _bound(self, place: int, tightness: int) -> str:
        text, own = self._texts[place]
        return text if own >= tightness else f"({text})"

    def _test(self, place: int) -> str:
        text, own = self._texts[place]
        if own == _COMPARISON:
            return text
        return f"({text})" if own in (_BOTH, _EITHER) else f"{self._bound(place, _SUM)} != 0"

    def _expression(self, operation: str, places: Sequence[int]) -> tuple[str, int]:
        if operation in _INFIX:
            sign, own = _INFIX[operation]
            if own in (_BOTH, _EITHER):
                return f" {sign} ".join(map(self._test, places)), own
            left, right = self._bound(places[0], max(own, _SUM)), self._bound(places[1], own + 1)
            return f"{left} {sign} {right}", own
        if operation == "where":
            return f"{self._test(places[0])} ? {self._bound(places[1], _SUM)} : {self._bound(places[2], _SUM)}", _CHOICE
        if operation == "negate":
            return f"-{self._bound(places[0], _ATOM)}", _SIGN
        function = operation if operation in ("least", "most") else f"MATH({operation})"
        return f"{function}({', '.join(self._texts[place][0] for place in places)})", _ATOM

    def _declared(self, stem: str, text: str) -> tuple[str, int]:
        names = (f"{stem}{copy if copy > 1 else ''}" for copy in range(1, len(self._taken) + 2))
        name = next(name for name in names if name not in self._taken)
        self._taken.add(name)
        self.lines.append(f"const real {name} = {text};")
        return name, _ATOM

    def _written(self, place: int) -> tuple[str, int]:
        operation, operands, position, name = self._program.instructions[place]
        if operation == "unknown":
            return self._inputs[position], _ATOM
        if operation == "number":
            text = _literal(self._program.numbers[position])
            return text, _ATOM if text.isdecimal() else _SIGN
        if operation == "named":
            return self._declared(name, self._texts[operands[0]][0])
        text, tightness = self._expression(operation, operands)
        if self._uses[place] > 1 and tightness not in (_COMPARISON, _BOTH, _EITHER):
            return self._declared("part", text)
        return text, tightness
