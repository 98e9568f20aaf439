"""One sample of a law, and what surrounds its equations: bumpless transfer, rate limits and an output that wraps."""

import math
import operator
from collections.abc import Callable, Collection, Mapping, Sequence
from copy import copy
from functools import reduce
from types import SimpleNamespace
from typing import NamedTuple

from fuzzyctl._jit import Array
from fuzzyctl.formula import Memory, Number, Value, apply, as_value, clip, least, most, named, where
from fuzzyctl.formula.value import is_zero
from fuzzyctl.loop.contracts import UNLIMITED, Controller, limit_rows

Consult = Callable[[Sequence[Value]], Sequence[Value]]
Equations = Callable[["Tick"], Sequence[Value]]
Range = tuple[Number, Number]

#: What the next sample does with a command that was handed over. TAKE_OVER gives it if r == y, and the later two in any
#: case: CARRY_ON once, for new settings, and FOLLOW in manual, where no state may wind up.
RUN, TAKE_OVER, CARRY_ON, FOLLOW = range(4)
START = -TAKE_OVER  #: as TAKE_OVER, where nobody gave a command: the feedforward is then added to the bias
# The states around a law's own.
MODE = "mode"
STARTED = "started"
UNWRAPPED = "unwrapped"
GIVEN = "given"  #: the command that was handed over
OFFSET = "offset"  #: what is added to the law's command since then
RESET = "manual_reset"  #: the part of the offset that stays, in a law without an integral
MISSED = "bad_samples"  #: how many there were since the last good one
FORCED = "sent_instead"  #: the command at the last of those
_FAR = 256  # times the range of a command
MAX_TURNS = 2  #: that are added to a measurement which wraps. Any move by the short way stays within these.


class Tick:
    """One sample of a law, while its equations are being written.

    Attributes
    ----------
    k : the law's constants, by name
    r, y : the references of the tracked outputs, and the measurements of all
    w : the measured disturbances, by name
    limits : where there are several commands, the (low, high) of each at this sample; see `limits_of`
    rules : what `consult` calls
    turned : for each output that wraps, what was added to it and to its reference at this sample, to drop whole turns.
        States that hold a position move with it by themselves.
    laps : for each output that wraps and has no reference, the whole periods that bring its origin nearest to it
    offsets : what is added to each command after a hand-over
    before : from a command's place and its first value, u[-1], which initialises filters for bumpless transfer
    """

    def __init__(
        self,
        constants: Mapping[str, Number],
        memory: Memory,
        r: Sequence[Value],
        y: Sequence[Value],
        w: Mapping[str, Value],
        rules: Consult,
    ) -> None:
        self.k = SimpleNamespace(**constants)
        self.r = r
        self.y = y
        self.w = w
        self.rules = rules
        self.memory = memory
        self.before: Callable[[int, Value], Value] = lambda place, command: command
        self.limits: dict[int, Range] = {}
        self.turned: list[Number] = [0.0] * len(y)
        self.laps: list[Number] = [0.0] * len(y)
        self.offsets: Sequence[Number] = ()
        self.states: dict[str, Value] = {}
        self._prefix = ""

    def _state(self, own_name: str) -> Value:
        name = own_name if own_name == STARTED else self._prefix + own_name
        if name not in self.states:
            self.states[name] = self.memory.state(name)
        return self.states[name]

    def recall(self, name: str, start: Value | None = None) -> Value:
        """A state, as the last sample left it. At the first sample it is `start`, or 0."""
        if start is None:
            return self._state(name)
        self.keep(STARTED, 1.0)
        return where(self._state(STARTED), self._state(name), start)

    def keep(self, name: str, value: Number) -> Value:
        """Set a state for the next sample. Returns the value."""
        return self.memory.keep(self._state(name), value)

    def consult(self, rule_inputs: Sequence[Value]) -> Sequence[Value]:
        """The outputs of the law's rules, or of any other inner kernel. Call it once."""
        return self.rules(rule_inputs)

    def with_reference(self, r: Sequence[Value]) -> "Tick":
        """The same sample, for a law within this one that sees another reference."""
        other = copy(self)
        other.r = r
        return other

    def before_adding(self, added: Sequence[Number]) -> "Tick":
        """The same sample, for a law to whose commands something is then added. Its limits leave room for that."""

        def less(limits: Range, amount: Number) -> Range:
            low, high = (end if isinstance(end, float) and math.isinf(end) else end - amount for end in limits)
            return low, high

        other = copy(self)
        other.limits = {i: less(limits, added[i]) for i, limits in self.limits.items()}
        if hasattr(self.k, "LOW"):
            other.k = copy(self.k)
            other.k.LOW, other.k.HIGH = less((self.k.LOW, self.k.HIGH), added[0])
        return other

    def limits_of(self, command: int) -> Range:
        """Those of one of several commands. A law with one command reads the constants LOW and HIGH."""
        return self.limits.get(command, (-math.inf, math.inf))

    def part(self, name: str, r: Sequence[Value], y: Sequence[Value], limits: Range) -> "Tick":
        """The same sample, for a part of a law that has its own signals, limits and states.

        Its constant KP is the whole law's NAME_KP.
        """
        other = copy(self)
        prefix = f"{name.upper()}_"
        own = {key.removeprefix(prefix): value for key, value in vars(self.k).items() if key.startswith(prefix)}
        other.k = SimpleNamespace(**{**own, "LOW": limits[0], "HIGH": limits[1]})
        other.r = r
        other.y = y
        other._prefix = f"{self._prefix}{name}_"
        other.turned = [0.0] * len(y)
        other.laps = [0.0] * len(y)
        return other


