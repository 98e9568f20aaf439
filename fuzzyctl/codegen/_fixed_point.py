"""A law's sample in integers: the scales of its signals, settings and states, and the formulas that compute it."""

import math
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import NamedTuple, Self

import numpy as np

from fuzzyctl._jit import Array, contiguous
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
from fuzzyctl.codegen._range_analysis import NARROW, Integer
from fuzzyctl.codegen.step import ControllerStep
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.formula import Value, as_value, clip, most, symbols, where
from fuzzyctl.formula.program import again
from fuzzyctl.formula.routine import Routine, call_rows
from fuzzyctl.loop import limit_rows
from fuzzyctl.loop.law import Written
from fuzzyctl.loop.status import LONG_FAILURE
from fuzzyctl.loop.tick import FOLLOW, FORCED, GIVEN, MAX_TURNS, MISSED, MODE, RUN, state_names

Y_BITS = 28  # That leaves room in 32 bits for a second difference.
U_BITS = 29  # That leaves room for limits twice as wide.
GAIN_REACH = 8  # times its designed size: how far a gain can be turned up
_PASSES = 4  # samples, after which a state whose range still grows is given one at which it saturates
_ROOM_OVER_RANGE = 2**4  # times its range by then
_ROOM_OVER_PEAK = 2**12  # times the most that it was seen to be
_STATE_BITS = WIDE_BITS - 1
_REMEDY = "export it in float."
_OCTAVES = 30  # of the errors that drive a law hard, from the whole span down to its resolution
_PEAK_SAMPLES = 2**14  # for which each is held
_LEVELS = 3  # that a measured disturbance takes in turn meanwhile
_STATES, _PEAKS = range(2)  # among the arrays of the routine that does so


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


class Peaks(NamedTuple):
    """The largest size of each state, and of each command within its limits; inf if it overflowed."""

    states: Array
    commands: Array


def _peaks_of(step: ControllerStep, spans: Array) -> Peaks:
    """Under errors of every size and either sign, while measured disturbances jump about in their ranges.

    Small errors matter, since an integral does not grow while a large one holds the command at its limit.
    """
    numbers = step.numbers
    sent = [clip(command, *limits) for command, limits in zip(step.written.commands, step.limits, strict=True)]
    law = step.written._replace(commands=sent)
    law = law.rewritten(lambda value, operands: numbers[value] if value in numbers else again(value, operands))
    watched = [*law.following, *law.commands]
    peaks = symbols(len(watched))
    results = {(_STATES, i): following for i, following in enumerate(law.following)}
    results |= {(_PEAKS, i): most(peak, abs(watched[i])) for i, peak in enumerate(peaks)}
    routine = Routine.of([law.states, peaks, law.signals], results)

    start = np.array([[step.starts.get(state.name, 0.0) for state in law.states]])
    found = np.zeros((1, len(peaks)))
    is_finite = np.ones(len(law.states), dtype=bool)
    tracked = list(step.law.named_channels.tracked)
    samples = np.empty((_PEAK_SAMPLES, 0))
    outputs, measured = np.split(spans, [step.law.n_measurements])
    levels = np.linspace(measured[:, 0], measured[:, 1], _LEVELS)
    for target, other_end in (outputs.T, outputs.T[::-1]):
        states = start.copy()  # Without anti-windup, the second direction would only undo the first.
        for octave in range(_OCTAVES):
            y = target + (other_end - target) / 2**octave
            signals = np.concatenate([target[tracked], y, levels[octave % _LEVELS]])
            call_rows(routine.address, states, found, contiguous(signals[None]), samples)
        is_finite &= np.isfinite(states[0])
    of_states, of_commands = np.split(found[0], [len(law.states)])
    return Peaks(np.where(is_finite, of_states, np.inf), of_commands)


