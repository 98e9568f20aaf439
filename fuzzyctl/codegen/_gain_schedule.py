"""Takagi-Sugeno rules as a gain schedule: tables of their gains at the knots, with straight lines between.

That is exact where the sets are straight-sided and the rules' strengths have the same sum everywhere, as in distilled
rules. It needs no division, and takes little longer for nine rules than for three.
"""

import math
from collections.abc import Sequence
from itertools import product

import numpy as np

from fuzzyctl._jit import Array
from fuzzyctl.codegen.printer import identifier
from fuzzyctl.formula import Number, Value, apply, clip, named, total
from fuzzyctl.formula.value import pick
from fuzzyctl.fuzzy import FuzzySet, FuzzySystem, Sugeno, Variable
from fuzzyctl.fuzzy.symbolic import locate
from fuzzyctl.loop.parts import Adjustment

MAX_CELLS = 1000
MAX_AXES = 3
_NEVER_REACHED = 1e29  # Distilled sets put a corner beyond this to say that they hold on for ever.
_LEAP = 1e-6  # in a degree, from one number to the next


class NoScheduleError(Exception):
    """What keeps a system from being a gain schedule, as a noun."""


def _check_operators(system: Sugeno) -> None:
    if system.per_output or system.aggregation != "sum":
        raise NoScheduleError("per_output settings, or an aggregation other than sum")
    for rule in system.rules:
        variables = [clause.variable for clause in rule.clauses]
        if not rule.is_flat:
            raise NoScheduleError("a rule with parentheses or a hedge")
        if any(clause.power != 1 for clause in rule.clauses):
            raise NoScheduleError("curved sets (a hedge)")
        if len(set(variables)) < len(variables):
            raise NoScheduleError("a rule with two premises on one input")
        method = system.and_method if rule.connective == "and" else system.or_method
        if len(variables) > 1 and method not in ("prod", "probor"):
            raise NoScheduleError(f"premises that are joined by {method}, not prod")


def _is_size(signal: Value) -> bool:
    """Whether it is plainly never negative."""
    return signal.operation == "fabs" or (signal.operation in ("most", "named") and any(map(_is_size, signal.operands)))


def _knots(variable: Variable, sets: Sequence[FuzzySet], low: float, high: float) -> Array:
    """Between these the sets are straight, and beyond them level, while the input is from `low` to `high`."""
    if curved := [shape.shape for shape in sets if not shape.is_linear]:
        raise NoScheduleError(f"curved sets ({curved[0]})")
    knots = np.clip(np.concatenate([variable.range, *(shape.knots for shape in sets)]), low, high)
    knots = np.unique(knots[np.abs(knots) < _NEVER_REACHED])
    beside = [np.clip(np.nextafter(knots, side), low, high) for side in (-np.inf, np.inf)]
    if any(np.ptp(shape([knots, *beside]), axis=0).max() > _LEAP for shape in sets):
        raise NoScheduleError(f"a set of {variable.name!r} with a vertical edge")
    changing = np.flatnonzero(np.diff([shape(knots) for shape in sets]).any(axis=0))
    return knots[changing[0] : changing[-1] + 2] if changing.size else knots[:2]


