"""Read the rules of a file, and rewrite what only fuzzylite can say as rules of ours with the same effect."""

import re
from collections.abc import Collection, Mapping
from typing import NamedTuple

from fuzzyctl.errors import FuzzyctlError, unknown
from fuzzyctl.formats.languages._draft import Spellings
from fuzzyctl.formats.languages._words import HEDGES
from fuzzyctl.fuzzy import Clause, Rule
from fuzzyctl.fuzzy.rules import POWERS, Premise, hedged, joined
from fuzzyctl.fuzzy.sentences import SentenceReader
from fuzzyctl.fuzzy.variables import MAX_VARIABLES

ANY = "any"  # fuzzylite's word for a premise that always holds
MAX_CLAUSES = 1_000_000  # in all rules, once those that read an output are written out


class NotYetConcludedError(FuzzyctlError):
    """A premise reads a term of an output that no earlier rule concludes."""


class Names(NamedTuple):
    """A variable's real name, its terms as written, and the real names of those that differ."""

    real: str
    terms: Spellings
    real_terms: Mapping[str, str]


class _Conclusion(NamedTuple):
    clause: Clause
    hedges: list[str]
    weight: float | None


class Rules:
    """Collects the rules of one system, in the order of the file.

    `aggregations` names, for each output that a premise reads as fuzzylite does, how the rules that conclude one term
    combine. Any other is read by its value, like an input. Only conclusions about the outputs in `kept` are collected.
    """

    def __init__(
        self,
        inputs: dict[str, Names],
        outputs: dict[str, Names],
        aggregations: Mapping[str, str],
        kept: Collection[str],
    ) -> None:
        self._kept = kept
        self._inputs = inputs
        self._outputs = outputs
        self._aggregations = aggregations
        self._variables = Spellings([*inputs, *outputs])
        self._concluding: dict[Clause, list[Rule]] = {}
        self._size = 0
        self.rules: list[Rule] = []
        self.lines: list[int] = []  # of each rule
        self.anything: set[Clause] = set()  # the clauses `input is any`, whose term is not in the file
        self.or_methods: dict[str, int] = {}  # those that written-out rules need, each with a line

    def _resolve(self, variable: str, term: str) -> tuple[Clause, bool]:
        """A clause in real names, and whether it is about an input."""
        if (name := self._variables.find(variable)) is None:
            raise unknown("variable", variable[:60], self._variables)
        names = self._inputs.get(name) or self._outputs[name]
        if (found := names.terms.find(term)) is None and not (term == ANY and name in self._inputs):
            raise unknown(f"term of {name},", term[:60], names.terms)
        if found is None:
            self.anything.add(Clause(names.real, ANY))
        return Clause(names.real, names.real_terms.get(found, found) if found else ANY), name in self._inputs

    def premise(self, variable: str, term: str, line: int) -> Premise:
        """`variable is term`. For an output of fuzzylite, that is how strongly the rules so far have concluded it."""
        clause, is_input = self._resolve(variable, term)
        if is_input or clause.variable not in self._aggregations:
            return clause
        earlier = self._concluding.get(clause, [])
        if not earlier or any(rule.weight != 1 or not rule.premises for rule in earlier):
            raise (FuzzyctlError if earlier else NotYetConcludedError)(
                f"the output {variable!r} as a premise is supported only where earlier rules conclude {term!r}, "
                "each with a premise and without a weight."
            )
        if len(earlier) > 1:
            self.or_methods.setdefault(self._aggregations[clause.variable], line)
        self._count(sum(len(rule.clauses) for rule in earlier))
        return joined("or", [joined(rule.connective, rule.premises) for rule in earlier])

    def _count(self, clauses: int) -> None:
        self._size += clauses
        if self._size > MAX_CLAUSES:
            raise FuzzyctlError(f"the rules have more than {MAX_CLAUSES} premises in all; use fewer.")

    def _conclusions(self, reader: "_Reader") -> list[_Conclusion]:
        found: list[_Conclusion] = []
        hedges: list[str] = []
        while not found or reader.accept("and", ","):
            in_parentheses = reader.accept("(")
            output = reader.name()
            reader.expect("is")
            # fuzzylite hedges the rule's strength, not the set, and the conclusions that follow inherit that strength.
            hedges = [*reader.hedges(), *hedges]
            clause, is_input = self._resolve(output, reader.name())
            if is_input:
                raise FuzzyctlError(f"a rule cannot conclude the input {output!r}.")
            if len(found) == MAX_VARIABLES:
                raise FuzzyctlError(f"a rule has at most {MAX_VARIABLES} conclusions.")
            if in_parentheses:
                reader.expect(")")
            found.append(_Conclusion(clause, hedges, reader.number() if reader.accept("with") else None))
        if reader.peek()[0] != "end":
            raise reader.fail("'and', ',', 'with' or the end of the rule")
        if all(conclusion.weight is None for conclusion in found[:-1]):  # One weight at the end is the whole rule's.
            return [conclusion._replace(weight=found[-1].weight) for conclusion in found]
        return found

    def read(self, text: str, line: int) -> tuple[list[Rule], set[str]]:
        """Add a rule. Returns it, as several if its conclusions differ in strength, and the connectives in its text."""
        reader = _Reader(text, self, line)
        reader.expect("if")
        condition = reader.condition()
        connectives = set(reader.connectives)
        reader.expect("then")
        conclusions = [own for own in self._conclusions(reader) if own.clause.variable in self._kept]
        made: list[Rule] = []
        for clause, hedges, weight in conclusions:
            premises = () if condition in self.anything and not hedges else (hedged(hedges, condition),)
            rule = Rule(premises, (clause,), weight=_hedged_weight(hedges, 1.0 if weight is None else weight))
            self._count(len(rule.clauses))
            self._concluding.setdefault(clause, []).append(rule)
            if made and _can_share(made[-1], rule):
                rule = Rule(premises, (*made.pop().conclusions, clause), weight=rule.weight)
            made.append(rule)
        self.rules += made
        self.lines += [line] * len(made)
        return made, connectives if made else set()


