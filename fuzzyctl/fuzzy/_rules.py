"""Rules, and the sentences that they are written and printed as."""

import json
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from fuzzyctl._checks import assign, choice, finite
from fuzzyctl.errors import FuzzyctlError, unknown
from fuzzyctl.fuzzy._sets import Consequent

_KEYWORDS = frozenset({"if", "is", "not", "and", "or", "then", "with", "always"})
_WORD = r"[^\W\d][\w.]*(?:\[t(?:-\d+)?\]|\(k(?:[-+]\d+)?\))?"  # a name, perhaps with a time: x[t-1], y(k-2)
_TOKEN = re.compile(
    rf'(?P<quoted>"(?:[^"\\]|\\.)*")|(?P<number>(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)|(?P<word>{_WORD})|\S'
)


def quote(name: str) -> str:
    """A name as it stands in a sentence: in double quotes unless it is one plain word."""
    plain = re.fullmatch(_WORD, name) and name.lower() not in _KEYWORDS
    return name if plain else json.dumps(name, ensure_ascii=False)


class Clause(NamedTuple):
    """`variable is term`, or `variable is not term`. `term^2` raises the degree to a power: "very"."""

    variable: str
    term: str
    negated: bool = False
    power: float = 1.0

    def __str__(self) -> str:
        hedge = "" if self.power == 1 else f"^{self.power!r}"
        return f"{quote(self.variable)} is {'not ' if self.negated else ''}{quote(self.term)}{hedge}"

    @property
    def is_plain(self) -> bool:
        """Whether it uses the term as it is."""
        return not self.negated and self.power == 1


@dataclass(frozen=True)
class Rule:
    """If the `premises` hold, then the `conclusions` do. An input that no premise names does not matter."""

    premises: tuple[Clause, ...]
    conclusions: tuple[Clause, ...]
    connective: str = "and"
    weight: float = 1.0

    def __post_init__(self) -> None:
        choice("connective", self.connective, ("and", "or"))
        assign(
            self,
            premises=tuple(Clause(*clause) for clause in self.premises),
            conclusions=tuple(Clause(*clause) for clause in self.conclusions),
            connective=self.connective if len(self.premises) > 1 else "and",
            weight=finite("a rule's weight", self.weight),
        )
        if not 0 <= self.weight <= 1:
            raise FuzzyctlError(f"a rule's weight must be from 0 to 1, not {self.weight}.")
        if not all(0 < clause.power < 100 for clause in (*self.premises, *self.conclusions)):
            raise FuzzyctlError("the power of a term must lie between 0 and 100.")
        if not self.conclusions:
            raise FuzzyctlError("a rule needs at least one conclusion.")

    def sentence(self, conclusions: Sequence[str]) -> str:
        """The rule in words, with the given wording of its conclusions."""
        premises = f" {self.connective} ".join(map(str, self.premises))
        weight = "" if self.weight == 1 else f" with {self.weight!r}"
        return f"{f'if {premises} then' if premises else 'always'} {' and '.join(conclusions)}{weight}"

    def __str__(self) -> str:
        return self.sentence([str(clause) for clause in self.conclusions])


def formula(consequent: Consequent, inputs: Sequence[str], digits: int) -> str:
    """A consequent as arithmetic, such as `2*e - 0.5*de + 1`."""
    factors = [*(f"*{quote(name)}" for name in inputs), ""]
    parts = [
        f"{'-' if value < 0 else '+'} {abs(value):.{digits}g}{factor}"
        for value, factor in zip(consequent.row(len(inputs)), factors, strict=True)
        if value
    ]
    return re.sub(r"^- ", "-", " ".join(parts).removeprefix("+ ")) or "0"


class _Reader:
    """A cursor over the tokens of one sentence."""

    def __init__(self, text: str) -> None:
        self.tokens = [(match.lastgroup, match.group()) for match in _TOKEN.finditer(text)]
        self.at = 0

    def peek(self) -> tuple[str | None, str]:
        return self.tokens[self.at] if self.at < len(self.tokens) else ("end", "")

    def accept(self, *words: str) -> str:
        word = self.peek()[1].lower()
        self.at += word in words
        return word if word in words else ""

    def fail(self, wanted: str) -> FuzzyctlError:
        found = self.peek()[1]
        return FuzzyctlError(f"expected {wanted} but found {repr(found) if found else 'the end'}.")

    def expect(self, word: str) -> None:
        if not self.accept(word):
            raise self.fail(repr(word))

    def at_name(self) -> bool:
        kind, text = self.peek()
        return kind == "quoted" or (kind == "word" and text.lower() not in _KEYWORDS)

    def name(self) -> str:
        if not self.at_name():
            raise self.fail("a name (in double quotes, unless it is one plain word)")
        kind, text = self.peek()
        self.at += 1
        try:
            return json.loads(text, strict=False) if kind == "quoted" else text
        except ValueError:
            raise FuzzyctlError(f"the name {text} has a stray backslash; write it twice.") from None

    def number(self) -> float:
        kind, text = self.peek()
        if kind != "number":
            raise self.fail("a number")
        self.at += 1
        return float(text)

    def clause(self, variable: str) -> Clause:
        self.expect("is")
        negated = bool(self.accept("not"))
        return Clause(variable, self.name(), negated, self.number() if self.accept("^") else 1.0)

    def formula(self, inputs: Collection[str]) -> Consequent:
        slopes, offset = dict[str, float](), 0.0
        sign = self.accept("+", "-") or "+"
        while sign:
            value = (1.0 if self.at_name() else self.number()) * (-1 if sign == "-" else 1)
            if self.accept("*") or self.at_name():
                name = self.name()
                if name not in inputs:
                    raise unknown("input", name, inputs)
                slopes[name] = slopes.get(name, 0.0) + value
            else:
                offset += value
            sign = self.accept("+", "-")
        return Consequent(tuple(slopes.get(name, 0.0) for name in inputs) if any(slopes.values()) else (), offset)


def parse_rule(text: str, inputs: Collection[str], label: str) -> tuple[Rule, dict[str, Consequent]]:
    """Read a sentence. A conclusion `output = formula` names the term `label`, returned by output."""
    reader = _Reader(text)
    premises, connectives = [], set()
    if not reader.accept("always"):
        reader.expect("if")
        premises.append(reader.clause(reader.name()))
        while connective := reader.accept("and", "or"):
            connectives.add(connective)
            premises.append(reader.clause(reader.name()))
        if len(connectives) > 1:
            raise FuzzyctlError("one rule cannot mix 'and' with 'or'; write a rule for each alternative.")
        reader.expect("then")
    conclusions: list[Clause] = []
    formulas = {}
    while not conclusions or reader.accept("and", ","):
        output = reader.name()
        if reader.accept("="):
            formulas[output] = reader.formula(inputs)
            conclusions.append(Clause(output, label))
        else:
            conclusions.append(reader.clause(output))
    weight = reader.number() if reader.accept("with") else 1.0
    if reader.peek()[0] != "end":
        raise reader.fail("'and', 'with' or the end of the rule")
    return Rule(tuple(premises), tuple(conclusions), "or" if "or" in connectives else "and", weight), formulas
