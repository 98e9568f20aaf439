"""The rule base of every design: a tree of partitions, with a matrix of gains in each leaf. A SISO loop is 1 x 1.

The same numbers give a fuzzy system, which users read and run, and a formula, which a search runs for many candidates.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import accumulate, pairwise, product
from types import SimpleNamespace
from typing import NamedTuple, Self

import numpy as np

from fuzzyctl._jit import Array
from fuzzyctl.design._parameters import rounded
from fuzzyctl.design._space import RuleFormula
from fuzzyctl.design.pairing import summed_inputs
from fuzzyctl.design.partition import LOWER, UPPER, NamedSet, Partition, RuleTree
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.formula import Number, Value, apply, total
from fuzzyctl.fuzzy import Clause, Rule, Sugeno, Variable, linear
from fuzzyctl.loop import Controller, FuzzyController, MultiFuzzyController
from fuzzyctl.loop.channels import Channels
from fuzzyctl.loop.controller_linearisation import consequents
from fuzzyctl.loop.mimo import rule_inputs, rule_outputs, signal_kind
from fuzzyctl.task import Scales
from fuzzyctl.task.coupling import MultiSetting
from fuzzyctl.task.scales import Setting

READ = ("e", "de", "u_prev", "dr")  #: the kinds of signal that every consequent reads
NO_KNOTS = np.zeros((0, 1))
_RANGE_PER_KNOT = 1.25  # A variable's range reaches at least this far beyond its outermost knot.
_OFFSET = -1  # the column of a consequent's matrix


class Gains(NamedTuple):
    """One linear law, with a row for each actuator. In a `RuleBase`, each array has a first axis for the leaves.

    Attributes
    ----------
    e, de : (inputs, outputs), on each error and on the fall of each output over a sample
    u_prev : (inputs, 1): each command's weight on its own last value, which is the pole of its derivative filter
    dr : (inputs, tracked outputs), on the rise of each reference over a sample
    du : (inputs, tracked outputs): the integral gain per sample
    offset : (inputs, 1): added above the centre of a partition, and taken off below
    """

    e: Array
    de: Array
    u_prev: Array
    dr: Array
    du: Array
    offset: Array

    @classmethod
    def of_pid(cls, kp: Array, kd: Array, pole: Array, dr: Array, du: Array) -> Self:
        """The law that is kp e + kd de, with de through a derivative filter that has this pole."""
        return cls(kp * (1 - pole), kd * (1 - pole) + kp * pole, pole, dr, du, np.zeros_like(pole))

    @classmethod
    def stacked(cls, laws: Sequence["Gains"], axis: int = 0) -> Self:
        """Some laws along a new axis."""
        return cls(*(np.stack(parts, axis) for parts in zip(*laws, strict=True)))

    def at(self, leaves: int | slice) -> Self:
        """The law of one leaf, or the laws of some."""
        return type(self)(*(part[leaves] for part in self))

    @property
    def kp(self) -> Array:
        """The gain on a steady error."""
        return self.e / (1 - self.u_prev)

    @property
    def kd(self) -> Array:
        """The gain on a steady change of the error per sample."""
        return (self.de - self.kp * self.u_prev) / (1 - self.u_prev)


class _Place(NamedTuple):
    """Where the entry `entry` of a field of `Gains` stands in the matrix of a rule's consequents."""

    part: str
    entry: tuple[int, int]
    row: int
    column: int


class MatrixRule(NamedTuple):
    """A rule: the set that it asks of each signal, and its matrix (`Wiring.concluded`, `Wiring.read` and offset)."""

    sets: Mapping[str, NamedSet]
    matrix: Array