def _hedged_weight(hedges: list[str], weight: float) -> float:
    """A power of a weighted strength is the product of their powers."""
    if weight == 1 or not 0 <= weight <= 1:
        return weight
    for hedge in hedges:
        if hedge not in POWERS:
            raise FuzzyctlError("with a weight, only 'very' and 'somewhat' are supported in a conclusion.")
        weight **= POWERS[hedge]
    return weight


def _can_share(first: Rule, second: Rule) -> bool:
    same = (first.premises, first.connective, first.weight) == (second.premises, second.connective, second.weight)
    return same and second.conclusions[0].variable not in {clause.variable for clause in first.conclusions}


class _Reader(SentenceReader):
    """In a file, a name is anything between spaces, commas and parentheses."""

    token = re.compile(r"(?P<number>(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?(?![^\s(),]))|(?P<word>[^\s(),]+)|\S")
    keywords = SentenceReader.keywords - {"always"}
    meanings = HEDGES

    def __init__(self, text: str, rules: Rules, line: int) -> None:
        super().__init__(text)
        self._rules = rules
        self._line = line
        self.connectives = set[str]()

    def accept(self, *words: str) -> str:
        if (word := super().accept(*words)) in ("and", "or"):
            self.connectives.add(word)
        return word

    def at_name(self, ahead: int = 0) -> bool:
        return self.peek(ahead)[0] == "number" or super().at_name(ahead)

    def name(self) -> str:
        if not self.at_name():
            raise self.fail("a name")
        return self.take()

    def clause(self, variable: str) -> Premise:
        self.expect("is")
        hedges = self.hedges()
        return hedged(hedges, self._rules.premise(variable, self.name(), self._line))
