"""Whether a loop is odd, so that a step down is the mirror image of a step up and needs no boxes of its own.

Each value is brought to a normal form, in exact arithmetic: a sum of multiples of atoms, which stand for the results of
nonlinear operations. Values with the same normal form are the same function. The converse does not hold, so some odd
loops go unnoticed.
"""

import math
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from fractions import Fraction
from typing import NamedTuple

from fuzzyctl.analysis.proof._forms import ROUNDING
from fuzzyctl.analysis.proof._tape import Step
from fuzzyctl.formula import Value
from fuzzyctl.formula.program import in_order
from fuzzyctl.formula.value import is_zero

Sum = tuple[tuple[int, Fraction], ...]  #: atoms in the order of their numbers, each with a weight that is not 0

_CONSTANT = 0  # the atom that is 1
_ONE: Sum = ((_CONSTANT, Fraction(1)),)
_HALF = Fraction(1, 2)
_ODD = ("invert", "sin", "tanh", "atan", "asin", "centre")
_EVEN = ("cos", "errors")
_SIGNS = {"add": (1, 1), "subtract": (1, -1), "negate": (-1,)}
_SAME_CORNER = ROUNDING / 16  # of its distance from 0
_MOST_TERMS = 12


def _sum(*parts: tuple[Fraction | int, Sum]) -> Sum:
    weights: dict[int, Fraction] = {}
    for factor, terms in parts:
        for atom, weight in terms:
            weights[atom] = weights.get(atom, 0) + factor * weight
    return tuple(sorted(term for term in weights.items() if term[1]))


def _negated(terms: Sum) -> Sum:
    return tuple((atom, -weight) for atom, weight in terms)


def _unsigned(terms: Sum) -> tuple[int, Sum]:
    """A sign, and what a sum has in common with its negative."""
    return (-1, _negated(terms)) if terms and terms[-1][1] < 0 else (1, terms)


def _split(terms: Sum) -> tuple[Fraction, Sum]:
    """The constant, and the rest."""
    return (terms[0][1], terms[1:]) if terms and terms[0][0] == _CONSTANT else (Fraction(0), terms)


class _Pair(NamedTuple):
    """A value in some case, and in the mirror image of that case."""

    own: Sum
    mirrored: Sum

    @property
    def parity(self) -> int:
        """-1 if it is odd, 1 if it is even, and else 0."""
        return -1 if self.mirrored == _negated(self.own) else int(self.mirrored == self.own)


