"""Readable rules for several channels: one shared partition, and in each rule a row of gains for each actuator."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from types import SimpleNamespace

import numpy as np

from fuzzyctl._jit import Array
from fuzzyctl.design._parameters import rounded
from fuzzyctl.design._rules import NamedSet, Partition
from fuzzyctl.design._space import RuleFormula
from fuzzyctl.design.coupled._gains import Gains
from fuzzyctl.design.coupled._pairing import summed_inputs
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.formula import Number, Value, apply, clip, total
from fuzzyctl.fuzzy import Clause, FuzzySet, Rule, Sugeno, Variable, linear
from fuzzyctl.loop import Controller, MultiFuzzyController
from fuzzyctl.loop.channels import Channels
from fuzzyctl.loop.controller_linearisation import consequents
from fuzzyctl.loop.mimo import LARGEST_ERROR, rule_inputs, rule_outputs
from fuzzyctl.loop.parts import Constants
from fuzzyctl.task import Scales

_READ = ("e", "de", "u_prev", "dr")  # by the consequents


@dataclass(frozen=True)
class ErrorPartition(Partition):
    """On the error of the only tracked output; or of several, on the size of the largest, which has no lower side."""

    @classmethod
    def of(cls, channels: Channels, levels: int) -> "ErrorPartition":
        first, *others = channels.tracked
        return cls(LARGEST_ERROR if others else rule_inputs(channels)["e"][first], levels)

    @property
    def is_signed(self) -> bool:
        return self.signal != LARGEST_ERROR

    @property
    def has_offsets(self) -> bool:
        return self.is_signed and self.levels > 0

    @property
    def n_rules(self) -> int:
        return super().n_rules if self.is_signed else self.n_laws

    def sets(self, knots: Array) -> list[NamedSet]:
        both = super().sets(knots)
        if self.is_signed:
            return both
        return [own._replace(name=own.name.removesuffix(" positive")) for own in both[self.levels :]]

    def values(self, errors: Array) -> Array:
        """The signal, from the tracked errors as (samples, outputs)."""
        return errors[:, 0] if self.is_signed else np.abs(errors).max(axis=1)


class Wiring:
    """The variables of the rules in one loop.

    Attributes
    ----------
    read : the signals that consequents read
    concluded : u for each actuator, and then du for those that are `summed`
    summed : the places of the actuators that get an integral, if the task needs any
    """

    def __init__(self, scales: Scales) -> None:
        assert scales.coupling is not None
        self.scales, self.coupling, self.channels = scales, scales.coupling, scales.coupling.channels
        inputs, outputs = rule_inputs(self.channels), rule_outputs(self.channels)
        self.read = [name for kind in _READ for name in inputs[kind]]
        self.summed = summed_inputs(scales.coupling) if scales.needs_integral else []
        self.concluded = outputs["u"] + [outputs["du"][j] for j in self.summed]

    def inputs(self, partition: Partition) -> list[str]:
        """Those of the fuzzy system."""
        return self.read if partition.signal in self.read or not partition.levels else [*self.read, partition.signal]

    def entries(self, law: Gains) -> Iterator[tuple[int, int, Array]]:
        """(place among `concluded`, place among `read`, gain) of each gain that a law can have."""
        (m, p), tracked = law.e.shape[:2], self.channels.tracked
        for j in range(m):
            yield from ((j, i, law.e[j, i]) for i in range(p))
            yield from ((j, p + i, law.de[j, i]) for i in range(p))
            yield j, 2 * p + j, law.u_prev[j]
            yield from ((j, 2 * p + m + i, law.dr[j, i]) for i in range(len(tracked)))
            if j in self.summed:
                yield from ((m + self.summed.index(j), output, law.du[j, i]) for i, output in enumerate(tracked))

    def matrix(self, law: Gains) -> Array:
        """(concluded, read)."""
        found = np.zeros((len(self.concluded), len(self.read)))
        for row, column, gain in self.entries(law):
            found[row, column] = gain
        return found + 0.0

    def gains(self, matrix: Array) -> Gains:
        """The law that has this `matrix`."""
        m, p, tracked = len(self.channels.inputs), len(self.channels.outputs), list(self.channels.tracked)
        e, de, u_prev, dr = np.split(matrix[:m, : len(self.read)], [p, 2 * p, 2 * p + m], axis=1)
        du = np.zeros_like(dr)
        du[self.summed] = matrix[m:, tracked]
        return Gains(e, de, np.diag(u_prev), dr, du, np.zeros(m))

    def constants(self, law: Gains, number: int) -> dict[str, Array]:
        """A law's gains, as the constants of a formula."""
        return {f"G{number}_{row}_{column}": gain for row, column, gain in self.entries(law)}

    def rows(self, k: SimpleNamespace, number: int, n_inputs: int) -> list[list[Number]]:
        """The same constants as a matrix."""
        rows = range(len(self.concluded))
        return [[getattr(k, f"G{number}_{row}_{column}", 0.0) for column in range(n_inputs)] for row in rows]

    def controller(
        self,
        name: str,
        inputs: Sequence[str],
        rules: Mapping[tuple[str, str], tuple[FuzzySet | None, Array]],
        kr: Array,
    ) -> MultiFuzzyController:
        """From each rule's (signal, name of its set), with that set and the rows (gains, offset) that it concludes."""
        step, commands = self.scales.steps[1], self.scales.commands
        sizes = np.where(np.isfinite(self.coupling.bounds), self.coupling.bounds, step).tolist()
        reaches = dict(zip(self.read, [*sizes, *sizes, *commands, *[step] * len(self.channels.tracked)], strict=True))

        def variable(signal: str) -> Variable:
            sets = {label: shape for (own, label), (shape, _) in rules.items() if own == signal and shape}
            corners = [abs(shape.params[1]) for shape in sets.values()]
            reach = float(rounded(max([reaches.get(signal, step), *(1.25 * c for c in corners if c < 1e6 * step)])))
            return Variable(signal, (0.0 if signal == LARGEST_ERROR else -reach, reach), sets)

        is_shared = len({signal for signal, _ in rules}) == 1
        terms = {key: key[1] if is_shared else " ".join(key) for key in rules}
        outputs = [
            Variable(
                output,
                (-float(rounded(reach)), float(rounded(reach))),
                {terms[key]: linear(rows[o, :-1].tolist(), float(rows[o, -1])) for key, (_, rows) in rules.items()},
            )
            for o, (output, reach) in enumerate(
                zip(self.concluded, [*commands, *(commands[j] for j in self.summed)], strict=True)
            )
        ]
        sentences = [
            Rule((Clause(*key),) if shape else (), tuple(Clause(output, terms[key]) for output in self.concluded))
            for key, (shape, _) in rules.items()
        ]
        system = Sugeno([variable(signal) for signal in inputs], outputs, sentences, name=name, outside="extend")
        return MultiFuzzyController(system, tuple(map(tuple, (kr + 0.0).tolist())), **self.coupling.setting)


