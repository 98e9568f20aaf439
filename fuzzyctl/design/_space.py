"""Families of controllers for the tuner to search."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from types import SimpleNamespace
from typing import NamedTuple, Protocol, Self

import numpy as np
from numpy.typing import ArrayLike

from fuzzyctl import plugins
from fuzzyctl._jit import Array
from fuzzyctl.design._parameters import Linear, Log, Parameter, Parameters, Signed
from fuzzyctl.formula import Number, Value
from fuzzyctl.fuzzy import Variable
from fuzzyctl.loop import Controller, FuzzyController
from fuzzyctl.loop.fuzzy_controller import PID_GAINS
from fuzzyctl.loop.parts import Constants, unchecked
from fuzzyctl.task import Kind, Scales

_SPEED_UNIT = 0.3  # of the feedforward that the plant was seen to take
_ACCELERATION_UNIT = 0.2
_USUAL_SWING = 0.3  # of a gain that rules schedule
_LEAST_SWING = 1e-4  # This leaves the plain PID, and an output gain still has its sign.
_LEAST_FILL = 1e-3  # of an input's range. Rules are linear in so little, so a smaller gain only reads worse.
_LEAST_FILTER_SHARE = 0.01  # of the derivative time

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
    nested : a simpler family within this one, whose vector is the first entries of this one's. With the other entries
        of the last start, its members are this one's. `tune` searches it first, and goes on from its winner.
    """

    starts: ArrayLike
    build: Callable[[Array], Controller]
    pack: Callable[[Array], Array] | None = None
    spread: float | Array = 0.5
    restraint: float = 0.0
    constants: Callable[[Array], Constants] | None = None
    rules: RuleFormula | None = None
    scheduled: bool = False
    nested: "SearchSpace | None" = None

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

    Where the rules schedule a PID, that is tuned too, with all of `PID`'s freedoms. Other rules get a ki if the task
    needs an integral that they lack.

    Returns
    -------
    SearchSpace
        Its members are of the law's own class.
    """
    law = law.replace(**scales.setting())
    return _scheduler_space(law, scales) if law.schedules_pid else _command_space(law, scales)


def _extents(variables: Sequence[Variable]) -> Array:
    return np.abs([variable.range for variable in variables]).max(axis=1)


def _filling_gains(law: FuzzyController, scales: Scales, e: float, td: float, ti: float) -> Array:
    """Input gains that fill the ranges of the variables at an error `e` that changes in `td` and lasts for `ti`."""
    sizes = {"e": e, "dr": e, "de": e * scales.dt / td, "de_dt": e / td, "ie": e * ti, "u_prev": scales.command}
    return _extents(law.system.inputs) / [sizes.get(name, 1.0) for name in law.signals]


def _input_gains(law: FuzzyController, sizes: Array, fixed: Collection[str]) -> list[float | Array]:
    inputs = zip(law.signals, law.gains, sizes, strict=True)
    return [given if name in fixed else np.copysign(size, given) for name, given, size in inputs]


def _has_term(law: FuzzyController, name: str) -> bool:
    """Whether the PID in parallel has a kp, ki or kd, of its own or from the rules."""
    return bool(getattr(law, name)) or any(
        gain for role, gain in zip(law.roles, law.output_gains, strict=True) if role == name
    )


def _command_space(law: FuzzyController, scales: Scales) -> SearchSpace:
    """For rules that give the command or its change. `way` turns those round: a table can be written either way."""
    schedules = not set(PID_GAINS).isdisjoint(law.roles)
    parallel = [name for name in PID_GAINS if schedules and _has_term(law, name)]
    if scales.needs_integral and "ki" not in parallel and "du" not in law.roles and "ie" not in law.signals:
        parallel.append("ki")
    parameters = Parameters(
        way=Linear(1.0),
        inputs=Log(size=len(law.signals)),
        outputs=Log(size=len(law.roles)),
        **{name: Log() for name in parallel},
    )

    def fields(p: SimpleNamespace) -> dict[str, object]:
        way = np.where(p.way < 0, -1, 1)
        outputs = zip(law.roles, law.output_gains, p.outputs, strict=True)
        inputs = np.maximum(p.inputs.T, least_inputs).T
        return {
            "gains": _input_gains(law, inputs, ("r", "y")),
            "output_gains": [
                np.copysign(size, given) * (1 if role in PID_GAINS else way) for role, given, size in outputs
            ],
            **{name: scales.sign * getattr(p, name) for name in parallel},
        }

    def start(kp: float, td: float, ti: float, e: float) -> dict[str, ArrayLike]:
        """Gains that fill the ranges of the variables at an error of `e`, and act like this PID."""
        effects = {"u": kp * e, "du": kp * e * scales.dt / ti, "kp": kp, "ki": kp / ti, "kd": kp * td}
        outputs = np.array([effects[role] for role in law.roles]) / _extents(law.system.outputs)
        return {
            "inputs": _filling_gains(law, scales, e, td, ti),
            "outputs": (_USUAL_SWING if schedules else 1.0) * outputs,
            **{name: effects[name] for name in parallel},
        }

    guesses = [
        start(0.3 * gain, td * time, ti * time, e)
        for time, gain in scales.horizons
        for td, ti, e in ((0.2, 2.0, scales.steps[1]), (1.0, 10.0, scales.command / (0.3 * gain)))
    ]
    own = {name: abs(getattr(law, name)) or guesses[0][name] for name in parallel}
    own |= {"way": 3.0, "inputs": np.abs(law.gains) + 1e-12, "outputs": np.abs(law.output_gains) + 1e-12}
    least_filling = np.array([guess["inputs"] for guess in guesses]).min(axis=0)
    least_inputs = np.minimum(own["inputs"], _LEAST_FILL * least_filling)
    starts = [own, *({**guess, "way": way} for guess in guesses for way in (3.0, -3.0))]
    return SearchSpace.over(law, parameters, fields, starts)


def _outputs_at_rest(law: FuzzyController) -> Array:
    """Of the system, at the operating point. A measured disturbance is taken in the middle of its variable's range."""
    inputs = [
        np.mean(variable.range) if name in law.measured else gain * law.origin * (name in ("r", "y"))
        for name, gain, variable in zip(law.signals, law.gains, law.system.inputs, strict=True)
    ]
    fired = np.ravel(law.system.where_fired(np.array([inputs])))
    return np.where(np.isnan(fired), [law.system.fallback(output) for output in law.system.outputs], fired)