class _Atoms:
    """Numbers the atoms, and gives each operation's result in terms of them."""

    def __init__(self) -> None:
        self._numbers: dict[Hashable, int] = {"one": _CONSTANT}
        self._middles: dict[tuple[Sum, Fraction], list[Fraction]] = {}

    def atom(self, *key: Hashable, weight: int = 1) -> Sum:
        return ((self._numbers.setdefault(key, len(self._numbers)), Fraction(weight)),)

    def _product(self, a: Sum, b: Sum) -> Sum:
        """A single term is multiplied out."""
        a, b = sorted((a, b), key=lambda terms: (bool(_split(terms)[1]), len(terms)))
        constant, rest = _split(a)
        if not rest:
            return _sum((constant, b))
        if len(a) == 1:
            ((first, factor),) = a
            constant, rest = _split(b)
            products = ((factor * weight, self.atom("product", *sorted((first, atom)))) for atom, weight in rest)
            return _sum((constant, a), *products)
        signs, factors = zip(*map(_unsigned, (a, b)), strict=True)
        return self.atom("multiply", *sorted(factors), weight=math.prod(signs))

    def _clipped(self, x: Sum, low: Sum, high: Sum) -> Sum:
        """With low <= high. The corners of two trapezoids mirror each other only to within rounding."""
        middle = _sum((_HALF, low), (_HALF, high))
        reach = _sum((_HALF, high), (-_HALF, low))
        sign, centred = _unsigned(_sum((1, x), (-1, middle)))
        shift, signal = _split(centred)
        width, changing = _split(reach)
        if not changing:
            known = self._middles.setdefault((signal, width), [])
            known.append(shift)
            shift = next(own for own in known if abs(own - shift) <= _SAME_CORNER * abs(abs(shift) - width))
        return _sum((1, middle), (sign, self.atom("clip", signal, shift, reach)))

    def clip(self, value: Value, x: Sum, low: Sum, high: Sum) -> Sum | None:
        """The least of (the most of x and low) and high; or None unless low <= high is sure."""
        lower = value.operands[0].operands[1]
        upper = value.operands[1]
        width, changing = _split(_sum((1, high), (-1, low)))
        is_around_zero = (lower.operation, upper.operation) == ("least", "most") and all(
            is_zero(limit.operands[1]) for limit in (lower, upper)
        )
        return self._clipped(x, low, high) if is_around_zero or (width >= 0 and not changing) else None

    def result(self, value: Value, operands: Sequence[Sum], side: int) -> Sum:
        """`side` is -1 in the mirror image, where what may be anything between two ends is mirrored too."""
        name = value.operation
        if name == "number":
            return _sum((Fraction(value.number), _ONE)) if math.isfinite(value.number) else self.atom(value, side)
        if name in _SIGNS:
            return _sum(*zip(_SIGNS[name], operands, strict=True))
        if name == "multiply":
            return self._product(*operands)
        if name in ("most", "least", "between"):
            a, b = operands[:2]
            _, apart = _unsigned(_sum((1, a), (-1, b)))
            beside = self.atom(value, apart, weight=side) if name == "between" else self.atom("size", apart)
            return _sum((_HALF, a), (_HALF, b), (-_HALF if name == "least" else _HALF, beside))
        if name == "less":
            return self.atom(name, _sum((1, operands[0]), (-1, operands[1])))
        if name == "where":
            test, then, otherwise = operands
            is_true = self.atom("is not 0", _unsigned(test)[1])
            return _sum((1, otherwise), (1, self._product(is_true, _sum((1, then), (-1, otherwise)))))
        if name in (*_ODD, *_EVEN):
            signs, unsigned = zip(*map(_unsigned, operands), strict=True)
            return self.atom(name, *unsigned, weight=signs[0] if name in _ODD else 1)
        return self.atom(name, value.name, *operands)


def _pairs(results: Sequence[Value], parities: Mapping[Value, int]) -> dict[Value, _Pair]:
    """A symbol that has no parity is even."""
    atoms = _Atoms()
    found: dict[Value, _Pair] = {}

    def of_side(value: Value, side: int) -> Sum:
        def sums(values: Iterable[Value]) -> list[Sum]:
            return [found[own].own if side > 0 else found[own].mirrored for own in values]

        if value.operation == "unknown":
            return atoms.atom(value, weight=1 if side > 0 else parities.get(value, 1))
        if value.operation == "least" and value.operands[0].operation == "most":
            clipped = atoms.clip(value, *sums([*value.operands[0].operands, value.operands[1]]))
            if clipped is not None:
                return clipped
        return atoms.result(value, sums(value.operands), side)

    for value in in_order(results):
        pair = _Pair(of_side(value, 1), of_side(value, -1))
        if len(pair.own) > _MOST_TERMS and pair.parity:  # Else a large plant would take long.
            sign, unsigned = _unsigned(pair.own)
            pair = _Pair(*(atoms.atom("sum", unsigned, weight=sign * own) for own in (1, pair.parity)))
        found[value] = pair
    return found


def _next_states(step: Step, parities: Mapping[Value, int]) -> dict[Value, _Pair] | None:
    """The next value of each state; or None unless the mirror image has the same checks, in any order."""
    checks = step.checks.values
    pairs = _pairs([*step.following.values(), *checks], parities)
    past, _, *others = (pairs[own] for own in checks)
    n_outside = len(step.checks.outside)
    for group in ([past], others[:n_outside], others[n_outside:]):
        if Counter(pair.own for pair in group) != Counter(pair.mirrored for pair in group):
            return None
    return {state: pairs[own] for state, own in step.following.items()}


def is_symmetric(odd: Iterable[Value], first: Step, later: Step) -> bool:
    """Whether the checks of every sample stay the same if some `odd` numbers of a case change their signs.

    It is an induction: each state is odd or even after the first sample, and stays so in a later one.
    """
    parities = dict.fromkeys(odd, -1)
    if (opening := _next_states(first, parities)) is None:
        return False
    parities |= {state: pair.parity for state, pair in opening.items()}
    if not all(parities.values()) or (repeated := _next_states(later, parities)) is None:
        return False
    return all(pair.mirrored == _sum((parities[state], pair.own)) for state, pair in repeated.items())