class _AtRest(Tick):
    """The first sample as it would be with r == y and no limits. It leaves no states behind."""

    def __init__(self, tick: Tick, r: Sequence[Value]) -> None:
        super().__init__({**vars(tick.k), "LOW": -math.inf, "HIGH": math.inf}, Memory(), r, tick.y, tick.w, tick.rules)
        self.laps = tick.laps
        self._is_so = reduce(operator.and_, (apply("equal", *pair) for pair in zip(tick.r, r, strict=True)))

    def consult(self, rule_inputs: Sequence[Value]) -> list[Value]:
        """A kernel runs its rules once in a sample. Unless that is at rest, they are taken to give 0 there."""
        return [where(self._is_so, output, 0.0) for output in self.rules(rule_inputs)]

    def recall(self, name: str, start: Value | None = None) -> Value:
        return as_value(0.0) if start is None else start

    def keep(self, name: str, value: Number) -> Value:
        return as_value(value)


class Handover(NamedTuple):
    """Bumpless transfer: the mode of this sample, and the commands that were handed over.

    After `missed` bad samples, `forced` has the commands that were sent in place of the law's.
    """

    mode: Number
    given: Sequence[Number]
    in_manual: Number = 0.0
    missed: Number = 0.0
    forced: Sequence[Number] = ()


def _turns(value: Value, near: Number, period: float) -> Value:
    return apply("floor", (near - value) * (1 / period) + 0.5)


def nearest_turn(value: Value, near: Number, period: float) -> Value:
    """A value that wraps, moved by whole periods to within half a period of `near`."""
    return value + period * _turns(value, near, period)


def tracked_outputs(controller: Controller, y: Sequence[Value]) -> list[Value]:
    """The measurements that have a reference."""
    return [y[i] for i in controller.named_channels.tracked]


def _unwrap(controller: Controller, tick: Tick, bounded: Collection[int]) -> None:
    """Make the measurements continuous, and take the short way to each one's reference, or else to its origin.

    The outputs that are `bounded` drop the turns beyond MAX_TURNS.
    """
    tracked = controller.named_channels.tracked
    references = dict(zip(tracked, tick.r, strict=True))
    outputs = list(tick.y)
    for i, period in enumerate(controller.wrap_periods.tolist()):
        if not period:
            continue
        y = outputs[i]
        turns = _turns(y, tick.recall(f"{UNWRAPPED}{i}", start=y), period)
        kept = clip(turns, -MAX_TURNS, MAX_TURNS) if i in bounded else turns
        outputs[i] = tick.keep(f"{UNWRAPPED}{i}", named("unwrapped", y + period * kept))
        tick.turned[i] = named("turned", period * (kept - turns))
        if i in tracked:
            references[i] = named("nearest", nearest_turn(references[i], outputs[i], period))
        else:
            origin = as_value(getattr(tick.k, f"ORIGIN{i}", 0.0))
            tick.laps[i] = named("laps", period * _turns(origin, outputs[i], period))
    tick.y = outputs
    tick.r = list(references.values())


