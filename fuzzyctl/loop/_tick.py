"""One sample of a law, and what surrounds every law's equations: hand-over, rate limits and an output that wraps."""

import math
from collections.abc import Callable, Mapping, Sequence
from copy import copy
from types import SimpleNamespace
from typing import NamedTuple

from fuzzyctl.formula import Memory, Number, Value, apply, as_value, clip, is_zero, least, most, named, where
from fuzzyctl.loop._contracts import Controller, limit_rows

Consult = Callable[[Sequence[Value]], Sequence[Value]]
Equations = Callable[["Tick"], Sequence[Value]]
Range = tuple[Number, Number]

#: What the next sample does with a command that was handed over. TAKE_OVER gives it if r == y, and FOLLOW in any case.
RUN, TAKE_OVER, FOLLOW = range(3)


class Tick:
    """One sample of a law, while its equations are being written.

    Attributes
    ----------
    k : the law's constants, by name
    r, y : the references of the tracked outputs, and the measurements of all
    limits : where there are several commands, the (low, high) of each at this sample; see `limits_of`
    consult : gives the answers of the law's inner kernel, such as its rules, to some values; call it once
    before : from the command of the first sample, the one at which the law was resting until then
    """

    def __init__(
        self, constants: Mapping[str, Number], memory: Memory, r: Sequence[Value], y: Sequence[Value], consult: Consult
    ) -> None:
        self.k, self.r, self.y, self.consult = SimpleNamespace(**constants), r, y, consult
        self.memory = memory
        self.before: Callable[[Value], Value] = lambda command: command
        self.limits: dict[int, Range] = {}
        self.states: dict[str, Value] = {}
        self._prefix = ""

    def _state(self, own_name: str) -> Value:
        name = self._prefix + own_name
        if name not in self.states:
            self.states[name] = self.memory.state(name)
        return self.states[name]

    def recall(self, name: str, start: Value | None = None) -> Value:
        """A state, as the last sample left it. At the first sample it is `start`, or 0."""
        if start is None:
            return self._state(name)
        self.keep("started", 1.0)
        return where(self._state("started"), self._state(name), start)

    def keep(self, name: str, value: Number) -> Value:
        """Set a state for the next sample. Returns the value."""
        return self.memory.keep(self._state(name), value)

    def with_reference(self, r: Sequence[Value]) -> "Tick":
        """The same sample, for a law within this one that sees another reference."""
        other = copy(self)
        other.r = r
        return other

    def limits_of(self, command: int) -> Range:
        """Those of one of several commands. A law with one command reads the constants LOW and HIGH."""
        return self.limits.get(command, (-math.inf, math.inf))

    def part(self, name: str, r: Sequence[Value], y: Sequence[Value], limits: Range) -> "Tick":
        """The same sample, for a part of a law that has its own signals, limits and states.

        Its constant KP is the whole law's NAME_KP.
        """
        other, prefix = copy(self), f"{name.upper()}_"
        own = {key.removeprefix(prefix): value for key, value in vars(self.k).items() if key.startswith(prefix)}
        other.k = SimpleNamespace(**{**own, "LOW": limits[0], "HIGH": limits[1]})
        other.r, other.y, other._prefix = r, y, f"{self._prefix}{name}_"
        return other


class _AtRest(Tick):
    """The first sample as it would be with r == y and no limits. It leaves no states behind."""

    def __init__(self, tick: Tick, r: Sequence[Value], consult: Consult) -> None:
        super().__init__({**vars(tick.k), "LOW": -math.inf, "HIGH": math.inf}, Memory(), r, tick.y, consult)

    def recall(self, name: str, start: Value | None = None) -> Value:
        return as_value(0.0) if start is None else start

    def keep(self, name: str, value: Number) -> Value:
        return as_value(value)


class Handover(NamedTuple):
    """The mode of this sample, the commands that were handed over, and what the rules answer at r == y."""

    mode: Number
    given: Sequence[Number]
    resting_answers: Consult


def nearest_turn(value: Value, near: Number, period: float) -> Value:
    """A value that wraps, moved by whole periods to within half a period of `near`."""
    return value + period * apply("floor", (near - value) * (1 / period) + 0.5)