@dataclass(frozen=True, eq=False)
class Wiring:
    """How rules are connected in one loop.

    Attributes
    ----------
    setting : the keyword arguments that place their controller there
    summed : the places of the actuators that get an integral
    reach : how large a signal may get, by its kind, for all channels or for each; and as "u", each command
    setpoints : the range of the operating point, if the task has one
    measured : the range of each measured disturbance
    """

    channels: Channels
    setting: Setting | MultiSetting
    summed: Sequence[int]
    reach: Mapping[str, float | Array]
    setpoints: tuple[float, float] | None = None
    measured: Mapping[str, tuple[float, float]] = field(default_factory=dict)

    @classmethod
    def of(cls, scales: Scales) -> Self:
        """For a task."""
        step = scales.steps[1]
        setpoints = (scales.schedule[0][0], scales.schedule[-1][0]) if scales.schedule else None
        measured = {name: (schedule[0][0], schedule[-1][0]) for name, schedule in scales.measured}
        reach: dict[str, float | Array] = dict.fromkeys(("e", "de", "dr"), step)
        reach |= dict.fromkeys(("y", "r"), setpoints[1] - setpoints[0] if setpoints else step)
        reach |= dict.fromkeys(("u", "u_prev"), np.array(scales.commands or [scales.command]))
        if (coupling := scales.coupling) is None:
            summed = [0] if scales.needs_integral else []
            return cls(Channels.of(1, 1), scales.setting(), summed, reach, setpoints, measured)
        reach |= dict.fromkeys(("e", "de"), np.where(np.isfinite(coupling.bounds), coupling.bounds, step))
        summed = summed_inputs(coupling) if scales.needs_integral else []
        return cls(coupling.channels, coupling.setting, summed, reach, setpoints, measured)

    def range_of(self, partition: Partition) -> tuple[float, float] | None:
        """That over which a partition is a gain schedule, if it is one."""
        return self.measured.get(partition.signal, self.setpoints) if partition.is_operating_point else None

    @cached_property
    def read(self) -> list[str]:
        """The signals that consequents read."""
        return [name for kind in READ for name in rule_inputs(self.channels)[kind]]

    @cached_property
    def concluded(self) -> list[str]:
        """u for each actuator, and then du for those that are `summed`."""
        names = rule_outputs(self.channels)
        return names["u"] + [names["du"][j] for j in self.summed]

    def inputs(self, partitions: Sequence[Partition]) -> list[str]:
        """Those of a fuzzy system with these partitions."""
        return list(dict.fromkeys([*self.read, *(partition.signal for partition in partitions)]))

    @cached_property
    def places(self) -> list[_Place]:
        """Of each gain that a law can have."""
        names = rule_inputs(self.channels)
        found = []
        for j, own_last in enumerate(names["u_prev"]):
            for part, signals in (("e", names["e"]), ("de", names["de"]), ("u_prev", [own_last]), ("dr", names["dr"])):
                found += [_Place(part, (j, i), j, self.read.index(name)) for i, name in enumerate(signals)]
            found.append(_Place("offset", (j, 0), j, _OFFSET))
        for row, j in enumerate(self.summed, len(self.channels.inputs)):
            found += [_Place("du", (j, i), row, output) for i, output in enumerate(self.channels.tracked)]
        return found

    def matrix(self, law: Gains) -> Array:
        """A row for each of `concluded`, with a column for each of `read` and one for the offset."""
        found = np.zeros((len(self.concluded), len(self.read) + 1))
        for part, entry, row, column in self.places:
            found[row, column] = getattr(law, part)[entry]
        return found

    def gains(self, matrix: Array) -> Gains:
        """The law that has this `matrix`."""
        outputs, inputs, tracked = map(len, self.channels)
        law = Gains(*(np.zeros((inputs, width)) for width in (outputs, outputs, 1, tracked, tracked, 1)))
        for part, entry, row, column in self.places:
            getattr(law, part)[entry] = matrix[row, column]
        return law

    def constants(self, law: Gains, leaf: int, unused: Collection[str] = ("offset",)) -> dict[str, Array]:
        """A leaf's law as the constants of a formula. What is always 0 is left out, so that its term drops out."""
        places = (place for place in self.places if place.part not in unused)
        return {f"G{leaf}_{row}_{column}": getattr(law, part)[entry] for part, entry, row, column in places}

    def symbolic_matrix(self, k: SimpleNamespace, leaf: int) -> list[list[Number]]:
        """Those `constants` as a `matrix`."""
        columns = [*range(len(self.read)), _OFFSET]
        return [[getattr(k, f"G{leaf}_{row}_{own}", 0.0) for own in columns] for row in range(len(self.concluded))]

    def feedforward_constants(self, feedforward: Mapping[str, Array]) -> dict[str, Array]:
        """As the controller names and scales them."""
        per_sample = {"kr": 1.0, "ka": self.setting["dt"] ** 2}
        return {
            name.upper() + ("" if self.channels.is_single else f"{j}_{i}"): gain / per_sample[name]
            for name, rows in feedforward.items()
            for j, row in enumerate(rows)
            for i, gain in enumerate(row)
        }

    def feedforward_of(self, controller: Controller) -> dict[str, Array] | None:
        """That of a controller whose consequents are wired like these; None for any other."""
        if not isinstance(controller, FuzzyController | MultiFuzzyController):
            return None
        inputs, outputs = (
            [own.name for own in group] for group in (controller.system.inputs, controller.system.outputs)
        )
        if (inputs[: len(self.read)], outputs) != (self.read, self.concluded):
            return None
        return {name: np.atleast_2d(getattr(controller, name)) for name in ("kr", "ka") if hasattr(controller, name)}

    def _variable(self, name: str, partition: Partition | None, knots: Mapping[str, Array]) -> Variable:
        """An input of the rules, with the sets of its partition if it has one."""
        if partition and partition.is_measured:
            return Variable(name, self.measured[name], {own.name: own.shape for own in partition.sets(knots[name])})
        names = rule_inputs(self.channels)
        kind = next((kind for kind in READ if name in names[kind]), signal_kind(name))
        reaches = np.broadcast_to(self.reach[kind], len(names[kind]))
        reach = reaches[names[kind].index(name)] if name in names[kind] else reaches.max()
        if partition is None:
            return Variable(name, (-float(rounded(reach)), float(rounded(reach))))
        reach = max(reach, _RANGE_PER_KNOT * knots[name].max())
        low, high = rounded(partition.centre + reach * np.array([-1 if partition.is_signed else 0, 1])).tolist()
        return Variable(name, (low, high), {own.name: own.shape for own in partition.sets(knots[name])})

    def controller(
        self,
        name: str,
        partitions: Sequence[Partition],
        knots: Mapping[str, Array],
        rules: Mapping[str, MatrixRule],
        feedforward: Mapping[str, Array],
    ) -> FuzzyController | MultiFuzzyController:
        """The controller of some rules on some partitions. Each rule's key names its consequents."""
        by_signal = {partition.signal: partition for partition in partitions}
        inputs = [self._variable(signal, by_signal.get(signal), knots) for signal in self.inputs(partitions)]
        unread = [0.0] * (len(inputs) - len(self.read))
        commands = rounded(np.broadcast_to(self.reach["u"], len(self.channels.inputs))).tolist()
        outputs = []
        for o, reach in enumerate([*commands, *(commands[j] for j in self.summed)]):
            rows = {term: (rule.matrix[o] + 0.0).tolist() for term, rule in rules.items()}  # Adding 0 clears a -0.
            terms = {term: linear([*row[:_OFFSET], *unread], row[_OFFSET]) for term, row in rows.items()}
            outputs.append(Variable(self.concluded[o], (-reach, reach), terms))
        sentences = [
            Rule(
                tuple(Clause(signal, own.name) for signal, own in rule.sets.items()),
                tuple(Clause(output, term) for output in self.concluded),
            )
            for term, rule in rules.items()
        ]
        system = Sugeno(inputs, outputs, sentences, name=name, outside="extend")
        measured = tuple(partition.signal for partition in partitions if partition.is_measured)
        if self.channels.is_single:
            gains = {own: gain.item() for own, gain in feedforward.items()}
            return FuzzyController(system, **gains, measured=measured, **self.setting)
        kr = np.add(feedforward.get("kr", ()), 0.0).tolist()
        return MultiFuzzyController(system, kr, measured=measured, **self.setting)


