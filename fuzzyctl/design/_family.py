"""A search space in the forms that the engines take."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np

from fuzzyctl._checks import finite_array
from fuzzyctl._jit import Array, is_compiled
from fuzzyctl.design._space import Outputs, SearchSpace
from fuzzyctl.formula import Number, Program, Value, symbols
from fuzzyctl.fuzzy.symbolic import NoFormulaError
from fuzzyctl.loop import Controller, Law, Plant
from fuzzyctl.loop.batch import check_pair
from fuzzyctl.loop.channels import Channels
from fuzzyctl.loop.kernels import controller_kernel
from fuzzyctl.loop.law import FIRST_CONSTANT
from fuzzyctl.loop.parts import Constants, Tick

_BOUND = 30.0  # on the distance of each entry from its starts, so that exp() of it stays finite
_MOST_WORK = 20_000  # operations. Lanes compute every rule, and a kernel only those that fire.


@dataclass(frozen=True)
class _WithFormula(Law):
    """A law whose rules are a formula, perhaps in further constants."""

    law: Law
    outputs: Outputs
    values: Constants

    def constants(self) -> Constants:
        return self.values

    @property
    def integrates(self) -> bool:
        return self.law.integrates

    @property
    def n_measurements(self) -> int:
        return self.law.n_measurements

    @property
    def n_commands(self) -> int:
        return self.law.n_commands

    @property
    def named_channels(self) -> Channels:
        return self.law.named_channels

    def rest_command(self) -> Array:
        return self.law.rest_command()

    def static_feedforward(self, tick: Tick) -> Sequence[Number]:
        return self.law.static_feedforward(tick)

    def equations(self, tick: Tick) -> Sequence[Value]:
        tick.rules = lambda inputs: self.outputs(tick.k, inputs)
        return self.law.equations(tick)


@dataclass(frozen=True, kw_only=True)
class RepackedSpace(SearchSpace):
    """A family of laws that differ in their constants, and in the numbers of the system that their kernel consults.

    Its `rules` serve only for margins: they are each member's tangent plane at rest, in further constants.

    Parameters
    ----------
    host : a member whose kernel and memory suit any other's rules
    packed : a member's packed system, from its vector
    """

    host: Controller
    packed: Callable[[Array], Array]


def _own_rules(law: Law) -> Outputs | None:
    """The rules as the law itself writes them, if it has any and they are worth running in lanes."""
    if law.fuzzy_system is None or law.inner is None:
        return None
    inputs = symbols(len(law.fuzzy_system.inputs))
    try:
        program = Program.of(inputs, law.rule_formula(inputs))
    except (NoFormulaError, OverflowError):
        return None
    return (lambda k, rule_inputs: program(rule_inputs)) if program.work <= _MOST_WORK else None


class Family:
    """The members of a search space, in the loop of one plant.

    Attributes
    ----------
    example : a member. Like any controller in a loop, it takes the plant's limits if it has none.
    law : if the members differ only in some constants, the law that they share, with its rules as a formula if
        they have one; else None
    varying : the names of those constants
    """

    def __init__(self, space: SearchSpace, plant: Plant) -> None:
        self.space = space
        self._plant = plant
        given = np.atleast_2d(finite_array("starts", space.starts))
        self.starts = given.reshape(-1, given.shape[-1])
        self.groups = given if given.ndim == 3 else None
        self._lowest = self.starts.min(axis=0) - _BOUND
        self._highest = self.starts.max(axis=0) + _BOUND
        self.example = space.build(self.starts[0]).placed(plant)
        check_pair(plant, self.example)
        self.law: Law | None = None
        self.varying: list[str] = []
        if space.constants and self.example.as_law:
            first = space.constants(self.starts[:1])
            self.varying = [name for name, value in first.items() if np.ndim(value)]
            self.law = self.example.as_law
            if isinstance(space, RepackedSpace):
                self.law = space.host.placed(plant).as_law
            elif outputs := space.rules.outputs if space.rules else _own_rules(self.law):
                own = {name: np.ravel(value)[0] for name, value in first.items() if name not in ("LOW", "HIGH")}
                placing = {field.name: getattr(self.example, field.name) for field in fields(Controller)}
                values = {**self.law.constants(), **own}
                self.law = _WithFormula(self.law, outputs, values, **placing)

    def bounded(self, vectors: Array) -> Array:
        return np.clip(vectors, self._lowest, self._highest)

    def build(self, vector: Array) -> Controller:
        return self.space.build(self.bounded(vector)).placed(self._plant)

    @cached_property
    def is_compiled(self) -> bool:
        """Whether a member is all in its kernel's parameters. One in plain Python lives in its object."""
        return bool(is_compiled(controller_kernel(self.law or self.example)))

    @cached_property
    def shares_kernel(self) -> bool:
        """Whether one compiled loop can run every member. Systems that are built apart differ in kernel and size."""
        return self.is_compiled and bool(self.law or self.space.pack or not self.example.fuzzy_system)

    def symbols(self) -> tuple[dict[str, Number], list[Value]]:
        """The law's constants, with symbols for those that vary; and those symbols."""
        assert self.law is not None
        varying = symbols(len(self.varying))
        fixed = {name: float(value) for name, value in self.law.constants().items()}
        return {**fixed, **dict(zip(self.varying, varying, strict=True))}, varying

    def constants(self, vectors: Array) -> Array:
        """The constants that vary: (candidates, constants)."""
        assert self.space.constants is not None
        found = self.space.constants(self.bounded(vectors))
        return np.column_stack([found[name] for name in self.varying])

    def parameters(self, vectors: Array, constants: Array | None = None) -> Array:
        """The kernel's parameters for each candidate, where they share a law. Their `constants` may be given."""
        assert self.law is not None
        names = list(self.law.constants())
        rows = np.tile(self.law.parameters(), (len(vectors), 1))
        constants = self.constants(vectors) if constants is None else constants
        own = [i for i, name in enumerate(self.varying) if name in names]
        rows[:, [FIRST_CONSTANT + names.index(self.varying[i]) for i in own]] = constants[:, own]
        if not isinstance(self.space, RepackedSpace):
            return rows
        systems = [*map(self.space.packed, self.bounded(vectors))]
        padded = np.zeros((len(vectors), max(map(len, systems))))
        for row, system in zip(padded, systems, strict=True):
            row[: system.size] = system
        return np.hstack([rows[:, : FIRST_CONSTANT + len(names)], padded])


class Candidates:
    """Some members of a family. Each form is computed when an engine first asks for it."""

    def __init__(self, family: Family, vectors: Array) -> None:
        self.family = family
        self.vectors = vectors

    @cached_property
    def constants(self) -> Array:
        return self.family.constants(self.vectors)

    @cached_property
    def parameters(self) -> Array:
        if self.family.law:
            return self.family.parameters(self.vectors, self.constants)
        if pack := self.family.space.pack:
            return np.array([*map(pack, self.family.bounded(self.vectors))], dtype=np.float64)
        return np.array([law.parameters() for law in self.controllers], dtype=np.float64)

    @cached_property
    def controllers(self) -> list[Controller]:
        return [self.family.build(vector) for vector in self.vectors]