class Interface(NamedTuple):
    """The formats of the signals (r, y and the measured disturbances), of the commands, and of the settings."""

    signals: list[Format]
    commands: list[Format]
    settings: dict[Value, Format]

    @classmethod
    def of(cls, step: ControllerStep, spans: Array) -> Self:
        """A measurement may overshoot its span by half of it, so that a loop which is sent to an end still works.

        So may a measured disturbance. Each of those has its own unit, and so its own scale. An output that wraps,
        and its reference, may also be anywhere within a period of 0.
        """
        law = step.law
        limits = limit_rows(step.law.limits, step.law.n_commands)
        outputs, measured = np.split(spans + np.diff(spans) * [-0.5, 0.5], [law.n_measurements])
        references = spans[: law.n_measurements].copy()
        for i in np.flatnonzero(law.wrap_periods):
            period = law.wrap_periods[i]
            for ranges in (references, outputs):
                ranges[i] = min(ranges[i, 0], -period), max(ranges[i, 1], period)
        y_exponent = exponent_for(max(np.abs(outputs).max(), MAX_TURNS * law.wrap_periods.max()), Y_BITS)
        tracked = list(law.named_channels.tracked)
        signals = [Format.within(y_exponent, *ends) for ends in (*references[tracked], *outputs)]
        signals += [Format.within(exponent_for(np.abs(ends).max(), Y_BITS), *ends) for ends in measured]
        u_exponent = exponent_for(max(np.abs(limits).max(), np.abs(law.rest_command()).max()), U_BITS)
        widest = Format(u_exponent, -(2**GAIN_BITS), 2**GAIN_BITS)
        ends = {end for pair in step.limits for end in pair}
        settings = {}
        for setting, value in step.settings.items():
            reach = GAIN_REACH * abs(value)
            settings[setting] = (
                widest if setting in ends else Format.within(exponent_for(reach, GAIN_BITS), -reach, reach)
            )
        return cls(signals, [Format.within(u_exponent, *own) for own in limits], settings)


def _any_int32(symbol: Value, form: Format) -> Integer:
    """In place of a symbol, one that the caller of the code can set to anything."""
    return Integer("unknown", (), -NARROW - 1, NARROW, symbol.name, form.exponent)


class _Lowering:
    """A step as formulas in integers, for some formats of its states.

    Attributes
    ----------
    signals, settings, states : their symbols
    commands : within their limits
    """

    def __init__(self, step: ControllerStep, interface: Interface, states: list[Format]) -> None:
        self.arithmetic = Arithmetic(step.law.wrap_periods.tolist(), interface.signals[0].exponent)
        self._formats = states
        self._checks: list[Integer] = []
        written = step.written
        self.signals = list(map(_any_int32, written.signals, interface.signals))
        self.settings = {own: _any_int32(own, form) for own, form in interface.settings.items()}
        self.states = [
            Integer("unknown", (), form.low, form.high, own.name, form.exponent)
            for own, form in zip(written.states, states, strict=True)
        ]
        names = [f"{name}_held" for name, channels in step.arguments.items() for _ in channels or [name]]
        varying = dict(zip(written.signals, map(self._admitted, self.signals, interface.signals, names), strict=True))
        varying |= {own: Scaled(new, new.exponent) for own, new in zip(written.states, self.states, strict=True)}
        settings = {own: self._admitted(self.settings[own], form, own.name) for own, form in interface.settings.items()}
        constants = {symbol: Known((number,)) for symbol, number in step.constants.items()}
        results = self.arithmetic.of([*written.commands, *written.following], {**constants, **settings}, varying)
        self._following = results[len(written.commands) :]
        self.commands: list[Value] = []
        apply = self.arithmetic.apply
        for wanted, (low, high), own in zip(results, step.limits, interface.commands, strict=False):
            if not settings:
                self.commands.append(self._stored(wanted, own, nearest=True))
                continue
            command = self._stored(wanted, interface.settings[low], nearest=True)
            self.commands.append(apply("least", apply("most", command, settings[low].counts), settings[high].counts))
            self._checks.append(apply("at_most", settings[low].counts, settings[high].counts))

    @property
    def is_within(self) -> Integer:
        """Whether all inputs were taken as they came."""
        return reduce(partial(self.arithmetic.apply, "both"), self._checks)

    def _admitted(self, given: Integer, own: Format, name: str) -> Scaled:
        """Whatever the caller gives, held within its format."""
        arithmetic = self.arithmetic
        held = arithmetic.apply("named", arithmetic.clipped(given, own.low, own.high), name=name, exponent=own.exponent)
        self._checks.append(arithmetic.apply("equal", held, given))
        return Scaled(held, own.exponent)

    def _stored(self, value: Fixed, own: Format, *, nearest: bool = False) -> Integer:
        """A value in a format, at whose ends it saturates."""
        arithmetic = self.arithmetic
        if isinstance(value, Scaled) and value.exponent > own.exponent:  # It is limited first, so that it can shift up.
            beyond = (own.size >> (value.exponent - own.exponent)) + 1
            value = value._replace(counts=arithmetic.clipped(value.counts, -beyond, beyond))
        counts = arithmetic.rounded(value, own.exponent) if nearest else arithmetic.at(value, own.exponent)
        return arithmetic.clipped(counts, own.low, own.high)

    def formats(self) -> list[Format]:
        """Those that the next states come in."""
        scaled = map(self.arithmetic.scaled, self._following)
        return [Format(exponent, counts.low, counts.high) for counts, exponent in scaled]

    def written(self) -> Written:
        following: list[Value] = list(map(self._stored, self._following, self._formats))
        return Written([*self.states], following, [*self.signals], [], [], self.commands)


