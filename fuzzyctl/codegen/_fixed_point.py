"""A law's sample in integers: the scales of its signals, settings and states, and the tape that computes it."""

import math
from dataclasses import dataclass
from functools import reduce
from itertools import count
from typing import NamedTuple, Self

import numpy as np

from fuzzyctl._jit import Array
from fuzzyctl.codegen._peaks import Peaks, peaks_of
from fuzzyctl.codegen._q_format import (
    GAIN_BITS,
    WIDE_BITS,
    Arithmetic,
    Fixed,
    Known,
    Scaled,
    UnsupportedError,
    exponent_for,
)
from fuzzyctl.codegen._range_analysis import NARROW, Op, Tape
from fuzzyctl.codegen.step import Step
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.formula import Value
from fuzzyctl.loop import limit_rows
from fuzzyctl.loop.status import LONG_FAILURE
from fuzzyctl.loop.tick import FOLLOW, FORCED, GIVEN, MISSED, MODE, RUN, state_names

Y_BITS, U_BITS = 28, 29  # They leave room in 32 bits for a second difference, and for limits twice as wide.
GAIN_REACH = 8  # times its designed size: how far a gain can be turned up
_PASSES = 4  # samples, after which a state whose range still grows is given one at which it saturates
_ROOM_OVER_RANGE, _ROOM_OVER_PEAK = 2**4, 2**12  # times its range by then, and times the most that it was seen to be
_STATE_BITS = WIDE_BITS - 1
_ANY_INT32 = -NARROW - 1, NARROW
_REMEDY = "export it in float."


class Format(NamedTuple):
    """Integers from `low` to `high`, times 2 ** exponent."""

    exponent: int
    low: int
    high: int

    @classmethod
    def within(cls, exponent: int, low: float, high: float) -> Self:
        return cls(exponent, math.ceil(math.ldexp(low, -exponent)), math.floor(math.ldexp(high, -exponent)))

    @property
    def size(self) -> int:
        return max(-self.low, self.high)

    def counts(self, value: float) -> int:
        """The nearest of its integers."""
        return min(max(round(math.ldexp(value, -self.exponent)), self.low), self.high)

    def joined(self, other: "Format") -> "Format":
        """One that holds both, as exactly as 64 bits allow."""
        both = [own for own in (self, other) if own.size] or [self]
        exponent = min(own.exponent for own in both)
        ends = [end << (own.exponent - exponent) for own in both for end in (own.low, own.high)]
        excess = max(max(map(abs, ends)).bit_length() - WIDE_BITS, 0)
        return Format(exponent + excess, min(0, *ends) >> excess, max(0, *ends) >> excess)


class Interface(NamedTuple):
    """The formats of the references and then the measurements, of the commands, and of the settings."""

    signals: list[Format]
    commands: list[Format]
    settings: dict[Value, Format]

    @classmethod
    def of(cls, step: Step, spans: Array) -> Self:
        """A measurement may overshoot its span by half of it, so that a loop which is sent to an end still works."""
        law, limits = step.law, limit_rows(step.law.limits, step.law.n_commands)
        measured = spans + np.diff(spans) * [-0.5, 0.5]
        y_exponent = exponent_for(np.abs(measured).max(), Y_BITS)
        signals = [Format.within(y_exponent, *ends) for ends in (*spans[list(law.named_channels.tracked)], *measured)]
        u_exponent = exponent_for(max(np.abs(limits).max(), np.abs(law.rest_command()).max()), U_BITS)
        widest = Format(u_exponent, -(2**GAIN_BITS), 2**GAIN_BITS)
        ends, settings = {end for pair in step.limits for end in pair}, {}
        for setting, value in step.settings.items():
            reach = GAIN_REACH * abs(value)
            settings[setting] = (
                widest if setting in ends else Format.within(exponent_for(reach, GAIN_BITS), -reach, reach)
            )
        return cls(signals, [Format.within(u_exponent, *own) for own in limits], settings)


class _Lowering:
    """The tape for some formats of the states. Its inputs are the signals, the settings and the states, in order."""

    def __init__(self, step: Step, interface: Interface, states: list[Format]) -> None:
        self.arithmetic, written, self._checks = Arithmetic(), step.written, list[int]()
        self.tape, positions = self.arithmetic.tape, count()
        signals = {
            signal: self._admitted(next(positions), own, "r_held" if place < step.n_references else "y_held")
            for place, (signal, own) in enumerate(zip(written.signals, interface.signals, strict=True))
        }
        settings = {own: self._admitted(next(positions), form, own.name) for own, form in interface.settings.items()}
        for state, own in zip(written.states, states, strict=True):
            signals[state] = Scaled(self.tape.input(next(positions), own.low, own.high), own.exponent)
        constants = {unknown: Known((number,)) for unknown, number in step.constants.items()}
        results = self.arithmetic.of([*written.commands, *written.following], {**constants, **settings}, signals)
        self.following, self.commands = results[len(written.commands) :], []
        for wanted, (low, high), own in zip(results, step.limits, interface.commands, strict=False):
            if not settings:
                self.commands.append(self._stored(wanted, own, nearest=True))
                continue
            lowest, highest = settings[low].place, settings[high].place
            command = self.tape.add(Op.MOST, self._stored(wanted, interface.settings[low], nearest=True), lowest)
            self.commands.append(self.tape.add(Op.LEAST, command, highest))
            self._checks.append(self.tape.add(Op.AT_MOST, lowest, highest))

    @property
    def is_within(self) -> int:
        """The place of the condition that all inputs were taken as they came."""
        return reduce(lambda first, second: self.tape.add(Op.BOTH, first, second), self._checks)

    def _admitted(self, position: int, own: Format, name: str) -> Scaled:
        """Whatever the caller gives, held within its format."""
        given = self.tape.input(position, *_ANY_INT32)
        held = self.tape.add(Op.NAMED, self.tape.clipped(given, own.low, own.high), name=name, exponent=own.exponent)
        self._checks.append(self.tape.add(Op.EQUAL, held, given))
        return Scaled(held, own.exponent)

    def _stored(self, value: Fixed, own: Format, *, nearest: bool = False) -> int:
        """A value in a format, at whose ends it saturates."""
        arithmetic = self.arithmetic
        if isinstance(value, Scaled) and value.exponent > own.exponent:  # It is limited first, so that it can shift up.
            beyond = (own.size >> (value.exponent - own.exponent)) + 1
            value = value._replace(place=self.tape.clipped(value.place, -beyond, beyond))
        place = arithmetic.rounded(value, own.exponent) if nearest else arithmetic.at(value, own.exponent)
        return self.tape.clipped(place, own.low, own.high)

    def formats(self) -> list[Format]:
        """Those that the next states come in."""
        scaled = map(self.arithmetic.scaled, self.following)
        return [Format(exponent, self.tape[place].low, self.tape[place].high) for place, exponent in scaled]

    def stored(self, states: list[Format]) -> list[int]:
        return [self._stored(value, own) for value, own in zip(self.following, states, strict=True)]


