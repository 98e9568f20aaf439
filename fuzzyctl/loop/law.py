"""Controllers that are written once, as equations. Their kernel, linearisation and C all follow from those."""

import math
from collections.abc import Callable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass
from functools import cache, cached_property
from typing import ClassVar, NamedTuple, Self, TypeVar

import numpy as np

from fuzzyctl._jit import Array, are_finite, compiled, inlined, is_compilable
from fuzzyctl._views import part
from fuzzyctl.formula import Memory, Number, Program, Value, apply, symbols, where
from fuzzyctl.formula.program import translated
from fuzzyctl.formula.routine import Routine, call
from fuzzyctl.fuzzy import FuzzySystem, FuzzyTree
from fuzzyctl.fuzzy.inference import Inference, infer_tree, midpoint
from fuzzyctl.fuzzy.symbolic import NoFormulaError, outputs
from fuzzyctl.loop._drift import Drift, drift_of
from fuzzyctl.loop._tracking import realign, track
from fuzzyctl.loop.contracts import Controller, limit_rows
from fuzzyctl.loop.kernels import Kernel, last_to_define
from fuzzyctl.loop.status import BAD_COMMAND, NO_RULE
from fuzzyctl.loop.tick import (
    CARRY_ON,
    FOLLOW,
    FORCED,
    GIVEN,
    MISSED,
    MODE,
    RESET,
    RUN,
    START,
    STARTED,
    TAKE_OVER,
    Handover,
    Range,
    Tick,
    operate,
    state_names,
    with_handover,
)

T = TypeVar("T")
Constants = Mapping[str, float | Array]
Adjustment = Callable[[str, float], Number]  #: from the name of a gain and its value, what stands in for it

# A law's kernel parameters: two addresses and four sizes, then its constants, then those of its inner kernel.
_ASK, _FINISH, _N_CONSTANTS, _N_STATES, _N_RULE_INPUTS, _N_RULE_OUTPUTS, FIRST_CONSTANT = range(7)
# Its routines take the constants, the state, the signals, and room for their results.
_STATE = 1
_RESULTS = 3
_WHILE_RUNNING = {MODE: float(RUN), MISSED: 0.0, STARTED: 1.0}  # its states, but at a hand-over or after a bad sample


class Inner(NamedTuple):
    """A kernel that a law consults for what equations cannot say: any fuzzy system, or someone else's controller."""

    kernel: Kernel
    parameters: Array
    state: Array
    work_size: int
    n_rule_outputs: int


class Written(NamedTuple):
    """A law's equations on symbols. `rule_inputs` go to the inner kernel, which gives the `rule_outputs`."""

    states: list[Value]
    following: list[Value]
    signals: list[Value]
    rule_inputs: list[Value]
    rule_outputs: list[Value]
    commands: list[Value]

    @property
    def results(self) -> list[Value]:
        return [*self.rule_inputs, *self.commands, *self.following]

    def rewritten(self, rule: Callable[[Value, Sequence[Value]], Value]) -> Self:
        """With what `rule` makes of each value, given what it made of the operands."""
        new = translated(self.results, rule)
        groups = ("rule_inputs", "commands", "following")
        return self._replace(**{group: [new[value] for value in getattr(self, group)] for group in groups})


class _Routines(NamedTuple):
    ask: Routine
    finish: Routine
    states: tuple[str, ...]
    n_rule_inputs: int
    n_rule_outputs: int


@inlined
def _outcome(p: Array, x: Array, seen: Array, u: Array) -> int:
    call(p[_FINISH], part(p, FIRST_CONSTANT, p.size), x, seen, u)
    return 0 if are_finite(u) else BAD_COMMAND


@compiled
def _alone(p: Array, x: Array, ry: Array, u: Array) -> int:
    return _outcome(p, x, ry, u)


