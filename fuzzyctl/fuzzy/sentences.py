"""Read a rule from a sentence."""

import json
import re
from collections.abc import Collection, Mapping
from typing import ClassVar

from fuzzyctl.errors import FuzzyctlError, unknown
from fuzzyctl.fuzzy._membership import HEDGES
from fuzzyctl.fuzzy.rules import KEYWORDS, MAX_DEPTH, WORD, Clause, Premise, Rule, hedged, joined, too_deep
from fuzzyctl.fuzzy.sets import Consequent


class SentenceReader:
    """A cursor over the tokens of one sentence. A file format's reader changes the words that it knows."""

    token: ClassVar[re.Pattern[str]] = re.compile(
        rf'(?P<quoted>"(?:[^"\\]|\\.)*")|(?P<number>(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)|(?P<word>{WORD})|\S'
    )
    keywords: ClassVar[frozenset[str]] = KEYWORDS
    meanings: ClassVar[Mapping[str, str]] = {hedge: hedge for hedge in HEDGES}

    def __init__(self, text: str) -> None:
        self._matches = self.token.finditer(text)
        self._tokens = [self._next(), self._next()]

    def _next(self) -> tuple[str | None, str]:
        match = next(self._matches, None)
        return (match.lastgroup, match.group()) if match else ("end", "")

    def peek(self, ahead: int = 0) -> tuple[str | None, str]:
        """The kind and text of this token, or of the next."""
        return self._tokens[ahead]

    def take(self) -> str:
        """The text of this token. The cursor moves on."""
        self._tokens.append(self._next())
        return self._tokens.pop(0)[1]

    def accept(self, *words: str) -> str:
        """Take one of some words in any letter case, or else return nothing."""
        return self.take().lower() if self.peek()[1].lower() in words else ""

    def fail(self, wanted: str) -> FuzzyctlError:
        """The error for a token that does not belong here."""
        found = self.peek()[1][:60]
        return FuzzyctlError(f"expected {wanted} but found {repr(found) if found else 'the end'}.")

    def expect(self, word: str) -> None:
        """Take a word that must come next."""
        if not self.accept(word):
            raise self.fail(repr(word))

    def at_name(self, ahead: int = 0) -> bool:
        """Whether this token, or the next, is a name."""
        kind, text = self.peek(ahead)
        return kind == "quoted" or (kind == "word" and text.lower() not in self.keywords)

    def name(self) -> str:
        """Take a name."""
        if not self.at_name():
            raise self.fail("a name (in double quotes, unless it is one plain word)")
        kind = self.peek()[0]
        text = self.take()
        try:
            return json.loads(text, strict=False) if kind == "quoted" else text
        except ValueError:
            raise FuzzyctlError(f"the name {text} has a stray backslash; write it twice.") from None

    def number(self) -> float:
        """Take a number without a sign."""
        if self.peek()[0] != "number":
            raise self.fail("a number")
        return float(self.take())

    def hedges(self) -> list[str]:
        """Take any hedges. A word with nothing after it to modify is a name, so a term may be called "very"."""
        found: list[str] = []
        while (word := self.peek()[1].lower()) in self.meanings:
            if word != "not" and not self.at_name(1) and self.peek(1)[1].lower() not in ("not", "("):
                break
            if len(found) == MAX_DEPTH:
                raise too_deep()
            found.append(self.meanings[self.take().lower()])
        return found

    def clause(self, variable: str) -> Premise:
        """Take what follows a variable's name: `is`, hedges, and a term."""
        self.expect("is")
        hedges = self.hedges()
        term = self.name()
        return hedged(hedges, Clause(variable, term, power=self.number() if self.accept("^") else 1.0))

    def _operand(self, depth: int) -> Premise:
        hedges = self.hedges()
        if not self.accept("("):
            return hedged(hedges, self.clause(self.name()))
        if depth == MAX_DEPTH:
            raise too_deep()
        inside = self.condition(depth + 1)
        if not self.accept(")"):
            raise self.fail("'and', 'or' or ')'")
        return hedged(hedges, inside)

    def condition(self, depth: int = 0) -> Premise:
        """Take premises. "and" binds more tightly than "or"."""
        alternatives = [[self._operand(depth)]]
        while connective := self.accept("and", "or"):
            if connective == "or":
                alternatives.append([])
            alternatives[-1].append(self._operand(depth))
        return joined("or", [joined("and", premises) for premises in alternatives])


def _formula(reader: SentenceReader, inputs: Collection[str]) -> Consequent:
    slopes = dict[str, float]()
    offset = 0.0
    sign = reader.accept("+", "-") or "+"
    while sign:
        value = (1.0 if reader.at_name() else reader.number()) * (-1 if sign == "-" else 1)
        if reader.accept("*") or reader.at_name():
            name = reader.name()
            if name not in inputs:
                raise unknown("input", name, inputs)
            slopes[name] = slopes.get(name, 0.0) + value
        else:
            offset += value
        sign = reader.accept("+", "-")
    return Consequent(tuple(slopes.get(name, 0.0) for name in inputs) if any(slopes.values()) else (), offset)


def parse_rule(text: str, inputs: Collection[str], label: str) -> tuple[Rule, dict[str, Consequent]]:
    """Read a sentence. A conclusion `output = formula` names the term `label`, returned by output."""
    reader = SentenceReader(text)
    premises: tuple[Premise, ...] = ()
    if not reader.accept("always"):
        reader.expect("if")
        premises = (reader.condition(),)
        reader.expect("then")
    conclusions: list[Clause] = []
    formulas = {}
    while not conclusions or reader.accept("and", ","):
        output = reader.name()
        if reader.accept("="):
            formulas[output] = _formula(reader, inputs)
            conclusions.append(Clause(output, label))
        elif isinstance(clause := reader.clause(output), Clause):
            conclusions.append(clause)
        else:
            raise FuzzyctlError("a conclusion takes 'not', and after it only 'very', 'somewhat' or 'extremely'.")
    weight = reader.number() if reader.accept("with") else 1.0
    if reader.peek()[0] != "end":
        raise reader.fail("'and', 'with' or the end of the rule")
    return Rule(premises, tuple(conclusions), weight=weight), formulas
