"""An on/off actuator, and the time-proportioning that drives it, as a formula. `engine` has its reference.

The command is a duty: the share of the way from off to on. The relay sums what it owes, the duty less what it gave.
It starts once in a cycle, and stops when that debt would be back at the top of its steady swing by the next start.
A pulse that would be too short waits until enough is owed. So the mean is the duty, whatever the least times.
"""

import math
from dataclasses import KW_ONLY, dataclass
from typing import Generic, NamedTuple, TypeVar

from fuzzyctl._checks import assign, interval, non_negative, whole
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.formula import Number, Value, apply, clip, most, named, where

N = TypeVar("N", bound=Number, covariant=True)
IS_OFF, NOT_STARTED, IS_ON = -1.0, 0.0, 1.0
TIMES = ("cycle_time", "min_on_time", "min_off_time")


class RelaySamples(NamedTuple, Generic[N]):
    """A relay's two commands, and its times in samples. An actuator that is no relay has only zeros."""

    off: N
    on: N
    cycle: N
    min_on: N
    min_off: N


@dataclass(frozen=True)
class Relay:
    """An on/off actuator, for a controller's `relays`. A plant with a `cycle_time` hands its own to the controller.

    Parameters
    ----------
    levels : the commands (off, on)
    cycle_time : the period of the time-proportioning, and the least time from one start to the next, in seconds
    min_on_time, min_off_time : the least time for which it stays on, and off, in seconds
    command : which of the controller's commands it takes, from 0

    Examples
    --------
    >>> from fuzzyctl.controllers import PID
    >>> running = PID(25.0, dt=1.0, limits=(0, 100), relays=[Relay((0, 100), cycle_time=4.0)]).start()
    >>> [running.step(1.0, 0.0) for _ in range(8)]
    [0.0, 100.0, 0.0, 0.0, 0.0, 100.0, 0.0, 0.0]
    """

    levels: tuple[float, float]
    _: KW_ONLY
    cycle_time: float = 0.0
    min_on_time: float = 0.0
    min_off_time: float = 0.0
    command: int = 0

    def __post_init__(self) -> None:
        assign(self, levels=interval("a relay's levels", self.levels), command=whole("command", self.command, 0))
        assign(self, **{name: non_negative(name, getattr(self, name)) for name in TIMES})
        if not any(getattr(self, name) for name in TIMES):
            raise FuzzyctlError("a relay needs a cycle_time, a min_on_time or a min_off_time, in seconds.")

    def in_samples(self, dt: float) -> RelaySamples[float]:
        """With each time rounded up to whole samples of `dt` seconds."""
        if 0 < self.cycle_time < 2 * dt * (1 - 1e-9):
            raise FuzzyctlError(
                f"cycle_time is {self.cycle_time:g} s, and a cycle takes at least two samples of {dt:g} s. Shorten dt; "
                "or leave cycle_time out, since an actuator that switches within a sample acts as a continuous one."
            )
        cycle, min_on, min_off = (max(math.ceil(getattr(self, name) / dt - 1e-9), 1) for name in TIMES)
        return RelaySamples(*self.levels, float(max(cycle, min_on + min_off)), float(min_on), float(min_off))


class RelayState(NamedTuple):
    """What a relay carries from one sample to the next. It starts as zeros.

    Attributes
    ----------
    position : IS_ON, IS_OFF or NOT_STARTED
    lock, start_lock : the samples until it may switch, and until it may start again
    debt : the sum of the duty less what it gave, in samples
    duty : the last one, from 0 to 1
    """

    position: Value
    lock: Value
    start_lock: Value
    debt: Value
    duty: Value


def switched(command: Value, relay: RelaySamples[Number], last: RelayState) -> tuple[Value, RelayState]:
    """What a relay sends for a command, and its next state."""
    was_on = named("was_on", where(last.position > NOT_STARTED, 1.0, 0.0))
    lock = named("lock", most(last.lock - 1, 0.0))
    start_lock = named("start_lock", most(last.start_lock - 1, 0.0))
    duty = named("duty", clip((command - relay.off) / (relay.on - relay.off), 0.0, 1.0))
    idle = 1 - duty
    swing = named("swing", 0.5 * most(relay.cycle * duty * idle, relay.min_on * idle, relay.min_off * duty))
    owed = named("owed", last.debt + (last.duty - was_on))
    debt = named("debt", where((duty > 0) & (duty < 1), owed, clip(owed, -swing, swing)))
    at_next_start = named("at_next_start", debt + duty * most(start_lock, relay.min_off))
    to_spare = named("to_spare", most(duty * relay.cycle - relay.min_on, 0.0))
    stays_on = (duty >= 1) | ((duty > 0) & (at_next_start - 0.5 > swing))
    starts = (start_lock <= 0) & ((duty >= 1) | ((duty > 0) & (debt + 0.5 * duty + to_spare >= swing)))
    wanted = where(
        last.position > NOT_STARTED,
        where(stays_on, IS_ON, IS_OFF),
        where(last.position < NOT_STARTED, where(starts, IS_ON, IS_OFF), where(duty >= 0.5, IS_ON, IS_OFF)),
    )
    position = named("position", where(lock > 0, last.position, wanted))
    is_on = position > NOT_STARTED
    stays = apply("equal", position, last.position)
    following = RelayState(
        position=position,
        lock=where(stays, lock, where(is_on, relay.min_on, relay.min_off)),
        start_lock=where(position > most(last.position, NOT_STARTED), relay.cycle, start_lock),
        debt=debt,
        duty=duty,
    )
    return where(is_on, relay.on, relay.off), following