class GainSchedule:
    """A system's tables, for the formulas of its inputs. Raises `NoScheduleError` if it has none."""

    def __init__(self, system: FuzzySystem, inputs: Sequence[Value]) -> None:
        if not isinstance(system, Sugeno):
            raise NoScheduleError("a type-2 system" if system.is_type2 else f"a {type(system).__name__} system")
        _check_operators(system)
        self.system = system
        self._inputs = inputs
        self.axes = dict[int, Array]()
        premises = {clause for rule in system.rules for clause in rule.clauses}
        for place, variable in enumerate(system.inputs):
            if sets := [variable.sets[clause.term] for clause in premises if clause.variable == variable.name]:
                reach = (0.0 if _is_size(inputs[place]) else -math.inf, math.inf)
                self.axes[place] = _knots(variable, sets, *(variable.range if system.outside == "clamp" else reach))
        if len(self.axes) > MAX_AXES or math.prod(len(knots) - 1 for knots in self.axes.values()) > MAX_CELLS:
            raise NoScheduleError(f"sets on more than {MAX_AXES} inputs, or with more than {MAX_CELLS} cells")
        nodes = product(*(self.axes.get(place, [0.0]) for place in range(len(system.inputs))))
        strengths = system.firing_strengths(list(nodes))
        self._shares = [self._shares_in(output, strengths) for output in system.outputs]

    def _shares_in(self, output: Variable, strengths: Array) -> Array:
        """(nodes, rules): how much each rule's law counts in an output."""
        is_heard = [any(clause.variable == output.name for clause in rule.conclusions) for rule in self.system.rules]
        own = np.where(is_heard, strengths, 0.0)
        sums = own.sum(axis=1, keepdims=True)
        if not sums.all():
            raise NoScheduleError('inputs at which no rule fires (if only beyond their ranges, set outside="clamp")')
        if self.system.defuzzifier == "wtsum":
            return own
        if np.ptp(sums) > 1e-14 * sums.max():
            raise NoScheduleError("rules whose strengths do not have the same sum everywhere")
        return own / sums

    def _laws(self, output: Variable, change: Adjustment) -> list[list[Number]]:
        """Each rule's gains and offset."""
        names = [*(variable.name for variable in self.system.inputs), "offset"]
        laws = []
        for number, rule in enumerate(self.system.rules, 1):
            terms = [output.consequents[clause.term] for clause in rule.conclusions if clause.variable == output.name]
            row = terms[0].row(len(names) - 1) if terms else [0.0] * len(names)
            labels = (f"rule{number}_{output.name}_{name}" for name in names)
            laws.append([change(label, gain) if gain else 0.0 for label, gain in zip(labels, row, strict=True)])
        return laws

    def _position(self, x: Sequence[Value]) -> tuple[Value, list[Value]]:
        """The cell that the inputs lie in, and for each axis how far across it."""
        stride = math.prod(len(knots) - 1 for knots in self.axes.values())
        segments = []
        for place, knots in self.axes.items():
            stride //= len(knots) - 1
            segments.append(locate(knots.tolist(), x[place], stride))
        return apply("index", total(own.place for own in segments)), [own.degree for own in segments]

    def outputs(self, change: Adjustment) -> list[Value]:
        """The outputs as formulas. Each gain of a rule that is not 0 is what `change` makes of it."""
        x = []
        is_clamped = self.system.outside == "clamp"
        for variable, signal in zip(self.system.inputs, self._inputs, strict=True):
            x.append(named("clamped", clip(signal, *variable.range)) if is_clamped else signal)
        cell, ramps = self._position(x)

        def interpolated(table: Array, name: str, axis: int = 0) -> Value:
            if axis == table.ndim:
                return pick(name, cell, table.ravel().tolist())
            lower = interpolated(np.delete(table, -1, axis), name, axis + 1)
            return lower + ramps[axis] * interpolated(
                np.diff(table, axis=axis), f"{name.removesuffix('_table')}_rise", axis + 1
            )

        found = []
        shape = [len(knots) for knots in self.axes.values()]
        for output, shares in zip(self.system.outputs, self._shares, strict=True):
            laws = np.array(self._laws(output, change), dtype=object)
            tables = np.array([own[own > 0].astype(object) @ laws[own > 0] for own in shares])
            *gains, offset = (table.reshape(shape) for table in tables.T)
            terms = []
            of = identifier(output.name)
            for variable, table, signal in zip(self.system.inputs, gains, x, strict=True):
                name = f"{of}_per_{identifier(variable.name)}"
                terms.append(named(name, interpolated(table, f"{name}_table")) * signal)
            found.append(named(f"{of}_of_rules", total(terms) + interpolated(offset, f"{of}_offset_table")))
        return found
