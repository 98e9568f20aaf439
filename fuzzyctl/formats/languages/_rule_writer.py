"""Rules in the words of fuzzylite and of jFuzzyLogic."""

import math
from dataclasses import replace

from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.formats.languages._rule_reader import ANY
from fuzzyctl.formats.languages._terms import number
from fuzzyctl.formats.languages._words import HEDGES
from fuzzyctl.fuzzy import Clause, Group, Rule
from fuzzyctl.fuzzy.rules import Premise, joined, opposite

_THEIR_HEDGES = {ours: theirs for theirs, ours in HEDGES.items()}


def _their_hedges(hedges: tuple[str, ...], rule: Rule) -> list[str]:
    if not set(hedges) <= set(_THEIR_HEDGES):
        raise FuzzyctlError(f"it has no hedge that cubes a degree, for the rule '{rule}'")
    return [_THEIR_HEDGES[hedge] for hedge in hedges]


def _fuzzylite_premise(premise: Premise, rule: Rule, obeys_de_morgan: bool, outer: tuple[str, ...] = ()) -> str:
    """`outer` are hedges that stand before the premise."""
    if isinstance(premise, Clause):
        squarings = round(math.log2(premise.power))
        own = ["not"] if premise.negated else []
        own += ["very" if squarings > 0 else "somewhat"] * abs(squarings)
        return " ".join([premise.variable, "is", *_their_hedges(outer, rule), *own, premise.term])
    hedges = (*outer, *premise.hedges)
    if len(premise.premises) == 1:
        return _fuzzylite_premise(premise.premises[0], rule, obeys_de_morgan, hedges)
    if hedges and not (obeys_de_morgan and set(hedges) == {"not"}):
        raise FuzzyctlError(f"it has no hedges before parentheses, for the rule '{rule}'")
    if len(hedges) % 2:
        return _fuzzylite_premise(opposite(replace(premise, hedges=())), rule, obeys_de_morgan)
    parts = [_fuzzylite_premise(own, rule, obeys_de_morgan) for own in premise.premises]
    return f"({f' {premise.connective} '.join(parts)})"


def fuzzylite_sentences(rule: Rule, first_input: str, obeys_de_morgan: bool) -> list[str]:
    """Hedges around all premises go to the conclusions, where fuzzylite applies them to the strength."""
    weight = "" if rule.weight == 1 else f" with {number(rule.weight)}"
    endings = [" and ".join(f"{clause.variable} is {clause.term}" for clause in rule.conclusions)]
    if not rule.premises:
        return [f"if {first_input} is {ANY} then {endings[0]}{weight}"]
    whole = joined(rule.connective, rule.premises)
    if isinstance(whole, Group) and whole.hedges and len(whole.premises) > 1 and rule.weight == 1:
        hedges = " ".join(_their_hedges(whole.hedges, rule))
        whole = replace(whole, hedges=())
        endings = [f"{clause.variable} is {hedges} {clause.term}" for clause in rule.conclusions]
    condition = _fuzzylite_premise(whole, rule, obeys_de_morgan)
    condition = condition[1:-1] if condition.startswith("(") else condition
    return [f"if {condition} then {ending}{weight}" for ending in endings]


def jfuzzylogic_sentence(rule: Rule, first_clause: Clause) -> str:
    """It has "not" before parentheses, and no other hedge."""

    def clause(own: Clause) -> str:
        return f"{own.variable} IS {'NOT ' if own.negated else ''}{own.term}"

    def join(connective: str, parts: list[str]) -> str:
        return f"({f' {connective.upper()} '.join(parts or [clause(first_clause)])})"

    def hedge(word: str, text: str) -> str:
        if word != "not":
            raise FuzzyctlError(f"it has no hedges, for the rule '{rule}'")
        return f"NOT {text}" if text.startswith("(") else f"NOT ({text})"

    weight = "" if rule.weight == 1 else f" WITH {number(rule.weight)}"
    return f"IF {rule.fold(clause, join, hedge)[1:-1]} THEN {', '.join(map(clause, rule.conclusions))}{weight}"