def _first_formats(step: ControllerStep, interface: Interface) -> list[Format]:
    """Of the states. Those that a bumpless transfer sets have their whole range, and the others start at 0."""
    least_mode = min(int(step.starts[MODE]), RUN)
    formats = {MODE: Format(0, least_mode, FOLLOW), MISSED: Format(0, 0, LONG_FAILURE)}
    reach = 2**GAIN_BITS if step.settings else 2**U_BITS
    for stem in (GIVEN, FORCED):
        for name, own in zip(state_names(step.law, stem), interface.commands, strict=True):
            formats[name] = Format(own.exponent, -reach, reach)
    return [formats.get(state.name, Format(0, 0, 0)) for state in step.written.states]


def _state_formats(step: ControllerStep, interface: Interface, peaks: Array) -> list[Format]:
    """A state that only repeats signals or flags keeps their format. Any other has 64 bits, and saturates."""
    formats = _first_formats(step, interface)
    designed = step.as_designed()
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
    """A `step` with the scales that suit its `spans`."""

    step: ControllerStep
    spans: Array
    peaks: Peaks
    interface: Interface
    states: list[Format]
    lowering: _Lowering

    @classmethod
    def of(cls, step: ControllerStep, spans: Array) -> Self:
        """`spans` has the (low, high) of each output, and then of each measured disturbance."""
        if step.obstacle:
            raise FuzzyctlError(f"fixed point cannot take {step.obstacle}. Distil the controller, or {_REMEDY}")
        if not np.isfinite(step.law.limits).all():
            raise FuzzyctlError(
                "fixed point takes the command's scale from its limits, and this controller lacks one. "
                "Give it limits=(low, high)."
            )
        interface = Interface.of(step, spans)
        peaks = _peaks_of(step, spans)
        try:
            states = _state_formats(step, interface, peaks.states)
        except UnsupportedError as error:
            raise FuzzyctlError(f"fixed point cannot take {error}, which this law uses; {_REMEDY}") from None
        return cls(step, spans, peaks, interface, states, _Lowering(step, interface, states))

    @property
    def signal_scales(self) -> Array:
        """For each signal, the integer that stands for 1. Those of r and y are all the same."""
        return np.array([2.0**-own.exponent for own in self.interface.signals])

    @property
    def sensor_scales(self) -> Array:
        """The same for each row of the `spans`."""
        return self.signal_scales[-len(self.spans) :]

    @property
    def u_scale(self) -> float:
        return 2.0 ** -self.interface.commands[0].exponent

    @property
    def safe(self) -> list[int]:
        """The safe commands in counts, before the limits; 0 for one that is held."""
        reach = 2.0**GAIN_BITS / self.u_scale
        return [round(min(max(own.number, -reach), reach) * self.u_scale) for own in self.step.safe]

    def in_integers(self, flag: str = "") -> ControllerStep:
        """The step in counts. `flag` names the status bit for an input that had to be held."""
        step = self.step
        interface = self.interface
        symbol_of = self.lowering.settings
        settings = {own: form.counts(step.settings[own]) for own, form in interface.settings.items()}
        limits = []
        for (low, high), own in zip(step.limits, interface.commands, strict=True):
            if settings:
                settings |= {low: own.low, high: own.high}
                _, *widest = interface.settings[low]
                limits.append((clip(symbol_of[low], *widest), clip(symbol_of[high], *widest)))
            else:
                limits.append((as_value(own.low), as_value(own.high)))
        safe = [
            as_value(counts) if own.operation == "number" else _any_int32(own, form)
            for own, counts, form in zip(step.safe, self.safe, interface.commands, strict=True)
        ]
        states = zip(step.written.states, self.states, strict=True)
        return replace(
            step,
            written=self.lowering.written(),
            constants={},
            settings={symbol_of[own]: counts for own, counts in settings.items()},
            limits=limits,
            starts={own.name: form.counts(step.starts.get(own.name, 0.0)) for own, form in states},
            safe=safe,
            status=where(self.lowering.is_within, 0, *symbols([flag])),
            in_integers=True,
            order=self.lowering.arithmetic.order,
        )