@inlined
def _around(consulted: Kernel, p: Array, x: Array, ry: Array, u: Array) -> int:
    """The kernel of a law that consults another. The end of `x` takes the signals, and what goes to and from that.

    Around a kernel in plain Python it runs as that too, so it must call nothing that only compiled code can.
    """
    first_output = x.size - int(p[_N_RULE_OUTPUTS])
    first_input = first_output - int(p[_N_RULE_INPUTS])
    first_signal = first_input - ry.size
    seen = part(x, first_signal, x.size)
    call(p[_ASK], part(p, FIRST_CONSTANT, p.size), x, ry, seen)
    status = consulted(
        part(p, FIRST_CONSTANT + int(p[_N_CONSTANTS]), p.size),
        part(x, int(p[_N_STATES]), first_signal),
        part(x, first_input, first_output),
        part(x, first_output, x.size),
    )
    if status & BAD_COMMAND:
        return status
    return status | _outcome(p, x, seen, u)


def _kernel_around(consulted: Kernel) -> Kernel:
    def kernel(p: Array, x: Array, ry: Array, u: Array) -> int:
        return _around(consulted, p, x, ry, u)

    return kernel


@cache
def _compiled_around(consulted: Kernel) -> Kernel:
    return compiled(_kernel_around(consulted))


@cache
def _rules(inference: Inference) -> Kernel:
    @inlined
    def rules(p: Array, work: Array, inputs: Array, outputs: Array) -> int:
        if not are_finite(inputs):
            return BAD_COMMAND
        inference(p, inputs, outputs, work)
        status = 0
        for o in range(outputs.size):
            if math.isnan(outputs[o]):
                outputs[o] = midpoint(p, o)
                status = NO_RULE
        return status

    return rules


@cache
def _chained_rules(inference: Inference) -> Kernel:
    @inlined
    def chained_rules(p: Array, work: Array, inputs: Array, outputs: Array) -> int:
        if not are_finite(inputs):
            return BAD_COMMAND
        return NO_RULE if infer_tree(inference, p, inputs, outputs, work) else 0

    return chained_rules


def as_inner(system: FuzzySystem) -> Inner:
    """A fuzzy system, for a law to consult."""
    kernel = (_chained_rules if isinstance(system, FuzzyTree) else _rules)(system.inference)
    return Inner(kernel, system.packed, np.zeros(0), system.work_size, len(system.outputs))