def _scheduler_space(law: FuzzyController, scales: Scales) -> SearchSpace:
    """The PID that holds at rest, in `PID`'s own parameters; the input gains; and a swing for each output.

    A swing is the largest share by which the rules can change a gain from its value at rest. It is at most 1, so no
    gain passes through 0, and the margin at rest does not depend on it. Output gains keep their signs, unless the
    whole controller acts the wrong way for the plant and is turned round.
    """
    roles = np.array(law.roles)
    resting = _outputs_at_rest(law)
    ranges = np.array([output.range for output in law.system.outputs])
    reach = np.maximum(np.abs(ranges - resting[:, None]).max(axis=1), np.abs(resting))
    reach *= [law.roles.count(role) for role in law.roles]  # Outputs of one role share its swing.
    given = {name: getattr(law, name) + (law.output_gains * resting)[roles == name].sum() for name in PID_GAINS}
    is_turned = (law.kp or given["kp"] or law.output_gains[0]) * scales.sign < 0
    signs = np.sign(law.output_gains) * (-1 if is_turned else 1)

    scales = replace(scales, needs_integral=scales.needs_integral or _has_term(law, "ki"))
    derivative = _has_term(law, "kd")
    pid = plugins.find("controllers", "PID").search_space(scales, derivative=derivative)
    parameters = Parameters(
        **pid_parameters(scales, derivative=derivative),
        inputs=Log(size=len(law.signals)),
        swings=Linear(_USUAL_SWING, _LEAST_SWING, 1.0, size=len(law.roles)),
    )

    def fields(p: SimpleNamespace) -> dict[str, object]:
        at_rest = {"ki": 0.0, "kd": 0.0, "b": 1.0, "c": 0.0, "kv": 0.0, "ka": 0.0} | pid_fields(scales, p)
        found = dict(at_rest)
        output_gains = []
        for i, role in enumerate(law.roles):
            output_gains.append(signs[i] * p.swings[i] * abs(at_rest[role]) / reach[i])
            found[role] = found[role] - output_gains[i] * resting[i]
        found["kr"] = at_rest["kp"] * (found.pop("b") - 1)
        gains = _input_gains(law, p.inputs, ("r", "y", *law.measured))
        return {**found, "gains": gains, "output_gains": output_gains}

    plain = pid_starts(scales)
    own = plain[0] | {"c": law.c, "kv": scales.sign * law.kv, "ka": scales.sign * law.ka, "swings": _USUAL_SWING}
    own["inputs"] = np.abs(law.gains)
    if all(given[name] for name in PID_GAINS if name == "kp" or _has_term(law, name)):
        sizes = {name: abs(gain) or 1.0 for name, gain in given.items()}
        td = sizes["kd"] / sizes["kp"]
        own |= {"gain": sizes["kp"], "ti": sizes["kp"] / sizes["ki"], "td": td, "b": 1 + law.kr / given["kp"]}
        own["filter_share"] = max(law.tf / td, _LEAST_FILTER_SHARE)
        own["swings"] = np.abs(law.output_gains) * reach / [sizes[role] for role in law.roles]
    time = scales.quick[0]
    smallest, largest = scales.steps
    schedules: list[dict[str, ArrayLike]] = [
        {"inputs": _filling_gains(law, scales, e, td * time, time), "swings": swing}
        for e, td, swing in (
            (smallest, 1.0, _USUAL_SWING),
            (largest, 1.0, _USUAL_SWING),
            (largest, 10.0, _USUAL_SWING),
            (largest, 1.0, _LEAST_SWING),
        )
    ]
    space = SearchSpace.over(law, parameters, fields, [own, *(start | each for start in plain for each in schedules)])
    return replace(space, nested=pid)