def _suffix(controller: Controller, command: int) -> str:
    return str(command) if controller.n_commands > 1 else ""


def state_names(controller: Controller, stem: str) -> list[str]:
    """Of a state that each command has."""
    return [stem + _suffix(controller, i) for i in range(controller.n_commands)]


def input_states(controller: Controller) -> list[str]:
    """The names of the states through which its caller tells a law of a hand-over or of bad samples."""
    return [MODE, MISSED, *state_names(controller, GIVEN), *state_names(controller, FORCED)]


def with_handover(controller: Controller, state: Array, mode: int, commands: Array) -> Array:
    """A copy of a state, in which commands have been handed over."""
    places = controller.state_places
    changed = state.copy()
    changed[[places[name] for name in (MODE, *state_names(controller, GIVEN))]] = mode, *commands
    return changed


def _offsets(controller: Controller, equations: Equations, tick: Tick, handover: Handover) -> Sequence[Number]:
    """What is added to each command, so that it carries on from the one that was handed over."""
    if is_zero(handover.mode):
        return [0.0] * controller.n_commands
    taking_over = apply("equal", handover.mode, TAKE_OVER)
    found = []
    at_rest = _AtRest(tick, tracked_outputs(controller, tick.y))
    for i, resting in enumerate(equations(at_rest)):
        kept = tick.recall(f"{OFFSET}{_suffix(controller, i)}")
        found.append(named("offset", where(taking_over, handover.given[i] - resting, kept)))
    return found


def _room(limits: Range, reach: Range, offset: Number, in_manual: Number) -> Range:
    """The limits of a law's own command, to which the offset is still to be added.

    In manual the offset follows that command, so limits that moved with it would be a ratchet. They then lie far off.
    """
    low, high = limits
    far = _FAR * (as_value(high) - low)
    return (
        named("low", where(in_manual, low - far, most(low, reach[0]) - offset)),
        named("high", where(in_manual, high + far, least(high, reach[1]) - offset)),
    )


def operate(
    controller: Controller,
    equations: Equations,
    tick: Tick,
    handover: Handover,
    limits: Sequence[Range] = (),
    bounded: Collection[int] = (),
) -> list[Value]:
    """A law's commands, within its rate limits. Its equations see the limits that hold at this very sample.

    `limits` replace the controller's own. The outputs that are `bounded` drop whole turns; see `Tick.turned`.
    """
    if controller.wrap:
        _unwrap(controller, tick, bounded)
    offsets = _offsets(controller, equations, tick, handover)
    tick.offsets = offsets
    following = as_value(handover.mode) >= CARRY_ON
    limits = limits or limit_rows(controller.limits, len(offsets)).tolist()
    rates = limit_rows(controller.rate_limits, len(offsets)).tolist()
    reach: dict[int, tuple[Value, Value]] = {}
    for i, (down, up) in enumerate(rates):
        if math.isfinite(down) or math.isfinite(up):
            sent = tick.recall(f"sent{_suffix(controller, i)}", start=as_value(handover.given[i]))
            last = named("last_sent", where(handover.missed, handover.forced[i], sent) if handover.forced else sent)
            reach[i] = named("lowest", last + down * controller.dt), named("highest", last + up * controller.dt)
    for i, (own_limits, offset) in enumerate(zip(limits, offsets, strict=True)):
        tick.limits[i] = _room(own_limits, reach.get(i, UNLIMITED), offset, handover.in_manual)
    if hasattr(tick.k, "LOW"):
        tick.k.LOW, tick.k.HIGH = _room(
            (tick.k.LOW, tick.k.HIGH), reach.get(0, UNLIMITED), offsets[0], handover.in_manual
        )
    tick.before = lambda place, command: where(following, command, handover.given[place] - offsets[place])
    commands = []
    for i, own in enumerate(equations(tick)):
        command = own + offsets[i]
        if i in reach:
            command = where(abs(command) < math.inf, clip(command, *reach[i]), command)
        command = where(following, handover.given[i], command)
        if not is_zero(handover.mode):
            tick.keep(f"{OFFSET}{_suffix(controller, i)}", where(following, handover.given[i] - own, offsets[i]))
        if i in reach:
            tick.keep(f"sent{_suffix(controller, i)}", clip(command, *limits[i]))
        commands.append(command)
    return commands