def _first_formats(step: Step, interface: Interface) -> list[Format]:
    """Of the states. Those that a hand-over sets have their whole range, and the others start at 0."""
    formats = {MODE: Format(0, RUN, FOLLOW), MISSED: Format(0, 0, LONG_FAILURE)}
    reach = 2**GAIN_BITS if step.settings else 2**U_BITS
    for stem in (GIVEN, FORCED):
        for name, own in zip(state_names(step.law, stem), interface.commands, strict=True):
            formats[name] = Format(own.exponent, -reach, reach)
    return [formats.get(state.name, Format(0, 0, 0)) for state in step.written.states]


def _state_formats(step: Step, interface: Interface, peaks: Array) -> list[Format]:
    """A state that only repeats signals or flags keeps their format. Any other has 64 bits, and saturates."""
    formats, designed = _first_formats(step, interface), step.as_designed()
    for _ in range(_PASSES):
        following = _Lowering(designed, interface._replace(settings={}), formats).formats()
        formats = [own.joined(new) for own, new in zip(formats, following, strict=True)]
    saturating = []
    for state, own, peak in zip(step.written.states, formats, peaks, strict=True):
        size = max(_ROOM_OVER_PEAK * peak, _ROOM_OVER_RANGE * math.ldexp(own.size, own.exponent))
        if not math.isfinite(size):
            raise FuzzyctlError(f"fixed point cannot hold the state {state.name}, which grows without bound; {_REMEDY}")
        saturating.append(Format(exponent_for(size, _STATE_BITS), -(2**_STATE_BITS), 2**_STATE_BITS))
    while True:
        following = _Lowering(step, interface, formats).formats()
        is_exact = [own.size <= NARROW and own.joined(new) == own for own, new in zip(formats, following, strict=True)]
        chosen = [own if exact else wide for own, exact, wide in zip(formats, is_exact, saturating, strict=True)]
        if chosen == formats:
            return formats
        formats = chosen


@dataclass(frozen=True, eq=False)
class FixedStep:
    """`commands`, `following` and `is_within` are places in the tape. The last is 0 if an input had to be held."""

    step: Step
    spans: Array
    peaks: Peaks
    interface: Interface
    states: list[Format]
    tape: Tape
    commands: list[int]
    following: list[int]
    is_within: int

    @classmethod
    def of(cls, step: Step, spans: Array) -> Self:
        """`spans` has the (low, high) of each output."""
        if step.obstacle:
            raise FuzzyctlError(f"fixed point cannot take {step.obstacle}. Distil the controller, or {_REMEDY}")
        if step.law.wrap:
            raise FuzzyctlError(f"fixed point cannot take an output that wraps; {_REMEDY}")
        if not np.isfinite(step.law.limits).all():
            raise FuzzyctlError(
                "fixed point takes the command's scale from its limits, and this controller lacks one. "
                "Give it limits=(low, high)."
            )
        interface, peaks = Interface.of(step, spans), peaks_of(step, spans)
        try:
            states = _state_formats(step, interface, peaks.states)
        except UnsupportedError as error:
            raise FuzzyctlError(f"fixed point cannot take {error}, which this law uses; {_REMEDY}") from None
        done = _Lowering(step, interface, states)
        return cls(step, spans, peaks, interface, states, done.tape, done.commands, done.stored(states), done.is_within)

    @property
    def y_scale(self) -> float:
        """The integer that stands for 1 in r and y."""
        return 2.0 ** -self.interface.signals[0].exponent

    @property
    def u_scale(self) -> float:
        return 2.0 ** -self.interface.commands[0].exponent

    @property
    def starts(self) -> list[int]:
        """Of the states."""
        pairs = zip(self.step.written.states, self.states, strict=True)
        return [own.counts(self.step.starts.get(state.name, 0.0)) for state, own in pairs]

    @property
    def safe(self) -> list[int]:
        """The safe commands, before the limits; 0 for one that is held."""
        reach = 2.0**GAIN_BITS / self.u_scale
        return [round(value * self.u_scale) for value in np.clip(np.nan_to_num(self.step.safe), -reach, reach).tolist()]

    @property
    def settings(self) -> list[int]:
        """As they were designed."""
        found = {setting: own.counts(self.step.settings[setting]) for setting, own in self.interface.settings.items()}
        for (low, high), own in zip(self.step.limits if found else (), self.interface.commands, strict=False):
            found[low], found[high] = own.low, own.high
        return list(found.values())