def feedforward_constants(kr: Array) -> dict[str, Array]:
    """As `MultiFuzzyController` names them."""
    return {f"KR{j}_{i}": gain for j, row in enumerate(kr) for i, gain in enumerate(row)}


def ramps(k: SimpleNamespace, size: Value, levels: int) -> list[Value]:
    """For each outer law, how far it has taken over from the one before, on the constants KNOT0, KNOT1 and so on."""
    knots = [getattr(k, f"KNOT{i}") for i in range(levels + 1)] if levels else []
    return [clip((size - low) * (1 / (high - low)), 0.0, 1.0) for low, high in pairwise(knots)]


def rows_formula(wiring: Wiring, partition: ErrorPartition) -> RuleFormula:
    """The rules as arithmetic on `Rows.constants`."""
    names = wiring.inputs(partition)

    def concluded(k: SimpleNamespace, law: int, inputs: Sequence[Value]) -> list[Value]:
        found = [total(g * x for g, x in zip(row, inputs, strict=True)) for row in wiring.rows(k, law, len(inputs))]
        if law and partition.has_offsets:
            sign = apply("copysign", 1.0, inputs[names.index(partition.signal)])
            found = [value + sign * getattr(k, f"OFFSET{law}_{j}", 0.0) for j, value in enumerate(found)]
        return found

    def outputs(k: SimpleNamespace, inputs: Sequence[Value]) -> list[Value]:
        laws = [concluded(k, law, inputs) for law in range(partition.n_laws)]
        found = laws[0]
        if partition.levels:
            size = abs(inputs[names.index(partition.signal)])
            for ramp, inner, outer in zip(ramps(k, size, partition.levels), laws, laws[1:], strict=False):
                found = [value + ramp * (b - a) for value, a, b in zip(found, inner, outer, strict=True)]
        return found

    return RuleFormula(outputs, lambda k: [wiring.rows(k, law, len(names)) for law in range(partition.n_laws)])


@dataclass(frozen=True, eq=False)
class Rows:
    """The numbers of some rules. In a search, each has a last axis for the candidates.

    Attributes
    ----------
    knots : how far from 0 the middle set's flat top ends, and each further set peaks
    laws : from the middle outwards
    kr : (inputs, tracked outputs)
    """

    partition: ErrorPartition
    knots: Array
    laws: Sequence[Gains]
    kr: Array

    @classmethod
    def of_one_rule(cls, wiring: Wiring, law: Controller) -> "Rows":
        """The numbers of a controller that was made from rows with one rule."""
        if not (isinstance(law, MultiFuzzyController) and isinstance(law.system, Sugeno) and law.system.n_rules == 1):
            raise FuzzyctlError("linear must be what tune() gives for LinearRule on this task.")
        gains = wiring.gains(consequents(law.system, 0))
        return cls(ErrorPartition.of(wiring.channels, 0), np.zeros(0), [gains], np.array(law.kr))

    def rounded(self) -> "Rows":
        """With three significant digits in every number that the rules show."""
        laws = [Gains(*map(rounded, law)) for law in self.laws]
        return Rows(self.partition, rounded(self.knots), laws, rounded(self.kr))

    def constants(self, wiring: Wiring) -> Constants:
        """For `rows_formula`."""
        found = {f"KNOT{i}": knot for i, knot in enumerate(self.knots)}
        for number, law in enumerate(self.laws):
            found |= wiring.constants(law, number)
            if number and self.partition.has_offsets:
                found |= {f"OFFSET{number}_{j}": offset for j, offset in enumerate(law.offset)}
        return found | feedforward_constants(self.kr)

    def controller(self, wiring: Wiring) -> MultiFuzzyController:
        """The rules as a controller."""
        inputs, rules = wiring.inputs(self.partition), {}
        for own in self.partition.sets(self.knots[None]):
            law, rows = self.laws[own.law], np.zeros((len(wiring.concluded), len(inputs) + 1))
            rows[:, : len(wiring.read)] = wiring.matrix(law)
            rows[: len(law.offset), -1] = own.sign * law.offset + 0.0
            rules[self.partition.signal, own.name] = own.shape, rows
        return wiring.controller("distilled", inputs, rules, self.kr)
