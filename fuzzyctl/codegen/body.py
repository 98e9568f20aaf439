"""A controller's statements in any dialect: its sample, its safe command and its bumpless transfer.

A target only puts them in its own functions and branches, in this order:

    step       if signals_are_good: compute; if commands_are_good: commit
               else, for either: choose_safe; record_missed, with `status` BAD_SIGNAL or BAD_COMMAND
    manual     if signals_are_good: hand_over, with `mode` FOLLOW; step
               else: limit_given; record_missed, with `status` BAD_SIGNAL
    start      reset; and to take over from a command: hand_over, with `mode` TAKE_OVER

The statements read the `arguments`, and read or set the commands `u`. Any of them that has several channels is an
array. `commit` and `record_missed` end by turning the command of any relay into on or off.
"""

import operator
import re
from collections.abc import Iterable, Mapping, Sequence
from functools import reduce
from typing import NamedTuple

from fuzzyctl.codegen.printer import Dialect, Identifiers, Printer, identifier, integer, is_finite
from fuzzyctl.codegen.step import ControllerStep
from fuzzyctl.formula import Value, apply, as_value, clip, named, symbols, where
from fuzzyctl.loop import Law
from fuzzyctl.loop.hardware import relay_rows
from fuzzyctl.loop.relay import RelaySamples, RelayState, switched
from fuzzyctl.loop.status import BAD_SIGNAL, LONG_FAILURE
from fuzzyctl.loop.tick import FORCED, GIVEN, MISSED, MODE, state_names


class Body(NamedTuple):
    """Blocks of statements, and conditions. Each block declares what it needs, but `commit` goes on from `compute`.

    Attributes
    ----------
    arguments : the name of each of the step's, with those of its channels
    states, settings : by their names in the code, the members of the state beside `status`, and those of the settings
    starts : the first value of each of those
    reset : sets them all to their first values
    signals_are_good : whether the arguments are finite
    compute : the commands, before the limits. It changes no state.
    commands_are_good : after `compute`, whether they can be sent
    commit : sets the states, the status and `u`
    choose_safe : sets `u` to the safe command
    limit_given : holds `u` within the limits, or makes it the safe command where it is not finite
    record_missed : ends a sample at which `u` is sent in place of the law's command, and sets the status to `status`
    hand_over : has the next sample take `u` as `mode` says. It is limited first, as it would wind the law up.
    demands : by the place of each relay's command, the state that holds it as it was before the switching
    """

    arguments: dict[str, tuple[str, ...]]
    states: dict[str, Value]
    settings: dict[str, Value]
    starts: dict[Value, float]
    reset: list[str]
    signals_are_good: str
    compute: list[str]
    commands_are_good: str
    commit: list[str]
    choose_safe: list[str]
    limit_given: list[str]
    record_missed: list[str]
    hand_over: list[str]
    demands: dict[int, Value]


class _Relay(NamedTuple):
    """The symbols of one relay's states."""

    samples: RelaySamples[float]
    state: RelayState
    demand: Value


def _relays(law: Law) -> dict[int, _Relay]:
    """By the place of their command."""
    rows = [RelaySamples[float](*row) for row in relay_rows(law.relays, law.n_commands, law.dt).tolist()]
    found = {}
    for place, (samples, stem) in enumerate(zip(rows, state_names(law, "relay"), strict=True)):
        if samples.cycle:
            *state, demand = symbols(f"{stem}_{name}" for name in (*RelayState._fields, "demand"))
            found[place] = _Relay(samples, RelayState(*state), demand)
    return found


def _all(conditions: Iterable[Value]) -> Value:
    tests = [own for own in conditions if own.operation != "number"]
    return reduce(operator.and_, tests) if tests else as_value(1.0)