@dataclass(frozen=True, eq=False)
class RuleBase:
    """The numbers of some rules. In a search, each array has a last axis for the candidates.

    Attributes
    ----------
    knots : those of each partition, by its signal
    gains : the law of each leaf
    feedforward : (inputs, tracked outputs) for any of "kr", from the reference, and "ka", from its acceleration
    """

    tree: RuleTree
    knots: Mapping[str, Array]
    gains: Gains
    feedforward: Mapping[str, Array] = field(default_factory=dict)

    @classmethod
    def on(cls, partition: Partition, knots: Array, gains: Gains, feedforward: Mapping[str, Array]) -> Self:
        """Rules on one partition."""
        return cls(RuleTree(partition), {partition.signal: knots} if partition.levels else {}, gains, feedforward)

    @classmethod
    def of_one_rule(cls, wiring: Wiring, controller: Controller) -> Self:
        """The numbers of a controller that was made from a single rule."""
        system = controller.fuzzy_system
        feedforward = wiring.feedforward_of(controller)
        if feedforward is None or not isinstance(system, Sugeno) or system.n_rules != 1:
            raise FuzzyctlError("linear must be what tune() gives for LinearRule on this task.")
        return cls(RuleTree(), {}, Gains.stacked([wiring.gains(consequents(system, 0))]), feedforward)

    @property
    def partition(self) -> Partition:
        """That at the root."""
        return self.tree.partition

    @property
    def root_knots(self) -> Array:
        """Those of `partition`."""
        return self.knots.get(self.partition.signal, NO_KNOTS)

    def on_knots(self, partition: Partition, knots: Array) -> "RuleBase":
        """From rules on one partition, those on another: each has the blend of the laws at its peak.

        On another signal, all have the middle law.
        """
        peaks = partition.peaks(knots)
        if partition.signal != self.partition.signal:
            peaks[:] = self.partition.centre
        degrees = self.partition.degrees(self.root_knots, peaks)
        gains = Gains(*(np.tensordot(degrees, part, 1) for part in self.gains))
        return RuleBase.on(partition, knots, gains, self.feedforward)

    def rounded(self) -> "RuleBase":
        """With three significant digits in every number that the rules show."""
        knots = {}
        for partition in self.tree.partitions:
            centre = partition.centre
            own = self.knots[partition.signal]
            if centre:
                own = np.stack([rounded(centre + own[UPPER]) - centre, centre - rounded(centre - own[LOWER])])
            knots[partition.signal] = own if centre else rounded(own)
        columns = rounded(np.concatenate(self.gains, axis=2))  # A search does this at each generation, so in one go.
        ends = accumulate((part.shape[2] for part in self.gains), initial=0)
        gains = Gains(*(columns[:, :, first:last] for first, last in pairwise(ends)))
        return RuleBase(self.tree, knots, gains, {name: rounded(own) for name, own in self.feedforward.items()})

    def _summed_feedforward(self, wiring: Wiring) -> tuple[Mapping[str, Array], list[tuple[int, int, int, Array]]]:
        """The feedforward that the rules share; and further entries of their matrices, as (leaf, row, column, gain).

        In a schedule on a measured disturbance, kr follows each rule's gain, as a PID's set-point weight does. It then
        acts on dr through the running sum, so that a change of the disturbance does not move the command.
        """
        n_inputs = len(wiring.channels.inputs)
        is_schedule = self.partition.is_measured and self.partition.is_operating_point
        if not (is_schedule and "kr" in self.feedforward and len(wiring.summed) == n_inputs):
            return self.feedforward, []
        sizes = np.abs(self.gains.kp).sum(axis=(1, 2))
        entries = [
            (leaf, row, wiring.read.index(name), rounded(self.feedforward["kr"][j, i] * size / sizes[0]))
            for leaf, size in enumerate(sizes)
            for row, j in enumerate(wiring.summed, n_inputs)
            for i, name in enumerate(rule_inputs(wiring.channels)["dr"])
        ]
        return {name: gain for name, gain in self.feedforward.items() if name != "kr"}, entries

    def constants(self, wiring: Wiring, unused: Collection[str] = ()) -> dict[str, Array]:
        """For `rule_formula`, without the fields of `Gains` that are `unused`."""
        shared, entries = self._summed_feedforward(wiring)
        found = wiring.feedforward_constants(shared)
        found |= {f"G{leaf}_{row}_{column}": gain for leaf, row, column, gain in entries}
        for signal, knots in self.knots.items():
            found |= {f"KNOT{side}_{i}_{signal}": knot for side, own in enumerate(knots) for i, knot in enumerate(own)}
        for leaf, has_offset in enumerate(self.tree.has_offset):
            found |= wiring.constants(self.gains.at(leaf), leaf, unused if has_offset else [*unused, "offset"])
        return found

    def controller(self, wiring: Wiring) -> FuzzyController | MultiFuzzyController:
        """The rules as a controller, with three digits in each number."""
        shown = self.rounded()
        shared, entries = shown._summed_feedforward(wiring)
        rules = {}
        for sets, leaf, sign in self.tree.rules(shown.knots):
            matrix = wiring.matrix(shown.gains.at(leaf))
            matrix[:, _OFFSET] *= sign
            for _, row, column, gain in (entry for entry in entries if entry[0] == leaf):
                matrix[row, column] = gain
            rules[", ".join(own.name for own in sets.values()) or "always"] = MatrixRule(sets, matrix)
        return wiring.controller("distilled", self.tree.partitions, shown.knots, rules, shared)


