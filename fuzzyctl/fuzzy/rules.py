"""Rules: their premises, the sentences that they are printed as, and how the laws of logic rewrite them."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import reduce
from itertools import chain, product
from typing import NamedTuple, TypeVar

from fuzzyctl._checks import assign, choice, finite
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.fuzzy._membership import HEDGES
from fuzzyctl.fuzzy.sets import Consequent

MAX_DEPTH = 32  # of parentheses, and of hedges in a row
MAX_CLAUSES = 10_000  # in one group
MAX_POWER = 100
POWERS = {"very": 2.0, "somewhat": 0.5, "extremely": 3.0}
KEYWORDS = frozenset({"if", "is", "not", "and", "or", "then", "with", "always"})
WORD = r"[^\W\d][\w.]*(?:\[t(?:-\d+)?\]|\(k(?:[-+]\d+)?\))?"  # a name, perhaps with a time: x[t-1], y(k-2)
_POWER_WORDS = {1.0: (), 4.0: ("very", "very")} | {power: (word,) for word, power in POWERS.items()}

T = TypeVar("T")


def quote(name: str) -> str:
    """A name as it stands in a sentence: in double quotes unless it is one plain word."""
    plain = re.fullmatch(WORD, name) and name.lower() not in KEYWORDS
    return name if plain else json.dumps(name, ensure_ascii=False)


class Clause(NamedTuple):
    """`variable is term`. The degree is raised to `power` ("very" is 2), and then complemented if `negated`."""

    variable: str
    term: str
    negated: bool = False
    power: float = 1.0

    def worded(self, hedges: Sequence[str] = ()) -> str:
        """The clause in words, with further hedges before its own."""
        words = [*hedges, *(["not"] if self.negated else []), *_POWER_WORDS.get(self.power, ()), quote(self.term)]
        exponent = "" if self.power in _POWER_WORDS else f"^{float(self.power)!r}"
        return f"{quote(self.variable)} is {' '.join(words)}{exponent}"

    def __str__(self) -> str:
        return self.worded()

    @property
    def is_plain(self) -> bool:
        """Whether it uses the term as it is."""
        return not self.negated and self.power == 1


@dataclass(frozen=True)
class Group:
    """Premises in parentheses, joined by "and" or by "or". The `hedges` stand before them, as in `not very (...)`."""

    premises: tuple[Premise, ...]
    connective: str = "and"
    hedges: tuple[str, ...] = ()
    depth: int = field(init=False, repr=False, compare=False)
    size: int = field(init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        choice("connective", self.connective, ("and", "or"))
        premises = _as_premises(self.premises)
        inner = [premise for premise in premises if isinstance(premise, Group)]
        assign(
            self,
            premises=premises,
            connective=self.connective if len(premises) > 1 else "and",
            hedges=tuple(choice("hedge", hedge, HEDGES) for hedge in self.hedges),
            depth=1 + max((group.depth for group in inner), default=0),
            size=len(premises) - len(inner) + sum(group.size for group in inner),
        )
        if self.depth > MAX_DEPTH or len(self.hedges) > MAX_DEPTH:
            raise too_deep()
        if not 0 < self.size <= MAX_CLAUSES:
            raise FuzzyctlError(f"a group needs 1 to {MAX_CLAUSES} premises, not {self.size}.")

    @property
    def is_plain(self) -> bool:
        """Whether it is one term as it is, which a group never is."""
        return False

    def __str__(self) -> str:
        if len(self.premises) == 1 and isinstance(self.premises[0], Clause):
            return self.premises[0].worded(self.hedges)
        return " ".join([*self.hedges, f"({f' {self.connective} '.join(map(str, self.premises))})"])


Premise = Clause | Group


def too_deep() -> FuzzyctlError:
    """The error for a rule that is nested past the limit."""
    return FuzzyctlError(f"parentheses or hedges are nested more than {MAX_DEPTH} deep; split the rule.")


def _as_premises(given: Sequence[Premise]) -> tuple[Premise, ...]:
    return tuple(premise if isinstance(premise, Clause | Group) else Clause(*premise) for premise in given)


def hedged(hedges: Sequence[str], premise: Premise) -> Premise:
    """A premise with hedges before it, as a plain clause if one can hold them."""
    for hedge in reversed(hedges):
        if isinstance(premise, Group):
            premise = Group(premise.premises, premise.connective, (hedge, *premise.hedges))
        elif hedge == "not":
            premise = premise._replace(negated=not premise.negated)
        elif hedge in POWERS and not premise.negated:
            premise = premise._replace(power=premise.power * POWERS[hedge])
        else:
            premise = Group((premise,), hedges=(hedge,))
    return premise


def joined(connective: str, premises: Sequence[Premise]) -> Premise:
    """One or more premises as one, without needless parentheses."""
    flat: list[Premise] = []
    for premise in premises:
        if isinstance(premise, Group) and not premise.hedges and premise.connective == connective:
            flat += premise.premises
        else:
            flat.append(premise)
    return flat[0] if len(flat) == 1 else Group(tuple(flat), connective)


def _clauses_in(premises: Sequence[Premise]) -> list[Clause]:
    return [c for own in premises for c in (_clauses_in(own.premises) if isinstance(own, Group) else (own,))]


@dataclass(frozen=True)
class Rule:
    """If the `premises` hold, then the `conclusions` do. An input that no premise names does not matter.

    Parameters
    ----------
    premises : the antecedent. Each is a `Clause`, or a `Group` of further premises.
    conclusions : the consequent: a `Clause` for each output that the rule acts on
    connective : "and" or "or", which joins the premises
    weight : from 0 to 1, a factor on its firing strength

    Examples
    --------
    >>> print(Rule([Clause("e", "large"), Clause("de", "small", negated=True)], [Clause("u", "high")], weight=0.5))
    if e is large and de is not small then u is high with 0.5
    """

    premises: tuple[Premise, ...]
    conclusions: tuple[Clause, ...]
    connective: str = "and"
    weight: float = 1.0

    def __post_init__(self) -> None:
        premises = _as_premises(self.premises)
        connective = choice("connective", self.connective, ("and", "or"))
        while len(premises) == 1 and isinstance(only := premises[0], Group) and not only.hedges:
            premises = only.premises
            connective = only.connective
        assign(
            self,
            premises=premises,
            conclusions=tuple(Clause(*clause) for clause in self.conclusions),
            connective=connective if len(premises) > 1 else "and",
            weight=finite("a rule's weight", self.weight),
        )
        if not 0 <= self.weight <= 1:
            raise FuzzyctlError(f"a rule's weight must be from 0 to 1, not {self.weight}.")
        if not all(0 < clause.power < MAX_POWER for clause in (*self.clauses, *self.conclusions)):
            raise FuzzyctlError(f"the power of a term must lie between 0 and {MAX_POWER}.")
        if not self.conclusions:
            raise FuzzyctlError("a rule needs at least one conclusion.")

    @property
    def clauses(self) -> list[Clause]:
        """The clauses among the premises, at any depth."""
        return _clauses_in(self.premises)

    @property
    def is_flat(self) -> bool:
        """Whether every premise is a clause."""
        return Group not in map(type, self.premises)

    @property
    def is_conjunction(self) -> bool:
        """Whether it only joins terms by "and", as they are."""
        return self.connective == "and" and all(premise.is_plain for premise in self.premises)

    def fold(self, degree: Callable[[Clause], T], join: Callable[[str, list[T]], T], hedge: Callable[[str, T], T]) -> T:
        """The premises as one value, from the inside out. `join` gets a connective and its operands, if any."""

        def value(premise: Premise) -> T:
            if isinstance(premise, Clause):
                return degree(premise)
            inside = join(premise.connective, [value(own) for own in premise.premises])
            return reduce(lambda result, word: hedge(word, result), reversed(premise.hedges), inside)

        return join(self.connective, [value(premise) for premise in self.premises])

    @property
    def condition(self) -> str:
        """The premises in words."""
        return f" {self.connective} ".join(map(str, self.premises))

    def sentence(self, conclusions: Sequence[str]) -> str:
        """The rule in words, with the given wording of its conclusions."""
        weight = "" if self.weight == 1 else f" with {self.weight!r}"
        return f"{f'if {self.condition} then' if self.premises else 'always'} {' and '.join(conclusions)}{weight}"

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


MAX_ALTERNATIVES = 1000  # of a rule with parentheses
#: Each "and" with the "or" that obeys De Morgan's laws beside it.
DUALS = {
    "min": "max",
    "prod": "probor",
    "einstein_product": "einstein_sum",
    "hamacher_product": "hamacher_sum",
    "bounded_difference": "bounded_sum",
    "drastic_product": "drastic_sum",
    "nilpotent_minimum": "nilpotent_maximum",
}


def opposite(premise: Premise) -> Premise:
    """`not premise`, with the negation moved inside any parentheses that have no hedge."""
    if isinstance(premise, Clause) or premise.hedges:
        return hedged(["not"], premise)
    return joined("or" if premise.connective == "and" else "and", [opposite(own) for own in premise.premises])


def _product(factors: list[list[list[Clause]]]) -> list[list[Clause]]:
    return [list(chain.from_iterable(choice)) for choice in product(*factors)]


def _expand(premises: tuple[Premise, ...], connective: str, negated: bool) -> list[list[Clause]] | None:
    parts = []
    for premise in premises:
        if isinstance(premise, Group):
            part = _expand(premise.premises, premise.connective, negated != bool(premise.hedges.count("not") % 2))
        else:
            part = [[premise._replace(negated=not premise.negated) if negated else premise]]
        if part is None:
            return None
        parts.append(part)
    if (connective == "or") != negated:
        return list(chain.from_iterable(parts))
    return _product(parts) if math.prod(map(len, parts)) <= MAX_ALTERNATIVES else None


def alternatives(rule: Rule) -> list[list[Clause]] | None:
    """The premises as an "or" of "and"s of clauses, or None if those are too many.

    Of the hedges before parentheses only "not" counts. The others change a degree, but not whether it is 0 or 1.
    """
    if rule.is_flat and rule.connective == "and":
        return [rule.clauses]
    return _expand(rule.premises, rule.connective, False)


def group_hedges(rule: Rule) -> set[str]:
    """The hedges that stand before parentheses, or that a clause cannot hold."""
    return rule.fold(
        lambda _: set[str](), lambda _, sets: set[str]().union(*sets), lambda word, inside: {word, *inside}
    )