class _Statements:
    """The symbols of a controller's code, and the assignments among them."""

    def __init__(self, step: ControllerStep, dialect: Dialect, argument_names: Sequence[str]) -> None:
        self.step = step
        self.dialect = dialect
        self.arguments = dict(zip(argument_names, step.arguments.values(), strict=True))
        self.scope = Identifiers([*dialect.reserved, *self.arguments, "u", "status", "mode"], dialect.longest_name)
        law = step.written
        self.u = symbols(state_names(step.law, "u"))
        self.status, self.stored_status, self.mode = symbols(["status", "status", "mode"])
        self.last_commands = {safe: u for safe, u in zip(step.safe, self.u, strict=True) if safe.operation == "unknown"}
        self.relays = _relays(step.law)
        of_relays = [state for relay in self.relays.values() for state in (*relay.state, relay.demand)]
        self.states = {state.name: state for state in (*law.states, *self.last_commands, *of_relays)}
        self.limits = [tuple(as_value(step.constants.get(end, end)) for end in ends) for ends in step.limits]
        self.safe = [clip(safe, *ends) for safe, ends in zip(step.safe, self.limits, strict=True)]
        self.starts = {state: step.starts.get(name, 0.0) for name, state in self.states.items()} | step.settings
        self.named_settings, of_settings = self._members(step.settings, dialect.setting)
        self.named_states, of_states = self._members(self.states.values(), dialect.state, "status", "settings")
        arguments = [text for name, own in self.arguments.items() for text in self._elements(name, len(own))]
        self.variables = {
            **dict(zip([*law.signals, *self.u], [*arguments, *self._elements("u", len(self.u))], strict=True)),
            **{own: dialect.element("out", str(place)) for place, own in enumerate(law.rule_outputs)},
            **of_states,
            **of_settings,
            self.stored_status: dialect.status,
            self.status: "status",
            self.mode: "mode",
        }

    def _members(self, members: Iterable[Value], form: str, *taken: str) -> tuple[dict[str, Value], dict[Value, str]]:
        """Some symbols by valid names, and the code for each."""
        if self.dialect.has_one_scope:
            by_name = {self.scope.fresh(identifier(form.format(own.name))): own for own in members}
            return by_name, {own: name for name, own in by_name.items()}
        names = Identifiers([*self.dialect.reserved_members, *taken])
        by_name = {names.fresh(identifier(own.name)): own for own in members}
        return by_name, {own: form.format(name) for name, own in by_name.items()}

    def _elements(self, name: str, count: int) -> list[str]:
        fewest = 1 if self.dialect.has_arrays_of_one and not self.step.law.named_channels.is_single else 2
        return [self.dialect.element(name, str(place)) for place in range(count)] if count >= fewest else [name]

    def printer(self, results: Sequence[Value], splits: bool = True) -> Printer:
        names = self.scope
        if not self.dialect.has_one_scope:
            taken = [*self.dialect.reserved, *(re.split(r"\W", text)[0] for text in self.variables.values())]
            names = Identifiers(taken, self.dialect.longest_name)
        return Printer(self.dialect, results, self.variables, self.step.constants, names, splits)

    def text(self, value: Value) -> str:
        """Of a formula that needs no variable."""
        return self.printer([value], splits=False).expression(value).text

    def block(self, *assignments: Mapping[Value, Value]) -> list[str]:
        """Each group of assignments is made at once, and after the one before."""
        printer = self.printer([result for group in assignments for result in group.values()])
        lines = []
        for group in assignments:
            statements = printer.assignments(group)
            lines += printer.declarations() + statements
        return lines

    def is_finite(self, value: Value) -> Value:
        return as_value(1.0) if self.step.in_integers else is_finite(value)

    def each_command(self, stem: str, values: Sequence[Value]) -> dict[Value, Value]:
        """Assignments to the state of that name which each command has, if the law uses it."""
        pairs = zip(state_names(self.step.law, stem), values, strict=True)
        return {self.states[name]: value for name, value in pairs if name in self.states}

    @property
    def limited(self) -> list[Value]:
        """The commands that the caller gave."""
        rows = zip(self.u, self.limits, self.safe, strict=True)
        return [where(self.is_finite(u), clip(u, *ends), safe) for u, ends, safe in rows]

    def sending(self, commands: Sequence[Value]) -> dict[Value, Value]:
        """Assignments that send some commands through any relays, and keep those that a failed sensor holds."""
        changes = dict(zip(self.u, commands, strict=True))
        changes |= {last: changes[u] for last, u in self.last_commands.items()}
        for place, relay in self.relays.items():
            changes[self.u[place]], following = switched(commands[place], relay.samples, relay.state)
            changes |= zip((*relay.state, relay.demand), (*following, commands[place]), strict=True)
        return changes

    def reset(self) -> list[str]:
        numbers = {symbol: Value("number", number=number) for symbol, number in self.starts.items()}
        return self.block(numbers | {self.stored_status: integer(0)})

    def record_missed(self) -> list[str]:
        lines = self.block(self.each_command(FORCED, self.u) | self.sending(self.u) | {self.stored_status: self.status})
        if (missed := self.states.get(MISSED)) is None:
            return lines
        count = self.dialect.assignment.format(name=self.variables[missed], value=self.text(missed + 1))
        return [self.dialect.conditional.format(condition=self.text(missed < LONG_FAILURE), statement=count), *lines]

    def hand_over(self) -> list[str]:
        given = dict(zip(self.u, (self.states[name] for name in state_names(self.step.law, GIVEN)), strict=True))
        return self.block(
            {self.states[MODE]: self.mode} | self.each_command(GIVEN, self.limited),
            {last: given[u] for last, u in self.last_commands.items()},
        )

    def sample(self) -> tuple[list[str], str, list[str]]:
        """`compute`, `commands_are_good` and `commit`."""
        step = self.step
        law = step.written
        commands = [named("command", command) for command in law.commands]
        rule_inputs = law.rule_inputs if law.rule_outputs else []  # that go to the target's own inference
        checks = [self.is_finite(value) for value in (*commands, *(() if rule_inputs else law.rule_inputs))]
        sent = commands
        if not step.in_integers:
            sent = [clip(command, *ends) for command, ends in zip(commands, self.limits, strict=True)]
            checks += [low <= high for low, high in self.limits]
        is_good = _all(checks)
        if rule_inputs:
            is_good = where(is_good, where(apply("equal", self.status, BAD_SIGNAL), 0.0, 1.0), 0.0)
        changes = dict(zip(law.states, law.following, strict=True))
        changes[self.stored_status] = self.status if rule_inputs else step.status
        changes |= self.sending(sent)

        printer = self.printer([*rule_inputs, is_good, *changes.values()])
        texts = [printer.expression(own).text for own in rule_inputs]
        compute = printer.declarations()
        if rule_inputs:
            compute += self.dialect.inference(texts, len(law.rule_outputs))
        printer.prepare([*step.order, *commands])
        commit = printer.assignments(changes)
        commands_are_good = printer.expression(is_good).text
        return compute + printer.declarations(), commands_are_good, commit


def body_of(step: ControllerStep, dialect: Dialect, argument_names: Sequence[str] = ()) -> Body:
    """The statements of a step in a dialect. `argument_names` replace those of the step's `arguments`."""
    if step.written.rule_outputs and not dialect.infers:
        step = step.with_rules_inline(dialect.language)
    controller = _Statements(dialect.lowered(step), dialect, argument_names or list(step.arguments))
    are_finite = _all(map(controller.is_finite, step.written.signals))
    compute, commands_are_good, commit = controller.sample()
    return Body(
        arguments=controller.arguments,
        states=controller.named_states,
        settings=controller.named_settings,
        starts=controller.starts,
        reset=controller.reset(),
        signals_are_good=controller.text(are_finite),
        compute=compute,
        commands_are_good=commands_are_good,
        commit=commit,
        choose_safe=controller.block(dict(zip(controller.u, controller.safe, strict=True))),
        limit_given=controller.block(dict(zip(controller.u, controller.limited, strict=True))),
        record_missed=controller.record_missed(),
        hand_over=controller.hand_over(),
        demands={place: relay.demand for place, relay in controller.relays.items()},
    )