def tracked_outputs(controller: Controller, y: Sequence[Value]) -> list[Value]:
    """The measurements that have a reference."""
    return [y[i] for i in controller.named_channels.tracked]


def _unwrap(controller: Controller, tick: Tick) -> None:
    """Make the measurement continuous, and take the short way to the reference."""
    period, last = controller.wrap, [tick.recall(f"unwrapped{i}", start=y) for i, y in enumerate(tick.y)]
    tick.y = [named("unwrapped", nearest_turn(y, near, period)) for y, near in zip(tick.y, last, strict=True)]
    pairs = zip(tick.r, tracked_outputs(controller, tick.y), strict=True)
    tick.r = [named("nearest", nearest_turn(r, y, period)) for r, y in pairs]
    for i, y in enumerate(tick.y):
        tick.keep(f"unwrapped{i}", y)


def _suffix(controller: Controller, command: int) -> str:
    return str(command) if controller.n_commands > 1 else ""


def handover_states(controller: Controller) -> list[str]:
    """The names of the states that only a hand-over changes."""
    suffixes = [_suffix(controller, i) for i in range(controller.n_commands)]
    return ["mode", *(name + suffix for name in ("given", "offset") for suffix in suffixes)]


def _offsets(controller: Controller, equations: Equations, tick: Tick, handover: Handover) -> Sequence[Number]:
    """What is added to each command, so that it carries on from the one that was handed over."""
    if is_zero(handover.mode):
        return [0.0] * controller.n_commands
    taking_over, found = apply("equal", handover.mode, TAKE_OVER), []
    at_rest = _AtRest(tick, tracked_outputs(controller, tick.y), handover.resting_answers)
    for i, resting in enumerate(equations(at_rest)):
        kept = tick.recall(f"offset{_suffix(controller, i)}")
        found.append(named("offset", where(taking_over, handover.given[i] - resting, kept)))
    return found


def operate(
    controller: Controller, equations: Equations, tick: Tick, handover: Handover, limits: Sequence[Range] = ()
) -> list[Value]:
    """A law's commands, within its rate limits. Its equations see the limits that hold at this very sample.

    `limits` replace the controller's own.
    """
    if controller.wrap:
        _unwrap(controller, tick)
    offsets, following = _offsets(controller, equations, tick, handover), apply("equal", handover.mode, FOLLOW)
    limits = limits or limit_rows(controller.limits, len(offsets)).tolist()
    rates = limit_rows(controller.rate_limits, len(offsets)).tolist()
    reach: dict[int, tuple[Value, Value]] = {}
    for i, (down, up) in enumerate(rates):
        if math.isfinite(down) or math.isfinite(up):
            last = named("last_sent", tick.recall(f"sent{_suffix(controller, i)}", start=as_value(handover.given[i])))
            reach[i] = named("lowest", last + down * controller.dt), named("highest", last + up * controller.dt)
    for i, ((low, high), offset) in enumerate(zip(limits, offsets, strict=True)):
        lowest, highest = reach.get(i, (-math.inf, math.inf))
        tick.limits[i] = named("low", most(low, lowest) - offset), named("high", least(high, highest) - offset)
    if hasattr(tick.k, "LOW"):
        lowest, highest = reach.get(0, (-math.inf, math.inf))
        tick.k.LOW = named("low", most(tick.k.LOW, lowest) - offsets[0])
        tick.k.HIGH = named("high", least(tick.k.HIGH, highest) - offsets[0])
    tick.before = lambda command: where(following, command, handover.given[0] - offsets[0])
    commands = []
    for i, own in enumerate(equations(tick)):
        command = own + offsets[i]
        if i in reach:
            command = where(abs(command) < math.inf, clip(command, *reach[i]), command)
        command = where(following, handover.given[i], command)
        if not is_zero(handover.mode):
            tick.keep(f"offset{_suffix(controller, i)}", where(following, handover.given[i] - own, offsets[i]))
        if i in reach:
            tick.keep(f"sent{_suffix(controller, i)}", clip(command, *limits[i]))
        commands.append(command)
    return commands
