"""Forms of a law that rounding harms little: well-conditioned states, and compensated (Kahan) summation."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.linalg import matrix_balance, schur

from fuzzyctl.codegen.printer import Identifiers
from fuzzyctl.codegen.step import ControllerStep
from fuzzyctl.formula import Value, apply, as_value, named, symbols, where
from fuzzyctl.formula.program import again, in_order
from fuzzyctl.loop import Filtered, Law, LTIController

SLOW_POLE = 1 / 16  # A factor this near to 1 is written as 1 plus the rest, which rounding then harms far less.
_BRANCHES = {"named": slice(0, 1), "where": slice(1, 3), "least": slice(0, 2), "most": slice(0, 2)}


def well_conditioned(law: Law) -> Law:
    """The same law, in states that rounding harms little.

    A linear controller gets a triangular A, whose diagonal holds its poles. In other forms, slow poles are small
    differences between large entries.
    """
    if isinstance(law, Filtered) and isinstance(law.controller, LTIController):
        return law.replace(controller=well_conditioned(law.controller))
    if not isinstance(law, LTIController) or len(law.A) < 2:
        return law
    same = np.eye(len(law.A))
    change, scaling = matrix_balance(law.A - same, permute=False)
    change, rotation = schur(change)
    basis = scaling @ rotation
    return law.replace(A=same + change, B=np.linalg.solve(basis, law.B), C=law.C @ basis)


class _Sum(NamedTuple):
    """`pole` times a state as it was `recalled`, plus `others`, each with its sign."""

    state: Value
    recalled: Value
    pole: float
    others: list[tuple[int, Value]]


def _ends(value: Value) -> Iterator[Value]:
    """What a value may simply be, after names, choices and limits."""
    if value.operation not in _BRANCHES:
        yield value
        return
    for operand in value.operands[_BRANCHES[value.operation]]:
        yield from _ends(operand)


def _terms(value: Value, sign: int = 1) -> list[tuple[int, Value]]:
    if value.operation not in ("add", "subtract"):
        return [(sign, value)]
    first, second = value.operands
    return [*_terms(first, sign), *_terms(second, sign if value.operation == "add" else -sign)]


def _as_sum(value: Value, state: Value, numbers: dict[Value, float]) -> _Sum | None:
    terms = _terms(value)
    for place, (sign, term) in enumerate(terms if len(terms) > 1 else ()):
        pole = float(sign)
        recalled = term
        if term.operation == "multiply":
            factor, recalled = sorted(term.operands, key=lambda own: own in numbers or own.operation == "number")[::-1]
            pole *= numbers.get(factor, factor.number)
        if abs(pole - 1) < SLOW_POLE and any(end is state for end in _ends(recalled)):
            return _Sum(state, recalled, pole, terms[:place] + terms[place + 1 :])
    return None


def compensated(step: ControllerStep) -> ControllerStep:
    """The same step, with a further state for each running sum.

    A float drops a change that is under 6e-8 of it, so an integral or a slow filter stops short of its target. Here
    each state that is itself plus a change keeps what rounding took, and adds it to the next change.
    """
    written = step.written
    sums: dict[Value, _Sum] = {}
    for state, following in zip(written.states, written.following, strict=True):
        for end in _ends(following):
            if own := _as_sum(end, state, step.constants):
                sums[end] = own
    names = Identifiers(state.name for state in written.states)
    summing = dict.fromkeys(own.state for own in sums.values())
    residues = dict(zip(summing, symbols(names.fresh(f"{state.name}_lost") for state in summing), strict=True))
    new: dict[Value, Value] = {}
    lost: dict[Value, Value] = {}
    for value in in_order(written.results):
        if (own := sums.get(value)) is None:
            new[value] = again(value, [new[operand] for operand in value.operands])
            continue
        before = new[own.recalled]
        change = (own.pole - 1) * new[own.recalled]
        for sign, term in own.others:
            change = change + new[term] if sign > 0 else change - new[term]
        # Each rounding is spelt out, so that no compiler can reorder across it.
        change = named("added", apply("single", change + residues[own.state]))
        new[value] = apply("single", before + change)
        lost[value] = change - apply("single", new[value] - before)

    def still_lost(value: Value, state: Value) -> Value:
        """What rounding took from the state, along the same choices that lead to its next value."""
        if value in sums or value is state:
            return lost.get(value, residues[state])
        if value.operation not in _BRANCHES:
            return as_value(0.0)
        branches = [still_lost(operand, state) for operand in value.operands[_BRANCHES[value.operation]]]
        first, *others = (new[operand] for operand in value.operands)
        if value.operation == "named":
            return branches[0]
        if value.operation == "where":
            return where(first, *branches)
        return where(first < others[0] if value.operation == "least" else first > others[0], *branches)

    following_of = dict(zip(written.states, written.following, strict=True))
    whole = written.rewritten(lambda value, operands: new[value])
    kept = [still_lost(following_of[state], state) for state in residues]
    whole = whole._replace(states=[*whole.states, *residues.values()], following=[*whole.following, *kept])
    return replace(step, written=whole)