def weighs_reference(scales: Scales) -> bool:
    """Whether the set-point weights are worth tuning."""
    return Kind.STEP in scales.kinds or scales.quantum > 0


def pid_parameters(scales: Scales, *, derivative: bool = True) -> dict[str, Parameter]:
    """A PID's gain; with a `derivative`, its time and filter; and what the task needs of ti, b, c, kv and ka."""
    declared: dict[str, Parameter] = {"gain": Log()}
    if derivative:
        declared |= {"td": Log(), "filter_share": Log()}
    declared |= move_parameters(scales)
    if scales.needs_integral:
        declared["ti"] = Log()
    if weighs_reference(scales) and derivative:
        declared["c"] = Linear(0.5, 0, 1)
    if weighs_reference(scales) and scales.needs_integral:
        declared["b"] = Linear(0.5, 0, 1)
    return declared


def pid_starts(scales: Scales, **others: float) -> list[dict[str, ArrayLike]]:
    """Where `pid_parameters` start: for each time in which a loop might answer, some ratios of ti and td to it."""
    plain = {"filter_share": 0.1, "b": 1, "c": 0, **move_starts(scales), **others}
    return [
        {"gain": 0.3 * gain, "ti": ti * time, "td": td * time, **plain}
        for time, gain in scales.horizons
        for ti, td in ((2.0, 0.2), (10.0, 1.0), (3.0, 1.0))
    ]


def pid_fields(scales: Scales, p: SimpleNamespace) -> dict[str, float | Array]:
    """The fields of a `PID` for `pid_parameters`."""
    kp = scales.sign * p.gain
    found = {"kp": kp, **move_fields(scales, p), **{name: getattr(p, name) for name in "bc" if hasattr(p, name)}}
    if hasattr(p, "td"):
        found |= {"kd": kp * p.td, "tf": p.filter_share * p.td}
    if hasattr(p, "ti"):
        found["ki"] = kp / p.ti
    return found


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
    return fields if weighs_reference(scales) else {**fields, "c": 1.0}
