"""A formula as C99 statements."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence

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
_OWN_FUNCTIONS = {"least": "least", "most": "most", "single": "rounded"}
_LARGEST_WHOLE = 1000  # A number up to this is written without a point.


class CWriter:
    """Writes a program's results as expressions on the type `real`, with `least`, `most`, `rounded` and `MATH(name)`.

    `inputs` is the text for each input, and `literal` gives that of a number.
    A value that has a name, or is used twice, gets a variable.

    Attributes
    ----------
    lines : the declarations so far, which must come before the expressions
    """

    def __init__(
        self, program: Program, inputs: Sequence[str], literal: Callable[[float], str], reserved: Iterable[str]
    ) -> None:
        self._literal = literal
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
            if operation == "divide" and not right.isidentifier():  # Both sides may be ints to C.
                right = f"(real){right}"
            return f"{left} {sign} {right}", own
        if operation == "where":
            return f"{self._test(places[0])} ? {self._bound(places[1], _SUM)} : {self._bound(places[2], _SUM)}", _CHOICE
        if operation == "negate":
            return f"-{self._bound(places[0], _ATOM)}", _SIGN
        function = _OWN_FUNCTIONS.get(operation, f"MATH({operation})")
        return f"{function}({', '.join(self._texts[place][0] for place in places)})", _ATOM

    def _fresh(self, stem: str) -> str:
        names = (f"{stem}{copy if copy > 1 else ''}" for copy in range(1, len(self._taken) + 2))
        name = next(name for name in names if name not in self._taken)
        self._taken.add(name)
        return name

    def declare(self, stem: str, text: str, kind: str = "real") -> str:
        """A new variable that holds an expression. Returns its name."""
        name = self._fresh(stem)
        self.lines.append(f"const {kind} {name} = {text};")
        return name

    def _picked(self, stem: str, index: int, *entries: int) -> str:
        name = self._fresh(stem)
        self.lines.append(f"static const real {name}[] = {{{', '.join(self._texts[i][0] for i in entries)}}};")
        return f"{name}[{self._texts[index][0]}]"

    def _written(self, place: int) -> tuple[str, int]:
        operation, operands, position, name = self._program.instructions[place]
        if operation == "unknown":
            return self._inputs[position], _ATOM
        if operation == "number":
            number = self._program.numbers[position]
            text = str(int(number)) if abs(number) <= _LARGEST_WHOLE and not number % 1 else self._literal(number)
            return text, _SIGN if number < 0 else _ATOM
        if operation == "named":
            return self.declare(name, self._texts[operands[0]][0]), _ATOM
        if operation == "index":
            return self.declare("cell", f"(int){self._bound(operands[0], _ATOM)}", "int"), _ATOM
        if operation == "pick":
            return self._picked(name, *operands), _ATOM
        text, tightness = self._expression(operation, operands)
        if self._uses[place] > 1 and tightness not in (_COMPARISON, _BOTH, _EITHER):
            return self.declare("part", text), _ATOM
        return text, tightness