def linear_outputs(matrix: Sequence[Sequence[Number]], inputs: Sequence[Value]) -> list[Value]:
    """What a `Wiring.matrix` concludes from the rules' inputs."""
    return [total(gain * x for gain, x in zip(row[:_OFFSET], inputs, strict=False)) + row[_OFFSET] for row in matrix]


def rule_formula(tree: RuleTree, wiring: Wiring) -> RuleFormula:
    """A tree's rules as arithmetic on `RuleBase.constants`: its leaves' matrices are blended, and then applied."""
    names = wiring.inputs(tree.partitions)

    def matrices(k: SimpleNamespace) -> list[list[list[Number]]]:
        return [wiring.symbolic_matrix(k, leaf) for leaf in range(tree.n_leaves)]

    def outputs(held: Mapping[str, int], k: SimpleNamespace, inputs: Sequence[Value]) -> list[Value]:
        """A partition whose signal is `held` stays in that branch, without its offset."""

        def join(node: RuleTree, parts: list[list[list[Number]]]) -> list[list[Number]]:
            partition = node.partition
            if partition.signal in held:
                return [[*row[:_OFFSET], 0.0] for row in parts[held[partition.signal]]]
            signal = inputs[names.index(partition.signal)]
            side = 1.0 if partition.is_region else apply("copysign", 1.0, signal - partition.centre)
            signed = [
                [[*row[:_OFFSET], row[_OFFSET] * side] for row in part] if branch.is_leaf else part
                for branch, part in zip(node.branches, parts, strict=True)
            ]
            knots = [
                [getattr(k, f"KNOT{own}_{i}_{partition.signal}") for i in range(partition.levels + 1)]
                for own in range(partition.n_sides)
            ]
            return [
                [partition.blended(knots, signal, entries) for entries in zip(*rows, strict=True)]
                for rows in zip(*signed, strict=True)
            ]

        return linear_outputs(tree.fold(matrices(k), join), inputs)

    def regimes(k: SimpleNamespace) -> list[list[list[Number]]]:
        unread = [0.0] * (len(names) - len(wiring.read))
        return [[[*row[:_OFFSET], *unread] for row in matrix] for matrix in matrices(k)]

    # A gain schedule must have the margin at each operating point, in each branch of the other partitions.
    branches = {own.signal: range(own.n_branches) for own in tree.partitions if not own.is_operating_point}
    scheduled = [partial(outputs, dict(zip(branches, held, strict=True))) for held in product(*branches.values())]
    return RuleFormula(partial(outputs, {}), regimes, scheduled)


class LocalPID(NamedTuple):
    """The PID that one rule is: Kp, and Ti and Td in seconds. What does not exist is NaN."""

    kp: float
    ti: float
    td: float


def local_pid(system: Sugeno, rule: int, dt: float) -> LocalPID:
    """For a SISO rule, u = a e + b de + c u_prev plus the sum of du. c is the pole of the derivative filter."""
    u, *du = consequents(system, rule).tolist()
    a, b, c = (u[READ.index(name)] for name in ("e", "de", "u_prev"))
    if not a or not c < 1:
        return LocalPID(np.nan, np.nan, np.nan)
    kp = a / (1 - c)
    rate = du[0][READ.index("e")] if du else 0.0
    return LocalPID(kp, kp * dt / rate if rate else np.nan, dt * (b - kp * c) / a)
