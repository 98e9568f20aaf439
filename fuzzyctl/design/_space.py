"""Families of controllers for the tuner to search."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from types import SimpleNamespace
from typing import NamedTuple, Protocol, Self

import numpy as np
from numpy.typing import ArrayLike

from fuzzyctl._jit import Array
from fuzzyctl.design._parameters import Linear, Log, Parameter, Parameters, Signed
from fuzzyctl.formula import Number, Value
from fuzzyctl.loop import Controller, FuzzyController
from fuzzyctl.loop.parts import Constants, unchecked
from fuzzyctl.task import Kind, Scales

_SPEED_UNIT = 0.3  # of the feedforward that the plant was seen to take
_ACCELERATION_UNIT = 0.2

Outputs = Callable[[SimpleNamespace, Sequence[Value]], Sequence[Value]]


class RuleFormula(NamedTuple):
    """A family's rules as arithmetic on its constants, in place of the system that each member would have.

    Attributes
    ----------
    outputs : from the constants and the rules' inputs
    regimes : the linear laws that the rules follow in one place or another, each as a row of gains for each output.
        The search holds all of them to the margin. By default it is the one that they follow at rest.
    scheduled : in a family that is scheduled on the operating point, such laws as functions like `outputs`, if
        there is more than one
    """

    outputs: Outputs
    regimes: Callable[[SimpleNamespace], Sequence[Sequence[Sequence[Number]]]] | None = None
    scheduled: Sequence[Outputs] = ()


@dataclass(frozen=True)
class SearchSpace:
    """A family of controllers, indexed by a vector in which a change of 1 is large for every entry.

    `SearchSpace.over` makes one from named parameters.

    Parameters
    ----------
    starts : one or more vectors to begin from, as rows; or groups of rows, of which the best in each is taken
    build : makes the controller for a vector. All must share one kernel and one size of state.
    pack : optionally, a faster way to `build(vector).parameters()`
    spread : the size of the first random changes, for all entries or for each
    restraint : the search adds this share of the cost for each unit of mean squared entry, so that entries
        which hardly matter stay near 0
    constants : for a family of `Law`s, their constants for rows of vectors, all at once. With it the search
        runs in vector lanes.
    rules : needed only if the members' rules differ. By default they are the first member's `rule_formula`.
    scheduled : whether the members' gains depend on the output at which the loop rests
    """

    starts: ArrayLike
    build: Callable[[Array], Controller]
    pack: Callable[[Array], Array] | None = None
    spread: float | Array = 0.5
    restraint: float = 0.0
    constants: Callable[[Array], Constants] | None = None
    rules: RuleFormula | None = None
    scheduled: bool = False

    @classmethod
    def over(
        cls,
        template: Controller,
        parameters: Parameters,
        fields: Callable[[SimpleNamespace], Mapping[str, object]],
        starts: Iterable[Mapping[str, ArrayLike]],
    ) -> Self:
        """Copies of a controller in which some `fields` follow from the parameters, by numpy's arithmetic."""

        def build(vector: Array) -> Controller:
            values = fields(parameters.values(vector)).items()
            return template.replace(**{name: np.asarray(value).tolist() for name, value in values})

        def constants(vectors: Array) -> Constants:
            assert template.as_law
            return unchecked(template.as_law, **fields(parameters.values(vectors))).constants()

        vectors = [parameters.vector(start) for start in starts]
        return cls(vectors, build, constants=constants if template.as_law else None)


class Tunable(Protocol):
    """A controller's class that says how to search it."""

    def search_space(self, scales: Scales) -> SearchSpace:
        """What to tune for a problem of these scales, and where to start."""


def gain_space(law: FuzzyController, scales: Scales) -> SearchSpace:
    """A fuzzy controller's input and output gains, with its rules as they are.

    The PID in parallel is tuned too where the rules schedule it, and its ki where the task needs an integral that the
    rules lack. `way` turns the outputs round, since a rule table can be written either way.
    """
    schedules = bool({"kp", "ki", "kd"} & set(law.roles))
    parallel = ["kp", "ki", "kd"] if schedules else []
    if not schedules and scales.needs_integral and "du" not in law.roles and "ie" not in law.signals:
        parallel = ["ki"]
    parameters = Parameters(
        way=Linear(1.0),
        inputs=Log(size=len(law.signals)),
        outputs=Log(size=len(law.roles)),
        **{name: Log() for name in parallel},
    )

    def fields(p: SimpleNamespace) -> dict[str, object]:
        inputs = zip(law.signals, law.gains, p.inputs, strict=True)
        outputs = zip(law.output_gains, p.outputs, strict=True)
        return {
            "gains": [given if name in ("r", "y") else np.copysign(size, given) for name, given, size in inputs],
            "output_gains": [np.copysign(size, given) * np.where(p.way < 0, -1, 1) for given, size in outputs],
            **{name: scales.sign * getattr(p, name) for name in parallel},
        }

    def start(kp: float, td: float, ti: float, e: float) -> dict[str, ArrayLike]:
        """Gains that fill the ranges of the variables at an error of `e`, and act like this PID."""
        sizes = {"e": e, "dr": e, "de": e * scales.dt / td, "de_dt": e / td, "ie": e * ti, "u_prev": scales.command}
        effects = {"u": kp * e, "du": kp * e * scales.dt / ti, "kp": kp, "ki": kp / ti, "kd": kp * td}
        inputs, outputs = (
            np.abs([v.range for v in group]).max(axis=1) for group in (law.system.inputs, law.system.outputs)
        )
        return {
            "inputs": inputs / [sizes.get(name, 1.0) for name in law.signals],
            "outputs": (0.3 if schedules else 1.0) * np.array([effects[role] for role in law.roles]) / outputs,
            **{name: effects[name] for name in parallel},
        }

    guesses = [
        start(0.3 * gain, td * time, ti * time, e)
        for time, gain in scales.horizons
        for td, ti, e in ((0.2, 2.0, scales.steps[1]), (1.0, 10.0, scales.command / (0.3 * gain)))
    ]
    own = {name: abs(getattr(law, name)) or guesses[0][name] for name in parallel}
    own |= {"way": 3.0, "inputs": np.abs(law.gains) + 1e-12, "outputs": np.abs(law.output_gains) + 1e-12}
    starts = [own, *({**guess, "way": way} for guess in guesses for way in (3.0, -3.0))]
    return SearchSpace.over(law.replace(**scales.setting()), parameters, fields, starts)


def move_parameters(scales: Scales) -> dict[str, Parameter]:
    """For a task with moves, the gains "kv" and "ka" on the reference's speed and acceleration, without their sign."""
    if Kind.MOVE not in scales.kinds:
        return {}
    speed, acceleration = scales.feedforward
    return {"kv": Signed(_SPEED_UNIT * speed), "ka": Linear(_ACCELERATION_UNIT * acceleration)}


def move_starts(scales: Scales) -> dict[str, float]:
    """Where `move_parameters` start."""
    return {"kv": 0.0, "ka": scales.feedforward[1]}


def move_fields(scales: Scales, p: SimpleNamespace) -> dict[str, float | Array]:
    """A law's fields for `move_parameters`. Without steps or a profile, its derivative acts on the whole error."""
    if Kind.MOVE not in scales.kinds:
        return {}
    fields = {"kv": scales.sign * p.kv, "ka": scales.sign * p.ka}
    return fields if Kind.STEP in scales.kinds or scales.quantum > 0 else {**fields, "c": 1.0}