@dataclass(frozen=True, kw_only=True)
class Law(Controller):
    """A controller that is given by `constants()` and `equations(tick)`. It needs no kernel and no C of its own.

    Bumpless transfer, rate limits and an output that wraps are added around the equations. If a command is not finite,
    the state is kept.

    Examples
    --------
    >>> @dataclass(frozen=True)
    ... class Proportional(Law):
    ...     kp: float
    ...
    ...     def constants(self):
    ...         return {"KP": self.kp}
    ...
    ...     def equations(self, tick):
    ...         return [tick.k.KP * (tick.r[0] - tick.y[0])]
    >>> Proportional(2.0, dt=0.1).start().step(r=1.0, y=0.25)
    1.5
    """

    #: The fields that exported code lets its user change while it runs. Each is a number, or a tuple of them.
    adjustable: ClassVar[tuple[str, ...]] = ()

    def __getstate__(self) -> dict[str, object]:
        """The fields alone, without the kernels that were made from them."""
        return {
            name: value
            for name, value in vars(self).items()
            if name not in ("inner", "feedback_part", "_drift", "_routines")
        }

    def constants(self) -> Constants:
        """The numbers that the equations read, by name in capitals. These are the limits of the first command.

        Compute them with numpy's arithmetic: a search sets the fields to arrays, with a value for each candidate.
        """
        low, high = limit_rows(self.limits, self.n_commands)[0].tolist()
        return {"LOW": low, "HIGH": high}

    def equations(self, tick: Tick) -> Sequence[Value]:
        """The commands, before the limits, from `tick.r`, `tick.y`, `tick.w`, `tick.k` and what `tick.recall` gives."""
        raise NotImplementedError

    def static_feedforward(self, tick: Tick) -> Sequence[Number]:
        """What the measured disturbances add to each command at rest."""
        return [0.0] * self.n_commands

    @property
    def inner(self) -> Inner | None:
        """What `tick.consult` runs."""
        return None

    @property
    def as_law(self) -> "Law | None":
        return self if last_to_define(self, "kernel", "step")[0] is Law else None

    @property
    def has_equations(self) -> bool:
        if self.inner is None or self.fuzzy_system is None:
            return self.as_law is not None and self.inner is None
        rules = as_inner(self.fuzzy_system)
        is_inference = self.as_law is not None and self.inner.kernel is rules.kernel
        return is_inference and np.array_equal(self.inner.parameters, rules.parameters, equal_nan=True)

    def rule_formula(self, rule_inputs: Sequence[Value]) -> list[Value]:
        """What `tick.consult` gives, as a formula. It raises `NoFormulaError` if only a kernel can say that."""
        if not self.has_equations:
            raise NoFormulaError("a controller that is not written as a Law")
        return outputs(self.fuzzy_system, rule_inputs) if self.fuzzy_system and self.inner else []

    @property
    def integrates(self) -> bool:
        """Whether the law has an integral, and so can rest at any command. It then starts without a bump anywhere."""
        return False

    @property
    def starts_anywhere(self) -> bool:
        return self.as_law is not None and self.integrates

    def adjusted(self, change: Adjustment) -> Self:
        """An unchecked copy, with what `change` gives for each adjustable number."""
        fields: dict[str, object] = {}
        for name in self.adjustable:
            if isinstance(own := getattr(self, name), tuple):
                fields[name] = tuple(change(f"{name}{place}", value) for place, value in enumerate(own, 1))
            else:
                fields[name] = change(name, own)
        return unchecked(self, **fields)

    @cached_property
    def _drift(self) -> Drift:
        return drift_of(self)

    def written(self, constants: Mapping[str, Number], limits: Sequence[Range] = ()) -> Written:
        """A whole sample, with its hand-over. `limits` replace the law's own."""
        memory = Memory()
        r = symbols(len(self.named_channels.tracked))
        y = symbols(self.n_measurements)
        w = dict(zip(self.measured, symbols(len(self.measured)), strict=True))
        signals = [*r, *y, *w.values()]
        rule_inputs: list[Value] = []
        rule_outputs = symbols(self.inner.n_rule_outputs if self.inner else 0)

        def rules(values: Sequence[Value]) -> list[Value]:
            rule_inputs[:] = values  # Those of the sample itself come last, after the ones at rest.
            return rule_outputs

        tick = Tick(constants, memory, r, y, w, rules)
        mode = tick.recall(MODE)
        missed = tick.recall(MISSED)
        given = [tick.recall(name) for name in state_names(self, GIVEN)]
        forced = [tick.recall(name) for name in state_names(self, FORCED)]
        if self.measured:
            pairs = zip(given, self.static_feedforward(tick), strict=True)
            given = [where(mode < RUN, bias + added, bias) for bias, added in pairs]
            mode = abs(mode)
        handover = Handover(mode, given, apply("equal", mode, FOLLOW), missed, forced)
        tick.keep(MODE, RUN)
        tick.keep(MISSED, 0.0)
        commands = operate(self, self.equations, tick, handover, limits, self._drift.shifts)
        track(self, self._drift, tick, handover)
        results = realign(self._drift, tick, missed, signals, rule_outputs, [*rule_inputs, *commands])
        commands = results[len(rule_inputs) :]
        rule_inputs = results[: len(rule_inputs)]
        states = memory.used_by([*rule_inputs, *commands])
        following = [memory.following[state] for state in states]
        return Written(states, following, signals, rule_inputs, rule_outputs, commands)

    @cached_property
    def _routines(self) -> _Routines:
        values = self.constants()
        constants = symbols(len(values))
        law = self.written(dict(zip(values, constants, strict=True)))
        finite = abs(law.commands[0]) < np.inf
        for command in law.commands[1:]:
            finite &= abs(command) < np.inf
        results = {(_RESULTS, i): command for i, command in enumerate(law.commands)}
        # The candidates of a search share their states, so each has a manual reset, whether it has an integral or not.
        resets = state_names(self, RESET)
        by_name = {state.name: state for state in (*symbols(resets), *law.states)}
        states = list(by_name.values())
        following = dict(zip(law.states, law.following, strict=True))
        results |= {(_STATE, i): where(finite, following.get(state, state), state) for i, state in enumerate(states)}
        passed_on = {(_RESULTS, i): value for i, value in enumerate([*law.signals, *law.rule_inputs])}
        seen = [*law.signals, *symbols(len(law.rule_inputs)), *law.rule_outputs]
        usual = {symbol: 0.0 for symbol, value in zip(constants, values.values(), strict=True) if not np.any(value)}
        usual |= {state: _WHILE_RUNNING[state.name] for state in states if state.name in _WHILE_RUNNING}
        return _Routines(
            Routine.of([constants, states, law.signals], passed_on, usual),
            Routine.of([constants, states, seen], results, usual),
            tuple(by_name),
            len(law.rule_inputs),
            len(law.rule_outputs),
        )

    def in_loop(self, memory: Memory, starts: Mapping[str, Number], signals: Sequence[Value]) -> list[Value]:
        """The kernel's commands as formulas of r, y and w, with its states in `memory` and its `rule_formula`."""
        law = self.written({name: float(value) for name, value in self.constants().items()})
        states = [memory.state(state.name, starts[state.name]) for state in law.states]
        inputs = [*law.states, *law.signals]
        given = [*states, *signals]
        rule_outputs = self.rule_formula(Program.of(inputs, law.rule_inputs)(given))
        results = Program.of([*inputs, *law.rule_outputs], [*law.following, *law.commands])([*given, *rule_outputs])
        for state, value in zip(states, results, strict=False):
            memory.keep(state, value)
        return results[len(states) :]

    @property
    def n_states(self) -> int:
        return len(self._routines.states) + (self.inner.state.size if self.inner else 0)

    @property
    def work_size(self) -> int:
        return len(self._routines.ask.writes) + self.inner.n_rule_outputs + self.inner.work_size if self.inner else 0

    def initial_state(self) -> Array:
        state = np.append(np.zeros(len(self._routines.states)), self.inner.state if self.inner else [])
        first = START if self.measured else TAKE_OVER
        return with_handover(self, state, first if self.integrates else RUN, self.rest_command())

    @property
    def starts(self) -> dict[str, float]:
        """The initial state, by name."""
        return dict(zip(self._routines.states, self.initial_state().tolist(), strict=False))

    @property
    def state_places(self) -> dict[str, int]:
        return {name: place for place, name in enumerate(self._routines.states)}

    @property
    def _can_track(self) -> bool:
        return self.as_law is not None and not (self.inner and self.fuzzy_system is None)

    def taking_over(self, commands: Array) -> Array:
        if not self._can_track:
            return super().taking_over(commands)
        return with_handover(self, self.initial_state(), TAKE_OVER, commands)

    def following(self, state: Array, commands: Array) -> Array:
        if not self._can_track:
            return super().following(state, commands)
        return with_handover(self, state, FOLLOW, commands)

    def carrying_on(self, other: Controller, state: Array, commands: Array) -> Array:
        previous = other.as_law
        if self.as_law is None or previous is None:
            return super().carrying_on(other, state, commands)
        known = dict(zip(previous._routines.states, state, strict=False))
        own = self.initial_state()
        if not known.keys() >= set(self._routines.states):  # Another kind of law starts afresh.
            known = {}
        own[: len(self._routines.states)] = [known.get(name, 0.0) for name in self._routines.states]
        return with_handover(self, own, CARRY_ON, commands)

    def parameters(self) -> Array:
        """They hold addresses of machine code, so they serve this process only."""
        routines = self._routines
        constants = self.constants()
        head = [
            routines.ask.address if self.inner else 0.0,
            routines.finish.address,
            len(constants),
            len(routines.states),
        ]
        head += [routines.n_rule_inputs, routines.n_rule_outputs]
        return np.concatenate([head, list(constants.values()), self.inner.parameters if self.inner else []])

    @property
    def kernel(self) -> Kernel:
        if self.inner is None:
            return _alone
        return (_compiled_around if is_compilable(self.inner.kernel) else _kernel_around)(self.inner.kernel)


def unchecked(original: T, **fields: object) -> T:
    """A copy of a law or a filter whose fields may be arrays, with a value for each candidate of a search."""
    other = copy(original)
    vars(other).update(fields)
    return other
