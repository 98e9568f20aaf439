"""The kinds of system: the terms that each starts with, a new system, and one kind as another."""

from dataclasses import replace

import numpy as np

from fuzzyctl.explore._models import Side, stand_in
from fuzzyctl.explore._shapes import CONSEQUENT_SHAPES, Corners, Span, Term, corners_of, peaked, shaped, spread, tidy
from fuzzyctl.fuzzy import (
    Consequent,
    FuzzySet,
    FuzzySystem,
    IntervalConsequent,
    Mamdani,
    MamdaniType2,
    Sugeno,
    SugenoType2,
    Tsukamoto,
    Type2Set,
    Variable,
    constant,
    type2,
)
from fuzzyctl.fuzzy.sets import SHAPES
from fuzzyctl.fuzzy.tsukamoto import MONOTONIC
from fuzzyctl.loop.mimo import rule_inputs, rule_outputs
from fuzzyctl.task.problem import Problem

Kind = type[FuzzySystem]

KINDS: dict[str, Kind] = {cls.__name__: cls for cls in (Mamdani, Sugeno, Tsukamoto, MamdaniType2, SugenoType2)}
UNIT = (0.0, 1.0)

_LABELS = ("low", "medium", "high")
_SIGNED_LABELS = ("negative", "zero", "positive")
_LAG = 0.2  # of a new type-2 set, as in MATLAB
_MOST_STEPS = 6  # A set that stands for a number reaches at least one of so many parts of the range to each side.
_COMMON = ("name", "and_method", "or_method", "outside", "no_rule", "defaults")
_OF_ONE_FAMILY = ("implication", "aggregation", "defuzzifier")


def concludes_numbers(kind: Kind) -> bool:
    """Whether its outputs have consequents, and not sets."""
    return issubclass(kind, Sugeno | SugenoType2)


def shapes_for(kind: Kind, side: Side) -> tuple[str, ...]:
    """Those that a term may have."""
    if side == "outputs" and concludes_numbers(kind):
        return CONSEQUENT_SHAPES
    return MONOTONIC if side == "outputs" and issubclass(kind, Tsukamoto) else tuple(SHAPES)


def term_at(corners: Corners, span: Span, kind: Kind, side: Side) -> Term:
    """The plainest term that such a system takes: a triangle, a constant, or a ramp towards the nearer end."""
    shape = shapes_for(kind, side)[0]
    if shape == "constant":
        return constant(tidy(corners.middle, span))
    if shape == "linsmf" and corners.middle < sum(span) / 2:
        shape = "linzmf"
    term = shaped(shape, corners, span)
    return type2(term, lag=_LAG) if kind.is_type2 else term


def new_variable(name: str, span: Span, kind: Kind, side: Side) -> Variable:
    """With three terms, evenly spread."""
    labels = _SIGNED_LABELS if span[0] < 0 else _LABELS
    reach = (span[1] - span[0]) / 2
    terms = {label: term_at(peaked(span[0] + i * reach, reach), span, kind, side) for i, label in enumerate(labels)}
    return spread(Variable(name, span, terms), span)


def _around_zero(size: float) -> Span:
    rounded = float(f"{size:.2g}")
    return -rounded, rounded


def new_system(problem: Problem | None) -> Mamdani:
    """With no rules yet. For a loop, its variables are the errors, their changes, and the commands."""
    inputs = {"input1": UNIT, "input2": UNIT}
    outputs = {"output1": UNIT}
    if problem:
        scales = problem.scales
        signals = rule_inputs(problem.channels)
        names = [name for pair in zip(signals["e"], signals["de"], strict=True) for name in pair]
        inputs = dict.fromkeys(names, _around_zero(scales.steps[1]))
        sizes = map(_around_zero, scales.commands or (scales.command,))
        outputs = dict(zip(rule_outputs(problem.channels)["u"], sizes, strict=True))
    concluded = [new_variable(name, span, Mamdani, "outputs") for name, span in outputs.items()]
    return Mamdani(
        [new_variable(name, span, Mamdani, "inputs") for name, span in inputs.items()],
        concluded,
        [stand_in(concluded)],
        outside="clamp" if problem else "extend",  # A .fis cannot clamp.
    )


def _converted_term(term: Term, variable: Variable, system: FuzzySystem, kind: Kind, side: Side) -> Term:
    span = variable.range
    if isinstance(term, Consequent):
        if concludes_numbers(kind):
            return term.left if isinstance(term, IntervalConsequent) and not kind.is_type2 else term
        middles = [*(sum(own.range) / 2 for own in system.inputs), 1.0]
        reach = (span[1] - span[0]) / np.clip(len(variable.terms) - 1, 1, _MOST_STEPS)
        return term_at(peaked(float(np.dot(term.row(len(system.inputs)), middles)), float(reach)), span, kind, side)
    if term.shape not in shapes_for(kind, side):
        return term_at(corners_of(term, span), span, kind, side)
    if kind.is_type2:
        return term if isinstance(term, Type2Set) else type2(term, lag=_LAG)
    return FuzzySet(term.shape, term.params)


def converted(system: FuzzySystem, kind: Kind) -> FuzzySystem:
    """The same rules in another kind. A set becomes the constant at its peak, and a consequent a set around it."""

    def variables(side: Side) -> list[Variable]:
        return [
            replace(
                own, terms={name: _converted_term(term, own, system, kind, side) for name, term in own.terms.items()}
            )
            for own in getattr(system, side)
        ]

    settings = {name: getattr(system, name) for name in _COMMON}
    if concludes_numbers(kind) == concludes_numbers(type(system)):
        given = {name: getattr(system, name, None) for name in _OF_ONE_FAMILY}
        settings |= {name: value for name, value in given.items() if value in kind.choices.get(name, ())}
    return kind(variables("inputs"), variables("outputs"), system.rules, **settings)
